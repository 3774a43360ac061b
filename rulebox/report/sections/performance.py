"""The answers against the true labels: metrics, the confusion matrix and ROC curves."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rulebox.report.blocks import Block, Cell, Heading, Picture, Pictures, Table, Text
from rulebox.report.estimates import Estimate, share
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.evidence.performance import Confusion, Curve, Curves, roc_curves
from rulebox.report.figures.geometry import label_colours
from rulebox.report.figures.performance import draw_confusion, draw_roc
from rulebox.report.figures.style import PALETTE, svg_source
from rulebox.report.wording import always, is_detector, joined, percent, quoted
from rulebox.rules import RuleSet, Value, counted, value_text

_MOST_IN_MATRIX = 12
_MOST_IN_HEAT_MAP = 500
# The characters of headings that fit across a phone.
_LEVEL_HEADINGS = 32
_ROC_HEIGHT = 3.5


def performance(evidence: Evidence) -> Iterator[Block]:
    tally, confusion, rules = evidence.tally, evidence.confusion, evidence.rules
    if tally is None or confusion is None:
        return
    if evidence.holds_training_rows:
        yield Text(
            "These are the training rows. Expect worse results on new rows than any shown here.",
            "warning",
        )
    else:
        yield (
            "These results hold for new rows only if none of these rows was used in training. The "
            "data is not recognised as the training table, but a partial overlap would go unseen."
        )
    if unlabelled := tally.rows - tally.labelled:
        yield Text(f"Left out for having no label: {counted(unlabelled, 'row')}.", "aside")
    curves = roc_curves(tally)
    yield Table(("Measure", "Value", "95% interval"), list(_measures(rules, confusion, curves)))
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
        return [Cell(name, meaning), value, estimate.interval]

    yield line("Accuracy", "Rows that get the right answer", confusion.accuracy)
    baseline = f"The accuracy of {always(rules, confusion.majority)}"
    yield line("Majority-class baseline", baseline, confusion.baseline)
    if len(confusion.expected) > 1:
        meaning = "Accuracy with every class given equal weight"
        yield line("Balanced accuracy", meaning, confusion.balanced_accuracy)
    if rules.provenance.task == "closed-set":
        return
    rejected = rules.rejected_label
    good, bad = _sides(rules)
    wrong, rows = confusion.wrongly_rejected(rejected)
    if rows:
        yield line("Coverage", f"{good} that are accepted", share(rows - wrong, rows))
    if confusion.expected[rejected]:
        yield line("Detection rate", f"{bad} that are rejected", confusion.recall(rejected))
    if confusion.expected[rejected] and confusion.answered[rejected]:
        meaning = "Rejected rows that should be rejected"
        yield line("Precision of rejections", meaning, confusion.precision(rejected))
    if curves.rejection:
        meaning = "The chance that a row to reject ranks below a row to accept"
        area = _area_cell(curves.rejection)
        value = Cell(area.text, style="strong")
        yield [Cell("Area under the ROC curve", meaning), value, area.detail]


def _sides(rules: RuleSet) -> tuple[str, str]:
    if rules.provenance.task == "one-class":
        return "Normal rows", "Outliers"
    if rules.scoring or is_detector(rules):
        return "Good rows", "Adverse rows"
    return "Rows of known classes", "Rows of unknown classes"


def _area_cell(curve: Curve) -> Cell:
    area = curve.area
    return Cell(f"{area.value:.3f}", f"{area.low:.3f} to {area.high:.3f}")


def _matrix(rules: RuleSet, confusion: Confusion, labels: Sequence[Value]) -> Iterator[Block]:
    if len(labels) > _MOST_IN_HEAT_MAP:
        return
    yield Heading("Confusion matrix")
    key = "True labels run down and answers across, so the right answers lie on the diagonal."
    if confusion.expected[rules.rejected_label]:
        key += f" A true label that the rules do not know counts as {quoted(rules.rejected_label)}."
    yield key
    if len(labels) > _MOST_IN_MATRIX:
        counts = np.array([[confusion.counts[true, given] for given in labels] for true in labels])
        source = svg_source(partial(draw_confusion, counts=counts, labels=labels), 5.2, 6.0)
        alt = (
            f"A confusion matrix. {percent(confusion.accuracy.value)} of rows lie on its diagonal."
        )
        yield Pictures(
            [Picture("The share of each true label that gets each answer", source, alt, wide=True)]
        )
        return
    rows: list[list[str | Cell]] = [
        [value_text(true), *(_count_cell(confusion, true, given) for given in labels)]
        for true in labels
        if confusion.expected[true]
    ]
    answers = [Cell(value_text(label)) for label in labels]
    crowded = sum(len(answer.text) for answer in answers) > _LEVEL_HEADINGS
    yield Table(["True label", *answers], rows, layout="matrix turned" if crowded else "matrix")


def _count_cell(confusion: Confusion, true: Value, given: Value) -> Cell:
    count = confusion.counts[true, given]
    shade = (count / confusion.expected[true]) ** 0.5
    return Cell(f"{count:,}", shade=shade, style="strong" if true == given else "")


def _classes(confusion: Confusion, curves: Curves, labels: Sequence[Value]) -> Iterator[Block]:
    rows = [
        (
            value_text(label),
            f"{confusion.expected[label]:,}",
            confusion.recall(label).cell if confusion.expected[label] else "–",
            confusion.precision(label).cell if confusion.answered[label] else "–",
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
        yield Table(head, rows, layout="stacked")


def _roc(rules: RuleSet, confusion: Confusion, curves: Curves) -> Iterator[Block]:
    shown = []
    if curves.rejection:
        good, bad = _sides(rules)
        wrong, rows = confusion.wrongly_rejected(rules.rejected_label)
        point = wrong / rows, confusion.recall(rules.rejected_label).value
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
        if rules.provenance.task == "closed-set"
        else "their margin: how far inside or outside the nearest rule they lie"
    )
    if rules.scoring:
        score = "their score" if rules.scoring.cutoff is not None else "the lead of each score"
    yield Heading("ROC curve")
    yield (
        f"Rows are ranked by {score}. The curve shows what each cut-off would catch, against its "
        "false alarms. The top left corner is perfect, and the dotted line is guessing."
        + f" The curves and their areas use a sample of {curves.rows:,} rows."
        * (curves.rows < confusion.rows)
    )
    yield Pictures(shown)


def _roc_picture(
    title: str,
    curves: Sequence[tuple[Value, Curve, str]],
    titles: tuple[str, str],
    point: tuple[float, float] | None = None,
) -> Picture:
    areas = joined(f"{curve.area.value:.3f} ({value_text(name)})" for name, curve, _ in curves)
    source = svg_source(partial(draw_roc, curves=curves, titles=titles, point=point), _ROC_HEIGHT)
    return Picture(title, source, f"ROC curve. The area under it is {areas}.")
