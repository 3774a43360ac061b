"""The one in-memory table, and how callers' arrays and data frames become one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulebox.rules.checks import date_text
from rulebox.rules.errors import InputError, listed
from rulebox.rules.features import CATEGORY_TYPES, TRUTHS, Feature, Tidying
from rulebox.rules.limits import MAX_WHOLE_CATEGORY
from rulebox.rules.provenance import MISSING_MARKS
from rulebox.rules.ruleset import RuleSet

_T = TypeVar("_T")

# A date is held in seconds. A stamp is a time that its table writes as a number, such as 20240131.
# A key is a name or a code that has too many values for a category.
Role: TypeAlias = Literal["date", "stamp", "key"]

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class Columns:
    """Rows held by column. Whatever takes ``X`` also takes one of these.

    A number column is float64, with NaN where missing. A category column has dtype object and
    holds plain Python values of one type, with None where missing. ``index`` is the caller's
    pandas index, if there was one. ``matrix`` holds the same rows when they came as one numeric
    array, so that wide tables need not be put together again. ``is_tidied`` marks values that a
    reader has made of their cells, which the rules' tidying leaves as they are. Among rows to
    learn from, the columns ``for_checks`` are no measurements, and only checks may use them.
    """

    arrays: Mapping[str, NDArray[Any]]
    rows: int
    index: Any = None
    matrix: NDArray[np.float64] | None = None
    is_tidied: bool = False
    for_checks: Mapping[str, Role] = field(default_factory=dict)

    @classmethod
    def from_matrix(
        cls, matrix: NDArray[np.float64], names: Sequence[str], index: Any = None
    ) -> "Columns":
        return cls(dict(zip(names, matrix.T, strict=True)), len(matrix), index, matrix)

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[name]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.arrays)

    def features(self) -> tuple[Feature, ...]:
        pairs = self.arrays.items()
        return tuple(_feature(name, array, self.for_checks.get(name)) for name, array in pairs)

    def take(self, rows: NDArray[Any] | slice) -> "Columns":
        """The rows picked by a mask, by positions or by a slice."""
        index = None if self.index is None else self.index[rows]
        if self.matrix is not None:
            return Columns.from_matrix(self.matrix[rows], self.names, index)
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        count = len(np.broadcast_to(0, self.rows)[rows])
        return Columns(arrays, count, index, is_tidied=self.is_tidied, for_checks=self.for_checks)

    def row(self, at: int) -> dict[str, Any]:
        """One row's Python values, by name."""
        return {name: array.item(at) for name, array in self.arrays.items()}

    def select(self, names: Iterable[str]) -> "Columns":
        names = tuple(names)
        if names == self.names:
            return self
        arrays = {name: self.arrays[name] for name in names}
        roles = {name: role for name, role in self.for_checks.items() if name in arrays}
        return Columns(arrays, self.rows, self.index, is_tidied=self.is_tidied, for_checks=roles)

    def numbers(self) -> NDArray[np.float64]:
        """A rows by columns matrix, for a table of number columns. Do not write to it."""
        if self.matrix is not None:
            return self.matrix
        stacked = np.array(list(self.arrays.values()), dtype=np.float64)
        return stacked.reshape(len(self.arrays), self.rows).T


def is_missing(column: NDArray[Any]) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = (
        np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
    )
    return missing


def _feature(name: str, column: NDArray[Any], role: Role | None) -> Feature:
    if column.dtype != object:
        return Feature(name, "number", tidying=Tidying(date=True) if role == "date" else None)
    first = next((value for value in column if value is not None), "")
    return Feature(name, "category", CATEGORY_TYPES[type(first)])


class _ColumnTypeError(InputError, TypeError):
    """scikit-learn's convention is a TypeError for values that no model can use."""


def columns_for(rules: RuleSet, X: Any, features: Sequence[Feature] | None = None) -> Columns:
    """The columns of ``X`` that the rules use, or that ``features`` need, tidied and typed.

    The rules' windows are among them, so that any rows taken from these keep their answers.
    """
    wanted = rules.used_features if features is None else rules.columns_behind(features)
    if not rules.windows:
        return typed_columns(rules, X, wanted)
    real = {f.name: f for f in (*wanted, *rules.input_features) if f.window is None}
    if isinstance(X, Columns) and X.arrays.keys() >= rules.windows.keys():
        windows = [feature for feature in rules.used_features if feature.window]
        return typed_columns(rules, X, [*real.values(), *windows])
    columns = typed_columns(rules, X, [*real.values()])
    complete: Columns = rules._evaluator.add_windows(columns, given_times(rules, X))
    return complete


def given_times(rules: RuleSet, X: Any) -> list[NDArray[Any]]:
    """The rules' time columns, as arrays that sort in time order.

    There are none if ``X`` lacks them or holds other text than ISO's. Its own order then stands.
    """
    held = X.arrays if isinstance(X, Columns) else getattr(X, "columns", X)
    is_named = held is not X or isinstance(X, Mapping)
    if not (rules.time and is_named and set(rules.time) <= set(held)):
        return []
    try:
        return [_sortable(X, name, rules.time_gaps) for name in rules.time]
    except (ValueError, TypeError):
        return []


def _sortable(X: Any, name: str, gaps: Sequence[str]) -> NDArray[Any]:
    if hasattr(X, "columns"):
        import narwhals as nw

        series = nw.from_native(X, eager_only=True).get_column(name)
        if series.dtype == nw.Datetime:
            return np.asarray(series.dt.timestamp("us").cast(nw.Float64).to_numpy())
    if (column := _given(X, None, {name})[name]).dtype != object:
        codes = Tidying(tuple(gaps)).codes if column.dtype.kind in "iuf" else ()
        return np.where(np.isin(column, codes), np.nan, column) if codes else column
    cells = [None if str(cell).strip().lower() in gaps else cell for cell in plain_values(column)]
    moments = {cell: _moment(cell) for cell in set(cells) - {None}}
    ranks = {moment: rank for rank, moment in enumerate(sorted(set(moments.values())))}
    return np.array(
        [np.nan if cell is None else ranks[moments[cell]] for cell in cells], np.float64
    )


def _is_mark(cell: object) -> bool:
    """Whether a cell is a text that stands for no number or time, such as NA."""
    return isinstance(cell, str) and cell.strip().lower() in ("", *MISSING_MARKS)


def _moment(cell: Any) -> Any:
    """ISO text as the time or the time of day that it spells, since a zone can upset its order."""
    if not isinstance(cell, str):
        return cell
    return (time if cell[2:3] == ":" else datetime).fromisoformat(cell)


def typed_columns(rules: RuleSet, X: Any, wanted: Sequence[Feature]) -> Columns:
    """As `columns_for`, for just these columns, and with no window made."""
    names = [feature.name for feature in wanted]
    given = _given(X, [feature.name for feature in rules.column_features], set(names))
    if may_have_lost_spaces(rules) and not given.arrays.keys() >= set(names):
        given = _given(X, rules.names, None)
        spaced = spaced_names(rules, given.names)
        arrays = {**given.arrays, **{name: given[spelt] for name, spelt in spaced.items()}}
        given = Columns(arrays, given.rows, given.index, is_tidied=given.is_tidied)
    absent = [name for name in names if name not in given.arrays]
    if absent:
        raise InputError(f"the rules need {listed(absent)}, which the data has no column for")
    tidyings = {} if given.is_tidied else rules.tidyings
    if given.matrix is not None and not tidyings and all(f.kind == "number" for f in wanted):
        return given.select(names)
    arrays = {f.name: _tidied(f, tidyings.get(f.name), given[f.name]) for f in wanted}
    return Columns(arrays, given.rows, given.index, is_tidied=given.is_tidied)


def may_have_lost_spaces(rules: RuleSet) -> bool:
    """LightGBM stores a space in a column's name as an underscore."""
    is_lightgbm = rules.provenance.method in ("LightGBM", "LGBMClassifier", "LGBMRegressor")
    return is_lightgbm and any("_" in name for name in rules.names)


def spaced_names(rules: RuleSet, given: Sequence[str]) -> dict[str, str]:
    """For each of the rules' names that has lost its spaces, the one given name that has them."""
    if not may_have_lost_spaces(rules):
        return {}
    stored = [str(name).replace(" ", "_") for name in given]
    counts, wanted = Counter(stored), set(rules.names)
    return {
        name: spelt
        for name, spelt in zip(stored, given, strict=True)
        if name != spelt and name in wanted and counts[name] == 1
    }


def infer_columns(X: Any, *, dates: bool = False) -> Columns:
    """Every column of ``X``. Text, booleans and categorical columns become categories.

    With ``dates``, dates and timestamps are columns for checks, and so is ISO text beside another.
    """
    if isinstance(X, Columns):
        return X
    given = _given(X, None, None)
    if given.matrix is not None:
        return given
    declared = _declared_categories(X)
    arrays, seconds = {}, _find_dates(given, declared) if dates else {}
    for position, (name, column) in enumerate(given.arrays.items()):
        if name in seconds:
            arrays[name] = seconds[name]
        else:
            arrays[name] = _as_kind(_infer_feature(name, column, position in declared), column)
    return Columns(arrays, given.rows, given.index, for_checks=dict.fromkeys(seconds, "date"))


def _find_dates(given: Columns, declared: set[int]) -> dict[str, NDArray[np.float64]]:
    found, typed = {}, set()
    for position, (name, column) in enumerate(given.arrays.items()):
        cells = column if column.dtype.kind in "OM" and position not in declared else ()
        first = next((cell for cell in cells if not is_missing_value(cell)), None)
        if isinstance(first, date | np.datetime64):
            typed.add(name)
        if name in typed or (isinstance(first, str) and ISO_DATE.fullmatch(first)):
            with suppress(InputError):
                found[name] = date_seconds(name, column)
    return found if len(found) > 1 or typed else {}


def date_seconds(name: str, column: NDArray[Any], gaps: Iterable[str] = ()) -> NDArray[np.float64]:
    """Whole seconds since 1970. A time without a zone counts as UTC, and a number as seconds."""
    if column.dtype.kind == "M":
        return np.where(np.isnat(column), np.nan, column.astype("M8[s]").astype(np.int64))
    if column.dtype != object:
        return column.astype(np.float64, copy=False)
    gaps = {"", *MISSING_MARKS, *map(str.lower, gaps)}

    def seconds(cell: Any) -> float:
        if cell is None or (isinstance(cell, str) and cell.strip().lower() in gaps):
            return np.nan
        if isinstance(cell, int | float):
            return cell
        try:
            moment = (
                cell if isinstance(cell, datetime) else datetime.fromisoformat(str(cell).strip())
            )
        except ValueError:
            raise InputError(
                f"column {name!r} must hold dates, or text such as 2024-03-14 15:30, not {cell!r}"
            ) from None
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)

    return np.fromiter(map(seconds, plain_values(column)), dtype=np.float64, count=len(column))


def with_date_texts(rules: RuleSet, columns: Columns) -> Columns:
    """The columns as a person reads them, with each date as ISO text."""
    texts = {
        feature.name: object_array(map(date_text, columns[feature.name].tolist()))
        for feature in rules.used_features
        if feature.is_date
    }
    return Columns({**columns.arrays, **texts}, columns.rows) if texts else columns


def default_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def _given(X: Any, by_position: Sequence[str] | None, wanted: set[str] | None) -> Columns:
    """The caller's columns by name, with their values as they came."""
    if isinstance(X, Columns):
        return X
    if hasattr(X, "toarray"):
        raise InputError("sparse data is not supported; pass X.toarray()")
    if isinstance(X, Mapping):
        arrays = {name: _array(v) for name, v in X.items() if wanted is None or name in wanted}
        shapes = {array.shape for array in arrays.values()} or {(len(v),) for v in X.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise InputError("a mapping must give each column a list of values, all of one length")
        return Columns(arrays, shape[0])
    if hasattr(type(X), "collect"):
        raise InputError("a lazy frame holds no rows yet; pass X.collect()")
    if hasattr(X, "columns"):
        return _from_frame(X, by_position, wanted)
    array = _array(X)
    if array.ndim != 2:
        raise InputError(
            f"expected a table of rows and columns, not an array of shape {array.shape}. "
            "Reshape your data: one row is [[a, b, c]]"
        )
    names = _positional_names(array.shape[1], by_position)
    if array.dtype.kind in "iuf":
        return Columns.from_matrix(array.astype(np.float64, copy=False), names)
    return Columns(dict(zip(names, array.T, strict=True)), len(array))


def unmasked(values: Any) -> Any:
    """A masked array with its masked values missing, and anything else as it is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    missing = np.array(np.nan if values.dtype.kind in "iuf" else None)
    return np.where(values.mask, missing, values.data)


def _array(values: Any) -> NDArray[Any]:
    values = unmasked(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("every row must have the same number of values") from None
    # numpy would turn the numbers in a list of mixed rows into text.
    return np.asarray(values, dtype=object) if array.dtype.kind in "UT" else array


def _positional_names(count: int, names: Sequence[str] | None) -> Sequence[str]:
    if names is not None and len(names) != count:
        raise InputError(
            f"the data has {count} unnamed columns, but the rules have {len(names)} features: "
            f"{listed(names)}"
        )
    return default_names(count) if names is None else names


def _from_frame(X: Any, by_position: Sequence[str] | None, wanted: set[str] | None) -> Columns:
    import narwhals as nw

    repeated = [name for name, count in Counter(map(str, X.columns)).items() if count > 1]
    if repeated:
        raise InputError(f"column names must be distinct, but these repeat: {listed(repeated)}")
    frame = nw.from_native(X, eager_only=True)
    named = any(isinstance(name, str) for name in frame.columns)
    names = map(str, frame.columns) if named else _positional_names(frame.shape[1], by_position)
    arrays = {}
    for name, key in zip(names, frame.columns, strict=True):
        if wanted is not None and name not in wanted:
            continue
        series = frame.get_column(key)
        if series.dtype.is_integer() or series.dtype.is_float():
            arrays[name] = series.cast(nw.Float64).to_numpy()
        else:
            arrays[name] = object_array(series.to_list())
            arrays[name][series.is_null().to_numpy()] = None
    return Columns(arrays, len(frame), nw.maybe_get_index(frame))


def _declared_categories(X: Any) -> set[int]:
    if not hasattr(X, "columns"):
        return set()
    import narwhals as nw

    dtypes = nw.from_native(X, eager_only=True).schema.values()
    return {at for at, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)}


def plain_values(column: NDArray[Any]) -> list[Any]:
    """Python values, with None for everything that counts as missing."""
    values = (v.item() if isinstance(v, np.generic) else v for v in column.tolist())
    return [None if is_missing_value(value) else value for value in values]


def is_missing_value(value: object) -> bool:
    """Whether a Python value stands for none: None, NaN, empty text, or pandas' NA or NaT."""
    if isinstance(value, str):
        return not value
    if isinstance(value, float | Decimal):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _infer_feature(name: str, column: NDArray[Any], declared: bool) -> Feature:
    if column.dtype.kind in "iuf":
        return Feature(name, "number")
    types = set(map(type, plain_values(column))) - {type(None)}
    if types <= {int, float, Decimal}:
        category_type = CATEGORY_TYPES[int if types == {int} else float]
        return Feature(name, "category", category_type) if declared else Feature(name, "number")
    if len(types) == 1 and (only := next(iter(types))) in CATEGORY_TYPES:
        return Feature(name, "category", CATEGORY_TYPES[only])
    raise _ColumnTypeError(
        f"column {name!r} holds {' and '.join(sorted(t.__name__ for t in types))} values, but a "
        "column of this argument must be all strings, all numbers or all booleans; convert it or "
        "leave it out"
    )


def _tidied(feature: Feature, tidying: Tidying | None, column: NDArray[Any]) -> NDArray[Any]:
    """A column's cells as values of the feature."""
    if tidying is None:
        return _as_kind(feature, column)
    if tidying.date:
        return date_seconds(feature.name, column, tidying.missing)
    if feature.category_type == "text":
        cells = _as_kind(feature, column).tolist()
        values = {cell: cell and tidying.category(cell) for cell in set(cells)}
        return object_array(map(values.__getitem__, cells))
    if column.dtype == object:
        column = object_array(_tidied_number(tidying, cell) for cell in column.tolist())
    column = _as_kind(feature, column)
    is_code = np.isin(column.astype(np.float64, copy=False), tidying.codes)
    return np.where(is_code, np.array(None if column.dtype == object else np.nan), column)


def _tidied_number(tidying: Tidying, cell: object) -> object:
    """A cell of a column of numbers or booleans: its listed meaning, or itself without a unit."""
    if not isinstance(cell, str):
        return cell
    return tidying.meanings.get(cell.strip(), cell.replace(tidying.unit or "", ""))


def _as_kind(feature: Feature, column: NDArray[Any]) -> NDArray[Any]:
    if feature.kind == "number" and column.dtype.kind in "biuf":
        return column.astype(np.float64, copy=False)
    if feature.kind == "number":
        return np.array(
            [_number(feature, value) for value in plain_values(column)], dtype=np.float64
        )
    values = column.tolist()
    expected = {kind for kind, name in CATEGORY_TYPES.items() if name == feature.category_type}
    already_plain = set(map(type, values)) <= expected - {float} | {type(None)} and "" not in values
    if not already_plain:
        values = [None if v is None else _category(feature, v) for v in plain_values(column)]
    return object_array(values)


def _number(feature: Feature, value: Any) -> float:
    if _is_mark(value):
        return np.nan
    try:
        return np.nan if value is None else float(value)
    except OverflowError:
        return np.inf if value > 0 else -np.inf
    except (TypeError, ValueError):
        raise InputError(f"column {feature.name!r} must hold numbers, not {value!r}") from None


def _category(feature: Feature, value: object) -> object:
    """The value in the feature's own type, where that type holds it exactly."""
    if feature.category_type == "text" and isinstance(value, str):
        return value
    if feature.category_type == "boolean" and isinstance(value, str):
        value = TRUTHS.get(value.strip().lower(), value)
    if feature.category_type != "text" and isinstance(value, str | int | float | Decimal):
        number = _number(feature, value)
        if np.isnan(number):
            return None
        if feature.category_type == "boolean" and number in (0, 1):
            return bool(number)
        whole = number.is_integer() and abs(number) < MAX_WHOLE_CATEGORY
        return int(number) if feature.category_type == "integer" and whole else number
    raise InputError(
        f"column {feature.name!r} must hold {feature.category_type} categories, not {value!r}; "
        "categories compare exactly, so convert the column first"
    )


def object_array(values: Iterable[object]) -> NDArray[np.object_]:
    """A flat array of Python objects, even if they are tuples."""
    return np.fromiter(values, dtype=object)


def nan_as_none(array: NDArray[Any]) -> NDArray[np.object_]:
    """An array's values as Python objects, with None for NaN."""
    if array.dtype == object:
        return array
    values = array.astype(object)
    values[np.isnan(array)] = None
    return values


def group_positions(keys: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each distinct whole number among the keys, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(map(int, distinct), np.split(order, starts)[1:], strict=True)


def records_by_row(
    make: Callable[..., _T], fields: Sequence[NDArray[Any]], chosen: NDArray[np.bool_]
) -> list[tuple[_T, ...]]:
    """Records from flat fields, grouped so that each row has one for each of its chosen cells."""
    records = map(make, *(field.ravel().tolist() for field in fields))
    return [tuple(islice(records, count)) for count in chosen.sum(axis=1).tolist()]
