"""Which columns a plan reads, and where it names them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from lrreport.plan.schema import (
    Analysis,
    Comparison,
    Contrast,
    CrossValidation,
    Data,
    Model,
    Plan,
    Summary,
    is_rerandomised,
    models_named,
    source_key,
)
from lrreport.plan.syntax import Binary, Call, Name, Node, Number, Text, columns_in, reads_time

Role = Literal["id", "group", "factor", "term", "value", "name"]
"""An `id` is always text. A `group` or a `factor` only tells rows apart, a `term` gets coefficients, a `value` is
computed with, and a `name` is only mentioned."""

SIZE_FACTOR_METHODS = ("median_ratio", "tmm", "total", "none")


@dataclass(frozen=True)
class Use:
    column: str
    place: str  # the dotted key that names it
    role: Role


@dataclass(frozen=True)
class ModelUse:
    """A model as an analysis fits it, on the rows that pass each of `conditions`."""

    place: str
    model: Model
    conditions: tuple[Node, ...]
    is_variant: bool = False


def fitted_models(plan: Plan, source: str) -> Iterator[ModelUse]:
    """Every model that is fitted to the data called `source`; those of sensitivity variants follow their originals."""
    for place, analysis in _analyses_of(plan, source):
        conditions = (analysis.where,) if analysis.where else ()
        if isinstance(analysis, Summary) and (model := analysis.as_model):
            yield ModelUse(place, model, conditions)
        for _, name in models_named(analysis):
            yield ModelUse(f"models.{name}", plan.models[name], conditions)
            for label, variant in getattr(analysis, "sensitivity", {}).items():
                narrower = (*conditions, variant.where) if variant.where else conditions
                yield ModelUse(f"{place}.sensitivity.{label}", variant.applied_to(plan.models[name]), narrower, True)


def column_uses(plan: Plan, source: str) -> list[Use]:
    """Every mention of a column of the data called `source`, other than its declaration. Derived columns count."""
    data = plan.sources[source]
    uses = list(_data_uses(data, source_key(source)))
    seen: set[tuple[str, Role]] = set()
    for fitted in fitted_models(plan, source):
        for column, key, role in _model_uses(fitted.model):
            if not fitted.is_variant:
                key = "time_to_event" if fitted.place.startswith("summaries.") else key
                uses.append(Use(column, f"{fitted.place}.{key}", role))
                seen.add((column, role))
            elif (column, role) not in seen:
                uses.append(Use(column, fitted.place, role))
    for place, analysis in _analyses_of(plan, source):
        uses += _analysis_uses(analysis, place)
    rerandomised = any(is_rerandomised(analysis) for _, analysis in _analyses_of(plan, source))
    if plan.allocation and (source == "data" or rerandomised):
        uses.append(Use(plan.allocation, "allocation", "name"))
    if rerandomised:
        uses += [Use(column, "allocation_strata", "name") for column in plan.allocation_strata]
    return [use for use in dict.fromkeys(uses) if not data.features or use.column != data.features.name]


def averages_of(analysis: Analysis) -> dict[str, Contrast]:
    """Its contrasts, and its means in the same form, by their dotted keys within it."""
    means = {f"means.{name}": each.as_contrast() for name, each in getattr(analysis, "means", {}).items()}
    return {f"contrasts.{name}": each for name, each in getattr(analysis, "contrasts", {}).items()} | means


def grouping_of(plan: Plan, source: str) -> str | None:
    """The column by whose levels units are accounted for: the allocation, or else the first summary's `by`."""
    stated = (each.by for each in plan.summaries.values() if each.data == source)
    return plan.allocation or next(filter(None, stated), None)


def censored_times(models: Iterable[Model]) -> frozenset[str]:
    """The columns that hold a length of follow-up, which may end before the event."""
    responses = (model.formula.response for model in models)
    calls = (each for each in responses if isinstance(each, Call) and each.function == "Surv")
    ends = (columns_in(call.arguments[-2]) for call in calls if columns_in(call.arguments[-1]))
    return frozenset(names[0] for names in ends if len(names) == 1)


def stack_column(plan: Plan, source: str) -> str | None:
    """The column that numbers the imputations, where the data called `source` are a stack of them."""
    stated = (each for own in plan.comparisons.values() if own.data == source for each in own.missings.values())
    return next((each.imputed for each in stated if each.imputed), None)


def expressions_of(plan: Plan, source: str) -> dict[Node, str]:
    """What the analyses of the data called `source` compute or set row by row, each with a key that asks for it."""
    found: dict[Node, str] = {}
    for place, analysis in _analyses_of(plan, source):
        variants = getattr(analysis, "sensitivity", {})
        wheres = {place: analysis.where} | {f"{place}.sensitivity.{name}": variants[name].where for name in variants}
        found |= {where: f"{key}.where" for key, where in wheres.items() if where}
        for key, contrast in averages_of(analysis).items():
            for column, value in contrast.stated_values:
                literal = Text(value) if isinstance(value, str) else Number(value)
                found[Binary("==", Name(column), literal)] = f"{place}.{key}"
    for fitted in fitted_models(plan, source):
        for formula in fitted.model.formulas.values():
            terms = [*formula.terms, *(term for random in formula.random for term in random.effects.terms)]
            alone = [formula.response, *formula.offsets, *formula.changepoints, *formula.strata]
            variables = [node for term in terms for node in term if not reads_time(node)]
            for node in filter(None, [*alone, *variables, fitted.model.competing]):
                found.setdefault(node, fitted.place)
    return found


def _analyses_of(plan: Plan, source: str) -> list[tuple[str, Analysis]]:
    return [(place, analysis) for place, analysis in plan.analyses.items() if analysis.data == source]


def _named(column: str | None, place: str, role: Role) -> list[Use]:
    return [Use(column, place, role)] if column else []


def _values(node: Node | None, place: str) -> list[Use]:
    return [Use(column, place, "value") for column in (columns_in(node) if node else ())]


def _data_uses(data: Data, place: str) -> Iterator[Use]:
    yield from _named(data.unit, f"{place}.unit", "id")
    yield from _named(data.sampling_strata, f"{place}.sampling_strata", "factor")
    if data.features:
        yield from _named(data.features.sample, f"{place}.features.sample", "id")
        yield from (Use(column, f"{place}.features.aggregate", "group") for column in data.features.aggregate)
        yield from _named(data.features.by, f"{place}.features.by", "group")
        if data.features.size_factors and data.features.size_factors not in SIZE_FACTOR_METHODS:
            yield Use(data.features.size_factors, f"{place}.features.size_factors", "value")
    for name, expression in data.derive.items():
        yield from _values(expression, f"{place}.derive.{name}")
    yield from _values(data.where, f"{place}.where")
    yield from (Use(column, f"{place}.key", "group") for column in data.key)


def _model_uses(model: Model) -> Iterator[tuple[str, str, Role]]:
    keys = {"mean": "formula", "dispersion": "dispersion", "zero": "hurdle" if model.hurdle else "zero_inflation"}
    keys |= {name: f"parameters.{name}" for name in model.parameters}
    if model.formula.curve:
        yield from ((column, "formula", "value") for column in model.formula.covariates)
    for part, formula in model.formulas.items():
        terms = [*formula.terms, *(term for random in formula.random for term in random.effects.terms)]
        variables: dict[Role, list[Node]] = {
            "value": [*filter(None, [formula.response]), *formula.offsets, *formula.changepoints],
            "term": [node for term in terms for node in term],
            "group": [node for random in formula.random for node in random.group],
            "factor": list(formula.strata),
        }
        for role, nodes in variables.items():
            for node in dict.fromkeys(nodes):
                match node:
                    case Name(column):
                        yield column, keys[part], role
                    case Call("factor", (Name(column),)):
                        yield column, keys[part], "factor"
                    case _:
                        yield from ((column, keys[part], "value") for column in columns_in(node))
    yield from ((column, "competing", "value") for column in columns_in(*filter(None, [model.competing])))
    yield from ((column, kind, "value") for kind, column in model.weights.items())
    if model.correlation and model.correlation.time:
        yield model.correlation.time, "correlation.time", "value"
    if model.correlation and model.correlation.by:
        yield model.correlation.by, "correlation.by", "factor"


def _analysis_uses(analysis: Analysis, place: str) -> Iterator[Use]:
    yield from _values(analysis.where, f"{place}.where")
    for name, each in averages_of(analysis).items():
        own = "of" if name.startswith("means.") else "slope" if each.slope else "compare"
        read: dict[str, list[str | None]] = {own: [each.variable], "by": [each.by], "at": [*each.at]}
        for key, columns in read.items():
            yield from (Use(column, f"{place}.{name}.{key}", "name") for column in columns if column)
    if isinstance(analysis, Summary):
        yield from _named(analysis.by, f"{place}.by", "name")
        yield from (Use(column, f"{place}.columns", "name") for column in analysis.columns)
        yield from _named(analysis.each, f"{place}.each", "name")
        yield from (Use(column, f"{place}.frequency", "value") for column in filter(None, [analysis.frequency]))
        yield from _values(analysis.competing, f"{place}.competing")
    if not isinstance(analysis, Comparison):
        return
    for column in analysis.subgroups.columns if analysis.subgroups else ():
        yield Use(column, f"{place}.subgroups", "name")
    for name, variant in analysis.sensitivity.items():
        yield from _values(variant.where, f"{place}.sensitivity.{name}.where")
    for key, missing in analysis.missings.items():
        yield from (Use(column, f"{place}.{key}.using", "term") for column in missing.using)
        yield from _named(missing.imputed, f"{place}.{key}.imputed", "id")
        named = {"reference": [*missing.reference], "delta": [*missing.delta]}
        yield from (Use(column, f"{place}.{key}.{own}", "name") for own in named for column in named[own])
    if isinstance(analysis.cross_validation, CrossValidation):
        for key in ("folds", "stratify"):
            if isinstance(column := getattr(analysis.cross_validation, key), str):
                yield Use(column, f"{place}.cross_validation.{key}", "name")


def columns_behind(data: Data, names: Iterable[str]) -> set[str]:
    """The columns, and all those that they are derived from."""
    found = set(names)
    for name, expression in reversed(data.derive.items()):
        found |= set(columns_in(expression)) if name in found else set()
    return found
