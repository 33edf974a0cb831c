"""Layers with PyTorch's conventions, which the papers and the pretrained weights assume.

Each computes in the type of its input, while parameters and statistics stay in float32.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.models.convolution import convolve, needs_workarounds
from lnl_jax.runtime.parallel import AXIS, is_mapped, own_share

# PyTorch's default. It is smaller than Flax's, which under BatchNorm means a higher effective learning rate.
KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
BATCH_NORM_EPSILON = 1e-5


def batch_norm(x: Array, train: bool, name: str | None = None) -> Array:
    """Inside the loop, statistics span all devices."""
    axis = AXIS if is_mapped() else None
    layer = nn.BatchNorm(not train, momentum=0.9, epsilon=BATCH_NORM_EPSILON, dtype=x.dtype, axis_name=axis, name=name)
    return layer(x)


def conv(x: Array, width: int, kernel: int, stride: int = 1, name: str | None = None) -> Array:
    """Padding is explicit, because SAME pads differently at stride 2."""
    return nn.Conv(
        width,
        (kernel, kernel),
        stride,
        padding=kernel // 2,
        use_bias=False,
        kernel_init=KERNEL_INIT,
        conv_general_dilated=convolve,
        dtype=x.dtype,
        name=name,
    )(x)


def max_pool(x: Array) -> Array:
    """Over 2 by 2 cells. The gradient of `nn.max_pool` takes a tenth of a small network's step on a CPU."""
    if not needs_workarounds():
        return nn.max_pool(x, (2, 2), (2, 2))
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    cells = x[:, : 2 * rows, : 2 * columns].reshape(len(x), rows, 2, columns, 2, x.shape[3])
    by_row = jnp.maximum(*jnp.unstack(cells, axis=2))
    return jnp.maximum(*jnp.unstack(by_row, axis=3))


def overlapping_max_pool(x: Array) -> Array:
    """ResNet's pooling: over 3 by 3 cells, 2 apart. With `nn.max_pool` it takes a fifth of a step on a CPU."""
    if not needs_workarounds():
        return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    for axis in (1, 2):
        side = x.shape[axis]
        padding = [(1, 1) if each == axis else (0, 0) for each in range(x.ndim)]
        padded = jnp.pad(x, padding, constant_values=-jnp.inf)
        before, centre, after = (jax.lax.slice_in_dim(padded, start, start + side, 2, axis) for start in range(3))
        x = jnp.maximum(jnp.maximum(before, centre), after)
    return x


def dense(x: Array, width: int, name: str | None = None) -> Array:
    return nn.Dense(width, kernel_init=KERNEL_INIT, dtype=x.dtype, name=name)(x)


def dropout(key: Array, x: Array, rate: float) -> Array:
    """The mask is drawn for the whole batch, so that it does not depend on the number of devices."""
    devices = jax.lax.axis_size(AXIS) if is_mapped() else 1
    dropped = jax.random.bernoulli(key, rate, (len(x) * devices, *x.shape[1:]))
    return jnp.where(own_share(dropped) if is_mapped() else dropped, 0, x / (1 - rate))


def standardize(images: Array) -> Array:
    """From 0-255 to ImageNet's channel means and deviations."""
    mean, deviation = 255 * jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return ((images - mean) / deviation).astype(images.dtype)
