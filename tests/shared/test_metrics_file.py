import pytest

from _tfherd_shared.metrics_file import Reader


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metrics.jsonl"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'\xef\xbb\xbf{"step": 3, "a": 0.5}\r\n\r\n{"step": 4.0, "a": 1}', [(3, 0.5), (4, 1)]),
        (b'{"a": 5}\n{"b": 1}\n{"a": 6}\n', [(1, 5), (2, 6)]),
        (b'{"epoch": 2, "a": "0.5"}\n{"global_step": "70", "epoch": 3, "a": 1}\n', [(2, 0.5), (70, 1)]),
        (b'{"a": true}\n{"a": null}\n{"a": [1]}\n{"a": "high"}\n[1]\nepoch 1\n\xff\n{"a": 2}\n', [(1, 2)]),
        (b'{"step": NaN, "a": 1}\n{"step": -1, "a": 2}\n{"step": 1e99, "a": 3}\n', [(1, 1), (2, 2), (3, 3)]),
        (b"[" * 2_000_000 + b'\n{"a": 1, "note": "\xe9"}\n', [(1, 1)]),
    ],
    ids=["from Windows", "no step", "other steps", "no numbers", "bad steps", "rubbish"],
)
def test_numbers_are_read_and_all_else_is_passed_over(path, content, expected):
    path.write_bytes(content)
    assert [(step, numbers["a"]) for step, numbers in Reader(path).read() if "a" in numbers] == expected


def test_each_line_is_read_once_however_its_writing_is_cut_up(path):
    whole, reader, found = b'{"step": 1, "a": 0.25}\r\n{"step": 2, "a": 0.75}\n', Reader(path), []
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        found += reader.read()
    assert found == [(1, {"a": 0.25}), (2, {"a": 0.75})]


@pytest.mark.parametrize("lines", [1, 2, 3])
def test_a_file_that_was_begun_anew_is_read_from_its_start(path, lines):
    path.write_text('{"a": 1}\n{"a": 2}\n')
    reader = Reader(path)
    list(reader.read())
    path.write_text('{"a": 7}\n' * lines)
    assert list(reader.read()) == [(step + 1, {"a": 7}) for step in range(lines)]
