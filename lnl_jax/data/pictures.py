"""What a picture is, apart from decoding it. `images` does that, and is imported only where there are images."""

from enum import StrEnum
from typing import Any

import numpy as np

Picture = str | bytes | np.ndarray  # a path, the content of a file, or uint8[H, W, 3]


class Framing(StrEnum):
    """How a picture of any shape becomes the square that a backbone sees. A stored model keeps its own."""

    WHOLE = "whole"
    """All of the picture, stretched to a square."""

    CENTRE = "centre"
    """The largest central square, and no automatic levels. Models of formats 1 and 2 were trained so."""


class Unreadable(OSError):
    """One file cannot be decoded. The message is the reason."""


def is_pillow_image(value: Any) -> bool:
    """`value` is an image of Pillow."""
    return hasattr(value, "getbands")
