"""Making the model: try each candidate on rows that it did not learn from, and blend those that earn a say."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from lnl_jax import learners
from lnl_jax.data import labels
from lnl_jax.errors import DataWarning, require, require_known
from lnl_jax.learners import Blend, blend
from lnl_jax.loop.step import Net
from lnl_jax.posterior import Part
from lnl_jax.posterior.features import sum_by
from lnl_jax.runtime import progress
from lnl_jax.workflows import fitting
from lnl_jax.workflows.fitting import Lesson
from lnl_jax.workflows.model import Model

FEWEST_TO_TRY_A_NET_ON_COLUMNS = 1000  # with fewer rows, it would take most of the time and seldom get a say

ClassWeight = Literal["balanced"] | Mapping[Any, float] | None
"""How much a mistake on each class costs: "balanced" for equal classes, or a weight for each label."""


class Trial(NamedTuple):
    """The blend's chances for labelled rows that its parts had not learned from.

    Attributes:
        rows: int[H], their places among the labelled rows.
        probabilities: [H, C].
    """

    rows: np.ndarray
    probabilities: np.ndarray


class Chosen(NamedTuple):
    """The model, its trial, and each of its parts' share of the say, by a name for people."""

    model: Model
    trial: Trial
    shares: dict[str, float]


def check_class_weight(class_weight: ClassWeight, given_labels: Sequence[str]) -> None:
    """Refuse a `class_weight` that makes no sense, before anything slow."""
    if isinstance(class_weight, Mapping):
        for name in labels.as_names(list(class_weight))[0]:
            require_known("class", name, set(given_labels))
        weights = np.array(list(class_weight.values()), float)
        require(np.isfinite(weights).all() and (weights >= 0).all(), "a class's weight must be a number from 0 up")
    elif class_weight is not None:
        require_known("class weight", str(class_weight), ["balanced"])


def _leaning(class_weight: ClassWeight, class_names: list[str], class_shares: np.ndarray) -> np.ndarray:
    """[C], to add to the logits. By Bayes' rule, that is all that weighing the classes would have changed."""
    if class_weight == "balanced":
        return -np.log(class_shares)
    given: Mapping[Any, float] = class_weight if isinstance(class_weight, Mapping) else {}
    weight_of = dict(zip(labels.as_names(list(given))[0], given.values(), strict=True))
    return np.log([max(weight_of.get(name, 1.0), 1e-30) for name in class_names])


def _bare_model(lesson: Lesson, nets: Sequence[Net]) -> Model:
    """The model that is `nets` alone, as they were trained."""
    blueprint, class_names = lesson.blueprint, lesson.judgement.case.class_names
    return Model(
        class_names=class_names,
        label_type=blueprint.data.label_type,
        method=blueprint.setup.method,
        form=blueprint.form,
        encoder=blueprint.encoder,
        network=blueprint.network,
        nets=[{"params": net.params, "batch_stats": net.stats} for net in nets],
        scorer=lesson.judgement.posterior.scorer,
        blend=Blend((), np.ones(1, np.float32), np.zeros(len(class_names), np.float32)),
    )


def _name(kind: str, part: Part, lesson: Lesson) -> str:
    parts = lesson.encoded.parts
    if len(parts) < 2:
        return kind
    if part == parts[0]:
        return f"{kind} on the {lesson.blueprint.data.kind.value}"
    return f"{kind} on the {'columns' if part.is_columns else 'text'}"


def _net_opinion(lesson: Lesson, fold: int, final_nets: Callable[[], Sequence[Net]]) -> np.ndarray:
    """The logits, [H, C], on the units of one fold, of nets that did not learn from it."""
    folds = lesson.folds
    if lesson.blueprint.is_finetuned:  # too slow to train twice, so it never saw the fold
        nets = final_nets()
    else:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the final training gives them once
            nets = fitting.train_nets(replace(lesson, used=lesson.used & (folds.of_rows != fold)), quiet=True)
    rows = lesson.judgement.case.rows[folds.first_rows[folds.of_units == fold]]
    return _bare_model(lesson, nets).net_logits(lesson.blueprint.data, lesson.encoded, rows)


def choose(
    lesson: Lesson, final_nets: Callable[[], Sequence[Net]], class_weight: ClassWeight, *, quiet: bool
) -> Chosen:
    """Make the model.

    Args:
        lesson: The rows and their audit.
        final_nets: Gives the nets that the method trained on `lesson`. It is not called if they get no say.
        class_weight: Makes the model lean towards some classes.
        quiet: Show no progress.
    """
    case, folds = lesson.judgement.case, lesson.folds
    final_nets = cache(final_nets)
    vectors = case.evidence.embeddings[folds.first_rows]
    weighted_truth = lesson.judgement.posterior.truth[:, :-1] * lesson.row_weights[:, None]
    targets = sum_by(folds.unit_of_row, len(vectors), weighted_truth)
    targets *= len(vectors) / lesson.row_weights.sum()
    class_shares = (targets.sum(0) + 0.5) / (targets.sum() + targets.shape[1] / 2)

    candidates = []
    if lesson.blueprint.tries_learners(len(vectors)):
        parts = case.evidence.parts or (Part(0, vectors.shape[1]),)
        candidates = learners.candidates(parts, *targets.shape)
    is_all_columns = all(part.is_columns for _, part in candidates)
    fewest_for_net = FEWEST_TO_TRY_A_NET_ON_COLUMNS if is_all_columns else fitting.FEWEST_TO_TRY_A_NET
    has_net = not candidates or len(vectors) >= fewest_for_net
    names = [_name(kind, part, lesson) for kind, part in candidates] + ["network"] * has_net

    tried = folds.tried
    held_out = np.flatnonzero(np.isin(folds.of_units, tried))
    opinions = np.zeros((len(names), len(held_out), targets.shape[1]), np.float32)
    with progress.bar("choosing the model", total=len(tried) * len(names), unit=" fits", quiet=quiet) as bar:
        for fold in tried:
            is_taught, places = folds.of_units != fold, folds.of_units[held_out] == fold
            for number, (kind, part) in enumerate(candidates):
                member = learners.fit(kind, part, vectors[is_taught], targets[is_taught])
                opinions[number, places] = member.scores_in_chunks(vectors[~is_taught])
                bar.update()
            if has_net:
                opinions[-1, places] = _net_opinion(lesson, fold, final_nets)
                bar.update()

    is_fair = folds.has_kin[held_out]
    weighing = blend.weigh(opinions[:, is_fair], targets[held_out[is_fair]], class_shares)
    biases = weighing.biases + _leaning(class_weight, case.class_names, class_shares).astype(np.float32)
    kept = np.flatnonzero(weighing.weights[: len(candidates)])
    members = tuple(learners.fit(*candidates[number], vectors, targets) for number in kept)
    net_weight = weighing.weights[-1] if has_net else 0
    model = replace(
        _bare_model(lesson, final_nets() if net_weight else []),
        blend=Blend(members, np.append(weighing.weights[kept], net_weight).astype(np.float32), biases),
    )

    probabilities = softmax(np.tensordot(weighing.weights, opinions, 1) + biases, axis=1)
    rows = np.flatnonzero(np.isin(folds.of_rows, tried))
    trial = Trial(rows, probabilities[np.searchsorted(held_out, folds.unit_of_row[rows])])
    shares = {name: round(float(share), 3) for name, share in zip(names, weighing.shares, strict=True) if share}
    return Chosen(model, trial, shares)


def in_memory(lesson: Lesson, class_weight: ClassWeight, *, quiet: bool) -> Model:
    """Train and choose the model without checkpoints."""
    return choose(lesson, lambda: fitting.train_nets(lesson, quiet=quiet), class_weight, quiet=quiet).model
