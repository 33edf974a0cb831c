"""Linear heads that learn the true classes through a noise matrix, with more outputs for clusters of no class.

There is one for each fold, and each is blind to its own. They train side by side, and go on from round to round.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lnl_jax.posterior.constants import CONSTANTS
from lnl_jax.posterior.evidence import NO_CLASS, UNVERIFIED, Evidence
from lnl_jax.posterior.features import sum_by

BATCH = 1000
FEWEST_STEPS = 80
LEARNING_RATE = 2.5
MOMENTUM = 0.8
PRIOR_UNKNOWN_SHARE = 0.2


class Weights(NamedTuple):
    """The weights, [P, folds, outputs], and the biases, [folds, outputs], of all folds' heads."""

    weights: Any
    biases: Any


class Problem(NamedTuple):
    """What stays the same from one round of training to the next."""

    features: Any  # [N, P]
    folds: Any  # int[N]
    offsets: Any  # [outputs] log priors, added to the logits
    decay: Any  # [P]


def _fold_count(rows: int, outputs: int) -> int:
    """More folds leave each head more rows and depend less on the seed. Small problems can afford them."""
    return 5 if rows > 10_000 or outputs > 20 else 10


def _loss(heads: Weights, problem: Problem, rows: Array, likelihoods: Array) -> Array:
    """The mean negative log chance of what was seen of `rows`, summed over the heads that may train on them."""
    dimensions, folds, _ = heads.weights.shape
    flat = jnp.matmul(problem.features[rows], heads.weights.reshape(dimensions, -1), precision="highest")
    logits = flat.reshape(len(rows), folds, -1) + heads.biases + problem.offsets
    chance = jnp.sum(jax.nn.softmax(logits) * likelihoods[:, None], -1)
    is_training = problem.folds[rows, None] != jnp.arange(folds)
    return -jnp.sum(is_training * jnp.log(chance + 1e-12)) / (len(rows) * (1 - 1 / folds))


@jax.jit
def _descend(heads: Weights, problem: Problem, batches: Array, likelihoods: Array, seen: Array) -> Weights:
    """Gradient descent with momentum over int[steps, B] `batches`."""
    # A rare output gets small gradients, so it takes larger steps.
    shares = jax.nn.softmax(problem.offsets)
    boost = jnp.clip(shares.max() / shares, 1, 4) ** 0.5

    def step(carry: tuple[Weights, Weights], each: tuple[Array, Array]) -> tuple[tuple[Weights, Weights], None]:
        (heads, velocity), (rows, rate) = carry, each
        gradient = jax.grad(_loss)(heads, problem, rows, likelihoods[seen[rows]])
        velocity = jax.tree.map(lambda old, new: new + MOMENTUM * (old - new), velocity, gradient)
        rate = rate * boost
        # Decay by division is stable however strong it is.
        weights = (heads.weights - rate * velocity.weights) / (1 + rate * problem.decay[:, None, None])
        return (Weights(weights, heads.biases - rate * velocity.biases), velocity), None

    rates = LEARNING_RATE * (1 - jnp.arange(len(batches)) / len(batches))
    at_rest = jax.tree.map(jnp.zeros_like, heads)
    (heads, _), _ = jax.lax.scan(step, (heads, at_rest), (batches, rates))
    return heads


def _cluster(rows: np.ndarray, count: int) -> np.ndarray:
    """int[N], by spherical k-means. It only gives the heads a start, so a few steps do."""
    centres = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    for _ in range(6):
        nearest = np.argmax(rows @ (centres.T / (np.linalg.norm(centres, axis=1) + 1e-9)), 1)
        centres = sum_by(nearest, count, rows)
    return nearest


class LinearHeads:
    """The heads of all folds.

    Attributes:
        folds: int[N], each labelled row's fold among these heads.
        unknown_weight: How readily a label is explained as that of a row of no class.
    """

    def __init__(
        self, evidence: Evidence, features: np.ndarray, penalty: np.ndarray, folds: np.ndarray, seed: int
    ) -> None:
        """`features`, float32[N + M, P], are whitened, and `penalty`, [P], is the relative weight decay of each."""
        classes, verified = evidence.classes, evidence.verified
        self._rng = np.random.default_rng(seed)
        self._shares = evidence.label_shares
        self._clusters = int(np.clip(round(0.3 * classes), 2, 64))  # strangers come from many sources
        outputs = classes + self._clusters
        unknown_shares = np.full(self._clusters, PRIOR_UNKNOWN_SHARE / self._clusters, np.float32)
        self._offsets = np.log(np.r_[self._shares, unknown_shares])
        fold_count = _fold_count(len(folds), outputs)
        self.folds = folds % fold_count
        self.unknown_weight = 0.0

        decay = penalty * CONSTANTS.weight_decay / len(folds)
        self._problem = jax.device_put(Problem(features, self.folds, self._offsets, decay))
        self._features = np.asarray(self._problem.features)
        shape = features.shape[1], fold_count, outputs
        self._heads = jax.device_put(Weights(np.zeros(shape, np.float32), np.zeros(shape[1:], np.float32)))

        # What is seen of a row is its label, or else it is known to be of one output, or of any output of no class.
        self._known = np.r_[np.eye(outputs), [np.arange(outputs) >= classes]] + CONSTANTS.slip_chance / classes
        decided = np.where(verified == NO_CLASS, outputs, verified)
        self._seen = np.where(verified == UNVERIFIED, evidence.labels, classes + decided).astype(np.int32)

    def train(self, matrix: np.ndarray, outsiders: np.ndarray | None = None) -> np.ndarray:
        """Train on through the noise `matrix`. The rows `outsiders` are clustered, and taught as of no class.

        Returns:
            float32[N + M, outputs], each row's logits from a head that did not train on it.
        """
        classes, seen = len(matrix), self._seen.copy()
        if outsiders is not None and len(outsiders):
            seen[outsiders] = 2 * classes + _cluster(self._features[outsiders], self._clusters)
        of_no_class = np.repeat(self.unknown_weight * self._shares[:, None], self._clusters, 1)
        likelihoods = np.r_[np.c_[matrix.T, of_no_class], self._known].astype(np.float32)

        size = min(BATCH, len(seen))
        steps = max(FEWEST_STEPS, 3 * len(seen) // (2 * size))
        passes = -(-steps * size // len(seen))
        order = np.concatenate([self._rng.permutation(len(seen)) for _ in range(passes)])
        batches = order[: steps * size].reshape(steps, size).astype(np.int32)
        self._heads = _descend(self._heads, self._problem, batches, likelihoods, seen)
        return self._held_out_logits()

    def _held_out_logits(self) -> np.ndarray:
        weights, biases = map(np.asarray, self._heads)
        logits = np.empty((len(self._features), len(self._offsets)), np.float32)
        for fold in range(len(biases)):
            rows = np.flatnonzero(self.folds == fold)
            logits[rows] = self._features[rows] @ weights[:, fold] + (biases[fold] + self._offsets)
        mean_weights, mean_biases = self.mean()
        logits[len(self.folds) :] = self._features[len(self.folds) :] @ mean_weights + mean_biases
        return logits

    def mean(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights, [P, outputs], and the biases of one head for new rows."""
        return np.asarray(self._heads.weights).mean(1), np.asarray(self._heads.biases).mean(0) + self._offsets
