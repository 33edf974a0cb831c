"""Following a class that has been renamed, or merged into another, since decisions named it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from lnl_jax.data.identity import Rows
from lnl_jax.review.decisions_file import Decision


def new_class_names(
    decisions: Sequence[Decision], rows: Sequence[int | None], data: Rows, classes: Collection[str]
) -> dict[str, str]:
    """Today's name of each class that has gone, if all the rows that are known to have had it now share one label.

    Args:
        decisions: As they were read.
        rows: Each one's row in `data`, if it has one.
        data: The rows as they are now.
        classes: The labels that they have.
    """
    labels_now: dict[str, set[str]] = defaultdict(set)
    class_of_example: dict[str, str] = {}
    for decision, row in zip(decisions, rows, strict=True):
        # A row that has taken the decided label was mended, and says nothing of its old class.
        if decision.given_label not in classes and row is not None and data.labels[row] != decision.label:
            labels_now[decision.given_label].add(data.labels[row])
        if decision.class_name not in classes:
            class_of_example |= dict.fromkeys(decision.class_examples.split(), decision.class_name)
    if class_of_example:
        for digest, label in zip(data.digests, data.labels, strict=True):
            if digest in class_of_example:
                labels_now[class_of_example[digest]].add(label)
    return {old: min(new) for old, new in labels_now.items() if old and len(new) == 1 and "" not in new}
