"""What cross-fitting learned, in a form that scores new rows and can be stored."""

from typing import NamedTuple

import numpy as np

from lnl_jax.posterior.calibration import Calibration, Scores, from_looks
from lnl_jax.posterior.features import CHUNK, Lift
from lnl_jax.posterior.novelty import Novelty
from lnl_jax.posterior.strangeness import Strangeness


class Scorer(NamedTuple):
    lift: Lift
    weights: np.ndarray  # [D + 1, outputs]: the mean of the folds' heads, on lifted rows
    biases: np.ndarray
    offsets: np.ndarray
    novelty: Novelty
    calibration: Calibration
    strangeness: Strangeness

    def __call__(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(class | some class), [N, C], and P(no class), [N]."""
        parts, classes = [], len(self.novelty.centres)
        for start in range(0, len(embeddings), CHUNK):
            rows = embeddings[start : start + CHUNK]
            logits, novelty = self.lift(rows) @ self.weights + self.biases, self.novelty(rows)
            looks, outside = from_looks(self.calibration, Scores(logits, novelty), self.offsets, classes)
            parts.append((looks, 1 - (1 - np.asarray(outside)) * (1 - self.strangeness(logits[:, :classes], novelty))))
        known, unknown = map(np.concatenate, zip(*parts, strict=True))
        return known, unknown
