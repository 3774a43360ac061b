"""Everything that a report is written from."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rulebox.explain.importance import (
    Importance,
    Ranking,
    Score,
    feature_importance,
    stored_references,
)
from rulebox.export.sql.dialects import dialect_named
from rulebox.files.tables.rows import Rows
from rulebox.files.tables.table import Table
from rulebox.report.evidence.groups import Subgroups, compare_groups
from rulebox.report.evidence.performance import Confusion
from rulebox.report.evidence.periods import ControlChart, control_chart
from rulebox.report.evidence.tally import AnswerKey, Tally
from rulebox.report.options import Export, ReportOptions, make_exports
from rulebox.rules import RuleSet, Value, counted, rules_hash
from rulebox.verify.results import Verification
from rulebox.verify.verification import DataBatch, verify


@dataclass(frozen=True)
class SourceFile:
    """A file's name and SHA-256, and what its reader had to say about it."""

    name: str
    digest: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path) -> "SourceFile":
        return cls(path.name, hashlib.sha256(path.read_bytes()).hexdigest())

    @classmethod
    def of_table(cls, table: Table) -> "SourceFile":
        """Once the table has been read, and has its notes."""
        return cls(Path(table.name).name, table.digest(), tuple(table.notes))


@dataclass(frozen=True)
class Evidence:
    rules: RuleSet
    options: ReportOptions
    exports: tuple[Export, ...]
    verification: Verification
    tally: Tally | None
    model_file: SourceFile | None = None
    data_file: SourceFile | None = None

    @cached_property
    def importance(self) -> Importance:
        """With data, the rejections are counted over all its rows."""
        rules, tally = self.rules, self.tally
        # Only a score, or a model without statistics of its own, needs rows to be ranked.
        needs_rows = rules.scoring or not stored_references(rules)
        sample = tally.sample.rows.columns if tally and needs_rows else None
        found = feature_importance(rules, sample)
        if tally is None:
            return found
        rejected = tally.rejected.seen
        scores = tuple(
            Score(name, n / rejected, n) for name, n in tally.overall.blamed.most_common()
        )
        meaning = (
            f"How often a feature was the main reason among {counted(rejected, 'rejected row')}."
        )
        ranking = Ranking("rejections", None, meaning, scores) if rejected else None
        return Importance(found.overall, found.by_class, ranking, (), found.by_column)

    @cached_property
    def unverified(self) -> list[str]:
        """The engines whose SQL is shown, but which were not there to run it."""
        ran = {check.target.split()[0] for check in self.verification.checks}
        titles = (dialect_named(dialect).title for dialect in self.options.sql.dialects)
        # One dialect is titled "MySQL or MariaDB".
        return [title for title in dict.fromkeys(titles) if ran.isdisjoint(title.split())]

    @cached_property
    def rules_hash(self) -> str:
        return rules_hash(self.rules)

    @cached_property
    def confusion(self) -> Confusion | None:
        if self.tally is None or not self.tally.labelled:
            return None
        return Confusion.of(self.tally.key, self.tally.by("label", "answer"))

    @cached_property
    def subgroups(self) -> list[Subgroups]:
        return compare_groups(self.tally, self.options.private) if self.tally else []

    @cached_property
    def chart(self) -> ControlChart | None:
        if self.tally is None or not self.tally.calendar:
            return None
        return control_chart(self.rules, self.tally.calendar, self.options.every)

    @cached_property
    def holds_training_rows(self) -> bool:
        """Whether the data, or its rows of known classes, are known to be the training table."""
        rules, tally = self.rules, self.tally
        if tally is None:
            return False
        if rules.provenance.data_hash is not None:
            parts: list[list[Value | None]] = [[], [None], [None, rules.rejected_label]]
            if any(tally.fingerprint(without) == rules.provenance.data_hash for without in parts):
                return True
            if tally.sample.rows.columns.names == tuple(f.name for f in rules.column_features):
                return False
        if tally.leaves.are_of_training_rows:
            return True
        # With no fingerprint to compare, the same count of rows in every rule gives them away.
        return tally.rows == rules.provenance.rows and all(
            abs(tally.inside[rule.id] - rule.rows) < 0.5 for rule in rules.rules
        )


def gather_evidence(
    rules: RuleSet, batches: Iterable[Rows] | None, options: ReportOptions, source: object = None
) -> Evidence:
    """Export, count and verify, in one pass over the rows. ``source`` is the live model, if any."""
    exports = make_exports(rules, options.sql)
    tally = Tally(AnswerKey(rules, options.target), options.seed, options.groups)
    data = () if batches is None else _counted(batches, tally)
    targets = replace(options.sql.targets(rules), module=exports[-1].code)
    verification = verify(rules, targets, data, source)
    return Evidence(rules, options, exports, verification, None if batches is None else tally)


def _counted(batches: Iterable[Rows], tally: Tally) -> Iterator[DataBatch]:
    for rows in batches:
        tally.add(rows)
        yield DataBatch(rows.columns, rows.positions, rows.predictions)
    tally.check()
