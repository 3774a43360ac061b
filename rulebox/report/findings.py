"""The checks of the rules, and the table of all checks. A new one is an entry in `_CHECKS`.

A share is a concern if its whole interval lies below the bar, and no concern if all of it lies
above. Anything between cannot be judged.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from rulebox.measure.answers import Confusion, adverse_label, is_detector, unsound_rules
from rulebox.measure.groups import (
    FEWEST_ROWS,
    LEAST_ACCEPTANCE_RATIO,
    AcceptanceRatio,
    Gap,
    Subgroups,
)
from rulebox.measure.shares import Proportion, clearly_below, share
from rulebox.measure.statistics import imitation_remarks, rarely_listed
from rulebox.measure.tally import Tally
from rulebox.report.blocks import Finding
from rulebox.report.data_findings import (
    check_categories,
    check_drift,
    check_inputs,
    check_labels,
    check_new_rows,
    check_shift,
    check_timeline,
)
from rulebox.report.describe.model import coverage_text
from rulebox.report.evidence import Evidence
from rulebox.report.values import check_values
from rulebox.report.verdict import Judgement, Question, findings_of
from rulebox.report.wording import (
    always,
    chosen_percent,
    class_name,
    criterion_name,
    cut_short,
    joined,
    label_name,
    lower_first,
    percent,
    places_apart,
    task_words,
)
from rulebox.rules import (
    Rule,
    RuleSet,
    Score,
    Task,
    Value,
    counted,
    edit_remarks,
    quoted,
)
from rulebox.verify.results import ACCEPTS_NOTHING

ANSWERS = Question("thin-evidence", "Right answers")
DETECTION = Question("weak-detection", "Rows that should be rejected")
CLASSES = Question("weak-detection", "Each class")
ALARMS = Question("false-alarms", "Rows that should be accepted")
CALIBRATION = Question("miscalibrated", "Probabilities")
COVERAGE = Question("low-coverage", "Coverage in training")
SUPPORT = Question("thin-rules", "Support of the rules")
ORIGIN = Question("edited", "Origin of the rules")
PRIVACY = Question("revealing-rules", "Individual records")
CODE = Question("verification-failed", "SQL and Python")
GAPS, ACCEPTANCE = "subgroup-gap", "low-acceptance-ratio"

# However few rows the rules were calibrated on, a shortfall of this much is not excused.
_MOST_EXCUSED = 0.05
# Wilson's interval is too narrow for one or two rows.
_FEWEST_ALARMS = 3
# Where no coverage was asked for, as for an imported model, so many false alarms are too many,
# if they are also clearly above the lower share.
_MOST_ALARMS, _MANY_ALARMS = 0.25, 0.2

# Without the owner's own bar, the rules must at least find more than they miss.
_USUAL_BAR = 0.5
_FEWEST_LABELLED = 30
_FEWEST_FAULTS = 10
# The normal rows must show that acceptance is no further than this below the request.
_COVERAGE_DOUBT = 0.2
_LEAST_SHOWN = 0.0005

# What matters, and what must be ruled out: as a factor overall, and as a gap within deciles.
_OVERALL_FACTORS = 1.25, 1.5
_DECILE_GAPS = 0.1, 0.2

_MOST_GAPS = 3
_PEERS = "comparable rows in other groups"
_MOST_EDITS = 5
_THIN_SUPPORT = 10
# Thin rules are only worth a note until they decide this share of the rows.
_THIN_SHARE = 0.2


def judge(evidence: Evidence) -> list[Judgement]:
    """The answer of every check that bears on this model and data."""
    return [judgement for check in _CHECKS for judgement in check(evidence)]


def findings(evidence: Evidence) -> list[Finding]:
    return findings_of(judge(evidence))


def detection_bar(evidence: Evidence) -> float:
    return evidence.options.min_detection or _USUAL_BAR


def _check_held_out_coverage(evidence: Evidence) -> Iterator[Judgement]:
    coverage = evidence.rules.provenance.coverage
    if coverage is None or not coverage.rows:
        return
    text, title = coverage_text(coverage), "Coverage is below the request"
    classes = coverage.by_class if len(evidence.rules.labels) > 1 else ()
    counts = {each: (each.estimate * each.rows, each.rows) for each in classes}
    short = [
        f"{class_name(each.label)} ({percent(each.estimate)})"
        for each in clearly_below(coverage.requested, counts)
    ]
    if coverage.high < coverage.requested:
        yield COVERAGE.concern(title, text)
    elif short:
        yield COVERAGE.concern(
            "Coverage of a class is below the request",
            f"{chosen_percent(coverage.requested)} was requested. Markedly fewer "
            f"{coverage.noun}s were accepted for {joined(short)}.",
        )
    elif coverage.low < coverage.requested - _COVERAGE_DOUBT:
        yield COVERAGE.cannot_judge("Coverage in training is uncertain", text, id=COVERAGE.id)
    # A gap that the printed figure does not show would read as a mistake.
    elif coverage.estimate < coverage.requested - _LEAST_SHOWN:
        text += " Chance could explain a gap of this size."
        yield COVERAGE.no_concern(text, 1 - coverage.low, note=title)
    else:
        yield COVERAGE.no_concern(text, 1 - coverage.low)


def _check_false_alarms(evidence: Evidence) -> Iterator[Judgement]:
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    coverage, words = rules.provenance.coverage, task_words(rules)
    if tally is None or not (confusion or coverage):
        return
    alarms = confusion.false_alarms if confusion else Proportion(tally.rejected.seen, tally.rows)
    if rules.task is Task.CLASSIFY and not alarms.hits:
        return
    rate, noun = alarms.share, words.good_row if confusion else "row"
    text = (
        f"The rules reject {alarms.hits:,} of {counted(alarms.rows, noun)} ({percent(rate.value)})."
    )
    if coverage is None:
        matters = large = _MOST_ALARMS
        is_clear, is_unlucky = rate.value > _MOST_ALARMS and rate.low > _MANY_ALARMS, False
        if is_clear:
            text += f" That is about {round(10 * rate.value)} in 10."
    else:
        asked = 1 - coverage.requested
        matters, large = asked + _MOST_EXCUSED, asked + _COVERAGE_DOUBT
        # Rules that were calibrated on a sample miss the request by that sample's luck.
        luck = share(asked * coverage.rows, coverage.rows).high
        if coverage.by_block:
            luck = max(luck, 1 - coverage.low)
        is_clear, is_unlucky = rate.low > min(luck, matters), rate.low > asked
        text += f" They were asked to reject no more than {chosen_percent(asked)}."
    title = "More rows are rejected than asked"
    reach = f"In the long run they could reject up to {percent(rate.high)}."
    is_counted = alarms.hits >= _FEWEST_ALARMS
    if is_clear and is_counted:
        if confusion:
            yield ALARMS.concern(f"Too many {lower_first(words.errors['false-alarm'])}", text)
        else:
            yield ALARMS.concern(title, f"{text} Without labels, true faults may be the cause.")
    elif rate.high > large or (rate.value > matters and is_counted):
        title = f"As many as {percent(rate.high, 0)} of {noun}s may be rejected"
        is_thin = confusion is not None and is_detector(rules) and rate.high > large
        text += " That leaves the rate in the long run uncertain."
        yield ALARMS.cannot_judge(title, text, level="warning" if is_thin else "note")
    elif is_unlucky and is_counted:
        text += " Chance in the training rows could explain a gap of this size."
        yield ALARMS.no_concern(f"{text} {reach}", rate.high, note=title)
    else:
        yield ALARMS.no_concern(f"{text} {reach}", rate.high)


def _check_labelled_rows(evidence: Evidence) -> Iterator[Judgement]:
    """Whether the rules find what they should, if there are enough labelled rows to tell."""
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None:
        text = "Nothing here shows how well the rules work."
        yield ANSWERS.cannot_judge("No data was given", text, level="warning")
        return
    if evidence.residuals and evidence.labelled:
        return
    if confusion is None:
        title, text = "The rows have no labels", "Nothing shows whether the answers are right."
        # Monitored rows seldom have labels, and a nightly job must be able to pass.
        if evidence.chart:
            text += " That is usual for rows that are monitored, so it is only a note."
            yield ANSWERS.cannot_judge(title, text, id="no-labels")
        else:
            text += " Give the true labels with --label."
            yield ANSWERS.cannot_judge(title, text, level="warning")
        return
    found = []
    # A classifier can be judged without any row of an unknown class.
    if rules.task is not Task.CLASSIFY and (
        confusion.caught.rows or is_detector(rules) or adverse_label(rules) is not None
    ):
        found.append(_judge_detection(evidence, tally, confusion))
    if not is_detector(rules):
        found.append(_judge_classes(evidence, tally, confusion))
    if confusion.rows >= _FEWEST_LABELLED:
        yield from found
        return
    yield from (each for each in found if each.answer == "concern")
    yield ANSWERS.cannot_judge(
        "Too few rows",
        f"Results on {counted(confusion.rows, 'labelled row')} are mostly luck. Give at least "
        f"{_FEWEST_LABELLED}, and better hundreds.",
        level="warning",
    )


def _judge_detection(evidence: Evidence, tally: Tally, confusion: Confusion) -> Judgement:
    words, bar = task_words(evidence.rules), detection_bar(evidence)
    (hits, rows), caught = confusion.caught, confusion.caught.share
    alarms, least = confusion.false_alarms.share, evidence.options.fewest_rows
    kinds = {label: n for label, n in tally.caught_by_label().items() if n.rows >= least}
    if not rows:
        text = "No row should be rejected, so nothing shows whether the rules would catch one."
        return DETECTION.cannot_judge(f"There are no {words.bad_rows} here", text, level="warning")
    if caught.high < bar:
        text = (
            f"The rules accept {rows - hits:,} of {counted(rows, 'row')} that they should reject."
        )
        return _weak(evidence, DETECTION, f"Too many {words.bad_rows} are missed", text)
    if weak := _below_bar(evidence, kinds):
        text = f"The rules reject only {_found_text(weak)}."
        return _weak(evidence, DETECTION, f"Some {words.bad_rows} are often missed", text)
    if caught.low >= bar and caught.low <= alarms.value and alarms.low > 0:
        return DETECTION.concern(
            "No better than chance",
            f"The rules reject {percent(caught.value)} of the {words.bad_rows}, but also "
            f"{percent(alarms.value)} of the {words.good_row}s.",
        )
    text = f"The rules reject {hits:,} of {counted(rows, words.bad_row)}."
    if caught.low < bar or rows < _FEWEST_FAULTS:
        why = f"It takes at least {_FEWEST_FAULTS} to judge."
        if caught.low < bar:
            why = f"That is {percent(caught.value)}. {_doubt_text(caught.low, bar)}"
        return DETECTION.cannot_judge(
            "Detection is not shown to be good enough",
            f"{text} {why}",
            level="warning" if is_detector(evidence.rules) else "note",
        )
    if doubtful := {label: count for label, count in kinds.items() if count.share.value < bar}:
        text = f"The rules reject only {_found_text(doubtful)}, which are too few to judge."
        return DETECTION.cannot_judge(f"Some {words.bad_rows} may often be missed", text)
    text += f" In the long run they could miss up to {percent(1 - caught.low)}."
    return DETECTION.no_concern(text, 1 - caught.low)


def _judge_classes(evidence: Evidence, tally: Tally, confusion: Confusion) -> Judgement:
    bar, classes = detection_bar(evidence), {c: confusion.found(c) for c in tally.key.classes}
    if weak := _below_bar(evidence, classes):
        text = f"The rules give the right label to only {_found_text(weak)}."
        return _weak(evidence, CLASSES, "A class is often missed", text)
    if _loses_to_baseline(confusion):
        return CLASSES.concern(
            "No better than the baseline",
            f"The rules are right for {percent(confusion.accuracy.value)} of the rows, while "
            f"{always(evidence.rules, confusion.majority)} is right for "
            f"{percent(confusion.baseline.value)}.",
        )
    least = min(count.share.low for count in classes.values())
    if unsure := {label: count for label, count in classes.items() if count.share.low < bar}:
        return CLASSES.cannot_judge(
            "A class may often be missed",
            f"The rules give the right label to {_found_text(unsure)}. {_doubt_text(least, bar)}",
            level="warning",
        )
    text = f"In the long run, at least {percent(least)} of each class gets its label."
    return CLASSES.no_concern(text, 1 - least)


def _doubt_text(least: float, bar: float) -> str:
    return (
        "Allowing for chance, the share in the long run could be as low as "
        f"{percent(least, places_apart(least, bar))}, and it must be at least "
        f"{chosen_percent(bar)}."
    )


def _loses_to_baseline(confusion: Confusion) -> bool:
    """Compare with one fixed answer. Rules that find a rare class may lose on accuracy alone."""
    classes = len(confusion.expected)
    return (
        classes > 1
        and confusion.rows >= _FEWEST_LABELLED
        and confusion.accuracy.value <= confusion.baseline.value
        and confusion.balanced_accuracy.low <= 1 / classes
    )


def _found_text(counts: Mapping[Value, Proportion]) -> str:
    """Such as ``3 of 40 'leak' rows and 5 of 21 'jam' rows``."""
    parts = []
    for label, (hits, rows) in counts.items():
        noun = f"{label_name(label)} row"
        parts.append(f"{hits:,} of {counted(rows, noun)}")
    return joined(parts)


def _weak(evidence: Evidence, question: Question, title: str, text: str) -> Judgement:
    if (bar := evidence.options.min_detection) is None:
        return question.concern(title, text)
    text += f" The owner asks that {chosen_percent(bar)} be found."
    return question.concern(title, text, level="failure")


def _below_bar(evidence: Evidence, counts: Mapping[Value, Proportion]) -> dict[Value, Proportion]:
    """The labels that are clearly found too seldom, the worst first."""
    weak = clearly_below(detection_bar(evidence), counts)
    weak.sort(key=lambda label: (counts[label].share.value, repr(label)))
    return {label: counts[label] for label in weak}


def _check_weak_rules(evidence: Evidence) -> Iterator[Judgement]:
    rules, tally, confusion = evidence.rules, evidence.tally, evidence.confusion
    if not (tally and confusion and len(rules) > 1):
        return
    if not (unsound := unsound_rules(rules, tally.rule_errors(), confusion)):
        return
    if isinstance(rules.body, Score):
        noun, names = "The answer", [quoted(r.label) for r in rules.rules if r.id in unsound]
    else:
        noun, names = "Rule", [str(rule) for rule in unsound]
    subject = f"{noun} {names[0]} accepts"
    if len(names) > 1:
        subject = f"{noun}s {joined(names)} accept"
    fault = "more rows of other classes than of the right one"
    if is_detector(rules):
        words = task_words(rules)
        fault = f"a larger share of the {words.bad_rows} than of the {words.good_row}s"
    errors = sum(count.hits for count in unsound.values())
    rows = sum(count.rows for count in unsound.values())
    text = f"{subject} {fault}. That is wrong for {errors:,} of {counted(rows, 'row')}."
    yield Question(DETECTION.id, "Each rule").concern("A rule lets the wrong rows through", text)


def check_calibration(evidence: Evidence) -> Iterator[Judgement]:
    if (scored := evidence.scored) is None or (found := scored.calibration) is None:
        return
    overall, by_decile = (
        found.overall.answer(*_OVERALL_FACTORS),
        found.by_decile.answer(*_DECILE_GAPS),
    )
    text = (
        f"The model predicts {percent(found.predicted)} {label_name(scored.kind.event)}, and "
        f"{percent(found.events.share.value)} occur in {counted(found.events.rows, 'row')}."
    )
    if "concern" in (overall, by_decile):
        if overall != "concern":
            worst = max(scored.deciles, key=lambda each: abs(each.risk - each.events.share.value))
            text += (
                f" But in one decile it predicts {percent(worst.risk)}, and "
                f"{percent(worst.events.share.value)} occur."
            )
        yield CALIBRATION.concern("The probabilities are miscalibrated", text)
    elif "cannot judge" in (overall, by_decile):
        text += " That is too few to rule out a large error in the probabilities."
        yield CALIBRATION.cannot_judge("Calibration cannot be judged", text)
    else:
        text += (
            f" The mean is off by a factor of {found.overall.most:.2f} at most, and a typical "
            f"decile by {100 * found.by_decile.most:.1f} points."
        )
        yield CALIBRATION.no_concern(text, found.overall.most)


def _check_subgroups(evidence: Evidence) -> Iterator[Judgement]:
    for subgroups in evidence.subgroups:
        yield from judge_subgroups(evidence, subgroups)


def judge_subgroups(evidence: Evidence, subgroups: Subgroups) -> Iterator[Judgement]:
    if subgroups.ratios:
        yield _judge_acceptance(subgroups)
    question, labelled = Question(GAPS, f"Results by {subgroups.column}"), bool(evidence.confusion)
    unmatched = ""
    if rows := subgroups.unmatched:
        named = joined(f"{counted(n, 'row')} of {quoted(group)}" for group, n in rows.items())
        unmatched = (
            f" {named} could not be compared with rows of the same label, which hardly occurs "
            "elsewhere. So such a group's errors are compared with those of all other rows."
        )
    if clear := subgroups.clear:
        sentences = [_gap_text(evidence.rules, gap, labelled) for gap in clear[:_MOST_GAPS]]
        if rest := len(clear[_MOST_GAPS:]):
            sentences.append(f"{counted(rest, 'more group fares', 'more groups fare')} worse too.")
        sentences.append("Chance is an unlikely cause.")
        if not labelled:
            bad = task_words(evidence.rules).bad_rows
            sentences.append(f"Without labels, it may be that {bad} are more common there.")
        title = f"Results differ by {subgroups.column}"
        yield question.concern(title, " ".join(sentences) + unmatched)
    elif subgroups.uncertain:
        named = joined(map(quoted, subgroups.uncertain))
        text = f"There are too few rows to rule out a large gap for {named}."
        if not subgroups.gaps:
            text = "No result of one group can be compared with that of another."
        yield question.cannot_judge(
            f"Gaps by {subgroups.column} cannot be judged", text + unmatched
        )
    else:
        most = max(gap.most for gap in subgroups.gaps)
        others = _PEERS if labelled else "the rest"
        text = f"No group fares more than {100 * most:.1f} points worse than {others}."
        yield question.no_concern(text + unmatched, most)


def _gap_text(rules: RuleSet, gap: Gap, labelled: bool) -> str:
    others = _PEERS if labelled and not gap.unmatched else "the other rows"
    hits = f"{round(gap.here.value * gap.rows):,} of {counted(gap.rows, 'row')}"
    return (
        f"{criterion_name(rules, gap.criterion)}: {percent(gap.here.value)} for "
        f"{quoted(gap.group)} ({hits}), against {percent(gap.elsewhere.value)} for {others}."
    )


def _judge_acceptance(subgroups: Subgroups) -> Judgement:
    question = Question(ACCEPTANCE, f"Acceptance by {subgroups.column}")
    if low := [ratio for ratio in subgroups.ratios if ratio.answer == "concern"]:
        return question.concern(
            f"A group by {subgroups.column} is accepted far less often",
            f"{_ratio_texts(low)} The four-fifths rule asks for at least "
            f"{LEAST_ACCEPTANCE_RATIO:g}, whatever the cause.",
        )
    if unsure := [ratio for ratio in subgroups.ratios if ratio.answer == "cannot judge"]:
        title = f"Acceptance by {subgroups.column} cannot be judged"
        return question.cannot_judge(title, " ".join(_unsure_ratios(unsure)))
    least = min(ratio.interval[0] for ratio in subgroups.ratios)
    text = f"{_ratio_texts(subgroups.ratios[:1])} In the long run no ratio is under {least:.2f}."
    return question.no_concern(text, 1 - least)


def _unsure_ratios(ratios: Sequence[AcceptanceRatio]) -> Iterator[str]:
    """The largest group comes first, since the lowest ratio is often that of a row or two."""
    ratios = sorted(ratios, key=lambda ratio: -ratio.here.rows)
    if shown := [ratio for ratio in ratios if ratio.here.rows >= FEWEST_ROWS]:
        yield _ratio_texts(shown)
        yield (
            "With so few rows, the true ratio could lie on either side of "
            f"{LEAST_ACCEPTANCE_RATIO:g}, the least that the four-fifths rule allows."
        )
    if tiny := [quoted(ratio.group) for ratio in ratios[len(shown) :]]:
        yield f"There are too few rows of {joined(tiny)} to compare at all."


def _ratio_texts(ratios: Sequence[AcceptanceRatio]) -> str:
    first, *others = ratios
    text = (
        f"{percent(first.here.share.value)} of {quoted(first.group)} "
        f"({counted(first.here.rows, 'row')}) are accepted, against "
        f"{percent(first.there.share.value)} of {quoted(first.best)}: a ratio of {first.value:.2f}."
    )
    named = (
        f"{each.value:.2f} for {quoted(each.group)} ({counted(each.here.rows, 'row')})"
        for each in others
    )
    return f"{text} The ratio is {joined(named, _MOST_GAPS)}." if others else text


def _check_verification(evidence: Evidence) -> Iterator[Judgement]:
    result = evidence.verification
    title = "Verification failed"
    if failed := [check for check in result.checks if check.mismatches]:
        where = (f"{c.target}, {c.subject} ({c.mismatches:,} of {c.rows:,} rows)" for c in failed)
        text = (
            f"Answers differ from those of the rules in: {joined(where, most=4)}. Do not "
            "deploy the rules until this is explained."
        )
        yield CODE.concern(title, text, level="failure")
    elif result.stale_views:
        text = f"{joined(result.stale_views)} runs other rules than those in this report."
        yield CODE.concern("An installed view is stale", text, level="failure")
    elif not result.passed:
        text = ACCEPTS_NOTHING if result.accepts_nothing else " ".join(result.unfit_columns)
        yield CODE.concern(title, text, level="failure")
    elif not (evidence.unverified or result.warnings):
        text = f"They give the rules' answer on all {counted(result.hard_rows, 'hard row')}."
        yield CODE.no_concern(text, 0)
    if engines := joined(evidence.unverified.values()):
        yield CODE.cannot_judge(
            "Some SQL was not verified",
            f"The SQL for {engines} is shown but was not run. Run it with rulebox verify, or "
            "make the report with --db, or run the form self-check there.",
            level="warning",
            id="unrun-sql",
        )
    for text in result.warnings:
        yield CODE.concern("Verification gave a warning", text, id="verification-warning")


def _check_imitation(evidence: Evidence) -> Iterator[Judgement]:
    if remarks := imitation_remarks(evidence.rules):
        text = " ".join([*remarks, "Whatever this report finds is true of the imitation alone."])
        yield ORIGIN.concern("The rules are an imitation", text, id="imitation")


def _check_edits(evidence: Evidence) -> Iterator[Judgement]:
    provenance, title = evidence.rules.provenance, "The rules were edited"
    if provenance.edits:
        text = " ".join([*edit_remarks(evidence.rules), *cut_short(provenance.edits, _MOST_EDITS)])
        if provenance.is_stale:
            yield ORIGIN.concern(title, text)
        else:
            yield ORIGIN.no_concern(text, 0, note=title)


def _rules_under(rules: RuleSet, rows: int) -> list[Rule]:
    known = any(rule.support for rule in rules.rules)
    return [rule for rule in rules.rules if known and round(rule.rows, 6) < rows]


def _each_of(rules: Sequence[Rule]) -> str:
    numbers = joined(str(rule.id) for rule in rules)
    return f"rule {numbers}" if len(rules) == 1 else f"each of rules {numbers}"


def _check_thin_rules(evidence: Evidence) -> Iterator[Judgement]:
    if not (thin := _rules_under(evidence.rules, _THIN_SUPPORT)):
        return
    rows = evidence.tally.decided if evidence.tally else None
    rows = rows or Counter({rule.id: round(rule.rows) for rule in evidence.rules.rules})
    part = sum(rows[rule.id] for rule in thin) / max(rows.total(), 1)
    title = f"{counted(len(thin), 'rule has', 'rules have')} thin support"
    text = (
        f"Fewer than {_THIN_SUPPORT} training rows lie in {_each_of(thin)}. So few rows are weak "
        f"evidence for a rule's bounds and label. Such rules decide {percent(part)} of the "
        "accepted rows."
    )
    if part > _THIN_SHARE:
        yield SUPPORT.cannot_judge(title, text, level="warning", id=SUPPORT.id)
    else:
        yield SUPPORT.no_concern(text, part, note=title)


def _check_revealing_rules(evidence: Evidence) -> Iterator[Judgement]:
    if evidence.options.private and (tiny := _rules_under(evidence.rules, FEWEST_ROWS)):
        yield PRIVACY.concern(
            f"{counted(len(tiny), 'rule')} may reveal an individual record",
            f"Fewer than {FEWEST_ROWS} training rows lie in {_each_of(tiny)}. The bounds or "
            "centre of so small a rule can give those rows away, here and in the SQL and Python.",
        )


def _check_revealing_lists(evidence: Evidence) -> Iterator[Judgement]:
    rules = evidence.rules
    if evidence.options.private and (names := rarely_listed(rules, FEWEST_ROWS)):
        yield PRIVACY.concern(
            "A check may reveal an individual record",
            f"Checks list values of {joined(names)} that fewer than {FEWEST_ROWS} training rows "
            "may have. The lists are here and in the SQL and Python. Drop them with rulebox edit.",
        )


# Causes come before their effects, since the verdict quotes the first of the gravest answers.
_CHECKS: tuple[Callable[[Evidence], Iterator[Judgement]], ...] = (
    _check_verification,
    _check_imitation,
    check_labels,
    check_inputs,
    check_new_rows,
    _check_labelled_rows,
    check_values,
    check_shift,
    check_timeline,
    _check_false_alarms,
    _check_subgroups,
    check_calibration,
    _check_weak_rules,
    check_drift,
    check_categories,
    _check_held_out_coverage,
    _check_edits,
    _check_revealing_rules,
    _check_revealing_lists,
    _check_thin_rules,
)
