"""Claiming a work folder for one run, which its identity names."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp
from filelock import FileLock, Timeout

from lnl_jax.errors import InputError, require
from lnl_jax.loop import earlier_recipes
from lnl_jax.loop.checkpoint import Checkpoints
from lnl_jax.runtime import files, hosts

FORMAT = 3  # the layout is that of format 1; `earlier_recipes` lists the defaults that differ
IDENTITY = "run.json"


def _stored_run(folder: Path) -> tuple[int, dict[str, Any]]:
    """The folder's format, and its run's identity."""
    content = files.read_versioned(folder / IDENTITY, FORMAT)
    require(content.get("identity"), f"{folder / IDENTITY} names no run; choose another folder")
    return content["format"], content["identity"]


def stored_format(folder: Path) -> int | None:
    """Returns the format of the run in `folder`, or None if it holds none."""
    return _stored_run(folder)[0] if (folder / IDENTITY).exists() else None


def old_defaults(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns those of `settings` whose default has changed since the run in `folder` began, with their values then."""
    if not (folder / IDENTITY).exists():
        return {}
    return earlier_recipes.old_defaults(*_stored_run(folder), settings)


def differences(folder: Path, identity: dict[str, Any]) -> list[str]:
    """Returns a phrase for each way in which the run in `folder` differs from `identity`, changed defaults aside."""
    its_format, stored = _stored_run(folder)
    identity = identity | earlier_recipes.old_defaults(its_format, stored, identity)
    # Only common keys are compared, so that a setting added in a later release does not orphan a run.
    return [
        f"{key} is {value} there, not {identity[key]}"
        for key, value in earlier_recipes.completed(its_format, stored).items()
        if identity.get(key, value) != value
    ]


def _check_identity(folder: Path, identity: dict[str, Any]) -> None:
    changed = differences(folder, identity)
    require(not changed, f"{folder} holds another run ({'; '.join(changed[:3])}); choose another folder")


def check_free(folder: Path) -> None:
    """Refuse a folder that holds anything but a run."""
    require(not folder.is_file(), f"{folder} is a file, not a folder")
    visible = [each for each in folder.glob("*") if not each.name.startswith(".") and each.suffix != ".log"]
    require(not visible or (folder / IDENTITY).exists(), f"{folder} holds other files; choose a new or empty folder")


def _claim(folder: Path, identity: dict[str, Any], held: ExitStack) -> None:
    check_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not files.in_bucket(folder):  # a bucket has no locks
        try:
            held.enter_context(FileLock(folder / ".lock").acquire(blocking=False))
        except Timeout:
            raise InputError(f"another process is running in {folder}") from None
    if not (folder / IDENTITY).exists():
        files.write_json(folder / IDENTITY, {"format": FORMAT, "identity": identity})
    _check_identity(folder, identity)
    if files.in_bucket(folder):  # an empty folder vanishes there, as it would when Orbax clears a first, broken save
        (folder / "checkpoints" / ".keep").write_text("")


@contextmanager
def work_folder(folder: Path, identity: dict[str, Any]) -> Iterator[Checkpoints]:
    """Claim `folder` for the run that `identity` describes. A folder that holds anything else is refused."""
    with ExitStack() as held:
        claimed = False
        try:
            if hosts.is_first():
                _claim(folder, identity, held)
            claimed = True
        finally:
            claimed = hosts.from_first(np.array(claimed))
        if not hosts.is_first():
            require(claimed, f"the first process refused {folder}; its message says why")
            require(
                (folder / IDENTITY).exists(), f"{folder} must be one folder for all processes, such as gs://BUCKET/RUN"
            )
            _check_identity(folder, identity)
        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        root = folder if files.in_bucket(folder) else folder.resolve()  # Orbax needs an absolute path
        with ocp.CheckpointManager(root / "checkpoints", options=options) as manager:
            yield Checkpoints(manager)
