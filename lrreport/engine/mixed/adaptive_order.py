"""Quadrature with as many points as each fit turns out to need."""

from copy import copy
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.mixed.dependent import split_weights
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.quadrature import Quadrature
from lrreport.engine.model import Options, Sample
from lrreport.engine.newton import EXACT, Derivatives, Fits
from lrreport.engine.regression import Regression

_POINTS = (1, 5, 9, 15, 25, 41, 65, 100)
_FIRST_TOLERANCE = 1e-4  # of a fit by Laplace, which may only be the way to a start
_HOPELESS = 0.03  # an exact fit has failed if the last two rules differ by this much, as a vast variance makes them


class AdaptiveOrder(Quadrature):
    """Takes the fewest of `_POINTS` whose log-likelihood the next number confirms.

    They must agree within 0.003, and for an exact fit to few rows, where it costs little, within 1e-5.
    """

    shares_first_step = True  # and the choice of a rule

    def __init__(self, fixed: Regression, factor: Factor) -> None:
        super().__init__(fixed, factor, _POINTS[1])

    @property
    def cost(self) -> float:
        return 2.5 * super().cost

    @cached_property
    def _rules(self) -> dict[int, Quadrature]:
        return {points: Quadrature(self.fixed, self.factor, points) for points in _POINTS}

    @cached_property
    def _held(self) -> Quadrature:
        """For comparing rules: it leaves out the terms that the effect does not change."""
        held = copy(self._rules[1])
        held.family = self.given_the_rest
        return held

    def needed(self, theta: Array, sample: Sample, tolerance: float = EXACT, least: int = 1) -> tuple[Array, Array]:
        """The number of points for each member at its θ, and about what error that leaves."""
        (theta, start), plain = self.recalled(theta, sample), self._held
        needed, errors = np.full(len(theta), least), np.zeros(len(theta))
        first, *further = _POINTS[min(_POINTS.index(least), len(_POINTS) - 2) :]
        allowed = min(max(np.sqrt(tolerance), 5e-8 * self.observations), 0.003)
        with np.errstate(all="ignore"):
            for piece in pieces(len(theta), self.width):
                members = np.arange(piece.start, piece.stop)
                (inner, copies) = split_weights(sample.take(piece), self)
                mode = plain.mode(theta[piece], inner, start[piece])[0]
                value = plain.nodes(mode, inner, first).value
                times = np.broadcast_to(1 if copies is None else copies, value.shape)
                for points in further:
                    better = plain.nodes(mode, inner, points).value
                    # Errors of both signs may cancel by chance in the total, but hardly in the sum of squares too.
                    change = times * (better - value)
                    errors[members] = np.maximum(np.abs(change.sum(axis=1)), np.linalg.norm(change, axis=1))
                    if not (kept := np.flatnonzero(errors[members] > allowed)).size:
                        break
                    members, inner, value, times = members[kept], inner.take(kept), better[kept], times[kept]
                    needed[members], mode = points, mode.take(kept)
        return needed, errors

    def optimise(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        """Maximise with a first rule, and then on with more points for as long as more are needed.

        Members that share a start take the rule that the first needs there, and a refit that stays near it keeps that
        rule. Others begin roughly, by Laplace.
        """
        tolerance = options.tolerance
        first = int(self.needed(start, sample.take(members[:1]), tolerance)[0][0]) if len(start) == 1 else 1
        reached = max(tolerance, _FIRST_TOLERANCE) if first == 1 else tolerance
        fits = self._rules[first].optimise(sample, members, start, options._replace(tolerance=reached))
        # The Laplace approximation can run away where the integral does not, as with pairs of binary responses.
        strayed = (~fits.converged | (np.abs(fits.theta[:, -1]) > 5)) & (first == 1)
        fits.theta[strayed] = np.broadcast_to(start, fits.theta.shape)[strayed]
        needed, errors = np.full(len(members), first), np.zeros(len(members))
        near = np.abs(fits.theta - start).max(axis=1) < 0.1 * np.minimum(np.abs(start[:, -1]), 1)
        if (moved := np.flatnonzero(~(near & (first > 1) & (tolerance > EXACT)))).size:
            needed[moved], errors[moved] = self.needed(fits.theta[moved], sample.take(members[moved]), tolerance, first)
        needed[strayed] = np.maximum(needed[strayed], _POINTS[1])
        for points, rule in self._rules.items():
            if (chosen := np.flatnonzero(needed == points)).size and (points > first or tolerance < reached):
                found = rule.optimise(sample, members[chosen], fits.theta[chosen], options)
                fits.theta[chosen], fits.loglik[chosen] = found.theta, found.loglik
                fits.converged[chosen] = found.converged
                needed[chosen], errors[chosen] = self.needed(
                    found.theta, sample.take(members[chosen]), tolerance, points
                )
        return Fits(fits.theta, fits.loglik, fits.converged & ((errors < _HOPELESS) | (tolerance > EXACT)))

    def _rule(self, theta: Array, sample: Sample) -> Quadrature:
        return self._rules[int(self.needed(theta, sample)[0].max())]

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        return self._rule(theta, sample).derivatives(theta, sample)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return self._rule(theta, sample).log_densities(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        return self._rule(theta[None], sample).scores(theta, sample)
