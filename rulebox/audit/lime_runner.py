"""The real ``lime`` package, run on a rule set's score."""

from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.checks import objects
from rulebox.rules import Columns, Floats, Frozen, RuleSet, Value, evaluator, value_text

SetUp: TypeAlias = Literal["default", "tuned"]

# The tuned set-up's spread, as a share of the table's. A leaf is flat, so on a tree LIME must
# stray far enough to leave it.
_STEP, _STEP_ON_A_TREE = 0.1, 1.0


class LimeTerm(Frozen, frozen=True):
    """One line of LIME's explanation. A positive ``weight`` raises the score.

    ``condition`` is LIME's own text. Where it is only a number feature's name, the weight is a
    slope for each standard deviation.
    """

    feature: str
    condition: str
    weight: float


class LimeExplanation(Frozen, frozen=True):
    """LIME's terms, with the weightiest first, and the R² of its local linear model."""

    terms: tuple[LimeTerm, ...]
    local_fit: float


def score_text(rules: RuleSet) -> str:
    if rules.scoring and rules.provenance.task == "closed-set":
        return "LIME explains how far the score is on the side of the row's predicted class."
    if rules.provenance.task == "closed-set":
        return "LIME explains the share of the row's predicted class in the leaf that it falls in."
    return "LIME explains the rules' own margin, so a positive weight counts towards acceptance."


def _step(rules: RuleSet) -> float:
    is_flat = rules.scoring.trees if rules.scoring else rules.provenance.task == "closed-set"
    return _STEP_ON_A_TREE if is_flat else _STEP


def settings_text(rules: RuleSet, set_up: SetUp) -> str:
    if set_up == "default":
        return "LIME as it comes, with numbers in quartile bins and samples from the whole table."
    return (
        f"LIME without bins, sampling around the row at {_step(rules):.0%} of the table's spread."
    )


class LimeRunner:
    """LIME takes one matrix of numbers, so categories go in as codes and come back as values."""

    def __init__(self, rules: RuleSet, background: Columns, samples: int) -> None:
        from lime.lime_tabular import LimeTabularExplainer

        self._rules, self._samples = rules, samples
        self._names = background.names
        self._values = {
            name: objects(dict.fromkeys(column.tolist()))
            for name, column in background.arrays.items()
            if column.dtype == object
        }
        self._is_number = np.array([name not in self._values for name in self._names])
        self._table = self._encoded(background)
        ordered = np.sort(self._table, axis=0)
        # An end on which several rows stand is a floor or a ceiling, as 0 is for a count.
        self._range = (
            np.where(ordered[0] == ordered[1], ordered[0], -np.inf),
            np.where(ordered[-1] == ordered[-2], ordered[-1], np.inf),
        )
        labels = {
            self._names.index(name): ["missing" if v is None else value_text(v) for v in values]
            for name, values in self._values.items()
        }
        # LIME hands this one generator to all its parts, so seeding it again starts them afresh.
        self._random = np.random.RandomState(0)
        self._explainer = partial(
            LimeTabularExplainer,
            mode="regression",
            feature_names=list(self._names),
            categorical_features=list(labels),
            categorical_names=labels,
            random_state=self._random,
        )
        self._default = self._explainer(self._table)

    def explain(
        self, set_up: SetUp, row: Columns, label: Value, seed: list[int]
    ) -> LimeExplanation:
        """``row`` is one of the background's rows, and ``label`` the rules' answer for it."""
        self._random.seed(seed)
        point = self._encoded(row)[0]
        # A step past a floor, or off a constant, fails a bound that no real row would fail, and
        # that can drown out all the rest.
        low, high = self._range if set_up == "tuned" else (-np.inf, np.inf)
        arguments = point, lambda m: self._score(self._decoded(m.clip(low, high)), label)
        if set_up == "default":
            found = self._default.explain_instance(*arguments, num_samples=self._samples)
            steps = np.ones(len(point))
        else:
            found = self._around(point).explain_instance(
                *arguments, num_samples=self._samples, num_features=len(point)
            )
            steps = np.where(self._is_number & (low < high), _step(self._rules), 1.0)
        # In regression, LIME files the weights under 1 and their negation under 0.
        terms = [
            LimeTerm(self._names[at], text, float(weight / steps[at]))
            for (at, weight), (text, _) in zip(found.as_map()[1], found.as_list(), strict=True)
        ]
        terms.sort(key=lambda term: -abs(term.weight))
        return LimeExplanation(tuple(terms), float(found.score))

    def _around(self, point: Floats) -> Any:
        """LIME has no option for how far it strays, so it is given a table drawn in to the row."""
        step = _step(self._rules)
        kept = self._random.random_sample(self._table.shape) < step
        categories = np.where(kept, self._table, point)
        table = np.where(self._is_number, self._table * step, categories)
        return self._explainer(table, discretize_continuous=False, sample_around_instance=True)

    def _encoded(self, rows: Columns) -> Floats:
        arrays: dict[str, Any] = dict(rows.arrays)
        for name, values in self._values.items():
            codes = {value: code for code, value in enumerate(values)}
            arrays[name] = [codes[value] for value in rows[name].tolist()]
        return np.array(list(arrays.values()), dtype=np.float64).T

    def _decoded(self, matrix: Floats) -> Columns:
        arrays: dict[str, NDArray[Any]] = dict(zip(self._names, matrix.T, strict=True))
        for name, values in self._values.items():
            arrays[name] = values[arrays[name].astype(np.intp)]
        return Columns(arrays, len(matrix))

    def _score(self, rows: Columns, label: Value) -> Floats:
        rules = self._rules
        is_closed = rules.provenance.task == "closed-set"
        if is_closed and not rules.scoring:
            shares = [
                dict(rule.support).get(label, 0) / rule.rows if rule.rows else rule.label == label
                for rule in rules.rules
            ]
            inside = evaluator(rules).inside(rows)
            return np.where(inside.any(axis=1), np.take(shares, inside.argmax(axis=1)), 0.0)
        program = evaluator(rules).program
        margin = program.margin
        if is_closed and label in rules.labels:
            margin = program.regions[[rule.label for rule in rules.rules].index(label)].margin
        # LIME squares the score, which must not overflow.
        margins: Floats = evaluator(rules).run(rows, [margin], np.float64)[:, 0]
        return margins.clip(-1e100, 1e100)
