"""How numbers are written in a table, and what one cell's text means."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulebox.rules import MISSING_MARKS

BOOLEANS = {"true": True, "false": False}

_SPACERS = (
    " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
)
_OTHER = {".": ",", ",": "."}
_MINUS = "\N{MINUS SIGN}"
_PATTERNS = {
    mark: re.compile(
        rf"[-+{_MINUS}]?(?:inf|infinity|(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
        rf"|[1-9][0-9]{{0,2}}([{other}{_SPACERS}])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in _OTHER.items()
}
_PLAIN = re.compile(r"\s*[-+]?(inf|infinity|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*", re.I | re.ASCII)
_QUANTITY = re.compile(r"[-+−]?(?:([^-+−\d\s.,]+)\s*-?[\d.,'\s]+|[\d.,'\s]*\d\s*([^-\d\s.,].*))")
_TO_PYTHON = {
    mark: str.maketrans(mark + _MINUS, ".-", other + _SPACERS) for mark, other in _OTHER.items()
}


@dataclass(frozen=True)
class Notation:
    """``mark`` is the decimal mark.

    In a cell that reads both ways, such as 1.234 or 1,234, ``mark`` is believed only if ``sure``,
    and the other mark is believed to separate thousands only if ``grouped``.
    """

    mark: str = "."
    grouped: bool = False
    sure: bool = True

    def number(self, text: str) -> float | None:
        """The cell's value, NaN if it is missing, or None if it is not a number."""
        text = text.strip()
        if not text or text.lower() in MISSING_MARKS:
            return math.nan
        if not _PATTERNS[self.mark].fullmatch(text):
            return None
        trusted = self.grouped if _OTHER[self.mark] in text else self.sure
        return value_under(self.mark, text) if trusted or not is_ambiguous(text) else None

    def plain_numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """What `number` gives for each plainly written cell, and else null."""
        if self.mark == "." and self.sure:
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64())
        cells = pc.ascii_trim_whitespace(cells)
        fraction = rf"[{self.mark}]\d+" if self.sure else r"\.(\d\d?|\d{4,})"
        plain = pc.match_substring_regex(cells, rf"^-?\d+({fraction})?([eE][-+]?\d+)?$")
        return pc.replace_substring(pc.if_else(plain, cells, None), ",", ".").cast(pa.float64())


def value_under(mark: str, text: str) -> float:
    return float(text.strip().translate(_TO_PYTHON[mark]))


def possible_marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text.strip())]


def is_plain_number(text: str) -> bool:
    """Whether SQL reads the text as a number: it has a decimal point at most, and no groups."""
    return bool(_PLAIN.fullmatch(text))


def looks_like_number(text: str) -> bool:
    return bool(possible_marks(text))


def is_ambiguous(text: str) -> bool:
    """Whether the text is one number with a decimal point and another with a decimal comma."""
    return ("." in text or "," in text) and len(possible_marks(text)) == 2


def shown_notation(columns: Iterable[Iterable[str]]) -> Notation | None:
    """The notation that cells such as 1,5 or 1,234.5 prove, in columns that hold numbers."""
    proofs: dict[str, list[str]] = {".": [], ",": []}
    for cells in columns:
        marks = {cell: possible_marks(cell) for cell in cells if "." in cell or "," in cell}
        if 2 * sum(map(bool, marks.values())) >= len(marks):
            for cell, possible in marks.items():
                if len(possible) == 1:
                    proofs[possible[0]].append(cell)
    mark = max(proofs, key=lambda mark: len(proofs[mark]))
    grouped = any(_OTHER[mark] in cell for cell in proofs[mark])
    return Notation(mark, grouped) if proofs[mark] else None


def unit_of(texts: Iterable[str]) -> str | None:
    """The one unit, such as $ or kg, that stands before or after the number in every cell."""
    cells = (text.strip() for text in texts if text.strip().lower() not in {"", *MISSING_MARKS})
    found = {cell: _QUANTITY.fullmatch(cell) for cell in cells}
    units = {m and not looks_like_number(cell) and (m[1] or m[2]) for cell, m in found.items()}
    return (units.pop() or None) if len(units) == 1 else None


def unix_ticks(values: NDArray[np.float64]) -> float | None:
    """The ticks in a second, if the values are all Unix times from 1989 to 2096."""
    fitting = (t for t in (1, 1e3, 1e6, 1e9) if ((values > 6e8 * t) & (values < 4e9 * t)).all())
    return next(fitting, None) if len(values) else None


def escape_formula(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    starts_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@"))
    return f"'{text}" if starts_formula and not looks_like_number(text) else text
