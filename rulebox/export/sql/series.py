"""The SQL that makes windows before the rules, and the alarm after them.

The table's other columns are unknown, so windows are made apart, and joined on by series and time.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from rulebox.engine.windows import window_input
from rulebox.export.sql.cells import has_time, time_key
from rulebox.export.sql.dialect import Dialect, check_clashes
from rulebox.export.sql.printer import Printer, window_references
from rulebox.export.sql.syntax import block, listing
from rulebox.rules import InputError, RuleSet, Window

# SQLite takes two working columns for each earlier value, and MySQL joins 61 tables at most.
_LAGS_PER_JOIN, _MOST_JOINS = 450, 40


class SeriesQuery:
    """The joins that bring each row its windows, and the query that adds its alarm."""

    def __init__(
        self, rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], time: Sequence[str]
    ) -> None:
        self._rules, self._dialect, self._columns = rules, dialect, columns
        own = {name: f"source.{column}" for name, column in columns.items()}
        self._printer = Printer(rules, dialect, own, [])
        self._series = self._printer.series_keys()
        self._times = [time_key(own[name], dialect) for name in time]
        self._has_time = " AND ".join(has_time(rules, own[name], dialect) for name in time)

    def window_joins(self, source: str) -> tuple[list[str], list[str]]:
        """The joins, and the names of the columns that they add."""
        depths: dict[str, int] = {}
        for window in self._rules.windows.values():
            depths[window.of] = max(window.rows, depths.get(window.of, 0))
        size = _LAGS_PER_JOIN // max(depths.values(), default=1)
        groups = [[*depths][at : at + size] for at in range(0, len(depths), size)]
        if len(groups) > _MOST_JOINS:
            raise InputError(
                f"the windows read {sum(depths.values()):,} values for each row, which is too many "
                "for SQL; use a shorter window or fewer columns"
            )
        joins, working = [], [*window_references(self._rules).values()]
        for number, group in enumerate(groups, start=1):
            keys = [*self._series, *self._times]
            names = {f"rb_key_{number}_{at}": key for at, key in enumerate(keys, start=1)}
            lagged = self._lagged(source, names, {name: depths[name] for name in group})
            select = listing("SELECT", [*names, *self._windows(group)])
            query = f"{select}\nFROM {lagged}\nWHERE rb_is_tied = 0"
            same = " AND ".join(f"{key} = {name}" for name, key in names.items())
            ending = f"){self._dialect.alias}rb_windows_{number} ON {same}"
            joins.append(block("LEFT JOIN (", query, ending))
            working += names
        check_clashes(self._columns.values(), working)
        return joins, working

    def _lagged(self, source: str, keys: Mapping[str, str], depths: Mapping[str, int]) -> str:
        """Each row's values beside earlier ones: rb_x2_1 is the second input, one row before."""
        dialect, names = self._dialect, [*keys]
        series, times = names[: len(self._series)], names[len(self._series) :]
        frame = _frame(series, times)
        over = "rb_series" if dialect.names_windows else f"({frame})"
        inputs, lags = [f"{key} AS {name}" for name, key in keys.items()], []
        for at, (name, depth) in enumerate(depths.items(), start=1):
            inputs.append(f"{self._printer.value(window_input(name))} AS rb_x{at}_0")
            lags.append(f"rb_x{at}_0")
            for back in range(1, depth):
                lag = dialect.lag.format(f"rb_x{at}_0", back)
                lags.append(f"{lag} OVER {over} AS rb_x{at}_{back}")
        # Of rows with one time only the first is joined on, so that no row comes back twice.
        tied = " AND ".join(f"{dialect.lag.format(t, 1)} OVER {over} = {t}" for t in times)
        lags.append(f"CASE WHEN {tied} THEN 1 ELSE 0 END AS rb_is_tied")
        rows = f"{listing('SELECT', inputs)}\nFROM {source}\nWHERE {self._has_time}"
        lines = [
            listing("SELECT", [*names, *lags]),
            block("FROM (", rows, f"){dialect.alias}rb_inputs"),
        ]
        if dialect.names_windows:
            lines.append(f"WINDOW rb_series AS ({frame})")
        return block("(", "\n".join(lines), f"){dialect.alias}rb_lagged")

    def _windows(self, inputs: Sequence[str]) -> list[str]:
        windows = self._rules.windows
        return [
            f"{self._window(windows[name], inputs.index(windows[name].of) + 1)} AS {column}"
            for name, column in window_references(self._rules).items()
            if windows[name].of in inputs
        ]

    def _window(self, window: Window, number: int) -> str:
        """A sum in a fixed order, which AVG lacks. It is NULL until the window is full."""
        terms = [f"rb_x{number}_{back}" for back in range(window.rows)]
        if window.statistic == "movement":
            terms = [f"abs({later} - {earlier})" for later, earlier in pairwise(terms)]
        return f"({' + '.join(terms)}) / {self._printer.literal(float(window.terms))}"

    def with_alarm(self, query: str, least: int, span: int) -> str:
        check_clashes(self._columns.values(), ["rulebox_alarm"])
        # Engines disagree on where NULL sorts, so rows without a time are kept apart.
        frame = _frame(
            [*self._series, f"CASE WHEN {self._has_time} THEN 1 ELSE 0 END"], self._times
        )
        recent = block("(", f"{frame}\nROWS BETWEEN {span - 1} PRECEDING AND CURRENT ROW")
        enough = f"{self._has_time} AND SUM(1 - source.rulebox_accepted) OVER {recent} >= {least}"
        alarm = f"CASE WHEN {enough} THEN 1 ELSE 0 END AS rulebox_alarm"
        origin = block("FROM (", query, f"){self._dialect.alias}source")
        return f"{listing('SELECT', ['source.*', alarm])}\n{origin}"


def _frame(series: Sequence[str], times: Sequence[str]) -> str:
    order = f"ORDER BY {', '.join(times)}"
    return f"PARTITION BY {', '.join(series)} {order}" if series else order
