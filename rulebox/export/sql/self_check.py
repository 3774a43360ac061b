"""A read-only script that holds the hard rows and their answers, and tries the exports on them.

It is how the promise is checked in an engine that rulebox cannot connect to.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rulebox.engine.evaluator import evaluator
from rulebox.engine.ranking import REASONS
from rulebox.export.hard_rows.rows import hard_rows, portable
from rulebox.export.hard_rows.sequences import hard_sequences, with_times
from rulebox.export.hard_rows.space import Space
from rulebox.export.sql.dialect import Dialect, check_clashes, check_statement, check_width
from rulebox.export.sql.printer import Printer
from rulebox.export.sql.query import NUMBERS
from rulebox.export.sql.syntax import block, case, column_labels, comment, finished, listing
from rulebox.measure.statistics import term_count
from rulebox.rules import InputError, RuleSet, counted, printable

# These keep a script to a few megabytes, and an engine's work on it to seconds.
_MOST_CELLS = 200_000
_MOST_WORK = 20_000_000
_FEWEST_ROWS, _MOST_ROWS = 64, 8_000
_MOST_PARTS = 16
# The power of two that stands for infinity. Zero times it is NaN.
_INFINITE = 1024
_NO_ANSWER = {
    # The reason of an accepted row is empty, which in Oracle is NULL.
    "reason": "rb_wanted_accepted = 1",
    **{n: f"COALESCE(rulebox_{n}, rb_wanted_{n}) IS NULL" for n in (*NUMBERS, *REASONS[1:])},
}
_READING = (
    "It reads no table and changes nothing. It gives PASS, or FAIL and a place that differs.",
    "Numbers in its rows are m * 2^e: digits that were misread in a bound would be in a row too.",
)

# From the rows, as SQL that can follow FROM, to a query that adds their answers.
ScoringQuery = Callable[[str], str]
# The predicates of the forms where and outliers, and the query of the form select.
_Forms = Mapping[str, str | ScoringQuery]


class SelfCheck:
    def __init__(
        self,
        rules: RuleSet,
        dialect: Dialect,
        columns: Mapping[str, str],
        reasons: bool,
        probability: bool = False,
        time: Sequence[str] = (),
    ) -> None:
        self._dialect = dialect
        self._literal = Printer(rules, dialect, columns, []).literal
        width, work = len(columns) + 1, term_count(rules) + 1
        most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // width, _MOST_WORK // work))
        hard = hard_rows(space := Space(rules), most, lean=True)
        trial = portable(hard, finite_only=not dialect.infinity, smallest=dialect.smallest)
        self._untried, self._most_parts = hard.untried_bounds, _MOST_PARTS
        if rules.needs_order:
            trial = with_times(hard_sequences(space, trial, most)[0], time)
            # Only the start of a sequence keeps its answers without the rest.
            self._most_parts = 1
        self._types: dict[str, type] = {}
        self._cells: list[Sequence[str]] = []
        self._values: list[str] = []

        alarm = ["alarm"] if rules.alarm else []
        program = evaluator(rules).program
        wanted = trial.expected([*program.answers(reasons, probability), *alarm])
        self._tolerances = {
            name: each for name, each in program.tolerances.items() if name in wanted
        }
        for name in self._tolerances:  # Not every engine can hold the smallest.
            wanted[name] = [number and round(number, 20) for number in wanted[name]]
        labels = dict(zip([*rules.labels, rules.rejected_label], column_labels(rules), strict=True))
        if "label" in wanted:
            wanted["label"] = [labels[label] for label in wanted["label"]]
        for answer in ("accepted", *alarm):
            wanted[answer] = [*map(int, wanted[answer])]
        self._answers = {
            answer: float if answer in NUMBERS else type(values[0])
            for answer, values in wanted.items()
        }
        self._add("rb_row", int, range(len(trial)))
        self._add("rb_place", str, [*map(printable, trial.origins)])
        for answer, values in wanted.items():
            self._add(f"rb_wanted_{answer}", self._answers[answer], values)
        # Two features may read one column, and no row could then give each its own value.
        if len(set(columns.values())) < len(columns):
            raise InputError("the self-check needs a column for each feature; leave out --column")
        kinds = {"text": str, "integer": int, "boolean": bool, "float": float, None: float}
        for feature in trial.features:
            kind = str if feature.is_date else kinds[feature.category_type]
            self._add(columns[feature.name], kind, trial.cells(feature))
        own = ["rb_row", "rb_place", *(f"rb_wanted_{answer}" for answer in wanted)]
        check_clashes(columns.values(), [*own, *self._types])
        check_width(len(self._types), dialect)
        self._rows = list(zip(*self._cells, strict=True))

    def _add(self, name: str, kind: type, values: Sequence[Any]) -> None:
        number = len(self._values)
        if kind is float:
            pairs = [_powers(value, bool(self._dialect.infinity)) for value in values]
            self._types |= {f"rb_m{number}": int, f"rb_e{number}": int}
            self._cells += zip(*pairs, strict=True)
            value = f"POWER({self._dialect.double(2.0)}, rb_e{number})"
            if self._dialect.infinity:
                value = case([(f"rb_e{number} = {_INFINITE}", self._dialect.infinity)], value)
            value = f"rb_m{number} * {value}"
        else:
            self._types[value := f"rb_c{number}"] = kind
            self._cells.append(["NULL" if v is None else self._literal(v) for v in values])
        self._values.append(f"{value} AS {name}")

    def script(
        self, filters: Mapping[str, str], scoring: ScoringQuery, header: Sequence[str]
    ) -> str:
        """One statement for all forms if it fits, else several for each form that does."""
        forms: _Forms = {**filters, "select": scoring}
        with suppress(InputError):
            if len(parts := self._parts(forms, header)) <= len(forms):
                return self._joined(parts)
        parts, refusals = [], {}
        for form, sql in forms.items():
            try:
                parts += self._parts({form: sql}, header)
            except InputError as error:
                refusals[form] = error
        if not parts:
            raise next(iter(refusals.values()))
        notes = [f"The form {form} is not checked: {error}." for form, error in refusals.items()]
        return "".join(f"{comment(note)}\n" for note in notes) + self._joined(parts)

    def statement(
        self, filters: Mapping[str, str], scoring: ScoringQuery, header: Sequence[str]
    ) -> str:
        """One statement, on as many of the rows and forms as it can hold."""
        with suppress(InputError):
            return self._parts({**filters, "select": scoring}, header)[0]
        note = "The forms where and outliers are not checked: one statement has no room for them."
        return self._parts({"select": scoring}, [*header, note])[0]

    def _joined(self, parts: Sequence[str]) -> str:
        if len(parts) > 1:
            parts = [
                f"-- Part {at} of {len(parts)}. Run each alone; all must pass.\n{part}"
                for at, part in enumerate(parts, start=1)
            ]
        return ";\n\n".join(parts) + ";"

    def _parts(self, forms: _Forms, header: Sequence[str]) -> list[str]:
        """The rows are shuffled, so the parts are alike in size."""
        self._checked(self._statement(forms, self._rows[:1], header))
        size = len(self._rows)
        while True:
            starts = range(0, len(self._rows), size)[: self._most_parts]
            try:
                return [
                    self._checked(self._statement(forms, self._rows[at : at + size], header))
                    for at in starts
                ]
            except InputError:
                if size == 1:
                    raise
                parts = math.ceil(len(self._rows) / size)
                size = min(size - 1, math.ceil(len(self._rows) / (parts * 3 // 2 + 1)))

    def _checked(self, statement: str) -> str:
        # Room for what `script` adds, and for what a tool wraps round a query.
        check_statement(statement + " " * 1000, self._dialect)
        return statement

    def _statement(
        self, forms: _Forms, rows: Sequence[Sequence[str]], header: Sequence[str]
    ) -> str:
        """The last row comes first, so that a sequence is not stored in its order."""
        dialect = self._dialect
        # Without DISTINCT, a planner may work the rules out for each constant row on its own.
        decoded = listing("SELECT DISTINCT", self._values)
        source = block("(", f"{decoded}\nFROM {dialect.inline_rows(self._types, rows[::-1])}")
        scoring = forms.get("select")
        scored = block("(", scoring(source)) if callable(scoring) else source
        wrong = {form: self._wrong(form, sql) for form, sql in forms.items()}
        flags = listing("SELECT", ["rb_place", *(f"{wrong[f]} AS rb_wrong_{f}" for f in forms)])
        compared = block("(", f"{flags}\nFROM {scored}{dialect.alias}scored")
        faults = " + ".join(f"rb_wrong_{form}" for form in forms)
        passes = f"COUNT(*) = {len(rows)} AND SUM({faults}) = 0"
        results = [
            f"CASE WHEN {passes} THEN 'PASS' ELSE 'FAIL' END AS verdict",
            f"MIN(CASE WHEN {faults} > 0 THEN rb_place END) AS differs_at",
            "COUNT(*) AS rows_checked",
            *(f"SUM(rb_wrong_{form}) AS wrong_in_{form}" for form in forms),
        ]
        notes = [*header, *_READING, *self._gaps(len(rows))]
        query = f"{listing('SELECT', results)}\nFROM {compared}{dialect.alias}compared"
        return finished("\n".join([*map(comment, notes), query]))

    def _gaps(self, rows: int) -> list[str]:
        gaps = []
        if rows < len(self._rows):
            gaps.append(f"This statement has room for {rows:,} of the {len(self._rows):,} rows.")
        if self._untried:
            gaps.append(f"The rule set is large, so {counted(self._untried, 'bound')} got no rows.")
        return gaps

    def _wrong(self, form: str, sql: str | ScoringQuery) -> str:
        """1 where a form gives a row another answer than the rules do, else 0."""
        if isinstance(sql, str):
            accepted, rejected = "1 - rb_wanted_accepted", "rb_wanted_accepted"
            holds, fails = (accepted, rejected) if form == "where" else (rejected, accepted)
            return case([(sql, holds)], fails)
        same = []
        for answer, kind in self._answers.items():
            exact = self._dialect.exact_text if kind is str else "{0}"
            test = f"{exact.format(f'rulebox_{answer}')} = {exact.format(f'rb_wanted_{answer}')}"
            if answer in self._tolerances:
                room = f"{self._literal(self._tolerances[answer])} * (1 + rb_wanted_{answer})"
                test = f"ABS(rulebox_{answer} - rb_wanted_{answer}) <= {room}"
            same.append(f"({test} OR {_NO_ANSWER[answer]})" if answer in _NO_ANSWER else test)
        return case([("\n  AND ".join(same), "0")], "1")


def _powers(number: float | None, has_nan: bool) -> tuple[str, str]:
    """A whole number, and the power of two that scales it to ``number``."""
    if number is None or math.isnan(number):
        return ("0", str(_INFINITE)) if number is not None and has_nan else ("NULL", "0")
    if math.isinf(number):
        return str(int(math.copysign(1, number))), str(_INFINITE)
    whole, denominator = float(number).as_integer_ratio()
    twos = (whole & -whole).bit_length() - 1 if whole else 0
    return str(whole >> twos), str(twos + 1 - denominator.bit_length())
