"""CleanNet (Lee et al. 2018): learn from people's checks whether a row fits its label, and weight rows by that."""

from dataclasses import dataclass, replace
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array

from lnl_jax.base import (
    Budget,
    Context,
    Count,
    Labels,
    Memory,
    NonNegative,
    Phase,
    Plan,
    Positive,
    Recipe,
    Rows,
    Share,
    Survey,
    Tree,
    masked_mean,
    subkey,
)
from lnl_jax.errors import require
from lnl_jax.functional import losses, selection, sphere
from lnl_jax.methods.parts.linear import apply_linear, glorot_layers
from lnl_jax.methods.parts.row_memory import clean_rows
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import WEAK_VIEW, all_rows, on_weak_view

PAIRS_PER_STEP = 32  # checked pairs in each of the encoders' steps, and as many unchecked ones
K_MEANS_STEPS = 10
ROWS_PER_REFERENCE = 40  # the most rows that k-means sees for each centre


@dataclass(frozen=True)
class CleanNetConfig:
    """The options of CleanNet.

    Attributes:
        references: K, the number of k-means centres that describe each class.
        width: The width of the encoders.
        steps: How many steps train the encoders.
        learning_rate: That of those steps.
        margin: ρ. A row counts as clean if its cosine to its label is at least this.
        negative_weight: ω, the weight of a pair of a row and a class that do not match.
        reconstruction_weight: β.
        unchecked_weight: γ, the weight of a pair that no person has checked.
        other_classes: Whether a confirmed label also rules out the batch's other classes.
        weighting: "soft" weights a row by its cosine, and "hard" by whether that reaches the margin.
    """

    references: Count = 32
    width: Count = 256
    steps: Count = 500
    learning_rate: Positive = 1e-3
    margin: Share = 0.1
    negative_weight: NonNegative = 5.0
    reconstruction_weight: NonNegative = 0.1
    unchecked_weight: NonNegative = 0.1
    other_classes: bool = True
    weighting: Literal["soft", "hard"] = "soft"


def class_references(features: Array, valid: Array, count: int) -> Array:
    """Describe one class by the centres that k-means finds.

    Args:
        features: The class's rows, [S, D], with the valid ones first.
        valid: bool[S].
        count: K. A class with fewer rows repeats some.

    Returns:
        The centres, [K, D].
    """

    def improve(_: Array, centres: Array) -> Array:
        nearest = jnp.argmin(jnp.sum(centres**2, 1) - 2 * features @ centres.T, 1)
        members = jax.nn.one_hot(nearest, count).T * valid
        sizes = members.sum(1, keepdims=True)
        return jnp.where(sizes > 0, members @ features / jnp.maximum(sizes, 1), centres)

    first_rows = features[jnp.arange(count) % jnp.maximum(valid.sum(), 1)]
    return jax.lax.fori_loop(0, K_MEANS_STEPS, improve, first_rows)


def encoders(key: Array, features: int, width: int) -> Tree:
    """Returns fresh layers for both encoders: an autoencoder for rows, and attention over a class's references."""
    code = max(1, width // 2)
    for_rows = {
        "query": (features, width),
        "code": (width, code),
        "decode": (code, width),
        "restore": (width, features),
    }
    for_classes = {
        "wide": (features, 2 * width),
        "hidden": (2 * width, width),
        "attend": (width, width),
        "context": (width, 1),
        "summary": (width, code),
    }
    return glorot_layers(key, **for_rows, **for_classes)


def _through(layers: Tree, inputs: Array, *names: str) -> Array:
    for name in names:
        inputs = jnp.tanh(apply_linear(layers[name], inputs))
    return inputs


def class_codes(layers: Tree, references: Array) -> Array:
    """Returns a unit code for each class, [..., width // 2], by attention over its references, [..., K, D]."""
    hidden = _through(layers, references, "wide", "hidden")
    attention = jax.nn.softmax(apply_linear(layers["context"], _through(layers, hidden, "attend")), -2)
    return sphere.normalize(_through(layers, jnp.sum(attention * hidden, -2), "summary"))


def matching_loss(cosine: Array, right: Array, checked: Array, config: CleanNetConfig = CleanNetConfig()) -> Array:
    """The loss of pairs of a row and a class: 1 - cosine if they match, and ω·max(0, cosine - ρ) if not.

    Args:
        cosine: Between the row's code and the class's, [P].
        right: Whether a person found that they match, bool[P].
        checked: Whether a person looked, bool[P]. An unchecked pair counts as a match if it already reaches ρ.
        config: The weights and ρ.

    Returns:
        Each pair's loss, [P].
    """
    is_match = jnp.where(checked, right, cosine >= config.margin)
    pair_losses = jnp.where(is_match, 1 - cosine, config.negative_weight * jax.nn.relu(cosine - config.margin))
    return jnp.where(checked, 1, config.unchecked_weight) * pair_losses


def encoder_loss(
    layers: Tree,
    queries: Array,
    references: Array,
    classes: Array,
    right: Array,
    checked: Array,
    config: CleanNetConfig,
) -> Array:
    """The encoders' whole loss on pairs of a row and a class.

    Args:
        layers: From `encoders`.
        queries: The rows' features, [P, D].
        references: Every class's, [C, K, D].
        classes: The class of each pair, int[P].
        right: As for `matching_loss`.
        checked: As for `matching_loss`.
        config: The weights and ρ.

    Returns:
        Each pair's loss, [P].
    """
    most_classes = min(len(references), len(classes))
    batch_classes, own_column = jnp.unique(classes, return_inverse=True, size=most_classes, fill_value=-1)
    codes = _through(layers, queries, "query", "code")
    cosines = sphere.normalize(codes) @ class_codes(layers, references[batch_classes]).T

    pair_losses = matching_loss(cosines[jnp.arange(len(classes)), own_column], right, checked, config)
    if config.other_classes:
        is_ruled_out = (batch_classes >= 0) & (batch_classes != classes[:, None]) & (right & checked)[:, None]
        excess = jax.nn.relu(cosines - config.margin)
        pair_losses += config.negative_weight * jax.vmap(masked_mean)(excess, is_ruled_out)

    rebuilt = _through(layers, codes, "decode", "restore")
    return pair_losses + config.reconstruction_weight * jnp.sum((rebuilt - queries) ** 2, 1)


def _refuted(labels: Labels) -> Array:
    return jnp.full_like(labels.given, -1) if labels.refuted is None else labels.refuted


def _draw_pairs(key: Array, is_checked: Array, is_unchecked: Array, steps: int) -> Array:
    """The pairs of every step, int[steps, 2 * PAIRS_PER_STEP]: checked ones, and then as many unchecked ones."""

    def draw(name: str, pool: Array) -> Array:
        return jax.random.choice(subkey(key, name), len(pool), (steps, PAIRS_PER_STEP), p=pool / pool.sum())

    second_pool = jnp.where(is_unchecked.any(), is_unchecked, is_checked)
    return jnp.concatenate([draw("checked", is_checked), draw("unchecked", second_pool)], 1)


def _train_encoders(key: Array, features: Array, references: Array, labels: Labels, config: CleanNetConfig) -> Tree:
    row_count = len(features)
    refuted = _refuted(labels)
    # Pair i is row i with its label, and pair N + i is row i with the class ruled out for it.
    pair_classes = jnp.concatenate([labels.given, refuted])
    is_checked = jnp.concatenate([labels.verified, refuted >= 0])
    is_unchecked = jnp.pad(~labels.verified & (refuted != labels.given), (0, row_count))
    optimizer = optax.adam(optax.cosine_decay_schedule(config.learning_rate, config.steps))

    def objective(layers: Tree, pairs: Array) -> Array:
        queries = features[pairs % row_count]
        is_right = pairs < row_count
        return encoder_loss(
            layers, queries, references, pair_classes[pairs], is_right, is_checked[pairs], config
        ).mean()

    def step(carry: tuple[Tree, Tree], pairs: Array) -> tuple[tuple[Tree, Tree], None]:
        layers, optimizer_state = carry
        updates, optimizer_state = optimizer.update(jax.grad(objective)(layers, pairs), optimizer_state)
        return (optax.apply_updates(layers, updates), optimizer_state), None

    layers = encoders(subkey(key, "encoders"), features.shape[1], config.width)
    pairs_by_step = _draw_pairs(key, is_checked, is_unchecked, config.steps)
    (layers, _), _ = jax.lax.scan(step, (layers, optimizer.init(layers)), pairs_by_step)
    return layers


def _cosines_to_labels(key: Array, features: Array, labels: Labels, config: CleanNetConfig) -> Array:
    """Train the encoders, and return each row's cosine to its label, [N]."""
    features = sphere.normalize(features - features.mean(0))
    sample_size = ROWS_PER_REFERENCE * config.references
    samples = selection.class_samples(subkey(key, "samples"), labels.given, labels.classes, sample_size)
    references = jax.lax.map(lambda rows: class_references(features[rows], rows >= 0, config.references), samples)

    layers = _train_encoders(key, features, references, labels, config)
    row_codes = sphere.normalize(_through(layers, features, "query", "code"))
    return jnp.sum(row_codes * class_codes(layers, references)[labels.given], 1)


def cleannet(budget: Budget, config: CleanNetConfig = CleanNetConfig()) -> Recipe:
    """Returns the recipe of CleanNet.

    The encoders train once, on the frozen representation at the end of warm-up. The classifier then goes on with
    weighted rows.

    Departures from the official code, which stops at the cosines:

    - It takes 60,000 steps of SGD with weight decay, where this takes a few hundred of Adam.
    - It reads ln(1 + features), not centred unit ones, and seeds k-means by k-means++.
    - It has no `other_classes`, without which a list of confirmations alone would make every row fit every class.
    """

    def init(labels: Labels) -> Memory:
        require(
            labels.verified.any() or (_refuted(labels) >= 0).any(),
            "cleannet learns from rows that a person has checked, and there are none; give some with --verified",
        )
        return {"weights": jnp.ones(len(labels.given)), "clean": jnp.ones((1, len(labels.given)), bool)}

    def weigh_rows(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        cosines = _cosines_to_labels(key, survey["representation"][0], labels, config)
        cosines = jnp.where(_refuted(labels) == labels.given, -1, cosines)
        cosines = jnp.where(labels.verified, 1, cosines)
        is_clean = cosines >= config.margin
        weights = jax.nn.relu(cosines) if config.weighting == "soft" else is_clean.astype(cosines.dtype)
        return all_rows(labels, {"weights": weights, "clean": is_clean[None]})

    def loss(logits: Array, rows: Rows, memory: Memory, context: Context) -> tuple[Array, Memory]:
        row_losses = memory["weights"][rows.indices] * losses.cross_entropy(logits, rows.label)
        return masked_mean(row_losses, rows.valid), {}

    warmup = on_weak_view(loss, init=init)
    main = warmup._replace(selections=clean_rows)
    weighing = main._replace(layout=replace(WEAK_VIEW, sweep=frozenset({"representation"})), plan=weigh_rows)
    phases = (
        Phase("warm-up", warmup, budget.warmup),
        Phase("main", weighing, 1),
        Phase("main", main, budget.epochs - budget.warmup - 1),
    )
    return tuple(phase for phase in phases if phase.epochs > 0)


register(
    "cleannet",
    lambda budget, options: cleannet(budget, options.cleannet),
    options=CleanNetConfig,
    needs=Needs(clean_labels=True),
)
