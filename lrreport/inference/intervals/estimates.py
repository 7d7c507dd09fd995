"""Estimates, limits and p-values for functions of the parameters, made to agree with the headline test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.inference.draws import draws_from
from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.intervals.profile import Profiler, RobustProfiler
from lrreport.inference.intervals.reference import Hypothesis, Reference, Variance
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.inference.tests.multiway import Multiway, robust_variance
from lrreport.inference.tests.robust import Sandwich, StratifiedSandwich
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Target, floor_of
from lrreport.results.base import Curve, Estimate
from lrreport.results.fit import Profile

_PROFILE_BUDGET = 6e9  # nominal nanoseconds; beyond it the data are so many that Wald's limits are as good
_FITS_A_PROFILE = 20
_LEAST_DF = 0.5  # with fewer, a standard error rests on one unit
_INVOLVED = 1e-7  # the share of a gradient along a withheld direction from which its limits are withheld too
_DIED_AWAY = 1e-3  # the gradient along a direction of separation below which a function is bounded

# Notes on estimates that Wald's method leaves without limits, and to which a profile can give some.
_AT_FLOOR, _INFINITE, _UNDETERMINED = "on the boundary", "separation", "not determined under separation"
_NO_LIMITS = "no limits under separation"
_FOR_PROFILES = (_AT_FLOOR, _INFINITE, _UNDETERMINED, _NO_LIMITS)


@dataclass(frozen=True)
class Wanted:
    """One thing to estimate."""

    target: Target
    shown: Callable[[Array], Array] = np.positive  # an increasing map to the scale of the report
    linear: bool = True  # whether it is infinite when θ runs off in a direction that it depends on
    further: tuple[Array, Array] | None = None  # errors from beyond θ, such as a baseline hazard's, and their influence
    variance: float | None = None  # in place of the delta method's
    variable: str | None = None  # the one that a contrast compares
    # For an average of predictions: itself under the fit to another completed data set, and the columns that it reads.
    under: "Callable[[Estimator], Wanted] | None" = None
    rests_on: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Estimator:
    """Estimates under one fit."""

    fit: Fitted
    blocks: Array  # each row's independent block
    reference: Reference = field(default_factory=Reference)
    may_profile: bool = field(default=True, kw_only=True)

    is_pooled: ClassVar[bool] = False  # over completed data sets, of which `fit` has only one

    def refitted(self, model: Assembled) -> Self:
        """For another model of the same rows."""
        return replace(self, fit=fit_model(model))

    def for_figure(self) -> Self:
        """One that is quick enough for every point of a curve."""
        return self

    @cached_property
    def sandwich(self) -> Sandwich | Multiway:
        return robust_variance(self.fit, self.blocks, self.reference.ways)

    def can_profile(self, count: int, variance: Variance = "model") -> bool:
        model = self.fit.model
        if not self.may_profile or variance != ("robust" if self.reference.robust_score else "model"):
            return False
        budget = _PROFILE_BUDGET * (10 if self.fit.separation else 1)
        return "profiles" not in model.lacks and count * _FITS_A_PROFILE * model.cost <= budget

    def wald(self, wanted: Wanted, hypothesis: Hypothesis, variance: Variance = "model") -> Estimate:
        with np.errstate(all="ignore"):
            value, gradient = (part[0] for part in wanted.target(self.fit.theta[None]))
        sign = self._infinity(wanted, value, gradient)
        withheld = self.fit.assembled.withheld(self.fit.theta, wanted.variable)
        estimate = wanted.shown(value) if sign is None else None
        if withheld and np.linalg.norm(gradient @ withheld[0]) > _INVOLVED * np.linalg.norm(gradient):
            return Estimate(estimate=estimate, note=withheld[1])
        if sign == 0:
            return Estimate(note=_UNDETERMINED)
        if sign:
            return Estimate(infinite="+" if sign > 0 else "-", note=_INFINITE)
        if value <= floor_of(wanted.target):
            return Estimate(estimate=estimate, note=_AT_FLOOR)
        if not gradient.any() and not wanted.further:
            return Estimate(estimate=estimate, note="fixed by the model")
        if "dispersion" in self.fit.separation and self.fit.model.family.bounds(self.fit.sample.y[0]) is not None:
            return Estimate(estimate=estimate, note=_NO_LIMITS)  # a scale of zero leaves no information to invert
        se, df, method = self.spread(wanted, gradient, variance)
        if variance == "robust" and self.reference.overdispersed and df >= _LEAST_DF:
            # With few rows the sandwich can fall below the variance that the data have shown to be too small.
            spreads = [(se, df, method), self.spread(wanted, gradient, "model")]
            se, df, method = max(spreads, key=lambda s: s[0] * special.stdtrit(s[1], 0.5 + hypothesis.level / 2))
        if not se > 0 or df < _LEAST_DF:
            note = "too few units for a standard error" if gradient.any() else "fixed by the model"
            return Estimate(estimate=estimate, note=note)
        # Where simulation has shown chi-squared to be too narrow, so is the normal distribution.
        widen = np.sqrt(self.reference.factor) if np.isinf(df) and variance == "model" else 1.0
        return with_limits(wanted, hypothesis, value, se, df, method, widen)

    def _infinity(self, wanted: Wanted, value: float, gradient: Array) -> int | None:
        """A bounded function's gradient dies away as θ runs off, and a logarithm's does not."""
        escape = max((np.linalg.norm(gradient @ found.free) for found in self.fit.separation.values()), default=0)
        if not wanted.linear and escape < _DIED_AWAY * max(float(np.linalg.norm(gradient)), 1):
            return None
        return self.fit.infinite(gradient) if np.isfinite(value) else int(np.sign(np.nan_to_num(value)))

    def spread(self, wanted: Wanted, gradient: Array, variance: Variance) -> tuple[float, float, str]:
        fit, line = self.fit, gradient[None]
        if wanted.variance is not None:
            return np.sqrt(max(wanted.variance, 0)), np.inf, "Wald, population variance"
        if variance == "robust" and isinstance(self.sandwich, Multiway):
            return np.sqrt(self.sandwich.covariance(line)[0, 0]), self.sandwich.df(line), "Wald, multiway sandwich"
        if variance == "robust" and isinstance(self.sandwich, Sandwich):
            beyond = np.bincount(self.blocks, wanted.further[1]) / self.sandwich.copies if wanted.further else 0
            parts = self.sandwich.parts(line)[:, 0] + beyond
            se = np.sqrt(self.sandwich.spread(parts[:, None])[0, 0])
            df = self.sandwich.df(line) if line.any() else np.inf
            if wanted.further and isinstance(self.sandwich, StratifiedSandwich):
                df = min(df, self.sandwich.design_df)
            elif wanted.further:  # CR2 sees only θ, so two estimated curves cost what two means do in a t test of units
                spare = max(int(self.sandwich.copies @ (parts != 0)) - 2, 0)
                se, df = se * np.sqrt(1 + 2 / max(spare, 1)), min(df, spare)
            return se, df, f"Wald, {self.sandwich.name}"
        spread = gradient @ fit.covariance @ gradient + (wanted.further[0] @ wanted.further[0] if wanted.further else 0)
        if fit.assembled.estimates_scale:
            return np.sqrt(spread), fit.residual_df, "Wald"
        if self.reference.f_of:
            return np.sqrt(spread * fit.pearson_ratio), fit.residual_df, "Wald, scaled by the dispersion"
        df = fit.assembled.small_sample_df(fit.theta, line) or np.inf
        return (
            np.sqrt(spread),
            df,
            "Kenward–Roger" if df < np.inf and fit.assembled.criterion.is_kenward_roger else "Wald",
        )

    def correlation(self, wanted: Sequence[Wanted], variance: Variance) -> tuple[Array, float]:
        """Of several estimates, with the fewest degrees of freedom that any has."""
        gradients = np.array([each.target(self.fit.theta[None])[1][0] for each in wanted])
        further = [each.further for each in wanted if each.further]
        if variance == "model" or (variance == "population" and self.fit.assembled.has_likelihood):
            errors = np.array([each[0] for each in further])
            covariance = gradients @ self.fit.covariance @ gradients.T + errors @ errors.T
        elif further and isinstance(self.sandwich, Sandwich):
            beyond = np.transpose([np.bincount(self.blocks, each[1]) / self.sandwich.copies for each in further])
            covariance = self.sandwich.spread(self.sandwich.parts(gradients) + beyond)
        else:
            covariance = self.sandwich.covariance(gradients)
        df = min(self.spread(each, gradient, variance)[1] for each, gradient in zip(wanted, gradients, strict=True))
        return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance))), df

    def without_profiles(self) -> "Estimator":
        """One that gives Wald's limits, still widened as the headline requires."""
        return self._wald_only if self.may_profile else self

    @cached_property
    def _wald_only(self) -> "Estimator":
        return replace(self, may_profile=False)

    def at_margins(self, wanted: Wanted, hypothesis: Hypothesis) -> "Estimator":
        """Calibrated where a one-sided test's null lies: by simulation from the fit that is held at each margin."""
        context, factor = self.reference.simulation, self.reference.factor
        if context is None or not hypothesis.margin:
            return self
        cost = draws_from([self.fit.assembled], self.fit.theta).cost
        profiler, count = Profiler(self.fit, [wanted.target]), min(context.replicates(8 * cost), 1999)
        sides = {"greater": [1], "less": [-1], "equivalence": [1, -1]}[hypothesis.alternative]
        for null, side in zip(hypothesis.nulls, sides, strict=True):
            roots = profiler.simulated_roots(null, context.rng("margin", side + 1), count)
            critical = NullDistribution(np.maximum(side * roots, 0) ** 2).critical(hypothesis.alpha)
            factor = max(factor, np.nan_to_num(critical, posinf=0) / special.chdtri(1, 2 * hypothesis.alpha))
        return replace(self, reference=replace(self.reference, factor=factor, distribution=None))

    def profiled(
        self, wanted: Sequence[Wanted], hypothesis: Hypothesis, *, test: bool = False, drawn: int = 0
    ) -> tuple[list[Estimate], dict[int, Profile]]:
        """Profile limits; with `test`, p-values from the same profile; and the curves of the first `drawn`."""
        variance: Variance = "robust" if self.reference.robust_score else "model"
        estimates = [self.wald(each, hypothesis, variance) for each in wanted]
        live = [k for k, row in enumerate(estimates) if row.interval or row.note in _FOR_PROFILES]
        if not live:
            return estimates, {}
        targets, cutoff = [wanted[k].target for k in live], self.reference.cutoff(hypothesis.level)
        profilers = [Profiler(self.fit, targets)] if variance == "model" or self.reference.overdispersed else []
        profilers += [RobustProfiler(self.fit, targets, self.blocks)] if variance == "robust" else []
        # Of two profiles, the wider limits and the larger p-value stand.
        found = [profiler.limits_and_roots(cutoff, hypothesis.nulls if test else ()) for profiler in profilers]
        ends, roots = (np.array(part) for part in zip(*found, strict=True))
        limits = np.c_[ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)]
        curves = {}
        for place, k in enumerate(live):
            if np.isnan(limits[place]).any():  # as at the edge of a link's range, where Wald's limits can stay
                estimates[k] = without_limits(estimates[k]) if self.fit.is_separated else estimates[k]
                continue
            shown = wanted[k].shown
            with np.errstate(over="ignore"):
                lower, upper = shown(limits[place])
                p = np.max([hypothesis.p(-each[place], self.reference.p) for each in roots]) if test else None
                changes = {"lower": lower, "upper": upper, "p": p, "interval": self.reference.method}
                changes |= {"note": None} if estimates[k].note == _NO_LIMITS else {}
                estimates[k] = Estimate(**estimates[k].model_dump() | changes)
                if k < drawn and variance == "model":
                    values, falls = profilers[0].curve(place, limits[place])
                    curves[k] = Profile(curve=Curve(x=shown(values).tolist(), y=falls.tolist()), cutoff=cutoff)
        return estimates, curves


def with_limits(
    wanted: Wanted, hypothesis: Hypothesis, value: float, se: float, df: float, method: str, widen: float = 1.0
) -> Estimate:
    """By t, on the scale of the target."""
    half = widen * se * special.stdtrit(df, 0.5 + hypothesis.level / 2)
    roots = (value - np.array(hypothesis.nulls)) / (widen * se)
    with np.errstate(over="ignore"):
        lower, upper = wanted.shown(np.array([max(value - half, floor_of(wanted.target)), value + half]))
    return Estimate(
        estimate=float(wanted.shown(np.array(value))),
        se=se,
        lower=lower,
        upper=upper,
        p=hypothesis.p(roots, lambda root: 2 * special.stdtr(df, -abs(root))),
        interval=method + (", widened by simulation" if widen > 1 else _by_t(df)),
    )


def without_limits(row: Estimate) -> Estimate:
    """For an estimate that rests on separated rows, where Wald's limits would be far too narrow."""
    return Estimate(estimate=row.estimate, infinite=row.infinite, note=row.note or _NO_LIMITS)


def _by_t(df: float) -> str:
    whole = np.isinf(df) or df > 100 or abs(df - round(df)) < 1e-6
    return "" if np.isinf(df) else f", t on {df:,.{0 if whole else 1}f} df"
