"""Statistics of rules on rows: shares with their intervals, tallies, groups and periods."""
