"""Scaled spheres as plain arrays, before they have radii."""

from dataclasses import dataclass

import numpy as np

from rulebox.learn.arrays import Floats, Positions


@dataclass(frozen=True)
class Spheres:
    """A centre, weights and a class code for each sphere, one sphere to a row.

    A weight here multiplies a squared difference, so it is the square of a rule's weight.
    """

    centres: Floats
    weights: Floats
    classes: Positions

    def squared_distances(self, rows: Floats) -> Floats:
        """Rows by spheres, by matrix products: quick, but only for rows scaled to about 1."""
        pulled = self.weights * self.centres
        constants = (pulled * self.centres).sum(axis=1)
        if (absent := np.isnan(rows)).any():
            rows, constants = np.where(absent, 0.0, rows), ~absent @ (pulled * self.centres).T
        expanded = rows**2 @ self.weights.T - 2 * rows @ pulled.T + constants
        return np.asarray(np.maximum(expanded, 0.0))

    def nearest_own(self, rows: Floats, codes: Positions) -> tuple[Positions, Floats]:
        """For each scaled row, the nearest sphere of its own class and its squared distance."""
        nearest, distances = np.empty(len(rows), dtype=np.intp), np.empty(len(rows))
        for code in np.unique(codes):
            own, members = np.flatnonzero(self.classes == code), codes == code
            theirs = Spheres(self.centres[own], self.weights[own], self.classes[own])
            to_own = theirs.squared_distances(rows[members])
            nearest[members], distances[members] = own[to_own.argmin(axis=1)], to_own.min(axis=1)
        return nearest, distances
