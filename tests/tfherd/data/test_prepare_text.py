import json
import re
from collections import Counter

import pytest

from tests.tfherd.builders import refusal, write
from tests.tfherd.examples import examples
from tfherd._base import events
from tfherd._data import text
from tfherd._data.splits import Shares
from tfherd._data.text_tables import Reading
from tfherd._data.tokens import Tokens, Unit

UNSPLIT = Shares(0, 0)
CLEAN = {("Good, and\nlong", "pos"), ('He said "no"', "neg")}


def prepared(tmp_path, content, name="data.csv", shares=UNSPLIT, reading=None, how=None):
    """`content` is one file's, or a folder's by name. Returns dataset.json, and (text, class) by split."""
    files = content if isinstance(content, dict) else {name: content}
    for file, given in files.items():
        (tmp_path / "in" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / file).write_bytes(given if isinstance(given, bytes) else given.encode())
    source = tmp_path / "in" if isinstance(content, dict) else tmp_path / "in" / name
    text.prepare(source, tmp_path / "out", shares, reading, how)
    about = json.loads((tmp_path / "out/dataset.json").read_text())
    return about, {
        split: [
            (each["text"][0].decode(), about["classes"][each["label"][0]])
            for each in examples(tmp_path / f"out/{split}.tfrecords")
        ]
        for split in about["counts"]
    }


def vocabulary(tmp_path):
    return (tmp_path / "out/vocabulary.txt").read_text().splitlines()


def test_dbpedia_has_labels_from_1_a_title_and_quoted_commas_and_newlines(tmp_path):
    files = {
        "train.csv": '1,"Acme"," A firm, with\n""quotes"""\n3,"Nile","A river"\n',
        "test.csv": '3,"Alps","Mountains"\n',
        "classes.txt": "Company\nArtist\nPlace\n",
        "readme.txt": "About the set",
    }
    about, found = prepared(tmp_path, files)
    assert about["classes"] == ["Company", "Artist", "Place"]
    assert sorted(found["train"]) == [('Acme  A firm, with\n"quotes"', "Company"), ("Nile A river", "Place")]
    assert found["test"] == [("Alps Mountains", "Place")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"Good, and\nlong",pos\n"He said ""no""",neg\n'),
        (
            "a.CSV",
            '\ufeffMy export\r\n\r\n Label ; TEXT\r\npos;"Good, and\r\nlong"\r\n;\r\n neg ;"He said ""no"""',
        ),
        ("a.tsv", 'id\tsentence\tlabel\n1\t"Good, and\nlong"\tpos\n2\tHe said "no"\tneg\n'),
        ("a.txt", 'text, label,\r"Good, and\rlong", pos,\r"He said ""no""", neg,\r'),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(tmp_path, name, content):
    about, found = prepared(tmp_path, content, name)
    assert (set(found["train"]), about["skipped"]) == (CLEAN, [])


def test_spellings_of_one_label_are_one_class_and_a_stray_one_shows(tmp_path):
    heard = []
    with events.listening(heard.append):
        prepared(tmp_path, "text,label\na,Caf\xe9\nb,cafe\u0301\nc,tea\nd,TEA\ne,tea.\n")
    assert [each.text.split()[0] for each in heard[-5:-2]] == ["Caf\xe9", "tea", "tea."]
    assert "'tea' (2) and 'tea.' (1) are nearly the same" in heard[-1].text


def test_in_a_tsv_a_lone_quote_is_text(tmp_path):
    _, found = prepared(tmp_path, 'text\tlabel\n" so he said\ta\nno\tb\n"yes" she said\ta\n', "a.tsv")
    assert {each for each, _ in found["train"]} == {'" so he said', "no", '"yes" she said'}


def test_two_stray_quotes_in_a_tsv_do_not_swallow_the_rows_between(tmp_path):
    assert len(prepared(tmp_path, 'label\ttext\na\t"so\nb\tno\na\tit is 5"\n', "a.tsv")[1]["train"]) == 3


def test_columns_without_a_header_are_named_by_number(tmp_path):
    _, found = prepared(
        tmp_path, "Fine, really\tham\nWin\tspam\nLost\tNaN\n", "a.txt", reading=Reading(("1",), "2")
    )
    assert sorted(found["train"]) == [("Fine, really", "ham"), ("Win", "spam")]


def test_named_columns_are_joined_and_bad_rows_are_listed(tmp_path):
    content = "Stars,Head,Body\n10,Fine,day\n2.0,Bad,night\n,No,stars\n2,,\n2,One,comma,more\n"
    about, found = prepared(tmp_path, content, reading=Reading(("head", "body"), "stars"))
    assert (about["classes"], sorted(found["train"])) == (
        ["2", "10"],
        [("Bad night", "2"), ("Fine day", "10")],
    )
    assert [(each["file"][-6:], each["reason"][:14]) for each in about["skipped"]] == [
        ("line 4", "without a labe"),
        ("line 5", "without text"),
        ("line 6", "longer than th"),
    ]


@pytest.mark.parametrize("names", [("neg.txt", "pos.txt"), ("rt.neg", "rt.pos")])
def test_a_file_for_each_class_is_split_by_class_and_seed(tmp_path, names):
    files = {
        name: "".join(f"{name} {n}\n\n" for n in range(count))
        for name, count in zip(names, (10, 40), strict=True)
    }
    files |= {"README.md": "x", ".DS_Store": b"\0"}
    _, found = prepared(tmp_path, files, shares=Shares())
    assert Counter(label for _, label in found["test"]) == {"neg": 1, "pos": 4}
    assert len({each for split in found.values() for each in split}) == 50
    assert prepared(tmp_path, files, shares=Shares())[1] == found
    assert prepared(tmp_path, files, shares=Shares(seed=2))[1]["test"] != found["test"]


def test_the_vocabulary_is_of_train_only_and_the_commonest_come_first(tmp_path):
    files = {"train.csv": "1,It isn't. IT isn't it\n2,rare\n", "val.csv": "1,leak leak leak\n"}
    about, _ = prepared(tmp_path, files)
    assert (vocabulary(tmp_path), about["max_tokens"]) == (["<pad>", "it", "'t", "isn"], 8)
    own = write(tmp_path, {"own.txt": "\ufeffRare 7\r\n\r\nit\t3\r\nrare\r\n"}) / "own.txt"
    prepared(tmp_path, files, how=Tokens(own_vocabulary=own))
    assert vocabulary(tmp_path) == ["<pad>", "rare", "it"]


def test_chinese_is_split_by_character_and_words_get_a_warning(tmp_path):
    content = "1,这部电影很好看\n2,这部电影 不好看\n".encode("gb18030")
    about, _ = prepared(tmp_path, content, reading=Reading(encoding="gb18030"), how=Tokens(Unit.CHARACTER))
    assert set(vocabulary(tmp_path)[1:]) == set("这部电影好看")
    assert re.findall(about["token_pattern"], "好\u3000看 a") == ["好", "看", "a"]
    heard = []
    with events.listening(heard.append):
        prepared(tmp_path, content, reading=Reading(encoding="gb18030"))
    assert "--by character" in heard[-1].text


@pytest.mark.parametrize(
    ("content", "reading", "problem"),
    [
        ('1,fine\n2,"never closed\n1,more\n', None, "line 2: a quote is never closed"),
        ("1,caf\xe9\n2,b\n".encode("latin-1"), None, "Name its --encoding"),
        ("1,a\n2,b\n".encode("utf-16-le"), None, "Name its --encoding"),
        ("stars,body\n1,a\n2,b\n", None, "its first row is stars, body. Name the columns"),
        ("stars,body\n1,a\n2,b\n", Reading(("bdy",), "stars"), "no column 'bdy'. Did you mean body?"),
        ("1,a\n2,b\n", Reading(encoding="klingon"), "there is no 'klingon'"),
        ("1,a\n1,b\n", None, "two or more classes"),
        ("".join(f"{n},a\n" for n in range(30)), None, "a label of its own"),
        ({"train.csv": "text,label\na,0\nb,1", "test.csv": "text,label\nc,-1"}, None, "no label in test"),
        ({"train.csv": "text,label\na,0\nb,1", "test.csv": "id,text\n1,c"}, None, "train.csv alone"),
        ("", None, "it has no columns"),
        ("1,a\n999999999,b\n", None, "limit of 10,000 classes"),
        ("1," + "a" * 1_000_001, None, "limit of 1,000,000 characters"),
        ({"only.txt": "a\n"}, None, "each of two or more classes"),
        ({"a.csv": "1,a\n", "b.csv": "2,b\n"}, None, "Name the table itself"),
        ({"train.csv": "1,a\n3,b\n", "classes.txt": "x\ny\n"}, None, "it names 2 classes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named_and_leaves_nothing(tmp_path, content, reading, problem):
    assert problem in refusal(prepared, tmp_path, content, reading=reading)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_more_words_follow_the_texts_own_up_to_the_limit(tmp_path):
    (tmp_path / "train.csv").write_text("label,text\na,good\nb,bad")
    (tmp_path / "words.txt").write_text("Good\ncat's\nLucid 0.1 0.2\nwaif\nloaf")
    how = Tokens(min_count=1, most=4, _more_words=tmp_path / "words.txt")
    text.prepare(tmp_path, tmp_path / "out", Shares(0, 0), how=how)
    assert (tmp_path / "out/vocabulary.txt").read_text().split() == ["<pad>", "bad", "good", "lucid", "waif"]
