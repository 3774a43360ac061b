"""Reasons, importance, the LIME comparison, verification and diff."""
