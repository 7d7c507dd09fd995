"""A model with Gaussian random effects in its predictors. Subclasses differ in how they integrate them out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.family import Dispersed, Quantity
from lrreport.engine.mixed.averaging import averaging_rule
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.layout import Effects, Layout
from lrreport.engine.mixed.matrices import singular_cholesky
from lrreport.engine.mixed.stacking import Stacking
from lrreport.engine.mixed.system import System, spread
from lrreport.engine.model import Ability, Model, Options, Sample
from lrreport.engine.newton import EXACT, Fits
from lrreport.engine.separation import Separation

_ONE = np.ones((1, 1))
_MANY_LEVELS = 200  # with this many levels in every factor, a second maximum is not looked for
_TYPICAL_INFORMATION = 0.3  # of one row about a predictor, where the family states no expected information
_PLAINLY_HIGHER = 1.0  # a failed search that gains this much shows that a fit is not the maximum
_VANISHED = 1e-5  # a standard deviation that is this share of one effect's standard error is zero


class MixedModel(Model):
    """θ is that of `fixed`, the model given the effects, and then the entries of each factor's Λ.

    The factor with most effects must come first.
    """

    is_approximate = False
    """Whether Laplace's approximation is all that this integrator has."""

    def __init__(self, fixed: Model, factors: Sequence[Factor]) -> None:
        own = [(name, block.stop - block.start) for name, block in fixed.blocks.items()][len(fixed.predictors) :]
        Model.__init__(self, fixed.family, fixed.predictors, own + [(factor.name, factor.size) for factor in factors])
        self.fixed, self.factors, self.copies = fixed, tuple(factors), fixed.copies
        self.stacking = Stacking([predictor.name for predictor in self.predictors], factors)

    def conditional(self, theta: Array, sample: Sample) -> tuple[Effects, System]:
        """The modes and the negative Hessian there. An integrator without one overrides each method that calls this."""
        raise NotImplementedError

    def conditional_modes(self, theta: Array, sample: Sample) -> Effects:
        """The modes of u given the response, each (effects, 1, members, levels)."""
        return self.conditional(theta, sample)[0]

    def predicted_effects(self, theta: Array, sample: Sample) -> tuple[Effects, Effects]:
        """The modes of u, and for each factor their conditional covariances, (levels, effects, effects)."""
        modes, system = self.conditional(theta[None], sample)
        return modes, system.level_covariances()

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.stacking.factors)

    @property
    def cells(self) -> int:
        """Of the dense matrices that one fit needs."""
        return self.layout.cells

    @cached_property
    def clusters(self) -> Array:  # type: ignore[override]
        return self.layout.clusters[: self.rows]

    @cached_property
    def lacks(self) -> frozenset[Ability]:  # type: ignore[override]
        return frozenset(() if self.clusters.any() else ("density by unit", "scores by unit"))

    def loadings(self, theta: Array) -> list[Array]:
        """Of each factor, on the stacked rows."""
        return [factor.loadings(theta[:, self.blocks[factor.name]]) for factor in self.stacking.factors]

    def added(self, loadings: Sequence[Array], effects: Effects) -> dict[int, Array]:
        """What the effects add to each predictor that has any, by its place."""
        return self.stacking.by_predictor(spread(self.stacking.factors, loadings, effects)[0])

    def with_effects(self, theta: Array, effects: Effects, sample: Sample | None = None) -> list[Array]:
        return shifted(self.eta(theta, sample), self.added(self.loadings(theta), effects))

    def given(self, theta: Array, effects: Effects, sample: Sample) -> tuple[Array, Sample]:
        """The θ of `fixed` and the sample, with the effects as offsets, that describe one fit given those effects."""
        offsets = [*sample.offsets, *[np.zeros((1, 1))] * (len(self.predictors) - len(sample.offsets))]
        offsets = shifted(offsets, self.added(self.loadings(theta[None]), effects))
        return theta[: self.fixed.size], Sample(sample.y, sample.weights, tuple(offsets))

    def at_modes(self, theta: Array, sample: Sample) -> tuple[Array, Sample]:
        return self.given(theta, self.conditional_modes(theta[None], sample), sample)

    def drawn(self, rng: np.random.Generator, count: int) -> Effects:
        return [rng.standard_normal((factor.width, 1, count, factor.levels)) for factor in self.factors]

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        return self.family.simulate(self.with_effects(theta[None], self.drawn(rng, count)), rng, (count, self.rows))

    def batch_eta(self, theta: Array, sample: Sample) -> list[Array]:
        """The predictors with each member's predicted effects."""
        return self.with_effects(theta, self.conditional_modes(theta, sample), sample)

    def row_eta(self, theta: Array, sample: Sample) -> list[Array]:
        return self.batch_eta(theta[None], sample)

    def cumulative(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """At one draw of the effects given the response, the rows are independent and follow the family.

        The modes would not do, since they lie closer to the data than the true effects do.
        """
        return self.fixed.cumulative(*self.given(theta, self.conditional_draw(theta, sample), sample))

    def conditional_draw(self, theta: Array, sample: Sample) -> Effects:
        """From the normal approximation at the modes, whose covariance is H⁻¹."""
        modes, system = self.conditional(theta[None], sample)
        return list(map(np.add, modes, system.drawn(np.random.default_rng(0))))

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        with np.errstate(all="ignore"):
            found = self.fixed.separation(*self.at_modes(theta, sample))
        wider = np.eye(self.size, self.fixed.size)
        return {name: replace(each, free=wider @ each.free) for name, each in found.items()}

    def average(self, theta: Array, shares: Array, quantity: Quantity, averaged: bool = False) -> tuple[Array, Array]:
        """A row's effects add one normal variable to each predictor, so the rule has only that many dimensions."""
        places = self.stacking.places
        if not averaged or (self.family.link.name == "identity" and places == [0]):
            return super().average(theta, shares, quantity)
        roots, eta = self._row_roots(theta), self.eta(theta)
        value, widening, gradient = np.zeros(roots.shape[2:]), np.zeros(roots.shape), np.zeros(theta.shape)
        for node, weight in zip(*averaging_rule(len(places), np.nan_to_num(roots).max()), strict=True):
            moved = shifted(eta, dict(zip(places, np.tensordot(node, roots, (0, 1)), strict=True)))
            values, slopes = self.family.predicted(quantity, moved)
            value += weight * values
            for place, (predictor, slope) in enumerate(zip(self.predictors, slopes, strict=False)):
                gradient[:, self.blocks[predictor.name]] += weight * predictor.total(shares * slope)
                if place in places:
                    widening[places.index(place)] += weight * node[:, None, None] * slope
        for move in 1e-6 * np.eye(self.size)[self.fixed.size :]:
            change = (self._row_roots(theta + move) - self._row_roots(theta - move)) / 2e-6
            gradient[:, move.argmax()] = (shares * widening * change).sum(axis=(0, 1, 3))
        return (shares * value).sum(axis=1), gradient

    def _row_roots(self, theta: Array) -> Array:
        """(predictors, predictors, members, rows): the Cholesky factor of the covariance that the effects add."""
        count = len(self.stacking.places)
        loadings = np.array(self.stacking.copies(np.concatenate(self.loadings(theta)))[:count])
        return singular_cholesky(np.einsum("kemi,lemi->mikl", loadings, loadings)).transpose(2, 3, 0, 1)

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """What penalised least squares leaves of each predictor's columns, in the rows and in the effects."""
        system, stacking = self.conditional(theta[None], sample)[1], self.stacking
        if 0 not in stacking.places:
            roots, rows = self.fixed.information_roots(*self.at_modes(theta, sample))
            return np.pad(roots, ((0, 0), (0, self.size - self.fixed.size))), rows
        system = system.reweighted(np.abs(stacking.diagonal(system.weights)))
        columns = np.zeros((self.fixed.size, len(stacking.directions), self.rows))
        for place, along in zip(stacking.places, stacking.directions.T, strict=True):
            predictor = self.predictors[place]
            columns[self.blocks[predictor.name]] = along[:, None] * predictor.basis[:, None]
        effects, left = system.smooth(columns.reshape(len(columns), 1, -1))
        left *= np.sqrt(system.weights)
        owners = np.concatenate(
            [np.arange(left.shape[2]) % self.rows, *(np.tile(f.first_rows, f.width) for f in self.factors)]
        )
        lines = np.zeros((self.size, len(owners)))
        np.concatenate([left[:, 0], *(line[:, 0] for part in effects for line in part)], axis=1, out=lines[: len(left)])
        return lines.T, owners

    # The search.

    def resolutions(self, theta: Array) -> list[Array]:
        """For each factor, (members, 1): about the standard error of one level's effect, were it fixed."""
        eta, found = self.eta(theta), []
        expected = self.family.held().expected(np.zeros((1, 1)), eta)
        for factor in self.factors:
            unit = self.unit(eta, factor.predictors[0])
            each = expected[0, 0] if expected and factor.predictors[0] == "mean" else _TYPICAL_INFORMATION / unit**2
            error = np.sqrt(factor.levels / (each.mean(axis=1, keepdims=True) * self.observations))
            found.append(error if self._has_units(factor.predictors[0]) else np.fmin(error, 1))
        return found

    def _has_units(self, predictor: str) -> bool:
        if predictor == "mean":
            return not self.family.link.unit_free
        return list(self.blocks).index(predictor) in self.family.in_own_units

    def unit(self, eta: list[Array], predictor: str) -> Array:
        """(members, 1): one, or where the predictor is in the response's units the residual standard deviation."""
        if predictor != "mean":
            return self.family.unit(eta, list(self.blocks).index(predictor)) if self._has_units(predictor) else _ONE
        return np.exp(eta[1].mean(axis=1, keepdims=True) / 2) if self._has_units(predictor) else _ONE

    def scales(self, theta: Array) -> Array:
        """(members, parameters): the distance over which the likelihood's Hessian changes with each."""
        scales = np.ones(theta.shape)
        for place in self.family.in_own_units:
            scales[:, self.blocks[self.predictors[place].name]] = self.family.unit(self.eta(theta), place)
        for factor, resolution in zip(self.factors, self.resolutions(theta), strict=True):
            scales[:, self.blocks[factor.name]] = resolution + np.abs(theta[:, self.blocks[factor.name]])
        return scales

    def bend(self, theta: Array, gradient: Array, neg_hessian: Array) -> None:
        """Add to a negative Hessian in the covariances what comes from their curve in Λ."""
        for factor in self.factors:
            block = self.blocks[factor.name]
            neg_hessian[:, block, block] -= factor.bend(theta[:, block], gradient[:, block])

    def inside(self, theta: Array) -> Array:
        """A zero variance is a stationary point whatever the data, so no fit may start there."""
        theta = self._fixed_inside(theta)
        for factor, resolution in zip(self.factors, self.resolutions(theta), strict=True):
            places = self.blocks[factor.name].start + factor.diagonal
            theta[:, places] = np.where(np.abs(theta[:, places]) > 0.1 * resolution, theta[:, places], 0.5 * resolution)
        return theta

    def _fixed_inside(self, theta: Array) -> Array:
        return np.hstack([self.fixed.inside(theta[:, : self.fixed.size]), theta[:, self.fixed.size :]])

    def fixed_starts(self, sample: Sample) -> Iterator[Array]:
        return (np.pad(theta, ((0, 0), (0, self.size - self.fixed.size))) for theta in self.fixed.starts(sample))

    def starts(self, sample: Sample) -> Iterator[Array]:
        """Moment estimates from the family's guesses at the mean, and then the fixed part's own starts."""
        plain = self.fixed_starts(sample)
        theta = next(plain)
        yield self._by_moments(theta.copy(), sample)
        yield from map(self.inside, (theta, *plain))

    def _by_moments(self, theta: Array, sample: Sample) -> Array:
        eta = self.eta(theta, sample)
        guess = self.family.guess(sample.y, eta, 0)
        left, kept, rows = guess - eta[0], 1.0, self.observations
        weigh = Sample(sample.y, None if self.copies is None else sample.weights).weigh
        for factor in (factor for factor in reversed(self.factors) if set(factor.predictors) == {"mean"}):
            for place, column in zip(self.blocks[factor.name].start + factor.diagonal, factor.basis, strict=True):
                squares = factor.sums(weigh(column**2)) + 1e-9
                effects = factor.sums(weigh(left * column)) / squares
                between = (effects**2 * squares).mean(axis=1, keepdims=True)
                total = weigh(left**2).sum(axis=1, keepdims=True)
                within = np.maximum(total - between * factor.levels, 0) / max(rows - factor.levels, 1)
                share = np.clip(np.nan_to_num(1 - within / between), 0.2, 1 if rows > factor.levels else 0.5)
                theta[:, place] = np.sqrt(share * between / squares.mean())[:, 0]
                left = left - column * factor.by_row(share * effects)
                kept = kept * (1 - share * (2 - share) * factor.levels / rows)
        if isinstance(self.family, Dispersed) and (predictor := self.predictors[1]).size:
            change = self.family.guess(sample.y, [guess - left, *eta[1:]], 1) - np.log(kept) - eta[1]
            theta[:, self.blocks[predictor.name]] += predictor.total(change) / self.rows
        return self.inside(theta)

    @property
    def given_effects(self) -> Model:
        return self.fixed

    def fit_unguarded(self, sample: Sample, start: Array | None, options: Options) -> Fits:
        """A single exact fit is tried from other variances too. A variance that has all but vanished is set to zero."""
        fits = super().fit_unguarded(sample, start, options)
        single = len(fits.theta) == 1 and options.tolerance <= EXACT and options.is_free
        with np.errstate(all="ignore"):
            if single and min(factor.levels for factor in self.factors) < _MANY_LEVELS:
                others = self._other_starts(fits.theta if fits.converged[0] else next(self.starts(sample)))
                for piece in pieces(len(others), self.width):
                    found = self.optimise(sample, np.zeros(len(others[piece]), dtype=int), others[piece], options)
                    counts = found.converged | (found.loglik > fits.loglik + _PLAINLY_HIGHER)
                    best = [np.where(counts, found.loglik, -np.inf).argmax()]
                    if not fits.converged[0] or found.loglik[best] > fits.loglik + 1e-4:
                        fits = fits.improved(
                            np.zeros(1, dtype=int), Fits(found.theta[best], found.loglik[best], found.converged[best])
                        )
            for factor, resolution in zip(self.factors, self.resolutions(fits.theta), strict=True):
                own = fits.theta[:, self.blocks[factor.name]]
                own[np.abs(own) < _VANISHED * resolution] = 0
        return fits

    def _other_starts(self, theta: Array) -> Array:
        """Small and large variances, and each effect large alone; fewer where a fit is costly."""
        effects = sum(factor.width for factor in self.factors)
        large = np.vstack([np.zeros(effects), np.ones(effects), np.eye(effects)[: effects * (effects > 1)]])
        large = large[: int(1e9 / self.cost)]
        starts = np.repeat(self._fixed_inside(theta), len(large), axis=0)
        sizes = iter(large.T)
        for factor, resolution in zip(self.factors, self.resolutions(theta), strict=True):
            block = self.blocks[factor.name]
            high = max(
                3 * resolution[0, 0] * np.sqrt(self.observations / factor.levels), 2 * np.abs(theta[0, block]).max()
            )
            starts[:, block] = 0
            for place in block.start + factor.diagonal:
                starts[:, place] = np.where(next(sizes), high, 0.2 * resolution[0, 0])
        return starts

    @cached_property
    def reach(self) -> Array:
        reach = super().reach
        for factor in self.factors:
            reach[self.blocks[factor.name]] = np.inf if self._has_units(factor.predictors[0]) else 1.0
        return reach


def shifted(eta: Sequence[Array], changes: dict[int, Array]) -> list[Array]:
    return [part + changes[place] if place in changes else part for place, part in enumerate(eta)]
