"""Run the exports on the rows most likely to split them, and compare with the rules."""
