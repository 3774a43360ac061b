"""The blocks that every document is made of, and their layout as text, Markdown or HTML.

Blocks hold users' text as it is. Rendering makes it harmless, once, for the format in hand. Those
from `Facts` on are only in the HTML report.
"""

import io
import re
import shutil
import textwrap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Literal, TypeAlias

import rich.console
import rich.table
import rich.text
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape
from rich.cells import cell_len

import rulebox
from rulebox.export.source_text import TEMPLATES
from rulebox.rules import printable

Style: TypeAlias = Literal["text", "markdown"]
Layout: TypeAlias = Literal["", "rule", "inline", "stacked", "checks", "matrix", "matrix turned"]

GAP = 2
_WIDTHS = 60, 100
_BAR = 16
# An underscore inside a word, as in most column names, means nothing to Markdown.
_MARKUP = re.compile(
    r"[\\`*\[\]|&~$#]|<(?! |= )|(?<![^\W_])_|_(?![^\W_])|^>|^[-+=](?=[-= ]*$| )|:(?=//)"
)
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")
_CITED = re.compile(r"\b[Rr]ules? \d+(?:(?:, | and )\d+(?! more))*\b(?![.,]\d)")


@dataclass(frozen=True)
class Cell:
    """``detail`` goes under the text. ``bar`` and ``shade`` run from 0 to 1.

    A cited cell holds the id of a rule.
    """

    text: str
    detail: str = ""
    bar: float | None = None
    shade: float | None = None
    style: Literal["", "strong", "bad", "code", "timing", "cited"] = ""


# A list has a line for each item.
Content: TypeAlias = str | Cell | list[str]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph. A plain one is just a string."""

    text: str
    tone: Literal["lead", "aside", "warning", "good", "answer"]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class TableBlock:
    """``align`` has an l or an r for each column, and its last letter serves for the rest.

    ``layout`` is for HTML, which folds away the end of a long table unless it is part of a rule.
    An inline table puts details beside their text, where there is room. On a phone, a stacked one
    gives each cell a line, as does one of checks. A turned matrix has its headings on end.
    """

    head: Sequence[Content]
    rows: Sequence[Sequence[Content]]
    align: str = "lr"
    layout: Layout = ""

    @classmethod
    def of_columns(
        cls, columns: Mapping[str, Sequence[Content]], align: str, layout: Layout = ""
    ) -> "TableBlock":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), align, layout)

    @property
    def to_the_right(self) -> list[bool]:
        return [self.align[: at + 1][-1] == "r" for at in range(len(self.head))]


@dataclass(frozen=True)
class Card:
    """One with an ``anchor`` of ``rule-3`` is linked from each mention of rule 3."""

    title: str
    subtitle: str
    blocks: Sequence["Block"]
    anchor: str = ""


@dataclass(frozen=True)
class Cards:
    items: Sequence[Card]
    wide: bool = False


@dataclass(frozen=True)
class Folded:
    """In HTML it is shown on request, and always printed."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Facts:
    """Named values. One with no lines shows as unfilled."""

    items: Sequence[tuple[str, Sequence[str | Cell]]]


@dataclass(frozen=True)
class Tiles:
    """Headline numbers, each with its meaning as the detail."""

    items: Sequence[Cell]


@dataclass(frozen=True)
class Finding:
    """``id`` names the kind of finding, and is kept stable for programs that act on it."""

    id: str
    level: Literal["failure", "warning", "note"]
    title: str
    text: str


@dataclass(frozen=True)
class Banner:
    """A verdict, whose ``tone`` sets its colour."""

    tone: str
    title: str
    text: str


@dataclass(frozen=True)
class Picture:
    """One with a ``narrow`` source, for a phone, takes the whole width of any other page."""

    title: str
    source: str
    alt: str
    narrow: str = ""


@dataclass(frozen=True)
class Pictures:
    items: Sequence[Picture]


@dataclass(frozen=True)
class Listing:
    """Code with a copy button. A ``long`` one is left off paper.

    If ``code`` is only the start, ``packed`` is the whole, deflated and in Base64.
    """

    title: str
    size: str
    command: str
    code: str
    long: bool
    packed: str = ""


@dataclass(frozen=True)
class Field:
    """One to type a number in, or to pick from ``choices``."""

    name: str
    choices: Sequence[str] = ()


@dataclass(frozen=True)
class TryRow:
    """``script`` is the rules as a function, and ``data`` what ``try-row.js`` says around it."""

    starts: Sequence[str]
    fields: Sequence[Field]
    script: str
    data: Mapping[str, object]


@dataclass(frozen=True)
class SignOff:
    decisions: Sequence[str]


_Anywhere: TypeAlias = str | Heading | Text | Bullets | TableBlock | Cards | Folded
_Interactive: TypeAlias = Listing | TryRow | SignOff
Block: TypeAlias = _Anywhere | Facts | Tiles | Banner | Finding | Pictures | _Interactive


def render(blocks: Iterable[Block], style: Style = "text") -> str:
    template = _environment().get_template(f"text/{style}.jinja")
    return template.render(blocks=_flattened(blocks)).strip("\n")


def render_html(template: str, **view: object) -> str:
    page = _environment().get_template(f"report/{template}.html.jinja")
    return page.render({"anchors": ()} | view)


def page_html(
    title: str,
    subjects: Sequence[str],
    short_hash: str,
    sections: Iterable[tuple[str, Iterable[Block]]],
    folded: Container[str] = (),
    unprinted: Container[str] = (),
) -> str:
    """A whole page. A section without a block is left out.

    The ``folded`` sections open on request. All are printed, but the ``unprinted`` only if opened.
    """
    written = [(name.lower().replace(" ", "-"), name, list(blocks)) for name, blocks in sections]
    return render_html(
        "page",
        title=title,
        subjects=subjects,
        date=datetime.now(UTC).date().isoformat(),
        short_hash=short_hash,
        version=rulebox.__version__,
        folded=folded,
        unprinted=unprinted,
        sections=[section for section in written if section[-1]],
        anchors={anchor for *_, blocks in written for anchor in anchors_in(blocks)},
    )


def anchors_in(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Cards):
            yield from (card.anchor for card in block.items if card.anchor)
        elif isinstance(block, Folded):
            yield from anchors_in(block.blocks)


def as_written(text: str) -> Markup:
    """The owner's own prose, in which no-break spaces and joiners are meant and not spelt out."""
    return escape(text.encode(errors="replace").decode())


def screen_width() -> int:
    least, most = _WIDTHS
    return max(least, min(most, shutil.get_terminal_size((most, 0)).columns))


def cell_width(content: Content) -> int:
    return max(map(cell_len, cell_lines(content)), default=0)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=TEMPLATES,
        autoescape=lambda name: str(name).startswith("report/"),
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    for each in (_kind, _verbatim, _markdown, _wrapped, _ruled, _aligned, _linked):
        environment.filters[each.__name__.lstrip("_")] = each
    return environment


def _kind(value: object) -> str:
    return "str" if isinstance(value, str) else type(value).__name__


def _visible(value: object) -> object:
    """Spell out control characters, with which a name could hide or reorder the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _linked(text: str, anchors: Container[str]) -> Markup:
    """Text in which the id of each cited rule leads to its card, if the page has one."""

    def link(number: re.Match[str]) -> str:
        anchor = f"rule-{number[0]}"
        return f'<a href="#{anchor}">{number[0]}</a>' if anchor in anchors else number[0]

    safe = escape(_visible(text))
    return Markup(_CITED.sub(lambda cited: re.sub(r"\d+", link, cited[0]), safe))


def _verbatim(code: str) -> Markup:
    # A browser would turn a bare carriage return into a line feed, and so change the copied code.
    return escape(code).replace("\r", Markup("&#13;"))


def _flattened(blocks: Iterable[Block]) -> Iterator[Block]:
    """Only paragraphs, headings, lists and tables."""
    for block in blocks:
        if isinstance(block, Cards):
            for card in block.items:
                yield Heading(", ".join(filter(None, (card.title, card.subtitle))))
                yield from _flattened(card.blocks)
        elif isinstance(block, Folded):
            yield from _flattened(block.blocks)
        else:
            yield block.text if isinstance(block, Text) else block


def cell_lines(content: Content) -> list[str]:
    if isinstance(content, Cell):
        detail = f" ({content.detail})" if content.detail else ""
        content = "█" * round(_BAR * (content.bar or 0)) + content.text + detail
    return [printable(line) for line in ([content] if isinstance(content, str) else content)]


def _markdown(content: Content) -> str:
    escaped = (_MARKUP.sub(r"\\\g<0>", line.strip()) for line in cell_lines(content))
    return "<br>".join(_NUMBERED.sub(r"\1\\\2", line) for line in escaped)


def _wrapped(text: str, marker: str = "") -> list[str]:
    """Break at spaces only: half a number or half a name would mislead."""
    return textwrap.wrap(
        printable(text),
        screen_width(),
        initial_indent=marker,
        subsequent_indent=" " * len(marker),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _ruled(text: str) -> str:
    title = f"── {printable(text)} "
    return title + "─" * max(screen_width() - cell_len(title), 2)


def _aligned(table: TableBlock) -> list[str]:
    rows = [["\n".join(cell_lines(cell)) for cell in row] for row in (table.head, *table.rows)]
    grid = rich.table.Table(box=None, show_header=False, padding=(0, 0, 0, GAP))
    for cells, right in zip(zip(*rows, strict=True), table.to_the_right, strict=True):
        longest_word = cell_width(" ".join(cells).split())
        grid.add_column(justify="right" if right else "left", min_width=longest_word)
    for row in rows:
        grid.add_row(*map(rich.text.Text, row))
    console = rich.console.Console(file=io.StringIO(), width=screen_width(), force_jupyter=False)
    return [line.rstrip() for line in "".join(s.text for s in console.render(grid)).splitlines()]
