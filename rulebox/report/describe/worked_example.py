"""The arithmetic of a distance, on one made-up row."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulebox.report.blocks import Block, Cell, Content, Heading, Table
from rulebox.report.wording import APPROXIMATE, short_number, told_apart
from rulebox.rules import Rule, RuleSet, number_text

_MOST_LINES = 4


def worked_example(rules: RuleSet, among: Sequence[Rule]) -> Iterator[Block]:
    """For the best supported rule that has a distance. The row is not one of the user's."""
    measured = [rule for rule in among if rule.region.norm]
    if not measured:
        return
    rule = max(measured, key=lambda rule: rule.rows)
    names, centre, weights, radius, _ = rule.region.axes(rules.names)
    squared = rule.region.norm == "euclidean"
    # Steps of falling size on alternate sides, which stay inside the rule.
    steps = (-0.7) ** np.arange(min(len(names), _MOST_LINES))
    steps *= 0.8 * radius / np.linalg.norm(steps, 2 if squared else 1)
    shown = slice(len(steps))
    values = list(map(_near, centre[shown].tolist(), (steps / weights[shown]).tolist()))
    scaled = (values - centre[shown]) * weights[shown]
    terms = np.square(scaled) if squared else np.abs(scaled)
    columns: dict[str, Sequence[Content]] = {
        "Feature": [*names[shown], Cell("Sum", style="strong")],
        "(Value − centre) × weight": [*map(_working, values, centre, weights, scaled.tolist()), ""],
        "Squared" if squared else "Without its sign": [
            short_number(each, 3) for each in (*terms.tolist(), float(terms.sum()))
        ],
    }
    distance = float(np.sqrt(terms.sum()) if squared else terms.sum())
    found, limit = told_apart(distance, radius)
    rest = " Its other features are at the centre, and add nothing." * (len(names) > len(steps))
    yield Heading("A worked example")
    yield f"Take a made-up row, and the centre and weights of rule {rule.id}.{rest}"
    yield Table.of_columns(columns, "llr")
    yield (
        f"The distance is {'the square root of ' * squared}the sum: {found}. That is "
        f"{'within' if distance <= radius else 'beyond'} the radius of {limit}. The mark "
        f"{APPROXIMATE} shows a shortened number."
    )


def _working(value: float, centre: float, weight: float, result: float) -> str:
    subtracted = number_text(centre) if centre >= 0 else f"({number_text(centre)})"
    answer = f"= {short_number(result, 3)}".replace(f"= {APPROXIMATE}", f"{APPROXIMATE} ")
    return f"({number_text(value)} − {subtracted}) × {number_text(weight)} {answer}"


def _near(centre: float, step: float) -> float:
    """About one step from the centre, in few digits."""
    return round(centre + step, 1 - int(np.floor(np.log10(abs(step))))) if step else centre
