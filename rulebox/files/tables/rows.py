"""Read the columns that a rule set uses, whole or a batch at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.categories import (
    known_categories,
    labels_for,
    read_categories,
    read_texts,
    refuse_doubtful_marks,
)
from rulebox.files.tables.names import column_named, feature_columns
from rulebox.files.tables.numbers import NumberReader
from rulebox.files.tables.table import Cells, Table
from rulebox.rules import Columns, RuleSet, columns_for


@dataclass(frozen=True)
class Rows:
    """Rows for a rule set, with ``columns`` under the rules' own names and in their typer.

    ``positions`` count from 0 in the table. The other arrays hold Python values, with None for an
    empty cell. ``labels`` and ``predictions`` take the type of the rules' labels wherever they can,
    and are otherwise text. ``ids`` are text. ``groups`` has a column for each that was named, of
    text or of numbers.
    """

    columns: Columns
    positions: NDArray[np.int64]
    labels: NDArray[np.object_] | None = None
    predictions: NDArray[np.object_] | None = None
    ids: NDArray[np.object_] | None = None
    groups: NDArray[np.object_] | None = None


def read_rows(
    table: Table,
    rules: RuleSet,
    *,
    label: str | None = None,
    predictions: str | None = None,
    id: str | None = None,
    groups: Mapping[str, bool] | None = None,
    all_features: bool = False,
    sample: int | None = None,
    seed: int = 0,
) -> Rows:
    """Every row, or a seeded sample in table order, of the columns that the rules use.

    ``all_features`` adds the rule set's unused features, where the table has them. ``groups``
    says of each group column whether to read it as numbers.
    """
    reader = RowReader(table, rules, all_features, label, predictions, id, groups)
    return reader.read(table.sample(reader.columns, sample, seed))


def stream_rows(
    table: Table,
    rules: RuleSet,
    *,
    label: str | None = None,
    predictions: str | None = None,
    id: str | None = None,
    groups: Mapping[str, bool] | None = None,
    all_features: bool = False,
) -> Iterator[Rows]:
    """As `read_rows`, in order and in batches of bounded size. An empty table gives none."""
    reader = RowReader(table, rules, all_features, label, predictions, id, groups)
    return map(reader.read, table.batches(reader.columns))


class RowReader:
    """Finds the columns once, and then reads any cells that include ``columns``."""

    def __init__(
        self,
        table: Table,
        rules: RuleSet,
        all_features: bool = False,
        label: str | None = None,
        predictions: str | None = None,
        id: str | None = None,
        groups: Mapping[str, bool] | None = None,
    ) -> None:
        self._table, self._rules = table, rules
        self._features = feature_columns(table, rules, all_features)
        self._known = known_categories(rules, self._features)
        options = {"--label": label, "--predictions": predictions, "--id": id}
        self._extras = [
            None if name is None else column_named(table, name, option)
            for option, name in options.items()
        ]
        self._groups = [(column_named(table, k, "--group"), v) for k, v in (groups or {}).items()]
        self.columns = [*self._features.values(), *filter(None, self._extras)]
        self.columns += [column for column, _ in self._groups]
        numeric = [column for f, column in self._features.items() if f.name not in self._known]
        numeric += [column for column, is_number in self._groups if is_number]
        self._numbers = NumberReader(table, numeric)

    def read(self, cells: Cells) -> Rows:
        table, rules = self._table, self._rules
        arrays = {
            feature.name: read_categories(table, cells, column, self._known[feature.name])
            if feature.name in self._known
            else self._numbers.checked(cells, column, self._numbers.read(cells, column))
            for feature, column in self._features.items()
        }
        for feature in self._features:
            if (known := self._known.get(feature.name)) is not None:
                refuse_doubtful_marks(table, rules, feature, arrays[feature.name], known)
        columns = columns_for(rules, Columns(arrays, len(cells.positions)), list(self._features))
        labels, predictions, ids = (
            None if column is None else read_texts(table, cells, column) for column in self._extras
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
            labels=None if labels is None else labels_for(rules, labels),
            predictions=None if predictions is None else labels_for(rules, predictions),
            ids=ids,
            groups=np.column_stack(groups) if groups else None,
        )
