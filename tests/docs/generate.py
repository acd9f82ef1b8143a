"""Write the manual's pages that are made from the code. `make docs` runs this."""

import json
from pathlib import Path

import typer

from tfherd._cli.main import app
from tfherd._job import trainer_flags

ROOT = Path(__file__).parents[2]
NOTICE = "<!-- `make docs` writes this page from the code. -->"
COMMON = ("--inventory", "--set", "--verbose")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def value(default):
    return (
        "" if default in ("", None) else f"`{default if isinstance(default, str) else json.dumps(default)}`"
    )


def flags():
    def row(name, flag):
        others = [f"{kind}: {value(own) or 'its own'}" for kind, own in flag.get("defaults", {}).items()]
        choices = f". One of {', '.join(map(value, flag['choices']))}" if "choices" in flag else ""
        default = "; ".join(filter(None, [value(flag["default"]), *others]))
        return [f"`{name}`", default, ", ".join(flag.get("kinds", ["all"])), flag["help"] + choices]

    known, header = (
        json.loads((ROOT / "trainer/flags.json").read_text()),
        ["Flag", "Default", "Kinds", "Meaning"],
    )
    of_jobs, by_hand = (
        table(header, [row(*each) for each in known.items() if (each[0] in trainer_flags.names()) == wanted])
        for wanted in (True, False)
    )
    return f"""# Trainer flags

{NOTICE}

Set these in the `args` of a job for [the built-in trainer](trainer.md).
A flag that does not suit the job's `kind` is refused.

{of_jobs}

## Flags that tfherd sets

You need these only to [run the trainer by hand](trainer.md#running-it-by-hand).

{by_hand}
"""


def leaves(command, path):
    for name, inner in sorted(command.commands.items()):
        yield from (
            leaves(inner, f"{path} {name}") if hasattr(inner, "commands") else [(f"{path} {name}", inner)]
        )


def commands():
    def row(option):
        kind = option.metavar or "VALUE"
        spelt = ", ".join(f"`{name}`" for name in option.opts) + (
            "" if option.is_flag or option.count else f" {kind}"
        )
        return [spelt, "" if option.is_flag or option.count else value(option.default), option.help]

    header, shared, sections = ["Option", "Default", "Meaning"], {}, []
    for path, command in leaves(typer.main.get_command(app), "tfherd"):
        shown = [each for each in command.params if not getattr(each, "hidden", False)]
        arguments = [(each.metavar or "ARGS...") for each in shown if each.param_type_name == "argument"]
        options = [each for each in shown if each.param_type_name == "option"]
        shared |= {each.opts[0]: row(each) for each in options if each.opts[0] in COMMON}
        own = [row(each) for each in options if each.opts[0] not in COMMON]
        usage = " ".join([path, *arguments, *(f"[{x.opts[0]}]" for x in options if x.opts[0] in COMMON)])
        sections += [f"## {path}", f"`{usage}`", command.help, *([table(header, own)] if own else [])]
    intro = "[The reference](reference.md#commands) explains each command. Many share these options:"
    return (
        "\n\n".join(["# Commands and options", NOTICE, intro, table(header, shared.values()), *sections])
        + "\n"
    )


PAGES = {"flags.md": flags, "commands.md": commands}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (ROOT / "docs" / name).write_text(page())
