"""Newton's method on a batch of maximisations at once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array

EXACT = 1e-10
"""The Newton decrement at which a reported fit stops. The decrement is about twice the log-likelihood left to gain."""

ROUGH = 1e-3
"""The decrement at which a replicate stops. Its last step is added unseen, which leaves an error far below this."""

MOST_ROUNDS = 250
_MOST_CUTS = 25  # of one step, by the line search
_NEARLY = 30  # the most by which a last decrement may exceed the tolerance
_SHORT_STEP = 1e-4  # beside the reach. After an exact step the error is about its square, however many the rows
_LONGEST_FALL = 30  # a larger decrement says nothing of how the last steps converge
_NEAR_ZERO = 0.05  # of a parameter's last value
_FLAT = 1e-9  # the decrement at which an ascent may end where the objective is not concave
_RIDGE = 1e-12
_LARGE = 30
_SMALL, _MANY = 14, 12  # the order of a small matrix; and how many of them, for each of its lines, are many


class Derivatives(NamedTuple):
    """A function near one point for each member: (b,), (b, p), and minus the Hessian (b, p, p)."""

    value: Array
    gradient: Array
    neg_hessian: Array


Objective = Callable[[Array, Array], Derivatives]
"""Takes parameters, (b, p) or one shared (1, p), and the b members' positions in the batch."""


@dataclass(frozen=True, eq=False)
class Fits:
    """A fit never raises: each member has its own status."""

    theta: Array  # (members, parameters)
    loglik: Array
    converged: Array
    modes: Array | None = None  # of any random effects that were searched for, (members, effects)
    neg_hessian: Array | None = None  # as the last step took it, and so only good enough to foretell other fits

    def plus(self, constant: Array) -> "Fits":
        return replace(self, loglik=self.loglik + constant)

    def improved(self, members: Array, other: "Fits") -> "Fits":
        """Take `other`, a second attempt at `members`, wherever it did better."""
        gain = other.loglik - np.nan_to_num(self.loglik[members], nan=-np.inf)
        better = np.where(other.converged, gain > np.where(self.converged[members], 0, -ROUGH), gain > ROUGH)
        theta, loglik, converged = self.theta.copy(), self.loglik.copy(), self.converged.copy()
        chosen = members[better]
        theta[chosen], loglik[chosen] = other.theta[better], other.loglik[better]
        converged[chosen] = other.converged[better]
        return replace(self, theta=theta, loglik=loglik, converged=converged)


def maximise(
    objective: Objective,
    start: Array,
    count: int,
    *,
    blocks: Sequence[slice],
    reach: Array | float = np.inf,
    tolerance: float = EXACT,
    within: Array | None = None,
    patience: int = MOST_ROUNDS,
    exact_hessian: bool = False,
    rounds: int = MOST_ROUNDS,
) -> Fits:
    """Maximise from `start` until the Newton decrement is below `tolerance`, with a backtracking line search.

    The parameters within each of `blocks` share a unit of measurement. No step moves a parameter by more than its
    `reach`, or than the largest parameter's size if that is more. `within` holds a projector for each member, onto
    the directions in which it may move. A direction in which the objective is flat is left alone, and one in which it
    rises for ever is followed until the gain is negligible, so the value is the supremum. A member is given up
    once it has tried more than `patience` points at which the objective is not defined.

    The last step is added unseen. Where its shortness and the fall of the decrement foretell an error below a tenth of
    the tolerance, a somewhat larger decrement will do. That fall is quadratic with an `exact_hessian`, else linear.
    """
    theta = np.array(np.broadcast_to(start, (count, start.shape[-1])))
    value, decrement = np.full(count, -np.inf), np.full(count, np.inf)
    step, cuts = np.zeros_like(theta), np.zeros(count, dtype=int)
    converged, undefined = np.zeros(count, dtype=bool), np.zeros(count, dtype=int)
    active, trial, neg_hessian = np.arange(count), start, np.zeros((*theta.shape, theta.shape[1]))
    with np.errstate(all="ignore"):
        for number in range(rounds):
            derivatives = objective(trial, active)
            sound = np.isfinite(
                derivatives.value + derivatives.gradient.sum(axis=1) + derivatives.neg_hessian.sum(axis=(1, 2))
            )
            gained = sound & (derivatives.value >= value[active] - 1e-12 * (100 + np.abs(derivatives.value)))
            moved, stuck = active[gained], active[~gained]
            if stuck.size:
                derivatives = Derivatives(*(part[gained] for part in derivatives))
            theta[moved] += step[moved]
            before = np.minimum(np.where(cuts[moved] == 0, decrement[moved], 0), _LONGEST_FALL)
            value[moved], cuts[moved] = derivatives.value, 0
            newton, decrement[moved], concave = _newton_step(
                derivatives, blocks, None if within is None else within[moved]
            )
            step[moved] = _limited(newton, theta[moved], reach)
            left = decrement[moved]
            stride = (np.abs(step[moved]) / reach).max(axis=1, initial=0)
            error = left * np.maximum((left / before) ** (1 if exact_hessian else 0.5), stride)
            foretold = (error < tolerance / 10) & (left < _NEARLY * tolerance)
            if exact_hessian and np.isfinite(reach).all():
                foretold |= (stride < _SHORT_STEP) & (left < ROUGH * np.minimum(before, 1))
            foretold &= concave & (number > 0)
            # Where the objective bends upwards a small decrement may be a saddle, where each is four times the last.
            is_flat = (np.maximum(left, before) < min(tolerance, _FLAT)) & ((left < 3 * before) | (before == 0))
            done = moved[ended := foretold | np.where(concave, left < tolerance, is_flat)]
            neg_hessian[done] = derivatives.neg_hessian[ended]
            theta[done] += step[done] * (1 - 1e-4)  # just short, in case the maximum is the very edge of the domain
            value[done] += decrement[done] / 2
            converged[done] = True
            step[stuck] *= 0.3
            cuts[stuck] += 1
            undefined[active] += ~sound
            lost = ~np.isfinite(value[active]) | (cuts[active] > _MOST_CUTS) | (undefined[active] > patience)
            active = active[~converged[active] & ~lost]
            if not active.size:
                break
            trial = theta[active] + step[active]
    # Rounding error can stall the iteration just short of an exact tolerance.
    return Fits(theta, np.where(np.isfinite(value), value, np.nan), converged | (decrement < 1e-6), None, neg_hessian)


def _newton_step(derivatives: Derivatives, blocks: Sequence[slice], within: Array | None) -> tuple[Array, Array, Array]:
    """The step, its decrement and whether the objective is concave. Upward bends are treated as downward ones."""
    scale = _block_scale(derivatives.neg_hessian, blocks)
    gradient = (derivatives.gradient * scale)[..., None]
    neg_hessian = derivatives.neg_hessian * scale[:, :, None] * scale[:, None, :]
    identity = np.eye(scale.shape[1])
    if within is not None:
        gradient, neg_hessian = within @ gradient, within @ neg_hessian @ within + (identity - within)
    neg_hessian += _RIDGE * identity
    step, concave = solved_if_positive(neg_hessian, gradient)
    if (bent := np.flatnonzero(~concave)).size:
        values, vectors = np.linalg.eigh(neg_hessian[bent])
        step[bent] = vectors @ ((vectors.mT @ gradient[bent]) / np.maximum(np.abs(values), _RIDGE)[..., None])
        concave[bent] = values[:, 0] > -1e-9
    return step[..., 0] * scale, (step * gradient).sum(axis=(1, 2)), concave


def solved_if_positive(matrices: Array, right: Array) -> tuple[Array, Array]:
    """The solutions, and which matrices have only clearly positive pivots: the others' solutions are void.

    Gaussian elimination along the whole batch at once is the quicker for many small matrices. It also tells which are
    positive, where NumPy's Cholesky factorisation tells only whether all are.
    """
    count, size, _ = matrices.shape
    if size > _LARGE and count > 1:  # where one factorisation for each repays a loop
        from scipy.linalg.lapack import dposv

        _, solutions, failures = zip(*map(dposv, matrices.mT, right), strict=True)
        return np.array(solutions), np.equal(failures, 0)
    if size > _SMALL or count < _MANY * size:
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(matrices)
            return np.linalg.solve(matrices, right), np.ones(count, dtype=bool)
    left = np.concatenate([matrices, right], axis=2).transpose(1, 2, 0).copy()
    for k in range(size):
        left[k, k + 1 :] /= left[k, k]
        left[k + 1 :, k + 1 :] -= left[k + 1 :, k, None] * left[k, k + 1 :]
    for k in reversed(range(1, size)):
        left[:k, size:] -= left[:k, k, None] * left[k, size:]
    return left[:, size:].transpose(2, 0, 1), np.diagonal(left).min(axis=1, initial=np.inf) > _RIDGE / 2


def _block_scale(neg_hessian: Array, blocks: Sequence[slice]) -> Array:
    """Factors that bring each block's mean diagonal to one, so that one ridge suits every unit of measurement."""
    diagonal = np.abs(np.diagonal(neg_hessian, axis1=-2, axis2=-1))
    typical = np.ones_like(diagonal)
    for block in blocks:
        if block.stop > block.start:
            typical[..., block] = diagonal[..., block].mean(axis=-1, keepdims=True)
    return np.where(typical > 1e-280, typical, 1) ** -0.5


def _limited(step: Array, theta: Array, reach: Array | float) -> Array:
    """A step that is cut to a parameter's own size would end at zero, where a standard deviation has no gradient."""
    limit = np.maximum(reach, (np.abs(theta) * np.isfinite(reach)).max(axis=1, keepdims=True, initial=0))
    excess = (np.abs(step) / limit).max(axis=1, keepdims=True, initial=1)
    step = step / excess
    if (excess > 1).any():
        vanishes = (np.abs(theta + step) < _NEAR_ZERO * np.abs(theta)).any(axis=1, keepdims=True)
        step *= np.where(vanishes & (excess > 1), 1 - 4 * _NEAR_ZERO, 1)
    return step


def ridged(information: Array) -> Array:
    """Matrices that can be solved, even where a deletion has emptied a column or a member has no finite values."""
    ridge, identity = _RIDGE * np.trace(information, axis1=-2, axis2=-1)[..., None, None], np.eye(information.shape[-1])
    return np.where(np.isfinite(ridge) & (ridge > 0), information + ridge * identity, identity)


def standard_errors(information: Array, gradients: Array) -> Array:
    """(members, k): of linear functions, (k, p), of parameters that share a unit. Without information they are vast."""
    size = gradients.shape[1]
    scale = _block_scale(information, [slice(0, size)])[:, :1]
    right = np.broadcast_to(gradients.T, (len(information), *gradients.T.shape))
    solved, positive = solved_if_positive(information * scale[..., None] ** 2 + _RIDGE * np.eye(size), right)
    return scale * np.sqrt(np.vecdot(np.where(positive[:, None, None], solved, right / _RIDGE).mT, right.mT))


def inverse_root(information: Array, blocks: Sequence[slice], *, absolute: bool = False) -> Array:
    """A matrix R with R Rᵀ the inverse of `information`. A direction with no information gets a vast variance.

    Eigenvalues can be negative away from a maximum, and by rounding error where a parameter has run off to infinity.
    With `absolute` they count by their size, so that such an error is not magnified into the other variances.
    """
    scale = _block_scale(information, blocks)
    values, vectors = np.linalg.eigh(information * scale[..., :, None] * scale[..., None, :])
    values = np.maximum(np.abs(values) if absolute else values, _RIDGE)
    return scale[..., :, None] * vectors / np.sqrt(values)[..., None, :]
