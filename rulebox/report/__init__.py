"""Text, figures and the HTML report."""
