"""Estimates, limits and p-values for functions of the parameters, made to agree with the headline test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.assembly.coefficients import Target, floor_of
from lrreport.inference.applicability import has_deviance_f
from lrreport.inference.bootstrap import NullLaw
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted
from lrreport.inference.profile import Profiler, RobustProfiler
from lrreport.inference.robust import Sandwich, sandwich
from lrreport.inference.tested import Tested, ratio_for_f
from lrreport.results.base import Curve, Estimate
from lrreport.results.fit import Profile

Variance = Literal["model", "robust", "population"]

_PROFILE_BUDGET = 6e9  # nominal nanoseconds; beyond it the data are so many that Wald's limits are as good
_AT_FLOOR = "on the boundary"
_FITS_A_PROFILE = 20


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


@dataclass(frozen=True)
class Wanted:
    """One thing to estimate."""

    target: Target
    shown: Callable[[Array], Array] = np.positive  # an increasing map to the scale of the report
    linear: bool = True  # whether it is infinite when θ runs off in a direction that it depends on
    further: tuple[Array, Array] | None = None  # errors from beyond θ, such as a baseline hazard's, and their influence
    variance: float | None = None  # in place of the delta method's
    variable: str | None = None  # the one that a contrast compares


@dataclass(frozen=True, eq=False)
class Reference:
    """The law of a one-degree likelihood ratio that goes with the headline test.

    Simulation can only widen it, since a law as coarse as a small table's says little about other parameter values.
    """

    method: str = "profile likelihood"
    factor: float = 1.0  # times chi-squared
    law: NullLaw | None = None  # the simulated law itself, where the headline has one degree of freedom
    f_of: Fitted | None = None  # the fit whose dispersion scales an F test
    simulation: Context | None = None  # where the headline is the bootstrap
    robust_score: bool = False

    def cutoff(self, level: float) -> float:
        plain = float(special.chdtri(1, 1 - level))
        if self.f_of:
            return ratio_for_f(self.f_of, float(special.fdtri(1, self.f_of.residual_df, level)))
        if self.law and np.isfinite(critical := self.law.critical(1 - level)):
            return max(critical, plain)
        return self.factor * plain

    def p(self, root: float) -> float:
        if self.f_of:  # contrasts are profiled under F only for counts, whose ratio is the fall in deviance
            return float(special.fdtrc(1, self.f_of.residual_df, root**2 / self.f_of.dispersion))
        if self.law:
            return max(self.law.p(root**2), float(special.chdtrc(1, root**2)))
        return float(special.chdtrc(1, root**2 / self.factor))


def reference_of(tested: Tested, fit: Fitted, context: Context) -> Reference:
    law, df, alpha = tested.law, tested.df, context.settings.alpha
    if tested.calibration == "bootstrap" and law and df and not tested.pair.has("boundary"):
        factor = law.critical(alpha) / special.chdtri(df, alpha)
        factor = max(factor if np.isfinite(factor) else law.sound.mean() / df, 1.0)
        return Reference(
            "profile likelihood, calibrated by simulation", factor, law if df == 1 else None, simulation=context
        )
    if tested.calibration == "robust" and tested.needs_robust_score:
        return Reference("inverted score test, CR2 sandwich", robust_score=True)
    if fit.assembled.is_quasi or (tested.calibration == "f" and has_deviance_f(tested.pair)):
        return Reference(f"profile likelihood, t on {fit.residual_df:,} df", f_of=fit)
    return Reference()


@dataclass(frozen=True, eq=False)
class Estimator:
    """Estimates under one fit."""

    fit: Fitted
    blocks: Array  # each row's independent block
    reference: Reference = field(default_factory=Reference)

    @cached_property
    def sandwich(self) -> Sandwich:
        return sandwich(self.fit.assembled, self.fit.theta, self.blocks)

    def can_profile(self, count: int, variance: Variance = "model") -> bool:
        model = self.fit.model
        if variance != ("robust" if self.reference.robust_score else "model"):
            return False
        budget = _PROFILE_BUDGET * (10 if self.fit.separation else 1)
        return "profiles" not in model.lacks and count * _FITS_A_PROFILE * model.cost <= budget

    def wald(self, wanted: Wanted, hypothesis: Hypothesis, variance: Variance = "model") -> Estimate:
        with np.errstate(all="ignore"):
            value, gradient = (part[0] for part in wanted.target(self.fit.theta[None]))
        sign, withheld = (
            self._infinity(wanted, value, gradient),
            self.fit.assembled.withheld(self.fit.theta, wanted.variable),
        )
        estimate = wanted.shown(value) if sign is None else None
        if withheld and np.linalg.norm(gradient @ withheld[0]) > 1e-7 * np.linalg.norm(gradient):
            return Estimate(estimate=estimate, note=withheld[1])
        if sign == 0:
            return Estimate(note="not determined under separation")
        if sign:
            return Estimate(infinite="+" if sign > 0 else "-", note="separation")
        if value <= (floor := floor_of(wanted.target)):
            return Estimate(estimate=estimate, note=_AT_FLOOR)
        if not gradient.any() and not wanted.further:
            return Estimate(estimate=estimate, note="fixed by the model")
        se, df, method = self._spread(wanted, gradient, variance)
        if not se > 0 or df < 0.5:
            note = "too few units for a standard error" if gradient.any() else "fixed by the model"
            return Estimate(estimate=estimate, note=note)
        # Where simulation has shown chi-squared to be too narrow, so is the normal law.
        widen = np.sqrt(self.reference.factor) if np.isinf(df) and variance == "model" else 1.0
        half = widen * se * special.stdtrit(df, 0.5 + hypothesis.level / 2)
        roots = (value - np.array(hypothesis.nulls)) / (widen * se)
        with np.errstate(over="ignore"):
            lower, upper = wanted.shown(np.array([max(value - half, floor), value + half]))
        return Estimate(
            estimate=estimate,
            se=se,
            lower=lower,
            upper=upper,
            p=hypothesis.p(roots, lambda root: 2 * special.stdtr(df, -abs(root))),
            interval=method
            + (", widened by simulation" if widen > 1 else "" if np.isinf(df) else f", t on {_df_text(df)} df"),
        )

    def _infinity(self, wanted: Wanted, value: float, gradient: Array) -> int | None:
        """A bounded function's gradient dies away as θ runs off, and a logarithm's does not."""
        escape = max((np.linalg.norm(gradient @ found.free) for found in self.fit.separation.values()), default=0)
        if not wanted.linear and escape < 1e-3 * max(float(np.linalg.norm(gradient)), 1):
            return None
        return self.fit.infinite(gradient) if np.isfinite(value) else int(np.sign(np.nan_to_num(value)))

    def _spread(self, wanted: Wanted, gradient: Array, variance: Variance) -> tuple[float, float, str]:
        fit, line = self.fit, gradient[None]
        if wanted.variance is not None:
            return np.sqrt(max(wanted.variance, 0)), np.inf, "Wald, population variance"
        if variance == "robust":
            parts = self.sandwich.parts(line)[:, 0] + (
                np.bincount(self.blocks, wanted.further[1]) if wanted.further else 0
            )
            return float(np.linalg.norm(parts)), self.sandwich.df(line) if line.any() else np.inf, "Wald, CR2 sandwich"
        spread = gradient @ fit.covariance @ gradient + (wanted.further[0] @ wanted.further[0] if wanted.further else 0)
        if fit.assembled.estimates_scale:
            return np.sqrt(spread), fit.residual_df, "Wald"
        if self.reference.f_of:
            return np.sqrt(spread * fit.pearson_ratio), fit.residual_df, "Wald, scaled by the dispersion"
        return np.sqrt(spread), fit.assembled.small_sample_df(fit.theta, line) or np.inf, "Wald"

    def at_margins(self, wanted: Wanted, hypothesis: Hypothesis) -> "Estimator":
        """Calibrated where a one-sided test's null lies: by simulation from the fit that is held at each margin."""
        context, factor = self.reference.simulation, self.reference.factor
        if context is None or not hypothesis.margin:
            return self
        profiler, count = Profiler(self.fit, [wanted.target]), min(context.replicates(8 * self.fit.model.cost), 1999)
        sides = {"greater": [1], "less": [-1], "equivalence": [1, -1]}[hypothesis.alternative]
        for null, side in zip(hypothesis.nulls, sides, strict=True):
            roots = profiler.simulated_roots(null, context.rng("margin", side + 1), count)
            critical = NullLaw(np.maximum(side * roots, 0) ** 2).critical(hypothesis.alpha)
            factor = max(factor, np.nan_to_num(critical, posinf=0) / special.chdtri(1, 2 * hypothesis.alpha))
        return replace(self, reference=replace(self.reference, factor=factor, law=None))

    def profiled(
        self, wanted: Sequence[Wanted], hypothesis: Hypothesis, *, test: bool = False, drawn: int = 0
    ) -> tuple[list[Estimate], dict[int, Profile]]:
        """Profile limits; with `test`, p-values from the same profile; and the curves of the first `drawn`."""
        variance: Variance = "robust" if self.reference.robust_score else "model"
        estimates = [self.wald(each, hypothesis, variance) for each in wanted]
        live = [
            k
            for k, each in enumerate(estimates)
            if each.interval or each.note == _AT_FLOOR or "separation" in (each.note or "")
        ]
        if not live:
            return estimates, {}
        targets, cutoff = [wanted[k].target for k in live], self.reference.cutoff(hypothesis.level)
        profiler = (
            RobustProfiler(self.fit, targets, self.blocks) if variance == "robust" else Profiler(self.fit, targets)
        )
        limits = profiler.limits(cutoff)
        nulls = np.array(hypothesis.nulls)
        which = np.arange(len(live)).repeat(len(nulls))
        roots = -profiler.roots(which, np.tile(nulls, len(live))).reshape(len(live), -1) if test else None
        curves = {}
        for place, k in enumerate(live):
            if np.isnan(limits[place]).any():  # as at the edge of a link's range, where Wald's limits can stay
                estimates[k] = without_limits(estimates[k]) if self.fit.is_separated else estimates[k]
                continue
            shown = wanted[k].shown
            with np.errstate(over="ignore"):
                lower, upper = shown(limits[place])
                p = None if roots is None else hypothesis.p(roots[place], self.reference.p)
                changes = {"lower": lower, "upper": upper, "p": p, "interval": self.reference.method}
                estimates[k] = Estimate(**estimates[k].model_dump() | changes)
                if k < drawn and variance == "model":
                    values, falls = profiler.curve(place, limits[place])
                    curves[k] = Profile(curve=Curve(x=shown(values).tolist(), y=falls.tolist()), cutoff=cutoff)
        return estimates, curves


def without_limits(row: Estimate) -> Estimate:
    """For an estimate that rests on separated rows, where Wald's limits would be far too narrow."""
    return Estimate(estimate=row.estimate, infinite=row.infinite, note=row.note or "no limits under separation")


def _df_text(df: float) -> str:
    return f"{df:,.0f}" if df > 100 or abs(df - round(df)) < 1e-6 else f"{df:.1f}"


def default_variance(tested: Tested) -> Variance:
    """The sandwich, where the headline allows for something that the model lacks."""
    scaled = tested.calibration == "f" and tested.has("overdispersion") and not tested.fits[1].assembled.estimates_scale
    dependent = tested.pair.nesting is None and tested.has("dependence")
    return "robust" if tested.calibration == "robust" or scaled or dependent else "model"
