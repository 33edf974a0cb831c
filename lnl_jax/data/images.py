"""Decoding image files as a viewer shows them, into squares of one size."""

import io
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from lnl_jax.data.pictures import Framing, Picture, Unreadable
from lnl_jax.errors import InputError

# Left out on purpose: EPS, whose decoder runs the file as a program.
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "ICO"]
HEIC_HEADER = re.compile(rb"....ftyp.{0,40}he[iv][cxms]", re.DOTALL)  # its brands, as ISO/IEC 23008-12 names them
MAX_PIXELS = 160_000_000
# Images with more pixels are decoded one at a time, and converted in strips, to bound the memory that they take.
LARGE_PIXELS = 25_000_000
STRIP_PIXELS = 1_000_000
BACKGROUND = "white"
END_OF_JPEG = b"\xff\xd9"
FULL_SIZE = "full_size"
"""The key in a decoded image's `info` of the file's own width and height."""

# What turns an image upright, by its EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_one_large_image = threading.Lock()

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # of damaged EXIF data

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _load_heic_decoder() -> None:
    try:
        import pillow_heif
    except ImportError:
        advice = "run pip install pillow-heif, whose wheels are under the GPL, or convert them to JPEG"
        raise InputError(f"some images are HEIC files, which need a decoder; {advice}") from None
    pillow_heif.register_heif_opener()


def _formats_for(content: BinaryIO) -> list[str]:
    """The formats to try. Pillow reads from the start, wherever this leaves the file."""
    if not HEIC_HEADER.match(content.read(64)):
        return FORMATS
    _load_heic_decoder()
    return ["HEIF"]


@contextmanager
def opened(file: str | bytes) -> Iterator[ImageFile.ImageFile]:
    """A path or a file's content, with only its header read. Any failure inside becomes `Unreadable`."""
    if isinstance(file, str) and not os.path.isfile(file):
        raise Unreadable("no such file")
    try:
        with (
            open(file, "rb") if isinstance(file, str) else io.BytesIO(file) as content,
            Image.open(content, formats=_formats_for(content)) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except UnidentifiedImageError:
        size = os.path.getsize(file) if isinstance(file, str) else len(file)
        raise Unreadable("not an image of a known format" if size else "empty file") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise Unreadable(getattr(error, "strerror", None) or str(error).strip() or "damaged") from error


def _strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    """Horizontal strips of the image, each with the number of its top row, which is a multiple of `multiple`."""
    height = multiple * max(STRIP_PIXELS // (image.width * multiple), 1)
    for top in range(0, image.height, height):
        yield top, image.crop((0, top, image.width, min(top + height, image.height)))


def _levels(image: Image.Image, automatic: bool) -> tuple[float, float] | None:
    """The values that black and white stand for in a grey image of more than 8 bits, or None for any other image."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return None
    usual_white = 1 if image.mode == "F" else 65535
    if not automatic:
        return 0, max(usual_white, *(np.nan_to_num(np.asarray(strip)).max() for _, strip in _strips(image)))
    sample = np.asarray(image.resize((min(image.width, 1024), min(image.height, 1024)), Image.Resampling.NEAREST))
    values = sample[np.isfinite(sample) & (sample != image.info.get("transparency"))].astype(np.float64)
    if not len(values):
        return 0, usual_white
    # A few dead or hot pixels must not set the levels, unless they are all that there is to see.
    black, white = np.quantile(values, [0.0005, 0.9995]).tolist()
    if black == white:
        black, white = values.min(), values.max()
    fills_usual_range = black >= 0 and white <= usual_white and white - black >= usual_white / 2
    return (0, usual_white) if fills_usual_range or black == white else (black, white)


def _eight_bits(image: Image.Image, black: float, white: float) -> Image.Image:
    """Pillow's own conversion clips deep images to white."""
    values = np.asarray(image)
    shares = (np.nan_to_num(values.astype(np.float64)).clip(black, white) - black) / (float(white) - black)
    grey = Image.fromarray(np.round(255 * shares).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _as_rgb(image: Image.Image, levels: tuple[float, float] | None) -> Image.Image:
    if levels:
        image = _eight_bits(image, *levels)
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        with suppress(ImageCms.PyCMSError):  # a viewer ignores a broken profile too
            inks = io.BytesIO(image.info["icc_profile"])
            image = ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image.convert("RGB")


def _as_smaller_rgb(image: Image.Image, levels: tuple[float, float] | None, at_least: int | None) -> Image.Image:
    """As `_as_rgb`, but shrunk strip by strip, so that no second image of the full size is ever held."""
    factor = max(min(image.size) // (4 * at_least), 1) if at_least else 1
    small = Image.new("RGB", (-(-image.width // factor), -(-image.height // factor)))
    for top, strip in _strips(image, factor):
        small.paste(_as_rgb(strip, levels).reduce(factor), (0, top // factor))
    return small


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What turns the image upright. `ImageOps.exif_transpose` fails if any other EXIF tag is damaged."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Pillow raises many types on damaged EXIF data
        return None


def _as_shown(image: Image.Image, at_least: int | None, automatic_levels: bool) -> Image.Image:
    """The pixels of an opened file, in RGB and upright."""
    if image.width * image.height <= LARGE_PIXELS:
        shown = _as_rgb(image, _levels(image, automatic_levels))
    else:
        with _one_large_image:
            shown = _as_smaller_rgb(image, _levels(image, automatic_levels), at_least)
    # This must follow the decoding, since Pillow turns a TIFF itself and then drops the tag.
    turn = _turn(image)
    shown.info = {}  # or a saved copy might be turned twice
    return shown if turn is None else shown.transpose(turn)


def decode(picture: Picture, at_least: int | None = None, *, automatic_levels: bool = True) -> Image.Image:
    """A picture as an upright RGB image, with its size before any shrinking in `info[FULL_SIZE]`.

    Args:
        picture: A path, the content of a file, or pixels.
        at_least: The side that the caller will shrink it to. A large picture may then come back smaller, but with
            no side under twice that.
        automatic_levels: Stretch the contrast of a deep grey image that uses little of its range.

    Raises:
        Unreadable: If the file cannot be decoded.
    """
    if isinstance(picture, np.ndarray):
        shown = Image.fromarray(np.ascontiguousarray(picture))
        full_size = shown.size
    else:
        with opened(picture) as image:
            full_size = image.size
            if at_least and image.format in ("JPEG", "MPO"):
                image.draft(None, (2 * at_least, 2 * at_least))
            shown = _as_shown(image, at_least, automatic_levels)
    shown.info[FULL_SIZE] = full_size
    return shown


def salvage(picture: Picture, at_least: int | None = None) -> Image.Image:
    """As `decode`, but a truncated file gives the part that is there.

    Pillow's own switch for this is global, and would hide such files from an audit in the same process.
    """
    try:
        return decode(picture, at_least)
    except Unreadable as error:
        if "truncated" not in str(error).lower() or isinstance(picture, np.ndarray):
            raise
    content = Path(picture).read_bytes() if isinstance(picture, str) else picture
    with opened(content + END_OF_JPEG) as image:
        try:
            image.load()
        except OSError:
            image.tile = []  # keeps the rows decoded so far
            if not image.getbbox():
                raise
        return _as_shown(image, at_least, automatic_levels=True)


def fitted(image: Image.Image, height: int, width: int) -> np.ndarray:
    """The largest central window of that shape, as uint8[height, width, 3]."""
    return np.asarray(ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC))


def framed(picture: Picture, size: int, framing: Framing) -> tuple[np.ndarray, Image.Image]:
    """The square uint8[size, size, 3] that a backbone sees of a picture, and the decoded image that it is from."""
    image = decode(picture, size, automatic_levels=framing is not Framing.CENTRE)
    if framing is Framing.CENTRE:
        return fitted(image, size, size), image
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)), image


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(min(cores, 32), "decode")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`list(map(function, items))` on all cores. After a failure, items that have not started are dropped."""
    futures = [_pool(os.getpid()).submit(function, item) for item in items]
    try:
        wait(futures, return_when=FIRST_EXCEPTION)  # wakes once, not for every item
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])


def gather(load: Callable[[int], np.ndarray], index: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The images of the rows in `index`. Short pools repeat rows within a batch, so each is loaded once."""
    batch = np.empty((*index.shape, *shape), np.uint8)

    def fill(row: int) -> None:
        batch[index == row] = load(row)

    in_threads(fill, np.unique(index).tolist())
    return batch


class Squares:
    """Pictures as the training loop's inputs, decoded on demand so that a large set need not fit in memory."""

    def __init__(self, pictures: Sequence[Picture], size: int, framing: Framing = Framing.CENTRE) -> None:
        self.pictures = pictures
        self.framing = framing
        self.shape = (len(pictures), size, size, 3)

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        return gather(self._square, index, self.shape[1:])

    def _square(self, row: int) -> np.ndarray:
        return framed(self.pictures[row], self.shape[1], self.framing)[0]
