"""How many labels are wrong: the errors that labels cannot show, and the spot check that measures them."""

import numpy as np
import pytest
from helpers import blobs, flipped, read_csv

from lnl_jax import audit
from lnl_jax.cli import main
from lnl_jax.posterior import UNVERIFIED, Evidence, calibration, sampling, verdicts

DIGESTS = [f"d{row}" for row in range(2000)]
LABELS = ["a", "b"] * 1000


def among(rows, count=2000):
    return np.isin(np.arange(count), rows)


def drawn(digests=DIGESTS, labels=LABELS, decided=(), wrong=(), passed=(), left_out=(), was_clean=False):
    progress = sampling.Progress(*(among(rows, len(digests)) for rows in (decided, wrong, passed, left_out)))
    return sampling.spot_check(digests, labels, progress, was_clean=was_clean)


def test_shifted_odds_match_worked_numbers():
    truth = np.array([[0.6, 0.15, 0.05, 0.2]], np.float32)
    evidence = Evidence(np.zeros((1, 1)), np.array([0]), 3, np.array([UNVERIFIED]))
    tripled = calibration.Supposition(np.log(3), 0.5)  # the odds of another class go from 1:3 to 1:1
    found, least_wrong = calibration.calibrate(truth, evidence, (tripled, calibration.Supposition(0.0, 0.5)))
    np.testing.assert_allclose(found, [[0.5, 0.225, 0.075, 0.2]], rtol=1e-5)
    assert least_wrong == pytest.approx(0.4)


def test_flags_start_at_half_of_the_expected_f1():
    # Flagging the ten likely rows finds 8 of 9 expected errors, for an F1 of 2 * 8 / (10 + 9).
    assert verdicts.flagged_from(np.r_[np.full(10, 0.8), np.full(100, 0.01)]) == pytest.approx(8 / 19)


@pytest.mark.parametrize(("ranks", "human"), [([1, 2, 3, 4], 0.02), ([1, 1, 1, 2, 2, 3], 1.0)])
def test_errors_are_supposed_hidden_only_if_they_do_not_look_random(ranks, human):
    rows = np.arange(50_000)
    true = rows % 5
    predictions = np.array([0.9, 0.06, 0.025, 0.01, 0.005])[(np.arange(5) - true[:, None]) % 5]
    labels = (true + np.resize(ranks, len(rows) // 5).repeat(5)) % 5
    assert calibration.how_human(predictions, labels, np.ones(len(rows))) == pytest.approx(human, abs=0.05)
    assert calibration.prior(np.eye(6)[true], predictions, labels, rows)[0].shift == 0  # all are explained


def test_later_decisions_correct_how_often_a_suggestion_is_right():
    truth, labels = np.tile(np.float32([0.2, 0.6, 0.2, 0]), (1000, 1)), np.zeros(1000, int)
    verified = np.r_[np.resize([0, 1, 1, 1, 2], 20), np.full(980, UNVERIFIED)]

    def chance_of_suggestion(decided):
        evidence = Evidence(np.zeros((1000, 1)), labels, 3, decided, sample=np.arange(20))
        return calibration.calibrate(truth, evidence, calibration.AS_SHOWN)[0][-1, 1]

    assert chance_of_suggestion(verified) == pytest.approx(0.6, abs=0.03)
    assert chance_of_suggestion(np.r_[verified[:900], np.full(100, 2)]) < 0.25


def test_the_sample_is_even_follows_content_and_parts_copies():
    order = np.random.default_rng(0).permutation(2000)
    assert (
        order[drawn([DIGESTS[row] for row in order], [LABELS[row] for row in order]).rows].tolist()
        == drawn().rows.tolist()
    )
    half_copies = [drawn([*DIGESTS[:1000], *[f"copy {n}"] * 1000]).rows for n in range(30)]
    assert np.mean(np.concatenate(half_copies) >= 1000) == pytest.approx(0.5, abs=0.04)


def test_a_sample_is_recognised_as_far_as_it_was_worked_through():
    rows = drawn().rows
    assert [drawn(decided=rows[:count]).reached for count in (19, 20, 100)] == [0, 20, 100]
    assert drawn(decided=np.delete(rows, [5, 50])).reached == 100
    assert drawn(decided=rows[::2]).reached == 0
    assert drawn(decided=rows[::2], passed=rows[1::2]).reached == 100
    assert drawn(decided=rows[:30], left_out=rows[30:40]).rows.tolist() == np.delete(rows, range(30, 40)).tolist()
    assert drawn(decided=np.arange(800), wrong=np.arange(400)).reached == 0


def test_a_sample_outlives_new_rows_but_not_the_applying_of_its_answers():
    rows = drawn().rows
    grown = drawn([*DIGESTS, "new"], [*LABELS, "a"], rows, wrong=rows[:10])
    assert grown.reached >= 99 and len(set(grown.rows) - set(rows)) <= 1
    mended = drawn(labels=["c" if row in rows[:10] else label for row, label in enumerate(LABELS)], decided=rows)
    assert mended.reached == 0 and len(set(mended.rows) & set(rows)) < 20


@pytest.mark.parametrize(("before", "added"), [(90, 15), (120, 15), (120, 60), (300, 150), (1000, 500), (600, 1400)])
def test_answers_keep_counting_when_rows_are_added_and_new_rows_join_at_their_share(before, added):
    rows = drawn(DIGESTS[:before], LABELS[:before]).rows
    flagged = np.arange(0, before, 20)
    grown = drawn(DIGESTS[: before + added], LABELS[: before + added], np.r_[rows, flagged], was_clean=True)
    reached = grown.rows[: grown.reached]
    assert np.isin(rows, reached).mean() > 0.97
    assert np.mean(reached >= before) == pytest.approx(added / (before + added), abs=0.1)


def test_a_spot_check_written_by_hand_finds_errors_that_the_labels_hide(tmp_path, capsys):
    embeddings, cluster = blobs([300, 300, 200, 200])  # the last cluster is of class 1, but always labelled 0
    truth, labels = np.array([0, 1, 2, 1])[cluster], np.array([0, 1, 2, 0])[cluster]
    np.savez(tmp_path / "data.npz", embeddings=embeddings, labels=labels)
    command = ["audit", str(tmp_path / "data.npz"), "--out", str(tmp_path / "audit"), "--quiet", "--max-noise=0.05"]
    assert main(command) == 0
    assert "at least 0.0% of the labels are wrong" in capsys.readouterr().out

    sample = [int(row["id"]) for row in read_csv(tmp_path / "audit/spot_check.csv")]
    answers = "id,label\n" + "".join(f"{row},{truth[row]}\n" for row in sample)
    (tmp_path / "audit/spot_check.csv").write_text(answers)
    assert main([*command, "--verified", str(tmp_path / "audit/spot_check.csv")]) == 3
    assert "a 95% range from 100 answers" in capsys.readouterr().out
    assert (tmp_path / "audit/spot_check.csv").read_text() == answers

    found = audit(tmp_path / "data.npz", verified=tmp_path / "audit/spot_check.csv", quiet=True)
    low, high = found.summary["noise_rate_range"]
    assert low < 0.2 < high < low + 0.2
    assert np.mean((found.verdict != "keep") == (labels != truth)) > 0.9


def test_a_few_slips_do_little_harm_and_are_pointed_out(tmp_path):
    embeddings, truth = blobs([300] * 3, spread=1.5)
    data = {"embeddings": embeddings, "labels": flipped(truth, 5)}
    before = audit(data, quiet=True)
    top = before.order[:30]
    answers = np.where(np.arange(30) < 3, data["labels"][top], truth[top])
    (tmp_path / "d.csv").write_text("id,label\n" + "".join(f"{r},{a}\n" for r, a in zip(top, answers, strict=True)))
    after = audit(data, verified=tmp_path / "d.csv", quiet=True)
    assert after.summary["noise_rate_range"][1] is None  # the top of the list is no random sample
    # The slips also make the audit less sure of itself, so it need not doubt all three.
    assert set() < set(after.summary["doubted_decisions"]) <= set(map(str, top[:3]))
    mistakes = [
        np.delete((each.verdict == "keep") != (data["labels"] == truth), top[:3]).sum() for each in (before, after)
    ]
    assert mistakes[1] <= mistakes[0] + 2


def test_odd_members_and_rows_with_gaps_are_not_thrown_out():
    columns, truth = blobs([100] * 3, features=8, spread=0.1)
    assert "unknown" not in audit({"embeddings": columns, "labels": flipped(truth, 10)}, quiet=True).verdict
    columns[::25] = np.nan
    table = {name: columns[:, place].tolist() for place, name in enumerate("abcdefgh")}
    table |= {"site": ["north", "south", "east"] * 100, "label": truth.tolist()}
    assert "unknown" not in audit(table, quiet=True).verdict
