"""Successes in a known number of trials."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from lrreport.arrays import Array, snapped
from lrreport.engine.family import Eta, Linked, Terms
from lrreport.engine.special import log_factorial

_NEARLY_CERTAIN = 15.0  # log odds above which 1 − μ has lost half its digits


@dataclass(frozen=True, eq=False)
class Binomial(Linked):
    """`y` counts the successes. Without `trials` there is one trial a row."""

    trials: Array | None = None

    scale = "logit"
    discrete = True

    def _times_trials(self, each: Array) -> Array:
        return each if self.trials is None else self.trials * each

    @property
    def _size(self) -> Array:
        return self._times_trials(np.ones(1))

    def natural_terms(self, y: Array, natural: Array, eta: Eta) -> Terms:
        """y η − n log(1 + exp η). Where success is all but certain that cancels, so the failures are counted."""
        if not (certain := natural > _NEARLY_CERTAIN).any():
            return self._logit_terms(y, natural)
        sign = 1 - 2.0 * certain
        value, (score,), neg_hessian = self._logit_terms(np.where(certain, self._size - y, y), sign * natural)
        return Terms(value, [sign * score], neg_hessian)

    def _logit_terms(self, y: Array, log_odds: Array) -> Terms:
        total = 1 + (odds := np.exp(log_odds))
        value = y * log_odds - self._times_trials(np.log(total))
        mean = self._times_trials(np.divide(odds, total, out=odds))
        score = y - mean
        return Terms(value, [score], {(0, 0): np.divide(mean, total, out=mean)})

    def natural_information(self, natural: Array, eta: Eta) -> Array:
        odds = np.exp(-np.abs(natural))
        return self._times_trials(odds / (1 + odds) ** 2)

    def with_weight_slopes(self, y: Array, eta: Eta) -> tuple[Terms, Array, Array] | None:
        if self.link.name != self.scale:
            return None
        terms, each = self.terms(y, eta), 1 / np.maximum(self._size, 1e-300)
        weight = terms.neg_hessian[0, 0]
        return terms, weight * (1 - 2 * each * (y - terms.score[0])), weight * (1 - 6 * each * weight)

    def constant(self, y: Array, eta: Eta) -> Array:
        if self.trials is None:
            return np.zeros((1, 1))
        return log_factorial(self.trials) - log_factorial(y) - log_factorial(self.trials - y)

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        if self.trials is None:  # the link of two values, and not of every row
            failure, success = self.link.apply(np.array([0.2, 1.2]) / 1.4)
            return failure + (success - failure) * y
        return self.link.apply((y + 0.2) / (self.trials + 0.4))

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        chance = np.clip(self.link.inverse(eta[0]), 0, 1)
        if self.trials is None:
            return (rng.random(shape) < chance).astype(float)
        return rng.binomial(np.rint(self.trials).astype(np.int64), snapped(chance), shape).astype(float)

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        chance, size = self.link.inverse(eta[0]), self._size

        def below(count: Array) -> Array:
            inside = special.betaincc(np.maximum(count, 1), np.maximum(size - count + 1, 1), chance)
            return np.where(count <= 0, 0.0, np.where(count > size, 1.0, inside))

        if self.trials is None:
            return y * (1 - chance), 1 - (1 - y) * chance
        return below(y), below(y + 1)

    def moments(self, eta: Eta) -> tuple[Array, Array]:
        chance = self.link.inverse(eta[0])
        return self._times_trials(chance), self._times_trials(chance * (1 - chance))

    def deviance(self, y: Array, eta: Eta) -> Array:
        if self.trials is None and np.array_equal(y, y * y):  # the saturated model is certain of a 0 or a 1
            return -2 * self.terms(y, eta).value
        share = y / self._size
        saturated = special.xlogy(y, share) + special.xlog1py(self._size - y, -share)
        return 2 * (saturated - self.terms(y, eta).value)

    def recession_signs(self, y: Array) -> dict[int, Array]:
        if not self.link.unit_free:
            return {}
        return {0: 1.0 * ((y == self._size) & (self.link.name != "log")) - (y == 0)}

    def barrier_response(self, y: Array, amount: float) -> Array | None:
        return y + amount * (self._size - 2 * y) if self.link.name in ("identity", "log") else None

    def pooled(self, groups: Array) -> Self:
        return replace(self, trials=np.bincount(groups, self.trials).astype(float))
