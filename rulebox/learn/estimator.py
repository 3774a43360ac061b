"""What our scikit-learn estimators share: their input, predicting by rules, and their pickles.

A learner subclasses `RuleDetector` or `RuleClassifier` and writes ``_learn``.
"""

import warnings
from dataclasses import replace
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
from threadpoolctl import ThreadpoolController

import rulebox
from rulebox.engine.columns import Columns, infer_columns, is_missing, unmasked
from rulebox.learn.column_kinds import mark_codes
from rulebox.learn.groups import with_group_column
from rulebox.learn.parameters import group_names, list_measured
from rulebox.learn.training import (
    NORMAL,
    OUTLIER,
    Learned,
    Training,
    build_rules,
    without_check_columns,
)
from rulebox.rules import (
    MAX_FEATURES,
    MODEL_FORMAT,
    MODEL_VERSION,
    InputError,
    Provenance,
    RuleSet,
    Value,
    decode_rules,
    encode_rules,
    refuse_newer,
)

_BLOCK_ROWS = 1_024
_THREADS = ThreadpoolController()


class RuleEstimator(BaseEstimator):
    """Fitted attributes other than ``rules_`` must be plain values or numpy arrays."""

    rules_: RuleSet
    set_aside_: NDArray[np.intp]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Pickles name the public path, so that they outlive any move of the code.
        if cls.__module__.startswith("rulebox.") and cls.__name__ in rulebox.__all__:
            cls.__module__ = "rulebox"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        rules = vars(self).get("rules_")
        return {
            "format": MODEL_FORMAT,
            "version": MODEL_VERSION,
            "parameters": parameters,
            "rules": None if rules is None else encode_rules(rules),
            "fitted": {k: v for k, v in vars(self).items() if k not in {*parameters, "rules_"}},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        refuse_newer("model", state["version"], MODEL_VERSION)
        # Through __init__, so that a parameter added since the model was saved gets its default.
        type(self).__init__(self, **state["parameters"])
        self.__dict__.update(state["fitted"])
        if state["rules"] is not None:
            self.rules_ = decode_rules(state["rules"])

    def _learn(self, training: Training, time: Any) -> Learned:
        raise NotImplementedError

    def _fit_rules(self, X: Any, training: Training, rejected: Value, time: Any) -> None:
        self.__dict__.pop("rules_", None)
        training = replace(training, are_chosen=isinstance(X, Columns))
        for name in group_names(self.get_params(deep=False).get("by")):
            training = with_group_column(training, name)
        # A fit multiplies thousands of small matrices, between which further threads only spin.
        with _THREADS.limit(limits=1, user_api="blas"):
            learned = self._learn(training, time)
        self.__dict__.update(learned.attributes)
        if learned.set_aside is not None:
            self.set_aside_ = learned.set_aside
        task: Literal["one-class", "open-set"] = "one-class" if training.one_class else "open-set"
        # Through JSON, so that the rules in memory equal the rules read back from a file.
        encoded = msgspec.json.encode(self.get_params(deep=False), enc_hook=_plain_parameter)
        provenance = Provenance(type(self).__name__, task, msgspec.json.decode(encoded))
        self.rules_ = build_rules(learned, training, rejected, provenance)

    def _training_columns(self, X: Any) -> Columns:
        has_checks = getattr(self, "checks", False) is True
        X = _checked_array(X)
        columns = infer_columns(X, dates=takes_time(self))
        if columns.for_checks and not takes_time(self):
            columns = without_check_columns(columns)
        if has_checks and columns.matrix is None and not isinstance(X, Columns):
            columns = mark_codes(columns, list_measured(self.get_params(deep=False), columns.names))
        if not columns.rows or not 1 <= len(columns.names) <= MAX_FEATURES:
            raise InputError(
                f"fitting needs at least one row and 1 to {MAX_FEATURES:,} columns, "
                f"not {columns.rows:,} rows and {len(columns.names):,} columns"
            )
        if _is_keyed(X):
            self.n_features_in_ = len(columns.names)
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        else:
            validate_data(self, X, skip_check_array=True)
        if columns.matrix is None:
            return columns
        # Fitting reads each column many times, which is slow where its values lie far apart.
        return Columns.from_matrix(_by_column(columns.matrix), columns.names, columns.index)

    def _rows_to_predict(self, X: Any) -> Any:
        """Check ``X`` against the training columns, as scikit-learn does."""
        check_is_fitted(self)
        if _is_keyed(X):
            return X
        X = _checked_array(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        return X if hasattr(self, "feature_names_in_") else np.asarray(X)


def takes_time(estimator: Any) -> bool:
    """Whether it is one of ours that can calibrate on later rows."""
    return isinstance(estimator, RuleEstimator) and "independent" in estimator.get_params()


def _by_column(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """As `numpy.asfortranarray`, but in blocks that stay in the processor's cache."""
    if matrix.flags.f_contiguous:
        return matrix
    copy = np.empty_like(matrix, order="F")
    for start in range(0, len(matrix), _BLOCK_ROWS):
        copy[start : start + _BLOCK_ROWS] = matrix[start : start + _BLOCK_ROWS]
    return copy


def _is_keyed(X: Any) -> bool:
    # Not isinstance: one kind of sparse matrix is a dict.
    return type(X) in (Columns, dict)


def _checked_array(X: Any) -> Any:
    """Named tables pass as they are; anything else gets scikit-learn's checks of its shape."""
    if _is_keyed(X) or hasattr(X, "columns"):
        return X
    X = unmasked(X)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False)


def _plain_parameter(value: Any) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return repr(value) if isinstance(value, BaseEstimator) else type(value).__name__


class RuleDetector(OutlierMixin, RuleEstimator):
    offset_: float

    def fit(self, X: Any, y: Any = None, *, is_outlier: Any = None, time: Any = None) -> Self:
        """Learn rules that accept normal rows.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_features)
        y : ignored
            As for scikit-learn's detectors. A boolean ``y`` without ``is_outlier`` gets a warning.
        is_outlier : array of bool of shape (n_rows,), optional
            True for the rows of ``X`` that are known not to be normal.
        time : array of shape (n_rows,), optional
            A timestamp or other sortable value for each row. The rules are then chosen, calibrated
            and tested on later blocks of time. Without it, that is done if rows resemble their
            neighbours in the order given, or in that of ISO dates in a column or the index.
        """
        if is_outlier is None and y is not None and np.asarray(y).dtype == bool:
            warnings.warn(
                f"{type(self).__name__} ignores y and learns every row as normal; "
                "to mark known outliers, call fit(X, is_outlier=mask)",
                stacklevel=2,
            )
        columns = self._training_columns(X)
        codes = _outlier_codes(is_outlier, columns.rows)
        training = Training(columns, (NORMAL, OUTLIER), codes, columns.names, one_class=True)
        self._fit_rules(X, training, OUTLIER, time)
        self.offset_ = 0.0
        return self

    def predict(self, X: Any) -> NDArray[np.int64]:
        """+1 for each row that the rules accept, else -1."""
        rows = self._rows_to_predict(X)
        return np.where(self.rules_.accepts(rows), 1, -1)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The margin of each row: zero or more exactly when it is accepted."""
        rows = self._rows_to_predict(X)
        return self.rules_.margin(rows)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """The same as `decision_function`."""
        return self.decision_function(X)


def _outlier_codes(is_outlier: Any, rows: int) -> NDArray[np.intp]:
    mask = np.zeros(rows, dtype=bool) if is_outlier is None else np.asarray(is_outlier)
    if mask.shape != (rows,) or not np.isin(mask, (0, 1)).all():
        raise InputError(f"is_outlier must hold True or False for each of the {rows:,} rows")
    if mask.all():
        raise InputError("every row is marked as an outlier, so there is nothing normal to learn")
    return mask.astype(np.intp)


class RuleClassifier(ClassifierMixin, RuleEstimator):
    """A subclass takes an ``unknown_label`` parameter, "auto" by default."""

    unknown_label: Any
    unknown_label_: Value
    classes_: NDArray[Any]

    def fit(self, X: Any, y: Any, *, time: Any = None) -> Self:
        """Learn rules for each class of ``y``. ``time`` is as for `BoxDetector.fit`."""
        self._fit_rules(X, self._training(X, y), self.unknown_label_, time)
        return self

    def _training(self, X: Any, y: Any) -> Training:
        columns = self._training_columns(X)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        self.classes_, codes = np.unique(_checked_labels(y, columns.rows), return_inverse=True)
        classes = tuple(self.classes_.tolist())
        self.unknown_label_ = _unknown_label(self.unknown_label, classes)
        return Training(columns, classes, codes, columns.names)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class, or ``unknown_label_`` where no rule accepts it."""
        rows = self._rows_to_predict(X)
        labels = self.rules_.predict(rows)
        # scikit-learn's metrics refuse an object array of numbers, as booleans and -1 would be.
        common = np.array([*self.classes_.tolist(), self.unknown_label_]).dtype
        return labels.astype(common) if labels.dtype == object and common.kind in "if" else labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows labelled rightly: as unknown, if their class was not in training."""
        # accuracy_score refuses labels of two types, which the unknown label can bring.
        answers, known = self.predict(X).astype(object), set(self.classes_.tolist())
        truth = [label if label in known else self.unknown_label_ for label in column_or_1d(y)]
        correct = answers == np.array(truth, dtype=object)
        return float(np.average(correct, weights=sample_weight))


def _checked_labels(y: Any, rows: int) -> NDArray[Any]:
    labels = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows:,} rows but y has {len(labels):,} labels")
    plain = infer_columns({"y": labels})["y"]
    if absent := int(is_missing(plain).sum()):
        raise InputError(f"{absent:,} of the labels are missing (NaN); drop those rows")
    if labels.dtype == object and not isinstance(plain[0], str):
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and not np.all(np.isfinite(labels) & (labels == np.round(labels))):
        raise InputError(
            "the labels are continuous measurements, not classes; group them into classes, "
            "or write them as text"
        )
    check_classification_targets(labels)
    return np.asarray(labels)


def _unknown_label(asked: Any, classes: tuple[Any, ...]) -> Value:
    label: Value = asked.item() if isinstance(asked, np.generic) else asked
    if label == "auto" and isinstance(classes[0], str):
        label = "unknown"
    elif label == "auto":
        label = min(classes) - 1 if -1 in classes else -1
    if isinstance(classes[0], float) and type(label) is int:
        label = float(label)
    if label in classes:
        raise InputError(
            f"{label!r} is one of the classes, so it cannot also mean unknown; "
            "set unknown_label to another value"
        )
    return label
