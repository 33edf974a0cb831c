"""How far a row lies from every class. It finds scattered rows of no class, which form no cluster for a head."""

from typing import NamedTuple

import numpy as np

from lnl_jax.posterior.features import sum_by


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30)  # so that squares cannot overflow
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


class Novelty(NamedTuple):
    """Works on the embeddings as given. Centring would remove what all classes share, and strangers lack."""

    centres: np.ndarray  # [C, D] the classes' mean directions
    usual: np.ndarray  # [C] a member's cosine to its centre
    spread: np.ndarray  # of those cosines

    @classmethod
    def fit(cls, embeddings: np.ndarray, labels: np.ndarray, classes: int) -> "Novelty":
        rows, sizes = _unit(embeddings), np.bincount(labels, minlength=classes)
        sums = sum_by(labels, classes, rows)
        rows, labels = rows[sizes[labels] > 1], labels[sizes[labels] > 1]
        if len(rows) < 10:  # too few to say what is usual
            return cls(_unit(sums), np.zeros(classes, np.float32), np.array(np.inf, np.float32))
        cosines = np.sum(rows * _unit(sums[labels] - rows), 1)  # to the other members, as a new row would be
        overall = np.median(cosines)
        usual = overall + np.bincount(labels, cosines - overall, classes) / (sizes + 5)
        spread = max(1.48 * np.median(np.abs(cosines - usual[labels])), 0.05 * (1 - overall), 1e-5)
        return cls(_unit(sums), usual.astype(np.float32), np.array(spread, np.float32))

    def likeness(self, embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's cosine to the centre of its label."""
        chunks = [slice(start, start + 1024) for start in range(0, len(labels), 1024)]
        return np.concatenate([np.vecdot(_unit(embeddings[rows]), self.centres[labels[rows]]) for rows in chunks])

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Standard deviations beyond the usual member of the nearest class."""
        return (self.usual - _unit(embeddings) @ self.centres.T).min(1) / self.spread
