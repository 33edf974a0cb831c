"""The one training loop. Files, printing and early stopping belong to its caller."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lnl_jax import optimizers, parallel
from lnl_jax.augment import AugmentConfig
from lnl_jax.base import ClassCount, Labels, Memory, Method, Plan, Recipe, Rows, Tree, stages, subkey
from lnl_jax.data import batches
from lnl_jax.data.source import Inputs, Source
from lnl_jax.errors import warn
from lnl_jax.models import Classifier, initialize
from lnl_jax.step import Net, Shared, predict_step, train_step


class State(NamedTuple):
    """Everything that a run needs to go on. Keys derive from the seed and the epoch, so none is stored."""

    nets: tuple[Net, ...]
    memory: Memory
    epoch: int  # how many are done


@dataclass(frozen=True)
class Report:
    state: State  # in NumPy arrays
    phase: str
    metrics: dict[str, float]  # means over the epoch's steps
    selections: dict[str, np.ndarray]  # bool[nets, N]
    test_accuracy: float | None
    seconds: float  # planning and training; neither compiling nor testing
    seconds_per_step: float


def labels_of(source: Source) -> Labels:
    verified = np.zeros(len(source), bool) if source.verified is None else source.verified
    refuted = np.full(len(source), -1) if source.refuted is None else source.refuted
    given = jnp.asarray(source.labels, jnp.int32)
    return Labels(given, jnp.asarray(verified), ClassCount(source.classes), jnp.asarray(refuted, jnp.int32))


def initial_state(
    recipe: Recipe, model: Classifier, source: Source, train: optimizers.TrainConfig, *, seed: int = 0
) -> State:
    """Fresh nets, and the memory of every phase, so that a checkpoint's tree never changes."""
    key = subkey(jax.random.key(seed), "weights")
    nets = []
    for number in range(recipe[0].method.layout.nets):
        params, stats = initialize(jax.random.fold_in(key, number), model, source.inputs.shape[1:])
        for own in {phase.method.layout.own for phase in recipe} - {None}:
            params["own"] = own(
                subkey(jax.random.fold_in(key, number), "own"), len(params["head"]["kernel"]), model.classes
            )
        nets.append(Net(params, stats, jax.jit(optimizers.direction(train).init)(params)))
    labels = labels_of(source)
    memory: Memory = {}
    for phase in recipe:
        memory |= phase.method.init(labels)
    if any(phase.method.layout.teacher for phase in recipe):
        memory["teacher"] = nets[0].params
    return State(parallel.to_host(tuple(nets)), parallel.to_host(memory), epoch=0)


class _Compiler:
    """Compiles each function on its first call and never again: a changed shape is an error, not a slow run."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def once(self, function: Any) -> Callable[..., Tree]:
        compiled = None

        def call(*arguments: Tree) -> Tree:
            nonlocal compiled
            if compiled is None:
                start = time.perf_counter()
                compiled = function.lower(*arguments).compile()
                self.seconds += time.perf_counter() - start
            return compiled(*arguments)

        return call

    def clock(self) -> float:
        """Seconds, standing still during compilation."""
        return time.perf_counter() - self.seconds


def sweep(
    predict: Callable[..., dict[str, jax.Array]], nets: tuple[Net, ...], inputs: Inputs, batch_size: int
) -> dict[str, np.ndarray]:
    """Every net's outputs on all rows, as [nets, N, ...]."""
    width = parallel.round_up(min(batch_size * (8 if len(inputs.shape) == 2 else 1), len(inputs)))
    table = np.resize(np.arange(len(inputs)), (-(-len(inputs) // width), width))
    parts: list[list[Tree]] = [[] for _ in nets]
    for shards in batches.prefetch(lambda index: parallel.shard(inputs[index]), table):
        for net, part in zip(nets, parts, strict=True):
            part.append(parallel.to_host(predict(net.params, net.stats, shards)))
    return {
        name: np.stack([np.concatenate([batch[name] for batch in part])[: len(inputs)] for part in parts])
        for name in parts[0][0]
    }


def _batches(
    rng_seed: tuple[int, ...], method: Method, plan: Plan, net: int, source: Source, batch_size: int
) -> tuple[int, Iterator[dict[str, Rows]]]:
    """The number of steps in one net's pass, and their sharded rows."""
    sizes = {name: max(1, round(stream.share * batch_size)) for name, stream in method.layout.streams.items()}
    lead, length = next(iter(sizes)), int(plan.length[net])
    steps = max(1, -(-length // sizes[lead]))
    tables = {
        name: batches.index_table(
            np.random.default_rng([*rng_seed, net, *name.encode()]),
            np.asarray(plan.pools[name])[net],
            count=length if name == lead else steps * size,
            steps=steps,
            size=size,
            width=parallel.round_up(size),
        )
        for name, size in sizes.items()
    }
    labels = source.labels.astype(np.int32)
    verified = np.zeros(len(source), bool) if source.verified is None else source.verified

    def rows(index: np.ndarray, valid: np.ndarray) -> Rows:
        parts = index, labels[index], verified[index], valid, (source.inputs[index],)
        return Rows(*jax.tree.map(parallel.shard, parts))

    def load(step: int) -> dict[str, Rows]:
        return {name: rows(index[step], valid[step]) for name, (index, valid) in tables.items()}

    return steps, batches.prefetch(load, range(steps))


def _checked(metrics: Tree, epoch: int) -> dict[str, float]:
    values = {name: float(value) for name, value in metrics.items()}
    if not np.isfinite(values["loss"]):
        raise FloatingPointError(f"the loss became {values['loss']} in epoch {epoch + 1}; try a lower learning rate")
    return values


class _EpochLog:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._ticks = clock, [clock()]
        self._metrics: list[dict[str, float]] = []

    def note(
        self, on_step: Callable[[float], object], start: float, stride: float, done: int, metrics: dict[str, float]
    ) -> None:
        self._metrics.append(metrics)
        self._ticks.append(self._clock())
        on_step(start + done * stride)

    def means(self) -> dict[str, float]:
        return {name: float(np.mean([step[name] for step in self._metrics])) for name in self._metrics[0]}

    def seconds_per_step(self) -> float:
        return float(np.median(np.diff(self._ticks)))


def _train_pass(
    step: Callable[..., Tree],
    learners: tuple[Net, ...],
    shared: Shared,
    rows: Iterator[dict[str, Rows]],
    steps: int,
    on_done: Callable[[int, dict[str, float]], None],
) -> tuple[tuple[Net, ...], Memory]:
    """One pass of `learners`, from the start of the epoch in `shared`. `on_done` gets each step's metrics."""
    epoch, memory, pending = int(shared.epoch), shared.memory, None
    for number, shards in enumerate(rows):
        now = shared._replace(memory=memory, step=np.int32(number), epoch=np.float32(epoch + number / steps))
        learners, changed, metrics = step(learners, now, shards)
        memory = memory | changed
        # Waiting one step behind keeps the devices busy; a long queue of collectives deadlocks on CPUs.
        if pending:
            on_done(number, _checked(pending, epoch))
        pending = metrics
    on_done(steps, _checked(pending, epoch))
    return learners, memory


def fit(
    recipe: Recipe,
    model: Classifier,
    source: Source,
    train: optimizers.TrainConfig,
    *,
    augmentation: AugmentConfig = AugmentConfig(),
    test: Source | None = None,
    seed: int = 0,
    state: State | None = None,
    on_step: Callable[[float], object] = lambda epoch: None,
) -> Iterator[Report]:
    """Run `recipe` on all local devices, from `state` if given, and yield a report after each epoch.

    `on_step` receives the fractional epoch. A non-finite loss or weight raises `FloatingPointError`.
    """
    state = state or initial_state(recipe, model, source, train, seed=seed)
    nets, memory = parallel.replicate((state.nets, state.memory))
    labels = parallel.replicate(labels_of(source))
    compiler = _Compiler()
    predictor = cache(lambda outputs: compiler.once(predict_step(model, outputs)))
    planner = cache(lambda plan: compiler.once(jax.jit(plan)))
    tester = compiler.once(predict_step(model, ["logits"]))
    steps_by_loss: dict[Callable[..., Tree], Callable[..., Tree]] = {}
    schedule = [phase for phase in recipe for _ in range(phase.epochs)]

    for epoch in range(state.epoch, len(schedule)):
        name, method, _, _ = schedule[epoch]
        starts = np.cumsum([0] + [sum(phase.epochs for phase in stage) for stage in stages(recipe)])
        start = int(starts[starts <= epoch].max())
        if epoch == start > 0:
            nets = parallel.replicate(initial_state(recipe, model, source, train, seed=seed + epoch).nets)
        layout, started = method.layout, compiler.clock()
        key = parallel.replicate(jax.random.fold_in(jax.random.key(seed), epoch))
        outputs = sweep(predictor(layout.sweep), nets, source.inputs, train.batch_size) if layout.sweep else {}
        if layout.own:
            outputs["own"] = jax.tree.map(lambda *each: jnp.stack(each), *(net.params["own"] for net in nets))
        plan = (method.plan if layout.host_plan else planner(method.plan))(subkey(key, "plan"), memory, outputs, labels)
        memory |= parallel.replicate(plan.memory)
        for message, happened in plan.alerts.items():
            if happened:
                warn(message)

        if method.loss not in steps_by_loss:
            steps_by_loss[method.loss] = compiler.once(train_step(method, model, train, augmentation))
        turns = [[net] for net in range(layout.nets)] if layout.turns else [list(range(layout.nets))]
        log = _EpochLog(compiler.clock)
        for turn, numbers in enumerate(turns):
            peers = tuple(nets[net] for net in range(layout.nets) if net not in numbers)
            shared = Shared(peers, memory, key, np.array(numbers, np.int32), 0, epoch - start)
            steps, rows = _batches((seed, epoch), method, plan, numbers[0], source, train.batch_size)
            note = partial(log.note, on_step, epoch + turn / len(turns), 1 / len(turns) / steps)
            learners = tuple(nets[net] for net in numbers)
            learners, memory = _train_pass(steps_by_loss[method.loss], learners, shared, rows, steps, note)
            trained = dict(zip(numbers, learners, strict=True))
            nets = tuple(trained.get(number, net) for number, net in enumerate(nets))
        seconds = compiler.clock() - started

        state = State(parallel.to_host(nets), parallel.to_host(memory), epoch + 1)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.nets)):
            raise FloatingPointError(f"the weights became non-finite in epoch {epoch + 1}; try a lower learning rate")
        accuracy = None
        if test is not None:
            logits = sweep(tester, nets, test.inputs, train.batch_size)["logits"].sum(0)
            accuracy = float(np.mean(logits.argmax(1) == test.labels))
        yield Report(
            state=state,
            phase=name,
            metrics=log.means(),
            selections=parallel.to_host(method.selections(state.memory)),
            test_accuracy=accuracy,
            seconds=seconds,
            seconds_per_step=log.seconds_per_step(),
        )
