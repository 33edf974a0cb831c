"""A user's data as it was read: rows with their ids, labels and splits, and the limits on its size."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lnl_jax.data.identity import row_digests
from lnl_jax.data.limits import MAX_CLASSES, MAX_FEATURES, MAX_ROWS_TIMES_CLASSES, check_rows
from lnl_jax.data.pictures import Picture
from lnl_jax.data.splits import Role, role_of
from lnl_jax.errors import require

if TYPE_CHECKING:
    from lnl_jax.data.formats.table import Table


class Kind(StrEnum):
    """What a row's main part is."""

    IMAGES = "images"
    EMBEDDINGS = "embeddings"
    TEXT = "text"
    TABLE = "table"


class LabelType(StrEnum):
    """The type that the user's labels had. Inside, a label is always its name as text."""

    TEXT = "text"
    INTEGER = "integer"
    FLOAT = "float"
    BOOLEAN = "boolean"


DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Spelling:
    """What a column of features holds, and how that is written. A model keeps it, to read new rows alike.

    Attributes:
        holds: What the cells are.
        decimal: The mark before a number's fraction. The other of "." and "," parts groups of digits.
        marks: Those of the two that the column has. Of one that it lacks, it shows nothing.
        units: What may stand before or after a number.
        date_order: How to read a date such as 01/06/2021, if the table has shown that.
    """

    holds: Literal["text", "numbers", "dates"]
    decimal: str = "."
    marks: str = ""
    units: tuple[str, ...] = ()
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Layout:
    """Which columns of a table were taken for what.

    Attributes:
        kind: What the `content` columns hold.
        content: The column of images, the column of embeddings, the columns of text, or all columns of features.
        label: The column of labels, unless the table was read without them.
        split: The column that names each row's split.
        annotator: The column that names who answered.
        id: The column that names each row.
        group: The column that names the rows which must not judge each other.
        captions: The columns of text beside images.
        details: The columns of features beside any other `content`.
        unread: All other columns.
        restating: Those of them that restate the label.
    """

    kind: Kind
    content: tuple[str, ...]
    label: str | None = None
    split: str | None = None
    annotator: str | None = None
    id: str | None = None
    group: str | None = None
    captions: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    restating: tuple[str, ...] = ()

    def roles(self) -> dict[str, list[str]]:
        """The columns of each role that has any."""
        content = "features" if self.kind is Kind.TABLE else self.kind.value
        singles = {"labels": self.label, "splits": self.split, "annotators": self.annotator, "ids": self.id}
        singles["groups"] = self.group
        roles = {"text": list(self.captions), "features": list(self.details), content: list(self.content)}
        roles = {content: roles[content]} | roles | {role: [name] for role, name in singles.items() if name is not None}
        return {role: names for role, names in (roles | {"not read": list(self.unread)}).items() if names}


@dataclass(frozen=True)
class Records:
    """How the records of a user's table files became rows.

    Attributes:
        files: The files, in the order in which their records were read.
        row: int[L], the row of each record. The answers of several people share one.
        labels: Each record's class name, or "".
        tables: Each file's table, with only the columns that say what a record's label is.
    """

    files: tuple[Path, ...]
    row: np.ndarray
    labels: list[str]
    tables: tuple["Table", ...]


@dataclass(frozen=True)
class TypedColumn:
    """An Arrow column of text, whose rows can be taken as an array's can."""

    cells: Any

    def __getitem__(self, rows: np.ndarray) -> "TypedColumn":
        return TypedColumn(self.cells.take(rows))


@dataclass(frozen=True)
class Annotations:
    """The answers of several people, one entry for each answer.

    Attributes:
        row: int[A], the row that was answered.
        annotator: int[A], who answered, as a place in `annotators`.
        label: int[A], the answer, as a place in `label_names`.
        annotators: The people's names.
        label_names: The name of each answer.
    """

    row: np.ndarray
    annotator: np.ndarray
    label: np.ndarray
    annotators: list[str]
    label_names: list[str]

    def take(self, rows: np.ndarray, count: int) -> "Annotations":
        """The answers on the distinct `rows` of a dataset of `count` rows, renumbered by their place in `rows`."""
        new_row = np.full(count, -1)
        new_row[rows] = np.arange(len(rows))
        kept = new_row[self.row] >= 0
        return replace(self, row=new_row[self.row[kept]], annotator=self.annotator[kept], label=self.label[kept])


@dataclass(frozen=True)
class Dataset:
    """N rows, in the order of the input. Images may have texts beside them, and any rows may have features.

    Attributes:
        kind: What the rows' main part is. That is what they are known by.
        ids: The name of each row in every output.
        labels: Each row's class name, or "" for a row without one.
        pictures: The content of `Kind.IMAGES`. Embeddings may have them too, to be shown in the report.
        embeddings: float32[N, D], the content of `Kind.EMBEDDINGS`.
        texts: The content of `Kind.TEXT`, or the texts beside images.
        features: The content of `Kind.TABLE`, or the columns beside other content, by name. A column of numbers, or
            of dates as seconds, is float64[N] with NaN in its gaps. Any other is N Python strings with "" in its gaps.
        spellings: How each column of `features` is written.
        cells: What a row of `Kind.TABLE` is known by, if not by `features`: these have the dates and the amounts as
            they were typed, and the columns that restate the label. See `identity`.
        typed: The columns of `features` that were text in the input, just as they were.
        splits: Each row's split as the user named it, such as "train" or "val", or None if the input has no splits.
        groups: A name that rows share if they must not judge each other, or "".
        test: The `test_` arrays of an npz. They score a model, and are not audited.
        origins: The files or folder that the rows were read from.
        archive: The input that holds the rows at `archive_rows`, if they are not a file each.
        problems: Why a row cannot be used, by row number.
        annotations: The answers of several people. `labels` then holds each row's commonest answer.
        pred_probs: A user's out-of-sample probabilities: float32[N] for each class name.
        name_embeddings: float32[D] for each class name, in the space of `embeddings`.
        label_type: The type in which labels are handed back.
        named: The ids are the user's own, from an array or a column, and not row numbers or paths.
        layout: The columns that were taken, if the input is a table.
        records: Where the rows are in the input's table files, if it has any.
        former_names: Gives today's ids, labels and digests for those that an earlier release misread.
    """

    kind: Kind
    ids: list[str]
    labels: list[str]
    pictures: Sequence[Picture] | None = None
    embeddings: np.ndarray | None = None
    texts: list[str] | None = None
    features: dict[str, np.ndarray] | None = None
    spellings: dict[str, Spelling] = field(default_factory=dict)
    cells: dict[str, np.ndarray] | None = None
    typed: dict[str, TypedColumn] | None = None
    splits: list[str] | None = None
    groups: list[str] | None = None
    test: "Dataset | None" = None
    origins: tuple[Path, ...] = ()
    archive: Path | None = None
    archive_rows: Sequence[int] = ()
    problems: dict[int, str] = field(default_factory=dict)
    annotations: Annotations | None = None
    pred_probs: dict[str, np.ndarray] | None = None
    name_embeddings: dict[str, np.ndarray] | None = None
    label_type: LabelType = LabelType.TEXT
    named: bool = False
    layout: Layout | None = None
    records: Records | None = None
    former_names: Callable[[], dict[str, str]] = dict

    def __post_init__(self) -> None:
        check_rows(len(self.ids))
        features = 0 if self.embeddings is None else self.embeddings.shape[1]
        require(features <= MAX_FEATURES, f"embeddings have {features:,} features; the limit is {MAX_FEATURES:,}")

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def digests(self) -> list[str]:
        """A digest of each row's content: see `identity.row_digests`."""
        return row_digests(self)

    @property
    def has_paths(self) -> bool:
        """Every row is an image in a file of its own."""
        return self.pictures is not None and all(isinstance(picture, str) for picture in self.pictures)

    @property
    def main_part(self) -> "Dataset":
        """These rows without the texts and the features that stand beside their main part."""
        if self.kind is Kind.TABLE or not (self.features or (self.texts and self.kind is not Kind.TEXT)):
            return self
        layout = self.layout and replace(self.layout, captions=(), details=())
        texts = self.texts if self.kind is Kind.TEXT else None
        return replace(self, texts=texts, features=None, spellings={}, cells=None, layout=layout)

    def in_role(self, *roles: Role) -> np.ndarray:
        """bool[N]: the row's split has one of these roles. Without splits, every row is for training."""
        if self.splits is None:
            return np.full(len(self), Role.TRAINING in roles)
        matches = {name: role_of(name) in roles for name in set(self.splits)}
        return np.array([matches[name] for name in self.splits])

    @property
    def held_out(self) -> np.ndarray:
        """bool[N]: the row is in a validation or test split."""
        return self.in_role(Role.VALIDATION, Role.TEST)

    def take(self, rows: np.ndarray) -> "Dataset":
        """The dataset of the row numbers `rows`, in that order."""
        numbers = rows.tolist()

        def taken(column: Any) -> Any:
            if column is None:
                return None
            if isinstance(column, dict):
                return {name: values[rows] for name, values in column.items()}
            return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in numbers]

        columns = ("ids", "labels", "pictures", "embeddings", "texts", "features", "cells", "splits", "pred_probs")
        return replace(
            self,
            **{name: taken(getattr(self, name)) for name in columns},
            groups=taken(self.groups),
            typed=taken(self.typed),
            archive_rows=taken(self.archive_rows) if self.archive else (),
            problems={place: self.problems[row] for place, row in enumerate(numbers) if row in self.problems},
            annotations=self.annotations.take(rows, len(self)) if self.annotations else None,
            records=None,
        )


def in_class_order(labels: Iterable[str]) -> list[str]:
    """The distinct labels, in numeric order if all are whole numbers and else in text order."""
    names = sorted(set(labels) - {""})
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)
    return sorted(names, key=int) if are_numbers else names


def class_names(labels: Iterable[str], rows: int) -> list[str]:
    """`in_class_order(labels)`, or a refusal if that is too few classes, or too many for a dataset of `rows` rows."""
    names = in_class_order(labels)
    found = f"only {names[0]!r}" if names else "no labels"
    require(len(names) >= 2, f"at least two classes with readable rows are needed, but the input has {found}")
    require(len(names) <= MAX_CLASSES, f"the input has {len(names):,} classes; the limit is {MAX_CLASSES:,}")
    require(
        rows * len(names) <= MAX_ROWS_TIMES_CLASSES,
        f"{rows:,} rows times {len(names):,} classes is over the limit of {MAX_ROWS_TIMES_CLASSES:,}",
    )
    return names


def canonical(name: str) -> str:
    """One spelling of accented letters, which macOS and other systems store differently."""
    return unicodedata.normalize("NFC", name)


def listed(names: Iterable[str], most: int = 5) -> str:
    """A few names for a message."""
    names = list(names)
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
