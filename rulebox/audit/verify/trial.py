"""The tally of a target's answers against those of the rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rulebox.audit.verify.results import Check, Difference
from rulebox.export import Trial

_MOST_DIFFERENCES = 10


class Trials(NamedTuple):
    """Rows for filters, and rows for labels and reasons, which cost more and can be fewer."""

    filtered: Trial
    scored: Trial


@dataclass
class Tally:
    target: str
    subject: str
    on_progress: Callable[[], None]
    rows: int = 0
    mismatches: int = 0
    differences: list[Difference] = field(default_factory=list)

    def add(
        self,
        trial: Trial,
        found: Mapping[str, Sequence[Any]],
        expected: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        expected = expected or trial.expected(list(found))
        wrong: dict[int, str] = {}
        for answer, values in found.items():
            for at, (value, wanted) in enumerate(zip(values, expected[answer], strict=True)):
                if value != wanted:
                    wrong.setdefault(at, answer)
        self.rows += len(trial)
        self.mismatches += len(wrong)
        self.on_progress()
        self.differences += [
            Difference(
                row=trial.take(slice(at, at + 1)).records()[0],
                origin=trial.origins[at],
                answer=wrong[at],
                expected=expected[wrong[at]][at],
                found=found[wrong[at]][at],
            )
            for at in sorted(wrong)[: _MOST_DIFFERENCES - len(self.differences)]
        ]

    def check(self) -> Check:
        return Check(
            target=self.target,
            subject=self.subject,
            rows=self.rows,
            mismatches=self.mismatches,
            differences=tuple(self.differences),
        )


@dataclass
class Findings:
    advance: Callable[[int, int | None], None]
    tallies: dict[tuple[str, str], Tally] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stale_views: list[str] = field(default_factory=list)
    unfit_columns: list[str] = field(default_factory=list)

    def tally(self, target: str, subject: str) -> Tally:
        return self.tallies.setdefault((target, subject), Tally(target, subject, self._report))

    def _report(self) -> None:
        self.advance(sum(tally.rows for tally in self.tallies.values()), None)
