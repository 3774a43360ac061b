"""The answers for a table's rows, and their reasons, as a document."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.importance import feature_importance
from rulebox.audit.reasons import RowReasons
from rulebox.report.text.document import Block, Bullets, Heading
from rulebox.report.text.importance import importance_blocks
from rulebox.report.text.model_words import describe_model
from rulebox.report.text.numbers import joined, percent, quoted
from rulebox.report.text.row_words import describe_row
from rulebox.rules.columns import Columns
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import counted

_MOST_CLASSES = 6
_MOST_ROWS = 3


class RowNames(NamedTuple):
    """Names rows by their number from 1 and, if the user has one, by their own key."""

    column: str | None = None
    ids: NDArray[np.object_] | None = None

    def key(self, position: int) -> str | None:
        return None if self.ids is None else self.ids[position]

    def title(self, position: int) -> str:
        key = self.key(position)
        return f"Row {position + 1}" if key is None else f"{self.column} {key} (row {position + 1})"


class Overview(NamedTuple):
    """What comes before the rows, the positions of those to explain, and what comes after."""

    blocks: list[Block]
    positions: Sequence[int]
    closing: list[str]


def overview(rules: RuleSet, columns: Columns, *, everything: bool) -> Overview:
    """A summary explains the first rejected rows or, if there are none, the first rows."""
    answers = rules.predict(columns).tolist()
    blocks: list[Block] = [describe_model(rules)[0], _answers(rules, answers)]
    blocks += importance_blocks(feature_importance(rules, columns), everything=everything)
    rejected = [at for at, answer in enumerate(answers) if answer == rules.rejected_label]
    pool = rejected if rejected and not everything else range(columns.rows)
    shown = pool if everything else pool[:_MOST_ROWS]
    if len(shown) == columns.rows:
        return Overview(blocks, shown, [])
    of = counted(len(pool), "rejected row" if rejected else "row")
    closing = f"Shown: {len(shown)} of {of}. --row N explains any row, and --all every one."
    return Overview(blocks, shown, [closing])


def _answers(rules: RuleSet, answers: Sequence[Value]) -> str:
    counts = Counter(answers)
    rejected = counts.pop(rules.rejected_label, 0)
    accepted = f"{len(answers) - rejected:,}"
    if len(rules.labels) > 1 and counts:
        parts = [f"{count:,} as {quoted(label)}" for label, count in counts.most_common()]
        accepted += f" ({joined(parts, _MOST_CLASSES)})"
    share = f" ({percent(rejected / len(answers), 1)})" if rejected else ""
    rows = counted(len(answers), "row")
    return f"Of {rows}, the rules accept {accepted} and reject {rejected:,}{share}."


def row_blocks(rules: RuleSet, title: str, row: RowReasons, *, everything: bool) -> Iterator[Block]:
    words = describe_row(rules, row, everything=everything)
    yield Heading(title)
    yield words.verdict
    yield Bullets(words.reasons)
    yield from words.afterword
