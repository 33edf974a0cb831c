"""Linear heads for cross-fitting: one per fold, trained side by side, each blind to its own fold."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

FOLDS = 5
BATCH = 1000
LEARNING_RATE = 2.5
MOMENTUM = 0.8
WEIGHT_DECAY = 0.4


class Heads(NamedTuple):
    weights: Any  # [D, FOLDS, outputs]
    biases: Any  # [FOLDS, outputs]


class Problem(NamedTuple):
    """What stays the same from one round of training to the next."""

    features: Any  # [N, D]
    folds: Any  # int[N]
    offsets: Any  # [outputs] log priors, added to the logits
    decay: Any  # [D]


@jax.jit
def _descend(heads: Heads, problem: Problem, table: Array, likelihoods: Array, seen: Array) -> Heads:
    def loss(heads: Heads, rows: Array) -> Array:
        flat = problem.features[rows] @ heads.weights.reshape(len(heads.weights), -1)
        logits = flat.reshape(len(rows), FOLDS, -1) + heads.biases + problem.offsets
        chance = jnp.sum(jax.nn.softmax(logits) * likelihoods[seen[rows], None], -1)
        training = problem.folds[rows, None] != jnp.arange(FOLDS)
        return -jnp.sum(training * jnp.log(chance + 1e-12)) / (len(rows) * (1 - 1 / FOLDS))

    # A rare output gets small gradients, so it takes larger steps.
    shares = jax.nn.softmax(problem.offsets)
    boost = jnp.clip(shares.max() / shares, 1, 4) ** 0.5

    def step(carry: tuple[Heads, Heads], each: tuple[Array, Array]) -> tuple[tuple[Heads, Heads], None]:
        (heads, velocity), (rows, rate) = carry, each
        velocity = jax.tree.map(lambda old, new: new + MOMENTUM * (old - new), velocity, jax.grad(loss)(heads, rows))
        rate = rate * boost
        # Decay by division is stable however strong it is.
        weights = (heads.weights - rate * velocity.weights) / (1 + rate * problem.decay[:, None, None])
        return (Heads(weights, heads.biases - rate * velocity.biases), velocity), None

    rates = LEARNING_RATE * (1 - jnp.arange(len(table)) / len(table))
    return jax.lax.scan(step, (heads, jax.tree.map(jnp.zeros_like, heads)), (table, rates))[0][0]


class CrossFit:
    """Each call of `train` goes on from the last one's weights."""

    def __init__(self, features: np.ndarray, folds: np.ndarray, offsets: np.ndarray, penalty: np.ndarray) -> None:
        self._problem = jax.device_put(Problem(features, folds, offsets, penalty * WEIGHT_DECAY / len(folds)))
        self.features, self._folds = np.asarray(self._problem.features), folds
        shape = features.shape[1], FOLDS, len(offsets)
        self._heads = jax.device_put(Heads(np.zeros(shape, np.float32), np.zeros(shape[1:], np.float32)))

    def train(self, rng: np.random.Generator, likelihoods: np.ndarray, seen: np.ndarray) -> None:
        """Maximise the chance of what was seen of each row, which is `likelihoods[seen[i], o]` for output o."""
        count = len(seen)
        size = min(BATCH, count)
        steps = max(80, 3 * count // (2 * size))
        order = np.concatenate([rng.permutation(count) for _ in range(-(-steps * size // count))])
        table = order[: steps * size].reshape(steps, size).astype(np.int32)
        self._heads = _descend(self._heads, self._problem, table, likelihoods.astype(np.float32), seen)

    def held_out_logits(self) -> np.ndarray:
        """Each row's logits, without the offsets, from the head that did not train on it."""
        weights, biases = map(np.asarray, self._heads)
        logits = np.empty((len(self._folds), biases.shape[1]), np.float32)
        for fold in range(FOLDS):
            rows = np.flatnonzero(self._folds == fold)
            logits[rows] = self.features[rows] @ weights[:, fold] + biases[fold]
        return logits

    def mean(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and biases of one head for new rows."""
        return np.asarray(self._heads.weights).mean(1), np.asarray(self._heads.biases).mean(0)
