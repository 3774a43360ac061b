"""Numbers, shares and lists kept short enough to read, and the words for each task."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, assert_never

from rulebox.measure.answers import ErrorKind, adverse_label, detect_faults
from rulebox.measure.groups import Criterion
from rulebox.measure.residuals import Mean
from rulebox.measure.shares import Estimate
from rulebox.report.blocks import Cell
from rulebox.rules import RuleSet, Task, Value, number_text, quoted, value_text

APPROXIMATE = "≈"
ERROR_NAMES: dict[ErrorKind, str] = {
    "wrong-answer": "Wrong answers",
    "false-alarm": "False alarms",
    "wrong-class": "Wrong classes",
    "miss": "Missed faults",
}
_MOST_DIGITS = 7
_SHORT_DIGITS = 4


def short_number(number: float, digits: int = _SHORT_DIGITS) -> str:
    """The exact number if it is short, such as ``2.45``, and otherwise ``≈2.45``."""
    if float(f"{number:.{max(digits, _MOST_DIGITS)}g}") == number:
        return number_text(number)
    rounded = float(f"{number:.{digits}g}")
    if 10**digits <= abs(number) < 1e15:
        rounded = round(number)
    return ("" if rounded == number else APPROXIMATE) + number_text(rounded)


def rough_number(number: float) -> str:
    """A measured amount, in few digits."""
    return short_number(float(f"{number:.{_SHORT_DIGITS}g}"))


def mean_cell(mean: Mean, least: float = -math.inf) -> Cell:
    """A mean over its 95% interval, which one row does not have."""
    interval = " to ".join(rough_number(max(end, least)) for end in mean.interval)
    return Cell(rough_number(mean.value), interval if mean.rows > 1 else "")


def told_apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with as many digits as it takes to see which is the greater."""
    for digits in range(_SHORT_DIGITS, 17):
        texts = short_number(first, digits), short_number(second, digits)
        left, right = (float(text.lstrip(APPROXIMATE)) for text in texts)
        if (left < right, left > right) == (first < second, first > second):
            return texts
    return number_text(first), number_text(second)


def roughly(estimate: float, beside: float) -> str:
    """An estimate, with few digits but enough to see on which side of a number it lies."""
    for digits in range(_SHORT_DIGITS, 18):
        rounded = float(f"{estimate:.{digits}g}")
        if (rounded < beside, rounded > beside) == (estimate < beside, estimate > beside):
            break
    return APPROXIMATE + number_text(rounded)


def percent(share: float, places: int = 1) -> str:
    """A percentage that reads 0% or 100% only if it is."""
    step = 10.0 ** -(places + 2)
    if 0 < share < step:
        return f"<{step:.{places}%}"
    if 1 - step < share < 1:
        return f">{1 - step:.{places}%}"
    return f"{share:.{0 if share in (0, 1) else places}%}"


def places_apart(share: float, bar: float) -> int:
    """How many decimals a percentage needs, so that a share does not read as the bar."""
    places = 1
    while places < _MOST_DIGITS and percent(share, places) == percent(bar, places):
        places += 1
    return places if places < _MOST_DIGITS else 1


def chosen_percent(share: float) -> str:
    """A share that somebody asked for, with all its digits and no more."""
    return f"{100 * share:g}%"


def interval_text(estimate: Estimate, places: int = 1) -> str:
    return f"{percent(estimate.low, places)} to {percent(estimate.high, places)}"


def share_cell(estimate: Estimate) -> Cell:
    return Cell(percent(estimate.value), interval_text(estimate))


def estimate_text(estimate: Estimate, of: str, places: int = 1) -> str:
    """Such as ``95.5% of 44 rows (95% interval 84.9% to 98.7%)``."""
    interval = interval_text(estimate, places)
    return f"{percent(estimate.value, places)} of {of} (95% interval {interval})"


def cut_short(items: Sequence[str], most: int | None, rest: str = "and {:,} more") -> list[str]:
    """The first ``most`` items and a count of the rest, unless that would be no shorter."""
    if most is None or len(items) <= most + 1:
        return list(items)
    return [*items[:most], rest.format(len(items) - most)]


def joined(items: Iterable[str], most: int | None = 6) -> str:
    """``a, b and c``, or past ``most`` items ``a, b and 5 more``."""
    parts = cut_short(list(items), most, "{:,} more")
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def count_text(count: float) -> str:
    """A tree that weighs its rows has fractional counts."""
    return f"{count:,.1f}".removesuffix(".0")


def class_name(label: Value) -> str:
    """A label that would not read as a name, such as 3, is written ``class 3``."""
    text = value_text(label)
    return text if text[:1].isalpha() else f"class {text}"


def label_name(label: Value) -> str:
    """Such as ``'bad'``, or ``class 1`` where a bare number would read as a count."""
    return quoted(label) if isinstance(label, str) else f"class {value_text(label)}"


def lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]


def always(rules: RuleSet, answer: Value) -> str:
    if answer == rules.rejected_label:
        return "rejecting every row"
    return f"always answering {quoted(answer)}"


def criterion_name(rules: RuleSet, criterion: Criterion) -> str:
    if criterion.kind == "accepted":
        return "Accepted"
    if criterion.kind == "answered":
        return f"Answered {quoted(criterion.answer)}"
    return task_words(rules).errors[criterion.kind]


def row_title(position: int, column: str | None, key: object) -> str:
    """A row's number, counting from 1, after the user's own key for it if there is one."""
    return f"Row {position + 1}" if key is None else f"{column} {key} (row {position + 1})"


def with_sign(text: str) -> str:
    """A number's text, with a plus sign if it is above zero."""
    digits = text.removeprefix(APPROXIMATE)
    return text if digits == "0" or digits[0] == "-" else text.replace(digits, f"+{digits}")


class TaskWords(NamedTuple):
    """What is said differently for each task. The defaults are those of a detector."""

    verb: str = "Accepted"
    # The look of an answer that is not a rejection.
    tone: str = "supported"
    rows_to_accept: str = "normal rows"
    to_find: str = "the faults"
    # A row that should be accepted, one that should not, and several of those.
    good_row: str = "normal row"
    bad_row: str = "faulty row"
    bad_rows: str = "faults"
    errors: Mapping[ErrorKind, str] = ERROR_NAMES
    # Which rows a WHERE filter passes, if it cannot give the whole answer.
    filter_passes: str = ""
    answer: str = "class"
    # Why no rejections are no good news, if the rules reject only what they cannot read.
    never_rejects: str = ""
    # The title of a note on labels that the rules lack. To a detector those are just faults.
    other_labels: str = ""
    # How many rows have an answer and how many are rejected, in brief and in a sentence.
    counts: str = "{} accepted, {} rejected"
    counts_in_full: str = "the rules accept {} and reject {}"
    limit: str = "A rejected row is unusual, not necessarily wrong. An accepted one may be faulty."


def task_words(rules: RuleSet) -> TaskWords:
    known = TaskWords(
        rows_to_accept="rows of the known classes",
        to_find="each class",
        good_row="known-class row",
        bad_row="unknown-class row",
        bad_rows="unknown classes",
        other_labels="Classes not seen in training",
        errors=ERROR_NAMES | {"miss": "Missed unknowns"},
        limit="A rejected row is unusual, not necessarily wrong. An accepted one may be new.",
    )
    if (adverse := adverse_label(rules)) is not None:
        known = known._replace(
            bad_row=f"{label_name(adverse)} row",
            bad_rows=f"{label_name(adverse)} rows",
            errors=ERROR_NAMES | {"false-alarm": "Wrong rejections", "miss": "Wrong acceptances"},
            limit="A rejection is the model's guess at a row's class. No outlier is found.",
        )
    match rules.task:
        case Task.DETECT:
            return TaskWords()
        case Task.FILTER:
            good = f"{label_name(rules.labels[0])} row"
            return known._replace(to_find=f"the {known.bad_rows}", good_row=good)
        case Task.CLASSIFY_WITH_UNKNOWN:
            return known._replace(filter_passes="every class")
        case Task.CLASSIFY:
            # Such a model accepts nothing, and green would mislead: the class may be a refusal.
            return known._replace(
                verb="Classed",
                tone="unproven",
                filter_passes="nearly every row",
                never_rejects="These rules reject no ordinary row. To watch a class, name it with "
                "--adverse.",
                counts="{} with a class, {} without",
                counts_in_full="the rules give a class to {}, and none to {}",
                limit="The rules label a row however unlike the training rows it is. They find no "
                "outliers.",
            )
        case Task.REGRESS:
            return TaskWords(
                verb="Predicted",
                tone="unproven",
                filter_passes="every row that has a value",
                answer="value",
                never_rejects="These rules reject no ordinary row. To watch the low values, give "
                "a --cutoff.",
                counts="{} with a value, {} without",
                counts_in_full="the rules give a value to {} and none to {}",
                limit="A row gets a value however unlike the training rows it is. The rules find "
                "no outliers.",
            )
        case _:
            assert_never(rules.task)


def answer_name(rules: RuleSet, label: Value) -> str:
    """What a row is accepted or rejected as. Beside an adverse class, a number is a class too."""
    return quoted(label) if adverse_label(rules) is None else label_name(label)


def answer_text(rules: RuleSet, label: Value) -> str:
    """Such as ``Accepted as 'ok'``."""
    if rules.task is Task.REGRESS:
        return "No value" if label == rules.rejected_label else "Predicted"
    verb = "Rejected" if label == rules.rejected_label else task_words(rules).verb
    text = f"{verb} as {answer_name(rules, label)}"
    return f"{text} by the imitation" if rules.provenance.is_imitation else text


def compared_words(old: RuleSet, new: RuleSet) -> TaskWords:
    """The words for errors where two models are compared."""
    if detect_faults(old, new):
        return task_words(new) if old.task is new.task else TaskWords()
    return task_words(new if new.task is Task.CLASSIFY_WITH_UNKNOWN else old)


def recorded_error_name(kind: ErrorKind, old: RuleSet, new: RuleSet) -> str:
    """An error's name in JSON. Programs match it, so it does not follow an adverse class."""
    if kind == "miss" and not detect_faults(old, new):
        return "Missed unknowns"
    return ERROR_NAMES[kind]


def error_noun(kind: ErrorKind, words: TaskWords) -> str:
    """What to call a row that can suffer the error."""
    if kind == "wrong-answer":
        return "row"
    return words.bad_row if kind == "miss" else words.good_row
