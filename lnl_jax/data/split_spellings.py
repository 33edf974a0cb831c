"""Splits that were written by different hands, and spell one class in two ways."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from lnl_jax.data.dataset import in_class_order, listed
from lnl_jax.data.labels import spelling_key
from lnl_jax.data.options import Columns
from lnl_jax.data.splits import Role, role_of
from lnl_jax.errors import InputError, warn

ALIKE = 0.85  # by difflib's measure; "cat" and "cats" reach it
MOST_COMPARISONS = 100_000


def _letters(label: str) -> str:
    """What is left without letter case, spaces and punctuation. Signs and decimal marks stay: "<5" is not ">5"."""
    return re.sub(r"""[\s_'"`!:;]|[.,](?!\d)|(?<=\w)-""", "", spelling_key(label).casefold())


def _alike(new: Collection[str], absent: Collection[str]) -> tuple[str, str] | None:
    """One of `new` and one of `absent` that differ by a letter or two. Other digits make another class."""
    if len(new) * len(absent) > MOST_COMPARISONS:
        return None
    for label in sorted(new):
        for other in difflib.get_close_matches(label, absent, cutoff=ALIKE):
            if re.findall(r"\d+", label) == re.findall(r"\d+", other):
                return label, other
    return None


def respellings(
    classes: Collection[str], main_classes: Collection[str], split: str, columns: Columns
) -> dict[str, str]:
    """Match the classes of a split to those of the training rows.

    Args:
        classes: The split's class names.
        main_classes: Those of the training rows.
        split: What to call the split in a message.
        columns: The user's options. A class in `keep_labels` is left as it is.

    Returns:
        The training rows' name for each class that the split writes with other punctuation or spaces.

    Raises:
        InputError: If two names may or may not be one class.
    """
    new = set(classes) - set(main_classes) - {"", *columns.keep_labels}
    absent = set(main_classes) - set(classes) - {""}
    by_letters = defaultdict(list)
    for label in absent:
        by_letters[_letters(label)].append(label)
    matched = {label: by_letters[_letters(label)][0] for label in sorted(new) if len(by_letters[_letters(label)]) == 1}
    new -= set(matched)
    absent -= set(matched.values())
    if columns.label_case == "keep":
        matched = {label: other for label, other in matched.items() if label.casefold() != other.casefold()}
    if matched:
        warn(f"{split} spells classes in its own way, so {listed(matched)} count as {listed(matched.values())}")

    are_all_other = len(new) == len(absent) == len(set(main_classes) - {""}) > 1
    pair = _alike(new, absent)
    if are_all_other or pair:
        theirs, ours = ([pair[0]], [pair[1]]) if pair else (in_class_order(new), in_class_order(absent))
        raise InputError(
            f"{split} has {listed(theirs)} where the training rows have {listed(ours)}. Spell each class in one way, "
            f"or if they are other classes, give --keep-labels {' '.join(map(repr, theirs[:5]))}"
        )
    if new:
        warn(f"{split} has classes that the training rows lack: {listed(in_class_order(new))}")
    return matched


def unify(labels: list[str], splits: Sequence[str] | None, columns: Columns) -> list[str]:
    """`labels`, with each class spelled as the training split, or else the first, spells it."""
    if splits is None:
        return labels
    classes_of: dict[str, set[str]] = {}
    for split, label in dict.fromkeys(zip(splits, labels, strict=True)):
        if label:
            classes_of.setdefault(split, set()).add(label)
    main_splits = [split for split in classes_of if role_of(split) is Role.TRAINING] or list(classes_of)[:1]
    main_classes = {label for split in main_splits for label in classes_of[split]}
    spelling = {
        (split, label): name
        for split, classes in classes_of.items()
        for label, name in respellings(classes, main_classes, f"the split {split!r}", columns).items()
    }
    return [spelling.get(pair, pair[1]) for pair in zip(splits, labels, strict=True)] if spelling else labels
