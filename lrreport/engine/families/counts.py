"""Counts: Poisson, and negative binomial with variance μ + αμ²."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from lrreport.arrays import Array, snapped
from lrreport.engine.family import LEAST_LOG_DISPERSION, Dispersed, Eta, Linked, Terms
from lrreport.engine.special import log1p, log_factorial, stirling


@dataclass(frozen=True, eq=False)
class Count(Linked):
    scale = "log"
    discrete = True

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        return self.link.apply(y + 0.25 * np.minimum(y.mean(axis=-1, keepdims=True) + 0.01, 2))

    def constant(self, y: Array, eta: Eta) -> Array:
        return -log_factorial(y)

    def recession_signs(self, y: Array) -> dict[int, Array]:
        return {0: -1.0 * (y == 0)} if self.link.name == "log" else {}

    def barrier_response(self, y: Array, amount: float) -> Array | None:
        return None if self.link.name == "log" else y + amount


@dataclass(frozen=True, eq=False)
class Poisson(Count):
    def natural_terms(self, y: Array, natural: Array, eta: Eta) -> Terms:
        mean = np.exp(natural)
        return Terms(y * natural - mean, [y - mean], {(0, 0): mean})

    def natural_information(self, natural: Array, eta: Eta) -> Array:
        return np.exp(natural)

    def with_weight_slopes(self, y: Array, eta: Eta) -> tuple[Terms, Array, Array] | None:
        if self.link.name != self.scale:
            return None
        terms = self.terms(y, eta)
        return terms, terms.neg_hessian[0, 0], terms.neg_hessian[0, 0]

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        return _poisson_draws(self.link.inverse(eta[0]), rng, shape)

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        mean = self.link.inverse(eta[0])
        return np.where(y > 0, special.gammaincc(np.maximum(y, 1), mean), 0.0), special.gammaincc(y + 1, mean)

    def moments(self, eta: Eta) -> tuple[Array, Array]:
        mean = self.link.inverse(eta[0])
        return mean, mean

    def deviance(self, y: Array, eta: Eta) -> Array:
        return 2 * special.kl_div(y, self.link.inverse(eta[0]))


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Count, Dispersed):
    """The second predictor is log α, where α is the reciprocal of R's `theta`. The Poisson is its limit at −∞.

    The log density is y log μ − (y + 1/α) log(1 + αμ) + D − log y!, with D = log Γ(y + 1/α) − log Γ(1/α) + y log α.
    """

    def natural_terms(self, y: Array, natural: Array, eta: Eta) -> Terms:
        alpha = np.exp(eta[1])
        size, mean = 1 / alpha, np.exp(natural)
        excess = alpha * mean
        log_spread, shrink = log1p(excess), 1 / (1 + excess)
        share, total = excess * shrink, y + size
        pull = total * share
        value, score, neg_hessian = y * natural - total * log_spread, y - pull, pull * shrink
        if self.known:
            return Terms(value, [score], {(0, 0): neg_hessian})
        gammas, first, second = gamma_ratio(y, size)
        spread = size * log_spread
        both = {(0, 0): neg_hessian, (0, 1): score * share, (1, 1): spread - 2 * size * share + neg_hessian - second}
        return Terms(value + gammas, [score, spread - pull + first], both)

    def natural_information(self, natural: Array, eta: Eta) -> Array:
        mean = np.exp(natural)
        return mean / (1 + np.exp(eta[1]) * mean)

    def constant(self, y: Array, eta: Eta) -> Array:
        return (gamma_ratio(y, np.exp(-eta[1]), derivatives=False)[0] if self.known else 0) - log_factorial(y)

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        if index == 0:
            return super().guess(y, eta, index)
        mean = self.link.inverse(eta[0])
        mean = mean * (y.sum(axis=-1, keepdims=True) + 0.1) / mean.sum(axis=-1, keepdims=True)
        alpha = ((y - mean) ** 2 / mean - 1).sum(axis=-1, keepdims=True) / mean.sum(axis=-1, keepdims=True)
        return np.log(np.clip(alpha, 0.01, 10))

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        alpha = np.exp(eta[1])
        return _poisson_draws(self.link.inverse(eta[0]) * alpha * rng.standard_gamma(1 / alpha, shape), rng, shape)

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        alpha = np.maximum(np.exp(eta[1]), 1e-10)
        excess = alpha * self.link.inverse(eta[0])
        below, up_to = (special.betaincc(k, 1 / alpha, excess / (1 + excess)) for k in (np.maximum(y, 1), y + 1))
        return np.where(y > 0, below, 0.0), up_to

    def moments(self, eta: Eta) -> tuple[Array, Array]:
        mean = self.link.inverse(eta[0])
        return mean, mean + np.exp(eta[1]) * mean**2

    def deviance(self, y: Array, eta: Eta) -> Array:
        mean, size = self.link.inverse(eta[0]), np.exp(-eta[1])
        return 2 * (special.rel_entr(y, mean) - (y + size) * np.log1p((y - mean) / (mean + size)))

    def floors(self) -> dict[int, float]:
        return {} if self.known else {1: LEAST_LOG_DISPERSION}


def gamma_ratio(y: Array, size: Array, derivatives: bool = True) -> list[Array]:
    """log Γ(y + size) − log Γ(size) − y log size, and its first two derivatives in −log size.

    Where the rows share a size and are many more than the counts that they can take, those are tabulated.
    """
    few = size.shape[-1] == 1 and 2 * size.size * (width := y.max(initial=0) + 1) < np.broadcast(y, size).size
    if few and ((counts := y.astype(np.intp)) == y).all():
        places = counts + int(width) * np.arange(size.size).reshape(size.shape)
        return [table.take(places) for table in gamma_ratio(np.arange(width), size, derivatives)]
    total, log_growth = y + size, log1p(y / size)
    value, *slopes = map(np.subtract, stirling(total, derivatives), stirling(size, derivatives))
    value += (total - 0.5) * log_growth - y
    if not derivatives:
        return [value]
    share, falling = y / total, size * (log_growth + slopes[0])
    return [value, y - falling - 0.5 * share, falling - share * (size + 0.5 - 0.5 * share) + size**2 * slopes[1]]


def _poisson_draws(mean: Array, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    return rng.poisson(snapped(np.minimum(mean, 1e15)), shape).astype(float)
