"""From a dataset's rows to vectors. Each kind of row has an encoder, and all share one interface.

The encoders of images and texts are imported only when they are needed, since importing Flax would take a good part
of an audit of a table or of ready-made embeddings.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lnl_jax.data.dataset import Dataset, Kind, listed
from lnl_jax.data.pictures import Framing
from lnl_jax.encoders.base import Encoded, Encoder, GivenEmbeddings, StoredEncoder
from lnl_jax.encoders.copies import find_copies
from lnl_jax.encoders.tables import TableEncoder
from lnl_jax.errors import InputError, require, warn

__all__ = ["Encoded", "Encoder", "GivenEmbeddings", "StoredEncoder", "choose", "encode", "find_copies", "restore"]

DEFAULT_IMAGE_BACKBONE = "dinov2-small"
DEFAULT_TEXT_BACKBONE = "minilm"


def choose(data: Dataset, backbone: str | Path | None, image_size: int) -> Encoder:
    """The encoder for the kind of `data`. A pretrained one is downloaded if need be, and a table's is fitted.

    Args:
        data: The rows that will be learned from.
        backbone: The name or folder of a pretrained network, or None for the default of this kind of row.
        image_size: The side, in pixels, of the square that an image backbone sees.
    """
    if data.kind is Kind.EMBEDDINGS:
        return GivenEmbeddings()
    if data.kind is Kind.TABLE:
        return TableEncoder.fit(data)
    from lnl_jax.encoders.pictures import PictureEncoder
    from lnl_jax.encoders.texts import TextEncoder
    from lnl_jax.models import weights

    if data.kind is Kind.TEXT:
        require(backbone not in weights.IMAGE_BACKBONES, f"the backbone {backbone} is for images, but these are texts")
        return TextEncoder.from_folder(weights.locate(str(backbone or DEFAULT_TEXT_BACKBONE), weights.TEXT_BACKBONES))
    require(backbone not in weights.TEXT_BACKBONES, f"the backbone {backbone} is for texts, but these are images")
    return PictureEncoder(weights.locate(str(backbone or DEFAULT_IMAGE_BACKBONE)), image_size, Framing.WHOLE)


def restore(settings: Mapping[str, Any], folder: Path) -> Encoder:
    """The encoder that was stored with a model.

    Args:
        settings: The `settings` of the encoder's `describe()`.
        folder: Where its `files` were copied. It need not exist if there were none.

    Raises:
        InputError: If the settings are damaged, or a file is missing.
    """
    try:
        kind = Kind(settings["kind"])
        if kind is Kind.EMBEDDINGS:
            return GivenEmbeddings()
        if kind is Kind.TABLE:
            return TableEncoder.restore(settings)
        from lnl_jax.encoders.pictures import PictureEncoder
        from lnl_jax.encoders.texts import TextEncoder

        if kind is Kind.TEXT:
            return TextEncoder.restore(settings, folder)
        return PictureEncoder.restore(settings, folder)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        cause = " ".join(repr(error).split()[:25])
        raise InputError(f"the model's description of its encoder is damaged: {cause}") from error


def encode(encoder: Encoder, data: Dataset, *, quiet: bool) -> Encoded:
    """The vectors of `data`, with warnings that list the rows that cannot be used and the images with a flaw."""
    encoded = encoder.encode(data, quiet=quiet)
    problems = data.problems | encoded.problems
    is_finite = np.isfinite(encoded.embeddings).all(1)
    for row in np.flatnonzero(~is_finite).tolist():
        problems.setdefault(row, "its embedding holds NaN or infinity")
    require(len(problems) < len(data), f"no row can be used; the first: {problems.get(0)}")
    problems = dict(sorted(problems.items()))
    if problems:
        reasons = [f"{data.ids[row]}: {reason}" for row, reason in problems.items()]
        warn(f"unreadable, and left out: {listed(reasons)}")
    for flaw in sorted(set(encoded.flaws.values())):
        flawed = [data.ids[row] for row, found in encoded.flaws.items() if found == flaw]
        warn(f"images that look {flaw}, and are used all the same: {listed(flawed)}")
    return replace(encoded, problems=problems)
