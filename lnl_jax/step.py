"""From a method to its pmap'd train step."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from lnl_jax import augment, optimizers, parallel
from lnl_jax.base import Context, Labels, Memory, Method, Outputs, Rows, Tree, subkey
from lnl_jax.feed import Draw, inputs_of
from lnl_jax.models import Classifier


class Net(NamedTuple):
    """Each net has its own optimizer state, or momentum would move a frozen peer."""

    params: Tree
    stats: Tree
    optimizer: Tree


class Carry(NamedTuple):
    """What a step changes. Its buffers are reused for the result."""

    learners: tuple[Net, ...]
    memory: Memory
    step: Any  # within the pass


class Shared(NamedTuple):
    """What stays the same through a pass, whole on every device."""

    peers: tuple[Net, ...]
    labels: Labels
    resident: Array | None
    key: Array
    numbers: Any  # the learners' net numbers: data, so that every turn shares one trace
    epoch: Any
    steps: Any


def _views(key: Array, inputs: Array, kinds: tuple[str, ...], config: augment.AugmentConfig) -> tuple[Array, ...]:
    """The whole batch's views, each device augmenting its own rows."""

    def draw(number: int, kind: str) -> Array:
        # Keys follow a row's place in the whole batch, so views do not depend on the number of devices.
        keys = jax.random.split(jax.random.fold_in(key, number), len(inputs) * jax.lax.axis_size(parallel.AXIS))
        view = jax.vmap(partial(augment.view, kind=kind, config=config))(parallel.own_share(keys), inputs)
        if inputs.dtype != jnp.uint8:
            return parallel.gather(view)
        # Images are the one large thing that devices exchange for each row, so they travel as flat bytes.
        pixels = parallel.gather(jnp.round(view).astype(jnp.uint8).reshape(len(view), -1))
        return pixels.reshape(-1, *view.shape[1:]).astype(view.dtype)

    return tuple(draw(*each) for each in enumerate(kinds))


def _context(key: Array, model: Classifier, nets: tuple[Net, ...], numbers: Array, epoch: Array) -> Context:
    def forward(params: Tree, slot: int, inputs: Array, train: bool = True) -> Outputs:
        variables = {"params": params[slot], "batch_stats": nets[slot].stats}
        own = parallel.own_share(inputs)
        rngs = {"dropout": jax.random.fold_in(key, slot)}
        outputs, changed = model.apply(variables, own, train, rngs=rngs, mutable=["batch_stats"])
        return Outputs(**parallel.gather(outputs), stats=changed.get("batch_stats", {}))

    def classify(params: Tree, slot: int, features: Array) -> Array:
        return features @ params[slot]["head"]["kernel"] + params[slot]["head"]["bias"]

    def grad(function: Callable[[Tree], Array], params: Tree) -> Tree:
        return parallel.mean(jax.grad(function)(params))

    return Context(forward, tuple(enumerate(numbers)), epoch, model.classes, classify, grad)


def train_step(
    method: Method,
    model: Classifier,
    train: optimizers.TrainConfig,
    augmentation: augment.AugmentConfig,
    shape: tuple[int, ...],
) -> Callable[[Carry, Shared, dict[str, Draw]], tuple[Carry, dict[str, Array]]]:
    """As many updates as the draws hold, on inputs of `shape`. Returns the metrics of each."""

    def rows(key: Array, shared: Shared, draw: Draw, kinds: tuple[str, ...]) -> Rows:
        indices, valid = parallel.gather((draw.indices, draw.valid))
        views = _views(key, inputs_of(draw, shared.resident, shape), kinds, augmentation)
        return Rows(indices, shared.labels.given[indices], shared.labels.verified[indices], valid, views)

    @jax.jit  # so that calls of different lengths share a trace
    def step(shared: Shared, carry: Carry, draws: dict[str, Draw]) -> tuple[Carry, dict[str, Array]]:
        key = jax.random.fold_in(jax.random.fold_in(shared.key, shared.numbers[0]), carry.step)
        epoch = shared.epoch + carry.step / shared.steps
        streams = method.layout.streams
        batch = {name: rows(subkey(key, name), shared, draw, streams[name].views) for name, draw in draws.items()}
        context = _context(subkey(key, "dropout"), model, carry.learners + shared.peers, shared.numbers, epoch)

        def objective(own: tuple[Tree, ...]) -> Tree:
            params = own + tuple(peer.params for peer in shared.peers)
            return method.loss(subkey(key, "loss"), params, carry.memory, batch, context)

        own = tuple(net.params for net in carry.learners)
        (loss, aux), gradients = jax.value_and_grad(objective, has_aux=True)(own)
        updated = []
        for net, gradient, stats in zip(carry.learners, parallel.mean(gradients), aux.stats, strict=True):
            params, optimizer = optimizers.update(train, net.params, net.optimizer, gradient, epoch)
            updated.append(Net(params, stats, optimizer))
        return Carry(tuple(updated), carry.memory | aux.memory, carry.step + 1), {"loss": loss, **aux.metrics}

    def steps(carry: Carry, shared: Shared, draws: dict[str, Draw]) -> tuple[Carry, dict[str, Array]]:
        return jax.lax.scan(partial(step, shared), carry, draws)

    return parallel.pmap(steps, donate=True)
