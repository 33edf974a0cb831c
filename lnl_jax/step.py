"""From a method to its pmap'd train step, and from a model to its pmap'd prediction step."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import Array

from lnl_jax import augment, optimizers, parallel
from lnl_jax.base import Context, Memory, Method, Outputs, Rows, Tree, subkey
from lnl_jax.models import Classifier


class Net(NamedTuple):
    """Each net has its own optimizer state, or momentum would move a frozen peer."""

    params: Tree
    stats: Tree
    optimizer: Tree


class Shared(NamedTuple):
    """What every device sees whole in a step, beside the nets being trained."""

    peers: tuple[Net, ...]
    memory: Memory
    key: Array
    numbers: Any  # the learners' net numbers: data, so that every turn shares one trace
    step: Any
    epoch: Any


def train_step(
    method: Method, model: Classifier, train: optimizers.TrainConfig, augmentation: augment.AugmentConfig
) -> Callable[[tuple[Net, ...], Shared, dict[str, Rows]], tuple[tuple[Net, ...], Memory, dict[str, Array]]]:
    """One update. Rows arrive sharded, with the raw inputs as their only view."""

    def with_views(key: Array, rows: Rows, kinds: tuple[str, ...]) -> Rows:
        # Keys follow a row's place in the whole batch, so views do not depend on the number of devices.
        def draw(number: int, kind: str) -> Array:
            keys = jax.random.split(jax.random.fold_in(key, number), len(rows.indices) * jax.local_device_count())
            one = partial(augment.view, kind=kind, config=augmentation)
            return jax.vmap(one)(parallel.own_share(keys), rows.views[0])

        return parallel.gather(rows._replace(views=tuple(draw(*each) for each in enumerate(kinds))))

    def step(
        learners: tuple[Net, ...], shared: Shared, shards: dict[str, Rows]
    ) -> tuple[tuple[Net, ...], Memory, dict[str, Array]]:
        nets = learners + shared.peers
        key = jax.random.fold_in(jax.random.fold_in(shared.key, shared.numbers[0]), shared.step)
        streams = method.layout.streams
        batch = {name: with_views(subkey(key, name), rows, streams[name].views) for name, rows in shards.items()}

        def forward(params: Tree, slot: int, inputs: Array, train: bool = True) -> Outputs:
            variables = {"params": params[slot], "batch_stats": nets[slot].stats}
            outputs, changed = model.apply(variables, parallel.own_share(inputs), train, mutable=["batch_stats"])
            return Outputs(**parallel.gather(outputs), stats=changed.get("batch_stats", {}))

        def classify(params: Tree, slot: int, features: Array) -> Array:
            return features @ params[slot]["head"]["kernel"] + params[slot]["head"]["bias"]

        def grad(function: Callable[[Tree], Array], params: Tree) -> Tree:
            return parallel.mean(jax.grad(function)(params))

        def objective(own: tuple[Tree, ...]) -> Tree:
            context = Context(forward, tuple(enumerate(shared.numbers)), shared.epoch, model.classes, classify, grad)
            params = own + tuple(peer.params for peer in shared.peers)
            return method.loss(subkey(key, "loss"), params, shared.memory, batch, context)

        (loss, aux), gradients = jax.value_and_grad(objective, has_aux=True)(tuple(net.params for net in learners))
        updated = []
        for net, gradient, stats in zip(learners, parallel.mean(gradients), aux.stats, strict=True):
            params, optimizer = optimizers.update(train, net.params, net.optimizer, gradient, shared.epoch)
            updated.append(Net(params, stats, optimizer))
        return tuple(updated), aux.memory, {"loss": loss, **aux.metrics}

    return parallel.pmap(step, donate=True)


def predict_step(model: Classifier, outputs: Collection[str]) -> Callable[[Tree, Tree, Array], dict[str, Array]]:
    """(params, stats, sharded inputs) -> the named outputs, unaugmented and in inference mode."""

    def predict(params: Tree, stats: Tree, inputs: Array) -> dict[str, Array]:
        everything: Tree = model.apply({"params": params, "batch_stats": stats}, inputs, False)
        return parallel.gather({name: everything[name] for name in outputs})

    return parallel.pmap(predict)
