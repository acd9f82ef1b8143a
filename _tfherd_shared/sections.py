"""The answer of a script of launcher/scripts/, as its `section` parts it."""

import re


def sections(output: str) -> dict[str, str]:
    parts = re.split(r"^== (\S+)\n", output, flags=re.MULTILINE)
    return {name: text.strip("\n") for name, text in zip(parts[1::2], parts[2::2], strict=True)}
