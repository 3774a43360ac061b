"""How the rules do on the data: for all rows, and by class, rule, cut-off and subgroup."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import numpy as np

from rulebox.measure.answers import (
    Confusion,
    Curves,
    adverse_label,
    is_detector,
    label_order,
    roc_curves,
)
from rulebox.measure.groups import AnswerCounts, Gap, Subgroups
from rulebox.measure.ranking import RocCurve, ScoredRows
from rulebox.measure.shares import Estimate, Proportion
from rulebox.measure.tally import Tally
from rulebox.report.blocks import Block, Cell, Content, Heading, Picture, Pictures, TableBlock, Text
from rulebox.report.describe.model import block_table, group_table, held_out_table
from rulebox.report.evidence import Evidence
from rulebox.report.figures.charts import draw_calibration, draw_confusion, draw_roc
from rulebox.report.figures.style import PALETTE, label_colours, svg_source, wide_picture
from rulebox.report.findings import check_calibration, judge_subgroups
from rulebox.report.verdict import judgement_text
from rulebox.report.wording import (
    always,
    class_name,
    count_text,
    criterion_name,
    interval_text,
    joined,
    label_name,
    percent,
    share_cell,
    short_number,
    task_words,
)
from rulebox.rules import RuleSet, Score, Task, Value, counted, number_text, quoted, value_text

_MOST_IN_MATRIX = 12
_MOST_IN_HEAT_MAP = 500
# The characters of headings that fit across a phone.
_LEVEL_HEADINGS = 32
_ROC_HEIGHT = 3.5


def acceptance(evidence: Evidence) -> Iterator[Block]:
    tally = evidence.tally
    if tally is not None:
        yield Heading("By answer")
        yield from _answers(tally)
        if tally.labelled and _can_reject(tally):
            yield Heading("By true label")
            yield from _true_labels(tally, evidence.options.private)
        # The rules of a score are just its answers.
        if not isinstance(evidence.rules.body, Score):
            yield Heading("By rule")
            yield from _rules(tally)
    measured = (table(evidence.rules) for table in (held_out_table, group_table, block_table))
    if tables := [*filter(None, measured)]:
        yield Heading("In training")
        yield "The share of rows that was accepted when the rules were last measured."
        yield from tables


def _can_reject(tally: Tally) -> bool:
    """Whether rejections are worth a mention. A tree rejects only what it cannot read."""
    return bool(tally.rejected.seen) or tally.rules.task is not Task.CLASSIFY


def _answers(tally: Tally) -> Iterator[Block]:
    rules, counts = tally.rules, tally.by("answer")
    names = {}
    if _can_reject(tally):
        names[rules.rejected_label] = f"{value_text(rules.rejected_label)} (rejected)"
    names |= {label: value_text(label) for label in tally.key.classes}
    shares = {answer: counts[answer] / tally.rows for answer in names}
    rows = [
        (names[answer], f"{counts[answer]:,}", Cell(percent(part), bar=part))
        for answer, part in shares.items()
    ]
    yield TableBlock(("Answer", "Rows", "Share"), rows)


def _true_labels(tally: Tally, private: bool) -> Iterator[Block]:
    counts = tally.acceptance_by_label(private)
    lines = []
    for is_known, label in sorted(counts, key=lambda line: (not line[0], label_order(line[1]))):
        count, should_be = counts[is_known, label], "accepted" if is_known else "rejected"
        lines.append((value_text(label), should_be, f"{count.rows:,}", share_cell(count.share)))
    head = ("True label", "Should be", "Rows", Cell("Accepted", "95% interval"))
    yield TableBlock(head, lines, "llr", layout="inline")


def _rules(tally: Tally) -> Iterator[Block]:
    rules = tally.rules
    decided = tally.decided
    ordered = sorted(rules.rules, key=lambda rule: -decided[rule.id])
    overlap = any(tally.inside[rule.id] != decided[rule.id] for rule in ordered)
    columns: dict[str | Cell, list[str | Cell]] = {
        "Rule": [Cell(str(rule.id), class_name(rule.label), style="cited") for rule in ordered],
        "Training rows": [count_text(rule.rows) if rule.support else "–" for rule in ordered],
    }
    key = "The busiest rules come first."
    if overlap:
        key += " A row may meet several rules, but only one decides it."
        columns["Rows that meet it"] = [f"{tally.inside[rule.id]:,}" for rule in ordered]
    columns["Rows it decides"] = [f"{decided[rule.id]:,}" for rule in ordered]
    if tally.labelled:
        errors = tally.rule_errors()
        columns[Cell("Error", "95% interval")] = [
            _count_share(errors[rule.id], Cell("–", "no rows")) for rule in ordered
        ]
        key += " A rule's error is the share of the rows it decides that get the wrong answer."
    yield key
    lines = list(zip(*columns.values(), strict=True))
    yield TableBlock(list(columns), lines, layout="inline")


def error_tiles(evidence: Evidence, confusion: Confusion) -> Iterator[Cell]:
    """A tile for each kind of error, even one that could not be measured."""
    alarms, missed = confusion.false_alarms, confusion.errors("miss")
    words = task_words(evidence.rules)
    bad_row = _name_of_faults(evidence) or words.bad_row
    if is_detector(evidence.rules):
        yield _tile(words.errors["false-alarm"], alarms, words.good_row, "rejected")
        yield _tile(words.errors["miss"], missed, bad_row, "accepted")
    elif evidence.rules.task is Task.CLASSIFY_WITH_UNKNOWN:
        wrong = Proportion(alarms.hits + confusion.errors("wrong-class").hits, alarms.rows)
        yield _tile("Wrong answers", wrong, words.good_row, "mislabelled or rejected")
        yield _tile(words.errors["miss"], missed, bad_row, "accepted")
    else:
        yield _tile("Wrong answers", confusion.errors("wrong-answer"), "row", "mislabelled")
        worst = min(confusion.expected, key=lambda c: (confusion.found(c).share.value, repr(c)))
        wrong = confusion.found(worst).complement
        yield _tile("Wrong in the worst class", wrong, f"{label_name(worst)} row", "mislabelled")


def _name_of_faults(evidence: Evidence) -> str:
    """What to call a row to reject, if all have the same label."""
    if (tally := evidence.tally) is None or evidence.options.private:
        return ""
    labels = list(tally.caught_by_label())
    if len(labels) != 1 or (is_detector(evidence.rules) and not isinstance(labels[0], str)):
        return ""
    return f"{label_name(labels[0])} row"


def _tile(name: str, errors: Proportion, noun: str, fate: str) -> Cell:
    if not errors.rows:
        return Cell(f"{name}: not measured", f"There is no {noun} here.")
    rate = errors.share
    likely = f"Likely {interval_text(rate, 1 if rate.high < 0.1 else 0)} in the long run."
    text = f"{errors.hits:,} of {counted(errors.rows, noun)} {fate}. {likely}"
    return Cell(f"{name}: {percent(rate.value)}", text)


def untried_claims(rules: RuleSet, confusion: Confusion) -> Iterator[str]:
    """What labelled rows cannot show about these rules."""
    if isinstance(rules.body, Score) and rules.body.scoring.outcomes > 2:
        yield "whether the source model's probabilities are right"
    if rules.task is not Task.CLASSIFY and adverse_label(rules) is None:
        noun = "fault" if is_detector(rules) else "unknown class"
        which = "other kinds of" if confusion.expected[rules.rejected_label] else "any"
        yield f"whether they catch {which} {noun}"


def performance(evidence: Evidence) -> Iterator[Block]:
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None or confusion is None:
        return
    if evidence.holds_training_rows:
        yield Text("These rows were used in training. Expect worse results on new ones.", "warning")
    if unlabelled := tally.rows - tally.labelled:
        yield Text(f"Left out for having no label: {counted(unlabelled, 'row')}.", "aside")
    curves = roc_curves(tally.key, tally.by_expected, evidence.scored)
    yield TableBlock(
        ("Measure", "Value", "95% interval"), list(_measures(rules, confusion, curves))
    )
    labels = [
        label
        for label in (*tally.key.classes, rules.rejected_label)
        if confusion.expected[label] or confusion.answered[label]
    ]
    yield from _matrix(rules, confusion, labels)
    if not is_detector(rules):
        yield from _classes(confusion, curves, [c for c in labels if c != rules.rejected_label])
    yield from _roc(rules, confusion, curves)


def _measures(rules: RuleSet, confusion: Confusion, curves: Curves) -> Iterator[list[str | Cell]]:
    def line(name: str, meaning: str, estimate: Estimate) -> list[str | Cell]:
        value = Cell(percent(estimate.value), style="strong")
        return [Cell(name, meaning), value, interval_text(estimate)]

    yield line("Accuracy", "Rows that get the right answer", confusion.accuracy)
    baseline = f"The accuracy of {always(rules, confusion.majority)}"
    yield line("Majority-class baseline", baseline, confusion.baseline)
    if len(confusion.expected) > 1:
        meaning = "Accuracy with every class given equal weight"
        yield line("Balanced accuracy", meaning, confusion.balanced_accuracy)
    if rules.task is Task.CLASSIFY:
        return
    rejected, caught, alarms = rules.rejected_label, confusion.caught, confusion.false_alarms
    good, bad = _sides(rules)
    if alarms.rows:
        yield line("Coverage", f"{good} that are accepted", alarms.complement.share)
    if caught.rows:
        yield line("Detection rate", f"{bad} that are rejected", caught.share)
    if caught.rows and confusion.answered[rejected]:
        meaning = "Rejected rows that should be rejected"
        yield line("Precision of rejections", meaning, confusion.precision(rejected))
    if curves.rejection:
        meaning = "The chance that a row to reject ranks below a row to accept"
        area = _area_cell(curves.rejection)
        value = Cell(area.text, style="strong")
        yield [Cell("Area under the ROC curve", meaning), value, area.detail]


def _sides(rules: RuleSet) -> tuple[str, str]:
    if rules.task is Task.DETECT:
        return "Normal rows", "Outliers"
    if (adverse := adverse_label(rules)) is not None:
        good = f"Rows of {label_name(rules.labels[0])}" if is_detector(rules) else "Other rows"
        return good, f"Rows of {label_name(adverse)}"
    return "Rows of known classes", "Rows of unknown classes"


def _area_cell(curve: RocCurve) -> Cell:
    area = curve.area
    return Cell(f"{area.value:.3f}", f"{area.low:.3f} to {area.high:.3f}")


def _matrix(rules: RuleSet, confusion: Confusion, labels: Sequence[Value]) -> Iterator[Block]:
    if len(labels) > _MOST_IN_HEAT_MAP:
        return
    yield Heading("Confusion matrix")
    key = "True labels run down and answers across, so the right answers lie on the diagonal."
    if confusion.expected[rules.rejected_label] and adverse_label(rules) is None:
        key += f" A true label that the rules do not know counts as {quoted(rules.rejected_label)}."
    yield key
    if len(labels) > _MOST_IN_MATRIX:
        counts = np.array([[confusion.counts[true, given] for given in labels] for true in labels])
        draw = partial(draw_confusion, counts=counts, labels=labels)
        alt = (
            f"A confusion matrix. {percent(confusion.accuracy.value)} of rows lie on its diagonal."
        )
        yield Pictures(
            [
                wide_picture(
                    "The share of each true label that gets each answer", draw, alt, 5.2, 6.0
                )
            ]
        )
        return
    rows: list[list[str | Cell]] = [
        [value_text(true), *(_count_cell(confusion, true, given) for given in labels)]
        for true in labels
        if confusion.expected[true]
    ]
    answers = [Cell(value_text(label)) for label in labels]
    crowded = sum(len(answer.text) for answer in answers) > _LEVEL_HEADINGS
    yield TableBlock(
        ["True label", *answers], rows, layout="matrix turned" if crowded else "matrix"
    )


def _count_cell(confusion: Confusion, true: Value, given: Value) -> Cell:
    count = confusion.counts[true, given]
    shade = (count / confusion.expected[true]) ** 0.5
    return Cell(f"{count:,}", shade=shade, style="strong" if true == given else "")


def _classes(confusion: Confusion, curves: Curves, labels: Sequence[Value]) -> Iterator[Block]:
    rows = [
        (
            value_text(label),
            f"{confusion.expected[label]:,}",
            _count_share(confusion.found(label)),
            share_cell(confusion.precision(label)) if confusion.answered[label] else "–",
            _area_cell(curves.by_class[label]) if label in curves.by_class else "–",
        )
        for label in labels
    ]
    if rows:
        yield Heading("By class")
        yield (
            "Recall is the share of a class that gets its label. Precision is the share of the "
            "rows given a label that truly have it. With each figure is its 95% interval."
        )
        head = ("Class", "Rows", "Recall", "Precision", "ROC area")
        yield TableBlock(head, rows, layout="stacked")


def _roc(rules: RuleSet, confusion: Confusion, curves: Curves) -> Iterator[Block]:
    shown = []
    if curves.rejection:
        good, bad = _sides(rules)
        point = confusion.false_alarms.share.value, confusion.caught.share.value
        titles = f"{good} rejected", f"{bad} rejected"
        shown.append(
            _roc_picture(
                f"Rejection by {'score' if rules.scoring else 'margin'}",
                [("every cut-off", curves.rejection, PALETTE[0])],
                titles,
                point,
            )
        )
    if curves.by_class:
        weakest = sorted(curves.by_class, key=lambda label: curves.by_class[label].area.value)
        chosen = [label for label in curves.by_class if label in weakest[: len(PALETTE)]]
        colour = label_colours(rules, chosen)
        named = [(label, curves.by_class[label], colour[label]) for label in chosen]
        which = "Each class" if len(named) == len(weakest) else f"The {len(named)} weakest classes"
        titles = "Other rows taken for the class", "Rows of the class found"
        shown.append(_roc_picture(f"{which} against the rest", named, titles))
    if not shown:
        return
    score = (
        "their class's share of the training rows in their leaf"
        if rules.task is Task.CLASSIFY
        else "their margin: how far inside or outside the nearest rule they lie"
    )
    if rules.scoring:
        score = "their score" if rules.scoring.cutoff is not None else "the lead of each score"
    yield Heading("ROC curve")
    key = (
        f"Rows are ranked by {score}. The curve shows what each cut-off would catch, against its "
        "false alarms. The top left corner is perfect, and the dotted line is guessing."
    )
    if curves.rows < confusion.rows:
        key += f" The curves and their areas use {curves.rows:,} of the {confusion.rows:,} rows."
    yield key
    yield Pictures(shown)


def _roc_picture(
    title: str,
    curves: Sequence[tuple[Value, RocCurve, str]],
    titles: tuple[str, str],
    point: tuple[float, float] | None = None,
) -> Picture:
    areas = joined(f"{curve.area.value:.3f} ({value_text(name)})" for name, curve, _ in curves)
    source = svg_source(partial(draw_roc, curves=curves, titles=titles, point=point), _ROC_HEIGHT)
    return Picture(title, source, f"ROC curve. The area under it is {areas}.")


def score_tables(evidence: Evidence) -> Iterator[Block]:
    if (scored := evidence.scored) is None:
        return
    yield from map(judgement_text, check_calibration(evidence))
    if scored.left_out:
        which = "for having no score, or a label that the model does not know"
        yield Text(f"Left out {which}: {counted(scored.left_out, 'row')}.", "aside")
    if measures := list(_score_measures(scored)):
        yield TableBlock(("Measure", "Value"), measures)
    least = evidence.options.fewest_rows
    if scored.calibration:
        event = label_name(scored.kind.event)
        drawn = [each for each in scored.deciles if each.events.rows >= least]
        source = svg_source(partial(draw_calibration, deciles=drawn, event=event), _ROC_HEIGHT)
        alt = f"A calibration plot of the predicted and observed share of {event}, by decile."
        yield Pictures([Picture("Calibration: a sound model lies on the dotted line", source, alt)])
    yield Heading("Deciles")
    yield "The highest risk comes first. Rows whose scores tie stay together."
    yield _decile_table(scored, least)
    yield from _cutoffs(evidence.rules, scored)


def _score_measures(scored: ScoredRows) -> Iterator[list[Content]]:
    if curve := scored.curve:
        yield [
            Cell("Gini", "Twice the area under the ROC curve, less 1"),
            f"{2 * curve.area.value - 1:.3f}",
        ]
        meaning = "The widest gap between the two classes' cumulative shares of the score"
        yield [Cell("Kolmogorov-Smirnov (KS)", meaning), f"{curve.separation:.3f}"]
    if found := scored.calibration:
        rate = found.events.share.value
        meaning = (
            f"The mean squared error; always giving the overall rate scores {rate * (1 - rate):.4f}"
        )
        yield [Cell("Brier score", meaning), f"{found.brier:.4f}"]


def _decile_table(scored: ScoredRows, least: int) -> TableBlock:
    event, total = label_name(scored.kind.event), int(scored.events.sum())
    rows: list[list[Content]] = []
    found = 0
    for place, (risk, events) in enumerate(scored.deciles[::-1], start=1):
        found += events.hits
        if events.rows >= least:
            turned = risk if scored.kind.event == scored.kind.upper else -risk
            mean = percent(risk) if scored.kind.is_probability else short_number(turned, 3)
            shares = share_cell(events.share), percent(found / total) if total else "–"
            rows.append([str(place), f"{events.rows:,}", mean, *shares])
    risk_name = "Predicted" if scored.kind.is_probability else "Mean score"
    head = "Decile", "Rows", risk_name, f"Truly {event}", Cell("Found", "so far")
    return TableBlock(head, rows)


def _cutoffs(rules: RuleSet, scored: ScoredRows) -> Iterator[Block]:
    if not (lines := scored.cutoff_errors()):
        return
    kind, errors = scored.kind, task_words(rules).errors
    unit = rules.scoring.source_name if rules.scoring else "score"
    names = errors["false-alarm"], errors["miss"]
    if kind.event != rules.rejected_label:
        names = f"Wrongly {label_name(kind.event)}", f"Missed {label_name(kind.event)}"
    yield Heading("Cut-offs")
    yield f"The errors that each value of --cutoff would give. It is the model's {unit}."
    rows = [
        (number_text(each.cutoff), _errors_cell(each.alarms), _errors_cell(each.misses))
        for each in lines
    ]
    yield TableBlock(("Cut-off", *names), rows)


def _errors_cell(errors: Proportion) -> Cell:
    rate = percent(errors.share.value) if errors.rows else "–"
    return Cell(rate, f"{errors.hits:,} of {errors.rows:,}")


def subgroups(evidence: Evidence) -> Iterator[Block]:
    tally = evidence.tally
    if tally is None or not evidence.subgroups:
        return
    whole = tally.by("label", "answer")
    commonest = max(evidence.rules.labels, key=tally.by("answer").__getitem__)
    results = partial(_results, tally, commonest)
    for column in evidence.subgroups:
        named: list[tuple[Content, AnswerCounts]] = [(Cell("All rows", style="strong"), whole)]
        named += [(value_text(group), counts) for group, counts in column.counts.items()]
        rows = [[name, f"{c.total():,}", *results(c).values()] for name, c in named]
        yield Heading(f"By {column.column}")
        yield from map(judgement_text, judge_subgroups(evidence, column))
        yield TableBlock([column.column, "Rows", *results(whole)], rows, layout="stacked")
        if column.gaps or column.ratios:
            yield _ratios(evidence.rules, column, bool(tally.labelled))
    key = "With each figure is its 95% interval."
    ratio = "A ratio"
    if any(column.ratios for column in evidence.subgroups):
        key += " The plain ratio compares a group with the large group that is most often accepted."
        ratio = "Any other ratio"
    key += f" {ratio} compares a group with all the other rows"
    if tally.labelled:
        key += ", reweighted to have the same mix of true labels"
    yield Text(
        f"{key}. Its interval is widened for the number of comparisons. These figures alone "
        "neither show nor rule out unfairness.",
        "aside",
    )


def _ratios(rules: RuleSet, column: Subgroups, labelled: bool) -> TableBlock:
    cells: dict[tuple[Value, str], Cell] = {}
    plain = "Accepted, plain ratio"
    for ratio in column.ratios:
        style: Literal["bad", ""] = "bad" if ratio.answer == "concern" else ""
        interval = "{:.2f} to {:,.2f}".format(*ratio.interval)
        cells[ratio.group, plain] = Cell(f"{ratio.value:.2f}", interval, style=style)
        cells[ratio.best, plain] = Cell("1", "the best")
    for gap in column.gaps:
        kind = "adjusted ratio" if labelled and not gap.criterion.is_error else "ratio"
        cells[gap.group, f"{criterion_name(rules, gap.criterion)}, {kind}"] = _ratio_cell(gap)
    measures = list(dict.fromkeys(name for _, name in cells))
    rows: list[list[Content]] = [
        [value_text(group), *(cells.get((group, name), "–") for name in measures)]
        for group in column.counts
    ]
    return TableBlock([column.column, *measures], rows, layout="stacked")


def _ratio_cell(gap: Gap) -> Cell:
    low, high = gap.ratio_interval
    value = f"{gap.here.value / gap.elsewhere.value:.2f}" if gap.elsewhere.value else "–"
    interval = f"{low:.2f} or more" if math.isinf(high) else f"{low:.2f} to {high:,.2f}"
    return Cell(value, interval, style="bad" if gap.is_clear else "")


def _results(tally: Tally, commonest: Value, counts: AnswerCounts) -> dict[str, str | Cell]:
    rules = tally.rules
    answers: Counter[Value] = Counter()
    for (_, answer), count in counts.items():
        answers[answer] += count
    rows, results = counts.total(), {}
    if _can_reject(tally):
        results["Accepted"] = Proportion(answers[rules.rejected_label], rows).complement
    if len(rules.labels) > 1:
        results[f"Answered {value_text(commonest)}"] = Proportion(answers[commonest], rows)
    if tally.labelled:
        confusion = Confusion.of(tally.key, counts)
        results["Right answers"] = Proportion(confusion.right, confusion.rows)
        if is_detector(rules):
            names = task_words(rules).errors
            results |= {names[kind]: confusion.errors(kind) for kind in tally.key.error_kinds}
    return {name: _count_share(count) for name, count in results.items()}


def _count_share(count: Proportion, without_rows: str | Cell = "–") -> str | Cell:
    return share_cell(count.share) if count.rows else without_rows
