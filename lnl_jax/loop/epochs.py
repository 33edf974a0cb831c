"""Each epoch: survey the rows, plan, train and report."""

import math
from collections import UserDict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lnl_jax.base import Labels, Layout, Memory, Method, Phase, Plan, PlanFunction, Recipe, Tree, stages, subkey
from lnl_jax.config import FeedConfig, TrainConfig
from lnl_jax.data import batches
from lnl_jax.data.source import Source
from lnl_jax.errors import warn
from lnl_jax.functional.augment import AugmentConfig
from lnl_jax.loop import inference, pretrained
from lnl_jax.loop.feed import Draw, Feed, step_count
from lnl_jax.loop.report import Report, Snapshots
from lnl_jax.loop.state import State, fresh_nets, initial_state, labels_of
from lnl_jax.loop.step import Carry, Shared, train_step
from lnl_jax.models import Classifier
from lnl_jax.runtime import hosts, parallel
from lnl_jax.runtime.compiler import Compiler

StepMetrics = dict[str, Tree]
"""Each metric of some steps, as [steps]."""


class _Epoch(NamedTuple):
    phase: Phase
    number: int  # within its stage
    train: TrainConfig  # its stage's


def _schedule(recipe: Recipe, train: TrainConfig) -> Iterator[_Epoch]:
    """Every epoch of the recipe. Each stage runs the whole learning-rate schedule."""
    all_stages = stages(recipe)
    for place, stage in enumerate(all_stages, 1):
        phase_by_epoch = [phase for phase in stage for _ in range(phase.epochs)]
        stage_train = replace(train, epochs=len(phase_by_epoch)) if len(all_stages) > 1 else train
        if place < len(all_stages) and not train.decay_early_stages:
            stage_train = replace(stage_train, final_rate=1.0)
        for number, phase in enumerate(phase_by_epoch):
            yield _Epoch(phase, number, stage_train)


def draws_of(rng_seed: tuple[int, ...], layout: Layout, plan: Plan, net: int, batch_size: int) -> dict[str, Draw]:
    """Choose the rows of every step in one net's pass.

    Args:
        rng_seed: Decides their order.
        layout: Names the streams. The first one sets the length of the pass, and the others are cycled to match it.
        plan: Gives each stream's pool of rows, and that length.
        net: Whose pools to draw from.
        batch_size: Each stream takes its share of this in a step.

    Returns:
        Each stream's rows.
    """
    sizes = {name: max(1, round(stream.share * batch_size)) for name, stream in layout.streams.items()}
    first_stream = next(iter(sizes))
    length = int(plan.length[net])
    steps = max(1, math.ceil(length / sizes[first_stream]))
    draws = {}
    for name, size in sizes.items():
        rng = np.random.default_rng([*rng_seed, net, *name.encode()])
        pool = np.asarray(plan.pools[name])[net]
        count = length if name == first_stream else steps * size
        indices, valid = batches.index_table(
            rng, pool, count=count, steps=steps, size=size, width=parallel.round_up(size)
        )
        draws[name] = Draw(indices, valid)
    return draws


class _OnDemand(UserDict[str, Tree]):
    """A dict that is filled when first read."""

    def __init__(self, fill: Callable[[], dict[str, Tree]]) -> None:
        self._fill = fill

    @cached_property
    def data(self) -> dict[str, Tree]:  # type: ignore[override]
        return self._fill()


def _stacked(own: list[Tree]) -> dict[str, Tree]:
    """The entry "own" of a survey, from each net's copy of the method's own parameters."""
    return {"own": jax.tree.map(lambda *each: jnp.stack(each), *own)} if own else {}


def _plan_from_steps(
    plan: PlanFunction, key: jax.Array, memory: Memory, own: list[Tree], by_step: Tree, labels: Labels
) -> Plan:
    return plan(key, memory, inference.by_row(by_step, len(labels.given)) | _stacked(own), labels)


class _Trainer:
    """A run's arrays on the devices, and its compiled programs."""

    def __init__(
        self, model: Classifier, source: Source, state: State, augmentation: AugmentConfig, feed: FeedConfig, seed: int
    ) -> None:
        self.nets = parallel.replicate(state.nets)
        self.memory = parallel.replicate(state.memory)
        self._labels = labels_of(source)
        self._feed = Feed(source.inputs, feed)
        self._seed = seed
        self._model = model
        self._source = source
        self._augmentation = augmentation
        self._seconds_waiting = 0.0
        self._seconds_surveying = 0.0

        self._compiler = Compiler()
        compiled = self._compiler.compiled
        shape = source.inputs.shape[1:]
        self._predictor = cache(lambda outputs: compiled(inference.predict_step(model, outputs, shape, augmentation)))
        self._tester = compiled(inference.predict_step(model, ["logits"], shape, augmentation))
        self._planner = cache(lambda plan: compiled(jax.jit(partial(_plan_from_steps, plan))))
        self._build_step = lambda method, train: compiled(train_step(method, model, train, augmentation, shape))
        self._steps: dict[tuple[Tree, TrainConfig], Callable[..., Tree]] = {}

    def key(self, epoch: int) -> jax.Array:
        return parallel.replicate(jax.random.fold_in(jax.random.key(self._seed), epoch))

    def adapt_pretrained(self, epoch: int, train: TrainConfig) -> None:
        """Ready fresh nets as `pretrained` describes. They all have the same backbone, so the first stands for all."""
        key = subkey(self.key(epoch), "pretrained")
        source, batch_size = self._source, train.batch_size
        nets = parallel.to_host(self.nets)
        moments = pretrained.measure_moments(key, self._model, nets[0], source, self._augmentation, batch_size)
        outputs = inference.survey(self._predictor(frozenset({"features"})), self.nets[:1], self._feed, batch_size)
        rows = outputs["features"][0], source.labels, source.classes
        if train.own_heads and len(nets) > 1:
            heads = [pretrained.resampled_head(net_key, *rows) for net_key in jax.random.split(key, len(nets))]
        else:
            heads = [pretrained.fitted_head(key, *rows)] * len(nets)
        moments, heads = hosts.from_first((moments, heads))
        with_heads = (net._replace(params=net.params | {"head": head}) for net, head in zip(nets, heads, strict=True))
        self.nets = parallel.replicate(tuple(pretrained.with_statistics(net, moments) for net in with_heads))

    def _surveyed(self, survey: Callable[..., Tree], layout: Layout, batch_size: int) -> dict[str, Tree]:
        """The nets' outputs on all rows, by one of the two sweeps of `inference`."""
        started = self._compiler.clock()
        outputs = survey(self._predictor(layout.sweep), self.nets, self._feed, batch_size) if layout.sweep else {}
        self._seconds_surveying = self._compiler.clock() - started
        return outputs

    def _plan(self, method: Method, epoch: int, batch_size: int) -> Plan:
        key = subkey(self.key(epoch), "plan")
        own = [net.params["own"] for net in self.nets] if method.layout.own else []
        if method.layout.host_plan:
            survey = _OnDemand(
                lambda: self._surveyed(inference.survey, method.layout, batch_size) | parallel.to_host(_stacked(own))
            )
            plan = method.plan(key, self.memory, survey, self._labels)
        else:
            by_step = self._surveyed(inference.survey_on_devices, method.layout, batch_size)
            plan = self._planner(method.plan)(key, self.memory, own, by_step, self._labels)
        plan = hosts.from_first(plan)
        self.memory |= parallel.replicate(plan.memory)
        # The order of the rows is drawn on the host, which needs only the masks for that.
        plan = parallel.to_host(plan._replace(memory={}))
        for message, happened in plan.alerts.items():
            if happened and hosts.is_first():
                warn(message)
        return plan

    def _step(self, now: _Epoch) -> Callable[..., Tree]:
        """Phases with the same loss share a program."""
        program = now.phase.method.loss, now.train
        if program not in self._steps:
            self._steps[program] = self._build_step(now.phase.method, now.train)
        return self._steps[program]

    def _take_turn(
        self, now: _Epoch, plan: Plan, learners: list[int], epoch: int, on_done: Callable[[float], object]
    ) -> list[StepMetrics]:
        """One pass of the nets numbered in `learners`. Returns each call's metrics, still on the devices."""
        step = self._step(now)
        draws = draws_of((self._seed, epoch), now.phase.method.layout, plan, learners[0], now.train.batch_size)
        steps = step_count(draws)
        shared = Shared(
            peers=tuple(net._replace(optimizer=()) for number, net in enumerate(self.nets) if number not in learners),
            labels=self._labels,
            resident=self._feed.resident,
            key=self.key(epoch),
            numbers=parallel.replicate(np.array(learners, np.int32)),
            epoch=parallel.replicate(np.float32(now.number)),
            steps=parallel.replicate(np.float32(steps)),
        )
        carry = Carry(tuple(self.nets[number] for number in learners), self.memory, parallel.replicate(np.int32(0)))

        calls: list[StepMetrics] = []
        steps_done = 0
        asked_for_rows = self._compiler.clock()
        for steps_in_call, shards in self._feed.calls(draws):
            devices_ran_dry = not calls or calls[-1]["loss"].is_ready()
            if devices_ran_dry:
                self._seconds_waiting += self._compiler.clock() - asked_for_rows
            carry, metrics = step(carry, shared, shards)
            # Staying one call ahead keeps the devices busy; a longer queue of collectives deadlocks on CPUs.
            if calls:
                calls[-1]["loss"].block_until_ready()
            on_done(steps_done / steps)
            calls.append(metrics)
            steps_done += steps_in_call
            asked_for_rows = self._compiler.clock()

        trained = dict(zip(learners, jax.block_until_ready(carry.learners), strict=True))
        self.nets = tuple(trained.get(number, net) for number, net in enumerate(self.nets))
        self.memory = carry.memory
        return calls

    def run_epoch(
        self, now: _Epoch, epoch: int, on_step: Callable[[float], object]
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Plan an epoch and train through it. Returns the report's metrics and timings."""
        layout = now.phase.method.layout
        self._seconds_waiting = self._seconds_surveying = 0.0
        compiling_before = self._compiler.seconds
        started = self._compiler.clock()
        plan = self._plan(now.phase.method, epoch, now.train.batch_size)
        planned = self._compiler.clock()

        turns = [[net] for net in range(layout.nets)] if layout.turns else [list(range(layout.nets))]

        def show_progress(turn: int, done: float) -> None:
            on_step(epoch + (turn + done) / len(turns))

        calls = []
        for turn, learners in enumerate(turns):
            calls += self._take_turn(now, plan, learners, epoch, partial(show_progress, turn))
        ended = self._compiler.clock()

        by_step = jax.tree.map(lambda *each: np.concatenate(each), *jax.device_get(calls))
        steps = len(by_step["loss"])
        metrics = {name: float(values.mean()) for name, values in by_step.items()}
        timings = {
            "seconds": ended - started,
            "seconds_per_step": (ended - planned) / steps,
            "seconds_sweeping": self._seconds_surveying,
            "seconds_planning": planned - started - self._seconds_surveying,
            "seconds_waiting": self._seconds_waiting,
            "seconds_compiling": self._compiler.seconds - compiling_before,
            "steps": steps,
        }
        return metrics, timings

    def accuracy(self, feed: Feed, labels: np.ndarray, batch_size: int) -> float:
        logits = inference.survey(self._tester, self.nets, feed, batch_size)["logits"]
        return float(np.mean(logits.sum(0).argmax(1) == labels))


def fit(
    recipe: Recipe,
    model: Classifier,
    source: Source,
    train: TrainConfig,
    *,
    augmentation: AugmentConfig = AugmentConfig(),
    feed: FeedConfig = FeedConfig(),
    test: Source | None = None,
    seed: int = 0,
    state: State | None = None,
    on_step: Callable[[float], object] = lambda epoch: None,
) -> Iterator[Report]:
    """Run a recipe on all devices of all processes.

    Args:
        recipe: The method's phases, from `methods.recipe`.
        model: The network, from `models.build_model`.
        source: The training rows.
        train: The batch size, the optimizer and its schedule.
        augmentation: How views of a row are made.
        feed: How rows reach the devices.
        test: Rows to score after each epoch. The method never sees them.
        seed: Decides the first weights, the batches and the views.
        state: A report's state to go on from. By default the run starts afresh.
        on_step: Receives the fractional epoch as training goes on.

    Yields:
        A report after each epoch.

    Raises:
        FloatingPointError: The loss or a weight is no longer finite.
    """
    state = state or initial_state(recipe, model, source, train, augmentation=augmentation, seed=seed)
    trainer = _Trainer(model, source, state, augmentation, feed, seed)
    test_feed = Feed(test.inputs, feed) if test else None
    snapshots = Snapshots()

    for epoch, now in list(enumerate(_schedule(recipe, train)))[state.epoch :]:
        starts_later_stage = epoch > 0 and now.number == 0
        if starts_later_stage:
            key = subkey(trainer.key(epoch), "weights")
            trainer.nets = parallel.replicate(fresh_nets(key, recipe, model, source, train, augmentation))
        if now.number == 0 and train.adapt_pretrained and model.pretrained:
            trainer.adapt_pretrained(epoch, train)
        metrics, timings = trainer.run_epoch(now, epoch, on_step)
        snapshot = snapshots.take(State(trainer.nets, trainer.memory, epoch + 1), metrics["loss"])
        accuracy = trainer.accuracy(test_feed, test.labels, train.batch_size) if test and test_feed else None
        selections = parallel.to_host(now.phase.method.selections(trainer.memory))
        yield Report(epoch + 1, now.phase.name, metrics, selections, accuracy, timings, snapshot)
