"""A few readable boxes round the normal rows, or round each class."""

from collections.abc import Mapping
from typing import Any

from rulebox.learn.boxes.learning import learn_boxes
from rulebox.learn.estimator import RuleClassifier, RuleDetector
from rulebox.learn.parameters import checked_settings
from rulebox.learn.training import Learned, Training


class BoxDetector(RuleDetector):
    """Accept the rows that lie in one of a few boxes, whose bounds are short decimals.

    Text, boolean and categorical columns become category conditions, and a missing value is
    admitted only in a column where normal training rows had one. Rows with a wild value, such as
    a -999, do not shape the boxes. Known outliers, given to ``fit`` as ``is_outlier``, tune the
    bounds. Every box checks every column, and only a few columns differ from box to box.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future normal rows to accept.
    max_rules : int, default=8
        The most boxes. Simple data gets fewer.
    max_conditions : int, optional
        The most conditions in all, where one that several boxes share counts once. A note names
        the columns that this leaves unchecked. With ``by``, it holds for each value.
    contamination : float, default=0.0
        The share of training rows to set aside first, as the farthest from their neighbours.
    limits : mapping from column name to (low, high), optional
        Specification limits that no rule may exceed. None leaves a side without a limit.
    relations : bool, default=False
        Whether to find short linear relations between columns, and check those too.
    derive : mapping from name to formula, optional
        Further features to check, such as ``{"power": "torque * rpm"}``.
    by : str, optional
        A column of names or whole numbers, such as the machine. Each value gets the rules that
        its rows would get alone, and a row with any other value is rejected.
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
        max_rules: int = 8,
        max_conditions: int | None = None,
        contamination: float = 0.0,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        relations: bool = False,
        derive: Mapping[str, str] | None = None,
        by: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.contamination = contamination
        self.limits = limits
        self.relations = relations
        self.derive = derive
        self.by = by
        self.random_state = random_state

    def _learn(self, training: Training) -> Learned:
        return learn_boxes(training, checked_settings(self))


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
    relations : bool, default=False
        Whether to find short linear relations between columns, and check those too.
    derive : mapping from name to formula, optional
        Further features to check, such as ``{"power": "torque * rpm"}``.
    by : str, optional
        A column of names or whole numbers, such as the machine. Each value gets the rules that
        its rows would get alone, and a row with any other value is rejected.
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
        relations: bool = False,
        derive: Mapping[str, str] | None = None,
        by: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules_per_class = max_rules_per_class
        self.max_conditions = max_conditions
        self.contamination = contamination
        self.limits = limits
        self.unknown_label = unknown_label
        self.relations = relations
        self.derive = derive
        self.by = by
        self.random_state = random_state

    def _learn(self, training: Training) -> Learned:
        return learn_boxes(training, checked_settings(self))
