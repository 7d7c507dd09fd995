"""Each feature's own estimate of its dispersion α, freed of the bias of maximum likelihood.

A rough fit of the larger model is finished by one scoring step of the restricted likelihood (Cox and Reid 1987). The
step is in V = noise + α, in which that likelihood is nearly that of a chi-squared variable, and it heeds no boundary,
as an unbiased estimate must not.
"""

from typing import TYPE_CHECKING

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import solved_if_positive
from lrreport.engine.predictor import CrossProduct
from lrreport.inference.features.fitting import Block, Reader, derivatives_of, fitted_eta, moments_of, working_weights
from lrreport.inference.features.moderation import RawVariance
from lrreport.inference.features.strata import Strata, factors_of

if TYPE_CHECKING:
    from lrreport.engine.mixed.factor import Factor

_TOLERANCE = 0.5
_LEAST_LOG_DISPERSION = -20  # of counts. Much further down, α's share of the variance is lost to rounding


def raw_dispersions(model: Model, reader: Reader, strata: Strata, block: Block) -> tuple[RawVariance, Array]:
    """The estimates, and the rest of each θ."""
    sample, present, place = reader.sample(block), ~np.isnan(block.values), model.blocks["dispersion"]
    with np.errstate(all="ignore"):
        fits = model.fit(sample, tolerance=_TOLERANCE)
        theta = fits.theta
        if (failed := np.flatnonzero(~fits.converged)).size:
            theta[failed] = next(model.starts(sample.take(failed)))
        if model.family.discrete:
            theta[:, place] = np.maximum(theta[:, place], _LEAST_LOG_DISPERSION)
        eta, dispersion = fitted_eta(model, theta, sample), np.exp(theta[:, place.start])
        variance, counting = (moments_of(model, [eta[0], eta[1] - fall])[1] for fall in (0, np.inf))
        shares = present * np.nan_to_num(1 - counting / variance)  # of each row's variance that is α's
        weights = working_weights(model, sample, eta) * present
        if factors := factors_of(model):
            lost, first, second = _traces_by_design(
                strata, present, shares * _free_within(factors[0], weights, present)
            )
        else:
            lost, first, second = _traces(model.predictors[0].basis, weights, shares)
        total = dispersion * first / second
        step = 1 + (2 * dispersion * _efficient_score(model, theta, sample, shares) + lost) / first
        estimate = np.where(fits.converged, total * np.maximum(step, 0.01), np.nan)
        return RawVariance(estimate, np.maximum(total - dispersion, 0), first**2 / second), np.delete(
            theta, place, axis=1
        )


def _free_within(factor: "Factor", weights: Array, present: Array) -> Array:
    """A row that outweighs the others of its level is fitted by the level's effect, and says little about α.

    This is each row's share that is left free, against what it would be among equal rows.
    """
    sizes, totals = (factor.by_row(factor.sums(part)) for part in (present * 1.0, weights))
    return np.where(sizes > 1, np.nan_to_num((1 - weights / totals) / (1 - 1 / sizes)), 1)


def _traces(basis: Array, weights: Array, shares: Array) -> tuple[Array, Array, Array]:
    """tr HS, tr MS and tr MSMS, for the hat matrix H, M = I − H, and `shares` on the diagonal of S."""
    crossed = CrossProduct(basis, basis)
    information, once, twice = (crossed(weights * shares**power) for power in range(3))
    ridge = 1e-12 * np.trace(information, axis1=1, axis2=2) + 1e-100
    identity = np.broadcast_to(np.eye(len(basis)), information.shape)
    inverse = solved_if_positive(information + ridge[:, None, None] * identity, identity)[0]
    once = inverse @ once
    lost = np.trace(once, axis1=1, axis2=2)
    second = (shares**2).sum(axis=1) + (once * once.mT - 2 * inverse * twice).sum(axis=(1, 2))
    return lost, shares.sum(axis=1) - lost, second


def _traces_by_design(strata: Strata, present: Array, shares: Array) -> tuple[Array, Array, Array]:
    """With random effects, every row is taken to lose the share that the design gives to the average row."""
    distribution, rows = strata.distributions(present).residual, present.sum(axis=1)
    first, second = ((shares**power).sum(axis=1) / (rows * distribution.reciprocal) for power in (1, 2))
    return (1 - distribution.kept) * first, distribution.kept * first, distribution.kept * second


def _efficient_score(model: Model, theta: Array, sample: Sample, weights: Array) -> Array:
    """The score for α, less its regression on the scores for the variances of any random effects.

    Those scores vanish at a maximum unless a variance is zero, where α would otherwise make up for a negative one.
    """
    theta, place = theta.copy(), model.blocks["dispersion"].start
    dispersion = np.exp(theta[:, place])
    effects = [
        (factor, model.blocks[factor.name].start + diagonal, column**2)
        for factor in factors_of(model)
        for diagonal, column in zip(factor.diagonal, factor.basis, strict=True)
    ]
    for _, own, _ in effects:
        theta[:, own] = np.copysign(np.maximum(np.abs(theta[:, own]), 1e-3 * np.sqrt(dispersion)), theta[:, own])
    gradient = derivatives_of(model, theta, sample).gradient
    score = gradient[:, place] / dispersion
    for factor, own, squares in effects:
        slope = (weights**2 * squares).sum(axis=1) / (factor.sums(weights * squares) ** 2).sum(axis=1)
        score -= slope * gradient[:, own] / (2 * theta[:, own])
    return score
