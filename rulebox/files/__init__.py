"""Tables, databases, pickles and rule files."""
