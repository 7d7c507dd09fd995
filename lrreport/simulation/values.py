"""Plausible values for one column, from its declaration and from what the plan does with it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data import rules
from lrreport.plan.dates import SECONDS_A_DAY, literal_day
from lrreport.plan.schema import Analysis, Column, Model
from lrreport.plan.syntax import Binary, Call, Name, Node, Text, Values, children, columns_in, constant, walk
from lrreport.plan.usage import averages_of

_MOST_CROSSED = 200
_USUAL_DAY = 18_262.0  # 2020-01-01, for a date that the plan says nothing of
_YEAR = 365
_LOGARITHMS = ("log", "log2", "log10", "log1p", "sqrt")


@dataclass
class Hints:
    """What the plan's expressions and families say of a column."""

    equals: list[float] = field(default_factory=list)  # numbers that it is tested against
    texts: list[str] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)  # thresholds that it is compared with
    days: list[float] = field(default_factory=list)  # dates that it is set beside
    positive: bool = False
    whole: bool = False
    proportion: bool = False
    few: bool = False  # it is treated as a factor
    weight: bool = False
    follow_up: float | None = None  # for a time to an event: how long it must run for the plan's contrasts


def hints_of(expressions: Iterable[Node], models: Iterable[Model]) -> dict[str, Hints]:
    hints: dict[str, Hints] = defaultdict(Hints)
    nodes = list(expressions)
    for model in models:
        for formula in model.formulas.values():
            nodes += [*filter(None, [formula.response]), *formula.offsets, *formula.variables]
        nodes += filter(None, [model.formula.curve, model.competing])
        for name in model.formula.covariates if model.formula.curve else ():
            hints[name].positive = True  # a dose or a time
        for name in model.weights.values():
            hints[name].weight = True
        labels = [*model.formula.strata, *(node for part in model.random for node in part.group)]
        for label in (*labels, model.formula.response if model.traits.support == "categories" else None):
            if isinstance(label, Name):
                hints[label.name].few = True
        if isinstance(response := model.formula.response, Call) and response.function == "Surv":
            for name in columns_in(response.arguments[-2]) if model.traits.is_timed else ():
                hints[name].follow_up = 6.0
        for node, rule in rules.model_rules(model):
            for name in columns_in(node) if isinstance(node, Name) or rule is not rules.ZERO_OR_ONE else ():
                hints[name].positive = True
                hints[name].whole |= rule in (rules.COUNT, rules.ZERO_OR_ONE, rules.PROPORTION)
                hints[name].proportion |= rule in (rules.INSIDE, rules.ZERO_OR_ONE, rules.PROPORTION)
    for node in (part for whole in dict.fromkeys(nodes) for part in walk(whole)):
        _note(node, hints)
    return hints


def note_analysis(analysis: Analysis, hints: dict[str, Hints]) -> None:
    if isinstance(folds := getattr(getattr(analysis, "cross_validation", None), "folds", None), str):
        hints[folds].few = True
    for name in filter(None, [getattr(analysis, "by", None), getattr(analysis, "each", None)]):
        hints[name].few = True
    if name := getattr(analysis, "frequency", None):
        hints[name].weight = hints[name].whole = True
    for name in getattr(getattr(analysis, "subgroups", None), "columns", ()):
        hints[name].few = True
    read_at = [*getattr(analysis, "times", ()), getattr(analysis, "restricted_mean", None) or 0]
    for own in hints.values():
        own.follow_up = own.follow_up and max(own.follow_up, *read_at)
    for contrast in averages_of(analysis).values():
        for name in filter(None, [contrast.by, contrast.variable if contrast.is_pairwise else None]):
            hints[name].few = True
        for name, value in contrast.stated_values:
            hints[name].equals += [value] if hints[name].few and isinstance(value, float) else []
        for own in hints.values():
            own.follow_up = own.follow_up and max(own.follow_up, contrast.time or 0)


def _note(node: Node, hints: dict[str, Hints]) -> None:
    names = [part.name for part in children(node) if isinstance(part, Name)]
    others = [item for part in children(node) for item in (part.items if isinstance(part, Values) else [part])]
    numbers = [number for item in others if (number := constant(item)) is not None and np.isfinite(number)]
    for own in (hints[name] for name in names):
        own.days += [day for item in others if (day := literal_day(item)) is not None]
        match node:
            case Binary("==" | "!=" | "in"):
                own.equals += numbers
                own.texts += [item.value for item in others if isinstance(item, Text)]
            case Binary("<" | "<=" | ">" | ">="):
                own.limits += numbers
            case Call("cut", (_, Values(breaks), *_)) | Call("cut", _, (("breaks", Values(breaks)), *_)):
                own.limits += [number for item in breaks if (number := constant(item)) is not None]
            case Call("factor"):
                own.few = True
    if isinstance(node, Call) and node.function in _LOGARITHMS:
        for name in columns_in(node):
            hints[name].positive = True


def levels_of(column: Column, hints: Hints) -> pd.Categorical | Array | None:
    """Every value that the column takes, where they are few."""
    if column.type == "binary" and not column.levels:
        if (column.event or "1").lower() in ("1", "true"):
            return np.array([0.0, 1.0])
        other = next((text for text in hints.texts if text != column.event), f"not {column.event}")
        return _factor([other, str(column.event)], column)
    if column.levels:
        return _factor(list(column.levels), column)
    if column.type in ("id", "date"):
        return None
    if column.min is not None and column.max is not None and column.max - column.min < _MOST_CROSSED:
        return np.arange(np.ceil(column.min), column.max + 1e-9) if column.max - column.min >= 1 else None
    return np.unique(hints.equals) if hints.equals else None


def _factor(levels: list[Any], column: Column) -> pd.Categorical:
    return pd.Categorical(levels, levels, ordered=column.type == "ordered")


def draw(column: Column, hints: Hints, count: int, rng: np.random.Generator) -> pd.Categorical | Array:
    """`count` values in random order. Levels are equally common; a number is bell-shaped within its range."""
    if column.type == "id":
        labels = dict.fromkeys([*hints.texts, *(f"{number:g}" for number in hints.equals)])
        others = 1 if labels and not hints.few else max(round(count**0.5), 2)  # a flag needs one value that fails
        labels |= dict.fromkeys(f"G{number:03}" for number in range(1, others + 1))
        return _evenly(_factor(list(labels), column), count, rng)
    if column.type == "date":
        return _dates(column, hints, count, rng)
    if column.type not in ("number", "count"):
        levels = levels_of(column, hints)
        assert levels is not None
        if "" in hints.texts and isinstance(levels, pd.Categorical):  # as in DTYPE == '', where a flag is mostly blank
            levels = levels.take([*range(len(levels)), -1], allow_fill=True)
        return _evenly(levels, count, rng)
    if hints.weight and column.max is None:
        return np.full(count, max(column.min or 1.0, 1.0))
    whole = column.type == "count" or hints.whole
    low, high = _range(column, hints, whole)
    if hints.follow_up:  # a third are followed to the end
        end = column.max or max(hints.follow_up, 2 * low)
        values = np.minimum(low + 1.5 * (end - low) * (1 - rng.random(count)), end)
        return np.ceil(values) if whole else values
    if hints.equals:
        spare = next((value for value in (np.ceil(low), np.ceil(low) + 1, high) if value not in hints.equals), low)
        return _evenly(np.unique([*hints.equals, min(spare, high)]), count, rng)
    if hints.few or (whole and high - low <= 2):
        return _evenly(np.unique(np.linspace(low, high, 4).round().clip(low, high)), count, rng)
    values = low + (high - low) * rng.beta(4, 4, count)
    return values.round().clip(np.ceil(low), np.floor(high)) if whole else values


def _dates(column: Column, hints: Hints, count: int, rng: np.random.Generator) -> Array:
    """Evenly within the declared range, or else from a year before the dates that the plan names to a year after."""
    stated = [limit for limit in (column.min, column.max) if limit is not None]
    named = [*hints.days, *stated] or [_USUAL_DAY]
    low = min(named) - _YEAR if column.min is None else column.min
    high = max(named) + _YEAR if column.max is None else column.max
    days = rng.uniform(low, high, count).round().clip(low, high)
    return (days * SECONDS_A_DAY).round().astype("datetime64[s]")


def _evenly(levels: pd.Categorical | Array, count: int, rng: np.random.Generator) -> pd.Categorical | Array:
    return levels[rng.permutation(count + rng.integers(len(levels)))[:count] % len(levels)]


def _range(column: Column, hints: Hints, whole: bool) -> tuple[float, float]:
    """Six standard deviations. With nothing to go by, the mean is 0 and the standard deviation 1."""
    positive = hints.positive or column.type == "count"
    low, high = (0.0, 1.0) if hints.proportion else (0.0, 12.0 if whole else 6.0) if positive else (-3.0, 3.0)
    if finite := [limit for limit in hints.limits if np.isfinite(limit)]:
        closed = len(finite) == len(hints.limits) > 2  # as for the breaks of cut(), beyond which no value may lie
        margin = 0 if closed else max(np.ptp(finite), abs(np.mean(finite)), 1) / 2
        low, high = min(finite) - margin, max(finite) + margin
    least = column.min if column.min is not None else 0.0 if positive and low < 0 else None
    if least is not None:
        low, high = least, high if high > least else least + max(abs(least), 6)
    if column.max is not None:
        low, high = low if low < column.max or least is not None else column.max - max(abs(column.max), 6), column.max
    return (max(low, 1), max(high, 1)) if hints.positive and whole and not hints.proportion else (low, high)
