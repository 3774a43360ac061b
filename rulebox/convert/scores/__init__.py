"""Models that add up trees or weights, each as a rule set with a score."""
