"""How a score reads: what it means, where it is cut, and its terms where a person can read them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rulebox.report.blocks import Block, Card, Cards, Content, Folded, Table, Text
from rulebox.report.describe.rules import condition_text, formula_blocks
from rulebox.report.wording import joined, quoted, short_number
from rulebox.rules import (
    LEAF,
    Condition,
    Interval,
    Linear,
    RuleSet,
    Score,
    Scoring,
    Sum,
    Tree,
    Value,
    admits_missing,
    counted,
    number_text,
    value_text,
)

MOST_SCORE_LINES = 1_000
_OPEN_LINES = 100
_BRIEF_TERMS = 10
_MOST_SUMS = 12
_DEEPER = "│ "


def term_lines(scoring: Scoring) -> int:
    """The leaves and weights: what a listing would have to show."""
    return sum(len(term.weights) if isinstance(term, Tree) else 1 for term in scoring.terms)


def is_scorecard(scoring: Scoring) -> bool:
    """Whether each term looks at one feature, so that it can be read alone."""
    return all(len(_features(scoring, term)) < 2 for term in scoring.terms)


def _features(scoring: Scoring, term: Tree | Linear) -> set[str]:
    if isinstance(term, Linear):
        return {term.feature}
    return {scoring.splits[node][0].feature for node in term.nodes if node != LEAF}


def size_text(scoring: Scoring) -> str:
    """Such as ``a sum of 300 trees`` or ``3 sums of 20 terms each``."""
    sizes = sorted({len(each.terms) for each in scoring.sums})
    terms = counted(sizes[-1], "term" if is_scorecard(scoring) else "tree")
    if len(scoring.sums) == 1:
        return f"a sum of {terms}"
    return f"{len(scoring.sums):,} sums of {'up to ' * (len(sizes) > 1)}{terms} each"


def outcome_labels(rules: RuleSet, scoring: Scoring) -> list[Value]:
    """The answer for each outcome of the score."""
    assert isinstance(rules.body, Score)
    answers = {outcome.position: outcome.label for outcome in rules.body.outcomes}
    return [answers.get(outcome, rules.rejected_label) for outcome in range(scoring.outcomes)]


def answer_sentences(rules: RuleSet, scoring: Scoring) -> Iterator[str]:
    answers = outcome_labels(rules, scoring)
    names = [quoted(each) + " (rejected)" * (each == rules.rejected_label) for each in answers]
    if scoring.cutoff is None:
        yield f"Each class has a score: {scoring.meaning}."
        yield f"A row takes the class with the largest. The classes are {joined(names)}."
        return
    meaning = scoring.meaning.replace("the class", f"the class {quoted(scoring.sums[0].label)}")
    yield f"A row's score is {meaning}."
    side = "above" if scoring.strict else "at or above"
    yield (
        f"A row that scores {side} {short_number(scoring.cutoff)} is {names[1]}; any other is "
        f"{names[0]}."
    )
    if scoring.link and scoring.link.kind != "probability":
        # The way back through the link leaves noise in the last digits.
        known = float(f"{scoring.link.of(np.array([scoring.cutoff]))[0]:.12f}")
        yield f"As the model's {scoring.link.name}, that cut-off is {short_number(known)}."


def score_summary(rules: RuleSet, scoring: Scoring, ranked: Sequence[str]) -> Iterator[Block]:
    """What suits one screen. ``ranked`` names the features, with those to show first."""
    yield from formula_blocks(rules)
    lines = term_lines(scoring)
    if len(scoring.sums) == 1 and scoring.sums[0].terms and is_scorecard(scoring):
        yield from _leading_terms(scoring, ranked)
    else:
        yield from _sizes(scoring, exact=False)
    yield "--all lists every term." if lines <= MOST_SCORE_LINES else _too_long(lines)
    yield from _scored_rows(rules, exact=False)


def _leading_terms(scoring: Scoring, ranked: Sequence[str]) -> Iterator[Block]:
    (total,), place = scoring.sums, {name: at for at, name in enumerate(ranked)}
    terms = sorted(total.terms, key=lambda t: [place[name] for name in _features(scoring, t)])
    lines = [_in_brief(scoring, term) for term in terms[:_BRIEF_TERMS]]
    yield _start(scoring, total, short_number)
    yield Table(("Feature", "Adds"), lines, "l")
    if len(lines) == len(terms):
        return
    # Without a scaler's spread, nothing says how far a weight moves the score.
    if any(isinstance(term, Linear) and term.spread is None for term in terms):
        yield f"These are the first {len(lines)} of {len(terms):,} terms, in the model's order."
    else:
        yield f"These are the {len(lines)} most telling of {len(terms):,} terms."


def _in_brief(scoring: Scoring, term: Tree | Linear) -> tuple[str, str]:
    lines = [*_lines(scoring, term, exact=False)]
    if isinstance(term, Linear):
        return lines[0]
    name = "".join(_features(scoring, term))
    if any(not amount for _, amount in lines):
        return name, f"{short_number(min(term.weights))} to {short_number(max(term.weights))}"
    ends = (lines[int(pick(term.weights))] for pick in (np.argmin, np.argmax))
    return name, " to ".join(
        f"{amount} ({test.removeprefix(f'{name}: ')})" for test, amount in dict.fromkeys(ends)
    )


def score_in_full(rules: RuleSet, scoring: Scoring) -> Iterator[Block]:
    """Every number exactly, and every term if there are few enough to read."""
    if scoring.cutoff is None:
        yield "Of equal scores, that of the class listed first wins."
    elif short_number(scoring.cutoff) != number_text(scoring.cutoff):
        yield f"The cut-off is exactly {number_text(scoring.cutoff)}."
    yield from formula_blocks(rules)
    if (lines := term_lines(scoring)) > MOST_SCORE_LINES:
        yield from _sizes(scoring, exact=True)
        yield Text(_too_long(lines), "aside")
    else:
        yield " ".join(_how_to_read(scoring))
        cards = Cards([_card(scoring, each) for each in scoring.sums], wide=True)
        yield cards if lines <= _OPEN_LINES else Folded(f"All {lines:,} weights", [cards])
    yield from _scored_rows(rules, exact=True)


def _too_long(lines: int) -> str:
    return (
        f"Its {lines:,} weights are too many to read, and are not listed. The rule file holds them "
        "all: rulebox export MODEL --to json."
    )


def _sizes(scoring: Scoring, *, exact: bool) -> Iterator[Block]:
    number = number_text if exact else short_number
    text = "A score is its start plus each term"
    if not is_scorecard(scoring):
        text = (
            "Each tree leads a row, by a few tests of its values, to one leaf with a weight. A "
            "score is its start plus those weights"
        )
    yield text + f", divided by {number(scoring.divisor)}" * (scoring.divisor != 1) + "."
    shown = scoring.sums if exact else scoring.sums[:_MOST_SUMS]
    weights = [
        [w for t in each.terms for w in (t.weights if isinstance(t, Tree) else [t.weight])]
        for each in shown
    ]
    columns: dict[str, Sequence[Content]] = {
        "Score for": [value_text(each.label) for each in shown],
        "Start": [number(each.base) for each in shown],
        "Terms" if is_scorecard(scoring) else "Trees": [f"{len(s.terms):,}" for s in shown],
        "Weights": [f"{len(each):,}" for each in weights],
        "Least": [short_number(min(each, default=0.0)) for each in weights],
        "Greatest": [short_number(max(each, default=0.0)) for each in weights],
    }
    yield Table(list(columns), list(zip(*columns.values(), strict=True)), layout="stacked")
    if hidden := len(scoring.sums) - len(shown):
        yield f"--all adds {counted(hidden, 'more class', 'more classes')}."


def _how_to_read(scoring: Scoring) -> Iterator[str]:
    yield "Each numbered term adds one amount."
    if scoring.trees:
        yield "Where it has several lines, the first that holds counts."
    if not is_scorecard(scoring):
        yield "Under a line with no amount, choose likewise among those one level further in."
    if len(scoring.trees) < len([*scoring.terms]):
        yield "A formula adds 0 for a missing value."
    yield "Every number is exactly the one that runs."


def _start(scoring: Scoring, total: Sum, number: Callable[[float], str]) -> str:
    divided = f", and the sum is divided by {number(scoring.divisor)}" * (scoring.divisor != 1)
    return f"The score starts at {number(total.base)}. Each term is added{divided}."


def _card(scoring: Scoring, total: Sum) -> Card:
    lines = [
        ("" if at else str(place), *line)
        for place, term in enumerate(total.terms, start=1)
        for at, line in enumerate(_lines(scoring, term, exact=True))
    ]
    table = Table(("Term", "Feature", "Adds"), lines, "llr", "rule")
    blocks: list[Block] = [_start(scoring, total, number_text), *([table] if lines else [])]
    return Card(f"Score for {quoted(total.label)}", "", blocks)


def _lines(scoring: Scoring, term: Tree | Linear, *, exact: bool) -> Iterator[tuple[str, str]]:
    """A tree reads as "if, else if, otherwise", with the tests under a test one level deeper."""
    number = number_text if exact else short_number
    if isinstance(term, Linear):
        origin = f"(value {'−+'[term.origin < 0]} {number(abs(term.origin))})"
        yield term.feature, f"{origin if term.origin else 'value'} × {number(term.weight)}"
        return
    weights, depths, at = iter(term.weights), [0], 0
    while depths:
        depth, node = depths.pop(), term.nodes[at]
        if node == LEAF:
            yield _DEEPER * depth + ("otherwise" if at else "every row"), number(next(weights))
        else:
            split = scoring.splits[node]
            test = ", or ".join(condition_text(each, exact=exact) for each in split)
            ends = term.nodes[at + 1] == LEAF
            amount = number(next(weights)) if ends else ""
            yield f"{_DEEPER * depth}{split[0].feature}: {test}", amount
            depths += [depth] if ends else [depth, depth + 1]
            at += ends
        at += 1


def _is_any_number(condition: Condition) -> bool:
    return isinstance(condition, Interval) and condition.low is None and condition.high is None


def _scored_rows(rules: RuleSet, *, exact: bool) -> Iterator[Block]:
    """What a row needs to have a score at all."""
    conditions = rules.rules[0].region.conditions
    needed = [c.feature for c in conditions if _is_any_number(c) and not admits_missing(c)]
    limits = [
        (c.feature, condition_text(c, exact=exact)) for c in conditions if not _is_any_number(c)
    ]
    causes = []
    if needed:
        every = len(needed) == len(rules.tested_features)
        named = "any feature" if every else f"one of {joined(needed, None if exact else 3)}"
        causes.append(f"lacks a value for {needed[0] if len(needed) == 1 else named}")
    if limits:
        causes.append("fails one of these conditions")
    if causes:
        rejected = quoted(rules.rejected_label)
        yield f"A row that {' or '.join(causes)} has no score, and is rejected as {rejected}."
    if limits:
        yield Table(("Feature", "Must be"), limits, "l", "rule")
