"""A rejected row's reasons after its main one, and the user's own wording for all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from rulebox.engine import expression as ex
from rulebox.engine.expression import Branch, any_of, first_of, greatest, one_of
from rulebox.engine.regions import Cause
from rulebox.rules import MAX_REASONS, RuleSet

# The names of the answers that hold reasons, in order.
REASONS = ("reason", *(f"reason_{place}" for place in range(2, MAX_REASONS + 1)))
ALWAYS = ex.AllOf(())

_ZERO, _NO_REASON = ex.Number(0.0), ex.Reason("", "")
# In place of a column's number: no reason may follow, or the reason is not among the causes.
_NONE, _OTHER = ex.Number(0), ex.Number(-1)

# For each feature, tests and the cause that the first of them to hold gives it.
Causes = Mapping[str, Sequence[tuple[ex.Expression, Cause]]]


def reword(reason: ex.Expression, texts: Mapping[str, str]) -> ex.Expression:
    """The reason, in the user's own words where they gave some for the feature that it blames."""
    if not texts:
        return reason
    return _map_reasons(reason, lambda each: replace(each, text=texts.get(each.feature, each.text)))


def further_reasons(rules: RuleSet, main: ex.Expression, causes: Causes) -> list[ex.Expression]:
    """The reasons from the second on: the strongest causes, with ties to the earlier feature.

    Features that the user words alike are one reason, as strong as the strongest of them.
    """
    groups: dict[object, list[str]] = defaultdict(list)
    for name in filter(causes.__contains__, rules.names):
        groups[rules.reason_texts.get(name) or (name,)].append(name)
    if not groups:
        return [_NO_REASON] * (rules.max_reasons - 1)
    members = {ex.Number(at): names for at, names in enumerate(groups.values(), start=1)}
    number_of = {name: number for number, names in members.items() for name in names}

    def main_number(reason: ex.Reason) -> ex.Expression:
        if not reason.feature or reason.feature in rules.selectors:
            return _NONE
        return number_of.get(reason.feature, _OTHER)

    first = ex.Step("cause_1", _map_reasons(main, main_number, "_cause"), is_barrier=True)
    is_alone = ex.Equal(first, _NONE)
    strengths: dict[ex.Number, ex.Expression] = {}
    texts: dict[ex.Number, ex.Expression] = {}
    for number, names in members.items():
        own = [_choose(((test, c.strength) for test, c in causes[name]), _ZERO) for name in names]
        spent: list[Branch] = [(is_alone, _ZERO), (ex.Equal(first, number), _ZERO)]
        strengths[number] = ex.Step(f"strength_{number.value}", _after(spent, greatest(own)))
        if text := rules.reason_texts.get(names[0]):
            texts[number] = ex.Reason(text, names[0])
        else:
            reason = _choose(((test, c.reason) for test, c in causes[names[0]]), _NO_REASON)
            texts[number] = ex.Step(
                f"text_{number.value}", _after([(is_alone, _NO_REASON)], reason)
            )
    return [
        first_of([(ex.Equal(chosen, number), text) for number, text in texts.items()], _NO_REASON)
        for chosen in _strongest(strengths, rules.max_reasons)
    ]


def _strongest(strengths: Mapping[ex.Number, ex.Expression], most: int) -> list[ex.Expression]:
    """For each place from the second, the number of the strongest left, if that is above zero.

    Picking a place at a time keeps the SQL from growing with the square of the features.
    """
    places: list[ex.Expression] = []
    for place in range(2, most + 1):
        left = {
            number: first_of([(ex.Equal(earlier, number), _ZERO) for earlier in places], strength)
            for number, strength in strengths.items()
        }
        best = ex.Step(f"strongest_{place}", greatest([*left.values()]))
        branches: list[Branch] = [(ex.AtMost(best, _ZERO), _NONE)]
        branches += [(ex.Equal(strength, best), number) for number, strength in left.items()]
        places.append(ex.Step(f"cause_{place}", one_of(branches), is_barrier=True))
    return places


def _choose(branches: Iterable[Branch], otherwise: ex.Expression) -> ex.Expression:
    """As `first_of`, with each value once. A value is tried where it is first listed."""
    tests: dict[ex.Expression, list[ex.Expression]] = defaultdict(list)
    for test, value in branches:
        tests[value].append(test)
    merged: list[Branch] = []
    for value, each in tests.items():
        if ALWAYS in each:
            return _after(merged, value)
        merged.append((any_of(each), value))
    return first_of(merged, otherwise)


def _after(branches: Sequence[Branch], otherwise: ex.Expression) -> ex.Expression:
    """As `first_of`, but a choice goes on in the same list of branches."""
    if isinstance(otherwise, ex.Case):
        return first_of([*branches, *otherwise.branches], otherwise.otherwise)
    return first_of(branches, otherwise)


def _map_reasons(
    root: ex.Expression, convert: Callable[[ex.Reason], ex.Expression], suffix: str = ""
) -> ex.Expression:
    """The same choice, among other constants. Its steps get the ``suffix`` to their names."""

    @cache
    def mapped(node: ex.Expression) -> ex.Expression:
        if isinstance(node, ex.Step):
            return ex.Step(node.name + suffix, mapped(node.value))
        if isinstance(node, ex.Case):
            branches = tuple((test, mapped(value)) for test, value in node.branches)
            otherwise = mapped(node.otherwise)
            if all(value is otherwise for _, value in branches):
                return otherwise
            return replace(node, branches=branches, otherwise=otherwise)
        assert isinstance(node, ex.Reason)
        return convert(node)

    return mapped(root)
