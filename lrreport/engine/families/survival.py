"""Censored responses of the form y = η + σ·Z, where y is a log time (an accelerated failure time model) or a value.

A response is (members, rows, 2): the bounds between which y lies, which are equal where it is exact.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.family import Eta, Family, Terms
from lrreport.engine.links import Link, link_named
from lrreport.engine.survival.censoring import Observed


class Standard(NamedTuple):
    """A row's log probability g, and its derivatives as the standardised bounds z are all shifted or all stretched."""

    value: Array
    shift: Array  # g′
    stretch: Array  # z g′
    shift_shift: Array  # −g″
    shift_stretch: Array  # −z g″ − g′
    stretch_stretch: Array  # −z² g″ − z g′


@dataclass(frozen=True, eq=False)
class Censored(Family):
    """The second predictor is log σ for times, and log σ² for values, as in the Gaussian family."""

    observed: Observed
    known: bool = False

    distribution: ClassVar[Link]  # its inverse is the distribution function of Z

    @abstractmethod
    def standard_terms(self, z: Array, exact: Array | float) -> tuple[Array, Array, Array]:
        """g, g′ and −g″, where g is the log density of Z if `exact` is 1 and its log survival if that is 0."""

    @abstractmethod
    def inverse_hazard(self, hazard: Array) -> Array:
        """The z at which the cumulative hazard of Z has this value."""

    @abstractmethod
    def log_moment(self, sigma: Array) -> tuple[Array, Array]:
        """log E exp(σZ), and its slope in σ."""

    @property
    def _power(self) -> float:
        return 1.0 if self.observed.logged else 0.5

    def sigma(self, eta: Eta) -> Array:
        return np.exp(self._power * eta[1])

    def held(self) -> Self:
        return replace(self, known=True)

    def terms(self, y: Array, eta: Eta) -> Terms:
        lower, upper, rate, power = y[..., 0], y[..., 1], 1 / self.sigma(eta), self._power
        exact = (lower == upper).astype(float)
        z = (lower - eta[0]) * rate
        parts = self._at(z, exact) if self.observed.only_right else self._within(z, (upper - eta[0]) * rate, exact)
        if self.observed.late:
            late = np.isfinite(self.observed.entry)
            entered = self._at((np.where(late, self.observed.entry, lower) - eta[0]) * rate, 0.0)
            parts = Standard(*(part - late * given for part, given in zip(parts, entered, strict=True)))
        value, score = parts.value - exact * (power * eta[1]), [parts.shift * -rate]
        neg_hessian = {(0, 0): parts.shift_shift * rate**2}
        if not self.known:
            score.append((parts.stretch + exact) * -power)
            neg_hessian |= {(0, 1): parts.shift_stretch * (power * rate), (1, 1): parts.stretch_stretch * power**2}
        return Terms(value, score, neg_hessian)

    def _at(self, z: Array, exact: Array | float) -> Standard:
        value, slope, bend = self.standard_terms(z, exact)
        mixed = z * bend - slope
        return Standard(value, slope, z * slope, bend, mixed, z * mixed)

    def _within(self, lower: Array, upper: Array, exact: Array) -> Standard:
        lower, upper, exact = np.broadcast_arrays(lower, upper, exact)
        between = (exact == 0) & (np.isfinite(upper) | np.isinf(lower))
        parts = Standard(*np.empty((len(Standard._fields), *lower.shape)))
        pointed, spanned = self._at(lower[~between], exact[~between]), self._between(lower[between], upper[between])
        for whole, at_point, over_span in zip(parts, pointed, spanned, strict=True):
            whole[~between], whole[between] = at_point, over_span
        return parts

    def _between(self, lower: Array, upper: Array) -> Standard:
        """log(F(upper) − F(lower)), from whichever tail keeps the difference accurate."""
        assert self.distribution.logs is not None
        ends = np.stack([lower, upper])
        log_p, log_q, log_density = self.distribution.logs(ends)
        larger, smaller = np.where(lower < 0, log_p[::-1], log_q)
        value = larger + np.log(-np.expm1(smaller - larger))
        closed = np.isfinite(ends)
        z = np.where(closed, ends, 0)
        slopes = np.exp(log_density - value) * closed
        bends = slopes * self.distribution.bend(z)
        shift, stretch, plain, once, twice = (
            part[1] - part[0] for part in (slopes, z * slopes, bends, z * bends, z * z * bends)
        )
        return Standard(
            value, shift, stretch, shift**2 - plain, shift * (stretch - 1) - once, stretch * (stretch - 1) - twice
        )

    def constant(self, y: Array, eta: Eta) -> Array:
        """The Jacobian that makes the density that of the time, not of its log."""
        return np.where(y[..., 0] == y[..., 1], -y[..., 0], 0.0) if self.observed.logged else np.zeros((1, 1))

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        closed = np.isfinite(y)
        middle = np.where(closed, y, 0).sum(axis=-1) / np.maximum(closed.sum(axis=-1), 1)
        if index == 0:
            return middle
        # A start that is too narrow puts some rows so far into a tail that the first steps mean nothing.
        spread = (middle - middle.mean(axis=-1, keepdims=True)).std(axis=-1, keepdims=True)
        return np.log(np.where(spread > 1e-9, spread, 1)) / self._power

    def hazard_to(self, y: Array | float, eta: Eta) -> Array:
        """The cumulative hazard up to y, which may be infinite."""
        assert self.distribution.logs is not None
        with np.errstate(all="ignore"):
            return -self.distribution.logs((y - eta[0]) / self.sigma(eta))[1]

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        hazard = rng.standard_exponential(shape)
        if self.observed.late:
            hazard += self.hazard_to(self.observed.entry, eta)
        return self.observed.watch(eta[0] + self.sigma(eta) * self.inverse_hazard(hazard), rng)

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        entered = self.hazard_to(self.observed.entry, eta)
        below, up_to = (-np.expm1(entered - self.hazard_to(end, eta)) for end in self.observed.unrounded(y))
        return below, up_to

    def recession_signs(self, y: Array) -> dict[int, Array]:
        return {0: 1.0 * np.isinf(y[:, 1]) - np.isinf(y[:, 0])}

    def bounds(self, y: Array) -> Array:
        return y


@dataclass(frozen=True, eq=False)
class Weibull(Censored):
    """The shape is 1/σ. With σ = 1 it is the exponential distribution."""

    distribution = link_named("cloglog")

    def standard_terms(self, z: Array, exact: Array | float) -> tuple[Array, Array, Array]:
        hazard = np.exp(z)
        return exact * z - hazard, exact - hazard, hazard

    def inverse_hazard(self, hazard: Array) -> Array:
        return np.log(hazard)

    def log_moment(self, sigma: Array) -> tuple[Array, Array]:
        return special.gammaln(1 + sigma), special.digamma(1 + sigma)


@dataclass(frozen=True, eq=False)
class Logistic(Censored):
    distribution = link_named("logit")

    def standard_terms(self, z: Array, exact: Array | float) -> tuple[Array, Array, Array]:
        odds = np.exp(np.minimum(z, 700))
        total, power = 1 + odds, 1 + exact
        failed = power * odds / total
        return exact * z - power * np.maximum(np.log(total), z), exact - failed, failed / total

    def inverse_hazard(self, hazard: Array) -> Array:
        return hazard + np.log(-np.expm1(-hazard))

    def log_moment(self, sigma: Array) -> tuple[Array, Array]:
        sigma = np.where(sigma < 1, sigma, np.nan)  # beyond which the mean is infinite
        return -np.log(np.sinc(sigma)), 1 / sigma - np.pi / np.tan(np.pi * sigma)


@dataclass(frozen=True, eq=False)
class Normal(Censored):
    distribution = link_named("probit")

    def standard_terms(self, z: Array, exact: Array | float) -> tuple[Array, Array, Array]:
        z, exact = np.broadcast_arrays(z, exact)
        value, slope, bend = -0.5 * (z * z + np.log(2 * np.pi)), -z, np.ones(z.shape)
        censored = np.flatnonzero(exact == 0)
        z = z.take(censored)
        log_survival = special.log_ndtr(-z)
        hazard = np.exp(value.take(censored) - log_survival)
        for whole, part in zip((value, slope, bend), (log_survival, -hazard, hazard * (hazard - z)), strict=True):
            whole.put(censored, part)
        return value, slope, bend

    def inverse_hazard(self, hazard: Array) -> Array:
        return -special.ndtri_exp(-hazard)

    def log_moment(self, sigma: Array) -> tuple[Array, Array]:
        return sigma**2 / 2, sigma
