"""Mended copies, and the audit's folder, in which nothing of a user's may be lost."""

import json

import numpy as np
import pandas
import pytest
from helpers import blobs, flipped, photo_folder, read_csv, refusal

import lnl_jax
from lnl_jax import InputError
from lnl_jax.cli import main
from lnl_jax.data import readers
from lnl_jax.review import report
from lnl_jax.workflows import review

COLUMNS, TRUTH = blobs([100] * 3, features=8, spread=0.1)
NAMES = np.array(["crème", "007", "fox"])
LABELS = flipped(TRUTH, 10)
IS_TEST = np.arange(300) % 7 == 0
TABLE = pandas.DataFrame(COLUMNS.round(3).astype(float), columns=list("abcdefgh")).assign(
    id=[f"{row:04}" for row in range(300)], label=NAMES[LABELS], split=np.where(IS_TEST, "test", "train")
)
FORMATS = {
    "csv": (
        lambda path: TABLE.to_csv(path, index=False, sep=";"),
        lambda path: pandas.read_csv(path, sep=";", dtype={"id": str}),
    ),
    "parquet": (TABLE.to_parquet, pandas.read_parquet),
    "jsonl": (
        lambda path: TABLE.to_json(path, orient="records", lines=True),
        lambda path: pandas.read_json(path, lines=True, dtype=False),
    ),
    "xlsx": (lambda path: TABLE.to_excel(path, index=False), lambda path: pandas.read_excel(path, dtype={"id": str})),
}


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_table_comes_back_whole_and_its_test_rows_change_only_by_decision(tmp_path, suffix):
    save, load = FORMATS[suffix]
    save(source := tmp_path / f"data.{suffix}")
    before = source.read_bytes()
    lnl_jax.audit(source, tmp_path / "audit", quiet=True)
    (tmp_path / "d.csv").write_text("id,label,decision\n0070,crème,\n0001,,unknown\n", "utf-8")
    mended = lnl_jax.apply(tmp_path / "audit", tmp_path / f"new.{suffix}", verified=tmp_path / "d.csv")

    expected = TABLE.assign(label=NAMES[np.where(IS_TEST & (np.arange(300) != 70), LABELS, TRUTH)]).drop(1)
    pandas.testing.assert_frame_equal(load(mended.path), expected.reset_index(drop=True))
    assert source.read_bytes() == before
    assert mended.held_out_spared == 4
    assert [row["id"] for row in read_csv(mended.changes_path) if row["decided_by"] == "person"] == ["0001", "0070"]
    only = lnl_jax.apply(tmp_path / "audit", tmp_path / "only", verified=tmp_path / "d.csv", decisions_only=True)
    assert only.to_frame()["change"].tolist() == ["remove", "relabel"]


def test_a_folder_comes_back_with_its_files_moved_unless_it_has_changed(tmp_path, backbone, capsys):
    truth = photo_folder(tmp_path / "photos", each=60)
    (tmp_path / "photos/notes.txt").write_text("mine")
    before = files_of(tmp_path / "photos")
    found = lnl_jax.audit(tmp_path / "photos", tmp_path / "audit", backbone=backbone, image_size=28, quiet=True)
    assert main(["apply", str(tmp_path / "audit"), "--out", str(tmp_path / "new")]) == 0
    moved = {name: f"{truth[name]}/{name.split('/')[1]}" for name in found.id[found.verdict == "relabel"]}
    copy = files_of(tmp_path / "new")
    assert len(moved) >= 16 and copy.pop("changes.csv")
    assert copy == {moved.get(name, name): content for name, content in before.items()}
    assert files_of(tmp_path / "photos") == before

    assert "exists already" in refusal(main, ["apply", tmp_path / "audit", "--out", tmp_path / "new"], capsys)
    assert "would change the input" in refusal(
        main, ["apply", tmp_path / "audit", "--out", tmp_path / "photos/x"], capsys
    )
    (tmp_path / "photos/red/1.png").write_bytes(before["red/2.png"])
    assert "has changed since" in refusal(main, ["apply", tmp_path / "audit", "--out", tmp_path / "other"], capsys)
    assert not (tmp_path / "other").exists()


def test_an_npz_keeps_its_arrays_and_its_list_follows_reordered_rows(tmp_path):
    np.savez(tmp_path / "data.npz", embeddings=COLUMNS, labels=LABELS.astype(np.int16), class_names=NAMES)
    lnl_jax.audit(tmp_path / "data.npz", tmp_path / "audit", quiet=True)
    with np.load(lnl_jax.apply(tmp_path / "audit", tmp_path / "new.npz").path) as arrays:
        assert (arrays["labels"].dtype, arrays["labels"].tolist()) == (np.int16, TRUTH.tolist())
        np.testing.assert_array_equal(arrays["embeddings"], COLUMNS)
    np.savez(tmp_path / "data.npz", embeddings=COLUMNS[::-1], labels=LABELS[::-1], class_names=NAMES)
    listed = readers.read(tmp_path / "audit/labels.csv")
    assert listed.labels == NAMES[TRUTH].tolist()
    np.testing.assert_array_equal(listed.embeddings, COLUMNS)


def test_the_folder_holds_one_whole_audit_and_loses_no_edit(tmp_path, monkeypatch):
    data, folder = {"embeddings": COLUMNS, "labels": LABELS}, tmp_path / "audit"

    def disk_is_full(*_, **__):
        raise OSError("No space left on device")

    def fail():
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(report, "render", disk_is_full)
            lnl_jax.audit(data | {"labels": TRUTH}, folder, quiet=True)

    fail()
    (folder / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match="not from an audit"):
        lnl_jax.audit(data, folder, quiet=True)
    (folder / "labels.csv").rename(folder / "mine.csv")

    lnl_jax.audit(data, folder, export=["cleanlab"], quiet=True)
    whole = files_of(folder)
    fail()
    assert files_of(folder) == whole
    lnl_jax.audit(data | {"labels": TRUTH}, folder, quiet=True)
    assert not (folder / "cleanlab.npz").exists() and (folder / "mine.csv").read_text() == "mine"
    assert json.loads((folder / "summary.json").read_text())["verdicts"]["keep"] == 300

    (folder / "labels.csv").write_text(edited := (folder / "labels.csv").read_text() + "300,1\n")
    with pytest.raises(InputError, match="has been changed since"):
        lnl_jax.audit(data, folder, quiet=True)
    assert (folder / "labels.csv").read_text() == edited


def test_an_audit_of_0_3_0_is_set_aside_and_not_overwritten(tmp_path):
    (tmp_path / ".lnl-audit").write_text("audit.csv\nlabels.csv\nsummary.json\nreport.html")
    (tmp_path / "labels.csv").write_text("perhaps edited")
    with pytest.warns(lnl_jax.DataWarning, match="earlier release"):
        lnl_jax.audit({"embeddings": COLUMNS, "labels": LABELS}, tmp_path, quiet=True)
    assert (tmp_path / "labels.earlier.csv").read_text() == "perhaps edited"


def by_person(mended):
    return {change.id: change.new_label for change in mended.changes if change.decided_by == "person"}


def test_a_decision_that_has_left_its_file_is_applied_by_nobody(tmp_path):
    np.savez(source := tmp_path / "data.npz", embeddings=COLUMNS, labels=TRUTH)
    folder, mine = tmp_path / "audit", tmp_path / "mine.csv"
    mine.write_text("id,label,decision\n1,2,\n2,,unknown\n3,1,\n4,1,\n")
    lnl_jax.audit(source, folder, verified=mine, quiet=True)
    assert by_person(lnl_jax.apply(folder, tmp_path / "a.npz")) == {"1": "2", "2": "", "3": "1", "4": "1"}

    mine.write_text("id,label\n3,1\n4,1\n")
    for name, verified in (("b.npz", None), ("c.npz", mine)):
        assert [change.id for change in lnl_jax.apply(folder, tmp_path / name, verified=verified).changes] == ["3", "4"]

    store = review._session(folder, None).store
    assert store.labels == {"3": "1", "4": "1"}
    store.decide({"3": None})
    assert by_person(lnl_jax.apply(folder, tmp_path / "d.npz")) == {"4": "1"}
    with pytest.warns(lnl_jax.DataWarning, match="also had the decisions in .*mine.csv"):
        assert by_person(lnl_jax.apply(folder, tmp_path / "e.npz", verified=store.path)) == {"4": "1"}

    mine.unlink()
    with pytest.warns(lnl_jax.DataWarning, match="are gone"):
        assert lnl_jax.apply(folder, tmp_path / "f.npz").changes == []


def test_verdicts_change_only_a_split_that_is_known_to_be_for_training(tmp_path):
    TABLE.assign(split=np.where(IS_TEST, "private", "train")).to_csv(source := tmp_path / "data.csv", index=False)
    lnl_jax.audit(source, tmp_path / "audit", quiet=True)
    mended = lnl_jax.apply(tmp_path / "audit", tmp_path / "new.csv")
    assert ({change.split for change in mended.changes}, mended.held_out_spared) == ({"train"}, 5)
    assert readers.read(tmp_path / "audit/labels.csv").labels == NAMES[np.where(IS_TEST, LABELS, TRUTH)].tolist()
    everywhere = lnl_jax.apply(tmp_path / "audit", tmp_path / "all.csv", include_held_out=True)
    assert len(everywhere.changes) == len(mended.changes) + 5
