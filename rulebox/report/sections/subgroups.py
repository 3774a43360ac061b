"""The same results for each subgroup of the rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from rulebox.report.blocks import Block, Cell, Table
from rulebox.report.estimates import share
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.performance import Confusion
from rulebox.report.evidence.tally import Tally
from rulebox.report.privacy import pooled
from rulebox.report.wording import label_order
from rulebox.rules import Value, value_text

_Counts = Counter[tuple[Value | None, Value]]
_NO_GROUP = "(missing)"


def subgroups(evidence: Evidence) -> Iterator[Block]:
    tally = evidence.tally
    if tally is None or evidence.options.group_name is None:
        return
    groups = _by_group(tally, evidence.options.private)
    shown = sorted(groups, key=lambda group: (-groups[group].total(), label_order(group)))
    whole = tally.by("label", "answer")
    commonest = max(evidence.rules.labels, key=tally.by("answer").__getitem__)
    results = partial(_results, tally, commonest)
    head = [evidence.options.group_name, "Rows", *results(whole)]
    named: list[tuple[str | Cell, _Counts]] = [
        (Cell("All rows", style="strong"), whole),
        *((value_text(g), groups[g]) for g in shown),
    ]
    rows: list[list[str | Cell]] = [
        [name, f"{c.total():,}", *results(c).values()] for name, c in named
    ]
    yield (
        "With each figure is its 95% interval. Where two groups' intervals do not overlap, chance "
        "is an unlikely cause of the gap. These figures alone neither show nor rule out unfairness."
    )
    yield Table(head, rows, layout="stacked")


def _by_group(tally: Tally, private: bool) -> dict[Value, _Counts]:
    name_of = pooled(tally.by("group"), private)
    groups: dict[Value, _Counts] = defaultdict(Counter)
    for (group, label, answer), count in tally.by("group", "label", "answer").items():
        name = name_of[group]
        groups[_NO_GROUP if name is None else name][label, answer] += count
    return groups


def _results(tally: Tally, commonest: Value, counts: _Counts) -> dict[str, str | Cell]:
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
        if rules.provenance.task == "one-class":
            results["Normal rows rejected"] = confusion.wrongly_rejected(rejected)
            outliers = confusion.expected[rejected]
            results["Outliers accepted"] = outliers - confusion.counts[rejected, rejected], outliers
    return {name: share(*pair).cell if pair[1] else "–" for name, pair in results.items()}
