"""Quadrature with as many points as each fit turns out to need."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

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
_HOPELESS = 0.03  # an exact fit has failed if the last two rules differ by this much, as a vast variance makes them


class Refined(Quadrature):
    """Takes the fewest of `_POINTS` whose log-likelihood the next number confirms: within 1e-5 for an exact fit, and
    within 0.003 for a rough one.
    """

    def __init__(self, family: Family, predictors: Sequence[Predictor], factor: Factor) -> None:
        super().__init__(family, predictors, factor, _POINTS[1])

    @cached_property
    def _rules(self) -> dict[int, Quadrature]:
        return {points: Quadrature(self.family, self.predictors, self.factor, points) for points in _POINTS}

    def needed(self, theta: Array, sample: Sample, tolerance: float = EXACT) -> tuple[Array, Array]:
        """The number of points for each member at its θ, and about what error that leaves."""
        theta, start = self.recalled(theta, sample)
        needed, errors = np.full(len(theta), _POINTS[-1]), np.full(len(theta), np.inf)
        allowed, family = min(np.sqrt(tolerance), 0.003), self.family.held()
        with np.errstate(all="ignore"):
            for piece in pieces(len(theta), self.width):
                inner, copies = split_weights(sample.take(piece), self.clusters)
                mode, times = self.mode(theta[piece], inner, start[piece]), 1 if copies is None else copies
                values = (self.nodes(mode, inner, points, family).value * times for points in _POINTS)
                for points, (value, better) in zip(_POINTS, pairwise(values), strict=False):
                    # Errors of both signs may cancel by chance in the total, but hardly in the sum of squares too.
                    gap = np.maximum(np.abs((better - value).sum(axis=1)), np.linalg.norm(better - value, axis=1))
                    open_ = errors[piece] > allowed
                    errors[piece][open_], needed[piece][open_ & ~(gap > allowed)] = gap[open_], points
                    if not (errors[piece] > allowed).any():
                        break
        return needed, errors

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
                needed[chosen], errors = self.needed(found.theta, sample.take(members[chosen]), tolerance)
                fits.theta[chosen], fits.loglik[chosen] = found.theta, found.loglik
                fits.converged[chosen] = found.converged
        if tolerance <= EXACT and chosen.size:
            fits.converged[chosen] &= errors < _HOPELESS
        return fits

    def _rule(self, theta: Array, sample: Sample) -> Quadrature:
        return self._rules[int(self.needed(theta, sample)[0].max())]

    def local(self, theta: Array, sample: Sample) -> Local:
        return self._rule(theta, sample).local(theta, sample)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return self._rule(theta, sample).log_densities(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        return self._rule(theta[None], sample).scores(theta, sample)
