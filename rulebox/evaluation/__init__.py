"""Measuring a learner on rows, and classes, that it has not seen."""
