"""A rule set as an audit report, and as it shows itself in a notebook."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from rulebox.convert.converters import to_rules
from rulebox.report.html.blocks import Block, Text
from rulebox.report.html.rule_cards import introduction, rule_cards, within_lines
from rulebox.report.html.templating import render
from rulebox.rules.errors import InputError
from rulebox.rules.regions import Value
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import counted

_NOTEBOOK_RULES = 12
_NOTEBOOK_LINES = 800


def to_html(
    rules: RuleSet,
    X: Any = None,
    y: Any = None,
    *,
    target: Value | None = None,
    groups: Any = None,
    predictions: Any = None,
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
    rows: bool = True,
    lime: bool = True,
    random_state: int = 0,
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
        The true labels. A row whose label the rules do not know should be rejected.
    target : bool, int, float or str, optional
        For a detector, the value in ``y`` that marks normal rows, if not the rules' own label.
    groups : array of shape (n_rows,), optional
        Each row's subgroup.
    predictions : array of shape (n_rows,), optional
        The source model's own answers, to compare with those of the rules.
    title, owner, purpose : str, optional
    excluded_uses : str or sequence of str, optional
        Owner, purpose and excluded uses show as unfilled when absent.
    dialect : str or sequence of str, optional
        The SQL to show. The default is SQLite and DuckDB, the engines that the report runs.
    form, table, columns, reasons : optional
        As in `to_sql`. The default form is a filter for one label, and a select for several.
    db : str or path, optional
        As in `verify_exports`: a database in which to run the SQL too, and on ``table`` if given.
    rows : bool
        False keeps individual records out, and warns of rules small enough to reveal one.
    lime : bool
        False skips the comparison with LIME, which is the slowest part.
    random_state : int
        Seeds the samples.

    Returns
    -------
    str
        The page, to be saved as UTF-8.
    """
    # A notebook's display needs none of these, nor the matplotlib and DuckDB that they load.
    from rulebox.report.about import About
    from rulebox.report.dossier import Request, assemble
    from rulebox.report.exports import SqlChoice
    from rulebox.report.given import given_rows
    from rulebox.report.html.contents import report_html

    source = None if isinstance(rules, RuleSet) else rules
    rules = to_rules(rules)
    if target is not None and y is None:
        raise InputError("target picks a value of y; pass y too")
    if not isinstance(random_state, Integral) or not 0 <= random_state < 2**32:
        raise InputError(f"random_state must be a whole number from 0, not {random_state!r}")
    request = Request(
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
        group_name=None if groups is None else str(getattr(groups, "name", None) or "Group"),
        id_name="Index",
        private=not rows,
        lime=lime,
        seed=random_state,
    )
    batches = given_rows(rules, X, y, groups, predictions)
    return report_html(assemble(rules, batches, request, source))


def _several(given: str | Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def notebook_html(rules: RuleSet) -> str:
    """A fragment with the first few rules, whose styles touch nothing else on the page."""
    shown = within_lines(rules.rules[:_NOTEBOOK_RULES], _NOTEBOOK_LINES)
    blocks: list[Block] = [Text(introduction(rules)), rule_cards(rules, shown)]
    if hidden := len(rules) - len(shown):
        blocks.append(Text(f"{counted(hidden, 'more rule')}: see to_pandas().", "aside"))
    return render("notebook.html.jinja", blocks=blocks)
