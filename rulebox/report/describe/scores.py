"""How a score reads: what it means, where it is cut, and its terms where a person can read them."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from rulebox.explain.changes import Change
from rulebox.explain.reasons import RowReasons
from rulebox.explain.scores import Contribution, RowScore
from rulebox.report.blocks import (
    Block,
    Bullets,
    Card,
    Cards,
    Cell,
    Content,
    Folded,
    Heading,
    TableBlock,
    Text,
)
from rulebox.report.describe.rules import by_support, condition_text, formula_blocks
from rulebox.report.wording import (
    answer_name,
    answer_text,
    joined,
    short_number,
    task_words,
    told_apart,
    with_sign,
)
from rulebox.rules import (
    LEAF,
    Condition,
    Interval,
    Linear,
    Rule,
    RuleSet,
    Score,
    Scoring,
    Sum,
    Task,
    Tree,
    Value,
    admits_missing,
    counted,
    number_text,
    quoted,
    value_text,
)

MOST_SCORE_LINES = 1_000
_OPEN_LINES = 100
_BRIEF_TERMS = 10
_MOST_SUMS = 12
_MOST_RIVALS = 3
_DEEPER = "│ "


class ScorePresentation:
    """How a score reads. It has the methods of a `RegionsPresentation`."""

    ranking_limit = "A score ranks rows. As a probability it needs checking on new rows."

    def __init__(self, rules: RuleSet, score: Score) -> None:
        self.rules, self._score, self._scoring = rules, score, score.scoring

    def size(self) -> tuple[int, str]:
        longest = max(len(each.terms) for each in self._scoring.sums)
        return longest, "term" if _is_scorecard(self._scoring) else "tree"

    def size_text(self) -> str:
        """Such as ``a sum of 300 trees`` or ``3 sums of 20 terms each``."""
        sums, terms = self._scoring.sums, counted(*self.size())
        if len(sums) == 1:
            return f"a sum of {terms}"
        if len({len(each.terms) for each in sums}) > 1:
            terms = f"up to {terms}"
        return f"{len(sums):,} sums of {terms} each"

    def answer_sentences(self) -> Iterator[str]:
        scoring = self._scoring
        names = [
            f"{quoted(each)} (rejected)" if each == self.rules.rejected_label else quoted(each)
            for each in self._score.answers(self.rules.rejected_label)
        ]
        if scoring.cutoff is None:
            yield f"Each class has a score: {scoring.meaning}."
            yield f"A row takes the class with the largest. The classes are {joined(names)}."
            return
        yield f"A row's {_score_name(scoring, scoring.sums[0].label)} is {scoring.meaning}."
        side = "above" if scoring.strict else "at or above"
        yield (
            f"A row that scores {side} {short_number(scoring.cutoff)} is {names[1]}; any other is "
            f"{names[0]}."
        )
        if scoring.link and scoring.link.kind != "probability":
            # The way back through the link leaves noise in the last digits.
            known = float(f"{scoring.link.of(np.array([scoring.cutoff]))[0]:.12f}")
            yield f"As the model's {scoring.source_name}, that cut-off is {short_number(known)}."

    def summary(self, ranked: Sequence[str]) -> Iterator[Block]:
        scoring = self._scoring
        yield Heading("The score")
        yield from formula_blocks(self.rules)
        lines = _term_lines(scoring)
        if len(scoring.sums) == 1 and lines <= _OPEN_LINES and _has_points_for_ranges(scoring):
            yield from _points(scoring)
        elif len(scoring.sums) == 1 and scoring.sums[0].terms and _is_scorecard(scoring):
            yield from _leading_terms(scoring, ranked)
        else:
            yield from _sizes(scoring, exact=False)
        yield "--all lists every term." if lines <= MOST_SCORE_LINES else _too_long(lines)
        yield from _scored_rows(self.rules, self._score, exact=False)

    def in_full(self) -> Iterator[Block]:
        yield Heading("The score")
        yield from self._every_term()

    def in_a_notebook(self) -> Iterator[Block]:
        return self._every_term()

    def in_a_report(self) -> Iterator[Block]:
        yield " ".join(self.answer_sentences())
        yield from self._every_term()

    def _every_term(self) -> Iterator[Block]:
        """Every number exactly, and every term if there are few enough to read."""
        scoring = self._scoring
        if len(scoring.sums) > 1:
            yield "Of equal scores, that of the class listed first wins."
        elif scoring.cutoff is not None and short_number(scoring.cutoff) != number_text(
            scoring.cutoff
        ):
            yield f"The cut-off is exactly {number_text(scoring.cutoff)}."
        yield from formula_blocks(self.rules)
        if (lines := _term_lines(scoring)) > MOST_SCORE_LINES:
            yield from _sizes(scoring, exact=True)
            yield Text(_too_long(lines), "aside")
        else:
            yield " ".join(_how_to_read(scoring))
            cards = Cards([_card(scoring, each) for each in scoring.sums], wide=True)
            yield cards if lines <= _OPEN_LINES else Folded(f"All {lines:,} weights", [cards])
        yield from _scored_rows(self.rules, self._score, exact=True)

    def what_is_signed(self) -> Block:
        if (lines := _term_lines(self._scoring)) <= MOST_SCORE_LINES:
            return "The printed report holds every term of the score."
        text = f"The report does not list the score's {lines:,} weights."
        return Text(f"{text} Keep the rule file with it.", "warning")

    def sql_form(self) -> str:
        return "select"

    def record(self) -> dict[str, object]:
        rules = self.rules
        return {"overlap": rules.overlap, "rules": by_support(rules), "scoring": self._scoring}

    def outlier_limit(self) -> str:
        if self.rules.task in (Task.FILTER, Task.CLASSIFY_WITH_UNKNOWN):
            return "A row is scored however unlike the training rows it is. No outlier is found."
        return task_words(self.rules).limit

    def unusual_values(self, optional: Sequence[str]) -> Iterator[str]:
        if optional:
            yield f"A row that lacks {joined(optional)} is still scored, as in the source model."
        yield (
            "A row on which the source model would raise an error has no score, nor has one with "
            f"a number beyond ±1e50. It {_without_a_score(self.rules)}."
        )
        if any(feature.kind == "category" for feature in self.rules.used_features):
            yield (
                "Categories must match exactly, in case and spaces. Unless a condition lists the "
                "allowed ones, a new or misspelt category is scored without a warning."
            )

    def row_story(
        self, rule: Rule, row: RowReasons, reasons: Sequence[str], most: int | None
    ) -> Iterator[Block]:
        opening = f"{answer_text(self.rules, row.label)}."
        if row.score:
            yield f"{opening} {_score_text(self._scoring, row.score)}"
            yield _contribution_table(row.score, most, len(row.reasons))
        else:
            yield f"{opening} It has no score, since the model cannot take all its values."
            yield Bullets(reasons)

    def no_change_text(self, row: RowReasons) -> str:
        return "No change was found that gets it accepted."

    def change_text(self, rule: Rule, change: Change, edits: str) -> str:
        return (
            f"Smallest change found (size {change.size:.3g}): {edits}. "
            f"It is then accepted as {answer_name(self.rules, change.label)}."
        )


class ValuePresentation(ScorePresentation):
    """How a regressor reads."""

    ranking_limit = "A value is an estimate. The model does not say how far off it may be."

    def answer_sentences(self) -> Iterator[str]:
        yield f"It predicts a number. A row's score is {self._scoring.meaning}."

    def row_story(
        self, rule: Rule, row: RowReasons, reasons: Sequence[str], most: int | None
    ) -> Iterator[Block]:
        if row.score is None:
            yield "It has no value, since the model cannot take the row."
            yield Bullets(reasons)
            return
        number, link = number_text if most is None else short_number, self._scoring.link
        value = float(link.of(np.array([row.score.value]))[0]) if link else row.score.value
        yield f"Its value is {number(value)}." + (
            f" The score is {self._scoring.meaning}." if link else ""
        )
        by_size = replace(row.score, contributions=tuple(row.score.by_size))
        yield _contribution_table(by_size, most)

    def no_change_text(self, row: RowReasons) -> str:
        return "No change was found that gives it a value."

    def change_text(self, rule: Rule, change: Change, edits: str) -> str:
        return f"To get a value: {edits}."


def _score_name(scoring: Scoring, label: Value) -> str:
    return "score" if scoring.regression else f"score for {quoted(label)}"


def _without_a_score(rules: RuleSet) -> str:
    if rules.task is Task.REGRESS:
        return "gets no value"
    return f"is rejected as {answer_name(rules, rules.rejected_label)}"


def _term_lines(scoring: Scoring) -> int:
    """The leaves and weights: what a listing would have to show."""
    return sum(len(term.weights) if isinstance(term, Tree) else 1 for term in scoring.terms)


def _is_scorecard(scoring: Scoring) -> bool:
    """Whether each term looks at one feature, so that it can be read alone."""
    return all(len(_features(scoring, term)) < 2 for term in scoring.terms)


def _features(scoring: Scoring, term: Tree | Linear) -> set[str]:
    if isinstance(term, Linear):
        return {term.feature}
    return {scoring.splits[node][0].feature for node in term.nodes if node != LEAF}


def _has_points_for_ranges(scoring: Scoring) -> bool:
    """Whether it is a scorecard over bins: one whose ranges leave no other number to a term."""

    def is_binned(tree: Tree) -> bool:
        splits = (scoring.splits[node] for node in tree.nodes if node != LEAF)
        return _is_unreached(tree) and any(isinstance(split[0], Interval) for split in splits)

    return _is_scorecard(scoring) and any(map(is_binned, scoring.trees))


def _is_unreached(tree: Tree) -> bool:
    """Whether a tree's last leaf only closes its list: it has no rows, and adds nothing."""
    return len(tree.weights) > 1 and not tree.rows[-1] and not tree.weights[-1]


def _points(scoring: Scoring) -> Iterator[Block]:
    (total,), rows = scoring.sums, []
    for term in total.terms:
        name = "".join(_features(scoring, term))
        lines = list(_lines(scoring, term, exact=False, implied=name))
        if isinstance(term, Linear):
            lines = [("any number", lines[0][1])]
        rows += [("" if at else name, *line) for at, line in enumerate(lines)]
    yield _start(scoring, total, short_number)
    yield TableBlock(("Feature", "Value", "Points"), rows, "llr")


def _leading_terms(scoring: Scoring, ranked: Sequence[str]) -> Iterator[Block]:
    (total,), place = scoring.sums, {name: at for at, name in enumerate(ranked)}
    weighted = {term.feature for term in total.terms if isinstance(term, Linear)}

    def rank(term: Tree | Linear) -> tuple[bool, list[int]]:
        """A weighted feature's other terms, as for a missing value, come after all the rest."""
        names = _features(scoring, term)
        return isinstance(term, Tree) and names <= weighted, [place[name] for name in names]

    terms = sorted(total.terms, key=rank)
    lines = [_in_brief(scoring, term) for term in terms[:_BRIEF_TERMS]]
    yield _start(scoring, total, short_number)
    yield TableBlock(("Feature", "Adds"), lines, "l")
    if len(lines) == len(terms):
        return
    # Without a scaler's spread, nothing says how far a weight moves the score.
    is_unscaled = any(isinstance(term, Linear) and term.spread is None for term in terms)
    if is_unscaled and not scoring.has_reference:
        yield f"These are the first {len(lines)} of {len(terms):,} terms, in the model's order."
    else:
        yield f"These are the {len(lines)} most telling of {len(terms):,} terms."


def _in_brief(scoring: Scoring, term: Tree | Linear) -> tuple[str, str]:
    if isinstance(term, Linear):
        return next(_lines(scoring, term, exact=False))
    name = "".join(_features(scoring, term))
    lines = list(_lines(scoring, term, exact=False, implied=name))
    if any(not amount for _, amount in lines):
        return name, f"{short_number(min(term.weights))} to {short_number(max(term.weights))}"
    # A missing value is listed first, and often adds what the category that fills it in does.
    last_first = list(zip(term.weights, lines, strict=False))[::-1]
    ends = (pick(last_first, key=itemgetter(0))[1] for pick in (min, max))
    return name, " to ".join(f"{amount} ({test})" for test, amount in dict.fromkeys(ends))


def _too_long(lines: int) -> str:
    return (
        f"Its {lines:,} weights are too many to read, and are not listed. The rule file holds them "
        "all, and export writes it with --to json."
    )


def _sizes(scoring: Scoring, *, exact: bool) -> Iterator[Block]:
    number = number_text if exact else short_number
    text = "A score is its start plus each term"
    if not _is_scorecard(scoring):
        text = (
            "Each tree leads a row, by a few tests of its values, to one leaf with a weight. A "
            "score is its start plus those weights"
        )
    if scoring.divisor != 1:
        text += f", divided by {number(scoring.divisor)}"
    yield f"{text}."
    shown = scoring.sums if exact else scoring.sums[:_MOST_SUMS]
    weights = [
        [w for t in each.terms for w in (t.weights if isinstance(t, Tree) else [t.weight])]
        for each in shown
    ]
    columns: dict[str, Sequence[Content]] = {
        "Score for": [value_text(each.label) for each in shown],
        "Start": [number(each.base) for each in shown],
        "Terms" if _is_scorecard(scoring) else "Trees": [f"{len(s.terms):,}" for s in shown],
        "Weights": [f"{len(each):,}" for each in weights],
        "Least": [short_number(min(each, default=0.0)) for each in weights],
        "Greatest": [short_number(max(each, default=0.0)) for each in weights],
    }
    if scoring.regression:
        del columns["Score for"]
    yield TableBlock.of_columns(columns, "lr", "stacked")
    if hidden := len(scoring.sums) - len(shown):
        yield f"--all adds {counted(hidden, 'more class', 'more classes')}."


def _how_to_read(scoring: Scoring) -> Iterator[str]:
    yield "Each numbered term adds one amount."
    if scoring.trees:
        yield "Where it has several lines, the first that holds counts."
    if not _is_scorecard(scoring):
        yield "Under a line with no amount, choose likewise among those one level further in."
    if len(scoring.trees) < len([*scoring.terms]):
        yield "A formula adds 0 for a missing value."
    yield "Every number is exactly the one that runs."


def _start(scoring: Scoring, total: Sum, number: Callable[[float], str]) -> str:
    text = f"The score starts at {number(total.base)}. Each term is added"
    if scoring.divisor != 1:
        text += f", and the sum is divided by {number(scoring.divisor)}"
    return f"{text}."


def _card(scoring: Scoring, total: Sum) -> Card:
    lines = [
        ("" if at else str(place), *line)
        for place, term in enumerate(total.terms, start=1)
        for at, line in enumerate(_lines(scoring, term, exact=True))
    ]
    table = TableBlock(("Term", "Feature", "Adds"), lines, "llr", "rule")
    blocks: list[Block] = [_start(scoring, total, number_text), *([table] if lines else [])]
    return Card("Score" if scoring.regression else f"Score for {quoted(total.label)}", "", blocks)


def _lines(
    scoring: Scoring, term: Tree | Linear, *, exact: bool, implied: str | None = None
) -> Iterator[tuple[str, str]]:
    """A tree reads as "if, else if, otherwise", with the tests under a test one level deeper.

    A test of the ``implied`` feature does not name it.
    """
    number = number_text if exact else short_number
    if isinstance(term, Linear):
        sign = "+" if term.origin < 0 else "−"
        origin = f"(value {sign} {number(abs(term.origin))})"
        yield term.feature, f"{origin if term.origin else 'value'} × {number(term.weight)}"
        return
    weights, depths, at = iter(term.weights), [0], 0
    while depths:
        depth, node = depths.pop(), term.nodes[at]
        if node == LEAF:
            amount = number(next(weights))
            if exact or at < len(term.nodes) - 1 or depth or not _is_unreached(term):
                yield _DEEPER * depth + ("otherwise" if at else "every row"), amount
        else:
            split = scoring.splits[node]
            test = ", or ".join(_test_text(each, exact) for each in split)
            ends = term.nodes[at + 1] == LEAF
            amount = number(next(weights)) if ends else ""
            if split[0].feature != implied:
                test = f"{split[0].feature}: {test}"
            yield _DEEPER * depth + test, amount
            depths += [depth] if ends else [depth, depth + 1]
            if ends:
                at += 1
        at += 1


def _test_text(condition: Condition, exact: bool) -> str:
    """As `condition_text`, but a range that stops just short of a round number ends under it."""
    if isinstance(condition, Interval) and condition.high is not None:
        after = math.nextafter(condition.high, math.inf)
        if len(repr(after)) + 8 < len(repr(condition.high)):
            number = number_text if exact else short_number
            start = "" if condition.low is None else f"{number(condition.low)} to "
            gaps = ", or missing" if condition.or_missing else ""
            return f"{start}under {number(after)}{gaps}"
    return condition_text(condition, exact=exact)


def _is_any_number(condition: Condition) -> bool:
    return isinstance(condition, Interval) and condition.low is None and condition.high is None


def _scored_rows(rules: RuleSet, score: Score, *, exact: bool) -> Iterator[Block]:
    """What a row needs to have a score at all."""
    conditions = score.conditions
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
        yield f"A row that {' or '.join(causes)} has no score, and {_without_a_score(rules)}."
    if limits:
        yield TableBlock(("Feature", "Must be"), limits, "l", "rule")


def _contribution_table(score: RowScore, most: int | None, reasons: int = 0) -> TableBlock:
    """A row's contributions and its score. Past its ``reasons`` and ``most``, all share a line."""
    shown, number = score.contributions, number_text if most is None else short_number
    if not score.is_from_average:
        # By name, and the first few, since no order or choice by amount would mean anything.
        shown = tuple(sorted(shown, key=lambda each: each.feature))[: most and 4 * most]
    elif most is not None and len(shown) > most + 1:
        kept = [*dict.fromkeys([*shown[: reasons or 1], *score.by_size])][: max(most, reasons)]
        shown = tuple(each for each in shown if each in kept)
    lines: list[list[Content]] = [["Baseline", "", number(score.baseline)]]
    lines += [
        [each.feature, _value_text(each, most), with_sign(number(each.amount))] for each in shown
    ]
    if others := len(score.contributions) - len(shown):
        rest = sum(each.amount for each in score.contributions if each not in shown)
        lines.append([counted(others, "other feature"), "", with_sign(number(rest))])
    lines.append([Cell("Score", style="strong"), "", Cell(number(score.value), style="strong")])
    return TableBlock(["Feature", "Value", "Adds"], lines, "llr", "rule")


def _value_text(contribution: Contribution, most: int | None) -> str:
    value = contribution.value
    return short_number(value) if isinstance(value, float) and most else quoted(value)


def _score_text(scoring: Scoring, score: RowScore) -> str:
    name = f"Its {_score_name(scoring, score.label)}"
    if score.cutoff is None:
        rivals = [f"{told_apart(s, score.value)[0]} for {quoted(c)}" for c, s in score.rivals]
        value, runner_up = told_apart(score.value, score.rivals[0][1])
        tie = " A tie goes to the earlier class." if value == runner_up else ""
        return f"{name} is {value}, against {joined(rivals, _MOST_RIVALS)}.{tie}"
    value, cutoff = told_apart(score.value, score.cutoff)
    side = "above" if score.value > score.cutoff else "below"
    if score.value == score.cutoff:
        side = "exactly on"
    text = f"{name} is {value}, {side} the cut-off of {cutoff}."
    if scoring.link and scoring.link.kind != "probability":
        own, bar = told_apart(*scoring.link.of(np.array([score.value, score.cutoff])).tolist())
        text += f" As the model's {scoring.source_name}, that is {own} against {bar}."
    return text
