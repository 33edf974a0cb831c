"""Keeping an audit folder's `decisions.csv` up to date while a person reviews."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from lnl_jax.errors import require, warn
from lnl_jax.review import decisions, decisions_file
from lnl_jax.review.decisions_file import FILE_NAME, NO_CLASS, Decision
from lnl_jax.runtime import files

LOCK_NAME = ".review-lock"
ADOPTED_NAME = ".review-adopted"  # holds the stamp of the last audit whose decisions were taken into the file

Signature = tuple[int, int, int] | None


@dataclass(frozen=True)
class PageRows:
    """The rows of a page, in the form in which decisions are matched to them."""

    kind: str
    named: bool
    ids: list[str]
    labels: list[str]
    digests: list[str]
    former_names: Callable[[], dict[str, str]]


def signature(path: Path) -> Signature:
    """Something that changes whenever the file does; None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def has_adopted(folder: Path, content: dict[str, Any]) -> bool:
    """The folder's file has taken in the decisions that the audit with this page was given in other files."""
    marker = folder / ADOPTED_NAME
    return marker.is_file() and marker.read_text() == content["stamp"]


def _write_durably(path: Path, content: bytes) -> None:
    """On return the content is on disk. After a failure or a crash, the file is whole: the old one or the new."""
    with files.replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":  # there the renaming is on disk only once the folder is
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class Store:
    """The decisions in a folder. The file is the truth: it is read again whenever anyone else has changed it.

    Attributes:
        path: The file.
        labels: Each decided id's true label.
        unmatched: The file's decisions that are about no row of the page. They stay in the file.
        revision: A number that grows whenever `labels` may have changed.
    """

    def __init__(self, folder: Path, content: dict[str, Any], verified: Sequence[Path] | None = None) -> None:
        """Open the decisions in `folder`, for the page with this `content`.

        `verified` are the files of decisions that the audit was given, if it is known which.
        """
        self.path = folder / FILE_NAME
        self.labels: dict[str, str] = {}
        self.unmatched: list[Decision] = []
        self.revision = 0
        self._classes = set(content["classes"])
        given = [content["classes"][number] if number >= 0 else "" for number in content["given"]]
        renamed = content.get("renamed", {})
        self._rows = PageRows(content["kind"], content["named"], content["id"], given, content["digest"], renamed.copy)
        self._row_of = {name: row for row, name in enumerate(content["id"])}
        self._lines: dict[str, bytes] = {}  # kept ready, so that a save costs little however long the file is
        self._other_lines: list[bytes] = []
        self._seen: Signature = None
        self._needs_backup = False
        self._lock = FileLock(folder / LOCK_NAME, timeout=10)
        self.refresh()
        self._adopt(content, verified)

    def refresh(self) -> None:
        """Read the file again if it has changed. One that cannot be understood is refused, and so never replaced."""
        now = signature(self.path)
        if now == self._seen:
            return
        review = decisions.Review()
        if now is not None:
            review = decisions.match_file(self.path, self._rows, self._classes, strict=False)
        self.labels = review.labels
        self.unmatched = review.unmatched
        self._lines = {name: decisions_file.line(decision) for name, decision in review.decided.items()}
        self._other_lines = [decisions_file.line(decision) for decision in review.unmatched]
        self._needs_backup = now is not None and not decisions_file.is_as_written(self.path)
        self._seen = now
        self.revision += 1

    def decide(self, labels: Mapping[str, str | None]) -> None:
        """Put new decisions on disk: a true label for each id, or None to withdraw its decision."""
        now = round(time.time() * 1000)
        changes: dict[str, Decision | None] = {}
        for name, label in labels.items():
            require(name in self._row_of, f"the audit has no row {name!r}")
            require(label in (None, NO_CLASS) or label in self._classes, f"the audit has no class {label!r}")
            row = self._row_of[name]
            given, digest = self._rows.labels[row], self._rows.digests[row]
            changes[name] = None if label is None else Decision(name, label, given, digest, now)
        with self._lock:
            self.refresh()
            self._save(changes)

    def _adopt(self, content: dict[str, Any], verified: Sequence[Path] | None) -> None:
        """Take in the decisions that the audit was given in other files: once, so that they can be withdrawn."""
        decided, unmatched = (
            [Decision(*fields) for *fields, is_from_elsewhere in content[part] if is_from_elsewhere]
            for part in ("decided", "unmatched")
        )
        if not decided or has_adopted(self.path.parent, content):
            return
        if verified is not None:  # a decision that has left its file since the audit stays withdrawn
            reviews = (decisions.match_file(path, self._rows, self._classes, strict=False) for path in verified)
            standing = {pair for review in reviews for pair in review.labels.items()}
            decided = [each for each in decided if (each.id, each.label) in standing]
        with self._lock:
            self.refresh()
            self._needs_backup |= any(self.labels.get(each.id, each.label) != each.label for each in decided)
            self._save({each.id: each for each in decided}, unmatched)
            self.path.with_name(ADOPTED_NAME).write_text(content["stamp"])
        self.unmatched += unmatched

    def _save(self, changes: Mapping[str, Decision | None], unmatched: Iterable[Decision] = ()) -> None:
        lines = dict(self._lines)
        labels = dict(self.labels)
        for name, decision in changes.items():
            if decision is None:
                lines.pop(name, None)
                labels.pop(name, None)
            else:
                lines[name] = decisions_file.line(decision)
                labels[name] = decision.label
        other_lines = list(dict.fromkeys([*self._other_lines, *map(decisions_file.line, unmatched)]))
        if self._needs_backup:
            self._back_up()
        _write_durably(self.path.resolve(), b"".join([decisions_file.header(), *lines.values(), *other_lines]))
        self._lines, self._other_lines, self.labels = lines, other_lines, labels
        self._seen = signature(self.path)
        self.revision += 1

    def _back_up(self) -> None:
        """A person's own columns, titles and overruled decisions would not survive a save."""
        number = 1
        while (backup := self.path.with_name(f"decisions-before-{number}.csv")).exists():
            number += 1
        _write_durably(backup, self.path.read_bytes())
        self._needs_backup = False
        warn(f"{self.path} is being rewritten; what it held before is kept in {backup}")
