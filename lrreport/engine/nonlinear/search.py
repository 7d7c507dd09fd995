"""Least squares for a curve, with no need of a start.

Parameters in which the curve is linear are always solved for (variable projection: Golub and Pereyra 1973; Kaufman
1975). The others are tried at many values of the sizes that the data suggest, and the best trials are refined by
Levenberg and Marquardt's method. The trials do not depend on the response, so a batch shares them.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, distinct_rows, evenly_spaced, pieces, spans, sum_by
from lrreport.engine.nonlinear.expression import Expression
from lrreport.engine.predictor import Predictor

_FEWEST_POINTS, _POINTS_A_PARAMETER = 300, 20  # with more distinct rows than these allow, a share of them is searched
_TRIALS = (1, 200, 1000, 3000)  # by the number of nonlinear parameters
_TRIAL_CELLS = 6_000_000  # trials × points × coefficients
_RIDGE = 1e-14  # on normal equations that have a unit diagonal
_HIGHEST_DAMPING = 1e10
_MOST_ROUNDING = 1e-10  # as a share of the response
_DETERMINED = 1e-8  # the least singular value of a Jacobian with columns of unit length that counts towards its rank


class Effort(NamedTuple):
    """How many trials are refined for each nonlinear parameter, for how long, and to what relative gain."""

    trials: int
    rounds: int
    tolerance: float


THOROUGH, QUICK = Effort(12, 300, 1e-13), Effort(2, 20, 1e-5)


class Found(NamedTuple):
    theta: Array  # (members, attempts, p), the best first
    squares: Array  # the residual sum of squares of each, which is infinite where the curve is undefined


def distinct_points(expression: Expression, predictors: Sequence[Predictor]) -> tuple[Array, Array]:
    """As `distinct_rows`. Doses far below the largest are still told apart, since ranks stand in for the columns."""
    columns = [np.unique(each, return_inverse=True)[1] for each in expression.columns]
    columns += [line for each in predictors for line in (*each.basis, each.offset)]
    return distinct_rows(np.column_stack(np.broadcast_arrays(*columns)))


class Search:
    """θ is that of the parameters' `predictors`, in turn. `stated` holds any starting values, by parameter."""

    def __init__(
        self,
        expression: Expression,
        predictors: Sequence[Predictor],
        stated: Mapping[int, float],
        response: Array,
        weights: Array,
    ) -> None:
        """`response` is the observed one on the scale of the link, with its `weights`, both (rows,)."""
        self.stated, self.whole = stated, predictors
        self.blocks = spans(each.size for each in predictors)
        self.size = self.blocks[-1].stop
        first, self._kinds = distinct_points(expression, predictors)
        most = max(_FEWEST_POINTS, _POINTS_A_PARAMETER * self.size)
        self._kept = evenly_spaced(len(first), most)
        self._weights, self._totals = weights, np.bincount(self._kinds, weights)[self._kept]
        self._root = np.sqrt(self._totals)
        self.expression = expression.take(first[self._kept])
        self.predictors = [each.take(first[self._kept]) for each in predictors]
        self.observed = self.pooled(response[None])
        self._linear = np.repeat([j in expression.linear for j in range(len(predictors))], [p.size for p in predictors])
        self.nonlinear = sum(bool(each.size) and j not in expression.linear for j, each in enumerate(predictors))

    def pooled(self, values: Array) -> Array:
        """(members, points): the weighted means of identical rows."""
        values = np.broadcast_to(values, (len(values), len(self._kinds)))
        if len(self._totals) == len(self._kinds):
            return values[:, np.argsort(self._kinds)]
        return sum_by(self._kinds, (values * self._weights).T)[self._kept].T / self._totals

    def _linearised(self, theta: Array) -> tuple[Array, Array]:
        """The weighted curve, (members, points), and its Jacobian, (members, p, points). Undefined curves are NaN."""
        values = [each.at(theta[:, block]) for each, block in zip(self.predictors, self.blocks, strict=True)]
        value, slopes, _ = self.expression.at(values, 1, continuous=True)
        jacobian = np.empty((len(theta), self.size, len(self._root)))
        for each, block, slope in zip(self.predictors, self.blocks, slopes, strict=True):
            jacobian[:, block] = slope[:, None] * (each.basis * self._root)
        value = value * self._root + 0 * np.einsum("mpi,mpi->m", jacobian, jacobian)[:, None]
        jacobian[~np.isfinite(value).all(axis=1)] = 0
        return value, jacobian

    def _solved(self, theta: Array, target: Array) -> tuple[Array, Array, Array]:
        """θ with its linear parameters at their best, and the residuals and the Jacobian there."""
        value, jacobian = self._linearised(theta)
        if self._linear.any():
            theta = theta.copy()
            theta[:, self._linear] += (step := _least_squares(jacobian[:, self._linear], target - value))
            foretold = value + np.vecmat(step, jacobian[:, self._linear])
            value, jacobian = self._linearised(theta)
            # Where vast parts cancel, the search would go on to fit rounding error.
            value[np.abs(value - foretold).max(axis=1) > _MOST_ROUNDING * np.abs(target).max(axis=1)] = np.nan
        return theta, target - value, jacobian

    def _from_values(self, values: Array) -> Array:
        """θ nearest to giving each parameter one value, (trials, parameters), in every row."""
        unit = [(each.nearest(np.zeros((1, 1))), each.nearest(np.ones((1, 1)))) for each in self.whole]
        return np.hstack([zero + (one - zero) * values[:, [j]] for j, (zero, one) in enumerate(unit)])

    def _drawn(self, count: int) -> Array:
        """(count, parameters): places among the columns or the response, their spans, and reciprocals and logs."""
        rng, shape = np.random.default_rng(0), (count, len(self.predictors))
        sources = [each[np.isfinite(each)] for each in self.expression.data]
        sources = [each for each in sources if each.size and each.any()] or [np.ones(1)]
        sources = 3 * sources + [self.observed[0]]
        which, shares = rng.integers(len(sources), size=shape), rng.random(shape)
        place, span = np.empty((2, *shape))
        for index, source in enumerate(sources):
            place[which == index] = np.quantile(source, shares[which == index])
            span[which == index] = np.ptp(source) or 1
        span *= np.exp(rng.uniform(-5, 2, shape))
        plain = np.exp(rng.normal(0, 1, shape))
        size = np.where(rng.random(shape) < 0.5, np.abs(place) * plain, span)
        kinds = [place, size, -size, 1 / size, -1 / size, np.log(size), -np.log(size), plain, -plain]
        values = np.choose(rng.choice(len(kinds), shape, p=np.array([4, 3, 1, 3, 1, 2, 1, 4, 1]) / 20), kinds)
        near = slice(count // 4)  # a quarter of the trials are about the stated start, and the first is that itself
        for j, value in self.stated.items():
            values[near, j], values[0, j] = value * plain[near, j], value
        return np.where(np.isfinite(values), values, 1)

    @cached_property
    def _trials(self) -> tuple[Array, Array, Array]:
        """θ of those at which the curve is defined; the curves with no linear part; and orthonormal bases of that."""
        count = min(_TRIALS[min(self.nonlinear, len(_TRIALS) - 1)], _TRIAL_CELLS // (len(self._root) * self.size + 1))
        with np.errstate(all="ignore"):
            theta = self._from_values(self._drawn(max(count, 1)))
            theta[:, self._linear] = 0
            value, jacobian = self._linearised(theta)
            defined = np.isfinite((value**2).sum(axis=1))
            lines = _unit_lines(jacobian[defined][:, self._linear])[0]
        gram = lines @ lines.mT + 1e-10 * np.eye(lines.shape[1])
        return theta[defined], value[defined], np.linalg.inv(np.linalg.cholesky(gram)) @ lines

    def as_stated(self) -> Array:
        """(1, p): the stated start, with one for each parameter that has none."""
        return self._from_values(np.array([[self.stated.get(j, 1.0) for j in range(len(self.predictors))]]))

    @property
    def is_defined(self) -> bool:
        return bool(len(self._trials[0]))

    def _ranked(self, target: Array) -> Array:
        """(members, trials): the trials in the order of their sums of squares."""
        _, value, bases = self._trials
        order, own = np.empty((len(target), len(value)), dtype=np.intp), np.matvec(bases, value)
        for piece in pieces(len(target), own.size + len(value), cells=500_000):
            along = (target[piece] @ bases.reshape(-1, target.shape[1]).T).reshape(len(target[piece]), *own.shape) - own
            squares = (value**2).sum(axis=1) - 2 * target[piece] @ value.T - np.einsum("mtk,mtk->mt", along, along)
            order[piece] = np.argsort(squares, axis=1)
        return order

    def fit(self, target: Array, effort: Effort) -> Found:
        """`target` is as `pooled` gives it. Trials are taken ever more thinly down the ranks, to reach other basins."""
        target, trials = target * self._root, self._trials[0]
        count = effort.trials * self.nonlinear + 1
        ranks = np.unique(np.geomspace(1, max(len(trials) / 4, 1), count).round().astype(int) - 1)
        chosen = self._ranked(target)[:, np.union1d(ranks, np.arange(min(count // 3, len(trials))))]
        if self.stated and effort is THOROUGH:
            chosen = np.c_[np.zeros(len(chosen), dtype=int), chosen]
        theta, squares = trials[chosen.ravel()], np.empty(chosen.size)
        members = np.arange(len(target)).repeat(chosen.shape[1])
        with np.errstate(all="ignore"):
            for piece in pieces(len(theta), len(self._root) * self.size, cells=500_000):
                theta[piece], squares[piece] = self._refined(theta[piece], target[members[piece]], effort)
        return self._ordered(theta.reshape(*chosen.shape, -1), squares.reshape(chosen.shape), target)

    def _ordered(self, theta: Array, squares: Array, target: Array) -> Found:
        """A curve can often be written in two ways. Of equal fits, the one nearest the start comes first."""
        floor = squares.min(axis=1, keepdims=True) * (1 + 1e-7) + 1e-22 * (target**2).sum(axis=1, keepdims=True)
        order = np.lexsort((self._distance(theta), np.maximum(squares, floor)))
        return Found(np.take_along_axis(theta, order[..., None], axis=1), np.take_along_axis(squares, order, axis=1))

    def _distance(self, theta: Array) -> Array:
        """From the stated start, by sign and then by ratio. Without one, nonlinear parameters are best positive."""
        distance = np.zeros(theta.shape[:-1])
        for j, (each, block) in enumerate(zip(self.predictors, self.blocks, strict=True)):
            value, start = theta[..., block] @ each.basis.mean(axis=1) + each.offset.mean(), self.stated.get(j)
            apart = (value < 0) / 10 if start is None else (value - start) / (np.abs(value) + abs(start) + 1e-300)
            squared = np.nan_to_num(apart) ** 2
            distance += squared * np.where((squared < 1 - 1e-9) & (j in self.expression.linear), 0.01, 1)
        return distance.round(8)

    def _refined(self, theta: Array, target: Array, effort: Effort) -> tuple[Array, Array]:
        theta, residual, jacobian = self._solved(theta, target)
        squares, damping = _squares(residual), np.full(len(theta), 1e-3)
        active = np.flatnonzero(np.isfinite(squares) & bool(self.nonlinear))
        for _ in range(effort.rounds):
            if not active.size:
                break
            step = _least_squares(jacobian[active], residual[active], damping[active, None] * ~self._linear)
            trial = self._solved(theta[active] + step, target[active])
            gain = 1 - _squares(trial[1]) / squares[active]
            better = gain > 0
            for whole, part in zip((theta, residual, jacobian), trial, strict=True):
                whole[active[better]] = part[better]
            squares[active] = _squares(residual[active])
            damping[active] *= np.where(better, 0.1, 8)
            active = active[~(np.abs(gain) < effort.tolerance) & (damping[active] < _HIGHEST_DAMPING)]
        return theta, squares

    def conditioning(self, theta: Array) -> Array:
        """(members, p): the singular values of the Jacobian, with its columns of unit length, the largest first.

        A column that is negligible beside the curve itself, as when a factor of it is zero, counts as none.
        """
        with np.errstate(all="ignore"):
            value, jacobian = self._linearised(theta)
            lines, lengths = _unit_lines(jacobian)
            moves = lengths * np.maximum(np.abs(theta), self.typical_size)
            lines[(moves < 1e-9 * np.linalg.norm(value, axis=1, keepdims=True)) & ~self._linear] = 0
        values = np.linalg.svd(lines, compute_uv=False)
        return np.pad(values, ((0, 0), (0, self.size - values.shape[1])))

    @cached_property
    def typical_size(self) -> Array:
        return np.abs(self._fitting).mean(axis=0)

    @cached_property
    def _fitting(self) -> Array:
        """θ of some trials that follow the data, disturbed so that no parameter is zero or like another."""
        rng, target = np.random.default_rng(1), self.observed * self._root
        order = self._ranked(target)[0]
        theta = self._trials[0][order[np.geomspace(1, len(order), 40).astype(int) - 1]]
        noise = rng.standard_normal((len(theta), len(self._root))) * self._root
        with np.errstate(all="ignore"):
            moved = theta.copy()
            for block in self.blocks:
                moved[:, block] += (
                    0.05
                    * np.abs(theta[:, block]).max(axis=1, keepdims=True, initial=0)
                    * (rng.uniform(-1, 1, theta[:, block].shape))
                )
            theta = np.where(np.isfinite(self._linearised(moved)[0].sum(axis=1))[:, None], moved, theta)
            theta = self._solved(theta, target + 0.3 * (self.observed.std() or 1) * noise)[0]
        return np.nan_to_num(theta)

    @cached_property
    def typical(self) -> Array:
        """Values of θ that are in no way special, those with the best determined parameters first."""
        values = self.conditioning(self._fitting)
        return self._fitting[np.argsort(-np.log(values + 1e-12).sum(axis=1), kind="stable")]

    def rank(self, theta: Array, tolerance: float = _DETERMINED) -> Array:
        """How many parameters the rows determine at each θ."""
        return np.count_nonzero(self.conditioning(theta) > tolerance, axis=1)


def _squares(residual: Array) -> Array:
    return np.nan_to_num(np.vecdot(residual, residual), nan=np.inf, posinf=np.inf)


def _unit_lines(jacobian: Array) -> tuple[Array, Array]:
    lengths = np.sqrt(np.vecdot(jacobian, jacobian))
    lengths[~(lengths > 1e-150)] = 1
    return jacobian / lengths[..., None], lengths


def _least_squares(jacobian: Array, residual: Array, damping: Array | float = 0.0) -> Array:
    lines, lengths = _unit_lines(jacobian)
    gram, diagonal = lines @ lines.mT, np.arange(lines.shape[1])
    gram[:, diagonal, diagonal] += _RIDGE + damping
    return np.linalg.solve(gram, np.matvec(lines, residual)[..., None])[..., 0] / lengths
