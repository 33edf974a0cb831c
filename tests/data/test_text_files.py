"""Text files: their encodings, and those that are no tables or lack a header."""

import gzip
import warnings

import numpy as np
import pytest
from helpers import refusal

from lnl_jax import Columns, DataWarning, InputError
from lnl_jax.cli import main
from lnl_jax.data import readers
from lnl_jax.data.formats import text

TICKETS = [(number % 3 + 1, f"my parcel number {number} has not come, and I ask why") for number in range(40)]


def read(folder, content, name="t.csv", **columns):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return readers.read(folder / name, Columns(**columns))


def test_valid_utf8_is_always_utf8(tmp_path):
    rng = np.random.default_rng(0)
    alphabets = ["€", "öüğ", "好评差", "ÃÂ¶", "\x1b\x01¤§", "😀é", "ＡＢ①", "ßÀ×"]
    for number in range(160):
        letters = list(alphabets[number % len(alphabets)] + "a1,\n" * rng.integers(4))
        (tmp_path / "t").write_text("".join(rng.choice(letters, rng.integers(1, 4000))), "utf-8")
        assert text.codec_of(tmp_path / "t") == "utf-8"


@pytest.mark.parametrize("labels", [["iyi", "kötü", "sağlam"], ["under €50", "over €50"], ["好评", "差评"]])
@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("t.csv", "price,label\n", "€{},{}\n"), ("t.jsonl", "", '{{"price": "€{}", "label": "{}"}}\n')],
)
def test_classes_and_prices_in_utf8_are_as_typed(tmp_path, labels, name, header, line):
    given = [labels[row % len(labels)] for row in range(300)]
    with warnings.catch_warnings(action="error"):
        data = read(tmp_path, header + "".join(line.format(865 + row, each) for row, each in enumerate(given)), name)
    assert (data.labels, data.features["price"][0]) == (given, 865)


@pytest.mark.parametrize(("codec", "labels"), [("cp1250", ["żółty", "łódź"]), ("cp1254", ["sağlam", "kötü"])])
def test_another_encoding_is_named_and_can_be_overruled(tmp_path, codec, labels):
    content = "text,label\nthe first row,{}\nthe second row,{}\n".format(*labels).encode(codec)
    with pytest.warns(DataWarning, match="read as Windows-1252. If .* looks wrong.*--encoding"):
        read(tmp_path, content)
    with warnings.catch_warnings(action="error"):
        assert read(tmp_path, content, encoding=codec).labels == labels


def test_a_folder_of_texts_names_its_encoding_once(tmp_path):
    for name in ("a/1.txt", "a/2.txt", "b/1.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes("the town of łódź\r\nis large".encode("cp1250"))
    with pytest.warns(DataWarning, match="like 2 more files") as given:
        readers.read(tmp_path)
    assert len(given) == 1
    assert readers.read(tmp_path, Columns(encoding="cp1250")).texts[0] == "the town of łódź\nis large"


@pytest.mark.parametrize(
    ("encoding", "cause"), [("klingon", "unknown encoding"), ("hex", "unknown"), ("ascii", "not text")]
)
def test_a_wrong_encoding_gets_one_line(tmp_path, capsys, encoding, cause):
    (tmp_path / "t.csv").write_text("text,label\né,a\nè,b", "utf-8")
    assert cause in refusal(
        main, ["audit", tmp_path / "t.csv", "--out", tmp_path / "a", "--encoding", encoding], capsys
    )


@pytest.mark.parametrize(
    ("lines", "header", "flags"),
    [
        (
            [f'"{label}","Message {row}","{words}"' for row, (label, words) in enumerate(TICKETS)],
            "label,title,text",
            {},
        ),
        ([f"{('ham', 'spam')[label % 2]}\t{words}" for label, words in TICKETS], "label\ttext", {"label": "spam"}),
        ([f"{row}.5,{row % 7},{'xyz'[row % 3]}" for row in range(40)], "a,b,label", {"label": "x"}),
        ([f'"{words}",{("question", "review")[label % 2]}' for label, words in TICKETS], "text,label", {}),
    ],
)
def test_a_missing_header_is_named_whatever_the_flags_and_the_advice_loses_no_row(tmp_path, lines, header, flags):
    with pytest.raises(InputError, match="seems to have no header.*Add a first line"):
        read(tmp_path, "\n".join(lines), **flags)
    assert len(read(tmp_path, "\n".join([header, *lines]))) == 40


@pytest.mark.parametrize(
    ("header", "line", "label"),
    [("0,1,2", "{0}.5,{0},{1}", "2"), ("400.5,401,kind", "{0}.5,{0},{1}", "kind"), ("sms,0", "my {0} words,{1}", "0")],
)
def test_a_header_of_numbers_is_still_a_header(tmp_path, header, line, label):
    assert (
        len(read(tmp_path, "\n".join([header, *(line.format(row, row % 3) for row in range(40))]), label=label)) == 40
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.txt", "It was late, and cold.\nNobody came\nWe left, ate, and slept.\nThe end\n", "is no table"),
        ("t.txt", "".join(f"pics/{row}.jpg {row % 2}\n" for row in range(9)), "is no table"),
        ("t.txt", "__label__a some words\n__label__b more words\n", "fastText"),
        ("t.csv", '{"words": "x", "kind": "a"}\n{"words": "y", "kind": "b"}\n', "holds JSON"),
        ("t.csv", "<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML"),
        ("t.csv", gzip.compress(b"text,label\nx,a"), "compressed"),
        ("t.csv", b"PK\x03\x04\x14\0\0\0", "workbook"),
        ("t.csv", "text,label\nx,a".encode("utf-16-le"), "--encoding utf-16-le"),
        ("t.csv.gz", gzip.compress(b"text,label\nx,a"), "unpack it"),
        ("t.xls", b"\xd0\xcf\x11\xe0", "save it as xlsx"),
        ("t.json", '{"text": {"0": "x", "1": "y"}, "label": {"0": "a", "1": "b"}}', 'orient="records"'),
        ("t.json", '{\n"version": 1,\n"data": [{"text": "x"}, {"text": "y"}]\n}', "its data under 'data'"),
        ("t.json", '{"images": [1, 2], "annotations": [{"bbox": [1, 2, 3, 4]}, {}]}', "detection"),
        ("t.json", '[["x", "a"], ["y", "b"]]', "is no object"),
        ("t.jsonl", '{"text": "x", "label": "a"}\n{"text": "y", "lab', "line 2 is not valid JSON"),
        ("t.jsonl", '{"text": "EU says", "label": [[0, 2, "ORG"]]}\n' * 2, "spans"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_real_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, name)


@pytest.mark.parametrize("last", [7, 23])
@pytest.mark.parametrize("line", ["{words},{label}", "{label},{words}", "r{row};{words};{label};{row}"])
def test_two_stray_quotes_are_named_and_swallow_no_rows(tmp_path, line, last):
    words = {4: '"an open quote', last - 2: 'a pipe of 5"'}
    lines = [
        line.format(words=words.get(row, f"text {row}"), label=("spam", "ham")[row % 2], row=row) for row in range(40)
    ]
    header = line.format(words="text", label="label", row="ow")
    with pytest.raises(InputError, match=f"line 6 opens a quote that only line {last} closes"):
        read(tmp_path, "\n".join([header, *lines]))


def test_a_real_paragraph_is_no_stray_quote_and_an_unclosed_one_names_its_lines(tmp_path):
    rows = "".join(f"text {row},{row % 2}\n" for row in range(40))
    assert len(read(tmp_path, f'text,label\n"Dear Sir, hello\nthe score was 2,1\nBye, Ann",0\n{rows}')) == 41
    with pytest.raises(InputError, match="from line 2 to line 43"):
        read(tmp_path, f'text,label\n"open,0\n{rows}a "word" here,1')
