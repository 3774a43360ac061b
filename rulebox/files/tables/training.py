"""Read the rows to learn from: their labels, and the columns that make features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.engine.columns import Columns, Role, is_missing
from rulebox.engine.evaluator import label_array
from rulebox.files.tables.categories import (
    label_among,
    learn_text_labels,
    map_distinct,
    read_label_texts,
    read_texts,
    typed_like,
)
from rulebox.files.tables.column_types import DATES, FEW, Asked, ColumnTyper, LeftOutColumn
from rulebox.files.tables.notation import BOOLEANS, looks_like_number
from rulebox.files.tables.table import Cells, Column, Table, column_named
from rulebox.files.tables.times import read_date_columns, read_time
from rulebox.rules import (
    MISSING_MARKS,
    InputError,
    Reading,
    RuleSet,
    Tidying,
    Value,
    counted,
    listed,
    tidying_remarks,
    with_same_evidence,
)

_NAMES_SHOWN = 40
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,]0{1,2})?")
_TOTALS = r"(grand )?(totals?|sum|average|avg|mean|median|st(an)?d?(ard)?[. ]*dev(iation)?|std)"
# Alone in the last row, one of these could be a name or a category.
_OTHER_SUMMARIES = r"min(imum)?|max(imum)?|count|range|sd|n"
_FOOTER_ROWS = 12
_MANY_CLASSES = 200


@dataclass(frozen=True)
class TrainingRows:
    """The rows to learn from. Rows without a label are left out, with a note.

    ``labels`` all have one type: text, integer or boolean. ``target`` is the label that
    ``--target`` names, in that type. ``positions`` count from 0 in the table, and ``ids`` are text.
    ``left_out`` says why each column that could have been a feature is not. ``summary`` holds
    lines to print, which say what became of every column. ``tidyings`` and ``reading`` say how the
    cells became values.
    """

    columns: Columns
    positions: NDArray[np.int64]
    labels: NDArray[Any] | None
    target: Value | None
    ids: NDArray[np.object_] | None
    times: NDArray[Any] | None
    left_out: dict[str, str]
    summary: tuple[str, ...]
    reading: Reading | None
    tidyings: dict[str, Tidying]

    def with_tidying(self, rules: RuleSet) -> RuleSet:
        """Rules that were learned from these rows, made to read cells as they were read here."""
        if not self.tidyings and self.reading is None:
            return rules
        features = tuple(replace(f, tidying=self.tidyings.get(f.name)) for f in rules.features)
        rules = with_same_evidence(rules, features=features)
        notes = (*rules.provenance.notes, *tidying_remarks(rules))
        provenance = replace(rules.provenance, notes=notes, reading=self.reading)
        return replace(rules, provenance=provenance)


def read_training(
    table: Table,
    *,
    label: str | None = None,
    target: str | None = None,
    id: str | None = None,
    time: Sequence[str] | None = None,
    use: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    categories: Sequence[str] | None = None,
    numbers: Sequence[str] | None = None,
    sample: int | None = None,
    seed: int = 0,
    label_option: str = "--label",
    for_checks: bool = False,
) -> TrainingRows:
    """Choose the features and their kinds, and read every row or a seeded sample.

    With ``for_checks``, keys are read too, and dates if there are several.
    """
    if target is not None and label is None:
        raise InputError("--target names a class, so it needs --label to name the class column")
    roles = _roles(
        table,
        {
            label_option: [] if label is None else [label],
            "--id": [] if id is None else [id],
            "--time": time or [],
            "--ignore": ignore or [],
            "--use": use or [],
            "--category": categories or [],
            "--number": numbers or [],
        },
    )
    if not table.rows:
        raise InputError(f"{table.name} has a header but no rows to learn from")
    _refuse_footer(table)
    wanted = [c for c in table.columns if roles.get(c, "--ignore" if use else "") != "--ignore"]
    cells = table.sample(wanted, sample, seed)
    times = read_time(table, time)[cells.positions] if time else None
    arrays, left_out, tidyings, spare = _features(table, cells, roles, for_checks, times)
    holder = {role: column for column, role in roles.items()}
    labels = None if label is None else _labels(table, cells, holder[label_option], label_option)
    if sample is not None and sample < table.rows - len(table.source.empty_rows):
        _note_sample(table, cells, holder.get(label_option), target)
    ids = None if id is None else read_texts(table, cells, holder["--id"])
    kept = np.ones(len(cells.positions), dtype=bool) if labels is None else ~is_missing(labels)
    if not kept.all():
        table.note("unlabelled", f"{counted(int((~kept).sum()), 'row')} without a label left out.")
    classes = None if labels is None else label_array(labels[kept].tolist())
    columns = Columns(arrays, len(kept), for_checks=spare)
    reading = Reading(
        missing=tuple(table.told_missing(None)),
        decimal=table.options.decimal,
        units={column.name: unit for column, unit in table.units.items()},
        separators=table.has_separators and table.options.decimal != ",",
    )
    return TrainingRows(
        columns=columns if kept.all() else columns.take(kept),
        positions=cells.positions[kept],
        labels=classes,
        target=None
        if classes is None
        else _target(classes, target, holder[label_option], label_option),
        ids=None if ids is None else ids[kept],
        times=None if times is None else times[kept],
        left_out=left_out,
        summary=_summary(columns, left_out),
        reading=None if reading == Reading() else reading,
        tidyings={name: each for name, each in tidyings.items() if each != Tidying()},
    )


def read_dates(table: Table, rows: TrainingRows) -> dict[str, NDArray[Any]]:
    """The times of the rows in the first few date columns, where those can be read."""
    columns = [column for column in table.columns if rows.left_out.get(column.name) == DATES]
    return read_date_columns(table, columns, rows.positions)


def _roles(table: Table, options: dict[str, Sequence[str]]) -> dict[Column, str]:
    """The option that names each column. Only --use goes together with a kind."""
    roles: dict[Column, str] = {}
    for option, names in options.items():
        for name in names:
            column = column_named(table, name, option)
            if roles.get(column, option) not in (option, "--use"):
                raise InputError(f"{roles[column]} and {option} both name {name!r}; drop one")
            roles[column] = option
    return roles


def _refuse_footer(table: Table) -> None:
    """Rows of totals at the foot of a sheet would stretch every rule."""
    if table.form == "typed":
        return
    first, footer = table.columns[0], list[str]()
    tail = table.take([first], np.arange(max(table.rows - _FOOTER_ROWS, 0), table.rows))
    for cell in tail.mapped(first, str.strip)[::-1]:
        times = (np.sum(some.mapped(first, str.strip) == cell) for some in table.batches([first]))
        if not _is_summary(f"{_TOTALS}|{_OTHER_SUMMARIES}", cell) or sum(times) > 1:
            break
        footer.insert(0, cell)
    if len(footer) > 1:
        raise InputError(
            f"{table.name}, from row {table.rows - len(footer) + 1:,}: {listed(footer)} start "
            "rows that sum up the others; delete those rows"
        )
    if footer and _is_summary(_TOTALS, footer[0]):
        raise InputError(
            f"{table.name}, row {table.rows:,}: {footer[0]!r} starts a row that sums up the "
            "others; delete that row"
        )


def _is_summary(summaries: str, cell: str) -> bool:
    return bool(re.fullmatch(f"({summaries})[.:]*", cell, re.IGNORECASE))


def _note_sample(table: Table, cells: Cells, label: Column | None, target: str | None) -> None:
    sentence = f"a sample of {len(cells.positions):,} of the {table.rows:,} rows was used."
    if label is not None:
        batches = table.batches([label])
        present = {text for some in batches for text in read_label_texts(table, some, label)}
        lost = sorted(present - {None, *read_label_texts(table, cells, label)})
        if lost and target is not None and label_among(lost, target) in lost:
            raise InputError(f"the sample holds no row of {target!r}; raise --sample")
        if lost:
            sentence += f" It holds no row of {listed(lost)}; raise --sample to learn every class."
    table.note("sample", sentence)


def _features(
    table: Table,
    cells: Cells,
    roles: dict[Column, str],
    for_checks: bool,
    times: NDArray[Any] | None,
) -> tuple[dict[str, NDArray[Any]], dict[str, str], dict[str, Tidying], dict[str, Role]]:
    asked: dict[str, Asked] = {"--use": "feature", "--category": "category", "--number": "number"}
    candidates = [c for c in cells.arrays if roles.get(c, "--use") in asked]
    repeated = [name for name, n in Counter(c.name for c in candidates).items() if name and n > 1]
    if repeated:
        raise InputError(f"{table.name} has several columns named {listed(repeated)}; rename them")
    typer = ColumnTyper(table, cells, {c: asked.get(roles.get(c, "")) for c in candidates}, times)
    # A model that is imitated may well have been given the month.
    found = typer.features(keep_date_parts="--predictions" in roles.values())
    arrays, left_out = {}, {}
    for position, column in enumerate(table.columns, 1):
        result = found.get(column)
        if isinstance(result, np.ndarray):
            arrays[column.name] = result
            if column.name != column.header:
                table.note(
                    "names",
                    f"names such as {column.header!r} were read as {column.name!r}, "
                    "which is how exported SQL spells them.",
                )
        elif roles.get(column) not in ("--label", "--predictions", "--id", "--time"):
            passed_over = "--ignore" if column in roles else "not in --use"
            left_out[column.name or f"column {position}"] = result.reason if result else passed_over
    if not arrays:
        reasons = "".join(f" {line}." for line in _left_out_lines(left_out))
        raise InputError(f"{table.name} has no column to learn from.{reasons} Name some with --use")
    spare: dict[str, Role] = {}
    for column, role in _list_spare_columns(found, roles).items() if for_checks else ():
        if (values := typer.read_for_checks(column, role)) is not None:
            arrays[column.name], spare[column.name] = values, role
    arrays = {name: arrays[name] for name in table.names if name in arrays}
    return arrays, left_out, typer.tidyings, spare


def _list_spare_columns(
    found: dict[Column, NDArray[Any] | LeftOutColumn], roles: dict[Column, str]
) -> dict[Column, Role]:
    """The columns that only checks can use. A date needs another, which may be the time."""
    left_out = {c: each for c, each in found.items() if isinstance(each, LeftOutColumn)}
    spare = {column: each.role for column, each in left_out.items() if each.role}
    times = [column for column, role in roles.items() if role == "--time"]
    if "date" in spare.values() and len(times) == 1 and times[0].holds != "numbers":
        spare[times[0]] = "date"
    counts = Counter(spare.values())
    return {column: role for column, role in spare.items() if role == "key" or counts[role] > 1}


def _labels(table: Table, cells: Cells, column: Column, option: str) -> NDArray[np.object_]:
    """Whole numbers or booleans if every label is one, and else text. None where there is none."""
    texts = read_label_texts(table, cells, column)
    distinct = {text for text in texts.tolist() if text and text.lower() not in MISSING_MARKS}
    if not distinct:
        raise InputError(f"the {option} column {column.name!r} is empty; name another")
    if column.holds != "text" or table.form != "typed":
        if all(text.lower() in BOOLEANS for text in distinct):
            return map_distinct(texts, lambda text: typed_like(True, text))
        if all(map(_WHOLE.fullmatch, distinct)):
            return map_distinct(texts, lambda text: typed_like(0, text))
    return learn_text_labels(table, column, texts)


def _target(labels: NDArray[Any], asked: str | None, column: Column, option: str) -> Value | None:
    classes: list[Value] = [label for label, _ in Counter(labels.tolist()).most_common()]
    if asked is None:
        _refuse_measurements(classes, len(labels), column, option)
        return None
    target = label_among(classes, asked.strip())
    if target not in classes:
        raise InputError(
            f"--target names {asked!r}, but column {column.name!r} holds {listed(classes)}"
        )
    return target


def _refuse_measurements(classes: list[Value], rows: int, column: Column, option: str) -> None:
    fractions = [c for c in classes if isinstance(c, str) and re.search("[.,]", c)]
    measured = 2 * sum(map(looks_like_number, fractions)) > len(classes)
    thin = rows < len(classes) * (10 if len(classes) > _MANY_CLASSES else 2)
    if len(classes) > FEW and (measured or thin):
        raise InputError(
            f"{option} {column.name!r} has {len(classes):,} different values in {rows:,} rows, so "
            f"it holds {'measurements' if measured else 'identifiers or measurements'}, not "
            "classes; name the column with each row's class"
        )


def _summary(columns: Columns, left_out: dict[str, str]) -> tuple[str, ...]:
    spare = list(columns.for_checks)
    left_out = {name: reason for name, reason in left_out.items() if name not in spare}
    columns = columns.select(name for name in columns.names if name not in spare)
    numbers = [name for name in columns.names if columns[name].dtype != object]
    categories = [
        f"{name} ({counted(len(set(columns[name].tolist()) - {None}), 'value')})"
        for name in columns.names
        if columns[name].dtype == object
    ]
    lines = [f"Numbers ({len(numbers):,}): {_joined(numbers)}"] if numbers else []
    if categories:
        lines.append(f"Categories ({len(categories):,}): {_joined(categories)}")
    if spare:
        lines.append(f"Dates and keys, which only checks may use: {_joined(spare)}")
    return (*lines, *_left_out_lines(left_out))


def _left_out_lines(left_out: dict[str, str]) -> list[str]:
    return [
        f"Left out ({reason}): {_joined([name for name in left_out if left_out[name] == reason])}"
        for reason in dict.fromkeys(left_out.values())
    ]


def _joined(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
