"""One model reported alone: its fit, contrasts, means, figure and checks."""

from collections.abc import Mapping
from typing import Any

from lrreport.inference.context import Context
from lrreport.inference.contrasts import defaults, effects
from lrreport.inference.describe import describe_fit
from lrreport.inference.diagnostics.adequacy import assess, lack_of_fit
from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.intervals.reference import default_variance
from lrreport.inference.nesting import structure
from lrreport.inference.pair import Pair
from lrreport.inference.tested import Tested
from lrreport.inference.tests import conditions
from lrreport.inference.tests.multiway import crossed_ways
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.results.base import Finding

_IGNORED = ("dependence", "overdispersion")


def pair_with_itself(model: Assembled) -> Pair:
    """So that a model alone is described by the same steps as the larger of two."""
    return Pair((model, model), (model, model), (), (*structure.dependence(model), *structure.aliasing(model)))


def fitted_alone(pair: Pair, fit: Fitted | None = None, *, robust: bool = False) -> Tested:
    """Limits are by the sandwich if a test of its terms was `robust`, or it ignores dependence or overdispersion."""
    model = pair.larger
    if (fit := fit or fit_model(model)).failure:
        return Tested(pair, (fit.failure,))
    findings = [
        *pair.findings,
        *conditions.separation(fit),
        *model.findings(fit.theta),
        *conditions.overdispersion(fit),
    ]
    ignores = robust or model.spec.sampling_weights or any(each.code in _IGNORED for each in findings)
    has_sandwich = "scores by unit" not in model.model.lacks or crossed_ways(model)
    calibration = "robust" if ignores and has_sandwich else "f" if model.estimates_scale else None
    return Tested(pair, tuple(findings), (fit, fit), calibration=calibration)


def describe_alone(
    pair: Pair,
    contrasts: Mapping[str, schema.Contrast],
    means: Mapping[str, schema.Contrast],
    context: Context,
    *,
    robust: bool,
) -> tuple[dict[str, Any], list[Finding]]:
    model, settings = pair.larger, context.settings
    if (tested := fitted_alone(pair, robust=robust)).refused:
        return {}, list(tested.findings)
    fit, findings, ignores = tested.fits[1], list(tested.findings), tested.calibration == "robust"
    estimator = effects.estimators(tested, context)[1]
    specs = contrasts or (
        effects.usable(defaults.default_contrasts(model, model.spec.formula.terms), pair)
        if settings.diagnostics
        else {}
    )
    found = effects.effects(tested, specs, (None, estimator), settings.alpha, planned=bool(contrasts))
    fields: dict[str, Any] = {"contrasts": {name: contrast for name, contrast, _ in found}}
    fields |= effects.what_happened(tested, estimator, means, specs.values(), settings, planned=bool(contrasts))
    record = describe_fit(tested, 1, estimator, default_variance(tested), settings)
    if settings.diagnostics:
        by = next((spec.variable for spec in specs.values() if spec.variable), None)
        checks = assess(fit, pair.blocks if ignores and not crossed_ways(model) else None, by)
        record = record.model_copy(update={"adequacy": checks})
        findings += lack_of_fit(model.name, checks)
    return fields | {"fit": record}, [*findings, *effects.not_estimable(fields["contrasts"])]
