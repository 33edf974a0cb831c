"""The parts that all transformers here share.

Matrix products run in the type `dtype`, which may be bfloat16. Their results, and so all sums, norms and the residual
stream, stay in float32. Shapes use B for the batch, T for tokens and D for the width.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

FINETUNING_RATE = 0.004  # as a multiple of the head's learning rate; far smaller than a ResNet's


def _product(dtype: DTypeLike, left: Array, right: Array, dimensions: jax.lax.DotDimensionNumbers, **_: Any) -> Array:
    return jax.lax.dot_general(left.astype(dtype), right.astype(dtype), dimensions, preferred_element_type=jnp.float32)


def linear(x: Array, width: int, dtype: DTypeLike, name: str) -> Array:
    """A dense layer from [..., D] to [..., width]."""
    layer = nn.Dense(width, dot_general=partial(_product, dtype), name=name)
    # A CPU multiplies one tall matrix faster than a batch of short ones.
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)


def gelu(x: Array) -> Array:
    """The exact GELU. Written with `erf`, it is faster on a CPU than `jax.nn.gelu`."""
    return x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2


def attend(query: Array, key: Array, value: Array, heads: int, dtype: DTypeLike, may_see: Array | None = None) -> Array:
    """Scaled dot-product attention.

    Args:
        query: [B, Q, D].
        key: [B, T, D].
        value: [B, T, D].
        heads: Into how many equal parts D is split.
        dtype: The type of the two products.
        may_see: bool[B, Q, T], which tokens each query may attend to. By default all.

    Returns:
        float32[B, Q, D], with the heads side by side.
    """

    def by_head(x: Array) -> Array:
        return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)

    for_each_head = ((3,), (2,)), ((0, 1), (0, 1))
    scale = (query.shape[-1] // heads) ** -0.5
    scores = _product(dtype, by_head(query) * scale, by_head(key).swapaxes(2, 3), for_each_head)
    if may_see is not None:
        scores = jnp.where(may_see[:, None], scores, -1e30)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    # The softmax's division comes after the product, where there are fewer numbers to divide.
    mixed = _product(dtype, weights, by_head(value), for_each_head) / weights.sum(-1, keepdims=True)
    return mixed.swapaxes(1, 2).reshape(query.shape)


def embed_patches(images: Array, patch: int, width: int, dtype: DTypeLike, name: str) -> Array:
    """Cut [B, H, W, 3] into squares of `patch` pixels, and project each. Returns [B, H // patch, W // patch, width]."""
    rows = images.shape[1] // patch
    columns = images.shape[2] // patch
    covered = images[:, : rows * patch, : columns * patch]
    squares = covered.reshape(images.shape[0], rows, patch, columns, patch, 3).swapaxes(2, 3)
    return nn.DenseGeneral(width, (-3, -2, -1), dot_general=partial(_product, dtype), name=name)(squares)


def _bicubic_matrix(old: int, new: int) -> np.ndarray:
    """The [new, old] weights of PyTorch's bicubic resize. `jax.image.resize` uses another kernel and edge rule."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(centres[:, None] - taps)
    # Keys' cubic kernel, with a = -0.75.
    near = (1.25 * distance - 2.25) * distance * distance + 1
    far = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(distance <= 1, near, far))
    return matrix


def resize_positions(grid: Array, rows: int, columns: int) -> Array:
    """Position embeddings learned for a square [G, G, D] of patches, stretched to [rows, columns, D]."""
    side = len(grid)
    return jnp.einsum("ry,cx,yxd->rcd", _bicubic_matrix(side, rows), _bicubic_matrix(side, columns), grid)
