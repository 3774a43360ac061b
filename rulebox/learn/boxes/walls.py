"""Where the values of a column plainly end, so that no bound admits an impossible one."""

import numpy as np

from rulebox.learn.arrays import Floats, Mask
from rulebox.learn.calibration import rows_needed

# Whole numbers end at their last value if it occurs this often, and if the fall in counts before
# it would have put this many rows on the next.
_LEAST_PILE = 5
_LEAST_EXPECTED = 3
# Constants are walls unless this share of the allowed misses are rows that alone break one.
_MOST_LONE_SHARE = 0.25


def walls(sides: Floats, whole: Mask, coverage: float) -> Floats:
    """The wall of each side, or infinity.

    A column with no negative value ends at zero, a flag at its two values, a scale such as 1 to 5
    at ends that are often used, and a whole constant at itself.
    """
    found = np.full(sides.shape[1], np.inf)
    if len(sides) < rows_needed(coverage):
        return found
    last = sides.max(axis=0)
    present = np.isfinite(sides).sum(axis=0)
    on_last = (sides == last).sum(axis=0)
    before = (sides == last - 1).sum(axis=0)
    is_whole = np.tile(whole, 2) & (present > 0)
    # In a table of many near-constants, as of pixels, new rows will break the constants too.
    departs = (on_last == 1) & is_whole & (np.roll(on_last, len(whole)) == present - 1)
    lone = ((sides == last) & departs).any(axis=1)
    constant = on_last == present
    ends = (on_last >= _LEAST_PILE) & (on_last**2 >= _LEAST_EXPECTED * np.maximum(before, 1))
    ends &= ~constant | (lone.mean() <= _MOST_LONE_SHARE * (1 - coverage))
    ends |= ~constant & (on_last + before == present)
    lows = found[: len(whole)]
    lows[last[: len(whole)] <= 0] = 0.0
    return np.where(is_whole & ends, last, found)
