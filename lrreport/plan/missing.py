"""What can be judged of `missing` without data."""

from collections.abc import Iterator, Sequence

from lrreport.errors import Problem
from lrreport.plan.faults import Fault, under
from lrreport.plan.schema import Comparison, Missing, Model, Plan
from lrreport.plan.syntax import columns_in

POOLED_TESTS = ("auto", "chi2", "f", "wald", "robust")
"""The calibrations that have a pooled form."""


def missing_problems(plan: Plan) -> Iterator[Problem]:
    stacks: dict[str, str] = {}
    for name, comparison in plan.comparisons.items():
        if not all(model in plan.models for model in comparison.models):
            continue
        models, place = [plan.models[model] for model in comparison.models], f"comparisons.{name}"
        stated = [(place, comparison.missing, models)]
        for title, variant in comparison.sensitivity.items():
            changed = [variant.applied_to(model) for model in models]
            stated.append((f"{place}.sensitivity.{title}", comparison.missing_in(variant), changed))
        known: set[Fault] = set()
        for where, missing, own in stated:
            faults = [*_faults(missing, own)] if missing else []
            if missing and (source := plan.sources.get(comparison.data)) and source.features:
                faults.append(("", "`missing` is not available with `features`.", "Remove it."))
            if missing and missing.imputed and stacks.setdefault(comparison.data, missing.imputed) != missing.imputed:
                cause = f"Elsewhere {stacks[comparison.data]!r} numbers the imputations of these data."
                faults.append(("imputed", cause, "Name one column."))
            yield from under(f"{where}.missing", (fault for fault in faults if fault not in known))
            known |= set(faults) if where == place else set()
        yield from under(place, _beside(comparison))


def _beside(comparison: Comparison) -> Iterator[Fault]:
    """The other keys of a comparison that imputes."""
    if comparison.missing is None or comparison.missing.value is not None:
        return
    if comparison.calibration not in POOLED_TESTS:
        cause = f"The {comparison.calibration} test cannot be pooled over imputations."
        yield "calibration", cause, "Remove `calibration`, or impute in a sensitivity variant."
    for key in ("cross_validation", "validation", "subgroups"):
        if getattr(comparison, key):
            yield key, f"`{key}` is not available with imputation.", "Put it in a comparison without `missing`."
    for name, contrast in comparison.contrasts.items():
        if contrast.interval == "score":
            yield f"contrasts.{name}.interval", "Score limits cannot be pooled over imputations.", "Remove `interval`."


def _faults(missing: Missing, models: Sequence[Model]) -> Iterator[Fault]:
    stated = [key for key, field in Missing.model_fields.items() if getattr(missing, key) != field.default]
    for alone in filter(stated.__contains__, ("value", "imputed")):
        if others := [key for key in stated if key != alone]:
            yield (
                others[0],
                f"`{alone}` leaves nothing to impute, so `{others[0]}` has no meaning.",
                "Keep one of them.",
            )
            return
    response = columns_in(*filter(None, (model.formula.response for model in models)))
    if missing.value is not None and (len(response) > 1 or models[-1].is_censored):
        yield "value", "The response is not one column, so it has no one value.", "Fill the gaps in `derive`."
    if missing.value is None and any(model.formula.changepoints or model.components > 1 for model in models):
        cause = "A change point or a mixture has no parameters that could be pooled over imputations."
        yield "", cause, "Remove `missing`, or fix the change point, as in I((x - 3) * (x > 3))."
    if missing.value is None and any(model.estimation == "firth" or model.formula.varying for model in models):
        cause = "Firth's penalty and elapsed() each rest on one data set's own design, and cannot be pooled."
        yield "", cause, "Remove `missing`, or use `estimation: ml` and split the follow-up into episodes."
    if both := [name for name in missing.using if name in response]:
        yield "using", f"{both[0]!r} is in the response, which the imputation uses already.", "Remove it."
    for key in ("reference", "delta"):
        if len(getattr(missing, key)) > 1 or (key == "delta" and {*map(len, missing.delta.values())} - {1}):
            yield key, f"`{key}` takes one column, and one of its levels.", "Put any other in a sensitivity variant."
    if missing.assumption != "at_random" and not missing.reference:
        yield "reference", f"{missing.assumption} needs a reference group.", "Add `reference: {COLUMN: LEVEL}`."
    if missing.reference and missing.assume is None:
        yield "assume", "A reference group needs an assumption.", "Add `assume: jump_to_reference`, or another."
    if missing.method == "conditional_mean" and missing.imputations:
        yield "imputations", "Conditional means are one imputation.", "Remove it, or use `method: multiple`."
    if missing.needs_visits:
        key = "assume" if missing.assumption != "at_random" else "method"
        if not any(model.correlation and model.correlation.time for model in models):
            cause = "This is for repeated measures, and no model has a `correlation` with a `time`."
            yield key, cause, "Add `correlation: {type: unstructured, time: VISIT}`, or impute at random."
        elif any(model.random or model.weights for model in models):
            cause = "This takes the covariance of the visits from `correlation` alone."
            yield (
                key,
                cause,
                "Remove the random effects and weights. An unstructured matrix holds a unit's own effects.",
            )
