"""The datasets with real noise, read from folders as their authors ship them."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from lnl_jax.data import folders
from lnl_jax.data.dataset import class_names, listed
from lnl_jax.errors import InputError, require, warn
from lnl_jax.experiment.datasets import lists
from lnl_jax.experiment.datasets.lists import plain
from lnl_jax.experiment.datasets.streams import Files, Photos


class _Split(NamedTuple):
    root: Path
    names: list[str]  # of the files, from `root`
    labels: list[str]


def _child(folder: Path, path: str) -> Path:
    """`folder / path`, in whatever letter case it exists."""
    for part in path.split("/"):
        child = folder / part
        if folder.is_dir() and not child.exists():
            other_spellings = (entry for entry in sorted(folder.iterdir()) if plain(entry.name) == plain(part))
            child = next(other_spellings, child)
        folder = child
    return folder


def _photos(train: _Split, test: _Split) -> Photos:
    """Classes are those of the training rows. Test rows find theirs by name."""
    class_numbers = {name: number for number, name in enumerate(class_names(train.labels, len(train.labels)))}
    only_tested = sorted(set(test.labels) - set(class_numbers))
    only_trained = sorted(set(class_numbers) - set(test.labels))
    require(
        not (only_tested and only_trained),
        f"the classes differ: {listed(only_trained)} only in {train.root}, "
        f"and {listed(only_tested)} only in {test.root}",
    )
    if only_tested:
        warn(f"test classes without training images are left out: {listed(only_tested)}")
    if only_trained:
        warn(f"classes without test images: {listed(only_trained)}")

    test_rows = [row for row, label in enumerate(test.labels) if label in class_numbers]
    arrays = {
        "labels": np.array([class_numbers[label] for label in train.labels]),
        "test_labels": np.array([class_numbers[test.labels[row]] for row in test_rows]),
    }
    test_files = Files(test.root, [test.names[row] for row in test_rows])
    return Photos(Files(train.root, train.names), test_files, arrays, len(class_numbers))


def _labelled_by_folder(root: Path, names: list[str]) -> _Split:
    return _Split(root, names, [plain(name).partition("/")[0] for name in names])


def _numbered(folder: Path) -> _Split:
    """The images whose names start with their class number, as in 3_cat.jpg."""
    prefixes = {name: os.path.basename(name).partition("_")[0] for name in folders.names_under(folder)}
    numbered = [name for name, prefix in prefixes.items() if prefix.isdecimal()]
    unnumbered = [name for name, prefix in prefixes.items() if not prefix.isdecimal()]
    require(numbered, f"no image in {folder} has a name that starts with its class number")
    if unnumbered:
        warn(f"left out, since their names start with no class number: {listed(unnumbered)}")
    return _Split(folder, numbered, [str(int(prefixes[name])) for name in numbered])


def _in_class_folders(folder: Path) -> _Split:
    names = folders.names_under(folder)
    filed = [name for name in names if "/" in name]
    loose = [name for name in names if "/" not in name]
    require(filed, f"{folder} has no images in class folders")
    if loose:
        warn(f"left out, since they are in no class folder: {listed(loose)}")
    return _labelled_by_folder(folder, filed)


def _in_list(folder: Path, list_name: str) -> _Split:
    """The images that one of a Food set's lists names."""
    images = _child(folder, "images")
    image_list = _child(folder, list_name)
    class_list = _child(folder, "meta/classes.txt")
    split = _labelled_by_folder(images, lists.image_list(image_list, images))
    unlisted = sorted(set(split.labels) - lists.class_list(class_list))
    require(not unlisted, f"{image_list} has classes that {class_list.name} lacks: {listed(unlisted)}")
    return split


def _animal10n(folder: Path) -> Photos:
    return _photos(_numbered(_child(folder, "training")), _numbered(_child(folder, "testing")))


def _food101(folder: Path) -> Photos:
    return _photos(_in_list(folder, "meta/train.txt"), _in_list(folder, "meta/test.txt"))


def _food101_near(folder: Path) -> Path:
    """Food-101N has no test set, so it is tested on Food-101's."""
    inside = _child(folder, "food-101")
    beside = _child(Path(os.path.abspath(folder)).parent, "food-101")
    beside_link_target = _child(folder.resolve().parent, "food-101")
    for place in (inside, beside, beside_link_target):
        if not LAYOUTS["food101"].lacks(place):
            return place
    raise InputError(f"there is no Food-101 at {beside}")


def _food101n(folder: Path) -> Photos:
    food101 = _food101_near(folder)
    photos = _photos(_in_list(folder, "meta/imagelist.tsv"), _in_list(food101, "meta/test.txt"))
    files = cast(Files, photos.train)

    @cache
    def verdicts() -> np.ndarray:
        paths = [_child(folder, f"meta/verified_{part}.tsv") for part in ("train", "val")]
        return lists.verdict_lists(paths, [files.relative(row) for row in range(len(files))])

    return replace(photos, verdicts=verdicts)


def _web(folder: Path) -> Photos:
    return _photos(_in_class_folders(_child(folder, "train")), _in_class_folders(_child(folder, "val")))


class FolderLayout(NamedTuple):
    """How one dataset's authors lay out its folder.

    Attributes:
        title: The dataset's name, for messages.
        parts: The files and folders that mark a folder as having this layout.
        expected: The layout in words.
        address: Where to get the dataset.
        read: Lists the images and labels of such a folder.
    """

    title: str
    parts: tuple[str, ...]
    expected: str
    address: str
    read: Callable[[Path], Photos]

    def lacks(self, folder: Path) -> list[str]:
        """Returns the `parts` that are not in `folder`."""
        return [part for part in self.parts if not _child(folder, part).exists()]

    @property
    def advice(self) -> str:
        """What to tell a user who gave no such folder."""
        return f"--data must be {self.title}'s folder, with {self.expected}; get it from {self.address}"


_FOOD101_ADDRESS = "https://data.vision.ee.ethz.ch/cvl/datasets_extra/food-101/"
LAYOUTS = {
    "animal10n": FolderLayout(
        "Animal-10N",
        ("training", "testing"),
        "training/ and testing/, whose files are named CLASSNUMBER_NAME.jpg",
        "https://dm.kaist.ac.kr/datasets/animal-10n/",
        _animal10n,
    ),
    "food101": FolderLayout(
        "Food-101",
        ("images", "meta/classes.txt", "meta/train.txt", "meta/test.txt"),
        "images/CLASS/ID.jpg and meta/{classes,train,test}.txt",
        _FOOD101_ADDRESS,
        _food101,
    ),
    "food101n": FolderLayout(
        "Food-101N",
        ("images", "meta/classes.txt", "meta/imagelist.tsv"),
        "images/CLASS/FILE, meta/classes.txt and meta/imagelist.tsv, and for testing food-101/ beside or inside it",
        f"https://kuanghuei.github.io/Food-101N/ and {_FOOD101_ADDRESS}",
        _food101n,
    ),
    **{
        f"web_{subject}": FolderLayout(
            f"Web-{subject.title()}",
            ("train", "val"),
            "train/CLASS/IMAGE and val/CLASS/IMAGE",
            "https://github.com/NUST-Machine-Intelligence-Laboratory/weblyFG-dataset",
            _web,
        )
        for subject in ("aircraft", "bird", "car")
    },
}


class Folder:
    """A dataset's folder. It is read when a config names its layout, and then only once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._photos_by_layout: dict[str, Photos] = {}

    def _fitting_layout(self) -> str:
        require(self.path.exists(), f"no such file or folder: {self.path}")
        fitting = [name for name, layout in LAYOUTS.items() if not layout.lacks(self.path)]
        require(fitting, f"{self.path} is not an npz, nor laid out as any of {', '.join(LAYOUTS)}")
        return fitting[0]

    def _read_as(self, layout: FolderLayout) -> Photos:
        try:
            require(self.path.is_dir(), f"no such folder: {self.path}")
            lacking = layout.lacks(self.path)
            require(not lacking, f"{self.path} has no {', '.join(lacking)}")
            return layout.read(self.path)
        except (InputError, NotADirectoryError, IsADirectoryError) as error:
            raise InputError(f"{error}. {layout.advice}") from None

    def read(self, dataset: str) -> Photos:
        """Returns the rows in the layout of `dataset` or, if that has none, in whichever layout fits."""
        name = dataset if dataset in LAYOUTS else self._fitting_layout()
        if name not in self._photos_by_layout:
            self._photos_by_layout[name] = self._read_as(LAYOUTS[name])
        return self._photos_by_layout[name]
