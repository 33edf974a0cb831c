"""A row's identity: a digest of its content, by which decisions and corrected labels find the row again.

Users store these digests in `decisions.csv` and `labels.csv`, so how they are computed must never change.
"""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lnl_jax.data.pictures import Picture

NO_CONTENT = ""
"""The digest of a row whose file cannot be opened."""


def _short(sha256: str) -> str:
    # The letter in front keeps a spreadsheet from taking a digest such as 1234e567 for a number.
    return "d" + sha256[:15]


def _of_file(path: str) -> str:
    if not os.path.isfile(path):  # opening a named pipe would wait for ever
        return NO_CONTENT
    try:
        with open(path, "rb", buffering=0) as file:
            return _short(hashlib.file_digest(file, "sha256").hexdigest())
    except OSError:
        return NO_CONTENT


def _of_bytes(content: bytes | memoryview) -> str:
    return _short(hashlib.sha256(content).hexdigest())


def picture_digest(picture: str | bytes | np.ndarray) -> str:
    """The digest of a path's file, of a file's content, or of uint8[H, W, 3] pixels."""
    if isinstance(picture, str):
        return _of_file(picture)
    if isinstance(picture, bytes):
        return _of_bytes(picture)
    return _of_bytes(str(picture.shape).encode() + picture.tobytes())


def _of_vectors(vectors: np.ndarray) -> list[str]:
    rows = np.ascontiguousarray(vectors, "<f4")
    return [_of_bytes(row.data) for row in rows]


def _of_text(text: str) -> str:
    # Saving a table on another system may change its line ends and how accents are stored.
    plain = unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()
    return _of_bytes(plain.encode("utf-8", "surrogatepass"))


def _cell_number(cell: str) -> float:
    """A number that stands for a cell, so that "7" is the same cell whether its column is read as text or numbers."""
    try:
        return float(cell or "nan")
    except ValueError:
        return float(int(_of_text(cell)[1:], 16))


def _column_numbers(column: np.ndarray) -> np.ndarray:
    if column.dtype == object:
        cells = column.tolist()
        number_of = {cell: _cell_number(cell) for cell in set(cells)}
        column = np.fromiter(map(number_of.__getitem__, cells), float, len(cells))
    return np.where(np.isnan(column), np.nan, column + 0.0)  # one bit pattern for every gap, and for 0 and -0


def _of_features(features: dict[str, np.ndarray], count: int) -> list[str]:
    rows = np.empty((count, len(features)), "<f8")
    for place, name in enumerate(sorted(features)):
        rows[:, place] = _column_numbers(features[name])
    return [_of_bytes(row.data) for row in rows]


class Content(Protocol):
    """What rows hold. A `Dataset` is one."""

    @property
    def pictures(self) -> Sequence[Picture] | None: ...
    @property
    def texts(self) -> list[str] | None: ...
    @property
    def features(self) -> dict[str, np.ndarray] | None: ...
    @property
    def cells(self) -> dict[str, np.ndarray] | None: ...
    @property
    def embeddings(self) -> np.ndarray | None: ...
    def __len__(self) -> int: ...


def row_digests(data: Content) -> list[str]:
    """Digest each row's content, whatever its label, name and place. `Dataset.digests` keeps the result.

    A row with a picture is known by its file's bytes or its pixels, so that it stays the same row when its embedding
    is computed anew. Any other row is known by its text, its `Dataset.cells` in the order of their columns' names, or
    its vector.

    Args:
        data: The rows.

    Returns:
        For each row 16 hexadecimal digits, the first of which is always "d", or `NO_CONTENT`. Exact copies share one.
    """
    if data.pictures is not None:
        return [picture_digest(picture) for picture in data.pictures]
    if data.texts is not None:
        return [_of_text(text) for text in data.texts]
    if data.features is not None and data.embeddings is None:
        return _of_features(data.cells or data.features, len(data))
    assert data.embeddings is not None
    return _of_vectors(data.embeddings)


class Mark(NamedTuple):
    """What a file remembers of a row: its id, its digest, and the label it was given then ("" if not recorded)."""

    id: str
    digest: str
    given_label: str = ""


class Rows(Protocol):
    """The rows among which marks are looked up. A `Dataset` is one."""

    @property
    def kind(self) -> str: ...
    @property
    def named(self) -> bool: ...
    @property
    def ids(self) -> Sequence[str]: ...
    @property
    def labels(self) -> Sequence[str]: ...
    @property
    def digests(self) -> Sequence[str]: ...
    @property
    def former_names(self) -> Callable[[], dict[str, str]]: ...


class _Pairing:
    """Pairs marks with rows, one to one, over several rounds of ever weaker likeness."""

    def __init__(self, marks: Sequence[Mark], rows: dict[int, Mark]) -> None:
        self.waiting = list(dict.fromkeys(marks))
        self.free = rows
        self.row_of: dict[Mark, int] = {}

    def pair(self, key: Callable[[Mark], Hashable], *, only_if_alone: bool = False) -> None:
        """Give each waiting mark the first free row with the same key. With `only_if_alone`, there must be just one."""
        if not self.waiting:
            return
        candidates = defaultdict(list)
        for row in reversed(self.free):
            candidates[key(self.free[row])].append(row)
        for mark in self.waiting:
            rows = candidates.get(key(mark))
            if rows and not (only_if_alone and len(rows) > 1):
                self.row_of[mark] = rows.pop()
                del self.free[self.row_of[mark]]
        self.waiting = [mark for mark in self.waiting if mark not in self.row_of]


def find_rows(marks: Sequence[Mark], data: Rows) -> list[int | None]:
    """Find the rows that `marks` were made from, though they have since been moved, renamed or reordered.

    A mark goes to the row with its id and content, or else to a row with its content. If the user named the rows, a
    name also holds when the content has changed, as an embedding does when it is computed anew. A path or a row
    number alone never does. `review/page/identity.js` follows the same steps.

    Args:
        marks: What was remembered of each row.
        data: The rows as they are now.

    Returns:
        For each mark its row number, or None. Marks that differ never share a row.
    """
    digests = {mark.digest for mark in marks}
    names = {mark.id for mark in marks} if data.named else set()
    rows = enumerate(zip(data.ids, data.digests, data.labels, strict=True))
    pairing = _Pairing(marks, {row: Mark(*now) for row, now in rows if now[1] in digests or now[0] in names})

    pairing.pair(lambda mark: mark)
    pairing.pair(lambda mark: (mark.id, mark.digest))
    pairing.waiting = [mark for mark in pairing.waiting if mark.digest != NO_CONTENT]
    # Two named rows of a table can agree in every cell and still be different people or things.
    if not (data.named and data.kind == "table"):
        pairing.pair(lambda mark: (mark.digest, mark.given_label))
        pairing.pair(lambda mark: mark.digest, only_if_alone=True)
    if data.named:
        pairing.pair(lambda mark: (mark.id, mark.given_label))
    return [pairing.row_of.get(mark) for mark in marks]
