"""Dividing rows into clean and noisy by each net's outputs, over a window of epochs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Budget, Labels, Memory, Recipe, watch
from lnl_jax.functional import bayes, gmm, losses, selection
from lnl_jax.methods.parts.row_memory import pushed

EQUAL_LOSSES = "all losses are equal, so every row counts as clean"
TOO_FEW_CLEAN = "too few rows count as clean; using the latest epoch's, or else each class's smallest losses"

Rule = Literal["loss", "bayes"]
"""What makes a label look right: a small loss, as in the papers, or our Bayes' rule through a noise matrix."""


class Division(NamedTuple):
    """One epoch's split. Row k of each array is for net k, and comes from its peer, so no net confirms its own errors.

    Attributes:
        history: The probability that each label is right, [nets, window, N], the newest epoch first.
        clean: bool[nets, N].
        alerts: For the plan: each warning, and whether to give it.
    """

    history: Array
    clean: Array
    alerts: dict[str, Array]


def row_losses(logits: Array, labels: Array) -> Array:
    """Returns each net's cross-entropy on the same labels, [nets, N], from logits [nets, N, C]."""
    return jax.vmap(losses.cross_entropy, (0, None))(logits, labels)


@dataclass(frozen=True)
class Divider:
    """Calls a row clean when its label has looked right in each of the last few epochs (HamBR Eq. 1).

    Attributes:
        name: The entry of the memory that holds the window.
        window: How many epochs it spans.
        threshold: A label looks right when its clean probability is above this.
        class_floor: Each class keeps at least this multiple of the share that is kept overall.
        least_clean: A split is degenerate when it keeps no more than this share of as many rows as the net agrees
            with. That yardstick grows with the set, and shrinks with heavy noise and with a weak net.
        rule: Gives the clean probability.
    """

    name: str
    window: int
    threshold: float
    class_floor: float = 0.0
    least_clean: float = 0.0
    rule: Rule = "loss"

    def init(self, nets: int, labels: Labels) -> Memory:
        """Returns a window of ones. They pass any threshold, so a short history counts only the epochs that it has."""
        return {self.name: jnp.ones((nets, self.window, len(labels.given)))}

    def _clean_probability(self, logits: Array, loss: Array, labels: Labels) -> Array:
        if self.rule == "bayes":
            probability = bayes.clean_probability(logits, labels.given)
        else:
            probability = gmm.clean_probability(loss)
        is_trusted = labels.verified
        if self.class_floor:
            floor = self.class_floor * jnp.mean(probability > self.threshold)
            is_trusted |= selection.small_loss_per_class(loss, labels.given, labels.classes, floor)
        return jnp.where(is_trusted, 1.0, probability)

    def _clean_rows(self, history: Array, loss: Array, agreement: Array, labels: Labels) -> tuple[Array, Array]:
        """One net's clean set, and whether the consensus was too small to serve as that."""

        def is_degenerate(clean: Array) -> Array:
            return clean.mean() <= self.least_clean * agreement

        consensus = selection.consensus(history, threshold=self.threshold)
        newest = history[0] > self.threshold
        clean = jnp.where(is_degenerate(consensus), newest, consensus)
        if self.least_clean:
            smallest_losses = selection.small_loss_per_class(loss, labels.given, labels.classes, agreement)
            clean = jnp.where(is_degenerate(clean), clean | smallest_losses, clean)
        return clean | ~clean.any(), is_degenerate(consensus)

    def divide(self, memory: Memory, logits: Array, labels: Labels, loss: Array | None = None) -> Division:
        """Add an epoch to the window, and split the rows.

        A degenerate split would leave an epoch only a few steps on a few rows. It falls back on the newest epoch's
        clean rows. If those are too few as well, each class adds its smallest losses, up to the share of all labels
        that the net agrees with.

        Args:
            memory: Holds the window so far.
            logits: Every net's, on all rows, [nets, N, C].
            labels: Verified rows are always clean.
            loss: What to fit the mixture to, [nets, N]. By default the cross-entropy of `logits`.

        Returns:
            The new window and the split.
        """
        if loss is None:
            loss = row_losses(logits, labels.given)
        agreement = jnp.mean(logits.argmax(2) == labels.given, 1)
        peer_loss = jnp.roll(loss, 1, 0)
        peer_agreement = jnp.roll(agreement, 1)
        newest = jax.vmap(self._clean_probability, (0, 0, None))(jnp.roll(logits, 1, 0), peer_loss, labels)
        history = jax.vmap(pushed)(memory[self.name], newest)
        clean, fell_back = jax.vmap(self._clean_rows, (0, 0, 0, None))(history, peer_loss, peer_agreement, labels)
        alerts = {EQUAL_LOSSES: jax.vmap(gmm.all_equal)(loss).any(), TOO_FEW_CLEAN: fell_back.any()}
        return Division(history, clean, alerts)

    def fill_window(self, recipe: Recipe, budget: Budget) -> Recipe:
        """Returns `recipe`, now also recording its last warm-up epochs, so that selection starts with a full window."""

        def record(memory: Memory, logits: Array, labels: Labels) -> Memory:
            return {self.name: self.divide(memory, logits, labels).history}

        return watch(recipe, max(1, budget.warmup - self.window + 1), budget.warmup, record)
