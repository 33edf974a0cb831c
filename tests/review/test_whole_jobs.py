"""Whole jobs, from a real audit through the served page to the next audit and the mended copy."""

import json
import re

import numpy as np
import pandas
import pytest
from helpers import blobs, flipped, read_csv
from playwright.sync_api import expect
from review_pages import current_id, expect_decided, expect_progress, press

import lnl_jax
from lnl_jax.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::lnl_jax.DataWarning")
NAMES = np.array(["ash", "birch", "cedar"])


def trees(each=80, seed=0):
    """A table whose every tenth label is wrong, and each id's true label."""
    columns, truth = blobs([each] * 3, features=6, spread=0.2, seed=seed)
    frame = pandas.DataFrame(columns.astype(float).round(4), columns=list("abcdef"))
    frame["id"] = [f"t{seed}-{row}" for row in range(len(truth))]
    return frame.assign(label=NAMES[flipped(truth, 10)]), dict(zip(frame["id"], NAMES[truth], strict=True))


def audited(folder, frame, *flags):
    frame.to_csv(folder / "data.csv", index=False)
    assert main(["audit", str(folder / "data.csv"), "--out", str(folder / "audit"), "--quiet", *map(str, flags)]) == 0
    return folder / "audit"


def audit_again(page):
    with page.expect_navigation(timeout=180_000):
        page.click("#audit-again")
    expect_progress(page, "decided")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def decide(page, name, *keys):
    page.click("#tab-list")
    page.fill("#search", name)
    press(page, ["Enter", *keys])


def test_leaks_disputes_and_exceptions_end_in_the_copy_that_the_page_promised(tabs, serve, tmp_path, capsys):
    frame, _ = trees()
    frame["split"] = np.where(np.arange(240) % 6 == 5, "test", "train")
    leaked = frame[1:60:5].query("split == 'train'")
    frame = pandas.concat([frame, leaked.assign(split="test", id="copy of " + leaked["id"])])
    (mine := tmp_path / "mine.csv").write_text("id,label\nt0-10,ash\nt0-20,ash")
    (theirs := tmp_path / "theirs.csv").write_text("id,label\nt0-10,cedar")
    folder = audited(tmp_path, frame, "--verified", mine, theirs)
    assert f"--out mended --verified {mine} {theirs}\n" in capsys.readouterr().out
    assert lnl_jax.apply(folder, tmp_path / "leaking.csv").leaks_left == 10
    by_flag = lnl_jax.apply(folder, tmp_path / "by_flag.csv", leave_out="leaks")
    assert {each.id for each in by_flag.changes if each.decided_by == "rule"} == set(leaked["id"])

    page = tabs(serve(folder).link)
    page.click("#tab-copies")
    page.click("text=Remove all 10 leaks")
    page.click("#tab-result")
    page.click("text=Look through them in the grid")
    declined = page.locator(".cell").first.get_attribute("title").split("\n")[0]
    press(page, ["Space"])
    expect_decided(page, 12)
    audit_again(page)
    found = summary(folder)
    assert (found["verdicts"]["left_out"], found["verdicts"]["unknown"], found["copies"]["groups"]) == (10, 0, 0)
    assert [each["id"] for each in found["disagreements"]] == ["t0-10"]

    page.click("#tab-grid")
    page.click("#chip-flagged")
    expect(page.locator(f'.cell[title^="{declined}"]')).to_have_attribute("aria-checked", "false")
    page.click("#tab-list")
    page.click("#chip-disputed")
    assert page.locator(".current .answer").all_text_contents() == ["ash in mine.csv", "cedar in theirs.csv"]
    page.click("#tab-result")
    promised = [int(page.locator(name).text_content().split()[0]) for name in ("#by-person", "#by-audit")]
    assert main(["apply", str(folder), "--out", str(tmp_path / "mended.csv")]) == 0
    assert "no leak between splits remains" in capsys.readouterr().out
    changes = pandas.read_csv(tmp_path / "mended.changes.csv")
    assert promised == [sum(changes.decided_by == who) for who in ("person", "audit")] and promised[1] > 10
    assert set(changes.query("change == 'leave out'")["id"]) == set(leaked["id"])
    assert not {declined, "t0-10"} & set(changes["id"])

    result = lnl_jax.train(
        tmp_path / "data.csv", tmp_path / "m", verified=folder / "decisions.csv", epochs=1, quiet=True
    )
    assert (result["leaked_test_rows"], sum(result["kept_per_class"].values()) + result["distrusted"]) == (0, 190)


def test_the_spot_check_goes_on_past_skips_new_rows_and_a_renamed_class(tabs, serve, tmp_path, capsys):
    frame, truth = trees()
    folder = audited(tmp_path, frame)

    # A colleague answers the first rows in a spreadsheet, from what it shows.
    sheet = pandas.read_csv(folder / "spot_check.csv", dtype=str)
    assert sheet.a[0] == str(frame.set_index("id").a[sheet.id[0]])
    sheet.loc[:59, "label"] = sheet.id[:60].map(truth)
    sheet.to_csv(folder / "spot_check.csv", index=False, sep=";")
    page = tabs(serve(folder).link)
    audit_again(page)
    page.click("#tab-spotCheck")
    expect(page.locator(".standing")).to_contain_text("60 of 100 answered")

    def answer(count):
        for _ in range(count):
            press(page, "l")
            page.keyboard.type(truth[current_id(page)] + "\n")

    def expect_one_range_and_count(answered):
        expect_progress(page, "all saved")
        on_page = page.locator("#range").text_content()
        expect(page.locator(".standing")).to_contain_text(f"{answered} of ")
        capsys.readouterr()
        audited(tmp_path, frame, "--verified", folder / "decisions.csv", folder / "spot_check.csv")
        assert re.search(f"{re.escape(on_page[:-1])}.* from {answered} answers", capsys.readouterr().out)

    press(page, ["ArrowRight", "c"])
    answer(5)
    expect(page.locator("#position")).to_have_text("68 of 100")
    expect_one_range_and_count(65)

    page.reload()
    relabelled = next(name for name in frame["id"][1::10] if name not in set(sheet.id) and truth[name] == "ash")
    decide(page, relabelled, "l", *"birch", "Enter")
    expect_progress(page, "all saved")
    more, more_truth = trees(40, seed=1)
    frame = pandas.concat([frame, more]).replace("birch", "beech")
    truth = {name: label.replace("birch", "beech") for name, label in (truth | more_truth).items()}
    frame.to_csv(tmp_path / "data.csv", index=False)
    audit_again(page)
    assert summary(folder)["unmatched_decisions"] == []
    assert next(row for row in read_csv(folder / "audit.csv") if row["id"] == relabelled)["suggested_label"] == "beech"
    expect(page.locator(".standing")).to_contain_text("65 of ")
    assert current_id(page) in more_truth and current_id(page) == read_csv(folder / "spot_check_more.csv")[0]["id"]
    answer(10)
    expect_one_range_and_count(75)
