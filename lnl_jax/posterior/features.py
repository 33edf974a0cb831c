"""Putting embeddings of any scale and offset into a form that the heads can rely on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

SAMPLE = 20_000
CHUNK = 8192
MAX_DIMENSIONS = 512


def sample(rows: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    """At most `size` rows, spread evenly."""
    return rows[:: -(-len(rows) // size) or 1]


def sum_by(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """The sum of the rows of `values` in each of `count` groups."""
    ones = np.ones(len(groups), np.float32)
    return sparse.csr_array((ones, (groups, np.arange(len(groups)))), shape=(count, len(groups))) @ values


class Lift(NamedTuple):
    """Centres vectors and projects them onto a sphere of one more dimension.

    Plain normalisation would lose their lengths. This keeps them, yet bounds the pull of an extreme row.
    """

    centre: np.ndarray
    radius: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray) -> "Lift":
        rows = sample(embeddings, 2000).astype(np.float64)
        centre = np.clip(rows, *np.quantile(rows, [0.01, 0.99], axis=0, method="nearest")).mean(0)
        return cls(centre, np.array(0.5 * np.median(np.linalg.norm(rows - centre, axis=1)) or 1.0))

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        lifted = np.empty((len(embeddings), len(self.centre) + 1), np.float32)
        for start in range(0, len(embeddings), CHUNK):
            rows = (embeddings[start : start + CHUNK] - self.centre) / self.radius
            shrink = 1 / np.sqrt(1 + np.einsum("nd,nd->n", rows, rows))
            lifted[start : start + CHUNK, :-1] = rows * shrink[:, None]
            lifted[start : start + CHUNK, -1] = shrink
        return lifted


class Whitening(NamedTuple):
    """Damps the strong principal directions, so that plain gradient descent converges in a hundred steps."""

    mean: np.ndarray
    basis: np.ndarray
    penalty: np.ndarray  # per output: the weight decay that is uniform before whitening

    @classmethod
    def fit(cls, lifted: np.ndarray) -> "Whitening":
        mean = sample(lifted).mean(0, dtype=np.float64).astype(np.float32)
        rows = sample(lifted) - mean
        variances, directions = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
        variances, directions = variances[-MAX_DIMENSIONS:].clip(0), directions[:, -MAX_DIMENSIONS:]
        total = variances.sum() + 1e-6
        damped = variances + total / max(len(variances), 128)
        return cls(mean, (directions / np.sqrt(damped)).astype(np.float32), (total / damped).astype(np.float32))

    def __call__(self, lifted: np.ndarray) -> np.ndarray:
        whitened = lifted @ self.basis
        whitened -= self.mean @ self.basis
        return whitened
