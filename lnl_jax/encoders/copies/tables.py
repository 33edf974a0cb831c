"""Whether rows of a feature table are copies."""

from collections.abc import Sequence

import numpy as np

from lnl_jax.data.grouping import codes_of

# Equal rows count as copies only if chance would give a row fewer twins than this.
MOST_TWINS_BY_CHANCE = 0.05


def equal_pairs(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Pair each row with the first that equals it in all `columns`, unless that is likely to be chance.

    In a table of a few coarse columns, different people or things often have the same row.

    Returns:
        int[P, 2], row numbers.
    """
    count = len(columns[0])
    codes = []
    group = np.zeros(count, np.int64)
    for cells in columns:
        codes.append(codes_of(cells).astype(np.int32))
        _, first, group = np.unique(group * count + codes[-1], return_index=True, return_inverse=True)
        if len(first) == count:
            return np.empty((0, 2), int)
    # Values are counted over distinct rows, or many copies of one row would make it look common.
    twins_by_chance = np.full(len(first), float(count))
    for column in codes:
        values = column[first]
        twins_by_chance *= np.bincount(values)[values] / len(first)
    rows = np.arange(count)
    is_copy = (first[group] != rows) & (twins_by_chance[group] < MOST_TWINS_BY_CHANCE)
    return np.stack([first[group], rows], 1)[is_copy]
