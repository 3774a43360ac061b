"""The density-based hyperrectangles of Kim and Choi (2022)."""
