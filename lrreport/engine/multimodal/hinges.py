"""The hinges (x − ψ)₊ for every ψ at once, after the other columns of a design have been projected out of them.

Between neighbouring values a < b of x, the hinge at a + t is h − t d, where h is the hinge at a and d is the step
[x > a]. Every product that least squares needs of h and d is a running sum over the rows in the order of x.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from lrreport.arrays import Array, pieces

_LONGEST_ARC = 0.2
_IN_SPAN = 1e-12  # what is left of a squared length after projection, below which it is rounding error


class _Products(NamedTuple):
    """h·h, h·d and d·d after projection, each (members, intervals), and the least squared length that counts."""

    hinge: Array
    both: Array
    step: Array
    floor: Array


class Hinges:
    def __init__(self, x: Array, basis: Array) -> None:
        self.x, self.basis = x, basis
        self.order = np.argsort(-x, kind="stable")
        falling = x[self.order]
        self.ends = np.flatnonzero(np.diff(falling))  # intervals run from the top down; these rows lie just above them
        self.knots, self.gaps = falling[self.ends + 1], -np.diff(falling)[self.ends]

    def _sums(self, values: Array) -> tuple[Array, Array]:
        """Σ values · h and Σ values · d for each interval."""
        step = values[..., self.order].cumsum(axis=-1)[..., self.ends]
        return (step * self.gaps).cumsum(axis=-1), step

    def _products(self, weights: Array) -> _Products:
        first, count = self._sums(weights)
        second = (self.gaps * (2 * first - self.gaps * count)).cumsum(axis=-1)
        weighted = weights[:, None] * self.basis
        values, vectors = np.linalg.eigh(weighted @ self.basis.T)
        counts = values > _IN_SPAN * values.max(axis=-1, keepdims=True, initial=0)
        hinge, step = self._sums((vectors.mT / np.sqrt(np.where(counts, values, np.inf))[..., None]) @ weighted)
        left = second - (hinge**2).sum(axis=1), first - (hinge * step).sum(axis=1), count - (step**2).sum(axis=1)
        return _Products(*left, _IN_SPAN * second)

    @cached_property
    def _unweighted(self) -> _Products:
        return self._products(np.ones((1, len(self.x))))

    @cached_property
    def _path(self) -> tuple[Array, Array]:
        hinge, both, step, floor = (part[0, ::-1] for part in self._unweighted)
        useful = np.flatnonzero(hinge > 100 * floor)
        if not useful.size:
            return np.zeros(0), np.zeros(0)
        kept = np.arange(useful[0], useful[-1])
        area, gaps = np.sqrt(np.maximum(hinge * step - both**2, 0)), self.gaps[::-1]
        angles = np.where(hinge > 100 * floor, np.arctan2(gaps * area, np.abs(hinge - gaps * both)), 0)[kept]
        parts = 1 + (angles // _LONGEST_ARC).astype(np.intp)
        interval, arcs = np.repeat(kept, parts), np.repeat(angles / parts, parts)
        turned = arcs * (np.arange(len(arcs)) - np.repeat(parts.cumsum() - parts, parts))
        across = area[interval] * np.cos(turned) + both[interval] * np.sin(turned)
        moved = np.divide(hinge[interval] * np.sin(turned), across, out=np.zeros_like(turned), where=turned > 0)
        places = self.knots[::-1][interval] + np.clip(moved, 0, gaps[interval])
        return np.r_[places, self.knots[::-1][useful[-1]]], np.r_[0, arcs.cumsum()]

    @property
    def places(self) -> Array:
        """Rising values of ψ: those of x, less the ends that add no column, and more where the hinge turns fast."""
        return self._path[0]

    @property
    def arc(self) -> Array:
        """The angle through which the projected hinge has turned at each of `places`."""
        return self._path[1]

    def spread(self, spacing: float) -> Array:
        """The positions in `places` of both ends, and of points about `spacing` apart along the arc."""
        return np.unique(np.r_[np.searchsorted(self.arc, np.arange(0, self.arc[-1], spacing)), len(self.arc) - 1])

    def best(self, residuals: Array, weights: Array) -> Array:
        """For each member, the ψ whose hinge most lowers the weighted sum of squares of least-squares `residuals`."""
        shared = self._products(np.broadcast_to(weights, (1, len(self.x)))) if len(weights) == 1 else None
        room = np.where(self.knots < self.places[-1], self.gaps, 0)
        outside = (self.knots < self.places[0]) | (self.knots > self.places[-1])
        points = np.empty(len(residuals))
        for piece in pieces(len(residuals), len(self.x) * (1 if shared else len(self.basis) + 1)):
            here = weights if shared else weights[piece]
            hinge, both, step, floor = shared or self._products(here)
            along, across = self._sums(here * residuals[piece])
            inner = np.fmin(np.fmax((hinge * across - both * along) / (both * across - step * along), 0), room)
            moves = np.array([np.zeros_like(inner), inner])
            lengths = hinge - moves * (2 * both - moves * step)
            gains = np.where((lengths > floor) & ~outside, (along - moves * across) ** 2 / lengths, -1)
            chosen, members = gains.max(axis=0).argmax(axis=1), np.arange(len(inner))
            points[piece] = self.knots[chosen] + moves[gains[:, members, chosen].argmax(axis=0), members, chosen]
        return np.clip(points, self.places[0], self.places[-1])

    def exceedance(self, statistic: float) -> float:
        """About the chance that G² against the straight line reaches `statistic`, when the line is true.

        This is Rice's bound on the crossings of a Gaussian process, with the arc as its length: it errs upwards.
        """
        return float(special.chdtrc(1, statistic) + self.arc[-1] / np.pi * np.exp(-statistic / 2))
