"""A few scaled spheres round the normal rows."""

from typing import Any

from rulebox.learn.estimator import RuleDetector
from rulebox.learn.parameters import check_contamination, check_count, check_coverage
from rulebox.learn.spheres.learning import Settings, learn_spheres
from rulebox.learn.training import NORMAL, Learned, Training


class SphereDetector(RuleDetector):
    """Accept the rows that lie in one of a few spheres, each with its own weight per feature.

    Spheres follow correlated and curved data more closely than boxes do, and are harder to read.
    They need number columns. Incomplete training rows are left out and counted, as are the few
    with a wild value. Known outliers, given to ``fit`` as ``is_outlier``, help shape the spheres.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future complete, normal rows to accept.
    max_rules : int, default=8
        The most spheres. Simple data gets fewer.
    contamination : float, default=0.0
        The share of training rows to set aside first, as the farthest from their neighbours.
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
        max_rules: int = 8,
        contamination: float = 0.0,
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules = max_rules
        self.contamination = contamination
        self.random_state = random_state

    def _learn(self, training: Training) -> Learned:
        check_coverage(self.coverage)
        check_count("max_rules", self.max_rules)
        check_contamination(self.contamination)
        settings = Settings(
            self.coverage, int(self.max_rules), self.contamination, self.random_state
        )
        learned, self.set_aside_ = learn_spheres(training, (NORMAL,), settings)
        return learned
