"""What an interval is asked, and the distribution by which it is judged so that it agrees with the headline test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted
from lrreport.inference.tested import Tested, ratio_for_f
from lrreport.inference.tests.applicability import has_deviance_f
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.inference.tests.multiway import Ways

Variance = Literal["model", "robust", "population"]

_ESTABLISHED = 3  # times the critical value of G²


@dataclass(frozen=True)
class Hypothesis:
    """On a target's own scale. The limits' level makes them agree with the test."""

    alpha: float
    alternative: str = "two-sided"
    margin: float = 0.0

    @property
    def level(self) -> float:
        return 1 - self.alpha * (1 if self.alternative == "two-sided" else 2)

    @property
    def nulls(self) -> list[float]:
        return [-abs(self.margin), abs(self.margin)] if self.alternative == "equivalence" else [self.margin]

    def p(self, roots: Array, two_sided: Callable[[float], float]) -> float:
        """From the signed distance of the estimate above each null value, in standard errors or their like."""

        def above(root: float) -> float:
            return two_sided(root) / 2 if root > 0 else 1 - two_sided(root) / 2

        if np.isnan(roots).any():
            return np.nan
        if self.alternative == "two-sided":
            return two_sided(roots[0])
        if self.alternative == "equivalence":
            return max(above(roots[0]), above(-roots[1]))
        return above(roots[0] if self.alternative == "greater" else -roots[0])


@dataclass(frozen=True, eq=False)
class Reference:
    """The distribution of a one-degree likelihood ratio that goes with the headline test.

    Simulation can only widen it, since a small table's coarse distribution says little about other parameter values.
    """

    method: str = "profile likelihood"
    factor: float = 1.0  # times chi-squared
    distribution: NullDistribution | None = (
        None  # the simulated distribution itself, where the headline has one degree of freedom
    )
    f_of: Fitted | None = None  # the fit whose dispersion scales an F test
    simulation: Context | None = None  # where the headline is the bootstrap
    robust_score: bool = False
    ways: Ways = ()  # of the sandwich
    overdispersed: bool = False  # so that no interval may be narrower than the model's own

    def cutoff(self, level: float) -> float:
        plain = float(special.chdtri(1, 1 - level))
        if self.f_of:
            return ratio_for_f(self.f_of, float(special.fdtri(1, self.f_of.residual_df, level)))
        if self.distribution and np.isfinite(critical := self.distribution.critical(1 - level)):
            return max(critical, plain)
        return self.factor * plain

    def p(self, root: float) -> float:
        if fit := self.f_of:  # the inverse of `ratio_for_f`
            scaled = "dispersion" in fit.assembled.designs and fit.deviance is not None
            fall = (fit.deviance or 0) * np.expm1(root**2 / fit.assembled.rows.count) if scaled else root**2
            return float(special.fdtrc(1, fit.residual_df, fall / fit.dispersion))
        if self.distribution:
            return max(self.distribution.p(root**2), float(special.chdtrc(1, root**2)))
        return float(special.chdtrc(1, root**2 / self.factor))


def reference_of(tested: Tested, fit: Fitted, context: Context) -> Reference:
    spread = tested.spread if tested.calibration == "robust" else None
    excess = tested.has("overdispersion") or bool(spread and spread.is_excess and tested.df == 1)
    excess |= fit.assembled.criterion.is_penalised  # separated rows show no spread, so a sandwich alone is too small
    return replace(_of_headline(tested, fit, context), overdispersed=excess, ways=spread.ways if spread else ())


def _of_headline(tested: Tested, fit: Fitted, context: Context) -> Reference:
    distribution, df, alpha = tested.distribution, tested.df, context.settings.alpha
    if tested.calibration == "bootstrap" and distribution and df and not tested.pair.has("boundary"):
        factor = distribution.critical(alpha) / special.chdtri(df, alpha)
        factor = max(factor if np.isfinite(factor) else distribution.sound.mean() / df, 1.0)
        return Reference(
            "profile likelihood, calibrated by simulation",
            factor,
            distribution if df == 1 else None,
            simulation=context,
        )
    if tested.calibration == "bootstrap" and distribution and fit.assembled.curve and not df:
        # Until a curve is well established, its effects are judged as it was, so that none claims more than the test.
        critical = distribution.critical(alpha)
        if (tested.g2 or 0) < _ESTABLISHED * critical < np.inf:
            factor = max(critical / special.chdtri(1, alpha), 1.0)
            return Reference("profile likelihood, calibrated by simulation", factor, distribution, simulation=context)
    if tested.calibration == "robust" and tested.needs_robust_score:
        return Reference(f"inverted score test, {tested.sandwich.name}", robust_score=True)
    least_squares = fit.assembled.curve and fit.assembled.estimates_scale and tested.calibration != "robust"
    by_f = tested.calibration == "f" and (fit.assembled.estimates_scale or has_deviance_f(tested.pair))
    if fit.assembled.is_quasi or least_squares or by_f:
        return Reference(f"profile likelihood, t on {fit.residual_df:,} df", f_of=fit)
    return Reference()


def default_variance(tested: Tested) -> Variance:
    """The sandwich, where the headline allows for something that the model lacks."""
    scaled = tested.calibration == "f" and tested.has("overdispersion") and not tested.fits[1].assembled.estimates_scale
    dependent = tested.pair.nesting is None and tested.has("dependence")
    return "robust" if tested.calibration == "robust" or scaled or dependent else "model"
