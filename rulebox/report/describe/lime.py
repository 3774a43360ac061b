"""The rules' own reasons beside LIME's estimates of them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest

from rulebox.explain.lime import (
    ComparedRow,
    LimeComparison,
    LimeExplanation,
    LimeSummary,
    LimeTerm,
    true_reason_text,
    true_reasons,
)
from rulebox.explain.scores import contributions_of, method_text
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.blocks import Block, Bullets, Card, Cards, Cell, Content, Heading, TableBlock
from rulebox.report.describe.rows import brief_check_text
from rulebox.report.wording import (
    answer_text,
    cut_short,
    lower_first,
    percent,
    short_number,
    with_sign,
)
from rulebox.rules import RuleSet, counted

MOST_LIME_ROWS = 3
_NEGLIGIBLE = 0.01
_GOOD, _POOR = 0.8, 0.5
_FEWEST_TO_CONCLUDE = 20


def comparison_blocks(
    rules: RuleSet,
    comparison: LimeComparison,
    title: Callable[[int], str] | None,
    *,
    everything: bool = False,
) -> Iterator[Block]:
    """Set out a comparison. ``title`` names the row at a position; without it none is shown."""
    rows = comparison.rows
    rejected = sum(not row.reasons.accepted for row in rows)
    yield from imitation_remarks(rules)
    compared = counted(len(rows), "row")
    yield f"{_own_title(rules)} reasons against LIME on {compared}, {rejected:,} rejected."
    yield _summary_table(rules, comparison)
    yield Heading("Findings")
    yield Bullets([*_conclusions(comparison), *_remarks(comparison)])
    if title is not None:
        shown, terms = (rows, None) if everything else (rows[:MOST_LIME_ROWS], comparison.top)
        yield Cards([_card(rules, row, title(row.row), terms) for row in shown], wide=True)
    yield Heading("How to read this")
    key = [
        comparison.score,
        f"Default: {comparison.default.settings}",
        f"Tuned: {comparison.tuned.settings} Its weights are slopes, not conditions.",
        f"{true_reason_text(rules)} ✓ marks a term of LIME's on such a feature.",
    ]
    if rules.derived_features:
        key.append("LIME sees only the table's columns, so any column of a true formula counts.")
    yield Bullets(key)


def _own_title(rules: RuleSet) -> str:
    """A score can be shared out in several ways, so its reasons are not called exact."""
    return "Model's" if method_text(rules) else "Exact"


def _summary_table(rules: RuleSet, comparison: LimeComparison) -> TableBlock:
    top, whole = comparison.top, partial(percent, places=0)
    measures: list[tuple[str, Content, Callable[[LimeSummary], Content]]] = [
        (
            "Top feature is a true reason",
            "by definition",
            lambda lime: percent(lime.top_is_true, 0),
        ),
        (
            f"True reasons among the top {top}",
            "by definition",
            lambda lime: percent(lime.overlap, 0),
        ),
        ("Weight that two seeds agree on", "no seed", lambda lime: _or_dash(lime.stability, whole)),
        ("Local fit (R²)", "no fit", lambda lime: f"{lime.local_fit:.2f}"),
        (
            "Distinct conditions",
            str(comparison.conditions),
            lambda lime: _or_dash(lime.conditions, str),
        ),
        ("Used both for and against", "–", lambda lime: _or_dash(lime.conflicting, str)),
        (
            "Time per row",
            _time(comparison.seconds_per_row),
            lambda lime: _time(lime.seconds_per_row),
        ),
    ]
    rows = [
        [name, exact, text(comparison.default), text(comparison.tuned)]
        for name, exact, text in measures
    ]
    return TableBlock(["Measure", _own_title(rules), "LIME default", "LIME tuned"], rows)


def _or_dash(value: float | None, text: Callable[[float], str]) -> str:
    return "–" if value is None else text(value)


def _time(seconds: float) -> Cell:
    text = f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} µs"
    return Cell(text, style="timing")


def _conclusions(comparison: LimeComparison) -> Iterator[str]:
    if len(comparison.rows) < _FEWEST_TO_CONCLUDE:
        yield (
            "These rows are examples, and too few to say how well LIME does. That takes "
            f"{_FEWEST_TO_CONCLUDE}, which rulebox compare tries unless told otherwise."
        )
        return
    default, tuned = comparison.default, comparison.tuned
    name, best = (
        ("tuned", tuned) if tuned.top_is_true > default.top_is_true else ("default", default)
    )
    hits = f"its top feature is a true reason in {percent(best.top_is_true, 0)} of runs"
    chance = f"a random feature would be in {percent(comparison.chance, 0)}"
    if best.top_is_true >= _GOOD and best.top_is_true > comparison.chance:
        yield f"LIME does well in its {name} set-up: {hits}, where {chance}."
    else:
        yield f"In LIME's better set-up, the {name} one, {hits}; {chance}."
    if abs(tuned.top_is_true - default.top_is_true) >= 0.2:
        worse = min(tuned.top_is_true, default.top_is_true)
        yield f"The set-up matters: in the other, that falls to {percent(worse, 0)}."
    if best.stability is not None:
        steady = "steady" if best.stability >= _GOOD else "unsteady"
        agreed = percent(best.stability, 0)
        yield f"The {name} set-up is {steady}: two seeds agree on {agreed} of its weight."
    if best.local_fit < _POOR:
        yield f"Its straight lines fit the score loosely, with a mean R² of {best.local_fit:.2f}."


def _remarks(comparison: LimeComparison) -> Iterator[str]:
    if (default := comparison.default).conflicting:
        yield (
            f"The default set-up uses {counted(default.conflicting, 'condition')} both for one "
            "row and against another."
        )
    if comparison.skipped:
        rows = counted(comparison.skipped, "row")
        yield f"LIME cannot take {rows} with a missing or out-of-range number. The rules can."


def _card(rules: RuleSet, row: ComparedRow, title: str, most: int | None) -> Card:
    """The true reasons beside LIME's leading terms. A tick marks one on a true feature."""
    reasons = row.reasons
    exact = {
        s.feature: f"{s.feature}: {percent(s.share, 0)} of the distance" for s in reasons.shares
    }
    # A column can break a check and meet its range. The graver text stays.
    exact |= {c.feature: brief_check_text(c) for c in reversed(reasons.failed + reasons.met)}
    for each in contributions_of(reasons.score):
        exact[each.feature] = f"{each.feature} adds {with_sign(short_number(each.amount))}"
    names = true_reasons(rules, reasons)
    true = cut_short([exact.get(name, f"{name}, in an earlier rule") for name in names], most)

    def term_text(term: LimeTerm) -> str:
        text = f"{term.weight:+.2g} {term.condition}"
        return f"{text} ✓" if term.feature in row.true_features else text

    def terms(explanation: LimeExplanation) -> list[str]:
        return [
            term_text(term)
            for term in explanation.terms[:most]
            if most is None or abs(term.weight) >= _NEGLIGIBLE * abs(explanation.terms[0].weight)
        ]

    rows = zip_longest(true, terms(row.default), terms(row.tuned), fillvalue="")
    table = TableBlock([_own_title(rules), "LIME default", "LIME tuned"], list(rows), "l")
    return Card(f"{title}: {lower_first(answer_text(rules, reasons.label))}", "", [table])
