"""The proportional hazards model of Cox (1972)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array
from lrreport.data.copies import mean_of
from lrreport.data.expressions import condition, rows_named
from lrreport.design.matrix import Design
from lrreport.engine.family import linear_predictor
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.model import Sample
from lrreport.engine.predictor import Predictor
from lrreport.engine.survival.baseline import Baseline, CurveAverage
from lrreport.engine.survival.cox import PartialLikelihood
from lrreport.engine.survival.kaplan_meier import kaplan_meier
from lrreport.engine.survival.risk_sets import LEFT, OWN, linked_groups, owners_of, slots
from lrreport.engine.survival.subdistribution import Retained
from lrreport.engine.survival.varying import VaryingEffects
from lrreport.errors import listing, wrong
from lrreport.models.assembled import Assembled
from lrreport.models.extension import SAME, Extension
from lrreport.models.families.timed import Timed, hazard_ratio, stated_time
from lrreport.models.part import Likelihood, Predicted
from lrreport.models.predictors.elapsed import (
    HazardAt,
    check_seen,
    counted_event_times,
    varying_columns,
    varying_hazards,
    with_event_times,
)
from lrreport.models.response import Response
from lrreport.plan import schema
from lrreport.plan.formula import term_name
from lrreport.plan.syntax import columns_in, reads_time


class Cox(Timed):
    """Coefficients are log hazard ratios. The baseline hazards absorb the intercept, and whatever the strata fix."""

    @cached_property
    def _stratum_values(self) -> pd.Index:
        columns = [self.evaluator.series(node, self.rows.frame).array for node in self.spec.formula.strata]
        return pd.MultiIndex.from_arrays(columns)

    @cached_property
    def strata(self) -> Array:
        """Numbered as they first appear in the fitted rows; −1 for any other."""
        if not self.spec.formula.strata:
            return np.zeros(len(self.rows), dtype=np.intp)
        return (self.origin or self)._stratum_values.unique().get_indexer(self._stratum_values)

    @cached_property
    def response(self) -> Response:
        times, copies = self.times, self.rows.copies if self.rows.is_counted and self.spec.ties == "efron" else None
        return times.response(slots(self.strata, times.entry, times.lower, times.exact, copies))

    @cached_property
    def competing(self) -> Array:
        """The rows that end in a competing event."""
        if not self.spec.competing:
            return np.zeros(len(self.rows), dtype=bool)
        found = condition(self.spec.competing, self.rows.frame).to_numpy(bool, na_value=False)
        if (both := found & self.times.exact).any():
            cause = f"The event and the competing one, {self.spec.competing}, both hold in "
            raise wrong(f"{cause}{rows_named(self.rows.frame.index[both])}.", "Count only whichever came first.")
        return found

    @property
    def retained(self) -> Retained | None:
        return None

    @property
    def hazard(self) -> str:
        return "cause-specific hazard" if self.spec.competing else "hazard"

    @property
    def at_a_time(self) -> str:
        return "hazard" if self.spec.formula.varying else "incidence" if self.retained else "survival"

    @cached_property
    def _slot_times(self) -> Array:
        return self.times.lower[owners_of(self.response.y)]

    def _at_event_times(self) -> pd.DataFrame:
        """A counted row has one time for all its copies, so the knots of a spline are learnt apart, from the events."""
        if not self.rows.is_counted:
            return with_event_times(self.rows.frame, self._slot_times)
        times = self.times
        events = counted_event_times(times.lower[times.exact], times.copies[times.exact], self.rows.count)
        for node in filter(reads_time, self.spec.formula.variables):
            self.evaluator.values(node, events)
        return with_event_times(self.rows.frame, np.unique(self._slot_times))

    def base(self, whole: Assembled) -> Likelihood:
        spec, y, frame, source = self.spec, self.response.y, self.rows.frame, self
        self.competing  # noqa: B018 (raises what is wrong with it)
        retained = None if whole.origin else self.retained
        linked = linked_groups(retained.extended(y) if retained else y)
        if not whole.origin and reads_time(*spec.formula.variables):
            source = replace(self, rows=replace(self.rows, frame=self._at_event_times()))
        design = source.design(
            whole, "mean", spec.formula, restrictions=spec.restrict, absorbed=linked, evaluator=self.evaluator
        )
        predictor = _relative(design, whole.origin) if whole.origin else Predictor("mean", design.basis, design.offset)
        model = PartialLikelihood(predictor, y, linked, spec.ties == "efron", retained)
        if spec.formula.varying and not whole.origin:
            columns = varying_columns(design, frame, self._slot_times)
            model = VaryingEffects(predictor, y, linked, spec.ties == "efron", retained, columns)
            model.lacks |= {"simulation"} if self.rows.is_counted else set()
            check_seen(model, design)
        return Likelihood(self.response, model.family, {"mean": design}, model)

    @property
    def objective_basis(self) -> Array:
        """The strata, and the rule for ties if any events are tied."""
        y = self.response.y
        tied = ((y[:, OWN] > 0) & ((y[:, OWN] != y[:, LEFT]) | (self.rows.copies > 1))).any()
        return np.r_[self.strata, tied and self.spec.ties == "breslow"]

    @property
    def observations(self) -> int:
        return self.events or 0

    @property
    def accounts_for_units(self) -> bool:
        """A unit that is a stratum, such as a matched set, has a baseline hazard of its own."""
        return super().accounts_for_units or np.array_equal(self.strata, self.rows.units)

    def contains(self, smaller: Assembled, larger: Assembled) -> Extension:
        return SAME

    def baseline(self, whole: Assembled, theta: Array) -> Baseline:
        model, beta, sample = _given_frailties(whole, theta)
        relative = _relative(whole.designs["mean"].on(self.rows.frame), whole)
        relative = replace(relative, offset=sum((part[0] for part in sample.offsets), relative.offset))
        return Baseline(model, sample, relative, self.strata, self.times.lower, beta)

    def cumulative_hazards(self, whole: Assembled, theta: Array, rows: Array, times: Array) -> Array:
        if isinstance(model := whole.model, VaryingEffects):
            return varying_hazards(model, theta, whole.sample, self.strata, self._slot_times, rows, times)
        baseline = self.baseline(whole, theta)
        log_risk = baseline.predictor.at(theta[None, : baseline.predictor.size])[0]
        risk = np.exp(np.minimum(np.broadcast_to(log_risk, len(self.rows))[rows], 300))
        present, places = np.unique(self.strata[rows], return_inverse=True)
        return risk[:, None] * baseline.hazards(present, times)[places]

    @property
    def proportional(self) -> bool:
        return True

    def predicted(self, whole: Assembled, contrast: schema.Contrast, inner: list[Predicted]) -> list[Predicted]:
        contrast = self.completed(contrast)
        if contrast.quantity in (None, "hazard"):
            if fixed := {contrast.variable} & set(columns_in(*self.spec.formula.strata)):
                remedy = "Enter it as a term, or compare survival at a stated `time`."
                raise wrong(f"Each stratum has its own hazard, so {listing(fixed)} has no hazard ratio.", remedy)
            ratio = hazard_ratio(contrast, linear_predictor, self.hazard)
            if not self.spec.formula.varying:
                return [ratio]
            changing = contrast.variable in columns_in(*(node for term in self.spec.formula.varying for node in term))
            time = stated_time(contrast) if changing else self._slot_times[0]
            return [replace(HazardAt(**vars(ratio), time=time), noun=self.hazard + f" at time {time:g}" * changing)]
        if self.spec.formula.varying:
            remedy = "Take it from the model without elapsed(), which gives each compared group its own baseline."
            raise wrong(f"With an effect that changes with time there is no `quantity: {contrast.quantity}`.", remedy)
        if self.spec.competing and contrast.quantity != "incidence":
            remedy = "Compare the `incidence` at a `time`, in the fine_gray family."
            raise wrong("With competing events, a survival curve would overstate the chance of this one.", remedy)
        if contrast.quantity in ("mean", "median"):
            remedy = "Use `quantity: restricted_mean` with a `time`, or a parametric family."
            raise wrong(f"A Cox model stops where follow-up does, so it gives no {contrast.quantity} time.", remedy)
        if whole.effects:
            remedy = "Use the weibull family; or remove the random effects and name the `unit`, for robust limits."
            raise wrong("A Cox model with frailties gives hazard ratios, and no survival curves.", remedy)
        return [self.on_baseline(whole, contrast)]

    def on_baseline(self, whole: Assembled, contrast: schema.Contrast) -> Predicted:
        time = stated_time(contrast)
        area = contrast.quantity == "restricted_mean"
        noun = f"mean survival time up to {time:g}" if area else f"survival at {time:g}"
        further = partial(baseline_errors, time, area)
        return OnBaseline(noun, whole.family.expectation, not area, further=further, time=time)

    def describe_groups(self, whole: Assembled, theta: Array, by: str | None) -> dict[str, Any]:
        if self.spec.competing and not self.retained:  # one less Kaplan and Meier's curve is no incidence
            return {}
        return super().describe_groups(whole, theta, by) if _given_frailties(whole, theta)[0].shows_baselines else {}

    def describe_adequacy(self, whole: Assembled, theta: Array) -> dict[str, Any]:
        if not (tests := self.hazard_trends(whole, theta)):
            return {}
        statistic, p = tests.pop("")
        terms = sorted(tests, key=lambda term: tests[term][1])
        each = listing((f"{term} ({_p_text(tests[term][1])})" for term in terms), most=6)
        result = f"trend over time, χ² = {statistic:.2f} on {whole.designs['mean'].rank} df"
        return {"checks": [("Proportional hazards", f"{result}; {each}" if len(terms) > 1 else result, p)]}

    def hazard_trends(self, whole: Assembled, theta: Array) -> dict[str, tuple[float, float]]:
        """Score tests that each term's effect, and under "" any effect, moves with 1 − the Kaplan-Meier curve."""
        times, design, (model, beta, sample) = self.times, whole.designs["mean"], _given_frailties(whole, theta)
        if self.spec.formula.varying:
            return {}
        if not design.rank or self.spec.sampling_weights or model.separation(beta, sample):
            return {}
        curve = kaplan_meier(times.entry, times.lower, times.exact, times.copies)
        failed = 1 - curve.survival[np.searchsorted(curve.times, times.lower)]
        trend = np.r_[0, failed[owners_of(self.response.y)] - mean_of(failed[times.exact], times.copies[times.exact])]
        score, variance = model.trend_scores(beta, sample, trend)
        if np.linalg.eigvalsh(variance)[0] < 1e-8:
            return {}
        names = np.array([term_name(design.columns[k].term) for k in design.free[~design.aliased]])
        columns = design.coordinates[:, ~design.aliased]
        parts = {"": columns} | {str(name): columns[:, names == name] for name in dict.fromkeys(names)}
        spans = {name: np.linalg.qr(part).Q for name, part in parts.items()}
        return {name: _score_test(score @ span, span.T @ variance @ span) for name, span in spans.items()}


def _given_frailties(whole: Assembled, theta: Array) -> tuple[PartialLikelihood, Array, Sample]:
    """The partial likelihood, its parameters, and the sample with any predicted frailties as offsets."""
    model, fixed = whole.model, whole.model.given_effects
    assert isinstance(fixed, PartialLikelihood)
    return (
        (fixed, *model.at_modes(theta, whole.sample)) if isinstance(model, MixedModel) else (fixed, theta, whole.sample)
    )


def _relative(design: Design, fitted: Assembled) -> Predictor:
    """The log hazards of any rows, against that of the average fitted row."""
    own = fitted.designs["mean"].on(fitted.rows.frame)
    copies = fitted.rows.copies
    centre, offset = own.basis @ (copies / copies.sum()), mean_of(np.broadcast_to(own.offset, len(copies)), copies)
    return Predictor("mean", design.basis - centre[:, None], design.offset - offset)


def _score_test(score: Array, variance: Array) -> tuple[float, float]:
    statistic = float(score @ np.linalg.solve(variance, score))
    return statistic, float(special.chdtrc(len(score), statistic))


def _p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


@dataclass(frozen=True)
class OnBaseline(Predicted):
    """Survival at `time` or, where that is no probability, its integral."""

    time: float = 0.0

    def average(self, other: Assembled, theta: Array, shares: Array, averaged: bool = False) -> tuple[Array, Array]:
        members = zip(theta, np.broadcast_to(shares, (len(theta), len(other.rows))), strict=True)
        found = [_curve_average(self.time, not self.is_probability, other, *member)[1] for member in members]
        return np.array([one.value for one in found]), np.array([one.gradient for one in found])


def _curve_average(
    time: float, area: bool, model: Assembled, theta: Array, shares: Array
) -> tuple[Baseline, CurveAverage]:
    cox = model.distribution
    assert isinstance(cox, Cox) and cox.origin and model.origin
    baseline = cox.origin.baseline(model.origin, theta)
    found = baseline.average(model.predictors["mean"], np.maximum(cox.strata, 0), shares, time, area)
    return baseline, found._replace(value=np.nan) if shares[cox.strata < 0].any() else found


def baseline_errors(time: float, area: bool, model: Assembled, theta: Array, shares: Array) -> tuple[Array, Array]:
    baseline, found = _curve_average(time, area, model, theta, shares)
    return baseline.errors(found.steps)
