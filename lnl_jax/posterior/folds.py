"""The rows as the heads see them: each only once, in an order that the input's own cannot influence, and in folds."""

from typing import NamedTuple

import numpy as np

from lnl_jax.posterior.evidence import Evidence
from lnl_jax.posterior.features import chunks

FOLDS = 20  # a head that cannot afford so many joins some


class Units(NamedTuple):
    """A unit is a row together with those of its copies that have the same label. There are U units for N rows.

    Attributes:
        evidence: What is known of the units, and of the rows without a label. Its classes are numbered anew.
        folds: int[U], each unit's fold.
        of_row: int[N + M], each row's place in `evidence`.
        of_class: int[C], each class's number in `evidence`.
    """

    evidence: Evidence
    folds: np.ndarray
    of_row: np.ndarray
    of_class: np.ndarray


def assign_folds(rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray, folds: int) -> np.ndarray:
    """int[N]: deal each label's groups out in turn, so that every fold gets its share of every class."""
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    luck = rng.random(len(labels))[first]  # by the rows' order, and not by the groups' numbers
    dealing_order = np.lexsort((luck, labels[first]))
    return (np.argsort(dealing_order) % folds)[groups]


def _positions(embeddings: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where each of `rows` lies along one fixed direction, whatever the units of the columns."""
    pieces = [rows[chunk] for chunk in chunks(len(rows))]
    mean = sum(embeddings[piece].sum(0, dtype=np.float64) for piece in pieces) / len(rows)
    spread = sum(np.abs(embeddings[piece] - mean).sum(0) for piece in pieces)
    direction = np.random.default_rng(0).standard_normal(embeddings.shape[1]) / np.where(spread > 0, spread, 1)
    return np.concatenate([np.einsum("nd,d->n", embeddings[piece], direction) for piece in pieces])


def find_units(evidence: Evidence, seed: int) -> Units:
    """Merge copies, and order rows and classes by their content, so that none of these can sway the heads."""
    labels, classes, verified = evidence.labels, evidence.classes, evidence.verified
    count = len(labels)
    copies = np.arange(count) if evidence.copies is None else evidence.copies
    groups = copies if evidence.groups is None else evidence.groups

    # Copies that a person has decided differently stay apart.
    keys = (copies.astype(np.int64) * classes + labels) * (classes + 2) + verified + 2
    _, rows, unit_of_row = np.unique(keys, return_index=True, return_inverse=True)
    order = np.lexsort((labels[rows], _positions(evidence.embeddings, rows)))
    rows, unit_of_row = rows[order], np.argsort(order)[unit_of_row]

    # Classes are numbered as the units first have them. One that only a person's decision names comes last.
    first_places = np.unique(np.r_[labels[rows], np.arange(classes)], return_index=True)[1]
    old_numbers = np.argsort(first_places)
    of_class = np.argsort(old_numbers).astype(np.int32)

    with_unlabelled = np.r_[rows, count : len(evidence.embeddings)]
    of_units = Evidence(
        embeddings=evidence.embeddings[with_unlabelled],
        labels=of_class[labels[rows]],
        classes=classes,
        verified=np.where(verified[rows] >= 0, of_class[verified[rows].clip(0)], verified[rows]),
        parts=evidence.parts,
        outside_scores=tuple(scores[np.ix_(with_unlabelled, old_numbers)] for scores in evidence.outside_scores),
        lift=evidence.lift,
    )
    folds = assign_folds(np.random.default_rng(seed), of_units.labels, groups[rows], FOLDS)
    return Units(of_units, folds, np.r_[unit_of_row, len(rows) : len(with_unlabelled)], of_class)
