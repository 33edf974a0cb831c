"""The benchmark's figures as tables: one for each group of cases, with the means over each case's draws."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from lnl_jax.sweeps.audits.audits import Figures
from lnl_jax.sweeps.audits.draws import Draw
from lnl_jax.sweeps.tables import Table

SHARE, SCORE = "{:.1%}", "{:.3f}"
# The title and the form of each figure, in the table that it belongs to.
TABLES = {
    "finding wrong labels": {
        "wrong": ("Wrong", SHARE),
        "estimate": ("Estimate", SHARE),
        "f1": ("F1", SCORE),
        "f1_left_out": ("F1, source left out", SCORE),
        "cleanlab_f1": ("cleanlab's F1", SCORE),
        "f1_checked": ("F1 after the spot check", SCORE),
        "precision": ("Average precision", SCORE),
        "best_head_precision": ("Best head's", SCORE),
        "unknown_f1": ("F1 of `unknown`", SCORE),
    },
    "flagging and mending": {
        "flagged": ("Flagged", SHARE),
        "cleanlab_flagged": ("By cleanlab", SHARE),
        "changed": ("Changed", SHARE),
        "mended": ("Mended", SCORE),
        "changed_checked": ("Changed after the spot check", SHARE),
        "mended_checked": ("Mended then", SCORE),
        "changes_expected_checked": ("Changes expected to be right", SHARE),
        "changes_right_checked": ("That were", SHARE),
    },
    "accuracy of the trained model": {
        "accuracy": ("Ours", SCORE),
        "plain_accuracy": ("Plain", SCORE),
        "cleanlab_accuracy": ("Plain without cleanlab's flags", SCORE),
        "calibration": ("Our calibration error", SCORE),
    },
}


def _means(results: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for figures in results for name in figures)
    return {name: float(np.mean([figures[name] for figures in results if name in figures])) for name in names}


def tables(results: Mapping[Draw, Figures]) -> list[Table]:
    """The tables of all that was measured. A column that no case of a group has is left out."""
    by_group: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    for draw, figures in results.items():
        by_group[draw.group][draw.case].append(figures)
    made = []
    for group, cases in by_group.items():
        rows = {case: _means(draws) for case, draws in cases.items()}
        rows["**Mean**"] = mean = _means(list(rows.values()))
        for subject, all_columns in TABLES.items():
            columns = {name: column for name, column in all_columns.items() if name in mean}
            cells = [
                [case, *(form.format(row[name]) if name in row else "" for name, (_, form) in columns.items())]
                for case, row in rows.items()
            ]
            if columns:
                made.append(Table(f"`{group}`: {subject}.", ["Case", *(title for title, _ in columns.values())], cells))
    return made
