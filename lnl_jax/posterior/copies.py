"""Finding copies of a row without comparing all pairs, and folds that keep copies together."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lnl_jax.posterior.features import CHUNK

TABLES, BITS, SKETCH = 6, 24, 64


def copy_groups(lifted: np.ndarray) -> np.ndarray:
    """A group number for each row, shared by equal rows and by most re-encoded or resized copies of an image.

    Rows are sorted by random sign codes, and neighbours in each order are compared. A pair counts as copies when it
    is far closer than such neighbours usually are, so a tight class is not mistaken for copies of one row.
    """
    count, dimensions = lifted.shape
    rng = np.random.default_rng(0)
    hashes = np.einsum("nd,d->n", lifted.view(np.uint32), rng.integers(2**64, size=dimensions, dtype=np.uint64))
    _, distinct, group = np.unique(hashes, return_index=True, return_inverse=True)
    if dimensions < 32 or len(distinct) < 20:  # too few of either for closeness to mean anything
        return group
    sketch = (lifted @ rng.standard_normal((dimensions, SKETCH), np.float32))[distinct]
    sketch -= sketch.mean(0)
    signs = (sketch @ rng.standard_normal((SKETCH, BITS), np.float32) > 0 for _ in range(TABLES))
    orders = [np.argsort(each @ (1 << np.arange(BITS)), kind="stable") for each in signs]
    pairs = np.concatenate([np.stack([order[:-1], order[1:]], 1) for order in orders])
    chunks = np.split(pairs, range(CHUNK, len(pairs), CHUNK))
    distance = np.concatenate([np.square(sketch[chunk[:, 0]] - sketch[chunk[:, 1]]).sum(1) for chunk in chunks])
    near = pairs[distance < 0.06 * np.quantile(distance, 0.3)]
    links = sparse.coo_array((np.ones(len(near)), near.T), shape=(len(distinct),) * 2)
    merged = connected_components(links, directed=False)[1]
    # A long chain of near pairs is a dense cluster.
    chain = np.bincount(merged)[merged] > 8
    return np.unique(np.where(chain, count + np.arange(len(distinct)), merged), return_inverse=True)[1][group]


def assign_folds(rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """Deal each label's groups out in turn, so that every fold gets its share of every class."""
    first = np.unique(groups, return_index=True)[1]
    place = np.argsort(np.lexsort((rng.random(len(first)), labels[first])))
    return (place % folds)[groups]
