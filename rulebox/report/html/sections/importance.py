"""Which features matter: by the shape of the rules, and by what they reject."""

from collections.abc import Iterator

from rulebox.audit.importance import Ranking
from rulebox.report.dossier import Dossier
from rulebox.report.html.blocks import Block, Card, Cards, Cell, Heading, Table, Text, long_table
from rulebox.report.shares import percent
from rulebox.report.words import joined_list
from rulebox.rules.wording import value_text

_PER_CLASS = 3


def importance(dossier: Dossier) -> Iterator[Block]:
    found = dossier.importance
    if len(found.overall.scores) < 2:
        return
    rankings = {"By the shape of the rules": found.overall, "By rejections": found.rejections}
    yield Cards([_card(title, ranking) for title, ranking in rankings.items() if ranking])
    if len(found.by_class) > 1:
        yield Heading("By class")
        lines = [(value_text(c.label), _leaders(c)) for c in found.by_class if c.label is not None]
        yield from long_table(Table(("Class", "Most important features"), lines, words=2))


def _card(title: str, ranking: Ranking) -> Card:
    scores = [score for score in ranking.scores if score.share] or ranking.scores
    largest = scores[0].share or 1.0
    rows = [(s.feature, Cell(percent(s.share), bar=round(100 * s.share / largest))) for s in scores]
    table = Table(("Feature", "Share"), rows)
    return Card(title, "", [Text(ranking.meaning, "aside"), *long_table(table, shown=10)])


def _leaders(ranking: Ranking) -> str:
    leaders = [score for score in ranking.scores[:_PER_CLASS] if score.share]
    return joined_list(f"{score.feature} ({percent(score.share)})" for score in leaders) or "none"
