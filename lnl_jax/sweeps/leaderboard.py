"""A sweep's accuracies as tables and plots, with published figures kept apart."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lnl_jax.data.tables import write_table
from lnl_jax.errors import require, require_known
from lnl_jax.experiment.plot import save_figure
from lnl_jax.experiment.presets import published
from lnl_jax.experiment.run import ACCURACY_NAMES
from lnl_jax.runtime import files
from lnl_jax.sweeps.along import plot_along, table_along, varied_keys
from lnl_jax.sweeps.charts import plot_curves
from lnl_jax.sweeps.results import Cell, collect
from lnl_jax.sweeps.tables import Table, by_config, summary


class Accuracy(NamedTuple):
    """One way to sum up a run's accuracies.

    Attributes:
        key: Its name in `result.json`.
        when: Its description in a caption.
    """

    key: str
    when: str


FIGURES = {
    "last": Accuracy("test_accuracy", "of the last epoch"),
    "last10": Accuracy("test_accuracy_last10", "over the last 10 epochs"),
    "best": Accuracy("test_accuracy_best", "of the epoch that scored best"),
}
COLUMNS = (
    *("method", "config", "seeds", "failed", "mean", "spread", "seconds", "clean_labels", "told_noise_rate"),
    *("published", "published_in"),
)


def _published(cell: Cell) -> published.Figure | None:
    return published.figure(cell.config, cell.label)


def _measure(cells: Sequence[Cell]) -> str:
    scored_on = next((result["scored_on"] for cell in cells for result in cell.read()), "test")
    return ACCURACY_NAMES[scored_on]


def _caption(cells: Sequence[Cell], accuracy: Accuracy) -> str:
    return f"{_measure(cells)} in percent, {accuracy.when}: mean ± standard deviation over seeds."


def _mean_over_configs(cells: Sequence[Cell], key: str) -> float:
    return statistics.fmean(statistics.fmean(cell.values(key)) for cell in cells)


def _seed_range(cells: Sequence[Cell]) -> str:
    counts = [len(cell.finished) for cell in cells]
    return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)}-{max(counts)}"


def accuracy_table(cells: Sequence[Cell], figure: str = "last", *, ranked: bool = True) -> Table:
    """Make the main table: each label's accuracy on each config, and their mean.

    Args:
        cells: From `collect`.
        figure: "last", "last10" or "best".
        ranked: Whether the best mean comes first. Otherwise labels keep their order.

    Returns:
        The table. A label that lacks a config has no mean, since that would not compare.
    """
    accuracy = FIGURES[figure]
    caption = f"{_caption(cells, accuracy)} Seconds are a run's mean training time."
    table = by_config(caption, cells, lambda cell: summary(cell.values(accuracy.key)))
    config_count = len(table.header) - 1

    means_and_rows = []
    for label, row in zip(dict.fromkeys(cell.label for cell in cells), table.rows, strict=True):
        finished = [cell for cell in cells if cell.label == label and cell.finished]
        mean = _mean_over_configs(finished, accuracy.key) if len(finished) == config_count else None
        seeds = _seed_range(finished) if finished else ""
        seconds = f"{_mean_over_configs(finished, 'seconds'):.0f}" if finished else ""
        means_and_rows.append((mean or 0.0, [*row, summary([mean]), seeds, seconds]))
    if ranked:
        means_and_rows.sort(key=lambda mean_and_row: -mean_and_row[0])
    return Table(table.caption, [*table.header, "Mean", "Seeds", "Seconds"], [row for _, row in means_and_rows])


def _published_tables(cells: Sequence[Cell]) -> list[Table]:
    """One table, or none if nothing was published for these cells."""
    figures = {(cell.label, cell.config): figure for cell in cells if cell.finished and (figure := _published(cell))}
    if not figures:
        return []
    sources = "; ".join(sorted({figure.source for figure in figures.values()}))
    caption = f"Published figures, on images and under their authors' protocols. They are not ours. Sources: {sources}."
    quoted = [cell for cell in cells if (cell.label, cell.config) in figures]
    return [by_config(caption, quoted, lambda cell: f"{figures[cell.label, cell.config].accuracy:g}")]


def _csv_row(cell: Cell, accuracy: Accuracy, keys: Sequence[str]) -> list[str]:
    first_result = cell.read()[0] if cell.finished else {}
    mean, _, spread = summary(cell.values(accuracy.key), digits=2).partition(" ± ")
    seconds, _, _ = summary(cell.values("seconds"), scale=1).partition(" ± ")
    contents = [
        *(cell.label, cell.config, len(cell.finished), cell.failures, mean, spread, seconds),
        *(first_result.get("clean_labels"), first_result.get("told_noise_rate")),
        *(_published(cell) or (None, None)),
        *(cell.setting(key) if cell.finished else cell.varied.get(key) for key in keys),
    ]
    return ["" if content is None else str(content) for content in contents]


def write_leaderboard(out: str | Path, figure: str = "last") -> str:
    """Write the tables and plots of every run in a sweep's folder.

    They are `table.md`, `table.tex`, `table.csv` and `curves.png`. Each varied key adds a table to the first two, a
    column to the third, and the plot `along-KEY.png`.

    Args:
        out: The sweep's folder.
        figure: The accuracy to report: "last", "last10" for the mean of the last ten epochs, or "best".

    Returns:
        The content of `table.md`.
    """
    require_known("figure", figure, FIGURES)
    folder = files.location(out)
    cells = collect(out)
    require(cells, f"{folder} holds no finished run")
    accuracy = FIGURES[figure]
    keys = varied_keys(cells)

    tables = [accuracy_table(cells, figure)]
    tables += [table_along(cells, key, accuracy.key, _caption(cells, accuracy)) for key in keys]
    tables += _published_tables(cells)
    markdown = "\n".join(table.markdown() for table in tables)
    files.write_text(folder / "table.md", markdown)
    files.write_text(folder / "table.tex", "\n".join(table.latex() for table in tables))
    write_table(folder / "table.csv", (*COLUMNS, *keys), [_csv_row(cell, accuracy, keys) for cell in cells])

    save_figure(plot_curves(cells), folder / "curves.png")
    for key in keys:
        save_figure(plot_along(cells, key, accuracy.key, f"{_measure(cells).lower()}, %"), folder / f"along-{key}.png")
    return markdown
