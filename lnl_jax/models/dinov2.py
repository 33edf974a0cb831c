"""The DINOv2 vision transformer (Oquab et al. 2023)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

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
        size = (self.patch, self.patch)
        x = nn.Conv(self.width, size, size, "VALID", name="embeddings.patch_embeddings.projection")(standardize(images))
        batch, rows, columns, _ = x.shape
        token = self.param("embeddings.cls_token", nn.initializers.zeros, (1, 1, self.width))
        places = self.param("embeddings.position_embeddings", nn.initializers.zeros, (1, self.grid**2 + 1, self.width))
        grid = places[0, 1:].reshape(self.grid, self.grid, -1)
        x += jnp.einsum("ry,cx,yxd->rcd", bicubic_matrix(self.grid, rows), bicubic_matrix(self.grid, columns), grid)
        x = jnp.concatenate([jnp.tile(token + places[:, :1], (batch, 1, 1)), x.reshape(batch, -1, self.width)], 1)
        for layer in range(self.depth):
            x = self.block(x, f"encoder.layer.{layer}")
        return nn.LayerNorm(name="layernorm")(x[:, 0])

    def block(self, x: Array, name: str) -> Array:
        def linear(x: Array, width: int, layer: str) -> Array:
            return nn.Dense(width, name=f"{name}.{layer}")(x)

        def scale(number: int) -> Array:
            return self.param(f"{name}.layer_scale{number}.lambda1", nn.initializers.ones, (self.width,))

        y = nn.LayerNorm(name=f"{name}.norm1")(x)
        query, key, value = (
            linear(y, self.width, f"attention.attention.{part}").reshape(*y.shape[:2], self.heads, -1)
            for part in ("query", "key", "value")
        )
        y = nn.dot_product_attention(query, key, value).reshape(x.shape)
        x += scale(1) * linear(y, self.width, "attention.output.dense")
        y = linear(nn.LayerNorm(name=f"{name}.norm2")(x), self.mlp_ratio * self.width, "mlp.fc1")
        return x + scale(2) * linear(nn.gelu(y, approximate=False), self.width, "mlp.fc2")
