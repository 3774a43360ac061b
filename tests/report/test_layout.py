import html

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from rulebox.report.blocks import Bullets, Heading, TableBlock, render

AWKWARD = [
    "<script>alert(1)</script>",
    "a|b",
    "*bold* _lean_ `code` ~~gone~~",
    "[red](x) ![i](y)",
    "# title #",
    "- item",
    "---",
    "1. first",
    "> quote",
    "<1@x.y>",
    "a\\|b &amp; __c__",
]


@pytest.mark.parametrize("text", AWKWARD)
def test_users_text_stays_text_in_markdown(text):
    blocks = [Heading(text), text, Bullets([text]), TableBlock([text], [[text]])]
    page = MarkdownIt().enable(["table", "strikethrough"]).render(render(blocks, "markdown"))
    for tag in ("h2", "p", "li", "th", "td"):
        assert f"<{tag}>{html.escape(text)}</{tag}>" in page


@pytest.mark.parametrize("style", ["text", "markdown"])
def test_control_characters_are_spelt_out(style):
    text = "a\x1b[31m\nb"
    written = render([Heading(text), text, Bullets([text]), TableBlock([text], [[text]])], style)
    assert "\x1b" not in written
    assert written.count("31m") == written.count("nb") == 5


def test_columns_line_up_beside_wide_characters():
    lines = render([TableBlock(["name", "n"], [["温度", "1"], ["t", "100"]])]).split("\n")
    assert len(set(map(cell_len, lines))) == 1


def test_a_wide_table_folds_at_spaces_to_fit_the_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    written = render([TableBlock(["a", "b"], [["x", " ".join(["-1.25e-07"] * 20)]], "l")])
    assert max(map(len, written.split("\n"))) <= 60
    assert written.count("-1.25e-07") == 20
