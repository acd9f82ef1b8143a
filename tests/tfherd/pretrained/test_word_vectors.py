import gzip
import json

import numpy as np
import pytest
from safetensors.numpy import save

from tests.tfherd.builders import job, refusal, write
from tfherd._pretrained import converted

WORDS = {"Good": [9, 9, 9], "the": [0.5, -1, 2], "good": [1, 2, 3], "CAFÉ": [4, 5, 6], "unused": [7, 7, 7]}
GLOVE = "".join(f"{word} {' '.join(map(str, map(float, row)))}\n" for word, row in WORDS.items())
BINARY = b"5 3\n" + b"".join(
    f"{word} ".encode() + np.float32(row).tobytes() + b"\n" for word, row in WORDS.items()
)


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.setenv("TFHERD_CACHE", str(tmp_path / "cache"))
    data = write(tmp_path / "data", {"vocabulary.txt": "<pad>\ngood\nthe\ncafé\nrare\ngoodthe\n"})

    def of_file(name, content):
        (tmp_path / name).write_bytes(content)
        found = np.load(
            converted.weights_for(job(args={"kind": "estimator", "pretrained": str(tmp_path / name)}), data)
        )
        return dict(
            zip(found["tokens"].tobytes().decode().split("\n"), found["vectors"].tolist(), strict=True)
        )

    return of_file


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("from windows.TXT", ("\n" + GLOVE).replace("\n", "\r\n").encode("utf-8-sig")),
        ("tabs.txt", GLOVE.replace(" ", "\t").encode()),
        ("odd words.txt", (GLOVE + ". . . 1.0 2.0 3.0\n  1.0 2.0 3.0\n").encode()),
        ("fasttext.vec", ("5 3\n" + GLOVE).replace("\n", " \n").encode()),
        ("fasttext.vec.gz", gzip.compress(f"5 3\n{GLOVE}".encode(), mtime=0)),
        ("word2vec.bin", BINARY),
        ("word2vec.bin.gz", gzip.compress(BINARY, mtime=0)),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_only_the_vocabularys_rows_are_kept_and_its_own_case_wins(convert, name, content):
    assert convert(name, content) == {"good": [1, 2, 3], "the": [0.5, -1, 2], "café": [4, 5, 6]}


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.txt", GLOVE[:-9].encode(), "no vector on line 5. Write a word and 3 numbers"),
        ("a.txt", (GLOVE + "rare 1.0 2.0 3.0 4.0\n").encode(), "no vector on line 6"),
        ("a.txt", GLOVE.replace(" ", ",").encode(), "no vector on line 1"),
        ("a.txt", GLOVE.replace(".", ",").encode(), "other than numbers after 'Good'"),
        ("a.txt", GLOVE.replace("0.5", "nan").encode(), "NaN or infinity for 'the'"),
        ("a.txt", GLOVE.encode("utf-16"), "not UTF-8"),
        ("a.txt", b"", "none of the data's tokens"),
        ("a.vec", f"9 3\n{GLOVE}".encode(), "4 of its words are missing"),
        ("a.bin", BINARY[:-5], "cut short"),
        ("a.bin", b"\xba\x16\x4f\x2f", "Name its .vec file"),
        ("a.txt.gz", gzip.compress(GLOVE.encode(), mtime=0)[:-12], "Copy it again"),
        ("a.safetensors", b"nonsense" * 9, "cannot be read"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_file_that_will_not_do_is_refused_with_its_cause(convert, name, content, told):
    assert told in refusal(convert, name, content)


def test_a_models_token_is_the_mean_of_its_known_pieces(convert, tmp_path):
    pieces = ["[UNK]", "good", "the", "##the"]
    unknown = {"id": 0, "content": "[UNK]", "special": True} | dict.fromkeys(
        ("single_word", "lstrip", "rstrip", "normalized"), False
    )
    model = {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 99,
    }
    rules = {"version": "1.0", "added_tokens": [unknown], "pre_tokenizer": {"type": "Whitespace"}}
    rules["model"] = model | {"vocab": {piece: number for number, piece in enumerate(pieces)}}
    write(tmp_path, {"tokenizer.json": json.dumps(rules)})
    table = {"bert.embeddings.word_embeddings.weight": np.float32([[0, 0], [2, 0], [0, 8], [0, 4]])}
    assert convert("model.safetensors", save(table)) == {"good": [2, 0], "the": [0, 8], "goodthe": [1, 2]}
