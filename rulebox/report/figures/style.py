"""The look that all figures share, and a figure as an SVG image."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rulebox.rules import Value, printable, value_text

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
_SETTINGS = {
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


def label_text(value: Value, most: int = 36) -> str:
    """A user's name or label, short enough to fit and never read as mathematics."""
    text = printable(value_text(value))
    if len(text) > most:
        # Names that differ often do so only at the end.
        text = f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text.replace("$", r"\$")


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, Value]]) -> None:
    """A legend above the axes, where it hides no data."""
    texts = [label_text(label, 22) for _, label in entries]
    ax.legend(
        [handle for handle, _ in entries],
        # matplotlib drops a label that starts with an underscore.
        [f" {text}" for text in texts],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=_legend_columns(texts),
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        borderpad=0,
        handlelength=1.2,
        handletextpad=0.3,
        columnspacing=1.0,
    )


def _legend_columns(texts: Sequence[str]) -> int:
    """The most that fit. matplotlib fills column by column, each as wide as its longest text."""
    widths = [len(text) + _HANDLE_CHARACTERS for text in texts]
    for columns in range(len(texts), 1, -1):
        if sum(part.max() for part in np.array_split(widths, columns)) <= _LEGEND_CHARACTERS:
            return columns
    return 1


def svg_source(draw: Callable[[Axes], object], height: float, width: float = 3.9) -> str:
    """Draw on new axes, whatever the user's matplotlib settings, and give the image's data URL."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
