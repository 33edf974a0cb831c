"""report.html never loses or misplaces a decision."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, photo_folder
from playwright.sync_api import expect
from review_pages import (
    current_id,
    decide_next,
    download,
    downloaded_labels,
    expect_decided,
    expect_progress,
    press,
    vectors,
    write_page,
)

from lnl_jax.data import readers
from lnl_jax.errors import DataWarning
from lnl_jax.review import decisions, report
from lnl_jax.review.store import Store
from lnl_jax.workflows import audit_folder


def test_two_tabs_merge_and_count_what_is_not_downloaded(tabs, tmp_path):
    data, truth = vectors()
    address = write_page(tmp_path, data, truth)
    first, second = tabs(address), tabs(address)
    press(first, "a" * 20)
    press(second, [*["ArrowRight"] * 3, "u"])
    expect_progress(first, "21 decided, 21 not yet downloaded")
    first.reload()
    assert downloaded_labels(first, tmp_path, data) == {str(row): "cat" for row in range(0, 80, 4)} | {"120": ""}
    expect_progress(second, "21 decided, 0 not yet downloaded")
    press(second, "z")
    expect_progress(first, "20 decided, 1 not yet downloaded")


def test_decisions_follow_pictures_that_were_added_removed_and_renamed(tabs, tmp_path):
    photos = tmp_path / "photos"
    truth = photo_folder(photos)

    def audit():
        data = readers.read(photos)
        return data, write_page(tmp_path / "audit", data, [truth[name] for name in data.ids])

    page = tabs(audit()[1])
    moved, removed, replaced, *others = decide_next(page, "aauaaa")
    new_name = f"{truth[moved]}/renamed.png"
    (photos / moved).rename(photos / new_name)
    (photos / removed).rename(tmp_path / "aside.png")
    photo_folder(tmp_path / "more", seed=1)
    shutil.copy(tmp_path / "more/red/1.png", photos / replaced)
    shutil.copy(tmp_path / "more/red/2.png", photos / "red/added.png")
    truth |= {new_name: truth[moved], "red/added.png": "red"}
    data, _ = audit()
    page.reload()
    expect_progress(page, "4 decided, 6 not yet downloaded")
    page.click("#tab-result")
    assert page.locator("#unmatched li > bdi:first-child").all_text_contents() == [removed, replaced]
    with pytest.warns(DataWarning, match="gone or have changed"):
        assert downloaded_labels(page, tmp_path, data) == {name: truth[name] for name in [new_name, *others]}

    (tmp_path / "aside.png").rename(photos / removed)
    audit()
    page.reload()
    expect_decided(page, 5)


def test_decisions_follow_reordered_arrays_and_stay_out_of_other_sets(tabs, tmp_path):
    data, truth = vectors()
    page = tabs(write_page(tmp_path, data, truth))
    press(page, "aur")

    write_page(tmp_path, *vectors(seed=1))  # other rows with the same labels
    page.reload()
    expect_progress(page, "0 decided, 0 not")
    other_task = np.random.default_rng(0).permutation(data.labels).tolist()  # the same rows, labelled otherwise
    write_page(tmp_path, replace(data, labels=other_task), truth)
    page.reload()
    expect_progress(page, "0 decided, 0 not")

    backwards = replace(data.take(np.arange(300)[::-1]), ids=data.ids)
    write_page(tmp_path, backwards, truth[::-1])
    page.reload()
    assert downloaded_labels(page, tmp_path, backwards) == {"299": "cat", "295": "", "291": "dog"}


def test_a_corrected_file_holds_and_a_change_that_never_saw_the_correction_disputes_it(tabs, tmp_path):
    data, truth = vectors()
    page = tabs(write_page(tmp_path, data, truth))
    press(page, "aaaa")
    file = download(page, tmp_path / "edited.csv")
    page.click("#row-4-u")
    page.click("#row-12-u")
    header, first, second, _, fourth = file.read_text("utf-8").splitlines()
    file.write_text("\n".join([header, first.replace("cat", "fox"), second, fourth.replace("cat", "fox")]), "utf-8")
    write_page(tmp_path, data, truth, verified=[file])
    page.reload()
    expect_progress(page, "2 decided, 2 not yet downloaded; 1 disputed")
    with pytest.warns(DataWarning, match="'12': 'fox' in edited.csv, no class in"):
        assert downloaded_labels(page, tmp_path, data) == {"0": "fox", "4": ""}


def test_a_set_and_its_subset_keep_their_own_decisions_until_asked(tabs, tmp_path):
    truth = photo_folder(tmp_path / "all")
    shutil.copytree(tmp_path / "all", tmp_path / "some", ignore=shutil.ignore_patterns("blue"))
    sets = [readers.read(tmp_path / name) for name in ("all", "some")]
    truths = [[truth[name].replace("blue", "") for name in data.ids] for data in sets]
    whole, subset = (tabs(write_page(tmp_path / f"audit{n}", sets[n], truths[n])) for n in range(2))
    shared = [name for name in sets[1].ids if name.startswith("red/")][:2]
    for page, names, key in ((whole, shared, "u"), (subset, shared[:1], "r")):
        for name in names:
            page.fill("#search", name)
            press(page, ["Enter", key])
    for page in (whole, subset):
        page.reload()
    assert downloaded_labels(whole, tmp_path, sets[0]) == dict.fromkeys(shared, "")
    assert downloaded_labels(subset, tmp_path, sets[1]) == {shared[0]: "red"}
    expect(whole.locator("#notices")).to_be_empty()
    subset.click("text=Take them over")
    subset.reload()
    expect(subset.locator("#notices")).to_be_empty()
    assert downloaded_labels(subset, tmp_path, sets[1]) == {shared[0]: "red", shared[1]: ""}


def test_a_decision_withdrawn_offline_stays_withdrawn_beside_an_older_file(tabs, tmp_path):
    data, truth = vectors()
    page = tabs(write_page(tmp_path, data, truth))
    press(page, "aa")
    download(page, tmp_path / "decisions.csv")
    page.click("#row-0-w")
    page.click("#row-4-u")
    write_page(tmp_path, data, truth, verified=[download(page, tmp_path / "later.csv")])
    page.evaluate("localStorage.clear()")  # as in another browser
    page.reload()
    assert downloaded_labels(page, tmp_path, data) == {"4": ""}
    assert Store(tmp_path, report.read(tmp_path / "report.html").content).labels == {"4": ""}


def test_what_a_page_of_0_4_0_left_in_the_browser_is_kept_by_the_next_audit(tabs, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/audit2", tmp_path / "project") / "audit"
    page = tabs((folder / "report.html").as_uri())
    page.click("#tab-list")
    (decided,) = decide_next(page, "u")
    data = readers.read(folder.parent / "trees.csv", audit_folder.recall(folder).columns)
    for _ in range(2):
        write_page(folder, data, data.labels)
    page.reload()
    in_file = decisions.load([folder / "decisions.csv"], data).labels
    assert downloaded_labels(page, tmp_path, data) == in_file | {decided: ""} != in_file


def test_a_colleague_starts_from_the_audits_decisions_and_sees_the_disagreements(tabs, tmp_path):
    data, truth = vectors()
    (tmp_path / "one.csv").write_text("id,label\n0,cat\n4,cat")
    (tmp_path / "two.csv").write_text("id,label\n4,fox\n8,dog")
    with pytest.warns(DataWarning, match="disagree"):
        page = tabs(write_page(tmp_path, data, truth, verified=[tmp_path / "one.csv", tmp_path / "two.csv"]))
    expect_progress(page, "2 decided, 0 not")
    page.click("#chip-disputed")
    assert current_id(page) == "4"
    expect(page.locator(".current")).to_contain_text("fox in two.csv")
    press(page, "az")
    expect_progress(page, "1 disputed")
    with pytest.warns(DataWarning, match="disagree"):
        assert "4" not in downloaded_labels(page, tmp_path, data)
    press(page, "a")
    files = [tmp_path / "one.csv", tmp_path / "two.csv", download(page, tmp_path / "settled.csv")]
    assert decisions.load(files, data).labels == {"0": "cat", "4": "cat", "8": "dog"}


FILL_STORAGE = """() => {
  for (let size = 2 ** 22, number = 0; size >= 1; number++) {
    try { localStorage.setItem(number, "x".repeat(size)); } catch { size /= 2; }
  }
}"""


def test_full_storage_is_announced_at_once_and_the_download_is_whole(tabs, tmp_path):
    data, truth = vectors()
    page = tabs(write_page(tmp_path, data, truth))
    press(page, "a")
    page.evaluate(FILL_STORAGE)
    press(page, "u")
    expect(page.locator("#notices")).to_contain_text("storage is full")
    assert downloaded_labels(page, tmp_path, data) == {"0": "cat", "4": ""}

    page.evaluate("localStorage.removeItem(0)")
    press(page, "r")
    expect(page.locator("#notices")).to_be_empty()
    page.reload()
    expect_progress(page, "3 decided, 1 not yet downloaded")


def test_what_a_page_of_0_3_0_left_in_the_browser_is_taken_over(tabs, tmp_path):
    data, truth = vectors()
    data = replace(data, origins=(tmp_path / "rows.npz",))
    page = tabs(write_page(tmp_path, data, truth))
    key = hashlib.sha256(json.dumps([[str(data.origins[0].resolve())], data.ids, data.labels]).encode()).hexdigest()
    stored = [f"lnl-decisions-1-{key[:24]}", json.dumps([["0", "fox"], ["4", ""], ["8", None]])]
    page.evaluate("([key, text]) => localStorage.setItem(key, text)", stored)
    page.reload()
    expect_progress(page, "2 decided, 2 not yet downloaded")

    write_page(tmp_path, data.take(np.arange(299)), truth[:299])  # now 0.3.0's key is another
    page.reload()
    assert decisions.load([download(page, tmp_path / "d.csv")], data).labels == {"0": "fox", "4": ""}


def test_the_columns_beside_a_text_are_shown_as_text(tabs, tmp_path):
    table = {"text": list("pqrs"), "shop": ["<b>north</b>", "south"] * 2, "label": list("abba")}
    page = tabs(write_page(tmp_path, readers.read(table), list("bbba")))
    expect(page.locator(".current .other-part")).to_have_text("shop <b>north</b>")
    press(page, "e")
    expect(page.locator("#viewer dd")).to_have_text("<b>north</b>")
