"""Human labels, verified rows, held-out rows and outside rows."""

import numpy as np
import pytest
from helpers import COLOURS, blobs, flipped, photo_folder

from lnl_jax.config import override
from lnl_jax.errors import DataWarning, InputError
from lnl_jax.experiment import for_data, load_benchmark, load_outsiders, open_data, presets, with_verified

EMBEDDINGS, TRUTH = blobs([60] * 10)
HUMAN = flipped(TRUTH, 3, 10)
ARRAYS = {"embeddings": EMBEDDINGS, "labels": TRUTH, "test_embeddings": EMBEDDINGS[::9], "test_labels": TRUTH[::9]}
OPEN = override(presets.get("digits_open40"), {"method": "l2b"})


def test_human_labels_come_from_the_file(tmp_path):
    np.savez(tmp_path / "a.npz", **ARRAYS, human_worst=HUMAN, human_aggregate=flipped(TRUTH, 10, 10), clean_label=TRUTH)
    data = open_data(tmp_path / "a.npz")
    worst, aggregate = (for_data(presets.get(f"cifar10n_{kind}"), data) for kind in ("worst", "aggregate"))
    assert worst.model.name == "mlp"
    np.testing.assert_array_equal(load_benchmark(worst, data).train.labels, HUMAN)
    assert load_benchmark(aggregate, data).noise_rate == pytest.approx(0.1)
    with pytest.raises(InputError, match="leave noise.rate at 0"):
        load_benchmark(override(worst, {"noise.rate": 0.2}), data)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"human_fine": HUMAN}, "no human_worst labels"),
        ({"human_worst": HUMAN[1:]}, "599 human_worst for 600 rows"),
        ({"human_worst": HUMAN + 1}, "from 0 to 9"),
        ({"human_worst": np.random.default_rng(0).permutation(HUMAN)}, "chance gives 10.0%"),
        ({"human_worst": HUMAN, "clean_label": np.roll(TRUTH, 1)}, "differs from the labels in 10 rows"),
    ],
)
def test_human_labels_that_do_not_line_up_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        load_benchmark(presets.get("cifar10n_worst"), ARRAYS | changes)


def test_verified_rows_are_true_and_balanced_and_leave_the_rest_alone():
    shared = load_benchmark(OPEN, ARRAYS)
    noisy = shared.train.labels.copy()
    data = with_verified(override(OPEN, {"data.verified": 80, "method": "ce"}), shared)
    chosen = data.train.verified
    assert np.bincount(shared.truth[chosen]).tolist() == [10] * 8
    np.testing.assert_array_equal(data.train.labels, np.where(chosen, shared.truth, noisy))
    np.testing.assert_array_equal(data.train.refuted, np.where(data.train.labels != noisy, noisy, -1))
    np.testing.assert_array_equal(shared.train.labels, noisy)
    assert data.train.refuted.max() >= 0 and data.fingerprint != shared.fingerprint
    with pytest.raises(InputError, match="only 480 rows"):
        with_verified(override(OPEN, {"data.verified": 481}), shared)


@pytest.mark.parametrize(
    ("method", "copies", "count"), [("l2b", 1, 60), ("cleannet+hambr", 20, 1000), ("hambr", 1, 0), ("ce+hambr", 1, 0)]
)
def test_only_some_methods_get_verified_rows_unasked(method, copies, count):
    shared = load_benchmark(OPEN, {name: np.repeat(array, copies, 0) for name, array in ARRAYS.items()})
    assert with_verified(override(OPEN, {"method": method}), shared).clean_labels == count


def test_true_validation_scores_held_out_rows_of_known_classes_with_their_true_labels():
    whole = load_benchmark(OPEN, ARRAYS)
    split = load_benchmark(override(OPEN, {"data.validation": 100, "data.true_validation": True}), ARRAYS)
    held_out = np.setdiff1d(whole.rows, split.rows)
    of_a_class = held_out[whole.truth[held_out] >= 0]
    assert len(of_a_class) < len(held_out) == 100
    np.testing.assert_array_equal(split.test.labels, whole.truth[of_a_class])
    np.testing.assert_array_equal(split.test.inputs, whole.train.inputs[of_a_class])


def test_validation_rows_leave_the_training_set_with_their_noisy_labels():
    whole, split = load_benchmark(OPEN, ARRAYS), load_benchmark(override(OPEN, {"data.validation": 100}), ARRAYS)
    assert (len(split.train), len(split.truth), len(split.test)) == (500, 500, 100)

    def pairs(*sources):
        return sorted(pair for each in sources for pair in zip(each.inputs[:, 0], each.labels, strict=True))

    assert pairs(split.train, split.test) == pairs(whole.train)
    with pytest.raises(InputError, match="below the 600 training rows"):
        load_benchmark(override(OPEN, {"data.validation": 600}), ARRAYS)


def test_outsiders_from_a_folder_are_a_fair_sample_of_its_images(tmp_path):
    photo_folder(tmp_path, each=10)
    found = load_outsiders(tmp_path, (6, 8, 3), 9)
    assert found.shape == (9, 6, 8, 3) and found.dtype == np.uint8
    assert set(found.mean((1, 2)).argmax(1)) == {0, 1, 2}
    (tmp_path / "red/broken.png").write_text("<html>")
    with pytest.warns(DataWarning, match="1 of 31"):
        assert len(load_outsiders(tmp_path, (6, 8, 3))) == 30


def test_outsiders_from_a_file_suit_the_model(tmp_path):
    np.savez(both := tmp_path / "both.npz", images=np.full((600, 5, 5, 3), COLOURS[0], np.uint8), embeddings=EMBEDDINGS)
    np.savez(grey := tmp_path / "grey.npz", images=np.full((4, 5, 5), 77, np.uint8))
    np.testing.assert_array_equal(load_outsiders(both, (48,), 1000), EMBEDDINGS)
    np.testing.assert_array_equal(load_outsiders(both, (8, 8, 3), 2), np.full((2, 8, 8, 3), COLOURS[0]))
    np.testing.assert_array_equal(load_outsiders(grey, (8, 8, 3)), np.full((4, 8, 8, 3), 77))
    for source, cause in ((both, "48 features"), (grey, "no embeddings"), ("mnist", "holds images"), ("svnh", "svhn")):
        with pytest.raises(InputError, match=cause):
            load_outsiders(source, (7,))
