"""From a clean dataset to noisy training rows, with the truth kept apart for scoring."""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from lnl_jax import noise
from lnl_jax.base import subkey
from lnl_jax.config import RunConfig, validate
from lnl_jax.data import npz, tfds
from lnl_jax.data.source import Source, fingerprint
from lnl_jax.errors import InputError, require
from lnl_jax.posterior import NO_CLASS

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Benchmark:
    train: Source
    test: Source
    truth: np.ndarray  # of each training row; NO_CLASS for an open-set row
    fingerprint: str

    @property
    def noise_rate(self) -> float:
        return float(np.mean(self.train.labels != self.truth))

    def score(self, selections: Arrays) -> dict[str, float | None]:
        """Precision and recall of each selection, against the kind of row that it is meant to find."""
        right, outside = self.train.labels == self.truth, self.truth == NO_CLASS
        scores = {}
        for name, chosen in selections.items():
            wanted = np.broadcast_to({"open": outside, "relabel": ~right & ~outside}.get(name, right), chosen.shape)
            scores[f"{name}_precision"] = float(wanted[chosen].mean()) if chosen.any() else None
            scores[f"{name}_recall"] = float(chosen[wanted].mean()) if wanted.any() else None
        return scores


def read_file(path: Path) -> Arrays:
    return npz.read_arrays(path, [*npz.SPLIT_ARRAYS, "superclass"])


def _digits() -> Arrays:
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    test = np.arange(len(labels)) % 4 == 3
    return {
        "embeddings": pixels[~test],
        "labels": labels[~test],
        "test_embeddings": pixels[test],
        "test_labels": labels[test],
    }


def _split(arrays: Arrays, prefix: str, classes: int) -> tuple[np.ndarray, np.ndarray]:
    inputs = npz.inputs_of(arrays, prefix)
    if inputs is None:
        raise InputError(f"the data has no {prefix}images or {prefix}embeddings")
    labels = npz.labels_of(arrays, f"{prefix}labels", len(inputs))
    require(labels.dtype.kind == "i" and labels.min() >= 0, f"{prefix}labels must be class numbers from 0")
    found = labels.max() + 1
    require(
        found <= classes if prefix else found == classes,
        f"{prefix}labels has {found} classes, not {classes}; choose another config, or --set data.classes={found}",
    )
    require(inputs.dtype == np.uint8 or np.isfinite(inputs).all(), f"{prefix}embeddings holds NaN or infinity")
    return inputs, labels


def _corrupt(config: RunConfig, truth: np.ndarray, known: int, arrays: Arrays) -> np.ndarray:
    key, kind, rate = subkey(jax.random.key(config.seed), "noise"), config.noise.kind, config.noise.rate
    labels = jnp.asarray(np.where(truth < known, truth, 0))
    if kind == "inclusive":
        require(rate < 1, "noise.rate must be below 1, or the labels say nothing about the classes")
        noisy = noise.symmetric_inclusive(key, labels, rate, known)
    elif kind == "exclusive":
        top = (known - 1) / known
        require(
            rate < top, f"exclusive noise.rate must be below {top:.4g}, or the true class is not the likeliest label"
        )
        noisy = noise.symmetric_exclusive(key, labels, rate, known)
    else:
        require(rate <= 0.5, f"{kind} noise.rate must be at most 0.5, or wrong labels outnumber right ones in a class")
        if kind == "cifar10_map":
            require(known == 10, f"cifar10_map noise needs 10 classes, not {known}")
            target = noise.cifar10_map()
        elif kind == "superclass":
            groups = npz.labels_of(arrays, "superclass", config.data.classes)
            target = noise.superclass_map(jnp.asarray(np.unique(groups[:known], return_inverse=True)[1]))
        else:
            target = noise.next_class_map(known)
        noisy = noise.asymmetric(key, labels, rate, target)
    return np.array(noise.open_set(subkey(key, "open"), jnp.where(truth < known, noisy, truth), known))


def load_benchmark(config: RunConfig, arrays: Arrays | None = None) -> Benchmark:
    """The rows of `config`, from `arrays` or else its dataset. The method has no say in the noise."""
    validate(config)
    data = config.data
    known = data.known_classes or data.classes
    require(2 <= known <= data.classes, f"the known classes must number from 2 to data.classes, not {known}")
    if arrays is None:
        arrays = _digits() if data.dataset == "digits" else tfds.load_arrays(data.dataset)
    (inputs, truth), (test_inputs, test_labels) = (_split(arrays, prefix, data.classes) for prefix in ("", "test_"))
    shapes = inputs.shape[1:], test_inputs.shape[1:]
    require(shapes[0] == shapes[1], f"training rows have shape {shapes[0]} but test rows {shapes[1]}")
    require((test_labels < known).any(), "no test row belongs to a known class")
    labels = _corrupt(config, truth, known, arrays)

    def limited(rows: np.ndarray) -> np.ndarray:
        return np.sort(np.random.default_rng(config.seed).permutation(rows)[: data.limit])

    rows, test_rows = limited(np.arange(len(truth))), limited(np.flatnonzero(test_labels < known))
    parts = inputs[rows], labels[rows], test_inputs[test_rows], test_labels[test_rows]
    return Benchmark(
        train=Source(parts[0], parts[1], known),
        test=Source(parts[2], parts[3], known),
        truth=np.where(truth < known, truth, NO_CLASS)[rows],
        fingerprint=fingerprint(*parts),
    )
