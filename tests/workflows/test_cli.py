"""The three commands, on files."""

import json
import os
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from cleanlab.filter import find_label_issues
from helpers import blobs, flipped, photo_folder, read_csv, refusal, swatch

import lnl_jax
from lnl_jax import methods
from lnl_jax.cli import main
from lnl_jax.data import readers, tables

NAMES = ("=red", "green, é", " blue")


def lnl(*arguments):
    assert main([*map(str, arguments), "--quiet"]) == 0


@pytest.fixture(scope="module")
def flags(backbone):
    return "--backbone", backbone, "--image-size", 28


@pytest.fixture(scope="module")
def project(tmp_path_factory, flags):
    """A folder of photos, audited and trained on. Returns it with each file's true class."""
    folder = tmp_path_factory.mktemp("project")
    truth = photo_folder(folder / "photos", NAMES)
    (folder / "photos/=red/broken.jpg").write_text("<html>")
    lnl("audit", folder / "photos", "--out", folder / "audit", "--export", "cleanlab", "fiftyone", *flags)
    lnl("train", folder / "photos", "--out", folder / "model", *flags)
    return folder, truth


def cells(path):
    return [{name: tables.unescape(cell) for name, cell in row.items()} for row in read_csv(path)]


def misfiled(truth):
    return {name for name, label in truth.items() if name.split("/")[0] != label}


def save_blobs(path, sizes=(100, 100, 100), every=5):
    (embeddings, truth), (test, test_labels) = blobs(sizes), blobs([50] * 3, seed=1)
    labels = flipped(truth, every) if len(set(sizes)) == 1 else np.where(truth < 2, flipped(truth, every, 2), 2)
    np.savez(
        path,
        embeddings=embeddings,
        labels=labels,
        class_names=list("abc"),
        test_embeddings=test,
        test_labels=test_labels,
    )
    return labels != truth


def test_audit_writes_its_findings(project):
    folder, truth = project
    *rows, broken = cells(folder / "audit/audit.csv")
    assert list(broken.items()) == [
        ("id", "=red/broken.jpg"), ("given_label", "=red"), ("verdict", "unreadable"),
        ("suggested_label", ""), ("p_wrong", ""), ("p_unknown", ""), ("split", ""), ("decided", ""),
    ]  # fmt: skip
    assert {row["id"] for row in rows[:9]} == misfiled(truth)
    assert all(row["suggested_label"] == truth[row["id"]] for row in rows if row["verdict"] != "unknown")
    assert not any(cell.startswith("=") for row in read_csv(folder / "audit/audit.csv") for cell in row.values())
    summary = json.loads((folder / "audit/summary.json").read_text())
    assert summary["rows"] == sum(summary["verdicts"].values()) == 91
    assert summary["unreadable"] == [{"id": "=red/broken.jpg", "reason": "not an image of a known format"}]


def test_the_corrected_list_reads_back_even_after_a_move(project, tmp_path):
    folder, truth = project
    data = readers.read(shutil.copytree(folder, tmp_path / "moved") / "audit/labels.csv")
    unsure = {row["id"] for row in read_csv(folder / "audit/audit.csv") if row["verdict"] == "unsure"}
    still_wrong = dict(zip(data.ids, data.labels, strict=True)).items() - truth.items()
    assert len(still_wrong) <= len(unsure) <= 1  # one odd swatch may be of no class, and keeps its label
    assert misfiled(truth) <= set(data.ids)
    assert all(os.path.isfile(path) and path.startswith(str(tmp_path)) for path in data.pictures)


def test_cleanlab_reads_its_export(project):
    folder, truth = project
    export = np.load(folder / "audit/cleanlab.npz")
    issues = find_label_issues(export["labels"], export["pred_probs"], filter_by="predicted_neq_given", n_jobs=1)
    assert set(export["ids"][issues]) == misfiled(truth)


def test_the_fiftyone_export_points_at_every_readable_image(project):
    folder, truth = project
    export = json.loads((folder / "audit/fiftyone/labels.json").read_text())
    assert (folder / "audit/fiftyone/data").is_dir()  # FiftyOne refuses a dataset without it
    expected = {str((folder / "photos" / name).resolve()): name.split("/")[0] for name in truth}
    assert {path: entry["label"] for path, entry in export["labels"].items()} == expected
    assert export["classes"] == sorted(NAMES)


def test_a_model_is_self_contained_and_predicts_by_name(project, tmp_path):
    folder, truth = project
    assert {row["id"] for row in cells(folder / "model/distrusted.csv")} >= misfiled(truth) | {"=red/broken.jpg"}
    model = shutil.copytree(
        folder / "model", tmp_path / "model", ignore=shutil.ignore_patterns("checkpoints", "run.json")
    )
    (tmp_path / "new/deep").mkdir(parents=True)
    for name, kind in (("a.png", 2), ("deep/b.png", 0)):
        swatch(np.random.default_rng(5), kind).save(tmp_path / "new" / name)
    (tmp_path / "new/empty.png").touch()
    lnl("predict", model, tmp_path / "new", "--out", tmp_path / "p.csv")
    rows = cells(tmp_path / "p.csv")
    assert [(row["id"], row["label"]) for row in rows] == [
        ("a.png", " blue"),
        ("deep/b.png", "=red"),
        ("empty.png", ""),
    ]
    alone = lnl_jax.predict(model, tmp_path / "new/a.png", quiet=True)
    assert alone.confidence[0] == pytest.approx(float(rows[0]["confidence"]), abs=1e-4)
    grey = lnl_jax.predict(model, {"images": np.full((1, 32, 32), 250, np.uint8)}, quiet=True)
    assert grey.p_unknown[0] > 0.5 > alone.p_unknown[0]


def test_finetuning_changes_the_backbone_and_predicts(project, tmp_path, flags, monkeypatch):
    from lnl_jax.models import weights
    from lnl_jax.workflows.stored import load_model

    folder, truth = project
    monkeypatch.setattr(methods, "recipe", recipe := Mock(wraps=methods.recipe))
    lnl(
        "train",
        folder / "audit/labels.csv",
        "--out",
        tmp_path / "m",
        "--finetune",
        "--test",
        folder / "audit/labels.csv",
        *flags,
    )
    assert json.loads((tmp_path / "m/result.json").read_text())["test_accuracy"] >= 89 / 90  # one label is still wrong
    assert {call.args[1].has_backbone for call in recipe.call_args_list} == {True}
    model = load_model(tmp_path / "m")
    before = weights.load_variables(model.encoder.folder, weights.architecture(model.encoder.folder))["params"][
        "layernorm"
    ]["scale"]
    assert (model.nets[0]["params"]["backbone"]["layernorm"]["scale"] != before).any()
    found = lnl_jax.predict(tmp_path / "m", folder / "audit/labels.csv", quiet=True)
    assert found.label.tolist() == [truth[name] for name in found.id]


def test_an_npz_goes_from_audit_to_training_with_its_test_split(tmp_path):
    save_blobs(tmp_path / "data.npz")
    lnl("audit", tmp_path / "data.npz", "--out", tmp_path / "audit")
    lnl("train", tmp_path / "audit/labels.csv", "--out", tmp_path / "model")
    result = json.loads((tmp_path / "model/result.json").read_text())
    left_unsure = json.loads((tmp_path / "audit/summary.json").read_text())["verdicts"]["unsure"]
    assert result["test_accuracy"] == 1 and result["distrusted"] <= left_unsure
    other_test = {"embeddings": blobs([1] * 3, seed=2)[0], "labels": list("abc")}
    with pytest.raises(lnl_jax.InputError, match="holds another run"):  # and not the old split's accuracy
        lnl_jax.train(tmp_path / "audit/labels.csv", tmp_path / "model", test=other_test, quiet=True)


SELECTORS = ("dividemix", "rss_mgm", "hambr")


@pytest.mark.parametrize("method", ["auto", *(pytest.param(name, marks=pytest.mark.thorough) for name in SELECTORS)])
def test_a_rare_class_survives_training(tmp_path, method):
    wrong = save_blobs(tmp_path / "data.npz", (500, 500, 15))
    result = lnl_jax.train(tmp_path / "data.npz", tmp_path / "model", method=method, quiet=True)
    assert result["test_accuracy"] > 0.98
    assert result["kept_per_class"]["c"] >= 13
    distrusted = {int(row["id"]) for row in read_csv(tmp_path / "model/distrusted.csv")}
    assert len(distrusted ^ set(np.flatnonzero(wrong))) < 30


@pytest.mark.parametrize("method", ["auto", "dividemix", pytest.param("rss_mgm", marks=pytest.mark.thorough)])
def test_clean_data_is_trusted(tmp_path, method):
    save_blobs(tmp_path / "data.npz", every=10**6)
    result = lnl_jax.train(tmp_path / "data.npz", tmp_path / "model", method=method, quiet=True)
    assert result["test_accuracy"] == 1
    assert result["distrusted"] <= 6


@pytest.mark.parametrize("method", ["auto", "ce"])
def test_training_learns_from_verified_labels(tmp_path, method):
    embeddings, cluster = blobs([80, 80, 80, 60])
    (tmp_path / "d.csv").write_text(
        "\n".join(["id,label,decision", "0,,unknown", *(f"{row},1," for row in range(240, 300))])
    )
    data = {"embeddings": embeddings, "labels": np.where(cluster == 3, 0, cluster)}
    lnl_jax.train(data, tmp_path / "model", method=method, verified=tmp_path / "d.csv", quiet=True)
    assert set(lnl_jax.predict(tmp_path / "model", {"embeddings": embeddings[240:]}, quiet=True).label) == {1}


def test_a_run_from_eight_devices_resumes_and_predicts_on_one(tmp_path):
    save_blobs(tmp_path / "data.npz")
    train = ["train", "data.npz", "--out", "model", "--epochs", "4", "--set", "feed.checkpoint_seconds=0"]
    predict = ["predict", "model", "data.npz", "--out", "eight.csv"]
    script = f"from lnl_jax.cli import main; exit(main({train}) or main({predict}))"
    eight = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=eight, check=True, capture_output=True)
    assert len(json.loads((tmp_path / "model/result.json").read_text())["devices"]) == 8
    shutil.rmtree(tmp_path / "model/checkpoints/4")
    lnl("train", tmp_path / "data.npz", "--out", tmp_path / "model", "--epochs", 4)
    assert json.loads((tmp_path / "model/result.json").read_text())["resumed_from_epoch"] == 3
    expected = [float(row["confidence"]) for row in read_csv(tmp_path / "eight.csv")]
    np.testing.assert_allclose(
        lnl_jax.predict(tmp_path / "model", tmp_path / "data.npz").confidence, expected, atol=0.02
    )


def test_inputs_and_strangers_files_are_never_written_over(project, tmp_path, capsys):
    folder, _ = project
    corrected, mine = folder / "audit/labels.csv", tmp_path / "labels.csv"
    mine.write_text("mine")
    before = corrected.read_bytes()
    for arguments, cause in [
        (["audit", corrected, "--out", folder / "audit"], "would change the input"),
        (["audit", folder / "photos", "--out", folder / "photos/out"], "would change the input"),
        (["audit", folder / "photos", "--out", tmp_path], "not from an audit"),
        (["train", folder / "photos", "--out", tmp_path], "holds other files"),
        (["predict", folder / "model", corrected, "--out", corrected], "would change the input"),
        (["predict", folder / "model", folder / "photos", "--out", mine], "other than predictions"),
    ]:
        assert cause in refusal(main, arguments, capsys)
    assert (corrected.read_bytes(), mine.read_text(), (folder / "photos/out").exists()) == (before, "mine", False)


def test_mismatches_name_their_cause(project, tmp_path, capsys):
    folder, _ = project
    data, out = tmp_path / "data.npz", tmp_path / "out.csv"
    save_blobs(data)
    newer, cut = (shutil.copytree(folder / "model", tmp_path / name) for name in ("newer", "cut"))
    (newer / "model.json").write_text('{"format": 99}')
    (cut / "weights.safetensors").write_bytes(b"123")
    for arguments, cause in [
        (["audit", tmp_path / "absent"], "no such file or folder"),
        (["audit", data, "--export", "fiftyone"], "needs images"),
        (["audit", folder / "photos", "--backbone", "resnet19"], "nearest: resnet18"),
        (["train", data, "--finetune"], "needs images"),
        (["train", data, "--method", "hambrr"], "nearest: hambr"),
        (["predict", folder / "model", data], "trained on images"),
        (["predict", folder / "audit", data], "has no model.json"),
        (["predict", newer, data], "newer lnl_jax"),
        (["predict", cut, data], "damaged"),
    ]:
        assert cause in refusal(
            main, [*arguments, "--out", out if arguments[0] == "predict" else tmp_path / arguments[0]], capsys
        )
