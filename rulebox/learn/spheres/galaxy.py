"""Galaxy-X: one bounding sphere for each class, and a local classifier where they overlap."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import columns_for
from rulebox.engine.evaluator import evaluator, label_array
from rulebox.learn.arrays import Floats, Mask, Positions
from rulebox.learn.estimator import RuleClassifier
from rulebox.learn.parameters import check_choice, is_number
from rulebox.learn.spheres.bounding import (
    BoundingSpheres,
    PairwiseVotes,
    Refits,
    bound_classes,
    choose_softening,
    prepare_overlaps,
)
from rulebox.learn.training import Dates, Learned, Training
from rulebox.rules import (
    MAX_VALUE,
    InputError,
    Metric,
    Plane,
    RuleSet,
    Value,
    Vote,
    counted,
    listed,
)

MOST_SOFTENING = 1e6


def _take_complete_rows(training: Training) -> tuple[Floats, Positions, tuple[str, ...]]:
    """The rows with a number in every column, their classes, and a note on any others."""
    columns = training.columns
    if categories := [name for name in training.given_names if columns[name].dtype == object]:
        raise InputError(
            "Galaxy measures distances, so it cannot use the categories in "
            f"{listed(categories, most=30)}; leave such columns out (--ignore), turn them into "
            "numbers, or use another method, which takes them as they are"
        )
    rows = columns.numbers()
    present = (rows >= -MAX_VALUE) & (rows <= MAX_VALUE)
    complete = np.asarray(present.all(axis=1))
    for code, label in enumerate(training.labels):
        if not complete[members := training.codes == code].any():
            raise InputError(
                f"every {label!r} row lacks a number in one of "
                f"{_gaps(columns.names, present[members])}, and Galaxy needs complete rows; "
                "leave such columns out (--ignore), fill them in, or use another method"
            )
    if complete.all():
        return rows, training.codes, ()
    count = int(np.sum(~complete))
    note = (
        f"{counted(count, 'incomplete row was', 'incomplete rows were')} left out, for a "
        f"missing or infinite value in {_gaps(columns.names, present)}. Spheres reject "
        "such rows."
    )
    return rows[complete], training.codes[complete], (note,)


def _gaps(names: tuple[str, ...], present: Mask) -> str:
    """Name the columns with gaps, the emptiest first."""
    gaps = (~present).sum(axis=0)
    return listed(names[at] for at in np.argsort(-gaps, kind="stable") if gaps[at])


class GalaxyClassifier(RuleClassifier):
    """The open-set classifier of the sphere paper, Galaxy-X.

    Features are min-max scaled. A class's sphere is centred on its mean and reaches its farthest
    row. A row in no sphere is unknown, a row in one takes its class, and a row in several goes to
    a classifier trained on just those classes. `SphereClassifier` is the better default: here one
    wild row sets a radius, and nothing fixes the share of known rows accepted.

    Parameters
    ----------
    softening : float or "auto", default=0.0
        Each radius is multiplied by ``1 + softening``. "auto" (H-Galaxy) picks from -0.5 to 0.5
        in steps of 0.1, for weighted F with half of the training classes left out or, with fewer
        than three classes, for the fewest acceptance errors.
    metric : {"euclidean", "manhattan"}, default="euclidean"
    local_classifier : scikit-learn classifier, optional
        Decides overlaps; ``SVC(kernel="linear")`` unless given. Such an SVC becomes pairwise votes
        in ``rules_``, if it has no class weights or tie-breaking. Any other classifier is trained
        while predicting: the model then keeps its training rows and has no ``rules_``.
    unknown_label : label or "auto", default="auto"
        The answer for a rejected row. "auto" is "unknown" among text labels, else -1, or one
        below the smallest label if -1 is taken.
    random_state : int, RandomState or None, default=0
        Seeds the search for a softening.

    Attributes
    ----------
    rules_ : RuleSet
    classes_ : ndarray
    unknown_label_ : label
    softening_ : float
        The softening in use.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import GalaxyClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> GalaxyClassifier().fit(X[y > 0], y[y > 0]).predict(X[[0, 55, 104]])
    array([-1,  1,  2])
    """

    def __init__(
        self,
        *,
        softening: float | Literal["auto"] = 0.0,
        metric: Metric = "euclidean",
        local_classifier: Any = None,
        unknown_label: Any = "auto",
        random_state: Any = 0,
    ) -> None:
        self.softening = softening
        self.metric = metric
        self.local_classifier = local_classifier
        self.unknown_label = unknown_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, time: Any = None) -> Self:
        """Put a sphere round each class of ``y``. Galaxy has no use for ``time``."""
        for name in ("_refits", "_spheres_only", "_not_exportable"):
            self.__dict__.pop(name, None)
        super().fit(X, y, time=time)
        if hasattr(self, "_refits"):
            # The spheres alone would label overlaps differently, so they must not pass for rules.
            self._spheres_only: RuleSet = self.__dict__.pop("rules_")
            local = type(self.local_classifier).__name__
            self._not_exportable = (
                f"this GalaxyClassifier's local classifier, {local}, "
                "cannot be written as rules; fit it with the default, or with "
                'SVC(kernel="linear") without class_weight or break_ties'
            )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class, or ``unknown_label_`` where no sphere accepts it."""
        if not hasattr(self, "_refits"):
            return super().predict(X)
        bounds, refits = self._refits
        columns = columns_for(self._spheres, self._rows_to_predict(X))
        candidates = evaluator(self._spheres).inside(columns)
        # Rejected rows may hold infinities, and no classifier is shown them.
        with np.errstate(all="ignore"):
            scaled = bounds.scaled(columns.numbers())
        labels = label_array([*self._spheres.labels, self.unknown_label_])
        return labels[refits.decide(scaled, candidates)]

    def acceptance_scores(self, X: Any) -> NDArray[np.float64]:
        """Rows by ``classes_``: 1 - distance / radius, which is 0 or more inside the sphere."""
        rows = self._rows_to_predict(X)
        return evaluator(self._spheres).rule_margins(rows)

    def candidate_classes(self, X: Any) -> NDArray[np.bool_]:
        """Rows by ``classes_``: whether the class's sphere accepts the row."""
        rows = self._rows_to_predict(X)
        return evaluator(self._spheres).inside(rows)

    @property
    def _spheres(self) -> RuleSet:
        return self._spheres_only if hasattr(self, "_refits") else self.rules_

    def _learn(self, training: Training, time: Any) -> Learned:
        if time is not None and not isinstance(time, Dates):
            raise InputError(
                "GalaxyClassifier cannot calibrate on later rows; leave the time out, or "
                "use the box or the sphere method"
            )
        self._check_parameters()
        rows, codes, notes = _take_complete_rows(training)
        labels = self.classes_[codes]
        self.softening_ = (
            choose_softening(rows, labels, self.metric, self.local_classifier, self.random_state)
            if self.softening == "auto"
            else float(self.softening)
        )
        bounds = bound_classes(rows, codes, self.metric)
        regions = list(zip(training.classes, bounds.regions(self.softening_), strict=True))
        overlaps = prepare_overlaps(self.local_classifier, bounds.scaled(rows), labels)
        if isinstance(overlaps, Refits):
            self._refits: tuple[BoundingSpheres, Refits] = bounds, overlaps
        if isinstance(overlaps, Refits) or not overlaps.pairs:
            return Learned(regions, notes=notes)
        vote = _vote(overlaps, bounds, training.classes)
        return Learned(regions, overlap="vote", vote=vote, notes=notes)

    def _check_parameters(self) -> None:
        softening: Any = self.softening
        if not (-1 < softening <= MOST_SOFTENING if is_number(softening) else softening == "auto"):
            raise InputError(
                f'softening is "auto" or a number above -1 and up to {MOST_SOFTENING:,.0f}, '
                f"such as -0.3, not {softening!r}"
            )
        check_choice("metric", self.metric, ("euclidean", "manhattan"))
        local = self.local_classifier
        if local is not None and (isinstance(local, type) or not hasattr(local, "predict")):
            raise InputError(
                f"local_classifier is a scikit-learn classifier, such as SVC(), not {local!r}"
            )


def _vote(votes: PairwiseVotes, bounds: BoundingSpheres, classes: tuple[Value, ...]) -> Vote:
    """The planes in the user's units."""
    weights = (votes.weights * bounds.weights).tolist()
    planes = (
        Plane(classes[first], classes[second], bias, tuple(weight))
        for (first, second), bias, weight in zip(
            votes.pairs, votes.biases.tolist(), weights, strict=True
        )
    )
    return Vote(tuple(bounds.origin.tolist()), tuple(planes))
