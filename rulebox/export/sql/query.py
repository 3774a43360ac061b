"""The filter for the rows that the rules accept, and the query that scores a table.

The table's other columns are unknown, so the steps must be kept out of ``*``. Each engine has its
own way to do that.
"""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import assert_never

from rulebox.engine import expression as ex
from rulebox.engine.evaluator import evaluator
from rulebox.engine.ranking import REASONS
from rulebox.export.sql.dialect import Dialect, check_clashes, check_operands, check_sum
from rulebox.export.sql.printer import Printer, step_column, window_references
from rulebox.export.sql.series import SeriesQuery
from rulebox.export.sql.syntax import (
    block,
    call,
    case,
    chain,
    column_labels,
    comment,
    filled,
    listing,
)
from rulebox.export.steps import (
    NO_SHORTCUTS,
    find_shortcuts,
    has_arithmetic,
    in_layers,
    is_total,
    result_type,
    steps_to_keep,
    with_remarks,
)
from rulebox.rules import InputError, RuleSet

_MOST_COMMON_RANGES = 32
# A step is spelt out at no more uses than the test of one box can have.
_MOST_REPEATS = 4

NUMBERS = ("score", "value", "probability")
ANSWERS = (
    "rulebox_accepted",
    "rulebox_label",
    "rulebox_rule",
    "rulebox_reason",
    *(f"rulebox_{name}" for name in NUMBERS),
    "rulebox_alarm",
    *(f"rulebox_{name}" for name in REASONS[1:]),
)

_JSON_TYPES = {bool: "INT", int: "INT", float: "DOUBLE", str: "TEXT CHARACTER SET utf8mb4"}


def predicate(rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], form: str) -> str:
    if rules.needs_order:
        raise InputError(
            "these rules look at earlier rows, which a WHERE clause cannot; use the form select or "
            "view (--form in a command), and filter on its answers"
        )
    accepts = evaluator(rules).program.accepts
    check_sum(evaluator(rules).program.terms_to_accept, dialect)
    printer = Printer(rules, dialect, columns, [accepts])
    check_operands(test := printer.value(accepts), dialect)
    if form == "outliers":
        test = f"({printer.complement(test)})"
    elif printer.is_large:
        ranges = [*map(printer.value, _common_ranges(rules))]
        opening = f"( {comment('These ranges hold every rule, and only let the engine skip data.')}"
        hidden = test if dialect.apart else f"{test} IS TRUE"
        test = chain("AND", [*ranges, hidden], opening if ranges else "(")
    return test


def _common_ranges(rules: RuleSet) -> list[ex.Between]:
    """For a few features that every box needs, a range that holds all of its intervals."""
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for region in evaluator(rules).program.regions:
        for test in region.tests.values():
            if isinstance(test, ex.Between):
                found[test.feature].append((test.low, test.high))
    return [
        ex.Between(name, min(low for low, _ in pairs), max(high for _, high in pairs))
        for name, pairs in found.items()
        if len(pairs) == len(rules)
    ][:_MOST_COMMON_RANGES]


def scoring_query(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    source: str,
    reasons: bool,
    probability: bool = False,
    time: Sequence[str] = (),
) -> str:
    """``columns`` has the column of each feature, and of each name in ``time``."""
    inputs = {feature.name: columns[feature.name] for feature in rules.input_features}
    answers = evaluator(rules).program.answers(reasons, probability)
    if not rules.needs_order:
        return _answers_query(rules, dialect, inputs, source, answers)
    series = SeriesQuery(rules, dialect, columns, time)
    query = _answers_query(rules, dialect, inputs, source, answers, series)
    return query if rules.alarm is None else series.with_alarm(query, *rules.alarm)


def _answers_query(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    source: str,
    answers: Mapping[str, ex.Expression],
    series: SeriesQuery | None = None,
) -> str:
    roots = [*answers.values()]
    shared = _steps_to_share(answers, dialect, len(rules.used_features))
    layers, shortcuts = in_layers(shared), NO_SHORTCUTS
    if shared and "reason" in answers:
        # Reasons repeat each test several times, and planning takes as long as the text is.
        room = (dialect.most_columns or sys.maxsize) - len(rules.used_features) - len(shared)
        shortcuts = find_shortcuts(rules, roots, room, dialect.trusts_statistics)
    if first := shortcuts.steps:
        shared, layers = [*first, *shared], [first, *layers]
    added = dict.fromkeys([*ANSWERS[:4], *(f"rulebox_{name}" for name in answers)])
    check_clashes(columns.values(), [*added, *map(step_column, shared)])
    if (shared and dialect.sharing == "json_each") or dialect.sharing == "join":
        # json_each has columns of its own, such as `id`. In BigQuery, `source` alone is the row.
        columns = {feature: f"source.{column}" for feature, column in columns.items()}
    query = _Query(Printer(rules, dialect, columns, roots, shared, shortcuts), layers, answers)
    source = f"{source}{dialect.alias}source"
    joins, working = series.window_joins(source) if series else ([], [])
    source = "\n".join([source, *joins])
    if not shared:
        return query.joined(source, [])
    match dialect.sharing:
        case "with":
            return query.with_clauses(source, dialect.all_columns_but, working)
        case "join":
            sql = query.joined(source, query.step_joins(dialect))
            check_operands(sql, dialect)
            return sql
        case "lateral":
            own = [f"source.{column}" for column in dict.fromkeys(columns.values())]
            return query.lateral(source, [*own, *window_references(rules).values()])
        case "json_table":
            return query.joined(source, query.json_tables())
        case "json_each":
            return query.packed(source, rules)
        case _:
            assert_never(dialect.sharing)


def _steps_to_share(
    answers: Mapping[str, ex.Expression], dialect: Dialect, features: int
) -> list[ex.Step]:
    steps = steps_to_keep([*answers.values()])
    # Where sharing goes through JSON, it is plainer and quicker to repeat mere comparisons.
    # But each further reason would repeat all those before it.
    may_repeat = dialect.sharing in ("json_table", "json_each") and REASONS[1] not in answers
    if may_repeat and not any(map(has_arithmetic, steps)):
        return []
    carried = features if dialect.sharing in ("lateral", "with") else 0
    # If there are too many, the least used are spelt out.
    for repeats in range(_MOST_REPEATS + 1):
        kept = [step for step, uses in steps.items() if uses > repeats or is_total(step)]
        if carried + len(kept) <= (dialect.most_columns or sys.maxsize):
            return kept
    raise InputError(
        f"this query needs {carried + len(kept):,} working columns, and the limit in "
        f"{dialect.title} is {dialect.most_columns:,}; leave out the reasons, or use the form "
        "where or outliers, or DuckDB"
    )


class _Query:
    def __init__(
        self, printer: Printer, layers: list[list[ex.Step]], answers: Mapping[str, ex.Expression]
    ) -> None:
        self._printer = printer
        self._layers = dict(enumerate(layers, start=1))
        self._roots = answers

    def _answers(self) -> dict[str, str]:
        return {
            name: (self._printer.flag if name == "accepted" else self._printer.value)(root)
            for name, root in self._roots.items()
        }

    def _definitions(self, layer: Sequence[ex.Step]) -> list[str]:
        definitions = []
        for step, remark in with_remarks(layer):
            definition = f"{self._printer.definition(step)} AS {step_column(step)}"
            definitions.append("\n".join([*map(comment, remark), definition]))
        return definitions

    def joined(self, source: str, joins: Sequence[str]) -> str:
        select = listing("SELECT", ["source.*", *_named(self._answers())])
        return "\n".join([select, f"FROM {source}", *joins])

    def step_joins(self, dialect: Dialect) -> list[str]:
        """A join with one row for each layer, which can read the layers before it."""
        opening, closing = dialect.step_join
        return [
            f"{listing(opening, self._definitions(layer))}\n{closing}{dialect.alias}rb_layer_{at}"
            for at, layer in self._layers.items()
        ]

    def lateral(self, source: str, columns: Sequence[str]) -> str:
        """One subquery for each row. Without an OFFSET, a step is copied to each of its uses."""
        # The planner takes every mention of an outer column as a key to cache the subquery by, and
        # thousands of them stall it or crash the server. So each is mentioned once.
        row = listing("SELECT", [filled(columns)]) + "\nOFFSET 0"
        clauses = [block("rb_row AS (", row), *self._clauses("rb_row", "\nOFFSET 0")]
        subquery = self._with(clauses, _named(self._answers()))
        join = f"CROSS JOIN LATERAL (\n{subquery}\n) AS answers"
        return f"SELECT source.*, answers.*\nFROM {source}\n{join}"

    def json_tables(self) -> list[str]:
        """JSON_TABLE is the only lateral join that MariaDB has. Doubles pass through it exactly."""
        joins, printer = [], self._printer
        for number, layer in self._layers.items():
            values, columns = [], []
            for at, step in enumerate(layer):
                kind = result_type(step)
                values.append(
                    printer.flag(step.value) if kind is bool else printer.definition(step)
                )
                columns.append(f"{step_column(step)} {_JSON_TYPES[kind]} PATH '$[{at}]'")
            table = call("JSON_TABLE", [call("JSON_ARRAY", values), call("'$' COLUMNS ", columns)])
            joins.append(f"CROSS JOIN {table} AS rb_layer_{number}")
        return joins

    def with_clauses(self, source: str, all_columns_but: str, working: Sequence[str]) -> str:
        steps = [step_column(step) for layer in self._layers.values() for step in layer]
        own_columns = call(f"* {all_columns_but} ", [*working, *steps])
        return self._with(self._clauses(source, ""), [own_columns, *_named(self._answers())])

    def packed(self, source: str, rules: RuleSet) -> str:
        """A subquery for each row gives one JSON value, which holds all of the row's answers."""
        clauses = self._clauses(None, "\nLIMIT -1 OFFSET 0")
        answers = self._answers()
        unpacked = {name: _unpacked(at) for at, name in enumerate(answers)}
        labels = column_labels(rules)
        if isinstance(labels[0], float) and "label" in answers:
            # SQLite's JSON keeps only 15 digits, so a float label travels as its position.
            literals = [*map(self._printer.literal, labels)]
            positions = [*map(str, range(len(labels)))]
            answers["label"] = _recoded(answers["label"], literals, positions)
            unpacked["label"] = _recoded(unpacked["label"], positions, literals)
        packed = [*answers.values()]
        for name in NUMBERS:
            if number := answers.get(name):
                # What those digits leave out of a number travels beside it.
                unpacked[name] += f" + {_unpacked(len(packed))}"
                packed.append(f"{number} - json_extract(json_array({number}), '$[0]')")
        subquery = self._with(clauses, [call("json_array", [call("json_array", packed)])])
        select = listing("SELECT", ["source.*", *_named(unpacked)])
        join = block("CROSS JOIN json_each((", subquery, ")) AS answers")
        return f"{select}\nFROM {source}\n{join}"

    def _clauses(self, source: str | None, fence: str) -> list[str]:
        clauses = []
        for number, layer in self._layers.items():
            select = listing("SELECT", [*(["*"] if source else []), *self._definitions(layer)])
            origin = f"\nFROM {source}" if source else ""
            clauses.append(block(f"rb_layer_{number} AS (", select + origin + fence))
            source = f"rb_layer_{number}"
        return clauses

    def _with(self, clauses: Sequence[str], results: Sequence[str]) -> str:
        select = listing("SELECT", results)
        return "WITH " + ",\n".join(clauses) + f"\n{select}\nFROM rb_layer_{len(self._layers)}"


def _named(answers: Mapping[str, str]) -> list[str]:
    return [f"{answer} AS rulebox_{name}" for name, answer in answers.items()]


def _unpacked(position: int) -> str:
    return f"json_extract(answers.value, '$[{position}]')"


def _recoded(value: str, old: Sequence[str], new: Sequence[str]) -> str:
    return case(list(zip(old, new, strict=True)), "NULL", value)
