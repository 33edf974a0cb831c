"""Classifying new rows with a model."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from lnl_jax.data import labels, readers, tables
from lnl_jax.data.dataset import Dataset, Kind
from lnl_jax.data.options import Columns, Form, ReadingFlags
from lnl_jax.data.readers import Input
from lnl_jax.errors import require
from lnl_jax.posterior.findings import as_cells
from lnl_jax.workflows import prepare, stored
from lnl_jax.workflows.model import Model, Predictions, classify
from lnl_jax.workflows.prepare import PathLike

COLUMNS = ("id", "label", "confidence", "p_unknown")
PROBABILITY_OF = "probability_"  # and then the class's name


def _check_output(path: Path, data: Dataset) -> None:
    """Only an empty file, or earlier predictions, may be written over."""
    require(path.suffix.lower() == ".csv" and not path.is_dir(), f"--out must name a .csv file, not {path}")
    inputs = [*data.origins, *(data.records.files if data.records else ())]
    prepare.protect_inputs([each for each in inputs if each.is_file()], [path])
    if path.exists() and path.stat().st_size:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline(100).strip()
        first_columns = ",".join(COLUMNS)
        is_ours = header == first_columns or header.replace('"', "").startswith(f"{first_columns},{PROBABILITY_OF}")
        require(is_ours, f"{path} holds something other than predictions; choose another --out")


def _write(path: Path, found: Predictions, *, probabilities: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    names, _ = labels.as_names(np.asarray(found.label).tolist())
    header = list(COLUMNS)
    columns = [found.id, names, as_cells(found.confidence), as_cells(found.p_unknown)]
    if probabilities:
        header += [PROBABILITY_OF + name for name in labels.as_names(found.class_names)[0]]
        columns += map(as_cells, found.probabilities.T)
    tables.write_table(path, header, zip(*columns, strict=True))


def _open(model: Model | PathLike, *, quiet: bool) -> tuple[Form, Callable[[Dataset], Predictions]]:
    """The form that rows must have, and the function that classifies them."""
    if not isinstance(model, Model) and not (Path(model) / stored.DESCRIPTION).is_file():
        from lnl_jax.loop.finished import is_benchmark_run, open_run  # which takes seconds, for Orbax
        from lnl_jax.workflows.run_predictions import classify_by_run, form_of

        if is_benchmark_run(Path(model)):
            run = open_run(Path(model))
            return form_of(run), partial(classify_by_run, run)
    model = model if isinstance(model, Model) else stored.load_model(model)
    return model.form, partial(classify, model, quiet=quiet)


def predict(
    model: Model | PathLike,
    source: Input,
    out: PathLike | None = None,
    *,
    probabilities: bool = False,
    quiet: bool = False,
    columns: Columns = Columns(),
    **reading: Unpack[ReadingFlags],
) -> Predictions:
    """Classify new rows, which must be of the kind that the model was trained on.

    Args:
        model: A model from `fit` or `load_model`, the folder that `train` wrote, or that of a benchmark run.
        source: Any input that `audit` takes, with or without labels; one image; or a list of texts, paths or vectors.
        out: The CSV to write. Without one, nothing is written.
        probabilities: Give the CSV a column for each class's probability too.
        quiet: Show no progress.
        columns: How to read `source`, as one value.
        **reading: How to read `source`, by the names of the flags, such as `text_column` or `root`.

    Returns:
        The likeliest class of every row, and how sure the model is.
    """
    path = None if out is None else prepare.output_path(out)
    form, classify_rows = _open(model, quiet=quiet)
    if form.kind is Kind.TEXT and isinstance(source, str):
        require(
            os.path.exists(source), f"no such file or folder: {source:.80}; in Python, give a single text in a list"
        )
    data = readers.read(source, columns.with_flags(reading), labelled=False, form=form)
    if path:
        _check_output(path, data)
    found = classify_rows(data)
    if path:
        _write(path, found, probabilities=probabilities)
    return found
