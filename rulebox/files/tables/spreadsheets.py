"""Keep text that we write from running as a formula."""

from rulebox.files.tables.notation import looks_like_number


def defused(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    starts_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@"))
    return f"'{text}" if starts_formula and not looks_like_number(text) else text
