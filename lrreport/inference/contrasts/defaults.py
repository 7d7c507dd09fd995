"""The contrasts and means that an analysis gets when it plans none: those of its tested terms."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.copies import order_statistics, quantiles, sample_variance
from lrreport.data.levels import text_of
from lrreport.design.coding import ELAPSED_COLUMN
from lrreport.inference.contrasts.groups import is_binomial, is_factor, is_grouping, trials_of, values_of
from lrreport.inference.contrasts.quantities import exposure_of, has_common_odds_ratio, log_base
from lrreport.inference.contrasts.summary import holds_random_effects
from lrreport.inference.pair import Pair
from lrreport.models.assembled import Assembled
from lrreport.models.families.timed import Timed
from lrreport.plan import schema
from lrreport.plan.formula import Term
from lrreport.plan.syntax import Name, columns_in, reads_time

MOST_LEVELS = 8
_MOST_CONTRASTS = 8
_MOST_PERIODS = 6
_UNIT_STEPS = (0.3, 30)  # the SDs of a number for which one unit is a step that can be read
_STILL_AT_RISK = 0.1  # the share of each group that must be followed to the time at which survival is given

Keys = dict[str, Any]


def tested_terms(pair: Pair) -> list[Term]:
    equations = [equation for equation in pair.equations if equation.predictor != "dispersion"]
    terms = [column.term for equation in equations for column in (equation.column, *equation.others)]
    curve = next((model.spec.formula for model in (pair.larger, pair.smaller) if model.curve), None)
    return [(Name(name),) for name in curve.covariates[:1]] if curve and not any(terms) else terms


def of_curve(pair: Pair) -> dict[str, schema.Contrast]:
    """The tested coefficients of a curve's parameters. A mean over all the doses would say little about an EC50."""
    found = {}
    for equation in pair.equations:
        if equation.predictor in pair.larger.spec.parameters and not (equation.others or equation.constant):
            with suppress(ValueError):  # a level whose name cannot be read back
                found[equation.names[0]] = schema.Contrast.model_validate({"expression": equation.names[0]})
    return dict(list(found.items())[:_MOST_CONTRASTS]) if any(each.column.term for each in pair.equations) else {}


def effects_in(model: Assembled, terms: Iterable[Term]) -> Iterator[tuple[str, str | None]]:
    """The variable whose effect each term is, with any that modifies it.

    Of an interaction's two, the effect is that of a number, else of the allocation, else of what tells units apart.
    In matched sets it is that of what differs within them.
    """
    rows = model.rows
    tested = dict.fromkeys(columns_in(*term)[:2] for term in terms if columns_in(*term))

    def rank(name: str) -> tuple[bool, ...]:
        within_units = rows.varies_within_units(name)
        return is_discrete(model, name), name != rows.dataset.allocation, within_units != model.spec.is_matched

    for names in tested:
        if len(names) == 2:
            variable, modifier = sorted(names, key=rank)
            yield variable, modifier
        elif not any(len(others) == 2 and names[0] in others for others in tested):
            yield names[0], None


def is_discrete(model: Assembled, name: str) -> bool:
    return is_factor(model, name) or model.rows.frame[name].nunique() == 2


def contrasts_of_features(pair: Pair) -> dict[str, schema.Contrast]:
    """A factor's levels against its first, one at a time, and a number's upper quartile against its lower."""
    model, found = pair.larger, {}
    for variable, modifier in effects_in(model, tested_terms(pair)):
        first, *rest = _values(model, variable)
        for value in rest if len(rest) < MOST_LEVELS else ():
            name = variable if len(rest) == 1 else f"{variable}[{text_of(value)}]"
            for suffix, keys in _modifiers(model, modifier):
                found[name + suffix] = schema.Contrast(compare={variable: (value, first)}, **keys)
    return dict(list(found.items())[:_MOST_CONTRASTS])


def default_contrasts(model: Assembled, terms: Iterable[Term]) -> dict[str, schema.Contrast]:
    """The ratio that the field reports, and then the marginal effect on the response's scale.

    A factor's levels are set against its first. A number has its upper quartile set against its lower, after its slope
    if it enters as a straight line.
    """
    found: dict[str, schema.Contrast] = {}
    for variable, modifier in effects_in(model, terms):
        first, *rest = _values(model, variable)
        if not 0 < len(rest) < MOST_LEVELS:
            continue
        compared = {"compare": {variable: (rest[0], first) if len(rest) == 1 else "against_first"}}
        kinds = {word: compared | keys for word, keys in _measures(model).items()}
        if _is_straight(model, variable):
            leading, last = next(iter(kinds)), next(reversed(kinds))
            slope = {"slope": variable, "step": _step(model, variable)} | _measures(model)[leading]
            kinds = {", slope": slope, last: kinds[last]}
        if variable in columns_in(*(node for term in model.spec.formula.varying for node in term)):
            ratio = next(iter(kinds.values()))
            kinds = {f" at time {time:g}": ratio | {"time": time} for time in _typical_times(model)}
        for suffix, modified in _modifiers(model, modifier):
            found |= {variable + suffix + word: schema.Contrast(**keys, **modified) for word, keys in kinds.items()}
    return dict(list(found.items())[:_MOST_CONTRASTS])


def _typical_times(model: Assembled) -> list[float]:
    """An early, a middle and a late event time, or one for each period where the effect changes in a few steps."""
    timed, coding = model.distribution, model.designs["mean"].coding
    assert isinstance(timed, Timed)
    times = pd.DataFrame({ELAPSED_COLUMN: timed.times.lower[timed.times.exact]})
    nodes = dict.fromkeys(node for term in model.spec.formula.varying for node in term if reads_time(node))
    periods = times.groupby(list(np.vstack([coding.values(node, times) for node in nodes]))).indices.values()
    exits, copies = times[ELAPSED_COLUMN].to_numpy(), timed.times.copies[timed.times.exact]
    if len(periods) <= _MOST_PERIODS:
        middles = (float(quantiles(exits[own], copies[own], [0.5], "higher")[0]) for own in periods)
        return sorted(time for time in middles if time > 0)
    return list(dict.fromkeys(float(f"{time:.2g}") for time in quantiles(exits, copies, [0.1, 0.5, 0.9]) if time))


def _measures(model: Assembled) -> dict[str, Keys]:
    """By what each adds to a contrast's name."""
    spec = model.spec
    marginal: Keys = {"random_effects": "averaged"} if spec.random and spec.link_name != "identity" else {}
    if spec.traits.is_timed:
        return {"": {"scale": "ratio"}}
    if spec.is_matched:
        return {"": {"scale": "odds_ratio", "summary": "conditional"}}
    if (is_binomial(model) and spec.link_name == "logit") or has_common_odds_ratio(model):
        return {", odds ratio": {"scale": "odds_ratio", "summary": "conditional"}, "": marginal}
    if spec.link_name == "log":
        return {"": {"scale": "ratio"}, ", difference": marginal | {"per": usual_exposure(model)}}
    if log_base(model):
        return {", ratio": {"scale": "ratio"}, "": {}}
    return {"": marginal}


def usual_exposure(model: Assembled) -> float | None:
    """The least of 1, 100, 1,000 and further powers of ten that gives the overall rate a digit before the point."""
    if not exposure_of(model):
        return None
    exposure = np.exp(np.broadcast_to(model.designs["mean"].stated_offset, len(model.rows))) @ model.rows.copies
    rate = max(model.response.y @ model.rows.copies, 1) / exposure
    return 1.0 if rate >= 0.1 else float(10 ** -np.floor(np.log10(rate)))


def _is_straight(model: Assembled, variable: str) -> bool:
    formulas = model.spec.formulas.values()
    nodes = [node for formula in formulas for node in formula.variables if variable in columns_in(node)]
    bends = variable in columns_in(*model.spec.formula.changepoints)
    return not (is_discrete(model, variable) or bends) and set(nodes) == {Name(variable)}


def _step(model: Assembled, name: str) -> float | None:
    sd = np.sqrt(sample_variance(model.rows.frame[name].to_numpy(), model.rows.copies))
    return None if _UNIT_STEPS[0] <= sd <= _UNIT_STEPS[1] else float(10 ** np.round(np.log10(sd) - 0.25))


def _values(model: Assembled, name: str) -> list[Any]:
    column = model.rows.frame[name]
    if model.curve and name in model.spec.formula.covariates:  # the whole rise of the curve
        return [float(column.min()), float(column.max())]
    return values_of(column) if is_discrete(model, name) else quartiles(column, model.rows.copies * trials_of(model))


def quartiles(column: pd.Series, trials: Array) -> list[float]:
    ranks = np.round((trials.sum() - 1) * np.array([0.25, 0.75]))  # of the quartiles, among the trials
    low, high = order_statistics(column.to_numpy(), trials, ranks)
    if low == high:
        return [float(column.min()), float(column.max())]
    digits = 1 - int(np.floor(np.log10(high - low)))  # two significant digits of the distance
    return [float(f"{value:.{max(digits, 0)}f}") or float(value) for value in (low, high)]


def _modifiers(model: Assembled, name: str | None) -> list[tuple[str, Keys]]:
    if name is None:
        return [("", {})]
    values = _values(model, name)
    if is_discrete(model, name):
        return [(f" by {name}", {"by": name})] if len(values) <= 3 * MOST_LEVELS else [("", {})]
    return [(f" at {name} {text_of(value)}", {"at": {name: value}}) for value in values]


def means_for(model: Assembled, spec: schema.Contrast, *, planned: bool = False) -> schema.Contrast:
    """The means of a contrast's variable, of which a `planned` one is the difference or the ratio.

    Otherwise they are marginal, or for repeated measures least-squares means, which units that leave do not shift.
    """
    variable = str(spec.variable)
    keys: Keys = {key: getattr(spec, key) for key in schema.Averaging.model_fields if key != "label"}
    keys |= {"compare": {variable: "pairs"}, "per": spec.per or usual_exposure(model)}
    keys |= {"scale": "ratio" if log_base(model) and (spec.scale == "ratio" or not planned) else "difference"}
    if not planned or spec.summary == "conditional":
        keys |= {"variance": None, "random_effects": "conditional" if spec.over == "grid" else "averaged"}
    elif spec.over == "rows" and not holds_random_effects(model, spec):
        keys["random_effects"] = "averaged"
    if not planned and model.spec.correlation:
        keys["over"] = "grid"
    if isinstance(model.distribution, Timed) and spec.quantity in (None, "hazard") and model.spec.traits.is_timed:
        time = _landmark(model, variable) if model.spec.traits.has_risk_sets else None
        keys |= {
            "quantity": ("incidence" if model.spec.family == "fine_gray" else "survival") if time else "median",
            "time": time,
            "over": "rows",
        }
    return schema.Contrast(**keys)


def _landmark(model: Assembled, variable: str) -> float | None:
    """A round time to which enough of every group were followed."""
    timed, column = model.distribution, model.rows.frame[variable]
    assert isinstance(timed, Timed)
    groups = pd.factorize(column)[0] if is_grouping(column) else np.zeros(len(column), dtype=int)
    members = (groups == group for group in range(groups.max() + 1))
    ends = (quantiles(timed.times.lower[own], timed.times.copies[own], [1 - _STILL_AT_RISK])[0] for own in members)
    if not (last := float(min(ends))) > 0:
        return None
    power = 10 ** np.floor(np.log10(last))
    return float(f"{power * (last // power):.3g}")
