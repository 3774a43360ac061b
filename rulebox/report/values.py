"""What a report says of a regressor's errors: its checks, its tiles and its sections."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from rulebox.measure.groups import Grouping
from rulebox.measure.residuals import FEWEST_ERRORS, Mean, Residuals
from rulebox.measure.shares import Effect
from rulebox.report.blocks import Block, Cell, Heading, Pictures, TableBlock, Text
from rulebox.report.evidence import Evidence
from rulebox.report.figures.charts import draw_residuals
from rulebox.report.figures.style import wide_picture
from rulebox.report.verdict import Judgement, Question, judgement_text
from rulebox.report.wording import joined, mean_cell, rough_number
from rulebox.rules import Value, counted, quoted, value_text

BASELINE = Question("no-better-than-baseline", "Size of the errors")
BIAS = Question("biased-values", "Lean of the errors")

# What matters, and what must be ruled out. A lean is a share of the root mean squared error.
_LEANS = 0.25, 0.5
_DECILE_LEANS = 0.5, 1.0
_LARGER_ERRORS = 0.25, 0.5
_MOST_GAPS = 3


def check_values(evidence: Evidence) -> Iterator[Judgement]:
    if (whole := evidence.residuals) is None:
        return
    if (rows := len(whole.errors)) >= FEWEST_ERRORS:
        yield from (_judge_baseline(whole), _judge_lean(whole))
    elif rows:
        text = f"Errors on {counted(rows, 'labelled row')} are mostly luck. Give hundreds."
        yield BASELINE.cannot_judge("Too few rows", text, level="warning")
    for grouping in whole.groups:
        yield _judge_groups(whole, grouping, evidence.options.private)


def _judge_baseline(whole: Residuals) -> Judgement:
    constant = whole.with_constant(float(np.median(whole.judged.truths)))
    text = (
        f"The values are off by {rough_number(whole.absolute.value)} on average, where the best "
        f"single value for every row is off by {rough_number(constant.absolute.value)}."
    )
    # A model is fitted to lessen one kind of error or the other.
    if any(gain.interval[0] > 0 for gain in whole.gains):
        return BASELINE.no_concern(text, whole.absolute.interval[1])
    if all(gain.value <= 0 for gain in whole.gains):
        return BASELINE.concern("No better than the baseline", text)
    title = "The model is not shown to beat the baseline"
    return BASELINE.cannot_judge(title, f"{text} Chance could explain that.", level="warning")


def _lean_text(mean: Mean) -> str:
    return f"{rough_number(abs(mean.value))} too {'low' if mean.value > 0 else 'high'}"


def _judge_lean(whole: Residuals) -> Judgement:
    overall = whole.bias.effect(whole.rmse, either_way=True)
    text = f"On average the values are {_lean_text(whole.bias)}."
    if overall.answer(*_LEANS) == "concern":
        text += " That is only as intended if the model predicts a quantile."
        return BIAS.concern("The values lean one way", text)
    answers = {overall.answer(*_LEANS)}
    for part in sorted(whole.deciles, key=lambda part: -abs(part.bias.value)):
        # Errors often grow with the value, so each part is held to its own, if those are larger.
        unit = max(whole.rmse, part.rmse)
        effect = part.bias.effect(unit, len(whole.deciles), either_way=True)
        answers.add(effect.answer(*_DECILE_LEANS))
        if "concern" in answers:
            near = rough_number(float(part.predicted.mean()))
            text += f" But those near {near} are {_lean_text(part.bias)}."
            return BIAS.concern("Some of the values lean one way", text)
    if "cannot judge" in answers:
        text += " There are too few rows to rule out a large lean."
        return BIAS.cannot_judge("The lean of the values cannot be judged", text)
    most = overall.most * whole.rmse
    return BIAS.no_concern(f"{text} In the long run they could lean by {rough_number(most)}.", most)


def _group_gaps(own: Residuals, rest: Residuals, unit: float, tests: int) -> Mapping[str, Effect]:
    """How a group fares worse than the other rows, by the words for it."""
    lean = own.bias.less(rest.bias).effect(unit, tests, either_way=True)
    size = own.absolute.less(rest.absolute).effect(rest.absolute.value, tests)
    off, elsewhere = (rough_number(each.absolute.value) for each in (own, rest))
    return {
        f"{_lean_text(own.bias)} on average, and the others {_lean_text(rest.bias)}": lean,
        f"off by {off} on average, and the others by {elsewhere}": size,
    }


def _judge_groups(whole: Residuals, grouping: Grouping, private: bool) -> Judgement:
    column, members = grouping.column, whole.by_group(grouping, private)
    question = Question("subgroup-gap", f"Errors by {column}")
    title = f"Gaps by {column} cannot be judged"
    if not len(whole.errors):
        return question.cannot_judge(title, "Without labels, a difference in values may be right.")
    tests = 2 * len(members) * len(whole.groups)
    clear: list[tuple[float, str]] = []
    unsure: dict[Value, None] = {}
    most = 0.0
    for group, at in members.items():
        own = whole.take(at)
        if min(len(own.errors), len(whole.errors) - len(own.errors)) < FEWEST_ERRORS:
            unsure[group] = None
            continue
        gaps = _group_gaps(own, whole.without(at), whole.rmse, tests)
        for (words, effect), bars in zip(gaps.items(), (_LEANS, _LARGER_ERRORS), strict=True):
            most = max(most, effect.most)
            if (answer := effect.answer(*bars)) == "concern":
                clear.append((effect.size, f"The values for {quoted(group)} are {words}."))
            elif answer == "cannot judge":
                unsure[group] = None
    if clear:
        text = " ".join(words for _, words in sorted(clear, reverse=True)[:_MOST_GAPS])
        return question.concern(
            f"Errors differ by {column}", f"{text} Chance is an unlikely cause."
        )
    if unsure:
        text = f"There are too few rows to rule out a large gap for {joined(map(quoted, unsure))}."
        return question.cannot_judge(title, text)
    text = f"No group's errors are larger, or lean further, by more than {most:.0%} of the usual."
    return question.no_concern(text, most)


def _shown(evidence: Evidence, rows: int) -> bool:
    return rows >= evidence.options.fewest_rows


def value_tiles(evidence: Evidence) -> Iterator[Cell]:
    if (whole := evidence.residuals) and _shown(evidence, len(whole.errors)):
        size, rows = mean_cell(whole.absolute, least=0), counted(len(whole.errors), "row")
        yield Cell(f"Mean absolute error: {size.text}", f"On {rows}. {_likely(size)}")
        lean = mean_cell(whole.bias)
        yield Cell(f"Mean residual: {lean.text}", f"True less predicted. {_likely(lean)}")


def _likely(cell: Cell) -> str:
    return f"Likely {cell.detail} in the long run." if cell.detail else ""


def value_errors(evidence: Evidence) -> Iterator[Block]:
    if not (whole := evidence.residuals) or not _shown(evidence, rows := len(whole.errors)):
        return
    if evidence.holds_training_rows:
        yield Text("These rows were used in training. Expect worse results on new ones.", "warning")
    if left_out := len(whole.truths) - rows:
        yield Text(f"Left out for having no label or value: {counted(left_out, 'row')}.", "aside")
    yield TableBlock(("Measure", "Value", "95% interval"), list(_measures(whole)))
    if rows < FEWEST_ERRORS:
        return
    yield Heading("Residuals")
    yield judgement_text(_judge_lean(whole))
    yield (
        "A residual is the true value less the predicted one. The rows are cut into parts by "
        "their predicted value, and each part's mean residual should be near zero."
    )
    draw = partial(draw_residuals, whole=whole, private=evidence.options.private)
    alt = "Residuals against predicted values. The table below has the mean of each part."
    yield Pictures([wide_picture("Residuals by predicted value", draw, alt, 3.2, 6.0)])
    parts = [[str(at), *_results(evidence, part)] for at, part in enumerate(whole.deciles, 1)]
    yield TableBlock(("Part", *_RESULTS), parts, layout="stacked")


def _measures(whole: Residuals) -> Iterator[list[str | Cell]]:
    def line(name: str, meaning: str, cell: Cell) -> list[str | Cell]:
        return [Cell(name, meaning), Cell(cell.text, style="strong"), cell.detail]

    def root(squared: Mean) -> Cell:
        low, high = (rough_number(math.sqrt(max(end, 0))) for end in squared.interval)
        interval = f"{low} to {high}" if squared.rows > 1 else ""
        return Cell(rough_number(math.sqrt(squared.value)), interval)

    yield line("Mean absolute error", "How far off a value is", mean_cell(whole.absolute, least=0))
    yield line("Root mean squared error", "Large errors count for more", root(whole.squared))
    constant = whole.with_constant(float(whole.judged.truths.mean()))
    yield line("Baseline", "The same, of always answering the mean", root(constant.squared))
    if (explained := whole.explained) is not None:
        yield line("R²", "The share of the variance that is explained", Cell(f"{explained:.3f}"))
    yield line("Mean residual", "Above zero, the values are too low", mean_cell(whole.bias))


_RESULTS = ("Rows", "Mean value", "Mean residual", "Mean absolute error")


def _results(evidence: Evidence, part: Residuals) -> list[str | Cell]:
    values = Mean.of(part.predicted[~np.isnan(part.predicted)])
    cells = {0: Cell(rough_number(values.value))} if _shown(evidence, values.rows) else {}
    if _shown(evidence, len(part.errors)):
        cells |= {1: mean_cell(part.bias), 2: mean_cell(part.absolute, least=0)}
    return [f"{len(part.truths):,}", *(cells.get(at, "–") for at in range(3))]


def value_groups(evidence: Evidence) -> Iterator[Block]:
    if not (whole := evidence.residuals) or not whole.groups:
        return
    private, columns = evidence.options.private, None if len(whole.errors) else 3
    for grouping in whole.groups:
        yield Heading(f"By {grouping.column}")
        yield judgement_text(_judge_groups(whole, grouping, private))
        rows = [[Cell("All rows", style="strong"), *_results(evidence, whole)]]
        for group, at in whole.by_group(grouping, private).items():
            rows.append([value_text(group), *_results(evidence, whole.take(at))])
        head = (grouping.column, *_RESULTS)[:columns]
        yield TableBlock(head, [row[:columns] for row in rows], layout="stacked")
    yield Text(
        "A residual is the true value less the predicted one, and with each error is its 95% "
        "interval. Larger values often have larger errors. These figures alone neither show nor "
        "rule out unfairness.",
        "aside",
    )
