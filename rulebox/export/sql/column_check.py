"""Whether the type of each real column suits the rules, and a read-only script that says so.

`verify` judges a table by the same verdicts.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from rulebox.export.sql.dialect import Dialect, qualified, quoted
from rulebox.export.sql.syntax import WIDEST, block, case, listing, verbatim
from rulebox.rules import (
    MAX_VALUE,
    MAX_WHOLE_CATEGORY,
    Feature,
    Interval,
    RuleSet,
    Tidying,
    listed,
    printable,
)


class TypeVerdict(NamedTuple):
    grade: Literal["PASS", "WARN", "FAIL"]
    note: str = ""


# The names of types, as LIKE patterns in lower case. The first that matches decides.
_KINDS = {
    "date": ("date",),
    "timestamp": ("date%", "timestamp%"),
    "time": ("time%", "interval%"),
    "uuid": ("uuid",),
    "double": ("double%", "float%", "real%", "binary_double"),
    "whole": ("int%", "uint%", "%int", "%int(%", "%int %", "%integer", "%,0)%", "%, 0)%"),
    "narrow": ("%(_,%", *(f"%({digits},%" for digits in range(10, 16))),
    "decimal": ("dec%", "num%", "bignumeric%"),
    "boolean": ("bool%", "bit", "bit(1)"),
    "padded": ("char", "char(%", "character", "character(%", "bpchar%", "nchar%", "fixedstring%"),
    "text": ("%char%", "%text%", "string%", "enum%"),
}
NUMBER_KINDS = ("float32", "double", "whole", "narrow", "decimal")

_WHOLE = r"0|-?[1-9]\d*"
_DECIMAL = r"-?(0|[1-9]\d*)(\.\d+)?"
_FLOAT = r"-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?(e[-+]\d+)?"
_ANY_NUMBER = r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *"
# The only texts that come out of each kind of column.
_SPELLINGS = {
    "boolean": "true|false",
    "whole": _WHOLE,
    "year": _WHOLE,
    "narrow": _DECIMAL,
    "decimal": _DECIMAL,
    "double": _FLOAT,
    "float32": _FLOAT,
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[-+:.\d]*",
    "time": r"-?\d{2,3}:\d\d:\d\d[-+:.\d]*",
    "uuid": r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}",
}
# The texts that a loader takes for each kind, if a column holds no others.
_GUESSES = {
    "boolean": r"(?i)y|n|yes|no|t|f|true|false|on|off",
    "double": _ANY_NUMBER,
    "date": r"\d{1,4}([-/.])\d\d?\1\d{1,4}",
    "time": r"\d\d?:\d\d(:[\d.]+)?",
}

_PASS = TypeVerdict("PASS")
_ABSENT = TypeVerdict("FAIL", "There is no such column. Map the feature with --column.")
_NO_DATE = TypeVerdict("FAIL", "The rules need dates, timestamps or ISO text. Cast it in a view.")
_UNKNOWN = TypeVerdict(
    "WARN", "rulebox does not know this type. Check that it compares as the rules need."
)
_FLOAT32 = TypeVerdict(
    "WARN",
    "A 32-bit float holds 5.1 as 5.0999999, which is below a bound of 5.1, so a row on a bound can "
    "get another answer than it does in a file. Store doubles.",
)
_HUGE = TypeVerdict(
    "WARN", "An integer beyond 2^53 is not a double, and can fall either side of a bound."
)
_WIDE_DECIMAL = TypeVerdict(
    "WARN", "A value of more than 15 digits is not a double, and can fall either side of a bound."
)
_YEAR = TypeVerdict(
    "WARN",
    "The engine turns each bound into that type, so that at least 1995.5 admits the year 1995. "
    "Store numbers, or add 0 to the column in a view and export for that view.",
)
_CONVERTED_TEXT = TypeVerdict(
    "WARN",
    "The engine reads plain values and marks such as NA from text, but no cell such as 1,5. Store "
    "numbers and NULL.",
)
_SPELLING = TypeVerdict(
    "WARN", "The rules compare text, and this type has its own spelling: 007 is stored as 7."
)
_PADDING = TypeVerdict(
    "WARN", "That type drops the spaces at the end of a category, and the rules do not."
)

Verdicts = dict[str, TypeVerdict]


def type_kind(declared: str, dialect: Dialect) -> str:
    """The kind of a column's type, found as the script finds it."""
    for kind, patterns in (*dialect.type_names.items(), *_KINDS.items()):
        for pattern in patterns:
            regex = re.escape(pattern).replace("%", ".*").replace("_", ".")
            if re.fullmatch(regex, declared.lower(), re.DOTALL):
                return kind
    return "other"


def type_verdicts(rules: RuleSet, dialect: Dialect) -> dict[str, Verdicts]:
    """For each column that the rules use, the verdict on each kind of type."""
    intervals = [each for each in rules.conditions if isinstance(each, Interval)]
    # Only beside such a bound does it matter that an engine compares integers unrounded.
    has_huge_bound = {
        interval.feature
        for interval in intervals
        if any(MAX_WHOLE_CATEGORY <= abs(bound) < MAX_VALUE for bound in interval.span)
    }
    found = {}
    for feature in rules.input_features:
        name, tidying = feature.name, rules.tidyings.get(feature.name, Tidying())
        if feature.category_type == "text":
            verdicts = _text_verdicts(rules.text_categories[name], tidying, dialect)
        elif tidying.date:
            verdicts = dict.fromkeys([*_KINDS, *_SPELLINGS], _NO_DATE)
            verdicts |= dict.fromkeys(("date", "timestamp", "text", "padded"), _PASS)
        else:
            verdicts = _number_verdicts(feature, tidying, dialect, name in has_huge_bound)
        found[name] = verdicts | {"any": _PASS, "absent": _ABSENT, "other": _UNKNOWN}
    return found


def invites_conversion(categories: Collection[str]) -> bool:
    """Whether a loader would give these texts another type and spelling, as yes becomes true."""
    return any(
        all(re.fullmatch(guess, text) for text in categories) and _lost(categories, kind)
        for kind, guess in _GUESSES.items()
    )


def _lost(categories: Collection[str], kind: str) -> list[str]:
    """The categories that no cell of a kind of column can equal."""
    return [text for text in categories if not re.fullmatch(_SPELLINGS[kind], text)]


def _text_verdicts(categories: Collection[str], tidying: Tidying, dialect: Dialect) -> Verdicts:
    verdicts = {"text": _PASS, "padded": _PASS if tidying.trim else _PADDING}
    is_refused = dialect.is_text is not None and invites_conversion(categories)
    for kind in _SPELLINGS:
        if dialect.any_column_holds_text:
            # It converts what looks like a number, and keeps any other text as it is.
            lost = _lost([t for t in categories if re.fullmatch(_ANY_NUMBER, t)], "double")
        else:
            lost = _lost(categories, kind) or (list(categories) if is_refused else [])
        note = f"Cannot hold {printable(listed(lost))}. Load it as text."
        verdicts[kind] = TypeVerdict("FAIL", note) if lost else _SPELLING
    return verdicts


def _number_verdicts(
    feature: Feature, tidying: Tidying, dialect: Dialect, has_huge_bound: bool
) -> Verdicts:
    is_boolean = feature.category_type == "boolean"
    wrong = f"The rules need {'booleans' if is_boolean else 'numbers'}. Cast it in a view."
    verdicts = dict.fromkeys([*_KINDS, *_SPELLINGS], TypeVerdict("FAIL", wrong))
    if tidying.from_text:
        verdicts |= {"text": _PASS, "padded": _PASS}
    elif dialect.any_column_holds_text:
        verdicts["text"] = _CONVERTED_TEXT
    if is_boolean or dialect.booleans_are_numbers:
        verdicts["boolean"] = _PASS
    if not is_boolean:
        verdicts |= {"double": _PASS, "narrow": _PASS, "whole": _HUGE if has_huge_bound else _PASS}
        verdicts |= {"float32": _FLOAT32, "decimal": _WIDE_DECIMAL, "year": _YEAR}
    elif (
        dialect.booleans_are_numbers or dialect.compares_numbers_with_booleans or tidying.from_text
    ):
        verdicts |= dict.fromkeys(NUMBER_KINDS, _PASS)
    return verdicts


def column_check(
    rules: RuleSet, dialect: Dialect, names: Mapping[str, str], table: Sequence[str]
) -> str:
    def text(value: str) -> str:
        return verbatim(dialect.text(value))

    place = {
        "table": verbatim(qualified(table, dialect)),
        "table_text": text(qualified(table, dialect)),
        "name": text(table[-1]),
        "schema": text(table[-2]) if len(table) > 1 else "NULL",
    }
    # Columns that get the same verdicts share a number, which keeps the script short.
    numbers: dict[tuple[tuple[str, TypeVerdict], ...], int] = {}
    needs = {
        names[feature]: numbers.setdefault(tuple(verdicts.items()), len(numbers))
        for feature, verdicts in type_verdicts(rules, dialect).items()
    }
    if not needs:
        return f"SELECT 'PASS' AS verdict{dialect.no_table};"
    selects = []
    for name, need in needs.items():
        column = verbatim(quoted(name, dialect))
        declared = dialect.type_of.format(column=column, column_text=text(name), **place)
        selects.append(
            f"SELECT {text(printable(name))} AS column_name, {need} AS rb_need, "
            f"LOWER({declared}) AS column_type{dialect.no_table}"
        )
    tests = [
        (" OR ".join(f"column_type LIKE '{pattern}'" for pattern in some), f"'{kind}'")
        for kind, some in (*dialect.type_names.items(), *_KINDS.items())
    ]
    kind = case([("column_type IS NULL", "'absent'"), *tests], "'other'")
    sorted_types = listing("SELECT", ["declared.*", f"{kind} AS rb_kind"])
    sorted_types += f"\nFROM {_union(selects, dialect)}{dialect.alias}declared"
    rulings = []
    for verdicts, at in numbers.items():
        kinds = defaultdict(list)
        for name, ruling in verdicts:
            kinds[ruling].append(f"'{name}'")
        rulings += [
            (f"rb_need = {at} AND rb_kind IN ({', '.join(alike)})", ruling)
            for ruling, alike in kinds.items()
        ]
    verdict, note = (
        case([(test, text(ruling[part])) for test, ruling in rulings], text(_UNKNOWN[part]))
        for part in (0, 1)
    )
    results = [f"{verdict} AS verdict", "column_name", "column_type", f"{note} AS note"]
    origin = block("FROM (", sorted_types, f"){dialect.alias}sorted_types")
    return f"{listing('SELECT', results)}\n{origin}\nORDER BY column_name;"


def _union(selects: Sequence[str], dialect: Dialect) -> str:
    """SQLite joins at most 500 in one union."""
    if len(selects) > WIDEST:
        groups = [
            _union(selects[at : at + WIDEST], dialect) for at in range(0, len(selects), WIDEST)
        ]
        selects = [f"SELECT * FROM {group}{dialect.alias}some_columns" for group in groups]
    return block("(", "\nUNION ALL ".join(selects))
