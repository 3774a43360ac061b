"""Rules in brief: as many as suit one screen, or an ordered list with how well it imitates."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from rulebox.measure.answers import label_order
from rulebox.measure.shares import share
from rulebox.measure.statistics import agreement_text
from rulebox.report.blocks import (
    GAP,
    Block,
    Cell,
    Content,
    Heading,
    TableBlock,
    cell_lines,
    cell_width,
    screen_width,
)
from rulebox.report.describe.rules import (
    Sharing,
    allows_all_known,
    any_known_text,
    by_support,
    condition_text,
    describe_shapes,
    distinctive_centres,
    exceptions_text,
    formula_blocks,
    has_axes,
    in_turn,
    merely_known,
)
from rulebox.report.wording import (
    APPROXIMATE,
    cut_short,
    joined,
    percent,
    share_cell,
    short_number,
    told_apart,
)
from rulebox.rules import (
    Answers,
    Categories,
    Condition,
    Missing,
    Rule,
    RuleSet,
    Value,
    counted,
    number_text,
    quoted,
    value_text,
)

if TYPE_CHECKING:
    from rulebox.learn.imitation import ShortImitation


# What a summary may spend on rules.
_MOST_LINES = 12
_MOST_FEATURES = 10
_MOST_CONDITIONS = 5
_MOST_SHARED = 5
_WANTED_SIDE_BY_SIDE = 3
_BESIDE_A_CENTRE = 40

_OR_MISSING = " *"
_OTHERS = "Others"
_DITTO = "same"

_MOST_EXAMPLE_LINES = 4

_MOST_CLASSES = 12


class _Summary(NamedTuple):
    table: TableBlock
    shown: Sequence[Rule]
    left_out: list[str]


def _key_to_marks(rows: Sequence[Sequence[Content]]) -> Iterator[str]:
    texts = [line for cell in chain.from_iterable(rows) for line in cell_lines(cell)]
    # A star that does not end its cell multiplies.
    if any(text.endswith(_OR_MISSING) for text in texts):
        yield "* or missing."
    if any(APPROXIMATE in text for text in texts):
        yield f"{APPROXIMATE} marks a shortened number."


def rule_summary(rules: RuleSet, ranked: Sequence[str], *, may_compare: bool) -> Iterator[Block]:
    """The leading rules, side by side if they ``may_compare`` and test much the same features.

    ``ranked`` names the features in use, with those to show first.
    """
    sharing, place = Sharing(rules), {name: at for at, name in enumerate(ranked)}
    known = merely_known(rules)
    restricted = {each.feature for each in rules.conditions} - known
    common = sorted(
        (c for c in sharing.common if c.feature in restricted), key=lambda c: place[c.feature]
    )
    conditions = [each for rule in rules.rules for each in rule.region.conditions]
    apart = restricted - {each.feature for each in common}
    names = [name for name in ranked if name in apart]
    dense = 2 * sum(each.feature in apart for each in conditions) > len(rules) * len(names)
    side_by_side = may_compare and dense and not has_axes(rules)
    table, shown, left_out = (_side_by_side if side_by_side else _one_per_row)(
        rules, names, sharing
    )
    if hidden := len(rules) - len(shown):
        left_out.insert(0, counted(hidden, "more rule"))
    most = max(_MOST_SHARED, _MOST_LINES - len(table.rows))
    lines = [[each.feature, _brief(rules, each, screen_width() // 2)] for each in common[:most]]
    if len(common) > most:
        left_out.append(counted(len(common) - most, "more shared condition"))
    remarks = list(_key_to_marks([*table.rows, *lines]))
    if _OTHERS in table.head:
        remarks.insert(0, f"{_OTHERS}: training rows of other classes.")
    if left_out:
        remarks.append(f"--all adds {joined(left_out)}.")
    yield Heading(f"Rules by support: {len(shown)} of {len(rules):,}" if hidden else "Rules")
    yield from describe_shapes(rules)
    yield from formula_blocks(rules)
    yield table
    if lines:
        yield TableBlock(["Every rule also requires", ""], lines, "l")
    if known:
        yield any_known_text([name for name in ranked if name in known])
    if remarks:
        yield " ".join(remarks)


def _facts(rules: RuleSet, shown: Sequence[Rule], rows: str, others: str) -> dict[str, list[str]]:
    """The class and support of some rules, leaving out what is the same for all or unknown."""
    misfits = [sum(n for label, n in rule.support if label != rule.label) for rule in shown]
    facts = {}
    if len(rules.labels) > 1:
        facts["Class"] = [value_text(rule.label) for rule in shown]
    if any(rule.support for rule in shown):
        facts[rows] = [f"{rule.rows:,.0f}" for rule in shown]
    if any(misfits):
        facts[others] = [f"{count:,.0f}" for count in misfits]
    return facts


def _brief(rules: RuleSet, condition: Condition, room: int) -> str:
    if isinstance(condition, Missing):
        return condition_text(condition)
    text = exceptions_text(rules, condition) or condition_text(replace(condition, or_missing=False))
    if allows_all_known(rules, condition):
        text = "any known"
    elif isinstance(condition, Categories) and len(condition.values) > 1 and len(text) > room:
        text = f"{'none' if condition.excluded else 'one'} of {len(condition.values):,} categories"
    return text + _OR_MISSING if condition.or_missing else text


def _side_by_side(rules: RuleSet, ranked: Sequence[str], sharing: Sharing) -> _Summary:
    """A row for each feature, and a column for as many boxes as the screen is wide enough for."""
    wanted = min(len(rules), max(_WANTED_SIDE_BY_SIDE, len(rules.labels)))
    own = {each.feature for rule in rules.rules for each in sharing.own(rule)}
    leading = {c.feature for rule in in_turn(rules)[:wanted] for c in rule.region.conditions}
    ranked = sorted(
        ranked, key=lambda n: (n not in leading, n not in own and n not in rules.selectors)
    )
    names = ranked if len(ranked) <= _MOST_FEATURES + 3 else ranked[:_MOST_FEATURES]
    titles = "Training rows", "  of other classes"
    room = screen_width() - GAP - cell_width([*titles, *names])
    share = room // wanted - GAP - len(_OR_MISSING)
    cells: dict[int, list[str]] = {}
    for rule in in_turn(rules):
        texts = {each.feature: _brief(rules, each, share) for each in rule.region.conditions}
        column = [texts.get(name, "any") for name in names]
        heads = [f"Rule {rule.id}", *(fact[0] for fact in _facts(rules, [rule], *titles).values())]
        room -= cell_width(heads + column) + GAP
        if room < 0 and cells:
            break
        cells[rule.id] = column
    shown = [rule for rule in by_support(rules) if rule.id in cells]
    if len(sharing.families) > bool(sharing.common):
        shown.sort(key=lambda rule: [rule.id not in family.ids for family in sharing.families])
        for (left, rule), (at, name) in product(pairwise(shown), enumerate(names)):
            if (family := sharing.family(rule, name)) and left.id in family.ids:
                cells[rule.id][at] = _DITTO
    rows = [[title, *fact] for title, fact in _facts(rules, shown, *titles).items()]
    rows += [[name, *(cells[rule.id][at] for rule in shown)] for at, name in enumerate(names)]
    table = TableBlock(["", *(f"Rule {rule.id}" for rule in shown)], rows, "l")
    hidden = len(ranked) - len(names)
    left_out = [f"the conditions on {hidden:,} more features"] if hidden else []
    return _Summary(table, shown, left_out)


def _one_per_row(rules: RuleSet, ranked: Sequence[str], sharing: Sharing) -> _Summary:
    """A row for each rule, with its conditions and any radius and centre."""
    place = {name: at for at, name in enumerate(ranked)}
    centres_of = distinctive_centres(rules)
    cells: dict[int, list[str]] = {}
    left_out = []
    for rule in in_turn(rules):
        ordered = sorted(
            (each for each in rule.region.conditions if each.feature in place),
            key=lambda c: (sharing.family(rule, c.feature) is not None, place[c.feature]),
        )
        texts = [f"{c.feature}: {_brief(rules, c, screen_width() // 2)}" for c in ordered]
        if (lines := cut_short(texts, _MOST_CONDITIONS)) != texts:
            left_out = ["the other conditions"]
        if centre := [feature.text for feature in centres_of[rule.id]]:
            fits = cell_width(", ".join(centre)) <= screen_width() - _BESIDE_A_CENTRE
            lines += [", ".join(centre)] if fits else centre[:2]
            left_out = ["the whole centres"]
        cells[rule.id] = lines or ["nothing more" if rule.region.conditions else "every row"]
        if sum(map(len, cells.values())) >= _MOST_LINES:
            break
    shown = [rule for rule in by_support(rules) if rule.id in cells]
    columns: dict[str, Sequence[Content]] = {"Rule": [str(rule.id) for rule in shown]}
    columns |= _facts(rules, shown, "Rows", _OTHERS)
    title = "Conditions"
    if has_axes(rules):
        axes = (rule.region.axes(rules.names) for rule in shown)
        columns["Radius"] = [short_number(each.radius) if each.names else "" for each in axes]
        title = "Conditions, or centre" if ranked else "Centre"
        title += " on its most telling features"
    align = "".join("l" if name == "Class" else "r" for name in columns) + "l"
    columns[title] = [cells[rule.id] for rule in shown]
    return _Summary(TableBlock.of_columns(columns, align), shown, left_out)


def worked_example(rules: RuleSet, among: Sequence[Rule]) -> Iterator[Block]:
    """Work out the distance of a made-up row from the best supported rule that has one."""
    measured = [rule for rule in among if rule.region.norm]
    if not measured:
        return
    rule = max(measured, key=lambda rule: rule.rows)
    names, centre, weights, radius, _ = rule.region.axes(rules.names)
    squared = rule.region.norm == "euclidean"
    # Steps of falling size on alternate sides, which stay inside the rule.
    steps = (-0.7) ** np.arange(min(len(names), _MOST_EXAMPLE_LINES))
    steps *= 0.8 * radius / np.linalg.norm(steps, 2 if squared else 1)
    shown = slice(len(steps))
    values = list(map(_near, centre[shown].tolist(), (steps / weights[shown]).tolist()))
    scaled = (values - centre[shown]) * weights[shown]
    terms = np.square(scaled) if squared else np.abs(scaled)
    columns: dict[str, Sequence[Content]] = {
        "Feature": [*names[shown], Cell("Sum", style="strong")],
        "(Value − centre) × weight": [
            *map(_working_text, values, centre, weights, scaled.tolist()),
            "",
        ],
        "Squared" if squared else "Without its sign": [
            short_number(each, 3) for each in (*terms.tolist(), float(terms.sum()))
        ],
    }
    distance = float(np.sqrt(terms.sum()) if squared else terms.sum())
    found, limit = told_apart(distance, radius)
    opening = f"Take a made-up row, and the centre and weights of rule {rule.id}."
    if len(names) > len(steps):
        opening += " Its other features are at the centre, and add nothing."
    method = "the square root of the sum" if squared else "the sum"
    yield Heading("A worked example")
    yield opening
    yield TableBlock.of_columns(columns, "llr")
    yield (
        f"The distance is {method}: {found}. That is "
        f"{'within' if distance <= radius else 'beyond'} the radius of {limit}. The mark "
        f"{APPROXIMATE} shows a shortened number."
    )


def _working_text(value: float, centre: float, weight: float, result: float) -> str:
    subtracted = number_text(centre) if centre >= 0 else f"({number_text(centre)})"
    rounded = float(short_number(result, 3).removeprefix(APPROXIMATE))
    answer = f"{'=' if rounded == result else APPROXIMATE} {number_text(rounded)}"
    return f"({number_text(value)} − {subtracted}) × {number_text(weight)} {answer}"


def _near(centre: float, step: float) -> float:
    """About one step from the centre, in few digits."""
    return round(centre + step, 1 - int(np.floor(np.log10(abs(step))))) if step else centre


def short_imitation(imitation: "ShortImitation", fewest_rows: int = 0) -> Iterator[Block]:
    """Set out the imitation. It is withheld if a rule holds under ``fewest_rows``."""
    if (short := imitation.rules) is None:
        yield "None was made: that takes 20 rows or more, and more than one answer among them."
        return
    if any(rule.rows < fewest_rows for rule in short.rules):
        yield f"It is withheld, since one of its rules holds fewer than {fewest_rows} rows."
        return
    yield (
        f"These rules imitate the model's answers on {counted(imitation.rows, 'row')} of this "
        "data. They are not the model, and no answer, reason or export uses them. The first that a "
        f"row meets gives its class. {agreement_text(short.provenance.fidelity)}"
    )
    yield ordered_rules(short)
    yield from _by_answer(short.provenance.fidelity)


def ordered_rules(rules: RuleSet) -> TableBlock:
    """Every rule, in the order in which they are tried."""
    columns: dict[str, Sequence[Content]] = {
        "Rule": [str(rule.id) for rule in rules.rules],
        "Class": [value_text(rule.label) for rule in rules.rules],
    }
    if any(rule.support for rule in rules.rules):
        columns["Rows"] = [f"{rule.rows:,.0f}" for rule in rules.rules]
    if fidelity := rules.provenance.fidelity:
        columns["Held out: differ"] = [_differences_text(fidelity, rule) for rule in rules.rules]
    align = "rl".ljust(len(columns), "r") + "l"
    columns["Conditions"] = [
        [f"{each.feature}: {condition_text(each)}" for each in rule.region.conditions]
        or ["every other row"]
        for rule in rules.rules
    ]
    return TableBlock.of_columns(columns, align, "rule")


def _differences_text(fidelity: Sequence[Answers], rule: Rule) -> str:
    own = [each for each in fidelity if each.rule == rule.id]
    differ = sum(each.rows for each in own if not each.agree)
    return f"{differ:,} of {sum(each.rows for each in own):,}"


def fidelity_blocks(rules: RuleSet) -> Iterator[Block]:
    if fidelity := rules.provenance.fidelity:
        yield Heading("Where the imitation differs")
        yield from _by_answer(fidelity)


def _by_answer(fidelity: Sequence[Answers]) -> Iterator[Block]:
    """Agreement for each of the model's answers, since a rare one hides in the total."""
    given: dict[Value, Counter[Value]] = {}
    for each in fidelity:
        given.setdefault(each.source, Counter())[each.label] += each.rows
    worst = sorted(given, key=lambda label: given[label][label] - given[label].total())
    lines = []
    for label in sorted(worst[:_MOST_CLASSES], key=label_order):
        counts = given[label]
        others = [
            f"{value_text(other)} ({n:,})" for other, n in counts.most_common() if other != label
        ]
        agreement = share_cell(share(counts[label], counts.total()))
        lines.append((value_text(label), f"{counts.total():,}", agreement, ", ".join(others[:3])))
    head = "Model's answer", "Held-out rows", Cell("Agree", "95% interval"), "Otherwise, most often"
    yield TableBlock(head, lines, "lrrl", "inline")
    if hidden := len(given) - len(lines):
        yield f"Not shown: {counted(hidden, 'class', 'classes')} with fewer differences."
    commonest = max(given, key=lambda label: given[label].total())
    rows = sum(each.rows for each in fidelity)
    yield (
        f"For scale, always answering {quoted(commonest)} would agree on "
        f"{percent(given[commonest].total() / rows)}."
    )


def differing_rows(names: Sequence[object], id: str | None, rows: int) -> str:
    """``names`` are the numbers of the rows that differ, or their values in the column ``id``."""
    if not names:
        return f"They agree on all {rows:,} rows of the table."
    which = joined(map(str, names), 8)
    return (
        f"In the whole table they differ on {len(names):,} of {rows:,} rows: {id or 'row'} {which}."
    )
