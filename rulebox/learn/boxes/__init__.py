"""Learners whose rules are a few readable boxes."""
