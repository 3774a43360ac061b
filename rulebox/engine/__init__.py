"""Expressions, the lowering from a rule set to them, and their evaluation with numpy."""
