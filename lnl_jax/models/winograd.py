"""Winograd's 3 by 3 convolution F(4, 3) (Lavin and Gray 2016), which takes a quarter of the usual multiplications.

Each 4 by 4 tile of the output comes from 36 products of matrices, one for each point of a transformed 6 by 6 tile.
The transforms of all tiles are written as one matrix, which is cheap only while the map is small.
"""

from functools import cache

import numpy as np
from jax import Array

TILE = 4
POINTS = 6  # along each axis of a transformed tile
SIDES = (4, 8)  # of the maps that this is faster for

# For the points 0, 1, -1, 2, -2 and infinity.
_OF_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_TO_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

# The same along both axes of one tile or kernel, whose pixels are in a row.
OF_TILE = np.kron(_OF_INPUT, _OF_INPUT).astype(np.float32)
OF_KERNEL = np.kron(_OF_TAPS, _OF_TAPS).astype(np.float32)
TO_TILE = np.kron(_TO_OUTPUT, _TO_OUTPUT).astype(np.float32)


@cache
def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """For a square map: the matrix from its pixels to every point of every tile, and the one that leads back."""
    tiles = side // TILE
    forth = np.zeros((POINTS, tiles, side + 2), np.float32)
    back = np.zeros((side, POINTS, tiles), np.float32)
    for tile in range(tiles):
        start = tile * TILE
        forth[:, tile, start : start + POINTS] = _OF_INPUT
        back[start : start + TILE, :, tile] = _TO_OUTPUT
    forth = forth[:, :, 1:-1]  # the padding is zero, so it adds nothing
    # Along both axes: a and b are points, t and u tiles, h and w pixels.
    forth = np.einsum("ath,buw->abtuhw", forth, forth)
    back = np.einsum("hat,wbu->hwabtu", back, back)
    return forth.reshape(-1, side * side), back.reshape(side * side, -1)


def convolve(x: Array, kernel: Array) -> Array:
    """Convolve square float32 maps [N, side, side, C] with a kernel [3, 3, C, D], at stride 1 and with padding 1."""
    images, side, _, channels = x.shape
    forth, back = _transforms(side)
    by_pixel = x.transpose(1, 2, 0, 3).reshape(side * side, -1)
    inputs = (forth @ by_pixel).reshape(POINTS**2, -1, channels)
    weights = (OF_KERNEL @ kernel.reshape(9, -1)).reshape(POINTS**2, channels, -1)
    products = (inputs @ weights).reshape(len(forth), -1)
    return (back @ products).reshape(side, side, images, -1).transpose(2, 0, 1, 3)
