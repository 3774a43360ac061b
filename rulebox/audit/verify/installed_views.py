"""Which rule set an installed view was made from."""

from rulebox.audit.verify.engines.engine import Engine
from rulebox.audit.verify.trial import Findings
from rulebox.export import VIEW_SUFFIX, hash_in_view, table_parts
from rulebox.rules import RuleSet, rules_hash

_SHOWN_DIGITS = 16


def check_view(engine: Engine, rules: RuleSet, name: str, findings: Findings) -> None:
    """The rows of today may all get the same answers from a stale view. Its hash gives it away."""
    if (definition := engine.view_definition(table_parts(name))) is None:
        return
    if (found := hash_in_view(definition)) is None:
        findings.notes.append(
            f"No hash was found in the view {name}, so only its rows were compared. An older "
            "export has none, and MySQL shows it only to an account with SHOW VIEW."
        )
    elif found != rules_hash(rules):
        findings.stale_views.append(name)
        findings.warnings.append(_stale(name, found, rules))


def check_view_of(engine: Engine, rules: RuleSet, table: str, findings: Findings) -> None:
    """A warning only, since a new model is rightly tried on a table before its view is replaced."""
    *schema, name = table_parts(table)
    view = [*schema, name + VIEW_SUFFIX]
    found = hash_in_view(engine.view_definition(view) or "")
    if found is not None and found != rules_hash(rules):
        findings.warnings.append(_stale(".".join(view), found, rules))


def _stale(name: str, found: str, rules: RuleSet) -> str:
    return (
        f"The view {name} is stale: it was made from the rule set {found[:_SHOWN_DIGITS]}, and "
        f"this one is {rules_hash(rules)[:_SHOWN_DIGITS]}. Drop it, and install a new export."
    )
