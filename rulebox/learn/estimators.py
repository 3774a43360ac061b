"""The box and sphere estimators: their parameters, and the learner that each one runs."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from rulebox.learn.boxes.learner import fit_boxes
from rulebox.learn.estimator import RuleClassifier, RuleDetector
from rulebox.learn.parameters import checked_settings
from rulebox.learn.pipeline import learn_rules
from rulebox.learn.spheres.learner import fit_spheres
from rulebox.learn.training import Learned, Training


class BoxDetector(RuleDetector):
    """Accept the rows that lie in one of a few boxes, whose bounds are short decimals.

    Text, boolean and categorical columns become category conditions, and a missing value is
    admitted only in a column where normal training rows had one. Rows with a wild value, such as
    a -999, do not shape the boxes. Known outliers, given to ``fit`` as ``is_outlier``, tune the
    bounds. Every box checks every column, and boxes share a condition wherever their rows agree.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future normal rows to accept.
    max_rules : int, default=12
        The most boxes. Simple data gets fewer.
    max_conditions : int, optional
        The most conditions in all, where one that several boxes share counts once. A note names
        the columns that this leaves unchecked. With ``by``, it holds for each value.
    contamination : float, default=0.0
        The share of training rows to set aside first, as the farthest from their neighbours.
    limits : mapping from column name to (low, high), optional
        Specification limits that no rule may exceed. None leaves a side without a limit.
    checks : bool, default=True
        Whether to find what every row keeps, such as ``total = net + tax``, the order of two dates
        or a set of values. In a data frame, numbers that are codes then get no range.
    relations : bool, default=False
        Whether to find short linear relations between columns, and check those too.
    derive : mapping from name to formula, optional
        Further features to check, such as ``{"power": "torque * rpm"}``.
    by : str or list of str, optional
        A column of names or whole numbers, such as the machine. Each value gets the rules that
        its rows would get alone, and a row with any other value is rejected.
    window : int, optional
        Also check each number's mean and movement over so many rows, which sees a small lasting
        shift, noise and a frozen sensor. Rows must then come in time order, for each ``by``.
    alarm : (int, int), optional
        ``(2, 3)`` has ``rules_.alarms`` raise one while two of the last three rows are rejected.
    independent : bool, default=False
        Whether to take the rows as independent, even if they resemble their neighbours. Such rows
        are otherwise calibrated and tested on later blocks, as with ``time``.
    random_state : int, RandomState or None, default=0
        The same seed and rows give the same rules.

    Attributes
    ----------
    rules_ : RuleSet
    set_aside_ : ndarray of int
        The positions of the rows that ``contamination`` set aside.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import BoxDetector
    >>> X, y = load_iris(return_X_y=True)
    >>> BoxDetector().fit(X[y == 0]).predict(X[[0, 100]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        coverage: float = 0.95,
        max_rules: int = 12,
        max_conditions: int | None = None,
        contamination: float = 0.0,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        checks: bool = True,
        relations: bool = False,
        derive: Mapping[str, str] | None = None,
        by: str | Sequence[str] | None = None,
        window: int | None = None,
        alarm: tuple[int, int] | None = None,
        independent: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.contamination = contamination
        self.limits = limits
        self.checks = checks
        self.relations = relations
        self.derive = derive
        self.by = by
        self.window = window
        self.alarm = alarm
        self.independent = independent
        self.random_state = random_state

    def _learn(self, training: Training, time: Any) -> Learned:
        return learn_rules(fit_boxes, training, checked_settings(self), time)


class BoxClassifier(RuleClassifier):
    """Label a row by the box that it lies deepest in, or as unknown if it lies in none.

    The bounds of each class are tuned against the other classes. Every box keeps both bounds on
    every column, unless ``max_conditions`` forbids, so one absurd value makes a row unknown.
    Categories, missing values and wild values are treated as in `BoxDetector`.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future rows of the known classes to accept.
    max_rules_per_class : int, default=4
        The most boxes for a class. Simple or small classes get fewer.
    max_conditions : int, optional
        The most conditions in all, where one that several boxes share counts once. A note names
        the columns that this leaves unchecked. With ``by``, it holds for each value.
    contamination : float, default=0.0
        The share of rows to set aside first, as the farthest from the rest of their class.
    limits : mapping from column name to (low, high), optional
        Specification limits that no rule may exceed. None leaves a side without a limit.
    unknown_label : label or "auto", default="auto"
        The answer for a rejected row. "auto" is "unknown" among text labels, else -1, or one
        below the smallest label if -1 is taken.
    checks : bool, default=True
        Whether to find what every row keeps, such as ``total = net + tax``, the order of two dates
        or a set of values. In a data frame, numbers that are codes then get no range.
    relations : bool, default=False
        Whether to find short linear relations between columns, and check those too.
    derive : mapping from name to formula, optional
        Further features to check, such as ``{"power": "torque * rpm"}``.
    by : str or list of str, optional
        A column of names or whole numbers, such as the machine. Each value gets the rules that
        its rows would get alone, and a row with any other value is rejected.
    independent : bool, default=False
        Whether to take the rows as independent, even if they resemble their neighbours. Such rows
        are otherwise calibrated and tested on later blocks, as with ``time``.
    random_state : int, RandomState or None, default=0
        The same seed and rows give the same rules.

    Attributes
    ----------
    rules_ : RuleSet
    classes_ : ndarray
    unknown_label_ : label
    set_aside_ : ndarray of int
        The positions of the rows that ``contamination`` set aside.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import BoxClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> BoxClassifier().fit(X[y > 0], y[y > 0]).predict(X[[0, 55, 104]])
    array([-1,  1,  2])
    """

    def __init__(
        self,
        *,
        coverage: float = 0.95,
        max_rules_per_class: int = 4,
        max_conditions: int | None = None,
        contamination: float = 0.0,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        unknown_label: Any = "auto",
        checks: bool = True,
        relations: bool = False,
        derive: Mapping[str, str] | None = None,
        by: str | Sequence[str] | None = None,
        independent: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules_per_class = max_rules_per_class
        self.max_conditions = max_conditions
        self.contamination = contamination
        self.limits = limits
        self.unknown_label = unknown_label
        self.checks = checks
        self.relations = relations
        self.derive = derive
        self.by = by
        self.independent = independent
        self.random_state = random_state

    def _learn(self, training: Training, time: Any) -> Learned:
        return learn_rules(fit_boxes, training, checked_settings(self), time)


class SphereDetector(RuleDetector):
    """Accept the rows that lie in one of a few spheres, each with its own weight per feature.

    Spheres follow correlated and curved data more closely than boxes do, and are harder to read.
    Category columns become conditions beside the distance. A value may be missing only in a column
    where normal training rows lacked one, and then adds nothing to the distance. Rows with a wild
    value shape no sphere. Known outliers, given to ``fit`` as ``is_outlier``, help shape
    the spheres.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future normal rows to accept.
    max_rules : int, default=12
        The most spheres. Simple data gets fewer.
    contamination : float, default=0.0
        The share of training rows to set aside first, as the farthest from their neighbours.
    checks : bool, default=True
        Whether to find what every row keeps, such as ``total = net + tax``, the order of two dates
        or a set of values. In a data frame, numbers that are codes then get no range.
    relations : bool, default=False
        Whether to find short linear relations between columns, and check those too.
    derive : mapping from name to formula, optional
        Further features to check, such as ``{"power": "torque * rpm"}``.
    by : str or list of str, optional
        A column of names or whole numbers, such as the machine. Each value gets the rules that
        its rows would get alone, and a row with any other value is rejected.
    window : int, optional
        Also check each number's mean and movement over so many rows, which sees a small lasting
        shift, noise and a frozen sensor. Rows must then come in time order, for each ``by``.
    alarm : (int, int), optional
        ``(2, 3)`` has ``rules_.alarms`` raise one while two of the last three rows are rejected.
    independent : bool, default=False
        Whether to take the rows as independent, even if they resemble their neighbours. Such rows
        are otherwise calibrated and tested on later blocks, as with ``time``.
    random_state : int, RandomState or None, default=0
        The same seed and rows give the same rules.

    Attributes
    ----------
    rules_ : RuleSet
    set_aside_ : ndarray of int
        The positions of the rows that ``contamination`` set aside.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import SphereDetector
    >>> X, y = load_iris(return_X_y=True)
    >>> SphereDetector().fit(X[y == 0]).predict(X[[0, 100]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        coverage: float = 0.95,
        max_rules: int = 12,
        contamination: float = 0.0,
        checks: bool = True,
        relations: bool = False,
        derive: Mapping[str, str] | None = None,
        by: str | Sequence[str] | None = None,
        window: int | None = None,
        alarm: tuple[int, int] | None = None,
        independent: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules = max_rules
        self.contamination = contamination
        self.checks = checks
        self.relations = relations
        self.derive = derive
        self.by = by
        self.window = window
        self.alarm = alarm
        self.independent = independent
        self.random_state = random_state

    def _learn(self, training: Training, time: Any) -> Learned:
        return learn_rules(fit_spheres, training, checked_settings(self), time)


class SphereClassifier(RuleClassifier):
    """Label a row by the nearest sphere that holds it, or as unknown if none does.

    Each sphere has its own weight per feature. Categories, missing values and wild values are
    treated as in `SphereDetector`.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future rows of the known classes to accept.
    max_rules_per_class : int, default=8
        The most spheres for a class. Simple or small classes get fewer.
    radii : {"shared", "per-class"}, default="shared"
        One radius gives ``coverage`` over all classes together, and can give a wide class less.
        A radius for each class gives it to every class, and rejects fewer unknown rows.
    contamination : float, default=0.0
        The share of training rows to set aside first, as the farthest from others of their class.
    unknown_label : label or "auto", default="auto"
        The answer for a rejected row. "auto" is "unknown" among text labels, else -1, or one
        below the smallest label if -1 is taken.
    checks : bool, default=True
        Whether to find what every row keeps, such as ``total = net + tax``, the order of two dates
        or a set of values. In a data frame, numbers that are codes then get no range.
    relations : bool, default=False
        Whether to find short linear relations between columns, and check those too.
    derive : mapping from name to formula, optional
        Further features to check, such as ``{"power": "torque * rpm"}``.
    by : str or list of str, optional
        A column of names or whole numbers, such as the machine. Each value gets the rules that
        its rows would get alone, and a row with any other value is rejected.
    independent : bool, default=False
        Whether to take the rows as independent, even if they resemble their neighbours. Such rows
        are otherwise calibrated and tested on later blocks, as with ``time``.
    random_state : int, RandomState or None, default=0
        The same seed and rows give the same rules.

    Attributes
    ----------
    rules_ : RuleSet
    classes_ : ndarray
    unknown_label_ : label
    set_aside_ : ndarray of int
        The positions of the rows that ``contamination`` set aside.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rulebox import SphereClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> SphereClassifier().fit(X[y > 0], y[y > 0]).predict(X[[0, 55, 104]])
    array([-1,  1,  2])
    """

    def __init__(
        self,
        *,
        coverage: float = 0.95,
        max_rules_per_class: int = 8,
        radii: Literal["shared", "per-class"] = "shared",
        contamination: float = 0.0,
        unknown_label: Any = "auto",
        checks: bool = True,
        relations: bool = False,
        derive: Mapping[str, str] | None = None,
        by: str | Sequence[str] | None = None,
        independent: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules_per_class = max_rules_per_class
        self.radii = radii
        self.contamination = contamination
        self.unknown_label = unknown_label
        self.checks = checks
        self.relations = relations
        self.derive = derive
        self.by = by
        self.independent = independent
        self.random_state = random_state

    def _learn(self, training: Training, time: Any) -> Learned:
        return learn_rules(fit_spheres, training, checked_settings(self), time)
