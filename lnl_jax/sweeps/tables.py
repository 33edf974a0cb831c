"""Tables of means and spreads, as Markdown and LaTeX."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lnl_jax.sweeps.results import Cell


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return f"{self.caption}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        special = {"±": r"$\pm$", "†": r"$^\dagger$", "‡": r"$^\ddagger$"} | {each: f"\\{each}" for each in "_%&#$"}
        caption, header, *rows = (
            " & ".join(cell.translate(str.maketrans(special)) for cell in line)  # type: ignore[arg-type]
            for line in ([self.caption], self.header, *self.rows)
        )
        start = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        lines = [r"\begin{table}", rf"\caption{{{caption}}}", start, rf"\hline {header} \\ \hline"]
        return "\n".join([*lines, *(rf"{row} \\" for row in rows), r"\hline", r"\end{tabular}", r"\end{table}", ""])


def summary(values: Sequence[float | None], scale: float = 100, digits: int = 1) -> str:
    """The mean and, of several values, their standard deviation."""
    known = [scale * value for value in values if value is not None]
    if not known:
        return ""
    return f"{statistics.fmean(known):.{digits}f}" + (f" ± {statistics.stdev(known):.{digits}f}" if known[1:] else "")


def marked(label: str, cells: Sequence[Cell]) -> str:
    """The label, with † if it saw clean labels and ‡ if it was told a noise rate."""
    results = [result for cell in cells if cell.label == label for result in cell.read()]
    clean = any(result["clean_labels"] for result in results)
    told = any(result.get("told_noise_rate") is not None for result in results)
    return label + " †" * clean + " ‡" * told


def by_config(caption: str, cells: Sequence[Cell], text: Callable[[Cell], str]) -> Table:
    """A row for each label and a column for each config."""
    configs = list(dict.fromkeys(cell.config for cell in cells))
    texts = {
        (cell.label, cell.config): text(cell) + (" (some failed)" if cell.failures else "")
        if cell.finished
        else "failed"
        for cell in cells
    }
    labels = dict.fromkeys(cell.label for cell in cells)
    rows = [[marked(label, cells), *(texts.get((label, config), "") for config in configs)] for label in labels]
    for sign, meaning in (("†", "Sees some clean labels."), ("‡", "Is told a noise rate.")):
        caption += f" {sign} {meaning}" * any(sign in row[0] for row in rows)
    return Table(caption, ["Method", *configs], rows)
