"""What the audit and the trained model are compared with: each head alone, cleanlab, and plain classifiers."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from lnl_jax.data.dataset import Dataset
from lnl_jax.encoders.frozen import unit_length
from lnl_jax.errors import InputError
from lnl_jax.posterior import Part, crossfit
from lnl_jax.posterior.folds import find_units
from lnl_jax.review.decisions import Review
from lnl_jax.sweeps.audits.audits import UNSCORED, Figures, encode, f1, true_classes
from lnl_jax.sweeps.audits.draws import NOT_KNOWN
from lnl_jax.workflows import choosing, fitting, grading, plain, prepare
from lnl_jax.workflows.gathering import gather
from lnl_jax.workflows.model import Model, classify


def _plain_vectors(vectors: np.ndarray, parts: tuple[Part, ...]) -> np.ndarray:
    """A network's embeddings at unit length, as logistic regression is usually given them."""
    return vectors if plain.has_columns(parts) else unit_length(vectors)


def best_head(data: Dataset, truth: np.ndarray) -> Figures:
    """The average precision of the best head alone, which ranks rows by its chance of their label."""
    case = gather(data, encode(data), Review(), None)
    true, labels = true_classes(case, truth), case.evidence.labels
    is_scored = true != UNSCORED
    if not (labels != true)[is_scored].any():
        return {}
    units = find_units(case.evidence, seed=0)
    own = units.of_row[: len(labels)], units.of_class[labels]
    precisions = []
    for part in units.evidence.parts or (Part(0, units.evidence.embeddings.shape[1]),):
        for log_odds, _ in crossfit.head_opinions(part, units.evidence, units.folds):
            chances = softmax(log_odds + np.log(units.evidence.label_shares), axis=1)
            precisions.append(average_precision_score((labels != true)[is_scored], -chances[own][is_scored]))
    return {"best_head_precision": float(max(precisions))} if precisions else {}


def _cleanlab_flags(vectors: np.ndarray, labels: np.ndarray, *, is_table: bool) -> np.ndarray:
    """bool[N]: `find_label_issues` on 5-fold probabilities, as cleanlab's tutorials have it."""
    try:
        from cleanlab.filter import find_label_issues
    except ImportError:
        raise InputError("the comparison needs cleanlab: pip install cleanlab") from None
    model = RandomForestClassifier(random_state=0) if is_table else LogisticRegression(C=3, max_iter=300)
    labels = np.unique(labels, return_inverse=True)[1]
    return find_label_issues(labels, cross_val_predict(model, vectors, labels, method="predict_proba"), n_jobs=1)


def cleanlab(data: Dataset, truth: np.ndarray) -> Figures:
    """How well cleanlab's flags match the wrong labels."""
    case = gather(data, encode(data), Review(), None)
    evidence, true = case.evidence, true_classes(case, truth)
    vectors = _plain_vectors(evidence.embeddings[: len(true)], evidence.parts)
    is_flagged = _cleanlab_flags(vectors, evidence.labels, is_table=plain.has_columns(evidence.parts))[true != UNSCORED]
    is_wrong = (evidence.labels != true)[true != UNSCORED]
    figures = {"cleanlab_flagged": float(is_flagged.mean())}
    return figures | ({"cleanlab_f1": float(f1(is_wrong, is_flagged))} if is_wrong.any() else {})


def _model_figures(model: Model, data: Dataset, truth: np.ndarray) -> tuple[float, float]:
    probabilities = classify(model, data, quiet=True).probabilities
    is_right = np.array(model.class_names)[probabilities.argmax(1)] == truth
    return float(is_right.mean()), grading.calibration_error(probabilities.max(1), is_right)


def models(data: Dataset, truth: np.ndarray) -> Figures:
    """Train on the rows as they are labelled, and test on the input's test rows or else on a third's true classes."""
    if data.test is not None:
        training, test, true_labels = data, data.test, np.array(data.test.labels)
    else:
        order = np.random.default_rng(0).permutation(np.flatnonzero(np.array(data.labels) != ""))
        taught, tested = np.split(order, [2 * len(order) // 3])
        tested = tested[(truth[tested] != "") & (truth[tested] != NOT_KNOWN)]
        training, test, true_labels = data.take(taught), data.take(tested), truth[tested]
    options: dict[str, Any] = {"method": "auto", "finetune": False, "epochs": None, "settings": None, "backbone": None}
    blueprint = fitting.blueprint_for(training, **options, image_size=prepare.DEFAULT_IMAGE_SIZE, seed=0)
    lesson = fitting.prepare_lesson(blueprint, Review(), quiet=True)
    accuracy, calibration = _model_figures(choosing.in_memory(lesson, None, quiet=True), test, true_labels)

    parts, vectors, labels = lesson.encoded.parts, lesson.encoded.embeddings, np.array(training.labels)
    new = blueprint.encoder.encode(test, quiet=True).embeddings
    is_kept = ~_cleanlab_flags(_plain_vectors(vectors, parts), labels, is_table=plain.has_columns(parts))
    by_plain = plain.predict(parts, vectors, labels, new)
    by_cleanlab = plain.predict(parts, vectors[is_kept], labels[is_kept], new)
    return {
        "accuracy": accuracy,
        "plain_accuracy": float(np.mean(by_plain == true_labels)),
        "cleanlab_accuracy": float(np.mean(by_cleanlab == true_labels)),
        "calibration": calibration,
    }
