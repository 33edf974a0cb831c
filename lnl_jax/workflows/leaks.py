"""Copies among the rows, and *leaks*: held-out rows that have a copy among the training rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax import encoders
from lnl_jax.data import tables
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.splits import Role
from lnl_jax.encoders import Encoded


def _leaked(groups: Sequence[np.ndarray], is_training: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    leaked = np.zeros(len(is_training), bool)
    for group in groups:
        if is_training[group].any():
            leaked[group] = is_held_out[group]
    return leaked


def without(groups: Sequence[np.ndarray], is_gone: np.ndarray) -> list[np.ndarray]:
    """The groups that still hold copies once the rows `is_gone`, bool[N], have been removed."""
    left = (group[~is_gone[group]] for group in groups)
    return [group for group in left if len(group) > 1]


def across_splits(data: Dataset, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The groups that have rows in more than one split."""
    splits = data.splits
    return [group for group in groups if splits and len({splits[row] for row in group.tolist()}) > 1]


def summary(data: Dataset, groups: Sequence[np.ndarray]) -> dict[str, int]:
    """The entry "copies" of `summary.json`, for the groups of row numbers `groups`."""
    return {
        "groups": len(groups),
        "rows": sum(map(len, groups)),
        "groups_across_splits": len(across_splits(data, groups)),
        "leaked_rows": int(_leaked(groups, data.in_role(Role.TRAINING), data.held_out).sum()),
    }


def write_copies(path: Path, data: Dataset, groups: Sequence[np.ndarray]) -> None:
    """Write `copies.csv`: a line for each row of each group. Groups are numbered from 1."""
    cells = (
        (str(number), data.ids[row], data.splits[row] if data.splits else "")
        for number, group in enumerate(groups, 1)
        for row in group.tolist()
    )
    tables.write_table(path, ["group", "id", "split"], cells)


def read_copies(path: Path, data: Dataset) -> list[np.ndarray]:
    """The groups in the `copies.csv` of `data`."""
    records = [cells for _, cells in tables.read_table(path, ["group", "id", "split"])]
    names = {cells["id"] for cells in records}
    rows_of = defaultdict(list)
    for row, name in enumerate(data.ids):
        if name in names:
            rows_of[name, data.splits[row] if data.splits else ""].append(row)
    groups: dict[str, set[int]] = defaultdict(set)
    for cells in records:
        groups[cells["group"]].update(rows_of[cells["id"], cells["split"]])
    return [np.array(sorted(rows), int) for rows in groups.values()]


def _joined(first: Any, second: Any) -> Any:
    """Two columns of content end to end, or None unless both exist."""
    if first is None or second is None:
        return None
    if isinstance(first, dict):
        return {name: np.concatenate([first[name], cells]) for name, cells in second.items()}
    if isinstance(first, np.ndarray) and first.ndim <= 2:
        return np.concatenate([first, second])
    return [*first, *second]


def leaked_rows(
    training: Dataset, encoded: Encoded, is_taught: np.ndarray, held_out: Dataset, held_out_encoded: Encoded
) -> np.ndarray:
    """bool[H]: the row of `held_out` has a copy among the rows `is_taught` of `training`, by the same encoder."""
    training, held_out = training.main_part, held_out.main_part
    vectors = _joined(encoded.embeddings, held_out_encoded.embeddings)
    both = Dataset(
        training.kind,
        ids=training.ids + held_out.ids,
        labels=training.labels + held_out.labels,
        pictures=_joined(training.pictures, held_out.pictures),
        embeddings=None if training.embeddings is None else _joined(encoded.main_part, held_out_encoded.main_part),
        texts=_joined(training.texts, held_out.texts),
        features=_joined(training.features, held_out.features),
    )
    problems = encoded.problems | {len(training) + row: reason for row, reason in held_out_encoded.problems.items()}
    looks = _joined(encoded.looks, held_out_encoded.looks)
    incomplete = [*encoded.incomplete, *(len(training) + row for row in held_out_encoded.incomplete)]
    of_both = replace(encoded, embeddings=vectors, problems=problems, looks=looks, incomplete=incomplete)
    groups = encoders.find_copies(both, of_both)
    is_training = np.arange(len(both)) < len(training)
    return _leaked(groups, np.pad(is_taught, (0, len(held_out))), ~is_training)[len(training) :]
