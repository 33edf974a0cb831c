"""What the audit concludes, on embeddings whose truth is known."""

import tracemalloc
import warnings

import numpy as np
import pytest
from helpers import blobs, flipped, read_csv
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import f1_score

from lnl_jax import DataWarning, audit
from lnl_jax.posterior import transition


def audited(embeddings, labels, **options):
    return audit({"embeddings": embeddings, "labels": labels}, quiet=True, **options)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e4, 1e6)])
def test_wrong_labels_are_found_and_corrected_at_any_scale(scale, offset):
    embeddings, truth = blobs([100] * 3)
    names, labels = np.array([3, 7, 1000]), flipped(truth, 5)
    found = audited(embeddings * scale + offset, names[labels])
    assert found.class_names == [3, 7, 1000]
    assert (found.verdict == "keep").tolist() == (labels == truth).tolist()
    # Not all 60: one also lies so far from every class that it is as likely to have none, and is left to a person.
    assert np.sum(found.verdict == "relabel") >= 59
    assert found.suggested_label.tolist() == names[truth].tolist()
    assert found.summary["noise_rate"] == pytest.approx(0.2, abs=0.02)
    assert [each["kept"] for each in found.summary["classes"].values()] == [80] * 3


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_calibrated_where_classes_overlap(seed):
    embeddings, truth = blobs([400] * 5, spread=2.5, seed=seed)
    labels = np.where(np.random.default_rng(seed).random(2000) < 0.3, (truth + 1) % 5, truth)
    found, wrong = audited(embeddings, labels), labels != truth
    assert np.abs(np.bincount((found.p_wrong * 9.99).astype(int), found.p_wrong - wrong)).sum() / 2000 < 0.08
    assert np.mean((found.verdict != "keep") == wrong) > 0.9
    assert all(int(pair["given"]) == (int(pair["true"]) + 1) % 5 for pair in found.summary["confused_pairs"][:5])


def test_a_weak_head_on_few_rows_does_not_blame_the_labels_for_its_errors():
    (embeddings, truth), rng = blobs([100] * 10, spread=2.5), np.random.default_rng(0)
    labels = np.where(rng.random(1000) < 0.4, (truth + rng.integers(1, 10, 1000)) % 10, truth)
    assert audited(embeddings, labels).summary["noise_rate"] == pytest.approx(np.mean(labels != truth), abs=0.08)


# Where classes overlap, a right label on the wrong side looks just like a person's error, which must be flagged.
@pytest.mark.parametrize(("spread", "most"), [(0.5, 0), (1.5, 0.02), (2.5, 0.035)])
def test_clean_data_gets_few_flags(spread, most):
    assert np.mean(audited(*blobs([400] * 5, spread=spread)).verdict != "keep") <= most


@pytest.mark.parametrize("scattered", [False, True])
def test_rows_from_an_unrelated_source_are_unknown(scattered):
    embeddings, truth = blobs([90, 90, 90, 30])
    if scattered:
        embeddings[270:] = np.random.default_rng(1).normal(size=(30, 48))
    labels = np.where(truth < 3, flipped(truth, 10), np.arange(300) % 3)
    found = audited(embeddings, labels)
    assert set(found.verdict[270:]) == {"unknown"}
    assert set(found.suggested_label[270:]) == {None}
    assert set(found.verdict[:270][(labels != truth)[:270]]) == {"relabel"}


@pytest.mark.parametrize("few", [1, 3])
def test_a_tiny_class_is_too_rare_to_judge(few):
    found = audited(*blobs([40, 40, few]))
    assert found.verdict.tolist() == ["keep"] * 80 + ["unsure"] * few
    np.testing.assert_allclose(found.pred_probs @ np.ones(3), 1, atol=1e-5)


def test_a_rare_class_survives():
    embeddings, truth = blobs([500, 500, 15])
    found = audited(embeddings, np.where(truth < 2, flipped(truth, 5, 2), 2))
    assert found.summary["classes"]["2"]["kept"] == 15


def test_non_finite_rows_are_listed_and_harm_no_other():
    embeddings, truth = blobs([101, 100, 101])
    embeddings[5, 0], embeddings[250, 3], embeddings[7], embeddings[8] = np.nan, np.inf, 0, 1e38
    with pytest.warns(DataWarning, match="NaN"):
        found = audited(embeddings, truth)
    assert [each["id"] for each in found.summary["unreadable"]] == ["5", "250"]
    assert np.isfinite(np.delete(found.p_wrong, [5, 250])).all()
    assert set(np.delete(found.verdict, [5, 7, 8, 250])) == {"keep"}


@pytest.mark.parametrize("embeddings", [np.ones((20, 8)), np.random.default_rng(0).normal(size=(300, 48))])
def test_embeddings_that_say_nothing_give_no_verdict(embeddings):
    with pytest.warns(DataWarning, match="no better than chance"):
        found = audited(embeddings, np.arange(len(embeddings)) % 2)
    assert set(found.verdict) == {"unsure"}
    assert np.isfinite(found.p_wrong).all() and found.p_unknown.max() < 0.01
    assert (found.summary["noise_rate"], found.summary["noise_rate_range"]) == (None, [0, None])


def test_copies_cannot_vouch_for_each_other():
    embeddings, truth = blobs([100, 100, 96])
    found = audited(np.r_[embeddings, np.tile(embeddings[0], (4, 1))], np.r_[1, truth[1:], [1] * 4])
    assert np.flatnonzero(found.verdict != "keep").tolist() == [0, 296, 297, 298, 299]


def test_near_copies_under_two_labels_are_a_conflict():
    embeddings, truth = blobs([100, 100, 99])
    found = audited(np.r_[embeddings, embeddings[:1] + 0.002], np.r_[truth, 2])
    assert found.summary["conflicts"] == [{"ids": ["0", "299"], "labels": ["0", "2"]}]
    assert (found.verdict[[0, 299]] == "keep").tolist() == [True, False]
    assert found.suggested_label[299] == 0


def test_the_noise_matrix_follows_many_rows_and_smooths_few():
    shares = np.full(3, 1 / 3)
    many = np.array([[6000, 4000, 0], [0, 9000, 1000], [0, 0, 10_000]])
    np.testing.assert_allclose(transition.noise_matrix(many, shares), many / 10_000, atol=1e-3)
    few = transition.noise_matrix(np.array([[9, 1, 0], [0, 10, 0], [0, 0, 0]]), shares)
    np.testing.assert_allclose(few.sum(1), 1)
    assert few.min() > 0.005 and np.diag(few).min() > 0.85


def test_only_a_common_slip_that_goes_one_way_is_a_habit():
    shares = np.full(4, 0.25)
    matrix = np.array([[0.55, 0.45, 0, 0], [0.1, 0.7, 0.1, 0.1], [0, 0, 0.7, 0.3], [0, 0, 0.3, 0.7]])
    expected = np.eye(4)
    expected[0, :2] = np.array([0.55, 0.45 - 0.15]) / 0.85  # even slips would have brought 0.15
    np.testing.assert_allclose(transition.habits(matrix, shares), expected)

    # A head that has learned the habit gives a plain row of class 0 the chances of its labels.
    log_odds = np.log([[0.54, 0.44, 0.01, 0.01], [0.01, 0.01, 0.54, 0.44]])
    chances = np.exp(transition.without_habits(log_odds, matrix, shares))
    assert chances[0, 0] > 0.75
    np.testing.assert_allclose(chances[1, 2:], [0.54, 0.44], rtol=1e-5)


def test_verified_labels_are_fixed_and_learned_from(tmp_path):
    # The last cluster is wholly mislabelled, so only a person's word can show what it is.
    embeddings, cluster = blobs([80, 80, 80, 60])
    labels = np.where(cluster == 3, 0, cluster)
    assert np.mean(audited(embeddings, labels).verdict[240:] == "keep") > 0.9
    lines = ["id,label,decision", "0,,unknown", "1,2,", *(f"{row},1," for row in range(240, 285))]
    (tmp_path / "d.csv").write_text("\n".join(lines))
    found = audited(embeddings, labels, verified=tmp_path / "d.csv")
    assert (found.verdict[0], found.p_unknown[0], found.suggested_label[1], found.p_wrong[1]) == ("unknown", 1, 2, 1)
    assert set(found.suggested_label[285:]) == {1}


def test_a_row_without_a_label_gets_a_suggestion():
    embeddings, truth = blobs([100, 100, 101])
    with pytest.warns(DataWarning, match="without a label"):
        found = audited(embeddings, np.r_[np.array(list("abc"))[truth[:-1]], [""]])
    assert (found.verdict[-1], found.suggested_label[-1]) == ("unsure", "c")


def test_memory_stays_far_below_that_of_all_pairs():
    embeddings, truth = blobs([2500] * 10, features=260)
    tracemalloc.start()
    found = audited(embeddings, flipped(truth, 4, 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.summary["verdicts"]["keep"] == pytest.approx(18_750, abs=100)
    assert peak < len(truth) ** 2 / 4


def test_units_names_row_order_and_copies_change_no_verdict():
    columns, truth = load_breast_cancer(return_X_y=True)
    labels = np.where(np.arange(len(truth)) % 11 == 0, 1 - truth, truth)
    plain = audited(columns, labels)
    assert np.mean((plain.verdict != "keep") == (labels != truth)) > 0.96

    rows = np.random.default_rng(0).permutation(np.r_[np.arange(len(truth)), np.full(600, 3)])
    rescaled = (columns * 4.0 ** (np.arange(30) % 7 - 3))[rows]
    disguised = audited(rescaled, np.array(["malignant", "benign"])[labels[rows]])
    np.testing.assert_allclose(disguised.p_wrong, plain.p_wrong[rows], atol=1e-3)


def test_clean_columns_in_different_units_are_left_alone():
    found = audited(*load_wine(return_X_y=True))
    assert np.sum(found.verdict != "keep") <= 2 and found.summary["noise_rate_range"][0] == 0


def test_classes_that_no_line_divides_are_judged():
    columns = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    truth = (columns[:, 0] * columns[:, 1] > 0).astype(int)
    labels = np.where(np.arange(500) % 10 == 0, 1 - truth, truth)
    assert f1_score(labels != truth, audited(columns, labels).verdict != "keep") > 0.75


def test_a_weak_signal_for_a_rare_class_is_a_result():
    truth = (np.arange(4000) < 80).astype(int)
    columns = np.random.default_rng(0).normal(size=(4000, 5)) + np.outer(truth, [1.2, 0, 0, 0, 0])
    with warnings.catch_warnings(action="error", category=DataWarning):
        found = audited(columns, truth)
    assert found.summary["noise_rate"] < 0.03 and np.mean(found.verdict != "keep") < 0.03


def test_labels_that_follow_a_rows_looks_as_peoples_do_are_found_and_then_mended(tmp_path):
    embeddings, truth = blobs([200] * 6, spread=2.2)
    centres = np.stack([embeddings[truth == each].mean(0) for each in range(6)])
    rng = np.random.default_rng(0)
    likeness = embeddings @ centres.T
    labels = (likeness / likeness.std() + 0.55 * rng.gumbel(size=likeness.shape)).argmax(1)  # a hasty look
    is_wrong = labels != truth
    assert 0.15 < is_wrong.mean() < 0.35
    first = audit({"embeddings": embeddings, "labels": labels}, tmp_path / "audit", quiet=True)
    assert f1_score(is_wrong, first.verdict != "keep") > 0.7

    sample = [int(row["id"]) for row in read_csv(tmp_path / "audit/spot_check.csv")]
    (tmp_path / "d.csv").write_text("id,label\n" + "".join(f"{row},{truth[row]}\n" for row in sample))
    second = audited(embeddings, labels, verified=tmp_path / "d.csv")
    is_changed = (second.verdict == "relabel") & ~np.isin(np.arange(1200), sample)
    now_right = np.sum(second.suggested_label[is_changed] == truth[is_changed])
    assert now_right - np.sum(~is_wrong[is_changed]) > 0.45 * is_wrong.sum()
    assert second.summary["changes"]["rows"] == is_changed.sum()
    assert second.summary["changes"]["expected_right"] == pytest.approx(now_right, rel=0.15)


def test_right_labels_that_are_hard_to_predict_are_not_changed():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(1500, 6))
    grades = np.digitize(columns[:, 0] + columns[:, 1] + 1.2 * rng.standard_t(4, 1500), [-2.5, -0.8, 0.8, 2.5])
    found = audited(columns, grades)
    assert found.summary["may_be_hard"] and found.summary["changes"]["rows"] <= 0.005 * 1500
    assert found.summary["noise_rate_range"][0] == 0


def test_the_majority_of_many_copies_settles_their_label():
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(50), 100)
    truth = rng.integers(5, size=50)[rows]
    labels = np.where(rng.random(5000) < 0.1, rng.integers(5, size=5000), truth)
    with warnings.catch_warnings(action="error", category=DataWarning):
        found = audited(rng.normal(size=(50, 64))[rows], labels)
    assert found.verdict.tolist() == np.where(labels == truth, "keep", "relabel").tolist()
    assert found.suggested_label.tolist() == truth.tolist()


def test_rows_of_one_group_cannot_vouch_for_each_other():
    rng = np.random.default_rng(0)
    people, truth = blobs([40, 40], features=70, spread=1.5)
    groups = np.repeat(np.arange(80), 8)
    is_wrong = groups % 10 == 0
    data = {"embeddings": people[groups] + rng.normal(size=(640, 70)), "labels": truth[groups] ^ is_wrong}
    alone, grouped = (audit(data | more, quiet=True).verdict != "keep" for more in ({}, {"groups": groups}))
    assert f1_score(is_wrong, grouped) > max(0.8, f1_score(is_wrong, alone) + 0.3)


def test_a_verdict_follows_from_the_chance_beside_it():
    embeddings, truth = blobs([150] * 4, spread=2.5)
    found = audited(embeddings, flipped(truth, 5, 4))
    assert found.p_wrong[found.verdict == "keep"].max() < found.p_wrong[found.verdict != "keep"].min()
    assert found.p_wrong[found.verdict == "relabel"].min() > 0.9
