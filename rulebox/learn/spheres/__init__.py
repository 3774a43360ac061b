"""Learners whose rules are spheres."""
