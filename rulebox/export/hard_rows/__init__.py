"""Rows on and beside every boundary of a rule set, for verification and the self-check."""
