"""Finding the rows that are exact or near copies of one another.

Equal content is found by its digest. For near copies, the embeddings only propose a few likely partners for each row.
The pixels or the characters then decide, since embeddings are also close for different rows on one subject.
"""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.encoders.base import Encoded
from lnl_jax.encoders.copies import tables, texts, vectors
from lnl_jax.encoders.copies.neighbours import near_pairs

NO_PAIRS = np.empty((0, 2), int)


def _first_equal(contents: Iterable[Hashable]) -> np.ndarray:
    """For each item, the place of the first that equals it."""
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(content, place) for place, content in enumerate(contents)], int)


def _groups(pairs: np.ndarray, count: int) -> list[np.ndarray]:
    """The sets of two or more of `count` rows that `pairs`, int[P, 2], link."""
    links = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    group_of = connected_components(links, directed=False)[1]
    rows = np.flatnonzero(np.bincount(group_of)[group_of] > 1)
    if not len(rows):
        return []
    rows = rows[np.argsort(group_of[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(group_of[rows])) + 1)
    return sorted(groups, key=lambda group: group[0])


def _near_copies(data: Dataset, encoded: Encoded, rows: np.ndarray) -> np.ndarray:
    """The pairs of near copies, int[P, 2], among `rows`, of which no two are equal."""
    if data.kind is Kind.TEXT and data.texts is not None:
        return texts.copies_among(near_pairs(encoded.main_part, rows), data.texts, rows)
    if data.pictures is not None:
        from lnl_jax.encoders.copies import pictures

        return pictures.copies_among(near_pairs(encoded.main_part, rows), data.pictures, encoded.looks)
    return NO_PAIRS  # of bare vectors, nothing tells a near copy from a look-alike


def find_copies(data: Dataset, encoded: Encoded) -> list[np.ndarray]:
    """Find the groups of exact and near copies. A group with rows in more than one split is a leak.

    Only the rows' main part counts.

    Args:
        data: The rows of all splits.
        encoded: Their vectors, from `encoders.encode`. Its unreadable rows are in no group.

    Returns:
        The row numbers of each group, two or more in rising order. Groups come in the order of their first rows.
    """
    rows = encoded.readable
    if data.kind is Kind.TABLE and data.features is not None:
        columns = [data.features[name][rows] for name in encoded.columns]
        return _groups(rows[tables.equal_pairs(columns)], len(data))
    if data.kind is Kind.TEXT and data.texts is not None:
        rows = np.setdiff1d(rows, list(encoded.incomplete))  # those have no text
        first = rows[_first_equal(texts.plain(data.texts[row]) for row in rows.tolist())]
    else:
        # A row whose embedding was given may have a picture that cannot be opened, and so no digest.
        first = rows[_first_equal(data.digests[row] or row for row in rows.tolist())]
    exact = np.stack([first, rows], 1)[first != rows]
    near = _near_copies(data, encoded, rows[first == rows])
    return _groups(np.concatenate([exact, near]), len(data))


def _numbered(groups: Iterable[np.ndarray], count: int) -> np.ndarray:
    """int[count]: for each row, the first row of its group, or else itself."""
    numbers = np.arange(count)
    for group in groups:
        numbers[group] = group[0]
    return numbers


def kinship(data: Dataset, encoded: Encoded, copies: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Say which rows are one and the same, and which must not judge each other.

    Args:
        data: The rows.
        encoded: Their vectors.
        copies: What `find_copies` gave.

    Returns:
        int[N], a number that copies share if they agree in all their parts; and int[N], a number that all copies
        share, and the rows of each of the user's groups.
    """
    alike = _numbered(copies, len(data))
    if data.kind is Kind.EMBEDDINGS and data.pictures is None:
        rows = encoded.readable
        alike = np.arange(len(data)) + 2 * len(data)
        alike[rows] = vectors.copy_numbers(encoded.main_part[rows] if encoded.problems else encoded.main_part)
        alike = _first_equal(alike.tolist())

    same = alike
    if len(encoded.parts) > 1:
        others = encoded.embeddings[:, encoded.parts[1].start :]
        has_copy = np.bincount(alike)[alike] > 1
        same = _first_equal(
            (first, has_copy[row] and others[row].tobytes()) for row, first in enumerate(alike.tolist())
        )
    if data.groups is None:
        return same, alike
    first_of_group = _first_equal(name or row for row, name in enumerate(data.groups))
    pairs = np.stack([np.r_[alike, first_of_group], np.tile(np.arange(len(data)), 2)], 1)
    return same, _numbered(_groups(pairs, len(data)), len(data))
