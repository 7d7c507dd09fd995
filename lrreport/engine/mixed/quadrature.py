"""Adaptive Gauss-Hermite quadrature for one scalar random effect (Liu and Pierce, 1994), with exact derivatives.

For one group let R(b) be the rows' log density when the effect is b = σu, and f(u) = R(σu) − u²/2. The nodes are
u = û + s·x, where û is f's mode and s⁻² = D = 1 − σ²R″ its Hessian, and ℓ = log Σ w·s·exp(f(u) + x²/2). One node
gives the Laplace approximation. Derivatives in θ follow the nodes as û and s move.

Arrays are (parameters, nodes, members, groups), without the leading axes that they do not need.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.family import NegHessian, Terms, entry
from lrreport.engine.mixed.averaging import normal_rule
from lrreport.engine.mixed.dependent import shared_out, split_weights
from lrreport.engine.mixed.factor import ColumnSums, Factor
from lrreport.engine.mixed.laplace import MOST_STEPS, Expansion, Laplace, mapped
from lrreport.engine.mixed.matrices import outer_sum
from lrreport.engine.mixed.memory import mode_precision
from lrreport.engine.mixed.model import shifted
from lrreport.engine.model import Sample
from lrreport.engine.newton import MOST_ROUNDS, Derivatives
from lrreport.engine.regression import Regression


class Mode(NamedTuple):
    """σ, û, the predictors without the effect, and D."""

    sigma: Array
    at: Array
    eta: list[Array]
    precision: Array

    def take(self, members: Array) -> "Mode":
        eta = [part[members] for part in self.eta]
        return Mode(self.sigma[members], self.at[members], eta, self.precision[members])


class Nodes(NamedTuple):
    value: Array  # each group's ℓ
    shares: Array  # of the group's integral at each node
    offsets: Array  # u − û
    terms: Terms


class Point(NamedTuple):
    """At the mode, or at each node: R′, R″, the slopes of R′ in θ with b held, and the slopes of u and b in θ."""

    r1: Array
    r2: Array
    r1_held: Array
    du: Array
    db: Array


class Motion(NamedTuple):
    """How the mode moves with θ: also R‴ there, the slopes of R″ with b held and in all, and those of log s."""

    point: Point
    r3: Array
    r2_held: Array
    dr2: Array
    dlog: Array


class Quadrature(Laplace):
    fixed: Regression
    is_approximate = False
    has_exact_hessian = True
    patience = MOST_ROUNDS

    def __init__(self, fixed: Regression, factor: Factor, points: int) -> None:
        super().__init__(fixed, [factor])
        (self.place,) = self.stacking.places
        self.factor, self.points = factor, points
        self._is_intercept = bool(np.allclose(factor.basis, 1, rtol=0, atol=1e-12))

    @property
    def width(self) -> int:
        return self.rows * (2 + self.points) // 2

    @property
    def cost(self) -> float:
        return 1e4 + 4 * (3 + self.points) * (
            self.rows * 12 * len(self.predictors) + self.factor.levels * self.size * 8
        )

    @cached_property
    def _column_sums(self) -> list[ColumnSums]:
        return [ColumnSums(self.factor.groups, part.basis) for part in self.predictors]

    def _times(self, values: Array, power: int = 1) -> Array:
        """By the effect's covariate, which turns derivatives in η into derivatives in b."""
        return values if self._is_intercept else values * self.factor.basis[0] ** power

    def _shifted(self, eta: list[Array], effects: Array) -> list[Array]:
        return shifted(eta, {self.place: self._times(self.factor.by_row(effects))})

    def _in_parameters(self, by_predictor: Sequence[Array], power: int = 0) -> Array:
        """Each group's sum of slopes in the predictors, as slopes in θ. That in σ is left at zero."""
        result = np.zeros((self.size, *by_predictor[self.place].shape[:-1], self.factor.levels))
        for predictor, sums, values in zip(self.predictors, self._column_sums, by_predictor, strict=False):
            if predictor.size and values.size > 1:
                result[self.blocks[predictor.name]] = sums(self._times(values, power))
        return result

    def _derivative(self, by_row: Array, order: int) -> Array:
        """R's derivative of `order`, from the family's score or from its Hessian's derivative of two orders less."""
        total = self.factor.sums(self._times(by_row, order))
        return total if order == 1 else -total

    def _held_slopes(self, neg_hessian: NegHessian, order: int) -> Array:
        """The slopes in θ, with b held, of R's derivative of `order`."""
        return -self._in_parameters([entry(neg_hessian, self.place, k) for k in range(len(self.predictors))], order)

    def modes(self, theta: Array, sample: Sample, start: Array, precision: float = 1e-5) -> Array:
        """Newton's method in each group, until every step is below `precision`. A step that overshoots is halved."""
        family, found = self.given_the_rest, np.full(start.shape, np.nan)
        active, eta, sigma = np.arange(len(start)), self.eta(theta, sample), theta[:, -1:]
        reach = 2 / (np.abs(sigma) / self.unit(eta, self.factor.predictors[0]) * np.abs(self.factor.basis).max() + 1e-9)
        at, step, steepness = start, np.zeros_like(start), np.full(start.shape, np.inf)
        for _ in range(MOST_STEPS):
            terms = family.terms(sample.y, self._shifted(eta, sigma * at))
            slope = sigma * self._derivative(sample.weigh(terms.score[self.place]), 1) - at
            bend = 1 - sigma**2 * self._derivative(sample.weigh(terms.neg_hessian[self.place, self.place]), 2)
            move = np.minimum(np.maximum(slope / np.maximum(bend, 0.1), -reach), reach)
            overshot = (np.abs(slope) > 0.9 * steepness) & (slope * step < -1e-9)
            if overshot.any():
                move[overshot] = -step[overshot] / 2
                step, steepness = np.where(overshot, -move, move), np.where(overshot, steepness, np.abs(slope))
            else:
                step, steepness = move, np.abs(slope)
            at = at + move
            going = np.abs(move).max(axis=1) > precision
            found[active[~going]] = at[~going]
            if not going.any():
                break
            if going.mean() < 0.7:
                sample, eta = sample.take(going.nonzero()[0]), [part[going] for part in eta]
                active, sigma, reach, at, step, steepness = (
                    part[going] for part in (active, sigma, reach, at, step, steepness)
                )
        return found

    def mode(self, theta: Array, sample: Sample, start: Array, precision: float = 1e-5) -> tuple[Mode, Expansion]:
        at, sigma, eta = self.modes(theta, sample, start, precision), theta[:, -1:], self.eta(theta, sample)
        expansion = self.expansion(sample, self._shifted(eta, sigma * at), self.place)
        return Mode(
            sigma, at, eta, 1 - sigma**2 * self._derivative(expansion.terms.neg_hessian[self.place, self.place], 2)
        ), expansion

    def nodes(self, mode: Mode, sample: Sample, points: int, at_mode: Terms | None = None) -> Nodes:
        x, weights = (part[:, None, None] for part in normal_rule(points))
        offsets = x / np.sqrt(mode.precision)
        at = mode.at + offsets
        if points == 1 and at_mode:
            terms = mapped(at_mode, lambda part: part[None])
        else:
            terms = self.terms(sample, self._shifted(mode.eta, mode.sigma * at))
        logs = self.factor.sums(terms.value) - 0.5 * at**2 + (np.log(weights) + 0.5 * x**2)
        largest = logs.max(axis=0)
        shares = np.exp(logs - largest)
        total = shares.sum(axis=0)
        return Nodes(largest + np.log(total / np.sqrt(mode.precision)), shares / total, offsets, terms)

    def _first_two(self, terms: Terms) -> tuple[Array, Array, Array]:
        r1, r2 = (
            self._derivative(terms.score[self.place], 1),
            self._derivative(terms.neg_hessian[self.place, self.place], 2),
        )
        return r1, r2, self._held_slopes(terms.neg_hessian, 1)

    def _motion(self, mode: Mode, expansion: Expansion) -> Motion:
        """From û = σR′(σû). The last parameter is σ."""
        (sigma, at, _, precision), (r1, r2, r1_held) = mode, self._first_two(expansion.terms)
        r3, r2_held = (
            self._derivative(expansion.first[self.place, self.place], 3),
            self._held_slopes(expansion.first, 2),
        )
        du = r1_held * (sigma / precision)
        du[-1] = (r1 + sigma * r2 * at) / precision
        db = sigma * du
        db[-1] += at
        dr2 = r2_held + r3 * db
        dlog = dr2 * (0.5 * sigma**2 / precision)
        dlog[-1] += sigma * r2 / precision
        return Motion(Point(r1, r2, r1_held, du, db), r3, r2_held, dr2, dlog)

    def _at_nodes(self, mode: Mode, motion: Motion, nodes: Nodes) -> tuple[Point, Array]:
        """Also the slopes of f(u) + log s at each."""
        at = mode.at + nodes.offsets
        if len(at) == 1:
            point = Point(*(part[..., None, :, :] for part in motion.point))
        else:
            du = motion.point.du[:, None] + nodes.offsets * motion.dlog[:, None]
            point = Point(*self._first_two(nodes.terms), du, mode.sigma * du)
            point.db[-1] += at
        slopes = self._in_parameters(nodes.terms.score) + (mode.sigma * point.r1 - at) * point.du + motion.dlog[:, None]
        slopes[-1] += point.r1 * at
        return point, slopes

    def _through_mode(
        self, mode: Mode, expansion: Expansion, motion: Motion, nodes: Nodes, node_r1: Array
    ) -> tuple[Array, NegHessian]:
        """The part of the Hessian that comes from the second derivatives of û and log s, in the form of `_neg_hessian`.

        Those follow from the second derivatives of R′ and R″ at the mode, which take `on_r1` and `on_r2`.
        """
        (sigma, at, _, precision), ((_, r2, r1_held, du, db), r3, r2_held, dr2, dlog) = mode, motion
        r4, r3_held = (
            self._derivative(expansion.second[self.place, self.place], 4),
            self._held_slopes(expansion.second, 3),
        )
        total, steepness = nodes.shares.sum(axis=0), nodes.shares * (sigma * node_r1 - at - nodes.offsets)
        on_log = total + (steepness * nodes.offsets).sum(axis=0)
        on_r2 = on_log * (0.5 * sigma**2 / precision)
        on_mode = (steepness.sum(axis=0) + sigma * r3 * on_r2) / precision
        on_r1 = sigma * on_mode
        half = outer_sum(db, on_r2 * r3_held + on_r1 * r2_held + 0.5 * (on_r2 * r4 + on_r1 * r3) * db)
        half += outer_sum(dlog, (1.5 * on_log - 0.5 * total) * dlog)
        with_sigma = [(on_log * sigma / precision, dr2), (on_r2 * r3 + on_r1 * r2, du), (on_mode, r1_held + r2 * db)]
        half[:, -1] += sum(np.einsum("mg,pmg->mp", *pair) for pair in with_sigma)
        half[:, -1, -1] += (0.5 * on_log * r2 / precision).sum(axis=1)
        first, second = self._times(self.factor.by_row(on_r1)), self._times(self.factor.by_row(on_r2), 2)
        return half, {pair: first * part + second * expansion.second[pair] for pair, part in expansion.first.items()}

    def _neg_hessian(self, half: Array, by_row: NegHessian, nodes: Nodes, point: Point) -> Array:
        """Minus the Hessian, which is `half` and its transpose, less the sum of a Hessian `by_row` in the predictors.

        To both is first added the mean over the nodes of the Hessian of f, with u moving along a straight line.
        """
        shares, row_shares = nodes.shares, self.factor.by_row(nodes.shares)
        half = half + outer_sum(point.db, shares * (point.r1_held + 0.5 * point.r2 * point.db))
        half -= outer_sum(point.du, 0.5 * shares * point.du)
        half[:, -1] += np.einsum("kmg,pkmg->mp", shares * point.r1, point.du)
        by_row = {
            k: by_row[k] + np.einsum("kmi,kmi->mi", row_shares, part) for k, part in nodes.terms.neg_hessian.items()
        }
        neg_hessian = -(half + half.mT)
        neg_hessian[:, :-1, :-1] += self.fixed.summed_neg_hessian(by_row, Sample(row_shares[0]), len(half))
        return neg_hessian

    def _integrated(self, theta: Array, sample: Sample) -> tuple[Mode, Expansion, Nodes, Array | float]:
        """The last item is the number of copies of each group."""
        theta, start = self.recalled(theta, sample)
        inner, copies = split_weights(sample, self)
        mode, expansion = self.mode(theta, inner, start, mode_precision(sample))
        self.remember(sample, mode.at)
        return mode, expansion, self.nodes(mode, inner, self.points, expansion.terms), 1.0 if copies is None else copies

    def _by_group(self, theta: Array, sample: Sample) -> Derivatives:
        """Each group's ℓ and gradient, and the Hessian of their total."""
        mode, expansion, nodes, copies = self._integrated(theta, sample)
        motion = self._motion(mode, expansion)
        point, slopes = self._at_nodes(mode, motion, nodes)
        gradient = np.einsum("kmg,pkmg->pmg", nodes.shares, slopes)
        nodes = nodes._replace(shares=nodes.shares * copies)
        neg_hessian = self._neg_hessian(*self._through_mode(mode, expansion, motion, nodes, point.r1), nodes, point)
        if self.points > 1:
            slopes -= gradient[:, None]
            neg_hessian -= outer_sum(slopes, nodes.shares * slopes)
        return Derivatives(nodes.value * copies, gradient * copies, neg_hessian)

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        value, gradient, neg_hessian = self._by_group(theta, sample)
        return Derivatives(value.sum(axis=1), gradient.sum(axis=2).T, neg_hessian)

    def information(self, theta: Array, sample: Sample) -> Array:
        return self.derivatives(theta[None], sample).neg_hessian[0]

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        *_, nodes, copies = self._integrated(theta, sample)
        return shared_out(nodes.value * copies, self.clusters) + self.row_constants(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        return shared_out(self._by_group(theta[None], sample).gradient[:, 0], self.clusters).T
