"""Classifying new rows with the networks of a finished benchmark run, in place of a model."""

import numpy as np

from lnl_jax.data import labels
from lnl_jax.data.dataset import Dataset, Kind, LabelType
from lnl_jax.data.options import Form
from lnl_jax.errors import require
from lnl_jax.loop.finished import FinishedRun
from lnl_jax.workflows.model import Predictions

ROWS_AT_ONCE = 1024


def form_of(run: FinishedRun) -> Form:
    """The form that new rows must have."""
    advice = "repeat its run.py command, which trains no further"
    require(run.input_shape, f"the run in {run.folder} is from an earlier release; {advice}")
    return Form(Kind.EMBEDDINGS if len(run.input_shape or ()) == 1 else Kind.IMAGES)


def _readable_inputs(run: FinishedRun, data: Dataset, rows: range) -> dict[int, np.ndarray]:
    """What the networks read of each of `rows`, without those that cannot be used."""
    usable = [row for row in rows if row not in data.problems]
    if form_of(run).kind is Kind.EMBEDDINGS:
        require(data.embeddings is not None, f"this run takes embeddings, but the input has {data.kind}")
        assert data.embeddings is not None
        return {row: data.embeddings[row] for row in usable if np.isfinite(data.embeddings[row]).all()}

    from lnl_jax.data import images

    require(data.pictures is not None, f"this run takes images, but the input has {data.kind}")
    assert run.input_shape is not None
    height, width, _ = run.input_shape

    def central_window(row: int) -> np.ndarray | None:
        assert data.pictures is not None
        try:
            return images.fitted(images.decode(data.pictures[row], max(height, width)), height, width)
        except images.Unreadable:
            return None

    windows = images.in_threads(central_window, usable)
    return {row: window for row, window in zip(usable, windows, strict=True) if window is not None}


def classify_by_run(run: FinishedRun, data: Dataset) -> Predictions:
    """The run's prediction for every row. A run knows its classes by number, and gives no chance of no class."""
    class_names = [str(number) for number in range(run.model.classes)]
    probabilities = np.full((len(data), len(class_names)), np.nan, np.float32)
    names = np.full(len(data), "", object)
    for start in range(0, len(data), ROWS_AT_ONCE):
        inputs = _readable_inputs(run, data, range(start, min(start + ROWS_AT_ONCE, len(data))))
        if inputs:
            rows = list(inputs)
            probabilities[rows] = run.probabilities(np.stack(list(inputs.values())))
            names[rows] = [class_names[number] for number in probabilities[rows].argmax(1)]
    require((names != "").any(), "no row of the input could be read")
    return Predictions(
        id=np.array(data.ids, object),
        label=labels.as_values(names, LabelType.INTEGER),
        confidence=probabilities.max(1),
        p_unknown=np.full(len(data), np.nan),
        probabilities=probabilities,
        class_names=list(range(len(class_names))),
    )
