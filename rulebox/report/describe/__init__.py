"""Models, rules, rows and differences in plain words, as blocks for any format."""
