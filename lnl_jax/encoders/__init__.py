"""From a dataset's rows to vectors. Each kind of content has an encoder, and all share one interface.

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
from lnl_jax.encoders.base import Encoded, Encoder, StoredEncoder
from lnl_jax.encoders.copies import find_copies, kinship
from lnl_jax.encoders.joined import CAPTIONS, JoinedEncoder
from lnl_jax.encoders.tables import TableEncoder
from lnl_jax.encoders.vectors import GivenEmbeddings
from lnl_jax.errors import InputError, require, warn

__all__ = [
    "Encoded",
    "Encoder",
    "GivenEmbeddings",
    "StoredEncoder",
    "choose",
    "encode",
    "feature_names",
    "find_copies",
    "kinship",
    "restore",
]

DEFAULT_IMAGE_BACKBONE = "dinov2-small"
DEFAULT_TEXT_BACKBONE = "minilm"
OTHER_LANGUAGES_BACKBONE = "multilingual"


def _for_texts(texts: list[str], backbone: str | Path | None) -> Encoder:
    from lnl_jax.encoders.texts import TextEncoder
    from lnl_jax.models import weights

    encoder = TextEncoder.from_folder(weights.locate(str(backbone or DEFAULT_TEXT_BACKBONE), weights.TEXT_BACKBONES))
    if backbone is None and encoder.misfit(texts):
        return TextEncoder.from_folder(weights.locate(OTHER_LANGUAGES_BACKBONE, weights.TEXT_BACKBONES))
    return encoder


def _for_main_part(data: Dataset, backbone: str | Path | None, image_size: int) -> Encoder:
    if data.kind is Kind.EMBEDDINGS:
        return GivenEmbeddings()
    if data.kind is Kind.TABLE:
        return TableEncoder.fit(data)
    from lnl_jax.encoders.pictures import PictureEncoder
    from lnl_jax.models import weights

    if data.kind is Kind.TEXT:
        require(backbone not in weights.IMAGE_BACKBONES, f"the backbone {backbone} is for images, but these are texts")
        return _for_texts(data.texts or [], backbone)
    require(backbone not in weights.TEXT_BACKBONES, f"the backbone {backbone} is for texts, but these are images")
    return PictureEncoder(weights.locate(str(backbone or DEFAULT_IMAGE_BACKBONE)), image_size, Framing.WHOLE)


def choose(data: Dataset, backbone: str | Path | None, image_size: int) -> Encoder:
    """The encoder for all parts of `data`. A pretrained one is downloaded if need be, and a table's is fitted.

    Args:
        data: The rows that will be learned from.
        backbone: The name or folder of a pretrained network for the main part, or None for the one that suits it.
        image_size: The side, in pixels, of the square that an image backbone sees.
    """
    main = _for_main_part(data, backbone, image_size)
    captions = _for_texts(data.texts, None) if data.kind is Kind.IMAGES and data.texts and any(data.texts) else None
    details = TableEncoder.fit(data) if data.kind is not Kind.TABLE and data.features else None
    details = details if details and details.width else None
    return JoinedEncoder(main, captions, details) if captions or details else main


def feature_names(encoder: Encoder) -> set[str]:
    """The columns of features that `encoder` reads."""
    of_columns = encoder.details if isinstance(encoder, JoinedEncoder) else encoder
    return set(of_columns.names) if isinstance(of_columns, TableEncoder) else set()


def _restore(settings: Mapping[str, Any], folder: Path) -> Encoder:
    kind = Kind(settings["kind"])
    if kind is Kind.EMBEDDINGS:
        return GivenEmbeddings()
    if kind is Kind.TABLE:
        return TableEncoder.restore(settings)
    from lnl_jax.encoders.pictures import PictureEncoder
    from lnl_jax.encoders.texts import TextEncoder

    return TextEncoder.restore(settings, folder) if kind is Kind.TEXT else PictureEncoder.restore(settings, folder)


def restore(settings: Mapping[str, Any], folder: Path) -> Encoder:
    """The encoder that was stored with a model.

    Args:
        settings: The `settings` of the encoder's `describe()`.
        folder: Where its `files` were copied. It need not exist if there were none.

    Raises:
        InputError: If the settings are damaged, or a file is missing.
    """
    try:
        main = _restore(settings, folder)
        captions = _restore(settings["captions"], folder / CAPTIONS) if "captions" in settings else None
        details = (
            replace(TableEncoder.restore(settings["details"]), is_main_part=False) if "details" in settings else None
        )
        return JoinedEncoder(main, captions, details) if captions or details else main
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
