"""What a train step cannot do without: the network's passes, their FLOPs, and the bytes that devices exchange."""

import math
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lnl_jax.base import Plan, Recipe, Tree
from lnl_jax.config import FeedConfig, Setup
from lnl_jax.data.source import Source
from lnl_jax.loop.epochs import draws_of
from lnl_jax.loop.feed import Feed
from lnl_jax.loop.state import initial_state, labels_of
from lnl_jax.loop.step import Carry, Shared, train_step
from lnl_jax.models import Classifier, convolution, initialize
from lnl_jax.runtime import parallel


class Pass(NamedTuple):
    rows: int
    train: bool = True  # on batch statistics
    backward: bool = True


def passes_of(setup: Setup) -> list[Pass]:
    """The forward passes in one step of the methods that the benchmark times."""
    rows = setup.train.batch_size
    dividemix = [Pass(2 * rows, backward=False), Pass(rows, False, False), Pass(2 * rows)]
    psscl = [*dividemix, Pass(rows)]
    hambr = psscl if setup.hambr.view == "host" else [*psscl, Pass(round(setup.hambr.share * rows))]
    return {"dividemix": dividemix, "psscl": psscl, "hambr": hambr, "rss_mgm": [Pass(2 * rows)]}[setup.method]


def best_seconds(function: Callable[[], Tree], calls: int) -> float:
    """Of one call, in the faster of two rounds after one that warms up."""
    times = []
    for count in (1, calls, calls):
        start = time.perf_counter()
        for _ in range(count):
            result = function()
        jax.block_until_ready(result)
        times.append((time.perf_counter() - start) / count)
    return min(times[1:])


def seconds_of_passes(model: Classifier, shape: tuple[int, ...], passes: list[Pass], calls: int) -> float:
    """One program of `passes` and their gradient, on inputs that are already on the devices."""

    def run(variables: Tree, inputs: list[jax.Array], _: Tree) -> Tree:
        def total(params: Tree) -> jax.Array:
            value = jnp.zeros(())
            for each, rows in zip(passes, inputs, strict=True):
                used = {
                    "params": params if each.backward else jax.lax.stop_gradient(params),
                    "batch_stats": variables[1],
                }
                outputs, _ = model.apply(used, parallel.own_share(rows), each.train, mutable=["batch_stats"])
                value += jnp.sum(outputs["logits"] ** 2)
            return value

        backward = any(each.backward for each in passes)
        return parallel.mean((jax.value_and_grad(total) if backward else total)(variables[0]))

    rng = np.random.default_rng(0)
    inputs = [255 * rng.random((parallel.round_up(each.rows), *shape), np.float32) for each in passes]
    arguments = (
        *parallel.replicate((initialize(jax.random.key(0), model, shape), inputs)),
        np.zeros(jax.local_device_count()),
    )
    program = parallel.pmap(run).lower(*arguments).compile()
    return best_seconds(lambda: program(*arguments), calls)


def flops_of_passes(model: Classifier, shape: tuple[int, ...], passes: list[Pass]) -> float:
    """XLA's count for a forward pass with plain convolutions, and twice that again for a backward one."""
    inputs = jnp.zeros((1, *shape))
    variables = jax.eval_shape(lambda: model.init(jax.random.key(0), inputs, False))
    # Winograd's form transforms each kernel once for a batch, which a count for one row would charge to every row.
    with convolution.native():
        forward = jax.jit(lambda variables, x: model.apply(variables, x, False)).lower(variables, inputs).compile()
    return forward.cost_analysis()["flops"] * sum(each.rows * (3 if each.backward else 1) for each in passes)  # type: ignore[index]


def peak_flops(precision: str) -> float:
    """A second's worth in large matrix products, on all local devices."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix, product = jnp.ones((side, side), precision), jax.jit(jnp.dot)
    return jax.local_device_count() * 2 * side**3 / best_seconds(lambda: product(matrix, matrix), 5)


def last_step(setup: Setup, recipe: Recipe, model: Classifier, source: Source) -> tuple[Any, tuple[Tree, ...]]:
    """The train step of the recipe's last phase, and arguments to lower it with."""
    method, state = recipe[-1].method, initial_state(recipe, model, source, setup.train, augmentation=setup.augment)
    layout, rows = method.layout, len(source)
    learners = 1 if layout.turns else layout.nets
    plan = Plan({}, dict.fromkeys(layout.streams, np.ones((layout.nets, rows), bool)), np.full(layout.nets, rows))  # type: ignore[arg-type]
    feed = Feed(source.inputs, FeedConfig(steps_per_call=setup.feed.steps_per_call or 1))
    _, draws = next(feed.calls(draws_of((0,), layout, plan, 0, setup.train.batch_size)))
    place = np.arange(learners, dtype=np.int32), np.float32(0), np.float32(1)
    shared = Shared(state.nets[learners:], labels_of(source), feed.resident, jax.random.key(0), *place)
    step = train_step(method, model, setup.train, setup.augment, source.inputs.shape[1:])
    return step, (Carry(state.nets[:learners], state.memory, np.int32(0)), shared, draws)


def gathered_bytes(step: Any, arguments: tuple[Tree, ...]) -> int:
    """What one step's all-gathers deliver to a device, and what their gradients send back."""
    program, total = step.lower(*arguments).as_text(), 0
    for shape, bits in re.findall(
        r'stablehlo\.(?:all_gather|reduce_scatter)".*?-> tensor<([\dx]*)[a-z]+(\d+)>', program, re.S
    ):
        total += math.prod(int(side) for side in shape.split("x") if side) * max(int(bits) // 8, 1)
    return total


def sum_count(step: Any, arguments: tuple[Tree, ...]) -> int:
    """How many sums over the devices one step is traced with. Most are BatchNorm's."""
    return step.lower(*arguments).as_text().count("stablehlo.all_reduce")
