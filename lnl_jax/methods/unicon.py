"""UNICON (Karim et al. 2022): DivideMix with as many clean rows from each class, and a contrastive term."""

from dataclasses import dataclass, replace
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Budget, Labels, Memory, NonNegative, Positive, Recipe, Share
from lnl_jax.functional import gmm, losses, selection
from lnl_jax.methods.parts.cotraining import (
    NETS,
    Contrast,
    DivideMixConfig,
    Selector,
    by_divider,
    cautious_loss,
    co_training,
    warm_up_pair,
)
from lnl_jax.methods.registry import Needs, register


@dataclass(frozen=True)
class UNICONConfig:
    """The options of UNICON.

    Attributes:
        divergence_unit: The official code works in nats, which never reach `high_divergence`. Its paper works in bits.
        high_divergence: d_μ. The cutoff is the mean divergence, but is lowered if that mean exceeds this.
        filter_coefficient: τ. The cutoff is then lowered by one part in this many of the way to the least divergence.
        unlabelled_weight: λ_u, the weight of the loss on the rows that are not clean.
        unlabelled_ramp: The share of the epochs over which that weight rises from 0.
        contrastive_weight: λ_c, the weight of the contrastive loss on those rows.
        contrastive_temperature: Divides the similarities in that loss.
    """

    divergence_unit: Literal["nats", "bits"] = "nats"
    high_divergence: Share = 0.7
    filter_coefficient: Positive = 5.0
    unlabelled_weight: NonNegative = 30.0
    unlabelled_ramp: Share = 16 / 350
    contrastive_weight: NonNegative = 0.025
    contrastive_temperature: Positive = 0.05


def _cutoff(divergence: Array, config: UNICONConfig) -> Array:
    mean = divergence.mean()
    lowering = (mean - divergence.min()) / config.filter_coefficient
    return mean - (mean > config.high_divergence) * lowering


def _uniform_selection(config: UNICONConfig) -> Selector:
    """As many rows are clean as lie below the cutoff, but each class gives an equal share of them."""

    def init(labels: Labels) -> Memory:
        return {"trust": jnp.ones((NETS, len(labels.given)))}

    def select(memory: Memory, logits: Array, labels: Labels) -> tuple[Memory, dict[str, Array]]:
        mean_prediction = jax.nn.softmax(logits).mean(0)
        bits = losses.js_divergence(mean_prediction, jax.nn.one_hot(labels.given, labels.classes))
        divergence = bits * (jnp.log(2) if config.divergence_unit == "nats" else 1)
        quota = jnp.sum(divergence < _cutoff(divergence, config)) // labels.classes
        is_undecided = gmm.all_equal(divergence)
        is_clean = selection.class_balanced(divergence, labels.given, quota) | labels.verified | is_undecided
        trust = jnp.where(labels.verified | (divergence < 0.5), 1, 1 - divergence)

        changed = {"clean": jnp.tile(is_clean, (NETS, 1)), "trust": jnp.tile(trust, (NETS, 1))}
        return changed, {"all losses are equal, so every row counts as clean": is_undecided}

    return Selector(init, select, lambda memory: memory["trust"])


def unicon(budget: Budget, config: UNICONConfig = UNICONConfig(), host: DivideMixConfig = DivideMixConfig()) -> Recipe:
    """Returns the recipe of UNICON, which ranks rows by the JS divergence of their label from both nets' prediction.

    `host` gives the sharpening, mixup, prior and warm-up, and may put Bayes' rule in place of that ranking. Departures
    from the official code:

    - Rows are selected once an epoch for both nets, not again before the second net's turn.
    - Each class keeps at least one row, and the places that a small class leaves free are not filled with copies of
      row 0.
    - The views that make the targets share one pass, as do those of the contrastive term. Only the former's BatchNorm
      statistics are kept.
    """
    host = replace(host, unlabelled_weight=config.unlabelled_weight, unlabelled_ramp=config.unlabelled_ramp)
    contrast = Contrast(config.contrastive_weight, config.contrastive_temperature)
    selector = _uniform_selection(config)
    if host.division == "bayes":
        selector = by_divider(host.divider("division", window=1), host.loss_window)
    main = co_training(budget, host, selector, contrast)
    return warm_up_pair(budget, cautious_loss(host.warmup_entropy), main)


register(
    "unicon",
    lambda budget, options: unicon(budget, options.unicon, options.dividemix),
    options=UNICONConfig,
    needs=Needs(options_of=("dividemix",)),
)
