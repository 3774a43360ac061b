"""Finding the checks that a person would write on a business table."""
