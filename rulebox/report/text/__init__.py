"""Rules, reasons and comparisons in plain words, as text or Markdown."""
