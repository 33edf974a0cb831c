"""Embeddings kept on disk by the content that they were made from, so that no run repeats another's work."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lnl_jax.errors import InputError
from lnl_jax.runtime import hardware

KEY_BYTES = 32
Key = bytes
"""A SHA-256 of a row's content."""


def file_key(path: str | Path) -> Key | None:
    """The key of a file's content, or None if it cannot be read."""
    if not os.path.isfile(path):  # opening a named pipe would wait for ever
        return None
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None


def files_name(paths: Iterable[Path]) -> str:
    """A short name for the content of a network's files."""
    return hashlib.sha256(b"".join(file_key(path) or b"" for path in paths)).hexdigest()[:16]


def fingerprint(name: str, keys: Iterable[Key | None]) -> str:
    """A digest of an encoder's name and the rows that it read."""
    return hashlib.sha256(b"".join([name.encode(), *filter(None, keys)])).hexdigest()


class Entries(NamedTuple):
    """Some of a cache's content, as it travels between hosts. Each key has a row in `vectors` and in `notes`."""

    file_name: str
    keys: np.ndarray
    vectors: np.ndarray
    notes: np.ndarray


_recorded: ContextVar[list[Entries] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Entries]]:
    """Yields a list that gets all that is read from any cache inside this context."""
    entries: list[Entries] = []
    token = _recorded.set(entries)
    try:
        yield entries
    finally:
        _recorded.reset(token)


def take_in(entries: Entries) -> None:
    """Store what another host has recorded."""
    precision, _, name = entries.file_name.partition("-")
    with opened(name, precision) as store:
        store.add([key.tobytes() for key in entries.keys], entries.vectors, entries.notes)


class Cache:
    """One encoder's results. Each entry is a vector, and a note of what else the encoder saw in the row."""

    def __init__(self, database: sqlite3.Connection, file_name: str) -> None:
        self._file_name = file_name
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, vector BLOB, note BLOB)")

    def _has(self, key: Key) -> bool:
        return self._database.execute("SELECT 1 FROM entries WHERE key = ?", (key,)).fetchone() is not None

    def missing(self, keys: Sequence[Key | None]) -> list[int]:
        """The rows that are still to be embedded: the first with each new key, and all that have no key."""
        seen = set()
        rows = []
        for row, key in enumerate(keys):
            if key is None or (key not in seen and not self._has(key)):
                rows.append(row)
                seen.add(key)
        return rows

    def add(self, keys: Sequence[Key | None], vectors: np.ndarray, notes: np.ndarray) -> None:
        """Store `vectors`, float32[B, D], and a note of any NumPy type for each. They survive an interruption."""
        entries = [
            (key, vector.tobytes(), note.tobytes()) for key, vector, note in zip(keys, vectors, notes, strict=True)
        ]
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", entries)

    def read(self, keys: Sequence[Key | None], note_type: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The vectors, float32[N, D], and the notes of `keys`. A key with no entry gets NaN and a note of zeros."""
        first = self._database.execute("SELECT length(vector) FROM entries LIMIT 1").fetchone()
        width = first[0] // np.float32().itemsize if first else 1
        vectors = np.full((len(keys), width), np.nan, np.float32)
        notes = np.zeros(len(keys), note_type)
        for row, key in enumerate(keys):
            if entry := self._database.execute("SELECT vector, note FROM entries WHERE key = ?", (key,)).fetchone():
                vectors[row] = np.frombuffer(entry[0], np.float32)
                notes[row] = np.frombuffer(entry[1], note_type)[0]
        if (recorded := _recorded.get()) is not None:
            rows = [row for row, key in enumerate(keys) if key and not np.isnan(vectors[row, 0])]
            as_bytes = np.frombuffer(b"".join(keys[row] or b"" for row in rows), np.uint8).reshape(len(rows), KEY_BYTES)
            recorded.append(Entries(self._file_name, as_bytes, vectors[rows], notes[rows]))
        return vectors, notes


@contextmanager
def opened(name: str, precision: str, *, on_disk: bool = True) -> Iterator[Cache]:
    """The cache of the encoder `name` when it multiplies in the type `precision`, created if need be."""
    file_name = f"{precision}-{name}"
    if not on_disk:
        with closing(sqlite3.connect(":memory:")) as database:
            yield Cache(database, file_name)
        return
    path = hardware.cache_folder() / file_name
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield Cache(database, file_name)
    except (sqlite3.Error, PermissionError, NotADirectoryError) as error:
        advice = "delete it, or set LNL_CACHE to another folder"
        raise InputError(f"cannot use the cache {path} ({error}); {advice}") from error
