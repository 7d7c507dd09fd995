"""Shares strictly between zero and one."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.family import Dispersed, Eta, Terms
from lrreport.engine.links import logit_logs, off_the_ends
from lrreport.engine.special import stirling


@dataclass(frozen=True, eq=False)
class Beta(Dispersed):
    """The shapes are a = μ/φ and b = (1 − μ)/φ, so the variance is μ(1 − μ) φ/(1 + φ) and the precision is 1/φ.

    With Stirling's remainder S, the log density is a log(y/μ) + b log((1 − y)/(1 − μ)) + ½ log(μ(1 − μ)/2πφ)
    + S(a + b) − S(a) − S(b) − log y(1 − y), in which nothing large cancels however small φ is.
    """

    scale = "logit"

    def natural_terms(self, y: Array, natural: Array, eta: Eta) -> Terms:
        log_mean, log_rest, log_both = logit_logs(natural)
        precision, mean, rest = np.exp(-eta[1]), np.exp(log_mean), np.exp(log_rest)
        value_a, slope_a, bend_a = _one_side(precision * mean, np.log(y) - log_mean)
        value_b, slope_b, bend_b = _one_side(precision * rest, np.log1p(-y) - log_rest)
        value_sum, slope_sum, bend_sum = _one_side(precision, np.zeros(1))
        score = rest * slope_a - mean * slope_b
        neg_hessian = {(0, 0): rest * rest * bend_a + mean * mean * bend_b - score * (rest - mean)}
        value = value_a + value_b - value_sum + 0.5 * (log_both - eta[1])
        if self.known:
            return Terms(value, [score], neg_hessian)
        spread = slope_sum - slope_a - slope_b
        neg_hessian[0, 1] = score - rest * bend_a + mean * bend_b
        neg_hessian[1, 1] = bend_a + bend_b - bend_sum + spread
        return Terms(value, [score, spread], neg_hessian)

    def constant(self, y: Array, eta: Eta) -> Array:
        return -np.log(y * (1 - y)) - 0.5 * np.log(2 * np.pi)

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        if index == 0:
            return self.link.apply(y)
        mean = self.link.inverse(eta[0])
        share = ((y - mean) ** 2).mean(axis=-1, keepdims=True) / (mean * (1 - mean)).mean(axis=-1, keepdims=True)
        return special.logit(np.clip(share, 1e-12, 0.8))

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        # With a shape far below one, a draw can round to an end of the range, where the density is infinite.
        return off_the_ends(rng.beta(*self._shapes(eta), shape))

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        below = special.betainc(*self._shapes(eta), y)
        return below, below

    def moments(self, eta: Eta) -> tuple[Array, Array]:
        mean = self.link.inverse(eta[0])
        return mean, mean * (1 - mean) * special.expit(eta[1])

    def _shapes(self, eta: Eta) -> tuple[Array, Array]:
        mean, precision = off_the_ends(self.link.inverse(eta[0])), np.exp(-eta[1])
        return precision * mean, precision * (1 - mean)


def _one_side(shape: Array, log_ratio: Array) -> tuple[Array, Array, Array]:
    """For a shape a: a · log_ratio − S(a), a (log_ratio + log a − ψ(a)) and a² ψ′(a), where ψ is the digamma."""
    value, first, second = stirling(shape)
    return shape * log_ratio - value, shape * (log_ratio - first) + 0.5, shape * (1 + shape * second) + 0.5
