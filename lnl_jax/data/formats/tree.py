"""Listing the files under a folder."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from lnl_jax.data.dataset import listed
from lnl_jax.errors import warn

SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".gif", ".bmp", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".jp2", ".ico"}
)
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".xlsx"})


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def files_under(folder: Path, *, depth: int | None = None, quiet: bool = False) -> Iterator[str]:
    """The path from `folder`, with forward slashes, of every file under it, in no fixed order.

    Hidden files, and those that operating systems leave behind, are passed over.
    Links are followed, but each folder is entered once, and under its own name if it has one.

    Args:
        folder: Where to start.
        depth: How many folders deep to look. Such a search for something passes over folders that cannot be opened.
        quiet: Give no warning of the links that are not followed.
    """
    # A link to a folder above would lead to its other children, which are no part of the input.
    entered = {str(parent) for parent in folder.resolve().parents}
    plain: deque[str] = deque([""])
    linked: deque[str] = deque()
    repeated = []
    while plain or linked:
        prefix = (plain or linked).popleft()
        real = os.path.realpath(folder / prefix)
        if real in entered:
            repeated.append(prefix)
            continue
        entered.add(real)
        if depth is not None and (prefix.count("/") > depth or not os.access(real, os.R_OK | os.X_OK)):
            continue
        with os.scandir(real) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if _is_clutter(entry.name):
                    continue
                if not (os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()):
                    yield prefix + entry.name
                else:
                    (linked if entry.is_symlink() else plain).append(f"{prefix}{entry.name}/")
    if repeated and depth is None and not quiet:
        warn(f"links to folders that are read under another name, or lie above the input: {listed(repeated)}")
