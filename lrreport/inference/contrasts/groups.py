"""The groups that a contrast compares, the weight of each row in them, and what a model lets their effect depend on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.models.assembled import Assembled
from lrreport.plan.syntax import BINDING, Binary, Call, Name, columns_in, walk
from lrreport.plan.usage import columns_behind

_STEPPED = ("factor", "cut", "floor", "round")
_MOST_GROUPS = 10  # a number with more values than this is a measurement, and not a code for arms or doses


def is_grouping(column: pd.Series, values: Iterable[float | str] = ()) -> bool:
    """Whether a column divides the rows into groups, with some rows at each of `values`."""
    discrete = isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= _MOST_GROUPS
    return discrete and all((column == value).any() for value in values)


def values_of(column: pd.Series) -> list[float | str]:
    """Those that occur, in order."""
    return column.drop_duplicates().sort_values().tolist()


def is_factor(model: Assembled, name: str) -> bool:
    """Whether a column is categorical or binary, or the model takes it as a factor."""
    nodes = (node for formula in model.spec.formulas.values() for node in formula.variables)
    return (
        isinstance(model.rows.frame[name].dtype, pd.CategoricalDtype)
        or (name in model.rows.dataset.columns and model.rows.dataset.columns[name].type == "binary")
        or any(Call("factor", (Name(name),)) in walk(node) for node in nodes)
    )


def term_columns(model: Assembled) -> list[str]:
    """The columns that predictions rest on, which the groups of random effects are not."""
    return list(
        dict.fromkeys(name for each in model.spec.formulas.values() for name in replace(each, random=()).covariates)
    )


def is_smooth_in(model: Assembled, name: str) -> bool:
    """Whether predictions move continuously with a column, and not through levels, rounding or a threshold."""
    derive, formulas = model.rows.dataset.spec.derive, model.spec.formulas.values()
    nodes = [node for formula in formulas for term in (*formula.terms, formula.strata) for node in term]
    nodes += [derive[each] for each in sources(model, model.spec.covariates) if each in derive]
    steps = [
        part
        for node in nodes
        for part in walk(node)
        if (isinstance(part, Call) and part.function in _STEPPED)
        or (isinstance(part, Binary) and BINDING[part.operator] == BINDING["=="])
    ]
    return not is_factor(model, name) and name not in sources(model, columns_in(*steps, *model.spec.formula.strata))


def is_binomial(model: Assembled) -> bool:
    return model.spec.traits.has_trials


def trials_of(model: Assembled) -> Array:
    """How many observations each row stands for: one, unless it is a group of binomial trials."""
    trials = model.response.trials if is_binomial(model) else None
    return np.ones(len(model.rows)) if trials is None else trials


def sources(model: Assembled, names: Iterable[str]) -> set[str]:
    """The columns, and all those that they are derived from."""
    return columns_behind(model.rows.dataset.spec, names)


def interacts(model: Assembled, variable: str, modifier: str) -> bool:
    """Whether some term lets the effect of `variable` differ between the values of `modifier`.

    The term may hold what `modifier` is derived from, as age for an age group, or a factor that is nested in it.
    """
    formulas, frame = model.spec.formulas.values(), model.rows.frame
    terms = [term for formula in formulas for term in formula.terms]
    terms += [formula.strata for formula in formulas]  # strata are crossed with each other
    each = (sources(model, columns_in(*term)) for term in terms)
    partners = {name for names in each if variable in names for name in names} - sources(model, [variable])
    factors = (name for name in partners if name in frame and isinstance(frame[name].dtype, pd.CategoricalDtype))
    return bool(partners & sources(model, [modifier])) or any(
        variable not in sources(model, [name])
        and frame[modifier].groupby(frame[name], observed=True).nunique().max() == 1
        for name in factors
    )
