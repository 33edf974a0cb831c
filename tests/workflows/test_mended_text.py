"""Mended copies of CSV, TSV and JSON files keep every byte but those that their list of changes names."""

import json

import numpy as np
import pytest
from mending import drawn_decisions, mend

from lnl_jax import DataWarning, InputError
from lnl_jax.data import readers

CLASSES = ["crème", "007", 'say "hi"', "a, b; c"]
CODECS = [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1252", "")]
pytestmark = pytest.mark.filterwarnings("ignore:.*Windows-1252")


def pick(rng, options):
    return options[rng.integers(len(options))]


def quoted(cell):
    return '"' + cell.replace('"', '""') + '"'


class Csv:
    """A file in a random dialect, as pieces of text: what stands before, in and after each record's label."""

    def __init__(self, rng):
        self.separator, self.end = pick(rng, ",;\t|"), pick(rng, ["\n", "\r\n", "\r"])
        self.suffix = ".tsv" if self.separator == "\t" else ".csv"
        self.rng = rng
        self.label_place = rng.integers(3)
        header = self.record("id", "text", "Label")
        self.head = pick(rng, ["", f"My tickets{self.end}{self.end}"]) + "".join(header)
        self.foot = pick(rng, ["", self.end, self.separator * 2 + self.end])

    def cell(self, value):
        if any(mark in value for mark in (self.separator, '"', "\n")) or self.rng.random() < 0.3:
            return quoted(value)
        return value

    def record(self, name, text, label):
        cells = [pick(self.rng, ["", "  "]) + self.cell(value) for value in (name, text)]
        before = "".join(cell + self.separator for cell in cells[: self.label_place]) + pick(self.rng, ["", " "])
        after = "".join(self.separator + cell for cell in cells[self.label_place :])
        return before, self.cell(label), after + self.end

    def relabelled(self, old_cell, label):
        needs_quotes = old_cell.startswith('"') or self.separator in label or '"' in label
        return quoted(label) if needs_quotes else label

    def joined(self, records):
        return self.head + "".join(records) + self.foot


class JsonLines:
    suffix = ".jsonl"

    def __init__(self, rng):
        self.rng, self.end, self.wrap = rng, pick(rng, ["\n", "\r\n"]), pick(rng, [("", ""), ("[ ", "]")])

    def record(self, name, text, label):
        space = pick(self.rng, ["", " ", "\t"])
        before = f'{{"id":{space}"{name}","meta": {{"label": [1.10, 1e3]}}, "label"{space}:{self.wrap[0]}'
        after = f'{self.wrap[1]},"n":1234567890.123456789012,"text":{json.dumps(text, ensure_ascii=False)}}}'
        return before, json.dumps(label, ensure_ascii=False), after + self.end

    def relabelled(self, old_cell, label):
        return json.dumps(label, ensure_ascii=False)

    def joined(self, records):
        return "".join(records)


class JsonList(JsonLines):
    suffix = ".json"

    def joined(self, records):
        return "[\n  " + ",\n  ".join(record.rstrip() for record in records) + "\n]"


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("form", [Csv, JsonLines, JsonList])
def test_the_copy_differs_only_by_its_listed_changes_and_they_can_be_undone(tmp_path, form, seed):
    rng = np.random.default_rng(seed)
    form, (codec, mark) = form(rng), CODECS[seed % len(CODECS)]
    given = {f"r{row}": CLASSES[row % 4] for row in rng.permutation(24)}
    texts = ["00123", "déjà vu", "two\nlines", 'a 12" disc', "1,5; 2|3\t4"]
    pieces = {name: form.record(name, pick(rng, texts), label) for name, label in given.items()}

    def saved(pieces):
        return (mark + form.joined(map("".join, pieces.values()))).encode(codec)

    source = tmp_path / f"data{form.suffix}"
    source.write_bytes(saved(pieces))
    assert dict(zip(*((data := readers.read(source)).ids, data.labels), strict=True)) == given
    untouched = mend(source, tmp_path / f"same{form.suffix}", {})
    assert (untouched.path.read_bytes(), untouched.changes) == (saved(pieces), [])

    decided = drawn_decisions(rng, given, CLASSES)
    mended = mend(source, tmp_path / f"new{form.suffix}", decided)
    assert {each.id: each.new_label for each in mended.changes} == dict(decided.items() - given.items())
    expected, undone = dict(pieces), dict(pieces)
    for change in mended.changes:
        before, cell, after = pieces[change.id]
        if change.change == "remove":
            del expected[change.id], undone[change.id]
        else:
            expected[change.id] = before, form.relabelled(cell, change.new_label), after
            undone[change.id] = before, form.relabelled(expected[change.id][1], change.given_label), after
    assert mended.path.read_bytes() == saved(expected)

    back = {change.id: change.given_label for change in mended.changes if change.change == "relabel"}
    assert mend(mended.path, tmp_path / f"back{form.suffix}", back).path.read_bytes() == saved(undone)
    assert source.read_bytes() == saved(pieces)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("t.csv", 'id;x;code;label\n"r1";  x;"00123";a \nr2;y;1;b', 'id;x;code;label\n"r1";  x;"00123";b \nr2;y;1;b'),
        ("t.csv", "id,text,label\nr1,x\nr2,y,b\nr3,z,a\n", "id,text,label\nr1,x,b\nr2,y,b\nr3,z,a\n"),
        ("t.tsv", 'id\ttext\tlabel\nr1\t"x\ta\nr2\ty\tb\n', 'id\ttext\tlabel\nr1\t"x\tb\nr2\ty\tb\n'),
        (
            "t.jsonl",
            '{"id":"r1","text":"\\ud83d é"}\n{"id":"r2","text":"y","label":"b"}',
            '{"id":"r1","text":"\\ud83d é", "label": "b"}\n{"id":"r2","text":"y","label":"b"}',
        ),
        (
            "mixed.jsonl",
            '{"id":"r1","text":"x","label":1}\n{"id":"r2","text":"y","label":"b"}',
            '{"id":"r1","text":"x","label":"b"}\n{"id":"r2","text":"y","label":"b"}',
        ),
        (
            "doccano.jsonl",
            '{"id":"r1","text":"x","label":[],"Comments":[]}\n{"id":"r2","text":"y","label":["b"],"Comments":[]}\n',
            '{"id":"r1","text":"x","label":["b"],"Comments":[]}\n{"id":"r2","text":"y","label":["b"],"Comments":[]}\n',
        ),
        (
            "prodigy.jsonl",
            '{"id":"r1","text":"x","label":"a","answer":"reject"}\n{"id":"r2","text":"y","label":"b","answer":"accept"}',
            '{"id":"r1","text":"x","label":"b","answer":"accept"}\n{"id":"r2","text":"y","label":"b","answer":"accept"}',
        ),
    ],
)
def test_only_the_label_differs(tmp_path, name, before, after):
    (tmp_path / name).write_text(before, "utf-8")
    assert mend(tmp_path / name, tmp_path / f"new-{name}", {"r1": "b"}).path.read_text("utf-8") == after


def test_a_label_keeps_its_type_among_labels_of_another(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"text":"x","label":"other"}\n{"text":"y","label":2}\n')
    assert mend(tmp_path / "t.jsonl", tmp_path / "new.jsonl", {"0": "2"}).path.read_text().count('"label":2}') == 2


def test_a_label_takes_the_spelling_of_its_own_split(tmp_path):
    text = "id,x,split,label\np,1,train,no\nq,2,train,yes\nr,3,test,no.\ns,4,test,yes.\n"
    (tmp_path / "t.csv").write_text(text)
    mended = mend(tmp_path / "t.csv", tmp_path / "new.csv", {"p": "yes", "r": "yes"})
    assert mended.path.read_text() == text.replace("no", "yes")
    assert [(each.file, each.line) for each in mended.changes] == [("t.csv", "2"), ("t.csv", "4")]


def test_a_named_encoding_is_kept_unless_it_would_change_other_bytes(tmp_path):
    (tmp_path / "pl.csv").write_bytes("text,label\nłódź,żółty\nx,źle\n".encode("cp1250"))
    mended = mend(tmp_path / "pl.csv", tmp_path / "new.csv", {"0": "źle"}, encoding="cp1250")
    assert mended.path.read_bytes() == "text,label\nłódź,źle\nx,źle\n".encode("cp1250")
    (tmp_path / "jp.csv").write_bytes(b"text,label\n\x87\x90,a\nx,b\n")  # one of two codes for the same sign
    with pytest.raises(InputError, match="cannot be copied exactly"):
        mend(tmp_path / "jp.csv", tmp_path / "other.csv", {"1": "a"}, encoding="cp932")


def test_a_table_of_answers_stays_whole_and_its_consensus_is_a_new_file(tmp_path):
    answers = "id,text,annotator,label\n" + "".join(
        f"{item},about {item},{person},{label}\n"
        for item, labels in {"p": "abb", "q": "aaa", "r": "bbb", "s": "aab"}.items()
        for person, label in zip(("ann", "bob", "cy"), labels, strict=True)
    )
    (tmp_path / "t.csv").write_text(answers)
    assert mend(tmp_path / "t.csv", tmp_path / "same.csv", {}).path.read_text() == answers
    mended = mend(tmp_path / "t.csv", tmp_path / "new.csv", {"q": "b", "r": "", "s": "b"})
    assert mended.path.read_text() == answers
    assert mended.consensus_paths == [tmp_path / "new.consensus.csv"]
    assert mended.consensus_paths[0].read_text().splitlines()[1:] == [
        "p,about p,bob,b",
        "q,about q,,b",
        "s,about s,cy,b",
    ]
    assert {(each.id, each.change, each.file) for each in mended.changes} == {
        ("q", "relabel", "new.consensus.csv"),
        ("r", "remove", "new.consensus.csv"),
        ("s", "relabel", "new.consensus.csv"),
    }


def task(number, *choices):
    def annotation(person, choice):
        result = {"value": {"choices": [choice]}, "from_name": "topic", "to_name": "text", "type": "choices"}
        return {"completed_by": person, "result": [result], "was_cancelled": False, "ground_truth": False}

    annotations = [annotation(person, choice) for person, choice in enumerate(choices, 1)]
    return {"id": number, "annotations": annotations, "data": {"text": f"ticket {number}", "label": "imported"}}


@pytest.mark.parametrize("indent", [None, 2])
def test_label_studios_export_is_mended_in_its_own_form_and_loses_no_answer(tmp_path, indent):
    tasks = [task(11, "a"), task(12, "a", "a", "b"), task(13), task(14, "b", "b"), task(15, "a")]
    (tmp_path / "t.json").write_text(json.dumps(tasks, indent=indent))
    mended = mend(tmp_path / "t.json", tmp_path / "new.json", {"11": "b", "12": "b", "13": "a", "15": ""})
    alone, several, blank, same = json.loads(mended.path.read_text())
    assert (alone, same, mended.consensus_paths) == (task(11, "b"), tasks[3], [])
    assert several["annotations"][:3] == tasks[1]["annotations"]
    assert several["annotations"][3] == {"result": task(0, "b")["annotations"][0]["result"], "ground_truth": True}
    assert readers.read(mended.path).labels == ["b", "b", "a", "b"]

    again = mend(mended.path, tmp_path / "again.json", {"12": "a"})
    assert readers.read(again.path).labels == ["b", "a", "a", "b"]
    assert len(json.loads(again.path.read_text())[1]["annotations"]) == 4


def test_paths_stay_as_they_are_written_and_the_advice_finds_their_files(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in "xy":
        (tmp_path / f"photos/{name}.png").write_text(name)
    (tmp_path / "photos/list.csv").write_text("path,label\nx.png,a\ny.png,b\n")
    with pytest.warns(DataWarning, match=f"--root {tmp_path / 'photos'}"):
        mended = mend(tmp_path / "photos/list.csv", tmp_path / "far/away/new.csv", {"x.png": "b"})
    assert mended.path.read_text() == "path,label\nx.png,b\ny.png,b\n"
