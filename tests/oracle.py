"""What a rule set means, written out row by row. It shares no logic with the package."""

import math

from rulebox.rules import Box, Categories, Interval, Missing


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


def offsets(rules, centre, weights, row):
    """Each weighted feature's scaled offset, or None where its value is unusable."""
    return {
        f.name: (float(row[f.name]) - c) * w if ordinary(row[f.name]) else None
        for f, c, w in zip(rules.features, centre, weights, strict=True)
        if w
    }


def terms(rules, sphere, row):
    found = offsets(rules, sphere.centre, sphere.weights, row)
    if None in found.values():
        return None
    return {name: u * u if sphere.metric == "euclidean" else abs(u) for name, u in found.items()}


def distance(rules, sphere, row):
    found = terms(rules, sphere, row)
    return math.inf if found is None else ordered_sum(list(found.values()))


def inside(rules, rule, row):
    if isinstance(rule.region, Box):
        return all(holds(c, row[c.feature]) for c in rule.region.conditions)
    return distance(rules, rule.region, row) <= rule.region.threshold


def side_scores(interval, value):
    gaps = []
    if interval.low is not None:
        gaps.append((value - interval.low, interval.low_scale))
    if interval.high is not None:
        gaps.append((interval.high - value, interval.high_scale))
    return [gap if abs(gap) < 1e-100 else gap / scale for gap, scale in gaps]


def is_point(interval):
    closed = None not in (interval.low, interval.high)
    scales = (interval.low_scale, interval.high_scale)
    return closed and all(interval.high - interval.low <= 1e-9 * scale for scale in scales)


def box_margin(rules, box, row):
    scores = []
    for condition in box.conditions:
        value = row[condition.feature]
        if isinstance(condition, Interval) and not missing(value):
            if not (is_point(condition) and holds(condition, value)):
                scores += side_scores(condition, value) if ordinary(value) else [-1e250]
        elif not holds(condition, value):
            scores.append(-1e260 if getattr(condition, "selects", False) else -rules.penalty)
    return min(scores, default=rules.penalty)


def rule_margin(rules, rule, row):
    region = rule.region
    if isinstance(region, Box):
        return box_margin(rules, region, row)
    found = distance(rules, region, row)
    if found == math.inf:
        names = offsets(rules, region.centre, region.weights, row)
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
    if accepting and rules.overlap == "nearest":
        return min(accepting, key=lambda rule: distance(rules, rule.region, row))
    if accepting and rules.overlap == "vote":
        label = voted_label(rules, accepting, row)
        accepting = [rule for rule in accepting if rule.label == label]
    return max(accepting or rules.rules, key=lambda rule: rule_margin(rules, rule, row))


def predict(rules, row):
    return deciding_rule(rules, row).label if accepts(rules, row) else rules.rejected_label


def blamed_feature(rules, row):
    """The feature of the main reason, or "" for an accepted row."""
    if accepts(rules, row):
        return ""
    region = deciding_rule(rules, row).region
    order = [feature.name for feature in rules.features]
    if not isinstance(region, Box):
        if (found := terms(rules, region, row)) is not None:
            return max(found, key=found.get)
        used = offsets(rules, region.centre, region.weights, row)
        return min((n for n in used if used[n] is None), key=lambda n: not missing(row[n]))

    def rank(condition):
        value = row[condition.feature]
        if missing(value):
            return 0, 0.0
        if not isinstance(condition, Interval):
            return 2, 0.0
        return (3, min(side_scores(condition, value))) if ordinary(value) else (1, 0.0)

    failed = [c for c in region.conditions if not holds(c, row[c.feature])]
    return min(failed, key=lambda c: (rank(c), order.index(c.feature))).feature
