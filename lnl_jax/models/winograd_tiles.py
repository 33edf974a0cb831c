"""Winograd's convolution for maps that are too large for one matrix to transform them whole.

The maps are cut into tiles, a few images at a time, so that the transformed tiles stay in a CPU's cache.
"""

from itertools import product

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.models.chunks import in_chunks
from lnl_jax.models.winograd import OF_KERNEL, OF_TILE, POINTS, TILE, TO_TILE

SIDES = range(12, 65, TILE)  # of the maps that this is faster for
FEWEST_CHANNELS = 64  # with fewer, the transforms cost more than they save
PIXELS_AT_ONCE = 2048


def _transformed_tiles(x: Array) -> Array:
    """From maps [N, side, side, C] to [36, tiles, C]."""
    side, channels = x.shape[2:]
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    corners = product(range(POINTS), repeat=2)
    tiles = jnp.stack([padded[:, top : top + side : TILE, left : left + side : TILE] for top, left in corners])
    return jnp.matmul(OF_TILE, tiles.reshape(POINTS**2, -1)).reshape(POINTS**2, -1, channels)


def _forward(x: Array, kernel: Array) -> Array:
    images, side, _, channels = x.shape
    weights = (OF_KERNEL @ kernel.reshape(9, -1)).reshape(POINTS**2, channels, -1)

    def of_chunk(chunk: Array) -> Array:
        products = _transformed_tiles(chunk) @ weights
        pixels = jnp.matmul(TO_TILE, products.reshape(POINTS**2, -1))
        by_tile = pixels.reshape(TILE, TILE, len(chunk), side // TILE, side // TILE, -1)
        return by_tile.transpose(2, 3, 0, 4, 1, 5)

    return jax.lax.map(of_chunk, in_chunks(x, PIXELS_AT_ONCE // side**2)).reshape(images, side, side, -1)


def _kernel_gradient(x: Array, cotangent: Array) -> Array:
    side, channels = x.shape[2:]
    width = cotangent.shape[-1]

    def add(total: Array, chunks: list[Array]) -> tuple[Array, None]:
        by_tile = chunks[1].reshape(-1, side // TILE, TILE, side // TILE, TILE, width)
        pixels = by_tile.transpose(2, 4, 0, 1, 3, 5).reshape(TILE**2, -1)
        of_products = (TO_TILE.T @ pixels).reshape(POINTS**2, -1, width)
        return total + jnp.einsum("ptc,ptd->pcd", _transformed_tiles(chunks[0]), of_products), None

    chunks = [in_chunks(each, PIXELS_AT_ONCE // side**2) for each in (x, cotangent)]
    of_weights, _ = jax.lax.scan(add, jnp.zeros((POINTS**2, channels, width)), chunks)
    return jnp.matmul(OF_KERNEL.T, of_weights.reshape(POINTS**2, -1)).reshape(3, 3, channels, width)


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """Convolve square float32 maps [N, side, side, C] with a kernel [3, 3, C, D], at stride 1 and with padding 1."""
    return _forward(x, kernel)


def _gradients(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    # JAX's own gradient would keep every transformed tile, and add the overlapping tiles back one point at a time.
    x, kernel = inputs
    turned_round = kernel[::-1, ::-1].swapaxes(2, 3)
    return convolve(cotangent, turned_round), _kernel_gradient(x, cotangent)


convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), _gradients)
