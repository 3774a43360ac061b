"""What all figures share: their look, the extent of their axes, and their form as SVG."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rulebox.engine.columns import Columns
from rulebox.engine.evaluator import evaluator, with_derived
from rulebox.measure.answers import label_order
from rulebox.report.blocks import Picture
from rulebox.report.describe.rules import Sharing
from rulebox.rules import MAX_VALUE, Condition, Feature, Rule, RuleSet, Value, printable, value_text

# From Petroff (2021), "Accessible Color Sequences for Data Visualization", with the greys last.
PALETTE = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#a96b59"),
    *("#e76300", "#b9ac70", "#92dadd", "#717581", "#94a4a2"),
)
# Shape repeats what colour says, for readers who see few colours and for grey printers.
MARKERS = "os^DvP<>ph"
INK = "#1f2933"
MUTED = "#5b6673"
ACCEPTED = "#c3d0de"
REJECTED = "#3d4650"

_LEGEND_CHARACTERS, _HANDLE_CHARACTERS = 52, 5
# In inches. A phone shows the second at full size.
_WIDTH, _PHONE_WIDTH = 3.9, 3.4
SETTINGS = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": "#aab3bd",
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 7),
    "xtick.color": "#aab3bd",
    "ytick.color": "#aab3bd",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    # Text stays text, so the browser finds a font for any script.
    "svg.fonttype": "none",
    # Element ids are random without a salt.
    "svg.hashsalt": "rulebox",
}

Span = tuple[float, float]
# A value this many central ranges beyond the rest would squeeze them into a sliver.
_FAR = 1.0
_PADDING = 0.06


def label_text(value: Value, most: int = 36) -> str:
    """A user's name or label, short enough to fit and never read as mathematics."""
    text = printable(value_text(value))
    if len(text) > most:
        # Names that differ often do so only at the end.
        text = f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text.replace("$", r"\$")


def name_text(name: str, width: int) -> str:
    """A feature's name, on two lines before it is cut: a window has its column in the middle."""
    text = printable(name)
    if len(text) > width and len(lines := textwrap.wrap(text, width)) <= 2:
        return "\n".join(label_text(line, width) for line in lines)
    return label_text(name, width)


def add_legend(
    ax: Axes,
    entries: Sequence[tuple[Artist, Any]],
    shorten: Callable[[Any], str] = lambda label: label_text(label, 22),
) -> None:
    """A legend above the axes, where it hides no data."""
    texts = [shorten(label) for _, label in entries]
    ax.legend(
        [handle for handle, _ in entries],
        # matplotlib drops a label that starts with an underscore.
        [textwrap.indent(text, " ") or " " for text in texts],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=_legend_columns(texts, min(ax.figure.bbox.width / ax.figure.dpi / _WIDTH, 1)),
        frameon=False,
        fontsize=8,
        borderaxespad=0.2,
        borderpad=0,
        handlelength=1.2,
        handletextpad=0.3,
        columnspacing=1.0,
    )


def _legend_columns(texts: Sequence[str], room: float) -> int:
    """The most that fit. matplotlib fills column by column, each as wide as its longest text."""
    widths = [len(text) + _HANDLE_CHARACTERS for text in texts]
    for columns in range(len(texts), 1, -1):
        if sum(part.max() for part in np.array_split(widths, columns)) <= _LEGEND_CHARACTERS * room:
            return columns
    return 1


def svg_source(draw: Callable[[Axes], object], height: float, width: float = _WIDTH) -> str:
    """Draw on new axes, whatever the user's matplotlib settings, and give the image's data URL."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def wide_picture(
    title: str, draw: Callable[[Axes], object], alt: str, height: float, width: float
) -> Picture:
    """A picture across the page. It is drawn again for a phone, which would shrink its labels."""
    narrow = svg_source(draw, min(height, _PHONE_WIDTH), _PHONE_WIDTH)
    return Picture(title, svg_source(draw, height, width), alt, narrow)


@dataclass(frozen=True)
class Scene:
    """A rule set and the rows to draw under it. With ``private``, no single row may be seen."""

    rules: RuleSet
    columns: Columns | None = None
    private: bool = False

    @cached_property
    def answers(self) -> NDArray[Any]:
        return np.empty(0) if self.columns is None else evaluator(self.rules).label(self.columns)

    @cached_property
    def accepted(self) -> NDArray[np.bool_]:
        return np.empty(0, bool) if self.columns is None else self.rules.accepts(self.columns)

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self.rules)

    def values(self, feature: Feature) -> NDArray[Any]:
        """A feature's column, with NaN for any number that cannot be placed on an axis."""
        if self.columns is None:
            return np.empty(0)
        column = with_derived([feature], self.columns)[feature.name]
        if feature.kind == "category":
            return column
        return np.where(np.abs(column) <= MAX_VALUE, column, np.nan)


def label_colours(rules: RuleSet, shown: Iterable[Value]) -> dict[Value, str]:
    """A label has the same colour in every figure, if there are enough to go round."""
    labels = set(shown)
    among = labels | set(rules.labels) if len(rules.labels) <= len(PALETTE) else labels
    colour = zip(sorted(among, key=label_order), cycle(PALETTE))
    return {label: shade for label, shade in colour if label in labels}


def condition_on(rule: Rule, feature: Feature) -> Condition | None:
    return next((each for each in rule.region.conditions if each.feature == feature.name), None)


def span(rules: RuleSet, rule: Rule, feature: Feature) -> Span | None:
    return rule.region.reach(rules.names, feature.name)


def is_centred(rules: RuleSet, rule: Rule, features: Sequence[Feature]) -> bool:
    """Whether the features are all axes of the rule, which then has a centre among them."""
    return {feature.name for feature in features} <= {*rule.region.axes(rules.names).names}


def section(rule: Rule, spans: Sequence[Span]) -> NDArray[np.float64]:
    """The corners of a cut through a rule's centre, along two of its axes."""
    return np.asarray(np.mean(spans, axis=1) + rule.region.section() * np.ptp(spans, axis=1) / 2)


def rectangle(spans: Sequence[Span], limits: Sequence[Span]) -> NDArray[np.float64]:
    # An open side runs past the edge of the axes, so that no line is drawn for it.
    (left, right), (bottom, top) = (
        np.clip(pair, 2 * low - high, 2 * high - low)
        for pair, (low, high) in zip(spans, limits, strict=True)
    )
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])


def axis_limits(scene: Scene, feature: Feature, drawn: Sequence[Rule]) -> Span:
    """Room for every bound that is drawn and for the rows, a few far ones apart."""
    spans = (span(scene.rules, rule, feature) or () for rule in drawn)
    marks = [bound for pair in spans for bound in pair if math.isfinite(bound)]
    values = scene.values(feature)
    values = values[~np.isnan(values)]
    if len(values):
        marks += np.quantile(values, [0.01, 0.99]).tolist()
        reach = _FAR * (max(marks) - min(marks))
        near = values[(values >= min(marks) - reach) & (values <= max(marks) + reach)]
        marks += [near.min(), near.max()] if len(near) and not scene.private else []
    else:
        marks += feature.quantiles[1:-1]
    low, high = min(marks, default=0.0), max(marks, default=0.0)
    # Bounds a few floats apart are one point to the eye.
    distinct = high - low > max(1e-9 * max(abs(low), abs(high)), 1e-200)
    padding = _PADDING * (high - low) if distinct else max(abs(low) * _PADDING, 1e-200)
    return (low - padding, high + padding) if low or high else (-1.0, 1.0)
