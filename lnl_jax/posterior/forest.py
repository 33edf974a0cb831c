"""A random forest as a head, for tables, whose classes often turn on thresholds in single columns."""

import warnings

import numpy as np

from lnl_jax.posterior.features import chunks, sample

TREES = 100
SMALLEST_LEAF = 3  # a leaf of one row would repeat that row's wrong label
MOST_ROWS = 100_000  # to learn from
MOST_CELLS = 1_000_000  # rows times classes, since every node of a tree holds a number for each class
MOST_CLASSES = 200
LEAST_VOTE = 0.01  # added to each class's share of the votes, since a hundred trees cannot tell a smaller one


def forest_scores(columns: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> np.ndarray:
    """Class scores from the trees that did not train on a row.

    Args:
        columns: float32[N, D].
        labels: int[N]. A row with a negative one is scored, but not learned from.
        classes: How many classes there are.
        seed: Draws the trees' rows and columns.

    Returns:
        float32[N, C], the logarithm of each class's share of the votes.
    """
    from sklearn.ensemble import RandomForestClassifier  # slow to import, and only tables need it

    training = sample(np.flatnonzero(labels >= 0), min(MOST_ROWS, MOST_CELLS // classes))
    forest = RandomForestClassifier(TREES, min_samples_leaf=SMALLEST_LEAF, oob_score=True, n_jobs=-1, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # by each tree; the audit says it once
        forest.fit(columns[training], labels[training])
    votes = np.zeros((len(columns), classes), np.float32)
    votes[np.ix_(training, forest.classes_)] = forest.oob_decision_function_
    others = np.setdiff1d(np.arange(len(columns)), training)
    for chunk in chunks(len(others), 100_000):
        votes[np.ix_(others[chunk], forest.classes_)] = forest.predict_proba(columns[others[chunk]])
    return np.log(votes + LEAST_VOTE)
