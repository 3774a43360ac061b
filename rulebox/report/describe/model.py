"""A whole model as a document."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.explain.importance import feature_importance
from rulebox.measure.shares import Estimate
from rulebox.measure.statistics import imitation_remarks
from rulebox.report.blocks import (
    Block,
    Bullets,
    Cell,
    Heading,
    Style,
    TableBlock,
    render,
    render_html,
)
from rulebox.report.describe.bodies import present
from rulebox.report.describe.importance import importance_blocks, ranked_features
from rulebox.report.describe.rule_summary import differing_rows, fidelity_blocks
from rulebox.report.describe.rules import (
    check_blocks,
    features_text,
)
from rulebox.report.wording import estimate_text, percent, share_cell
from rulebox.rules import (
    RECOUNTED,
    Acceptance,
    Coverage,
    Note,
    RuleSet,
    counted,
    edit_remarks,
    series_remarks,
    value_text,
    without_notes,
)


def model_text(
    rules: RuleSet, *, style: Style = "text", everything: bool = False, importance: bool = True
) -> str:
    """What the model is, its rules and its important features: on one screen, or ``everything``."""
    ranked = feature_importance(rules)
    blocks: list[Block] = [*describe_model(rules)]
    names = [feature.name for feature in ranked_features(rules, ranked)]
    if everything:
        blocks += [*_settings(rules), *present(rules).in_full()]
    else:
        blocks += present(rules).summary(names)
    blocks += [*check_blocks(rules, in_full=everything), *fidelity_blocks(rules)]
    if importance:
        blocks += importance_blocks(ranked, everything=everything)
    if rules.provenance.edits:
        blocks += [Heading("Edits"), Bullets(rules.provenance.edits)]
    if rules.provenance.notes:
        blocks += [Heading("Notes"), Bullets(rules.provenance.notes)]
    return render(blocks, style)


def imitation_text(
    rules: RuleSet, columns: Columns, answers: NDArray[Any], names: NDArray[Any], id: str | None
) -> str:
    """A new imitation without its warnings, and the rows on which it differs from the answers."""
    notes = without_notes(rules.provenance.notes, Note.GIVEAWAY)
    unwarned = replace(rules, provenance=replace(rules.provenance, notes=notes))
    differing = differing_rows(names[rules.predict(columns) != answers].tolist(), id, columns.rows)
    return f"{model_text(unwarned, importance=False)}\n\n{differing}"


def edit_blocks(old: RuleSet, new: RuleSet, columns: Columns) -> Iterator[Block]:
    """What an edit changed, and how many of the rows the rules accept before and after."""

    def accepted(rules: RuleSet) -> str:
        count = int(rules.accepts(columns).sum())
        return f"{count:,} ({percent(count / columns.rows)})"

    edits = new.provenance.edits[len(old.provenance.edits) :]
    yield Bullets(edits) if edits else "No condition was changed."
    here = f"Of the {columns.rows:,} rows, the rules accept {accepted(new)}."
    has_columns = all(feature.name in columns.arrays for feature in old.used_features)
    if edits and has_columns and old.tidyings == new.tidyings:
        here += f" Before the edit they accepted {accepted(old)}."
    yield here
    if new.provenance.coverage:
        yield coverage_text(new.provenance.coverage)
    yield from (note for note in new.provenance.notes if note not in old.provenance.notes)


def notebook_html(rules: RuleSet) -> str:
    """A fragment with the first few rules, whose styles touch nothing else on the page."""
    blocks = [
        " ".join(describe_model(rules)),
        *present(rules).in_a_notebook(),
        *check_blocks(rules),
    ]
    return render_html("notebook", blocks=blocks)


def _settings(rules: RuleSet) -> Iterator[Block]:
    if parameters := rules.provenance.parameters:
        yield f"Settings: {', '.join(f'{name}={value!r}' for name, value in parameters.items())}."
    yield from filter(None, [held_out_table(rules), group_table(rules), block_table(rules)])


def held_out_table(rules: RuleSet) -> TableBlock | None:
    coverage = rules.provenance.coverage
    return _acceptance_table("Class", coverage.by_class, coverage) if coverage else None


def group_table(rules: RuleSet) -> TableBlock | None:
    """The coverage of each machine or product that has rules of its own."""
    coverage, name = rules.provenance.coverage, " / ".join(rules.selectors)
    return _acceptance_table(name, coverage.by_group, coverage) if coverage and name else None


def block_table(rules: RuleSet) -> TableBlock | None:
    """The coverage of each block of time, by rules learned from the rows before it."""
    coverage = rules.provenance.coverage
    return _acceptance_table("Block of time", coverage.by_block, coverage) if coverage else None


def _acceptance_table(
    title: str, shares: Sequence[Acceptance], whole: Coverage
) -> TableBlock | None:
    rows = [(value_text(c.label), f"{c.rows:,}", share_cell(Estimate.of(c))) for c in shares]
    head = title, f"{whole.noun.capitalize()}s", Cell("Accepted", "95% interval")
    return TableBlock(head, rows, layout="inline") if len(rows) > 1 else None


def describe_model(rules: RuleSet) -> list[str]:
    """Sentences on what the model is, how it answers, and how much it accepts."""
    coverage = [coverage_text(rules.provenance.coverage)] if rules.provenance.coverage else []
    return [
        _what_it_is(rules),
        *imitation_remarks(rules),
        *_how_it_answers(rules),
        *edit_remarks(rules),
        *coverage,
    ]


def _what_it_is(rules: RuleSet) -> str:
    shapes = present(rules).size_text()
    if rules.checks:
        shapes += f" and {counted(len(rules.checks), 'check')}"
    rows = None if rules.provenance.reference == RECOUNTED else rules.provenance.rows
    learned = "" if rows is None else f", learned from {counted(rows, 'row')}"
    return f"{rules.provenance.method}: {shapes} on {features_text(rules)}{learned}."


def coverage_text(coverage: Coverage) -> str:
    asked = f"Asked to cover {coverage.requested * 100:g}%"
    if not coverage.rows:
        return f"{asked}, it had no rows to hold out for a check."
    rows = counted(coverage.rows, coverage.noun)
    if coverage.by_block:
        accepted = estimate_text(Estimate.of(coverage), rows)
        return f"{asked}, rules learned the same way from earlier rows accepted {accepted}."
    return f"{asked}, it accepted {estimate_text(Estimate.of(coverage), rows)}."


def _how_it_answers(rules: RuleSet) -> Iterator[str]:
    yield from present(rules).answer_sentences()
    if rules.selector:
        names = " and ".join(rules.selectors)
        yield f"Each value of {names} has its own rules; any other value is rejected."
    yield from series_remarks(rules)
