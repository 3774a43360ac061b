"""The estimators' parameters, which are checked when fitting starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from sklearn.utils import check_random_state

from rulebox.rules import InputError, listed


@dataclass(frozen=True)
class Settings:
    """The parameters that several learners share. ``max_rules`` is for each class.

    ``limits`` is as the user gave it, since it can only be checked against the columns.
    """

    seed: int
    coverage: float = 0.95
    max_rules: int = 1
    contamination: float = 0.0
    limits: Any = None
    radii: str = "shared"
    max_conditions: int | None = None


def checked_settings(estimator: Any) -> Settings:
    given: Mapping[str, Any] = estimator.get_params(deep=False)
    for name in given.keys() & {"max_rules", "max_rules_per_class"}:
        check_count(name, given[name])
        given = {**given, "max_rules": int(given[name])}
    shared = {field.name: given[field.name] for field in fields(Settings) if field.name in given}
    settings = Settings(int(check_random_state(given["random_state"]).randint(2**31)), **shared)
    if not (is_number(coverage := settings.coverage) and 0 < coverage < 1):
        raise InputError(f"coverage is a share between 0 and 1, such as 0.95, not {coverage!r}")
    if not (is_number(share := settings.contamination) and 0 <= share <= 0.5):
        raise InputError(f"contamination is a share from 0 to 0.5, such as 0.02, not {share!r}")
    if settings.max_conditions is not None:
        check_count("max_conditions", settings.max_conditions)
    check_choice("radii", settings.radii, ("shared", "per-class"))
    return settings


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not (is_number(value) and isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} is a whole number, at least {least}, not {value!r}")


def check_choice(name: str, value: Any, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} is one of {listed(choices)}, not {value!r}")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
