"""The LIME comparison in plain words and small tables. Nothing here is escaped for any format."""

from collections.abc import Callable, Iterator
from itertools import zip_longest

from rulebox.audit.lime_comparison import ComparedRow, LimeComparison, LimeSummary
from rulebox.audit.lime_runner import LimeExplanation
from rulebox.report.text.document import Table
from rulebox.report.text.numbers import cut_short, percent
from rulebox.report.text.row_words import brief_check_text
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import counted

_TERMS = 3
_NEGLIGIBLE = 0.01
_GOOD, _POOR = 0.8, 0.5


def summary_table(comparison: LimeComparison) -> Table:
    """The last row holds the timings, which differ from run to run."""
    top = comparison.top
    measures: list[tuple[str, str, Callable[[LimeSummary], str]]] = [
        ("Top feature is a true reason", "by definition", lambda s: percent(s.top_is_true)),
        (f"True reasons among the top {top}", "by definition", lambda s: percent(s.overlap)),
        ("Weight that two seeds agree on", "no seed", lambda s: _or_dash(s.stability, percent)),
        ("Local fit (R²)", "no fit", lambda s: f"{s.local_fit:.2f}"),
        ("Distinct conditions", str(comparison.conditions), lambda s: _or_dash(s.conditions, str)),
        ("Used both for and against", "–", lambda s: _or_dash(s.conflicting, str)),
        ("Time per row", _time(comparison.seconds_per_row), lambda s: _time(s.seconds_per_row)),
    ]
    rows = [
        [name, exact, text(comparison.default), text(comparison.tuned)]
        for name, exact, text in measures
    ]
    return Table(["Measure", "Exact", "LIME default", "LIME tuned"], rows, numeric=(1, 2, 3))


def _or_dash(value: float | None, text: Callable[[float], str]) -> str:
    return "–" if value is None else text(value)


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"


def findings(comparison: LimeComparison) -> list[str]:
    """Sentences on what the figures show, for LIME as well as against it."""
    return list(_findings(comparison))


def _findings(comparison: LimeComparison) -> Iterator[str]:
    default, tuned = comparison.default, comparison.tuned
    name, best = (
        ("tuned", tuned) if tuned.top_is_true > default.top_is_true else ("default", default)
    )
    hits = f"its top feature is a true reason in {percent(best.top_is_true)} of runs"
    chance = f"a random feature would be in {percent(comparison.chance)}"
    if best.top_is_true >= _GOOD and best.top_is_true > comparison.chance:
        yield f"LIME does well in its {name} set-up: {hits}, where {chance}."
    else:
        yield f"In LIME's better set-up, the {name} one, {hits}; {chance}."
    if abs(tuned.top_is_true - default.top_is_true) >= 0.2:
        worse = min(tuned.top_is_true, default.top_is_true)
        yield f"The set-up matters: in the other, that falls to {percent(worse)}."
    if best.stability is not None:
        steady = "steady" if best.stability >= _GOOD else "unsteady"
        agreed = percent(best.stability)
        yield f"The {name} set-up is {steady}: two seeds agree on {agreed} of its weight."
    if best.local_fit < _POOR:
        yield f"Its straight lines fit the score loosely, with a mean R² of {best.local_fit:.2f}."
    if default.conflicting:
        yield (
            f"The default set-up uses {counted(default.conflicting, 'condition')} both for one "
            "row and against another."
        )
    if comparison.skipped:
        rows = counted(comparison.skipped, "row")
        yield f"LIME cannot take {rows} with a missing or out-of-range number. Exact reasons can."


def truth_text(rules: RuleSet) -> str:
    if rules.provenance.task == "closed-set":
        return "A true reason is a feature that the row's leaf tests."
    return (
        "A true reason is a failed condition of the nearest box, an accepted row's tightest "
        "condition, or one of the fewest features that make up half the distance from a centre."
    )


def row_table(rules: RuleSet, row: ComparedRow, most: int | None = _TERMS) -> Table:
    """The true reasons beside LIME's leading terms. A tick marks one on a true feature."""
    reasons = row.reasons
    exact = {s.feature: f"{s.feature}: {percent(s.share)} of the distance" for s in reasons.shares}
    exact |= {check.feature: brief_check_text(check) for check in reasons.failed + reasons.met}
    true = cut_short([exact[feature] for feature in row.true_features], most)

    def terms(explanation: LimeExplanation) -> list[str]:
        return [
            f"{term.weight:+.2g} {term.condition}" + " ✓" * (term.feature in row.true_features)
            for term in explanation.terms[:most]
            if most is None or abs(term.weight) >= _NEGLIGIBLE * abs(explanation.terms[0].weight)
        ]

    rows = zip_longest(true, terms(row.default), terms(row.tuned), fillvalue="")
    return Table(["Exact", "LIME default", "LIME tuned"], [list(cells) for cells in rows])
