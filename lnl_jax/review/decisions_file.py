"""The file `decisions.csv`: what a person decided about each row that they reviewed.

Format 1 has the columns `id`, `label` and `decision`, of which a person may leave out the last. Format 2 adds what
finds the row again after it has moved, and the time. Format 3 adds three words, the file that a colleague's answer
came from, and what finds a class again after it has been renamed. `page/download.js` writes it from the browser.
"""

import csv
import io
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from lnl_jax.data import tables
from lnl_jax.errors import InputError, require

FILE_NAME = "decisions.csv"
FORMAT = 3
COLUMNS = ("id", "label", "decision", "given_label", "digest", "decided_at", "source", "class_examples", "format")

# The answers that name no class. No class can have these names, since labels lose their outer spaces.
NO_CLASS = ""
LEFT_OUT = " leave_out"
CANNOT_TELL = " cannot_tell"
WORD_OF_ANSWER = {NO_CLASS: "unknown", LEFT_OUT: "leave_out", CANNOT_TELL: "cannot_tell"}
ANSWER_OF_WORD = {word: answer for answer, word in WORD_OF_ANSWER.items()}
WITHDRAWN = "withdrawn"


class Decision(NamedTuple):
    """A person's word on one row.

    Attributes:
        id: The row's id when it was decided.
        label: Its true label, or one of `WORD_OF_ANSWER`.
        given_label: The label that it had then.
        digest: Its content's digest; "" in a file of format 1.
        decided_at: When, in milliseconds since 1970, or 0 if the file does not say.
        source: The name of the file that it was taken over from, if it was.
        class_examples: The digests of some rows that were typical of `label`, with spaces between them.
        is_withdrawn: It was taken back. That also cancels its copies in other files.
    """

    id: str
    label: str
    given_label: str
    digest: str
    decided_at: int
    source: str = ""
    class_examples: str = ""
    is_withdrawn: bool = False

    @property
    def class_name(self) -> str:
        """The class that it names, or ""."""
        return "" if self.label in WORD_OF_ANSWER else self.label

    @property
    def identity(self) -> tuple[str, str, int]:
        """What it shares with its copies in other files."""
        return self.id, self.class_name, self.decided_at


class Line(NamedTuple):
    """A decision as read, with its line number and its word from the column `decision`, which may be blank."""

    number: int
    word: str
    decision: Decision


def word(label: str, given_label: str) -> str:
    """What deciding on `label` is called, such as to "keep" the given label or to "relabel" the row."""
    return WORD_OF_ANSWER.get(label) or ("keep" if label == given_label else "relabel")


def _milliseconds(cell: str) -> int:
    try:
        return round(datetime.fromisoformat(cell.strip()).timestamp() * 1000)
    except (ValueError, OSError):  # blank, or reworded by a spreadsheet
        return 0


def _answer(cells: dict[str, str], decision_word: str) -> str | None:
    """What a line says of its row, or None if it is a question of the spot check that is still open."""
    version = cells.get("format", "").strip()
    is_newer = version.isdecimal() and int(version) > FORMAT
    require(not is_newer, f"format {version} is from a newer lnl_jax; upgrade to open it")
    require(
        decision_word in ("", "keep", "relabel", WITHDRAWN, *ANSWER_OF_WORD),
        f"{cells.get('decision')!r} is no decision; "
        "write keep, relabel, unknown (for no class), leave_out or cannot_tell, or remove the line",
    )
    label = cells["label"] if cells["label"].strip() else ""
    if decision_word in ANSWER_OF_WORD:
        require(not label, f"a row with the decision {decision_word} cannot have a label; clear one of the two cells")
        return ANSWER_OF_WORD[decision_word]
    if label or decision_word == WITHDRAWN:
        return label
    given_label = cells.get("given_label", "")
    is_question = given_label and "decided_at" not in cells
    require(is_question and decision_word != "relabel", "the label is blank; for no class, put unknown under decision")
    return given_label if decision_word == "keep" else None


def read(path: Path) -> list[Line]:
    """The lines of a file of any format, not yet matched to any data. A line that makes no sense is refused."""
    lines = []
    for number, cells in tables.read_table(path, COLUMNS[:2], COLUMNS[2:]):
        decision_word = "_".join(cells.get("decision", "").casefold().split())
        try:
            answer = _answer(cells, decision_word)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if answer is None:
            continue
        decision = Decision(
            id=cells["id"],
            label=answer,
            given_label=cells.get("given_label", ""),
            digest=cells.get("digest", "").strip().lower(),
            decided_at=_milliseconds(cells.get("decided_at", "")),
            source=cells.get("source", "") if "format" in cells else "",  # a person's own column may be called so
            class_examples=cells.get("class_examples", ""),
            is_withdrawn=decision_word == WITHDRAWN,
        )
        lines.append(Line(number, decision_word, decision))
    return lines


def _csv_line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(map(tables.escape, cells))
    return text.getvalue().encode()


def header() -> bytes:
    """The start of a file. Its byte order mark tells Excel that the text is UTF-8."""
    return (",".join(COLUMNS) + "\r\n").encode("utf-8-sig")


def line(decision: Decision) -> bytes:
    """A decision as one line of the file."""
    moment = datetime.fromtimestamp(decision.decided_at / 1000, UTC)
    time = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if decision.decided_at else ""
    decision_word = WITHDRAWN if decision.is_withdrawn else word(decision.label, decision.given_label)
    if decision_word == "relabel" and not decision.given_label and not decision.decided_at:
        decision_word = ""  # a hand-written line does not say whether its label was new
    row = decision.id, decision.class_name, decision_word, decision.given_label, decision.digest
    return _csv_line([*row, time, decision.source, decision.class_examples, str(FORMAT)])


def is_as_written(path: Path) -> bool:
    """Whether the file holds nothing but what `header` and `line` would write for its decisions."""
    return path.read_bytes() == header() + b"".join(line(each.decision) for each in read(path))
