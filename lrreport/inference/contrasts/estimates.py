"""Effect sizes: contrasts of average predictions, and linear combinations of coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lrreport.errors import InputError, wrong
from lrreport.inference.contrasts.coefficients import Combination, Expression
from lrreport.inference.contrasts.curves import (
    check_follow_up,
    estimator_for,
    kaplan_meier_rows,
    rests_on_baseline,
    with_own_baselines,
)
from lrreport.inference.contrasts.groups import is_smooth_in, sources
from lrreport.inference.contrasts.population import check_population_variance, population_variance
from lrreport.inference.contrasts.quantities import exposure_of
from lrreport.inference.contrasts.simultaneous import LargestT
from lrreport.inference.contrasts.sparse import by_score
from lrreport.inference.contrasts.stratified import by_strata, check_score
from lrreport.inference.contrasts.summary import check_summary, summary_of
from lrreport.inference.contrasts.targets import (
    Between,
    Row,
    Standardised,
    Targets,
    contrast_targets,
    settings_of,
)
from lrreport.inference.contrasts.wording import averaging, caveat, description, measure
from lrreport.inference.fitted import Fitted
from lrreport.inference.intervals.estimates import Estimator, Wanted, without_limits
from lrreport.inference.intervals.reference import Hypothesis, Variance
from lrreport.inference.tests.multiway import crossed_ways
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.results.base import Estimate
from lrreport.results.comparison import Contrast

_RATIOS = ("ratio", "odds_ratio")
_QUICK_FIT = 5e6  # nominal nanoseconds; larger models have so many data that the two kinds of limits agree
_AT_AN_END = 15.0  # a log or log odds beyond this is on its way to infinity


@dataclass(frozen=True)
class Request:
    """A contrast, with what its comparison decides about it."""

    spec: schema.Contrast
    variance: Variance
    alpha: float
    planned: bool = True
    of_tested: bool = False  # a default contrast of the terms that a comparison tests

    @property
    def is_ratio(self) -> bool:
        return self.spec.scale in _RATIOS

    @property
    def hypothesis(self) -> Hypothesis:
        margin = self.spec.margin
        return Hypothesis(
            self.spec.alpha or self.alpha,
            self.spec.alternative,
            0.0 if margin is None else np.log(margin) if self.is_ratio else margin,
        )


def check_keys(spec: schema.Contrast, larger: Assembled, other: Assembled) -> None:
    used = sources(larger, larger.spec.covariates | other.spec.covariates)
    for name in [*filter(None, [spec.variable]), *spec.at]:
        if name not in used:
            raise wrong(f"Neither model has {name} as a covariate.", "Add it to the larger model, or remove it here.")
    if spec.by and (missing := int(larger.rows.frame[spec.by].isna().sum())):
        raise wrong(
            f"`by: {spec.by}` is missing in {missing:,} of the analysis rows.", "Give it a level, or use `where`."
        )
    if spec.assume and not rests_on_baseline(larger, spec):
        raise wrong("`assume` applies only to survival and restricted means from a Cox model.", "Remove it.")
    if spec.slope and not is_smooth_in(larger, spec.slope):
        raise wrong(f"The model takes {spec.slope} in levels or steps, so it has no slope.", "Use `compare`.")
    if spec.variance == "population":
        check_population_variance(larger, spec)
    if spec.variance == "robust" and "scores by unit" in larger.model.lacks and not crossed_ways(larger):
        raise wrong("This model has no independent units for a sandwich variance.", "Use `variance: model`.")


def check_contrast(spec: schema.Contrast, larger: Assembled, other: Assembled) -> None:
    """Raise whatever is wrong with a contrast, without fitting."""
    check_keys(spec, larger, other)
    check_summary(larger, spec)
    if spec.interval:
        check_score(larger, spec)
    for target in contrast_targets(larger, spec, trial=True).rows.values():
        if isinstance(target, Standardised):
            target.check()
    if rests_on_baseline(larger, spec):
        targets_of(with_own_baselines(larger, spec), spec)


def targets_of(model: Assembled, spec: schema.Contrast) -> Targets:
    targets = contrast_targets(model, spec)
    check_follow_up(model, spec, targets)
    return targets


def estimate_contrast(
    request: Request, estimator: Estimator, other: Estimator | None = None
) -> tuple[Contrast, Targets]:
    """The contrast under the fit of `estimator`, with its rows under `other` beside it.

    The targets are functions of that fit's θ, so there are none for a contrast that is read from a stratified refit.
    """
    spec, stated = request.spec, estimator.fit.assembled
    estimator, other = estimator_for(spec, estimator), other and estimator_for(spec, other)
    model = estimator.fit.assembled
    beside = _under_other(request, other) if other else {}  # first, so that its designs are freed
    targets = targets_of(model, spec)
    variable, values, at = settings_of(spec, model.rows.frame) if spec.variable else ("", [], {})
    rows = estimate_targets(request, estimator, targets.rows, request.hypothesis)
    for keys in targets.families:
        rows |= _simultaneous(request, estimator, {key: targets.rows[key] for key in keys}, rows)
    written = partial(model.rows.written, variable)
    pairs = {key: each.values for key, each in targets.rows.items() if isinstance(each, Standardised)}
    record = Contrast(
        description=spec.label or description(spec, stated, targets),
        label=spec.label,
        kind=spec.kind,
        measure=measure(spec, stated, targets) if variable else None,
        quantity=targets.noun or None,
        is_probability=targets.is_probability,
        variable=spec.variable,
        compared=list(map(written, values)) if spec.kind == "compare" else [],
        pairs={key: list(map(written, each)) for key, each in pairs.items() if spec.is_pairwise},
        step=(spec.step or 1) if spec.slope else None,
        per=spec.per,
        exposure=exposure_of(model),
        over=spec.over,
        scale=spec.scale if variable or request.is_ratio else "linear",
        model=model.name,
        by=spec.by,
        at={name: model.rows.written(name, value) for name, value in at.items()},
        averaging=averaging(spec, model) if variable else None,
        summary=summary_of(stated, spec),
        caveat=caveat(spec, model),
        variance=request.variance,
        interval=spec.interval,
        alternative=spec.alternative,
        margin=spec.margin,
        level=request.hypothesis.level,
        planned=request.planned,
        prespecified=spec.status == "prespecified",
        rows=rows,
        between=estimate_targets(request, estimator, targets.between, Hypothesis(1 - request.hypothesis.level)),
        between_against={key: each.against for key, each in targets.between.items()},
        other_model=other.fit.name if other and beside else None,
        other_rows=beside,
        kaplan_meier=kaplan_meier_rows(stated, spec, targets, request.hypothesis.level),
    )
    return record, targets if model is stated else Targets({})


def _under_other(request: Request, other: Estimator) -> dict[str, Estimate]:
    try:
        targets = targets_of(other.fit.assembled, request.spec).rows
    except InputError:  # a coefficient or a scale that the other model lacks
        return {}
    return estimate_targets(request, other, targets, request.hypothesis)


def _simultaneous(
    request: Request, estimator: Estimator, targets: Mapping[str, Row], rows: Mapping[str, Estimate]
) -> dict[str, Estimate]:
    """Each row's own method, at the level at which all the rows hold together.

    A row with no standard error is taken as independent of the others, which errs on the safe side (Šidák 1967).
    """
    tested = {key: target for key, target in targets.items() if rows[key].p is not None}
    if not tested:
        return {}
    hypothesis, correlation = request.hypothesis, np.eye(len(tested))
    df, sound = np.inf, [place for place, key in enumerate(tested) if rows[key].se]
    if wanted := [_wanted(request, estimator, target) for key, target in tested.items() if rows[key].se]:
        correlation[np.ix_(sound, sound)], df = estimator.correlation(wanted, request.variance)
    largest = LargestT(correlation, df, 2 if hypothesis.alternative == "two-sided" else 1)
    wider = estimate_targets(
        request, estimator, tested, replace(hypothesis, alpha=largest.alpha_for_each(hypothesis.alpha))
    )
    return {
        key: rows[key].model_copy(
            update={
                "p_simultaneous": largest.adjusted(rows[key].p or 0.0),
                "lower_simultaneous": each.lower,
                "upper_simultaneous": each.upper,
            }
        )
        for key, each in wider.items()
    }


def estimate_targets(
    request: Request,
    estimator: Estimator,
    targets: Mapping[str, Row | Between],
    hypothesis: Hypothesis,
) -> dict[str, Estimate]:
    """By the delta method, unless few events, separation, simulation or too few units make that unsound."""
    fit = estimator.fit
    if not fit.converged:
        return {key: Estimate(note="the model with a baseline hazard for each group has no maximum") for key in targets}
    wanted = {key: _wanted(request, estimator, target) for key, target in targets.items() if target.estimable}
    estimates = {key: estimator.wald(each, hypothesis, request.variance) for key, each in wanted.items()}
    scored = {
        key: row
        for key in wanted
        if not estimator.is_pooled
        if (row := _scored(request, estimator, targets[key], estimates[key]))
    }
    wanted, walds = {key: each for key, each in wanted.items() if key not in scored}, dict(estimates)
    separated = [key for key in wanted if _rests_on_separation(fit, targets[key])]
    always = bool(estimator.reference.simulation or estimator.reference.robust_score or request.spec.expression)
    always = always or (fit.assembled.criterion.is_penalised and request.is_ratio)
    doubtful = list(wanted) if always or _is_like_coefficient(request, estimator) else separated
    doubtful = [key for key in doubtful if not wanted[key].further and fit.assembled.spec.estimation != "reml"]
    estimates |= {key: without_limits(estimates[key]) for key in separated}
    # An overdispersed fit's profile is scaled by its dispersion, which serves where its sandwich cannot.
    variance = "model" if estimator.reference.f_of else request.variance
    if request.variance == "population" and fit.assembled.response.measure == "mass":
        variance = "robust" if estimator.reference.robust_score else "model"
    if doubtful and estimator.can_profile(len(doubtful), variance):
        for keys in [[key] for key in doubtful] if hypothesis.margin else [doubtful]:
            calibrated = estimator.at_margins(wanted[keys[0]], hypothesis)
            found = calibrated.profiled([wanted[key] for key in keys], hypothesis, test=True)[0]
            estimates |= dict(zip(keys, found, strict=True))
    if request.variance == "population":
        estimates |= {key: _no_narrower(estimates[key], walds[key]) for key in doubtful}
    estimates |= scored
    return {
        key: estimates.get(key, Estimate(note="not estimable: it needs a cell that has no rows")) for key in targets
    }


def _is_like_coefficient(request: Request, estimator: Estimator) -> bool:
    """A default ratio is as a rule a tested coefficient's exponential, so it gets that coefficient's profile limits."""
    is_quick = estimator.fit.model.cost <= _QUICK_FIT and not estimator.reference.f_of
    return request.is_ratio and request.of_tested and is_quick and not estimator.fit.assembled.estimates_scale


def _scored(request: Request, estimator: Estimator, target: Row | Between, wald: Estimate) -> Estimate | None:
    """Score limits replace Wald's for a marginal effect, and at a margin that simulation does not calibrate."""
    unsimulated = request.spec.margin is not None and request.variance == "model" and not estimator.reference.simulation
    applies = request.variance == "population" or (unsimulated and not estimator.reference.f_of)
    if not (applies or request.spec.interval) or not isinstance(target, Standardised):
        return None
    if not set(request.spec.compare or ()) & sources(estimator.fit.assembled, estimator.fit.assembled.spec.covariates):
        return None  # the model fixes it
    if request.spec.interval:
        return by_strata(estimator.fit.assembled, request.spec, target, request.hypothesis)
    return by_score(target, wald, estimator.fit, request.spec, request.hypothesis)


def _no_narrower(profiled: Estimate, wald: Estimate) -> Estimate:
    """The likelihood's limits allow for few events and the population's for a wrong model, so the wider stand."""
    if profiled.interval in (None, wald.interval) or None in (wald.lower, wald.upper, wald.p):
        return profiled
    outer = {"lower": min, "upper": max, "p": max}
    limits = {
        name: pick(own, getattr(wald, name))
        for name, pick in outer.items()
        if (own := getattr(profiled, name)) is not None
    }
    return profiled.model_copy(update=limits | {"interval": f"the wider of {profiled.interval} and {wald.interval}"})


def _rests_on_separation(fit: Fitted, target: Row | Between) -> bool:
    """A small site with no events leaves a contrast sound. An arm with none, or a `by` level with none, does not."""
    if isinstance(target, Between):
        return any(_rests_on_separation(fit, part) for part in (target.row, target.first))
    if isinstance(target, Expression):
        return any(_rests_on_separation(fit, part) for part in target.coefficients.values())
    if isinstance(target, Combination) or not fit.is_separated:
        return isinstance(target, Combination) and fit.infinite(target.weights) is not None
    if len(target.standards) == 1:  # a mean is sound unless it is at the end of its range
        return not np.isfinite(value := target(fit.theta[None])[0][0]) or (
            target.scale != "difference" and abs(value) > _AT_AN_END
        )
    moved = np.zeros(fit.model.size)
    for sign, arm in zip((1, -1), target.arms, strict=True):
        mixture = np.random.default_rng(0).uniform(1, 2, len(arm.rows))  # moves along every way in which any row moves
        for predictor in arm.model.predictors:
            basis = np.broadcast_to(predictor.basis, (predictor.size, len(mixture)))
            moved[fit.model.blocks[predictor.name]] += sign * basis @ mixture / mixture.mean() / len(mixture)
    moved *= len(target.rows) * (1 if target.values else target.multiplier)
    return any(
        not found.free.size or found.affects(moved) or np.isin(target.rows, found.rows).all()
        for found in fit.separation.values()
    )


def _wanted(request: Request, estimator: Estimator, target: Row | Between) -> Wanted:
    fit, variance, variable = estimator.fit, None, request.spec.variable
    parts = [target.row, target.first] if isinstance(target, Between) else [target]
    standardised = [part for part in parts if isinstance(part, Standardised)]
    if request.variance == "population" and fit.assembled.is_plain:
        variance = sum(population_variance(part, fit.assembled, fit.theta, request.spec) for part in standardised)
    return Wanted(
        target,
        np.exp if request.is_ratio else np.positive,
        target.linear,
        target.further(fit.theta),
        variance,
        variable,
        partial(_wanted_under, request, target) if isinstance(target, Standardised | Between) else None,
        frozenset({*fit.assembled.spec.covariates, *filter(None, [request.spec.by])}),
    )


def _wanted_under(request: Request, target: Standardised | Between, estimator: Estimator) -> Wanted:
    return _wanted(request, estimator, target.under(estimator.fit.assembled))
