"""The handling of missing values, and what the method cannot do."""

from collections.abc import Iterator

from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, Bullets, Heading, Table, Text, long_table
from rulebox.report.shares import percent
from rulebox.report.text.numbers import quoted
from rulebox.report.words import joined_list
from rulebox.rules.regions import Box, Sphere, admits_missing
from rulebox.rules.ruleset import RuleSet


def limits(dossier: Dossier) -> Iterator[Block]:
    rules = dossier.rules
    yield Heading("Missing and unusual values")
    yield Bullets(list(_unusual_values(rules)))
    yield from _missing_rates(dossier)
    yield Heading("Limits of the method")
    yield Bullets(list(_method_limits(rules)))
    if rules.provenance.notes:
        yield Heading("Notes from training")
        yield Bullets(rules.provenance.notes)


def _unusual_values(rules: RuleSet) -> Iterator[str]:
    boxes = [rule.region for rule in rules.rules if isinstance(rule.region, Box)]
    admitted = {c.feature for box in boxes for c in box.conditions if admits_missing(c)}
    names = [feature.name for feature in rules.used_features if feature.name in admitted]
    yield "An empty cell, NULL and NaN all count as missing. No row is dropped from the results."
    if names:
        yield (
            f"Some rules allow a missing value in {joined_list(names)}, and their tables say so. "
            "Anywhere else, a missing value fails each rule that uses the feature."
        )
    else:
        yield "A missing value fails each rule that uses the feature. Nothing is filled in."
    yield (
        "Infinity, and any number beyond ±1e50, fails each rule that uses the feature. A row that "
        f"fails every rule is rejected as {quoted(rules.rejected_label)}."
    )
    if any(feature.kind == "category" for feature in rules.used_features):
        yield (
            "Categories must match exactly, in case and spaces. A new one fails a list of allowed "
            "categories, and passes a list of excluded ones."
        )


def _missing_rates(dossier: Dossier) -> Iterator[Block]:
    tally, features = dossier.tally, dossier.rules.used_features
    rates = {}
    if all(feature.reference for feature in features):
        rates["Missing in training"] = [f.reference.missing_rate for f in features if f.reference]
    if tally is not None:
        rates["Missing in this data"] = [tally.missing[f.name] / tally.rows for f in features]
    rows = [
        (feature.name, *map(percent, shares))
        for feature, *shares in zip(features, *rates.values(), strict=True)
        if any(shares)
    ]
    if rows:
        yield from long_table(Table(["Feature", *rates], rows))
    elif tally is not None:
        yield Text("No value that the rules use is missing in this data.", "aside")


def _method_limits(rules: RuleSet) -> Iterator[str]:
    yield (
        "The rules describe the training rows, including their gaps and biases. They show what "
        "goes together, not what causes what."
    )
    if rules.provenance.task == "closed-set":
        yield "A tree labels a row however unlike the training rows it is. It finds no outliers."
    else:
        yield "A rejected row is unusual, not necessarily wrong. An accepted one may be faulty."
    if rules.provenance.coverage is not None:
        yield "Coverage is an average over rows like those in training. Drift can undo it."
    if any(isinstance(rule.region, Box) for rule in rules.rules):
        yield (
            "A box checks each feature on its own, so it passes an odd combination of values that "
            "are each in range."
        )
    if any(isinstance(rule.region, Sphere) for rule in rules.rules):
        yield (
            "A sphere adds up all its features, so one odd value can pass if the others are "
            "typical, and many small oddities can fail together."
        )
    used = {feature.name for feature in rules.used_features}
    if unused := [feature.name for feature in rules.features if feature.name not in used]:
        yield f"No rule looks at {joined_list(unused)}. Any value there goes unnoticed."
    yield "The margin ranks rows. It is not a probability."
