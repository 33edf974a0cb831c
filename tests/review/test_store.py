"""The audit folder's decisions.csv, as the server keeps it."""

import pytest
from review_pages import vectors, write_page

from lnl_jax.errors import DataWarning, InputError
from lnl_jax.review import decisions, report
from lnl_jax.review.store import DISPUTED, Store

DATA, TRUTH = vectors(10)


def opened(folder, data=DATA, verified=()):
    write_page(folder, data, TRUTH, verified=verified)
    return reopened(folder)


def reopened(folder):
    return Store(folder, report.read(folder / "report.html").content)


def test_two_servers_on_one_folder_keep_each_others_decisions(tmp_path):
    one, other = opened(tmp_path), reopened(tmp_path)
    one.decide({"0": "cat"})
    other.decide({"1": ""})
    one.decide({"2": "fox"})
    assert decisions.load([one.path], DATA).labels == {"0": "cat", "1": "", "2": "fox"}


def test_an_edit_by_hand_is_taken_in_and_its_notes_are_kept(tmp_path):
    store = opened(tmp_path)
    store.decide({"0": "cat"})
    edited = "id;label;note\n0;fox;see the tail\n"
    store.path.write_text(edited)
    with pytest.warns(DataWarning, match="kept in"):
        store.decide({"1": "dog"})
    store.decide({"2": "dog"})
    assert store.labels == {"0": "fox", "1": "dog", "2": "dog"}
    assert [each.read_text() for each in tmp_path.glob("decisions-before-*")] == [edited]


def test_a_file_that_makes_no_sense_is_never_replaced(tmp_path):
    store = opened(tmp_path)
    store.path.write_text("id,label,decision\n0,cat,maybe")
    with pytest.raises(InputError, match="line 2"):
        store.decide({"1": "dog"})
    assert store.path.read_text().endswith("maybe")


def test_decisions_given_to_the_audit_join_the_file_once(tmp_path):
    (tmp_path / "given.csv").write_text("id,label\n0,cat\n4,cat")
    store = opened(tmp_path / "audit", verified=[tmp_path / "given.csv"])
    assert decisions.load([store.path], DATA).labels == {"0": "cat", "4": "cat"}
    store.decide({"0": None})
    assert reopened(tmp_path / "audit").labels == {"4": "cat"}


def test_a_dispute_is_kept_in_the_file_until_it_is_settled_and_that_can_be_undone(tmp_path):
    opened(tmp_path / "audit").decide({"0": "cat", "1": "cat"})
    (theirs := tmp_path / "theirs.csv").write_text("id,label\n0,fox\n1,cat")
    store = opened(tmp_path / "audit", verified=[theirs])
    with pytest.warns(DataWarning, match="'0': 'cat' in decisions.csv, 'fox' in theirs.csv"):
        assert decisions.load([store.path], DATA).labels == {"1": "cat"}
    store.decide({"0": "dog", "1": None})
    assert decisions.load([store.path, theirs], DATA).labels == {"0": "dog"}
    store.decide({"0": DISPUTED})
    assert [each.label for each in reopened(tmp_path / "audit").answers["0"]] == ["cat", "fox"]


def test_decisions_on_other_data_stay_in_the_file_and_off_the_page(tmp_path):
    opened(tmp_path).decide({"0": "cat"})
    store = opened(tmp_path, vectors(10, seed=1)[0])
    assert store.labels == {}
    store.decide({"0": "fox"})
    assert opened(tmp_path).labels == {"0": "cat"}
