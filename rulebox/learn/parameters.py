"""Checks of estimator parameters, made when fitting starts."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from rulebox.rules.errors import InputError, listed


def check_coverage(coverage: Any) -> None:
    if not (_is_number(coverage) and 0 < coverage < 1):
        raise InputError(f"coverage is a share between 0 and 1, such as 0.95, not {coverage!r}")


def check_contamination(contamination: Any) -> None:
    if not (_is_number(contamination) and 0 <= contamination <= 0.5):
        raise InputError(
            f"contamination is a share from 0 to 0.5, such as 0.02, not {contamination!r}"
        )


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not (_is_number(value) and isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} is a whole number, at least {least}, not {value!r}")


def check_choice(name: str, value: Any, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} is one of {listed(choices)}, not {value!r}")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
