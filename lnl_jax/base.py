"""The contract between a method and the training loop.

A method is a record of pure functions, and knows nothing of models, files or devices. A recipe is a tuple of phases,
each of which runs one method for some epochs. In every epoch the loop does three things:

1. It surveys the training rows, if the method asks for that: it computes the nets' outputs on all of them.
2. It calls the method's `plan`, which says which rows each stream draws from.
3. It draws batches from those streams, and minimises the method's `loss` on each.

In shapes, N is the number of training rows, B the number of rows in a batch, and C the number of classes.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from annotated_types import Ge, Gt, Interval, Le
from jax import Array

Tree = Any
"""Arrays in any nesting of dicts, tuples and lists, such as a net's parameters."""

Memory = dict[str, Any]
"""What a method carries from step to step, by name. It is checkpointed, so shapes and types never change."""

Survey = Mapping[str, Any]
"""The fields of `Outputs` that a layout asks for, on all training rows without augmentation, each as [nets, N, ...]."""

EMBEDDING_SIZE = 128

# Types for the fields of options and configs. `config.override` refuses a value outside the range.
Count = Annotated[int, Ge(1), Le(2**31 - 1)]
Seed = Annotated[int, Interval(ge=0, le=2**31 - 1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Interval(ge=0, le=1)]


@jax.tree_util.register_static
class ClassCount(int):
    """An integer that stays a Python value inside `jit`, because shapes depend on it."""


class Labels(NamedTuple):
    """All that a method is told of the training labels.

    Attributes:
        given: Each row's label, which may be wrong, int[N].
        verified: Whether a person has confirmed that label, bool[N].
        classes: The number of classes, C.
        refuted: A class that a person has ruled out for the row, or -1, int[N].
    """

    given: Array
    verified: Array
    classes: int
    refuted: Array | None = None


class Stream(NamedTuple):
    """The rows that a step draws from one pool.

    Attributes:
        views: The views to make of each row: "plain", "weak", "strong", "randaugment" or "augmix".
        share: How many rows to draw, as a share of the batch size.
    """

    views: tuple[str, ...]
    share: float = 1.0


MakeOwnParams = Callable[[Array, int, int], Tree]
"""(key, the number of features, the number of classes) -> parameters of the method's own, such as an extra head."""


@dataclass(frozen=True)
class Layout:
    """What a method's steps need. It decides the shapes of their arrays, and so what is compiled.

    Attributes:
        streams: The streams that make up a batch, by name. The first one sets the length of an epoch.
        nets: How many nets are trained.
        turns: Whether each net gets a pass of its own, with its peers frozen. Otherwise all learn from one batch.
        embedding: Whether the model needs a projection head, which gives `Outputs.embedding`.
        sweep: The fields of `Outputs` that the survey holds: what `plan` reads for all training rows.
        host_plan: Whether `plan` needs values rather than tracers. It is then not compiled, and the survey runs only if
            `plan` looks at it.
        own: Makes the method's own parameters. Each net trains its copy as `params[slot]["own"]`, and `plan` finds all
            copies in `survey["own"]`.
        teacher: Whether `memory["teacher"]` starts as a copy of the net's parameters. Those of several nets are
            stacked along a new first axis.
    """

    streams: Mapping[str, Stream]
    nets: int = 1
    turns: bool = False
    embedding: bool = False
    sweep: frozenset[str] = frozenset()
    host_plan: bool = False
    own: MakeOwnParams | None = None
    teacher: bool = False


class Outputs(NamedTuple):
    """What a net computes for some rows.

    Attributes:
        logits: A score for each class, [B, C].
        features: The backbone's output, [B, F].
        representation: The most general description of a row: the input if it is a vector, and else the features.
        embedding: The projection head's output at unit length, [B, 128], if the layout asks for one.
        stats: The net's BatchNorm statistics after this pass.
    """

    logits: Array
    features: Array
    representation: Array
    embedding: Array | None
    stats: Tree


class Rows(NamedTuple):
    """One stream's part of a batch.

    Attributes:
        indices: Each row's number in the training set, int[B].
        label: Its given label, int[B].
        verified: Whether a person has confirmed that label, bool[B].
        valid: False for filler, which pads the batch to a fixed size and must not reach the loss, bool[B].
        views: The stream's views of the rows, each [B, H, W, 3] or [B, D].
    """

    indices: Array
    label: Array
    verified: Array
    valid: Array
    views: tuple[Array, ...]


Batch = dict[str, Rows]
"""The rows of one step, by the name of their stream."""


class Forward(Protocol):
    """Runs a net."""

    def __call__(self, params: Tree, slot: int, inputs: Array | Sequence[Array], train: bool = True) -> Outputs:
        """Returns the outputs of the net whose parameters are `params[slot]`.

        Several views given as a tuple share one pass, and their outputs are concatenated. Prefer that to concatenating
        the views, since it lets each device keep to its own rows. With `train`, BatchNorm uses the batch's statistics.
        """


class Context(NamedTuple):
    """What the loop lends to a loss.

    Attributes:
        forward: Runs a net, as `forward(params, slot, inputs, train=True)`.
        learners: For each net that is being trained, its slot in `params` and its number among all nets. The learners
            come first in `params`, so a net that takes its turn is always in slot 0.
        epoch: The fractional epoch, counted from the start of the stage.
        classes: The number of classes, C.
        classify: Applies a net's head, as `classify(params, slot, features)`, and returns logits.
        grad: Returns the gradient of a function of the parameters over the whole batch, as `grad(function, params)`.
    """

    forward: Forward
    learners: tuple[tuple[int, Array], ...]
    epoch: Array
    classes: int
    classify: Callable[[Tree, int, Array], Array]
    grad: Callable[[Callable[[Tree], Array], Tree], Tree]


class Plan(NamedTuple):
    """What a method decides at the start of an epoch.

    Attributes:
        memory: The entries of the memory that changed.
        pools: For each stream, the rows that each net draws from, bool[nets, N].
        length: How many rows of the first stream make an epoch, int[nets].
        alerts: Warnings for the user, each with a boolean that says whether to give it.
    """

    memory: Memory
    pools: dict[str, Array]
    length: Array
    alerts: Mapping[str, Array] = {}


class Aux(NamedTuple):
    """What a step returns beside its loss.

    Attributes:
        stats: The BatchNorm statistics to keep, one entry for each learner.
        memory: The entries of the memory that changed.
        metrics: Single numbers, whose means over the epoch are reported.
        embedded: Labelled rows, and embeddings that start with theirs, for a wrapper that wants to reuse the pass.
    """

    stats: tuple[Tree, ...]
    memory: Memory
    metrics: dict[str, Array]
    embedded: tuple[Rows, Array | None] | None = None


PlanFunction = Callable[[Array, Memory, Survey, Labels], Plan]
"""(key, memory, survey, labels) -> the plan of an epoch."""

LossFunction = Callable[[Array, Tree, Memory, Batch, Context], tuple[Array, Aux]]
"""(key, each net's parameters, memory, batch, context) -> the loss, a single number, and what goes with it."""

InitFunction = Callable[[Labels], Memory]
"""labels -> the method's first memory."""

SelectionsFunction = Callable[[Memory], dict[str, Array]]
"""memory -> masks of rows by name, each bool[nets, N]."""


class Method(NamedTuple):
    """A way to train for some epochs, as pure functions.

    Attributes:
        layout: What the steps need.
        plan: Runs once an epoch.
        loss: Runs once a step. It sees the whole batch, whatever the number of devices.
        init: Makes the method's entries in the memory.
        selections: Gives the masks to report. A benchmark scores "clean", "relabel" and "open" against the truth.
    """

    layout: Layout
    plan: PlanFunction
    loss: LossFunction
    init: InitFunction = lambda labels: {}
    selections: SelectionsFunction = lambda memory: {}


class Phase(NamedTuple):
    """Some epochs of one method.

    Attributes:
        name: Appears in logs and plots, as "warm-up" or "main" do.
        method: What trains.
        epochs: For how long.
        restart: Whether the phase opens a new stage, with fresh weights, optimizer and schedule but the same memory.
    """

    name: str
    method: Method
    epochs: int
    restart: bool = False


Recipe = tuple[Phase, ...]
"""The phases of a whole run, in order."""


class Budget(NamedTuple):
    """What a recipe may spend.

    Attributes:
        epochs: The epochs of the whole run.
        warmup: How many of them are warm-up.
        from_scratch: Whether the net's representation means nothing until warm-up has trained it.
        has_backbone: Whether the net learns its features from images, and is not given them as vectors.
    """

    epochs: int
    warmup: int
    from_scratch: bool = True
    has_backbone: bool = False

    def split(self, count: int) -> list["Budget"]:
        """Returns equal budgets for `count` stages, or for fewer if a stage would get under two epochs.

        Examples:
            >>> [(stage.epochs, stage.warmup) for stage in Budget(epochs=9, warmup=3).split(2)]
            [(4, 2), (5, 2)]
        """
        count = max(1, min(count, self.epochs // 2))
        budgets = []
        for stage in range(count):
            epochs = (self.epochs + stage) // count
            warmup = max(1, min(self.warmup, epochs // 2))
            budgets.append(self._replace(epochs=epochs, warmup=warmup))
        return budgets


def in_stages(*recipes: Recipe) -> Recipe:
    """Returns one recipe that runs `recipes` in turn, each from fresh weights."""
    phases = list(recipes[0])
    for opening, *rest in recipes[1:]:
        phases += [opening._replace(restart=True), *rest]
    return tuple(phases)


def stages(recipe: Recipe) -> list[Recipe]:
    """Returns the recipe of each stage. It undoes `in_stages`."""
    restarts = [number for number, phase in enumerate(recipe) if phase.restart and number > 0]
    return [recipe[start:stop] for start, stop in pairwise([0, *restarts, len(recipe)])]


def revise(recipe: Recipe, start: int, stop: int, change: Callable[[Method], Method]) -> Recipe:
    """Change the method of some epochs, cutting phases where needed.

    Args:
        recipe: The phases to revise.
        start: The first epoch to change, counted from 0.
        stop: The epoch after the last one to change.
        change: Makes the new method from the old.

    Returns:
        A recipe of as many epochs.
    """
    revised = []
    phase_start = 0
    for phase in recipe:
        phase_stop = phase_start + phase.epochs
        change_start = min(max(start, phase_start), phase_stop)
        change_stop = min(max(stop, change_start), phase_stop)
        pieces = (phase_start, change_start, False), (change_start, change_stop, True), (change_stop, phase_stop, False)
        for piece_start, piece_stop, is_changed in pieces:
            if piece_stop > piece_start:
                method = change(phase.method) if is_changed else phase.method
                restart = phase.restart and piece_start == phase_start
                revised.append(Phase(phase.name, method, piece_stop - piece_start, restart))
        phase_start = phase_stop
    return tuple(revised)


def watch(recipe: Recipe, start: int, stop: int, observe: Callable[[Memory, Array, Labels], Memory]) -> Recipe:
    """Let a function write to the memory ahead of the plans of some epochs.

    Args:
        recipe: The phases to watch.
        start: The first epoch to watch, counted from 0.
        stop: The epoch after the last one to watch.
        observe: Takes the memory, all rows' logits as [nets, N, C], and the labels. It returns entries of the memory.

    Returns:
        A recipe of as many epochs.
    """

    def watching(method: Method) -> Method:
        def plan(key: Array, memory: Memory, survey: Survey, labels: Labels) -> Plan:
            observed = observe(memory, survey["logits"], labels)
            own_plan = method.plan(key, memory | observed, survey, labels)
            return own_plan._replace(memory=own_plan.memory | observed)

        layout = replace(method.layout, sweep=method.layout.sweep | {"logits"})
        return method._replace(plan=plan, layout=layout)

    return revise(recipe, start, stop, watching)


def subkey(key: Array, name: str) -> Array:
    """Returns a random key for the purpose called `name`, so that adding a draw never disturbs the others."""
    return jax.random.fold_in(key, zlib.crc32(name.encode()) >> 1)


def masked_mean(values: Array, mask: Array) -> Array:
    """Average over some rows.

    Args:
        values: [B, ...].
        mask: The rows that count, bool[B].

    Returns:
        Their mean, [...]. It is 0 if there are none.

    Examples:
        >>> print(masked_mean(jnp.array([1.0, 3.0, 50.0]), jnp.array([True, True, False])))
        2.0
    """
    mask = mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
    return jnp.where(mask, values, 0).sum(0) / jnp.maximum(mask.sum(), 1)
