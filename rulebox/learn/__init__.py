"""Estimators, calibration and evaluation."""
