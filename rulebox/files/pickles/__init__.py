"""Pickle and joblib files, read as data and never run."""
