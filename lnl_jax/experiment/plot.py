"""The curves of a run."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lnl_jax.loop.checkpoint import History
from lnl_jax.runtime import files

SHARES = ("accuracy", "precision", "recall", "share")  # how the keys of metrics between 0 and 1 end
ROUND_STEPS = [1, 2, 5, 10]


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PNG file, whole or not at all."""
    with files.replacing(path) as partial, partial.open("wb") as file:
        figure.savefig(file, format="png", dpi=110)


def label_axes(panel: Axes, key: str) -> None:
    """Give the curve of the metric `key` whole epochs along the bottom and, if it is a share, percent up the side."""
    panel.set_xlabel("epoch")
    panel.xaxis.set_major_locator(MaxNLocator("auto", steps=ROUND_STEPS, integer=True))
    if key.endswith(SHARES):
        panel.yaxis.set_major_locator(MaxNLocator("auto", steps=ROUND_STEPS))
        panel.yaxis.set_major_formatter(PercentFormatter(1))


def _plot_metric(panel: Axes, history: History, key: str, style: str = ".-", **options: str) -> None:
    values = [float("nan") if row.get(key) is None else row[key] for row in history]
    panel.plot([row["epoch"] for row in history], values, style, **options)  # type: ignore[arg-type]


def _plot_selections(panel: Axes, history: History, names: list[str], noise_rate: float | None) -> None:
    styles = {"share": ".-"} if noise_rate is None else {"precision": ".-", "recall": ".:"}
    for number, name in enumerate(names):
        for measure, style in styles.items():
            _plot_metric(panel, history, f"{name}_{measure}", style, color=f"C{number}", label=f"{name} {measure}")
    if noise_rate is not None:
        panel.axhline(1 - noise_rate, color="grey", linewidth=1, label="labels that are right")
    panel.set(title="selection", ylim=(0, 1.02))
    label_axes(panel, "share")
    panel.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def plot_history(history: History, title: str, noise_rate: float | None) -> Figure:
    """Draw a run's accuracy, its loss, and each selection's precision and recall, with warm-up shaded.

    Args:
        history: The lines of `metrics.jsonl`.
        title: For the whole figure.
        noise_rate: None if the true labels are unknown. A selection then shows only its share of the rows.

    Returns:
        The figure.
    """
    suffix = "_share" if noise_rate is None else "_precision"
    selections = sorted(key.removesuffix(suffix) for key in history[-1] if key.endswith(suffix))
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(1, 3 if selections else 2, sharex=True)

    for panel, key in zip(panels, ("test_accuracy", "loss"), strict=False):
        _plot_metric(panel, history, key)
        panel.set_title(key.replace("_", " "))
        label_axes(panel, key)
    if selections:
        _plot_selections(panels[2], history, selections, noise_rate)

    warmup_epochs = sum(row["phase"] == "warm-up" for row in history)
    for panel in panels:
        panel.axvspan(0.5, warmup_epochs + 0.5, color="0.93", zorder=0)
    return figure
