"""What every encoder offers."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.errors import InputError, require
from lnl_jax.posterior.evidence import Part


@dataclass(frozen=True)
class Encoded:
    """A dataset's rows as vectors.

    Attributes:
        embeddings: float32[N, D], in the dataset's order. The rows in `problems` hold nothing useful.
        problems: Why a row cannot be used, by row number.
        fingerprint: A digest of the content and the encoder that is the same on any hardware, or None if the
            embeddings themselves are the content.
        name_embeddings: A vector for each class name, in the space of `embeddings`, if the encoder can make them.
        flaws: "blank", "tiny" or "blurred", by row number, for the images that are so. They are used all the same.
        looks: `looks.LOOK[N]` of images, which the search for copies compares.
        columns: The columns of a table that the vectors were made from.
        parts: Where each part of a row lies in its vector, the main part first. By default it is one network's.
        incomplete: The numbers of the rows that lack a cell or a part.
    """

    embeddings: np.ndarray
    problems: dict[int, str] = field(default_factory=dict)
    fingerprint: str | None = None
    name_embeddings: dict[str, np.ndarray] | None = None
    flaws: dict[int, str] = field(default_factory=dict)
    looks: np.ndarray | None = None
    columns: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    incomplete: Collection[int] = ()

    @property
    def main_part(self) -> np.ndarray:
        """The vectors of the rows' main part alone."""
        return self.embeddings[:, : self.parts[0].stop] if self.parts else self.embeddings

    @property
    def readable(self) -> np.ndarray:
        """The numbers of the rows that can be used."""
        return np.setdiff1d(np.arange(len(self.embeddings)), list(self.problems))


@dataclass(frozen=True)
class StoredEncoder:
    """All that a model must keep of its encoder. `restore` makes the encoder from it again.

    Attributes:
        settings: Plain values for a JSON file. "kind" names the kind of row that the encoder reads.
        files: The files to copy into one folder of the model, by the name that each must have there.
    """

    settings: dict[str, Any]
    files: dict[str, Path] = field(default_factory=dict)


class Encoder(Protocol):
    """Turns one kind of row into vectors. A model keeps its encoder, so that it reads new rows in the same way."""

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        """The vectors of all rows of `data`. Raises `InputError` if `data` is of a kind that it cannot read."""

    def for_predicting(self) -> "Encoder":
        """The encoder whose vectors are the same on every machine, and the same as those of an exported model."""

    def describe(self) -> StoredEncoder:
        """The encoder as plain data and files, to be stored with a model."""


def wrong_kind(needed: Kind, data: Dataset) -> InputError:
    """The refusal of `data` by a model's encoder that reads rows of the kind `needed`."""
    words = {Kind.IMAGES: "images", Kind.EMBEDDINGS: "embeddings", Kind.TEXT: "texts", Kind.TABLE: "a feature table"}
    return InputError(f"the model was trained on {words[needed]}, but this input has only {words[data.kind]}")


def require_files(folder: Path, names: Iterable[str]) -> None:
    """Refuse a stored encoder that lacks one of its files."""
    for name in names:
        require((folder / name).is_file(), f"the model has lost its file {folder / name}")
