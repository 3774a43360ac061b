"""Search for a short ordered list of boxes that gives the rows their classes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulebox.audit.imitation.bins import Mask
from rulebox.audit.imitation.boxes import BinnedBox, BinnedRows, balanced
from rulebox.rules import Floats

# How many first conditions, classes of a new rule, and last answers are tried.
_STARTS = 3
_CLASSES_TRIED = 4
_DEFAULTS_TRIED = 2
# The list is grown this far past its size and pruned back, since early choices are greedy.
_OVERGROWTH = 1.5
_ROUNDS = 2


class Entry(NamedTuple):
    label: int
    box: BinnedBox
    inside: Mask


def decision_list(rows: BinnedRows, classes: NDArray[np.intp], most: int) -> "Listing":
    """The list with the fewest disagreements and at most ``most`` conditions, each at its price."""
    found = []
    for default in _commonest(classes, _DEFAULTS_TRIED):
        listing = Listing(rows, classes, (), default)
        for _ in range(_ROUNDS):
            listing = listing.grown(round(most * _OVERGROWTH)).pruned(most)
            found.append(listing)
    return min(found, key=lambda listing: listing.cost)


def promising_columns(
    parts: Iterable[BinnedRows], classes: NDArray[np.intp], most: int
) -> list[int]:
    """The positions, over all ``parts``, of the columns that best set some class apart."""
    sides = [balanced(np.where(classes == at, 1.0, -1.0)) for at in _commonest(classes, most)]
    worth = np.hstack(
        [[part.worth(gains) - gains.sum().clip(0) for gains in sides] for part in parts]
    )
    # Each class has its pick in turn.
    picks = np.argsort(-worth, axis=1, kind="stable").T.ravel().tolist()
    return sorted(list(dict.fromkeys(picks))[:most])


def _commonest(classes: NDArray[np.intp], count: int) -> list[int]:
    sizes = np.bincount(classes)
    return [at for at in np.argsort(-sizes, kind="stable")[:count].tolist() if sizes[at]]


class Listing:
    """A row takes the class of the first entry that holds it, or else the ``default``."""

    def __init__(
        self, rows: BinnedRows, classes: NDArray[np.intp], entries: tuple[Entry, ...], default: int
    ) -> None:
        self.rows, self.classes, self.entries, self.default = rows, classes, entries, default
        self.size = sum(len(entry.box) for entry in entries)
        self.wrong = ~self._right_after(0)
        self.cost = int(self.wrong.sum()) + rows.price * self.size

    def _right_after(self, start: int) -> Mask:
        """Whether the entries from ``start`` on give each row its class."""
        right = self.classes == self.default
        for entry in reversed(self.entries[start:]):
            right = (right & ~entry.inside) | (entry.inside & (self.classes == entry.label))
        return np.asarray(right)

    def _gains(self, label: int, start: int, stop: int) -> Floats:
        """For each row, 1 or -1 if a box in place of ``entries[start:stop]`` mends or spoils it."""
        gains = (self.classes == label).astype(np.float64) - self._right_after(stop)
        for entry in self.entries[:start]:
            gains *= ~entry.inside
        return np.asarray(gains)

    def _with(
        self, start: int, stop: int, label: int = 0, box: BinnedBox | None = None
    ) -> "Listing":
        new = [Entry(label, box, self.rows.inside(box))] if box else []
        entries = (*self.entries[:start], *new, *self.entries[stop:])
        return Listing(self.rows, self.classes, entries, self.default)

    def _additions(self) -> Iterator["Listing"]:
        for label in _commonest(self.classes[self.wrong], _CLASSES_TRIED):
            has_rival = any(entry.label != label for entry in self.entries)
            for at in (len(self.entries), 0)[: 1 + has_rival]:
                if ((gains := self._gains(label, at, at)) > 0).sum() > self.rows.price:
                    for box in self.rows.grown(gains, _STARTS):
                        yield self._with(at, at, label, box)

    def _removals(self) -> Iterator["Listing"]:
        for at, (label, box, _) in enumerate(self.entries):
            yield self._with(at, at + 1)
            gains = self._gains(label, at, at + 1)
            for dropped in box if len(box) > 1 else ():
                rest = {column: bins for column, bins in box.items() if column != dropped}
                yield self._with(at, at + 1, label, self.rows.refitted(rest, gains, may_grow=False))

    def _refitted(self, most: int) -> "Listing":
        best = self
        for at in reversed(range(len(self.entries))):
            label, box, _ = best.entries[at]
            gains = best._gains(label, at, at + 1)
            box = self.rows.refitted(box, gains, may_grow=best.size < most)
            changed = best._with(at, at + 1), best._with(at, at + 1, label, box), best
            best = min(changed, key=lambda listing: listing.cost)
        return best

    def grown(self, most: int) -> "Listing":
        best = self
        while best.size < most:
            found = min(best._additions(), key=lambda listing: listing.cost, default=best)
            if (found := found._refitted(most)).cost >= best.cost:
                break
            best = found
        return best

    def pruned(self, most: int) -> "Listing":
        best = self
        while best.size > most:
            best = min(best._removals(), key=best._loss_for_each_condition)._refitted(0)
        return best._refitted(most)

    def _loss_for_each_condition(self, smaller: "Listing") -> float:
        return (smaller.cost - self.cost) / (self.size - smaller.size)
