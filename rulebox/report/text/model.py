"""A whole model as a document."""

from collections.abc import Iterator

from rulebox.audit.importance import Importance, feature_importance
from rulebox.report.text.document import Block, Bullets, Heading, Style, Table, render
from rulebox.report.text.importance import importance_blocks
from rulebox.report.text.model_words import describe_model
from rulebox.report.text.numbers import percent
from rulebox.report.text.rule_tables import every_rule, rule_summary
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import value_text


def model_text(
    rules: RuleSet, *, style: Style = "text", everything: bool = False, importance: bool = True
) -> str:
    """What the model is, its rules and its important features: on one screen, or ``everything``."""
    ranked = feature_importance(rules)
    blocks: list[Block] = [*describe_model(rules)]
    if everything:
        blocks += [*_settings(rules), *every_rule(rules)]
    else:
        blocks += rule_summary(rules, _by_interest(ranked))
    if importance:
        blocks += importance_blocks(ranked, everything=everything)
    if rules.provenance.notes:
        blocks += [Heading("Notes"), Bullets(rules.provenance.notes)]
    return render(blocks, style)


def _by_interest(importance: Importance) -> list[str]:
    """The features by both measures together, since a wide condition may still reject the most."""
    shares = {score.feature: score.share for score in importance.overall.scores}
    for score in importance.rejections.scores if importance.rejections else ():
        shares[score.feature] += score.share
    return sorted(shares, key=lambda name: -shares[name])


def _settings(rules: RuleSet) -> Iterator[Block]:
    provenance = rules.provenance
    if provenance.parameters:
        settings = ", ".join(f"{name}={value!r}" for name, value in provenance.parameters.items())
        yield f"Settings: {settings}."
    if provenance.coverage and len(provenance.coverage.by_class) > 1:
        rows = [
            [
                value_text(each.label),
                f"{each.rows:,}",
                percent(each.estimate, 1),
                f"{percent(each.low, 1)} to {percent(each.high, 1)}",
            ]
            for each in provenance.coverage.by_class
        ]
        yield Table(["Class", "Held-out rows", "Accepted", "95% interval"], rows, numeric=(1, 2))
