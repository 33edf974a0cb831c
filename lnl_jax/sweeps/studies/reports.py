"""From a study's runs to its tables and figures."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lnl_jax.sweeps.charts import plot_curves
from lnl_jax.sweeps.results import Cell
from lnl_jax.sweeps.studies.measures import SCORES
from lnl_jax.sweeps.tables import Table, by_config, marked, summary

Report = Iterator[Table | Figure]
SUBSETS = [f"{name}_{measure}" for measure in ("precision", "recall") for name in ("clean", "relabel", "open")]
METRICS = {"auroc": "AUROC", "fpr95": "FPR95 with outside rows positive", "fpr95_id": "FPR95 with inside rows positive"}


def _by_key(
    caption: str, cells: Sequence[Cell], keys: Sequence[str], rows: Callable[[Cell], list[Any]], **form: Any
) -> Table:
    lines = [
        [
            marked(cell.label, cells),
            cell.config,
            *(summary([row.get(key) for row in rows(cell)], **form) for key in keys),
        ]
        for cell in cells
    ]
    return Table(caption, ["Method", "Config", *(key.replace("_", " ") for key in keys)], lines)


def _last_epochs(cell: Cell) -> list[dict[str, Any]]:
    return [history[-1] for history in cell.histories()]


def detection(cells: Sequence[Cell], file: str) -> Report:
    def means(cell: Cell, metric: str) -> list[dict[str, Any]]:
        runs = [run["sets"].values() for run in cell.read(file)]
        return [{kind: np.mean([each[kind][metric] for each in sets]) for kind in SCORES} for sets in runs]

    for metric, title in METRICS.items():
        caption = f"{title}, in percent, averaged over the outside sets."
        yield _by_key(caption, cells, SCORES, partial(means, metric=metric))
    runs = [run["sets"] for cell in cells for run in cell.read(file)]
    rows = [
        [name, *(summary([run[name][kind]["auroc"] for run in runs]) for kind in SCORES)] for name in (runs or [{}])[0]
    ]
    yield Table("AUROC of each outside set, over all runs above.", ["Set", *SCORES], rows)


def outlier_places(cells: Sequence[Cell]) -> Report:
    keys = [f"outlier_cosine_{name}" for name in ("start", "nearest", "second")]
    caption = "The outliers' mean cosine to their start and to the two nearest prototypes, in the last epoch."
    yield _by_key(caption, cells, keys, _last_epochs, scale=1, digits=2)


def differences(cells: Sequence[Cell], baselines: dict[str, str]) -> Report:
    """Runs of one seed share their noise and weights, so their differences vary less than they do."""

    def accuracies(label: str, config: str) -> dict[int, float]:
        runs = [run for cell in cells if (cell.label, cell.config) == (label, config) for run in cell.read()]
        return {run["config"]["seed"]: run["test_accuracy"] for run in runs}

    def gain(cell: Cell) -> str:
        own, other = (accuracies(label, cell.config) for label in (cell.label, baselines[cell.label]))
        return summary([own[seed] - other[seed] for seed in own if seed in other])

    caption = f"Points gained over {' or '.join(dict.fromkeys(baselines.values()))}, seed by seed."
    labels = {cell.label for cell in cells}
    if compared := [cell for cell in cells if baselines.get(cell.label) in labels]:
        yield by_config(caption, compared, gain)


def geometry(cells: Sequence[Cell]) -> Report:
    yield _by_key(
        "The test features' effective rank.", cells, ["effective_rank"], lambda cell: cell.read("geometry"), scale=1
    )
    yield _by_key("Cost after warm-up.", cells, ["seconds_per_epoch"], Cell.read, scale=1, digits=2)
    shown = [(cell.label, runs) for cell in cells if "rounds" not in cell.label and (runs := cell.read("geometry"))]
    figure = Figure(figsize=(3.6 * (len(shown) + 1), 3.6), layout="constrained")
    spectra = figure.add_subplot(1, len(shown) + 1, 1, xlabel="index", ylabel="ln singular value", title="spectrum")
    for place, (label, runs) in enumerate(shown, 2):
        spectra.plot(np.log(np.mean([run["spectrum"][:100] for run in runs], 0) + 1e-9), label=label)
        spectra.legend()
        panel = figure.add_subplot(1, len(shown) + 1, place, title=label, xticks=[], yticks=[])
        for run in (run for run in runs if "map" in run):
            across, up = np.transpose(run["map"])
            panel.scatter(across, up, c=run["labels"], cmap="tab10", s=4)
    yield figure


def curves(cells: Sequence[Cell]) -> Report:
    of_clean_set = ["clean_precision", "clean_recall"]
    yield _by_key("Other accuracies, in percent.", cells, ["test_accuracy_best", "test_accuracy_last10"], Cell.read)
    yield _by_key("The clean set in the last epoch, in percent.", cells, of_clean_set, _last_epochs)
    yield plot_curves(cells, ["test_accuracy", *of_clean_set])


def subsets(cells: Sequence[Cell]) -> Report:
    yield _by_key("The subsets in the last epoch, in percent.", cells, SUBSETS, _last_epochs)
    yield plot_curves(cells, SUBSETS)


def open_rows(cells: Sequence[Cell]) -> Report:
    caption = "AUROC for the training rows of no class, in percent."
    yield _by_key(caption, cells, SCORES, lambda cell: cell.read("open_rows"))
