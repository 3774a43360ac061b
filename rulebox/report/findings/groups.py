"""Findings about subgroups that fare worse than the other rows."""

from collections.abc import Iterator

from rulebox.report.blocks import Finding
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.groups import Gap, Subgroups
from rulebox.report.wording import joined, percent, quoted
from rulebox.rules import counted

_MOST_GAPS = 3


def subgroup_gaps(evidence: Evidence) -> Iterator[Finding]:
    for subgroups in evidence.subgroups:
        if subgroups.clear:
            title = f"Results differ by {subgroups.column}"
            yield Finding("subgroup-gap", "warning", title, conclusion(evidence, subgroups))


def conclusion(evidence: Evidence, subgroups: Subgroups) -> str:
    labelled = evidence.confusion is not None
    if clear := subgroups.clear:
        sentences = [_gap_text(gap, labelled) for gap in clear[:_MOST_GAPS]]
        if rest := len(clear[_MOST_GAPS:]):
            sentences.append(f"{counted(rest, 'more group fares', 'more groups fare')} worse too.")
        sentences.append("Chance is an unlikely cause.")
        unknown = " Without labels, it may be that faults are more common there."
        return " ".join(sentences) + unknown * (not labelled)
    if not subgroups.gaps:
        return "The groups cannot be compared: no result can be set against that of like rows."
    compared = {gap.group for gap in subgroups.gaps}
    unsure = {gap.group for gap in subgroups.gaps if gap.could_be_large}
    unsure = {group for group in subgroups.counts if group in unsure or group not in compared}
    text = f"No group fares clearly worse than {'like rows elsewhere' if labelled else 'the rest'}."
    if unsure:
        named = joined(quoted(group) for group in subgroups.counts if group in unsure)
        text += f" There are too few rows to rule out a large gap for {named}."
    return text


def _gap_text(gap: Gap, labelled: bool) -> str:
    others = "like rows elsewhere" if labelled else "the other rows"
    return (
        f"{gap.measure.name}: {percent(gap.here.value)} for {quoted(gap.group)} "
        f"({counted(gap.rows, 'row')}), against {percent(gap.elsewhere.value)} for {others}."
    )
