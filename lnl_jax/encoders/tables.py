"""Feature tables to vectors: which columns count, and how wide each may be."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from lnl_jax.data.dataset import Dataset, Kind, listed
from lnl_jax.data.limits import MAX_FEATURES
from lnl_jax.encoders.base import Encoded, StoredEncoder, wrong_kind
from lnl_jax.encoders.columns import CategoryColumn, Column, NumberColumn, count_categories
from lnl_jax.errors import require, warn
from lnl_jax.posterior.evidence import Part

# Categories get the room that the numbers leave under both of these bounds, but at least so much for each column.
MOST_WIDTH = 512
MOST_VALUES = 128_000_000  # in the vectors of all rows: 512 MB
LEAST_CATEGORIES = 2

NEARLY_ALL = 0.9
NAME_OF_AN_ID = re.compile(r"(^|[\W_])(?i:id|key|uuid)$|[a-z](Id|ID)$")


def _numbers_identify(name: str, present: np.ndarray) -> bool:
    """Whether numbers are serial numbers: whole, and repeated far less often than measurements would be."""
    if (present != np.round(present)).any():
        return False
    distinct = np.unique(present)
    if len(distinct) < NEARLY_ALL * len(present):
        return False
    repeats = len(present) - len(distinct)
    # However measurements are spread over their range, about this many pairs or more are equal by chance.
    repeats_by_chance = len(present) ** 2 / (2 * (distinct[-1] - distinct[0] + 1))
    return repeats_by_chance > 5 * (repeats + 1) or bool(NAME_OF_AN_ID.search(name))


def _categories_identify(counts: Counter[str], rows: int) -> bool:
    """Whether nearly every row has a value of its own."""
    filled = rows - counts[""]
    return filled > 1 and len(counts.keys() - {""}) >= NEARLY_ALL * filled


def _share_room(counts: Mapping[str, Counter[str]], room: int) -> dict[str, CategoryColumn]:
    """Give `room` places to the commonest categories of all columns."""
    kept: dict[str, list[str]] = {}
    waiting = []
    for name, column in counts.items():
        # Nothing can be learned of a category with one row. Ties go by name, so the order of rows does not matter.
        ranked = sorted((-count, category) for category, count in column.items() if count > 1)
        kept[name] = [category for _, category in ranked[:LEAST_CATEGORIES]]
        waiting += [(rank, name, category) for rank, category in ranked[LEAST_CATEGORIES:room]]
    room -= sum(map(len, kept.values()))
    for _, name, category in sorted(waiting)[: max(room, 0)]:
        kept[name].append(category)
    return {
        name: CategoryColumn(name=name, categories=tuple(categories), is_complete=len(categories) == len(counts[name]))
        for name, categories in kept.items()
    }


def _warn_of_rare_categories(columns: Mapping[str, CategoryColumn], counts: Mapping[str, Counter[str]]) -> None:
    """Name the columns in which many rows have a category that got no place."""
    crowded = [
        f"{name} ({column.width:,} of {len(counts[name]):,})"
        for name, column in columns.items()
        if sum(counts[name][category] for category in column.categories) < NEARLY_ALL * counts[name].total()
    ]
    if crowded:
        warn(f"columns of which only the commonest values are told apart: {listed(crowded)}")


def _sort_columns(data: Dataset) -> tuple[dict[str, NumberColumn], dict[str, Counter[str]]]:
    """The columns of numbers, and the counts of those of categories. The rest are left out with a notice."""
    numbers, counts = {}, {}
    identifying, constant = [], []
    dates = {name for name, spelling in data.spellings.items() if spelling.holds == "dates"}
    for name, cells in (data.features or {}).items():
        if cells.dtype == object:
            categories = count_categories(cells)
            if len(categories) == 1:
                constant.append(name)
            elif _categories_identify(categories, len(cells)):
                identifying.append(name)
            else:
                counts[name] = categories
            continue
        present = cells[~np.isnan(cells)]
        if len(present) == 0 or (cells == present[0]).all():
            constant.append(name)
        elif name not in dates and _numbers_identify(name, present):
            identifying.append(name)
        else:
            numbers[name] = NumberColumn.fit(name, cells)
    if identifying:
        warn(f"columns left out, since they only identify a row: {listed(identifying, most=20)}")
    if constant:
        warn(f"columns left out, since they are the same in every row: {listed(constant, most=20)}")
    return numbers, counts


@dataclass(frozen=True)
class TableEncoder:
    """Prepares the rows of a feature table. A row's vector is the values of `columns`, side by side.

    Attributes:
        columns: How each is prepared.
        is_main_part: The rows have nothing else, so new ones must have every column.
    """

    columns: tuple[Column, ...]
    is_main_part: bool = True

    @classmethod
    def fit(cls, data: Dataset) -> Self:
        """The preparation that suits the features of `data`. It never looks at the labels.

        Raises:
            InputError: If no column tells rows apart, or there are too many.
        """
        numbers, counts = _sort_columns(data)
        room = min(MOST_WIDTH, MOST_VALUES // len(data)) - sum(column.width for column in numbers.values())
        # Many columns of numbers must not crowd out a few of categories.
        categories = _share_room(counts, max(room, min(MOST_WIDTH, MOST_VALUES // len(data)) // 4))
        _warn_of_rare_categories(categories, counts)
        usable: dict[str, Column] = {**numbers, **categories}
        # In the order of their names, so that the order in the file does not matter.
        encoder = cls(tuple(usable[name] for name in sorted(usable)), data.kind is Kind.TABLE)
        require(
            encoder.width or data.kind is not Kind.TABLE,
            "no column is left to judge the rows by; if one holds texts or paths of images, "
            "name it with --text-column or --path-column",
        )
        require(
            encoder.width <= MAX_FEATURES,
            f"the table's columns give {encoder.width:,} features; the limit is {MAX_FEATURES:,}",
        )
        return encoder

    @classmethod
    def restore(cls, settings: Mapping[str, Any]) -> Self:
        """The encoder that `describe` gave these settings for."""
        return cls(TypeAdapter(tuple[Column, ...]).validate_python(settings["columns"]))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(column.name for column in self.columns)

    @property
    def width(self) -> int:
        """The length of a row's vector."""
        return sum(column.width for column in self.columns)

    def for_predicting(self) -> Self:
        return self

    def describe(self) -> StoredEncoder:
        columns = [column.model_dump(mode="json") for column in self.columns]
        return StoredEncoder({"kind": Kind.TABLE.value, "columns": columns})

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        features = data.features or {}
        missing = [name for name in self.names if name not in features]
        if self.is_main_part:
            if data.features is None:
                raise wrong_kind(Kind.TABLE, data)
            require(not missing, f"the table lacks columns that the model was trained on: {listed(missing)}")
        elif missing:
            warn(f"the input lacks columns that the model also goes by, so it will be less accurate: {listed(missing)}")

        vectors = np.zeros((len(data), self.width), np.float32)
        has_gap = np.full(len(data), bool(missing))
        start = 0
        for column in self.columns:
            if (cells := features.get(column.name)) is not None:
                column.write(cells, vectors[:, start : start + column.width])
                has_gap |= cells == "" if cells.dtype == object else np.isnan(cells)
            start += column.width
        parts = (Part(0, self.width, is_columns=True),)
        return Encoded(vectors, columns=self.names, parts=parts, incomplete=np.flatnonzero(has_gap))
