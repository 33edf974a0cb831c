"""Gradient-boosted trees. scikit-learn grows them, and they are kept as arrays, since it could only pickle them."""

from typing import Any, NamedTuple, Self

import numpy as np

from lnl_jax.learners.base import Array, as_weighted_labels
from lnl_jax.posterior.features import sample
from lnl_jax.posterior.heads.trees import grown, telling_columns

MOST_TREES = 1500  # a round grows one for each class
MOST_ROWS_TIMES_CLASSES = 1_000_000
MOST_COLUMNS = 512
DEPTH = 10
UNSEEN = -30.0  # the score of a class that no row was of
LEAST_CHANCE = 1e-3  # so that no class is ruled out


def _options(rows: int, classes: int) -> dict[str, Any]:
    """More rows bear more trees, and larger ones."""
    rounds = int(min(np.clip(1.5 * np.sqrt(rows), 50, 300), MOST_TREES // classes))
    return {
        "max_iter": rounds,
        "learning_rate": float(np.clip(7 / rounds, 0.07, 0.3)),
        "max_leaf_nodes": int(np.clip(np.sqrt(rows * classes) / 10, 6, 31)),
        "max_depth": DEPTH,
        "l2_regularization": 1.0,
    }


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """In float32, such that each float32 value stays on its side."""
    single = thresholds.astype(np.float32)
    return np.where(single > thresholds, np.nextafter(single, np.float32(-np.inf)), single)


class Trees(NamedTuple):
    """T trees with K nodes in all. A leaf is its own child.

    Attributes:
        roots: int32[T], each tree's first node.
        column: int32[K], the column that each node looks at.
        threshold: float32[K], the largest value that goes to the first child.
        children: int32[2K], each node's first and second child.
        value: float32[K], of each leaf.
        classes: float32[T, C], 1 for the class that each tree speaks of.
        biases: float32[C].
    """

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    value: np.ndarray
    classes: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, targets: np.ndarray) -> Self:
        classes = targets.shape[1]
        some = sample(np.arange(len(columns)), MOST_ROWS_TIMES_CLASSES // classes)
        rows, labels, weights = as_weighted_labels(targets[some])
        if len(np.unique(labels)) < 2:
            return cls.without_opinion(classes)
        inputs = columns[some[rows]]
        used = telling_columns(inputs, labels, classes, MOST_COLUMNS)
        return cls.of(grown(inputs[:, used], labels, weights, **_options(len(some), classes)), used, classes)

    @classmethod
    def without_opinion(cls, classes: int) -> Self:
        """A single leaf that speaks for no class."""
        leaf, zero = np.zeros(1, np.int32), np.zeros(1, np.float32)
        return cls(leaf, leaf, zero, leaf.repeat(2), zero, np.tile(zero, (1, classes)), zero.repeat(classes))

    @classmethod
    def of(cls, booster: Any, used: np.ndarray, classes: int) -> Self:
        """The trees of a `HistGradientBoostingClassifier` that was fitted to the columns numbered `used`."""
        # It has no public way to its trees. A test holds what is read here to its own predictions.
        trees = [tree.nodes for each_round in booster._predictors for tree in each_round]
        scored = booster.classes_[-booster.n_trees_per_iteration_ :]  # of two classes, only the second has trees
        biases = np.full(classes, UNSEEN, np.float32)
        biases[booster.classes_] = 0
        biases[scored] = booster._baseline_prediction.ravel()

        nodes = np.concatenate(trees)
        sizes = [len(tree) for tree in trees]
        roots = np.cumsum(sizes) - sizes
        children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
        leaves = np.flatnonzero(nodes["is_leaf"])
        children[leaves] = leaves[:, None]
        return cls(
            roots=roots.astype(np.int32),
            column=used[nodes["feature_idx"]].astype(np.int32),
            threshold=_rounded_down(nodes["num_threshold"]),
            children=children.ravel().astype(np.int32),
            value=nodes["value"].astype(np.float32),
            classes=np.eye(classes, dtype=np.float32)[np.resize(scored, len(trees))],
            biases=biases,
        )

    def scores(self, columns: Array) -> Array:
        xp = columns.__array_namespace__()
        nodes = xp.broadcast_to(self.roots, (columns.shape[0], len(self.roots)))
        for _ in range(DEPTH):
            values = xp.take_along_axis(columns, xp.take(self.column, nodes), axis=1)
            nodes = xp.take(self.children, 2 * nodes + (values > xp.take(self.threshold, nodes)))
        totals = xp.take(self.value, nodes) @ self.classes + self.biases
        odds = xp.exp(totals - totals.max(1, keepdims=True))
        return xp.log(odds / odds.sum(1, keepdims=True) + LEAST_CHANCE)
