"""From ``--method`` and the options that go with it to an estimator."""

import ast
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rulebox
from rulebox.rules import InputError, listed

if TYPE_CHECKING:
    from rulebox.files.tables.table import Table

# The estimator for one class, and the one for several.
METHODS: dict[str, tuple[str | None, str | None]] = {
    "box": ("BoxDetector", "BoxClassifier"),
    "sphere": ("SphereDetector", "SphereClassifier"),
    "density-box": ("DensityBoxDetector", None),
    "galaxy": (None, "GalaxyClassifier"),
}

CoverageOption = Annotated[
    float | None,
    typer.Option(help="The share of normal rows to accept; 0.95 unless given.", metavar="SHARE"),
]
MaxRules = Annotated[
    int | None, typer.Option(help="The most rules, for each class if several.", metavar="N")
]
MaxConditions = Annotated[
    int | None, typer.Option(help="The most conditions, in all boxes together.", metavar="N")
]
Relations = Annotated[
    bool, typer.Option("--relations", help="Find linear relations between columns, and check them.")
]
Derive = Annotated[
    list[str] | None,
    typer.Option(
        metavar="'NAME = FORMULA'",
        help="Check a formula of number columns, with + - * / and brackets. Repeat for each.",
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL", help="Learn rules for each value, such as each machine. Repeat for several."
    ),
]
Time = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="Each row's time or order. Rules are tested on later rows. Repeat for several.",
    ),
]
WindowOption = Annotated[
    int | None,
    typer.Option(
        "--window", metavar="N", help="Also check each number's mean and movement over N rows."
    ),
]
Alarm = Annotated[
    str | None,
    typer.Option(metavar="K/N", help="Raise an alarm while K of the last N rows are rejected."),
]
Limit = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL=LOW:HIGH",
        help="A limit that no rule may exceed; a side may be empty. Repeat for each.",
    ),
]
Limits = dict[str, tuple[float | None, float | None]]
Param = Annotated[
    list[str] | None,
    typer.Option(help="Set any estimator parameter. Repeat for each.", metavar="NAME=VALUE"),
]


def make_estimator(
    method: str, *, one_class: bool, seed: int, params: Sequence[str] = (), **options: Any
) -> Any:
    """Build the method's estimator. Options that are None were not given."""
    estimator = getattr(rulebox, _class_name(method, one_class))()
    known = estimator.get_params()
    settings: dict[str, Any] = {"random_state": seed} if "random_state" in known else {}
    for option, value in options.items():
        if value is None:
            continue
        name = next((n for n in (option, f"{option}_per_class") if n in known), None)
        if name is None:
            flag = "--limit" if option == "limits" else "--" + option.replace("_", "-")
            raise InputError(f"{type(estimator).__name__} cannot honour {flag}; leave it out")
        settings[name] = value
    for param in params:
        name, equals, text = (part.strip() for part in param.partition("="))
        if not equals or name not in known:
            raise InputError(
                f"--param {param}: give NAME=VALUE, where NAME is a parameter of "
                f"{type(estimator).__name__}: {listed(known, most=len(known))}"
            )
        if name in settings and name != "random_state":
            raise InputError(f"--param {param}: {name} is already set; give it once")
        settings[name] = _parameter_value(text)
    return estimator.set_params(**settings)


def _class_name(method: str, one_class: bool) -> str:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {listed(METHODS)}")
    detector, classifier = METHODS[method]
    name = detector if one_class else classifier
    if name is None:
        remedy = (
            "learns several classes: give --label without --target"
            if one_class
            else "learns one class: name it with --target"
        )
        raise InputError(f"--method {method} {remedy}")
    return name


def _parameter_value(text: str) -> object:
    keywords = {"true": True, "false": False, "none": None}
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return keywords.get(text.lower(), text)


def parsed_alarm(option: str | None) -> tuple[int, int] | None:
    if option is None:
        return None
    if not (found := re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", option)):
        raise InputError(f"--alarm {option}: give K/N, such as 2/3 for two of the last three rows")
    return int(found[1]), int(found[2])


def by_parameter(table: "Table", by: Sequence[str]) -> str | list[str]:
    """The ``by`` parameter for the columns that --by names."""
    from rulebox.files.tables.table import column_named

    names = [column_named(table, name, "--by").name for name in by]
    return names[0] if len(names) == 1 else names


def check_sample(sample: int | None, needs_order: bool) -> None:
    if sample is not None and needs_order:
        raise InputError(
            "--sample would part rows from their neighbours, which windows and alarms look at; "
            "give a shorter period, as with --where"
        )


def parsed_derive(options: Sequence[str] | None) -> dict[str, str] | None:
    formulas: dict[str, str] = {}
    for option in options or ():
        name, _, formula = (part.strip() for part in option.partition("="))
        if not name or not formula:
            raise InputError(
                f"--derive {option}: give NAME = FORMULA, such as 'power = torque * rpm'"
            )
        if name in formulas:
            raise InputError(f"--derive names {name!r} twice; give each formula its own name")
        formulas[name] = formula
    return formulas or None


def parsed_limits(options: Sequence[str] | None, flag: str = "--limit") -> Limits | None:
    limits: Limits = {}
    for option in options or ():
        column, _, span = (part.strip() for part in option.rpartition("="))
        try:
            low, high = (float(side) if side.strip() else None for side in span.split(":"))
        except ValueError:
            low = high = None
        given = [side for side in (low, high) if side is not None]
        if not column or not given or any(map(math.isnan, given)):
            raise InputError(
                f"{flag} {option}: give COL=LOW:HIGH with decimal points, "
                "such as width=9.5:10.5, or width=:10.5 for one side"
            )
        if column in limits:
            raise InputError(f"--limit names {column!r} twice; give both sides in one LOW:HIGH")
        limits[column] = (low, high)
    return limits or None
