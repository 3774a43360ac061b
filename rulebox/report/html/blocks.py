"""The pieces that sections are made of. Each has a macro of its name in ``blocks.html.jinja``."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from rulebox.report.shares import Estimate, interval_text, percent

if TYPE_CHECKING:
    from rulebox.report.findings import Finding


_MOST_FOLDED_ROWS = 1_000


class Block:
    @property
    def macro(self) -> str:
        return type(self).__name__


@dataclass(frozen=True)
class Heading(Block):
    text: str


@dataclass(frozen=True)
class Text(Block):
    text: str
    tone: Literal["plain", "lead", "aside", "warning", "good"] = "plain"


@dataclass(frozen=True)
class Bullets(Block):
    items: Sequence[str]


@dataclass(frozen=True)
class Cell:
    """``detail`` goes under the text. ``bar`` and ``shade`` run from 0 to 100."""

    text: str
    detail: str = ""
    bar: int | None = None
    shade: int | None = None
    style: Literal["", "strong", "bad", "code", "timing"] = ""


@dataclass(frozen=True)
class Table(Block):
    """The first cell of a row is its heading. The first ``words`` columns are not numbers.

    An inline table puts details beside their text, where there is room. On a phone, a stacked
    one gives each cell a line. A turned matrix has its headings on end.
    """

    head: Sequence[str | Cell]
    rows: Sequence[Sequence[str | Cell]]
    words: int = 1
    layout: Literal["", "inline", "stacked", "matrix", "matrix turned"] = ""


@dataclass(frozen=True)
class Facts(Block):
    """Named values. One with no lines shows as unfilled."""

    items: Sequence[tuple[str, Sequence[str | Cell]]]
    across: bool = False


@dataclass(frozen=True)
class Tiles(Block):
    """Headline numbers, each with its meaning as the detail."""

    items: Sequence[Cell]


@dataclass(frozen=True)
class Findings(Block):
    items: Sequence["Finding"]


@dataclass(frozen=True)
class Picture:
    title: str
    source: str
    alt: str
    wide: bool = False


@dataclass(frozen=True)
class Pictures(Block):
    items: Sequence[Picture]


@dataclass(frozen=True)
class Card:
    title: str
    subtitle: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Cards(Block):
    items: Sequence[Card]
    wide: bool = False


@dataclass(frozen=True)
class Folded(Block):
    """Shown on request, and printed only if it was opened."""

    summary: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Listing(Block):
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
class SignOff(Block):
    decisions: Sequence[str]


def estimate_cell(estimate: Estimate) -> Cell:
    return Cell(percent(estimate.value), interval_text(estimate.low, estimate.high))


def estimate_head(title: str) -> Cell:
    return Cell(title, "95% interval")


def long_table(table: Table, shown: int = 12) -> Iterator[Block]:
    """A table that may have any number of rows, with the later ones folded away."""
    if len(table.rows) <= shown * 3 // 2:
        yield table
        return
    folded = table.rows[shown:_MOST_FOLDED_ROWS]
    beyond = len(table.rows) - shown - len(folded)
    summary = f"{len(folded):,} more lines" + (
        f" ({beyond:,} others are left out)" if beyond else ""
    )
    yield replace(table, rows=table.rows[:shown])
    yield Folded(summary, [replace(table, rows=folded)])
