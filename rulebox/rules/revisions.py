"""Changed copies of a rule set: those that keep its figures, and edits, which outdate them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from rulebox.rules.bodies import Rule, Score, body_with_averages
from rulebox.rules.errors import InputError, listed, require
from rulebox.rules.provenance import RECOUNTED
from rulebox.rules.ruleset import RuleSet, deciding_digest, fields_without_figures
from rulebox.rules.scoring import Average
from rulebox.rules.values import counted

_WITHHELD = (
    "These rules were edited after they were measured, so their support and coverage are withheld.",
    "Recount them with: rulebox edit MODEL DATA -o NEW (recount in Python).",
)


def as_measured(rules: RuleSet) -> RuleSet:
    """Declare that the figures in a rule set are those of its rules."""
    return replace(rules, provenance=replace(rules.provenance, measured_on=deciding_digest(rules)))


def with_same_evidence(original: RuleSet, **changes: Any) -> RuleSet:
    """A copy under other names or in other units, which keeps its figures."""
    provenance = changes.pop("provenance", original.provenance)
    copy = replace(original, provenance=replace(provenance, measured_on=None), **changes)
    return as_measured(copy) if provenance.measured_on else copy


def with_reasons(
    rules: RuleSet, most: int | None = None, texts: Mapping[str, str] | None = None
) -> RuleSet:
    """A copy that gives up to ``most`` reasons, with the ``texts`` as all the wording there is."""
    if most is not None:
        rules = replace(rules, max_reasons=most)
    if texts is not None:
        if unknown := [name for name in texts if name not in rules.names]:
            raise InputError(
                f"the reason texts name {listed(unknown)}, but the rules' features are "
                f"{listed(rules.names)}"
            )
        worded = tuple(replace(f, reason_text=texts.get(f.name)) for f in rules.features)
        rules = replace(rules, features=worded)
    if not rules.names_reasons and (texts or most not in (None, 1)):
        raise InputError(
            f"this {rules.provenance.method} keeps no average row, so it cannot rank reasons; "
            "give typical rows with --reference DATA (reference= in Python)"
        )
    return rules


def with_averages(rules: RuleSet, averages: Iterable[tuple[Average, ...]]) -> RuleSet:
    """A copy whose sums, if it has any, measure their contributions from these averages."""
    return with_same_evidence(rules, body=body_with_averages(rules.body, averages))


def check_edit(rules: RuleSet, dropped: Iterable[str], *, every_rule: bool) -> None:
    """Refuse an edit that the body does not allow."""
    if not isinstance(rules.body, Score):
        return
    if weighed := [name for name in dropped if name in rules.body.scoring.features]:
        raise InputError(
            f"{listed(weighed)} is part of the score, and cannot be taken out of it; fit the "
            "model again without it"
        )
    require(every_rule, "the rules of a score have the same conditions; leave out --rule")


def with_edits(rules: RuleSet, edited: Sequence[Rule], edits: Iterable[str]) -> RuleSet:
    """A copy with the ``edited`` rules, the sentences that record the edits, and no figures."""
    body = rules.body.with_rules(replace(rule, support=()) for rule in edited)
    if rules.vote is not None:
        # A column that no rule uses need not exist, so no plane may weigh it.
        used = {name for rule in edited for name in rule.region.features(rules.names)}
        planes = []
        for plane in rules.vote.planes:
            pairs = zip(rules.names, plane.weights, strict=True)
            planes.append(replace(plane, weights=tuple(w if n in used else 0.0 for n, w in pairs)))
        body = replace(body, vote=replace(rules.vote, planes=tuple(planes)))
    return replace(rules, **fields_without_figures(rules, *edits) | {"body": body})


def edit_remarks(rules: RuleSet) -> tuple[str, ...]:
    """What any reader of edited or recounted rules must be told."""
    provenance = rules.provenance
    if provenance.is_stale:
        return _WITHHELD
    if provenance.reference != RECOUNTED:
        return ()
    done = "edited after they were learned, and recounted" if provenance.edits else "recounted"
    rows = counted(provenance.rows or 0, "row")
    return (f"These rules were {done} on {rows}, which now count as their training rows.",)
