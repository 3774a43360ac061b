"""Why the rules gave each row its answer."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.converters import to_rules
from rulebox.convert.known_range import check_rows
from rulebox.engine.columns import (
    Columns,
    columns_for,
    group_positions,
    nan_as_none,
    object_array,
    records_by_row,
    with_date_texts,
)
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.engine.regions import BEYOND, Fault, Rank
from rulebox.explain.changes import Change, ChangeLimits, Changer, change_limits, measure_text
from rulebox.explain.scores import (
    RowScore,
    method_text,
    ranked_contributions,
    row_scores,
    score_columns,
)
from rulebox.rules import (
    MAX_VALUE,
    Check,
    Condition,
    Formula,
    Frozen,
    Interval,
    Missing,
    RuleSet,
    Value,
    Window,
    calculate,
    formula_inputs,
    linear_terms,
    with_inputs,
)

if TYPE_CHECKING:
    import pandas

_CELLS_PER_BLOCK = 2**22
_VALUES_AT_ONCE = 2**17


Problem: TypeAlias = Literal[
    "missing", "out of range", "category", "present", "below", "above", "check"
]

_ANY = (-np.inf, np.inf)


class Input(Frozen, frozen=True, gc=False):
    """One column behind a derived feature, and what it should be if the others stay as they are.

    ``low`` and ``high`` are approximate. They are equal for a sphere's centre, None for an open
    side, and both None unless the formula is a straight line in this column.
    """

    feature: str
    value: float | None
    low: float | None
    high: float | None


class ValueCheck(Frozen, frozen=True, gc=False):
    """One value of a row against one condition.

    Attributes
    ----------
    feature : str
    value : bool, int, float, str or None
        The row's value; None where it is missing.
    problem : {"missing", "out of range", "category", "present", "below", "above", "check"} or None
        None if the condition is met. "present" fails a condition that asks for a missing value.
    bound : float or None
        The side of an interval that the value crossed, or is closest to.
    excess : float or None
        How far the value is beyond that side, in units of margin. Inside, it is zero or less.
    condition : Interval, Categories, Missing or None
        None for a feature of a distance, which needs a usable value, and for a check.
    everywhere : bool
        Whether there are several rules for the row, and the value fails in each.
    inputs : tuple of Input
        The columns behind a derived feature.
    window : Window or None
        What the feature is, if it is a statistic of the last rows.
    check, fault : optional
        A broken check, and what is wrong in this row's own values.
    """

    feature: str
    value: Value | None
    problem: Problem | None
    bound: float | None
    excess: float | None
    condition: Condition | None
    everywhere: bool = False
    inputs: tuple[Input, ...] = ()
    window: Window | None = None
    check: Check | None = None
    fault: str | None = None


class Share(Frozen, frozen=True, gc=False):
    """One feature's part of a row's distance from a centre. A Euclidean one is taken squared."""

    feature: str
    value: float | None
    centre: float
    share: float
    inputs: tuple[Input, ...] = ()


class Candidate(Frozen, frozen=True, gc=False):
    """One of several rules that accept a row.

    ``distance`` is given where the nearest centre wins, and the label's ``votes`` where a vote
    decides.
    """

    rule: int
    label: Value
    margin: float
    distance: float | None
    votes: int | None


class RowReasons(Frozen, frozen=True, gc=False):
    """Why one row got its answer.

    Attributes
    ----------
    row : int
        Its position in the data, from 0.
    accepted : bool
    label : bool, int, float or str
    rule : int
        The id of the deciding rule or, for a rejected row, of the nearest.
    margin : float
        The rule set's margin.
    failed : tuple of ValueCheck
        Every check that the row breaks and every condition of that rule which it fails, with the
        main reason first. For a sphere, the values that are missing or out of range.
    met : tuple of ValueCheck
        The other conditions of a box, with the tightest first.
    distance : float or None
        The distance from a sphere's centre, in the units of its radius.
    shares : tuple of Share
        Each feature's share of that distance, with the largest first.
    change : Change or None
        For a rejected row, the smallest change that puts it inside that rule, checked against the
        rules. None if there is no way in.
    candidates : tuple of Candidate
        The rules that accept the row, if there are several, with the winner first.
    score : RowScore or None
        For a model that adds up trees or weights, the row's score and what each feature adds.
    reasons : tuple of str
        A rejected row's reasons as the exports word them, up to the rules' ``max_reasons``.
    """

    row: int
    accepted: bool
    label: Value
    rule: int
    margin: float
    failed: tuple[ValueCheck, ...]
    met: tuple[ValueCheck, ...]
    distance: float | None
    shares: tuple[Share, ...]
    change: Change | None
    candidates: tuple[Candidate, ...]
    score: RowScore | None = None
    reasons: tuple[str, ...] = ()

    @property
    def main_feature(self) -> str | None:
        """The feature of a rejected row's main reason, as in the SQL and Python exports."""
        causes = self.failed or self.shares or ranked_contributions(self.score)
        return causes[0].feature if causes and not self.accepted else None


@dataclass(frozen=True, repr=False)
class Reasons:
    """A `RowReasons` for each row, in order. It can be indexed and iterated.

    Attributes
    ----------
    rows : tuple of RowReasons
    measure : str
        A sentence that says how the size of a change is measured.
    method : str
        For a score, what its contributions are measured from, and how. Otherwise empty.
    """

    rows: tuple[RowReasons, ...]
    measure: str
    method: str
    _index: Any = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> RowReasons:
        return self.rows[position]

    def __iter__(self) -> Iterator[RowReasons]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return f"<Reasons: rows={len(self)}, rejected={sum(not r.accepted for r in self.rows)}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each row of the data, under its own index."""
        import pandas

        names = ["accepted", "label", "rule", "margin", "main_feature"]
        records = [
            (
                *(getattr(row, name) for name in names),
                {check.feature: check.problem for check in row.failed},
                row.change and {edit.feature: edit.to for edit in row.change.edits},
                row.change and row.change.size,
            )
            for row in self.rows
        ]
        columns = [*names, "failed", "change", "change_size"]
        frame = pandas.DataFrame(records, columns=columns, index=self._index)
        if any(row.reasons[1:] for row in self.rows):
            frame["reasons"] = [row.reasons for row in self.rows]
        return frame.assign(**score_columns([row.score for row in self.rows]))


def explain_rows(
    rules: RuleSet,
    X: Any,
    *,
    fixed: Iterable[str] | str | None = None,
    only_up: Iterable[str] | str | None = None,
    only_down: Iterable[str] | str | None = None,
    changes: bool = True,
    as_is: bool = False,
) -> Reasons:
    """Give the reasons for each row's answer, and a way in for each rejected row.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes.
    X : array or data frame of shape (n_rows, n_features)
    fixed : str or iterable of str, optional
        Columns that no change may touch, such as age. A row that cannot reach its nearest rule
        without them is told about the nearest that it can reach.
    only_up, only_down : str or iterable of str, optional
        Number columns that a change may only raise, or only lower.
    changes : bool, default=True
        False leaves the changes out. For scores and formulas they take nearly all of the time.
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    Reasons
    """
    rules = to_rules(rules)
    check_rows(rules, X, as_is)
    return explain_within(rules, X, change_limits(rules, fixed, only_up, only_down), changes)


def explain_within(rules: RuleSet, X: Any, limits: ChangeLimits, changes: bool = True) -> Reasons:
    """As `explain_rows`, with changes that keep to the ``limits``."""
    columns = columns_for(rules, X)
    changer = Changer(rules, limits) if changes else None
    step = max(64, _CELLS_PER_BLOCK // (4 * len(rules) + len(rules.used_features)))
    rows: list[RowReasons] = []
    # Arithmetic runs on whole blocks, so it also meets the unusable values that it sets aside.
    with np.errstate(all="ignore"):
        for start in range(0, columns.rows, step):
            rows += _explain(rules, changer, columns.take(slice(start, start + step)), start)
    return Reasons(tuple(rows), measure_text(rules, limits), method_text(rules), columns.index)


def explain_in_batches(
    rules: RuleSet, columns: Columns, positions: Sequence[int], limits: ChangeLimits
) -> Iterator[list[tuple[int, RowReasons]]]:
    """Each position with its reasons. Those of a whole table can be far larger than the table."""
    step = _VALUES_AT_ONCE // (len(rules.used_features) + 10)
    for start in range(0, len(positions), step):
        batch = positions[start : start + step]
        reasons = explain_within(rules, columns.take(np.array(batch)), limits)
        yield list(zip(batch, reasons, strict=True))


def _explain(
    rules: RuleSet, changer: Changer | None, rows: Columns, start: int
) -> Iterator[RowReasons]:
    decided = evaluator(rules).decide(rows)
    ids, accepted = decided.rule, decided.accepted
    positions = {rule.id: at for at, rule in enumerate(rules.rules)}
    changes = np.full(rows.rows, None)
    if changer:
        for rule_id, group in group_positions(ids):
            if len(rejected := group[~accepted[group]]):
                found = changer.into(positions[rule_id], rows.take(rejected))
                changes[rejected] = object_array(found)
        stuck = ~accepted & np.equal(changes, np.array(None))
        if changer.has_limits and stuck.any():
            ids[stuck], changes[stuck] = _detours(rules, changer, rows.take(stuck), ids[stuck])

    labels = np.full(rows.rows, rules.rejected_label, dtype=object)
    failed, met, distance, shares = np.empty((4, rows.rows), dtype=object)
    for rule_id, group in group_positions(ids):
        at, own = positions[rule_id], with_derived(rules.derived_features, rows.take(group))
        labels[group[accepted[group]]] = rules.rules[at].label
        distance[group], shares[group] = _shares(rules, at, own)
        failed[group], met[group] = _checks(rules, at, own, decided.feature[group])

    if rules.checks:
        failed = object_array(map(operator.add, _broken_checks(rules, rows), failed))

    fields = [accepted, labels, ids, decided.margin, failed, met, distance, shares, changes]
    return map(
        RowReasons,
        range(start, start + rows.rows),
        *(each.tolist() for each in fields),
        _candidates(rules, rows, ids),
        row_scores(rules, rows),
        (tuple(filter(None, texts)) for texts in zip(*decided.reasons.values(), strict=True)),
    )


def _broken_checks(rules: RuleSet, rows: Columns) -> Iterator[tuple[ValueCheck, ...]]:
    """For each row, the checks that it breaks, in order."""
    for at, broken in enumerate(evaluator(rules).broken(rows).tolist()):
        if not any(broken):
            yield ()
            continue
        shown = with_date_texts(rules, rows.take(slice(at, at + 1)))
        row = {name: nan_as_none(column)[0] for name, column in shown.arrays.items()}
        yield tuple(
            ValueCheck(
                c.column, row[c.column], "check", None, None, None, check=c, fault=c.fault(row)
            )
            for c in compress(rules.checks, broken)
        )


def _checks(
    rules: RuleSet, position: int, rows: Columns, blamed: NDArray[np.object_]
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """Each row's failed checks and its met ones, in the order that the lowering gives them."""
    run = evaluator(rules)
    checks, guard = run.program.checks(position), run.program.regions[position].guard
    spans = [c.condition.span if isinstance(c.condition, Interval) else _ANY for c in checks]
    if guard and not run.run(rows, [guard.in_range], bool).all():
        checks = checks + guard.checks
        spans += [(at, at) for at in rules.rules[position].region.axes(rules.names).centre]
    if not checks:
        nothing = object_array([()] * rows.rows)
        return nothing, nothing
    outputs = [each for check in checks for each in (check.rank, check.slack, check.is_upper)]
    found = run.run(rows, outputs, np.float64)
    ranks, slacks, is_upper = found[:, 0::3].astype(np.intp), found[:, 1::3], found[:, 2::3] == 1
    names = object_array(check.feature for check in checks)
    conditions = object_array(check.condition for check in checks)
    order = np.lexsort((slacks, ranks, names != blamed[:, None]))

    has_slack, (low, high) = slacks < BEYOND.value, np.transpose(spans)
    fields = [
        np.broadcast_to(names, ranks.shape),
        np.column_stack([nan_as_none(rows[name]) for name in names]),
        _problems(conditions, ranks, is_upper),
        np.where(has_slack, np.where(is_upper, high, low), np.nan),
        np.where(has_slack, 0.0 - slacks, np.nan),
        np.broadcast_to(conditions, ranks.shape),
        ranks < Rank.FAILS,
        _inputs(rules, rows, names, spans),
        np.broadcast_to(object_array(map(rules.windows.get, names)), ranks.shape),
    ]

    def records(wanted: NDArray[np.bool_]) -> NDArray[np.object_]:
        chosen = np.take_along_axis(wanted, order, axis=1)
        cells = np.nonzero(chosen)[0], order[chosen]
        values = [nan_as_none(each[cells]) for each in fields]
        return object_array(records_by_row(ValueCheck, values, chosen))

    is_met = ranks == Rank.MET
    return records(~is_met), records(is_met & np.not_equal(conditions, np.array(None)))


def _problems(
    conditions: NDArray[np.object_], ranks: NDArray[np.intp], is_upper: NDArray[np.bool_]
) -> NDArray[np.object_]:
    """Rows by checks: the `Problem` that each rank stands for, or None."""
    faults = ranks % len(Fault)
    asks_for_none = np.array([isinstance(condition, Missing) for condition in conditions])
    cases: dict[Problem | None, NDArray[np.bool_]] = {
        None: ranks == Rank.MET,
        "missing": faults == Fault.MISSING,
        "out of range": faults == Fault.OUT_OF_RANGE,
        "present": (faults == Fault.MISMATCH) & asks_for_none,
        "category": faults == Fault.MISMATCH,
        "above": is_upper,
        "below": ~is_upper,
    }
    first: NDArray[np.intp] = np.argmax(list(cases.values()), axis=0)
    return object_array(cases)[first]


def _shares(
    rules: RuleSet, position: int, rows: Columns
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """Each row's distance from a rule's centre, if it has one, and each feature's share of it."""
    run = evaluator(rules)
    lowered = run.program.regions[position]
    if lowered.sum is None or lowered.guard is None:
        return np.full(rows.rows, None), object_array([()] * rows.rows)
    in_range, total = run.run(rows, [lowered.guard.in_range, lowered.total], np.float64).T
    known = in_range == 1
    distance = np.where(known, np.sqrt(total) if lowered.is_squared else total, np.nan)

    axes = rules.rules[position].region.axes(rules.names)
    names, values = object_array(axes.names), rows.select(axes.names).numbers()
    terms = np.abs(run.terms(rows, lowered.sum))[known]
    order = np.argsort(-terms, axis=1, kind="stable")
    cells = np.nonzero(known)[0][:, None], order
    whole = terms.sum(axis=1, keepdims=True)
    fields = [
        names[order],
        nan_as_none(values[cells]),
        axes.centre[order],
        np.take_along_axis(terms, order, axis=1) / np.where(whole, whole, 1.0),
        _inputs(rules, rows, names, [(centre, centre) for centre in axes.centre])[cells],
    ]
    shares = records_by_row(Share, fields, np.broadcast_to(known[:, None], values.shape))
    return nan_as_none(distance), object_array(shares)


def _inputs(
    rules: RuleSet, rows: Columns, names: Iterable[str], spans: Sequence[tuple[float, float]]
) -> NDArray[np.object_]:
    """Rows by ``names``: the columns behind each, given the span that it should lie in."""
    formulas = {feature.name: feature.formula for feature in rules.derived_features}
    # A range of seconds since 1970 would tell a reader nothing.
    dates = {feature.name for feature in rules.used_features if feature.is_date}
    found = np.empty((rows.rows, len(spans)), dtype=object)
    found.fill(())
    for at, (name, span) in enumerate(zip(names, spans, strict=True)):
        if formula := formulas.get(name):
            columns = (
                _solve_for(formula, rows, column, _ANY if column in dates else span)
                for column in formula_inputs(formula)
            )
            found[:, at] = object_array(zip(*columns, strict=True))
    return found


def _solve_for(
    formula: Formula, rows: Columns, name: str, span: tuple[float, float]
) -> list[Input]:
    """For each row, the values of one column that would keep the formula within the span."""
    # With the other columns as unrelated constants, no part cancels by chance.
    others = {n: float(np.pi**at) for at, n in enumerate(formula_inputs(formula), 1) if n != name}
    ends = np.full((2, rows.rows), np.nan)
    if linear_terms(with_inputs(formula, others)):
        # On a straight line, the value at i is the intercept plus i times the slope.
        line = calculate(formula, {**rows.arrays, name: np.full(rows.rows, 1j)})
        ends = np.sort((np.array(span)[:, None] - line.real) / line.imag, axis=0)
        ends[~(np.abs(ends) <= MAX_VALUE)] = np.nan
    fields = (nan_as_none(field).tolist() for field in (rows[name], *ends))
    return [Input(name, *each) for each in zip(*fields, strict=True)]


def _detours(rules: RuleSet, changer: Changer, rows: Columns, ids: Any) -> tuple[Any, Any]:
    """For rows with no way into the rules ``ids``, the nearest rule that has one, and that way."""
    nearness = evaluator(rules).run(rows, evaluator(rules).program.nearness, np.float64)
    best, chosen, changes = np.full(rows.rows, -np.inf), ids.copy(), np.full(rows.rows, None)
    for position, (rule, near) in enumerate(zip(rules.rules, nearness.T, strict=True)):
        if len(group := np.flatnonzero((near > best) & (ids != rule.id))):
            for row, change in zip(group, changer.into(position, rows.take(group)), strict=True):
                if change:
                    best[row], chosen[row], changes[row] = near[row], rule.id, change
    return chosen, changes


def _candidates(
    rules: RuleSet, rows: Columns, winners: NDArray[np.int64]
) -> list[tuple[Candidate, ...]]:
    """For each row that several rules accept, those rules, with the winner first."""
    run = evaluator(rules)
    margins = run.rule_margins(rows)
    inside = margins >= 0
    contested = inside.sum(axis=1) > 1
    inside[~contested] = False
    outputs = list(chain.from_iterable(run.program.precedence))
    found = run.run(rows.take(contested), outputs, np.float64)
    rank, distance, votes = (found[:, part::3][inside[contested]] for part in range(3))
    row, at = np.nonzero(inside)
    is_squared = np.array([region.is_squared for region in run.program.regions])[at]
    ids = np.array([rule.id for rule in rules.rules])[at]
    fields = [
        ids,
        object_array(rule.label for rule in rules.rules)[at],
        margins[inside],
        nan_as_none(np.where(is_squared, np.sqrt(distance), distance)),
        np.where(np.isnan(votes), np.array(None), np.nan_to_num(votes).astype(np.int64)),
    ]
    order = np.lexsort((-margins[inside], rank, ids != winners[row], row))
    return records_by_row(Candidate, [each[order] for each in fields], inside)
