"""Successes whose chance varies between rows by a beta distribution (Williams, 1975)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.families.binomial import Binomial
from lrreport.engine.families.counts import gamma_ratio
from lrreport.engine.family import LEAST_LOG_DISPERSION, Dispersed, Eta, Terms
from lrreport.engine.links import logit_logs, off_the_ends


@dataclass(frozen=True, eq=False)
class BetaBinomial(Dispersed):
    """The shapes are a = μ/φ and b = (1 − μ)/φ, and the second predictor is log φ. The binomial is its limit at −∞.

    The log density is the binomial's plus D(y, a) + D(n − y, b) − D(n, a + b), where
    D(k, s) = log Γ(k + s) − log Γ(s) − k log s.
    """

    trials: Array | None = None

    scale = "logit"
    discrete = True

    @cached_property
    def binomial(self) -> Binomial:
        return Binomial(self.link, self.trials)

    @property
    def _size(self) -> Array:
        return np.ones(1) if self.trials is None else self.trials

    def natural_terms(self, y: Array, natural: Array, eta: Eta) -> Terms:
        log_mean, log_rest, log_both = logit_logs(natural)
        mean, rest, both, size = np.exp(log_mean), np.exp(log_rest), np.exp(log_both), self._size
        value_a, slope_a, bend_a = gamma_ratio(y, _shape(log_mean - eta[1]))
        value_b, slope_b, bend_b = gamma_ratio(size - y, _shape(log_rest - eta[1]))
        value_n, slope_n, bend_n = gamma_ratio(size + np.zeros((1, 1)), _shape(-eta[1]))
        neg_hessian = {
            (0, 0): both * (size - slope_a - slope_b) - rest * rest * bend_a - mean * mean * bend_b,
            (0, 1): rest * bend_a - mean * bend_b,
            (1, 1): bend_n - bend_a - bend_b,
        }
        value = y * log_mean + (size - y) * log_rest + value_a + value_b - value_n
        score = rest * (y - slope_a) - mean * (size - y - slope_b)
        return Terms(value, [score, slope_a + slope_b - slope_n], neg_hessian)

    def constant(self, y: Array, eta: Eta) -> Array:
        return self.binomial.constant(y, eta)

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        return np.full((1, 1), np.log(0.1)) if index else self.binomial.guess(y, eta, index)

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        mean = off_the_ends(self.link.inverse(eta[0]))
        chance = rng.beta(_shape(np.log(mean) - eta[1]), _shape(np.log1p(-mean) - eta[1]), shape)
        return rng.binomial(np.rint(self._size).astype(np.int64), chance).astype(float)

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        """By adding up the probabilities of 0 to y."""
        y, size, *eta = np.broadcast_arrays(y, self._size, *eta)
        below, up_to = np.zeros(y.shape), np.zeros(y.shape)
        for count in range(int(y.max()) + 1):
            rows = y >= count
            below[rows] = up_to[rows]
            some = BetaBinomial(self.link, trials=size[rows])
            up_to[rows] += np.exp(some.log_density(np.full((1, 1), float(count)), [part[rows] for part in eta]))[0]
        return below, np.minimum(up_to, 1)

    def moments(self, eta: Eta) -> tuple[Array, Array]:
        mean, variance = self.binomial.moments(eta)
        return mean, variance * (1 + (self._size - 1) * special.expit(eta[1]))

    def recession_signs(self, y: Array) -> dict[int, Array]:
        return self.binomial.recession_signs(y)

    def floors(self) -> dict[int, float]:
        return {} if self.known else {1: LEAST_LOG_DISPERSION}


def _shape(logarithm: Array) -> Array:
    """Within the range where its square and its reciprocal's are finite."""
    return np.exp(np.clip(logarithm, -150, 150))
