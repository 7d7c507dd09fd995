"""`changepoint(x)`: the slope in x changes at an estimated point (Hinkley, 1971)."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.design.matrix import SAME_SPACE
from lrreport.engine.model import Model, Options
from lrreport.engine.multimodal.changepoint import SegmentedRegression
from lrreport.errors import wrong
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Auxiliary, linear_target
from lrreport.models.extension import NO, Extension, own_predictors
from lrreport.models.part import Likelihood, Part
from lrreport.plan.syntax import Node, columns_in
from lrreport.results.base import Curve, Estimate, Finding
from lrreport.results.comparison import Restriction
from lrreport.results.fit import Profile

_CLEAR = 0.05  # the level at which a bend counts as established, so that its estimates have their usual distributions
_CURVE_POINTS = 40
_FEW_ROWS = 5  # on one side of the change point


def _engine(whole: Assembled) -> SegmentedRegression:
    assert isinstance(whole.model, SegmentedRegression)
    return whole.model


class ChangePoint(Part):
    @property
    def node(self) -> Node:
        return self.spec.formula.changepoints[0]

    @cached_property
    def x(self) -> Array:
        return self.evaluator.numbers(self.node, self.rows.frame)

    @cached_property
    def _units(self) -> tuple[float, float]:
        """The centre and scale by which the engine measures x."""
        if self.origin:
            return self.origin._units
        return (self.x.min() + self.x.max()) / 2, self.x.std() or 1.0

    def _shown(self, point: Any) -> Any:
        return self._units[0] + self._units[1] * point

    def build(self, whole: Assembled, inner: Likelihood) -> Likelihood:
        if len(self.spec.formula.changepoints) > 1:
            raise wrong("A model can have one change point.", "Fix the others, as in I((x - 3) * (x > 3)).")
        model = SegmentedRegression(inner.family, inner.model.predictors, (self.x - self._units[0]) / self._units[1])
        if not self.origin and (len(np.unique(self.x)) < 3 or len(model.hinges.places) < 2 or model.size > model.rows):
            raise wrong(
                f"Beside the other terms, {self.node} has too few distinct values to place a change point.",
                f"It needs at least four, and more rows than parameters. With few, use factor({self.node}).",
            )
        return inner._replace(model=model)

    def contains(self, smaller: Assembled, larger: Assembled) -> Extension:
        model = _engine(larger)
        if smaller.changepoint:
            alike = np.allclose(_engine(smaller).x, model.x)
            return Extension(shared=frozenset(list(model.blocks)[-2:])) if alike else NO
        if (point := _fixed_point(smaller, larger)) is None:
            return self.against_straight()
        shown = f"{self._shown(point):.6g}"
        words = f"The slope in {self.node} changes at {shown}, and the other terms are those of {smaller.name!r}."
        restriction = Restriction(words=words, symbols=f"change point = {shown}")
        completion = partial(_with_fixed_hinge, smaller.model, model, point)
        return Extension((restriction,), settled=frozenset({"mean"}), completions=(completion,))

    def against_straight(self) -> Extension:
        straight = Restriction(words=f"The slope in {self.node} does not change.", symbols="change of slope = 0")
        return Extension((straight,), unidentified=True, completions=(_unbent,))

    def auxiliaries(self, whole: Assembled, inner: list[Auxiliary]) -> list[Auxiliary]:
        change, named = np.eye(whole.model.size)[-2] / self._units[1], whole.coefficients
        slopes = [Auxiliary(f"Change of slope in {self.node}", linear_target(change))]
        if str(self.node) in named.names:
            line = named.names.index(str(self.node))
            after = linear_target(named.matrix[line] + change, named.shift[line])
            slopes.append(Auxiliary(f"Slope in {self.node} after the change", after))
        return [*inner, *slopes]

    @cached_property
    def _straight(self) -> list[float]:
        """The maximum without the bend, once it is known."""
        return []

    def _bend_p(self, whole: Assembled, theta: Array) -> float:
        model = _engine(whole)
        if not self._straight:
            self._straight.append(float(model.line.fit(whole.sample).loglik[0]))
        return model.hinges.exceedance(max(2 * (_loglik(whole, theta) - self._straight[0]), 0) / _inflation(model))

    def withheld(self, whole: Assembled, theta: Array, variable: str | None) -> tuple[Array, str] | None:
        if variable not in (None, *columns_in(self.node)) or self._bend_p(whole, theta) < _CLEAR:
            return None
        model = _engine(whole)
        lines = (whole.designs["mean"].express(column[None]) for column in (np.ones(1), model.x))
        directions = [np.pad(line[:, 0], (0, model.size - len(line))) for line in lines if line is not None]
        touched = np.linalg.qr(np.column_stack([*directions, *np.eye(model.size)[-2:]])).Q
        return touched, "depends on a change point that the data do not establish"

    def describe(self, whole: Assembled, theta: Array, covariance: Array, alpha: float) -> dict[str, Any]:
        """The change point's limits enclose every point that its profile does not reject."""
        from scipy.optimize import brentq

        model = _engine(whole)
        search, hinges, top = model.search(whole.sample, None, Options()), model.hinges, _loglik(whole, theta)
        cutoff = special.chdtri(1, alpha) * _inflation(model)

        def falls(points: Array) -> Array:
            return np.maximum(2 * (top - search.at(np.zeros(len(points), dtype=int), points).loglik), 0)

        def crossing(inner: int, outer: int) -> float | None:
            if not 0 <= outer < len(points) or not heights[outer] > cutoff or self._bend_p(whole, theta) >= alpha:
                return None
            return brentq(lambda at: falls(np.array([at]))[0] - cutoff, points[inner], points[outer], xtol=1e-7)

        even = np.linspace(hinges.places[0], hinges.places[-1], _CURVE_POINTS)
        points = np.unique(np.r_[hinges.places[hinges.spread(hinges.arc[-1] / (2 * _CURVE_POINTS))], even, theta[-1]])
        with np.errstate(all="ignore"):
            heights = falls(points)
            kept = np.flatnonzero((heights <= cutoff) | (points == theta[-1]))
            lower, upper = crossing(kept[0], kept[0] - 1), crossing(kept[-1], kept[-1] + 1)
            if lower is not None and upper is not None:
                close = np.linspace(lower, upper, _CURVE_POINTS // 2)
                points, heights = np.r_[points, close], np.r_[heights, falls(close)]
        limits = [None if limit is None else self._shown(limit) for limit in (lower, upper)]
        estimate = Estimate(
            estimate=self._shown(theta[-1]), lower=limits[0], upper=limits[1], interval="profile likelihood"
        )
        order, name = np.argsort(points), f"Change point of {self.node}"
        curve = Curve(x=self._shown(points[order]).tolist(), y=heights[order].tolist())
        return {"auxiliary": {name: estimate}, "profiles": {name: Profile(curve=curve, cutoff=cutoff)}}

    def small_sample_df(self, whole: Assembled, theta: Array, directions: Array) -> float | None:
        model = _engine(whole)
        return model.rows - model.size + 1 if model.is_least_squares and self.spec.dispersion is None else None

    def findings(self, whole: Assembled, theta: Array) -> list[Finding]:
        x, found = _engine(whole).x, []
        beyond = min((x < theta[-1]).sum(), (x > theta[-1]).sum())
        if self._bend_p(whole, theta) >= _CLEAR:
            message = (
                f"In {whole.name!r} the data do not establish a change of slope in {self.node}. The point could lie "
                "anywhere, and the slopes on its two sides are given without limits."
            )
            found.append(Finding(code="weakly_identified", severity="note", message=message))
        elif beyond < _FEW_ROWS:
            message = f"In {whole.name!r} one of the slopes in {self.node} rests on only {beyond} of the rows."
            remedy = "Check whether these rows are outliers before reading the bend as a change of slope."
            found.append(Finding(code="weakly_identified", severity="warning", message=message, remedy=remedy))
        return found


def _loglik(whole: Assembled, theta: Array) -> float:
    return float(whole.model.log_densities(theta[None], whole.sample).sum())


def _inflation(model: Model) -> float:
    """Roughly, by how much an estimated dispersion raises the mean of G² in a small sample."""
    return model.rows / max(model.rows - model.size, 0.5) if "dispersion" in model.blocks else 1.0


def _fixed_point(smaller: Assembled, larger: Assembled) -> float | None:
    """The point of the one hinge, if there is one, that `smaller` has beyond the columns of `larger`."""
    inner, outer, model = smaller.predictors["mean"], larger.predictors["mean"], _engine(larger)
    beyond = inner.basis - outer.total(inner.basis) @ outer.basis / model.rows
    if not (sizes := np.sqrt((beyond**2).mean(axis=1))).size or sizes.max() < SAME_SPACE:
        return None
    with np.errstate(all="ignore"):
        point = model.hinges.best(beyond[[sizes.argmax()]], np.ones((1, 1)))
    hinge = _leftover(model, point)
    if np.abs(beyond - np.outer(beyond @ hinge / (hinge @ hinge), hinge)).max() > 10 * SAME_SPACE:
        return None
    same_offset = larger.designs["mean"].express_offset(inner.offset, outer.offset) is not None
    return float(point[0]) if same_offset and smaller.spec.link_name == larger.spec.link_name else None


def _unbent(theta: Array, start: Array) -> Array:
    return np.c_[start[:, :-2], np.zeros((len(start), 2))]


def _leftover(model: SegmentedRegression, point: Array) -> Array:
    """What the other columns leave of the hinge."""
    mean, hinge = model.predictors[0], model.hinge(point)
    return (hinge - mean.total(hinge) @ mean.basis / model.rows)[0]


def _with_fixed_hinge(smaller: Model, larger: SegmentedRegression, point: float, theta: Array, start: Array) -> Array:
    mean, hinge, start = own_predictors(smaller, theta)["mean"], _leftover(larger, np.array([point])), start.copy()
    change = (mean - larger.predictors[0].offset) @ hinge / (hinge @ hinge)
    straight = mean - change[:, None] * larger.hinge(np.array([point]))
    start[:, larger.blocks["mean"]], start[:, -2], start[:, -1] = larger.predictors[0].nearest(straight), change, point
    return start
