"""Which features matter: by the shape of the rules, and by what they reject."""

from collections.abc import Iterator

from rulebox.audit.importance import Ranking
from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, Cell, Heading, Table, Text, long_table, share_cell
from rulebox.report.shares import percent
from rulebox.report.words import joined_list
from rulebox.rules.wording import counted, value_text

_PER_CLASS = 3


def importance(dossier: Dossier) -> Iterator[Block]:
    found = dossier.importance
    if len(found.overall.scores) < 2:
        return
    meaning, rejections = _rejection_shares(dossier)
    head = ["Feature", "Importance", *["Share of rejections"] * bool(rejections)]
    rows: list[list[str | Cell]] = []
    for score in found.overall.scores:
        rows.append([score.feature, share_cell(score.share)])
        if rejections:
            rows[-1].append(share_cell(rejections.get(score.feature, 0.0)))
    yield Text(f"Importance comes from the shape of the rules. {found.overall.meaning} {meaning}")
    yield from long_table(Table(head, rows))
    if len(found.by_class) > 1:
        yield Heading("By class")
        lines = [(value_text(c.label), _leaders(c)) for c in found.by_class if c.label is not None]
        yield from long_table(Table(("Class", "Most important features"), lines, words=2))


def _rejection_shares(dossier: Dossier) -> tuple[str, dict[str, float]]:
    tally, in_training = dossier.tally, dossier.importance.rejections
    if tally is not None:
        rows = counted(tally.rejected.seen, "rejected row")
        shares = {name: count / tally.rejected.seen for name, count in tally.blamed.items()}
    else:
        rows = "rejected training rows"
        shares = {score.feature: score.share for score in in_training.scores} if in_training else {}
    meaning = f"Its share of rejections is how often it was the main reason among the {rows}."
    return meaning if shares else "", shares


def _leaders(ranking: Ranking) -> str:
    leaders = [score for score in ranking.scores[:_PER_CLASS] if score.share]
    return joined_list(f"{score.feature} ({percent(score.share)})" for score in leaders) or "none"
