"""A rule set as SQL, in each form and dialect."""
