"""From a fitted model, ours or scikit-learn's, to a rule set."""
