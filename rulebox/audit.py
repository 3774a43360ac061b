"""Audit a model: export, verify, count and imitate it, and hand the evidence to the report."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, get_args

from rulebox.convert.converters import to_rules
from rulebox.convert.known_range import check_rows
from rulebox.explain.changes import change_limits
from rulebox.learn.imitation import imitate_score
from rulebox.measure.answers import AnswerKey, require_classes
from rulebox.measure.groups import Grouping
from rulebox.measure.incidents import RowLog
from rulebox.measure.periods import Every
from rulebox.measure.recounting import take_reference
from rulebox.measure.rows import Rows, all_columns, array_batches, group_columns
from rulebox.measure.tally import Tally
from rulebox.report.evidence import About, Evidence, ReportOptions, SqlChoice, make_exports
from rulebox.report.page import report_html
from rulebox.rules import InputError, RuleSet, Value
from rulebox.verify.verification import DataBatch, verify


def to_html(
    rules: RuleSet,
    X: Any = None,
    y: Any = None,
    *,
    target: Value | None = None,
    groups: Any = None,
    predictions: Any = None,
    reference: Any = None,
    min_detection: float | None = None,
    time: Any = None,
    every: Every | None = None,
    title: str | None = None,
    owner: str | None = None,
    purpose: str | None = None,
    excluded_uses: str | Sequence[str] | None = None,
    dialect: str | Sequence[str] | None = None,
    form: str | None = None,
    table: str | None = None,
    columns: Mapping[str, str] | None = None,
    reasons: bool = False,
    db: str | os.PathLike[str] | None = None,
    fixed: str | Sequence[str] | None = None,
    only_up: str | Sequence[str] | None = None,
    only_down: str | Sequence[str] | None = None,
    rows: bool = True,
    lime: bool = True,
    random_state: int = 0,
    as_is: bool = False,
) -> str:
    """Write the audit report: one HTML page that needs no other file and no network.

    Sections that need data or labels are left out without them. The exports are verified as the
    report is made, and a failure is reported in it, not raised.

    Parameters
    ----------
    rules : RuleSet
        Or a fitted model that `to_rules` takes, which is then also compared with its rules.
    X : array or data frame, optional
        Rows to judge the rules on. All are counted, and a sample is drawn. A pandas index names
        the example rows.
    y : array of shape (n_rows,), optional
        The true labels. A row whose label the rules do not know should be rejected. For a
        regressor, the true values.
    target : bool, int, float or str, optional
        For a detector, the value in ``y`` that marks normal rows, if not the rules' own label.
    groups : array of shape (n_rows,), data frame or mapping of arrays, optional
        Each row's subgroup, in one column or several.
    predictions : array of shape (n_rows,), optional
        The source model's own answers, to compare with those of the rules.
    reference : array or data frame, optional
        As in `to_rules`. Given the training rows, it shows whether ``X`` is new, and has shifted.
    min_detection : float, optional
        The share of the faults, and of each class, that the rules must find. Needs ``y``.
    time : array of shape (n_rows,), optional
        Each row's date or timestamp, for a control chart of the rejection rate.
    every : {"day", "week", "month"}, optional
        The period of that chart. The default suits the span of ``time``.
    title, owner, purpose : str, optional
    excluded_uses : str or sequence of str, optional
        Owner, purpose and excluded uses show as unfilled when absent.
    dialect : str or sequence of str, optional
        The SQL to show. The default is SQLite and DuckDB, the engines that the report runs.
    form, table, columns, reasons : optional
        As in `to_sql`. The default form is a filter for one label, and a select for several.
    db : str or path, optional
        As in `verify_exports`: a database in which to run the SQL too, and on ``table`` if given.
    fixed, only_up, only_down : str or sequence of str, optional
        As in `explain_rows`. No suggested change touches a named column of ``groups`` either.
    rows : bool
        False keeps individual records out, and warns of rules small enough to reveal one.
    lime : bool
        False skips the comparison with LIME, which is the slowest part.
    random_state : int
        Seeds the samples.
    as_is : bool, default=False
        Take the rows even if they lie far outside all that another library's model knows.

    Returns
    -------
    str
        The page, to be saved as UTF-8.
    """
    source = None if isinstance(rules, RuleSet) else rules
    rules = to_rules(rules)
    for given in (X, reference):
        check_rows(rules, given, as_is)
    if reference is not None:
        reference = all_columns(rules, reference)
        rules = take_reference(rules, reference)
    if target is not None and y is None:
        raise InputError("target picks a value of y; pass y too")
    if min_detection is not None and y is None:
        raise InputError("min_detection is judged on labelled rows; pass y too")
    if every is not None and (time is None or every not in get_args(Every)):
        raise InputError("every is 'day', 'week' or 'month', and needs time")
    if not isinstance(random_state, Integral) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state must be a whole number from 0, not {random_state!r}")
    options = ReportOptions(
        about=About(title, owner, purpose, _several(excluded_uses)),
        sql=SqlChoice(
            dialects=_several(dialect),
            form=form,
            table=table,
            columns=columns or None,
            reasons=reasons,
            db=db,
        ),
        target=target,
        groups=tuple(map(Grouping, group_columns(groups))),
        min_detection=min_detection,
        every=every,
        limits=change_limits(rules, fixed, only_up, only_down),
        reference=reference,
        id_name="Index",
        private=not rows,
        lime=lime,
        seed=random_state,
    )
    batches = array_batches(rules, X, y, groups, predictions, time)
    return report_html(gather_evidence(rules, batches, options, source))


def _several(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def gather_evidence(
    rules: RuleSet, batches: Iterable[Rows] | None, options: ReportOptions, source: object = None
) -> Evidence:
    """Export, count and verify, in one pass over the rows. ``source`` is the live model, if any."""
    if options.min_detection is not None:
        require_classes(rules, "the least detection")
    exports = make_exports(rules, options.sql)
    tally = Tally(AnswerKey(rules, options.target), options.seed, options.groups)
    log = RowLog(rules, for_charts=True) if rules.needs_order else None
    data = () if batches is None else _count_in_passing(batches, tally, log)
    targets = replace(options.sql.targets(rules), module=exports[-1].code)
    verification = verify(rules, targets, data, source)
    if batches is None:
        return Evidence(rules, options, exports, verification, None)
    imitation = imitate_score(rules, tally.sample.rows.columns)
    incidents = []
    if log is not None and tally.labelled:
        labelled, normal = tally.label_masks()
        incidents = log.score(labelled & ~normal, normal)
    return Evidence(rules, options, exports, verification, tally, imitation, incidents=incidents)


def _count_in_passing(
    batches: Iterable[Rows], tally: Tally, log: RowLog | None
) -> Iterator[DataBatch]:
    for rows in batches:
        tally.add(rows)
        if log is not None and rows.labels is not None:
            log.add(rows)
        yield DataBatch(rows.columns, rows.positions, rows.predictions)
    tally.check()
