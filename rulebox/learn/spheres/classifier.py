"""A few scaled spheres for each class, and "unknown" outside them all."""

from typing import Any, Literal

from rulebox.learn.estimator import RuleClassifier
from rulebox.learn.parameters import check_choice, check_contamination, check_count, check_coverage
from rulebox.learn.spheres.learning import Settings, learn_spheres
from rulebox.learn.training import Learned, Training


class SphereClassifier(RuleClassifier):
    """Label a row by the nearest sphere that holds it, or as unknown if none does.

    Each sphere has its own weight per feature. Spheres need number columns. Incomplete training
    rows are left out and counted, as are the few with a wild value.

    Parameters
    ----------
    coverage : float, default=0.95
        The share of future complete rows of the known classes to accept.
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
        random_state: Any = 0,
    ) -> None:
        self.coverage = coverage
        self.max_rules_per_class = max_rules_per_class
        self.radii = radii
        self.contamination = contamination
        self.unknown_label = unknown_label
        self.random_state = random_state

    def _learn(self, training: Training) -> Learned:
        check_coverage(self.coverage)
        check_count("max_rules_per_class", self.max_rules_per_class)
        check_choice("radii", self.radii, ("shared", "per-class"))
        check_contamination(self.contamination)
        settings = Settings(
            self.coverage,
            int(self.max_rules_per_class),
            self.contamination,
            self.random_state,
            per_class_radii=self.radii == "per-class",
        )
        learned, self.set_aside_ = learn_spheres(training, training.classes, settings)
        return learned
