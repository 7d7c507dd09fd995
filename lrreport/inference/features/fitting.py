"""What is done to one block of features. Arrays in, arrays out, so that a worker starts quickly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.model import Model, Sample
from lrreport.engine.nested import Embedding, fit_nested
from lrreport.engine.newton import Derivatives, standard_errors
from lrreport.inference.features.moderation import RawVariance
from lrreport.inference.features.strata import DegreesOfFreedom, Strata, factors_of, residual_df

TOLERANCE = 1e-4  # the last step is added unseen, which leaves an error near 1e-6 in the log-likelihood
_UNBOUNDED = 20.0  # a standard error on a log scale that only a maximum at infinity gives


class Block(NamedTuple):
    values: Array  # (features, rows), NaN where missing
    log_dispersion: Array | None = None  # (features, 1), where it is held
    start: Array | None = None  # for the larger model
    log_lengths: Array | None = None  # (features, rows): an offset of each feature's own


class FeatureFits(NamedTuple):
    """Each field has a line for each feature."""

    loglik: Array  # of the larger model
    g2: Array  # NaN where a fit failed
    estimates: Array  # (features, effects)
    errors: Array
    separated: Array
    own: RawVariance  # the dispersion that the larger model estimates, or else its Pearson dispersion
    distributions: DegreesOfFreedom
    tests: Array  # from `Job.single`
    between: Any  # from `Job.between`
    directional: Any  # from `Job.sandwiches`


Single = Callable[[Sample, Array, Array, bool], Array]
"""One feature's test, from its sample, its two θ and whether it is separated."""


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns the matrix's values into the model's response. A missing cell is a row of zero weight."""

    weights: Array | None
    trials: Array | None
    whole: bool

    def sample(self, block: Block) -> Sample:
        y, weights = block.values, self.weights
        if (missing := np.isnan(y)).any():
            y = np.where(missing, np.nanquantile(y, 0.5, axis=1, keepdims=True, method="lower"), y)
            weights = ~missing * (1.0 if weights is None else weights)
        if self.trials is not None:
            y = np.round(y * self.trials) if self.whole else y * self.trials
        offset = np.zeros((1, 1)) if block.log_lengths is None else block.log_lengths
        if block.log_dispersion is not None:
            return Sample(y, weights, (offset, block.log_dispersion))
        return Sample(y, weights, () if block.log_lengths is None else (offset,))


@dataclass(frozen=True, eq=False)
class Job:
    smaller: Model
    larger: Model
    quick: Model  # the larger, by Laplace's approximation where it has an integral: enough for standard errors
    embedding: Embedding
    reader: Reader
    strata: Strata
    gradients: Array  # (effects, p): each effect is linear in θ
    single: Single | None = None
    between: Callable[[Array, Sample], Any] | None = None
    sandwiches: Callable[[Array, Array, Sample], Any] | None = None

    def __call__(self, block: Block) -> FeatureFits:
        sample, distributions = self.reader.sample(block), self.strata.distributions(~np.isnan(block.values))
        models = self.smaller, self.larger
        with np.errstate(all="ignore"):
            both = sample
            if block.log_dispersion is not None and block.start is not None:  # the models share its gamma functions
                both = replace(sample, constant=self.larger.constant(block.start[:1], sample))
            g2, smaller, larger = fit_nested(models, self.embedding, (both, both), (None, block.start), TOLERANCE)
            estimates, errors = self._effects(larger.theta, sample)
            estimable = distributions.targets.rank[:, 1:] > 0
            scale = np.maximum(np.linalg.norm(self.gradients, axis=1) / np.sqrt(self.larger.rows), 1)
            unbounded = (errors > _UNBOUNDED * scale) & estimable & self.larger.family.link.unit_free
            separated = self._replace_infinite(unbounded, larger.theta, sample, estimates, errors)
            own = self._own(larger.theta, sample, distributions)
            samples = map(sample.take, pieces(len(g2), cells=1))
            tests = list(map(self.single, samples, smaller.theta, larger.theta, separated)) if self.single else []
            between = self.between(larger.theta, sample) if self.between else ()
            directional = (
                self.sandwiches(larger.theta, self.embedding.point(smaller.theta), sample) if self.sandwiches else ()
            )
        estimates[~estimable] = np.nan
        return FeatureFits(
            larger.loglik, g2, estimates, errors, separated, own, distributions, np.array(tests), between, directional
        )

    def _effects(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """Standard errors come from the observed information."""
        if not len(self.gradients):
            return np.empty((len(theta), 0)), np.empty((len(theta), 0))
        neg_hessian = np.nan_to_num(derivatives_of(self.quick, theta, sample).neg_hessian, posinf=0, neginf=0)
        # Variances are orthogonal to the mean, and on a boundary their Hessian says nothing.
        kept = np.count_nonzero(self.gradients, axis=0) > 0
        for predictor in self.larger.predictors:
            block = self.larger.blocks[predictor.name]
            kept[block] = predictor.name != "dispersion" or kept[block].any()
        return theta @ self.gradients.T, standard_errors(neg_hessian[:, kept][:, :, kept], self.gradients[:, kept])

    def _replace_infinite(
        self, unbounded: Array, theta: Array, sample: Sample, estimates: Array, errors: Array
    ) -> Array:
        """Replace infinite effects by those of a refit in which each empty cell has half a count, as by Firth (1993).

        Returns which features are separated.
        """
        model, separated = self.quick, np.zeros(len(theta), dtype=bool)
        sample = sample.take(chosen := np.flatnonzero(unbounded.any(axis=1)))
        if not chosen.size or 0 not in (recession_signs := model.family.recession_signs(sample.y)):
            return separated
        vanished = np.abs(model.family.terms(sample.y, model.eta(theta[chosen], sample)).score[0]) < 10 * TOLERANCE
        leverage = (model.predictors[0].basis ** 2).sum(axis=0) / model.rows
        added = -recession_signs[0] * vanished * leverage / 2
        padded = replace(sample, y=sample.y + added)
        fits = model.fit(padded, tolerance=TOLERANCE)
        for whole, part in zip((estimates, errors), self._effects(fits.theta, padded), strict=True):
            whole[chosen] = np.where(unbounded[chosen], np.where(fits.converged[:, None], part, np.nan), whole[chosen])
        separated[chosen] = np.count_nonzero(added, axis=1)
        return separated

    def _own(self, theta: Array, sample: Sample, distributions: DegreesOfFreedom) -> RawVariance:
        model, df, nothing = self.quick, residual_df(distributions), np.zeros(len(theta))
        if len(model.predictors) > 1:
            alone = [part.name for part in model.predictors if part.size == 1 and part.name == "dispersion"]
            return RawVariance(
                np.exp(theta[:, model.blocks[alone[0]].start]) if alone else nothing + np.nan, nothing, df
            )
        mean, variance = moments_of(model, fitted_eta(model, theta, sample))
        present = sample.weigh(np.ones_like(mean)) > 0
        rows = present.sum(axis=1)
        if factors_of(model):  # the predicted effects take up some of these, so the ratio errs low
            df = rows - model.predictors[0].size
        # A row that is fitted exactly, in an empty cell, says nothing about the dispersion.
        df = df * (present & (variance > 10 * TOLERANCE)).sum(axis=1) / rows
        return RawVariance(sample.total((sample.y - mean) ** 2 / np.maximum(variance, 1e-300)) / df, nothing, df)


def fitted_eta(model: Model, theta: Array, sample: Sample) -> list[Array]:
    """With the predicted random effects, if any."""
    return getattr(model, "batch_eta", model.eta)(theta, sample)


def working_weights(model: Model, sample: Sample, eta: list[Array]) -> Array:
    """Each row's precision on the scale of the link."""
    expected = model.family.held().expected(sample.y, eta)
    assert expected is not None
    return np.nan_to_num(sample.weigh(expected[0, 0]), posinf=0)


def derivatives_of(model: Model, theta: Array, sample: Sample) -> Derivatives:
    parts = [model.derivatives(theta[piece], sample.take(piece)) for piece in pieces(len(theta), model.width)]
    return Derivatives(*map(np.concatenate, zip(*parts, strict=True)))


def moments_of(model: Model, eta: list[Array]) -> tuple[Array, Array]:
    moments = model.family.moments(eta)
    assert moments is not None
    return moments
