"""Profile likelihoods of any smooth function g of the parameters.

Whatever maximises ℓ(θ) − ρ (g(θ) − c)² / 2 also maximises ℓ among the θ with its own value of g. So one penalised
fit gives a point of the profile, near c, along with the profile's slope there, and a batch of them gives many.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.attempts import best_of
from lrreport.engine.newton import Derivatives, Fits, Objective, inverse_root
from lrreport.inference.draws import draws_from
from lrreport.inference.fitted import Fitted
from lrreport.inference.intervals.limit_search import LimitSearch
from lrreport.inference.tests.robust import sandwich
from lrreport.models.coefficients import Target, floor_of

_STIFFNESS = 30.0  # ρ, in units of the target's precision
_MOST_BENT = 20_000  # rows times parameters; with more, the likelihood is seldom flat
_CURVE_POINTS, _FEWEST_FITTED = 15, 6
_EVEN = 0.005  # of their distance: limits this nearly symmetric show a parabola
_CURVE_BUDGET = 1e8  # nominal nanoseconds
_WEAK_RIDGE, _STRONG_RIDGE = 0.1, 100.0  # one keeps a separated fit near its estimate, the other undoes the separation
_HELD = 1e-3  # standard errors from its value, within which a target counts as held there
_MOST_CORRECTIONS, _STIFFENING = 4, 5.0


class Points(NamedTuple):
    value: Array  # of g
    root: Array  # the square root of twice the fall in log-likelihood, signed as g − ĝ
    pull: Array  # c − g, which is the profile's slope over ρ
    slope: Array  # of `root`, in g
    theta: Array
    stiffness: Array  # ρ


@dataclass(frozen=True, eq=False)
class Profiler:
    fit: Fitted
    targets: Sequence[Target]
    known: Sequence[Array] = field(default=(), kw_only=True)  # further starts, each (1, p), on other branches

    farthest: ClassVar[float] = 200  # standard errors; a limit beyond this is open
    exact_slope: ClassVar[bool] = True

    @cached_property
    def _anchor(self) -> Array:
        """The estimate, or a point near it where the likelihood has not gone flat, as it does at infinity."""
        return self._shrunk(_WEAK_RIDGE) if self.fit.separation else self.fit.model.inside(self.fit.theta[None])

    @cached_property
    def _spare_starts(self) -> list[Array]:
        """Under separation a profile has branches: the separated rows stay at infinity, or come back from it."""
        if not (self.fit.separation or self.known):
            return []
        has_vanished = self.fit.separation.keys() == {"zero"} and not self.fit.is_separated
        if has_vanished and self.fit.model.predictors[-1].size == 1:
            return [self.fit.theta[None], *self.known]  # one vanished chance, which every fit tries to bring back
        undone = [self._shrunk(_STRONG_RIDGE)] if self.fit.separation else []
        # A zero part can separate in several ways, and shrinking may lose the estimate's own.
        own = [self.fit.theta[None]] if "zero" in self.fit.model.blocks or not self.fit.separation else []
        return [*own, self._anchor, *undone, *self.known]

    def _shrunk(self, strength: float) -> Array:
        """The fit with a ridge penalty on the directions of separation, about zero or, where θ has units, its start."""
        model, sample = self.fit.model, self.fit.sample
        ridge = strength * np.sum([found.free @ found.free.T for found in self.fit.separation.values()], axis=0)
        with np.errstate(all="ignore"):
            centre = 0.0 if model.family.link.unit_free else next(model.starts(sample))

        def penalty(theta: Array, members: Array) -> Derivatives:
            pull = (theta - centre) @ ridge
            return Derivatives(-0.5 * (pull * (theta - centre)).sum(axis=1), -pull, ridge[None])

        return model.inside(model.fit(sample, penalty=penalty, tolerance=1e-4).theta)

    @cached_property
    def _regular(self) -> bool:
        return bool(np.array_equal(self._anchor[0], self.fit.theta))

    def _evaluate(self, which: Array, theta: Array) -> tuple[Array, Array]:
        theta = np.broadcast_to(theta, (len(which), theta.shape[1]))
        values, gradients = np.empty(len(which)), np.empty(theta.shape)
        with np.errstate(all="ignore"):
            for index in np.unique(which):
                values[which == index], gradients[which == index] = self.targets[index](theta[which == index])
        return values, gradients

    @cached_property
    def _frame(self) -> tuple[Array, Array, Array]:
        """Each target's estimate, its value at the anchor, and its standard error there."""
        every, model = np.arange(len(self.targets)), self.fit.model
        centre, gradients = self._evaluate(every, self._anchor)
        information = self.fit.information if self._regular else model.information(self._anchor[0], self.fit.sample)
        root = inverse_root(information + np.diag(model.reach**-2.0), list(model.blocks.values()), absolute=True)
        return self._evaluate(every, self.fit.theta[None])[0], centre, np.linalg.norm(gradients @ root, axis=1)

    @property
    def _strides(self) -> Array:
        """The standard errors in which a search for limits counts its distance."""
        return self._frame[2]

    def _bend(self, which: Array, theta: Array, gradient: Array, pull: Array, whole: Array) -> Array | float:
        """The Hessian that the targets' own bend gives the penalty, by differences: `whole`, or its downward part.

        Where the likelihood is nearly flat, as near separation or a zero variance, the optimiser zigzags without it.
        """
        count, size = gradient.shape
        if self._straight[which].all() or size * self.fit.model.rows > _MOST_BENT:
            return 0.0
        moved = np.broadcast_to(theta, gradient.shape)[:, None] + np.diag(self._nudges)
        change = (
            self._evaluate(which.repeat(size), moved.reshape(-1, size))[1].reshape(count, size, size)
            - gradient[:, None]
        )
        scaled = np.nan_to_num(-pull[:, None, None] * change * self._nudges, posinf=0, neginf=0)
        values, vectors = np.linalg.eigh((scaled + scaled.mT) / 2)
        kept = np.where(whole[:, None], values, np.maximum(values, 0))
        return (vectors * kept[:, None]) @ vectors.mT / np.outer(self._nudges, self._nudges)

    @cached_property
    def _nudges(self) -> Array:
        return 1e-5 / np.sqrt(np.maximum(np.abs(np.diag(self.fit.information)), self.fit.model.reach**-2.0))

    @cached_property
    def _straight(self) -> Array:
        every = np.arange(len(self.targets))
        here, there = (self._evaluate(every, self._anchor + step * self._nudges)[1] for step in (0, 1e4))
        return np.asarray(np.isclose(here, there, rtol=1e-9, atol=0).all(axis=1))

    def _penalty(self, which: Array, aims: Array, stiffness: Array) -> Objective:
        floors = np.array([floor_of(self.targets[index]) for index in which])

        def penalty(theta: Array, members: Array) -> Derivatives:
            value, gradient = self._evaluate(which[members], theta)
            gap, rho = aims[members] - value, stiffness[members]
            neg_hessian = rho[:, None, None] * gradient[:, :, None] * gradient[:, None]
            # On the sphere where a length is right, its upward bend cancels the likelihood's, and must be kept too.
            near = gap < 0.2 * (value - floors[members])
            neg_hessian += self._bend(which[members], theta, gradient, rho * gap, near & np.isfinite(floors[members]))
            return Derivatives(-0.5 * rho * gap**2, (rho * gap)[:, None] * gradient, neg_hessian)

        return penalty

    def _best_fits(self, which: Array, aims: Array, stiffness: Array, start: Array | None) -> Fits:
        """The penalised fit for each aim: the highest from `start` and the spare starts."""
        starts = [*([] if start is None else [start]), *self._spare_starts] or [self._anchor]
        every = np.concatenate([np.broadcast_to(each, (len(which), each.shape[1])) for each in starts])
        members = np.tile(np.arange(len(which)), len(starts))
        penalty = self._penalty(which[members], aims[members], stiffness[members])
        return best_of(self.fit.model.fit(self.fit.sample, every, penalty=penalty, tolerance=1e-7), members)

    def _points(self, which: Array, aims: Array, start: Array | None = None, stiffer: float = 1.0) -> Points:
        estimate, _, unit = (part[which] for part in self._frame)
        stiffness = stiffer * _STIFFNESS / unit**2
        fits = self._best_fits(which, aims, stiffness, start)
        value = self._evaluate(which, fits.theta)[0]
        fall = 2 * (self.fit.maximum - fits.loglik) - stiffness * (aims - value) ** 2
        root = np.sign(value - estimate) * np.sqrt(np.maximum(fall, 0))
        with np.errstate(all="ignore"):
            slope = stiffness * (aims - value) / root
        return Points(value, np.where(fits.converged, root, np.nan), aims - value, slope, fits.theta, stiffness)

    def limits(self, cutoff: float) -> Array:
        """(targets, 2): where twice the fall reaches `cutoff`. Infinite if it never does; NaN if the fits fail."""
        searches = [
            LimitSearch(centre, side * unit, np.sqrt(cutoff), floor_of(target), self.farthest)
            for target, centre, unit in zip(self.targets, self._frame[1], self._strides, strict=True)
            for side in (-1, 1)
        ]
        live, start = np.arange(len(searches)), None
        while live.size:
            points = self._points(live // 2, np.array([searches[k].aim for k in live]), start)
            for place, k in enumerate(live):
                searches[k].update(points.value[place], points.root[place], points.slope[place], self.exact_slope)
            going = np.array([searches[k].limit is None for k in live])
            # A point that is out where the likelihood is flat is no start for the next.
            start = np.where(np.isnan(points.root)[:, None], self._anchor, points.theta)[going]
            live, start = live[going], start if self._regular else None
        return np.array([search.limit for search in searches]).reshape(-1, 2)

    def limits_and_roots(self, cutoff: float, nulls: Sequence[float]) -> tuple[Array, Array]:
        """`limits`, and the signed roots at `nulls`, (targets, nulls). An accepted null is within the limits."""
        limits, count = self.limits(cutoff), len(self.targets)
        if not nulls:
            return limits, np.empty((count, 0))
        which, values = np.arange(count).repeat(len(nulls)), np.tile(nulls, count)
        points = self._held(which, values)
        roots = self._roots_at(which, values, points)
        outside = (values < limits[which, 0]) | (values > limits[which, 1])
        if (missed := np.flatnonzero(outside & (roots**2 < cutoff))).size:  # the test found a higher branch
            limits = replace(self, known=[points.theta[[k]] for k in missed]).limits(cutoff)
            np.minimum.at(limits[:, 0], which[missed], values[missed])
            np.maximum.at(limits[:, 1], which[missed], values[missed])
        return limits, roots.reshape(count, -1)

    def _held(self, which: Array, values: Array) -> Points:
        """The points at which the targets have these values, by the method of multipliers.

        Under separation a target can come near its value on one branch and reach it only on another. A penalty that
        grows stiffer tells them apart.
        """
        unit, growth = self._frame[2][which], _STIFFENING if self.fit.separation else 1.0
        points = self._points(which, values)
        for count in range(1, _MOST_CORRECTIONS + 1):
            if not (np.abs(points.value - values) > _HELD * unit).any():
                break
            points = self._points(which, values + points.pull / growth, points.theta, growth**count)
        return points

    def simulated_roots(self, value: float, rng: np.random.Generator, count: int) -> Array:
        """The signed root at `value` for the first target, in data simulated there. NaN where a fit failed."""
        which = np.zeros(count, dtype=int)
        theta = self._held(which[:1], np.array([value])).theta
        (model,), draw = draws_from([self.fit.assembled], theta[0]).build()
        sample, stiffness = draw(rng, count), np.full(count, _STIFFNESS / self._frame[2][0] ** 2)
        free, aims, start = model.fit(sample, tolerance=1e-6), np.full(count, value), theta
        for _ in range(3):
            held = model.fit(sample, start, penalty=self._penalty(which, aims, stiffness), tolerance=1e-6)
            reached, start = self._evaluate(which, held.theta)[0], held.theta
            pull, aims = aims - reached, aims - reached + value
        fall = 2 * (free.loglik - held.loglik) - stiffness * pull * (pull - 2 * (value - reached))
        roots = np.sign(self._evaluate(which, free.theta)[0] - value) * np.sqrt(np.maximum(fall, 0))
        return np.where(free.converged & held.converged, roots, np.nan)

    def _roots_at(self, which: Array, values: Array, points: Points) -> Array:
        """The signed root of twice the fall in log-likelihood at `values`, from points near them.

        No θ beats the penalised maximum, which bounds the fall from below. The bound is exact to second order in the
        gap, and errs towards a larger p-value where a value is out of reach.
        """
        estimate, gap = self._frame[0][which], values - points.value
        fall = points.root**2 + points.stiffness * gap * (2 * points.pull - gap)
        return np.sign(values - estimate) * np.sqrt(np.maximum(fall, 0))

    def curve(self, index: int, limits: Array) -> tuple[Array, Array]:
        """Values of one target from a little below its limits to a little above, and twice the fall at each.

        Where fits are costly, few are made. The signed root is nearly straight, so it is interpolated between them.
        """
        estimate, centre, unit = (part[index] for part in self._frame)
        lower, upper = np.where(np.isfinite(limits), limits, centre + 5 * unit * np.array([-1, 1]))
        is_cheap = _CURVE_POINTS * max(len(self._spare_starts), 1) * self.fit.model.cost <= _CURVE_BUDGET
        is_even = bool(np.isfinite(limits).all()) and abs(lower + upper - 2 * estimate) < _EVEN * (upper - lower)
        count = _CURVE_POINTS if is_cheap else 2 if is_even else _FEWEST_FITTED
        aims = lower + (upper - lower) * np.linspace(-0.12, 1.12, count)
        points = self._points(np.full(count, index), np.maximum(aims, floor_of(self.targets[index])))
        order = np.argsort(points.value)
        values, roots = points.value[order], points.root[order]
        if is_cheap or not np.isfinite([values, roots]).all():
            return values, roots**2
        if values[0] < estimate < values[-1]:
            values, roots = np.insert([values, roots], np.searchsorted(values, estimate), [estimate, 0], axis=1)
        grid = np.linspace(values[0], values[-1], _CURVE_POINTS)
        return grid, np.interp(grid, values, roots) ** 2


@dataclass(frozen=True, eq=False)
class RobustProfiler(Profiler):
    """Follows the same path, but judges each point by the cluster-robust score test, put on the normal scale."""

    blocks: Array

    farthest = 20
    exact_slope = False

    @cached_property
    def _strides(self) -> Array:
        """Among large units the sandwich's can be hundreds of times the model's."""
        if self.fit.separation:
            return self._frame[2]
        gradients = self._evaluate(np.arange(len(self.targets)), self._anchor)[1]
        parts = sandwich(self.fit.assembled, self.fit.theta, self.blocks, known=self.fit.information)
        return np.fmax(self._frame[2], np.sqrt(np.diag(parts.covariance(gradients))))

    def _points(self, which: Array, aims: Array, start: Array | None = None, stiffer: float = 1.0) -> Points:
        points = super()._points(which, aims, start, stiffer)
        root, slope = np.full((2, len(which)), np.nan)
        for k in np.flatnonzero(~np.isnan(points.root)):
            gradient = self._evaluate(which[k : k + 1], points.theta[k : k + 1])[1]
            parts = sandwich(self.fit.assembled, points.theta[k], self.blocks)
            with np.errstate(all="ignore"):
                se = np.sqrt(parts.covariance(gradient)[0, 0])
                t = -(gradient[0] @ parts.step) / se
                root[k] = -np.sign(t) * special.ndtri(special.stdtr(parts.df(gradient), -abs(t)))
                slope[k] = root[k] / t / se
        return points._replace(root=root, slope=slope)

    def _roots_at(self, which: Array, values: Array, points: Points) -> Array:
        correction = np.nan_to_num((values - points.value) * points.slope, posinf=0, neginf=0)
        return points.root + np.where(np.abs(points.root) > 1e-2, correction, 0)
