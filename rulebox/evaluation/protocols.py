"""The open-set and the one-class protocol: which rows train, and how the others are measured."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_random_state, column_or_1d
from sklearn.utils.validation import has_fit_parameter

from rulebox.engine.columns import Columns, infer_columns, is_missing, typed_columns
from rulebox.engine.evaluator import evaluator
from rulebox.evaluation.baselines import (
    ONE_CLASS_BASELINES,
    OPEN_SET_BASELINES,
    Baseline,
    encode,
    run_baseline,
)
from rulebox.evaluation.results import (
    Evaluation,
    Trial,
    acceptance_measures,
    label_measures,
    sampled_roc,
    summarise,
)
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.estimator import takes_time
from rulebox.learn.folds import LeavePClassesOut, complete_times, later_folds
from rulebox.learn.parameters import check_count
from rulebox.learn.training import UNKNOWN, without_check_columns
from rulebox.measure.incidents import IncidentScore, chart_alarms, score_alarms
from rulebox.rules import InputError, RuleSet, counted, listed

# Kept out of the one-class test rows even when no model sees them, so that runs with and without
# known outliers are measured on the same rows.
WITHHELD_OUTLIERS = 20


@dataclass(frozen=True)
class Split:
    """Positions of the training rows, the test rows and the outliers that training may see."""

    train: Positions
    test: Positions
    outliers: Positions = field(default_factory=lambda: np.empty(0, dtype=np.intp))


def splits_in_time(
    drawn: Split, times: NDArray[Any], codes: Positions, n_splits: int
) -> Iterator[Split]:
    """A draw's classes, cut at several times: known rows train before the cut and test after it.

    Rows of unknown classes test whenever they occur, and known outliers count only before the cut.
    """
    check_count("n_splits", n_splits, 1)
    is_known = np.isin(codes, codes[drawn.train])
    known, unknown = np.flatnonzero(is_known), drawn.test[~is_known[drawn.test]]
    if not (folds := later_folds(times[known], codes[known], n_splits)):
        raise InputError("over half of the rows have the last time, so there are no later ones")
    for train, _ in folds:
        seen = drawn.outliers[times[drawn.outliers] <= np.sort(times[known[train]])[-1]]
        yield Split(known[train], np.r_[np.delete(known, train), unknown], seen)


def one_class_splits(
    is_target: Mask,
    *,
    n_draws: int = 10,
    known_outliers: int = 0,
    times: NDArray[Any] | None = None,
    random_state: int | np.random.RandomState | None = 0,
) -> list[Split]:
    """Train on a random half of the target class; test on the rest and on the other classes."""
    check_count("n_draws", n_draws, 1)
    check_count("known_outliers", known_outliers, 0)
    targets, others = np.flatnonzero(is_target), np.flatnonzero(~is_target)
    if len(targets) < 4:
        raise InputError(
            f"the target class has {counted(len(targets), 'row')}, too few to both train and "
            "test on; give at least 4"
        )
    if len(others) <= known_outliers:
        raise InputError(
            f"{len(others)} rows are outside the target class, so there is no outlier to test on; "
            f"give at least {known_outliers + 1}"
        )
    withheld = max(known_outliers, min(WITHHELD_OUTLIERS, len(others) // 2))
    half = len(targets) // 2
    random = check_random_state(random_state)
    draws = [(random.permutation(targets), random.permutation(others)) for _ in range(n_draws)]
    if times is not None:
        # The faults that training may see are the earliest, and one draw says all.
        draws = [(targets, others[np.argsort(times[others], kind="stable")])]
    return [
        Split(normal[:half], np.r_[normal[half:], faulty[withheld:]], faulty[:known_outliers])
        for normal, faulty in draws
    ]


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
            if hasattr(model, "rules_") and model.rules_.windows:
                test = self._with_windows(model.rules_).take(split.test)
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

    def score_incidents(
        self, named: Mapping[str, Any], is_normal: Mask
    ) -> tuple[IncidentScore, ...]:
        """Train on the earlier half of the normal rows, and then run over all rows in order."""
        assert self.times is not None
        normal_times = np.sort(self.times[is_normal])
        trains = is_normal & (self.times < normal_times[len(normal_times) // 2])
        alarms: dict[str, Mask] = {}
        for name, estimator in named.items():
            rules = self._fit(clone(estimator), np.flatnonzero(trains)).rules_
            columns = self._with_windows(rules)
            order = evaluator(rules).order(columns, [self.times])
            alarms[name] = order.alarms(~rules.accepts(columns), rules.alarm)
        alarms |= chart_alarms(rules, columns, trains, order)
        tested = is_normal & ~trains
        return tuple(
            score_alarms(name, each, ~is_normal, tested, order) for name, each in alarms.items()
        )

    def _with_windows(self, rules: RuleSet) -> Columns:
        """A row's windows hold the rows that truly came before it, whatever their split."""
        assert self.times is not None
        columns = typed_columns(rules, self.X, rules.column_features)
        return evaluator(rules).add_windows(columns, [self.times])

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
        return encode(without_check_columns(infer_columns(self.X, dates=True)))

    def _rows(self, positions: Positions) -> Any:
        if isinstance(self.X, Columns):
            return self.X.take(positions)
        if type(self.X) is dict:
            return {name: column[positions] for name, column in self.X.items()}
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
        elif takes_time(last):
            # The test rows are drawn at random from among the training rows, in whatever order.
            last.set_params(independent=True)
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


class MethodError(InputError):
    """One method cannot be trained on these rows, though others may."""

    method: str


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    target: Any = None,
    openness: float = 0.5,
    n_splits: int = 5,
    n_draws: int = 10,
    known_outliers: int = 0,
    time: Any = None,
    baselines: bool | Sequence[str] = True,
    random_state: int | None = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Measure estimators on rows and classes they have not seen, beside standard baselines.

    A classifier gets the open-set protocol, which is `LeavePClassesOut`. A detector gets the
    one-class protocol: half of the target class trains, and the other half is tested against
    the other classes. Every method sees the same splits.

    Parameters
    ----------
    estimator : estimator, or mapping from name to estimator
        All detectors or all classifiers, from rulebox or not. They are cloned, not changed.
    X : array or data frame
    y : array of labels
    target : label, optional
        The normal class, for detectors. It may be left out when ``y`` is +1 and -1.
    openness : float, default=0.5
        The share of classes to leave out, rounded to the nearest whole class, with ties down.
    n_splits : int, default=5
        Folds in each draw of the open-set protocol.
    n_draws : int, default=10
        Draws of the classes left out, or of the half that trains.
    known_outliers : int, default=0
        Rows of other classes to show to each detector whose ``fit`` takes ``is_outlier``.
    time : array, optional
        A sortable value for each row. Known rows are then cut at ``n_splits`` times in their later
        half, and train before the cut. Our calibrated estimators get their rows' times too.
        Detectors with a window or an alarm need it, and are also scored by their incidents.
    baselines : bool or list of str, default=True
        All of the protocol's baselines, none, or those named.
    random_state : int or None, default=0
        Seeds the splits. Estimators keep their own seeds.
    progress : callable, optional
        Called with the number of fits done and their total.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import SphereDetector, evaluate
    >>> result = evaluate(SphereDetector(), *load_iris(return_X_y=True), target=0, n_draws=2)
    >>> result["SphereDetector"].mean["auroc"]
    1.0
    """
    named = estimator if isinstance(estimator, Mapping) else {type(estimator).__name__: estimator}
    experiment = _experiment(X, y, one_class=_are_detectors(named))
    watching = {n: e for n, e in named.items() if takes_time(e) and _watches_series(e)}
    if watching and time is None:
        raise InputError(
            "windows and alarms are tested on later rows; give --time (time= in Python)"
        )
    if time is not None:
        experiment = replace(experiment, times=complete_times(time, len(experiment.codes))[0])
    if experiment.one_class:
        reached = None
        splits = one_class_splits(
            experiment.codes == _target_code(experiment, target),
            n_draws=n_draws,
            known_outliers=known_outliers,
            times=experiment.times,
            random_state=random_state,
        )
    elif target is not None or known_outliers:
        raise InputError("target and known_outliers are for detectors; leave them out")
    else:
        p = classes_left_out(openness, len(experiment.classes))
        reached = p / len(experiment.classes)
        folds = LeavePClassesOut(p, n_splits=n_splits, n_draws=n_draws, random_state=random_state)
        splits = [Split(*pair) for pair in folds.split(experiment.codes, experiment.codes)]
    if (times := experiment.times) is not None:
        draws = splits if experiment.one_class else splits[::n_splits]
        splits = [s for d in draws for s in splits_in_time(d, times, experiment.codes, n_splits)]

    methods = _methods(experiment, named, baselines)
    trials: dict[str, list[Trial]] = {name: [] for name in methods}
    for done, (split, name) in enumerate(product(splits, methods), start=1):
        try:
            trials[name].append(methods[name](split))
        except InputError as error:
            refusal = MethodError(f"{name}: {error}")
            refusal.method = name
            raise refusal from None
        if progress is not None:
            progress(done, len(splits) * len(methods))
    incidents: tuple[IncidentScore, ...] = ()
    if watching:
        is_normal = experiment.codes == _target_code(experiment, target)
        incidents = experiment.score_incidents(watching, is_normal)
    return Evaluation(
        protocol="one-class" if experiment.one_class else "open-set",
        openness=reached,
        n_splits=len(splits),
        methods=tuple(summarise(n, trials[n], is_baseline=n not in named) for n in methods),
        in_time=time is not None,
        incidents=incidents,
    )


def classes_left_out(openness: float, n_classes: int) -> int:
    """The whole number nearest to the request. Any openness above 0 leaves out at least one."""
    if not 0 <= openness < 1:
        raise InputError(f"openness is a share of the classes, from 0 to under 1, not {openness}")
    nearest = int(np.ceil(round(openness * n_classes, 9) - 0.5))
    return min(max(nearest, int(openness > 0)), n_classes - 1)


def _watches_series(estimator: Any) -> bool:
    return any(getattr(estimator, name, None) is not None for name in ("window", "alarm"))


def _are_detectors(named: Mapping[str, Any]) -> bool:
    if not named or not all(hasattr(estimator, "fit") for estimator in named.values()):
        raise InputError("evaluate trains its own models; pass an estimator, such as BoxDetector()")
    kinds = {bool(is_outlier_detector(estimator)) for estimator in named.values()}
    if len(kinds) > 1:
        raise InputError("detectors and classifiers have different protocols; evaluate them apart")
    return kinds.pop()


def _experiment(X: Any, y: ArrayLike, *, one_class: bool) -> Experiment:
    labels, rows = column_or_1d(y), len(X)
    if type(X) is dict:
        # It stays a dict, since a fit takes `Columns` to have been chosen by a command.
        columns = infer_columns(X)
        X, rows = dict(columns.arrays), columns.rows
    if len(labels) != rows:
        raise InputError(f"there are {rows:,} rows and {len(labels):,} labels; give one for each")
    if unlabelled := int(is_missing(infer_columns({"y": labels})["y"]).sum()):
        raise InputError(f"{unlabelled:,} rows have no label; label them or leave them out")
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError("with one class there is nothing to reject; give rows of another class")
    return Experiment(X, classes, codes, one_class)


def _target_code(experiment: Experiment, target: Any) -> int:
    classes = experiment.classes.tolist()
    if target is None and classes == [-1, 1]:
        target = 1
    if target not in classes:
        problem = "a detector needs a target" if target is None else f"no row is of {target!r}"
        raise InputError(f"{problem}; name the normal class, one of {listed(classes)}")
    return int(classes.index(target))


def _methods(
    experiment: Experiment, named: Mapping[str, Any], baselines: bool | Sequence[str]
) -> dict[str, Callable[[Split], Trial]]:
    # Baselines aim for the coverage that was asked of the estimators, so that rates compare.
    coverage = next((e.coverage for e in named.values() if getattr(e, "coverage", None)), 0.95)
    methods: dict[str, Callable[[Split], Trial]] = {
        name: partial(experiment.try_estimator, estimator) for name, estimator in named.items()
    }
    for name, baseline in _baselines(experiment.one_class, baselines).items():
        key = f"{name} (baseline)" if name in named else name
        methods[key] = partial(experiment.try_baseline, baseline, coverage=coverage)
    return methods


def _baselines(one_class: bool, asked: bool | Sequence[str]) -> Mapping[str, Baseline]:
    offered = ONE_CLASS_BASELINES if one_class else OPEN_SET_BASELINES
    if isinstance(asked, bool):
        return offered if asked else {}
    if strangers := [name for name in asked if name not in offered]:
        raise InputError(f"there is no baseline {listed(strangers)}; choose from {listed(offered)}")
    return {name: offered[name] for name in asked}
