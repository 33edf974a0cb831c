"""The contract between a method and the training loop.

A method is a record of pure functions, and knows nothing of models, files or devices. A recipe is a tuple of phases.
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

Tree = Any
Memory = dict[str, Any]
Sweep = Mapping[str, Any]  # the outputs on the whole training set, as [nets, N, ...]

EMBEDDING_SIZE = 128


@jax.tree_util.register_static
class ClassCount(int):
    """An integer that stays a Python value inside `jit`, because shapes depend on it."""


class Labels(NamedTuple):
    """All that a method is told of the training labels."""

    given: Array  # int[N]
    verified: Array  # bool[N]: a person has confirmed this label
    classes: int


class Stream(NamedTuple):
    """The rows that a step draws from one pool."""

    views: tuple[str, ...]  # each "plain", "weak" or "strong"
    share: float = 1.0  # of the batch size


@dataclass(frozen=True)
class Layout:
    """What a method's steps need. It decides the shapes, and so the trace."""

    streams: Mapping[str, Stream]
    nets: int = 1
    turns: bool = False  # one pass per net with its peers frozen, not one pass for all
    embedding: bool = False  # the model needs a projection head
    sweep: frozenset[str] = frozenset()  # the outputs on the whole training set that `plan` reads
    host_plan: bool = False  # `plan` needs values, not tracers, so it is not jitted


class Outputs(NamedTuple):
    logits: Array
    features: Array  # the backbone's
    representation: Array  # the most general description of a row: the input if it is a vector, else the features
    embedding: Array | None  # unit length
    stats: Tree  # the BatchNorm statistics after this pass


class Rows(NamedTuple):
    indices: Array
    label: Array
    verified: Array
    valid: Array  # False for filler, which must not reach the loss
    views: tuple[Array, ...]


class Context(NamedTuple):
    forward: Callable[..., Outputs]  # (params, slot, inputs, train=True)
    learners: tuple[tuple[int, Array], ...]  # (slot in params, net number) of each net being trained
    epoch: Array  # fractional
    classes: int


class Plan(NamedTuple):
    memory: Memory  # the entries that changed
    pools: dict[str, Array]  # bool[nets, N] for each stream
    length: Array  # int[nets]: how many rows of the first stream make an epoch
    alerts: Mapping[str, Array] = {}  # message -> whether to warn


class Aux(NamedTuple):
    stats: tuple[Tree, ...]  # the statistics to keep, for each learner
    memory: Memory  # the entries that changed
    metrics: dict[str, Array]


class Method(NamedTuple):
    """`plan` runs once an epoch, and `loss` once a step, on the whole batch whatever the number of devices."""

    layout: Layout
    plan: Callable[[Array, Memory, Sweep, Labels], Plan]
    loss: Callable[[Array, Tree, Memory, dict[str, Rows], Context], tuple[Array, Aux]]  # key, params, ...
    init: Callable[[Labels], Memory] = lambda labels: {}
    selections: Callable[[Memory], dict[str, Array]] = lambda memory: {}  # bool[nets, N], for reports


class Phase(NamedTuple):
    name: str
    method: Method
    epochs: int


Recipe = tuple[Phase, ...]


class Budget(NamedTuple):
    """What a recipe may spend."""

    epochs: int
    warmup: int
    from_scratch: bool = True  # the representation means nothing until warm-up has trained it


def revise(recipe: Recipe, start: int, stop: int, change: Callable[[Method], Method]) -> Recipe:
    """Apply `change` to the method of epochs `start` to `stop`, cutting phases where needed."""
    phases, first = [], 0
    for phase in recipe:
        last = first + phase.epochs
        low = min(max(start, first), last)
        high = min(max(stop, low), last)
        for epochs, changed in ((low - first, False), (high - low, True), (last - high, False)):
            if epochs:
                phases.append(Phase(phase.name, change(phase.method) if changed else phase.method, epochs))
        first = last
    return tuple(phases)


def subkey(key: Array, name: str) -> Array:
    """A key for one purpose, so that a new draw never disturbs the others."""
    return jax.random.fold_in(key, zlib.crc32(name.encode()) >> 1)


def masked_mean(values: Array, mask: Array) -> Array:
    """The mean over the rows in `mask`, and 0 if there are none."""
    mask = mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
    return jnp.where(mask, values, 0).sum(0) / jnp.maximum(mask.sum(), 1)
