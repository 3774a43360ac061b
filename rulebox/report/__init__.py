"""Documents about rules, as text, Markdown, JSON and HTML.

This package offers the descriptions, which load quickly. Two parts load matplotlib, and are
imported where they are needed: `rulebox.report.page` makes the audit report, and
`rulebox.report.figures` draws.
"""

from rulebox.report.blocks import Cards
from rulebox.report.describe.differences import diff_blocks
from rulebox.report.describe.imitation import differing_rows
from rulebox.report.describe.json_output import (
    comparison_json,
    diff_json,
    imitation_mark,
    json_lines,
    model_record,
    row_record,
)
from rulebox.report.describe.lime import MOST_LIME_ROWS, comparison_blocks
from rulebox.report.describe.model import model_text, notebook_html
from rulebox.report.describe.rows import RowNames, overview, row_card
from rulebox.report.layout import Style, render

__all__ = [
    "MOST_LIME_ROWS",
    "Cards",
    "RowNames",
    "Style",
    "comparison_blocks",
    "comparison_json",
    "diff_blocks",
    "diff_json",
    "differing_rows",
    "imitation_mark",
    "json_lines",
    "model_record",
    "model_text",
    "notebook_html",
    "overview",
    "render",
    "row_card",
    "row_record",
]
