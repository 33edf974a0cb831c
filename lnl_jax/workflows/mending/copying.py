"""Copying a folder whole, and finding the *companions* of its files, such as `1.txt` beside `1.jpg`."""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from pathlib import Path, PurePosixPath

from lnl_jax.data.dataset import canonical
from lnl_jax.data.formats.tree import IMAGE_SUFFIXES, files_under
from lnl_jax.errors import warn


def _raise(error: OSError) -> None:
    raise error


def entries_under(folder: Path) -> Iterator[str]:
    """The path from `folder` of everything under it, hidden or not. A link is entered only if rows were read there."""
    read_folders = {name.rpartition("/")[0] for name in files_under(folder, quiet=True)}
    entered = {parent.as_posix() for name in read_folders for parent in PurePosixPath(name, "_").parents}
    for place, subfolders, files in os.walk(folder, onerror=_raise, followlinks=True):
        prefix = "" if Path(place) == folder else Path(place).relative_to(folder).as_posix() + "/"
        yield from (prefix + name for name in sorted(subfolders + files))
        subfolders[:] = [name for name in subfolders if prefix + name in entered or not Path(place, name).is_symlink()]


def copy_entry(folder: Path, name: str, target: Path) -> None:
    """Copy a file with its times, or make a folder. A linked file becomes one of its own, so the copy stands alone."""
    source = folder / name
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_file():
        shutil.copy2(source, target)
    elif source.is_symlink():
        leads_inside = Path(os.path.realpath(source)).is_relative_to(folder.resolve())
        is_relative = not source.readlink().is_absolute()
        target.symlink_to(source.readlink() if leads_inside and is_relative else os.path.realpath(source))
    elif source.is_dir():
        target.mkdir(exist_ok=True)
    elif source.exists():
        warn(f"{source} is a pipe or a device, and is not copied")


def copy_folder(folder: Path, targets: Iterable[tuple[str, str]], out: Path) -> None:
    """Copy entries of `folder` into `out`. `targets` has each one's path there and here."""
    # What lies inside a linked folder comes first and makes a real folder of it, so that no file is written through it.
    for name, target in sorted(targets, key=lambda pair: pair[1], reverse=True):
        if not (out / target).is_dir():
            copy_entry(folder, name, out / target)


def _loose(name: str) -> str:
    return canonical(name).casefold()  # some file systems ignore letter case and the form of accents


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


class Companions:
    """The files of a folder that belong to a row's file: `1.txt`, `1.jpg.json` and macOS's `._1.jpg` to `1.jpg`."""

    def __init__(self, folder: Path, entries: Collection[str], samples: Iterable[str]) -> None:
        """`entries` lists all of `folder`, and `samples` the files that are rows."""
        samples = set(samples)
        has_images = any(PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES for name in samples)
        # A note with an unusual suffix was taken for an unreadable image. It is a companion all the same.
        owners = {name for name in samples if not has_images or PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES}
        owners_called = defaultdict(list)
        for name in sorted(owners):
            owners_called[name].append(name)
            owners_called[_stem(name)].append(name)
        self._of: dict[str, list[str]] = defaultdict(list)
        self._owners: dict[str, list[str]] = {}
        for name in entries:
            above, slash, file = name.rpartition("/")
            subject = above + slash + file[2:] if file.startswith("._") else _stem(name)
            if name not in owners and subject in owners_called and not (folder / name).is_dir():
                self._owners[name] = owners_called[subject]
                for owner in owners_called[subject]:
                    self._of[owner].append(name)

    def of(self, sample: str) -> list[str]:
        """The companions of a row's file."""
        return self._of.get(sample, [])

    def orphans(self, leaving: Collection[str]) -> set[str]:
        """The companions that have no file to stay for, once those in `leaving` are gone."""
        return {name for name, owners in self._owners.items() if all(owner in leaving for owner in owners)}

    @staticmethod
    def beside(companion: str, sample: str, new_path: str) -> str:
        """Where the `companion` of `sample` must lie when that lies at `new_path`."""
        old, new = PurePosixPath(sample), PurePosixPath(new_path)
        before, _, after = PurePosixPath(companion).name.partition(f"._{old.stem}")
        name = f"._{new.stem}{after}" if not before else new.stem + PurePosixPath(companion).name[len(old.stem) :]
        return new.with_name(name).as_posix()


class FreeNames:
    """Hands out paths that clash with nothing in a folder, and that take over no other file's companions."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._taken = {_loose(stem) for name in entries for stem in (_stem(name), _stem(_stem(name)), name)}

    def take(self, wanted: str) -> str:
        """`wanted`, with a number added to its stem if need be."""
        stem, suffix = os.path.splitext(wanted)
        stems = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        free = next(each for each in stems if _loose(each) not in self._taken)
        self._taken.add(_loose(free))
        return free + suffix


def free_name(wanted: str, others: Iterable[str]) -> str:
    """A name for a file of ours: `wanted`, or that with a number if it is among the user's files `others`."""
    stem, suffix = os.path.splitext(wanted)
    taken = set(map(_loose, others))
    names = (f"{stem}-{number}{suffix}" if number > 1 else wanted for number in count(1))
    return next(name for name in names if _loose(name) not in taken)
