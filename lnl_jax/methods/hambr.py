"""HamBR: adds the virtual-outlier loss to any host, and disturbs nothing else in it.

At the start of each epoch, the rows that have looked clean for several epochs running (the support) fill a bank of
embeddings. The bank gives each class a prototype, and chains that start between prototypes give virtual outliers. Each
step then draws support rows towards their prototype and away from the outliers.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax.base import (
    EMBEDDING_SIZE,
    Aux,
    Budget,
    Context,
    Count,
    Labels,
    Memory,
    Method,
    NonNegative,
    Plan,
    Positive,
    Recipe,
    Rows,
    Share,
    Stream,
    Survey,
    Tree,
    masked_mean,
    revise,
    stages,
    subkey,
)
from lnl_jax.errors import InputError
from lnl_jax.functional import losses, outliers
from lnl_jax.functional.outliers import Bank, SamplerConfig
from lnl_jax.methods.parts.division import Divider, Rule
from lnl_jax.methods.registry import register_wrapper

COSINE_METRICS = ("outlier_cosine_start", "outlier_cosine_nearest", "outlier_cosine_second")

Geometry = dict[str, Array]
"""One net's prototypes, outliers and support. `memory["hambr"]` stacks those of all nets."""


@dataclass(frozen=True)
class HamBRConfig:
    """The options of `hambr`.

    Attributes:
        weight: λ_hambr, the weight of the outlier loss.
        temperature: τ of Eq. 12.
        window: T_filter. A row joins the support when it has looked clean for this many epochs running.
        division: What gives the clean probability, as for `dividemix`.
        threshold: A row looks clean when its clean probability is above this.
        least_clean: The support is replaced if it is no larger than this share of the rows that the net agrees with.
        bank_size: S, the most entries for a class. It is cut to the size of an average class.
        share: The rows of the loss's own forward pass, as a share of the batch.
        view: The view of those rows. "host" makes no pass, and takes the host's mixed labelled rows.
        redraw: How often outliers are drawn. "step" also keeps the bank's embeddings current.
        sampler: How they are drawn.
    """

    weight: NonNegative = 0.1
    temperature: Positive = 0.1
    window: Count = 5
    division: Rule = "loss"
    threshold: Share = 0.5
    least_clean: Share = 0.5
    bank_size: Count = 1000
    share: Share = 0.5
    view: Literal["weak", "strong", "host"] = "weak"
    redraw: Literal["epoch", "step"] = "epoch"
    sampler: SamplerConfig = SamplerConfig()


def _sample(key: Array, bank: Bank, config: SamplerConfig) -> Geometry:
    """The prototypes and outliers of one bank, and the values of `COSINE_METRICS`."""
    paths = outliers.outlier_paths(key, bank, config)
    starts, ends = paths[:, 0], paths[:, -1]
    prototypes = outliers.prototypes(bank)
    is_filled = outliers.filled(bank)
    to_start = jnp.sum(starts * ends, 1).mean()
    to_prototypes = jnp.where(is_filled, ends @ prototypes.T, -1)
    to_two_nearest = jax.lax.top_k(to_prototypes, 2)[0].mean(0)
    return {
        "prototypes": prototypes,
        "usable": is_filled & (is_filled.sum() >= 2),  # one class alone has no boundary
        "outliers": ends,
        "cosines": jnp.append(to_start, to_two_nearest),
    }


def _geometry(
    config: HamBRConfig, labels: Labels, key: Array, embeddings: Array, support: Array, clean_probability: Array
) -> Geometry:
    """One net's geometry for an epoch, from its embeddings of all rows."""
    average_class_size = -(-len(labels.given) // labels.classes)
    size = min(config.bank_size, average_class_size)
    slots = outliers.bank_slots(subkey(key, "bank"), labels.given, support, size)
    bank = outliers.class_bank(embeddings, labels.given, clean_probability, slots, classes=labels.classes, size=size)
    geometry = _sample(key, bank, config.sampler) | {"support": support}
    if config.redraw == "step":
        geometry |= {"keys": bank.keys, "weights": bank.weights, "slots": slots}
    return geometry


def _redraw(key: Array, geometry: Geometry, rows: Rows, embeddings: Array, config: SamplerConfig) -> Geometry:
    """Write a batch's embeddings into one net's bank, and run the chains again."""
    no_slot = geometry["weights"].shape[1]
    slots = jnp.where(rows.valid, geometry["slots"][rows.indices], no_slot)
    keys = geometry["keys"].at[rows.label, slots].set(jax.lax.stop_gradient(embeddings), mode="drop")
    return geometry | {"keys": keys} | _sample(key, Bank(keys, geometry["weights"]), config)


def _embedded_by_host(aux: Aux, support: Array) -> tuple[Rows, Tree]:
    """The host's labelled rows that are in the support, and the embeddings that it has already made of them."""
    if aux.embedded is None or aux.embedded[1] is None:
        raise InputError("hambr.view=host needs dividemix, psscl, unicon or longremix as the host")
    rows = aux.embedded[0]
    embeddings = aux.embedded[1][: len(rows.valid)]
    return rows._replace(valid=rows.valid & support[rows.indices]), embeddings


def _outlier_loss(geometry: Geometry, rows: Rows, embeddings: Array, temperature: float) -> Array:
    """Eq. 12, averaged over the rows whose class has a prototype."""
    own_prototypes = geometry["prototypes"][rows.label]
    by_row = losses.outlier_nce(embeddings, own_prototypes, geometry["outliers"], temperature=temperature)
    return masked_mean(by_row, rows.valid & geometry["usable"][rows.label])


def _wrap(host: Method, divider: Divider, config: HamBRConfig) -> Method:
    nets = host.layout.nets

    def init(labels: Labels) -> Memory:
        per_row = jnp.zeros(len(labels.given))
        embeddings = jax.ShapeDtypeStruct((len(per_row), EMBEDDING_SIZE), per_row.dtype)
        shapes = jax.eval_shape(partial(_geometry, config), labels, jax.random.key(0), embeddings, per_row > 0, per_row)
        geometries = jax.tree.map(lambda shape: jnp.zeros((nets, *shape.shape), shape.dtype), shapes)
        return host.init(labels) | divider.init(nets, labels) | {"hambr": geometries}

    def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
        host_plan = host.plan(key, memory, survey, labels)
        division = divider.divide(memory, survey["logits"], labels)
        # Each net's bank is in its own embedding: the two spaces are unrelated.
        keys = jax.random.split(subkey(key, "hambr"), nets)
        by_net = keys, survey["embedding"], division.clean, division.history[:, 0]
        geometries = jax.lax.map(lambda one_net: _geometry(config, labels, *one_net), by_net)
        return Plan(
            memory=host_plan.memory | {divider.name: division.history, "hambr": geometries},
            pools=host_plan.pools | {"support": division.clean},
            length=host_plan.length,
            alerts={**division.alerts, **host_plan.alerts},
        )

    def loss(key: Array, params: Tree, memory: Memory, batch: dict[str, Rows], context: Context) -> tuple[Array, Aux]:
        host_loss, aux = host.loss(key, params, memory, batch, context)
        geometries = memory["hambr"]
        net_losses = []
        for slot, net in context.learners:
            geometry = {name: stacked[net] for name, stacked in geometries.items()}
            if config.view == "host":
                rows, embeddings = _embedded_by_host(aux, geometry["support"])
            else:
                # This pass's BatchNorm statistics are dropped, so that at weight 0 the run equals the host's.
                rows = batch["support"]
                embeddings = context.forward(params, slot, rows.views[0]).embedding
            if config.redraw == "step":
                net_key = jax.random.fold_in(subkey(key, "hambr"), net)
                geometry = _redraw(net_key, geometry, rows, embeddings, config.sampler)
                geometries = {name: stacked.at[net].set(geometry[name]) for name, stacked in geometries.items()}
            net_losses.append(_outlier_loss(geometry, rows, embeddings, config.temperature))
        outlier_loss = jnp.stack(net_losses).sum()
        cosines = dict(zip(COSINE_METRICS, geometries["cosines"].mean(0), strict=True))
        metrics = aux.metrics | {"hambr": outlier_loss} | cosines
        changed = aux.memory | ({"hambr": geometries} if config.redraw == "step" else {})
        return host_loss + config.weight * outlier_loss, Aux(aux.stats, changed, metrics)

    def selections(memory: Memory) -> dict[str, Array]:
        return host.selections(memory) | {"support": memory["hambr"]["support"]}

    streams = dict(host.layout.streams)
    if config.view != "host":
        streams["support"] = Stream((config.view,), config.share)
    layout = replace(host.layout, streams=streams, embedding=True, sweep=host.layout.sweep | {"logits", "embedding"})
    return Method(layout, plan, loss, init, selections)


def with_hambr(host: Recipe, budget: Budget, config: HamBRConfig = HamBRConfig()) -> Recipe:
    """Add the outlier loss (Eq. 12) on the support rows (Eq. 1) to another method, from the end of its warm-up.

    Args:
        host: The other method's phases.
        budget: The budget that `host` was built from.
        config: The options.

    Returns:
        The phases of both together.
    """
    divider = Divider(
        "hambr_division", config.window, config.threshold, least_clean=config.least_clean, rule=config.division
    )
    wrap = partial(_wrap, divider=divider, config=config)
    host_stages = stages(host)
    stage_budgets = budget.split(len(host_stages)) if len(host_stages) > 1 else [budget]
    recipe: Recipe = ()
    for stage, stage_budget in zip(host_stages, stage_budgets, strict=True):
        watched = divider.fill_window(stage, stage_budget)
        recipe += revise(watched, stage_budget.warmup, stage_budget.epochs, wrap)
    return recipe


register_wrapper("hambr", with_hambr, options=HamBRConfig, usual_host="psscl")
