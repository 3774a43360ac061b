"""What is measured for a report, in one pass over the data."""
