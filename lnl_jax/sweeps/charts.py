"""What the plots of a sweep have in common, and its learning curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lnl_jax.experiment.plot import label_axes
from lnl_jax.sweeps.results import Cell
from lnl_jax.sweeps.tables import marked

COLOURS = 10  # in Matplotlib's cycle
DASHES = ("-", "--", ":", "-.")


def line_style(number: int) -> dict[str, Any]:
    """Returns Matplotlib's options for one of many lines. The colours run out first, and then the dashes change."""
    return {"color": f"C{number % COLOURS}", "linestyle": DASHES[number // COLOURS % len(DASHES)]}


def panel_grid(panel_count: int, labels: Sequence[str], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Returns a figure with room for a legend of `labels`, and its panels."""
    columns = min(columns, panel_count)
    rows = -(-panel_count // columns)
    legend_width = 1 + 0.07 * max(map(len, labels))
    figure = Figure(figsize=(4.6 * columns + legend_width, max(3.6 * rows, 0.22 * len(labels))), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(panel_count)]


def add_legend(figure: Figure) -> None:
    """Give the figure one legend for the lines of all its panels."""
    lines = {str(line.get_label()): line for panel in figure.axes for line in panel.lines}
    figure.legend(lines.values(), lines, loc="outside right upper", fontsize="small")


def _plot_seeds(panel: Axes, cell: Cell, key: str, label: str, style: dict[str, Any]) -> None:
    by_seed = np.array([[row.get(key) for row in history] for history in cell.histories()], float)
    curves = np.ma.masked_invalid(by_seed)
    epochs = 1 + np.arange(curves.shape[1])
    panel.plot(epochs, curves.mean(0), label=label, **style)
    panel.fill_between(epochs, curves.min(0), curves.max(0), color=style["color"], alpha=0.12, linewidth=0)


def plot_curves(cells: Sequence[Cell], keys: Sequence[str] = ("test_accuracy",), columns: int = 3) -> Figure:
    """Returns a panel for each config and key of `metrics.jsonl`, with each label's mean over seeds and their range."""
    subjects = [(config, key) for config in dict.fromkeys(cell.config for cell in cells) for key in keys]
    labels = list(dict.fromkeys(cell.label for cell in cells))
    figure, panels = panel_grid(len(subjects), labels, columns)
    for panel, (config, key) in zip(panels, subjects, strict=True):
        panel.set(title=config, ylabel=key.replace("_", " "))
        label_axes(panel, key)
        for cell in cells:
            if cell.config == config and cell.finished:
                _plot_seeds(panel, cell, key, marked(cell.label, cells), line_style(labels.index(cell.label)))
    add_legend(figure)
    return figure
