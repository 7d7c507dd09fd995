"""Gaussian responses with mean Xβ and any covariance V(ψ), by maximum or restricted likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.mixed.dependent import shared_out, slopes_of, split_weights
from lrreport.engine.mixed.matrices import invert, outer_sum
from lrreport.engine.mixed.patterns import Parts
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import Derivatives, ridged

_LOG_TWO_PI = np.log(2 * np.pi)
_MANY_ROWS = 20_000  # from which the average information stands in for the observed


class Covariance(ABC):
    """V for each member of a batch. Vₖ is its slope in the k-th parameter of ψ."""

    log_det: Array  # (members, clusters)
    columns: Array | None = None  # V⁻¹X, once the model has needed it

    @abstractmethod
    def solve(self, values: Array) -> Array:
        """V⁻¹ · values, for values (vectors, members, rows)."""

    @abstractmethod
    def slopes(self, values: Array) -> Array:
        """Vₖ · values, (parameters, members, rows), for values (members, rows)."""

    @abstractmethod
    def traces(self) -> Array:
        """(parameters, members, rows): parts that add up, over each cluster, to its trace of V⁻¹Vₖ."""


class Solved(NamedTuple):
    covariance: Covariance
    residuals: Array
    weighted: Array  # V⁻¹ · residuals, in one copy of each cluster
    copies: Array | None  # of each row's cluster
    log_det: Array

    def copied(self, values: Array) -> Array:
        return values if self.copies is None else values * self.copies


class MeanCovariance(NamedTuple):
    """The covariance of β for each member of a batch, and how it depends on ψ."""

    covariance: Array  # C = (XᵀV⁻¹X)⁻¹
    products: Array  # XᵀV⁻¹VₖV⁻¹X, (members, parameters, p, p)
    squares: Callable[[Array], Array]  # Σ XᵀV⁻¹VₖV⁻¹VₖV⁻¹X along (members, directions, parameters)


class GaussianModel(Model):
    """ℓ = −½ (rᵀV⁻¹r + log |V| + n log 2π) for residuals r, and θ is β and then ψ.

    The restricted likelihood is the density of orthonormal error contrasts, so it does not depend on how X is coded.
    It adds ½ (p log 2π + log |XᵀX| − log |XᵀV⁻¹X|).
    """

    restricted: bool
    clusters: Array
    shares_first_step = False

    @abstractmethod
    def covariance(self, theta: Array, sample: Sample) -> Covariance: ...

    def bend(self, theta: Array, gradient: Array, neg_hessian: Array) -> None:
        """Add to `neg_hessian` any part that comes from V's own curve in ψ, and that does not vanish at the maximum."""

    def bending(self, theta: Array, change: Array) -> Array:
        """The likelihood is quadratic in β. Strong correlations have large parameters, which move in proportion."""
        change = change * (np.arange(self.size) >= self.predictors[0].size)
        if block := self.blocks.get("correlation"):
            change[:, block] /= np.abs(theta[:, block]).max(axis=1, keepdims=True, initial=1)
        return change

    def steps(self, theta: Array) -> Array:
        """Small changes of each parameter of ψ, for differences."""
        return np.where(np.arange(self.size) < self.predictors[0].size, 0, 1e-4)

    def _solved(self, theta: Array, sample: Sample) -> Solved:
        """Members that differ in nothing but their response share one V."""
        if sample.weights is not None or len(sample.offsets) > 1:
            theta = np.broadcast_to(theta, (max(len(theta), len(sample)), self.size))
        sample, copies = split_weights(sample, self)
        covariance, residuals = self.covariance(theta, sample), sample.y - self.eta(theta, sample)[0]
        weighted = covariance.solve(residuals[None])[0]
        if copies is None:
            return Solved(covariance, residuals, weighted, None, covariance.log_det)
        return Solved(covariance, residuals, weighted, copies[:, self.clusters], covariance.log_det * copies)

    def _in_mean(self, solved: Solved) -> tuple[Array, Array]:
        """V⁻¹X, (p, members, rows), and XᵀV⁻¹X."""
        basis, covariance = self.predictors[0].basis, solved.covariance
        if covariance.columns is None:
            covariance.columns = covariance.solve(basis[:, None]) if len(basis) else solved.weighted[None][:0]
        return covariance.columns, (solved.copied(covariance.columns) @ basis.T).swapaxes(0, 1)

    def with_best_mean(self, theta: Array, sample: Sample) -> Array:
        """θ with the generalised least-squares β for its V."""
        solved, mean, theta = self._solved(theta, sample), self.predictors[0], theta.copy()
        gradient = mean.total(solved.copied(solved.weighted))
        theta[:, : mean.size] += np.linalg.solve(ridged(self._in_mean(solved)[1]), gradient[..., None])[..., 0]
        return theta

    def _restriction(self, solved: Solved, sample: Sample, columns: Array, information: Array) -> tuple[Array, Array]:
        """log |XᵀV⁻¹X|, and each row's part of minus its slopes in ψ."""
        if sample.weights is not None:  # a deletion may leave some columns undetermined
            basis = self.predictors[0].basis
            sizes, axes = np.linalg.eigh(outer_sum(basis[:, None] * sample.weights, basis[:, None]))
            information = information + (axes * (sizes < 1e-9 * self.rows)[:, None]) @ axes.mT
        inverse, log_det = invert(information)
        partners = (inverse @ columns.swapaxes(0, 1)).swapaxes(0, 1)
        slopes = (solved.covariance.slopes(one) * other for one, other in zip(columns, partners, strict=True))
        return log_det, sum(slopes, np.zeros(1))

    def _by_row(self, theta: Array, sample: Sample) -> tuple[Solved, Array, Array, Array, Array | None]:
        """Also ℓ, each row's part of its slopes in ψ, the vectors VₖV⁻¹r, and XᵀV⁻¹X if a restriction needed that."""
        solved, information = self._solved(theta, sample), None
        misfit = np.einsum("mi,mi->m", solved.copied(solved.weighted), solved.residuals) + solved.log_det.sum(axis=1)
        moves = solved.covariance.slopes(solved.weighted)
        slopes = moves * solved.weighted
        slopes -= solved.covariance.traces()
        if self.restricted:
            columns, information = self._in_mean(solved)
            log_det, more = self._restriction(solved, sample, columns, information)
            misfit, slopes = misfit + log_det, slopes + more
        return solved, -0.5 * misfit, solved.copied(slopes) / 2, moves, information

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        """The Hessian in ψ is the average of the observed and the expected, in which the costly traces cancel."""
        solved, value, slopes, moves, information = self._by_row(theta, sample)
        information = self._in_mean(solved)[1] if information is None else information
        basis, weighted = self.predictors[0].basis, solved.copied(solved.covariance.solve(moves))
        gradient = np.hstack([solved.copied(solved.weighted) @ basis.T, slopes.sum(axis=2).T])
        cross = (weighted @ basis.T).swapaxes(0, 1)
        return self.derivatives_of(theta, Parts(value, gradient, information, cross, outer_sum(moves, weighted)))

    def derivatives_of(self, theta: Array, parts: Parts) -> Derivatives:
        (value, gradient, information, cross, squares), size = parts, self.predictors[0].size
        neg_hessian = np.empty((len(value), self.size, self.size))
        neg_hessian[:, :size, :size], neg_hessian[:, size:, :size] = information, cross
        neg_hessian[:, :size, size:] = cross.mT
        neg_hessian[:, size:, size:] = (squares + cross @ np.linalg.solve(ridged(information), cross.mT)) / 2
        self.bend(np.broadcast_to(theta, gradient.shape), gradient, neg_hessian)
        return Derivatives(value, gradient, neg_hessian)

    def constant(self, theta: Array, sample: Sample) -> Array:
        free = self.predictors[0].size * self.restricted
        basis, log_det = self.predictors[0].basis, free * np.log(self.rows)
        if free and self.copies is not None:  # the basis is orthogonal over the rows, and not over their copies
            log_det = np.linalg.slogdet((basis * self.copies) @ basis.T).logabsdet
        return sample.total(np.full((1, 1), -0.5 * _LOG_TWO_PI)) + 0.5 * (free * _LOG_TWO_PI + log_det)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        """The restriction belongs to no row, and is left out."""
        solved = self._solved(theta, sample)
        misfit = solved.copied(solved.weighted) * solved.residuals + shared_out(solved.log_det, self.clusters)
        return -0.5 * (misfit + sample.weigh(np.full((1, 1), _LOG_TWO_PI)))

    def scores(self, theta: Array, sample: Sample) -> Array:
        solved, _, slopes, _, _ = self._by_row(theta[None], sample)
        return np.vstack([self.predictors[0].basis * solved.copied(solved.weighted), slopes[:, 0]]).T

    def information(self, theta: Array, sample: Sample) -> Array:
        return self.informations(theta[None], sample)[0]

    def informations(self, theta: Array, sample: Sample) -> Array:
        """(members, p, p). β and ψ are orthogonal. For ψ it is the observed information with β profiled out.

        The average information stands in where that is not positive, and for data so many that the two agree.
        """
        size, is_observed = self.predictors[0].size, self.predictors[0].size < self.size and self.rows < _MANY_ROWS
        neg_hessian, slopes = self.curvatures(theta, sample, is_observed)
        information, cross = np.zeros_like(neg_hessian), neg_hessian[:, size:, :size]
        through = cross @ np.linalg.pinv(np.nan_to_num(neg_hessian[:, :size, :size]), hermitian=True) @ cross.mT
        information[:, :size, :size] = neg_hessian[:, :size, :size]
        information[:, size:, size:] = neg_hessian[:, size:, size:] - through
        if slopes is not None:
            observed = -(slopes + slopes.mT) / 2 - through
            scale = np.sqrt(np.abs(np.diagonal(observed, axis1=1, axis2=2))) + 1e-300
            finite = np.flatnonzero(np.isfinite(observed).all(axis=(1, 2)))
            least = np.linalg.eigvalsh((observed / scale[:, None] / scale[..., None])[finite])[:, 0]
            information[finite[least > -1e-6], size:, size:] = observed[finite[least > -1e-6]]
        return information

    def curvatures(self, theta: Array, sample: Sample, observed: bool) -> tuple[Array, Array | None]:
        """Minus the Hessian as `derivatives` has it and, if `observed`, the slopes in ψ of the gradient in ψ."""

        def slopes(one: Array, own: Sample) -> Array:
            return slopes_of(lambda at: self._by_row(at, own)[2].sum(axis=2).T, one, self.steps(one))

        each = (slopes(one, sample.take(np.array([member]))) for member, one in enumerate(theta))
        return self.derivatives(theta, sample).neg_hessian, np.array(list(each)) if observed else None

    def mean_covariance(self, theta: Array, sample: Sample) -> MeanCovariance:
        solved = self._solved(theta, sample)
        columns, information = self._in_mean(solved)
        covariance, sums = np.linalg.inv(information), []
        for column in columns:
            sums.append(solved.copied(solved.covariance.slopes(column)).swapaxes(0, 1) @ columns.transpose(1, 2, 0))

        def squares(directions: Array) -> Array:
            moves = np.array([directions @ solved.covariance.slopes(each).swapaxes(0, 1) for each in columns])
            along = (moves[:, :, k] for k in range(directions.shape[1]))
            each = (outer_sum(move, solved.copied(solved.covariance.solve(move))) for move in along)
            return sum(each, np.zeros_like(covariance))

        return MeanCovariance(covariance, np.stack(sums, axis=2), squares)
