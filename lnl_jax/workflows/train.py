"""Training a classifier on a user's own data: in memory with `fit`, or in a folder that can be resumed with `train`."""

import dataclasses
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from lnl_jax import methods
from lnl_jax.config import as_dict
from lnl_jax.data import readers, split_spellings
from lnl_jax.data.dataset import Dataset
from lnl_jax.data.options import Columns, ReadingFlags
from lnl_jax.data.readers import Input
from lnl_jax.data.source import fingerprint
from lnl_jax.encoders import Encoded
from lnl_jax.errors import InputError, require, warn
from lnl_jax.loop import runner, workdir
from lnl_jax.runtime import files
from lnl_jax.workflows import charts, choosing, fitting, prepare, results, scoring, stored
from lnl_jax.workflows.choosing import ClassWeight
from lnl_jax.workflows.fitting import Blueprint, Lesson
from lnl_jax.workflows.model import Model
from lnl_jax.workflows.prepare import PathLike, Verified
from lnl_jax.workflows.scoring import Exam

# The description comes last, so that a folder whose files are being replaced is no model until all are in place.
OUTPUTS = (
    *(workdir.IDENTITY, "checkpoints", "metrics.jsonl", "distrusted.csv", charts.CONFUSION, charts.RELIABILITY),
    "result.json",
    *(stored.BACKBONE, stored.WEIGHTS, stored.DESCRIPTION),
)
REPLACEMENT = ".replacement"  # the subfolder in which a run trains until it can take another's place


def fit(
    source: Input,
    *,
    method: str = "auto",
    finetune: bool = False,
    class_weight: ClassWeight = None,
    verified: Verified = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    backbone: str | Path | None = None,
    image_size: int = prepare.DEFAULT_IMAGE_SIZE,
    seed: int = 0,
    quiet: bool = False,
    columns: Columns = Columns(),
    **reading: Unpack[ReadingFlags],
) -> Model:
    """Train as `train` does, with the same arguments, but in memory.

    Returns:
        The model, for `predict` and `save_model`.
    """
    data = readers.read(source, columns.with_flags(reading))
    review = prepare.check(data, verified, seed)
    blueprint = fitting.blueprint_for(
        fitting.training_rows(data, review),
        method=method,
        finetune=finetune,
        epochs=epochs,
        settings=settings,
        backbone=backbone,
        image_size=image_size,
        seed=seed,
    )
    choosing.check_class_weight(class_weight, blueprint.data.labels)
    prepare.announce_columns(data, blueprint.encoder, quiet=quiet)
    lesson = fitting.prepare_lesson(blueprint, review, quiet=quiet)
    return choosing.in_memory(lesson, class_weight, quiet=quiet)


def _without(data: Dataset, ids: set[str]) -> Dataset:
    return data.take(np.flatnonzero([name not in ids for name in data.ids])) if ids else data


def _held_out(data: Dataset, blueprint: Blueprint, test: Input | None, columns: Columns) -> Dataset | None:
    """The rows to score on: `test` if it is given, and else the input's own."""
    if test is not None:
        given = readers.read(test, columns, form=blueprint.form)
        require(any(given.labels), "the test data has no labels")
        given = scoring.held_out_rows(given) or given
        spelling = split_spellings.respellings(set(given.labels), set(blueprint.data.labels), "the test data", columns)
        return dataclasses.replace(given, labels=[spelling.get(label, label) for label in given.labels])
    if data.test is not None and any(data.test.labels):
        return data.test
    found = scoring.held_out_rows(data) if blueprint.data.splits else None
    if found is None and (data.test is not None or (blueprint.data.splits and data.held_out.any())):
        warn("the held-out rows have no labels, so the model is not scored")
    return found


def _fingerprint(lesson: Lesson, exam: Exam | None) -> str:
    """A digest of all that a resumed run must find unchanged in its data."""

    def content(data: Dataset, encoded: Encoded) -> list[np.ndarray]:
        return [np.array(data.labels), np.array([encoded.fingerprint]) if encoded.fingerprint else encoded.embeddings]

    data = lesson.blueprint.data
    evidence = [*(data.pred_probs or {}).values(), *(data.name_embeddings or {}).values()]
    if data.annotations:
        evidence += [data.annotations.row, data.annotations.annotator, data.annotations.label]
    held_out = content(exam.data, exam.encoded) if exam else []
    verified = lesson.judgement.case.evidence.verified.astype(np.int64)
    left_out = np.flatnonzero(lesson.judgement.findings.verdict == "left_out")
    evidence += [left_out] if len(left_out) else []
    return fingerprint(verified, *content(data, lesson.encoded), *held_out, *evidence)


def _work_folder(folder: Path, identity: dict[str, Any], *, may_replace: bool) -> Path:
    """Where to train: in `folder`, or inside it if it holds another run, which stays whole until this one is done."""
    stored_format = workdir.stored_format(folder)
    changes = workdir.differences(folder, identity) if stored_format else []
    if not changes and not (may_replace and stored_format in (1, 2)):  # an old run's nets may not fit today's inputs
        return folder
    if not may_replace:
        settings = [change for change in changes if "fingerprint" not in change]
        difference = "; ".join(settings[:3]) or "its data, labels or decisions were not the same"
        raise InputError(
            f"{folder} holds another run ({difference}); add --replace to train anew there, or choose another --out"
        )
    inner = folder / REPLACEMENT
    if (inner / workdir.IDENTITY).exists() and workdir.differences(inner, identity):
        shutil.rmtree(inner)
    return inner


def _take_the_place_of(folder: Path, finished: Path) -> None:
    """Move the run in `finished` into `folder`. Whatever else the user keeps there stays."""
    for name in reversed(OUTPUTS):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            shutil.rmtree(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    for name in OUTPUTS:
        if (finished / name).exists():
            (finished / name).replace(folder / name)
    shutil.rmtree(finished)


def _distrusted(lesson: Lesson, run: runner.Run) -> np.ndarray:
    """bool[N]: training did not take the row at its word. A method that selects rows overrules the audit."""
    case = lesson.judgement.case
    distrusted = ~np.isin(lesson.judgement.findings.verdict, ("keep", "left_out"))
    if methods.declaration(lesson.blueprint.setup.method).judges_labels and "clean" in run.selections:
        was_corrected = lesson.source.labels != case.evidence.labels[lesson.used]
        was_dropped = ~run.selections["clean"].any(0)
        is_confirmed = case.evidence.verified[lesson.used] >= 0
        distrusted[case.rows[lesson.used]] = np.where(is_confirmed, was_corrected, was_dropped)
    return distrusted


def _write_distrusted(path: Path, lesson: Lesson, distrusted: np.ndarray, decided_labels: Mapping[str, str]) -> None:
    findings = lesson.judgement.findings
    verdict = np.where(distrusted & (findings.verdict == "keep"), "unsure", findings.verdict)
    rows = findings.order[distrusted[findings.order]]
    results.write_rows(
        path, lesson.blueprint.data, dataclasses.replace(findings, verdict=verdict), decided_labels, rows
    )


def _result(lesson: Lesson, run: runner.Run, distrusted: np.ndarray) -> dict[str, Any]:
    """The content of `result.json`, but for the scores on held-out rows."""
    case, setup, data = lesson.judgement.case, lesson.blueprint.setup, lesson.blueprint.data
    kept = np.bincount(case.evidence.labels[~distrusted[case.rows]], minlength=len(case.class_names))
    result = run.result | {
        "rows": len(data),
        "columns": prepare.column_roles(data, lesson.blueprint.encoder),
        "distrusted": int(distrusted.sum()),
        "estimated_noise_rate": lesson.judgement.findings.summary["noise_rate"],
        "kept_per_class": dict(zip(case.class_names, kept.tolist(), strict=True)),
        "config": as_dict(run.setup),
    }
    if methods.declaration(setup.method).needs.noise_rate and "noise_rate" in run.state.memory:
        result["method_noise_rate"] = round(float(run.state.memory["noise_rate"]), 4)
    return result


def train(
    source: Input,
    out: PathLike,
    *,
    method: str = "auto",
    finetune: bool = False,
    class_weight: ClassWeight = None,
    verified: Verified = None,
    test: Input | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    replace: bool = False,
    backbone: str | Path | None = None,
    image_size: int = prepare.DEFAULT_IMAGE_SIZE,
    seed: int = 0,
    quiet: bool = False,
    columns: Columns = Columns(),
    **reading: Unpack[ReadingFlags],
) -> dict[str, Any]:
    """Train a classifier that resists wrong labels, and store it. Calling it again resumes an interrupted run.

    Args:
        source: Any input that `audit` takes. If it has splits, only the training split is learned from.
        out: The folder for the model and its checkpoints.
        method: The method that trains the network. With "auto", the model is whichever blend of that network and of
            simpler classifiers does best on held-out rows.
        finetune: Train an image backbone too, and not only a small network on its embeddings.
        class_weight: "balanced" predicts as if all classes were equally common. A dict gives some labels a weight.
        verified: A file of a person's decisions, or a list of such files.
        test: Held-out data to score the model on, in place of the input's own.
        epochs: How many passes to make over the rows.
        settings: Other settings by their dotted keys, such as "train.learning_rate".
        replace: If `out` holds another run, put this one in its place once it is done.
        backbone: The name or folder of the pretrained network that embeds images or texts.
        image_size: The side, in pixels, of the square that an image backbone sees.
        seed: Decides the first weights and the order of the batches.
        quiet: Show no progress.
        columns: How to read `source` and `test`, as one value.
        **reading: How to read them, by the names of the flags, such as `label_column` or `root`.

    Returns:
        The content of `result.json`.

    Raises:
        InputError: If the input or an option is wrong, or `out` holds something else.
    """
    folder = prepare.output_path(out)
    columns = columns.with_flags(reading)
    data = readers.read(source, columns)
    review = prepare.check(data, verified, seed)
    outputs = [folder / name for name in OUTPUTS]
    prepare.protect_inputs([*data.origins, *prepare.verified_paths(verified)], outputs)
    workdir.check_free(folder)
    blueprint = fitting.blueprint_for(
        fitting.training_rows(data, review),
        method=method,
        finetune=finetune,
        epochs=epochs,
        settings=settings,
        backbone=backbone,
        image_size=image_size,
        seed=seed,
        work_format=None if replace else workdir.stored_format(folder),
    )
    choosing.check_class_weight(class_weight, blueprint.data.labels)
    prepare.announce_columns(data, blueprint.encoder, quiet=quiet)
    held_out = _held_out(_without(data, review.left_out), blueprint, test, columns)
    prepare.protect_inputs(held_out.origins if held_out else (), outputs)

    lesson = fitting.prepare_lesson(blueprint, review, quiet=quiet)
    exam = scoring.prepare_exam(lesson, held_out, quiet=quiet) if held_out else None
    data_fingerprint = _fingerprint(lesson, exam)
    work = _work_folder(folder, runner.identity(lesson.blueprint.setup, data_fingerprint), may_replace=replace)
    with runner.trained(
        lesson.blueprint.setup,
        lesson.source,
        exam.source if exam else None,
        work,
        data_fingerprint=data_fingerprint,
        memory=lesson.memory,
        quiet=quiet,
    ) as run:
        chosen = choosing.choose(lesson, lambda: run.state.nets, class_weight, quiet=quiet)
        distrusted = _distrusted(lesson, run)
        result = _result(lesson, run, distrusted) | {"model": chosen.shares}
        result |= scoring.report(chosen, lesson, exam, work)
        _write_distrusted(work / "distrusted.csv", lesson, distrusted, review.labels)
        stored.write_model(chosen.model, work)
        files.write_json(work / "result.json", result)
    if work != folder:
        _take_the_place_of(folder, work)
    return result
