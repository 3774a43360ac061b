"""What a rule set records of someone else's model: its classes, its settings and caveats."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rulebox.convert.axes import Axis, CategoryAxis
from rulebox.convert.estimator_view import EstimatorView, is_plain, plain
from rulebox.convert.pipelines import Inputs
from rulebox.rules import InputError, Value, listed

NORMAL, OUTLIER = "normal", "outlier"
FLOAT32_COLUMNS = "float32_columns"


def classes_of(model: EstimatorView, attribute: str = "classes_") -> list[Value]:
    model.require_fitted(attribute)
    if model.get("n_outputs_", int, 1) != 1:
        raise InputError(
            f"the {model.name} predicts several outputs, and a rule has one label; "
            "fit one model for each output"
        )
    classes = [label for label in model.values(attribute) if label is not None]
    if len(set(map(type, classes))) != 1:
        raise model.damaged(attribute)
    return classes


def unused_label(classes: Sequence[Any]) -> Value:
    if isinstance(classes[0], str):
        label = "unknown"
        while label in classes:
            label += "_"
        return label
    number: int = min(classes) - 1 if -1 in classes else -1
    return float(number) if isinstance(classes[0], float) else number


def settings_of(model: EstimatorView, names: Iterable[str] | None = None) -> dict[str, object]:
    """The settings that are plain values, which leaves out a random generator, for one."""
    if names is None:
        given = (name for name, value in model.attributes.items() if value is not None)
        names = sorted(n for n in given if type(n) is str and is_plain(n) and n == n.strip("_"))
    settings = {name: plain(model.attributes.get(name, ...)) for name in names}
    return {
        name: value
        for name, value in settings.items()
        if is_plain(value) and not (isinstance(value, int | float) and not abs(value) < 2**63)
    }


def precision_of(inputs: Inputs) -> dict[str, object]:
    """The positions of the columns that the source model must be given as float32, if any."""
    return {FLOAT32_COLUMNS: inputs.in_float32} if inputs.in_float32 else {}


def step_notes(inputs: Inputs, axes: Sequence[Axis], bounds: bool = True) -> Iterator[str]:
    """Where the steps before a model keep its rules from agreeing with it on every row."""
    if inputs.in_float32:
        yield (
            f"{listed([inputs.names[at] for at in inputs.in_float32])} were scaled in float32 for "
            "the fit, and the bounds follow that arithmetic. Given float64 there, the pipeline "
            "itself can move a row that lies on a bound."
        )
    elif inputs.are_scaled and bounds:
        yield (
            "The bounds are those of float64 rows, before scaling. scikit-learn scales float32 "
            "less precisely, which can move a row that lies on a bound."
        )
    if any(axis.feature.formula is not None for axis in axes):
        yield (
            "Principal components are formulas, which add in another order than scikit-learn does. "
            "A row within rounding of a bound on one of them may go the other way."
        )
    encoded = [axis for axis in axes if isinstance(axis, CategoryAxis)]
    if strict := [axis.feature.name for axis in encoded if axis.refuses_unseen]:
        yield (
            f"scikit-learn raises an error on an unseen category of {listed(strict)}. "
            "A rule that tests such a column rejects the row; other rules do not look at it."
        )
    spelt: dict[str, list[str]] = defaultdict(list)
    for axis in encoded:
        spelt[listed(axis.spellings).replace("nan", "NaN")].append(axis.feature.name)
    for spelling, names in spelt.items():
        yield (
            "scikit-learn tells NaN, None and the empty string apart. In "
            f"{listed(names)} the rules treat all three as it treats {spelling}."
        )
