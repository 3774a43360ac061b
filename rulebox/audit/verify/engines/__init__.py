"""The databases that verification can run SQL in."""
