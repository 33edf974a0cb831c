"""The consensus of several annotators, after Dawid and Skene (1979), with the heads as a further witness."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, logsumexp, softmax

from lnl_jax.posterior import transition
from lnl_jax.posterior.evidence import Answers, Evidence
from lnl_jax.posterior.features import sum_by

ROUNDS = 15
PRIOR_ANSWERS = 3.0  # an annotator is taken for a usual one until they have given about this many answers on a class
FEWEST_DISPUTED_GROUPS = 3


class _Habits(NamedTuple):
    """Each pair of an annotator and a label that occurs. Only these cells of the annotators' matrices are needed.

    Attributes:
        annotator: int[K].
        label: int[K].
        of_rows: Sparse [N, K], how often a row got that label from that annotator.
    """

    annotator: np.ndarray
    label: np.ndarray
    of_rows: sparse.csr_array


def _habits(answers: Answers, count: int, classes: int) -> _Habits:
    pairs, pair = np.unique(answers.annotator.astype(np.int64) * classes + answers.label, return_inverse=True)
    ones = np.ones(len(pair), np.float32)
    return _Habits(*np.divmod(pairs, classes), sparse.csr_array((ones, (answers.row, pair)), (count, len(pairs))))


def _likelihoods(habits: _Habits, truth: np.ndarray) -> np.ndarray:
    """[K, C]: the chance that an annotator gives a label, for each true class."""
    classes = truth.shape[1]
    people = habits.annotator.max() + 1
    counts = habits.of_rows.T @ truth
    label_counts = np.bincount(habits.label, counts.sum(1), classes) + 0.5
    pooled = transition.noise_matrix(sum_by(habits.label, classes, counts).T, label_counts / label_counts.sum())

    # A person errs as the crowd does, but more or less often.
    rows_by_class = sum_by(habits.annotator, people, counts)
    right = np.bincount(habits.annotator, counts[np.arange(len(counts)), habits.label], people)
    usual_error = 1 - np.diag(pooled)
    prior_errors = PRIOR_ANSWERS * usual_error.mean()
    carelessness = (rows_by_class.sum(1) - right + prior_errors) / (rows_by_class @ usual_error + prior_errors)
    error = np.minimum(carelessness[habits.annotator, None] * usual_error, 1 - 1 / classes)
    is_right = habits.label[:, None] == np.arange(classes)
    expected = np.where(is_right, 1 - error, error * pooled.T[habits.label] / usual_error)

    # Their own confusions count as their answers on a class mount up.
    return (counts + PRIOR_ANSWERS * expected) / (rows_by_class[habits.annotator] + PRIOR_ANSWERS)


def consensus(answers: Answers, verified: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """The chance of each true class, float32[N, C], with each annotator trusted as far as they deserve.

    Args:
        answers: At least one for each of the N rows.
        verified: int[N]. A row whose class a person has found shows who answered rightly.
        predictions: float32[N, C], each class's chance by heads that did not train on the row.
    """
    count, classes = predictions.shape
    habits = _habits(answers, count, classes)
    votes = habits.of_rows @ np.eye(classes, dtype=np.float32)[habits.label]
    truth = votes / votes.sum(1, keepdims=True)
    confirmed = np.flatnonzero(verified >= 0)
    for _ in range(ROUNDS):
        truth[confirmed] = verified[confirmed, None] == np.arange(classes)
        support = habits.of_rows @ np.log(_likelihoods(habits, truth)).astype(np.float32)
        truth = softmax(np.log(predictions + 1e-6) + support, axis=1)
    return truth


def chance_of_no_class(
    answers: Answers, truth: np.ndarray, predictions: np.ndarray, by_content: np.ndarray
) -> np.ndarray:
    """Each row's chance of no class, float[N]. Such a row gets answers at random, so agreement speaks against it.

    Args:
        answers: At least one for each row.
        truth: [N, C], from `consensus`.
        predictions: [N, C], as for `consensus`.
        by_content: float[N], the chance of no class before the answers are seen.
    """
    count, classes = truth.shape
    habits = _habits(answers, count, classes)
    likelihoods = _likelihoods(habits, truth)
    if_of_a_class = logsumexp(np.log(predictions + 1e-6) + habits.of_rows @ np.log(likelihoods), axis=1)
    if_of_none = habits.of_rows @ np.log(likelihoods @ truth.mean(0))
    return expit(logit(by_content) + if_of_none - if_of_a_class)


def majority_of_copies(evidence: Evidence) -> np.ndarray:
    """int[N]: the label of the clear majority of a row's copies, or -1.

    Copies that all have one label may have been copied with it, and vouch for nothing. Only if several large groups
    have some dissent were their rows labelled one by one, and then each copy is an answer.
    """
    copies, labels = evidence.copies, evidence.labels
    nothing = np.full(len(labels), -1, labels.dtype)
    if copies is None or evidence.answers is not None:
        return nothing
    counts = sparse.csr_array((np.ones(len(labels)), (copies, labels)), (copies.max() + 1, evidence.classes))
    sizes = counts.sum(1)
    large = np.flatnonzero(sizes > 1)
    if not len(large):
        return nothing
    counts, sizes = counts[large], sizes[large]
    most = counts.max(1).toarray().ravel()
    is_clear = 2 * most - sizes >= 2 * np.sqrt(sizes)  # it leads all others together by two standard errors
    if np.sum(is_clear & (most < sizes)) < FEWEST_DISPUTED_GROUPS:
        return nothing
    of_group = np.full(copies.max() + 1, -1, labels.dtype)
    of_group[large[is_clear]] = np.ravel(counts.argmax(1))[is_clear]
    return of_group[copies]


class Rating(NamedTuple):
    """How one annotator compares with the consensus.

    Attributes:
        answers: How many they gave.
        accuracy: The expected share of those that are right.
        confusions: Their commonest errors: the label that they gave, the true class, and how often.
    """

    answers: int
    accuracy: float
    confusions: list[tuple[int, int, int]]


def rate(answers: Answers, truth: np.ndarray, most: int = 3) -> dict[int, Rating]:
    """Each annotator's rating against `truth`, [N, C + 1], with at most `most` confusions."""
    classes = truth.shape[1] - 1
    sizes = np.bincount(answers.annotator)
    right = np.bincount(answers.annotator, truth[answers.row, answers.label])
    ratings = {each: Rating(int(sizes[each]), right[each] / sizes[each], []) for each in np.flatnonzero(sizes).tolist()}
    true_class = truth.argmax(1)[answers.row]
    is_confused = (true_class != answers.label) & (true_class < classes)
    errors = np.column_stack([answers.annotator, answers.label, true_class])[is_confused]
    kinds, counts = np.unique(errors, axis=0, return_counts=True)
    for place in np.argsort(-counts, kind="stable"):
        annotator, label, true = kinds[place].tolist()
        if len(ratings[annotator].confusions) < most:
            ratings[annotator].confusions.append((label, true, int(counts[place])))
    return ratings
