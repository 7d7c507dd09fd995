"""Exponential, Weibull, log-normal and log-logistic times, and censored Gaussian values."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.families.survival import Censored, Normal, Weibull
from lrreport.engine.family import linear_predictor
from lrreport.engine.links import link_named
from lrreport.engine.survival import lifetimes
from lrreport.engine.survival.censoring import Observed
from lrreport.errors import wrong
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Auxiliary, linear_target
from lrreport.models.families.distribution import density_named
from lrreport.models.families.timed import Timed, hazard_ratio, stated_time
from lrreport.models.kinds import assemble
from lrreport.models.part import Predicted
from lrreport.models.response import Response
from lrreport.plan import schema
from lrreport.results.comparison import Restriction


class Survival(Timed):
    """Coefficients act on log time, and the dispersion is the scale σ. For Gaussian values it is the variance."""

    @property
    def _of_times(self) -> bool:
        return self.spec.traits.is_timed

    @cached_property
    def family(self) -> Censored:
        if not self._of_times and self.spec.link_name != "identity":
            raise wrong("A censored Gaussian model takes only the identity link.", "Remove `link`.")
        ends = np.array([self.times.lower, self.times.upper, self.times.entry])
        lower, upper, entry = np.log(ends, out=ends, where=ends > 0) if self._of_times else ends
        density = density_named(self.spec.traits.density) if self._of_times else Normal
        return density(link_named(self.spec.link_name), Observed(lower, upper, entry, self._of_times))

    @cached_property
    def response(self) -> Response:
        return self.times.response(np.c_[self.family.observed.lower, self.family.observed.upper])

    @property
    def proportional(self) -> bool:
        return isinstance(self.family, Weibull) and "dispersion" not in self.spec.formulas

    def held_at(self, predictor: str, value: float) -> Restriction:
        if predictor != "dispersion" or not self._of_times:
            return super().held_at(predictor, value)
        constant = isinstance(self.family, Weibull) and abs(value - 1) < 1e-9
        words = "The hazard is constant over time." if constant else f"The scale of the log times is {value:.6g}."
        return Restriction(words=words, symbols=f"σ = {value:.6g}")

    def auxiliaries(self, whole: Assembled, inner: list[Auxiliary]) -> list[Auxiliary]:
        if not (found := super().auxiliaries(whole, inner)) or isinstance(self.family, Normal):
            return found
        shape = linear_target(-np.eye(whole.model.size)[whole.model.blocks["dispersion"].start])
        return [*found, Auxiliary("Shape 1/σ", shape, np.exp)]

    def predicted(self, whole: Assembled, contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        if not self._of_times:
            return [replace(each, noun="mean before censoring") for each in super().predicted(whole, contrast, inner)]
        contrast, family = self.completed(contrast), self.family
        if contrast.quantity is None:
            return [Predicted("log time", linear_predictor)]
        if contrast.quantity in ("mean", "median"):
            read = lifetimes.mean_time if contrast.quantity == "mean" else lifetimes.median_time
            return [Predicted(f"{contrast.quantity} time", partial(read, family))]
        if contrast.quantity == "hazard" and contrast.time is None and self.proportional:
            return [hazard_ratio(contrast, lifetimes.weibull_log_hazard)]
        time, quantity = stated_time(contrast), contrast.quantity
        if quantity == "restricted_mean":
            return [Predicted(f"mean survival time up to {time:g}", partial(lifetimes.restricted_mean, family, time))]
        at = lifetimes.survival_at if quantity == "survival" else lifetimes.hazard_at
        return [Predicted(f"{quantity} at {time:g}", partial(at, family, time), quantity == "survival")]

    def cumulative_hazards(self, whole: Assembled, theta: Array, rows: Array, times: Array) -> Array:
        fitted = whole.model.family.own_eta(whole.model.row_eta(theta, whole.sample))
        eta = [np.broadcast_to(part[0], len(self.rows))[rows, None] for part in fitted]
        with np.errstate(divide="ignore"):
            return self.family.hazard_to(np.log(times), eta)

    def describe_adequacy(self, whole: Assembled, theta: Array) -> dict[str, Any]:
        """Where the model assumes proportional hazards, the Cox model with the same terms tests them."""
        if not self.proportional or not self.times.only_right or self.spec.formula.offsets:
            return {}
        if whole.effects or whole.curve:
            return {}
        as_cox = self.spec.model_copy(update={"family": "cox", "restrict": (), "dispersion": None})
        fits = (cox := assemble(whole.name, as_cox, self.rows)).model.fit(cox.sample)
        return cox.describe_adequacy(fits.theta[0]) if fits.converged[0] else {}
