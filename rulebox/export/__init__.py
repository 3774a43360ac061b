"""From a rule set to SQL and Python."""
