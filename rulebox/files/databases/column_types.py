"""Column types that change answers, or that the exported SQL cannot run on."""

import re
from collections.abc import Iterable
from typing import Literal

from rulebox.export.sql.column_check import TYPE_WARNINGS
from rulebox.rules import Feature

_TEXT = re.compile(r"char|text|clob|string|enum")
_NUMBER = re.compile(r"u?(tiny|small|medium|big|huge)?int(?!erval)|real|float|double|dec|numeric")
_WIDE_INTEGER = re.compile(r"u?(big|huge)int|integer")
_DECIMAL = re.compile(r"(?:decimal|numeric)(?:\((\d+))?")
_FLOAT32 = {"duckdb": "float", "postgres": "real", "mysql": "float"}
_EXACT_DIGITS = 15
_STRICT = ("duckdb", "postgres")
_WHOLE = r"0|-?[1-9]\d*"
_FRACTION = r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?"
# By the start of a type's name, the only texts that come out of such a column.
_SPELLINGS = {
    "bool": "true|false",
    r"u?(tiny|small|medium|big|huge)?int(?!erval)|year": _WHOLE,
    "real|float|double|dec|numeric": _FRACTION,
    "date$": r"\d{4}-\d\d-\d\d",
    "datetime|timestamp": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[-+:.\d]*",
    "time": r"-?\d{2,3}:\d\d:\d\d[-+:.\d]*",
    "uuid": r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}",
}


def stored_kind(declared: str) -> Literal["exact", "fraction", "text"]:
    """Integers and booleans arrive exactly. Dates, lists and the like can only be read as text."""
    declared = declared.lower()
    if "[" in declared or "range" in declared:
        return "text"
    if re.match("real|float|double|dec|numeric", declared):
        return "fraction"
    return "exact" if _NUMBER.match(declared) or re.match(r"bool|bit\(1\)", declared) else "text"


def type_problem(dialect: str, feature: Feature, declared: str) -> str | None:
    declared = declared.lower()
    if dialect not in _STRICT or feature.category_type == "text":
        return None
    if feature.category_type == "boolean":
        wanted, wrong = "booleans", dialect == "postgres" and bool(_NUMBER.match(declared))
    else:
        wanted, wrong = "numbers", declared == "boolean"
    if wrong or _TEXT.search(declared) or re.match("date|time|interval|uuid|json", declared):
        return f"the rules need {wanted}; cast it in a view, and export for that view"
    return None


def lost_categories(dialect: str, declared: str, categories: Iterable[str]) -> list[str]:
    """The text categories that no cell of this type can equal, as yes becomes true and 007 is 7."""
    declared = declared.lower()
    if dialect != "sqlite":
        kinds = (texts for start, texts in _SPELLINGS.items() if re.match(start, declared))
        spelling = next(kinds, None)
        return [text for text in categories if spelling and not re.fullmatch(spelling, text)]
    # SQLite converts what looks like a number, and keeps any other text as it is.
    if not declared or re.search("char|text|clob|blob|any", declared):
        return []
    numbers = (t for t in categories if re.fullmatch(r" *[-+]?(\d+\.?\d*|\.\d+)([eE].\d*)? *", t))
    return [text for text in numbers if not re.fullmatch(_FRACTION, text)]


def type_warning(
    dialect: str, feature: Feature, declared: str, reaches_huge_integers: bool
) -> str | None:
    declared = declared.lower()
    if feature.category_type == "text":
        if _NUMBER.match(declared):
            return TYPE_WARNINGS["spelling"]
        if dialect != "sqlite" and re.match(r"(char|character|bpchar)($|\()", declared):
            return TYPE_WARNINGS["padding"]
        return None
    if _TEXT.search(declared):
        return (
            "The engine converts text to numbers in its own way, and a word such as NA or true "
            "does not count as missing or as a boolean. Store numbers and NULL."
        )
    if dialect == "mysql" and re.match("year|date|time", declared):
        return (
            "The engine turns each bound into that type, so that at least 1995.5 admits the year "
            "1995. Store numbers, or add 0 to the column in a view and export for that view."
        )
    if dialect in _FLOAT32 and declared.startswith(_FLOAT32[dialect]):
        return TYPE_WARNINGS["float32"]
    if _WIDE_INTEGER.match(declared) and reaches_huge_integers:
        return TYPE_WARNINGS["huge"]
    decimal = _DECIMAL.match(declared)
    if decimal and dialect != "sqlite" and int(decimal[1] or 99) > _EXACT_DIGITS:
        return TYPE_WARNINGS["decimal"]
    return None
