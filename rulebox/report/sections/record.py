"""Exactly which model, data and software the report describes, and the reviewer's decision."""

import json
import platform
from collections.abc import Iterator
from importlib.metadata import version

import rulebox
from rulebox.report.blocks import Block, Bullets, Cell, Facts, Heading, SignOff, Text
from rulebox.report.describe.scores import MOST_SCORE_LINES, term_lines
from rulebox.report.evidence.gathering import Evidence
from rulebox.report.sections.rules import listed_rules, lists_vote
from rulebox.rules import counted

_LIBRARIES = ("numpy", "duckdb", "matplotlib", "lime", "scikit-learn")


def record(evidence: Evidence) -> Iterator[Block]:
    yield Heading("Hashes")
    yield "Each is a SHA-256. Any change to what it stands for gives another hash."
    yield Facts([(name, [Cell(code, of, style="code")]) for name, code, of in _hashes(evidence)])
    yield Heading("Method and versions")
    yield Facts([(name, [value]) for name, value in _settings(evidence) if value])
    # A note may quote a cell.
    if evidence.data_file and evidence.data_file.notes and not evidence.options.private:
        yield Heading("Notes from reading the data")
        yield Bullets(evidence.data_file.notes)


def _hashes(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    if evidence.model_file:
        yield "Model file", evidence.model_file.digest, evidence.model_file.name
    yield "Rules", evidence.rules_hash, "The rule file. The SQL and the Python quote this hash."
    if evidence.data_file:
        yield "Data file", evidence.data_file.digest, evidence.data_file.name
    if evidence.tally:
        of = f"The features' values in {counted(evidence.tally.rows, 'row')}, in any order"
        yield "Data", evidence.tally.fingerprint(), of
    if training := evidence.rules.provenance.data_hash:
        yield "Training data", training, "The features' values in the training rows, in any order"
    for export in evidence.exports:
        if export.code:
            yield export.title, export.digest, ""


def _settings(evidence: Evidence) -> Iterator[tuple[str, str | None]]:
    provenance = evidence.rules.provenance
    parameters = sorted(provenance.parameters.items())
    yield "Method", provenance.method
    yield "Parameters", ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in parameters)
    if evidence.tally:
        yield "Row numbers", "Rows count from 1, in the data's order. A header is not counted."
    yield "Seed of this report", str(evidence.options.seed)
    ours = [f"rulebox {rulebox.__version__}", f"Python {platform.python_version()}"]
    yield "Report made with", ", ".join([*ours, *(f"{n} {version(n)}" for n in _LIBRARIES)])


def sign_off(evidence: Evidence) -> Iterator[Block]:
    yield (
        f"This decision applies to the rules whose hash begins {evidence.rules_hash[:16]}. The "
        "report is evidence for a review: it claims compliance with no law, regulation or standard."
    )
    rules = evidence.rules
    listed = sum(map(len, listed_rules(rules)))
    if rules.scoring and (lines := term_lines(rules.scoring)) > MOST_SCORE_LINES:
        text = (
            f"The report does not list the score's {lines:,} weights. Keep the rule file with it."
        )
        yield Text(text, "warning")
    elif rules.scoring:
        yield "The printed report holds every term of the score."
    elif listed == len(rules) and lists_vote(rules):
        yield f"The printed report holds {'the rule' if listed == 1 else f'all {listed:,} rules'}."
    else:
        held = f"{listed:,} of the {counted(len(rules), 'rule')}"
        vote = ", and not the vote between them" * (not lists_vote(rules))
        yield Text(f"The report holds {held}{vote}. Keep the rule file with it.", "warning")
    yield SignOff(("Approved", "Approved with conditions", "Not approved"))
