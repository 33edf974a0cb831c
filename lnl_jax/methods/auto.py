"""Our own recipe: work out each row's true class once, by cross-fitting, and train on that posterior."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lnl_jax import losses, mixmatch, posterior
from lnl_jax.base import (
    Aux,
    Budget,
    Context,
    Labels,
    Layout,
    Memory,
    Method,
    Phase,
    Plan,
    Recipe,
    Rows,
    Stream,
    Sweep,
    Tree,
    masked_mean,
)
from lnl_jax.bounds import NonNegative, Positive
from lnl_jax.methods.supervised import GCEConfig, gce_loss, plan_all_rows, supervised

SUBSETS = ("clean", "relabel", "open")


@dataclass(frozen=True)
class AutoConfig:
    mixup_alpha: Positive = 1.0
    sharpening: Positive = 0.5
    balance: NonNegative = 0.5  # 0 predicts by the classes' own shares, and 1 as if they were equal


def beliefs(truth: np.ndarray, labels: np.ndarray) -> Memory:
    """The memory that `auto` trains from, given the posterior [N, C + 1]."""
    likeliest, classes = truth.argmax(1), truth.shape[1] - 1
    subsets = likeliest == labels, (likeliest != labels) & (likeliest < classes), likeliest == classes
    return {"targets": truth[:, :-1], "subsets": np.stack(subsets), "shares": truth[:, :-1].mean(0)}


def auto(budget: Budget, config: AutoConfig = AutoConfig(), warmup: GCEConfig = GCEConfig()) -> Recipe:
    """Embeddings and pretrained backbones need no warm-up. A network from scratch first learns a representation."""
    every_row = plan_all_rows(1)

    def init(labels: Labels) -> Memory:
        blank = np.zeros((len(labels.given), labels.classes + 1), np.float32)
        return beliefs(blank, np.asarray(labels.given))

    def judge(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
        plan = every_row(key, memory, sweep, labels)
        if memory["shares"].any():  # the caller brought the posterior
            return plan
        given = np.asarray(labels.given)
        found = posterior.infer(
            np.asarray(sweep["representation"][0]),
            given,
            int(labels.classes),
            verified=np.where(labels.verified, given, posterior.UNVERIFIED),
            seed=int(jax.random.bits(key)),
        )
        return plan._replace(memory=beliefs(found.truth, given))

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        rows = batch["all"]
        # A row's targets sum to its chance of having a class, so rows of no class carry no weight.
        targets = memory["targets"][rows.indices]
        targets = targets.sum(1, keepdims=True) * mixmatch.sharpen(targets, config.sharpening)
        inputs, targets = mixmatch.mixup(key, rows.views[0], targets, rows.valid, alpha=config.mixup_alpha)
        outputs = context.forward(params, 0, inputs)
        logits = outputs.logits + config.balance * jnp.log(memory["shares"] + 1e-9)
        return masked_mean(losses.cross_entropy(logits, targets), rows.valid), Aux((outputs.stats,), {}, {})

    def selections(memory: Memory) -> dict[str, Array]:
        return dict(zip(SUBSETS, memory["subsets"][:, None], strict=True))

    streams = {"all": Stream(("weak",))}
    first = Method(Layout(streams, sweep=frozenset({"representation"}), host_plan=True), judge, loss, init, selections)
    warm = budget.warmup if budget.from_scratch and budget.epochs > 1 else 0
    phases = (
        Phase("warm-up", supervised(gce_loss(warmup, budget)), warm),
        Phase("main", first, 1),
        Phase("main", Method(Layout(streams), every_row, loss, init, selections), budget.epochs - warm - 1),
    )
    return tuple(phase for phase in phases if phase.epochs)
