"""How far each feature moves a score: on rows, or by what the model keeps of its training rows."""

from collections import defaultdict

import numpy as np

from rulebox.rules import LEAF, Columns, Linear, Means, RuleSet, Scoring, Sum, counted, evaluator

Swings = dict[str, float]

_MOST_ROWS = 2_000
# The mean distance of a normal value from its mean, in standard deviations.
_MEAN_DISTANCE = (2 / np.pi) ** 0.5
_ON_ROWS = (
    "A feature counts for more the further its contribution to the score lies from its average, "
    "on {rows}."
)
_FROM_THE_MODEL = (
    "A feature counts for more the further its splits or its weight move the score of a typical "
    "training row."
)
_UNKNOWN = (
    "The model keeps no spread of its features, so their weights cannot be compared; give data to "
    "rank them."
)


def score_swings(rules: RuleSet, columns: Columns | None) -> tuple[list[Swings], str]:
    """For each sum, the swing of each feature in the score's units; and what that means."""
    assert rules.scoring is not None
    if columns is not None and len(scored := _scored_rows(rules, columns)):
        rows = columns.take(scored[:: -(-len(scored) // _MOST_ROWS)])
        of = f"{rows.rows:,} of " * (rows.rows < len(scored))
        meaning = _ON_ROWS.format(rows=f"{of}the {counted(len(scored), 'row')} given")
        return [_on_rows(rules, rows, at) for at in range(len(rules.scoring.sums))], meaning
    if any(isinstance(term, Linear) and term.spread is None for term in rules.scoring.terms):
        return [{} for _ in rules.scoring.sums], _UNKNOWN
    return [_from_the_model(rules.scoring, each) for each in rules.scoring.sums], _FROM_THE_MODEL


def _scored_rows(rules: RuleSet, columns: Columns) -> np.ndarray:
    run = evaluator(rules)
    return np.flatnonzero(run.run(columns, [run.program.has_score], bool))


def _on_rows(rules: RuleSet, rows: Columns, position: int) -> Swings:
    run = evaluator(rules)
    assert rules.scoring is not None and run.program.scope.score is not None
    parts = run.program.scope.score.contributions(position)
    added = run.run(rows, [*parts.values()], np.float64) / rules.scoring.divisor
    return dict(zip(parts, np.abs(added - added.mean(axis=0)).mean(axis=0).tolist(), strict=True))


def _from_the_model(scoring: Scoring, total: Sum) -> Swings:
    """Each split counts alone, so two that cancel out on a row both count."""
    swings: Swings = defaultdict(float)
    for term in total.terms:
        if isinstance(term, Linear):
            swings[term.feature] += abs(term.weight * (term.spread or 0.0)) * _MEAN_DISTANCE
            continue
        otherwise, rows, means = Means.of(term.nodes, term.weights, term.rows)
        for at, node in enumerate(term.nodes):
            if node != LEAF and rows[0]:
                moved = sum(rows[to] * abs(means[to] - means[at]) for to in (at + 1, otherwise[at]))
                swings[scoring.splits[node][0].feature] += moved / rows[0] / scoring.divisor
    return swings
