"""Matplotlib drawings of rules and of how they perform."""
