"""Independent rows whose mean is a curve (Bates and Watts 1988)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.family import Eta, NegHessian, Terms
from lrreport.engine.mixed.factor import Sums
from lrreport.engine.model import Options, Sample
from lrreport.engine.newton import ROUGH, Derivatives, Fits
from lrreport.engine.nonlinear.family import Curved
from lrreport.engine.nonlinear.search import QUICK, THOROUGH, Search, distinct_points
from lrreport.engine.predictor import Predictor
from lrreport.engine.regression import Regression

_FINALISTS = 5  # least-squares fits, with distinct sums of squares, from which the likelihood itself is maximised
_ROUNDS, _ROUNDS_HELD, _ROUNDS_OF_PROFILE = 40, 20, 120
_REPEATS = 3  # rows to a distinct one, from which it pays to pool them
_HIGHER = 1e-3  # a gain in log-likelihood by which a later finalist displaces an earlier one


class NonlinearRegression(Regression):
    """The mean's own predictor is empty. The curve's parameters are the last predictors, at `places` in θ."""

    family: Curved
    patience = 20

    def __init__(
        self, family: Curved, predictors: Sequence[Predictor], stated: Mapping[int, float], observed: Array
    ) -> None:
        super().__init__(family, predictors)
        self.stated, self.observed = stated, observed
        self.parameters = self.predictors[family.first :]
        self.places = slice(self.size - sum(each.size for each in self.parameters), self.size)
        self._fitted = replace(self.family, continuous=True)

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        if sample.offsets or not self._distinct:
            return self.summed(self._fitted.terms(sample.y, self.eta(theta, sample)), sample)
        family, points, kinds, sums = self._distinct

        def totals(eta: Eta) -> Terms:
            spread = [part if part.shape[1] == 1 else part.take(kinds, axis=1) for part in eta]
            value, score, neg_hessian = family.inner.terms(sample.y, spread)
            score, bends = ([sums(sample.weigh(part)) for part in each] for each in (score, neg_hessian.values()))
            return Terms(sample.total(value)[:, None], score, dict(zip(neg_hessian, bends, strict=True)))

        return points.summed(family.terms_from(totals, points.eta(theta)), Sample(np.zeros((1, 1))))

    @cached_property
    def _distinct(self) -> tuple[Curved, Regression, Array, Sums] | None:
        """Where doses repeat, the curve is computed once for each, and the family's terms are summed over its rows."""
        first, kinds = distinct_points(self.family.expression, self.predictors)
        if len(first) * _REPEATS > self.rows:
            return None
        family = replace(self._fitted, expression=self.family.expression.take(first))
        return (
            family,
            Regression(family, [each.take(first) for each in self.predictors]),
            kinds,
            Sums(kinds, len(first)),
        )

    @property
    def cost(self) -> float:
        return super().cost + 8 * self.rows * self.family.expression.length

    def curve(self, theta: Array) -> Array:
        """(members, rows): the mean on the scale of the link."""
        return self.family.own_eta(self.eta(theta))[0]

    def _guess(self, y: Array) -> Array:
        return self.family.guess(y, self.eta(np.zeros((1, self.size))), 0)

    @cached_property
    def search(self) -> Search:
        """Rows are weighted by their information where all have one mean, which allows for trials and precisions."""
        with np.errstate(all="ignore"):
            guess = np.broadcast_to(self._guess(self.observed[None]), (1, self.rows))
            others = self.eta(np.zeros((1, self.size)))[1 : self.family.first]
            expected = self.family.inner.expected(self.observed[None], [guess.mean(keepdims=True), *others])
        weights = np.broadcast_to(expected[0, 0][0] if expected else 1.0, self.rows)
        weights = weights / weights.mean() if np.isfinite(weights).all() and weights.all() else np.ones(self.rows)
        return Search(self.family.expression, self.parameters, self.stated, guess[0], weights)

    def _completed(self, own: Array, sample: Sample) -> Array:
        """θ with the curve's parameters at `own`, and the other predictors at the family's guesses given those."""
        theta = np.zeros((len(own), self.size))
        theta[:, self.places] = own
        for index, predictor in enumerate(self.predictors[: self.family.first]):
            if predictor.size:
                eta = self.eta(theta, sample)
                change = self.family.guess(sample.y, eta, index) - eta[index]
                theta[:, self.blocks[predictor.name]] = predictor.total(change) / self.rows
        return theta

    def starts(self, sample: Sample) -> Iterator[Array]:
        """The best least-squares fits to the family's guesses. For one sample, the likelihood chooses among them."""
        target = self.search.pooled(self._guess(sample.y))
        own, squares = self.search.fit(target, THOROUGH if len(sample) == 1 else QUICK)
        if len(sample) > 1:
            own = np.broadcast_to(own, (len(sample), *own.shape[1:]))
            yield from (self._completed(each, sample) for each in own.swapaxes(0, 1)[:2])
            return
        distinct = np.r_[True, squares[0, 1:] > squares[0, :-1] * (1 + 1e-5)]
        starts = self._completed(own[0, distinct][:_FINALISTS], sample)
        fits = self.optimise(sample, np.zeros(len(starts), dtype=int), starts, Options(1e-6))
        heights = np.nan_to_num(fits.loglik, nan=-np.inf) - ~fits.converged
        yield fits.theta[[np.argmax(heights >= heights.max() - _HIGHER)]]
        if self.stated:  # a link with a bounded range can leave every least-squares fit outside it
            yield self._completed(self.search.as_stated(), sample)

    def optimise(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        """A parameter can run off along a ridge, or up to the edge of the values at which the curve is defined.

        The ascent then stalls at the supremum, which is made sure of by holding each nonlinear parameter in turn.
        """
        fits = super().optimise(sample, members, start, options)
        stalled = np.flatnonzero(~fits.converged & np.isfinite(fits.loglik))
        if options.within is not None or not stalled.size:
            return fits
        for free in self._all_but_nonlinear:
            projector = np.broadcast_to(np.diag(free), (members.max() + 1, self.size, self.size))
            held = super().optimise(
                sample, members[stalled], fits.theta[stalled], Options(ROUGH, projector, options.penalty)
            )
            fits = fits.improved(stalled, held)
        return fits

    def rounds(self, options: Options) -> int:
        """An ascent from a least-squares fit that takes more is creeping along a ridge. A profile goes further."""
        return _ROUNDS_HELD if options.within is not None else _ROUNDS_OF_PROFILE if options.penalty else _ROUNDS

    @cached_property
    def _all_but_nonlinear(self) -> Array:
        """Lines of ones, with zeros for one nonlinear parameter; and lastly, where there are several, for all."""
        nonlinear = [each.name for j, each in enumerate(self.parameters) if j not in self.family.expression.linear]
        free = np.ones((len(nonlinear), self.size))
        for line, name in zip(free, nonlinear, strict=True):
            line[self.blocks[name]] = 0
        return np.vstack([free, free.prod(axis=0)]) if len(free) > 1 else free

    def _expected(self, theta: Array, sample: Sample) -> NegHessian | None:
        """As in least squares, the curve's own second derivatives are left out."""
        plain = all(predictor.is_constant for predictor in self.predictors[1 : self.family.first])
        return self.family.expected(sample.y, self.eta(theta[None], sample)) if plain else None

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        eta = self.eta(theta[None], sample)
        if (expected := self.family.inner.expected(sample.y, self.family.own_eta(eta))) is None:
            return self._observed_roots(theta, sample)
        first, root = self.family.first, np.sqrt(sample.weigh(expected[0, 0]))
        slopes = self.family.expression.at(eta[first:], 1).slopes
        return self._by_row([0 * root] * first + [root * slope for slope in slopes]), np.arange(self.rows)
