"""Putting embeddings of any scale and offset into a form that the heads can rely on."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

SAMPLE = 20_000
CHUNK = 8192
MAX_DIMENSIONS = 512


def sample(rows: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    """At most `size` of `rows`, spread evenly."""
    stride = max(1, -(-len(rows) // size))
    return rows[::stride]


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    """Slices that cover `count` rows, so that no temporary array is as large as the data."""
    return (slice(start, start + size) for start in range(0, count, size))


def sum_by(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """The sum of the rows of `values`, [N, K], in each of `count` groups: [count, K]."""
    ones = np.ones(len(groups), np.float32)
    membership = sparse.csr_array((ones, (groups, np.arange(len(groups)))), shape=(count, len(groups)))
    return membership @ values


class Lift(NamedTuple):
    """Standardises each column, and projects the rows onto a sphere of one more dimension.

    Plain normalisation would lose the rows' lengths. This keeps them, yet bounds the pull of an extreme row.

    Attributes:
        centre: float[D], which is subtracted from each row.
        radius: float[D], which then divides it. Models stored by 0.3.0 and earlier have one number for all columns.
    """

    centre: np.ndarray
    radius: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, *, for_distances: bool = False) -> "Lift":
        """The lift under which a usual row of `embeddings`, [N, D], has a length of two before it is projected.

        If it is `for_distances`, a rare category does not set its few rows further apart than a common one would.
        """
        rows = sample(embeddings, 5000).astype(np.float64)
        tamed = np.clip(rows, *np.quantile(rows, [0.01, 0.99], axis=0, method="nearest"))
        centre = tamed.mean(0)
        # A rare category lies wholly in the clipped tail, and a constant column has no spread at all.
        spread = np.select([np.ptp(tamed, axis=0) > 0, np.ptp(rows, axis=0) > 0], [tamed.std(0), rows.std(0)], 1.0)
        if for_distances:
            is_yes_or_no = ((rows == rows.min(0)) | (rows == rows.max(0))).all(0)
            spread = np.where(is_yes_or_no, np.maximum(spread, np.ptp(rows, axis=0) / 2), spread)
        usual_length = np.median(np.linalg.norm((rows - centre) / spread, axis=1)) or 1.0
        return cls(centre, 0.5 * usual_length * spread)

    @classmethod
    def joined(cls, lifts: Sequence["Lift"], weights: np.ndarray) -> "Lift":
        """The lift of several parts side by side. Each has a share of the distances as its entry of `weights` says."""
        shares = weights / weights.sum() if weights.any() else np.full(len(lifts), 1 / len(lifts))
        with np.errstate(divide="ignore"):  # an infinite radius leaves a part out
            radii = [lift.radius / np.sqrt(share) for lift, share in zip(lifts, shares, strict=True)]
        return cls(np.concatenate([lift.centre for lift in lifts]), np.concatenate(radii))

    @classmethod
    def fit_evenly(cls, embeddings: np.ndarray) -> "Lift":
        """A lift that divides all columns alike. The nets of a run that began before 0.4.0 were trained under this."""
        rows = sample(embeddings, 2000).astype(np.float64)
        centre = np.clip(rows, *np.quantile(rows, [0.01, 0.99], axis=0, method="nearest")).mean(0)
        return cls(centre, np.array(0.5 * np.median(np.linalg.norm(rows - centre, axis=1)) or 1.0))

    def standardised(self, embeddings: Any) -> Any:
        """`embeddings`, [N, D], before the projection."""
        return ((embeddings - self.centre) / self.radius).clip(-1e30, 1e30)

    def projected(self, embeddings: Any) -> Any:
        """float32[B, D + 1], of unit length, from a few rows in an array of NumPy or of JAX."""
        xp = embeddings.__array_namespace__()
        flat = self.standardised(embeddings)
        shrink = 1 / xp.sqrt(1 + xp.einsum("nd,nd->n", flat, flat))[:, None]
        return xp.concat([(flat * shrink).astype(xp.float32), shrink.astype(xp.float32)], axis=1)

    def __call__(self, embeddings: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """float32[N, D + 1], of unit length: all of `embeddings`, or those numbered `rows`."""
        count = len(embeddings if rows is None else rows)
        lifted = np.empty((count, len(self.centre) + 1), np.float32)
        for chunk in chunks(count):
            lifted[chunk] = self.projected(embeddings[chunk if rows is None else rows[chunk]])
        return lifted


class Whitening(NamedTuple):
    """Damps the strong principal directions, so that plain gradient descent converges in a hundred steps.

    Attributes:
        mean: float32[D + 1], the mean lifted row.
        basis: float32[D + 1, P], the principal directions, each divided by its damped spread.
        penalty: float32[P], the weight decay of each direction that amounts to an even one before whitening.
    """

    mean: np.ndarray
    basis: np.ndarray
    penalty: np.ndarray

    @classmethod
    def fit(cls, lifted: np.ndarray) -> "Whitening":
        """Keep at most `MAX_DIMENSIONS` directions of the rows `lifted`, [N, D + 1]."""
        mean = sample(lifted).mean(0, dtype=np.float64).astype(np.float32)
        rows = sample(lifted) - mean
        variances, directions = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
        variances = variances[-MAX_DIMENSIONS:].clip(0)
        directions = directions[:, -MAX_DIMENSIONS:]
        total = variances.sum() + 1e-6
        damped = variances + total / max(len(variances), 128)
        return cls(mean, (directions / np.sqrt(damped)).astype(np.float32), (total / damped).astype(np.float32))

    def __call__(self, lifted: np.ndarray) -> np.ndarray:
        """float32[N, P]."""
        whitened = lifted @ self.basis
        whitened -= self.mean @ self.basis
        return whitened

    def undamped(self, whitened: np.ndarray) -> np.ndarray:
        """Whitened rows, [N, P], with their distances restored, and with a total variance of one."""
        return whitened / np.sqrt(self.penalty)
