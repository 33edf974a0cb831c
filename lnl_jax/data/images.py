"""Decoding image files as a viewer shows them, into squares of one size."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

# Left out on purpose: EPS, whose decoder runs the file as a program.
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "ICO"]
MAX_PIXELS = 160_000_000
BACKGROUND = "white"

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here

Picture = str | np.ndarray  # a path, or uint8[H, W, 3]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Unreadable(OSError):
    """One file cannot be decoded. The message is the reason."""


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep images to white."""
    values = np.nan_to_num(np.asarray(image))
    usual = 1 if image.mode == "F" else 65535
    grey = Image.fromarray(np.round(values.clip(0) * (255 / max(values.max(), usual))).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = _eight_bits(image)
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image.convert("RGB")


def decode(picture: Picture, at_least: int | None = None) -> Image.Image:
    """An upright RGB image. With `at_least`, a large JPEG may come back smaller, but no less than twice that."""
    if isinstance(picture, np.ndarray):
        return Image.fromarray(np.ascontiguousarray(picture))
    if not os.path.isfile(picture):
        raise Unreadable("no such file")
    try:
        with Image.open(picture, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if at_least:
                image.draft(None, (2 * at_least, 2 * at_least))
            return _as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        raise Unreadable("not an image of a known format" if os.path.getsize(picture) else "empty file") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise Unreadable(getattr(error, "strerror", None) or str(error) or "damaged") from error


def square(picture: Picture, size: int) -> np.ndarray:
    """The central square, as uint8[size, size, 3]."""
    return np.asarray(ImageOps.fit(decode(picture, size), (size, size), Image.Resampling.BICUBIC))


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        return list(pool.map(function, items))


class Squares:
    """Pictures as the training loop's inputs, decoded on demand so that a large set need not fit in memory."""

    def __init__(self, pictures: Sequence[Picture], size: int) -> None:
        self.pictures, self.shape = pictures, (len(pictures), size, size, 3)

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        return np.stack(in_threads(lambda row: square(self.pictures[row], self.shape[1]), index))
