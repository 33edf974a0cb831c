"""HamBR's geometry: class banks, prototypes, the kNN energy and virtual outliers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax import langevin, selection, sphere
from lnl_jax.base import subkey
from lnl_jax.bounds import Count, NonNegative, Positive
from lnl_jax.losses import MASKED


class Bank(NamedTuple):
    keys: Array  # [C, S, d] unit embeddings
    weights: Array  # [C, S] clean probabilities, 0 for an empty slot


@dataclass(frozen=True)
class SamplerConfig:
    kind: Literal["langevin", "midpoint", "uniform"] = "langevin"  # the last two are controls
    chains: Count | None = None  # M; by default 64, or 256 from 80 classes
    rounds: Count = 5  # R
    steps_per_round: Count = 3  # L
    step_size: Positive = 0.03  # ε
    friction: NonNegative = 0.95  # γ
    temperature: NonNegative | None = None  # by default 1/(d-1); the paper prints 1
    force: Literal["descend", "ascend"] = "descend"  # as printed, towards the classes; or towards the ridge
    noise: Literal["step", "round"] = "step"  # how often ξ is drawn
    neighbours: Count = 200  # K
    energy_temperature: Positive = 0.1  # τ of Eq. 3
    shortlist: Count | None = 8  # see `knn_energy`

    def chain_count(self, classes: int) -> int:
        return self.chains or (256 if classes >= 80 else 64)


def bank_slots(key: Array, labels: Array, members: Array, size: int) -> Array:
    """A slot in its class's bank for up to `size` random members of each class; `size` for every other row."""
    rank = selection.rank_in_class(jax.random.uniform(key, labels.shape) + ~members, labels)
    return jnp.where(members, jnp.minimum(rank, size), size)


def class_bank(embeddings: Array, labels: Array, weights: Array, slots: Array, *, classes: int, size: int) -> Bank:
    """Lay rows out by class, in the slots from `bank_slots`."""
    chex.assert_equal_shape_prefix([embeddings, labels, weights, slots], 1)
    return Bank(
        jnp.zeros((classes, size, embeddings.shape[1])).at[labels, slots].set(embeddings, mode="drop"),
        jnp.zeros((classes, size)).at[labels, slots].set(weights, mode="drop"),
    )


def filled(bank: Bank) -> Array:
    """bool[C]: the classes that have an entry."""
    return jnp.any(bank.weights > 0, 1)


def prototypes(bank: Bank) -> Array:
    """The weighted mean direction of each class, [C, d]; zero for an empty class."""
    return sphere.normalize(jnp.einsum("cs,csd->cd", bank.weights, bank.keys))


def _among_largest(values: Array, count: int) -> Array:
    """Marks each row's `count` largest values, and their ties. Finding the cut bit by bit beats sorting."""
    bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
    ordered = jnp.where(values < 0, ~bits, bits | jnp.uint32(1 << 31))

    def refine(place: Array, cut: Array) -> Array:
        higher = cut | (jnp.uint32(1 << 31) >> place.astype(jnp.uint32))
        return jnp.where(jnp.sum(ordered >= higher, 1, jnp.float32, keepdims=True) >= count, higher, cut)

    return ordered >= jax.lax.fori_loop(0, 32, refine, jnp.zeros((len(values), 1), jnp.uint32))


def knn_energy(
    point: Array, bank: Bank, *, neighbours: int = 200, temperature: float = 0.1, shortlist: int | None = None
) -> Array:
    """U(z): the least, over classes, of the free energy of the nearest entries (Eq. 2-4).

    Finding neighbours in every class dominates the cost. With `shortlist`, only that many classes are searched:
    those of least energy over all their entries, which is a lower bound on their kNN energy.
    """
    similarity, weights = bank.keys @ point / temperature, bank.weights
    classes, size = weights.shape
    if neighbours < size and shortlist is not None and shortlist < classes:
        held = jax.lax.stop_gradient(similarity)
        _, likely = jax.lax.top_k(jnp.sum(weights * jnp.exp(held - held.max()), 1), shortlist)
        similarity, weights = similarity[likely], weights[likely]
    similarity = jnp.where(weights > 0, similarity, MASKED)
    if neighbours < size:
        similarity = jnp.where(_among_largest(jax.lax.stop_gradient(similarity), neighbours), similarity, MASKED)
    return -temperature * jax.nn.logsumexp(similarity + jnp.log(jnp.maximum(weights, 1e-12)), 1).max()


def midpoints(key: Array, centres: Array, usable: Array, count: int) -> Array:
    """`count` unit vectors, each halfway between the prototypes of two different usable classes."""
    pair_key, nudge_key = jax.random.split(key)
    _, pairs = jax.lax.top_k(jax.random.uniform(pair_key, (count, len(centres))) + usable, 2)
    # Opposite prototypes sum to zero; the nudge then picks a direction.
    return sphere.normalize(centres[pairs].sum(1) + 1e-6 * jax.random.normal(nudge_key, (count, centres.shape[1])))


def outlier_paths(key: Array, bank: Bank, config: SamplerConfig = SamplerConfig()) -> Array:
    """The positions of every chain, [M, steps + 1, d]. The controls have a single position."""
    classes, _, dimensions = bank.keys.shape
    count = config.chain_count(classes)
    if config.kind == "uniform":
        return sphere.normalize(jax.random.normal(key, (count, 1, dimensions)))
    starts = midpoints(subkey(key, "starts"), prototypes(bank), filled(bank), count)
    if config.kind == "midpoint":
        return starts[:, None]

    def energy(point: Array) -> Array:
        sign = 1 if config.force == "descend" else -1
        return sign * knn_energy(
            point, bank, neighbours=config.neighbours, temperature=config.energy_temperature, shortlist=config.shortlist
        )

    return langevin.chains(
        subkey(key, "chains"),
        energy,
        starts,
        steps=config.rounds * config.steps_per_round,
        step_size=config.step_size,
        friction=config.friction,
        temperature=config.temperature,
        noise_every=config.steps_per_round if config.noise == "round" else 1,
    ).position


def virtual_outliers(key: Array, bank: Bank, config: SamplerConfig = SamplerConfig()) -> Array:
    """The end point of every chain, [M, d] (Algorithm 1)."""
    return jax.lax.stop_gradient(outlier_paths(key, bank, config)[:, -1])
