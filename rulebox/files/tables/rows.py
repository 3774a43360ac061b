"""Read the columns that a rule set uses, whole or a batch at a time."""

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.known_range import refuse_rows_outside
from rulebox.engine.columns import Columns, nan_as_none, typed_columns
from rulebox.engine.evaluator import with_derived
from rulebox.engine.windows import RowOrder, SeriesNumbers
from rulebox.files.tables.categories import (
    learn_categories,
    note_not_in_rules,
    read_categories,
    read_labels,
    read_texts,
    refuse_doubtful_marks,
    refuse_other_spellings,
)
from rulebox.files.tables.numbers import NumberReader
from rulebox.files.tables.table import Cells, Column, Table, column_named, feature_columns
from rulebox.files.tables.times import DateReader, read_time
from rulebox.measure.rows import Rows, ties_text
from rulebox.rules import Feature, Floats, InputError, RuleSet, Tidying, listed, number_text


def read_rows(
    table: Table, rules: RuleSet, *, sample: int | None = None, seed: int = 0, **wanted: Any
) -> Rows:
    """Every row, or a seeded sample in table order. ``wanted`` is as for `RowReader`."""
    reader = RowReader(table, rules, **wanted)
    if sample is None:
        return reader.read(table.take(reader.columns, np.arange(table.rows)))
    return reader.read(table.sample(reader.columns, sample, seed))


def stream_rows(table: Table, rules: RuleSet, **wanted: Any) -> Iterator[Rows]:
    """As `read_rows`, in order and in batches of bounded size. An empty table gives none."""
    reader = RowReader(table, rules, **wanted)
    return map(reader.read, table.batches(reader.columns))


def find_tidyings(table: Table, rules: RuleSet) -> dict[str, Tidying]:
    """For each column that the rules use, the tidying that `fit` would give it on this table."""
    columns = feature_columns(table, rules, all_features=False)
    table, known = table.read_for(rules, columns), rules.text_categories
    numeric = [c for f, c in columns.items() if f.name not in known and not f.is_date]
    reader = NumberReader(table, numeric)
    cells, found = table.take(columns.values(), np.arange(table.rows)), {}
    for feature, column in columns.items():
        if feature.name in known:
            _, found[feature.name] = learn_categories(table, cells, column, known[feature.name])
        elif feature.is_date:
            dates = DateReader(table, column)
            found[feature.name] = dates.tidying(cells, dates.read(cells))
        else:
            reader.checked(cells, column, numbers := reader.read(cells, column))
            found[feature.name] = reader.tidying(cells, column, numbers, feature.category_type)
    return found


class RowReader:
    """Reads the columns that the rules use, and those that the arguments name.

    ``all_features`` adds the rule set's unused features, where the table has them. ``groups``
    says of each group column whether to read it as numbers. Rules with windows or an alarm take
    the rows in the order of ``time``, or of their own time columns, unless they are ``apart``.
    """

    def __init__(
        self,
        table: Table,
        rules: RuleSet,
        all_features: bool = False,
        label: str | None = None,
        predictions: str | None = None,
        id: str | None = None,
        groups: Mapping[str, bool] | None = None,
        time: Sequence[str] | None = None,
        apart: bool = False,
        scores: str | None = None,
    ) -> None:
        self._features = feature_columns(table, rules, all_features)
        table = table.read_for(rules, self._features)
        self._table, self._rules = table, rules
        # Only in the first batch, so that a command stops before it has written any answer.
        self._checks_fit = not table.options.as_is
        self._known = rules.text_categories
        options = {"--label": label, "--predictions": predictions, "--scores": scores, "--id": id}
        self._extras = [
            None if name is None else column_named(table, name, option)
            for option, name in options.items()
        ]
        # The answer that the label, the predictions and the scores each hold.
        self._answers = list(zip((rules.answer, rules.answer, "value"), self._extras, strict=False))
        self._groups = [(column_named(table, k, "--group"), v) for k, v in (groups or {}).items()]
        in_order = rules.needs_order and not apart
        time = time or (_own_time(table, rules) if in_order else None)
        self.times = read_time(table, time) if time else None
        self.columns = [*self._features.values(), *filter(None, self._extras)]
        self.columns += [column for column, _ in self._groups]
        self._dates = {f.name: DateReader(table, c) for f, c in self._features.items() if f.is_date}
        unread = self._known.keys() | self._dates.keys()
        numeric = [column for f, column in self._features.items() if f.name not in unread]
        numeric += [column for column, is_number in self._groups if is_number]
        numeric += [column for answer, column in self._answers if column and answer == "value"]
        self._numbers = NumberReader(table, numeric)
        self.history = None
        if in_order:
            self.history = History(rules, table.rows, self._own_batches(), self.times)
            if self.history.ties:
                table.note("ties", f"{self.history.ties}. They were taken as they are stored.")

    def alarms(self) -> NDArray[np.bool_]:
        """Whether an alarm stands at each row of the table, for rules that need an order."""
        assert self.history is not None
        return self.history.alarms(self._own_batches())

    def _own_batches(self) -> Iterator[Columns]:
        return map(self._own_columns, self._table.batches(self._features.values()))

    def _own_columns(self, cells: Cells) -> Columns:
        table, rules = self._table, self._rules
        arrays = {f.name: self._values(cells, f, column) for f, column in self._features.items()}
        given = Columns(arrays, len(cells.positions), is_tidied=True)
        columns = typed_columns(rules, given, list(self._features))
        if self._checks_fit:
            self._checks_fit = False
            refuse_rows_outside(rules, columns)
            for feature in rules.used_features:
                if known := self._known.get(feature.name):
                    column = self._features[feature]
                    refuse_other_spellings(table, column, columns[feature.name], known)
        return columns

    def read(self, cells: Cells) -> Rows:
        table, columns = self._table, self._own_columns(cells)
        if self.history is not None:
            columns = self.history.add_windows(columns, cells.positions)
        labels, predictions, scores = (self._read_answers(cells, *each) for each in self._answers)
        id = self._extras[-1]
        groups = [
            self._numbers.read_checked(cells, column).astype(object)
            if is_number
            else read_texts(table, cells, column)
            for column, is_number in self._groups
        ]
        return Rows(
            columns,
            cells.positions,
            labels=labels,
            predictions=predictions,
            scores=scores,
            ids=None if id is None else read_texts(table, cells, id),
            groups=np.column_stack(groups) if groups else None,
            times=None if self.times is None else self.times[cells.positions],
        )

    def _read_answers(self, cells: Cells, answer: str, column: Column | None) -> Any:
        if column is None:
            return None
        if answer == "label":
            return read_labels(self._table, cells, column, self._rules)
        return nan_as_none(self._numbers.read_checked(cells, column))

    def _values(self, cells: Cells, feature: Feature, column: Column) -> NDArray[Any]:
        table = self._table
        if feature.name in self._dates:
            return self._dates[feature.name].read(cells)
        if (known := self._known.get(feature.name)) is not None:
            values = read_categories(table, cells, column, known)
            refuse_doubtful_marks(table, self._rules, feature, values, known)
            return values
        numbers, tidying = self._numbers.read(cells, column), table.tidying(column)
        gaps = [cell for cell in numbers.marks if cell.strip(" ") not in ("", *tidying.missing)]
        gaps += [number_text(code) for code in numbers.codes if code not in tidying.codes]
        if gaps:
            note_not_in_rules(table, column, gaps[0], "missing")
        if column.holds == "text" and table.form == "typed" and not tidying.from_text:
            table.note(
                "numbers as text",
                f"column {column.name!r} is stored as text and was read as numbers. "
                "Exported SQL needs such columns to have a number type.",
            )
        return self._numbers.checked(cells, column, numbers)


def _own_time(table: Table, rules: RuleSet) -> Sequence[str]:
    """The rules' time columns. A file without them is taken to be in order."""
    held = {name.casefold() for name in table.names}
    if rules.time and held.issuperset(name.casefold() for name in rules.time):
        return rules.time
    lack = f"{table.name} has no column {listed(rules.time)}"
    if table.source.is_database:
        cause = lack if rules.time else "the rules do not know which column orders the rows"
        raise InputError(
            f"{cause}, and a database keeps rows in no order; name the column with --time, here "
            "or in fit"
        )
    if rules.time:
        table.note("order", f"{lack}, so its rows were taken to be in time order.")
    return ()


class History:
    """The windows of every row of a table, whose rows may be stored in any order.

    They are kept in a scratch file, and memory holds only a few numbers for each row.
    """

    def __init__(
        self, rules: RuleSet, rows: int, batches: Iterable[Columns], times: NDArray[Any] | None
    ) -> None:
        self._rules, self._rows = rules, rows
        self._file = TemporaryFile(prefix="rulebox-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        numbers, series, done = SeriesNumbers(rules.selectors), np.empty(rows, np.int32), 0
        for columns in batches:
            series[done : done + len(columns)] = numbers.of(columns)
            sources = with_derived(rules.derived_features, columns)
            for slot, window in enumerate(rules.windows.values()):
                self._write(slot, done, sources[window.of])
            done += len(columns)
        self.order = RowOrder.of(series, () if times is None else [times])
        self.ties = ""
        if times is not None and len(tied := self.order.positions[self.order.is_tied]):
            machine = dict(zip(rules.selectors, numbers.keys[series[tied[0]]], strict=True))
            self.ties = ties_text(times[tied], machine)
        for slot, window in enumerate(rules.windows.values()):
            self._write(slot, 0, self.order.window(window, self._read(slot, 0, rows)))

    def _write(self, slot: int, start: int, values: Floats) -> None:
        self._file.seek(8 * (slot * self._rows + start))
        self._file.write(np.ascontiguousarray(values).data)

    def _read(self, slot: int, start: int, stop: int) -> Floats:
        self._file.seek(8 * (slot * self._rows + start))
        return np.frombuffer(self._file.read(8 * (stop - start)))

    def add_windows(self, columns: Columns, positions: NDArray[np.int64]) -> Columns:
        """The rows at some ``positions``, which ascend, with their windows."""
        start, stop = (int(positions[0]), int(positions[-1]) + 1) if len(positions) else (0, 0)
        arrays, picks = dict(columns.arrays), positions - start
        for slot, name in enumerate(self._rules.windows):
            arrays[name] = self._read(slot, start, stop)[picks]
        return replace(columns, arrays=arrays, matrix=None)

    def alarms(self, batches: Iterable[Columns]) -> NDArray[np.bool_]:
        """Whether an alarm stands at each row. ``batches`` gives all the rows again."""
        accepted, done = np.empty(self._rows, dtype=bool), 0
        for columns in batches:
            positions = np.arange(done, done := done + len(columns))
            accepted[positions] = self._rules.accepts(self.add_windows(columns, positions))
        return self.order.alarms(~accepted, self._rules.alarm)
