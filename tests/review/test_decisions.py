"""Files of decisions: how they are read, matched to rows and merged."""

import pytest

from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.errors import DataWarning, InputError
from lnl_jax.review import decisions, decisions_file
from lnl_jax.review.decisions_file import Decision


def texts(words, labels, ids=None):
    return Dataset(Kind.TEXT, ids or list(map(str, range(len(words)))), list(labels), texts=list(words))


DATA = texts("xyz", "abb", ["a/1", "b/2", "b/3"])


def by_hand(folder, text, name="d.csv"):
    (folder / name).write_text(text, "utf-8")
    return folder / name


def from_page(path, data, labels):
    made = [Decision(data.ids[row], label, data.labels[row], data.digests[row], 10**12) for row, label in labels]
    path.write_bytes(decisions_file.header() + b"".join(map(decisions_file.line, made)))
    return path


def test_decisions_as_saved_by_hand(tmp_path):
    path = by_hand(tmp_path, "ID;Label;Decision\na\\1; B ;\nb/2;;Unknown\nc/9;a;")
    with pytest.warns(DataWarning, match="'c/9'"):
        review = decisions.load([path], DATA)
    assert review.labels == {"a/1": "b", "b/2": ""}
    assert review.summary()["unmatched_decisions"] == [{"id": "c/9", "label": "a"}]


def test_a_download_of_format_1_loads(tmp_path):
    path = by_hand(tmp_path, 'id,label,decision\r\n"a/1","\'+٣",relabel\r\n"b/2","b",keep\r\n"b/3","",unknown\r\n')
    data = texts("xyz", ["a", "b", "+٣"], DATA.ids)
    assert decisions.load([path], data).labels == {"a/1": "+٣", "b/2": "b", "b/3": ""}


def test_the_stored_forms_of_formats_2_and_3(tmp_path):
    old = "id,label,decision,given_label,digest,decided_at,format\n"
    old += '"a/1","b","relabel","a","d2d711642b726b04","2001-09-09T01:46:40.000Z","2"'
    path = from_page(tmp_path / "d.csv", DATA, [(0, "b"), (1, decisions_file.LEFT_OUT)])
    assert path.read_text("utf-8-sig").splitlines() == [
        "id,label,decision,given_label,digest,decided_at,source,class_examples,format",
        '"a/1","b","relabel","a","d2d711642b726b04","2001-09-09T01:46:40.000Z","","","3"',
        '"b/2","","leave_out","b","da1fce4363854ff8","2001-09-09T01:46:40.000Z","","","3"',
    ]
    assert decisions.load([by_hand(tmp_path, old, "old.csv"), path], DATA).answers["a/1"] == [
        Decision("a/1", "b", "a", "d2d711642b726b04", 10**12, "old.csv")
    ]


def test_decisions_follow_a_merged_class_and_those_on_a_split_one_are_listed(tmp_path):
    path = from_page(tmp_path / "d.csv", texts("uvwxyz", "aabbcc"), [(0, "c"), (2, "b"), (3, "a"), (4, "b"), (5, "")])
    with pytest.warns(DataWarning) as warnings:
        review = decisions.load([path], texts("uvwxyz", "aapqaa"))  # c has joined a, and b has been split
    assert review.labels == {"0": "a", "3": "a", "5": ""}
    assert "class which is gone, 'b', and are not used: '2', '4'" in str(warnings[-1].message)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a/1,z,", "line 2: unknown class 'z'"),
        ("a/1,,", "label is blank"),
        ("a/1,a,unknown", "cannot have a label"),
        ("a/1,a,\na/1,b,", "two different decisions"),
        ("x,a,", "no decision in .* is about a row"),
        ("a/1,b,keep", "kept as 'b', but the input labels it 'a'"),
        ("a/1,a,keep,4", "newer lnl_jax"),
        *((f"a/1,a,{word}", "write keep, relabel, unknown") for word in ("delete", "no class", "unsure")),
    ],
)
def test_doubtful_decisions_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        decisions.load([by_hand(tmp_path, "id,label,decision,format\n" + rows)], DATA)


def test_a_keep_whose_label_was_edited_is_refused(tmp_path):
    path = from_page(tmp_path / "d.csv", DATA, [(0, "b")])
    path.write_bytes(path.read_bytes().replace(b"relabel", b"keep"))
    with pytest.raises(InputError, match="write relabel, or put the label back"):
        decisions.load([path], DATA)


def test_decisions_follow_reordered_rows_and_never_go_to_the_row_that_took_their_place(tmp_path):
    path = from_page(tmp_path / "d.csv", texts("wxyz", "abab"), [(0, "b"), (1, "b"), (2, ""), (3, "a")])
    with pytest.warns(DataWarning, match="gone or have changed.*'3'"):
        review = decisions.load([path], texts("yxwq", "aabb"))
    assert review.labels == {"2": "b", "1": "b", "0": ""}


def test_files_merge_and_rows_on_which_they_disagree_stay_undecided(tmp_path):
    first = from_page(tmp_path / "first.csv", DATA, [(0, "b"), (1, "b")])
    second = by_hand(tmp_path, "id,label\na/1,a\nb/2,b\nb/3,a", "second.csv")
    with pytest.warns(DataWarning, match="(?s)disagree.*'a/1': 'b' in .*first.csv, 'a' in .*second.csv"):
        review = decisions.load([first, second], DATA)
    assert review.labels == {"b/2": "b", "b/3": "a"}
    assert [each["id"] for each in review.summary()["disagreements"]] == ["a/1"]


def test_the_reminder_names_a_file_that_was_not_used(tmp_path):
    assert decisions.reminder(tmp_path, []) == ""
    path = from_page(tmp_path / "decisions.csv", DATA, [(0, "b")])
    assert f"--verified {path}" in decisions.reminder(tmp_path, [])
    assert decisions.reminder(tmp_path, [path]) == ""
