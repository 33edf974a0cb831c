"""What a user can say about how to read their input."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, get_args

from lnl_jax.data.dataset import Dataset, DateOrder, Kind, Spelling
from lnl_jax.errors import InputError, require_known

LabelCase = Literal["keep", "merge"]
TopFolders = Literal["classes", "splits"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Columns:
    """How to read an input, as one value that several calls can share. What is left out is found by its usual names.

    Attributes:
        path: The column of image paths, or of the images themselves.
        label: The column of labels.
        root: The folder from which relative paths start. By default they are looked for around the table.
        label_case: Whether labels that differ only in letter case are one class ("merge") or several ("keep").
        text: The column of texts, or several, whose cells are joined.
        split: The column that names each row's split.
        annotator: The column that names who answered, in a table with a row for each answer.
        id: The column that names each row in the outputs.
        ignore: Columns to leave out.
        keep_labels: Labels that are real classes, although they look like a mark for a missing value.
        top_folders: Whether the subfolders of an input folder are "classes" or "splits", if their names do not tell.
        keep: Columns to use as features, although they restate the label or would otherwise not be read.
        encoding: The encoding of text files, by any name that Python knows, such as "cp1250".
        decimal: Whether a "point" or a "comma" stands before the fractions of numbers.
        dates: Whether a date such as 01/06/2021 is "day-first" or "month-first".
        group: The column that names the rows which must not judge each other, such as those of one patient.
    """

    path: str | None = None
    label: str | None = None
    root: str | os.PathLike[str] | None = None
    label_case: LabelCase | None = None
    text: str | Collection[str] | None = None
    split: str | None = None
    annotator: str | None = None
    id: str | None = None
    ignore: Collection[str] = ()
    keep_labels: Collection[str] = ()
    top_folders: TopFolders | None = None
    keep: Collection[str] = ()
    encoding: str | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    group: str | None = None

    def with_flags(self, flags: "ReadingFlags") -> "Columns":
        """These options, changed by keyword arguments that are named as the command line's flags are."""
        changes: dict = {}
        for flag, value in flags.items():
            if flag not in FIELD_OF_FLAG:
                raise TypeError(f"unexpected keyword argument {flag!r}")
            if value is None:
                continue
            if flag in ("text_column", "ignore_columns", "keep_columns", "keep_labels"):
                values = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
                value = tuple(map(str, values))
            changes[FIELD_OF_FLAG[flag]] = value
        columns = replace(self, **changes)
        require_known("label case", columns.label_case or "keep", ("keep", "merge"))
        require_known("meaning of the top folders", columns.top_folders or "classes", ("classes", "splits"))
        require_known("decimal mark", columns.decimal or "point", get_args(DecimalMark))
        require_known("order of dates", columns.dates or "day-first", get_args(DateOrder))
        try:
            "a".encode(columns.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"unknown encoding {columns.encoding!r}; give one such as utf-8 or cp1250") from None
        return columns

    def as_flags(self) -> dict[str, Any]:
        """The options that are set, as keyword arguments that can be stored in JSON."""
        values = {flag: getattr(self, name) for flag, name in FIELD_OF_FLAG.items()}
        values["root"] = self.root and os.path.abspath(self.root)
        return {flag: value if isinstance(value, str) else list(value) for flag, value in values.items() if value}

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns of texts that the user named."""
        return (self.text,) if isinstance(self.text, str) else tuple(self.text or ())


class ReadingFlags(TypedDict, total=False):
    """The keyword arguments that say how to read an input. `Columns` explains each."""

    path_column: str | None
    label_column: str | None
    text_column: str | Collection[str] | None
    split_column: str | None
    annotator_column: str | None
    id_column: str | None
    ignore_columns: Collection[str] | None
    keep_labels: Collection[str | int] | None
    root: str | os.PathLike[str] | None
    label_case: LabelCase | None
    top_folders: TopFolders | None
    keep_columns: Collection[str] | None
    encoding: str | None
    decimal: DecimalMark | None
    dates: DateOrder | None
    group_column: str | None


FIELD_OF_FLAG = {flag: flag.removesuffix("_columns").removesuffix("_column") for flag in ReadingFlags.__annotations__}


@dataclass(frozen=True)
class Form:
    """The form of a model's training rows, which new rows must have too.

    Attributes:
        kind: What the rows' main part is.
        columns: The columns that held it, and how each was written.
        captions: The columns of text beside images. New rows may lack them.
        details: The columns of features beside the main part, and how each was written. New rows may lack them.
    """

    kind: Kind
    columns: Mapping[str, Spelling] = field(default_factory=dict)
    captions: tuple[str, ...] = ()
    details: Mapping[str, Spelling] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset) -> "Form":
        """The form of `data`."""
        columns = dict.fromkeys(data.layout.content if data.layout else (), Spelling("text"))
        if data.kind is Kind.TABLE:
            return cls(data.kind, columns | data.spellings)
        return cls(data.kind, columns, data.layout.captions if data.layout else (), data.spellings)


@dataclass(frozen=True)
class Request:
    """All that a reader is told.

    Attributes:
        columns: The user's options.
        labelled: Whether to read labels. Rows to predict need none.
        form: The form that the rows must have, if they are for a model that exists.
    """

    columns: Columns = Columns()
    labelled: bool = True
    form: Form | None = None
