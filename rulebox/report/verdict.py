"""The three answers of a check, and the one rule that makes a verdict of them.

The audit report, the change report and the monitor each ask their own questions, and all of them
reach their verdict here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias

from rulebox.measure.shares import CheckAnswer
from rulebox.report.blocks import Cell, Finding, TableBlock, Text

Verdict: TypeAlias = Literal["failed", "concerns", "unproven", "supported"]
Level: TypeAlias = Literal["failure", "warning", "note"]

_LEVELS = ("failure", "warning", "note")
_ANSWERS = ("concern", "cannot judge", "no concern")


@dataclass(frozen=True)
class Judgement:
    """One answer to a `Question`, with the ``finding`` that a reviewer should see, if any.

    With no concern, the evidence rules out any defect larger than ``ruled_out``. That is in the
    unit of the ``text``, and is 0 for a check that leaves nothing to chance.
    """

    question: "Question"
    answer: CheckAnswer
    text: str
    finding: Finding | None = None
    ruled_out: float | None = None


@dataclass(frozen=True)
class Question:
    """What a check asks. ``id`` is that of its findings, unless an answer gives another."""

    id: str
    name: str

    def concern(
        self, title: str, text: str, *, level: Level = "warning", id: str | None = None
    ) -> Judgement:
        return Judgement(self, "concern", text, Finding(id or self.id, level, title, text))

    def no_concern(
        self, text: str, ruled_out: float, *, note: str = "", id: str | None = None
    ) -> Judgement:
        """With ``note``, a title, the text is also shown among the findings."""
        finding = Finding(id or self.id, "note", note, text) if note else None
        return Judgement(self, "no concern", text, finding, ruled_out)

    def cannot_judge(
        self, title: str, text: str, *, level: Level = "note", id: str = "thin-evidence"
    ) -> Judgement:
        """It is a warning where the question is whether the rules work at all."""
        return Judgement(self, "cannot judge", text, Finding(id, level, title, text))


def verdict_of(judgements: Sequence[Judgement]) -> Verdict:
    """The worst answer decides. Only no concern on every question is green."""
    answers = {each.answer for each in judgements}
    if reaches(findings_of(judgements), "failure"):
        return "failed"
    if "concern" in answers:
        return "concerns"
    return "supported" if answers == {"no concern"} else "unproven"


def gravest_first(judgements: Iterable[Judgement]) -> list[Judgement]:
    """Those that are equally grave keep their order."""

    def rank(each: Judgement) -> tuple[int, int]:
        level = _LEVELS.index(each.finding.level) if each.finding else len(_LEVELS)
        return _ANSWERS.index(each.answer), level

    return sorted(judgements, key=rank)


def findings_of(judgements: Iterable[Judgement]) -> list[Finding]:
    return [each.finding for each in gravest_first(judgements) if each.finding]


def reaches(found: Sequence[Finding], level: str) -> bool:
    return any(_LEVELS.index(each.level) <= _LEVELS.index(level) for each in found)


def judgement_text(judgement: Judgement) -> Text:
    """A paragraph that gives the answer and its grounds."""
    text = f"{judgement.answer.capitalize()}. {judgement.text}"
    return Text(text, "warning" if judgement.answer == "concern" else "answer")


def checks_table(judgements: Iterable[Judgement], *, after_findings: bool = False) -> TableBlock:
    """Every answer. On a page that has listed the findings, only their titles are repeated."""
    rows = []
    for each in gravest_first(judgements):
        answer = Cell(each.answer, style="bad" if each.answer == "concern" else "")
        why = f"{each.finding.title}." if after_findings and each.finding else each.text
        rows.append((each.question.name, answer, why))
    return TableBlock(("Check", "Answer", "Why"), rows, "l", "checks")


def verdict_record(judgements: Sequence[Judgement]) -> dict[str, object]:
    """The verdict, the findings and every answer, for JSON."""
    checks = [
        asdict(each.question)
        | {"answer": each.answer, "ruled_out": each.ruled_out, "text": each.text}
        for each in gravest_first(judgements)
    ]
    return {
        "verdict": verdict_of(judgements),
        "findings": [asdict(each) for each in findings_of(judgements)],
        "checks": checks,
    }
