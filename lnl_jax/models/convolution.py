"""Convolutions, with our own forms where XLA's are slow on CPUs. All pad by half of the kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.models import winograd, winograd_tiles
from lnl_jax.models.chunks import in_chunks
from lnl_jax.runtime import hardware

# Output pixels whose patches stay in a CPU's cache.
PIXELS_AT_ONCE = 1024

_is_native = ContextVar("is_native", default=False)


@contextmanager
def native() -> Iterator[None]:
    """Inside this context, networks are traced as they are for an accelerator, even on a CPU."""
    token = _is_native.set(True)
    try:
        yield
    finally:
        _is_native.reset(token)


def needs_workarounds() -> bool:
    """Whether XLA's own convolutions and pooling would be slow. An accelerator's library picks its own algorithms."""
    return hardware.on_cpu() and not _is_native.get()


def _native(x: Array, kernel: Array, stride: int) -> Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _patches(x: Array, size: int, stride: int) -> Array:
    """What a kernel's taps see at each output pixel, side by side."""
    padded = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    height, width = x.shape[1:3]
    corners = product(range(size), repeat=2)
    taps = [padded[:, top : top + height : stride, left : left + width : stride] for top, left in corners]
    return jnp.concatenate(taps, -1)


def _window(centre: int, reach: int, side: int) -> tuple[slice, slice]:
    """Along one axis: the pixels that a kernel at `centre` covers, and the taps that meet them."""
    first, stop = max(centre - reach, 0), min(centre + reach + 1, side)
    return slice(first, stop), slice(first - centre + reach, stop - centre + reach)


def _by_pixel(x: Array, kernel: Array, stride: int) -> Array:
    """One product for each output pixel, without the taps that see only padding there."""
    reach = len(kernel) // 2
    down, across = ([_window(centre, reach, side) for centre in range(0, side, stride)] for side in x.shape[1:3])
    pixels = [
        x[:, rows, columns].reshape(len(x), -1) @ kernel[row_taps, column_taps].reshape(-1, kernel.shape[-1])
        for rows, row_taps in down
        for columns, column_taps in across
    ]
    return jnp.stack(pixels, 1).reshape(len(x), len(down), len(across), -1)


def _kernel_gradient(shape: tuple[int, ...], stride: int, x: Array, cotangent: Array) -> Array:
    """In chunks, since XLA transposes both maps whole, which takes a CPU longer than the products do."""
    images = PIXELS_AT_ONCE // (cotangent.shape[1] * cotangent.shape[2])

    def add(total: Array, chunk: list[Array]) -> tuple[Array, None]:
        patches = _patches(chunk[0], shape[0], stride)
        return total + chunk[1].reshape(-1, shape[-1]).T @ patches.reshape(-1, patches.shape[-1]), None

    chunks = [in_chunks(each, images) for each in (x, cotangent)]
    total, _ = jax.lax.scan(add, jnp.zeros((shape[-1], shape[0] ** 2 * shape[2])), chunks)
    return total.T.reshape(shape).astype(x.dtype)


def _gradients(stride: int, inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    (by_x,) = jax.linear_transpose(partial(_native, kernel=kernel, stride=stride), x)(cotangent)
    return by_x, _kernel_gradient(kernel.shape, stride, x, cotangent)


_convolve = jax.custom_vjp(_native, nondiff_argnums=(2,))
_convolve.defvjp(lambda x, kernel, stride: (_convolve(x, kernel, stride), (x, kernel)), _gradients)


def _suits_winograd(x: Array, kernel: Array, stride: int) -> bool:
    """In bfloat16 it would round the transforms too coarsely."""
    height, width = x.shape[1:3]
    return len(kernel) == 3 and stride == 1 and height == width and x.dtype == jnp.float32


def convolve(x: Array, kernel: Array, strides: Sequence[int], *_: Any, **__: Any) -> Array:
    """Takes the place of `lax.conv_general_dilated` in `flax.linen.Conv`."""
    stride = strides[0]
    if not needs_workarounds():
        return _native(x, kernel, stride)
    if len(kernel) == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if _suits_winograd(x, kernel, stride):
        side, channels = x.shape[1], min(kernel.shape[2:])
        if side in winograd.SIDES:
            return winograd.convolve(x, kernel)
        if side in winograd_tiles.SIDES and channels >= winograd_tiles.FEWEST_CHANNELS:
            return winograd_tiles.convolve(x, kernel)
    # XLA's convolution is tens of times slower on the tiny maps that an ImageNet ResNet makes of CIFAR.
    is_tiny = max(x.shape[1:3]) <= 2 * stride
    return (_by_pixel if is_tiny else _convolve)(x, kernel, stride)
