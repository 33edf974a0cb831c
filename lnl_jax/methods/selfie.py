"""SELFIE (Song et al. 2019): small losses, and rows whose predictions have settled."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    Budget,
    Context,
    Count,
    Labels,
    Memory,
    Plan,
    Recipe,
    Rows,
    Share,
    Survey,
    in_stages,
    masked_mean,
)
from lnl_jax.functional import losses, selection
from lnl_jax.methods.parts.noise_rate import with_noise_rate
from lnl_jax.methods.parts.row_memory import KEPT_OR_CHANGED, UNKNOWN, pushed, votes, write_rows
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import after_warmup, all_rows, on_weak_view


@dataclass(frozen=True)
class SELFIEConfig:
    """The options of SELFIE.

    Attributes:
        stages: How often a net is trained from fresh weights. The new labels carry over.
        shortest_stage: In epochs. A small budget gets fewer stages, since each passes on its errors.
        window: q, how many of a row's predictions are remembered. It is at most half a stage, but at least 2.
        uncertainty: ε. A row has settled if the entropy of its window is at most ε ln C.
    """

    stages: Count = 3
    shortest_stage: Count = 10
    window: Count = 15
    uncertainty: Share = 0.05


def _refurbish(refurbished: Array, history: Array, verified: Array, classes: int, uncertainty: float) -> Array:
    """Give each settled row the commonest class of its window, [T, B]. Other rows keep their entry of `refurbished`."""
    window = len(history)
    class_shares = votes(history, jnp.full((window, 1), 1 / window), classes)
    is_steady = jax.scipy.special.entr(class_shares).sum(1) <= uncertainty * jnp.log(classes)
    is_window_full = history[-1] != UNKNOWN
    return jnp.where(is_steady & is_window_full & ~verified, class_shares.argmax(1), refurbished)


def selfie(budget: Budget, config: SELFIEConfig = SELFIEConfig(), known_rate: float | None = None) -> Recipe:
    """Returns the recipe of SELFIE. The noise rate is `known_rate`, or else estimated.

    A row whose predictions have settled is refurbished, which means that it takes their class as its label from then
    on. The net trains on those rows and on the batch's small losses.

    Departures from the official code:

    - The stages share the budget, where that code gives each a whole one.
    - It finds the losses in a pass of their own, trains on a batch of the chosen rows alone, and rounds their number
      up, not down.
    """
    stage_count = min(config.stages, budget.epochs // config.shortest_stage)
    budgets = budget.split(stage_count) if stage_count > 1 else [budget]
    window = max(2, min(config.window, budgets[0].epochs // 2))  # one prediction always agrees with itself

    def init(labels: Labels) -> Memory:
        unknown = jnp.full((window, len(labels.given)), UNKNOWN)
        return KEPT_OR_CHANGED.init(labels) | {"predictions": unknown, "refurbished": unknown[0]}

    def lower_noise_rate(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        share_not_refurbished = jnp.mean(memory["refurbished"] == UNKNOWN)
        return all_rows(labels, {"noise_rate": jnp.minimum(memory["noise_rate"], share_not_refurbished)})

    def loss(logits: Array, rows: Rows, memory: Memory, context: Context, *, is_warmup: bool) -> tuple[Array, Memory]:
        # A fresh net owes nothing to the last one's predictions.
        history = jnp.where(context.epoch < 1, UNKNOWN, memory["predictions"][:, rows.indices])
        refurbished = memory["refurbished"][rows.indices]
        is_chosen = rows.valid
        if not is_warmup:
            refurbished = _refurbish(refurbished, history, rows.verified, context.classes, config.uncertainty)
            given_losses = losses.cross_entropy(logits, rows.label)
            has_small_loss = selection.small_loss(given_losses, 1 - memory["noise_rate"], rows.valid)
            is_chosen &= has_small_loss | rows.verified | (refurbished != UNKNOWN)

        working_labels = jnp.where(refurbished == UNKNOWN, rows.label, refurbished)
        is_kept = working_labels == rows.label
        changed = KEPT_OR_CHANGED.record(memory, rows, is_chosen & is_kept, ~is_kept) | {
            "predictions": write_rows(memory["predictions"], rows, pushed(history, logits.argmax(1)), axis=1),
            "refurbished": write_rows(memory["refurbished"], rows, refurbished),
        }
        return masked_mean(losses.cross_entropy(logits, working_labels), is_chosen), changed

    warmup = on_weak_view(partial(loss, is_warmup=True), plan=lower_noise_rate, init=init)
    main = on_weak_view(partial(loss, is_warmup=False), init=init, selections=KEPT_OR_CHANGED.selections)
    first_stage, *later_stages = (after_warmup(stage_budget, warmup, main) for stage_budget in budgets)
    return in_stages(with_noise_rate(first_stage, budgets[0], known_rate), *later_stages)


register(
    "selfie",
    lambda budget, options: selfie(budget, options.selfie, options.assumed_noise_rate),
    options=SELFIEConfig,
    needs=Needs(noise_rate=True),
)
