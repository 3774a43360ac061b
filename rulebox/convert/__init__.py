"""From a fitted model, ours or another library's, to a rule set."""
