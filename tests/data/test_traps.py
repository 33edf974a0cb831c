"""Tables that would defeat an audit without a word: twins of the label, second spellings, answers, joined labels."""

import json
import warnings

import numpy as np
import pytest

import lnl_jax
from lnl_jax import Columns, DataWarning, InputError
from lnl_jax.data import readers

ROWS = np.arange(90)
RNG = np.random.default_rng(0)
TRUTH = ROWS % 3
GIVEN = np.where(ROWS % 15 == 0, (TRUTH + 1) % 3, TRUTH)
NAMES = np.array(["ash", "birch", "cedar"])
TREES = {"height": 4 * TRUTH + RNG.normal(0, 0.5, 90), "girth": RNG.normal(size=90), "label": NAMES[GIVEN]}


def read_quietly(source, **columns):
    with warnings.catch_warnings(action="error"):
        return readers.read(source, Columns(**columns))


@pytest.mark.parametrize(
    "twins",
    [
        {"species_code": GIVEN},
        {"q7": GIVEN * 0.37},
        {"latin": np.array(["Fraxinus", "Betula", "Cedrus"])[GIVEN]},
        {"code": np.where(ROWS % 7 == 0, np.nan, GIVEN)},
        {"sown": np.array(["2020-01-01", "2021-01-01", "2022-01-01"])[GIVEN]},
        {"is_ash": GIVEN == 0, "is_birch": GIVEN == 1},
        {"label_id": np.where(ROWS == 0, 2, GIVEN)},  # as in a copy whose label was mended
    ],
)
def test_columns_that_restate_the_label_are_left_out_unless_the_user_keeps_them(twins):
    with pytest.warns(DataWarning, match=f"restate the label: '{next(iter(twins))}'"):
        data = readers.read(TREES | twins)
    assert (list(data.features), data.layout.unread) == (["height", "girth"], tuple(twins))
    assert list(read_quietly(TREES | twins, keep=list(twins)).features) == ["height", "girth", *twins]


def test_the_audit_finds_the_errors_that_a_twin_would_hide():
    with pytest.warns(DataWarning, match="restate"):
        found = lnl_jax.audit(TREES | {"species_code": GIVEN}, quiet=True)
    assert set(found.verdict[GIVEN != TRUTH]) <= {"relabel", "unsure"}
    np.testing.assert_array_equal(found.p_wrong, lnl_jax.audit(TREES, quiet=True).p_wrong)


@pytest.mark.parametrize(
    "column", [np.where(ROWS == 1, 0, GIVEN), GIVEN == 0, np.char.add(NAMES[GIVEN], (ROWS % 2).astype(str))]
)
def test_a_column_that_may_be_a_good_feature_stays_with_a_warning(column):
    with pytest.warns(DataWarning, match="follow the label closely: 'trait'"):
        assert "trait" in readers.read(TREES | {"trait": column}).features


def test_ordinary_columns_get_no_warning():
    rare = {"rare": ROWS == 5, "shop": RNG.choice(list("xyz"), 90), "name": [f"tree {row}" for row in ROWS]}
    read_quietly(TREES | rare | {"label": np.where(ROWS < 4, "yes", "no")})
    read_quietly(TREES | rare | {"label": NAMES[TRUTH]})


def splits(training, test):
    return {"x": np.arange(4.0), "split": ["train", "train", "test", "test"], "label": [*training, *test]}


@pytest.mark.parametrize(
    ("training", "test"),
    [(["<=40K", ">40K"], ["<= 40K", "> 40k"]), (["red fox", "owl"], ["Red_Fox", "owl"]), (["a", "b"], ["'a'", "'b'"])],
)
def test_a_split_that_punctuates_its_classes_otherwise_has_the_same_classes(tmp_path, training, test):
    table = splits(training, test)
    arrays = {"embeddings": np.eye(4), "labels": table["label"], "split": table["split"]}
    for source in (table, arrays):
        with pytest.warns(DataWarning, match="'test' spells classes in its own way"):
            assert readers.read(source).labels == training * 2


def test_a_full_stop_or_wide_letters_make_no_other_class():
    labels = ["<=40K", ">40K", "<=40K.", ">40K.", "＞４０Ｋ", "etc."]
    with pytest.warns(DataWarning, match="'<=40K.', '>40K.' count as '<=40K', '>40K'"):
        data = readers.read({"x": range(6), "label": labels})
    assert data.labels == ["<=40K", ">40K", "<=40K", ">40K", ">40K", "etc."]


@pytest.mark.parametrize(
    ("training", "test", "cause"),
    [
        (["no", "yes"], ["0", "1"], "'0', '1' where the training rows have 'no', 'yes'"),
        (["colour", "size"], ["color", "size"], "'color' where the training rows have 'colour'"),
    ],
)
def test_names_that_may_be_one_class_are_refused_and_the_advice_works(training, test, cause):
    with pytest.raises(InputError, match=f"{cause}.*--keep-labels"):
        readers.read(splits(training, test))
    assert read_quietly(splits(training, test), keep_labels=test).labels == training + test


def test_a_class_that_training_lacks_is_named_and_folders_and_test_files_are_matched_too(tmp_path):
    with pytest.warns(DataWarning, match="training rows lack: 'class 17'"):
        readers.read(splits(["class 11", "class 12"], ["class 11", "class 17"]))
    for name in ("train/red_fox/1.jpg", "train/owl/1.jpg", "val/red fox/1.jpg"):
        (tmp_path / "photos" / name).parent.mkdir(parents=True)
        (tmp_path / "photos" / name).touch()
    with pytest.warns(DataWarning, match="in its own way"):
        assert readers.read(tmp_path / "photos").labels == ["owl", "red_fox", "red_fox"]


def answers(people):
    """Three answers on each of 90 items, with the seconds that each took and how sure its annotator was."""
    item = np.repeat(ROWS, 3)
    who = np.concatenate([RNG.choice(people, 3, replace=False) for _ in ROWS])
    cells = {"a": TREES["height"].round(1)[item], "b": TREES["girth"].round(2)[item], "annotator": who}
    return item, cells | {
        "label": NAMES[TRUTH[item]],
        "seconds": RNG.integers(60, size=270),
        "sure": RNG.random(270) < 0.5,
    }


@pytest.mark.parametrize("people", [3, 8])
@pytest.mark.parametrize("naming", ["id", "nothing", "each answer"])
def test_columns_that_differ_between_the_answers_on_an_item_do_not_part_it(naming, people):
    item, table = answers(people)
    ids = {"id": {"id": [f"t{each}" for each in item]}, "nothing": {}, "each answer": {"id": np.arange(270)}}[naming]
    with pytest.warns(DataWarning, match="differ between the answers on one item: 'seconds', 'sure'"):
        data = readers.read(ids | table)
    assert (len(data), list(data.features)) == (90, ["a", "b"])
    assert data.annotations.row.tolist() == item.tolist()


def test_coarse_rows_that_each_had_one_annotator_are_no_crowd():
    coarse = {name: RNG.integers(3, size=300) for name in "abc"}
    table = coarse | {"d": RNG.random(300), "annotator": RNG.integers(4, size=300), "label": RNG.integers(2, size=300)}
    with pytest.warns(DataWarning, match="no item seems to have more than one answer"):
        assert list(readers.read(table).features) == list("abcd")


@pytest.mark.parametrize("joined", ["a#b", "a+b", "a & b", "a/b", "a and b", "b\na", "0,1", '{"choices": ["a", "b"]}'])
def test_several_labels_in_a_cell_are_refused_unless_they_are_a_class(joined):
    table = {"text": list("vwxyz"), "label": ["a", "b", "0", "1", joined]}
    with pytest.raises(InputError, match="several labels a row.*--keep-labels"):
        readers.read(table)
    assert readers.read(table, Columns(keep_labels=[joined])).labels[-1] == joined


def test_words_that_may_be_joined_labels_get_a_warning_and_real_classes_none():
    with pytest.warns(DataWarning, match="several labels joined.*'orange juice'"):
        readers.read({"text": list("xyz"), "label": ["orange", "juice", "orange juice"]})
    for labels in (["C", "C++", "C#"], ["1", "1,5", "5"], ["spam", "non-spam", "R&D"], ["en-fr", "fr-en", "x"]):
        assert read_quietly({"text": list("xyz"), "label": labels}).labels == labels


def test_one_row_for_each_class_gets_one_message():
    with pytest.warns(Warning) as given:
        lnl_jax.audit({"x": RNG.random(40), "label": [f"c{row}" for row in range(40)]}, quiet=True)
    assert ["40 classes in 40 rows" in str(each.message) for each in given] == [True]


def choice(person, label, control="topic", **marks):
    result = {"from_name": control, "to_name": "text", "type": "choices", "value": {"choices": [label]}}
    return {"completed_by": person, "result": [result], **marks}


def read_tasks(folder, *annotations, **columns):
    tasks = [{"id": 7 + row, "data": {"text": f"t{row}"}, "annotations": each} for row, each in enumerate(annotations)]
    (folder / "t.json").write_text(json.dumps(tasks))
    return readers.read(folder / "t.json", Columns(**columns))


def test_label_studios_export_gives_each_annotators_answers(tmp_path):
    several = [choice(1, "a"), choice({"id": 2, "email": "bo@example.org"}, "b"), choice(3, "b")]
    skipped = [choice(1, "a", was_cancelled=True)]
    settled = [choice(1, "a"), choice(3, "a"), choice(4, "b", ground_truth=True)]
    data = read_tasks(tmp_path, several, skipped, [], settled)
    assert (data.ids, data.texts) == (["7", "8", "9", "10"], ["t0", "t1", "t2", "t3"])
    assert data.labels == ["b", "", "", "b"]
    assert data.annotations.annotators == ["1", "3", "bo@example.org", "ground truth"]
    assert read_tasks(tmp_path, [choice(1, "a")], [choice(2, "b")]).annotations is None


def test_label_studios_other_forms_are_named(tmp_path):
    two_questions = [{"result": choice(1, "a", "mood")["result"] + choice(1, "x", "urgency")["result"]}]
    with pytest.raises(InputError, match="--label-column.*'mood', 'urgency'"):
        read_tasks(tmp_path, two_questions)
    assert read_tasks(tmp_path, two_questions, label="urgency").labels == ["x"]
    with pytest.raises(InputError, match="Label Studio's rectanglelabels"):
        read_tasks(tmp_path, [{"result": [{"type": "rectanglelabels", "value": {"x": 1, "rectanglelabels": ["a"]}}]}])


def test_doccanos_lists_and_prodigys_rejections(tmp_path):
    records = [{"id": 1, "data": "good", "label": ["a"], "Comments": []}, {"id": 2, "data": "bad", "label": []}]
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, records)))
    data = readers.read(tmp_path / "d.jsonl")
    assert (data.texts, data.labels) == (["good", "bad"], ["a", ""])
    with pytest.warns(DataWarning, match="2 rows .* rejected or ignored"):
        data = readers.read({"text": list("xyz"), "label": list("abc"), "answer": ["accept", "reject", "ignore"]})
    assert data.labels == ["a", "", ""]
