"""The estimators' parameters, which are checked when fitting starts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from rulebox.engine.columns import Columns
from rulebox.learn.arrays import Floats, Mask
from rulebox.learn.training import number_names
from rulebox.rules import (
    MAX_VALUE,
    MAX_WINDOW_ROWS,
    Check,
    InputError,
    check_alarm,
    counted,
    listed,
)


@dataclass(frozen=True)
class Settings:
    """The parameters that several learners share. ``max_rules`` is for each class.

    ``limits``, ``derive`` and ``by`` are as the user gave them, since they can only be checked
    against the columns. The ``drifting`` columns get no range, and may only be in relations.
    A fixed ``growth`` takes the place of calibration, which otherwise gives
    ``least_threshold`` or more. A large table is cut to ``sample_rows``, if the coverage allows.
    A trial takes the ``trial_checks`` as found, and is not tested on later blocks.
    """

    seed: int
    coverage: float = 0.95
    max_rules: int = 1
    contamination: float = 0.0
    limits: Any = None
    radii: str = "shared"
    max_conditions: int | None = None
    relations: bool = False
    derive: Any = None
    by: tuple[Any, ...] = ()
    window: int | None = None
    alarm: tuple[int, int] | None = None
    drifting: tuple[str, ...] = ()
    independent: bool = False
    checks: bool = False
    growth: float | None = None
    least_threshold: float = -np.inf
    sample_rows: int = 50_000
    trial_checks: tuple[Check, ...] | None = None


def checked_settings(estimator: Any) -> Settings:
    given: Mapping[str, Any] = estimator.get_params(deep=False)
    for name in given.keys() & {"max_rules", "max_rules_per_class"}:
        check_count(name, given[name])
        given = {**given, "max_rules": int(given[name])}
    given = {
        **given,
        "by": group_names(given.get("by")),
        "alarm": _checked_alarm(given.get("alarm")),
        "trial_checks": getattr(estimator, "_trial_checks", None),
    }
    shared = {field.name: given[field.name] for field in fields(Settings) if field.name in given}
    settings = Settings(int(check_random_state(given["random_state"]).randint(2**31)), **shared)
    if not (is_number(coverage := settings.coverage) and 0 < coverage < 1):
        raise InputError(f"coverage is a share between 0 and 1, such as 0.95, not {coverage!r}")
    if not (is_number(share := settings.contamination) and 0 <= share <= 0.5):
        raise InputError(f"contamination is a share from 0 to 0.5, such as 0.02, not {share!r}")
    if settings.max_conditions is not None:
        check_count("max_conditions", settings.max_conditions)
    check_choice("radii", settings.radii, ("shared", "per-class"))
    check_choice("relations", settings.relations, (False, True))
    check_choice("checks", settings.checks, (False, True))
    check_choice("independent", settings.independent, (False, True))
    if settings.window is not None:
        check_count("window", settings.window, 2)
        if settings.window > MAX_WINDOW_ROWS:
            raise InputError(
                f"a window has at most {MAX_WINDOW_ROWS} rows, since SQL names each; for a longer "
                "one, average the rows first"
            )
        settings = replace(settings, window=int(settings.window))
    if settings.independent and (settings.window or settings.alarm):
        raise InputError("windows and alarms need rows in time order, so leave out independent")
    return settings


def group_names(by: Any) -> tuple[Any, ...]:
    """The ``by`` parameter, which may name several columns."""
    if isinstance(by, list | tuple):
        return tuple(by)
    return () if by is None else (by,)


def _checked_alarm(alarm: Any) -> Any:
    if isinstance(alarm, list | tuple):
        alarm = tuple(int(each) if isinstance(each, np.integer) else each for each in alarm)
    check_alarm(alarm)
    return alarm


def list_measured(parameters: Mapping[str, Any], names: Sequence[str]) -> set[str]:
    """The columns that a limit or a formula may name, which must stay numbers for the rules."""
    limits, derive = name_limits(parameters.get("limits"), names), parameters.get("derive")
    keys = list(limits) if isinstance(limits, Mapping) else []
    formulas = " ".join(map(str, derive.values())) if isinstance(derive, Mapping) else ""
    return {n for n in names if n in keys or re.search(rf"(?<!\w){re.escape(n)}(?!\w)", formulas)}


def name_limits(limits: Any, names: Sequence[str]) -> Any:
    """The ``limits`` parameter, with a column's name in place of its position."""
    if not isinstance(limits, Mapping):
        return limits
    name_at = dict(enumerate(names))
    return {name_at.get(key, key): pair for key, pair in limits.items()}


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not (is_number(value) and isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} is a whole number, at least {least}, not {value!r}")


def check_choice(name: str, value: Any, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} is one of {listed(choices)}, not {value!r}")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def side_limits(limits: Any, columns: Columns) -> dict[str, tuple[float, float]]:
    """Check the ``limits`` parameter, and give each limited column's lowest and highest value."""
    if limits is None:
        return {}
    if not isinstance(limits, Mapping):
        raise InputError(
            f"limits maps a column to (low, high), as {{'ph': (6, 8)}}, not {limits!r}"
        )
    numbers = number_names(columns)
    checked = {}
    for name, pair in limits.items():
        if name not in numbers:
            raise InputError(
                f"there is a limit on {name!r}, which is not a number column; "
                f"choose from {listed(numbers)}"
            )
        checked[name] = _low_and_high(name, pair)
    return checked


def _low_and_high(name: str, pair: Any) -> tuple[float, float]:
    problem = InputError(
        f"the limits of {name!r} must be (low, high), in that order and within ±1e50, "
        f"with None for an open side, not {pair!r}"
    )
    try:
        low, high = pair
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError, OverflowError):
        raise problem from None
    if isinstance(pair, str) or not max(low, -MAX_VALUE) <= min(high, MAX_VALUE):
        raise problem
    return low, high


def limit_of_sides(limits: Mapping[str, tuple[float, float]], columns: Columns) -> Floats:
    pairs = [limits.get(name, (-np.inf, np.inf)) for name in number_names(columns)]
    low, high = np.reshape(pairs, (-1, 2)).T
    return np.concatenate([-low, high])


def beyond_limits(columns: Columns, limit: Floats) -> Mask:
    beyond = np.zeros(columns.rows, dtype=bool)
    for name, (low, high) in zip(number_names(columns), limit.reshape(2, -1).T, strict=True):
        if min(low, high) < np.inf:
            beyond |= (columns[name] < -low) | (columns[name] > high)
    return beyond


def limit_notes(beyond: Mask, coverage: float) -> tuple[str, ...]:
    if not beyond.any():
        return ()
    rows = f"{counted(int(beyond.sum()), 'training row')} ({beyond.mean():.1%})"
    if beyond.mean() < 1 - coverage:
        return (f"The limits reject {rows}, which the coverage allows for.",)
    return (f"The limits reject {rows}, so no rules can reach a coverage of {100 * coverage:g}%.",)
