"""Tables, pickles and rule files."""
