"""Contrasts that are read from survival curves: whose baseline hazard they rest on, and Kaplan-Meier's value."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.survival.kaplan_meier import KaplanMeier, Reading, kaplan_meier
from lrreport.errors import listing, wrong
from lrreport.inference.contrasts.groups import interacts, is_grouping, sources
from lrreport.inference.contrasts.targets import SCALES, Standardised, Targets, settings_of
from lrreport.inference.intervals.estimates import Estimator
from lrreport.models.assembled import Assembled
from lrreport.models.families.cox import Cox
from lrreport.models.families.timed import Timed
from lrreport.models.kinds import revised
from lrreport.plan import schema
from lrreport.plan.syntax import Name, columns_in
from lrreport.results.base import Estimate


def rests_on_baseline(model: Assembled, spec: schema.Contrast) -> bool:
    return (
        isinstance(model.distribution, Cox)
        and not model.effects
        and spec.quantity in ("survival", "restricted_mean", "incidence")
    )


def _own_baselines(model: Assembled, spec: schema.Contrast) -> list[str]:
    """The compared variable, and any grouping in `by` or `at` that the model lets its effect depend on."""
    if spec.compare is None or spec.assume or not rests_on_baseline(model, spec):
        return []
    frame = model.rows.frame
    variable, values, at = settings_of(spec, frame)
    if variable not in sources(model, model.spec.covariates) or not is_grouping(frame[variable], values):
        return []
    groupings = [*filter(None, [spec.by]), *(name for name, value in at.items() if is_grouping(frame[name], [value]))]
    return [variable, *(name for name in groupings if interacts(model, variable, name))]


def with_own_baselines(model: Assembled, spec: schema.Contrast) -> Assembled:
    """A Cox model stratified by the compared groups, for directly adjusted curves (Zhang and others 2007).

    Under one baseline the curves cannot cross, so their difference has the hazard ratio's sign at every time.
    Any other model or contrast leaves the model as it is.
    """
    formula = model.spec.formula
    added = [Name(name) for name in _own_baselines(model, spec) if Name(name) not in formula.strata]
    if not added:
        return model
    stratified = replace(formula, strata=(*formula.strata, *added))
    return revised(model, formula=stratified)


def estimator_for(spec: schema.Contrast, estimator: Estimator) -> Estimator:
    """Under the fit that the contrast is read from."""
    model = with_own_baselines(estimator.fit.assembled, spec)
    return estimator if model is estimator.fit.assembled else estimator.refitted(model)


def check_follow_up(model: Assembled, spec: schema.Contrast, targets: Targets) -> None:
    """A baseline hazard is unknown after its stratum's last time, unless all who were left had the event then."""
    if not rests_on_baseline(model, spec):
        return
    cox = model.distribution
    assert isinstance(cox, Cox) and spec.time is not None
    arms = (arm for target in targets.rows.values() if isinstance(target, Standardised) for arm in target.arms)
    used = np.unique(np.concatenate([part.strata for arm in arms if isinstance(part := arm.distribution, Cox)]))
    own = _own_baselines(model, spec)
    shared = " With `assume: proportional` the compared groups share a baseline hazard." * bool(own)
    if used[0] < 0 and own:
        cause = f"Some combination of {listing(columns_in(*model.spec.formula.strata))} has no rows, and so no curve."
        raise wrong(cause, "Keep to the strata that hold both groups, with `where`." + shared)
    exits = pd.Series(cox.times.lower)
    last, censored = (part.groupby(cox.strata).max() for part in (exits, exits.where(~cox.times.exact)))
    if spec.time > (limit := min([last.max(), *last[(last == censored) & last.index.isin(used)]])):
        where = f" in the {'group' if own else 'stratum'} that ends first" * bool(limit < last.max())
        raise wrong(
            f"`time` is {spec.time:g}, but a Cox model stops at the end of follow-up: {limit:g}{where}.",
            "Choose an earlier time, or a parametric family, which extrapolates." + shared,
        )


def baseline_words(model: Assembled, spec: schema.Contrast) -> str:
    """For the model that `with_own_baselines` gave."""
    if not rests_on_baseline(model, spec):
        return ""
    variable, strata = str(spec.variable), columns_in(*model.spec.formula.strata)
    if variable in sources(model, strata):
        return f"Each level of {' by '.join(strata)} has its own baseline hazard."
    return f"The curves assume proportional hazards in {variable}."


def kaplan_meier_rows(model: Assembled, spec: schema.Contrast, targets: Targets, level: float) -> dict[str, Estimate]:
    """The same contrast between the groups' own curves, with no model and no adjustment.

    Greenwood's variance gives Wald limits where the rows are independent and unweighted.
    """
    is_read = spec.quantity in ("survival", "restricted_mean", "median")
    if not (spec.compare and is_read) or not isinstance(timed := model.distribution, Timed):
        return {}
    frame, times = model.rows.frame, timed.times
    variable, values, at = settings_of(spec, frame)
    groupings = is_grouping(frame[variable], values) and all(is_grouping(frame[name]) for name in at)
    if not (groupings and times.only_right):
        return {}
    independent = not model.spec.sampling_weights and (not model.rows.units_repeat or model.accounts_for_units)
    held = (frame[list(at)] == pd.Series(at)).all(axis=1).to_numpy()

    def read(rows: Array) -> Reading:
        if not rows.size:
            return Reading(np.nan, np.nan)
        weights = model.population_weights[rows]
        return reading(kaplan_meier(times.entry[rows], times.lower[rows], times.exact[rows], weights), spec)

    members, found = {value: (frame[variable] == value).to_numpy() & held for value in values}, {}
    compared, slope = SCALES[spec.scale]
    shown = np.positive if spec.scale == "difference" else np.exp
    for key, target in targets.rows.items():
        assert isinstance(target, Standardised)
        means, variances = np.transpose([read(target.rows[members[each][target.rows]]) for each in target.values])
        with np.errstate(all="ignore"):
            value, se = np.subtract(*compared(means)), np.sqrt(slope(means) ** 2 @ variances)
        if np.isfinite(value) and independent and se > 0:
            lower, upper = shown(value + np.array([-se, se]) * special.ndtri(0.5 + level / 2))
            found[key] = Estimate(estimate=shown(value), se=se, lower=lower, upper=upper, interval="Wald, Greenwood")
        elif np.isfinite(value):
            found[key] = Estimate(estimate=shown(value))
    return found


def reading(curve: KaplanMeier, spec: schema.Contrast) -> Reading:
    if spec.time is None:
        return Reading(curve.median(), np.nan)
    return curve.at(spec.time) if spec.quantity == "survival" else curve.restricted_mean(spec.time)
