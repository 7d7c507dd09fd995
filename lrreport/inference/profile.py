"""Profile likelihoods of any smooth function g of the parameters.

Whatever maximises ℓ(θ) − ρ (g(θ) − c)² / 2 also maximises ℓ among the θ with its own value of g. So one penalised
fit gives a point of the profile, near c, along with the profile's slope there, and a batch of them gives many.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.assembly.coefficients import Length, Target, floor_of
from lrreport.inference.fitted import Fitted
from lrreport.inference.robust import sandwich
from lrreport.likelihood.newton import Local, inverse_root

_STIFFNESS = 100.0  # ρ, in units of the target's precision
_FARTHEST = 300.0  # standard errors; a limit beyond this is open
_CURVE_POINTS = 15


class Points(NamedTuple):
    value: Array  # of g
    root: Array  # the square root of twice the fall in log-likelihood, signed as g − ĝ
    pull: Array  # c − g, which is the profile's slope over ρ
    slope: Array  # of `root`, in g
    theta: Array


@dataclass(frozen=True, eq=False)
class Profiler:
    fit: Fitted
    targets: Sequence[Target]

    @cached_property
    def _anchor(self) -> Array:
        """The estimate, or a point near it where the likelihood has not gone flat, as it does at infinity."""
        model, theta = self.fit.model, self.fit.theta[None]
        if not self.fit.separation:
            return model.inside(theta)
        ridge = 0.1 * np.sum([found.free @ found.free.T for found in self.fit.separation.values()], axis=0)

        def penalty(theta: Array, members: Array) -> Local:
            return Local(-0.5 * ((theta @ ridge) * theta).sum(axis=1), -theta @ ridge, ridge[None])

        return model.inside(model.fit(self.fit.sample, penalty=penalty, tolerance=1e-4).theta)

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
        root = inverse_root(information + np.diag(model.reach**-2.0), list(model.blocks.values()))
        return self._evaluate(every, self.fit.theta[None])[0], centre, np.linalg.norm(gradients @ root, axis=1)

    def _points(self, which: Array, aims: Array, start: Array | None = None) -> Points:
        estimate, _, unit = (part[which] for part in self._frame)
        stiffness = _STIFFNESS / unit**2

        def penalty(theta: Array, members: Array) -> Local:
            value, gradient = self._evaluate(which[members], theta)
            gap, pulled = aims[members] - value, stiffness[members, None] * gradient
            curvature = pulled[:, :, None] * gradient[:, None]
            for k, target in enumerate(self.targets[index] for index in which[members]):
                if isinstance(target, Length):
                    across = stiffness[members[k]] * target.matrix.T @ target.matrix - curvature[k]
                    curvature[k] -= np.fmin(gap[k] / value[k], 0.02) * across
            return Local(-0.5 * stiffness[members] * gap**2, gap[:, None] * pulled, curvature)

        if start is None or not self._regular:
            start = np.repeat(self._anchor, len(which), axis=0)
        fits = self.fit.model.fit(self.fit.sample, start, penalty=penalty, tolerance=1e-8)
        value = self._evaluate(which, fits.theta)[0]
        fall = 2 * (self.fit.maximum - fits.loglik) - stiffness * (aims - value) ** 2
        root = np.sign(value - estimate) * np.sqrt(np.maximum(fall, 0))
        with np.errstate(all="ignore"):
            slope = stiffness * (aims - value) / root
        return Points(value, np.where(fits.converged, root, np.nan), aims - value, slope, fits.theta)

    def limits(self, cutoffs: Array) -> Array:
        """(targets, 2): where twice the fall reaches each cutoff. Infinite if it never does; NaN if a fit failed."""
        which, side = np.repeat(np.arange(len(self.targets)), 2), np.tile([-1.0, 1.0], len(self.targets))
        _, centre, unit = (part[which] for part in self._frame)
        goal = np.sqrt(cutoffs)[which]
        # The search is over the aim's distance from the anchor, outwards, in standard errors.
        distance, near, far = goal.copy(), np.full(len(which), -np.inf), np.full(len(which), np.inf)
        found, live, start = np.full(len(which), np.nan), np.arange(len(which)), None
        floor = np.array([floor_of(target) for target in self.targets])[which]
        depth = (centre - floor) / unit
        room, near = np.where(side < 0, depth, np.inf), np.where(side < 0, near, -depth)
        for _ in range(40):
            distance = np.minimum(distance, room)
            outwards = side[live] * unit[live]
            points = self._points(which[live], centre[live] + outwards * distance[live], start)
            root = side[live] * points.root
            short = root < goal[live]
            near[live[short]], far[live[~short]] = distance[live[short]], distance[live[~short]]
            with np.errstate(all="ignore"):
                limit = points.value + side[live] * (goal[live] - root) / points.slope
                newton = (limit + points.pull * goal[live] / root - centre[live]) / outwards
            met = np.abs(root - goal[live]) < 1e-3
            flat = short & ((distance[live] > _FARTHEST) | ((np.abs(root) < 1e-3) & (distance[live] > 20)))
            # A bounded function, such as a risk, stops at its bound however hard it is pulled.
            stopped = np.abs(points.pull / outwards) > distance[live] / 2
            found[live[met]] = limit[met]
            found[live[flat]] = np.where(stopped, points.value, side[live] * np.inf)[flat]
            bottom = short & (distance[live] >= room[live])
            found[live[bottom]], met = floor[live[bottom]], met | bottom
            distance[live] = _next_distance(newton, distance[live], near[live], far[live])
            going = ~met & ~flat & (far[live] - near[live] > 1e-5)
            live, start = live[going], np.where(np.isnan(root)[:, None], self._anchor, points.theta)[going]
            if not live.size:
                break
        return found.reshape(-1, 2)

    def roots(self, which: Array, values: Array) -> Array:
        """The signed root of twice the fall in log-likelihood where target `which[k]` is held at `values[k]`."""
        points = self._points(which, values)
        for _ in range(2):
            points = self._points(which, values + points.pull, points.theta)
        correction = np.nan_to_num((values - points.value) * points.slope, posinf=0, neginf=0)
        return points.root + np.where(np.abs(points.root) > 1e-2, correction, 0)

    def curve(self, index: int, limits: Array) -> tuple[Array, Array]:
        """Values of one target from a little below its limits to a little above, and twice the fall at each."""
        _, centre, unit = (part[index] for part in self._frame)
        lower, upper = np.where(np.isfinite(limits), limits, centre + 5 * unit * np.array([-1, 1]))
        aims = lower + (upper - lower) * np.linspace(-0.12, 1.12, _CURVE_POINTS)
        points = self._points(np.full(_CURVE_POINTS, index), np.maximum(aims, floor_of(self.targets[index])))
        order = np.argsort(points.value)
        return points.value[order], points.root[order] ** 2


@dataclass(frozen=True, eq=False)
class RobustProfiler(Profiler):
    """Follows the same path, but judges each point by the cluster-robust score test, put on the normal scale."""

    blocks: Array

    def _points(self, which: Array, aims: Array, start: Array | None = None) -> Points:
        points = super()._points(which, aims, start)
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


def _next_distance(newton: Array, distance: Array, near: Array, far: Array) -> Array:
    """Newton's proposal where it stays inside the bracket and is no wild leap; else halve or widen the bracket."""
    stride = 2 * np.abs(distance) + 2
    lowest, highest = np.maximum(near, distance - stride), np.minimum(far, distance + stride)
    fallback = np.where(np.isinf(far), highest, np.where(np.isinf(near), lowest, (lowest + highest) / 2))
    return np.where((newton > lowest) & (newton < highest), newton, fallback)
