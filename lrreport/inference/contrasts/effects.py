"""The contrasts, means and figure of a tested pair of models."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from lrreport.errors import InputError, Problems
from lrreport.inference.context import Context
from lrreport.inference.contrasts import defaults
from lrreport.inference.contrasts.estimates import Request, check_contrast, estimate_contrast
from lrreport.inference.contrasts.figure import data_figure
from lrreport.inference.contrasts.groups import is_grouping, sources, trials_of
from lrreport.inference.contrasts.means import checked, checked_means, estimate_means
from lrreport.inference.contrasts.population import marginal_variance
from lrreport.inference.contrasts.targets import Targets, settings_of
from lrreport.inference.intervals.estimates import Estimator
from lrreport.inference.intervals.reference import Reference, Variance, default_variance, reference_of
from lrreport.inference.pair import Pair
from lrreport.inference.tested import Tested
from lrreport.models.assembled import Assembled
from lrreport.models.families.timed import Timed
from lrreport.plan import schema
from lrreport.results.base import Finding
from lrreport.results.comparison import Contrast

_MOST_MEANS = 3  # variables that get them unasked


def _checked(spec: schema.Contrast, pair: Pair, estimand: schema.Estimand | None) -> schema.Contrast:
    """With the estimand's summary, unless it has its own, and with the variance that a marginal estimand calls for."""
    spec = pair.larger.completed(spec)
    if estimand and spec.variable:
        spec = spec.model_copy(update={"summary": spec.summary or estimand.summary})
    check_contrast(spec, pair.larger, pair.smaller)
    if estimand and estimand.summary == spec.summary == "marginal" and spec.variance is None and not spec.interval:
        spec = spec.model_copy(update={"variance": marginal_variance(pair.larger, spec)})
    return spec


def variance_of(spec: schema.Contrast, tested: Tested) -> Variance:
    """The population variance takes binomial trials as independent, which those of overdispersed groups are not."""
    model, default = tested.pair.larger, default_variance(tested)
    overdispersed = (trials_of(model) != 1).any() and (model.is_quasi or default == "robust")
    return default if spec.variance is None or (spec.variance == "population" and overdispersed) else spec.variance


def checked_contrasts(
    pair: Pair, analysis: schema.Comparison | schema.TermTable, place: str
) -> dict[str, schema.Contrast]:
    problems, contrasts = Problems(), {}
    for name, spec in analysis.contrasts.items() if not pair.refused else ():
        with problems.at(f"{place}.contrasts.{name}"):
            contrasts[name] = _checked(spec, pair, getattr(analysis, "estimand", None))
    problems.raise_any()
    return contrasts


def usable(contrasts: Mapping[str, schema.Contrast], pair: Pair) -> dict[str, schema.Contrast]:
    """Those that make sense for a pair for which the plan did not write them."""
    kept = {}
    for name, spec in contrasts.items():
        try:
            check_contrast(spec := pair.larger.completed(spec), pair.larger, pair.smaller)
        except InputError:
            continue
        kept[name] = spec
    return kept


def contrasts_or_defaults(
    planned: Mapping[str, schema.Contrast], pair: Pair, settings: schema.Settings
) -> Mapping[str, schema.Contrast]:
    if planned or not settings.diagnostics:
        return planned
    return usable(defaults.of_curve(pair) or defaults.default_contrasts(pair.larger, defaults.tested_terms(pair)), pair)


def estimators(tested: Tested, context: Context) -> tuple[Estimator, Estimator]:
    """For the smaller fit and the larger. The headline's distribution bears on the larger alone."""
    smaller, larger = tested.reported
    reference = reference_of(tested, larger, context)
    plain = reference_of(tested, smaller, context) if reference.f_of else Reference()
    return Estimator(smaller, tested.pair.blocks, plain), Estimator(larger, tested.pair.blocks, reference)


def effects(
    tested: Tested,
    contrasts: Mapping[str, schema.Contrast],
    under: tuple[Estimator | None, Estimator],
    alpha: float,
    *,
    planned: bool,
) -> Iterator[tuple[str, Contrast, Targets]]:
    """One contrast at a time, since its targets hold copies of the design."""
    for name, spec in contrasts.items():
        request = Request(spec, variance_of(spec, tested), alpha, planned, not planned and bool(tested.pair.equations))
        # Each step of a profile would integrate over the random effects, which is too slow for what was not asked for.
        larger = under[1].without_profiles() if spec.random_effects == "averaged" and not planned else under[1]
        yield name, *estimate_contrast(request, larger, under[0])


def not_estimable(contrasts: Mapping[str, Contrast]) -> list[Finding]:
    return [
        Finding(
            code="not_estimable",
            severity="warning" if contrast.planned else "note",
            message=f"The contrast {name!r} needs a prediction for a combination of levels that has no rows.",
            remedy="Keep to the combinations that occur, with the keys by, at or where.",
        )
        for name, contrast in contrasts.items()
        if any((row.note or "").startswith("not estimable") for row in contrast.rows.values())
    ]


def planned_means(pair: Pair, analysis: schema.Comparison | schema.TermTable, place: str) -> dict[str, schema.Contrast]:
    problems, means = Problems(), {}
    for name, spec in analysis.means.items() if not pair.refused else ():
        with problems.at(f"{place}.means.{name}"):
            means[name] = checked_means(spec, pair.larger, pair.smaller)
    problems.raise_any()
    return means


def what_happened(
    tested: Tested,
    estimator: Estimator,
    means: Mapping[str, schema.Contrast],
    contrasts: Iterable[schema.Contrast],
    settings: schema.Settings,
    *,
    planned: bool,
) -> dict[str, Any]:
    """The `means` and the `figure` of a record. Unless the plan states means, they follow the leading `contrasts`.

    Recurrent events get neither unasked: a survival curve over all of them is not the share who are free of any.
    """
    model = estimator.fit.assembled
    recurs = isinstance(timed := model.distribution, Timed) and timed.times.recur(model.rows.units)
    if recurs and not means:
        return {"means": {}}
    used = sources(model, model.spec.covariates)
    about = [spec for spec in contrasts if spec.variable in used]

    def request(spec: schema.Contrast) -> Request:
        return Request(spec, variance_of(spec, tested), settings.alpha, bool(means))

    if settings.diagnostics and not about and not means:
        about, planned = _of_terms(model, tested.pair), False
    specs = means or (_default_means(model, about, planned) if settings.diagnostics else {})
    fields: dict[str, Any] = {"means": {name: estimate_means(request(spec), estimator) for name, spec in specs.items()}}
    leading = next(iter([*(about if planned else ()), *means.values(), *about]), None)
    if settings.diagnostics and leading:
        with suppress(InputError):  # the formula may have no value between those of the data
            like = next((spec for spec in specs.values() if spec.variable == leading.variable), None)
            drawn = request(like or defaults.means_for(model, leading))
            fields["figure"] = data_figure(drawn, leading, estimator.for_figure())
    return fields


def _of_terms(model: Assembled, pair: Pair) -> list[schema.Contrast]:
    """The variable of the first tested term, or else of the model's first."""
    each = (defaults.effects_in(model, terms) for terms in (defaults.tested_terms(pair), model.spec.formula.terms))
    first = next(chain(*each), None)
    if first is None:
        return []
    variable, modifier = first
    by = modifier if modifier and is_grouping(model.rows.frame[modifier]) else None
    return [model.completed(schema.Contrast(compare={variable: "pairs"}, by=by))]


def _default_means(model: Assembled, about: list[schema.Contrast], planned: bool) -> dict[str, schema.Contrast]:
    found: dict[str, schema.Contrast] = {}
    for spec in sorted(about, key=lambda spec: spec.time is None):  # a hazard has no mean, and survival at a time has
        variable, values, _ = settings_of(spec, model.rows.frame)
        are_groups = defaults.is_discrete(model, variable) or (
            planned and spec.kind == "compare" and is_grouping(model.rows.frame[variable], values)
        )
        if model.curve and not planned:  # a mean over all the doses says little
            continue
        if are_groups and variable not in found and len(found) < _MOST_MEANS:
            with suppress(InputError):
                found[variable] = checked(defaults.means_for(model, spec, planned=planned), model, model)
    return found
