"""Run the real ``lime`` package, and set its estimates against the rules' own reasons."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, combinations, takewhile
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.convert.converters import to_rules
from rulebox.convert.known_range import check_rows
from rulebox.engine.columns import Columns, columns_for, object_array
from rulebox.engine.evaluator import evaluator
from rulebox.explain.reasons import RowReasons, explain_rows
from rulebox.explain.scores import method_text
from rulebox.measure.recounting import take_reference
from rulebox.measure.statistics import evenly_spaced, row_hashes
from rulebox.rules import (
    MAX_VALUE,
    Floats,
    Frozen,
    InputError,
    OrderedList,
    RuleSet,
    Score,
    Task,
    Value,
    value_text,
)

if TYPE_CHECKING:
    import pandas


SetUp: TypeAlias = Literal["default", "tuned"]

# The tuned set-up's spread, as a share of the table's. A leaf is flat, so on a tree LIME must
# stray far enough to leave it.
_STEP, _STEP_ON_A_TREE = 0.1, 1.0

_SEEDS, _SAMPLES, _TOP = 3, 5_000, 3
_BACKGROUND_ROWS = 2_000
# Past this, LIME needs seconds and gigabytes for each row.
_MOST_FEATURES = 1_000
_SET_UPS: tuple[SetUp, ...] = ("default", "tuned")

_Target: TypeAlias = Literal["margin", "class score", "leaf share"]
_TARGETS: dict[_Target, str] = {
    "margin": "the rules' own margin, so a positive weight counts towards acceptance",
    "class score": "how far the score is on the side of the row's predicted class",
    "leaf share": "the share of the row's predicted class in the leaf that it falls in",
}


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


def _target(rules: RuleSet) -> _Target:
    """What LIME is asked to explain."""
    if rules.task is not Task.CLASSIFY:
        return "margin"
    return "class score" if isinstance(rules.body, Score) else "leaf share"


def _step(rules: RuleSet) -> float:
    is_flat = rules.leaves > 0 or _target(rules) == "leaf share"
    return _STEP_ON_A_TREE if is_flat else _STEP


def _settings_text(rules: RuleSet, set_up: SetUp) -> str:
    if set_up == "default":
        return "LIME as it comes, with numbers in quartile bins and samples from the whole table."
    return (
        f"LIME without bins, sampling around the row at {_step(rules):.0%} of the table's spread."
    )


class LimeRunner:
    """Runs LIME on rows. It takes one matrix, so categories go in as codes and come back."""

    def __init__(self, rules: RuleSet, background: Columns, samples: int) -> None:
        from lime.lime_tabular import LimeTabularExplainer

        self._rules, self._samples = rules, samples
        self._names = background.names
        self._values = {
            name: object_array(dict.fromkeys(column.tolist()))
            for name, column in background.arrays.items()
            if column.dtype == object
        }
        self._is_number = np.array([name not in self._values for name in self._names])
        self._table = self._encode(background)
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
        """Explain one of the background's rows, for which the rules answer ``label``."""
        self._random.seed(seed)
        point = self._encode(row)[0]
        # A step past a floor, or off a constant, fails a bound that no real row would fail, and
        # that can drown out all the rest.
        low, high = self._range if set_up == "tuned" else (-np.inf, np.inf)
        arguments = point, lambda m: self._score(self._decode(m.clip(low, high)), label)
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
        """An explainer that samples near the point. LIME has no option for how near."""
        step = _step(self._rules)
        kept = self._random.random_sample(self._table.shape) < step
        categories = np.where(kept, self._table, point)
        table = np.where(self._is_number, self._table * step, categories)
        return self._explainer(table, discretize_continuous=False, sample_around_instance=True)

    def _encode(self, rows: Columns) -> Floats:
        arrays: dict[str, Any] = dict(rows.arrays)
        for name, values in self._values.items():
            codes = {value: code for code, value in enumerate(values)}
            arrays[name] = [codes[value] for value in rows[name].tolist()]
        return np.array(list(arrays.values()), dtype=np.float64).T

    def _decode(self, matrix: Floats) -> Columns:
        arrays: dict[str, NDArray[Any]] = dict(zip(self._names, matrix.T, strict=True))
        for name, values in self._values.items():
            arrays[name] = values[arrays[name].astype(np.intp)]
        return Columns(arrays, len(matrix))

    def _score(self, rows: Columns, label: Value) -> Floats:
        """The number that LIME explains, for a row whose answer is ``label``."""
        rules, run = self._rules, evaluator(self._rules)
        if _target(rules) == "leaf share":
            shares = [
                dict(rule.support).get(label, 0) / rule.rows if rule.rows else rule.label == label
                for rule in rules.rules
            ]
            inside = run.inside(rows)
            return np.where(inside.any(axis=1), np.take(shares, inside.argmax(axis=1)), 0.0)
        margin = run.program.margin
        if _target(rules) == "class score" and label in rules.labels:
            margin = run.program.regions[[rule.label for rule in rules.rules].index(label)].margin
        # LIME squares the score, which must not overflow.
        margins: Floats = run.run(rows, [margin], np.float64)[:, 0]
        return margins.clip(-1e100, 1e100)


class ComparedRow(Frozen, frozen=True):
    """One row, explained exactly and by LIME in each set-up, with the first seed.

    ``row`` is its position in the data. ``true_features`` are those of a rejected row's failed
    conditions, of an accepted row's tightest, or of all of a leaf's. For a sphere they are the
    fewest that make up half the distance, and for a score half of all contributions. A derived
    feature is given as its columns.
    """

    row: int
    reasons: RowReasons
    true_features: tuple[str, ...]
    default: LimeExplanation
    tuned: LimeExplanation


class LimeSummary(Frozen, frozen=True):
    """How one set-up of LIME did, over all rows and seeds.

    Attributes
    ----------
    settings : str
        The set-up in a sentence.
    top_is_true : float
        How often its top feature is one of the true ones.
    overlap : float
        The true features among its ``top`` ones, as a share of the most that could be.
    stability : float or None
        How far two seeds agree, from 0 to 1: ``1 - sum(|a - b|) / sum(|a| + |b|)`` over their
        weights. None with one seed.
    local_fit : float
        The mean R² of its linear models.
    conditions, conflicting : int or None
        The distinct conditions among the rows' ``top`` terms, and those of them that count for one
        row and against another. None for the tuned set-up, which gives slopes.
    seconds_per_row : float
    """

    settings: str
    top_is_true: float
    overlap: float
    stability: float | None
    local_fit: float
    conditions: int | None
    conflicting: int | None
    seconds_per_row: float


@dataclass(frozen=True, repr=False)
class LimeComparison:
    """The rules' own reasons and LIME's, row by row and overall.

    Attributes
    ----------
    score : str
        What LIME was asked to explain, in a sentence.
    top : int
        How many of LIME's features are compared.
    rows : tuple of ComparedRow
    default, tuned : LimeSummary
    chance : float
        How often a feature picked at random would be a true one.
    conditions : int
        The distinct conditions, spheres or scores in the rules' own reasons.
    seconds_per_row : float
        The time that those reasons take, over up to 2,000 rows of the data.
    skipped : int
        The rows that LIME cannot take, because a number is missing or out of range.
    """

    score: str
    top: int
    rows: tuple[ComparedRow, ...]
    default: LimeSummary
    tuned: LimeSummary
    chance: float
    conditions: int
    seconds_per_row: float
    skipped: int
    _index: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        return (
            f"<LimeComparison: rows={len(self.rows)}, top feature true: "
            f"default={self.default.top_is_true:.0%}, tuned={self.tuned.top_is_true:.0%}>"
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each row compared, under the data's own index."""
        import pandas

        records = [
            {"label": row.reasons.label, "true_features": row.true_features}
            | {name: tuple(_top_features(getattr(row, name), self.top)) for name in _SET_UPS}
            | {f"{name}_fit": getattr(row, name).local_fit for name in _SET_UPS}
            for row in self.rows
        ]
        return pandas.DataFrame(records, index=self._index)


class Plan(NamedTuple):
    """The settings of `compare_lime`."""

    max_rows: int
    n_seeds: int = _SEEDS
    n_samples: int = _SAMPLES
    top: int = _TOP
    random_state: int = 0


def compare_lime(
    rules: RuleSet,
    X: Any,
    *,
    max_rows: int = 20,
    n_seeds: int = _SEEDS,
    n_samples: int = _SAMPLES,
    top: int = _TOP,
    random_state: int = 0,
    as_is: bool = False,
) -> LimeComparison:
    """Explain some rows by the rules and with LIME, in its default and a tuned set-up.

    Apart from the timings, the result does not depend on the order of the rows.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes.
    X : array or data frame of shape (n_rows, n_features)
        LIME takes its bins and spreads from these rows, so give it a whole table.
    max_rows : int, default=20
        How many distinct rows to explain. Rejected ones are drawn first.
    n_seeds : int, default=3
        How often LIME runs on each row.
    n_samples : int, default=5000
        The points that LIME draws in each run.
    top : int, default=3
        How many of LIME's features to compare.
    random_state : int, default=0
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    LimeComparison
    """
    plan = Plan(max_rows, n_seeds, n_samples, top, random_state)
    for name, value, least in zip(plan._fields, plan, (1, 1, 10, 1, 0), strict=True):
        if not isinstance(value, int | np.integer) or not least <= value < 2**32:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    rules = to_rules(rules)
    check_rows(rules, X, as_is)
    return run_comparison(rules, X, plan, lambda done, total: None)


def run_comparison(
    rules: RuleSet, X: Any, plan: Plan, advance: Callable[[int, int], None]
) -> LimeComparison:
    if rules.task is Task.REGRESS:
        raise InputError(
            "LIME is compared on the reasons for a label, and a regressor gives none; make it a "
            "filter with --cutoff X (cutoff= in Python)"
        )
    columns = columns_for(rules, X)
    ordered, hashes = _usable_in_fixed_order(columns)
    picked = _draw(rules, columns, ordered, hashes, plan)
    spaced = evenly_spaced(len(ordered), _BACKGROUND_ROWS)
    background = columns.take(ordered[np.union1d(spaced, picked)])
    rows = columns.take(ordered[picked])
    if not rules.names_reasons:
        # LIME measures from these rows too.
        rules = take_reference(rules, background)
    positions = ordered[picked].tolist()
    exact = [replace(r, row=at) for r, at in zip(explain_rows(rules, rows), positions, strict=True)]
    truths = [_true_columns(rules, reasons) for reasons in exact]
    top = min(plan.top, len(columns.names))

    started = time.perf_counter()
    explain_rows(rules, background, changes=not isinstance(rules.body, Score))
    seconds = (time.perf_counter() - started) / background.rows

    runs: dict[SetUp, list[list[LimeExplanation]]] = {}
    summaries = {}
    runner = LimeRunner(rules, background, plan.n_samples)
    for set_up in _SET_UPS:
        runs[set_up] = []
        started = time.perf_counter()
        for at, row_hash in enumerate(hashes[picked].tolist()):
            # A row's own values seed its runs, so they do not depend on which came before.
            seeds = ([plan.random_state, n, *divmod(row_hash, 2**32)] for n in range(plan.n_seeds))
            row = rows.take(slice(at, at + 1))
            runs[set_up].append([runner.explain(set_up, row, exact[at].label, s) for s in seeds])
            advance(sum(map(len, runs.values())), len(_SET_UPS) * rows.rows)
        spent = time.perf_counter() - started
        summaries[set_up] = _summary(rules, set_up, runs[set_up], exact, truths, top, spent)

    compared = tuple(
        ComparedRow(reasons.row, reasons, true, default[0], tuned[0])
        for reasons, true, default, tuned in zip(exact, truths, *runs.values(), strict=True)
    )
    return LimeComparison(
        score=f"LIME explains {_TARGETS[_target(rules)]}. {method_text(rules)}".strip(),
        top=top,
        rows=compared,
        default=summaries["default"],
        tuned=summaries["tuned"],
        chance=fmean(map(len, truths)) / len(columns.names),
        conditions=len({cited for row in compared for cited in _causes(rules, row.reasons)}),
        seconds_per_row=seconds,
        skipped=columns.rows - len(ordered),
        _index=positions if rows.index is None else rows.index,
    )


def _usable_in_fixed_order(columns: Columns) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """The positions and hashes of the rows that LIME can take, sorted by their values' hash."""
    if not 1 <= len(columns.names) <= _MOST_FEATURES:
        raise InputError(
            f"the LIME comparison takes rules on 1 to {_MOST_FEATURES:,} features, and these use "
            f"{len(columns.names):,}; explain gives their reasons"
        )
    usable = np.ones(columns.rows, dtype=bool)
    for column in columns.arrays.values():
        if column.dtype != object:
            usable &= np.abs(column) <= MAX_VALUE
    positions = np.flatnonzero(usable)
    hashes = row_hashes(columns)[positions]
    if len(np.unique(hashes)) < 2:
        raise InputError(
            "LIME learns its spreads from the data, so it needs at least two different rows "
            "with no missing number; give it a whole table"
        )
    order = np.argsort(hashes, kind="stable")
    return positions[order], hashes[order]


def _draw(
    rules: RuleSet,
    columns: Columns,
    ordered: NDArray[np.intp],
    hashes: NDArray[np.uint64],
    plan: Plan,
) -> NDArray[np.intp]:
    """Places in ``ordered`` of distinct rows, with the rejected first."""
    _, firsts = np.unique(hashes, return_index=True)
    shuffled = np.random.default_rng(plan.random_state).permutation(firsts)
    accepted = rules.accepts(columns)[ordered[shuffled]]
    return shuffled[np.argsort(accepted, kind="stable")[: plan.max_rows]]


def true_reasons(rules: RuleSet, reasons: RowReasons) -> tuple[str, ...]:
    """The features, derived or not, that account for a row's answer."""
    if reasons.score:
        ranked = reasons.score.by_size
        *sizes, whole = accumulate((abs(each.amount) for each in ranked), initial=0.0)
        return tuple(c.feature for c, size in zip(ranked, sizes, strict=True) if size < whole / 2)
    if reasons.shares and not reasons.failed:
        before = accumulate((share.share for share in reasons.shares[:-1]), initial=0.0)
        return tuple(s.feature for s, sum in zip(reasons.shares, before, strict=True) if sum < 0.5)
    checks = reasons.failed or reasons.met
    if reasons.accepted and rules.task is not Task.CLASSIFY:
        checks = tuple(check for check in checks if check.excess == checks[0].excess)
    names = [check.feature for check in checks]
    if reasons.accepted and isinstance(rules.body, OrderedList):
        # The row has its class only because it also fails these.
        for rule in takewhile(lambda rule: rule.id != reasons.rule, rules.rules):
            if rule.label != reasons.label:
                names += rule.region.features(rules.names)
    return tuple(dict.fromkeys(names))


def true_reason_text(rules: RuleSet) -> str:
    """A sentence on what `true_reasons` gives for these rules."""
    if isinstance(rules.body, Score):
        return (
            "A true reason is one of the fewest features that make up half of all contributions, "
            "by size. Those add up to the score, but are not the only way to share it out."
        )
    if isinstance(rules.body, OrderedList):
        return (
            "A true reason is a feature of the row's rule, or of an earlier one of another class."
        )
    if rules.task is Task.CLASSIFY:
        return "A true reason is a feature that the row's rule tests."
    broken = "any column of a broken check, " if rules.checks else ""
    return (
        f"A true reason is {broken}a failed condition of the nearest box, an accepted row's "
        "tightest condition, or one of the fewest features that make up half the distance from a "
        "centre."
    )


def _true_columns(rules: RuleSet, reasons: RowReasons) -> tuple[str, ...]:
    """The columns behind the true reasons, since LIME sees only the table."""
    names = list(true_reasons(rules, reasons))
    names += [name for each in reasons.failed if each.check for name in each.check.columns]
    return tuple(column.name for column in rules.columns_behind(rules.by_name[n] for n in names))


def _causes(rules: RuleSet, reasons: RowReasons) -> list[object]:
    if reasons.score:
        return [reasons.score.label]
    if reasons.shares and not reasons.failed:
        return [reasons.rule]
    true = true_reasons(rules, reasons)
    return [c.check or c.condition for c in reasons.failed or reasons.met if c.feature in true]


def _top_features(explanation: LimeExplanation, top: int) -> list[str]:
    return [term.feature for term in explanation.terms[:top]]


def _weight_shared(first: LimeExplanation, second: LimeExplanation) -> float:
    """How far two runs agree, by weight. Ranks would hold negligible terms against LIME."""
    one, other = ({term.feature: term.weight for term in run.terms} for run in (first, second))
    apart = sum(abs(one.get(name, 0.0) - other.get(name, 0.0)) for name in one | other)
    return 1 - apart / (sum(map(abs, (*one.values(), *other.values()))) or 1.0)


def _summary(
    rules: RuleSet,
    set_up: SetUp,
    runs: Sequence[Sequence[LimeExplanation]],
    exact: Sequence[RowReasons],
    truths: Sequence[tuple[str, ...]],
    top: int,
    seconds: float,
) -> LimeSummary:
    leading = [[_top_features(run, top) for run in seeds] for seeds in runs]
    judged = [(run, true) for seeds, true in zip(leading, truths, strict=True) for run in seeds]
    shared = [_weight_shared(*pair) for seeds in runs for pair in combinations(seeds, 2)]
    signs: dict[tuple[str, Value | None], set[bool]] = defaultdict(set)
    for (first, *_), reasons in zip(runs, exact, strict=True):
        # A condition may rightly count for one class of a tree and against another.
        about = reasons.label if rules.task is Task.CLASSIFY else None
        for term in first.terms[:top]:
            signs[term.condition, about].add(term.weight > 0)
    binned = set_up == "default"
    return LimeSummary(
        settings=_settings_text(rules, set_up),
        top_is_true=fmean(run[0] in true for run, true in judged),
        overlap=fmean(
            len({*run} & {*true}) / (min(len(run), len(true)) or 1) for run, true in judged
        ),
        stability=fmean(shared) if shared else None,
        local_fit=fmean(run.local_fit for seeds in runs for run in seeds),
        conditions=len({text for text, _ in signs}) if binned else None,
        conflicting=len({text for (text, _), s in signs.items() if len(s) > 1}) if binned else None,
        seconds_per_row=seconds / len(judged),
    )
