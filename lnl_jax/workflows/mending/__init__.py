"""Writers of a mended copy, one for each form of input.

All follow one rule: the copy differs from the input only by the `Step`s that they return. None touches the original.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

NewLabels = Mapping[int, str]
"""By row number, the label that a row gets in the copy, or "" if it has no class. Other rows stay as they are."""

Edits = Mapping[int, Mapping[str, Any] | None]
"""By a record's entry in `Table.lines`: its new cells by column name, or None to leave the record out."""

Action = Literal["relabel", "remove", "clear", "move companion", "remove companion"]


class Step(NamedTuple):
    """One difference between the input and the copy.

    Attributes:
        row: The row that it is about.
        action: What was done. To "clear" is to blank a label, where the format allows nothing better.
        file: The file that holds the row, or that was moved or left out, as a path from the input's folder.
        line: Where the row is in that file, as `Table.lines` has it.
        new_path: Where the file lies in the copy, if it has moved.
    """

    row: int
    action: Action
    file: str
    line: int | None = None
    new_path: str = ""


class Written(NamedTuple):
    """What was written: the steps from the input to the copy, and any files of consensus, as paths from its folder."""

    steps: list[Step]
    consensus: list[str]
