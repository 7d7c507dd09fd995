"""The fields of a pooled comparison's record, and of a pooled variant's."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from lrreport.inference.context import Context
from lrreport.inference.contrasts import defaults, effects
from lrreport.inference.contrasts.estimates import Request, estimate_targets, targets_of
from lrreport.inference.contrasts.targets import settings_of
from lrreport.inference.describe import describe_coefficients, describe_fit, stated_fit
from lrreport.inference.intervals.reference import default_variance
from lrreport.inference.missing.analysis import Pooled
from lrreport.inference.missing.describe import describe_missing
from lrreport.inference.missing.estimators import Joining, Rubin
from lrreport.plan import schema
from lrreport.results.base import Estimate
from lrreport.results.comparison import Contrast
from lrreport.results.fit import Fit
from lrreport.results.missing import Shifted, Tipping

_NO_LIKELIHOOD = dict.fromkeys(("loglik", "aic", "bic", "deviance", "cross_check"))
_LINK_SCALES = {"logit": "log odds", "log": "log", "identity": None}


def pooled_fits(pooled: Pooled, context: Context) -> dict[str, Fit]:
    """Under conditional means, the covariance parameters are those of the fit to what was observed."""
    tested, observed, settings, fits = pooled.tested.for_estimates, pooled.observed, context.settings, {}
    for index, estimator in enumerate(pooled.estimators):
        if isinstance(estimator, Rubin):
            fit = describe_fit(tested, index, estimator.averaged(), default_variance(tested), settings)
        else:
            fit = stated_fit(estimator.fit.assembled)
            if observed:
                plain = effects.estimators(observed.for_estimates, context)[index]
                fit = describe_fit(observed, index, plain, "model", context.without_diagnostics().settings)
            fit = fit.model_copy(
                update={"coefficients": describe_coefficients(estimator, settings.alpha), "converged": True}
            )
        fits[estimator.fit.name] = fit.model_copy(update=_NO_LIKELIHOOD)
    return fits


def pooled_contrasts(
    pooled: Pooled, specs: Mapping[str, schema.Contrast], alpha: float, *, planned: bool, both: bool
) -> dict[str, Contrast]:
    """With `both`, under the smaller model too. One imputation's Kaplan–Meier curves are left out."""
    under = (pooled.estimators[0] if both else None, pooled.estimators[1])
    found = effects.effects(pooled.tested.for_estimates, specs, under, alpha, planned=planned)
    return {
        name: each.model_copy(update={"kaplan_meier": {}}) if _is_imputed(pooled, each.variable, each.by) else each
        for name, each, _ in found
    }


def what_happened(
    pooled: Pooled,
    means: Mapping[str, schema.Contrast],
    leading: Sequence[schema.Contrast],
    context: Context,
    *,
    planned: bool,
) -> dict[str, Any]:
    """The pooled means and fit. What stands beside them as observed holds no imputed value."""
    settings, observed = context.settings, pooled.observed and pooled.observed.for_estimates
    fields = effects.what_happened(
        pooled.tested.for_estimates, pooled.estimators[1], means, leading, settings, planned=planned
    )
    own: dict[str, Any] = {"means": {}}
    stale = [name for name, each in fields["means"].items() if _is_imputed(pooled, each.variable, each.by, *each.at)]
    is_stale = (figure := fields.get("figure")) and _is_imputed(
        pooled, figure.x, figure.by, *(s.variable for s in leading[:1])
    )
    if observed and (stale or is_stale):
        estimator, usable = effects.estimators(observed, context)[1], effects.usable(means, observed.pair)
        known = list(effects.usable({str(k): each for k, each in enumerate(leading)}, observed.pair).values())
        own = effects.what_happened(observed, estimator, usable, known, settings, planned=planned)
    for name in stale:
        seen = getattr(own["means"].get(name), "observed", {})
        fields["means"][name] = fields["means"][name].model_copy(update={"observed": seen})
    if figure and is_stale:
        other = own.get("figure")
        alike = other and (other.x, other.by, other.levels, other.times) == (
            figure.x,
            figure.by,
            figure.levels,
            figure.times,
        )
        series = {}
        for level, each in figure.series.items():
            seen = other.series.get(level) if other and alike else None
            series[level] = each.model_copy(
                update={"observed": seen and seen.observed, "sizes": seen.sizes if seen else []}
            )
        fields["figure"] = figure.model_copy(update={"series": series})
    return fields


def _is_imputed(pooled: Pooled, *names: str | None) -> bool:
    """Whether the response or any of these columns is."""
    assert pooled.completed is not None
    formula = pooled.tested.pair.larger.spec.formula
    return bool(pooled.completed.gaps.keys() & {*names, *formula.response_columns})


def with_watched(specs: Mapping[str, schema.Contrast], pooled: Pooled) -> Mapping[str, schema.Contrast]:
    """A tipping-point analysis needs a contrast, even where diagnostics are off."""
    pair = pooled.tested.pair
    if specs or not (pooled.incomplete and pooled.incomplete.spec.delta):
        return specs
    return effects.usable(defaults.default_contrasts(pair.larger, defaults.tested_terms(pair)), pair)


def missing_fields(
    pooled: Pooled, specs: Mapping[str, schema.Contrast], answers: Sequence[str], context: Context
) -> dict[str, Any]:
    """`missing`, and any tipping-point analysis: of the answer, else of a contrast, that compares the moved group."""
    incomplete, tested = pooled.incomplete, pooled.tested.for_estimates
    assert incomplete is not None
    record, model = describe_missing(incomplete, pooled.completed), pooled.estimators[1].fit.assembled
    if not (specs and incomplete.spec.delta):
        return {"missing": record}
    variable, level, deltas = incomplete.spec.shifted
    group, names = model.rows.value_of(variable, level), [name for name in answers if name in specs] or list(specs)

    def is_about_group(name: str) -> bool:
        return specs[name].variable == variable and group in settings_of(specs[name], model.rows.frame)[1]

    name = next(filter(is_about_group, names), names[0])
    request = Request(specs[name], effects.variance_of(specs[name], tested), context.settings.alpha)
    targets = targets_of(model, specs[name]).rows
    key = next((key for key in reversed(targets) if group in getattr(targets[key], "values", ())), list(targets)[-1])

    def estimate(estimator: Callable[[], Joining]) -> Estimate:
        return estimate_targets(request, estimator(), {key: targets[key]}, request.hypothesis)[key]

    stages = [partial(estimate, each) for each in (lambda: pooled.estimators[1], *pooled.shifted)]
    main, *rows = context.workers.together(stages, pooled.cells)
    level_alpha, none = request.hypothesis.alpha, float(request.is_ratio)

    def conclusion(row: Estimate) -> tuple[bool, bool]:
        shown = row.p is not None and row.p <= level_alpha
        return shown, shown and request.spec.alternative == "two-sided" and (row.estimate or 0) > none

    link = model.spec.link_name
    shifted = Shifted(
        variable=variable,
        level=model.rows.written(variable, group),
        scale=_LINK_SCALES.get(link, link),
        contrast=name,
        row=key,
        alpha=level_alpha,
    )
    kept = Tipping.model_fields.keys() - {"delta"}
    return {
        "missing": record.model_copy(update={"shifted": shifted}),
        "tipping": [
            Tipping(delta=delta, **row.model_dump(include=kept)) for delta, row in zip(deltas, rows, strict=True)
        ],
        "tipping_point": next(
            (d for d, row in zip(deltas, rows, strict=True) if conclusion(row) != conclusion(main)), None
        ),
    }
