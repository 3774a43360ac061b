"""What ``rulebox fit`` prints: the size of the rules, their checks and coverage, and advice."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rulebox.evaluation.advice import BREAK, LeftOut, MissedRelation, ShorterRules
from rulebox.learn.calibration import rows_needed
from rulebox.report.wording import chosen_percent, task_words
from rulebox.rules import (
    Acceptance,
    Coverage,
    RuleSet,
    Value,
    counted,
    printable,
    value_text,
)

_WIDTH = 100
_HIGHER_COVERAGES = (0.95, 0.99, 0.999, 0.9999, 0.99999, 0.999999)
_ALARM_BASE = 100_000
_MOST_GROUPS, _MOST_CHECKS = 20, 10


def model_text(rules: RuleSet) -> str:
    # The columns that only checks read are named with those.
    tested = [f for f in rules.columns_behind(rules.tested_features) if f.window is None]
    features = counted(len(tested if rules.checks else rules.input_features), "feature")
    if rules.windows:
        features += f" and {counted(len(rules.windows), 'window')}"
    if rules.rules[0].region.norm is None:
        # As in the budget of --max-conditions, one that several rules share counts once.
        conditions = counted(len(rules.conditions), "condition")
        size = f"{counted(len(rules), 'rule')} with {conditions}, on {features}"
    else:
        size = f"{counted(len(rules), 'rule')}, each one condition on a distance over {features}"
    return _paragraph(f"{rules.provenance.method} learned {size}.")


def notes_text(rules: RuleSet) -> str:
    return _paragraph(*rules.provenance.notes)


def checks_text(rules: RuleSet, model: Path) -> str:
    """A long list is cut to the checks that rows break, and then those that tie columns."""
    numbered = sorted(
        enumerate(rules.checks, start=1),
        key=lambda pair: (not pair[1].broken, len(pair[1].columns) == 1),
    )
    lines = [
        f"{number:>3}. {printable(check.sentence)} ({check.broken:,})"
        for number, check in sorted(numbered[:_MOST_CHECKS])
    ]
    if others := numbered[_MOST_CHECKS:]:
        lines.append(f"     and {len(others):,} more, which rulebox explain lists.")
    if any(check.broken for check in rules.checks):
        lines.append(f"Such rows are often errors. List them with: rulebox explain {model} DATA")
    found = counted(len(rules.checks), "check")
    return _paragraph(f"It found {found} (in brackets, the training rows that break each):", *lines)


def coverage_text(rules: RuleSet) -> str:
    coverage = rules.provenance.coverage
    if coverage is None:
        return _paragraph(
            "These rules were not calibrated to a coverage, so the share of new rows that they "
            "accept is not known. Measure it with: rulebox evaluate"
        )
    kind = task_words(rules).rows_to_accept
    noun = "rejections" if rules.alarm else "alarms"
    alarms, fewest, most = (
        round(_ALARM_BASE * (1 - share))
        for share in (coverage.estimate, coverage.high, coverage.low)
    )
    return _paragraph(
        f"Coverage: {chosen_percent(coverage.requested)} was asked for; "
        f"{_acceptance(coverage, coverage.noun)}.",
        *_shares(coverage.by_class, coverage),
        *_by_group(rules, coverage),
        *_by_block(coverage),
        f"Expect about {alarms:,} false {noun} ({fewest:,} to {most:,}) "
        f"per {_ALARM_BASE:,} {kind}.",
        *_false_incidents(coverage),
        *_higher_coverage(coverage),
    )


def _false_incidents(coverage: Coverage) -> list[str]:
    """An incident is an unbroken alarm. The interval is the exact one for a Poisson count."""
    from scipy.special import gammaincinv

    if (found := coverage.false_incidents) is None:
        return []
    low = gammaincinv(found.count, 0.025) if found.count else 0.0
    counts = found.count, low, gammaincinv(found.count + 1, 0.975)
    scale, per = _ALARM_BASE / coverage.rows, f"per {_ALARM_BASE:,} rows"
    if found.weeks is not None:
        scale, per = 1 / found.weeks, "a week"
    rate, fewest, most = (f"{float(f'{count * scale:.2g}'):,.10g}" for count in counts)
    return [f"Expect about {rate} false incidents {per} ({fewest} to {most})."]


def _by_group(rules: RuleSet, coverage: Coverage) -> list[str]:
    worst = sorted(coverage.by_group, key=lambda each: each.estimate)[:_MOST_GROUPS]
    shown = [each for each in coverage.by_group if each in worst]
    which = f"the {len(shown)} lowest" if len(shown) < len(coverage.by_group) else "each value"
    return (
        [f"For {which} of {' / '.join(rules.selectors)}:", *_shares(shown, coverage)]
        if shown
        else []
    )


def _by_block(coverage: Coverage) -> list[str]:
    if not coverage.by_block:
        return []
    shares = ", ".join(f"{each.estimate:.1%}" for each in coverage.by_block)
    return [f"By block of time, on rules learned before it: {shares}."]


def _shares(shares: Sequence[Acceptance], coverage: Coverage) -> list[str]:
    return _by_class([(each.label, _acceptance(each, coverage.noun)) for each in shares])


def _acceptance(share: Acceptance | Coverage, noun: str) -> str:
    return (
        f"{share.estimate:.1%} of {counted(share.rows, noun)} accepted "
        f"(95% interval {share.low:.1%} to {share.high:.1%})"
    )


def _higher_coverage(coverage: Coverage) -> list[str]:
    """Say so where the rows would not do for the next step up."""
    higher = next((share for share in _HIGHER_COVERAGES if share > coverage.requested), None)
    if higher is None or rows_needed(higher) <= coverage.rows:
        return []
    needed = counted(rows_needed(higher), coverage.noun)
    return [f"A coverage of {chosen_percent(higher)} would need {needed}."]


def shorter_rules_text(shorter: ShorterRules) -> str:
    return _paragraph(
        f"--max-conditions {shorter.budget} would check {counted(shorter.features, 'feature')}, "
        f"and catch {shorter.caught:.0%} of synthetic faults where these rules catch "
        f"{shorter.caught_now:.0%}."
    )


def missed_relation_text(missed: MissedRelation) -> str:
    return _paragraph(
        f"--relations would help: the rows keep {printable(missed.formula)} within a band. Of "
        f"rows moved {BREAK} of its standard deviations, these rules accept {missed.accepted:.0%}, "
        f"and rules with relations {missed.accepted_with_relations:.0%}."
    )


def known_outliers_text(rejected: NDArray[np.bool_]) -> str:
    if not len(rejected):
        return _paragraph("Every row is of the target class, so there were no known outliers.")
    return _paragraph(
        f"Known outliers: {rejected.sum():,} of {len(rejected):,} rejected "
        f"({rejected.mean():.1%}). These are training rows; rulebox evaluate tests on new ones."
    )


def left_out_text(rejections: Sequence[LeftOut]) -> str:
    if not rejections:
        return _paragraph(
            "Coverage says nothing about catching the unknown, and no class could be left out "
            "to try that."
        )
    mean = np.mean([each.rejected / each.rows for each in rejections])
    shares = [
        (each.label, f"{each.rejected / each.rows:.1%} of {counted(each.rows, 'row')} rejected")
        for each in rejections
    ]
    return _paragraph(
        f"Unknown classes: when a class is left out of training, on average {mean:.1%} of it "
        "is rejected.",
        *_by_class(shares),
    )


def set_aside_text(names: Sequence[object], id_column: str | None, most: int | None) -> str:
    """List rows by their key, or by their number below the header."""
    shown = ", ".join(printable(str(name)) for name in names[:most])
    if most is not None and len(names) > most:
        shown += f" and {len(names) - most:,} more; send the output to a file to list them all"
    by = "row number" if id_column is None else printable(id_column)
    return _paragraph(f"Set aside as suspect: {counted(len(names), 'row')}, by {by}:", f"  {shown}")


def _by_class(lines: Sequence[tuple[Value, str]]) -> list[str]:
    labels = [printable(value_text(label)) for label, _ in lines]
    width = max(map(len, labels), default=0)
    return [f"  {label:<{width}}  {text}" for label, (_, text) in zip(labels, lines, strict=True)]


def _paragraph(*lines: str) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n" + "\n".join(map(wrapper.fill, lines))
