"""An audit's result as Python users get it, and as the cells of `audit.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax.data import labels, tables
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.formats.header import name_key
from lnl_jax.data.paths import path_writer
from lnl_jax.data.typed import as_typed
from lnl_jax.posterior.findings import COLUMNS, Annotator, Findings
from lnl_jax.review import decisions_file

AUDIT_COLUMNS = (*COLUMNS, "split", "decided")
LONGEST_CELL = 32_000  # that a spreadsheet takes


def as_frame(columns: Mapping[str, np.ndarray]) -> Any:
    """A pandas DataFrame of `columns`. Whole numbers stay whole beside a gap."""
    try:
        import pandas
    except ImportError:
        raise ImportError("to_frame() needs pandas: pip install pandas") from None
    frame = pandas.DataFrame(columns)
    for name, values in columns.items():
        if values.dtype == object and None in values:
            frame[name] = pandas.array(values)
    return frame


@dataclass(frozen=True, kw_only=True)
class AuditResult(Findings):
    """The findings on each input row, in input order.

    Labels have the type that they had in the input. A missing one is "" among texts, and None among other values.

    Attributes:
        split: [N], each row's split, or "".
        decided: [N], a person's word on the row: "keep", "relabel", "unknown", "leave_out", "cannot_tell" or "".
        copies: The row numbers of each group of exact or near copies.
    """

    split: np.ndarray
    decided: np.ndarray
    copies: Sequence[np.ndarray]

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns of `audit.csv`, in input order."""
        return as_frame({name: getattr(self, name) for name in AUDIT_COLUMNS})


def _splits(data: Dataset) -> np.ndarray:
    return np.array(data.splits or [""] * len(data), object)


def _decided(data: Dataset, decided_labels: Mapping[str, str]) -> np.ndarray:
    words = np.full(len(data), "", object)
    for row, name in enumerate(data.ids if decided_labels else ()):
        if name in decided_labels:
            words[row] = decisions_file.word(decided_labels[name], data.labels[row])
    return words


def audit_result(
    data: Dataset, findings: Findings, decided_labels: Mapping[str, str], copies: Sequence[np.ndarray]
) -> AuditResult:
    """`findings` with the user's own labels in place of their names. `decided_labels` is by id."""
    values = {field.name: getattr(findings, field.name) for field in fields(findings)}
    values["given_label"] = labels.as_values(findings.given_label, data.label_type)
    values["suggested_label"] = labels.as_values(findings.suggested_label, data.label_type)
    values["class_names"] = labels.as_values(findings.class_names, data.label_type).tolist()
    return AuditResult(**values, split=_splits(data), decided=_decided(data, decided_labels), copies=copies)


def write_rows(
    path: Path, data: Dataset, findings: Findings, decided_labels: Mapping[str, str], rows: np.ndarray
) -> None:
    """Write the findings on the row numbers `rows` as a CSV with `AUDIT_COLUMNS`."""
    columns = (findings.table(rows), _splits(data)[rows], _decided(data, decided_labels)[rows])
    tables.write_table(
        path, AUDIT_COLUMNS, ((*cells, split, word) for cells, split, word in zip(*columns, strict=True))
    )


def write_spot_check(path: Path, folder: Path, data: Dataset, rows: np.ndarray) -> None:
    """Write the row numbers `rows` with all that it takes to judge them, for a person to answer in a spreadsheet."""
    numbers = rows.tolist()
    blank = [""] * len(rows)
    columns = {"id": [data.ids[row] for row in numbers], "given_label": [data.labels[row] for row in numbers]}
    columns |= {"label": blank, "decision": blank}
    if data.pictures is not None and data.has_paths:
        spell = path_writer(folder)
        columns["path"] = [spell(str(data.pictures[row])) for row in numbers]
    if data.texts is not None:
        columns["text"] = [data.texts[row][:LONGEST_CELL] for row in numbers]
    taken = set(map(name_key, (*columns, *decisions_file.COLUMNS)))
    for name, cells in as_typed(data, rows).items():
        columns[f"column {name}" if name_key(name) in taken else name] = [cell[:LONGEST_CELL] for cell in cells]
    columns["digest"] = [data.digests[row] for row in numbers]
    tables.write_table(path, list(map(tables.escape, columns)), zip(*columns.values(), strict=True))


def write_annotators(path: Path, annotators: Sequence[Annotator]) -> None:
    """Write each annotator's rating."""
    cells = []
    for name, answers, accuracy, confusions in annotators:
        usual = "; ".join(f"said {said} for {true} ({count})" for said, true, count in confusions)
        cells.append([name, str(answers), f"{accuracy:.3f}", usual])
    tables.write_table(path, ["annotator", "answers", "accuracy", "usual_confusions"], cells)
