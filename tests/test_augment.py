import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from lnl_jax import augment
from lnl_jax.augment import autoaugment as policy

PIXELS = np.random.default_rng(0).integers(20, 220, (32, 32, 3), np.uint8)
IMAGE, FLOATS, GREY = Image.fromarray(PIXELS), PIXELS.astype(np.float32), (128,) * 3
KEYS = jax.random.split(jax.random.key(0), 400)
LEVEL = 2 / 3


def affine(*matrix):
    return IMAGE.transform(IMAGE.size, Image.Transform.AFFINE, matrix, fillcolor=GREY)


PILLOW = {
    "none": IMAGE,
    "invert": ImageOps.invert(IMAGE),
    "autocontrast": ImageOps.autocontrast(IMAGE),
    "equalize": ImageOps.equalize(IMAGE),
    "posterize": ImageOps.posterize(IMAGE, 5),
    "solarize": ImageOps.solarize(IMAGE, 86),
    "colour": ImageEnhance.Color(IMAGE).enhance(1.6),
    "contrast": ImageEnhance.Contrast(IMAGE).enhance(1.6),
    "brightness": ImageEnhance.Brightness(IMAGE).enhance(1.6),
    "sharpness": ImageEnhance.Sharpness(IMAGE).enhance(1.6),
    "degrees": IMAGE.rotate(20, fillcolor=GREY),
    "shear": affine(1, 0, 0, 0.2, 1, 0),
    "left": affine(1, 0, 0.302 * 32, 0, 1, 0),
    "up": affine(1, 0, 0, 0, 1, 0.302 * 32),
}


@pytest.mark.parametrize("name", policy.OPERATIONS)
def test_operations_match_pillow(name):
    ours = jax.jit(policy.apply_operation)(FLOATS, policy.OPERATIONS.index(name), LEVEL)
    # A pixel whose source lies on a boundary may round either way.
    tolerated = 0.2 if name == "shear" else 0.01
    assert np.mean(np.abs(ours - np.asarray(PILLOW[name], float)) > 1.5) < tolerated


def test_weak_views_are_shifted_or_mirrored_crops():
    padded = np.pad(FLOATS, ((4, 4), (4, 4), (0, 0)))
    crops = {padded[y : y + 32, x : x + 32][:, ::way].tobytes() for y in range(9) for x in range(9) for way in (1, -1)}
    drawn = {np.array(view).tobytes() for view in jax.jit(jax.vmap(augment.weak, (0, None)))(KEYS, FLOATS)}
    assert drawn <= crops
    assert len(drawn) > 130


def test_strong_views_stay_in_range_and_change_colours():
    views = np.array(jax.jit(jax.vmap(augment.strong, (0, None)))(KEYS, FLOATS))
    assert (views.min(), views.max()) == (0, 255)
    assert 0.3 < np.mean(views.max((1, 2, 3)) > 220) < 0.9


@pytest.mark.parametrize(("kind", "dropped"), [("plain", 0), ("weak", 0.1), ("strong", 0.2)])
def test_vectors_lose_a_share_of_their_features(kind, dropped):
    views = jax.vmap(lambda key: augment.view(key, np.ones(101), kind))(KEYS)
    assert 1 - views.mean() == pytest.approx(dropped, abs=0.01)
