"""A document of paragraphs, headings, lists and tables, laid out as text or as Markdown.

Blocks hold users' text as it is. It is made harmless here, once, for the format in hand.
"""

import re
import shutil
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Literal, NamedTuple, TypeAlias

from jinja2 import Environment, StrictUndefined
from rich.cells import cell_len

from rulebox.rules.wording import printable
from rulebox.template_loader import TEMPLATES

Style: TypeAlias = Literal["text", "markdown"]
Cell: TypeAlias = str | list[str]

GAP = "  "
_WIDTHS = 60, 100
_NARROWEST_COLUMN = 12
# An underscore inside a word, as in most column names, means nothing to Markdown.
_MARKUP = re.compile(
    r"[\\`*\[\]|&~$#]|<(?! |= )|(?<![^\W_])_|_(?![^\W_])|^>|^[-+=](?=[-= ]*$| )|:(?=//)"
)
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")


class Heading(NamedTuple):
    text: str


class Bullets(NamedTuple):
    items: Sequence[str]


class Table(NamedTuple):
    """A cell that is a list has a line for each item. ``numeric`` columns align to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: Sequence[int] = ()

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[Cell]], numeric: Sequence[int]) -> "Table":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), numeric)


Block: TypeAlias = str | Heading | Bullets | Table


def render(blocks: Iterable[Block], style: Style = "text") -> str:
    return _environment().get_template(f"text/{style}.jinja").render(blocks=blocks).strip("\n")


def screen_width() -> int:
    least, most = _WIDTHS
    return max(least, min(most, shutil.get_terminal_size((most, 0)).columns))


@cache
def _environment() -> Environment:
    environment = Environment(loader=TEMPLATES, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "wrapped": _wrapped,
        "ruled": _ruled,
        "aligned": _aligned,
        "markdown": _markdown,
    }
    environment.tests |= {
        "heading": lambda block: isinstance(block, Heading),
        "bullets": lambda block: isinstance(block, Bullets),
        "table": lambda block: isinstance(block, Table),
    }
    return environment


def _markdown(cell: Cell) -> str:
    escaped = (_MARKUP.sub(r"\\\g<0>", line.strip()) for line in _lines(cell))
    return "<br>".join(_NUMBERED.sub(r"\1\\\2", line) for line in escaped)


def _lines(cell: Cell) -> list[str]:
    return [printable(line) for line in ([cell] if isinstance(cell, str) else cell)]


def _fold(line: str, width: int, first: str = "", later: str = "") -> list[str]:
    """Break at spaces only: half a number or half a name would mislead."""
    if len(first + line) <= width:
        return [first + line]
    return textwrap.wrap(
        line,
        width,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _wrapped(text: str, marker: str = "") -> str:
    return "\n".join(_fold(printable(text), screen_width(), marker, " " * len(marker)))


def _ruled(text: str) -> str:
    title = f"── {printable(text)} "
    return title + "─" * max(screen_width() - cell_len(title), 2)


def cell_width(cell: Cell) -> int:
    return max(map(cell_len, _lines(cell)), default=0)


def _aligned(table: Table) -> str:
    rows = [table.header, *table.rows]
    limits = _fitted([max(map(cell_width, column)) for column in zip(*rows, strict=True)])
    folded = [
        [
            [part for line in _lines(cell) for part in _fold(line, limit, later=" ")]
            for cell, limit in zip(row, limits, strict=True)
        ]
        for row in rows
    ]
    widths = [max(map(cell_width, column)) for column in zip(*folded, strict=True)]
    lines = []
    for row in folded:
        for parts in zip_longest(*row, fillvalue=""):
            pads = (" " * (width - cell_len(p)) for p, width in zip(parts, widths, strict=True))
            cells = (
                pad + part if at in table.numeric else part + pad
                for at, (part, pad) in enumerate(zip(parts, pads, strict=True))
            )
            lines.append((GAP + GAP.join(cells)).rstrip())
    return "\n".join(lines)


def _fitted(widths: list[int]) -> list[int]:
    """Narrow the widest columns until the table fits the screen."""
    room = screen_width() - len(GAP) * len(widths)
    for cap in range(min(max(widths), room), _NARROWEST_COLUMN, -1):
        if sum(min(width, cap) for width in widths) <= room:
            return [min(width, cap) for width in widths]
    return [min(width, _NARROWEST_COLUMN) for width in widths]
