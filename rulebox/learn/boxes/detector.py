"""A few readable boxes round the normal rows."""

from collections.abc import Mapping
from typing import Any

from rulebox.learn.boxes.learning import learn_boxes
from rulebox.learn.boxes.settings import Settings
from rulebox.learn.estimator import RuleDetector
from rulebox.learn.parameters import check_count
from rulebox.learn.training import Learned, Training


class BoxDetector(RuleDetector):
    """Accept the rows that lie in one of a few boxes, whose bounds are short decimals.

    Text, boolean and categorical columns become category conditions, and a missing value is
    admitted only in a column where normal training rows had one. Rows with a wild value, such as
    a -999, do not shape the boxes. Known outliers, given to ``fit`` as ``is_outlier``, tune the
    bounds; from ten of them on, conditions that help to reject none are dropped.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future normal rows to accept.
    max_rules : int, default=8
        The most boxes. Simple data gets fewer.
    contamination : float, default=0.0
        The share of training rows to set aside first, as the farthest from their neighbours.
    limits : mapping from column name to (low, high), optional
        Specification limits that no rule may exceed. None leaves a side without a limit.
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
        contamination: float = 0.0,
        limits: Mapping[str, tuple[float | None, float | None]] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules = max_rules
        self.contamination = contamination
        self.limits = limits
        self.random_state = random_state

    def _learn(self, training: Training) -> Learned:
        check_count("max_rules", self.max_rules)
        settings = Settings(
            self.coverage, int(self.max_rules), self.contamination, self.limits, self.random_state
        )
        learned, self.set_aside_ = learn_boxes(training, 1, settings)
        return learned
