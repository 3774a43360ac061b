"""How SQL reads a column's cells: the tidying, the missing values and the categories.

A column stays bare, and so keeps its index, unless it must be trimmed or read from text.
"""

import math
from collections.abc import Callable, Iterable, Mapping

from rulebox.engine import expression as ex
from rulebox.export.sql.column_check import invites_conversion
from rulebox.export.sql.dialect import Dialect, check_list
from rulebox.export.sql.syntax import case, verbatim
from rulebox.rules import MISSING_MARKS, TRUTHS, Feature, RuleSet, Tidying, Value, number_text

_MARKS = ("", *sorted(MISSING_MARKS))
# No number is made of these alone, and listing them is far shorter than listing the marks.
_MARK_CHARACTERS = "".join(sorted(set(" ".join(_MARKS) + " ".join(_MARKS).upper())))


class SqlColumn:
    """One stored column. ``value`` is the SQL of its value, in which a code still stands."""

    def __init__(
        self,
        rules: RuleSet,
        feature: Feature,
        column: str,
        dialect: Dialect,
        literal: Callable[[Value], str],
        bound: Callable[[float], str],
    ) -> None:
        self._feature, self._column, self._dialect = feature, column, dialect
        self._literal, self._bound = literal, bound
        self._tidying = tidying = rules.tidyings.get(feature.name, Tidying())
        self._is_text = feature.category_type == "text"
        self._must_be_text = invites_conversion(rules.text_categories.get(feature.name, ()))
        # A boolean that is read from text is the number 0 or 1.
        self._is_boolean = feature.category_type == "boolean" and not tidying.from_text
        # The engine compares a column of any type with text, so the column may hold some.
        self._may_hold_text = dialect.any_column_holds_text and not tidying.from_text
        self._codes = () if self._is_text or self._is_boolean else tidying.codes
        self._trimmed = dialect.trim.format(dialect.as_text.format(column))
        if tidying.date:
            seconds = dialect.as_seconds.format(self._trimmed, column)
            self.value = f"(CASE WHEN {' OR '.join(self._gaps())} THEN NULL ELSE {seconds} END)"
        elif tidying.from_text:
            self.value = self._number_from_text()
        else:
            self.value = self._trimmed if tidying.trim else column

    def _gaps(self) -> list[str]:
        """Tests for a text that stands for no number or date."""
        gaps = [self._is_among(self._trimmed, ["", *self._tidying.words])]
        if self._dialect.takes_any_text_as_number:
            # Another engine stops at a mark that the rules do not list.
            gaps.append(self._is_among(f"LOWER({self._trimmed})", _MARKS))
        return gaps

    def _number_from_text(self) -> str:
        """The column may also have a number type, whose values must not pass through text."""
        dialect, tidying, text = self._dialect, self._tidying, self._trimmed
        branches = [(" OR ".join(self._gaps()), "NULL")]
        spellings: dict[str, Value] = dict(tidying.spellings)
        if self._feature.category_type == "boolean":
            spellings |= TRUTHS
        for value in dict.fromkeys(spellings.values()):
            cells = [cell for cell in spellings if spellings[cell] == value]
            branches.append((self._is_among(text, cells), self._literal(float(value))))
        if tidying.unit:
            bare = f"REPLACE({text}, {self._literal(tidying.unit)}, '')"
            branches.append(
                (f"{bare} <> {text}", dialect.as_double.format(dialect.trim.format(bare)))
            )
        # Not every engine casts a boolean to a double.
        number = dialect.as_double.format(text if spellings else self._column)
        tests = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
        return f"(CASE {tests} ELSE {number} END)"

    def missing(self) -> list[str]:
        """Tests, of which one holds exactly where the value is missing."""
        value, dialect, tidying = self.value, self._dialect, self._tidying
        if tidying.date:
            # Text that is no date can be NULL as a value, and must not pass for missing.
            return [f"{self._column} IS NULL", *self._gaps()]
        tests = [f"{value} IS NULL"]
        if self._feature.window is not None:
            return tests
        if self._is_text:
            cells = self._stored(["", *tidying.missing])
            return [*tests, self._is_among(value, cells)] if cells else tests
        if self._may_hold_text:
            # Text sorts after every number, so the first test is quick and can use an index.
            marks = [f"{value} NOT GLOB '*[^{_MARK_CHARACTERS}]*'"]
            if tidying.words:
                marks.append(self._is_among(self._trimmed, tidying.words))
            tests += [f"({value} >= '' AND {mark})" for mark in marks]
        elif dialect.is_nan and not self._is_boolean:
            tests.append(dialect.is_nan.format(value))
        return tests + self._against_codes("=", self._codes)

    def holds_notation(self) -> str:
        """In SQLite, the test for a text that starts as a number does, and that no rule reads."""
        column, tidying = self._column, self._tidying
        tests = [_is_word(column), f"ltrim({column}, ' +-−,') GLOB '[0-9]*'"]
        if tidying.from_text:
            tests.append(f"{self.value} = 9e999")
        elif tidying.words:
            tests.append(f"NOT {self._is_among(self._trimmed, tidying.words)}")
        return " AND ".join(tests)

    def series_key(self) -> str:
        """A value that is equal for just the rows of one category, and NULL for a missing one."""
        value, branches = self.value, [(" OR ".join(self.missing()), "NULL")]
        if self._is_text:
            for cell, meaning in self._tidying.spellings:
                branches.append((self._is_among(value, [cell]), self._text(str(meaning))))
            value = self._dialect.exact_text.format(value)
        return case(branches, value)

    def not_codes(self, low: float, high: float) -> list[str]:
        """Tests that keep the codes out of a range. Most ranges hold none."""
        return self._against_codes("<>", [code for code in self._codes if low <= code <= high])

    def _against_codes(self, operator: str, codes: Iterable[float]) -> list[str]:
        tests = []
        for code in codes:
            if code == 0:
                # ClickHouse joins equalities into a set, in which -0 is not 0.
                zero, sign = self._bound(0.0), "-" if self._dialect.orders_zeros else ""
                between = "BETWEEN" if operator == "=" else "NOT BETWEEN"
                tests.append(f"{self.value} {between} {sign}{zero} AND {zero}")
            elif math.isfinite(code):
                tests.append(f"{self.value} {operator} {self._bound(code)}")
            elif infinity := self._dialect.infinity:
                tests.append(f"{self.value} {operator} {'-' if code < 0 else ''}{infinity}")
        return tests

    def in_set(self, node: ex.InSet) -> list[str]:
        """Tests that all hold where the node does."""
        cells = self._text_cells(node) if self._is_text else self._number_cells(node)
        check_list(node.feature, len(cells), self._dialect)
        if not cells:
            return [f"{self.value} IS NOT NULL" if node.excluded else "1 = 0"]
        dialect, operator = self._dialect, "NOT IN" if node.excluded else "IN"
        if not self._is_text:
            subject = self.value
            if (
                dialect.orders_zeros
                and self._feature.category_type in ("float", None)
                and 0 in cells
            ):
                subject = f"{subject} + 0e0"
            return [f"{subject} {operator} ({', '.join(map(self._literal, cells))})"]
        listed = ", ".join(self._text(str(cell)) for cell in cells)
        tests = [f"{dialect.exact_text.format(self.value)} {operator} ({listed})"]
        if dialect.exact_text_hides and not node.excluded and not self._tidying.trim:
            tests.insert(0, f"{self.value} IN ({', '.join(map(self._literal, cells))})")
        if dialect.is_text and self._must_be_text:
            tests.append(dialect.is_text.format(self._column))
        return tests

    def _text_cells(self, node: ex.InSet) -> list[Value]:
        """The cells that hold one of the node's categories, or with ``excluded`` no value."""
        tidying, named = self._tidying, set(node.values)
        spelt = dict.fromkeys([*map(str, node.values), *tidying.meanings])
        cells = [cell for cell in spelt if tidying.category(cell) in named]
        if node.excluded:
            cells += self._stored(["", *tidying.missing])
        return [*cells]

    def _number_cells(self, node: ex.InSet) -> list[Value]:
        """Lowering puts a range test beside an excluded set of numbers, which sees to NaN."""
        values = [value for value in node.values if value not in self._codes]
        if self._feature.category_type == "boolean" and not self._is_boolean:
            values = [float(value) for value in values]
            if node.excluded:
                values += [code for code in self._codes if math.isfinite(code)]
        if not self._may_hold_text:
            return values
        texts = [text for value in values for text in _other_spellings(value)]
        return [*values, *texts, ""] if node.excluded else [*values, *texts]

    def _stored(self, cells: Iterable[str]) -> list[str]:
        return [cell for cell in cells if cell or not self._dialect.empty_text_is_null]

    def _is_among(self, text: str, cells: Iterable[str]) -> str:
        listed = [self._text(cell) for cell in self._stored(cells)]
        exact = self._dialect.exact_text.format(text)
        if not listed:
            return f"{text} IS NULL"
        return f"{exact} = {listed[0]}" if len(listed) == 1 else f"{exact} IN ({', '.join(listed)})"

    def _text(self, text: str) -> str:
        return verbatim((self._dialect.category or self._dialect.text)(text))


def has_time(rules: RuleSet, column: str, dialect: Dialect) -> str:
    """The test that a row has a time. The column may be of any type, and as text hold NA."""
    text = f"LOWER({dialect.trim.format(dialect.as_text.format(column))})"
    gaps = [verbatim(dialect.text(gap)) for gap in rules.time_gaps if gap]
    if not dialect.empty_text_is_null:
        gaps.append(dialect.text(""))
    return f"{text} NOT IN ({', '.join(gaps)})"


def time_key(column: str, dialect: Dialect) -> str:
    """What rows are ordered by. SQLite would sort the numbers of an imported column as text."""
    if not dialect.any_column_holds_text:
        return column
    return f"(CASE WHEN {_is_word(column)} THEN {column} ELSE {column} + 0 END)"


def stop_at_notation(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    otherwise: str,
    time: Iterable[str] = (),
) -> str | None:
    """A test that stops the query at a cell such as 1,5 or 14/03/2024, or gives ``otherwise``.

    `predict` reads such a cell, but SQLite keeps it as text, which fails every bound and sorts
    out of time order. None if there is nothing to stop at.
    """
    if not dialect.any_column_holds_text:
        return None
    branches = []
    for feature in rules.input_features:
        if feature.category_type != "text" and not feature.is_date:
            column = columns[feature.name]
            stored = SqlColumn(rules, feature, column, dialect, _plain_literal(dialect), repr)
            branches.append((stored.holds_notation(), _error(column, "a plain number")))
    for column in map(columns.__getitem__, time):
        tests = _is_word(column), f"julianday({column}) IS NULL", has_time(rules, column, dialect)
        branches.append((" AND ".join(tests), _error(column, "an ISO time")))
    return case(branches, otherwise) if branches else None


def _is_word(column: str) -> str:
    """In SQLite text sorts after every number, and the cast makes a number of any that is one."""
    return f"{column} > CAST(9e999 AS REAL)"


def _error(column: str, wanted: str) -> str:
    """SQLite has no function that raises an error, but it quotes a path that is no path."""
    return f"json_extract('0', 'store ' || {column} || ' as {wanted}')"


def _plain_literal(dialect: Dialect) -> Callable[[Value], str]:
    return lambda value: verbatim(dialect.text(value)) if isinstance(value, str) else repr(value)


def _other_spellings(value: Value) -> list[str]:
    """How a file writes a category, besides how SQLite writes it to compare it with a text."""
    if isinstance(value, bool):
        return [text for text, truth in TRUTHS.items() if truth == value]
    if isinstance(value, int):
        return [f"{value}.0"]
    return [number_text(value)] if isinstance(value, float) and value.is_integer() else []
