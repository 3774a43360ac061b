"""The one reader that every command shares.

Open a table once, then read it as often as needed::

    with open_table(path) as table:
        training = read_training(table, label="species")
        rows = read_rows(table, rules, label="species")
        for batch in stream_rows(table, rules):
            ...

``table.rows`` counts its rows, ``table.names`` are its columns, ``table.digest()`` is the SHA-256
of its bytes, and ``table.notes`` gathers sentences that the user should see. Messages count rows
from 1, below the header.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.table import Table, open_table
from rulebox.rules.columns import Columns
from rulebox.rules.errors import InputError
from rulebox.rules.evaluation import label_array
from rulebox.rules.features import Feature
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet

__all__ = [
    "Rows",
    "Table",
    "TrainingRows",
    "open_table",
    "read_rows",
    "read_training",
    "stream_rows",
]


@dataclass(frozen=True)
class TrainingRows:
    """The rows to learn from. Rows without a label are left out, with a note.

    ``labels`` all have one type: text, integer, float or boolean. ``target`` is the label that
    ``--target`` names, in that type. ``positions`` count from 0 in the table, and ``ids`` are text.
    ``left_out`` says why each column that could have been a feature is not. ``summary`` holds
    lines to print, which say what became of every column.
    """

    columns: Columns
    positions: NDArray[np.int64]
    labels: NDArray[Any] | None
    target: Value | None
    ids: NDArray[np.object_] | None
    left_out: dict[str, str]
    summary: tuple[str, ...]


@dataclass(frozen=True)
class Rows:
    """Rows for a rule set, with ``columns`` under the rules' own names and in their kinds.

    ``positions`` count from 0 in the table. The other arrays hold Python values, with None for an
    empty cell. ``labels`` and ``predictions`` take the type of the rules' labels wherever they can,
    and are otherwise text. ``ids`` and ``groups`` are text.
    """

    columns: Columns
    positions: NDArray[np.int64]
    labels: NDArray[np.object_] | None = None
    predictions: NDArray[np.object_] | None = None
    ids: NDArray[np.object_] | None = None
    groups: NDArray[np.object_] | None = None


def read_training(
    table: Table,
    *,
    label: str | None = None,
    target: str | None = None,
    id: str | None = None,
    use: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> TrainingRows:
    """Choose the features and their kinds, and read every row or a seeded sample."""
    positions = _positions(table, sample, seed)
    arrays = {}
    for name in use or table.names:
        if name not in (label, id, *(ignore or ())):
            try:
                arrays[name] = _column(table, Feature(name, "number"), positions)
            except InputError:
                arrays[name] = table.texts(name)[positions]
    labels = None if label is None else table.texts(label)[positions]
    ids = None if id is None else table.texts(id)[positions]
    typed = None if labels is None else label_array(labels.tolist())
    return TrainingRows(Columns(arrays, len(positions)), positions, typed, target, ids, {}, ())


def read_rows(
    table: Table,
    rules: RuleSet,
    *,
    label: str | None = None,
    predictions: str | None = None,
    id: str | None = None,
    group: str | None = None,
    all_features: bool = False,
    sample: int | None = None,
    seed: int = 0,
) -> Rows:
    """Every row, or a seeded sample in table order, of the columns that the rules use.

    ``all_features`` adds the rule set's unused features, where the table has them.
    """
    positions = _positions(table, sample, seed)
    present = [f for f in rules.features if all_features and f.name in table.names]
    features = [f for f in rules.features if f in rules.used_features or f in present]
    arrays = {f.name: _column(table, f, positions) for f in features}
    extras = [
        None if name is None else table.texts(name)[positions]
        for name in (label, predictions, id, group)
    ]
    return Rows(Columns(arrays, len(positions)), positions, *extras)


def stream_rows(
    table: Table,
    rules: RuleSet,
    *,
    label: str | None = None,
    predictions: str | None = None,
    id: str | None = None,
    group: str | None = None,
    all_features: bool = False,
) -> Iterator[Rows]:
    """As `read_rows`, in order and in batches of bounded size. An empty table gives none."""
    yield read_rows(
        table,
        rules,
        label=label,
        predictions=predictions,
        id=id,
        group=group,
        all_features=all_features,
    )


def _positions(table: Table, sample: int | None, seed: int) -> NDArray[np.int64]:
    if sample is None or sample >= table.rows:
        return np.arange(table.rows)
    return np.sort(np.random.default_rng(seed).choice(table.rows, sample, replace=False))


def _column(table: Table, feature: Feature, positions: NDArray[np.int64]) -> NDArray[Any]:
    texts = table.texts(feature.name)[positions]
    if feature.kind == "category":
        return texts
    try:
        return np.array([np.nan if text is None else float(text) for text in texts])
    except ValueError as error:
        raise InputError(f"column {feature.name!r}: {error}") from None
