"""Keeping an audit folder's `decisions.csv` up to date while a person reviews."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock

from lnl_jax.errors import require, warn
from lnl_jax.review import decisions, decisions_file
from lnl_jax.review.decisions_file import FILE_NAME, WORD_OF_ANSWER, Decision
from lnl_jax.runtime import files

LOCK_NAME = ".review-lock"
ADOPTED_NAME = ".review-adopted"  # holds the stamp of the last audit whose decisions were taken into the file
DISPUTED = " disputed"  # as a decision: take the last one back, and bring back the dispute that it settled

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
        answers: By id, the decisions that stand. Those of a disputed row differ.
        unmatched: The file's decisions that are about no row of the page. They stay in the file.
        revision: A number that grows whenever `answers` may have changed.
    """

    def __init__(self, folder: Path, content: dict[str, Any], verified: Sequence[Path] | None = None) -> None:
        """Open the decisions in `folder`, for the page with this `content`.

        `verified` are the files of decisions that the audit was given, if it is known which.
        """
        self.path = folder / FILE_NAME
        self.answers: dict[str, list[Decision]] = {}
        self.unmatched: list[Decision] = []
        self.revision = 0
        self._classes = set(content["classes"])
        given = [content["classes"][number] if number >= 0 else "" for number in content["given"]]
        renamed = content.get("renamed", {})
        self._rows = PageRows(content["kind"], content["named"], content["id"], given, content["digest"], renamed.copy)
        self._row_of = {name: row for row, name in enumerate(content["id"])}
        self._examples = {
            name: " ".join(content["digest"][row] for row in rows)
            for name, rows in zip(content["classes"], content["typical"], strict=False)
        }
        # A page may have been sent to a colleague, whose file will then repeat the decisions that it holds.
        self._on_page = {Decision(*fields).identity for fields in content["answers"]}
        self._withdrawn: list[Decision] = []
        self._settled: dict[str, list[Decision]] = {}
        self._line_of = cache(decisions_file.line)  # so that a save costs little however long the file is
        self._seen: Signature = None
        self._needs_backup = False
        self._lock = FileLock(folder / LOCK_NAME, timeout=10)
        self.refresh()
        self._adopt(content, verified)

    @property
    def labels(self) -> dict[str, str]:
        """The answer on each id that is not disputed."""
        return decisions.Review([each for answers in self.answers.values() for each in answers]).labels

    def refresh(self) -> None:
        """Read the file again if it has changed. One that cannot be understood is refused, and so never replaced."""
        now = signature(self.path)
        if now == self._seen:
            return
        review = decisions.Review()
        if now is not None:
            review = decisions.match_file(self.path, self._rows, self._classes, strict=False)
        self.answers = review.answers
        self.unmatched = review.unmatched
        self._withdrawn = [each for each in review.matched if each.is_withdrawn]
        self._needs_backup = now is not None and not decisions_file.is_as_written(self.path)
        self._seen = now
        self.revision += 1

    def decide(self, labels: Mapping[str, str | None]) -> None:
        """Put new decisions on disk: an answer for each id, or None to withdraw one. Each settles any dispute."""
        for name, label in labels.items():
            require(name in self._row_of, f"the audit has no row {name!r}")
            is_known = label is None or label in WORD_OF_ANSWER or label in self._classes
            require(is_known or label == DISPUTED, f"the audit has no class {label!r}")
            require(label != DISPUTED or name in self._settled, "that dispute was settled before lnl review started")
        with self._lock:
            self.refresh()
            answers = {name: standing for name, standing in self.answers.items() if name not in labels}
            replaced = [each for name in labels for each in self.answers.get(name, ())]
            now = round(time.time() * 1000)
            for name, label in labels.items():
                if label == DISPUTED:
                    answers[name] = self._settled[name]
                elif label is not None:
                    row = self._row_of[name]
                    given, digest = self._rows.labels[row], self._rows.digests[row]
                    examples = "" if label == given else self._examples.get(label, "")
                    answers[name] = [Decision(name, label, given, digest, now, class_examples=examples)]
            are_elsewhere = [each for each in replaced if each.source or each.identity in self._on_page]
            withdrawn = [each._replace(is_withdrawn=True) for each in are_elsewhere]
            restored = {each.identity for name in labels if labels[name] == DISPUTED for each in answers[name]}
            withdrawn = [each for each in self._withdrawn + withdrawn if each.identity not in restored]
            self._settled |= decisions.Review(replaced).disputed
            self._save(answers, withdrawn, self.unmatched)

    def _adopt(self, content: dict[str, Any], verified: Sequence[Path] | None) -> None:
        """Take in the decisions that the audit was given in other files: once, so that they can be withdrawn."""
        given, unmatched = ([Decision(*fields) for fields in content[part]] for part in ("answers", "unmatched"))
        given = [each for each in given if each.source]
        if not given or has_adopted(self.path.parent, content):
            return
        if verified is not None:  # a decision that has left its file since the audit stays withdrawn
            reviews = (decisions.match_file(path, self._rows, self._classes, strict=False) for path in verified)
            still_said = {(each.id, each.class_name) for review in reviews for each in review.matched}
            given = [each for each in given if (each.id, each.class_name) in still_said]
        with self._lock:
            self.refresh()
            own = [each for answers in self.answers.values() for each in answers]
            together = decisions.Review([*own, *self._withdrawn, *given])
            withdrawn = [each for each in together.matched if each.is_withdrawn]
            self._save(together.answers, withdrawn, [*self.unmatched, *(each for each in unmatched if each.source)])
            self.path.with_name(ADOPTED_NAME).write_text(content["stamp"])

    def _save(self, answers: dict[str, list[Decision]], withdrawn: list[Decision], unmatched: list[Decision]) -> None:
        withdrawn = list({each.identity: each for each in withdrawn}.values())
        unmatched = list({(each.identity, each.is_withdrawn): each for each in unmatched}.values())
        lines = map(self._line_of, chain(*answers.values(), withdrawn, unmatched))
        if self._needs_backup:
            self._back_up()
        _write_durably(self.path.resolve(), b"".join([decisions_file.header(), *lines]))
        self.answers, self._withdrawn, self.unmatched = answers, withdrawn, unmatched
        self._seen = signature(self.path)
        self.revision += 1

    def _back_up(self) -> None:
        """A person's own columns and titles would not survive a save, and an earlier release cannot open ours."""
        number = 1
        while (backup := self.path.with_name(f"decisions-before-{number}.csv")).exists():
            number += 1
        _write_durably(backup, self.path.read_bytes())
        self._needs_backup = False
        warn(f"{self.path} is being rewritten; what it held before is kept in {backup}")
