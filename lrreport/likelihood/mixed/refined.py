"""Quadrature with as many points as each fit turns out to need."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.likelihood.family import Family
from lrreport.likelihood.mixed.dependent import split_weights
from lrreport.likelihood.mixed.factor import Factor
from lrreport.likelihood.mixed.quadrature import Quadrature
from lrreport.likelihood.model import Sample
from lrreport.likelihood.newton import EXACT, Fits, Local, Objective
from lrreport.likelihood.predictor import Predictor

_POINTS = (1, 5, 9, 15, 25, 41, 65, 100)


class Refined(Quadrature):
    """Takes the fewest of `_POINTS` whose log-likelihood the next number confirms: within 1e-5 for an exact fit, and
    within 0.003 for a rough one.
    """

    def __init__(self, family: Family, predictors: Sequence[Predictor], factor: Factor) -> None:
        super().__init__(family, predictors, factor, _POINTS[1])

    @cached_property
    def _rules(self) -> dict[int, Quadrature]:
        return {points: Quadrature(self.family, self.predictors, self.factor, points) for points in _POINTS}

    def needed(self, theta: Array, sample: Sample, tolerance: float = EXACT) -> Array:
        """The number of points for each member at its θ."""
        theta, start = self.recalled(theta, sample)
        needed, error = np.full(len(theta), _POINTS[-1]), min(np.sqrt(tolerance), 0.003)
        with np.errstate(all="ignore"):
            for piece in pieces(len(theta), self.width):
                inner, copies = split_weights(sample.take(piece), self.clusters)
                mode, settled, last = self.mode(theta[piece], inner, start[piece]), needed[piece], None
                for fewer, points in zip((0, *_POINTS), _POINTS, strict=False):
                    value = self.nodes(mode, inner, points, self.family.held()).value * (
                        1 if copies is None else copies
                    )
                    if last is not None:
                        # Errors of both signs may cancel by chance in the total, but hardly in the sum of squares too.
                        gap = np.maximum(np.abs((value - last).sum(axis=1)), np.linalg.norm(value - last, axis=1))
                        settled[~(gap > error) & (settled > fewer)] = fewer
                        if (settled < points).all():
                            break
                    last = value
        return needed

    def climb(
        self,
        sample: Sample,
        members: Array,
        start: Array,
        tolerance: float,
        within: Array | None = None,
        penalty: Objective | None = None,
    ) -> Fits:
        """Climb with the Laplace approximation, then again with more points for as long as more are needed."""
        count = len(members)
        fits = Fits(np.array(np.broadcast_to(start, (count, self.size))), np.empty(count), np.empty(count, dtype=bool))
        needed = np.ones(count, dtype=int)
        for points, rule in self._rules.items():
            if (chosen := np.flatnonzero(needed == points)).size:
                # The Laplace approximation can run away where the integral does not, as with pairs of binary responses.
                strayed = ~fits.converged[chosen, None] | (np.abs(fits.theta[chosen, -1:]) > 5)
                origin = start if len(start) == 1 else start[chosen]
                begin = origin if points == 1 else self.inside(np.where(strayed, origin, fits.theta[chosen]))
                found = rule.climb(sample, members[chosen], begin, tolerance, within, penalty)
                fits.theta[chosen], fits.loglik[chosen], fits.converged[chosen] = (
                    found.theta,
                    found.loglik,
                    found.converged,
                )
                needed[chosen] = self.needed(found.theta, sample.take(members[chosen]), tolerance)
        return fits

    def _rule(self, theta: Array, sample: Sample) -> Quadrature:
        return self._rules[int(self.needed(theta, sample).max())]

    def local(self, theta: Array, sample: Sample) -> Local:
        return self._rule(theta, sample).local(theta, sample)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return self._rule(theta, sample).log_densities(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        return self._rule(theta[None], sample).scores(theta, sample)
