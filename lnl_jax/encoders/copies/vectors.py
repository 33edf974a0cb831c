"""Copies among bare vectors, which have no pixels or characters to check. Only far closer pairs than usual count."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lnl_jax.encoders.copies.tables import MOST_TWINS_BY_CHANCE
from lnl_jax.encoders.vectors import is_mostly_yes_or_no
from lnl_jax.posterior.features import Lift, chunks, sample

FEWEST_COLUMNS_OF_NEAR_COPIES = 32
ORDERS = 6  # how many times the rows are sorted to find close pairs
BITS = 24
SKETCH = 64  # the dimensions in which pairs are compared
CLOSENESS = 0.06  # the squared distance of copies, as a share of that of other neighbours
LARGEST_GROUP = 8  # a longer chain of close pairs is a dense cluster


def _equal_by_chance(distinct: np.ndarray, count: int) -> bool:
    """Whether `count` rows would repeat anyway, as in a table of a few categories. `distinct` is [M, D]."""
    expected_twins = float(count)
    for column in sample(distinct, 2000).T:
        shares = np.unique(column, return_counts=True)[1] / min(len(column), 2000)
        expected_twins *= float(shares @ shares)
        if expected_twins < MOST_TWINS_BY_CHANCE:
            return False
    return True


def _exact_groups(embeddings: np.ndarray) -> np.ndarray:
    """int[N]: a group number for each row of float32[N, D], shared by the rows that were copied from one another."""
    count, dimensions = embeddings.shape
    multipliers = np.random.default_rng(0).integers(2**64, size=dimensions, dtype=np.uint64)
    hashes = np.einsum("nd,d->n", embeddings.view(np.uint32), multipliers)
    _, first, groups = np.unique(hashes, return_index=True, return_inverse=True)
    if len(first) < count and _equal_by_chance(embeddings[sample(first, 2000)], count):
        return np.arange(count)
    return groups


def _near_groups(lifted: np.ndarray) -> np.ndarray:
    """int[N]: a group number for each distinct row, shared by most re-encoded or resized copies of an image.

    Rows are sorted by random sign codes, and neighbours in each order are compared. A pair counts as copies when it
    is far closer than such neighbours usually are, so a tight class is not mistaken for copies of one row.
    """
    count, dimensions = lifted.shape
    if count < 20:  # too few to say how close neighbours usually are
        return np.arange(count)
    rng = np.random.default_rng(0)
    sketch = lifted @ rng.standard_normal((dimensions, SKETCH), np.float32)
    sketch -= sketch.mean(0)
    neighbours = []
    for _ in range(ORDERS):
        signs = sketch @ rng.standard_normal((SKETCH, BITS), np.float32) > 0
        order = np.argsort(signs @ (1 << np.arange(BITS)), kind="stable")
        neighbours.append(np.stack([order[:-1], order[1:]], 1))
    pairs = np.concatenate(neighbours)
    gaps = (sketch[pairs[chunk, 0]] - sketch[pairs[chunk, 1]] for chunk in chunks(len(pairs)))
    distance = np.concatenate([np.square(gap).sum(1) for gap in gaps])
    close = pairs[distance < CLOSENESS * np.quantile(distance, 0.3)]
    links = sparse.coo_array((np.ones(len(close)), close.T), shape=(count, count))
    groups = connected_components(links, directed=False)[1]
    is_cluster = np.bincount(groups)[groups] > LARGEST_GROUP
    return np.where(is_cluster, count + np.arange(count), groups)


def copy_numbers(vectors: np.ndarray) -> np.ndarray:
    """int[N]: a number for each of `vectors`, float32[N, D], which its exact and near copies share."""
    groups = _exact_groups(np.ascontiguousarray(vectors))
    distinct = np.unique(groups, return_index=True)[1]
    some = vectors[sample(distinct, 5000)]
    # With few numbers to tell them apart, different rows come close by chance.
    if vectors.shape[1] < FEWEST_COLUMNS_OF_NEAR_COPIES or is_mostly_yes_or_no(some):
        return groups
    return _near_groups(Lift.fit(some)(vectors, distinct))[groups]
