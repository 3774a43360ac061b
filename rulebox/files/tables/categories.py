"""Read columns as categories and as labels. Text keeps its spelling."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.engine.columns import object_array
from rulebox.files.tables.notation import BOOLEANS, Notation, escape_formula
from rulebox.files.tables.table import Cells, Column, Table
from rulebox.measure.answers import find_label
from rulebox.rules import (
    MISSING_MARKS,
    Categories,
    Feature,
    InputError,
    RuleSet,
    Tidying,
    Value,
    listed,
)

# A spelling that occurs this often is how the table is written, and no slip.
_HABIT = 5
_TIDY = "rulebox edit MODEL DATA --tidy -o NEW"
_MISSING_TO_PANDAS = {"#N/A", "<NA>", "N/A", "n/a", "NA", "NULL", "null", "NaN", "nan", "None"}


def map_distinct(
    cells: NDArray[np.object_], convert: Callable[[Any], object]
) -> NDArray[np.object_]:
    """Convert each distinct cell once, in order of first appearance. None stays None."""
    values = cells.tolist()
    results = {cell: None if cell is None else convert(cell) for cell in dict.fromkeys(values)}
    return object_array(map(results.__getitem__, values))


def read_texts(table: Table, cells: Cells, column: Column) -> NDArray[np.object_]:
    """Cells without spaces round them, and None for the empty and for those named as missing."""
    missing = {"", *table.missing_texts(column)}
    return cells.mapped(column, lambda cell: None if cell.strip() in missing else cell.strip())


def read_label_texts(table: Table, cells: Cells, column: Column) -> NDArray[np.object_]:
    """As `read_texts`, except that no code applies."""
    table.refuse_codes(column)
    texts = cells.mapped(column, lambda cell: cell.strip() or None)
    for code in table.told_missing(None):
        if code in texts.tolist():
            table.note(
                ("label", code),
                f"--missing does not apply to the labels, so {code!r} in column {column.name!r} "
                "is not taken for a gap. Empty the cells that hold no label.",
            )
    return texts


def learn_categories(
    table: Table, cells: Cells, column: Column, known: Collection[str] = ()
) -> tuple[NDArray[np.object_], Tidying]:
    """Text categories, and the tidying that makes them of the cells.

    Cells are one category if they differ only in the spaces round them, or in how an accent is
    encoded. It is spelt as a ``known`` one is, or else as the first such cell.
    """
    given = table.tidying(column).joined(Tidying(missing=tuple(table.told_missing(column))))
    spelt = {_composed(text): text for text in known}
    meanings: dict[str, str | None] = {}
    for cell in filter(None, cells.text(column).unique().to_pylist()):
        if given.category(cell) in known:
            meanings[cell] = given.category(cell)
        elif text := given.category(cell.strip()):
            meanings[cell] = spelt.setdefault(_composed(text), text)
        else:
            meanings[cell] = None
    untidy = {cell: value for cell, value in meanings.items() if given.category(cell) != value}
    # Rules that know a category with spaces round it can only list each spelling.
    trim = any(map(_is_padded, untidy)) and not any(map(_is_padded, known))
    if trim or given.trim:
        untidy = {cell.strip(" "): value for cell, value in untidy.items()}
    needed = Tidying(
        missing=tuple(cell for cell, value in untidy.items() if cell and value is None),
        trim=trim,
        spellings=tuple((cell, value) for cell, value in untidy.items() if value and value != cell),
    )
    _note_doubtful_categories(table, column, filter(None, meanings.values()), known)
    return cells.mapped(column, meanings.get), given.joined(needed)


def _is_padded(text: str) -> bool:
    return text != text.strip(" ")


def read_categories(
    table: Table, cells: Cells, column: Column, known: Collection[str]
) -> NDArray[np.object_]:
    """Text categories, as the rules and their exports read the cells."""
    if column.holds == "booleans" and not set(known) <= BOOLEANS.keys():
        raise InputError(
            f"{table.name}: column {column.name!r} holds booleans, but the rules compare it with "
            f"the texts {listed(known)}; store it as text"
        )
    tidying, told = table.tidying(column), table.told_missing(column)

    def category(cell: str) -> str | None:
        own = value = tidying.category(cell)
        if table.is_padded and value not in known:
            value = tidying.category(cell.strip())
        if value is not None and value.strip() in told:
            value = None
        if value != own:
            note_not_in_rules(table, column, cell, "missing" if value is None else repr(value))
        return value

    values = cells.mapped(column, category)
    _note_doubtful_categories(table, column, filter(None, dict.fromkeys(values.tolist())), known)
    return values


def refuse_other_spellings(
    table: Table, column: Column, values: NDArray[np.object_], known: Collection[str]
) -> None:
    """Stop at a table that always pads a category, or encodes its accents in another way.

    The rules would take all those rows for an unseen category.
    """
    counts = Counter(filter(None, values.tolist()))
    present = {_composed(text) for text in counts if text in known}
    absent = {_composed(text): text for text in known if _composed(text) not in present}
    for value, count in counts.items():
        if count >= _HABIT and (twin := absent.get(_composed(value))):
            raise InputError(
                f"{table.name}: column {column.name!r} has {value!a} where the rules, and so their "
                f"exports, expect {twin!a}. To make them one: {_TIDY}. To take it for another "
                "category, pass --as-is"
            )


def note_not_in_rules(table: Table, column: Column, cell: str, reading: str) -> None:
    """Say that this file's cells were read in a way that the rules themselves do not know."""
    table.note(
        ("not in rules", reading == "missing"),
        f"cells such as {cell!r} in column {column.name!r} were read as {reading}. Exported SQL "
        f"needs them stored that way, unless the rules learn it: {_TIDY}",
    )


def _note_doubtful_categories(
    table: Table, column: Column, values: Iterable[str], known: Collection[str]
) -> None:
    """Point out a category that resembles another, or a missing value."""
    alike = {_likeness(text): text for text in known}
    for value in values:
        if value in known:
            continue
        twin = alike.get(_likeness(value), value)
        if not known:
            alike[_likeness(value)] = twin
        if twin != value or value.isspace():
            _note_twins(table, column, value, "" if value.isspace() else twin)
        elif value.lower() in MISSING_MARKS - {"none"}:
            table.note(
                "missing marks",
                f"{value!r} in column {column.name!r} was kept as a category; "
                f"pass {missing_option(column, value)} if it means no value.",
            )


def missing_option(column: Column, text: str) -> str:
    return f"--missing {shlex.quote(f'{column.name}={text}')}"


def refuse_doubtful_marks(
    table: Table,
    rules: RuleSet,
    feature: Feature,
    values: NDArray[Any],
    known: Collection[str],
) -> None:
    """A model that rulebox did not train may have had these cells as missing, or as they are."""
    is_counted = feature.reference is not None and rules.provenance.rows is not None
    if is_counted or table.form == "typed" or table.options.missing:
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


def _note_twins(table: Table, column: Column, value: str, twin: str) -> None:
    can_be_tidied = _composed(value) == _composed(twin)
    # Two encodings of one accent look the same unless they are spelt out.
    show = ascii if can_be_tidied and value.strip() != twin.strip() else repr
    table.note(
        ("twins", column),
        f"{show(value)} in column {column.name!r} is not the same category as {show(twin)}: "
        "categories compare exactly, here and in every export."
        + (f" To make them one: {_TIDY}" if can_be_tidied else ""),
    )


def _likeness(text: str) -> object:
    """Equal for two spellings that a spreadsheet or a typist turns into one another."""
    number = Notation().number(text)
    plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
    return "".join(plain.split()) if number is None or number != number else number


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
            _note_twins(table, column, label, twin)
        return label

    return map_distinct(read_label_texts(table, cells, column), label_of)


def learn_text_labels(
    table: Table, column: Column, texts: NDArray[np.object_]
) -> NDArray[np.object_]:
    """Labels that differ only in how an accent is encoded are one, spelt as the first is."""
    spelt: dict[str, str] = {}
    alike: dict[object, str] = {}

    def label_of(text: str) -> str:
        label = spelt.setdefault(_composed(text), text)
        if (twin := alike.setdefault(_likeness(label), label)) != label:
            _note_twins(table, column, label, twin)
        return label

    return map_distinct(texts, label_of)


def label_among(labels: Sequence[Value], text: str) -> Value | None:
    """The label that the text names, as 1 names '1.0' but not '001', or else the text, typed."""
    typed = typed_like(labels[0], text)
    label = None if typed is None else find_label(typed, labels)
    return typed if label is None else label
