"""What ``rulebox evaluate`` prints: tables of the measures, or the same as JSON."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from rulebox.learn import Evaluation, MethodScores
from rulebox.rules import counted

_WIDTH = 80


@dataclass(frozen=True)
class _Column:
    measure: str
    heading: tuple[str, str]
    style: str = ".3f"
    with_sd: bool = False

    def cell(self, method: MethodScores) -> str:
        if self.measure not in method.mean:
            return "-"
        mean = format(method.mean[self.measure], self.style)
        return f"{mean} ± {method.sd[self.measure]:.3f}" if self.with_sd else mean


_SIZE = (_Column("rules", ("", "Rules"), ".1f"), _Column("conditions", ("", "Conditions"), ".1f"))
_LABELS = (
    _Column("known_accuracy", ("Known", "accuracy"), ".1%"),
    _Column("accepted_accuracy", ("Accepted", "accuracy"), ".1%"),
    _Column("weighted_f", ("Weighted", "F")),
    _Column("macro_f", ("Macro", "F")),
    _Column("rejection_f", ("Rejection", "F")),
)
_ONE_CLASS_KEY = (
    "AUROC is the chance that a normal row scores above an outlier, with its standard deviation "
    "over the splits: 0.5 is guessing."
)
_OPEN_SET_KEY = (
    "AUROC is the chance that a row of a known class scores above a row of a left-out class, with "
    "its standard deviation over the splits: 0.5 is guessing. Known accuracy counts a rejected "
    'row as wrong; accepted accuracy leaves it out. Read each F beside "always unknown", which '
    "learns nothing."
)


def evaluation_json(result: Evaluation) -> str:
    return msgspec.json.format(msgspec.json.encode(result)).decode()


def evaluation_text(result: Evaluation) -> str:
    splits = counted(result.n_splits, "split")
    if result.openness is None:
        trains = "Half of the target class trains"
        if result.in_time:
            trains = "Earlier rows of the target class train"
        blocks = [
            f"{trains}, and the other rows test. Means of {splits}.",
            _table(result.methods, _acceptance("Normal", "Outliers")),
            textwrap.fill(_ONE_CLASS_KEY, _WIDTH),
        ]
    else:
        splits += " in time" * result.in_time
        blocks = [
            f"{result.openness:.0%} of the classes are left out of training. Means of {splits}.",
            _table(result.methods, _acceptance("Known", "Unknown")),
            _table(result.methods, _LABELS),
            textwrap.fill(_OPEN_SET_KEY, _WIDTH),
        ]
    return "\n\n".join(blocks)


def _acceptance(known: str, unknown: str) -> tuple[_Column, ...]:
    return (
        _Column("auroc", ("", "AUROC"), with_sd=True),
        _Column("coverage", (known, "accepted"), ".1%"),
        _Column("rejection_rate", (unknown, "rejected"), ".1%"),
        *_SIZE,
    )


def _table(methods: Sequence[MethodScores], columns: Sequence[_Column]) -> str:
    shown = [column for column in columns if any(column.measure in m.mean for m in methods)]
    names = ["", "Method", *(method.name for method in methods)]
    cells = [[*column.heading, *map(column.cell, methods)] for column in shown]
    padded = [_padded(names, "<"), *(_padded(texts, ">") for texts in cells)]
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    first_baseline = 2 + sum(not method.is_baseline for method in methods)
    lines.insert(first_baseline, "Baselines".ljust(len(lines[1]), "-").replace("-", " ", 1))
    return "\n".join(lines)


def _padded(texts: Sequence[str], side: str) -> list[str]:
    width = max(map(len, texts))
    return [f"{text:{side}{width}}" for text in texts]
