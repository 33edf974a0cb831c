import json

import numpy as np
import pytest
from helpers import COLOURS, blobs, refusal

from lnl_jax.config import override, validate
from lnl_jax.errors import InputError
from lnl_jax.experiment import load_benchmark, open_run, presets
from lnl_jax.experiment.cli import main
from lnl_jax.loop.workdir import work_folder

DIGITS = ["--config=digits_open40", "--method=ce", "--epochs=2"]


def arrays(classes=100, each=20):
    embeddings, labels = blobs([each] * classes)
    test = {"test_embeddings": embeddings[::2], "test_labels": labels[::2]}
    return {"embeddings": embeddings, "labels": labels, "superclass": np.arange(classes) % 20, **test}


def result(folder):
    return json.loads((folder / "result.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_the_readme_run(tmp_path, capsys):
    assert main(["--config=digits_open70", "--compare=ce", f"--workdir={tmp_path}"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-2:]] == ["hambr", "ce"]
    ours, plain = result(tmp_path), result(tmp_path / "ce")
    assert ours["test_accuracy"] - 0.03 > plain["test_accuracy_best"] > 0.5
    assert ours["noise_rate"] == plain["noise_rate"] == pytest.approx(0.76, abs=0.03)
    assert ours["resumed_from_epoch"] == 0
    assert ours["config"]["noise"] == {"kind": "exclusive", "rate": 0.7}
    assert {"seconds_per_epoch", "seconds_per_step", "versions", "devices"} < set(ours)
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert min(last["clean_precision"], last["clean_recall"]) > 0.85  # of all labels, 24% are right
    assert (tmp_path / "metrics.png").read_bytes()[:4] == b"\x89PNG"


@pytest.mark.thorough
def test_hambr_also_leads_on_digits_with_less_noise(tmp_path):
    assert main(["--config=digits_open40", "--compare=ce", f"--workdir={tmp_path}"]) == 0
    ours, plain = result(tmp_path), result(tmp_path / "ce")
    assert ours["test_accuracy_last10"] > plain["test_accuracy_last10"] > 0.8
    assert ours["noise_rate"] == plain["noise_rate"] == pytest.approx(0.52, abs=0.03)
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert min(last["clean_precision"], last["clean_recall"]) > 0.85


@pytest.mark.parametrize("name", [name for name in presets.PRESETS if "sym" in name and name.startswith("cifar")])
def test_presets_realise_their_noise(name):
    config, rate = presets.get(name), int(name[-2:]) / 100
    validate(config)
    if name.startswith("cifar80no"):
        rate = 0.2 + 0.8 * rate
    elif config.method == "hambr":
        rate *= 0.5 if name == "cifar10_asym40" else 1 if "asym" in name else 1 - 1 / config.data.classes
    data = load_benchmark(config, arrays(config.data.classes, 10_000 // config.data.classes))
    assert data.noise_rate == pytest.approx(rate, abs=0.015)
    assert data.train.labels.max() == data.test.labels.max() == data.train.classes - 1


def test_noise_follows_the_seed_and_rate_but_not_the_method():
    def labels(changes):
        return load_benchmark(override(presets.get("cifar100_asym40"), changes), arrays()).train.labels

    np.testing.assert_array_equal(labels({}), labels({"method": "ce"}))
    assert (labels({}) != labels({"seed": 1})).any()
    assert (labels({"noise.rate": 0.41}) != labels({"noise.rate": 0.44})).any()


def test_selections_are_scored_against_the_rows_they_seek():
    data = load_benchmark(presets.get("digits_open40"))
    scores = data.score({"clean": np.ones((2, len(data.truth)), bool), "open": data.truth[None] < 0})
    assert scores == pytest.approx(
        {"clean_precision": 1 - data.noise_rate, "clean_recall": 1, "open_precision": 1, "open_recall": 1}
    )


def test_images_pass_through_every_phase(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 3
    images = (np.array(COLOURS)[labels, None, None] + rng.integers(-20, 20, (240, 8, 8, 3))).astype(np.uint8)
    np.savez(tmp_path / "data.npz", images=images, labels=labels, test_images=images, test_labels=labels)
    flags = ["--config=cifar100nc_sym20", f"--data={tmp_path / 'data.npz'}", "--epochs=3", "--limit=200"]
    assert (
        main(
            [
                *flags,
                f"--workdir={tmp_path / 'run'}",
                "--set",
                "data.classes=3",
                "train.batch_size=16",
            ]
        )
        == 0
    )
    rows = [json.loads(line) for line in (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()]
    assert [row["phase"] for row in rows] == ["warm-up", "main", "main"]
    assert rows[-1]["test_accuracy"] > 0.9
    assert result(tmp_path / "run")["rows"] == 200


def cifar_like(path, each):
    """Images of 100 classes, in CIFAR's layout."""
    labels = np.arange(100 * each) % 100
    images = np.random.default_rng(0).integers(256, size=(len(labels), 32, 32, 3), dtype=np.uint8)
    test = {"test_images": images[:20], "test_labels": labels[:20]}
    np.savez(path, images=images, labels=labels, superclass=np.arange(100) % 20, **test)
    return path


def test_the_main_config_passes_through_every_phase(tmp_path):
    flags = ["--config=cifar100_asym40", f"--data={cifar_like(tmp_path / 'c.npz', 1)}", "--epochs=3", "--limit=32"]
    assert main([*flags, f"--workdir={tmp_path / 'run'}", "--set", "train.batch_size=16"]) == 0
    rows = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert [row["phase"] for row in rows] == ["warm-up", "main", "main"]
    assert min(rows[-1][term] for term in ("labelled", "contrastive", "hambr")) > 0
    model = result(tmp_path / "run")["config"]["model"]
    assert (model["name"], model["input_size"]) == ("resnet18", 64)


def test_a_gradient_inside_the_loss_passes_through_convolutions(tmp_path):
    flags = ["--config=cifar100nc_sym20", f"--data={cifar_like(tmp_path / 'c.npz', 4)}", "--method=l2b", "--epochs=2"]
    assert main([*flags, f"--workdir={tmp_path / 'run'}", "--set", "model.name=cnn4"]) == 0
    last = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    assert 0 < last["pseudo_label_weight"] < 1


def test_one_command_embeds_and_trains_and_its_run_does_not_load_other_data(tmp_path, backbone):
    flags = ["--config=cifar100_asym40", f"--data={cifar_like(tmp_path / 'c.npz', 2)}", "--method=ce", "--epochs=2"]
    flags += [f"--backbone={backbone}", f"--workdir={tmp_path / 'run'}", "--set", "data.backbone_size=28"]
    for resumed_from in (0, 2):
        assert main(flags) == 0
        assert result(tmp_path / "run")["resumed_from_epoch"] == resumed_from
    run = open_run(tmp_path / "run")
    assert (run.config.model.name, run.input_shape) == ("mlp", (48,))
    with pytest.raises(InputError, match="was given its data"):
        load_benchmark(run.config)


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, capsys):
    flags = [*DIGITS, f"--workdir={tmp_path / 'run'}"]
    assert main(flags) == main(flags) == 0
    assert result(tmp_path / "run")["resumed_from_epoch"] == 2
    before = contents(tmp_path)
    assert "seed is 0 there, not 1" in refusal(main, [*flags, "--seed=1"], capsys)
    assert "holds other files" in refusal(main, [*DIGITS, f"--workdir={tmp_path}"], capsys)
    assert contents(tmp_path) == before


def test_two_processes_cannot_share_a_folder(tmp_path):
    with (
        work_folder(tmp_path, {"a": 1}),
        pytest.raises(InputError, match="another process"),
        work_folder(tmp_path, {"a": 1}),
    ):
        pass


def test_a_non_finite_loss_keeps_the_last_checkpoint(tmp_path, capsys):
    flags = ["--config=digits_open40", "--method=rss_mgm", "--epochs=2", "--set=rss_mgm.consistency_weight=1e38"]
    assert "in epoch 2" in refusal(main, [*flags, f"--workdir={tmp_path}"], capsys)
    assert [each.name for each in (tmp_path / "checkpoints").iterdir()] == ["1"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config=cifar100_asym4", "nearest: cifar100_asym40"),
        ("--method=dividmix", "nearest: dividemix"),
        ("--set=noise.rat=0.1", "nearest: noise.rate"),
        ("--set=epochs=3", "nearest: train.epochs"),
        ("--set=noise.rate=1.5", "from 0 to 1"),
        ("--set=noise.rate=0.9", "below 0.875"),
        ("--set=noise.rate=nan", "finite"),
        ("--set=noise.rate", "KEY=VALUE"),
        ("--set=model.name=cnn7", "needs images"),
        ("--epochs=1", "at least 2 epochs"),
        ("--limit=few", "whole number"),
        ("--data=absent.npz", "no such file"),
    ],
)
def test_bad_flags_name_their_cause(tmp_path, capsys, flag, cause):
    assert cause in refusal(main, ["--config=digits_open40", f"--workdir={tmp_path / 'run'}", flag], capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"superclass": None}, "no array named superclass"),
        ({"test_embeddings": None}, "no test_images or test_embeddings"),
        ({"labels": np.arange(7)}, "7 labels for 2000 rows"),
        ({"labels": np.arange(2000) % 10}, "10 classes, not 100"),
        ({"labels": np.full(2000, None)}, "Python objects"),
        ({"embeddings": np.full((2000, 48), np.nan)}, "NaN"),
        ({"test_embeddings": np.ones((1000, 3))}, "test rows (3,)"),
    ],
)
def test_malformed_files_name_their_cause(tmp_path, capsys, changes, cause):
    np.savez(
        tmp_path / "data.npz", **{name: value for name, value in (arrays() | changes).items() if value is not None}
    )
    flags = ["--config=cifar100_asym40", f"--data={tmp_path / 'data.npz'}", f"--workdir={tmp_path / 'run'}"]
    assert cause in refusal(main, flags, capsys)
