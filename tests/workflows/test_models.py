"""The model that `fit` and `train` choose: its accuracy, its probabilities, its report, and its use once loaded."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest
from helpers import blobs, flipped, read_csv, refusal
from PIL import Image
from scipy.special import expit

import lnl_jax
from lnl_jax import RobustClassifier
from lnl_jax.cli import main
from lnl_jax.workflows import grading


def outcomes(rows, seed):
    """A rare outcome that turns on thresholds, and the chance that it had."""
    rng = np.random.default_rng(seed)
    frame = pandas.DataFrame(rng.normal(size=(rows, 5)).round(3), columns=list("abcde"))
    chance = expit(-4 + 6 * ((frame.a > 0.6) & (frame.b > 0.4)) + 0.5 * frame.c).to_numpy()
    return frame.assign(label=np.where(rng.random(rows) < chance, "$yes$", "no"), same=1), chance


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outcomes")
    outcomes(1500, seed=0)[0].to_csv(folder / "data.csv", index=False)
    with pytest.warns(lnl_jax.DataWarning, match="the same in every row"):
        return folder, lnl_jax.train(folder / "data.csv", folder / "model", epochs=3, quiet=True)


def test_a_rare_class_gets_its_real_share_from_trees(trained):
    folder, result = trained
    new, chance = outcomes(3000, seed=1)
    found = lnl_jax.predict(folder / "model", new, quiet=True)
    assert max(result["model"], key=result["model"].get) == "trees"
    assert found.probabilities[:, 0].mean() == pytest.approx(chance.mean(), abs=0.02)
    assert np.mean(found.label == new.label) > np.maximum(chance, 1 - chance).mean() - 0.015
    assert grading.calibration_error(found.confidence, found.label == new.label) < 0.03
    np.testing.assert_array_equal(found.confidence, found.probabilities.max(1))


def test_the_report_is_cross_validated_and_holds_on_new_rows(trained):
    folder, result = trained
    report, new = result["report"], outcomes(3000, seed=1)[0]
    assert (report["scored_on"], report["rows"]) == ("cross_validation", 1500)
    on_new_rows = np.mean(lnl_jax.predict(folder / "model", new, quiet=True).label == new.label)
    assert report["accuracy"] == pytest.approx(on_new_rows, abs=0.02)
    assert report["commonest_class_accuracy"] == report["classes"]["no"]["rows"] / 1500 < report["plain_accuracy"]
    assert result["columns"]["features"] == list("abcde")
    for name in ("report-confusion.png", "report-reliability.png"):
        assert Image.open(folder / "model" / name).width > 400
    assert json.loads((folder / "model/result.json").read_text())["report"] == report


def test_figures_on_worked_numbers():
    probabilities = np.array([[0.85, 0.15, 0], [0.85, 0.15, 0], [0.35, 0.65, 0], [0.85, 0.15, 0]])
    answers = grading.Answers(probabilities, np.array([0, 1, 1, -1]), np.array([0, 0, 0, 0]), commonest=1)
    figures = grading.figures(answers, list("abc"))
    assert (figures["accuracy"], figures["commonest_class_accuracy"], figures["plain_accuracy"]) == (0.5, 0.5, 0.25)
    assert figures["calibration_error"] == pytest.approx((3 * 0.85 - 1 + 0.35) / 4)
    assert figures["classes"] == {
        "a": {"rows": 1, "precision": 1 / 3, "recall": 1.0},
        "b": {"rows": 2, "precision": 1.0, "recall": 0.5},
        "c": {"rows": 0, "precision": None, "recall": None},
    }


def test_every_probability_can_be_written_and_written_again(trained, tmp_path):
    folder, _ = trained
    command = ["predict", str(folder / "model"), str(folder / "data.csv"), "--out", str(tmp_path / "p.csv")]
    for _ in range(2):
        assert main([*command, "--probabilities"]) == 0
    row = read_csv(tmp_path / "p.csv")[0]
    assert list(row)[4:] == ["probability_$yes$", "probability_no"]
    assert row[f"probability_{row['label']}"] == row["confidence"]


def test_single_rows_from_many_threads_get_the_answers_of_one_large_request(trained):
    model = lnl_jax.load_model(trained[0] / "model")
    new = outcomes(40, seed=2)[0].astype(str)
    new.loc[3, "a"] = ""
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(lambda row: lnl_jax.predict(model, new[row : row + 1]).probabilities[0], range(40)))
    together = lnl_jax.predict(pickle.loads(pickle.dumps(model)), new, quiet=True).probabilities
    np.testing.assert_allclose(singly, together, atol=1e-5)


def test_weights_of_classes_and_of_rows_move_the_predictions():
    rows = np.random.default_rng(1).normal(size=(90, 2))
    rows[:15, 0] += 2
    labels = np.arange(90) < 15
    between = np.array([[1.0, 0]])

    def chance(sample_weight=None, **options):
        return RobustClassifier(**options).fit(rows, labels, sample_weight).predict_proba(between)[0, 1]

    usual = chance()
    assert chance(class_weight="balanced") > usual + 0.2
    odds = chance(class_weight={True: 3}) / (1 - chance(class_weight={True: 3}))
    assert odds == pytest.approx(3 * usual / (1 - usual), rel=1e-3)
    # Less than five times the odds, since a row's weight also goes to the other class as far as it may be of that.
    assert chance(np.where(labels, 5, 1)) > usual + 0.08
    with pytest.raises(ValueError, match="unknown class"):
        chance(class_weight={"maybe": 2})
    with pytest.raises(ValueError, match="ce cannot weigh rows"):
        chance(np.ones(90), method="ce")


def test_an_estimator_that_met_no_gap_takes_one():
    rows, truth = blobs([20] * 3, features=8, spread=0.2)
    frame = pandas.DataFrame(rows, columns=list("abcdefgh"))
    estimator = RobustClassifier().fit(frame, truth)
    assert (estimator.predict(frame.assign(c=np.nan)) == truth).all()


def test_the_audit_hands_over_weights_and_soft_labels(tmp_path):
    rows, truth = blobs([40] * 3, features=8, spread=0.2)
    labels = np.array(list("xyz"))[flipped(truth, 10)]
    labels[1] = ""
    with pytest.warns(lnl_jax.DataWarning, match="without a label"):
        found = lnl_jax.audit({"embeddings": rows, "labels": labels}, tmp_path, export="weights", quiet=True)
    assert np.flatnonzero(found.weight < 0.5).tolist() == [0, 1, *range(10, 120, 10)]
    assert np.delete(found.soft_labels.argmax(1) == truth, 1).all() and not found.soft_labels[1].any()
    written = pandas.read_csv(tmp_path / "weights.csv")
    np.testing.assert_allclose(written[["soft_x", "soft_y", "soft_z"]], found.soft_labels, atol=1e-6)
    np.testing.assert_allclose(written.weight, found.weight, atol=1e-6)


def test_a_table_is_not_exported(trained, tmp_path, capsys):
    assert "cannot be exported" in refusal(main, ["export", trained[0] / "model", "--out", tmp_path / "m.onnx"], capsys)


def test_a_command_whose_reader_has_gone_ends_quietly(tmp_path):
    command = [sys.executable, "-m", "lnl_jax", "example", tmp_path / "digits.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
