"""Training under label noise as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.impute import SimpleImputer
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lnl_jax.data import labels, readers
from lnl_jax.data.dataset import Dataset, Kind, LabelType, class_names
from lnl_jax.data.features import read_features, with_features
from lnl_jax.data.formats import frames
from lnl_jax.data.options import Form
from lnl_jax.errors import require
from lnl_jax.review.decisions import Review
from lnl_jax.workflows import choosing, fitting, prepare, results
from lnl_jax.workflows.choosing import ClassWeight
from lnl_jax.workflows.model import Predictions, classify


def _kind_of(rows: Any) -> Kind:
    """Rows are vectors, unless they are texts, or a frame with categories or gaps."""
    if isinstance(rows, Mapping) or sparse.issparse(rows):
        return Kind.EMBEDDINGS
    if frames.is_frame(rows) and len(rows.shape) == 2:
        cells = np.asarray(rows)
        return Kind.EMBEDDINGS if cells.dtype.kind in "buif" and not np.isnan(cells).any() else Kind.TABLE
    is_sequence = isinstance(rows, list | tuple) or len(getattr(rows, "shape", ())) == 1
    return Kind.TEXT if is_sequence and isinstance(next(iter(rows), None), str) else Kind.EMBEDDINGS


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    require(weights.shape == (rows,), f"sample_weight must have the shape {(rows,)}, not {weights.shape}")
    require((weights >= 0).all(), "sample_weight must not be negative")
    require(weights.any(), "every weight in sample_weight is zero")
    return weights


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that resists wrong labels, and says which labels it doubts.

    `X` is a matrix of numbers, dense or sparse; a DataFrame, which may have categories and gaps; or a list of texts.
    A gap in a matrix counts as its column's mean. Every value of `y` is a class, -1 too.

    Args:
        method: The name of the training method.
        class_weight: "balanced" predicts as if all classes were equally common. A dict gives some labels a weight.
        epochs: How many passes to make over the rows. By default that depends on their number.
        settings: Other settings by their dotted keys, such as "train.learning_rate".
        backbone: For texts, the name or folder of the pretrained network that embeds them.
        random_state: The seed, as a number, a `RandomState` or None.

    Attributes:
        classes_: The distinct values of `y`, sorted.
        findings_: The audit of the training rows, as `lnl_jax.audit` returns it. Rows of no weight are not in it.
        model_: The fitted model, for `lnl_jax.save_model`.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        class_weight: ClassWeight = None,
        epochs: int | None = None,
        settings: Mapping[str, Any] | None = None,
        backbone: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.class_weight = class_weight
        self.epochs = epochs
        self.settings = settings
        self.backbone = backbone
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _vectors(self, rows: Any, *, is_training: bool) -> Any:
        """`rows` as a matrix without gaps."""
        options = {"accept_sparse": "csr", "dtype": [np.float32, np.float64], "ensure_all_finite": "allow-nan"}
        vectors = validate_data(self, rows, reset=is_training, **options)
        if is_training:
            self._imputer = SimpleImputer(keep_empty_features=True).fit(vectors)
        has_gap = np.isnan(vectors.data if sparse.issparse(vectors) else vectors).any()
        return self._imputer.transform(vectors) if has_gap else vectors

    def _read(self, rows: Any, form: Form | None) -> Dataset:
        """`rows` without labels. They are training rows if `form` is None."""
        kind = form.kind if form else _kind_of(rows)
        if kind is Kind.EMBEDDINGS:
            return readers.read({"embeddings": self._vectors(rows, is_training=not form)}, labelled=False)
        if kind is Kind.TEXT:
            return readers.read({"text": list(rows)}, labelled=False, form=Form(kind))
        validate_data(self, rows, skip_check_array=True, reset=not form)
        if form:
            return readers.read(rows, labelled=False, form=form)
        table = frames.load(rows)
        features = read_features(table, [name for name in table.columns if name != frames.INDEX])
        return with_features(Dataset(kind, list(map(str, range(len(table)))), [""] * len(table)), features)

    def _read_labels(self, y: Any) -> tuple[list[str], LabelType]:
        """Set `classes_`, and return each row's class name."""
        y = validate_data(self, y=y) if y is None else column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        require(len(self.classes_) > 1, "at least two classes are needed, but y has only one class")
        names, label_type = labels.as_names(self.classes_.tolist())
        require(all(names), "y holds a blank label; leave those rows out")
        return [names[number] for number in numbers], label_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Judge the labels `y` of the rows `X`, and learn from them as far as they can be trusted.

        A row's `sample_weight` says how much it counts in learning. It is no reason to trust its label more.
        """
        data = self._read(X, None)
        names, label_type = self._read_labels(y)
        check_consistent_length(data.ids, names)
        data = replace(data, labels=names, label_type=label_type)
        row_weights = None
        if sample_weight is not None:
            row_weights = _checked_weights(sample_weight, len(data))
            data, row_weights = data.take(np.flatnonzero(row_weights)), row_weights[row_weights > 0]
        class_names(data.labels, len(data))
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        blueprint = fitting.blueprint_for(
            data,
            method=self.method,
            finetune=False,
            epochs=self.epochs,
            settings=self.settings,
            backbone=self.backbone,
            image_size=prepare.DEFAULT_IMAGE_SIZE,
            seed=int(seed),
        )
        choosing.check_class_weight(self.class_weight, names)
        lesson = fitting.prepare_lesson(blueprint, Review(), quiet=True, row_weights=row_weights)
        self.model_ = choosing.in_memory(lesson, self.class_weight, quiet=True)
        self.findings_ = results.audit_result(
            blueprint.data, lesson.judgement.findings, {}, lesson.judgement.case.copies
        )
        return self

    def _classify(self, X: Any) -> Predictions:
        check_is_fitted(self, "model_")
        return classify(self.model_, self._read(X, self.model_.form), quiet=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """float32[N, C]: the probability of each of `classes_`. An empty text gets the same for all."""
        probabilities = self._classify(X).probabilities
        column_of = {name: column for column, name in enumerate(labels.as_names(self.classes_.tolist())[0])}
        of_all = np.zeros((len(probabilities), len(column_of)), np.float32)  # a class may have had no weight
        of_all[:, [column_of[name] for name in self.model_.class_names]] = probabilities
        return np.nan_to_num(of_all, nan=1 / probabilities.shape[1])

    def predict(self, X: Any) -> np.ndarray:
        """[N]: the likeliest of `classes_` for each row."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def predict_unknown(self, X: Any) -> np.ndarray:
        """float[N]: the chance that each row belongs to none of the classes."""
        return self._classify(X).p_unknown
