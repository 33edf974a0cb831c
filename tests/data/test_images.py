import sys

import numpy as np
import pytest
from helpers import ROOT, swatch
from PIL import Image

from lnl_jax import InputError
from lnl_jax.data import images
from lnl_jax.encoders.pictures import PictureEncoder

RGB = np.kron(np.random.default_rng(0).integers(0, 256, (3, 4, 3)), np.ones((16, 16, 1))).astype(np.uint8)
PICTURE = Image.fromarray(RGB)
GREY = np.asarray(PICTURE.convert("L"))


def decoded(folder, image, name, **options):
    image.save(folder / name, **options)
    return np.asarray(images.decode(str(folder / name))).astype(int)


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (PICTURE.quantize(), "palette.png", RGB),
        (PICTURE.convert("CMYK"), "inks.jpg", RGB),
        (PICTURE.convert("L"), "grey.png", GREY[..., None]),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "deep.png", GREY[..., None]),
        (Image.fromarray(GREY.astype(np.int32) * 257), "deep.tif", GREY[..., None]),
        (Image.fromarray(GREY.astype(np.float32) / 255), "float.tif", GREY[..., None]),
    ],
)
def test_every_colour_type_looks_like_its_rgb_twin(tmp_path, image, name, expected):
    assert np.abs(decoded(tmp_path, image, name) - expected).mean() < 1.5


def test_transparent_pixels_are_white_whatever_they_hide(tmp_path):
    alpha = np.where(np.arange(64) < 32, 0, 255).astype(np.uint8) * np.ones((48, 1), np.uint8)
    found = decoded(tmp_path, Image.fromarray(np.dstack([RGB, alpha])), "alpha.png")
    np.testing.assert_array_equal(found, np.where(alpha[..., None], RGB, 255))
    deep = Image.fromarray(np.array([[0, 25700]], np.uint16))
    assert decoded(tmp_path, deep, "keyed.png", transparency=0)[0, :, 0].tolist() == [255, 100]


@pytest.mark.parametrize(("orientation", "stored"), [(3, RGB[::-1, ::-1]), (6, np.rot90(RGB)), (2, RGB[:, ::-1])])
def test_photographs_are_turned_upright(tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.abs(decoded(tmp_path, Image.fromarray(stored), "a.jpg", exif=exif, subsampling=0) - RGB).mean() < 2


def test_broken_files_give_their_reason(tmp_path, monkeypatch):
    PICTURE.save(tmp_path / "whole.jpg")
    contents = {
        "truncated": (tmp_path / "whole.jpg").read_bytes()[:-60],
        "empty file": b"",
        "not an image": b"<html>404</html>",
        "known format": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n",
    }
    for reason, content in contents.items():
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(images.Unreadable, match=reason):
            images.decode(str(tmp_path / "a.jpg"))
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(images.Unreadable, match="over the limit"):
        images.decode(str(tmp_path / "whole.jpg"))


def test_the_cache_survives_an_interruption_and_notices_an_edit(tmp_path, backbone, monkeypatch):
    monkeypatch.setenv("LNL_CACHE", str(tmp_path / "cache"))
    rng, paths = np.random.default_rng(0), [str(tmp_path / f"{n}.png") for n in range(40)]
    for path in paths:
        swatch(rng, 0).save(path)
    square, opened, stop_at = images.framed, [], [paths[35]]

    def watched(picture, *how):
        if picture in stop_at:
            raise KeyboardInterrupt
        opened.append(picture)
        return square(picture, *how)

    monkeypatch.setattr(images, "framed", watched)
    with pytest.raises(KeyboardInterrupt):
        PictureEncoder(backbone, 28).embed(paths, quiet=True)
    opened.clear()
    stop_at.clear()
    first = PictureEncoder(backbone, 28).embed(paths, quiet=True).embeddings
    assert sorted(opened) == sorted(paths[32:])
    swatch(rng, 1).save(paths[3])
    second = PictureEncoder(backbone, 28).embed(paths, quiet=True).embeddings
    assert opened[8:] == [paths[3]]
    assert np.flatnonzero((first != second).any(1)).tolist() == [3]


def test_a_row_that_a_batch_repeats_is_decoded_once(monkeypatch):
    pictures, decode, decoded = [np.full((9, 9, 3), n, np.uint8) for n in range(5)], images.decode, []
    monkeypatch.setattr(images, "decode", lambda picture, size, **_: decoded.append(picture) or decode(picture))
    assert images.Squares(pictures, 4)[np.array([3, 1, 3, 3, 0])][:, 0, 0, 0].tolist() == [3, 1, 3, 3, 0]
    assert len(decoded) == 3


def test_a_heic_without_its_decoder_is_refused_and_not_passed_over(monkeypatch):
    images._load_heic_decoder.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="pip install pillow-heif"):
        images.decode(str(ROOT / "tests/data/files/red_and_blue.heic"))


def test_a_phones_heic_is_read():
    pixels = np.asarray(images.decode(str(ROOT / "tests/data/files/red_and_blue.heic")))
    np.testing.assert_allclose(pixels[24, [8, 56]], [(200, 40, 40), (40, 40, 200)], atol=8)


@pytest.mark.parametrize(("white", "kind", "name"), [(4095, np.uint16, "a.png"), (255, np.int32, "a.tif")])
def test_a_deep_image_that_uses_little_of_its_range_is_stretched(tmp_path, white, kind, name):
    ramp = np.tile(np.linspace(0, 1, 16), (16, 1))
    Image.fromarray((white * ramp).astype(kind)).save(tmp_path / name)
    np.testing.assert_allclose(np.asarray(images.decode(str(tmp_path / name)))[..., 0], 255 * ramp, atol=1)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.png", "RGB", {"exif": b"Exif\0\0nonsense"}),
        ("a.webp", "RGB", {"exif": b"nonsense", "lossless": True}),
        ("a.tif", "CMYK", {"icc_profile": b"nonsense"}),
    ],
)
def test_damaged_metadata_does_not_make_an_image_unreadable(tmp_path, name, mode, options):
    PICTURE.convert(mode).save(tmp_path / name, **options)
    np.testing.assert_array_equal(np.asarray(images.decode(str(tmp_path / name))), RGB)
