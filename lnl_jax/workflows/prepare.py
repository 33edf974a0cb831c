"""The checks that the commands make before their slow parts."""

import os
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from lnl_jax import encoders
from lnl_jax.data.dataset import Dataset, class_names, listed
from lnl_jax.encoders import Encoder
from lnl_jax.errors import InputError, require
from lnl_jax.review import decisions
from lnl_jax.review.decisions import Review

DEFAULT_IMAGE_SIZE = 224

PathLike = str | os.PathLike[str]
Verified = PathLike | Sequence[PathLike] | None
"""One file of a person's decisions, or several."""


def verified_paths(verified: Verified) -> list[Path]:
    """The files of decisions as a list."""
    return [Path(verified)] if isinstance(verified, str | os.PathLike) else list(map(Path, verified or ()))


def check(data: Dataset, verified: Verified, seed: int) -> Review:
    """Refuse a bad seed, too few or too many classes, and bad decisions. Returns the decisions."""
    require(0 <= seed < 2**31, f"the seed must be from 0 to {2**31 - 1}, not {seed}")
    class_names(data.labels, len(data))
    return decisions.load(verified_paths(verified), data)


def describe_columns(roles: dict[str, list[str]]) -> str:
    """A line that says which columns of a table were taken for what. `roles` is from `column_roles`."""
    return "columns: " + "; ".join(f"{role}: {listed(names, 8)}" for role, names in roles.items())


def column_roles(data: Dataset, encoder: Encoder) -> dict[str, list[str]]:
    """Which columns of a table serve for what. The features are those that `encoder` uses."""
    roles = data.layout.roles() if data.layout else {}
    roles["features"] = [name for name in roles.get("features", ()) if name in encoders.feature_names(encoder)]
    return {role: names for role, names in roles.items() if names}


def announce_columns(data: Dataset, encoder: Encoder, *, quiet: bool) -> None:
    """Say which columns were taken, while there is still time to stop a long job."""
    if data.layout and not quiet:
        print(describe_columns(column_roles(data, encoder)), file=sys.stderr)


def output_path(out: PathLike) -> Path:
    """`out` as a path, or a refusal if nothing can be written there."""
    path = Path(out)
    for each in (path, *path.absolute().parents):
        try:
            each.stat()
        except FileNotFoundError:
            continue
        except OSError as error:  # such as a loop of links, or a file where a folder should be
            raise InputError(f"cannot write to {path}: {error.strerror}") from None
        require(os.access(each, os.W_OK), f"cannot write to {path}: no permission for {each}")
        break
    return path


def protect_inputs(inputs: Collection[Path], outputs: Iterable[Path]) -> None:
    """Refuse to write over an input file, or into an input folder."""
    for output in outputs:
        target = Path(os.path.realpath(output))
        for each in inputs:
            source = each.resolve()
            clash = target.is_relative_to(source) or source.is_relative_to(target)
            require(not clash, f"writing {output} would change the input {each}; choose another --out")
