"""The cross-references and combinations of keys that can be judged without data."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from lrreport.errors import Problem, listing, suggestion
from lrreport.plan.faults import Fault, data_faults, formula_faults, model_faults, repeated, under
from lrreport.plan.formula import Formula
from lrreport.plan.hypotheses import answer_problems, graph_problems, look_problems
from lrreport.plan.missing import missing_problems
from lrreport.plan.schema import (
    SECTIONS,
    Analysis,
    Comparison,
    Contrast,
    Data,
    Model,
    Plan,
    Summary,
    Variant,
    is_rerandomised,
    models_named,
    source_key,
)
from lrreport.plan.syntax import Name


def plan_problems(plan: Plan, unread: Collection[str] = ()) -> Iterator[Problem]:
    """`unread` holds the dotted keys of entries that are left out of `plan` because they have faults of their own."""
    for name, data in plan.sources.items():
        yield from under(source_key(name), data_faults(data))
    if "data" in plan.datasets:
        yield Problem("datasets.data", "The name 'data' belongs to the main data.", "Give this another name.")
    for name, model in plan.models.items():
        inherited = set(model_faults(plan.models[model.parent])) if model.parent in plan.models else set()
        yield from under(f"models.{name}", (fault for fault in model_faults(model) if fault not in inherited))
    for place, analysis in plan.analyses.items():
        for key, name in models_named(analysis):
            yield from _unknown(f"{place}.{key}", "models", name, plan.models, unread)
        names = [name for _, name in models_named(analysis)]
        if twice := repeated(names):
            yield Problem(place, f"The model {twice[0]!r} is named twice.", "Name different models.")
        yield from _unknown(f"{place}.data", "datasets", analysis.data, plan.sources, unread)
        for name, contrast in getattr(analysis, "contrasts", {}).items():
            yield from under(f"{place}.contrasts.{name}", _contrast_faults(contrast))
        for name, means in getattr(analysis, "means", {}).items():
            if twice := repeated([means.of, *filter(None, [means.by]), *means.at]):
                cause = f"{twice[0]!r} is in more than one of `of`, `by` and `at`."
                yield Problem(f"{place}.means.{name}", cause, "Keep it in one.")
        models = [plan.models[name] for name in names if name in plan.models]
        if isinstance(analysis, Comparison) and len(models) == 2:
            for name, variant in analysis.sensitivity.items():
                yield from under(f"{place}.sensitivity.{name}", _variant_faults(variant, models))
        if (source := plan.sources.get(analysis.data)) and source_key(analysis.data) not in unread:
            if source.features:
                yield from under(place, _faults_with_features(analysis))
            for name in filter(plan.models.__contains__, names):
                yield from under(f"models.{name}", _feature_faults(plan.models[name], source))
    for name, comparison in plan.comparisons.items():
        yield from answer_problems(name, comparison)
        yield from under(f"comparisons.{name}", _subgroup_faults(comparison))
    for name, summary in plan.summaries.items():
        if twice := repeated([*filter(None, [summary.by, summary.each]), *summary.columns]):
            yield Problem(f"summaries.{name}", f"{twice[0]!r} is named twice.", "Name it once.")
        yield from under(f"summaries.{name}", _summary_faults(summary))
    yield from missing_problems(plan)
    yield from look_problems(plan)
    sound = (each.data in plan.sources and {*each.answers} <= {*each.contrasts} for each in plan.comparisons.values())
    if not unread and all(sound):
        yield from graph_problems(plan)
    yield from _randomisation_problems(plan)
    if plan.simulate:
        yield from _unknown("simulate.truth.model", "models", plan.simulate.truth.model, plan.models, unread)
        if twice := repeated([*plan.simulate.between, *plan.simulate.within]):
            yield Problem("simulate", f"{twice[0]!r} is named twice in `between` and `within`.", "Name it once.")
    if not plan.analyses and not unread:
        yield Problem("comparisons", "The plan has no analysis.", f"Add one of {listing(SECTIONS)}.")


def _randomisation_problems(plan: Plan) -> Iterator[Problem]:
    if plan.allocation_strata and not plan.allocation:
        yield Problem("allocation_strata", "The plan does not say what was randomised.", "Add `allocation: COLUMN`.")
    for place, analysis in plan.analyses.items():
        if not is_rerandomised(analysis):
            continue
        key, source = f"{place}.calibration", plan.sources.get(analysis.data)
        if not isinstance(analysis, Comparison):
            yield Problem(key, "Re-randomising tests the allocation alone, not each term.", "Use it in a comparison.")
        elif source and source.features:
            yield Problem(key, "Each feature would need millions of re-randomisations.", "Use calibration: auto.")
        elif not plan.allocation:
            yield Problem(key, "The plan does not say what was randomised.", "Add `allocation: COLUMN`.")


def nearest_entry(name: str, names: Iterable[str]) -> str:
    """A suggestion from the first hundred names only, since thousands of faults may each ask for one."""
    return suggestion(name, islice(names, 100))


def _unknown(place: str, section: str, name: str, known: Collection[str], unread: Collection[str]) -> Iterator[Problem]:
    if name not in known and f"{section}.{name}" not in unread and section not in unread:
        names = [*known, *(key.partition(".")[2] for key in sorted(unread) if key.startswith(f"{section}."))]
        yield Problem(place, f"There is no {name!r} under `{section}`.", nearest_entry(name, names))


def _summary_faults(summary: Summary) -> Iterator[Fault]:
    if model := summary.as_model:
        yield from (("time_to_event", cause, remedy) for _, cause, remedy in formula_faults(model.formula, "cox"))
    elif key := next((key for key in ("competing", "times", "restricted_mean") if getattr(summary, key)), None):
        yield key, f"`{key}` needs a time to an event.", "Add `time_to_event`, or remove this."
    if summary.each and (summary.time_to_event or not summary.columns):
        yield "each", "`each` repeats the description of `columns`, and of nothing else.", "Make two summaries."
    if summary.competing and summary.restricted_mean:
        remedy = "For the time free of every event, make a summary whose event is either of the two."
        yield "restricted_mean", "A competing event leaves no survival curve to take the area of.", remedy


def _feature_faults(model: Model, data: Data) -> Iterator[Fault]:
    if data.sampling_strata and not model.sampling_weights:
        remedy = "Name their column. If all rows had one chance of being drawn, derive a column of ones."
        yield "sampling_weights", "The data have `sampling_strata`, and this model has no sampling weights.", remedy
    if data.features is None:
        if model.dispersion == "moderated":
            yield "dispersion", "A moderated dispersion is shared across features.", "Give `features`, or remove it."
    elif model.is_matched or model.estimation == "firth":
        yield "", "strata() and Firth's penalty are not available with `features`.", "Use the plain family."
    elif model.parameters:
        yield "parameters", "A nonlinear mean is not available with `features`.", "Use a spline, ns(x, df=3)."
    elif model.formula.response != Name(name := data.features.name):
        yield "formula", f"With `features`, the response is {name!r}.", f'Write the formula as "{Name(name)} ~ ...".'
    elif data.features.by and data.features.by in model.columns:
        cause = f"The models are fitted within each level of {data.features.by!r}, where it does not vary."
        yield "formula", cause, "Take it out of the model, or remove `features.by`."
    elif any(name in formula.covariates for formula in model.formulas.values()):
        yield "formula", f"{name!r} is the response, and cannot also be a covariate.", "Change `features.name`."


def _faults_with_features(analysis: Analysis) -> Iterator[Fault]:
    if not isinstance(analysis, Comparison | Summary):
        yield "", "With `features`, only comparisons can be run.", "Write each test as a comparison."
    for key in ("means", "sensitivity", "subgroups", "cross_validation", "validation"):
        if getattr(analysis, key, None):
            remedy = "Remove it; a variant can be a comparison of its own."
            yield key, f"`{key}` is not available with `features`.", remedy


def _contrast_faults(contrast: Contrast) -> Iterator[Fault]:
    if sum(getattr(contrast, key) is not None for key in ("compare", "slope", "linear", "expression")) != 1:
        yield "", "A contrast needs `compare`, `slope`, `linear` or `expression`.", "Give exactly one of them."
    elif contrast.compare is not None and len(contrast.compare) != 1:
        yield "compare", "A contrast compares one variable.", "Write {variable: [first, second]}; fix others with `at`."
    elif contrast.variable is None:
        stated = [key for key in ("by", "at", "per") if getattr(contrast, key)] + ["over"] * (contrast.over == "grid")
        for key in stated:
            yield key, f"`{key}` has no meaning for a combination of coefficients.", "Remove it, or use `compare`."
        if contrast.expression and contrast.scale != "difference":
            yield "scale", "An expression is reported as it is written.", "Remove `scale`, and write exp() if need be."
    else:
        if contrast.kind == "compare" and contrast.stated_values[0] == contrast.stated_values[1]:
            yield "compare", "The two values are the same.", "Give different values."
        held = [name for name in contrast.at if name != contrast.slope]  # a slope may be read at a point
        if twice := repeated([contrast.variable, *filter(None, [contrast.by]), *held]):
            key = "slope" if contrast.slope else "compare"
            yield "", f"{twice[0]!r} is in more than one of `{key}`, `by` and `at`.", "Keep it in one."
        if contrast.is_pairwise and contrast.alternative == "equivalence":
            yield "alternative", "Equivalence has no simultaneous test here.", "Write each pair as a contrast."
    if contrast.interval:
        yield from _score_faults(contrast)
    if contrast.step and not contrast.slope:
        yield "step", "`step` is the rise that a `slope` is for.", "Remove it."
    if contrast.margin is None:
        if contrast.alternative == "equivalence":
            yield "margin", "A test of equivalence needs a margin.", "Give the largest effect that does not matter."
    elif contrast.alternative == "two-sided":
        yield "margin", "A margin needs a direction.", "Set `alternative` to greater, less or equivalence."
    elif contrast.scale in ("ratio", "odds_ratio") and contrast.margin <= 0:
        yield "margin", "The margin of a ratio is itself a ratio.", "Give a value above 0, such as 0.8 or 1.25."
    elif contrast.alternative == "equivalence" and contrast.margin == ("ratio" in contrast.scale):
        yield "margin", "This margin leaves no room for equivalence.", "Give the largest effect that does not matter."


def _score_faults(contrast: Contrast) -> Iterator[Fault]:
    if not contrast.compare or contrast.scale not in ("difference", "ratio"):
        yield "interval", "Score limits are for the difference or the ratio of two risks.", "Remove `interval`."
    stated = {"at": contrast.at, "over": contrast.over == "grid", "variance": contrast.variance}
    for key in filter(stated.get, stated):
        yield key, f"Score limits come from the counts in each stratum, so `{key}` has no meaning.", "Remove it."


def _subgroup_faults(comparison: Comparison) -> Iterator[Fault]:
    if not (subgroups := comparison.subgroups):
        return
    if twice := repeated(subgroups.columns):
        yield "subgroups", f"{twice[0]!r} is named twice.", "Name it once."
    if (title := subgroups.contrast) and title not in comparison.contrasts:
        yield "subgroups.contrast", f"There is no contrast {title!r}.", nearest_entry(title, comparison.contrasts)


def _variant_faults(variant: Variant, models: list[Model]) -> Iterator[Fault]:
    if not variant.model_fields_set:
        yield "", "The variant changes nothing.", "Give `add`, `drop`, `where` or a key of a model."
    if variant.drop:
        absent = variant.drop.minus(models[0].formula).minus(models[1].formula)
        if absent != Formula(None, ()):
            terms = str(absent).removeprefix("~ ")
            yield "drop", f"Neither model has {terms}.", "Name terms as the formulas have them."
    for model in models:
        known = set(model_faults(model))
        yield from (fault for fault in model_faults(variant.applied_to(model)) if fault not in known)
