"""Training on tables and splits, in a folder and as a scikit-learn estimator."""

import json
import shutil

import numpy as np
import pandas
import pytest
from helpers import blobs, flipped, read_csv, refusal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lnl_jax
from lnl_jax import RobustClassifier
from lnl_jax.cli import main

COLUMNS, TRUTH = blobs([100] * 3, features=8, spread=0.3)


def table():
    """Numbers with gaps, a category and a serial number. Ten test rows copy training rows, and five have no label."""
    frame = pandas.DataFrame(COLUMNS.astype(float).round(4), columns=list("abcdefgh"))
    frame.loc[::9, "a"] = np.nan
    frame["shop"] = np.array(["north", "south"])[np.arange(300) % 2]
    frame["split"] = np.where(np.arange(300) % 4 == 3, "test", "train")
    frame["label"] = np.array(list("xyz"))[np.where(frame["split"] == "test", TRUTH, flipped(TRUTH, 10))]
    frame.loc[[1, 5, 9, 13, 17], "label"] = None
    frame = pandas.concat([frame, frame[2:42:4].assign(split="test", label="x")], ignore_index=True)
    return frame.assign(customer_id=np.arange(310) + 5000)


def test_a_table_with_splits_is_audited_trained_on_and_scored_without_its_leaks(tmp_path, capsys):
    table().to_csv(source := tmp_path / "data.csv", index=False)
    assert main(["audit", str(source), "--out", str(tmp_path / "audit"), "--quiet"]) == 0
    assert "only identify a row: 'customer_id'" in capsys.readouterr().err
    copies = json.loads((tmp_path / "audit/summary.json").read_text())["copies"]
    assert copies == {"groups": 10, "rows": 20, "groups_across_splits": 10, "leaked_rows": 10}
    assert read_csv(tmp_path / "audit/copies.csv")[:2] == [
        {"group": "1", "id": "2", "split": "train"},
        {"group": "1", "id": "300", "split": "test"},
    ]
    unlabelled = [row for row in read_csv(tmp_path / "audit/audit.csv") if not row["given_label"]]
    assert [row["suggested_label"] for row in unlabelled] == ["x"] * 5

    train = ["train", source, "--out", tmp_path / "model", "--quiet"]
    assert main(list(map(str, train))) == 0
    result = json.loads((tmp_path / "model/result.json").read_text())
    assert (result["rows"], result["test_rows"], result["leaked_test_rows"]) == (225, 85, 10)
    assert result["test_accuracy_without_leaks"] > 0.97
    new = table().drop(columns=["label", "split", "customer_id"]).iloc[:300, ::-1]
    assert np.mean(lnl_jax.predict(tmp_path / "model", new, quiet=True).label == np.array(list("xyz"))[TRUTH]) > 0.97

    (tmp_path / "d.csv").write_text("id,label\n0,x\n")
    train += ["--verified", tmp_path / "d.csv"]
    assert "add --replace" in refusal(main, train, capsys)
    assert main([*map(str, train), "--replace"]) == 0
    assert [row["decided"] for row in read_csv(tmp_path / "model/distrusted.csv") if row["id"] == "0"] == ["relabel"]

    edited = shutil.copytree(tmp_path / "model", tmp_path / "edited")
    (edited / "model.json").write_text((edited / "model.json").read_text().replace('"x"', '"w"'))
    assert "damaged" in refusal(main, ["predict", edited, source, "--out", tmp_path / "p.csv"], capsys)
    (tmp_path / "mine.csv").write_text("\nmine")
    assert "other than" in refusal(
        main, ["predict", tmp_path / "model", source, "--out", tmp_path / "mine.csv"], capsys
    )


def test_the_estimator_works_in_a_pipeline_and_its_model_can_be_stored(tmp_path):
    labels = np.array([-1, 3, 10])[flipped(TRUTH, 10)]
    pipeline = make_pipeline(StandardScaler(), RobustClassifier()).fit(COLUMNS, labels)
    assert pipeline.score(COLUMNS, np.array([-1, 3, 10])[TRUTH]) > 0.98
    findings = pipeline[-1].findings_.to_frame()
    assert findings.index[findings["verdict"] != "keep"].tolist() == list(range(0, 300, 10))
    assert findings["given_label"].tolist() == labels.tolist()

    lnl_jax.save_model(pipeline[-1].model_, tmp_path)
    stored = lnl_jax.predict(tmp_path, pipeline[0].transform(COLUMNS), quiet=True)
    np.testing.assert_allclose(stored.probabilities, pipeline.predict_proba(COLUMNS), atol=1e-6)
    assert stored.to_frame()["label"].tolist() == pipeline.predict(COLUMNS).tolist()


@pytest.mark.filterwarnings("ignore::lnl_jax.DataWarning")
@parametrize_with_checks([RobustClassifier()])
def test_the_estimator_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_method_that_needs_the_noise_rate_goes_by_the_audits(tmp_path, capsys):
    np.savez(tmp_path / "data.npz", embeddings=COLUMNS, labels=flipped(TRUTH, 5))
    assert main(["train", str(tmp_path / "data.npz"), "--out", str(tmp_path / "m"), "--method=coteaching"]) == 0
    result = json.loads((tmp_path / "m/result.json").read_text())
    rate = result["method_noise_rate"]
    assert rate == round(result["estimated_noise_rate"], 2)
    assert rate == pytest.approx(0.2, abs=0.06)
    assert f"went by a noise rate of {rate:.0%}" in capsys.readouterr().out


def test_the_bundled_example_shows_its_planted_errors(tmp_path):
    found = lnl_jax.audit(lnl_jax.example(tmp_path / "digits.csv"), quiet=True)
    is_planted = np.array([name.endswith("0") for name in found.id]) & (found.split == "train")
    assert np.sum((found.verdict != "keep") != is_planted) < 15
