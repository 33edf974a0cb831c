"""The nets' outputs on every row of a set, unaugmented and in inference mode."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from lnl_jax.base import Tree
from lnl_jax.functional import augment
from lnl_jax.loop.feed import Draw, Feed, inputs_of, over_steps
from lnl_jax.loop.step import Net
from lnl_jax.models import Classifier
from lnl_jax.runtime import hardware, parallel

Outputs = dict[str, Array]
Predict = Callable[[Tree, Array | None, Draw], Outputs]

# With no gradients to hold, a call can take more rows than a train step. A CPU gains only for vectors.
WIDER = 8


def predict_step(
    model: Classifier,
    outputs: Collection[str],
    shape: tuple[int, ...],
    augmentation: augment.AugmentConfig = augment.AugmentConfig(),
) -> Predict:
    """Build the pmap'd function that `survey` calls.

    Args:
        model: The network.
        outputs: Which of its outputs to return, such as "logits".
        shape: Of one row's input.
        augmentation: Only its crop applies, which is taken at the centre.

    Returns:
        (variables, the feed's resident set, a draw) -> each output, as [steps, rows, ...].
    """

    def plain_view(row: Array) -> Array:
        return augment.view(jax.random.key(0), row, "plain", augmentation)

    def predict(variables: Tree, resident: Array | None, draws: Draw) -> dict[str, Array]:
        def one_step(_: None, draw: Draw) -> tuple[None, dict[str, Array]]:
            inputs = jax.vmap(plain_view)(inputs_of(draw, resident, shape))
            all_outputs: Tree = model.apply(variables, inputs, False)
            return None, parallel.gather({name: all_outputs[name] for name in outputs})

        return over_steps(one_step, None, draws)[1]

    return parallel.pmap(predict)


def _rows_by_step(feed: Feed, batch_size: int) -> np.ndarray:
    """All row numbers in order, as [steps, rows]. The last step is filled up from the start."""
    count = feed.shape[0]
    is_wide = len(feed.shape) == 2 or (feed.resident is not None and not hardware.on_cpu())
    most_rows = batch_size * (WIDER if is_wide else 1)
    steps = math.ceil(count / most_rows)
    width = parallel.round_up(math.ceil(count / steps))
    return np.resize(np.arange(count, dtype=np.int32), (steps, width))


def _calls(predict: Predict, nets: Sequence[Net], feed: Feed, rows: np.ndarray) -> Iterator[tuple[int, int, Outputs]]:
    """Each call's net, first step and outputs. They come one call behind, so that the devices never wait."""
    first_step = 0
    pending = None
    for steps, draws in feed.calls({"all": Draw(rows, valid=np.ones(rows.shape, bool))}):
        for number, net in enumerate(nets):
            outputs = predict({"params": net.params, "batch_stats": net.stats}, feed.resident, draws["all"])
            if pending:
                yield jax.block_until_ready(pending)
            pending = number, first_step, outputs
        first_step += steps
    assert pending
    yield pending


def by_row(outputs: Tree, count: int) -> Tree:
    """Returns outputs that are laid out by step, [nets, steps, rows, ...], as [nets, `count`, ...]."""
    return {name: value.reshape(len(value), -1, *value.shape[3:])[:, :count] for name, value in outputs.items()}


def survey(predict: Predict, nets: Sequence[Net], feed: Feed, batch_size: int) -> dict[str, np.ndarray]:
    """Run every net on all rows of a set.

    Args:
        predict: From `predict_step`.
        nets: Their weights.
        feed: The set.
        batch_size: That of training, which shows how many rows fit on the devices.

    Returns:
        Each output, as [nets, N, ...].
    """
    rows = _rows_by_step(feed, batch_size)
    results: dict[str, np.ndarray] = {}
    for net, first_step, outputs in _calls(predict, nets, feed, rows):
        for name, value in outputs.items():
            if name not in results:
                results[name] = np.empty((len(nets), *rows.shape, *value.shape[2:]), value.dtype)
            results[name][net, first_step : first_step + len(value)] = value
    return by_row(results, feed.shape[0])


@partial(jax.jit, static_argnums=1)
def _room_for(outputs: Outputs, shape: tuple[int, ...]) -> Outputs:
    return {name: jnp.zeros((*shape, *value.shape[1:]), value.dtype) for name, value in outputs.items()}


@partial(jax.jit, donate_argnums=0)
def _stored(results: Outputs, net: int, first_step: int, outputs: Outputs) -> Outputs:
    def store(whole: Array, part: Array) -> Array:
        return jax.lax.dynamic_update_slice(whole, part[None], (net, first_step, *[0] * (part.ndim - 1)))

    return jax.tree.map(store, results, outputs)


def survey_on_devices(predict: Predict, nets: Sequence[Net], feed: Feed, batch_size: int) -> Outputs:
    """As `survey`, but nothing is copied to the host, and the outputs are still to be put through `by_row`."""
    rows = _rows_by_step(feed, batch_size)
    results: Outputs = {}
    for net, first_step, outputs in _calls(predict, nets, feed, rows):
        results = results or parallel.replicate(_room_for(outputs, (len(nets), len(rows))))
        results = _stored(results, net, first_step, outputs)
    return jax.block_until_ready(results)
