"""From a dataset and a config to the rows of a benchmark."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lnl_jax.config import RunConfig, validate
from lnl_jax.data.formats import npz
from lnl_jax.data.formats.npz import Arrays
from lnl_jax.data.source import Source, fingerprint
from lnl_jax.errors import InputError, require, require_known
from lnl_jax.experiment.benchmark import Benchmark
from lnl_jax.experiment.corruption import CleanRows, noisy_labels
from lnl_jax.experiment.datasets.layouts import LAYOUTS, Folder
from lnl_jax.experiment.datasets.streams import Held, Photos, Pictures, Stream, readable
from lnl_jax.experiment.frozen import embedded
from lnl_jax.experiment.opening import Data, contents
from lnl_jax.experiment.registry import noise_kinds
from lnl_jax.posterior import NO_CLASS

USUAL_IMAGE_SIZE = 224
MAX_SIDE = 4096


class _Splits(NamedTuple):
    """A dataset in one form, however it is stored."""

    train: np.ndarray | Pictures
    test: np.ndarray | Pictures
    arrays: Arrays  # the labels, and the other arrays of an npz
    side: int = 0  # of the squares that pictures are decoded to
    verdicts: Callable[[], np.ndarray] | None = None

    @property
    def train_in_memory(self) -> np.ndarray | None:
        if isinstance(self.train, Held):
            return self.train.array
        return self.train if isinstance(self.train, np.ndarray) else None


class _Subset(NamedTuple):
    """Some rows of one split."""

    inputs: np.ndarray | Stream
    rows: np.ndarray  # their numbers in the split
    marks: np.ndarray  # what to fingerprint them by


def _checked_inputs(arrays: Arrays, prefix: str) -> np.ndarray:
    inputs = npz.inputs_of(arrays, prefix)
    if inputs is None:
        raise InputError(f"the data has no {prefix}images or {prefix}embeddings")
    require(inputs.dtype == np.uint8 or np.isfinite(inputs).all(), f"{prefix}embeddings holds NaN or infinity")
    return inputs


def _checked_labels(arrays: Arrays, prefix: str, row_count: int, classes: int) -> np.ndarray:
    labels = npz.labels_of(arrays, f"{prefix}labels", row_count)
    require(labels.dtype.kind == "i" and labels.min() >= 0, f"{prefix}labels must be class numbers from 0")
    class_count = labels.max() + 1
    may_lack_classes = prefix == "test_"
    require(
        class_count <= classes if may_lack_classes else class_count == classes,
        f"{prefix}labels has {class_count} classes, not {classes}; "
        f"choose another config, or --set data.classes={class_count}",
    )
    return labels


def _decoded_side(config: RunConfig, own_side: int | None) -> int:
    """The side of the squares that the host decodes. The device crops them to `image_size`."""
    if own_side and not config.image_size:
        return own_side
    size = config.image_size or USUAL_IMAGE_SIZE
    require(size <= MAX_SIDE * config.augment.crop, f"image_size / augment.crop must be at most {MAX_SIDE} pixels")
    return round(size / config.augment.crop)


def _splits(config: RunConfig, dataset: Arrays | Photos) -> _Splits:
    if isinstance(dataset, Photos):
        side = _decoded_side(config, dataset.side)
        return _Splits(dataset.train, dataset.test, dataset.arrays, side, dataset.verdicts)

    train = _checked_inputs(dataset, "")
    test = _checked_inputs(dataset, "test_")
    mismatch = f"training rows have shape {train.shape[1:]} but test rows {test.shape[1:]}"
    require(train.shape[1:] == test.shape[1:], mismatch)
    if config.image_size and train.ndim == 4:
        side = _decoded_side(config, None)
        if train.shape[1:3] != (side, side):
            return _Splits(Held(train), Held(test), dataset, side)
    return _Splits(train, test, dataset)


def _limited(config: RunConfig, rows: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(config.seed).permutation(rows)[: config.data.limit])


def _hold_out(seed: int, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that stay for training, and the `count` that are held out."""
    require(count < len(rows), f"data.validation must be below the {len(rows):,} training rows, not {count:,}")
    shuffled = np.random.default_rng([seed, *b"validation"]).permutation(rows)
    return np.sort(shuffled[count:]), np.sort(shuffled[:count])


def _usable(inputs: np.ndarray | Pictures, rows: np.ndarray, side: int, *, is_scored: bool) -> _Subset:
    """Those of `rows` that can be decoded."""
    if isinstance(inputs, np.ndarray):
        taken = inputs[rows]
        return _Subset(taken, rows, marks=taken)
    if not isinstance(inputs, Held):
        # A grey stand-in must never be scored, so test rows are decoded in full.
        rows = readable(inputs, rows, thorough=is_scored)
    stream = Stream(inputs, rows, side)
    return _Subset(stream, rows, stream.marks())


def load_benchmark(config: RunConfig, arrays: Data | None = None) -> Benchmark:
    """Load a dataset, add the config's noise, and choose the rows.

    Args:
        config: Its `data`, `noise`, `seed`, `image_size` and `augment.crop` decide the result. Its method and
            `data.verified` do not, so several methods can share one benchmark.
        arrays: What `open_data` returned, or a dict of the arrays that an npz would hold. By default the dataset that
            `config.data.dataset` names is loaded.

    Returns:
        The benchmark.
    """
    validate(config)
    require_known("value of noise.kind", config.noise.kind, noise_kinds())  # a wrong name should not wait for the data
    advice = "pass it too, as in load_benchmark(config, open_data(PATH))"
    require(arrays is not None or not config.data.given, f"this config's run was given its data; {advice}")
    dataset = contents(config.data.dataset, arrays)
    if isinstance(dataset, Photos) and isinstance(arrays, Folder):
        config = replace(config, data=replace(config.data, classes=dataset.classes))
    classes = config.data.classes
    known = config.data.known_classes or classes
    require(2 <= known <= classes, f"the known classes must number from 2 to data.classes, not {known}")
    has_real_noise = config.data.dataset in LAYOUTS or isinstance(arrays, Folder)
    if config.data.true_validation:
        require(config.data.validation, "data.true_validation needs rows to score; set data.validation too")
        require(not has_real_noise, f"data.true_validation needs true labels, which {config.data.dataset} lacks")

    splits = _splits(config, dataset)
    shipped_labels = _checked_labels(splits.arrays, "", len(splits.train), classes)
    test_labels = _checked_labels(splits.arrays, "test_", len(splits.test), classes)
    require((test_labels < known).any(), "no test row belongs to a known class")
    labels = noisy_labels(config, CleanRows(shipped_labels, splits.train_in_memory, splits.arrays))

    train_rows = _limited(config, np.arange(len(labels)))
    test_rows = _limited(config, np.flatnonzero(test_labels < known))
    test_inputs = splits.test
    if config.data.validation:
        train_rows, test_rows = _hold_out(config.seed, train_rows, config.data.validation)
        test_inputs = splits.train
        test_labels = shipped_labels if config.data.true_validation else labels
        test_rows = test_rows[test_labels[test_rows] < known]
    train = _usable(splits.train, train_rows, splits.side, is_scored=False)
    test = _usable(test_inputs, test_rows, splits.side, is_scored=True)

    def verdicts() -> np.ndarray:
        assert splits.verdicts
        # A verdict is on the label as shipped, so it does not hold where noise was added.
        return np.where(labels == shipped_labels, splits.verdicts(), -1)[train.rows]

    truth = np.where(shipped_labels < known, shipped_labels, NO_CLASS)
    sources = [Source(train.inputs, labels[train.rows], known), Source(test.inputs, test_labels[test.rows], known)]
    if config.data.backbone is not None:
        sources = embedded(sources, config.data)
    return Benchmark(
        train=sources[0],
        test=sources[1],
        truth=None if has_real_noise else truth[train.rows],
        fingerprint=fingerprint(train.marks, labels[train.rows], test.marks, test_labels[test.rows]),
        verdicts=verdicts if splits.verdicts else None,
        rows=train.rows,
        given=arrays is not None,
    )
