"""Layers with PyTorch's conventions, which the papers and the pretrained weights assume."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from lnl_jax.parallel import AXIS

# PyTorch's default. It is smaller than Flax's, which under BatchNorm means a higher effective learning rate.
KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def batch_norm(x: Array, train: bool, name: str | None = None) -> Array:
    """Statistics span all devices, so training needs the loop's `pmap` around it."""
    return nn.BatchNorm(use_running_average=not train, momentum=0.9, epsilon=1e-5, axis_name=AXIS, name=name)(x)


def conv(x: Array, width: int, kernel: int, stride: int = 1, name: str | None = None) -> Array:
    """Padding is explicit, because SAME pads differently at stride 2."""
    return nn.Conv(
        width, (kernel, kernel), stride, padding=kernel // 2, use_bias=False, kernel_init=KERNEL_INIT, name=name
    )(x)


def dense(x: Array, width: int, name: str | None = None) -> Array:
    return nn.Dense(width, kernel_init=KERNEL_INIT, name=name)(x)


def standardize(images: Array) -> Array:
    """From 0-255 to ImageNet's channel means and deviations."""
    return (images / 255 - jnp.array([0.485, 0.456, 0.406])) / jnp.array([0.229, 0.224, 0.225])
