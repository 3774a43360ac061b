"""Read columns as categories and as labels. Text keeps its spelling."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.files.tables.notation import BOOLEANS, Notation, escape_formula
from rulebox.files.tables.numbers import quoted
from rulebox.files.tables.table import Cells, Column, Table
from rulebox.measure.answers import find_label
from rulebox.rules import MISSING_MARKS, Categories, Feature, InputError, RuleSet, Value, listed

_MISSING_TO_PANDAS = {"#N/A", "<NA>", "N/A", "n/a", "NA", "NULL", "null", "NaN", "nan", "None"}


def map_distinct(
    cells: NDArray[np.object_], convert: Callable[[Any], object]
) -> NDArray[np.object_]:
    """Convert each distinct cell once, in order of first appearance. None stays None."""
    values = cells.tolist()
    results = {cell: None if cell is None else convert(cell) for cell in dict.fromkeys(values)}
    return np.fromiter(map(results.__getitem__, values), dtype=object, count=len(values))


def read_texts(table: Table, cells: Cells, column: Column) -> NDArray[np.object_]:
    """Cells without spaces round them, and None for the empty and for those named as missing."""
    missing = {"", *(text.strip() for text in table.options.missing or ())}
    return cells.mapped(column, lambda cell: None if cell.strip() in missing else cell.strip())


def read_categories(
    table: Table, cells: Cells, column: Column, known: Collection[str] | None = None
) -> NDArray[np.object_]:
    """Text categories. A cell that is a ``known`` one but for spaces round it is that one."""
    missing = {text.strip() for text in table.options.missing or ()}
    spelt = {_composed(text): text for text in known or ()}
    alike = {_likeness(text): text for text in known or ()}

    def category(cell: str) -> str | None:
        text = cell.strip()
        value = cell if cell in (known or ()) else spelt.setdefault(_composed(text), text) or None
        value = None if text in missing else value
        if value != (cell or None):
            # Two encodings of one accent look the same unless they are spelt out.
            show = repr if (value or text).strip() == text else ascii
            table.note(
                ("spelling", value is None),
                f"cells such as {show(cell)} in column {column.name!r} were read as "
                f"{'missing' if value is None else show(value)}. Exported SQL compares text "
                "exactly, so tidy them in the database too.",
            )
        if value is not None and value not in (known or ()):
            twin = alike.get(_likeness(value), value)
            _note_doubts(table, column, value, twin)
            if known is None:
                alike[_likeness(value)] = twin
        return value

    return cells.mapped(column, category)


def refuse_doubtful_marks(
    table: Table,
    rules: RuleSet,
    feature: Feature,
    values: NDArray[Any],
    known: Collection[str],
) -> None:
    """A model that rulebox did not train may have had these cells as missing, or as they are."""
    if feature.reference is not None or table.form == "typed" or table.options.missing:
        return
    marks = sorted(_MISSING_TO_PANDAS.intersection(values.tolist()).difference(known))
    if marks and _tells_missing_from_unseen(rules, feature.name):
        raise InputError(
            f"{table.name}: column {feature.name!r} holds {listed(marks)}, which pandas reads as "
            "missing, and the model answers differently for missing values. If it was trained so, "
            f"pass {' '.join(f'--missing {mark!r}' for mark in marks)}; if not, pass --missing ''"
        )


def _tells_missing_from_unseen(rules: RuleSet, name: str) -> bool:
    conditions = (c for c in rules.conditions if c.feature == name)
    return any(not isinstance(c, Categories) or c.or_missing != c.excluded for c in conditions)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _note_doubts(table: Table, column: Column, value: str, twin: str) -> None:
    if twin != value:
        table.note(
            ("twins", column),
            f"{quoted(value)} in column {column.name!r} is not the same category as "
            f"{quoted(twin)}: categories compare exactly.",
        )
    elif value.lower() in MISSING_MARKS - {"none"}:
        table.note(
            "missing marks",
            f"{value!r} in column {column.name!r} was kept as a category; "
            f"pass --missing {value!r} if it means no value.",
        )


def _likeness(text: str) -> object:
    """Equal for two spellings that a spreadsheet or a typist turns into one another."""
    number = Notation().number(text)
    plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
    return "".join(plain.split()) if number is None or number != number else number


def known_categories(rules: RuleSet, features: Iterable[Feature]) -> dict[str, dict[str, None]]:
    """The text categories that the rules name or were trained on, in a fixed order."""
    known = {
        feature.name: dict.fromkeys(
            str(value) for value, _ in (feature.reference.counts if feature.reference else ())
        )
        for feature in features
        if feature.category_type == "text"
    }
    for condition in rules.conditions:
        if isinstance(condition, Categories) and condition.feature in known:
            known[condition.feature].update(dict.fromkeys(map(str, condition.values)))
    return known


def typed_like(example: Value, text: str) -> Value | None:
    """The text as a value of the example's type, None if it is missing, and else as it is."""
    if isinstance(example, str):
        return text
    number = BOOLEANS.get(text.lower(), Notation().number(text.replace(",", ".")))
    if number is None:
        return text
    if number != number:
        return None
    if isinstance(example, bool) and number in (0, 1):
        return bool(number)
    if isinstance(example, float) or not float(number).is_integer():
        return float(number)
    return int(text) if re.fullmatch("-?[0-9]+", text) else int(number)


def read_labels(table: Table, cells: Cells, column: Column, rules: RuleSet) -> NDArray[np.object_]:
    """Labels as the rules spell and type them, wherever they can be."""
    own = [*rules.labels, rules.rejected_label]
    names = [label for label in own if isinstance(label, str)]
    spellings = (_composed, lambda name: escape_formula(name).strip(), str.strip)
    spelt = {spell(name): name for spell in spellings for name in names}
    alike = {_likeness(name): name for name in names}

    def label_of(text: str) -> Value | None:
        label = spelt.get(text) or spelt.get(_composed(text)) or label_among(own, text)
        # A misspelt label would count as a fault or as a new class.
        if isinstance(label, str) and label not in own and (twin := alike.get(_likeness(label))):
            _note_doubts(table, column, label, twin)
        return label

    return map_distinct(read_texts(table, cells, column), label_of)


def label_among(labels: Sequence[Value], text: str) -> Value | None:
    """The label that the text names, as 1 names '1.0' but not '001', or else the text, typed."""
    typed = typed_like(labels[0], text)
    label = None if typed is None else find_label(typed, labels)
    return typed if label is None else label
