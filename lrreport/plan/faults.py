"""What can be wrong within one description of data, or one model."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from lrreport.errors import Problem, listing, suggestion
from lrreport.plan.combinations import clashes
from lrreport.plan.families import FAMILIES, OPTIONAL_KEYS
from lrreport.plan.fields import number_in
from lrreport.plan.formula import Formula
from lrreport.plan.schema import Column, Data, Model
from lrreport.plan.syntax import Call, Name, columns_in, reads_time

Fault = tuple[str, str, str]
"""A key within the section that is checked, the cause and the remedy."""


def under(place: str, faults: Iterable[Fault]) -> Iterator[Problem]:
    return (Problem(f"{place}.{key}".rstrip("."), cause, remedy) for key, cause, remedy in faults)


def repeated(names: Collection[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def data_faults(data: Data) -> Iterator[Fault]:
    if data.unit and data.independent_rows:
        yield "independent_rows", "With a `unit`, it is the units that are independent.", "Keep one of the two."
    for name, column in data.columns.items():
        for key, cause, remedy in column_faults(column):
            yield f"columns.{name}.{key}", cause, remedy
    if features := data.features:
        if (name := features.name) in {*data.columns, *data.derive}:
            yield "features.name", f"{name!r} is also a column of the data.", "Give the features' values another name."
        if twice := repeated(features.aggregate):
            yield "features.aggregate", f"{twice[0]!r} is named twice.", "Name it once."
        if features.aggregate and features.lengths:
            yield "features.lengths", "Lengths are those of whole libraries, not of summed cells.", "Remove them."
        if not features.aggregate and features.min_cells != type(features).model_fields["min_cells"].default:
            yield "features.min_cells", "No cells are summed.", "Add `aggregate`, or remove this."
    waiting = set(data.derive)
    for name, expression in data.derive.items():
        if early := [column for column in columns_in(expression) if column in waiting]:
            cause = f"This reads {early[0]!r}, which is not derived yet."
            yield f"derive.{name}", cause, "Give a derived column a new name, and put it after those that it reads."
        waiting.remove(name)


def column_faults(column: Column) -> Iterator[Fault]:
    takers = {**dict.fromkeys(("min", "max"), ("number", "count", "date")), "event": ("binary",)}
    for key, types in (takers | {"levels": ("binary", "factor", "ordered")}).items():
        if getattr(column, key) is not None and column.type not in types:
            yield key, f"A column of type {column.type} takes no `{key}`.", "Remove it, or change the type."
    if column.min is not None and column.max is not None and column.min > column.max:
        yield "min", "`min` is above `max`.", "Exchange them."
    if column.levels is None:
        if column.type == "ordered":
            yield "levels", "An ordered column needs its levels.", "List them from lowest to highest."
        return
    levels = [level.casefold() for level in column.levels]
    if twice := repeated(column.levels):
        yield "levels", f"The level {twice[0]!r} is listed twice.", "List it once."
    if not levels or "" in levels:
        yield "levels", "A level is empty.", "Name every level. An empty cell is always missing."
    if column.type == "binary" and len(levels) != 2:
        yield "levels", "A binary column has exactly two levels.", "List two, or use `type: factor`."
    if both := [code for code in column.missing if code.casefold() in levels]:
        yield "missing", f"{both[0]!r} is both a level and a code for missing.", "Keep it in one list."
    if (event := column.event) is not None and event.casefold() not in levels:
        number = number_in(event)
        if number is None or number not in map(number_in, levels):
            yield "event", f"The event {event!r} is not one of the levels.", suggestion(event, column.levels)


def model_faults(model: Model) -> Iterator[Fault]:
    family, traits, links = model.family, model.traits, model.traits.links
    if model.link_name not in links:
        yield "link", f"The {family} family cannot take the {model.link} link.", f"Choose from {listing(links)}."
    for key in OPTIONAL_KEYS:
        if key not in traits.keys and getattr(model, key) != Model.model_fields[key].default:
            families = [name for name, each in FAMILIES.items() if key in each.keys]
            yield key, f"The {family} family cannot take this `{key}`.", f"It is for {listing(families)}."
    if model.estimation not in ("ml", *traits.keys):
        families = [name for name, each in FAMILIES.items() if model.estimation in each.keys]
        yield "estimation", f"The {family} family cannot take this `estimation`.", f"It is for {listing(families)}."
    if traits.is_quasi and isinstance(model.dispersion, float | Formula):
        yield "dispersion", "A quasi family has one dispersion, and always estimates it.", "Remove `dispersion`."
    elif not traits.dispersion and isinstance(model.dispersion, float | Formula):
        yield "dispersion", f"The {family} family has no dispersion.", "Remove it, or choose a family with one."
    elif traits.support == "categories" and isinstance(model.dispersion, float):
        yield "dispersion", "The thresholds absorb any one scale.", 'Give a formula, such as "~ group", or remove it.'
    if len(zeros := [key for key in ("zero_inflation", "hurdle", "truncated") if getattr(model, key)]) > 1:
        yield zeros[1], f"{listing(zeros)} each say how zeros arise.", "Keep one of them."
    yield from _covariance_faults(model)
    for key in ("dispersion", "zero_inflation", "hurdle"):
        if isinstance(part := getattr(model, key), Formula) and (part.strata or part.changepoints):
            yield key, "strata() and changepoint() cannot stand here.", "Put them in the model's formula."
    yield from formula_faults(model.formula, family)
    yield from _curve_faults(model)
    if family == "fine_gray" and not model.competing:
        yield "competing", "The model needs its competing events.", "Give a condition, such as \"cause == 'death'\"."
    yield from (("", cause, remedy) for cause, remedy in islice(clashes(model), 1))


def _covariance_faults(model: Model) -> Iterator[Fault]:
    if model.df == "kenward_roger" and model.estimation != "reml":
        yield "df", "Kenward and Roger's method is for REML fits.", "Set `estimation: reml`, or `df: satterthwaite`."
    if not (correlation := model.correlation):
        return
    if not correlation.time and (timed := [each for each in correlation.type if each != "exchangeable"]):
        yield "correlation", f"The {timed[0]} correlation needs `time`.", "Name the column of visits."
    if twice := repeated(correlation.type):
        yield "correlation.type", f"{twice[0]!r} is listed twice.", "List it once."
    if correlation.by and isinstance(model.dispersion, float):
        yield "dispersion", f"Each level of {correlation.by} has its own variance.", "Remove `dispersion`, or `by`."


def _curve_faults(model: Model) -> Iterator[Fault]:
    for name in (name for name in model.start if name not in model.parameters):
        remedy = suggestion(name, model.parameters) if model.parameters else "Name the `parameters` of a curve."
        yield f"start.{name}", f"{name!r} is not one of the model's parameters.", remedy
    for name, formula in model.parameters.items():
        if formula.strata or formula.changepoints:
            yield f"parameters.{name}", "strata() and changepoint() cannot stand here.", "Use ordinary terms."
        if others := [each for each in formula.covariates if each in model.parameters]:
            yield f"parameters.{name}", f"{others[0]} is a parameter, not a column.", "Combine them in the expression."
    formula = model.formula
    if formula.curve and (formula.terms or formula.random or formula.offsets or formula.strata):
        yield "add", "Terms cannot be added to a nonlinear mean.", "Write other models, with them in `parameters`."


def formula_faults(formula: Formula, family: str) -> Iterator[Fault]:
    response = formula.response
    form = response.function if isinstance(response, Call) else ""
    if (families := [name for name, each in FAMILIES.items() if form in each.responses]) and family not in families:
        yield "formula", f"The {family} family cannot take a {form}() response.", f"It is for {listing(families)}."
    elif FAMILIES[family].has_risk_sets and form != "Surv":
        yield "formula", "A Cox model needs times and events.", "Write the response as Surv(time, event)."
    if reads_time(*formula.variables) and not FAMILIES[family].has_risk_sets:
        yield "formula", "elapsed() is the time of a Cox model's risk sets.", "Use the cox family, or remove it."
    if formula.strata and not FAMILIES[family].has_risk_sets and family != "binomial":
        remedy = "Add the variable as a term, or as a formula in `dispersion`."
        yield "formula", "strata() is for Cox models and conditional logistic regression.", remedy
    match response:
        case Call("Surv", (*times, Name(name) | Call("I", (Name(name),)))) if name.upper() == "CNSR":
            right = f"Surv({', '.join(map(str, times))}, {name} == 0)"
            yield "formula", f"{name} marks censoring, so it is 0 for an event, not 1.", f"Write {right}."
