"""Models that add up trees or weights, each as a rule set with a score."""

from rulebox.convert.scores.boosting import gradient_boosting_rules, hist_boosting_rules
from rulebox.convert.scores.forests import (
    forest_rules,
    histogram_rules,
    isolation_rules,
    pyod_forest_rules,
)
from rulebox.convert.scores.lightgbm import lightgbm_rules
from rulebox.convert.scores.planes import centroid_rules, logistic_rules
from rulebox.convert.scores.xgboost import xgboost_rules
