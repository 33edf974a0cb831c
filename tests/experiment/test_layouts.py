"""The datasets with real noise, as tiny folders in their authors' layouts."""

import json
import shutil

import numpy as np
import pytest
from helpers import COLOURS, refusal, swatch
from PIL import Image

from lnl_jax.config import override
from lnl_jax.data import images
from lnl_jax.errors import DataWarning, InputError
from lnl_jax.experiment import for_data, load_benchmark, open_data, presets, with_verified
from lnl_jax.experiment.cli import main
from lnl_jax.experiment.datasets.layouts import LAYOUTS
from lnl_jax.experiment.plot import plot_history

NAMES = ["apple_pie", "cheese_plate", "waffles"]
TRAIN, TEST = [(n % 3, n) for n in range(24)], [(n % 3, n) for n in range(100, 106)]
VERDICTS = {"apple_pie/0.jpg": 1, "cheese_plate/1.jpg": 0, "waffles/2.jpg": 0, "apple_pie/3.jpg": 1}


def paint(root, pattern, rows):
    names = [pattern.format(kind=kind, name=NAMES[kind], n=n) for kind, n in rows]
    for (kind, n), name in zip(rows, names, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        swatch(np.random.default_rng(n), kind).resize((40 + n, 48)).save(root / name)
    return names


def write(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def lay_out(root, dataset):
    folder = root / dataset.replace("food101", "food-101")
    if dataset == "animal10n":
        paint(folder, "training/{kind}_img_{n}.jpg", TRAIN)
        paint(folder, "testing/{kind}_img_{n}.jpg", TEST)
    elif dataset == "food101":
        for split, rows in (("train", TRAIN), ("test", TEST)):
            write(
                folder / f"meta/{split}.txt", [name[:-4] for name in paint(folder / "images", "{name}/{n}.jpg", rows)]
            )
        write(folder / "meta/classes.txt", NAMES)
    elif dataset == "food101n":
        lay_out(root, "food101")
        write(folder / "meta/imagelist.tsv", ["class_name/key", *paint(folder / "images", "{name}/{n}.jpg", TRAIN)])
        write(folder / "meta/classes.txt", ["class_name", *NAMES[::-1]])
        lines = [f"{name}\t{flag}" for name, flag in VERDICTS.items()]
        for part, chosen in (("train", lines[:3]), ("val", lines[3:])):
            write(folder / f"meta/verified_{part}.tsv", ["class_name/key\tverification_label", *chosen])
    else:
        paint(folder, "train/00{kind}.{name}/{n}.jpg", TRAIN)
        paint(folder, "val/00{kind}.{name}/{n}.jpg", TEST)
    return folder


def settings(dataset, **changes):
    return override(presets.get(dataset), {"image_size": 14} | {k.replace("_", ".", 1): v for k, v in changes.items()})


def load(dataset, folder, **changes):
    return load_benchmark(settings(dataset, **changes), open_data(folder))


def pixels(source):
    return source.inputs[np.arange(len(source))]


def colours(source):
    return np.abs(pixels(source)[:, :2].mean((1, 2))[:, None] - COLOURS).sum(2).argmin(1)


@pytest.mark.filterwarnings("error::lnl_jax.errors.DataWarning")
@pytest.mark.parametrize("dataset", LAYOUTS)
def test_every_image_gets_its_own_label(tmp_path, dataset):
    folder = lay_out(tmp_path, dataset)
    assert for_data(presets.get(dataset), open_data(folder)).data.classes == 3
    data, side = load(dataset, folder), 16 if "food" in dataset else 14
    assert (pixels(data.train).shape, pixels(data.test).shape) == ((24, side, side, 3), (6, side, side, 3))
    for source in (data.train, data.test):
        np.testing.assert_array_equal(colours(source), source.labels)
    assert data.truth is data.noise_rate is data.train.verified is None


@pytest.mark.parametrize("dataset", LAYOUTS)
def test_a_missing_or_wrong_folder_is_told_what_to_get(tmp_path, capsys, dataset):
    cases = {f"--data={tmp_path / 'absent'}": "no such folder", f"--data={tmp_path}": "has no"}
    for flag, cause in (cases | ({} if dataset == "food101" else {"--seed=0": "cannot be downloaded"})).items():
        message = refusal(main, [f"--config={dataset}", "--set=model.name=mlp", flag], capsys)
        assert cause in message and LAYOUTS[dataset].expected in message and "https://" in message


@pytest.mark.parametrize(
    ("dataset", "spoil", "cause"),
    [
        ("food101n", lambda folder: shutil.rmtree(folder.parent / "food-101"), "no Food-101 at"),
        (
            "food101",
            lambda folder: write(folder / "meta/train.txt", ["pie/7"]),
            "no image that exists, such as 'pie/7'",
        ),
        ("food101", lambda folder: write(folder / "meta/classes.txt", NAMES[:2]), "lacks: 'waffles'"),
        ("food101", lambda folder: (folder / "meta/test.txt").write_text("a", "utf-16"), "not UTF-8"),
        ("web_car", lambda folder: (folder / "val/002.waffles").rename(folder / "val/wafers"), "'wafers' only in"),
        ("web_car", lambda folder: [path.write_text("") for path in folder.glob("train/*/*")], "24 of 24 images"),
        ("animal10n", lambda folder: [path.unlink() for path in folder.glob("testing/*")], "its class number"),
    ],
)
def test_a_spoilt_folder_names_its_cause(tmp_path, dataset, spoil, cause):
    spoil(folder := lay_out(tmp_path, dataset))
    with pytest.raises(InputError, match=cause):
        load(dataset, folder)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\t\n"),
        lambda text: text.upper().replace("/", "\\"),
        lambda text: "\n".join(text.replace("\t", ",").splitlines()[::-1] * 2),
    ],
)
def test_lists_are_read_as_people_save_them(tmp_path, resave):
    folder, config = lay_out(tmp_path, "food101n"), settings("food101n", method="cleannet")
    before = with_verified(config, load("food101n", folder))
    for path in tmp_path.glob("*/meta/*"):
        path.write_bytes(resave(path.read_text()).encode())
    assert with_verified(config, load("food101n", folder)).fingerprint == before.fingerprint


def test_food101n_finds_its_test_classes_by_name(tmp_path):
    folder = lay_out(tmp_path, "food101n")
    shutil.rmtree(folder / "images/apple_pie")
    (tmp_path / "food-101").rename(folder / "Food-101")
    with pytest.warns(DataWarning, match="name no image"), pytest.warns(DataWarning, match="test classes without"):
        data = load("food101n", folder)
    assert (len(data.train), len(data.test), data.train.classes) == (16, 4, 2)
    np.testing.assert_array_equal(colours(data.test) - 1, data.test.labels)


def test_verification_lists_reach_only_the_methods_that_may_see_them(tmp_path):
    data = load("food101n", folder := lay_out(tmp_path, "food101n"))
    assert with_verified(settings("food101n"), data).clean_labels == 0
    with pytest.raises(InputError, match="only for cleannet and l2b"):
        with_verified(settings("food101n", data_verified=2), data)
    seen = with_verified(settings("food101n", method="cleannet+hambr"), data)
    names = sorted(f"{NAMES[kind]}/{n}.jpg" for kind, n in TRAIN)
    assert seen.train.verified.tolist() == [VERDICTS.get(name) == 1 for name in names]
    refuted = {name: label for name, label in zip(names, seen.train.refuted, strict=True) if label >= 0}
    assert refuted == {"cheese_plate/1.jpg": 1, "waffles/2.jpg": 2}
    assert with_verified(settings("food101n", method="l2b", data_verified=3), data).clean_labels == 3
    for row, cause in (("waffles/5.jpg\t2", "line 1: .* 1 or 0"), ("waffles/2.jpg\t1", "both right and wrong")):
        write(folder / "meta/verified_val.tsv", [row])
        data = load("food101n", folder)
        with pytest.raises(InputError, match=cause):
            with_verified(settings("food101n", method="l2b"), data)


def test_damaged_files_do_not_stop_a_run(tmp_path):
    folder = lay_out(tmp_path, "web_bird")
    cut, cut_png, inks, empty, *_, late = sorted(folder.glob("train/000*/*"))
    grain = Image.fromarray((COLOURS[0] + np.random.default_rng(0).integers(-25, 25, (96, 96, 3))).astype(np.uint8))
    for path, options in ((cut, {"format": "JPEG", "progressive": True}), (cut_png, {"format": "PNG"})):
        grain.save(path, **options)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    grain.convert("CMYK").save(inks)
    empty.write_bytes(b"")
    header_only = next(folder.glob("val/001*/*"))
    header_only.write_bytes(cut_png.read_bytes()[:43])
    with pytest.warns(DataWarning, match="1 of 24 .*empty file"), pytest.warns(DataWarning, match="1 of 6 "):
        data = load("web_bird", folder)
    assert (len(data.train), len(data.test)) == (23, 5)
    np.testing.assert_allclose(pixels(data.train)[:3, :2].mean((1, 2)), [COLOURS[0]] * 3, atol=8)
    np.testing.assert_array_equal(colours(data.train), data.train.labels)
    with pytest.raises(images.Unreadable, match="truncated"):
        images.decode(str(cut))
    late.unlink()
    with pytest.warns(DataWarning, match="grey square"):
        assert np.flatnonzero((pixels(data.train) == 128).all((1, 2, 3))).tolist() == [6]


def test_the_fingerprint_follows_the_files_but_not_their_place(tmp_path):
    folder = lay_out(tmp_path, "animal10n")
    before, moved = load("animal10n", folder).fingerprint, folder.rename(tmp_path / "elsewhere")
    assert load("animal10n", moved).fingerprint == before
    Image.new("RGB", (9, 9)).save(moved / "testing/1_img_100.jpg")
    assert load("animal10n", moved).fingerprint != before


def test_streamed_rows_equal_resident_ones_under_noise_and_a_limit(tmp_path):
    folder = lay_out(tmp_path, "animal10n")
    whole = load("animal10n", folder)
    arrays = {"images": pixels(whole.train), "labels": whole.train.labels}
    arrays |= {"test_images": pixels(whole.test), "test_labels": whole.test.labels}
    config = settings("animal10n", data_classes=3, noise_rate=0.6, data_limit=15)
    streamed, resident = load_benchmark(config, open_data(folder)), load_benchmark(config, arrays)
    index = np.array([14, 3, 3, 0, 14])
    np.testing.assert_array_equal(streamed.train.inputs[index], resident.train.inputs[index])
    np.testing.assert_array_equal(streamed.train.labels, resident.train.labels)
    assert len(streamed.train) == 15 and (colours(streamed.train) != streamed.train.labels).any()
    enlarged = load_benchmark(override(config, {"image_size": 20}), arrays).train
    assert enlarged.inputs.shape == (15, 20, 20, 3) and (colours(enlarged) == colours(resident.train)).all()


def test_a_run_without_true_labels(tmp_path, capsys):
    flags = ["--config=web_bird", f"--data={lay_out(tmp_path, 'web_bird')}", f"--workdir={tmp_path / 'run'}"]
    changes = ["image_size=4", "model.name=mlp", "model.width=8", "method=ce", "train.epochs=1"]
    assert main([*flags, "--set", *changes]) == 0
    assert "3 classes, true labels unknown" in capsys.readouterr().err
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["noise_rate"], result["clean_labels"], result["config"]["data"]["classes"]) == (None, 0, 3)
    assert (tmp_path / "run/metrics.png").read_bytes()[:4] == b"\x89PNG"


def test_without_true_labels_a_selection_has_only_its_share(tmp_path):
    assert load("web_bird", lay_out(tmp_path, "web_bird")).score({"clean": np.ones((1, 24), bool)}) == {}
    history = [{"epoch": 1, "phase": "main", "test_accuracy": 0.5, "loss": 1.0, "clean_share": 0.7}]
    assert [line.get_label() for line in plot_history(history, "", None).axes[2].lines] == ["clean share"]


def test_curves_show_shares_in_percent_and_the_loss_as_it_is():
    history = [{"epoch": n, "phase": "main", "test_accuracy": n / 4, "loss": n / 4, "clean_share": 0.7} for n in (1, 2)]
    figure = plot_history(history, "", None)
    figure.draw_without_rendering()
    accuracy, loss, selection = ({tick.get_text() for tick in panel.get_yticklabels()} for panel in figure.axes)
    assert "40.0%" in accuracy
    assert "0.40" in loss
    assert "40%" in selection
