"""Cox's model with normal frailties on the log hazard, by Laplace's approximation (Ripatti and Palmgren, 2000).

Risk sets tie all the effects together, so H = I + MᵀWM is one dense matrix. Here b = Mu are the effects on the columns
Z, and W is minus the Hessian of the log partial likelihood in b, none of which is left out.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, sum_by
from lrreport.engine.mixed.dependent import shared_out
from lrreport.engine.mixed.indicators import Indicators
from lrreport.engine.mixed.laplace import MOST_STEPS, ByRow, Laplace
from lrreport.engine.mixed.layout import Effects
from lrreport.engine.mixed.matrices import invert
from lrreport.engine.mixed.working import with_average_information
from lrreport.engine.model import Sample
from lrreport.engine.newton import Derivatives
from lrreport.engine.survival.cox import Columns, PartialLikelihood, RiskSetChances

_LAST_STEP = 1e-7  # of a mode. The gradient is differenced, so the modes must be far more exact than a fit
_LONGEST_STEP = 3.0
_MANY_EFFECTS = 400  # from which sums over risk sets are quicker than a dense product
_SOLVED = 1e-4  # the share of the gradient that a step may leave


class _Curvature(NamedTuple):
    """At the modes, on the columns of Z and then those of the mean."""

    chances: RiskSetChances
    derivatives: Derivatives
    half: Array  # WM
    inverse: Array  # of H
    log_det: Array


class Frailty(Laplace):
    fixed: PartialLikelihood

    @cached_property
    def lacks(self) -> frozenset:  # type: ignore[override]
        return super().lacks | self.fixed.lacks

    @property
    def cells(self) -> int:
        return self.effect_count * (self.fixed.width + self.effect_count)

    @property
    def width(self) -> int:
        return self.cells // 8

    @property
    def cost(self) -> float:
        count, others = self.effect_count, self.size - self.fixed.size
        return 3e5 + 6 * (1 + others) * self.fixed.width * (300 + 60 * count + count**2 / 8)

    @cached_property
    def _z(self) -> Indicators:
        return Indicators(self.factors)

    @cached_property
    def _columns(self) -> Array:
        """Z with the mean's columns after it, (effects + p, rows)."""
        return np.vstack([*(factor.columns() for factor in self.factors), self.fixed.basis])

    def _crossed(self, weights: Array) -> Array:
        cross = self._z.sums(self.fixed.basis * weights[:, None])
        return np.block([[self._z.crossed(weights), cross.mT], [cross, self.fixed.crossed(weights)]])

    def _chances(self, theta: Array, sample: Sample, modes: Array, basis: Array) -> RiskSetChances:
        effects = self._z.mapped(theta[:, self.fixed.size :], modes)
        return self.fixed.chances_at(self.eta(theta, sample)[0] + self._z.by_row(effects), sample, Columns(basis))

    def modes(self, theta: Array, sample: Sample, start: Array, precision: float = 1e-6) -> Array:
        """By Newton's method with step halving, in which H is never formed."""
        theta, found = np.broadcast_to(theta, (len(start), self.size)), np.full(start.shape, np.nan)
        modes, steps, best, active = start, np.zeros_like(start), np.full(len(start), -np.inf), np.arange(len(start))
        for _ in range(MOST_STEPS):
            trial = modes + steps
            value, step = self._step(theta[active], sample.take(active), trial)
            gained = value >= best - 1e-11 * (100 + np.abs(value))
            modes, best = np.where(gained[:, None], trial, modes), np.where(gained, value, best)
            # Among millions of events a small variance has modes in the hundreds, which move the log hazard little.
            lengths = np.abs([step, self._z.mapped(theta[active, self.fixed.size :], step)]).max(axis=2).min(axis=0)
            step /= np.maximum(lengths / _LONGEST_STEP, 1)[:, None]
            steps = np.where(gained[:, None], step, steps / 2)
            going = np.abs(steps).max(axis=1) > _LAST_STEP
            found[active[~going]] = np.where(np.isfinite(best)[:, None], modes + steps, np.nan)[~going]
            active, modes, steps, best = (part[going] for part in (active, modes, steps, best))
            if not active.size:
                break
        return found

    def _step(self, theta: Array, sample: Sample, modes: Array) -> tuple[Array, Array]:
        """The penalised log partial likelihood, and Newton's step."""
        z, entries, chances = (
            self._z,
            theta[:, self.fixed.size :],
            self._chances(theta, sample, modes, self._columns[:0]),
        )
        sets, expected = chances.sets, chances.expected(chances.sets.weight)

        def gathered(values: Array) -> Array:
            return z.mapped(entries, z.sums(values), transposed=True)

        def times_h(vectors: Array) -> Array:
            moves = z.by_row(z.mapped(entries, vectors))
            means = sets.sums(chances.risk * moves) * chances.inverse_total
            return vectors + gathered(expected * moves - chances.expected(sets.weight * means))

        pairs = zip(self.factors, self.loadings(theta), strict=True)
        diagonal = 1 + np.hstack([factor.sums(expected * line**2) for factor, lines in pairs for line in lines])
        value = np.vecdot(sets.events, chances.eta) - np.vecdot(sets.weight, chances.log_total)
        step = _conjugate_gradients(times_h, gathered(sets.events - expected) - modes, diagonal)
        return value - np.vecdot(modes, modes) / 2, step

    def _curvature(self, theta: Array, sample: Sample, modes: Array) -> _Curvature:
        theta, count = np.broadcast_to(theta, (len(modes), self.size)), self.effect_count
        chances = self._chances(theta, sample, np.nan_to_num(modes), self._columns)
        derivatives = chances.derivatives(self._crossed)
        back = partial(self._z.mapped, theta[:, self.fixed.size :], transposed=True)
        half = back(derivatives.neg_hessian[:, :count, :count])
        return _Curvature(chances, derivatives, half, *invert(back(half.mT) + np.eye(count)))

    def _by_row(self, theta: Array, sample: Sample, start: Array) -> ByRow:
        modes, z, count = self.modes(theta, sample, start), self._z, self.effect_count
        chances, (value, gradient, neg_hessian), half, inverse, log_det = self._curvature(theta, sample, modes)
        mapped = partial(z.mapped, np.broadcast_to(theta, (len(modes), self.size))[:, self.fixed.size :])
        covariance, weight, means = mapped(mapped(inverse).mT), chances.sets.weight, chances.means[:, :count]
        expected = chances.expected(weight)
        # The slope of log |H| in a row's η: over its risk sets, its chance times the excess of (z − z̄)ᵀ C (z − z̄).
        own = z.quadratic(covariance)
        if len(modes) == 1 and count > _MANY_EFFECTS:  # C z̄ is the mean of C z
            solved = self._chances(theta, sample, np.nan_to_num(modes), z.by_row(covariance[0])).means
        else:
            solved = covariance @ means
        typical = chances.sets.sums(chances.risk * own) * chances.inverse_total
        typical -= 2 * np.einsum("mks,mks->ms", means, solved)
        direct = (chances.expected(weight * typical) - own * expected) / 2
        for column, part in zip(self._columns[:count], solved.swapaxes(0, 1), strict=True):
            direct += column * chances.expected(weight * part)
        pull = np.matvec(inverse, mapped(z.sums(direct), transposed=True))
        moved = mapped(pull)
        slope = chances.sets.events - expected + direct
        slope += chances.expected(weight * np.vecmat(moved, means)) - expected * z.by_row(moved)
        whole, slopes, moves = z.sums(slope), [slope], np.zeros((2, len(modes), len(z.cells), count))
        for k, (i, j, groups) in enumerate(z.cells):
            held = np.vecdot(half[:, i], inverse[:, j])
            slopes.append(
                shared_out(whole[:, i] * modes[:, j] + gradient[:, i] * pull[:, j] - held, groups, self.copies)
            )
            moves[0, :, k, i], moves[1, :, k, j] = modes[:, j], gradient[:, i]
        value = np.repeat((value - (np.vecdot(modes, modes) + log_det) / 2)[:, None] / self.rows, self.rows, axis=1)
        return ByRow(value, slopes, modes, partial(_working, neg_hessian, covariance, moves[0] + mapped(moves[1])))

    def _found(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """The modes of one fit and H⁻¹."""
        modes = self.modes(theta[None], sample, self.recalled(theta[None], sample)[1])
        return modes, self._curvature(theta[None], sample, modes).inverse[0]

    def conditional_modes(self, theta: Array, sample: Sample) -> Effects:
        theta, start = self.recalled(theta, sample)
        return self._effects(self.modes(theta, sample, start))

    def predicted_effects(self, theta: Array, sample: Sample) -> tuple[Effects, Effects]:
        modes, inverse = self._found(theta, sample)
        places = (part[:, 0, 0].T for part in self._effects(np.arange(self.effect_count)[None]))
        return self._effects(modes), [inverse[each[:, :, None], each[:, None]] for each in places]

    def conditional_draw(self, theta: Array, sample: Sample) -> Effects:
        modes, inverse = self._found(theta, sample)
        return self._effects(
            modes + np.linalg.cholesky(inverse) @ np.random.default_rng(0).standard_normal(len(inverse))
        )

    def constant(self, theta: Array, sample: Sample) -> Array:
        return self.fixed.constant(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        """The plain slopes in the mean give way to Cox's score residuals, which allow for the baseline hazard.

        What the integral adds to them sums to zero, so it acts on columns centred by the expected events. Rows that
        separation has put out of risk then move no other row's score.
        """
        slope, *others = self.by_row(theta[None], sample).slopes
        beta, given = self.at_modes(theta, sample)
        chances, basis, groups = self.fixed.chances(beta[None], given), self.fixed.basis, self.fixed.groups
        (expected,) = chances.expected(chances.sets.weight)
        centres = sum_by(groups, (basis * expected).T).T / np.maximum(np.bincount(groups, expected), 1e-300)
        basis, beyond = basis - centres[:, groups], slope - chances.sets.events + expected
        return np.vstack([self.fixed.scores(beta, given).T + basis * beyond, *others]).T

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        roots = 1 if self.copies is None else np.sqrt(self.copies[:, None])
        return self.scores(theta, sample) / roots, np.arange(self.rows)

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        """From the baseline hazard at the predicted frailties, with new ones in their place."""
        beta, given = self.at_modes(theta, Sample(self.fixed.observed[None]))
        risk, hazard = self.fixed.baseline_hazard(beta, given)
        change = self.added(self.loadings(theta[None]), self.drawn(rng, count))[0] - given.offsets[0]
        return self.fixed.draw(risk * np.exp(change), hazard, rng, count)

    def starts(self, sample: Sample) -> Iterator[Array]:
        yield from map(self.inside, self.fixed_starts(sample))

    def resolutions(self, theta: Array) -> list[Array]:
        events = np.sum((self.fixed.observed[:, -1] > 0) * (1 if self.copies is None else self.copies))
        return [np.full((len(theta), 1), min(np.sqrt(factor.levels / events), 1)) for factor in self.factors]


def _working(neg_hessian: Array, covariance: Array, moves: Array) -> Array:
    """As `working_neg_hessian`. `moves`, (members, entries, effects), are the slopes of MMᵀ times the scores of b."""
    count, size = covariance.shape[1], neg_hessian.shape[1] - covariance.shape[1]
    pulled = np.hstack([neg_hessian[:, count:], moves @ neg_hessian[:, :count]])
    total = np.concatenate([pulled[..., count:], pulled[..., :count] @ moves.mT], axis=2)
    return with_average_information(total - pulled[..., :count] @ covariance @ pulled[..., :count].mT, size)


def _conjugate_gradients(times: Callable[[Array], Array], target: Array, diagonal: Array) -> Array:
    """Solves each member's positive definite system, with its `diagonal` as the preconditioner."""
    solution, left, direction = np.zeros(target.shape), target.copy(), target / diagonal
    size = np.vecdot(left, direction)
    goal = _SOLVED**2 * size
    for _ in range(2 * target.shape[1]):
        if not (going := size > goal).any():
            break
        product = times(direction)
        length = np.divide(size, np.vecdot(direction, product), out=np.zeros(len(size)), where=going)[:, None]
        solution += length * direction
        left -= length * product
        before, size = size, np.vecdot(left, left / diagonal)
        direction = left / diagonal + np.divide(size, before, out=np.zeros(len(size)), where=going)[:, None] * direction
    return solution
