"""Adaptive Gauss-Hermite quadrature for one scalar random effect, with its exact gradient and curvature.

For one group let R(b) be the rows' log density when the effect is b = σu, and f(u) = R(σu) − u²/2. The nodes are
u = û + s·x, where û is f's mode and s⁻² = D = 1 − σ²R″ its curvature, and ℓ = log Σ w·s·exp(f(u) + x²/2). One node
gives the Laplace approximation. Derivatives in θ follow the nodes as û and s move.

Arrays are (parameters, nodes, members, groups), without the leading axes that they do not need.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.likelihood.family import Curvature, Family, Terms
from lrreport.likelihood.mixed.dependent import shared_out, split_weights
from lrreport.likelihood.mixed.factor import Factor, Sums
from lrreport.likelihood.mixed.laplace import MOST_STEPS, Climbing, Expansion, Laplace, weighed
from lrreport.likelihood.mixed.matrices import outer_sum
from lrreport.likelihood.mixed.model import normal_rule
from lrreport.likelihood.model import Sample
from lrreport.likelihood.newton import Local
from lrreport.likelihood.predictor import Predictor
from lrreport.likelihood.regression import Regression


class Nodes(NamedTuple):
    value: Array  # each group's ℓ
    shares: Array  # of the group's integral at each node
    offsets: Array  # u − û
    terms: Terms


class Mode(NamedTuple):
    """û, the derivatives R′ to R⁗ there, and D."""

    sigma: Array
    at: Array
    eta: list[Array]
    expansion: Expansion
    derivatives: tuple[Array, ...]
    precision: Array


class Quadrature(Laplace):
    def __init__(self, family: Family, predictors: Sequence[Predictor], factor: Factor, points: int) -> None:
        super().__init__(family, predictors, [factor])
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
    def _fixed(self) -> Regression:
        return Regression(self.family, self.predictors)

    @cached_property
    def _column_sums(self) -> list[Sums]:
        return [Sums(self.factor.groups, self.factor.levels, part.basis) for part in self.predictors]

    def _times(self, values: Array, power: int = 1) -> Array:
        """By the effect's covariate, which turns derivatives in η into derivatives in b."""
        return values if self._is_intercept else values * self.factor.basis[0] ** power

    def _shifted(self, eta: list[Array], effects: Array) -> list[Array]:
        return [eta[0] + self._times(self.factor.by_row(effects)), *eta[1:]]

    def _in_parameters(self, by_predictor: Sequence[Array], power: int = 0) -> Array:
        """Each group's sum of slopes in the predictors, as slopes in θ. That in σ is left at zero."""
        result = np.zeros((self.size, *by_predictor[0].shape[:-1], self.factor.levels))
        for predictor, sums, values in zip(self.predictors, self._column_sums, by_predictor, strict=False):
            result[self.blocks[predictor.name]] = sums(self._times(values, power))
        return result

    def _mixed(self, curvature: Curvature, power: int) -> Array:
        """The slopes in θ of R's derivative of order `power`, from the family's curvature of that order less one."""
        return -self._in_parameters([part for (first, _), part in curvature.items() if first == 0], power)

    def modes(self, theta: Array, sample: Sample, start: Array, precision: float = 1e-5) -> Array:
        """Newton's method in each group, until every step is below `precision`. A step that overshoots is halved."""
        family, sums, found = self.family.held(), self.factor.sums, np.full(start.shape, np.nan)
        active, eta, sigma = np.arange(len(start)), self.eta(theta, sample), theta[:, -1:]
        reach = 2 / (np.abs(sigma) * np.abs(self.factor.basis).max() + 1e-9)
        at, step, steepness = start, np.zeros_like(start), np.full(start.shape, np.inf)
        for _ in range(MOST_STEPS):
            terms = family.terms(sample.y, self._shifted(eta, sigma * at))
            slope = sigma * sums(self._times(sample.weigh(terms.score[0]))) - at
            bend = 1 + sigma**2 * sums(self._times(sample.weigh(terms.curvature[0, 0]), 2))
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

    def mode(self, theta: Array, sample: Sample, start: Array, precision: float = 1e-5) -> Mode:
        at, sigma, eta = self.modes(theta, sample, start, precision), theta[:, -1:], self.eta(theta, sample)
        terms, third, fourth = expansion = self.expansion(sample, self._shifted(eta, sigma * at))
        by_row = (terms.score[0], terms.curvature[0, 0], third[0, 0], fourth[0, 0])
        first, *others = (self.factor.sums(self._times(part, k + 1)) for k, part in enumerate(by_row))
        return Mode(sigma, at, eta, expansion, (first, *(-part for part in others)), 1 + sigma**2 * others[0])

    def nodes(self, mode: Mode, sample: Sample, points: int, family: Family | None = None) -> Nodes:
        x, weights = (part[:, None, None] for part in normal_rule(points))
        offsets = x / np.sqrt(mode.precision)
        at = mode.at + offsets
        if points == 1 and family is None:
            value, score, curvature = mode.expansion.terms
            terms = Terms(value[None], [part[None] for part in score], {k: part[None] for k, part in curvature.items()})
        else:
            terms = weighed((family or self.family).terms(sample.y, self._shifted(mode.eta, mode.sigma * at)), sample)
        logs = self.factor.sums(terms.value) - 0.5 * at**2 + (np.log(weights) + 0.5 * x**2)
        largest = logs.max(axis=0)
        shares = np.exp(logs - largest)
        total = shares.sum(axis=0)
        return Nodes(largest + np.log(total / np.sqrt(mode.precision)), shares / total, offsets, terms)

    def _derivatives(self, mode: Mode, nodes: Nodes, copies: Array | None) -> tuple[Array, Array]:
        """Each group's gradient, (parameters, members, groups), and the curvature of their total."""
        sigma, precision, (r1, r2, r3, r4) = mode.sigma, mode.precision, mode.derivatives
        (terms, third, fourth), sums, single = mode.expansion, self.factor.sums, len(nodes.shares) == 1
        r1_fixed, r2_fixed, r3_fixed = self._mixed(terms.curvature, 1), self._mixed(third, 2), self._mixed(fourth, 3)

        # How û, b̂, R″ and log s move with θ. The last parameter is σ.
        du = r1_fixed * (sigma / precision)
        du[-1] = (r1 + sigma * r2 * mode.at) / precision
        db = sigma * du
        db[-1] += mode.at
        dr2 = r2_fixed + r3 * db
        dlog = dr2 * (0.5 * sigma**2 / precision)
        dlog[-1] += sigma * r2 / precision

        # The same at each node, where the slope of f(u) + log s is `slopes`.
        at, shares = mode.at + nodes.offsets, nodes.shares if copies is None else nodes.shares * copies
        if single:
            node_du, node_db, node_r1, node_r2, node_fixed = (
                du[:, None],
                db[:, None],
                r1[None],
                r2[None],
                r1_fixed[:, None],
            )
        else:
            node_du = du[:, None] + nodes.offsets * dlog[:, None]
            node_db = sigma * node_du
            node_db[-1] += at
            node_r1, node_r2 = (
                sums(self._times(nodes.terms.score[0])),
                -sums(self._times(nodes.terms.curvature[0, 0], 2)),
            )
            node_fixed = self._mixed(nodes.terms.curvature, 1)
        off_mode = sigma * node_r1 - at
        slopes = self._in_parameters(nodes.terms.score) + off_mode * node_du + dlog[:, None]
        slopes[-1] += node_r1 * at
        gradient = np.einsum("kmg,pkmg->pmg", nodes.shares, slopes)

        # The second derivatives of û and log s enter through R″ and R′, with these multipliers.
        total = shares.sum(axis=0)
        on_log = total + (shares * off_mode * nodes.offsets).sum(axis=0)
        on_r2 = on_log * (0.5 * sigma**2 / precision)
        on_mode = ((shares * off_mode).sum(axis=0) + sigma * r3 * on_r2) / precision
        on_r1 = sigma * on_mode

        # The Hessian is `half` plus its transpose, less the rows' curvature in the predictors.
        half = outer_sum(db, on_r2 * r3_fixed + on_r1 * r2_fixed + 0.5 * (on_r2 * r4 + on_r1 * r3) * db)
        half += outer_sum(dlog, (1.5 * on_log - 0.5 * total) * dlog)
        half += outer_sum(node_db, shares * (node_fixed + 0.5 * node_r2 * node_db)) - outer_sum(
            node_du, 0.5 * shares * node_du
        )
        if not single:
            slopes -= gradient[:, None]
            half += outer_sum(slopes, 0.5 * shares * slopes)
        with_sigma = [(on_log * sigma / precision, dr2), (on_r2 * r3 + on_r1 * r2, du), (on_mode, r1_fixed + r2 * db)]
        half[:, -1] += sum(np.einsum("mg,pmg->mp", *pair) for pair in with_sigma)
        half[:, -1] += np.einsum("kmg,pkmg->mp", shares * node_r1, node_du)
        half[:, -1, -1] += (0.5 * on_log * r2 / precision).sum(axis=1)

        row_shares, row_r1, row_r2 = map(self.factor.by_row, (shares, on_r1, on_r2))
        row_r1, row_r2 = self._times(row_r1), self._times(row_r2, 2)
        rows = {
            pair: np.einsum("kmi,kmi->mi", row_shares, part) + row_r1 * third[pair] + row_r2 * fourth[pair]
            for pair, part in nodes.terms.curvature.items()
        }
        curvature = -(half + half.mT)
        curvature[:, :-1, :-1] += self._fixed.summed_curvature(rows, Sample(sigma), len(sigma))
        return gradient if copies is None else gradient * copies, curvature

    def _integrated(self, theta: Array, sample: Sample) -> tuple[Mode, Nodes, Array | None]:
        theta, start = self.recalled(theta, sample)
        inner, copies = split_weights(sample, self.clusters)
        # The last Newton step squares the error in the modes, to which ℓ is sensitive through D.
        precision = float(np.clip(np.sqrt(sample.tolerance) / 3, 1e-6, 3e-3)) if isinstance(sample, Climbing) else 1e-6
        mode = self.mode(theta, inner, start, precision)
        self.remember(sample, mode.at)
        return mode, self.nodes(mode, inner, self.points), copies

    def local(self, theta: Array, sample: Sample) -> Local:
        mode, nodes, copies = self._integrated(theta, sample)
        gradient, curvature = self._derivatives(mode, nodes, copies)
        value = nodes.value if copies is None else nodes.value * copies
        return Local(value.sum(axis=1), gradient.sum(axis=2).T, curvature)

    def information(self, theta: Array, sample: Sample) -> Array:
        return self.local(theta[None], sample).curvature[0]

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        _, nodes, copies = self._integrated(theta, sample)
        value = nodes.value if copies is None else nodes.value * copies
        return shared_out(value, self.clusters) + self.row_constants(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        return shared_out(self._derivatives(*self._integrated(theta[None], sample))[0][:, 0], self.clusters).T
