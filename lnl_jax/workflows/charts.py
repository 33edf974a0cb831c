"""The two pictures of a model's report."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lnl_jax.runtime import files
from lnl_jax.workflows.grading import Answers, reliability

CONFUSION = "report-confusion.png"
RELIABILITY = "report-reliability.png"
MOST_CLASSES = 25
LONGEST_NAME = 24
FEWEST_IN_A_BIN = 5


def _confusion(answers: Answers, class_names: list[str], caption: str) -> Figure:
    is_mistaken = ~answers.is_right & (answers.labels >= 0)
    mistakes = np.bincount(np.r_[answers.labels[is_mistaken], answers.said[is_mistaken]], minlength=len(class_names))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    counts = np.array([np.bincount(answers.said[answers.labels == each], minlength=len(class_names)) for each in shown])
    shares = (counts / counts.sum(1, keepdims=True).clip(1))[:, shown]
    if len(shown) < len(class_names):
        caption += f" These {len(shown)} of the {len(class_names):,} classes have the most mistakes."

    side = 4.5 + 0.27 * len(shown)
    figure = Figure(figsize=(side, side), layout="constrained")
    panel = figure.subplots()
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts[:, shown]):
        if count:
            colour = "white" if shares[row, column] > 0.5 else "black"
            panel.text(column, row, str(count), color=colour, ha="center", va="center", fontsize="small")
    names = [class_names[each] for each in shown]
    names = [name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…" for name in names]
    panel.set_xticks(range(len(shown)), names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    panel.set_yticks(range(len(shown)), names, parse_math=False)
    panel.set(xlabel="the model's class", ylabel="the label")
    figure.suptitle(textwrap.fill(caption, round(11 * side)), fontsize="medium", parse_math=False)
    return figure


def _reliability(answers: Answers, caption: str) -> Figure:
    figure = Figure(figsize=(5.5, 5.5), layout="constrained")
    panel = figure.subplots()
    panel.plot([0, 1], [0, 1], color="grey", linewidth=1, label="perfect")
    curves = {"against the labels": answers.is_right, "against the audit's true classes": answers.chance_right}
    for label, is_right in curves.items():
        if is_right is not None:
            counts, said, found = reliability(answers.probabilities.max(1), is_right)
            is_shown = counts >= min(FEWEST_IN_A_BIN, counts.max())
            [line] = panel.plot(said[is_shown], found[is_shown], label=label)
            sizes = 15 + 200 * counts[is_shown] / counts.sum()
            panel.scatter(said[is_shown], found[is_shown], sizes, color=line.get_color(), clip_on=False)
    panel.set(xlabel="confidence (a larger dot holds more rows)", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    panel.legend(loc="upper left")
    figure.suptitle(textwrap.fill(caption, 70), fontsize="medium", parse_math=False)
    return figure


def draw(folder: Path, answers: Answers, class_names: list[str], caption: str) -> None:
    """Write the confusion matrix and the reliability plot. `caption` says what rows they show."""
    figures = {CONFUSION: _confusion(answers, class_names, caption), RELIABILITY: _reliability(answers, caption)}
    for name, figure in figures.items():
        with files.replacing(folder / name) as partial, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # of a class's name
            figure.savefig(partial, format="png", dpi=110)
