"""Two models fitted to the same batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import EXACT, Fits, solved_if_positive

_ROUNDING = 1e-6  # a difference of log-likelihoods that the optimiser alone can make
_ANOTHER_MAXIMUM = 0.5  # a move in a parameter outside the mean, from one fit to the other, that suggests one


@dataclass(frozen=True, eq=False)
class Embedding:
    """The smaller model's θ as a point of the larger: `matrix @ θ + shift`. `shift` is NaN where there is none."""

    matrix: Array
    shift: Array
    complete: Callable[[Array, Array], Array] | None = None  # as `Extension.complete`

    def point(self, theta: Array) -> Array:
        return theta @ self.matrix.T + self.shift

    @property
    def is_interior(self) -> bool:
        return not np.isnan(self.shift).any()

    def nearest(self, theta: Array) -> Array:
        """The smaller model's θ whose point is nearest to a θ of the larger, by least squares."""
        return (theta - self.shift) @ np.linalg.pinv(self.matrix).T

    def foretold(self, theta: Array, neg_hessian: Array | None, smaller: Model) -> Array:
        """The smaller model's maximum, by the quadratic at the larger's; or `nearest`, where that lies far from it."""
        plain = self.nearest(theta)
        if neg_hessian is None or not plain.size:
            return plain
        left, weighted = theta - self.point(plain), self.matrix.T @ neg_hessian
        with np.errstate(all="ignore"):
            change, positive = solved_if_positive(weighted @ self.matrix, weighted @ left[..., None])
        size = np.linalg.norm(smaller.bending(plain, change[..., 0]), axis=1)
        near = size < np.minimum(np.linalg.norm(left, axis=1), _ANOTHER_MAXIMUM)
        return plain + np.where((positive & near)[:, None], change[..., 0], 0)

    def start(self, theta: Array, larger: Model, sample: Sample) -> Array:
        start = self.point(theta)
        if self.complete:
            start = self.complete(theta, start)
        if np.isnan(start).any():
            with np.errstate(all="ignore"):
                start = np.where(np.isnan(start), next(larger.starts(sample)), start)
        return start


class PairFits(NamedTuple):
    g2: Array  # twice the log-likelihood ratio for each member of a batch, NaN where a fit failed
    smaller: Fits
    larger: Fits


def fit_nested(
    models: tuple[Model, Model],
    embedding: Embedding | None,
    samples: tuple[Sample, Sample],
    starts: tuple[Array | None, Array | None] = (None, None),
    tolerance: float = EXACT,
) -> PairFits:
    """Fit both models to a batch. Without an `embedding` they are not nested, and the ratio may be negative.

    A nested model that has no start takes it from the other's maximum. A fit that is left at a local maximum would
    distort G², so one in doubt starts again from the other; and a larger fit below the smaller starts again too.
    """

    def fit(which: int, start: Array | None, members: Array | slice = np.s_[:]) -> Fits:
        return models[which].fit(samples[which].take(members), start, tolerance=tolerance)

    def start_from(other: Fits, which: int, members: Array | slice = np.s_[:]) -> Array:
        assert embedding is not None
        if which:
            return embedding.start(other.theta[members], models[1], samples[1].take(members))
        neg_hessian = None if other.neg_hessian is None else other.neg_hessian[members]
        return embedding.foretold(other.theta[members], neg_hessian, models[0])

    if embedding and (starts[1] is None or (starts[0] is None and embedding.is_interior)):
        one, other = (0, 1) if starts[1] is None else (1, 0)
        first = fit(one, starts[one])
        start = start_from(first, other)
        second = models[other].fit(replace(samples[other], modes=first.modes), start, tolerance=tolerance)
        change = models[other].bending(start, second.theta - start)
        moved = np.delete(np.abs(change), models[other].blocks["mean"], axis=1).max(axis=1, initial=0)
        doubted = np.flatnonzero((~first.converged | (moved > _ANOTHER_MAXIMUM)) & second.converged)
        if embedding.is_interior and doubted.size:
            first = first.improved(doubted, fit(one, start_from(second, one, doubted), doubted))
        smaller, larger = (second, first) if one else (first, second)
    else:
        smaller, larger = fit(0, starts[0]), fit(1, starts[1])
    slack = max(2 * tolerance, _ROUNDING)
    if embedding and (behind := np.flatnonzero(smaller.converged & (larger.loglik < smaller.loglik - slack))).size:
        sample, start = samples[1].take(behind), start_from(smaller, 1, behind)
        larger = larger.improved(behind, models[1].fit(sample, start, tolerance=min(tolerance, _ROUNDING)))
    g2 = np.where(smaller.converged & larger.converged, 2 * (larger.loglik - smaller.loglik), np.nan)
    return PairFits(np.where(g2 < -10 * slack, np.nan, np.maximum(g2, 0)) if embedding else g2, smaller, larger)
