"""Ties support, coverage and rejection rates to the rules that they were measured on.

A rule set keeps a digest of all that decides its answers. Once the two disagree, the figures are
dropped as the rule set is built, so that no output has a stale one to show.
"""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from rulebox.rules.features import Feature
from rulebox.rules.provenance import RECOUNTED, Provenance
from rulebox.rules.ruleset import RuleSet
from rulebox.rules.wording import counted

_UNRECORDED_EDIT = "The rules were changed outside rulebox, which has no record of how."
_WITHHELD = (
    "These rules were edited after they were measured, so their support and coverage are withheld.",
    "Recount them with: rulebox edit MODEL DATA -o NEW (recount in Python).",
)


def as_measured(rules: RuleSet) -> RuleSet:
    """Declare that the figures in a rule set are those of its rules."""
    return replace(rules, provenance=replace(rules.provenance, measured_on=_digest(rules)))


def with_same_evidence(original: RuleSet, **changes: Any) -> RuleSet:
    """A copy under other names or in other units, which keeps its figures."""
    provenance = changes.pop("provenance", original.provenance)
    copy = replace(original, provenance=replace(provenance, measured_on=None), **changes)
    return as_measured(copy) if provenance.measured_on else copy


def fields_without_figures(rules: RuleSet, *edits: str) -> dict[str, Any]:
    """The fields of a rule set that an edit outdates, with only what is still true."""
    was = rules.provenance
    # Listing what stays, and not what goes, withholds any figure that is added later.
    provenance = Provenance(
        was.method,
        was.task,
        was.parameters,
        was.rows,
        was.data_hash,
        was.reference,
        edits=(*was.edits, *edits),
        reading=was.reading,
    )
    return {
        "provenance": provenance,
        "features": tuple(map(without_rejection_rate, rules.features)),
        "rules": tuple(replace(rule, support=()) for rule in rules.rules),
    }


def without_rejection_rate(feature: Feature) -> Feature:
    if feature.reference is None:
        return feature
    return replace(feature, reference=replace(feature.reference, rejection_rate=None))


def withhold_if_stale(rules: RuleSet) -> None:
    """For a rule set that is being built, and that nobody else holds yet."""
    measured_on = rules.provenance.measured_on
    if measured_on is not None and measured_on != _digest(rules):
        for name, value in fields_without_figures(rules, _UNRECORDED_EDIT).items():
            msgspec.structs.force_setattr(rules, name, value)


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


def _digest(rules: RuleSet) -> str:
    # A field at its default is left out, so that adding one keeps the digests of older files.
    deciding = {
        field.name: getattr(rules, field.name)
        for field in fields(rules)
        if field.name != "provenance" and getattr(rules, field.name) != field.default
    }
    deciding["features"] = [replace(feature, reference=None) for feature in rules.features]
    deciding["rules"] = [replace(rule, support=()) for rule in rules.rules]
    return hashlib.sha256(msgspec.json.encode(deciding, order="sorted")).hexdigest()
