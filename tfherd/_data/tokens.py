"""From text to tokens, and the vocabulary. The trainer is given the pattern, so that it splits alike."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from tfherd._base.errors import UserError

PADDING = "<pad>"

# Written out, since \w and \s mean other things to TensorFlow's RE2 than to Python.
_SPACES = "\\x00-\\x20\\x7f-\\xa0\u2000-\u200f\u2028-\u202f\u3000\ufeff"
_MARKS = "!-/:-@\\[-`{-~\xa1\xab\xbb\xbf\u2010-\u2027\u3001-\u3003\u3008-\u3011\uff01-\uff0f\uff1a-\uff1f"


class Unit(StrEnum):
    WORD = "word"
    CHARACTER = "character"


@dataclass(frozen=True)
class Tokens:
    unit: Unit = Unit.WORD
    own_vocabulary: Path | None = None
    min_count: int = 2  # so that rarer tokens train the out-of-vocabulary buckets
    most: int = 100_000
    _more_words: Path | None = None

    @property
    def pattern(self) -> str:
        """For lower-case text. A word is a run without marks; each mark is a token, but 't and 's are one."""
        return f"[^{_SPACES}]" if self.unit is Unit.CHARACTER else f"'?[^{_SPACES}{_MARKS}]+|[{_MARKS}]"

    def commonest(self, counts: Counter[str]) -> list[str]:
        often = [token for token, count in counts.items() if count >= self.min_count]
        return [PADDING, *sorted(often, key=lambda token: (-counts[token], token))[: self.most]]

    def _extended(self, vocabulary: list[str], more: list[str]) -> list[str]:
        """Pretrained vectors can then tell the model of words that it was never trained on."""
        known, is_a_token = set(vocabulary), re.compile(self.pattern).fullmatch
        new = [word for word in more if word not in known and is_a_token(word)]
        return vocabulary + new[: max(0, self.most + 1 - len(vocabulary))]


def read_vocabulary(path: Path) -> list[str]:
    """A token may be followed by its count or its vector."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            tokens = [word for line in file for word in line.lower().split(maxsplit=1)[:1]]
    except UnicodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as that.") from None
    if not tokens or any("\0" in token for token in tokens):
        raise UserError(f"{path}: it has no tokens in UTF-8. Write one on each line.")
    return list(dict.fromkeys([PADDING, *tokens]))
