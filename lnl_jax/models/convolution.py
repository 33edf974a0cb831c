"""Convolutions, with our own forms where XLA's are slow on CPUs. All pad by half of the kernel."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, linear_call

# Output pixels whose patches stay in a CPU's cache.
PIXELS_AT_ONCE = 1024


def _native(x: Array, kernel: Array, stride: int) -> Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _patches(x: Array, size: int, stride: int, rows: range, columns: range) -> Array:
    """What the taps in `rows` and `columns` see at each output pixel, side by side."""
    padded = jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
    height, width = x.shape[1:3]
    taps = [padded[:, row : row + height : stride, left : left + width : stride] for row in rows for left in columns]
    return jnp.concatenate(taps, -1)


def _as_matmul(x: Array, kernel: Array, stride: int) -> Array:
    """One product that skips the taps which only ever see padding."""
    size, pad = len(kernel), len(kernel) // 2
    # From this tap on, the last output along an axis sees the map; the first output sees it until tap pad + side.
    rows, columns = (range(max(pad - (side - 1) // stride * stride, 0), min(pad + side, size)) for side in x.shape[1:3])
    used = kernel[rows.start : rows.stop, columns.start : columns.stop]
    return _patches(x, size, stride, rows, columns) @ used.reshape(-1, kernel.shape[-1])


def _kernel_gradient(shape: tuple[int, ...], stride: int, x: Array, cotangent: Array) -> Array:
    def by_xla(x: Array, cotangent: Array) -> Array:
        return jax.linear_transpose(lambda kernel: _native(x, kernel, stride), jnp.zeros(shape, x.dtype))(cotangent)[0]

    def in_chunks(x: Array, cotangent: Array) -> Array:
        """XLA transposes both maps whole, which takes a CPU longer than the products do."""
        most = max(1, PIXELS_AT_ONCE // (cotangent.shape[1] * cotangent.shape[2]))
        images = max(count for count in range(1, most + 1) if len(x) % count == 0)

        def add(total: Array, chunk: list[Array]) -> tuple[Array, None]:
            patches = _patches(chunk[0], shape[0], stride, range(shape[0]), range(shape[0]))
            return total + chunk[1].reshape(-1, shape[-1]).T @ patches.reshape(-1, patches.shape[-1]), None

        chunks = [each.reshape(-1, images, *each.shape[1:]) for each in (x, cotangent)]
        return (
            jax.lax.scan(add, jnp.zeros((shape[-1], shape[0] ** 2 * shape[2])), chunks)[0]
            .T.reshape(shape)
            .astype(x.dtype)
        )

    return jax.lax.platform_dependent(x, cotangent, cpu=in_chunks, default=by_xla)


_convolve = jax.custom_jvp(_native, nondiff_argnums=(2,))


@partial(_convolve.defjvp, symbolic_zeros=True)
def _convolve_jvp(stride: int, primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    # A custom VJP would be shorter, but it forbids the forward mode that L2B needs.
    (x, kernel), (by_x, by_kernel), parts = primals, tangents, []
    if not isinstance(by_x, SymbolicZero):
        parts.append(_native(by_x, kernel, stride))
    if not isinstance(by_kernel, SymbolicZero):
        transposed = partial(_kernel_gradient, kernel.shape, stride)
        parts.append(linear_call(partial(_native, stride=stride), transposed, x, by_kernel))
    return _native(x, kernel, stride), sum(parts[1:], parts[0])


def convolve(x: Array, kernel: Array, strides: Sequence[int], *_: Any, **__: Any) -> Array:
    """Takes the place of `lax.conv_general_dilated` in `flax.linen.Conv`."""
    # XLA's convolution is tens of times slower on the tiny maps that an ImageNet ResNet makes of CIFAR.
    tiny = max(x.shape[1:3]) <= 2 * strides[0]
    return (_as_matmul if tiny or len(kernel) == 1 else _convolve)(x, kernel, strides[0])
