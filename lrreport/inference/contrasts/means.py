"""What happened in each group: a model's average prediction, beside the group's own data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from lrreport import limits
from lrreport.arrays import Array
from lrreport.errors import counted, wrong
from lrreport.inference.contrasts.curves import check_follow_up, estimator_for, with_own_baselines
from lrreport.inference.contrasts.estimates import Request, check_keys, estimate_targets
from lrreport.inference.contrasts.groups import is_grouping
from lrreport.inference.contrasts.observed import observed
from lrreport.inference.contrasts.quantities import exposure_of, noun_of, quantities, working_scale
from lrreport.inference.contrasts.standard import Value, standards
from lrreport.inference.contrasts.targets import SCALES, Standardised, Targets, settings_of
from lrreport.inference.contrasts.wording import averaging
from lrreport.inference.intervals.estimates import Estimator
from lrreport.inference.intervals.reference import Hypothesis
from lrreport.models.assembled import Assembled
from lrreport.models.part import Predicted
from lrreport.plan import schema
from lrreport.results.base import Estimate
from lrreport.results.means import Means

_INVERSES = {"ratio": np.exp, "odds_ratio": special.expit}


class Cell(NamedTuple):
    level: str  # of `by`
    value: Value
    target: Standardised

    def key(self, spec: schema.Contrast) -> str:
        return ", ".join(filter(None, [self.level * bool(spec.by), self.target.predicted.label])) or self.level


def checked_means(means: schema.Means, larger: Assembled, other: Assembled) -> schema.Contrast:
    """As the contrast of all its levels, which has the same keys. A model with an exposure gives rates."""
    if larger.spec.traits.has_risk_sets and means.time is None:
        raise wrong("A Cox model's means are of survival at a time, or up to it.", "Give `time`.")
    if means.quantity == "hazard" and means.time is None:
        raise wrong("Each group's hazard is read at a stated time.", "Give `time`.")
    spec = larger.completed(means.as_contrast())
    return checked(spec.model_copy(update={"per": spec.per or (1.0 if exposure_of(larger) else None)}), larger, other)


def checked(spec: schema.Contrast, larger: Assembled, other: Assembled) -> schema.Contrast:
    check_keys(spec, larger, other)
    variable, values, _ = settings_of(spec, larger.rows.frame)
    if len(values) > limits.GROUPS:
        cause = f"{variable} has {counted(len(values), 'value')}, and the limit is {limits.GROUPS}."
        raise wrong(cause, "Give means of a factor. For a number, use a contrast with `slope`.")
    model = with_own_baselines(larger, spec)
    groups = model.rows.groups(spec.by)
    trial = groups if model is not larger else {level: rows[:1] for level, rows in groups.items()}
    for cell in _followed(model, spec, list(cells(model, spec, trial, values))):
        cell.target.check()
    return spec


def cells(model: Assembled, spec: schema.Contrast, groups: Mapping[str, Array], values: list[Value]) -> Iterator[Cell]:
    at, every = settings_of(spec, model.rows.frame)[2], quantities(model, spec)
    multiplier, averaged = working_scale(model, spec.scale)[1], spec.random_effects == "averaged"
    for level, rows in groups.items():
        for value, standard in zip(values, standards(model, spec, rows, values, at), strict=True):
            for each in every:
                scale = _scale_of_limits(model, each)
                yield Cell(level, value, Standardised((standard,), (value,), rows, each, scale, averaged, multiplier))


def _followed(model: Assembled, spec: schema.Contrast, found: list[Cell]) -> list[Cell]:
    check_follow_up(model, spec, Targets({str(place): cell.target for place, cell in enumerate(found)}))
    return found


def _scale_of_limits(model: Assembled, predicted: Predicted) -> str:
    """One on which the limits stay within the quantity's range."""
    if predicted.is_probability or model.spec.traits.support == "share":
        return "odds_ratio"
    return "ratio" if model.spec.link_name == "log" and model.response.log_jacobian is None else "difference"


def estimate_cell(request: Request, estimator: Estimator, target: Standardised) -> Estimate:
    """On the quantity's own scale, where `se` is by the delta method. A `scale` of ratio gives a geometric mean."""
    scale = "ratio" if request.is_ratio else target.scale
    plain = replace(request, spec=request.spec.model_copy(update={"scale": "difference"}))
    # A profile would cost many fits for each mean. It serves only a group with no events, which has no other limits.
    if not estimator.fit.is_separated or estimator.fit.assembled.effects:
        estimator = estimator.without_profiles()
    row = estimate_targets(plain, estimator, {"": target}, Hypothesis(request.alpha))[""]
    inverse = _INVERSES.get(scale, np.positive)
    limits = {key: inverse(value) for key in ("estimate", "lower", "upper") if (value := getattr(row, key)) is not None}
    if row.infinite and scale != "difference" and np.isfinite(edge := inverse(float(f"{row.infinite}inf"))):
        limits |= {"estimate": edge, "infinite": None, "note": None}
        limits |= {"lower" if row.infinite == "-" else "upper": edge} if row.interval else {}
    se = row.se and row.se / SCALES[scale][1](limits["estimate"])
    error = row.mc_error and row.se and se and row.mc_error * se / row.se
    return Estimate(**row.model_dump() | limits | {"se": se, "p": None, "mc_error": error})


def estimate_means(request: Request, estimator: Estimator) -> Means:
    spec, stated = request.spec, estimator.fit.assembled
    estimator = estimator_for(spec, estimator)
    model, frame = estimator.fit.assembled, stated.rows.frame
    variable, values, at = settings_of(spec, frame)
    held = np.ones(len(frame), bool)
    for name, value in at.items():
        held &= (frame[name] == value).to_numpy() if is_grouping(frame[name], [value]) else True
    rows, own = dict[str, dict[str, Estimate]](), dict[str, dict]()
    for cell in _followed(model, spec, list(cells(model, spec, model.rows.groups(spec.by), values))):
        key, level, target = cell.key(spec), model.rows.written(variable, cell.value), cell.target
        rows.setdefault(key, {})[level] = estimate_cell(request, estimator, target)
        if (members := target.rows[(held & (frame[variable] == cell.value).to_numpy())[target.rows]]).size:
            own.setdefault(key, {})[level] = observed(stated, spec, members, target.predicted.label)
    noun = noun_of(model, spec)
    return Means(
        description=spec.label or f"{noun[0].upper()}{noun[1:]} by {variable}",
        variable=variable,
        quantity=noun,
        is_probability=target.predicted.is_probability,
        per=spec.per,
        exposure=exposure_of(model),
        model=model.name,
        by=spec.by,
        at={name: model.rows.written(name, value) for name, value in at.items()},
        over=spec.over,
        averaging=averaging(spec, model, of_effect=False),
        variance=request.variance,
        level=1 - request.alpha,
        planned=request.planned,
        rows=rows,
        observed=own,
    )
