"""SigLIP (Zhai et al. 2023): two transformers that put images and short texts into one space.

Layers carry the names of Hugging Face's `SiglipModel`, so that its weights load by name.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from lnl_jax.models.transformer import FINETUNING_RATE, attend, embed_patches, linear, resize_positions


class _Tower(nn.Module):
    """What the two transformers share. The defaults are those of the base model."""

    width: int = 768
    depth: int = 12
    heads: int = 12
    mlp_width: int = 3072

    @nn.nowrap
    def _mlp(self, x: Array, dtype: DTypeLike, name: str) -> Array:
        hidden = nn.gelu(linear(x, self.mlp_width, dtype, f"{name}.fc1"), approximate=True)
        return linear(hidden, self.width, dtype, f"{name}.fc2")

    @nn.nowrap
    def _blocks(self, x: Array, dtype: DTypeLike, tower: str) -> Array:
        for layer in range(self.depth):
            name = f"{tower}.encoder.layers.{layer}"
            normed = nn.LayerNorm(name=f"{name}.layer_norm1")(x)
            query = linear(normed, self.width, dtype, f"{name}.self_attn.q_proj")
            key = linear(normed, self.width, dtype, f"{name}.self_attn.k_proj")
            value = linear(normed, self.width, dtype, f"{name}.self_attn.v_proj")
            attended = attend(query, key, value, self.heads, dtype)
            x += linear(attended, self.width, dtype, f"{name}.self_attn.out_proj")
            x += self._mlp(nn.LayerNorm(name=f"{name}.layer_norm2")(x), dtype, f"{name}.mlp")
        return x


class SiglipVision(_Tower):
    """The transformer for images."""

    patch: int = 16  # pixels along a side of a patch
    grid: int = 14  # patches along a side of the stored position embeddings
    finetuning_rate: ClassVar[float] = FINETUNING_RATE

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        """The embeddings, float32[B, width], of images [B, H, W, 3] from 0 to 255. Products are in their type."""
        dtype = images.dtype
        centred = images.astype(jnp.float32) / 127.5 - 1
        patches = embed_patches(centred, self.patch, self.width, dtype, "vision_model.embeddings.patch_embedding")
        batch, rows, columns, _ = patches.shape
        positions = nn.Embed(self.grid**2, self.width, name="vision_model.embeddings.position_embedding").embedding
        patches += resize_positions(positions.reshape(self.grid, self.grid, -1), rows, columns)
        x = self._blocks(patches.reshape(batch, -1, self.width), dtype, "vision_model")
        x = nn.LayerNorm(name="vision_model.post_layernorm")(x)
        return self._pool(x, dtype, "vision_model.head")

    @nn.nowrap
    def _pool(self, x: Array, dtype: DTypeLike, name: str) -> Array:
        """One learned query, the probe, attends to all patches."""
        zeros = nn.initializers.zeros
        probe = self.param(f"{name}.probe", zeros, (1, 1, self.width))
        # PyTorch keeps the projections of query, key and value in one matrix.
        weights = self.param(f"{name}.attention.in_proj_weight", zeros, (3 * self.width, self.width))
        biases = self.param(f"{name}.attention.in_proj_bias", zeros, (3 * self.width,))
        inputs = (jnp.tile(probe, (x.shape[0], 1, 1)), x, x)
        query, key, value = (
            tokens @ weight.T + bias
            for tokens, weight, bias in zip(inputs, jnp.split(weights, 3), jnp.split(biases, 3), strict=True)
        )
        attended = attend(query, key, value, self.heads, dtype)
        pooled = linear(attended[:, 0], self.width, dtype, f"{name}.attention.out_proj")
        return pooled + self._mlp(nn.LayerNorm(name=f"{name}.layernorm")(pooled), dtype, f"{name}.mlp")


class SiglipText(_Tower):
    """The transformer for texts."""

    vocabulary: int = 32_000
    positions: int = 64  # it was trained on texts padded to this many tokens, and needs them so
    output_width: int = 768
    precision: str = "float32"  # of the matrix products

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        """The embeddings, float32[B, output_width], of the texts int[B, positions]."""
        x = nn.Embed(self.vocabulary, self.width, name="text_model.embeddings.token_embedding")(tokens)
        x += nn.Embed(self.positions, self.width, name="text_model.embeddings.position_embedding").embedding
        x = self._blocks(x, self.precision, "text_model")
        last_token = nn.LayerNorm(name="text_model.final_layer_norm")(x[:, -1])
        return linear(last_token, self.output_width, self.precision, "text_model.head")
