"""Linear layers for the small networks that some methods bring along."""

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Tree, subkey


def dense_layers(key: Array, **shapes: tuple[int, int]) -> Tree:
    """A layer for each name and (inputs, outputs), with Glorot's initial weights."""
    draw = jax.nn.initializers.glorot_uniform()
    return {
        name: {"kernel": draw(subkey(key, name), shape), "bias": jnp.zeros(shape[1])} for name, shape in shapes.items()
    }


def dense(layer: Tree, inputs: Array) -> Array:
    return inputs @ layer["kernel"] + layer["bias"]
