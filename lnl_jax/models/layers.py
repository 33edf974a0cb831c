"""Layers with PyTorch's conventions, which the papers and the pretrained weights assume."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from lnl_jax.parallel import AXIS

# PyTorch's default. It is smaller than Flax's, which under BatchNorm means a higher effective learning rate.
KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def batch_norm(x: Array, train: bool, name: str | None = None) -> Array:
    """Statistics span all devices, so training needs the loop's `pmap` around it."""
    return nn.BatchNorm(use_running_average=not train, momentum=0.9, epsilon=1e-5, axis_name=AXIS, name=name)(x)


def conv_as_matmul(x: Array, kernel: Array, strides: Sequence[int], *_: Any, **__: Any) -> Array:
    """A convolution padded by half its kernel, as one product that skips the taps which only ever see padding."""
    size, pad, stride = len(kernel), len(kernel) // 2, strides[0]
    padded = jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    height, width = x.shape[1:3]
    # From this tap on, the last output along an axis sees the map; the first output sees it until tap pad + side.
    rows, columns = (range(max(pad - (side - 1) // stride * stride, 0), min(pad + side, size)) for side in x.shape[1:3])
    patches = [
        padded[:, row : row + height : stride, column : column + width : stride] for row in rows for column in columns
    ]
    used = kernel[rows.start : rows.stop, columns.start : columns.stop]
    return jnp.concatenate(patches, -1) @ used.reshape(-1, kernel.shape[-1])


def conv(x: Array, width: int, kernel: int, stride: int = 1, name: str | None = None) -> Array:
    """Padding is explicit, because SAME pads differently at stride 2."""
    # On CPUs, XLA's convolution is tens of times slower on the tiny maps that an ImageNet ResNet makes of CIFAR.
    tiny = max(x.shape[1:3]) <= 2 * stride
    return nn.Conv(
        width,
        (kernel, kernel),
        stride,
        padding=kernel // 2,
        use_bias=False,
        kernel_init=KERNEL_INIT,
        conv_general_dilated=conv_as_matmul if tiny else None,
        name=name,
    )(x)


def dense(x: Array, width: int, name: str | None = None) -> Array:
    return nn.Dense(width, kernel_init=KERNEL_INIT, name=name)(x)


def standardize(images: Array) -> Array:
    """From 0-255 to ImageNet's channel means and deviations."""
    return (images / 255 - jnp.array([0.485, 0.456, 0.406])) / jnp.array([0.229, 0.224, 0.225])
