"""Read the columns that a rule set uses, whole or a batch at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.known_range import refuse_rows_outside
from rulebox.engine.columns import Columns, columns_for
from rulebox.files.tables.categories import (
    learn_categories,
    note_not_in_rules,
    read_categories,
    read_labels,
    read_texts,
    refuse_doubtful_marks,
    refuse_other_spellings,
)
from rulebox.files.tables.numbers import NumberReader, read_times
from rulebox.files.tables.table import Cells, Column, Table, column_named, feature_columns
from rulebox.measure.rows import Rows
from rulebox.rules import Feature, RuleSet, Tidying, number_text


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
    reader = NumberReader(table, [c for f, c in columns.items() if f.name not in known])
    cells, found = table.take(columns.values(), np.arange(table.rows)), {}
    for feature, column in columns.items():
        if feature.name in known:
            _, found[feature.name] = learn_categories(table, cells, column, known[feature.name])
        else:
            reader.checked(cells, column, numbers := reader.read(cells, column))
            found[feature.name] = reader.tidying(cells, column, numbers, feature.category_type)
    return found


class RowReader:
    """Reads the columns that the rules use, and those that the arguments name.

    ``all_features`` adds the rule set's unused features, where the table has them. ``groups``
    says of each group column whether to read it as numbers.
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
        time: str | None = None,
    ) -> None:
        self._features = feature_columns(table, rules, all_features)
        table = table.read_for(rules, self._features)
        self._table, self._rules = table, rules
        # Only in the first batch, so that a command stops before it has written any answer.
        self._checks_fit = not table.options.as_is
        self._known = rules.text_categories
        options = {"--label": label, "--predictions": predictions, "--id": id}
        self._extras = [
            None if name is None else column_named(table, name, option)
            for option, name in options.items()
        ]
        self._groups = [(column_named(table, k, "--group"), v) for k, v in (groups or {}).items()]
        self._times = (
            None if time is None else read_times(table, column_named(table, time, "--time"))
        )
        self.columns = [*self._features.values(), *filter(None, self._extras)]
        self.columns += [column for column, _ in self._groups]
        numeric = [column for f, column in self._features.items() if f.name not in self._known]
        numeric += [column for column, is_number in self._groups if is_number]
        self._numbers = NumberReader(table, numeric)

    def read(self, cells: Cells) -> Rows:
        table, rules = self._table, self._rules
        arrays = {f.name: self._values(cells, f, column) for f, column in self._features.items()}
        given = Columns(arrays, len(cells.positions), is_tidied=True)
        columns = columns_for(rules, given, list(self._features))
        if self._checks_fit:
            self._checks_fit = False
            refuse_rows_outside(rules, columns)
            for feature in rules.used_features:
                if known := self._known.get(feature.name):
                    column = self._features[feature]
                    refuse_other_spellings(table, column, columns[feature.name], known)
        *answers, id = self._extras
        labels, predictions = (
            None if column is None else read_labels(table, cells, column, rules)
            for column in answers
        )
        groups = [
            self._numbers.checked(cells, column, self._numbers.read(cells, column)).astype(object)
            if is_number
            else read_texts(table, cells, column)
            for column, is_number in self._groups
        ]
        return Rows(
            columns,
            cells.positions,
            labels=labels,
            predictions=predictions,
            ids=None if id is None else read_texts(table, cells, id),
            groups=np.column_stack(groups) if groups else None,
            times=None if self._times is None else self._times[cells.positions],
        )

    def _values(self, cells: Cells, feature: Feature, column: Column) -> NDArray[Any]:
        table = self._table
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
