"""Prove on hard rows that the exports give the model's answers."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulebox.convert.converters import FOREIGN_METHODS, to_rules
from rulebox.convert.known_range import check_rows
from rulebox.engine.columns import Columns, columns_for, is_missing
from rulebox.engine.evaluator import evaluator
from rulebox.engine.ranking import REASONS
from rulebox.export.hard_rows.rows import HardRows, TrialRows, hard_rows
from rulebox.export.hard_rows.sequences import hard_sequences, with_times
from rulebox.export.hard_rows.space import Space, storable
from rulebox.export.python import to_python
from rulebox.measure.statistics import imitation_remarks, term_count
from rulebox.rules import InputError, RuleSet, counted
from rulebox.verify.databases import (
    STORED_ANSWERS,
    Targets,
    added_values,
    check_engine,
    check_table,
    statements_for,
    with_deployed_reasons,
)
from rulebox.verify.results import Findings, Trials, Verification
from rulebox.verify.source_model import SOURCE, SavedAnswers, check_live_model
from rulebox.verify.sql import CELLS_PER_QUERY, Deployed
from rulebox.verify.tables import GivenRows

_ROWS_AT_ONCE = 500

# Rows times the work on each. These keep a large rule set to a minute or two.
_FILTER_WORK = 40_000_000
_SCORING_WORK = 2_000_000
_MOST_CELLS = 20_000_000
_FEWEST_ROWS = 64
_MOST_DATA_ROWS = 10_000


def check_python(trials: Trials, findings: Findings, source: str | None = None) -> None:
    module: dict[str, Any] = {"__name__": "exported_rules"}
    source = source or to_python(trials.scored.rules)
    exec(compile(source, "<exported rules>", "exec"), module)
    target = f"Python {platform.python_version()}"
    if trials.scored.time:
        # The rows of a sequence are stored in any order.
        ordered = trials.scored.take(np.argsort(trials.scored.columns[trials.scored.time[0]]))
        given = [*module["stream"](ordered.records())]
        streamed = {name: [getattr(each, name) for each in given] for name in given[0]._fields}
        findings.tally(target, "stream").add(ordered, streamed)
    if trials.scored.rules.windows:
        return
    scored = {trials.scored.rules.answer: "predict", "reason": "reason"}
    scored |= {n: n for n in evaluator(trials.scored.rules).program.numbers if n not in scored}
    for trial, functions in (
        (trials.filtered, {"accepted": "accepts"}),
        (trials.scored, scored),
    ):
        found = {answer: _answers(module[name], trial) for answer, name in functions.items()}
        findings.tally(target, ", ".join(functions.values())).add(trial, found)
    if (most := trials.scored.rules.max_reasons) > 1:
        padded = _answers(lambda row: [*module["reasons"](row), *[""] * most], trials.scored)
        by_place = dict(zip(REASONS[:most], zip(*padded, strict=False), strict=False))
        findings.tally(target, "reasons").add(trials.scored, by_place)


def _answers(function: Callable[[dict[str, Any]], object], trial: TrialRows) -> list[Any]:
    found = [
        function(row)
        for start in range(0, len(trial), _ROWS_AT_ONCE)
        for row in trial.take(slice(start, start + _ROWS_AT_ONCE)).records()
    ]
    return [answer if answer == answer else None for answer in found]


@dataclass(frozen=True)
class DataBatch:
    """Some of the user's rows. ``positions`` count from 0."""

    columns: Columns
    positions: NDArray[np.int64]
    predictions: NDArray[np.object_] | None
    scores: NDArray[np.object_] | None = None


def verify_exports(
    model: Any,
    X: Any = None,
    *,
    predictions: Any = None,
    scores: Any = None,
    engines: Sequence[str] | None = None,
    db: str | os.PathLike[str] | None = None,
    table: str | None = None,
    columns: Mapping[str, str] | None = None,
    where: str | None = None,
    sql: str | None = None,
    form: str | None = None,
    time: str | Sequence[str] | None = None,
    as_is: bool = False,
) -> Verification:
    """Run the Python and SQL exports on hard rows, and compare them with the rules.

    The rows lie on each bound and one float either side of it, on sphere surfaces and on borders
    between labels, or hold missing values, infinities and unseen categories.

    Parameters
    ----------
    model : estimator or RuleSet
        A fitted estimator is also compared with its rules.
    X : array or data frame, optional
        Rows of your own. The exports also run on up to 10,000 of them.
    predictions : array, optional
        The source model's own answer for each row of ``X``: labels, or +1 and -1 for a detector.
    scores : array, optional
        Its own number for each row: the probability of either of two classes, a regressor's value,
        or else its ``score_samples`` or ``decision_function``.
    engines : sequence of {"sqlite", "duckdb", "spark"}, optional
        Without this or ``db``, SQLite and DuckDB.
    db : str or path, optional
        A ``postgresql://`` or ``mysql://`` URL, or a SQLite or DuckDB file. It is only read.
    table : str, optional
        A table of ``db``, every row of which is checked too, and compared with ``X`` if it holds
        the same rows. If it has ``rulebox_accepted`` or another answer column, as an installed
        view has, those answers are checked.
    columns, where, time : optional
        As in `to_sql`.
    sql : str, optional
        The text of deployed SQL, to check instead of the exports.
    form : {"where", "outliers", "select", "view"}, optional
        The form of ``sql``, if its header does not say.
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    Verification
        True if nothing differed.

    Examples
    --------
    >>> assert verify_exports(model).passed  # doctest: +SKIP
    """
    rules = to_rules(model)
    check_rows(rules, X, as_is)
    targets = Targets(
        engines=[engines] if isinstance(engines, str) else engines,
        db=db,
        table=table,
        columns=columns,
        where=where,
        time=[time] if isinstance(time, str) else time,
        deployed=Deployed.read(sql, form) if sql is not None else None,
    )
    if form is not None and sql is None:
        raise InputError("form describes deployed SQL; give that as sql, or leave form out")
    live = None if isinstance(model, RuleSet) else model
    if X is None and (predictions is not None or scores is not None):
        raise InputError("predictions and scores are answers for rows; give those rows as X")
    if live is not None and X is not None and predictions is None:
        predictions = np.ravel(live.predict(X))
    data = [] if X is None else [_batch(rules, X, predictions=predictions, scores=scores)]
    return verify(rules, targets, data, live)


def _batch(rules: RuleSet, X: Any, **saved: Any) -> DataBatch:
    columns, answers = columns_for(rules, X), {}
    for name, given in saved.items():
        answers[name] = array = None if given is None else np.asarray(given, dtype=object)
        if array is not None and array.shape != (columns.rows,):
            raise InputError(f"{name} must hold one answer for each of the {columns.rows:,} rows")
    return DataBatch(columns, np.arange(columns.rows), **answers)


def verify(
    rules: RuleSet,
    targets: Targets,
    data: Iterable[DataBatch] = (),
    live: Any = None,
    advance: Callable[[int, int | None], None] = lambda done, total: None,
) -> Verification:
    findings = Findings(advance)
    most_filtered, most_scored = _row_limits(rules, alone=targets.deployed is not None)
    with targets.opened() as engines:
        rules = with_deployed_reasons(rules, engines, targets)
        # Whatever can be refused is refused before the long work.
        plans = [statements_for(engine, rules, targets, findings) for engine in engines]
        given = GivenRows()
        if targets.table is not None:
            data = _counted_in(given, rules, data)
        most_own = _sequence_room(rules) // 4 if rules.needs_order else _MOST_DATA_ROWS
        own = list(_data_rows(rules, data, min(most_scored, most_own), findings))
        if engines:
            check_table(engines[0], rules, plans[0], targets, given, findings)
        space = Space(rules, added_values(engines[0], rules, targets) if engines else ())
        hard = hard_rows(space, most_filtered)
        window_flips: list[bool] = []
        if rules.needs_order:
            trials, window_flips = _sequence_trials(
                space, hard, most_scored, own, targets.time_columns(rules), findings
            )
        else:
            trials = _trials(hard, None if targets.deployed else most_scored, own, findings)
        if hard.unreached:
            findings.notes.append(_unreached_note(hard.unreached))
        if live is not None and not rules.windows:
            check_live_model(live, space, hard, findings)
        if not targets.deployed:
            check_python(trials, findings, targets.module)
        for engine, statements in zip(engines, plans, strict=True):
            check_engine(engine, statements, targets, trials, findings)
    checks = tuple(tally.check() for tally in findings.tallies.values())
    findings.notes += [
        f"Numbers from the source model ({tally.subject}) may differ by its rounding and that of "
        f"their digits. The largest gap was {tally.largest_gap:.2g}."
        for tally in findings.tallies.values()
        if tally.largest_gap
    ]
    if deployed := targets.deployed:
        if deployed.is_of_another(rules):
            findings.warnings.append("The SQL's header has the hash of another rule set.")
        installed_read = any(check.subject.startswith(STORED_ANSWERS) for check in checks)
        if deployed.statement.form == "view" and not installed_read:
            findings.notes.append(
                "The file's query was run, not the view that is installed. To check that too, "
                "give its name with --db and --table."
            )
    return Verification(
        checks=checks,
        hard_rows=len(hard.trial),
        boundaries=hard.boundaries + len(window_flips),
        flipped=hard.flipped + sum(window_flips),
        source_compared=any(check.target == SOURCE and check.rows for check in checks),
        warnings=tuple(findings.warnings),
        notes=(*imitation_remarks(rules), *findings.notes),
        stale_views=tuple(findings.stale_views),
        unfit_columns=tuple(findings.unfit_columns),
        dialects=tuple(e.dialect for e in engines if any(c.target == e.title for c in checks)),
        accepts_nothing=_accepts_nothing(rules),
        has_source=rules.provenance.method in FOREIGN_METHODS,
    )


def _unreached_note(origins: Sequence[str]) -> str:
    return (
        f"{counted(len(origins), 'bound')} could not be tested, since every row that was tried "
        f"there breaks a check. The first is {origins[0]}."
    )


def _accepts_nothing(rules: RuleSet) -> bool:
    coverage = rules.provenance.coverage
    is_counted = coverage is not None and not coverage.recounted and not rules.provenance.edits
    return is_counted and not any(rule.rows for rule in rules.rules)


def _trials(
    hard: HardRows, most_scored: int | None, own: Sequence[TrialRows], findings: Findings
) -> Trials:
    scored = hard.trial.take(slice(most_scored))
    if hard.untried_bounds:
        untried = counted(hard.untried_bounds, "bound")
        findings.notes.append(f"The rule set is large, so {untried} got no rows.")
    if len(scored) < len(hard.trial):
        findings.notes.append(
            f"The rule set is large, so labels and reasons were checked on {len(scored):,} of the "
            "hard rows."
        )
    return Trials(*(reduce(TrialRows.followed_by, own, rows) for rows in (hard.trial, scored)))


def _sequence_room(rules: RuleSet) -> int:
    """A sequence cannot be cut, so it must fit in one query to a server."""
    return CELLS_PER_QUERY // (len(rules.input_features) + len(rules.time) + 2)


def _sequence_trials(
    space: Space,
    hard: HardRows,
    most: int,
    own: Sequence[TrialRows],
    time: Sequence[str],
    findings: Findings,
) -> tuple[Trials, list[bool]]:
    """One shuffled sequence, of the hard rows and then the user's, and the windows' flips."""
    most = min(most, _sequence_room(space.rules) - sum(map(len, own)))
    rows, flips = hard_sequences(space, hard.trial, most)
    if len(rows) == most:
        findings.notes.append(
            f"The rule set is large, so only {most:,} hard rows were run, as one sequence."
        )
    rows = with_times(reduce(TrialRows.followed_by, own, rows), time)
    rows = rows.take(space.rng.permutation(len(rows)))
    return Trials(rows, rows), flips


def _row_limits(rules: RuleSet, alone: bool) -> tuple[int, int]:
    """How many rows to filter, and to score. A filter leaves most boxes after a few tests."""
    width, terms = len(rules.used_features) + 1, term_count(rules)
    filtering = terms - sum(max(0, len(rule.region.conditions) - 3) for rule in rules.rules)
    scoring = terms + width * (1 + len(rules.planes))
    # One deployed statement can have the time that Python and all four forms would share.
    work = _FILTER_WORK * (5 if alone else 1)
    filtered = min(work / max(filtering, 1), _MOST_CELLS / width)
    scored = _SCORING_WORK / scoring
    return max(_FEWEST_ROWS, int(filtered)), max(_FEWEST_ROWS, int(scored))


def _counted_in(given: GivenRows, rules: RuleSet, data: Iterable[DataBatch]) -> Iterator[DataBatch]:
    """The batches, each added to ``given`` as it passes."""
    for batch in data:
        given.add(rules, batch.columns)
        yield batch


def _data_rows(
    rules: RuleSet, data: Iterable[DataBatch], most: int, findings: Findings
) -> Iterator[TrialRows]:
    """Compare every saved answer, and give the first rows to run the exports on."""
    total = kept = 0
    saved = SavedAnswers(rules, findings)
    for batch in data:
        trial = TrialRows.of(
            rules, batch.columns, [f"row {at + 1}" for at in batch.positions.tolist()]
        )
        total += len(trial)
        saved.compare(trial, batch.predictions, batch.scores)
        if kept < most:
            trial = _fit_for_tables(trial.take(slice(most - kept)))
            kept += len(trial)
            yield trial
    if kept < total:
        findings.notes.append(f"The exports ran on {kept:,} of your {total:,} rows.")
    saved.conclude()


def _fit_for_tables(trial: TrialRows) -> TrialRows:
    fit = np.ones(len(trial), dtype=bool)
    for feature in trial.rules.used_features:
        if feature.kind == "category":
            column = trial.columns[feature.name]
            fit &= is_missing(column) | np.array([storable(feature, v) for v in column], dtype=bool)
    return trial.take(fit)
