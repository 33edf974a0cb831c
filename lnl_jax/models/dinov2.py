"""The DINOv2 vision transformer (Oquab et al. 2023)."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from lnl_jax.models.layers import standardize


def bicubic_matrix(old: int, new: int) -> np.ndarray:
    """[new, old] weights of PyTorch's bicubic resize. `jax.image.resize` uses another kernel and edge rule."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t = np.abs(centres[:, None] - taps)
    weights = np.where(t <= 1, (1.25 * t - 2.25) * t * t + 1, -0.75 * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix


def _product(dtype: DTypeLike) -> Callable[..., Array]:
    def product(left: Array, right: Array, dimensions: jax.lax.DotDimensionNumbers, **_: Any) -> Array:
        return jax.lax.dot_general(
            left.astype(dtype), right.astype(dtype), dimensions, preferred_element_type=jnp.float32
        )

    return product


class Dinov2(nn.Module):
    """Returns the class token. Layers carry the names of Hugging Face's `Dinov2Model`."""

    width: int = 384
    depth: int = 12
    heads: int = 6
    patch: int = 14
    grid: int = 37  # patches along a side of the stored position embeddings
    mlp_ratio: int = 4

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        """Products are in the type of `images`. Sums, norms and the residual stream stay in float32."""
        batch, (rows, columns) = len(images), (side // self.patch for side in images.shape[1:3])
        tiles = standardize(images)[:, : rows * self.patch, : columns * self.patch]
        tiles = tiles.reshape(batch, rows, self.patch, columns, self.patch, 3).swapaxes(2, 3)
        name, product = "embeddings.patch_embeddings.projection", _product(images.dtype)
        x = nn.DenseGeneral(self.width, (-3, -2, -1), dot_general=product, name=name)(tiles)
        token = self.param("embeddings.cls_token", nn.initializers.zeros, (1, 1, self.width))
        places = self.param("embeddings.position_embeddings", nn.initializers.zeros, (1, self.grid**2 + 1, self.width))
        grid = places[0, 1:].reshape(self.grid, self.grid, -1)
        x += jnp.einsum("ry,cx,yxd->rcd", bicubic_matrix(self.grid, rows), bicubic_matrix(self.grid, columns), grid)
        x = jnp.concatenate([jnp.tile(token + places[:, :1], (batch, 1, 1)), x.reshape(batch, -1, self.width)], 1)
        for layer in range(self.depth):
            # Only the class token leaves the last block, so only it needs a query there.
            x = self.block(x, 1 if layer == self.depth - 1 else x.shape[1], product, f"encoder.layer.{layer}")
        return nn.LayerNorm(name="layernorm")(x[:, 0])

    def block(self, x: Array, kept: int, product: Callable[..., Array], name: str) -> Array:
        def linear(x: Array, width: int, layer: str) -> Array:
            flat = nn.Dense(width, dot_general=product, name=f"{name}.{layer}")(x.reshape(-1, x.shape[-1]))
            return flat.reshape(*x.shape[:2], width)

        def heads(x: Array, part: str) -> Array:
            return linear(x, self.width, f"attention.attention.{part}").reshape(*x.shape[:2], self.heads, -1)

        def scale(number: int) -> Array:
            return self.param(f"{name}.layer_scale{number}.lambda1", nn.initializers.ones, (self.width,))

        x, y = x[:, :kept], nn.LayerNorm(name=f"{name}.norm1")(x)
        query = heads(y[:, :kept], "query").swapaxes(1, 2) * (self.width // self.heads) ** -0.5
        by_head = ((3,), (2,)), ((0, 1), (0, 1))
        scores = product(query, heads(y, "key").transpose(0, 2, 3, 1), by_head)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
        y = product(weights, heads(y, "value").swapaxes(1, 2), by_head) / weights.sum(-1, keepdims=True)
        x += scale(1) * linear(y.swapaxes(1, 2).reshape(x.shape), self.width, "attention.output.dense")
        y = linear(nn.LayerNorm(name=f"{name}.norm2")(x), self.mlp_ratio * self.width, "mlp.fc1")
        return x + scale(2) * linear(y * (1 + jax.lax.erf(y * 0.5**0.5)) / 2, self.width, "mlp.fc2")
