"""Why the rules gave each row its answer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from rulebox.convert.converters import to_rules
from rulebox.engine.columns import Columns, columns_for
from rulebox.engine.evaluator import evaluator
from rulebox.explain.changes import Change, Changer, fixed_columns, groups, measure_text
from rulebox.explain.checks import Check, Share, by_row, findings, objects
from rulebox.explain.contributions import RowScore, row_scores
from rulebox.rules import Floats, Frozen, RuleSet, Value

if TYPE_CHECKING:
    import pandas

_CELLS_PER_BLOCK = 2**22
_VALUES_AT_ONCE = 2**17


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
    failed : tuple of Check
        Every condition of that rule which the row fails, with the main reason first. For a sphere,
        the values that are missing or out of range.
    met : tuple of Check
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
    """

    row: int
    accepted: bool
    label: Value
    rule: int
    margin: float
    failed: tuple[Check, ...]
    met: tuple[Check, ...]
    distance: float | None
    shares: tuple[Share, ...]
    change: Change | None
    candidates: tuple[Candidate, ...]
    score: RowScore | None = None

    @property
    def main_feature(self) -> str | None:
        """The feature of a rejected row's main reason, as in the SQL and Python exports."""
        causes = self.failed or self.shares or (self.score.contributions if self.score else ())
        return causes[0].feature if causes and not self.accepted else None


@dataclass(frozen=True, repr=False)
class Reasons:
    """A `RowReasons` for each row, in order. It can be indexed and iterated.

    Attributes
    ----------
    rows : tuple of RowReasons
    measure : str
        A sentence that says how the size of a change is measured.
    """

    rows: tuple[RowReasons, ...]
    measure: str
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
        if any(scores := [row.score for row in self.rows]):
            frame["score"] = [s.value if s else np.nan for s in scores]
            frame["baseline"] = [s.baseline if s else np.nan for s in scores]
            frame["contributions"] = [
                s and {each.feature: each.amount for each in s.contributions} for s in scores
            ]
        return frame


def explain_rows(
    rules: RuleSet, X: Any, *, fixed: Iterable[str] | str | None = None, changes: bool = True
) -> Reasons:
    """Give the exact reasons for each row's answer, and a way in for each rejected row.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes.
    X : array or data frame of shape (n_rows, n_features)
    fixed : str or iterable of str, optional
        Columns that no change may touch, such as age. A row that cannot reach its nearest rule
        without them is told about the nearest that it can reach.
    changes : bool, default=True
        False leaves the changes out. For scores and formulas they take nearly all of the time.

    Returns
    -------
    Reasons
    """
    rules = to_rules(rules)
    columns = columns_for(rules, X)
    fixed = fixed_columns(rules, fixed)
    changer = Changer(rules, fixed) if changes else None
    step = max(64, _CELLS_PER_BLOCK // (2 * len(rules) + len(rules.used_features)))
    rows: list[RowReasons] = []
    # Arithmetic runs on whole blocks, so it also meets the unusable values that it sets aside.
    with np.errstate(all="ignore"):
        for start in range(0, columns.rows, step):
            rows += _explain(rules, changer, columns.take(slice(start, start + step)), start)
    return Reasons(tuple(rows), measure_text(rules, fixed), columns.index)


def _explain(
    rules: RuleSet, changer: Changer | None, rows: Columns, start: int
) -> Iterator[RowReasons]:
    program = evaluator(rules).program
    margins = [region.margin for region in program.regions]
    contest = program.votes if rules.overlap == "vote" else []
    if rules.overlap == "nearest":
        contest = [region.total for region in program.regions]
    decided = evaluator(rules).decide(rows)
    ids, accepted, margin = decided.rule, decided.accepted, decided.margin
    results = evaluator(rules).run(rows, [*margins, *contest], np.float64)
    by_rule = results[:, : len(rules)]

    positions = {rule.id: at for at, rule in enumerate(rules.rules)}
    changes = np.full(rows.rows, None)
    for rule_id, group in groups(ids):
        if changer and len(group := group[~accepted[group]]):
            changes[group] = objects(changer.into(positions[rule_id], rows.take(group)))
    stuck = ~accepted & np.equal(changes, np.array(None))
    if changer and changer.has_fixed and stuck.any():
        ids[stuck], changes[stuck] = _detours(rules, changer, rows.take(stuck), ids[stuck])

    labels = np.full(rows.rows, rules.rejected_label, dtype=object)
    found = np.empty((4, rows.rows), dtype=object)
    for rule_id, group in groups(ids):
        at = positions[rule_id]
        labels[group[accepted[group]]] = rules.rules[at].label
        for whole, part in zip(
            found, findings(rules, at, rows.take(group), decided.feature[group]), strict=True
        ):
            whole[group] = objects(part)

    candidates = _candidates(rules, ids, by_rule, results[:, len(rules) :])
    fields = [accepted, labels, ids, margin, *found, changes]
    numbers = range(start, start + rows.rows)
    scores = row_scores(rules, rows)
    return map(RowReasons, numbers, *(each.tolist() for each in fields), candidates, scores)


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
    rules: RuleSet, winners: Any, margins: Floats, contest: Floats
) -> Sequence[tuple[Candidate, ...]]:
    """``contest`` holds each rule's distance or each label's votes, as the overlap requires."""
    inside = margins >= 0
    inside[inside.sum(axis=1) < 2] = False
    row, at = np.nonzero(inside)
    ids = np.array([rule.id for rule in rules.rules])[at]
    margin = margins[row, at]
    distance = votes = np.full(len(row), None)
    rank = -margin
    if rules.overlap == "first":
        rank = at.astype(np.float64)
    elif rules.overlap == "nearest":
        rank = contest[row, at]
        distance = np.sqrt(rank) if rules.rules[0].region.norm == "euclidean" else rank
    elif rules.overlap == "vote":
        places = {label: place for place, label in enumerate(rules.labels)}
        place = np.array([places[rule.label] for rule in rules.rules])[at]
        votes = contest[row, place].astype(np.int64)
        rank = -votes
    order = np.lexsort((-margin, rank, ids != winners[row], row))
    labels = objects(rule.label for rule in rules.rules)[at]
    return by_row(Candidate, [f[order] for f in (ids, labels, margin, distance, votes)], inside)


def explain_in_batches(
    rules: RuleSet, columns: Columns, positions: Sequence[int], fixed: Sequence[str]
) -> Iterator[list[tuple[int, RowReasons]]]:
    """Each position with its reasons. Those of a whole table can be far larger than the table."""
    step = _VALUES_AT_ONCE // (len(rules.used_features) + 10)
    for start in range(0, len(positions), step):
        batch = positions[start : start + step]
        reasons = explain_rows(rules, columns.take(np.array(batch)), fixed=fixed)
        yield list(zip(batch, reasons, strict=True))
