"""The folder of an audit. It holds one whole audit, and only files that we wrote and nobody changed are replaced.

A hidden file, `MARKER`, records the digest of each file written, and how the input was read.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from lnl_jax.data.dataset import Dataset
from lnl_jax.data.options import FIELD_OF_FLAG, Columns
from lnl_jax.data.paths import path_writer
from lnl_jax.errors import InputError, require, warn
from lnl_jax.runtime import files

MARKER = ".lnl-audit"
FORMAT = 3
SPOT_CHECKS = ("spot_check.csv", "spot_check_more.csv")  # the second holds the rows that top the sample up
# What a person may have edited among the files of format 1, whose marker is a mere list of their names.
WORTH_KEEPING = ("audit.csv", "labels.csv", "cleanlab.npz", "fiftyone")


@dataclass(frozen=True)
class Record:
    """What an audit remembers of its input.

    Attributes:
        source: The input's path, or None if it came from Python.
        options: The audit's keyword arguments, without `verified` and `quiet`.
        fingerprint: The input's `fingerprint` at the time.
        verified: The files of decisions that the audit was given. Only they say what is decided.
        unfiled: A marker of format 2 names no such files, and holds their labels instead: by id, "" for no class.
        is_earlier: The audit is from an earlier release, which may have read the input otherwise.
    """

    source: Path | None
    options: dict[str, Any]
    fingerprint: str
    verified: list[Path]
    unfiled: dict[str, str] = field(default_factory=dict)
    is_earlier: bool = False

    @property
    def columns(self) -> Columns:
        """How the input was read."""
        flags: Any = {flag: value for flag, value in self.options.items() if flag in FIELD_OF_FLAG}
        return Columns().with_flags(flags)


def fingerprint(data: Dataset) -> str:
    """A digest that changes with any row's name, label, split or content, and with any byte of a table or an npz."""
    digest = hashlib.sha256()
    whole_files = data.records.files if data.records else [each for each in data.origins if each.is_file()]
    for path in whole_files:
        digest.update(files.sha256(path).encode())
    has_own_files = not data.archive or (data.archive.is_dir() and not data.records)
    for column in (data.ids, data.labels, data.splits or (), data.digests if has_own_files else ()):
        digest.update("\0".join(column).encode(errors="replace"))
    return digest.hexdigest()


def _marker(folder: Path) -> dict[str, Any]:
    """The marker's content. Its "files" holds the digests that each of our files may have."""
    path = folder / MARKER
    if not path.is_file():
        return {"files": {}}
    text = path.read_text("utf-8", "replace")
    if not text.startswith("{"):
        return {"files": {}, "unsummed": text.split()}
    return files.read_versioned(path, FORMAT)


def _places(folder: Path, path: Path) -> list[str]:
    """Where to look for a file later. The audit may be moved together with it, or alone."""
    return [path_writer(folder)(path), str(path)]


def _found(folder: Path, places: list[str]) -> Path:
    """The first of `_places` that exists, or else the last."""
    paths = [Path(os.path.normpath(folder.resolve() / each)) for each in places]
    return next((path for path in paths if path.exists()), paths[-1])


def recall(folder: Path) -> Record:
    """What the audit in `folder` remembers of its input.

    Raises:
        InputError: If the folder holds no audit, or one from a release that recorded nothing.
    """
    marker = _marker(folder)
    require("unsummed" not in marker, f"the audit in {folder} is from before 0.4.0; run it again first")
    require("input" in marker, f"{folder} holds no audit; give the folder that lnl audit wrote")
    source = _found(folder, marker["input"]) if marker["input"] else None
    verified = [_found(folder, places) for places in marker.get("verified", ())]
    is_earlier = marker["format"] < FORMAT
    return Record(source, marker["options"], marker["fingerprint"], verified, marker.get("decided", {}), is_earlier)


def answered_spot_checks(folder: Path) -> list[Path]:
    """The files of the spot check that a person has written into."""
    digests = _marker(folder)["files"]
    paths = [folder / name for name in SPOT_CHECKS if name in digests and (folder / name).is_file()]
    return [path for path in paths if files.sha256(path) not in digests[path.name]]


def check(folder: Path, names: Collection[str], spared: Collection[Path]) -> None:
    """Refuse to audit into `folder` if that would lose anything.

    Args:
        folder: The audit's folder, which need not exist.
        names: The files that the audit will write, as paths from `folder`.
        spared: Files that will be left as they are, whatever their names.
    """
    require(not folder.is_file(), f"{folder} is a file, not a folder")
    marker = _marker(folder)
    for name in {*names, *marker["files"]}:
        path = folder / name
        if not os.path.lexists(path) or _is_among(path, spared) or name.split("/")[0] in marker.get("unsummed", ()):
            continue
        require(name in marker["files"], f"{path} is not from an audit; move it, or choose another --out")
        if not (path.is_file() and files.sha256(path) in marker["files"][name]):
            require(name not in SPOT_CHECKS, f"{path} holds answers, which would be lost; give it with --verified")
            raise InputError(
                f"{path} has been changed since the last audit, and would be lost; rename it, or choose another "
                "--out. To have corrected labels count, put them in a file with the columns id and label, and "
                "give that with --verified"
            )


def _is_among(path: Path, others: Collection[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _set_aside(path: Path) -> None:
    numbered = (path.with_stem(f"{path.stem}.earlier{number or ''}") for number in count())
    free = next(each for each in numbered if not os.path.lexists(each))
    path.rename(free)
    warn(f"{path} is from an earlier release, and may hold your edits, so it is kept as {free.name}")


def _move_in(folder: Path, staging: Path, record: Record, spared: Collection[Path]) -> None:
    written = {path.relative_to(staging).as_posix(): path for path in staging.rglob("*") if path.is_file()}
    check(folder, written, spared)  # again, since an audit can take hours
    old = _marker(folder)
    for name in set(old.get("unsummed", ())) & set(WORTH_KEEPING):
        if (folder / name).exists():
            _set_aside(folder / name)

    spared_names = {name for name in (*written, *old["files"]) if _is_among(folder / name, spared)}
    digests = {name: [files.sha256(path)] for name, path in written.items() if name not in spared_names}
    digests |= {name: old["files"].get(name, []) for name in spared_names}
    # While the files move, each may be the old or the new one. If we are stopped, the next audit replaces either.
    either = {name: old["files"].get(name, []) + digests.get(name, []) for name in {*old["files"], *digests}}
    files.write_json(folder / MARKER, {"format": FORMAT, "files": either})
    for name in old["files"].keys() - digests.keys():
        (folder / name).unlink(missing_ok=True)
    for top in {name.split("/")[0] for name in old["files"] if "/" in name}:
        for each in sorted([folder / top, *(folder / top).rglob("*/")], reverse=True):
            with suppress(OSError):  # it holds something of the user's
                each.rmdir()
    for each in staging.rglob("*"):
        if each.is_dir():
            (folder / each.relative_to(staging)).mkdir(parents=True, exist_ok=True)
    for name in written.keys() - spared_names:
        written[name].replace(folder / name)

    marker = {
        "format": FORMAT,
        "files": digests,
        "input": _places(folder, record.source) if record.source else [],
        "options": record.options,
        "fingerprint": record.fingerprint,
        "verified": [_places(folder, path) for path in record.verified],
    }
    files.write_text(folder / MARKER, json.dumps(marker, indent=1))  # escaped, since a path need not be UTF-8


@contextmanager
def replacing_audit(folder: Path, record: Record, spared: Collection[Path]) -> Iterator[Path]:
    """Yields an empty folder to write an audit into. Once all is written, it takes the place of the one in `folder`.

    Files that no audit wrote, such as `decisions.csv`, are never touched, and neither are those in `spared`.
    """
    with files.staging(folder) as staging:
        yield staging
        _move_in(folder, staging, record, spared)
