"""Responses that are categories, numbered from 0. With K categories each family has K − 1 predictors."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.family import Eta, Family, NegHessian, Terms
from lrreport.engine.links import EXP_RANGE

_FAR = 1e10  # stands for the infinite thresholds at the two ends


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    discrete = True

    @abstractmethod
    def chances(self, eta: Eta) -> Array:
        """(categories, members, rows)."""

    @abstractmethod
    def chance(self, category: int, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """The `Quantity` that is one category's probability, once `category` is given."""

    @abstractmethod
    def predictors_for(self, chances: Array) -> list[Array]:
        """The inverse of `chances`."""

    def locations(self, eta: Eta) -> Eta:
        """One predictor for each category after the first."""
        return eta

    def constant(self, y: Array, eta: Eta) -> Array:
        return np.zeros((1, 1))

    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        categories = range(len(self.locations(eta)) + 1)
        counts = np.array([(y == category).sum(axis=-1, keepdims=True) + 0.01 for category in categories])
        return self.predictors_for(counts / counts.sum(axis=0))[index]

    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        draws = rng.random(shape)
        return sum((draws >= edge for edge in self.chances(eta).cumsum(axis=0)[:-1]), np.zeros(shape))

    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        chances = self.chances(eta)
        categories = np.arange(len(chances))[:, None, None]
        return (chances * (categories < y)).sum(axis=0), (chances * (categories <= y)).sum(axis=0)

    def deviance(self, y: Array, eta: Eta) -> Array:
        return -2 * self.terms(y, eta).value


@dataclass(frozen=True, eq=False)
class Cumulative(Categorical):
    """P(Y ≤ k) = F(δ[k] − η). The first predictor is η, whose intercept makes δ[0] zero; the others are δ[1], δ[2], ...

    The log-likelihood is concave in these, and is NaN where the thresholds around an observed category are crossed.
    """

    def terms(self, y: Array, eta: Eta) -> Terms:
        upper, lower = (edge - eta[0] for edge in self._edges(y, eta))
        between = _between_logistic if self.link.name == "logit" else self._between
        value, rise, fall, top_bend, bottom_bend = between(upper, lower)
        shared = -rise * fall
        top_shift, bottom_shift = -top_bend - shared, -bottom_bend - shared
        score, neg_hessian = [fall - rise], {(0, 0): -top_shift - bottom_shift}
        is_category = [(y == category).astype(float) for category in range(1, len(eta) + 1)]
        for k, (under, over) in enumerate(pairwise(is_category), start=1):
            score.append(under * rise - over * fall)
            neg_hessian[0, k] = under * top_shift + over * bottom_shift
            neg_hessian[k, k] = under * top_bend + over * bottom_bend
            if k > 1:
                neg_hessian[k - 1, k] = under * shared
        return Terms(value, score, neg_hessian)

    def _between(self, upper: Array, lower: Array) -> tuple[Array, ...]:
        """log(F(u) − F(l)); the sizes of its slopes in u and in l; and minus its second derivative in each."""
        assert self.link.logs is not None
        (up_to, above, top), (below, from_here, bottom) = self.link.logs(upper), self.link.logs(lower)
        # F(u) − F(l) = F(u)(1 − F(l)) − F(l)(1 − F(u)), which keeps its digits in both tails.
        value = up_to + from_here
        value = value + np.log(-np.expm1(below + above - value))
        rise, fall = np.exp(top - value), np.exp(bottom - value)
        return value, rise, fall, rise * (rise - self.link.bend(upper)), fall * (fall + self.link.bend(lower))

    def _edges(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        """The thresholds above and below each row's category."""
        table = np.stack(np.broadcast_arrays(np.full((1, 1), -_FAR), 0.0, *eta[1:], _FAR), axis=-1)
        starts = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
        places = starts + y.astype(np.intp)
        return table.take(places + 1), table.take(places)

    def _distances(self, eta: Eta) -> Array:
        eta = self.locations(eta)
        return np.array(np.broadcast_arrays(-eta[0], *(threshold - eta[0] for threshold in eta[1:])))

    def chances(self, eta: Eta) -> Array:
        return np.diff(self.link.inverse(self._distances(eta)), axis=0, prepend=0, append=1)

    def chance(self, category: int, eta: Eta) -> tuple[Array, Sequence[Array]]:
        return self.weighted(np.arange(len(self.locations(eta)) + 1) == category, eta)

    def expectation(self, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """The mean of the category's number."""
        return self.weighted(np.arange(len(self.locations(eta)) + 1), eta)

    def weighted(self, values: Array, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """The mean of a value given to each category."""
        slopes = -np.diff(values.astype(float))[:, None, None] * self.link.slope(self._distances(eta))
        return np.tensordot(values, self.chances(eta), 1), [-slopes.sum(axis=0), *slopes[1:]]

    def moments(self, eta: Eta) -> tuple[Array, Array]:
        chances, numbers = self.chances(eta), np.arange(len(self.locations(eta)) + 1)
        mean = np.tensordot(numbers, chances, 1)
        return mean, np.maximum(np.tensordot(numbers**2, chances, 1) - mean**2, 0)

    def predictors_for(self, chances: Array) -> list[Array]:
        first, *others = self.link.apply(chances.cumsum(axis=0)[:-1])
        return [-first, *(distance - first for distance in others)]


def _between_logistic(upper: Array, lower: Array) -> tuple[Array, ...]:
    """As `Cumulative._between`, with a third of the work: F(u) − F(l) is F(u) F(−l) / (1 + g), for g = 1/(eᵘ⁻ˡ − 1)."""
    narrow = 1 / np.expm1(np.minimum(upper - lower, EXP_RANGE))  # g
    high, low = (np.exp(-np.minimum(np.abs(edge), EXP_RANGE)) for edge in (upper, lower))
    top, bottom, wider = 1 / (1 + high), 1 / (1 + low), 1 + narrow
    value = np.minimum(upper, 0) - np.maximum(lower, 0) + np.log(top * bottom / wider)
    rise, fall = top * np.maximum(high, upper < 0) + narrow, bottom * np.maximum(low, lower > 0) + narrow
    return value, rise, fall, high * top**2 + narrow * wider, low * bottom**2 + narrow * wider


@dataclass(frozen=True, eq=False)
class Multinomial(Categorical):
    """Predictor k − 1 is the log odds of category k against category 0."""

    def terms(self, y: Array, eta: Eta) -> Terms:
        chances, log_total = shares_of([np.zeros((1, 1)), *eta])
        seen = [(y == category).astype(float) for category in range(1, len(chances))]
        value = sum((is_it * odds for is_it, odds in zip(seen, eta, strict=True)), -log_total)
        return Terms(value, [a - b for a, b in zip(seen, chances[1:], strict=True)], share_neg_hessian(chances[1:]))

    def chances(self, eta: Eta) -> Array:
        return np.array(shares_of([np.zeros((1, 1)), *eta])[0])

    def chance(self, category: int, eta: Eta) -> tuple[Array, Sequence[Array]]:
        chances = self.chances(eta)
        return chances[category], [chances[category] * ((k == category) - chances[k]) for k in range(1, len(chances))]

    def log_odds(self, category: int, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """The `Quantity` that is a category's own predictor."""
        return eta[category - 1], [np.full((1, 1), float(k == category)) for k in range(1, len(eta) + 1)]

    def expectation(self, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """The chance of any category but the first."""
        first, slopes = self.chance(0, eta)
        return 1 - first, [-slope for slope in slopes]

    def predictors_for(self, chances: Array) -> list[Array]:
        return list(np.log(chances[1:] / chances[0]))


def shares_of(logs: Sequence[Array]) -> tuple[list[Array], Array]:
    """Each exp(logs[k]) as a share of their sum, and the log of that sum."""
    largest = logs[0]
    for other in logs[1:]:
        largest = np.maximum(largest, other)
    parts = [np.exp(part - largest) for part in logs]
    total = sum(parts[1:], parts[0])
    return [part / total for part in parts], largest + np.log(total)


def share_neg_hessian(shares: Sequence[Array]) -> NegHessian:
    """The second derivatives of the log of that sum in the logs."""
    pairs = combinations_with_replacement(range(len(shares)), 2)
    return {(i, j): shares[i] * (1 - shares[i]) if i == j else -shares[i] * shares[j] for i, j in pairs}
