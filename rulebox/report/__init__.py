"""Documents about rules, as text, Markdown, JSON and HTML. Only the figures load matplotlib."""
