"""A row's score in words, and the sum that gives it."""

from collections.abc import Iterator

import numpy as np

from rulebox.audit import Contribution, RowScore
from rulebox.report.blocks import Block, Cell, Content, Table
from rulebox.report.wording import APPROXIMATE, joined, quoted, short_number, told_apart
from rulebox.rules import Scoring, counted, number_text

_MOST_RIVALS = 3


def score_blocks(
    scoring: Scoring, opening: str, score: RowScore, most: int | None
) -> Iterator[Block]:
    """Past ``most`` features, the smallest share a line. The main reason always has its own."""
    yield f"{opening} {_standing(scoring, score)}"
    shown, number = score.contributions, number_text if most is None else short_number
    if most is not None and len(shown) > most + 1:
        kept = [*dict.fromkeys([shown[0], *score.by_size])][:most]
        shown = tuple(each for each in shown if each in kept)
    lines: list[list[Content]] = [["Baseline", "", number(score.baseline)]]
    lines += [[each.feature, _value(each, most), signed(number(each.amount))] for each in shown]
    if others := len(score.contributions) - len(shown):
        rest = sum(each.amount for each in score.contributions if each not in shown)
        lines.append([counted(others, "other feature"), "", signed(number(rest))])
    lines.append([Cell("Score", style="strong"), "", Cell(number(score.value), style="strong")])
    yield Table(["Feature", "Value", "Adds"], lines, "llr", "rule")


def signed(text: str) -> str:
    digits = text.removeprefix(APPROXIMATE)
    return text if digits == "0" or digits[0] == "-" else text.replace(digits, f"+{digits}")


def _value(contribution: Contribution, most: int | None) -> str:
    value = contribution.value
    return short_number(value) if isinstance(value, float) and most else quoted(value)


def _standing(scoring: Scoring, score: RowScore) -> str:
    name = f"Its score for {quoted(score.label)}"
    if score.cutoff is None:
        rivals = [f"{told_apart(s, score.value)[0]} for {quoted(c)}" for c, s in score.rivals]
        value, runner_up = told_apart(score.value, score.rivals[0][1])
        tie = " A tie goes to the earlier class." * (value == runner_up)
        return f"{name} is {value}, against {joined(rivals, _MOST_RIVALS)}.{tie}"
    value, cutoff = told_apart(score.value, score.cutoff)
    side = ("below", "exactly on", "above")[1 + int(np.sign(score.value - score.cutoff))]
    text = f"{name} is {value}, {side} the cut-off of {cutoff}."
    if scoring.link and scoring.link.kind != "probability":
        own, bar = told_apart(*scoring.link.of(np.array([score.value, score.cutoff])).tolist())
        text += f" As the model's {scoring.link.name}, that is {own} against {bar}."
    return text
