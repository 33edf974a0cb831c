"""Writing results so that an interruption never leaves half a file, and reading versioned ones back."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from filelock import FileLock

from lnl_jax.errors import InputError, require

STAGING_PREFIX = ".partial-lnl-"


def location(name: str | Path) -> Path:
    """Returns a local path, or for an address such as gs://bucket/run an object that acts like one."""
    if "://" not in str(name):
        return Path(name)
    from etils import epath

    require(str(name).startswith("gs://"), f"{name} is neither a local path nor a gs:// address")
    return cast(Path, epath.Path(name))


def in_bucket(path: Path) -> bool:
    """Returns whether `path` is in Google Cloud Storage, which has neither locks nor empty folders."""
    return str(path).startswith("gs://")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once it is whole."""
    if in_bucket(path):  # an upload appears whole or not at all
        yield path
        return
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """Yields an empty folder, hidden under `parent`, in which to write things before they are moved into place.

    A process that is killed leaves its folder behind, but loses its lock on it. Such folders are removed here.
    """
    parent.mkdir(parents=True, exist_ok=True)
    for earlier in parent.glob(f"{STAGING_PREFIX}*/lock"):
        with suppress(OSError):  # its process is still at work, or it is another user's
            with FileLock(earlier, blocking=False):
                pass
            shutil.rmtree(earlier.parent)
    holder = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=parent))
    try:
        with FileLock(holder / "lock"):
            (holder / "files").mkdir()
            yield holder / "files"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write a JSON file, whole or not at all. NaN is refused, since JSON has no such value."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Returns the content of one of our JSON files. It is refused if damaged, or if its `format` is above `newest`."""
    try:
        content = json.loads(path.read_bytes())
        is_known = content["format"] <= newest
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or lnl_jax did not write it") from error
    require(is_known, f"{path} has format {content['format']}, from a newer lnl_jax; upgrade to open it")
    return content


def sha256(path: Path) -> str:
    """Returns the SHA-256 of a local file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
