"""Independent rows from any family."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.family import Family, NegHessian, Terms
from lrreport.engine.model import Model, Options, Sample
from lrreport.engine.newton import Derivatives, Fits
from lrreport.engine.predictor import CrossProduct, Predictor
from lrreport.engine.separation import Separation, find_separation, vanishing_scale

_BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8)


class Regression(Model):
    has_exact_hessian = True

    def __init__(self, family: Family, predictors: Sequence[Predictor]) -> None:
        super().__init__(family, predictors)
        self._crossed = {
            (i, j): CrossProduct(left.lines, right.lines)
            for i, left in enumerate(self.predictors)
            for j, right in enumerate(self.predictors)
            if i <= j and left.size and right.size
        }

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        return self.summed(self.family.terms(sample.y, self.eta(theta, sample)), sample)

    def summed(self, terms: Terms, sample: Sample) -> Derivatives:
        value = sample.total(terms.value)
        gradient = np.empty((len(value), self.size))
        for predictor, score in zip(self.predictors, terms.score, strict=False):
            gradient[:, self.blocks[predictor.name]] = predictor.total(sample.weigh(score))
        return Derivatives(value, gradient, self.summed_neg_hessian(terms.neg_hessian, sample, len(value)))

    def summed_neg_hessian(self, neg_hessian: NegHessian, sample: Sample, count: int) -> Array:
        total = np.zeros((count, self.size, self.size))
        blocks = list(self.blocks.values())
        for (i, j), crossed in self._crossed.items():
            if (i, j) in neg_hessian:
                total[:, blocks[i], blocks[j]] = part = crossed(sample.weigh(neg_hessian[i, j]))
                if i != j:
                    total[:, blocks[j], blocks[i]] = part.mT
        return total

    def starts(self, sample: Sample) -> Iterator[Array]:
        """The usual ones, then least squares on the guesses with the weights that they imply, as R starts."""
        for theta in super().starts(sample):
            yield theta
        eta, block = self.eta(theta, sample), self.blocks[self.predictors[0].name]
        guess = self.family.guess(sample.y, eta, 0)
        if self.predictors[0].size and (expected := self.family.expected(sample.y, [guess, *eta[1:]])):
            weights = np.nan_to_num(sample.weigh(expected[0, 0]) + 0 * eta[0], posinf=0)
            pull = self.predictors[0].total(weights * (guess - eta[0]))
            theta = theta.copy()
            theta[:, block] += (np.linalg.pinv(self._crossed[0, 0](weights), hermitian=True) @ pull[..., None])[..., 0]
            yield theta

    def optimise(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        """A maximum on the edge of a link's range is reached through a log barrier, which is lowered in steps."""
        if self.family.barrier_response(sample.y[:1], 0) is None:
            return super().optimise(sample, members, start, options)
        for amount in _BARRIERS:
            soft = replace(sample, y=self.family.barrier_response(sample.y, amount))  # type: ignore[arg-type]
            tolerance = min(options.tolerance, amount / 10) if amount == _BARRIERS[-1] else amount / 10
            fits = super().optimise(soft, members, start, options._replace(tolerance=tolerance))
            start = fits.theta
        loglik = self.log_densities(start, sample.take(members)).sum(axis=1)
        loglik += options.penalty(start, members).value if options.penalty else 0
        return Fits(start, loglik, fits.converged & np.isfinite(loglik))

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        """Rows fitted at the edge of a link's range are predicted perfectly too, with every estimate finite."""
        found = super().separation(theta, sample) | self._scale_separation(theta, sample)
        if not found and self.family.barrier_response(sample.y, 0) is not None:
            moments = self.family.moments(self.eta(theta[None], sample))
            if moments and (rows := np.flatnonzero(np.broadcast_to(moments[1][0], self.rows) < 1e-5)).size:
                return {self.predictors[0].name: Separation(rows, np.zeros((self.size, 0)), np.zeros((0, 0)))}
        return found

    def _scale_separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        """Censored rows can also be fitted perfectly by a scale of zero."""
        if (bounds := self.family.bounds(sample.y[0])) is None or not self.predictors[1].size:
            return {}
        (mean, scale), eta = self.predictors, self.eta(theta[None], sample)
        with np.errstate(all="ignore"):
            below, up_to = self.cumulative(theta, sample)
        tails, whole = np.c_[below, 1 - up_to], np.eye(self.size)
        if scale.is_constant:
            found = vanishing_scale(mean.basis.T, (bounds - eta[0].T) * [-1, 1], tails)
        else:
            block = self.blocks[scale.name]
            found = find_separation(
                scale.basis.T, -1.0 * (bounds[:, 0] < bounds[:, 1]), tails.sum(axis=1), theta[block]
            )
            whole = whole[:, block]
        return {scale.name: replace(found, free=whole @ found.free)} if found else {}

    def _expected(self, theta: Array, sample: Sample) -> NegHessian | None:
        """As in R, a generalised linear model uses the expected information, and a richer model the observed."""
        plain = all(predictor.is_constant for predictor in self.predictors[1:])
        return self.family.expected(sample.y, self.eta(theta[None], sample)) if plain else None

    def information(self, theta: Array, sample: Sample) -> Array:
        expected = self._expected(theta, sample)
        return (
            super().information(theta, sample) if expected is None else self.summed_neg_hessian(expected, sample, 1)[0]
        )

    def further_scores(self, theta: Array, sample: Sample) -> Callable[[Array], tuple[Array, Array]]:
        """Gives the gradient and `information` at θ if the mean had further columns, whose parameters come last."""
        terms = self.family.terms(sample.y, self.eta(theta[None], sample))
        neg_hessian = self._expected(theta, sample) or terms.neg_hessian
        _, (gradient,), (information,) = self.summed(terms._replace(neg_hessian=neg_hessian), sample)
        score = sample.weigh(terms.score[0])[0]

        def widened(columns: Array) -> tuple[Array, Array]:
            cross = np.zeros((len(columns), self.size))
            for k, predictor in enumerate(self.predictors):
                if predictor.size and (0, k) in neg_hessian:
                    cross[:, self.blocks[predictor.name]] = predictor.total(columns * sample.weigh(neg_hessian[0, k]))
            own = (columns * sample.weigh(neg_hessian[0, 0])) @ columns.T
            return np.r_[gradient, columns @ score], np.block([[information, cross.T], [cross, own]])

        return widened

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        expected = self.family.expected(sample.y, self.eta(theta[None], sample))
        if expected is None:
            return self._observed_roots(theta, sample)
        # The predictors are orthogonal, and a constant dispersion has too little leverage to matter.
        lines = self._by_row([np.sqrt(sample.weigh(expected[0, 0]))])
        if (1, 1) in expected and not self.predictors[1].is_constant:
            weights = sample.weigh(np.ones((1, self.rows)))
            average = np.sqrt(max((weights * expected[1, 1]).sum() / weights.sum(), 0) * weights)
            return np.vstack([lines, self._by_row([np.zeros(1), average])]), np.tile(np.arange(self.rows), 2)
        return lines, np.arange(self.rows)

    def _observed_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """The roots of each row's own Hessian in the predictors, less any upward bend."""
        terms = self.family.terms(sample.y, self.eta(theta[None], sample))
        count = len(terms.score)
        each = np.zeros((self.rows, count, count))
        for (i, j), part in terms.neg_hessian.items():
            each[:, j, i] = sample.weigh(part)[0]
        values, vectors = np.linalg.eigh(each)
        roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None]).T
        return np.vstack([self._by_row(root) for root in roots]), np.tile(np.arange(self.rows), count)

    def scores(self, theta: Array, sample: Sample) -> Array:
        terms = self.family.terms(sample.y, self.eta(theta[None], sample))
        return self._by_row([sample.weigh(score) for score in terms.score])

    def _by_row(self, factors: Sequence[Array]) -> Array:
        table = np.zeros((self.size, self.rows))
        for predictor, factor in zip(self.predictors, factors, strict=False):
            np.multiply(predictor.basis, factor, out=table[self.blocks[predictor.name]])
        return table.T

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return sample.weigh(self.family.log_density(sample.y, self.eta(theta, sample)))

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        return self.family.simulate(self.eta(theta[None]), rng, (count, self.rows))

    def pooled(self, groups: Array, first: Array) -> "Regression | None":
        if (family := self.family.pooled(groups)) is None:
            return None
        return Regression(family, [predictor.take(first) for predictor in self.predictors])
