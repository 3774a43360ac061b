"""The blocks that every document is made of. Terminal, Markdown and HTML each lay them out.

Blocks hold users' text as it is. `layout` makes it harmless, once, for the format in hand. Those
from `Facts` on are only in the HTML report.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias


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
    tone: Literal["lead", "aside", "warning", "good"]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class TableBlock:
    """``align`` has an l or an r for each column, and its last letter serves for the rest.

    ``layout`` is for HTML, which folds away the end of a long table unless it is part of a rule.
    An inline table puts details beside their text, where there is room. On a phone, a stacked one
    gives each cell a line. A turned matrix has its headings on end.
    """

    head: Sequence[Content]
    rows: Sequence[Sequence[Content]]
    align: str = "lr"
    layout: Literal["", "rule", "inline", "stacked", "matrix", "matrix turned"] = ""

    @classmethod
    def of_columns(cls, columns: Mapping[str, Sequence[Content]], align: str) -> "TableBlock":
        return cls(list(columns), list(zip(*columns.values(), strict=True)), align)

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
    title: str
    source: str
    alt: str
    wide: bool = False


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
