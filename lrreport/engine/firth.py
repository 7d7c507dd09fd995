"""Firth's (1993) penalty, ½ log |I(θ)|, for logistic, Poisson and Cox models (Heinze and Schemper 2001, 2002).

Its gradient is exact. In the Hessian each row or risk set counts with one plus its leverage, which is exact in a
saturated model, and elsewhere a little too steep, so that steps fall short and never overshoot.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.attempts import pulled_back
from lrreport.engine.families.binomial import Binomial
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import Derivatives
from lrreport.engine.regression import Regression
from lrreport.engine.separation import Separation
from lrreport.engine.survival.cox import PartialLikelihood


class Penalty(NamedTuple):
    """That of `model` at `matrix @ θ + shift`. A smaller model is tested under the larger one's, so both have one."""

    model: Model
    matrix: Array
    shift: Array
    constant: float  # which makes it that of the named coefficients


def _inverted(information: Array) -> tuple[Array, Array]:
    """½ log |I| and I⁻¹. The first is −∞ where I is singular."""
    sign, log_det = np.linalg.slogdet(information)
    sound = (sign > 0) & np.isfinite(log_det)
    inverse = np.linalg.inv(np.where(sound[:, None, None], information, np.eye(information.shape[1])))
    return np.where(sound, log_det / 2, -np.inf), inverse


def _of_regression(model: Regression, theta: Array, sample: Sample) -> Derivatives:
    """With variances w and leverages h, the penalty's gradient is ½ Σ h (log w)′ x."""
    basis, eta = model.predictors[0].basis, model.eta(theta, sample)
    terms = model.family.terms(sample.y, eta)
    value, gradient, information = model.summed(terms, sample)
    half_log_det, inverse = _inverted(information)
    leverage = sample.weigh(terms.neg_hessian[0, 0]) * np.einsum("mpi,pi->mi", inverse @ basis, basis)
    if not isinstance(model.family, Binomial):
        return Derivatives(value + half_log_det, gradient + leverage @ basis.T / 2, information)
    chance = model.family.link.inverse(eta[0])
    bend = model.summed_neg_hessian({(0, 0): leverage * chance * (1 - chance)}, Sample(sample.y), len(value))
    return Derivatives(value + half_log_det, gradient + (leverage * (0.5 - chance)) @ basis.T, information + bend)


def _of_cox(model: PartialLikelihood, theta: Array, sample: Sample) -> Derivatives:
    """The penalty's gradient is ½ Σ E[(x − x̄)ᵀI⁻¹(x − x̄) (x − x̄)] over the risk sets."""
    fit, basis = model.chances(theta, sample), model.basis
    value, gradient, information = fit.derivatives(model.crossed)
    half_log_det, inverse = _inverted(information)
    weight, means, scaled = fit.sets.weight, fit.means, inverse @ basis
    lengths, of_means = np.einsum("mpi,pi->mi", scaled, basis), np.einsum("mps,mps->ms", inverse @ means, means)
    pulled = np.stack([fit.expected(weight * each) for each in means.swapaxes(0, 1)], axis=1)
    third = (fit.expected(weight) * lengths - 2 * np.einsum("mpi,mpi->mi", scaled, pulled)) @ basis.T
    third += 2 * np.matvec(means, weight * of_means) - np.matvec(pulled, lengths)
    leverage = np.clip(fit.sets.sums(fit.risk * lengths) * fit.inverse_total - of_means, 0, 1)
    bend = fit.derivatives(model.crossed, leverage).neg_hessian
    return Derivatives(value + half_log_det, gradient + third / 2, information + bend)


class Penalised(Model):
    """`plain` with a `penalty`. Only its maximum changes: densities, simulation and the information are its own."""

    def __init__(self, plain: Model, penalty: Penalty) -> None:
        super().__init__(plain.family, plain.predictors)
        self.plain, self.penalty, self.lacks = plain, penalty, plain.lacks

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        model, matrix, shift, constant = self.penalty
        if not model.size:
            return self.plain.derivatives(theta, sample)
        if isinstance(model, PartialLikelihood):
            found = _of_cox(model, theta @ matrix.T + shift, sample)
        else:
            assert isinstance(model, Regression)
            found = _of_regression(model, theta @ matrix.T + shift, sample)
        return pulled_back(found._replace(value=found.value + constant), matrix)

    @property
    def given_effects(self) -> Model:
        return self.plain

    @property
    def cost(self) -> float:
        return 4 * self.penalty.model.cost

    @property
    def width(self) -> int:
        return self.rows * (1 + self.penalty.model.size // 2)

    def constant(self, theta: Array, sample: Sample) -> Array:
        return self.plain.constant(theta, sample)

    def starts(self, sample: Sample) -> Iterator[Array]:
        return self.plain.starts(sample)

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        return self.plain.simulate(theta, rng, count)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return self.plain.log_densities(theta, sample)

    def cumulative(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        return self.plain.cumulative(theta, sample)

    def information(self, theta: Array, sample: Sample) -> Array:
        return self.plain.information(theta, sample)

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        return self.plain.information_roots(theta, sample)

    def scores(self, theta: Array, sample: Sample) -> Array:
        """The rows share the penalty's gradient equally."""
        scores, copies = self.plain.scores(theta, sample), 1.0 if self.copies is None else self.copies[:, None]
        return (
            scores + (self.derivatives(theta[None], sample).gradient - scores.sum(axis=0)) * copies / self.observations
        )

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        return {}

    def pooled(self, groups: Array, first: Array) -> "Penalised | None":
        plain, model = (each.pooled(groups, first) for each in (self.plain, self.penalty.model))
        return Penalised(plain, self.penalty._replace(model=model)) if plain and model else None
