"""RRL (Li et al. 2021): contrastive learning in a small subspace, where neighbours correct each other's labels."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    Aux,
    Batch,
    Budget,
    Context,
    Count,
    Labels,
    Memory,
    Method,
    NonNegative,
    Phase,
    Plan,
    Positive,
    Recipe,
    Share,
    Stream,
    Survey,
    Tree,
    masked_mean,
)
from lnl_jax.functional import losses, mixmatch, selection, sphere
from lnl_jax.methods.parts.linear import apply_linear, linear
from lnl_jax.methods.parts.row_memory import clean_rows
from lnl_jax.methods.registry import register
from lnl_jax.methods.supervised import WEAK_VIEW, all_rows, plan_all_rows

ROWS_AT_ONCE = 128  # whose similarities to all other rows are held together


@dataclass(frozen=True)
class RRLConfig:
    """The options of RRL.

    Attributes:
        dimensions: The size of the subspace.
        temperature: τ, which divides the similarities there.
        mixup_alpha: α of mixup's Beta(α, α).
        reconstruction_weight: The weight of the error in rebuilding features from the subspace.
        instance_weight: The weight of the contrastive loss between a row's two views.
        prototype_weight: The weight of the loss that draws mixed rows to their classes' prototypes.
        prototype_ramp: The share of the epochs over which that weight rises from 1.
        neighbours: How many neighbours vote on a row's label. At most half of the mean class size do.
        label_threshold: η₀. A given label is kept while its soft score exceeds this. By default it is 0.1 for 10
            classes and 0.02 for 100, and never below chance.
        trust_threshold: η₁. A row is trained on once its top soft score exceeds this.
    """

    dimensions: Count = 50
    temperature: Positive = 0.3
    mixup_alpha: Positive = 8.0
    reconstruction_weight: NonNegative = 1.0
    instance_weight: NonNegative = 1.0
    prototype_weight: NonNegative = 5.0
    prototype_ramp: Share = 40 / 200
    neighbours: Count = 200
    label_threshold: Share | None = None
    trust_threshold: Share = 0.9


def _new_autoencoder(dimensions: int, key: Array, features: int, classes: int) -> Tree:
    encoder_key, decoder_key = jax.random.split(key)
    return {"encoder": linear(encoder_key, features, dimensions), "decoder": linear(decoder_key, dimensions, features)}


def _project(autoencoder: Tree, features: Array) -> tuple[Array, Array]:
    """Unit embeddings in the subspace, and each row's error when its features are rebuilt from there."""
    code = apply_linear(autoencoder["encoder"], features)
    rebuilt = jax.nn.relu(apply_linear(autoencoder["decoder"], code))
    return sphere.normalize(code), jnp.mean((rebuilt - features) ** 2, -1)


def neighbour_vote(embeddings: Array, soft_labels: Array, count: int, temperature: float) -> Array:
    """Average the soft labels of each row's nearest other rows, weighted by a softmax of their similarities.

    Args:
        embeddings: At unit length, [N, d].
        soft_labels: [N, C].
        count: How many neighbours vote.
        temperature: Divides the similarities.

    Returns:
        The votes, [N, C].
    """

    def vote(row: Array) -> Array:
        similarities = (embeddings @ embeddings[row]).at[row].set(losses.MASKED)
        largest, nearest = jax.lax.top_k(similarities, count)
        return jax.nn.softmax(largest / temperature) @ soft_labels[nearest]

    return jax.lax.map(vote, jnp.arange(len(embeddings)), batch_size=ROWS_AT_ONCE)


def _next_soft_labels(previous: Array, predicted: Array, embeddings: Array, labels: Labels, config: RRLConfig) -> Array:
    """The mean of the prediction and the neighbours' vote, [N, C]. `previous` is all zeros the first time."""
    classes = labels.classes
    threshold = config.label_threshold
    if threshold is None:
        threshold = max(1 / classes, min(2 / classes, 0.1))

    def keep_plausible_labels(soft_labels: Array) -> Array:
        is_kept = labels.verified | selection.confident(soft_labels, labels.given, threshold)
        return jnp.where(is_kept[:, None], jax.nn.one_hot(labels.given, classes), soft_labels)

    previous = jnp.where(previous.any(), previous, keep_plausible_labels(predicted))
    neighbours = max(1, min(config.neighbours, len(previous) // (2 * classes)))
    vote = neighbour_vote(embeddings, previous, neighbours, config.temperature)
    return keep_plausible_labels((predicted + vote) / 2)


def _init(config: RRLConfig, labels: Labels) -> Memory:
    row_count = len(labels.given)
    return {
        "soft_labels": jnp.zeros((row_count, labels.classes)),
        "working_labels": labels.given,
        "trusted": jnp.ones(row_count, bool),
        "clean": jnp.ones((1, row_count), bool),
        "prototypes": jnp.zeros((labels.classes, config.dimensions)),
    }


def _plan(config: RRLConfig, corrects: bool, key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
    """Recompute the prototypes, after correcting the labels if this phase `corrects`."""
    autoencoder = jax.tree.map(lambda by_net: by_net[0], survey["own"])
    embeddings, _ = _project(autoencoder, survey["features"][0])
    working_labels = labels.given
    is_trusted = jnp.ones(len(labels.given), bool)
    changed = {}
    if corrects:
        predicted = jax.nn.softmax(survey["logits"][0])
        soft_labels = _next_soft_labels(memory["soft_labels"], predicted, embeddings, labels, config)
        working_labels = soft_labels.argmax(1)
        is_trusted = labels.verified | (soft_labels.max(1) > config.trust_threshold)
        is_clean = is_trusted & (working_labels == labels.given)
        changed = {
            "soft_labels": soft_labels,
            "working_labels": working_labels,
            "trusted": is_trusted,
            "clean": is_clean[None],
        }

    class_sums = jax.ops.segment_sum(embeddings * is_trusted[:, None], working_labels, labels.classes)
    changed["prototypes"] = sphere.normalize(class_sums)
    alerts = {"no label is trusted, so the classifier is not being trained": ~is_trusted.any()}
    return all_rows(labels, changed)._replace(alerts=alerts)


def _prototype_weight(epoch: Array, budget: Budget, config: RRLConfig) -> Array:
    ramp_epochs = config.prototype_ramp * budget.epochs
    progress = epoch / ramp_epochs if ramp_epochs else 1
    return jnp.minimum(1 + progress * max(config.prototype_weight - 1, 0), config.prototype_weight)


def rrl(budget: Budget, config: RRLConfig = RRLConfig()) -> Recipe:
    """Returns the recipe of RRL. Warm-up trusts every label, and correction starts when it ends, at the paper's t₀.

    Departures from the official code:

    - The opening without contrastive terms lasts an epoch, not 100 steps, and the ramp rises with every step.
    - Small sets get fewer neighbours, and a class without trusted rows has no prototype.
    - The strong view is AugMix as published, where that code keeps only one of the three chains.
    - BatchNorm statistics are kept from the weak view alone.
    """

    def opening_loss(key: Array, params: Tree, memory: Memory, batch: Batch, context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        outputs = context.forward(params, 0, rows.views[0])
        _, errors = _project(params[0]["own"], outputs.features)
        row_losses = losses.cross_entropy(outputs.logits, rows.label) + config.reconstruction_weight * errors
        return masked_mean(row_losses, rows.valid), Aux((outputs.stats,), {}, {})

    def loss(key: Array, params: Tree, memory: Memory, batch: Batch, context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        autoencoder = params[0]["own"]
        working_labels = memory["working_labels"][rows.indices]
        is_trusted = memory["trusted"][rows.indices] & rows.valid

        weak, strong = (context.forward(params, 0, view) for view in rows.views)
        anchors, weak_errors = _project(autoencoder, weak.features)
        positives, strong_errors = _project(autoencoder, strong.features)
        instance_losses = losses.anchored_contrastive(anchors, positives, rows.valid, temperature=config.temperature)

        # Both views of the trusted rows are mixed, and classified by their similarity to the prototypes.
        is_mixed = jnp.tile(is_trusted, 2)
        targets = jax.nn.one_hot(jnp.tile(working_labels, 2), context.classes)
        mixed, targets = mixmatch.mixup(key, jnp.concatenate(rows.views), targets, is_mixed, alpha=config.mixup_alpha)
        mixed_features = context.forward(params, 0, mixed[mixmatch.stand_ins(is_mixed)]).features
        mixed_embeddings, _ = _project(autoencoder, mixed_features)
        prototypes = memory["prototypes"]
        similarities = jnp.where(prototypes.any(1), mixed_embeddings @ prototypes.T / config.temperature, losses.MASKED)

        terms = {
            "labelled": masked_mean(losses.cross_entropy(weak.logits, working_labels), is_trusted),
            "reconstruction": masked_mean(weak_errors + strong_errors, rows.valid),
            "instance": masked_mean(instance_losses, rows.valid),
            "prototype": masked_mean(losses.cross_entropy(similarities, targets), is_mixed),
        }
        prototype_weight = _prototype_weight(context.epoch, budget, config)
        total = terms["labelled"] + config.reconstruction_weight * terms["reconstruction"]
        total += config.instance_weight * terms["instance"] + prototype_weight * terms["prototype"]
        return total, Aux((weak.stats,), {}, terms)

    one_view = replace(WEAK_VIEW, own=partial(_new_autoencoder, config.dimensions))
    two_views = replace(one_view, streams={"all": Stream(("weak", "augmix"))}, sweep=frozenset({"features", "logits"}))
    opening = Method(one_view, plan_all_rows(1), opening_loss)
    trusting = Method(two_views, partial(_plan, config, False), loss, partial(_init, config))
    correcting = trusting._replace(plan=partial(_plan, config, True), selections=clean_rows)
    phases = (
        Phase("warm-up", opening, 1),
        Phase("warm-up", trusting, budget.warmup - 1),
        Phase("main", correcting, budget.epochs - budget.warmup),
    )
    return tuple(phase for phase in phases if phase.epochs or phase.name == "main")


register("rrl", lambda budget, options: rrl(budget, options.rrl), options=RRLConfig)
