"""What reading and verification need of a database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any, ClassVar

from rulebox.export.hard_rows.rows import TrialRows
from rulebox.export.sql.column_check import NUMBER_KINDS, type_kind
from rulebox.export.sql.dialect import qualified, quoted, table_parts
from rulebox.export.sql.dialects import DIALECTS
from rulebox.rules import Feature, InputError

TRIAL_TABLE = "rulebox_trial"
ROW_COLUMN = "rulebox_row"

_CELLS_PER_BATCH = 2**18
_LONGEST_MESSAGE = 300

Batch = Sequence[Sequence[Any]]


class Engine(ABC):
    dialect: ClassVar[str]
    # Column types for numbers, and for each type of category.
    types: ClassVar[Mapping[str, str]]
    # How to read a number as the double that the engine compares, and how to read text.
    as_double: ClassVar[str] = "CAST({0} AS DOUBLE)"
    as_text: ClassVar[str] = "CAST({0} AS TEXT)"
    # A server is never written to: its trial rows travel inside each query, a part at a time.
    is_server: ClassVar[bool] = False

    title: str
    failure: type[Exception] | tuple[type[Exception], ...]

    @abstractmethod
    def holding(self, trial: TrialRows, names: Mapping[str, str]) -> AbstractContextManager[str]:
        """Offer the rows as `TRIAL_TABLE`, numbered in `ROW_COLUMN`. Gives a prefix for queries."""

    @abstractmethod
    def _cursor(self, sql: str) -> AbstractContextManager[Any]:
        """A cursor on the rows of one statement."""

    @abstractmethod
    def close(self) -> None: ...

    def column_types(self, table: Sequence[str]) -> dict[str, str]:
        """The declared type of each column of a table."""
        return {row[0]: row[1] for row in self.rows(f"DESCRIBE {self.table(table)}")}

    def declared_columns(self, table: str) -> dict[str, str]:
        """As `column_types`, for a name that the user gave and that must exist."""
        if declared := self.column_types(table_parts(table)):
            return declared
        raise InputError(f"{self.title} has no table {table!r}; check its name and its schema")

    def primary_key(self, table: Sequence[str]) -> list[str]:
        return []

    def view_definition(self, view: Sequence[str]) -> str | None:
        """The SQL that the database keeps for a view. None if that name is no view."""
        query = self._definition_query(view)
        found = self.rows(query) if query else ()
        return found[0][0] if found else None

    def _definition_query(self, view: Sequence[str]) -> str | None:
        return None

    def batches(self, sql: str) -> Iterator[Batch]:
        with self.reporting(), self._cursor(sql) as cursor:
            size = max(1, _CELLS_PER_BATCH // max(8, len(cursor.description or ())))
            while batch := cursor.fetchmany(size):
                yield batch

    def rows(self, sql: str) -> Batch:
        return [row for batch in self.batches(sql) for row in batch]

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except self.failure as error:
            raise EngineError(f"{self.title} says: {first_line(error)}") from None

    def column(self, name: str) -> str:
        return quoted(name, DIALECTS[self.dialect])

    def stored_value(self, name: str, declared: str) -> str:
        """SQL that gives a column's cells as the engine compares them.

        A driver would return a 32-bit 5.1 as 5.1. Dates, lists and the like are read as text.
        """
        dialect, column = DIALECTS[self.dialect], self.column(name)
        kind = type_kind(declared, dialect)
        is_integer = kind == "whole" and "int" in declared.lower()
        if is_integer or kind == "boolean" or dialect.any_column_holds_text:
            return column
        return (self.as_double if kind in NUMBER_KINDS else self.as_text).format(column)

    def table(self, parts: Sequence[str]) -> str:
        return qualified(parts, DIALECTS[self.dialect])

    def type_of(self, feature: Feature) -> str:
        return self.types["text" if feature.is_date else feature.category_type or "float"]

    def definitions(self, trial: TrialRows, names: Mapping[str, str]) -> list[str]:
        own = [f"{self.column(names[f.name])} {self.type_of(f)}" for f in trial.features]
        return [f"{ROW_COLUMN} {self.types['integer']}", *own]


class EngineError(InputError):
    """A database refused a statement."""


def first_line(error: Exception) -> str:
    """An engine goes on to quote the statement, which can be megabytes long."""
    match error.args:
        case int(), str(text):  # PyMySQL puts a code first.
            pass
        case _:
            text = str(error)
    return text.strip().split("\n")[0][:_LONGEST_MESSAGE]


def numbered(trial: TrialRows) -> Iterator[tuple[Any, ...]]:
    return zip(range(len(trial)), *map(trial.cells, trial.features), strict=True)


def driver(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"this needs {module.partition('.')[0]}; install rulebox with its extra, as in "
            f"pip install '.[{extra}]'"
        ) from None
