"""What the engine asks of an observation model.

A response `y` is (members, rows), with a further last axis where one observation is several numbers. `eta` holds one
array for each linear predictor. Any axis of length one is broadcast, so shared values are computed once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.links import Link, rescale

Eta = Sequence[Array]
NegHessian = dict[tuple[int, int], Array]
"""Minus the second derivatives in predictors i ≤ j. A pair that is left out is zero."""

LEAST_LOG_DISPERSION = -7.0
"""The lowest start for a dispersion whose limit is a simpler family. Below it the gradient all but vanishes."""

Quantity = Callable[[Eta], tuple[Array, Sequence[Array]]]
"""Something to predict for each row, with its slopes in the leading predictors."""


class Terms(NamedTuple):
    """Each row's log density, less `Family.constant`, with its derivatives in the predictors that are estimated."""

    value: Array
    score: list[Array]
    neg_hessian: NegHessian


@dataclass(frozen=True, eq=False)
class Family(ABC):
    link: Link

    discrete: ClassVar[bool] = False

    @abstractmethod
    def terms(self, y: Array, eta: Eta) -> Terms: ...

    @abstractmethod
    def constant(self, y: Array, eta: Eta) -> Array:
        """The rest of the log density, which no estimated predictor changes."""

    @abstractmethod
    def guess(self, y: Array, eta: Eta, index: int) -> Array:
        """A rough value of one predictor for each row, given those before it; the others are at their offsets."""

    @abstractmethod
    def simulate(self, eta: Eta, rng: np.random.Generator, shape: tuple[int, int]) -> Array: ...

    @abstractmethod
    def cumulative(self, y: Array, eta: Eta) -> tuple[Array, Array]:
        """P(Y < y) and P(Y ≤ y); for a censored response, the two ends of what is known."""

    def log_density(self, y: Array, eta: Eta) -> Array:
        return self.terms(y, eta).value + self.constant(y, eta)

    def own_eta(self, eta: Eta) -> list[Array]:
        """The predictors of the distribution itself, where this family computes them from others."""
        return list(eta)

    def predicted(self, quantity: Quantity, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """A `Quantity` of `own_eta`, with its slopes in `eta`."""
        return quantity(eta)

    @property
    def in_own_units(self) -> Sequence[int]:
        """The predictors, other than the mean, that are no pure numbers. `unit` gives a typical change in each."""
        return ()

    def unit(self, eta: Eta, place: int) -> Array:
        return np.ones((1, 1))

    def expectation(self, eta: Eta) -> tuple[Array, Sequence[Array]]:
        """The `Quantity` that contrasts compare unless they ask for another: the mean, or a probability."""
        return self.link.inverse(eta[0]), [self.link.slope(eta[0])]

    def moments(self, eta: Eta) -> tuple[Array, Array] | None:
        """The mean and variance of y, where it is a plain number."""
        return None

    def expected(self, y: Array, eta: Eta) -> NegHessian | None:
        """Each row's expected information, where the predictors are orthogonal. Otherwise the observed is used."""
        return None

    def with_weight_slopes(self, y: Array, eta: Eta) -> tuple[Terms, Array, Array] | None:
        """The terms, and the first two derivatives of the negative Hessian, where a canonical link makes them plain."""
        return None

    def deviance(self, y: Array, eta: Eta) -> Array | None:
        """Each row's unscaled deviance, where there is a saturated model."""
        return None

    def recession_signs(self, y: Array) -> dict[int, Array]:
        """For each predictor that can separate: +1 or −1 in the rows whose density rises for ever that way, else 0."""
        return {}

    def bounds(self, y: Array) -> Array | None:
        """Where a response is known only to lie between bounds: those, (rows, 2), on the mean predictor's scale."""
        return None

    def barrier_response(self, y: Array, amount: float) -> Array | None:
        """Where the link lets a mean reach the edge of its range: `y`, moved a little away from that edge."""
        return None

    def floors(self) -> dict[int, float]:
        """For each predictor that has a boundary at −∞, the least starting value: below it the gradient vanishes."""
        return {}

    def as_quadratic(self, eta: Eta) -> tuple["Family", Eta]:
        """Of counts: the same distribution as a Poisson, or a negative binomial with variance μ + αμ²."""
        return self, eta

    def held(self) -> Self:
        """This family with only the mean estimated: `terms` may leave the others' work to `constant`."""
        return self

    def pooled(self, groups: Array) -> Self | None:
        """The family of the totals of groups of identical rows, where totals lose nothing."""
        return None


@dataclass(frozen=True, eq=False)
class Relative(Family):
    """All that a partial or conditional likelihood says of one row is that it is e^η times as likely as its peers."""

    def _no_distribution(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("This likelihood is not a sum over rows.")

    terms = constant = guess = simulate = cumulative = _no_distribution


@dataclass(frozen=True, eq=False)
class Linked(Family):
    """A family that gives its derivatives for the mean on one natural `scale`. Other links follow by the chain rule."""

    scale: ClassVar[str]

    @abstractmethod
    def natural_terms(self, y: Array, natural: Array, eta: Eta) -> Terms: ...

    def natural_information(self, natural: Array, eta: Eta) -> Array | None:
        return None

    def terms(self, y: Array, eta: Eta) -> Terms:
        if self.link.name == self.scale:
            return self.natural_terms(y, eta[0], eta)
        natural, slope, bend = rescale(self.link, eta[0], self.scale)
        value, score, neg_hessian = self.natural_terms(y, natural, eta)
        neg_hessian = {pair: part * slope ** pair.count(0) for pair, part in neg_hessian.items()}
        neg_hessian[0, 0] = neg_hessian[0, 0] - score[0] * bend
        return Terms(value, [score[0] * slope, *score[1:]], neg_hessian)

    def expected(self, y: Array, eta: Eta) -> NegHessian | None:
        natural, slope = (eta[0], 1.0) if self.link.name == self.scale else rescale(self.link, eta[0], self.scale)[:2]
        information = self.natural_information(natural, eta)
        return None if information is None else {(0, 0): information * slope**2}


@dataclass(frozen=True, eq=False)
class Dispersed(Linked):
    """A family whose second predictor is its log dispersion. Precision weights w enter that as the offset −log w."""

    known: bool = False

    def held(self) -> Self:
        return replace(self, known=True)

    def dispersion_information(self, y: Array, eta: Eta) -> Array:
        """Where its expectation has no closed form, the observed information stands in."""
        return self.terms(y, eta).neg_hessian[1, 1]

    def expected(self, y: Array, eta: Eta) -> NegHessian | None:
        mean = super().expected(y, eta)
        return mean if mean is None or self.known else mean | {(1, 1): self.dispersion_information(y, eta)}


def entry(neg_hessian: NegHessian, i: int, j: int) -> Array:
    return neg_hessian.get((min(i, j), max(i, j)), np.zeros((1, 1)))


def linear_predictor(eta: Eta) -> tuple[Array, Sequence[Array]]:
    """The `Quantity` that is the mean's linear predictor."""
    return eta[0], [np.ones_like(eta[0])]
