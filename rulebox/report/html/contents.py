"""The report's table of sections, and the page made from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import rulebox
from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block
from rulebox.report.html.sections.acceptance import acceptance
from rulebox.report.html.sections.code import code
from rulebox.report.html.sections.importance import importance
from rulebox.report.html.sections.lime import lime
from rulebox.report.html.sections.limits import limits
from rulebox.report.html.sections.performance import performance
from rulebox.report.html.sections.pictures import pictures
from rulebox.report.html.sections.purpose import purpose
from rulebox.report.html.sections.record import record
from rulebox.report.html.sections.rejections import rejections
from rulebox.report.html.sections.rules import rule_tables
from rulebox.report.html.sections.sign_off import sign_off
from rulebox.report.html.sections.subgroups import subgroups
from rulebox.report.html.sections.summary import summary
from rulebox.report.html.templating import as_written, render

SECTIONS: dict[str, Callable[[Dossier], Iterable[Block]]] = {
    "Summary": summary,
    "Owner and purpose": purpose,
    "The rules": rule_tables,
    "The rules in pictures": pictures,
    "Importance": importance,
    "Acceptance": acceptance,
    "Performance": performance,
    "Subgroups": subgroups,
    "Example rejections": rejections,
    "Comparison with LIME": lime,
    "SQL and Python": code,
    "Limits": limits,
    "Record": record,
    "Sign-off": sign_off,
}


@dataclass(frozen=True)
class _Section:
    anchor: str
    title: str
    blocks: list[Block]


def report_html(dossier: Dossier, advance: Callable[[int, int], None] | None = None) -> str:
    """``advance`` is told how many sections are done, and of how many."""
    sections = []
    for done, (title, write) in enumerate(SECTIONS.items()):
        if advance:
            advance(done, len(SECTIONS))
        if blocks := list(write(dossier)):
            sections.append(_Section(title.lower().replace(" ", "-"), title, blocks))
    model, data = dossier.model_file, dossier.data_file
    subjects = [dossier.rules.provenance.method, *(file.name for file in (model, data) if file)]
    return render(
        "page.html.jinja",
        title=as_written(dossier.request.about.title or "Model audit report"),
        subjects=subjects + ["individual records withheld"] * dossier.request.private,
        date=datetime.now(UTC).date().isoformat(),
        short_hash=dossier.rules_hash[:16],
        version=rulebox.__version__,
        sections=sections,
    )
