"""Out-of-distribution sets: rows of none of a benchmark's classes."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lnl_jax.data import folders, images
from lnl_jax.data.formats import npz
from lnl_jax.errors import InputError, require, warn
from lnl_jax.experiment.datasets import tfds

# HamBR's five sets, as a TFDS builder and a split. TFDS lacks LSUN's test set, so one of its scenes stands in.
NAMED = {
    "svhn": ("svhn_cropped", "test"),
    "lsun": ("lsun/classroom", "train"),
    "places365": ("places365_small", "validation"),
    "textures": ("dtd", "train+validation+test"),
    "mnist": ("mnist", "test"),
}


def _sample(row_count: int, limit: int | None) -> np.ndarray:
    """The same rows for every run. The first ones would often be of one class."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:limit])


def _resized(pictures: Sequence[images.Picture | bytes], shape: tuple[int, ...], origin: Path) -> np.ndarray:
    height, width, _ = shape

    def load(picture: images.Picture | bytes) -> np.ndarray | None:
        try:
            return images.fitted(images.salvage(picture, max(height, width)), height, width)
        except images.Unreadable:
            return None

    decoded = [pixels for pixels in images.in_threads(load, pictures) if pixels is not None]
    require(decoded, f"{origin} holds no image that can be decoded")
    if failures := len(pictures) - len(decoded):
        warn(f"{failures:,} of {len(pictures):,} images of {origin} cannot be decoded and are left out")
    return np.stack(decoded)


def _from_npz(path: Path, shape: tuple[int, ...], limit: int | None) -> np.ndarray:
    kind = "embeddings" if len(shape) == 1 else "images"
    arrays = npz.read_arrays(path, ("images", "embeddings"))
    inputs = npz.inputs_of({name: array for name, array in arrays.items() if name == kind})
    if inputs is None:
        raise InputError(f"{path} has no {kind}, which this model takes")
    inputs = inputs[_sample(len(inputs), limit)]
    if kind == "images":
        return inputs if inputs.shape[1:] == shape else _resized(list(inputs), shape, path)
    require(inputs.shape[1:] == shape, f"{path} has {inputs.shape[1]} features, but the model takes {shape[0]}")
    require(np.isfinite(inputs).all(), f"the embeddings in {path} hold NaN or infinity")
    return inputs


def load_outsiders(
    name_or_path: str | os.PathLike[str], shape: tuple[int, ...], limit: int | None = None
) -> np.ndarray:
    """Load rows that belong to none of a benchmark's classes.

    Args:
        name_or_path: "svhn", "lsun", "places365", "textures" or "mnist", a folder of images, or an npz. A folder with
            one of those names is given as `./mnist`.
        shape: That of one input of the model: (H, W, 3) for images, or (D,) for embeddings.
        limit: The most rows to load. Every call takes the same ones.

    Returns:
        Images, uint8[M, H, W, 3], or embeddings, float32[M, D].
    """
    require(limit is None or limit >= 1, f"the limit on outside rows must be at least 1, not {limit}")
    path = Path(name_or_path)
    shape = tuple(shape)
    builder_and_split = NAMED.get(name_or_path) if isinstance(name_or_path, str) else None
    if not builder_and_split:
        require(path.exists(), f"{path} is no file or folder, nor one of {', '.join(NAMED)}")
        if not path.is_dir():
            return _from_npz(path, shape, limit)

    require(len(shape) == 3, f"{path} holds images, but the model takes embeddings; give an npz that has them")
    if builder_and_split:
        return _resized(tfds.encoded_images(*builder_and_split, limit), shape, path)
    names = folders.names_under(path)
    return _resized([str(path / names[row]) for row in _sample(len(names), limit)], shape, path)
