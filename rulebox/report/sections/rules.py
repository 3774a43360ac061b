"""The rules themselves: their tables and pictures, the features that matter, and their limits."""

from collections.abc import Iterator

from rulebox.measure.groups import FEWEST_ROWS
from rulebox.report.blocks import (
    Block,
    Bullets,
    Heading,
    TableBlock,
    Text,
)
from rulebox.report.describe.bodies import present
from rulebox.report.describe.imitation import short_imitation
from rulebox.report.describe.importance import importance_tables
from rulebox.report.evidence import Evidence
from rulebox.report.figures.plots import rule_pictures
from rulebox.report.figures.regions import (
    worth_drawing,
)
from rulebox.report.figures.style import Scene
from rulebox.report.wording import joined, percent
from rulebox.rules import (
    RuleSet,
    admits_missing,
)


def the_rules(evidence: Evidence) -> Iterator[Block]:
    return present(evidence.rules).in_a_report()


def imitation(evidence: Evidence) -> Iterator[Block]:
    if evidence.imitation:
        fewest = FEWEST_ROWS if evidence.options.private else 0
        yield from short_imitation(evidence.imitation, fewest)


def importance(evidence: Evidence) -> Iterator[Block]:
    if len(scores := evidence.importance.overall.scores) > 1:
        yield from importance_tables(evidence.importance, scores, every_class=True)


def limits(evidence: Evidence) -> Iterator[Block]:
    rules = evidence.rules
    yield Heading("Missing and unusual values")
    yield Bullets(list(_unusual_values(rules)))
    yield from _missing_rates(evidence)
    yield Heading("Limits of the method")
    yield Bullets(list(_method_limits(rules)))
    if rules.provenance.notes:
        yield Heading("Notes from training")
        yield Bullets(rules.provenance.notes)


def _unusual_values(rules: RuleSet) -> Iterator[str]:
    admitted = {c.feature for r in rules.rules for c in r.region.conditions if admits_missing(c)}
    admitted.update(*(rule.region.axes(rules.names).may_be_missing for rule in rules.rules))
    names = [feature.name for feature in rules.tested_features if feature.name in admitted]
    yield "An empty cell, NULL and NaN all count as missing. No row is dropped from the results."
    yield from present(rules).unusual_values(names)


def _missing_rates(evidence: Evidence) -> Iterator[Block]:
    tally, features = evidence.tally, evidence.rules.used_features
    rates = {}
    if all(feature.reference for feature in features):
        rates["Missing in training"] = [f.reference.missing_rate for f in features if f.reference]
    if tally is not None:
        rates["Missing in this data"] = [
            tally.overall.missing[f.name] / tally.rows for f in features
        ]
    rows = [
        (feature.name, *map(percent, shares))
        for feature, *shares in zip(features, *rates.values(), strict=True)
        if any(shares)
    ]
    if rows:
        yield TableBlock(["Feature", *rates], rows)
    elif tally is not None:
        yield Text("No value that the rules use is missing in this data.", "aside")


def _method_limits(rules: RuleSet) -> Iterator[str]:
    yield (
        "The rules describe the training rows, including their gaps and biases. They show what "
        "goes together, not what causes what."
    )
    yield present(rules).outlier_limit()
    if rules.provenance.coverage is not None:
        yield "Coverage is an average over rows like those in training. Drift can undo it."
    yield from dict.fromkeys(rule.region.blind_spot for rule in rules.rules)
    if rules.derived_features:
        yield "A formula checks how its own columns fit together, and no other relation."
    used = {feature.name for feature in rules.used_features}
    if unused := [feature.name for feature in rules.column_features if feature.name not in used]:
        yield f"No rule looks at {joined(unused)}. Any value there goes unnoticed."
    yield present(rules).ranking_limit


def pictures(evidence: Evidence) -> Iterator[Block]:
    rules, tally = evidence.rules, evidence.tally
    scene = Scene(rules, tally.sample.rows.columns if tally else None, evidence.options.private)
    ranked = worth_drawing(scene, evidence.importance)
    if not ranked:
        return
    if tally and scene.columns and scene.columns.rows < tally.rows:
        yield Text(
            f"The figures draw a random sample of {scene.columns.rows:,} of the {tally.rows:,} "
            "rows. The tables count every row.",
            "aside",
        )
    yield from rule_pictures(scene, ranked, evidence.importance, tally)
