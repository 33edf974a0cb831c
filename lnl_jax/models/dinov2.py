"""The DINOv2 vision transformer (Oquab et al. 2023)."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from lnl_jax.models.layers import standardize
from lnl_jax.models.transformer import FINETUNING_RATE, attend, embed_patches, gelu, linear, resize_positions


class Dinov2(nn.Module):
    """Layers carry the names of Hugging Face's `Dinov2Model`, so that its weights load by name."""

    width: int = 384
    depth: int = 12
    heads: int = 6
    patch: int = 14  # pixels along a side of a patch
    grid: int = 37  # patches along a side of the stored position embeddings
    mlp_ratio: int = 4
    finetuning_rate: ClassVar[float] = FINETUNING_RATE

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        """The class token, float32[B, width], of images [B, H, W, 3] from 0 to 255. Products are in their type."""
        x = self._tokens(images)
        for layer in range(self.depth):
            # Only the class token leaves the last block, so only it needs a query there.
            kept = 1 if layer == self.depth - 1 else x.shape[1]
            x = self._block(x, kept, images.dtype, f"encoder.layer.{layer}")
        return nn.LayerNorm(name="layernorm")(x[:, 0])

    @nn.nowrap
    def _tokens(self, images: Array) -> Array:
        """The class token and then a token for each patch, each with its position added."""
        name = "embeddings.patch_embeddings.projection"
        patches = embed_patches(standardize(images), self.patch, self.width, images.dtype, name)
        batch, rows, columns, _ = patches.shape
        zeros = nn.initializers.zeros
        class_token = self.param("embeddings.cls_token", zeros, (1, 1, self.width))
        positions = self.param("embeddings.position_embeddings", zeros, (1, self.grid**2 + 1, self.width))
        patches += resize_positions(positions[0, 1:].reshape(self.grid, self.grid, -1), rows, columns)
        class_tokens = jnp.tile(class_token + positions[:, :1], (batch, 1, 1))
        return jnp.concatenate([class_tokens, patches.reshape(batch, -1, self.width)], 1)

    @nn.nowrap
    def _block(self, x: Array, kept: int, dtype: DTypeLike, name: str) -> Array:
        """One block, whose output holds only the first `kept` tokens."""
        attention_scale = self.param(f"{name}.layer_scale1.lambda1", nn.initializers.ones, (self.width,))
        mlp_scale = self.param(f"{name}.layer_scale2.lambda1", nn.initializers.ones, (self.width,))

        normed = nn.LayerNorm(name=f"{name}.norm1")(x)
        query = linear(normed[:, :kept], self.width, dtype, f"{name}.attention.attention.query")
        key = linear(normed, self.width, dtype, f"{name}.attention.attention.key")
        value = linear(normed, self.width, dtype, f"{name}.attention.attention.value")
        attended = attend(query, key, value, self.heads, dtype)
        x = x[:, :kept] + attention_scale * linear(attended, self.width, dtype, f"{name}.attention.output.dense")

        normed = nn.LayerNorm(name=f"{name}.norm2")(x)
        hidden = gelu(linear(normed, self.mlp_ratio * self.width, dtype, f"{name}.mlp.fc1"))
        return x + mlp_scale * linear(hidden, self.width, dtype, f"{name}.mlp.fc2")
