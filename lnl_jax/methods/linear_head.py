"""A linear layer for `Layout.own`."""

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Tree


def linear(key: Array, inputs: int, outputs: int) -> Tree:
    """Parameters drawn like those of the model's own head."""
    kernel = jax.random.uniform(key, (inputs, outputs), minval=-1) / inputs**0.5
    return {"kernel": kernel, "bias": jnp.zeros(outputs)}


def apply_linear(layer: Tree, x: Array) -> Array:
    return x @ layer["kernel"] + layer["bias"]
