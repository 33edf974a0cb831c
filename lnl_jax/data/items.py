"""Telling which records of a table are several people's answers on one *item*, and making one row of each item."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lnl_jax.data import votes
from lnl_jax.data.dataset import Dataset, Kind, listed
from lnl_jax.data.grouping import codes_of, refined
from lnl_jax.errors import require, warn

RECORDS_OF_A_CROWD = 1.5  # for each item, on average, in a table that does not say which records belong together
FEW = 0.1  # the share of the items in which a person may have answered twice, or a cell may be mistyped
LEAST_EVIDENCE = 10  # how many times chance would have made a person answer one item twice
COLUMNS_TRIED = 5


def _count(codes: np.ndarray) -> int:
    return int(codes.max()) + 1


def _pairs(codes: np.ndarray) -> int:
    sizes = np.bincount(codes)
    return int(np.sum(sizes * (sizes - 1)) // 2)


def _are_items(groups: np.ndarray, people: np.ndarray) -> bool:
    """People answer each item once, so they meet themselves in a group far less often than chance would have it."""
    by_chance = _pairs(groups) * _pairs(people) / _pairs(np.zeros_like(people))
    return by_chance >= LEAST_EVIDENCE and _pairs(refined(groups, people)) <= FEW * by_chance


def steady(columns: Mapping[str, np.ndarray], groups: np.ndarray) -> list[str]:
    """The columns that are the same within nearly all of the groups that have several records."""
    shared = np.sum(np.bincount(groups) > 1)
    return [name for name, codes in columns.items() if _count(refined(groups, codes)) - _count(groups) <= FEW * shared]


def _groups_by_cells(columns: Mapping[str, np.ndarray], splits: np.ndarray, people: np.ndarray) -> np.ndarray | None:
    """The items of a table that does not name them. The most varied columns are joined until they tell items apart."""
    most_items = len(people) / RECORDS_OF_A_CROWD
    repeating = sorted((codes for codes in columns.values() if _count(codes) <= most_items), key=_count, reverse=True)
    for first in range(min(COLUMNS_TRIED, len(repeating))):
        groups = splits
        for codes in repeating[first:]:
            if _count(finer := refined(groups, codes)) <= most_items:
                groups = finer
                if _are_items(groups, people):
                    for name in steady(columns, groups):
                        groups = refined(groups, columns[name])
                    return groups
    return None


def _of_features(data: Dataset, keys: np.ndarray | None, people: np.ndarray) -> tuple[np.ndarray, list[str]] | None:
    """The items of a table of features, and its columns that are about the answers and not about the items."""
    columns = {name: codes_of(cells) for name, cells in (data.features or {}).items()}
    splits = codes_of(data.splits or [""] * len(data))
    groups: np.ndarray | None = None if keys is None else refined(splits, keys)
    is_named = groups is not None and _pairs(refined(groups, people)) < FEW * _pairs(groups)
    if not is_named:
        groups = _groups_by_cells(columns, splits, people)
    if groups is None or not (of_items := steady(columns, groups)):
        return None
    return groups, [name for name in columns if name not in of_items]


def find_items(data: Dataset, keys: list[str] | None, annotators: list[str] | None) -> tuple[np.ndarray, list[str]]:
    """Find the records that are answers on one item.

    Args:
        data: A row for each of the L records.
        keys: Each record's id, if the table has any.
        annotators: Who gave each answer, if the table says so.

    Returns:
        Each record's item, int[L], numbered in the order of their first records; and the features that differ between
        the answers on an item, and so are none of its features.
    """
    own_rows = np.arange(len(data))
    if annotators is None and not data.has_paths:
        return own_rows, []
    keys_repeat = keys is not None and len(set(keys)) < len(keys)
    is_table = data.kind is Kind.TABLE
    if is_table and annotators:
        found = _of_features(data, codes_of(keys) if keys and keys_repeat else None, codes_of(annotators))
        if found:
            groups, varying = found
            if varying:
                warn(f"columns left out, since they differ between the answers on one item: {listed(varying)}")
            return codes_of(groups.tolist()), varying
        if keys and not keys_repeat:
            return own_rows, []  # two people can agree in every feature

    contents = data.pictures if data.has_paths and data.pictures else data.digests
    constant = [""] * len(data)
    rows = codes_of(zip(contents, data.splits or constant, keys if keys and keys_repeat else constant, strict=True))
    if annotators is None:
        if len(data) < RECORDS_OF_A_CROWD * _count(rows):
            return own_rows, []
        warn("most images are listed several times, so their labels count as the answers of several people")
    elif is_table and _count(rows) == len(data):
        warn("no item seems to have more than one answer; if some do, name the column of their ids with --id-column")
    return rows, []


def _numbered_answers(item_of_record: np.ndarray) -> list[str]:
    """Names for people whom the table does not name: "answer 1" gave the first answer on each item."""
    answers_so_far: Counter[int] = Counter()
    names = []
    for item in item_of_record.tolist():
        answers_so_far[item] += 1
        names.append(f"answer {answers_so_far[item]}")
    return names


def one_row_an_item(data: Dataset, item_of_record: np.ndarray, annotators: Sequence[str] | None) -> Dataset:
    """The first record of each item, with the commonest answer as its label."""
    require(any(data.labels), "the table has no labels")
    people = [name or "(unnamed)" for name in annotators or _numbered_answers(item_of_record)]
    answers = votes.collect(item_of_record, np.array(people, object), data.labels)
    items = data.take(np.unique(item_of_record, return_index=True)[1])
    is_numbered = data.ids == list(map(str, range(len(data))))
    ids = list(map(str, range(len(items)))) if is_numbered else items.ids
    return replace(items, ids=ids, labels=votes.vote(answers, len(items)), annotations=answers)
