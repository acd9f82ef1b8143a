"""The vectors of a vocabulary's tokens, from a GloVe, word2vec or fastText file, or from a hub model."""

import codecs
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np

from _tfherd_shared.records import Document
from tfherd._pretrained import files
from tfherd._pretrained.files import Arrays
from tfherd._pretrained.origin import Origin

ON_THE_HUB = ["tokenizer.json"]
_TABLE = re.compile(r"((^|\.)(word_embeddings|wte|embed_tokens)|^shared|^embedding)\.weight$|^embeddings$")
_LONGEST_LINE = 1 << 20
_MOST_NUMBERS = 8192
_FASTTEXT_MODEL, _ZIP = b"\xba\x16\x4f\x2f", b"PK\x03\x04"
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_Entries = Iterator[tuple[bytes, bytes]]  # a word, and its numbers as the file has them


def convert(origin: Origin, vocabulary: list[str]) -> tuple[Arrays, Document]:
    """The arrays, and their conventions. Tokens that the source lacks are left out."""
    is_a_model = origin.file.suffix.lower() == ".safetensors"
    found = _of_a_model(origin, vocabulary) if is_a_model else _of_a_file(origin, set(vocabulary))
    tokens = [token for token in vocabulary if token in found]
    if not tokens:
        raise origin.refusal("has none of the data's tokens. Name vectors of the data's language.")
    vectors = np.stack([found[token] for token in tokens])
    for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1)):
        raise origin.refusal(f"has NaN or infinity for {tokens[row]!r}. Mend or remove that entry.")
    listed = np.frombuffer("\n".join(tokens).encode(), np.uint8)
    return {"tokens": listed, "vectors": vectors}, {"embedding_size": vectors.shape[1]}


def _of_a_model(origin: Origin, vocabulary: list[str]) -> Arrays:
    """A token's vector is the mean of those of its pieces."""
    from tokenizers import Tokenizer

    rules = origin.file.with_name("tokenizer.json")
    with files.safetensors(origin) as file:
        names = [name for name in list(file.keys()) if _TABLE.search(name)]
        if not (names and rules.is_file()):
            lack = "tokenizer.json beside it" if names else "token embeddings"
            raise origin.refusal(f"has no {lack}. Name a model for text, or a file of word vectors.")
        table = file.get_tensor(names[0])
    tokenizer = Tokenizer.from_file(str(rules))
    tokenizer.no_padding()
    special = {number for number, each in tokenizer.get_added_tokens_decoder().items() if each.special}
    # After a space, as a word stands within a sentence.
    split = (tokenizer.encode(f" {token}", add_special_tokens=False).ids for token in vocabulary)
    pieces = ([number for number in numbers if number not in special] for numbers in split)
    return {
        token: table[own].mean(axis=0, dtype=np.float32)
        for token, own in zip(vocabulary, pieces, strict=True)
        if own
    }


def _of_a_file(origin: Origin, wanted: set[str]) -> Arrays:
    """Tokens are in lower case. A word in another case stands in for one that the file lacks."""
    name, exact, cased = origin.file.name.lower(), Arrays(), Arrays()
    is_binary = name.removesuffix(".gz").endswith(".bin")
    try:
        with (
            io.BufferedReader(gzip.open(origin.file))
            if name.endswith(".gz")
            else origin.file.open("rb") as file
        ):
            _check_beginning(file.peek(4)[:4])
            for raw, numbers in _binary(file) if is_binary else _text(file):
                word = raw.decode(errors="replace")
                found = exact if word in wanted else cased
                if word.lower() in wanted and word.lower() not in found:
                    found[word.lower()] = (
                        np.frombuffer(numbers, "<f4") if is_binary else _numbers(word, numbers)
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise origin.refusal(f"cannot be read ({error}). Copy it again.") from None
    except ValueError as problem:
        raise origin.refusal(str(problem)) from None
    return cased | exact


def _check_beginning(begins: bytes) -> None:
    if begins == _FASTTEXT_MODEL:
        raise ValueError("is a whole fastText model. Name its .vec file.")
    if begins == _ZIP:
        raise ValueError("is a zip archive. Unpack it, and name one file of vectors.")
    if begins.startswith(_UTF_16):
        raise ValueError("is not UTF-8 text. Save it as that.")


def _text(file: IO[bytes]) -> _Entries:
    """Each line has a word and its numbers. word2vec and fastText begin with their two counts."""
    lines = (line.removeprefix(codecs.BOM_UTF8) for line in iter(lambda: file.readline(_LONGEST_LINE), b""))
    filled = ((number, line.split()) for number, line in enumerate(lines, 1) if line.strip())
    begun = list(itertools.islice(filled, 1))
    is_header = bool(begun) and len(begun[0][1]) == 2 and all(map(bytes.isdigit, begun[0][1]))
    count, size = map(int, begun.pop()[1]) if is_header else (0, len(begun[0][1]) - 1 if begun else 0)
    for number, cells in itertools.chain(begun, filled):
        if (
            not 1 < size <= _MOST_NUMBERS
            or len(cells) < size
            or (cells[size + 1 :] and _is_a_number(cells[-size - 1]) and _is_a_number(cells[1]))
        ):
            expected = f"{size} numbers" if 1 < size <= _MOST_NUMBERS else "its numbers"
            raise ValueError(
                f"has no vector on line {number:,}. Write a word and {expected}, with spaces between."
            )
        count -= 1
        if len(cells) == size + 1:  # in the published files, a few words are a space or hold one
            yield cells[0], b" ".join(cells[1:])
    if count > 0:
        raise ValueError(f"is cut short: {count:,} of its words are missing. Copy it again.")


def _binary(file: IO[bytes]) -> _Entries:
    header = re.fullmatch(rb"(\d+) (\d+)\s+", file.readline(100))
    if not header or int(header[2]) > _MOST_NUMBERS:
        raise ValueError("is not a binary file of word2vec. If it is text, let its name end in .txt.")
    length, held = 4 * int(header[2]), b""
    for _ in range(int(header[1])):
        held += file.read(max(0, length + 1000 - len(held)))  # word2vec cuts words at 100 bytes
        word, _, rest = held.partition(b" ")
        if len(rest) < length:
            raise ValueError("is cut short or damaged. Copy it again.")
        yield word.lstrip(b"\n"), rest[:length]
        held = rest[length:]


def _numbers(word: str, text: bytes) -> np.ndarray:
    try:
        return np.array(text.split(), np.float32)
    except ValueError:
        raise ValueError(
            f"has something other than numbers after {word!r}. Mend or remove that line."
        ) from None


def _is_a_number(cell: bytes) -> bool:
    return bool(re.fullmatch(rb"-?\d*\.\d+(e[-+]?\d+)?", cell))
