"""A read-only script that says whether the type of each real column suits the rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rulebox.export.sql.dialect import Dialect, qualified, quoted
from rulebox.export.sql.syntax import WIDEST, block, case, listing, verbatim
from rulebox.rules import MAX_VALUE, MAX_WHOLE_CATEGORY, Feature, Interval, RuleSet, printable

TYPE_WARNINGS = {
    "float32": "A 32-bit float holds 5.1 as 5.0999999, which is below a bound of 5.1, so a row on "
    "a bound can get another answer than it does in a file. Store doubles.",
    "huge": "An integer beyond 2^53 is not a double, and can fall either side of a bound.",
    "decimal": "A value of more than 15 digits is not a double, and can fall either side of a "
    "bound.",
    "spelling": "The rules compare text, and a number loses its spelling: 007 is stored as 7.",
    "padding": "That type drops the spaces at the end of a category, and the rules do not.",
}
_WARN = {name: ("WARN", text) for name, text in TYPE_WARNINGS.items()}

# The names of types, as LIKE patterns in lower case. The first that matches decides.
_KINDS = {
    "time": ("date%", "time%", "interval%", "year%"),
    "double": ("double%", "float%", "real%", "binary_double"),
    "whole": ("int%", "uint%", "%int", "%int(%", "%int %", "%integer", "%,0)%", "%, 0)%"),
    "narrow": ("%(_,%", *(f"%({digits},%" for digits in range(10, 16))),
    "decimal": ("dec%", "num%", "bignumeric%"),
    "boolean": ("bool%", "bit", "bit(1)"),
    "padded": ("char", "char(%", "character", "character(%", "bpchar%", "nchar%", "fixedstring%"),
    "text": ("%char%", "%text%", "string%", "enum%"),
}
_NUMBERS = ("float32", "double", "whole", "narrow", "decimal")
_PASS = ("PASS", "")
_UNKNOWN = ("WARN", "rulebox does not know this type. Check that it compares as the rules need.")

_Verdicts = dict[str, tuple[str, str]]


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
    needs = {names[feature.name]: _need(feature) for feature in rules.used_features}
    if not needs:
        return f"SELECT 'PASS' AS verdict{dialect.no_table};"
    wanted = list(dict.fromkeys(needs.values()))
    selects = []
    for name, need in needs.items():
        column = verbatim(quoted(name, dialect))
        declared = dialect.type_of.format(column=column, column_text=text(name), **place)
        selects.append(
            f"SELECT {text(printable(name))} AS column_name, {wanted.index(need)} AS rb_need, "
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
    for at, need in enumerate(wanted):
        kinds = defaultdict(list)
        for name, ruling in _verdicts(need, rules, dialect).items():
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


def _need(feature: Feature) -> str:
    return feature.category_type if feature.category_type in ("text", "boolean") else "number"


def _verdicts(need: str, rules: RuleSet, dialect: Dialect) -> _Verdicts:
    wrong = ("FAIL", f"The rules need {need if need == 'text' else need + 's'}. Cast it in a view.")
    verdicts: _Verdicts = dict.fromkeys([*_NUMBERS, *_KINDS], wrong)
    verdicts["absent"] = ("FAIL", "There is no such column. Map the feature with --column.")
    if need == "text":
        verdicts |= dict.fromkeys(_NUMBERS, _WARN["spelling"])
        return verdicts | {"text": _PASS, "padded": _WARN["padding"], "time": _UNKNOWN}
    alike = {"boolean": _PASS, "whole": _PASS} if dialect.booleans_are_numbers else {}
    if need == "boolean":
        return verdicts | alike | {"boolean": _PASS}
    return (verdicts | alike) | {
        "double": _PASS,
        "narrow": _PASS,
        "whole": _WARN["huge"] if _has_huge_bound(rules) else _PASS,
        "float32": _WARN["float32"],
        "decimal": _WARN["decimal"],
    }


def _has_huge_bound(rules: RuleSet) -> bool:
    intervals = [each for each in rules.conditions if isinstance(each, Interval)]
    bounds = [abs(side or 0) for each in intervals for side in (each.low, each.high)]
    return any(MAX_WHOLE_CATEGORY <= bound < MAX_VALUE for bound in bounds)


def _union(selects: Sequence[str], dialect: Dialect) -> str:
    """SQLite joins at most 500 in one union."""
    if len(selects) > WIDEST:
        groups = [
            _union(selects[at : at + WIDEST], dialect) for at in range(0, len(selects), WIDEST)
        ]
        selects = [f"SELECT * FROM {group}{dialect.alias}some_columns" for group in groups]
    return block("(", "\nUNION ALL ".join(selects))
