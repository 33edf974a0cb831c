"""Images to embeddings, through a frozen backbone. The decoders of images are imported only once there are some."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import flax.linen as nn
import numpy as np
from jax import Array

from lnl_jax.data import batches
from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.data.pictures import Framing, Picture, Unreadable
from lnl_jax.data.source import Inputs
from lnl_jax.encoders import cache, frozen
from lnl_jax.encoders.base import Encoded, StoredEncoder, require_files, wrong_kind
from lnl_jax.encoders.names import embed_names
from lnl_jax.errors import require
from lnl_jax.models import weights
from lnl_jax.models.classifier import is_transformer
from lnl_jax.models.siglip import SiglipVision
from lnl_jax.runtime import hardware, progress
from lnl_jax.runtime.loaded import FEW_ROWS, KeepsLoaded

FILES = (weights.CONFIG, weights.WEIGHTS)
SMALLEST_SIDE = 28
LARGEST_SIDE = 1024
ROWS_PER_CPU_CORE = 2
ROWS_PER_ACCELERATOR = 128
# Part of the cache's name and of fingerprints: take a new one whenever decoding, resizing or `looks.LOOK` changes.
PREPROCESSING = {Framing.CENTRE: "v1", Framing.WHOLE: "v2"}


def _key(picture: Picture) -> cache.Key | None:
    """Of the content, so that a moved file is found again and an edited one is not."""
    if isinstance(picture, np.ndarray):
        return hashlib.sha256(f"{picture.shape}".encode() + picture.tobytes()).digest()
    if isinstance(picture, bytes):
        return hashlib.sha256(picture).digest()
    return cache.file_key(picture)


@dataclass(frozen=True)
class PictureEncoder(KeepsLoaded):
    """Embeds images.

    Attributes:
        folder: Holds the config and the weights of the backbone.
        image_size: The side, in pixels, of the squares that the backbone sees.
        framing: How a picture becomes such a square.
        exact: Multiply in float32 on every machine.
    """

    folder: Path
    image_size: int
    framing: Framing = Framing.CENTRE
    exact: bool = False

    def __post_init__(self) -> None:
        require(
            SMALLEST_SIDE <= self.image_size <= LARGEST_SIDE,
            f"the image size must be from {SMALLEST_SIDE} to {LARGEST_SIDE}, not {self.image_size}",
        )

    @classmethod
    def restore(cls, settings: Mapping[str, Any], folder: Path) -> Self:
        """The encoder that `describe` gave these settings for, with its files in `folder`."""
        require_files(folder, FILES)
        return cls(folder, int(settings["image_size"]), Framing(settings["framing"]))

    def for_predicting(self) -> Self:
        return replace(self, exact=True)

    def describe(self) -> StoredEncoder:
        settings = {"kind": Kind.IMAGES.value, "image_size": self.image_size, "framing": self.framing.value}
        return StoredEncoder(settings, {name: self.folder / name for name in FILES})

    @cached_property
    def backbone(self) -> nn.Module:
        """Its layers."""
        return weights.architecture(self.folder)

    @cached_property
    def _precision(self) -> str:
        return hardware.precision(convolutions=not is_transformer(self.backbone), exact=self.exact)

    @cached_property
    def _network_name(self) -> str:
        return cache.files_name(self.folder / name for name in FILES)

    @cached_property
    def _run(self) -> Callable[..., Array]:
        backbone, precision = self.backbone, self._precision

        def apply(variables: Any, squares: Array) -> Any:
            return backbone.apply(variables, squares.astype(precision), False)

        return frozen.load(self.folder, backbone, precision, apply)

    def squares(self, pictures: Sequence[Picture]) -> Inputs:
        """`pictures` as this encoder's backbone sees them, which is what a fine-tuned network must read."""
        from lnl_jax.data import images

        return images.Squares(pictures, self.image_size, self.framing)

    def encode(self, data: Dataset, *, quiet: bool) -> Encoded:
        if data.pictures is None:
            raise wrong_kind(Kind.IMAGES, data)
        answers = data.annotations.label_names if data.annotations else []
        return self.embed(data.pictures, class_names={*data.labels, *answers} - {""}, quiet=quiet)

    def embed(self, pictures: Sequence[Picture], *, class_names: Iterable[str] = (), quiet: bool = False) -> Encoded:
        """The embeddings of `pictures`, NaN for an unreadable one, and of `class_names` if the backbone reads text."""
        from lnl_jax.data import images
        from lnl_jax.encoders import looks

        precision = self._precision
        name = f"{self._network_name}-{self.image_size}px-{PREPROCESSING[self.framing]}.sqlite"
        keys = images.in_threads(_key, pictures)
        with cache.opened(name, precision, on_disk=len(pictures) > FEW_ROWS) as store:
            reasons = self._fill(store, pictures, keys, quiet)
            embeddings, picture_looks = store.read(keys, looks.LOOK)

        # Of several files with the same content, only the first was tried.
        reason_of_key = {keys[row]: reason for row, reason in reasons.items() if keys[row]}
        problems = reasons | {row: reason_of_key[key] for row, key in enumerate(keys) if key in reason_of_key}
        require(len(problems) < len(pictures), f"no image could be read; the first: {problems.get(0)}")

        name_embeddings = None
        if isinstance(self.backbone, SiglipVision):
            embeddings = frozen.unit_length(embeddings)  # SigLIP compares directions only
            # A stored model has no tokenizer, since predicting needs no names.
            if class_names and (self.folder / weights.TOKENIZER).is_file():
                name_embeddings = embed_names(sorted(class_names), self.folder, self._network_name, precision)
        fingerprint = cache.fingerprint(name, keys)
        return Encoded(embeddings, problems, fingerprint, name_embeddings, looks.flaws(picture_looks), picture_looks)

    def _fill(
        self,
        store: cache.Cache,
        pictures: Sequence[Picture],
        keys: Sequence[cache.Key | None],
        quiet: bool,
    ) -> dict[int, str]:
        """Embed the pictures that the cache lacks. Returns why some cannot be read, by row."""
        from lnl_jax.data import images
        from lnl_jax.encoders import looks

        missing = store.missing(keys)
        if not missing:
            return {}
        is_small = len(pictures) <= FEW_ROWS
        batch_size = frozen.filling_devices(
            1 if is_small else frozen.batch_size(ROWS_PER_CPU_CORE, ROWS_PER_ACCELERATOR)
        )
        reasons = {}

        def decode(row: int) -> tuple[int, np.ndarray, np.ndarray] | None:
            try:
                square, image = images.framed(pictures[row], self.image_size, self.framing)
            except Unreadable as error:
                reasons[row] = str(error)
                return None
            return row, square, looks.look_at(image)

        groups = [missing[start : start + batch_size] for start in range(0, len(missing), batch_size)]
        done = len(pictures) - len(missing)
        with progress.bar(
            "embedding", total=len(pictures), initial=done, unit=" images", quiet=quiet or is_small
        ) as bar:
            for decoded in batches.prefetch(lambda rows: images.in_threads(decode, rows), groups):
                if readable := list(filter(None, decoded)):
                    rows, squares, batch_looks = zip(*readable, strict=True)
                    # A short batch is filled with repeats, since another shape would be compiled anew.
                    batch = np.resize(np.stack(squares), (batch_size, self.image_size, self.image_size, 3))
                    vectors = np.asarray(self._run(batch), np.float32)[: len(rows)]
                    store.add([keys[row] for row in rows], vectors, np.stack(batch_looks))
                bar.update(len(decoded))
        return reasons
