"""The same results for each subgroup of the rows."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

from rulebox.report.blocks import Block, Cell, Content, Heading, Table, Text
from rulebox.report.estimates import share
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.groups import Counts, Gap, Subgroups
from rulebox.report.evidence.performance import Confusion
from rulebox.report.evidence.tally import Tally
from rulebox.report.findings.groups import conclusion
from rulebox.report.wording import is_detector
from rulebox.rules import Value, value_text


def subgroups(evidence: Evidence) -> Iterator[Block]:
    tally = evidence.tally
    if tally is None or not evidence.subgroups:
        return
    yield (
        "Under each figure is its 95% interval. A ratio sets a group against all the other rows: "
        "1 means the same, and 2 twice as often. Its interval is widened for the number of "
        "comparisons. These figures alone neither show nor rule out unfairness."
    )
    if tally.labelled:
        yield (
            "Ratios set like against like: rows with the same true label. So a group does not "
            "stand out just because it holds more faults, or a harder class."
        )
    whole = tally.by("label", "answer")
    commonest = max(evidence.rules.labels, key=tally.by("answer").__getitem__)
    results = partial(_results, tally, commonest)
    for column in evidence.subgroups:
        named: list[tuple[Content, Counts]] = [(Cell("All rows", style="strong"), whole)]
        named += [(value_text(group), counts) for group, counts in column.counts.items()]
        rows = [[name, f"{c.total():,}", *results(c).values()] for name, c in named]
        yield Heading(f"By {column.column}")
        yield Table([column.column, "Rows", *results(whole)], rows, layout="stacked")
        if column.gaps:
            yield _ratios(column)
        text = conclusion(evidence, column)
        yield Text(text, "warning") if column.clear else text


def _ratios(column: Subgroups) -> Table:
    cells = {(gap.group, gap.measure.name): _ratio_cell(gap) for gap in column.gaps}
    measures = list(dict.fromkeys(name for _, name in cells))
    rows: list[list[Content]] = [
        [value_text(group), *(cells.get((group, name), "–") for name in measures)]
        for group in column.counts
    ]
    return Table([column.column, *(f"{name}, ratio" for name in measures)], rows, layout="stacked")


def _ratio_cell(gap: Gap) -> Cell:
    low, high = gap.ratio_interval
    value = f"{gap.here.value / gap.elsewhere.value:.2f}" if gap.elsewhere.value else "–"
    interval = f"{low:.2f} or more" if math.isinf(high) else f"{low:.2f} to {high:,.2f}"
    return Cell(value, interval, style="bad" if gap.is_clear else "")


def _results(tally: Tally, commonest: Value, counts: Counts) -> dict[str, str | Cell]:
    rules = tally.rules
    answers: Counter[Value] = Counter()
    for (_, answer), count in counts.items():
        answers[answer] += count
    rows, rejected = counts.total(), rules.rejected_label
    results = {}
    if tally.can_reject:
        results["Accepted"] = rows - answers[rejected], rows
    if len(rules.labels) > 1:
        results[f"Answered {value_text(commonest)}"] = answers[commonest], rows
    if tally.labelled:
        confusion = Confusion.of(tally.key, counts)
        results["Right answers"] = confusion.right, confusion.rows
        if is_detector(rules):
            results["False alarms"] = confusion.wrongly_rejected(rejected)
            outliers = confusion.expected[rejected]
            results["Missed faults"] = outliers - confusion.counts[rejected, rejected], outliers
    return {name: share(*pair).cell if pair[1] else "–" for name, pair in results.items()}
