"""Handing a dataset back mended: a copy in the input's own form, and a list of what changed."""

import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from lnl_jax.data import readers, tables
from lnl_jax.data.dataset import Dataset, listed
from lnl_jax.data.formats.tree import TABLE_SUFFIXES
from lnl_jax.data.options import Request
from lnl_jax.data.splits import Role
from lnl_jax.errors import DataWarning, InputError, require, require_known, warn
from lnl_jax.review.decisions_file import CANNOT_TELL, LEFT_OUT, NO_CLASS
from lnl_jax.review.keeping import in_keeping_order
from lnl_jax.runtime import files
from lnl_jax.workflows import audit_folder, leaks, prepare, standing
from lnl_jax.workflows.mending import NewLabels, Step, Written
from lnl_jax.workflows.mending.copying import free_name
from lnl_jax.workflows.prepare import PathLike, Verified
from lnl_jax.workflows.results import as_frame

CHANGES = "changes.csv"


class Change(NamedTuple):
    """One way in which the copy differs from the original. These are the columns of `changes.csv`.

    Attributes:
        id: The row's name in the audit.
        split: Its split, or "".
        change: "relabel"; "remove" for a row of no class; "leave out" for one that was not wanted; "clear" if its
            label could only be blanked; or "move companion" and "remove companion" for a file that goes with the row's
            own, such as a caption.
        given_label: Its label in the original.
        new_label: The label that it was found to have, or "" for no class.
        decided_by: "person", "audit", or "rule" for a copy that `leave_out` removed.
        new_path: Where the file now lies in the copy, if it has moved to another class folder.
        file: The file that holds the row, or that was moved or left out, as a path from the input's folder.
        line: The row's line, or place, in the original file, if that holds several rows.
    """

    id: str
    split: str
    change: str
    given_label: str
    new_label: str
    decided_by: str
    new_path: str
    file: str
    line: str


@dataclass(frozen=True)
class Mended:
    """What `apply` did.

    Attributes:
        path: The copy, which any command takes as its input.
        changes_path: The CSV that lists `changes`.
        changes: All that differs between the input and the copy.
        held_out_spared: How many rows outside the training split the audit would have changed, but left to a person.
        consensus_paths: A table of several people's answers is copied whole. These files then have one record for each
            item, with its final label, and `changes` is about them.
        verified: The files of decisions that were used.
        leaks_left: How many groups of copies still have rows in more than one split.
    """

    path: Path
    changes_path: Path
    changes: list[Change]
    held_out_spared: int
    consensus_paths: list[Path]
    verified: list[Path]
    leaks_left: int

    def to_frame(self) -> Any:
        """A pandas DataFrame of `changes`."""
        cells = np.array(self.changes, object).reshape(-1, len(Change._fields))
        return as_frame(dict(zip(Change._fields, cells.T, strict=True)))


def _read_unchanged(folder: Path, record: audit_folder.Record) -> Dataset:
    """The audit's input, or a refusal if it is no longer what was audited."""
    if record.source is None:
        raise InputError(f"the audit in {folder} was of data in Python, so there is no file to mend; use to_frame()")
    require(record.source.exists(), f"the audited input, {record.source}, is no longer there; audit it where it is now")
    or_else = ", or an earlier release misread it" if record.is_earlier else ""
    advice = "audit it again, with --verified to keep your decisions"
    changed = f"{record.source} has changed since the audit{or_else}; {advice}"
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the audit has given them already
            data = readers.read(record.source, record.columns)
    except InputError as error:
        raise InputError(f"{changed} ({error})") from None
    require(audit_folder.fingerprint(data) == record.fingerprint, changed)
    return data


def _audits_labels(folder: Path, data: Dataset) -> dict[int, str]:
    """The changes in `audit.csv`: a new label for each `relabel`, and "" for each labelled `unknown`.

    The verdict on a row that was decided only repeats the decision, which may since have been withdrawn.
    """
    path = folder / "audit.csv"
    records = [
        (line, cells)
        for line, cells in tables.read_table(path, ["id", "given_label", "verdict", "suggested_label"], ["decided"])
        if cells["verdict"] in ("relabel", "unknown") and cells["given_label"] and not cells.get("decided")
    ]
    names = {cells["id"] for _, cells in records}
    rows_of = defaultdict(list)
    for row, name in enumerate(data.ids):
        if name in names:
            rows_of[name, data.labels[row]].append(row)
    classes = {*data.labels, *(data.annotations.label_names if data.annotations else ())} - {""}
    new_labels: dict[int, str] = {}
    for line, cells in records:
        label = cells["suggested_label"] if cells["verdict"] == "relabel" else ""
        rows = rows_of.get((cells["id"], cells["given_label"]), [])
        is_known = label in classes or cells["verdict"] == "unknown"
        require(rows and is_known, f"{path}, line {line}, does not fit the input; audit it again")
        new_labels |= dict.fromkeys(rows, label)
    return new_labels


def _extra_copies(folder: Path, data: Dataset, groups: list[np.ndarray]) -> list[int]:
    """All rows of `groups` but the one that each keeps."""
    records = tables.read_table(folder / "audit.csv", ["id", "given_label", "p_wrong"])
    cell_of = {(cells["id"], cells["given_label"]): cells["p_wrong"] for _, cells in records}
    p_wrong = np.array([float(cell_of.get(row) or "nan") for row in zip(data.ids, data.labels, strict=True)])
    return [row for group in in_keeping_order(data, groups, p_wrong) for row in group[1:].tolist()]


def _is_file_output(out: Path, source: Path) -> bool:
    """The copy of a file is a file if `out` is named like one, and else a folder that holds it."""
    if out.suffix.lower() not in (*TABLE_SUFFIXES, ".npz"):
        return False
    wanted = "a folder" if source.is_dir() else f"a folder or a {source.suffix} file"
    require(source.is_file() and out.suffix.lower() == source.suffix.lower(), f"--out must be {wanted}, like the input")
    return True


def _write_copy(data: Dataset, request: Request, new_labels: NewLabels, staged: Path, out: Path) -> Written:
    """Write into the folder `staged` what will stand at `out`, or in it."""
    from lnl_jax.workflows.mending import arrays, tables, tree

    source = data.origins[0]
    is_file = _is_file_output(out, source)
    if data.records and is_file:
        return tables.write_file(data, request, new_labels, staged / out.name, out.parent)
    if data.records:
        return tables.write_folder(data, request, new_labels, staged)
    if source.is_dir():
        return Written(tree.write(data, request, new_labels, staged), [])
    require(source.suffix.lower() == ".npz", f"{source} is itself an audit's list; audit and mend the original")
    return Written(arrays.write(data, new_labels, staged / (out if is_file else source).name), [])


def _without_unlisted(data: Dataset, new_labels: dict[int, str]) -> dict[int, str]:
    """An image that no metadata lists has no record to hold a label."""
    listed_rows = int(data.records.row.max()) + 1 if data.records else len(data)
    if unlisted := [data.ids[row] for row, label in new_labels.items() if row >= listed_rows and label]:
        warn(f"images that stay unlabelled, since no metadata lists them: {listed(unlisted)}")
    return {row: label for row, label in new_labels.items() if row < listed_rows or not label}


def _check_output(data: Dataset, out: Path) -> None:
    prepare.protect_inputs(data.origins, [out])
    if _is_file_output(out, data.origins[0]):
        wanted = [out, out.with_suffix(f".{CHANGES}")]
    else:
        wanted = [] if out.is_dir() and not any(out.iterdir()) else [out]
    for path in wanted:
        require(not os.path.lexists(path), f"{path} exists already; choose another --out")


def _changes(data: Dataset, answers: NewLabels, decided_by: Mapping[int, str], steps: list[Step]) -> list[Change]:
    return [
        Change(
            id=data.ids[step.row],
            split=data.splits[step.row] if data.splits else "",
            change="leave out" if step.action == "remove" and answers[step.row] == LEFT_OUT else step.action,
            given_label=data.labels[step.row],
            new_label="" if answers[step.row] == LEFT_OUT else answers[step.row],
            decided_by=decided_by[step.row],
            new_path=step.new_path,
            file=step.file,
            line="" if step.line is None else str(step.line),
        )
        for step in sorted(steps, key=lambda step: step.row)
    ]


def _move_in(staged: Path, folder: Path) -> None:
    """Move all that `staged` holds into `folder`, which may be somebody's working folder."""
    if not folder.exists():
        staged.rename(folder)
        return
    for each in staged.iterdir():
        require(not os.path.lexists(folder / each.name), f"{folder / each.name} exists already; choose another --out")
    for each in list(staged.iterdir()):
        each.rename(folder / each.name)


def apply(
    audit: PathLike,
    out: PathLike,
    *,
    verified: Verified = None,
    decisions_only: bool = False,
    include_held_out: bool = False,
    leave_out: Literal["leaks", "copies"] | None = None,
) -> Mended:
    """Write a copy of an audit's input in which wrong labels are corrected and rows of no class are left out.

    The rows that change are those with the verdict `relabel` or `unknown`, and those that a person has decided.
    The copy differs from the input only where its list of changes says.

    Args:
        audit: The folder that `audit` wrote.
        out: A new folder for the copy. For a table or an npz it may also be a new file with the same suffix.
        verified: Files of a person's decisions. They count before the audit's verdicts. By default, the files that
            the audit was given count, as they are now.
        decisions_only: Make only the changes that a person has decided.
        include_held_out: Let the audit's verdicts change rows outside the training split too.
        leave_out: Keep only one row of each group of "copies", or of each that "leaks" between splits. That is the
            row in the test split, or else in the validation split, and of several the one with the likeliest label.

    Returns:
        Where the copy is, and what changed.

    Raises:
        InputError: If the input has changed since the audit, or `out` is in use.
    """
    require_known("value of leave_out", leave_out or "leaks", ["leaks", "copies"])
    folder = Path(audit)
    out = prepare.output_path(out)
    record = audit_folder.recall(folder)
    data = _read_unchanged(folder, record)
    _check_output(data, out)

    # Rows on which people disagree stay as they are.
    decided = standing.decisions_now(folder, record, prepare.verified_paths(verified), data)
    by_person = {row: decided.labels[name] for row, name in enumerate(data.ids) if name in decided.labels}
    found = {} if decisions_only else _audits_labels(folder, data)
    by_audit = {
        row: new for row, new in found.items() if row not in by_person and data.ids[row] not in decided.disputed
    }
    is_spared = ~data.in_role(Role.TRAINING) & (not include_held_out)
    answers = {row: label for row, label in by_audit.items() if not is_spared[row]}
    decided_by = dict.fromkeys(answers, "audit") | dict.fromkeys(by_person, "person")
    answers |= {row: label for row, label in by_person.items() if label != CANNOT_TELL}

    def copies_left() -> list[np.ndarray]:
        is_gone = np.zeros(len(data), bool)
        is_gone[[row for row, answer in answers.items() if answer in (NO_CLASS, LEFT_OUT)]] = True
        return leaks.without(copies, is_gone)

    copies = leaks.read_copies(folder / "copies.csv", data)
    if leave_out:
        groups = leaks.across_splits(data, copies_left()) if leave_out == "leaks" else copies_left()
        for row in _extra_copies(folder, data, groups):
            answers[row], decided_by[row] = LEFT_OUT, "rule"
    wanted = {row: "" if answer == LEFT_OUT else answer for row, answer in answers.items()}
    new_labels = {row: new for row, new in wanted.items() if new != data.labels[row] or not new}
    new_labels = _without_unlisted(data, new_labels)

    source = data.origins[0]
    is_file = _is_file_output(out, source)
    home = out.parent if is_file else out
    with files.staging(out.resolve().parent) as staged:
        written = _write_copy(data, Request(record.columns), new_labels, staged, out)
        changes = _changes(data, answers, decided_by, written.steps)
        list_name = out.with_suffix(f".{CHANGES}").name if is_file else free_name(CHANGES, os.listdir(staged))
        tables.write_table(staged / list_name, Change._fields, changes)
        _move_in(staged, home.resolve())
    if changes and data.layout and data.layout.restating:
        warn(f"columns that restate the label, and still have the old one in the copy: {listed(data.layout.restating)}")
    return Mended(
        path=out if is_file or source.is_dir() else out / source.name,
        changes_path=home / list_name,
        changes=changes,
        held_out_spared=int(is_spared[list(by_audit)].sum()),
        consensus_paths=[home / name for name in written.consensus],
        verified=decided.files,
        leaks_left=len(leaks.across_splits(data, copies_left())),
    )
