"""The share of wrong labels, for the methods that need it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax import gmm, losses
from lnl_jax.base import Budget, Labels, Memory, Method, Plan, Recipe, Sweep, revise


def estimate_noise_rate(logits: Array, labels: Array) -> Array:
    """The mean over nets of the share of rows in the high-loss component of a GMM. `logits` is [nets, N, C]."""
    return jax.vmap(lambda each: jnp.mean(gmm.clean_probability(losses.cross_entropy(each, labels)) < 0.5))(
        logits
    ).mean()


def with_noise_rate(recipe: Recipe, budget: Budget, told: float | None) -> Recipe:
    """Keep the rate in `memory["noise_rate"]`.

    Unless `told`, it is 0 in the first epoch, estimated after each warm-up epoch, and then held: a net that has
    trained on its own selection would only confirm it.
    """

    def starting(method: Method) -> Method:
        return method._replace(init=lambda labels: method.init(labels) | {"noise_rate": jnp.float32(told or 0)})

    def estimating(method: Method) -> Method:
        def plan(key: Array, memory: Memory, sweep: Sweep, labels: Labels) -> Plan:
            found = {"noise_rate": estimate_noise_rate(sweep["logits"], labels.given)}
            host = method.plan(key, memory | found, sweep, labels)
            return host._replace(memory=host.memory | found)

        return method._replace(plan=plan, layout=replace(method.layout, sweep=method.layout.sweep | {"logits"}))

    recipe = revise(recipe, 0, budget.epochs, starting)
    return recipe if told is not None else revise(recipe, 1, budget.warmup + 1, estimating)
