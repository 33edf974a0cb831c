"""LongReMix (Cordeiro et al. 2023): one run of DivideMix finds a core of clean rows, and a second relies on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
from jax import Array

from lnl_jax.base import Budget, Count, Labels, Memory, Method, Plan, Recipe, Share, Survey, in_stages, revise
from lnl_jax.functional import selection
from lnl_jax.methods.parts.cotraining import (
    Contrast,
    DivideMixConfig,
    by_divider,
    cautious_loss,
    co_training,
    warm_up_pair,
)
from lnl_jax.methods.parts.division import Divider
from lnl_jax.methods.registry import Needs, register
from lnl_jax.methods.supervised import RowLoss


@dataclass(frozen=True)
class LongReMixConfig:
    """The options of `longremix`.

    Attributes:
        window: ζ. In the first stage a row is clean when it has looked so for this many epochs running.
        core_from: A share of the first stage. The core is the largest clean set from there on.
    """

    window: Count = 5
    core_from: Share = 0.5


def _keeping_core(divider: Divider, method: Method) -> Method:
    """`method`, which now keeps in `memory["core"]` the largest consensus that the first net has found."""

    def init(labels: Labels) -> Memory:
        return method.init(labels) | {"core": jnp.zeros(len(labels.given), bool)}

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        host_plan = method.plan(key, memory, survey, labels)
        # The first net's losses divide the rows for the second. The clean set will not do, as it may be a fallback.
        history = host_plan.memory[divider.name][1]
        consensus = selection.consensus(history, threshold=divider.threshold)
        core = jnp.where(consensus.sum() >= memory["core"].sum(), consensus, memory["core"])
        return host_plan._replace(memory=host_plan.memory | {"core": core})

    return method._replace(init=init, plan=plan)


def _trusting_core(method: Method) -> Method:
    """`method`, which now selects as if the core's labels had been verified."""

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        with_core = labels._replace(verified=labels.verified | memory["core"])
        return method.plan(key, memory, survey, with_core)

    return method._replace(plan=plan)


def staged(
    budget: Budget,
    stages: int,
    config: LongReMixConfig,
    host: DivideMixConfig,
    warmup_loss: Callable[[Budget], RowLoss],
    contrast: Contrast | None = None,
) -> Recipe:
    """Co-train on the rows that stay clean over a window of epochs, and in a second stage again around the core.

    Args:
        budget: The epochs, which the stages share.
        stages: 1 or 2. There is a second only if each gets at least two epochs.
        config: The window, and when the search for the core starts.
        host: The options of the co-training.
        warmup_loss: Makes the loss of a stage's warm-up from that stage's budget.
        contrast: As for `co_training`.

    Returns:
        The phases of all stages.
    """
    budgets = budget.split(stages)
    divider = host.divider("division", config.window)

    def first_stage(budget: Budget, name: str) -> Recipe:
        main = co_training(budget, host, by_divider(divider, host.loss_window), contrast)
        phases = warm_up_pair(budget, warmup_loss(budget), main, name)
        return divider.fill_window(phases, budget)

    def second_stage(budget: Budget) -> Recipe:
        by_newest_epoch = host.divider("second_division", window=1)
        main = co_training(budget, host, by_divider(by_newest_epoch, host.loss_window), contrast, long=True)
        return warm_up_pair(budget, warmup_loss(budget), _trusting_core(main))

    if len(budgets) == 1:
        return first_stage(budget, "main")
    first, second = budgets
    core_start = max(round(config.core_from * first.epochs), first.warmup)
    core_start = min(core_start, first.epochs - 1)
    finding_core = revise(first_stage(first, "first stage"), core_start, first.epochs, partial(_keeping_core, divider))
    return in_stages(finding_core, second_stage(second))


def longremix(
    budget: Budget, config: LongReMixConfig = LongReMixConfig(), host: DivideMixConfig = DivideMixConfig()
) -> Recipe:
    """Returns two stages, each of half of the epochs. With fewer than four epochs there is only the first.

    Departures from the authors' code, beside those of `dividemix`: in warm-up each net fills its own window, where
    theirs fills both from the first net; an epoch of the second stage draws exactly N clean rows, and its ramp rises
    evenly where theirs falls back at each new pass over them.
    """
    return staged(budget, 2, config, host, lambda _: cautious_loss(host.warmup_entropy))


register(
    "longremix",
    lambda budget, options: longremix(budget, options.longremix, options.dividemix),
    options=LongReMixConfig,
    needs=Needs(options_of=("dividemix",)),
)
