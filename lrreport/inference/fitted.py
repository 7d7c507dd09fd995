"""A model fitted to the observed data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import inverse_root
from lrreport.engine.regression import Regression
from lrreport.engine.separation import Separation
from lrreport.inference.fallback import fallen_back, has_fallback, without_fallback
from lrreport.inference.pair import Pair
from lrreport.models.assembled import Assembled
from lrreport.models.dependence.singular import singular_visit
from lrreport.models.kinds import assemble
from lrreport.results.base import Finding

_SECOND_START_COST = 5e6  # nominal nanoseconds
_HIGHER_START, _HIGHER_BRANCH = 1e-8, 1e-6  # gains in log-likelihood that show another maximum
_SHORTFALL = 1e-4, 1e-11  # by which a larger model may end below the smaller, and as a share of its log-likelihood
_EXACT_FIT = 1e-13  # the largest residual, as a share of the largest response


@dataclass(frozen=True, eq=False)
class Fitted:
    assembled: Assembled
    theta: Array
    maximum: float  # of the engine's objective
    converged: bool
    stated: "Fitted | None" = None  # the fit to report in its place, where a batch has made that already

    @property
    def name(self) -> str:
        return self.assembled.name

    @property
    def model(self) -> Model:
        return self.assembled.model

    @property
    def sample(self) -> Sample:
        return self.assembled.sample

    @property
    def loglik(self) -> float | None:
        """As a density of the untransformed response."""
        jacobian = self.assembled.response.log_jacobian
        added = 0 if jacobian is None else jacobian @ self.assembled.rows.copies
        return self.maximum + added if self.assembled.has_likelihood else None

    def on(self, rows: AnalysisSet) -> "Fitted":
        """The same estimates, to describe other rows by."""
        return self if rows is self.assembled.rows else replace(self, assembled=self.assembled.on(rows))

    def information_criterion(self, name: str) -> float | None:
        """AIC, AICc or BIC."""
        if self.loglik is None or self.assembled.criterion.is_penalised:
            return None
        size, rows = self.assembled.parameters, self.assembled.observations
        each = {"aic": 2, "bic": np.log(rows), "aicc": 2 * rows / (rows - size - 1) if rows > size + 1 else np.inf}
        return -2 * self.loglik + each[name] * size

    def log_densities(self) -> Array:
        """Each row's part of `loglik`."""
        jacobian = self.assembled.response.log_jacobian
        added = 0 if jacobian is None else jacobian * self.assembled.rows.copies
        return self.model.log_densities(self.theta[None], self.sample)[0] + added

    @cached_property
    def eta(self) -> list[Array]:
        return self.model.row_eta(self.theta, self.sample)

    @property
    def residual_df(self) -> int:
        return self.assembled.rows.count - self.assembled.mean_rank

    @cached_property
    def moments(self) -> tuple[Array, Array] | None:
        """Each row's fitted mean and variance."""
        with np.errstate(all="ignore"):
            if (moments := self.model.family.moments(self.eta)) is None:
                return None
        return np.broadcast_to(moments[0][0], self.model.rows), np.broadcast_to(moments[1][0], self.model.rows)

    @cached_property
    def pearson_ratio(self) -> float:
        """Pearson's statistic, by the fitted variances, over the residual degrees of freedom."""
        assert self.moments is not None
        mean, variance = self.moments
        squares = (self.sample.y - mean) ** 2 / np.maximum(variance, 1e-300)
        return float(self.sample.total(squares)[0]) / self.residual_df if self.residual_df > 0 else np.nan

    @property
    def scale(self) -> float:
        """The factor for the model's variances: the Pearson ratio where the scale is free, and otherwise one."""
        return self.pearson_ratio if self.assembled.estimates_scale else 1.0

    @property
    def dispersion(self) -> float:
        """The Pearson dispersion, at a precision of one."""
        block = self.model.blocks.get("dispersion")
        return self.pearson_ratio * (float(np.exp(self.theta[block].sum())) if block else 1.0)

    @cached_property
    def deviances(self) -> Array | None:
        with np.errstate(all="ignore"):
            each = self.model.family.deviance(self.sample.y, self.eta) if isinstance(self.model, Regression) else None
        if each is None:
            return None
        if (precision := self.assembled.spec.precision) and "dispersion" in self.assembled.designs:
            each = each * self.assembled.rows.frame[precision].to_numpy()
        return np.maximum(self.sample.weigh(each)[0], 0)

    @property
    def deviance(self) -> float | None:
        return None if self.deviances is None else float(self.deviances.sum())

    @cached_property
    def information(self) -> Array:
        with np.errstate(all="ignore"):
            rule = self.assembled.criterion.small_sample(self.assembled, self.theta)
            return rule.information if rule else self.model.information(self.theta, self.sample)

    @cached_property
    def covariance(self) -> Array:
        root = inverse_root(self.information, list(self.model.blocks.values()), absolute=True)
        root[self.assembled.mean_places] *= np.sqrt(self.scale)
        covariance, criterion = root @ root.T, self.assembled.criterion
        if criterion.is_kenward_roger and (rule := criterion.small_sample(self.assembled, self.theta)):
            mean = self.model.blocks["mean"]
            covariance[mean, mean] += rule.inflation
        return covariance

    @cached_property
    def separation(self) -> dict[str, Separation]:
        return self.model.separation(self.theta, self.sample)

    @property
    def is_separated(self) -> bool:
        """Whether some rows are predicted perfectly. A parameter can also run off to a boundary without that."""
        return any(found.rows.size for found in self.separation.values())

    def infinite(self, gradient: Array) -> int | None:
        """None if a linear function of θ is finite; else +1 or −1 for its infinity, or 0 if that is left open."""
        return next((found.sign(gradient) for found in self.separation.values() if found.affects(gradient)), None)

    @cached_property
    def failure(self) -> Finding | None:
        """Why this fit cannot be used."""
        spec, y = self.assembled.spec, self.sample.y
        free_scale = self.assembled.estimates_scale
        is_log_binomial = (spec.family, spec.link_name) == ("binomial", "log")
        if free_scale and (self.residual_df <= 0 or (spec.family == "gaussian" and self._residuals_vanish(y))):
            cause, remedy = "fits every row exactly, which leaves nothing to estimate the variance from", "fewer terms"
        elif unbounded := self.assembled.unbounded() or singular_visit(self.assembled, converged=self.converged):
            cause, remedy = unbounded
        elif self.converged:
            return None
        elif spec.parameters and not spec.random:
            cause = "did not reach a maximum from any starting value"
            remedy = "a `start` near the data, or a simpler curve"
        elif spec.correlation:
            cause, remedy = "has no maximum with a positive definite covariance matrix", "a simpler correlation"
        elif spec.random and spec.zero_inflation:
            cause = "has no maximum that its integral can be trusted at: a group's zeros may be excess ones or come "
            cause, remedy = cause + "from a low mean", "`hurdle`, or a single random intercept"
        elif not (self.model.family.link.unit_free or self.assembled.is_linear) or is_log_binomial:
            cause = f"has no maximum at which the {spec.link_name} link keeps every fitted mean in range"
            remedy = "the default link, with a contrast on the scale that you need"
        else:
            cause, remedy = "did not reach a maximum from any starting value", "a simpler model"
        message = f"{self.name!r} {cause}."
        return Finding(code="not_converged", severity="error", message=message, remedy=f"Use {remedy}.")

    def _residuals_vanish(self, y: Array) -> bool:
        assert self.moments is not None
        return bool(np.abs(y - self.moments[0]).max() <= _EXACT_FIT * np.abs(y).max())


def fit_model(assembled: Assembled, start: Array | None = None) -> Fitted:
    """Maximise from `start` or the model's own. Where it is cheap, other starts guard against a local maximum."""
    model, sample = assembled.model, assembled.sample
    fits = model.fit(sample, start)
    others: list[Array | None] = [] if start is None else [None]
    with np.errstate(all="ignore"):
        if assembled.is_plain and not assembled.is_concave:
            others += list(model.starts(sample))[1:]
        for other in others if model.cost < _SECOND_START_COST else ():
            again = model.fit(sample, other)
            if not fits.converged[0] or again.loglik[0] > fits.loglik[0] + _HIGHER_START:
                fits = fits.improved(np.arange(1), again)
        edged = not model.family.link.unit_free or assembled.spec.link_name == "log"
        sound = not (edged and assembled.is_plain) or np.isfinite(model.log_densities(fits.theta, sample)).all()
    return Fitted(assembled, fits.theta[0], float(fits.loglik[0]), bool(fits.converged[0] and sound))


def settled(models: list[Assembled]) -> list[Assembled]:
    """The models with the first of their covariance structures that can be fitted, and with no other."""
    if not any(has_fallback(model.spec) for model in models):
        return models
    while later := fallen_back(models, {each.name: fit_model(each).failure for each in models}):
        models = later
    return [assemble(model.name, without_fallback(model.spec), model.rows) for model in models]


def fit_pair(pair: Pair) -> tuple[Fitted, Fitted]:
    """The smaller fit and the larger, which starts from the smaller and has failed if it ends below it."""
    smaller = fit_model(pair.smaller)
    if pair.nesting is None or not smaller.converged:
        return smaller, fit_model(pair.larger)
    pair.larger.model.take_over(smaller.model)
    start = pair.nesting.embedding.start(smaller.theta[None], pair.larger.model, pair.larger.sample)
    larger = fit_model(pair.larger, start)
    if "zero" in smaller.model.blocks and larger.separation and pair.nesting.embedding.is_interior:
        # A zero part can separate in several ways. G² must not rest on one that only the larger model happened on.
        back = pair.nesting.embedding.nearest(larger.theta)
        again = fit_model(pair.smaller, back[None])
        if again.converged and again.maximum > smaller.maximum + _HIGHER_BRANCH:
            smaller, start = again, pair.nesting.embedding.point(again.theta[None])
            larger = max(larger, fit_model(pair.larger, start), key=lambda fit: (fit.converged, fit.maximum))
    reached = larger.maximum >= smaller.maximum - _SHORTFALL[0] - _SHORTFALL[1] * abs(smaller.maximum)
    return smaller, replace(larger, converged=larger.converged and reached)
