"""Training one method on one split, and measuring it on the test rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from rulebox.learn.arrays import Floats, Positions
from rulebox.learn.estimator import takes_time
from rulebox.learn.evaluation.baselines import Baseline, encode, run_baseline
from rulebox.learn.evaluation.metrics import (
    UNKNOWN,
    acceptance_measures,
    label_measures,
    sampled_roc,
)
from rulebox.learn.evaluation.results import Trial
from rulebox.learn.evaluation.splitter import Split
from rulebox.rules import Columns, InputError, RuleSet, infer_columns


@dataclass(frozen=True)
class Experiment:
    """A table as the caller gave it, with each row's position in ``classes`` as its code."""

    X: Any
    classes: NDArray[Any]
    codes: Positions
    one_class: bool
    times: NDArray[Any] | None = None

    def try_estimator(self, estimator: Any, split: Split) -> Trial:
        test = self._rows(split.test)
        if self.one_class:
            model = self._fit_detector(clone(estimator), split)
            answers = np.where(model.predict(test) == 1, self.codes[split.train[0]], UNKNOWN)
        else:
            codes = self.codes[split.train]
            model = self._fit(clone(estimator), split.train, self.classes[codes])
            # Only a class seen in training is an answer: the unknown label may equal another.
            code_of = {self.classes[code]: code for code in np.unique(codes)}
            answers = np.array([code_of.get(label, UNKNOWN) for label in model.predict(test)])
        model, test = _innermost(model, test)
        size = _size(model.rules_) if hasattr(model, "rules_") else {}
        trial = self.measure(split, _familiarity(model, test), answers)
        return Trial({**trial.measures, **size}, trial.roc)

    def try_baseline(self, baseline: Baseline, split: Split, coverage: float) -> Trial:
        train, test = self._encoded[split.train], self._encoded[split.test]
        outcome = run_baseline(baseline, train, self.codes[split.train], test, coverage=coverage)
        return self.measure(split, *outcome)

    def measure(self, split: Split, scores: Floats, answers: Positions) -> Trial:
        """Measure the scores and the class codes that a method gave to the test rows."""
        known = np.isin(self.codes[split.test], self.codes[split.train])
        if not known.any():
            raise InputError("the classes are too small to both train and test on; give more rows")
        measures = acceptance_measures(known, answers != UNKNOWN, scores)
        if not self.one_class:
            measures |= label_measures(np.where(known, self.codes[split.test], UNKNOWN), answers)
        return Trial(measures, None if known.all() else sampled_roc(known, scores))

    @cached_property
    def _encoded(self) -> Floats:
        return encode(infer_columns(self.X))

    def _rows(self, positions: Positions) -> Any:
        if isinstance(self.X, Columns):
            return self.X.take(positions)
        return _safe_indexing(self.X, positions)

    def _fit_detector(self, detector: Any, split: Split) -> Any:
        last, prefix = _last_step(detector)
        if not len(split.outliers) or not has_fit_parameter(last, "is_outlier"):
            return self._fit(detector, split.train)
        rows = np.r_[split.train, split.outliers]
        is_outlier = np.arange(len(rows)) >= len(split.train)
        return self._fit(detector, rows, **{f"{prefix}is_outlier": is_outlier})

    def _fit(self, model: Any, rows: Positions, *labels: Any, **options: Any) -> Any:
        last, prefix = _last_step(model)
        if self.times is not None and takes_time(last):
            options[f"{prefix}time"] = self.times[rows]
        return model.fit(self._rows(rows), *labels, **options)


def _last_step(model: Any) -> tuple[Any, str]:
    """The estimator at the end of any pipelines, and the prefix of its parameters."""
    prefix = ""
    while isinstance(model, Pipeline):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
    return model, prefix


def _innermost(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator inside searches and pipelines, and the rows as they reach it."""
    if hasattr(model, "best_estimator_"):
        return _innermost(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        return _innermost(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return model, X


def _familiarity(model: Any, X: Any) -> Floats:
    """Score rows so that higher means more like the training rows."""
    if hasattr(model, "rules_"):
        return np.asarray(model.rules_.margin(X))
    for method in ("acceptance_scores", "score_samples", "predict_proba", "decision_function"):
        if hasattr(model, method):
            scores = np.asarray(getattr(model, method)(X))
            if scores.ndim == 2:
                return np.asarray(scores.max(axis=1))
            # Between two classes the sign picks the class, and the size is the confidence.
            signed = method == "decision_function" and hasattr(model, "classes_")
            return np.abs(scores) if signed else scores
    raise InputError(
        f"{type(model).__name__} gives no score to rank rows by; use an estimator with "
        "score_samples, predict_proba or decision_function"
    )


def _size(rules: RuleSet) -> dict[str, float]:
    conditions = len(rules.conditions)
    return {"rules": float(len(rules))} | ({"conditions": float(conditions)} if conditions else {})
