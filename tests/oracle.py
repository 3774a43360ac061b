"""What a rule set means, written out row by row. It shares no logic with the package."""

import math
from fractions import Fraction
from functools import cache

from rulebox.rules import Box, Categories, Interval, Linear, Missing, Scored, labels_are_disjoint


def missing(value):
    return value is None or value == "" or value != value


def ordinary(value):
    return not missing(value) and (isinstance(value, str) or abs(value) <= 1e50)


def ordered_sum(terms):
    if len(terms) == 1:
        return terms[0]
    # Adding neighbours level by level splits the terms at the largest power of two.
    half = 2 ** ((len(terms) - 1).bit_length() - 1)
    return ordered_sum(terms[:half]) + ordered_sum(terms[half:])


def holds(condition, value):
    if missing(value):
        return isinstance(condition, Missing) or condition.or_missing
    if isinstance(condition, Missing) or not ordinary(value):
        return False
    if isinstance(condition, Categories):
        return (value in condition.values) != condition.excluded
    low, high = condition.low, condition.high
    return (low is None or value >= low) and (high is None or value <= high)


def calculated(formula, row):
    if isinstance(formula, str | float):
        return float(row[formula]) if isinstance(formula, str) else formula
    left, right = calculated(formula.left, row), calculated(formula.right, row)
    if formula.op in "+-":
        return left + right if formula.op == "+" else left - right
    if formula.op == "/" and columns_of(formula.right) and not abs(left) < abs(right) * 1e100:
        raise ZeroDivisionError
    small = abs(left) < 1e-150 or (formula.op == "*" and abs(right) < 1e-150)
    if small and columns_of(formula.left) and columns_of(formula.right):
        return 0.0
    return left * right if formula.op == "*" else left / right


def columns_of(formula):
    if isinstance(formula, str | float):
        return [formula] if isinstance(formula, str) else []
    return columns_of(formula.left) + columns_of(formula.right)


def derived_value(formula, row):
    given = [row[name] for name in columns_of(formula)]
    if not all(map(ordinary, given)):
        return None if any(map(missing, given)) else math.inf
    try:
        return calculated(formula, row)
    except ZeroDivisionError:
        return math.inf


def whole(rules, row):
    """The row with its derived features."""
    derived = {f.name: derived_value(f.formula, row) for f in rules.features if f.formula}
    return row | derived if derived else row


def offsets(rules, centre, weights, row):
    """Each weighted feature's scaled offset, or None where its value is unusable."""
    row = whole(rules, row)
    return {
        f.name: (float(row[f.name]) - c) * w if ordinary(row[f.name]) else None
        for f, c, w in zip(rules.features, centre, weights, strict=True)
        if w
    }


def terms(rules, sphere, row):
    found = offsets(rules, sphere.centre, sphere.weights, row)
    found |= {name: 0.0 for name in sphere.may_be_missing if missing(whole(rules, row)[name])}
    if None in found.values():
        return None
    return {name: u * u if sphere.metric == "euclidean" else abs(u) for name, u in found.items()}


def distance(rules, sphere, row):
    found = terms(rules, sphere, row)
    return math.inf if found is None else ordered_sum(list(found.values()))


def branches(tree):
    """A tree as nested (rows, mean weight, split, yes, no), where a leaf has only the first two."""
    nodes, leaves = iter(tree.nodes), zip(tree.rows, tree.weights, strict=True)

    def grown():
        if (split := next(nodes)) == -1:
            return next(leaves)
        yes, no = grown(), grown()
        share = yes[0] / (yes[0] + no[0]) if yes[0] + no[0] else 0.5
        return yes[0] + no[0], share * yes[1] + (1 - share) * no[1], split, yes, no

    return grown()


def term_parts(scoring, term, row):
    """A term's value, and what each of its features adds."""
    if isinstance(term, Linear):
        usable = ordinary(row[term.feature])
        value = (float(row[term.feature]) - term.origin) * term.weight if usable else 0.0
        return value, {term.feature: value}
    node, added = branches(term), {scoring.splits[n][0].feature: 0.0 for n in term.nodes if n >= 0}
    while len(node) > 2:
        _, mean, position, yes, no = node
        split = scoring.splits[position]
        name = split[0].feature
        node = yes if any(holds(condition, row[name]) for condition in split) else no
        added[name] = added[name] - mean + node[1]
    return node[1], added


def sums(rules, row):
    found, row = [], whole(rules, row)
    for each in rules.scoring.sums:
        total = each.base
        for term in each.terms:
            total += term_parts(rules.scoring, term, row)[0]
        found.append(total / rules.scoring.divisor)
    return found


def outcome(rules, row):
    found, cutoff = sums(rules, row), rules.scoring.cutoff
    if cutoff is None:
        return found.index(max(found))
    return int(found[0] > cutoff if rules.scoring.strict else found[0] >= cutoff)


def score(rules, row):
    row = whole(rules, row)
    has_one = all(holds(c, row[c.feature]) for c in rules.rules[0].region.conditions)
    return max(sums(rules, row)) if has_one else None


def linked(link, number):
    """What the source model shows for a score."""
    if link is None or number is None:
        return number
    if link.kind == "exp":
        number = math.exp(min(max(number, -700), 700))
    elif link.kind == "curve":
        (x0, y0), (x1, y1) = link.points[0], link.points[-1]
        for x, y in link.points:
            x0, y0 = (x, y) if x <= number else (x0, y0)
        for x, y in reversed(link.points):
            x1, y1 = (x, y) if x > number else (x1, y1)
        number = y0 if x0 == x1 else y0 + (y1 - y0) * (number - x0) / (x1 - x0)
    else:
        if link.kind == "odds":
            share = min(max(number, 2**-52), 1 - 2**-52)
            number = math.log(share / (1 - share))
        number = (1 + math.tanh((link.constant * number + link.offset) / 2)) / 2
    return linked(link.then, number)


def score_margin(rules, region, row):
    found, cutoff = sums(rules, row), rules.scoring.cutoff
    if cutoff is not None:
        found = [cutoff, found[0]]
    gap = min(found[region.outcome] - s for at, s in enumerate(found) if at != region.outcome)
    return gap if outcome(rules, row) == region.outcome else min(gap, -1e-100)


def pushes(rules, row):
    """What each feature does for the outcome that has no rule."""
    lost, single, found = outcome(rules, row), rules.scoring.cutoff is not None, {}
    for term in rules.scoring.sums[0 if single else lost].terms:
        for name, added in term_parts(rules.scoring, term, row)[1].items():
            found[name] = found.get(name, 0.0) + added
    sign = -1 if single and not lost else 1
    return {name: sign * found[name] for name in rules.names if name in found}


def hardest_push(rules, row):
    found = pushes(rules, row)
    return max(found, key=found.get, default="")


def passes_jointly(rules, region, row):
    if isinstance(region, Scored):
        return outcome(rules, row) == region.outcome
    return isinstance(region, Box) or distance(rules, region, row) <= region.threshold


def inside(rules, rule, row):
    row, region = whole(rules, row), rule.region
    met = all(holds(c, row[c.feature]) for c in region.conditions)
    return met and passes_jointly(rules, region, row)


def side_scores(interval, value):
    gaps, met = [], holds(interval, value)
    if interval.low is not None:
        start = interval.low - met * interval.low_margin * interval.low_scale
        gaps.append((value - start, interval.low_scale))
    if interval.high is not None:
        end = interval.high + met * interval.high_margin * interval.high_scale
        gaps.append((end - value, interval.high_scale))
    return [gap if abs(gap) < 1e-100 else gap / scale for gap, scale in gaps]


def is_point(interval):
    closed = None not in (interval.low, interval.high)
    scales = (interval.low_scale, interval.high_scale)
    return closed and all(interval.high - interval.low <= 1e-9 * scale for scale in scales)


def condition_scores(rules, box, row):
    scores = []
    for condition in box.conditions:
        value = row[condition.feature]
        if isinstance(condition, Interval) and not missing(value):
            if not (is_point(condition) and holds(condition, value)):
                scores += side_scores(condition, value) if ordinary(value) else [-1e250]
        elif not holds(condition, value):
            scores.append(-1e260 if getattr(condition, "selects", False) else -rules.penalty)
    return scores


def rule_margin(rules, rule, row):
    row, region = whole(rules, row), rule.region
    scores = condition_scores(rules, region, row)
    if isinstance(region, Box):
        return min(scores, default=rules.penalty)
    joint = score_margin if isinstance(region, Scored) else distance_margin
    return min([*scores, joint(rules, region, row)])


def distance_margin(rules, region, row):
    found = distance(rules, region, row)
    if found == math.inf:
        names = offsets(rules, region.centre, region.weights, row).keys() - region.may_be_missing
        return -rules.penalty if any(missing(row[name]) for name in names) else -1e250
    root = math.sqrt if region.metric == "euclidean" else float
    score = 1 - root(found) / root(region.threshold) if region.threshold else -root(found)
    return score if found <= region.threshold else min(score, -1e-100)


def margin(rules, row):
    return max(rule_margin(rules, rule, row) for rule in rules.rules)


def accepts(rules, row):
    return any(inside(rules, rule, row) for rule in rules.rules)


def voted_label(rules, accepting, row):
    order = list(dict.fromkeys(rule.label for rule in rules.rules))
    votes = {label: 0 for label in order if any(rule.label == label for rule in accepting)}
    for plane in rules.vote.planes:
        if plane.first in votes and plane.second in votes:
            parts = list(offsets(rules, rules.vote.origin, plane.weights, row).values())
            if None not in parts:
                side = ordered_sum(parts or [0.0]) + plane.bias
                votes[plane.first if side > 0 else plane.second] += 1
    return max(votes, key=votes.get)


def deciding_rule(rules, row):
    """The rule that decides the row, or the nearest. max and min keep the first of a tie."""
    accepting = [rule for rule in rules.rules if inside(rules, rule, row)]
    if accepting and rules.overlap == "first":
        return accepting[0]
    if accepting and rules.overlap == "nearest":
        return min(accepting, key=lambda rule: distance(rules, rule.region, row))
    if accepting and rules.overlap == "vote":
        label = voted_label(rules, accepting, row)
        accepting = [rule for rule in accepting if rule.label == label]
    only_boxes = all(isinstance(rule.region, Box) for rule in rules.rules)
    if accepting and only_boxes and (len(rules.labels) == 1 or labels_are_disjoint(rules)):
        return accepting[0]
    if accepting:
        return max(accepting, key=lambda rule: rule_margin(rules, rule, row))
    row = whole(rules, row)
    rivals = cache(lambda own, name: rivals_on(rules, own, name, row[name]))
    return max(rules.rules, key=lambda rule: nearness(rules, rule, row, rivals))


def selectors(rule):
    return frozenset(c for c in rule.region.conditions if getattr(c, "selects", False))


def in_all(peers, name):
    """The condition that each rule has on a feature, or none unless all have one."""
    found = [c for rule in peers for c in rule.region.conditions if c.feature == name]
    return found if len(found) == len(peers) else []


def written(number):
    return Fraction(repr(number))


def nearest_allowed(intervals, value):
    """The value, or else the bounds next to it: both, half way across a gap."""
    if any(holds(c, value) for c in intervals):
        return [value]
    below = max((c.high for c in intervals if c.high is not None and c.high < value), default=None)
    above = min((c.low for c in intervals if c.low is not None and c.low > value), default=None)
    if below is None or above is None:
        return [above if below is None else below]
    middle = float(written(below) + written(above)) / 2
    return [below] * (value <= middle) + [above] * (value >= middle)


def rivals_on(rules, own, name, value):
    """All of a machine's conditions on a feature, their intervals, and the values to try."""
    rivals = set(in_all([rule for rule in rules.rules if selectors(rule) == own], name))
    intervals = [each for each in rivals if isinstance(each, Interval)]
    values = nearest_allowed(intervals, value) if intervals and ordinary(value) else [value]
    return rivals, intervals, values


def nearness(rules, rule, row, rivals_of):
    region, own = rule.region, selectors(rule)
    if not all(holds(c, row[c.feature]) for c in own):
        return -math.inf
    checks = []
    for c in region.conditions:
        rivals, intervals, values = rivals_of(own, c.feature)
        if rivals == {c}:
            continue
        if not intervals or not isinstance(c, Interval):
            checks.append(holds(c, row[c.feature]))
            continue
        holds_all = all(c.span[0] <= i.span[0] and i.span[1] <= c.span[1] for i in intervals)
        if holds_all and (c.or_missing or not any(holds(each, None) for each in rivals)):
            continue
        checks.append(any(holds(c, each) for each in values))
    if isinstance(region, Box):
        return round(math.log10(1 + rule.rows), 2) - checks.count(False)
    checks.append(passes_jointly(rules, region, row))
    miss = 1 / (1 - rule_margin(rules, rule, row))
    return round(math.log10(1 + rule.rows), 2) - checks.count(False) + miss


def width(intervals):
    low, high = min(c.span[0] for c in intervals), max(c.span[1] for c in intervals)
    scale = max(max(c.low_scale, c.high_scale) for c in intervals)
    if 1e-9 * scale < high - low < math.inf:
        return float(written(high) - written(low))
    return float(f"{6 * scale:.2g}")


def widths_outside(intervals, value):
    gaps = []
    for c in intervals:
        low, high = (bound * (abs(bound) >= 1e-100) for bound in c.span)
        is_at_zero = min(abs(low), abs(high)) < 1e-80
        gaps.append(max(low - value, value - high, 1e-100 if is_at_zero else 0.0))
    return min(gaps) / width(intervals)


def grossness(condition, value):
    """For a value that fails: missing, out of range, a category, a width outside, or slight."""
    if missing(value):
        return 4
    if not isinstance(condition, Interval):
        return 2
    if not ordinary(value):
        return 3
    reach, (low, high) = written(width([condition])), condition.span
    if value < low:
        return int(value < float(written(low) - reach))
    return int(value > float(written(high) + reach))


def failing_everywhere(rules, row):
    """The conditions on each feature that fails in all rules for the row's own machine."""
    row, own = whole(rules, row), selectors(deciding_rule(rules, row))
    peers = [rule for rule in rules.rules if selectors(rule) == own]
    failed = {}
    for condition in (c for rule in peers for c in rule.region.conditions):
        if not holds(condition, row[condition.feature]):
            failed.setdefault(condition.feature, []).append(condition)
    return {name: found for name, found in failed.items() if len(found) == len(peers)}


def predict(rules, row):
    return deciding_rule(rules, row).label if accepts(rules, row) else rules.rejected_label


def blamed_feature(rules, row):
    """The feature of the main reason, or "" for an accepted row."""
    if accepts(rules, row):
        return ""
    row, region = whole(rules, row), deciding_rule(rules, row).region
    failed = [c for c in region.conditions if not holds(c, row[c.feature])]
    order = [feature.name for feature in rules.features]
    if not failed and isinstance(region, Scored):
        return hardest_push(rules, row)
    if not failed:
        if (found := terms(rules, region, row)) is not None:
            return max(found, key=found.get)
        used = offsets(rules, region.centre, region.weights, row)
        excused = [name for name in region.may_be_missing if missing(row[name])]
        unusable = [name for name in used if used[name] is None and name not in excused]
        return min(unusable, key=lambda name: not missing(row[name]))

    def rank(name, conditions):
        value, intervals = row[name], [c for c in conditions if isinstance(c, Interval)]
        if getattr(conditions[0], "selects", False):
            return -1, 0.0
        if missing(value):
            return 0, 0.0
        if not intervals:
            return 2, 0.0
        bounds = min(c.span[0] for c in intervals), max(c.span[1] for c in intervals)
        if not ordinary(value):
            is_formula = any(feature.name == name for feature in rules.derived_features)
            return (1, 0.0) if is_formula or any(map(math.isinf, bounds)) else (3, -math.inf)
        return 3, -widths_outside(intervals, value)

    if not (suspects := failing_everywhere(rules, row)):
        failed.sort(key=lambda c: order.index(c.feature))
        return max(failed, key=lambda c: grossness(c, row[c.feature])).feature
    return min(suspects, key=lambda name: (rank(name, suspects[name]), order.index(name)))


def further_features(rules, row):
    """The features of all the reasons after the main one, in order."""
    if (main := blamed_feature(rules, row)) in ("", *rules.selectors):
        return []
    row, region = whole(rules, row), deciding_rule(rules, row).region

    def severity(name, condition=None):
        if missing(row[name]):
            return 3e200
        if condition and not isinstance(condition, Interval):
            return 1e200
        if not ordinary(row[name]):
            return 2e200
        return widths_outside([condition], row[name])

    if failed := [c for c in region.conditions if not holds(c, row[c.feature])]:
        strengths = {c.feature: severity(c.feature, c) for c in failed}
    elif isinstance(region, Scored):
        strengths = pushes(rules, row)
    elif (found := terms(rules, region, row)) is not None:
        strengths = {n: term for n, term in found.items() if term > region.threshold / len(found)}
    else:
        used = offsets(rules, region.centre, region.weights, row)
        excused = [name for name in region.may_be_missing if missing(row[name])]
        strengths = {n: severity(n) for n in used if used[n] is None and n not in excused}
    names = [name for name in rules.names if name != main and strengths.get(name, 0) > 0]
    return sorted(names, key=lambda name: -strengths[name])
