"""Progressive label correction (Zhang et al. 2021): relabel the surest rows first, and ever more of them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Budget, Context, Count, Labels, Memory, Plan, Recipe, Rows, Share, Survey, masked_mean
from lnl_jax.functional import losses
from lnl_jax.methods.parts.row_memory import KEPT_OR_CHANGED, pushed, write_rows
from lnl_jax.methods.registry import register
from lnl_jax.methods.supervised import after_warmup, all_rows, on_weak_view


@dataclass(frozen=True)
class PLCConfig:
    """The options of PLC.

    Attributes:
        window: Over how many epochs predictions are averaged. At most the warm-up's epochs are used.
        threshold: δ at the start. A label changes if its probability is under δ times the top class's.
        threshold_step: How much δ grows at a time.
        final_threshold: The most that δ grows to.
        stalled: δ grows after an epoch that changes less than this share of the labels.
    """

    window: Count = 5
    threshold: Share = 0.3
    threshold_step: Share = 0.1
    final_threshold: Share = 0.9
    stalled: Share = 0.001


def _next_threshold(threshold: Array, share_changed: Array, config: PLCConfig) -> Array:
    should_grow = (share_changed < config.stalled) & (threshold < config.final_threshold)
    grown = jnp.minimum(threshold + config.threshold_step, config.final_threshold)
    return jnp.where(should_grow, grown, threshold)


def plc(budget: Budget, config: PLCConfig = PLCConfig()) -> Recipe:
    """Returns the recipe of PLC, which trains with cross-entropy on working labels that it corrects each epoch.

    The official code first corrects one epoch after warm-up. The window is kept in half precision here, since it
    holds every class of every row.
    """
    window_length = min(config.window, budget.warmup)

    def init(labels: Labels) -> Memory:
        window = jnp.zeros((window_length, len(labels.given), labels.classes), jnp.float16)
        return KEPT_OR_CHANGED.init(labels) | {
            "window": window,
            "latest": window[0],  # steps write here alone, so that they never copy the window
            "working": labels.given,
            "ratio": jnp.float32(config.threshold),  # δ
        }

    def remember(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        return all_rows(labels, {"window": pushed(memory["window"], memory["latest"])})

    def correct(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        window = pushed(memory["window"], memory["latest"])
        class_scores = window.sum(0, dtype=jnp.float32)
        label_scores = jnp.take_along_axis(class_scores, memory["working"][:, None], 1)[:, 0]
        is_changed = (label_scores < memory["ratio"] * class_scores.max(1)) & ~labels.verified
        working = jnp.where(is_changed, class_scores.argmax(1), memory["working"])

        threshold = _next_threshold(memory["ratio"], is_changed.mean(), config)
        is_kept = working == labels.given
        changed = {"window": window, "working": working, "ratio": threshold, "split": jnp.stack([is_kept, ~is_kept])}
        return all_rows(labels, changed)

    def loss(logits: Array, rows: Rows, memory: Memory, context: Context) -> tuple[Array, Memory]:
        row_losses = losses.cross_entropy(logits, memory["working"][rows.indices])
        changed = {"latest": write_rows(memory["latest"], rows, jax.nn.softmax(logits))}
        return masked_mean(row_losses, rows.valid), changed

    warmup = on_weak_view(loss, plan=remember, init=init)
    main = warmup._replace(plan=correct, selections=KEPT_OR_CHANGED.selections)
    return after_warmup(budget, warmup, main)


register("plc", lambda budget, options: plc(budget, options.plc), options=PLCConfig)
