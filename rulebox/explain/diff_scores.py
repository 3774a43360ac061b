"""How two scores differ, in a few sentences: nobody compares thousands of leaves."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rulebox.explain.importance import score_swings
from rulebox.rules import LEAF, Linear, RuleSet, Scoring, Tree, counted, number_text

_MOST_NAMED = 5


def score_changes(old: RuleSet, new: RuleSet) -> Iterator[str]:
    was, now = old.scoring, new.scoring
    if was is None or now is None:
        if was is not now:
            yield f"Only the {'new' if was is None else 'old'} model has a score."
        return
    if was.meaning != now.meaning:
        yield f"The score was {was.meaning}, and is {now.meaning}."
    if (was.cutoff, was.strict) != (now.cutoff, now.strict):
        yield f"The cut-off was {_cutoff(was)} and is {_cutoff(now)}."
    if _arithmetic(was) == _arithmetic(now):
        return
    yield "The scores are computed differently."
    before, after = (Counter(_term(s, tree) for tree in s.trees) for s in (was, now))
    if before != after:
        shared = counted((before & after).total(), "tree")
        yield f"It had {_size(was)}, and has {_size(now)}. The two share {shared}."
    yield from _weight_changes(was, now)
    yield from _share_changes(old, new)


def _cutoff(scoring: Scoring) -> str:
    if scoring.cutoff is None:
        return "absent"
    text = f"{'above' if scoring.strict else 'from'} {number_text(scoring.cutoff)}"
    if scoring.link and scoring.link.kind != "probability":
        text += f" ({scoring.link.name} {scoring.link.of(np.array([scoring.cutoff]))[0]:.6g})"
    return text


def _size(scoring: Scoring) -> str:
    return f"{counted(len(scoring.trees), 'tree')} with {scoring.leaves:,} leaves"


def _term(scoring: Scoring, term: Tree | Linear) -> tuple[object, ...]:
    """The same for two terms that give the same values and reasons, in any numbering of splits."""
    if isinstance(term, Linear):
        return term.feature, term.origin, term.weight
    splits = tuple(None if at == LEAF else scoring.splits[at] for at in term.nodes)
    return splits, term.weights, term.rows


def _arithmetic(scoring: Scoring) -> object:
    sums = [(s.label, s.base, [_term(scoring, term) for term in s.terms]) for s in scoring.sums]
    return scoring.divisor, sums


def _weight_changes(was: Scoring, now: Scoring) -> Iterator[str]:
    before, after = (
        {
            (term.feature, each.label): term.weight
            for each in scoring.sums
            for term in each.terms
            if isinstance(term, Linear)
        }
        for scoring in (was, now)
    )
    moved = [(key, before.get(key, 0.0), after.get(key, 0.0)) for key in before | after]
    moved = [each for each in moved if each[1] != each[2]]
    moved.sort(key=lambda each: -abs(each[2] - each[1]) / (abs(each[1]) + abs(each[2])))
    for (name, label), first, second in moved[:_MOST_NAMED]:
        whose = f" for {label!r}" * (len(now.sums) > 1)
        old, new = map(number_text, (first, second))
        yield f"The weight of {name!r}{whose} was {old} and is {new}."
    if rest := len(moved[_MOST_NAMED:]):
        yield f"{counted(rest, 'other weight')} changed by a smaller share."


def _share_changes(old: RuleSet, new: RuleSet) -> Iterator[str]:
    before, after = map(_shares, (old, new))
    moved = {name: abs(after.get(name, 0) - before.get(name, 0)) for name in before | after}
    names = [name for name in sorted(moved, key=lambda name: -moved[name]) if moved[name] >= 0.01]
    if before and after and names:
        moves = (f"{n!r} from {before.get(n, 0):.0%} to {after.get(n, 0):.0%}" for n in names)
        yield f"Importance moved most for {', '.join([*moves][:_MOST_NAMED])}."


def _shares(rules: RuleSet) -> dict[str, float]:
    swings: Counter[str] = Counter()
    for each in score_swings(rules, None)[0]:
        swings.update(each)
    total = swings.total()
    return {name: swing / total for name, swing in swings.items() if swing}
