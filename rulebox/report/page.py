"""The audit report: its table of sections, and the page made from it."""

from collections.abc import Callable, Iterable, Iterator

from rulebox.report.blocks import Block
from rulebox.report.evidence import Evidence
from rulebox.report.layout import as_written, page_html
from rulebox.report.sections.performance import acceptance, monitoring, performance, subgroups
from rulebox.report.sections.record import code, record, sign_off
from rulebox.report.sections.rows import lime, rejections, try_row
from rulebox.report.sections.rules import imitation, importance, limits, pictures, the_rules
from rulebox.report.sections.summary import purpose, summary, verdict

SECTIONS: dict[str, Callable[[Evidence], Iterable[Block]]] = {
    "Verdict": verdict,
    "Summary": summary,
    "Owner and purpose": purpose,
    "The rules": the_rules,
    "A short imitation": imitation,
    "The rules in pictures": pictures,
    "Importance": importance,
    "Acceptance": acceptance,
    "Monitoring": monitoring,
    "Performance": performance,
    "Subgroups": subgroups,
    "Example rejections": rejections,
    "Try a row": try_row,
    "Comparison with LIME": lime,
    "SQL and Python": code,
    "Limits": limits,
    "Record": record,
    "Sign-off": sign_off,
}


def report_html(evidence: Evidence, advance: Callable[[int, int], None] | None = None) -> str:
    """Write the page. ``advance`` is told how many sections are done, and of how many."""

    def sections() -> Iterator[tuple[str, Iterable[Block]]]:
        for done, (title, write) in enumerate(SECTIONS.items()):
            if advance:
                advance(done, len(SECTIONS))
            yield title, write(evidence)

    model, data = evidence.model_file, evidence.data_file
    subjects = [evidence.rules.provenance.method, *(file.name for file in (model, data) if file)]
    if evidence.options.private:
        subjects.append("individual records withheld")
    title = as_written(evidence.options.about.title or "Model audit report")
    return page_html(title, subjects, evidence.rules_hash[:16], sections())
