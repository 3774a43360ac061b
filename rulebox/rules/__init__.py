"""What a rule means, its evaluation and its JSON form."""
