"""The rows over which predictions are averaged, with one variable set to each of some values.

Over `rows` they are the analysis rows: direct standardisation. Over the `grid` they are every combination of the
factors, with numbers at their means: the least-squares means of Searle, Speed and Milliken (1980).
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import permutations
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from lrreport import limits
from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.copies import level_counts
from lrreport.errors import listing, wrong
from lrreport.inference.contrasts.groups import is_factor, sources, term_columns, trials_of
from lrreport.models.assembled import Assembled
from lrreport.models.part import Predicted
from lrreport.plan import schema

Value = float | str

_MOST_KEPT_CELLS = 30_000_000  # of the designs at all the values of a variable
_MOST_SPREAD_CELLS = 20_000_000  # of a design whose rows are repeated for each level of a nested factor


@dataclass(frozen=True, eq=False)
class Standard:
    """A model on the rows of one average."""

    source: Assembled  # read it through `model`
    weights: Array
    origins: Array | None  # each row's position in the analysis set; a grid's rows have none
    under: Callable[[Assembled], "Standard"]  # makes it again for the same model on another completed data set
    is_kept: bool = True  # whether its designs stay in memory between uses
    _averages: dict[Hashable, tuple[Array, Array]] = field(default_factory=dict, init=False, repr=False)

    @property
    def model(self) -> Assembled:
        return self.source if self.is_kept else self.source.on(self.source.rows)

    def average(
        self, predicted: Predicted, theta: Array, kept: Array | None = None, averaged: bool = False
    ) -> tuple[Array, Array]:
        """As `Predicted.average`. It is remembered, since every pair with this value asks for the same."""
        changed = () if kept is None else ((places := np.flatnonzero(kept != 1)).tobytes(), kept.take(places).tobytes())
        if (key := (predicted, averaged, theta.tobytes(), changed)) not in self._averages:
            self._averages[key] = predicted.average(self.model, theta, self.shares(kept), averaged)
        return self._averages[key]

    def shares(self, kept: Array | None = None) -> Array:
        """(members, rows). `kept`, (members, analysis rows), says how much of each row a member keeps."""
        shares = self.weights[None] if kept is None or self.origins is None else self.weights * kept[:, self.origins]
        return shares / shares.sum(axis=1, keepdims=True)


def standards(
    model: Assembled, spec: schema.Contrast, rows: Array, values: Sequence[Value], at: Mapping[str, Value]
) -> list[Standard]:
    """One for each value of the contrast's variable. `rows` are those of one level of its `by`.

    For a slope, the values are added to the variable's own.
    """
    variable, needed, nests = spec.variable, model.spec.covariates, _nests(model)
    assert variable is not None
    base = _grid(model, spec, rows, nests) if spec.over == "grid" else model.rows.take(rows)
    weighed, found = _weights(model, base, spec, rows, nests), []
    is_kept = len(values) * len(base if spec.over == "grid" else model.rows) * model.parameters <= _MOST_KEPT_CELLS
    for value in values:
        chosen: dict[str, Any] = {**at} if spec.slope else {**at, variable: value}
        for inner, outer in nests:  # a level of the inner factor brings its level of the outer one
            if inner in chosen and outer not in chosen and len(own := _within(model, inner, chosen[inner], outer)):
                chosen[outer] = own.iloc[0]
        placed, weights, origins = base, weighed, None if spec.over == "grid" else rows
        for inner, outer in nests:
            if outer in chosen and inner not in chosen:
                members = model.rows.copies * (model.rows.frame[outer] == chosen[outer]).to_numpy()
                shares = level_counts(model.rows.frame[inner], members).loc[lambda n: n > 0]
                if 0 < len(shares) * len(placed) * model.parameters <= _MOST_SPREAD_CELLS:
                    each = np.ones(len(shares)) if spec.over == "grid" else shares.to_numpy()
                    copies = np.arange(len(placed)).repeat(len(shares))
                    levels = pd.Categorical(np.tile(shares.index, len(placed)), placed.frame[inner].cat.categories)
                    placed = replace(placed, frame=placed.frame.iloc[copies].assign(**{inner: levels}))
                    weights, origins = np.outer(weights, each).ravel(), None if origins is None else origins[copies]
        if spec.slope:
            chosen[variable] = np.add(at.get(variable, placed.frame[variable].to_numpy()), value)
        under = partial(_again, spec, spec.by and model.rows.frame[spec.by].iloc[rows[0]], value, at)
        found.append(Standard(model.on(placed.with_values(chosen, needed)), weights, origins, under, is_kept))
    return found


def _again(spec: schema.Contrast, level: Any, value: Value, at: Mapping[str, Value], model: Assembled) -> Standard:
    rows = np.flatnonzero(model.rows.frame[spec.by] == level) if spec.by else np.arange(len(model.rows))
    return standards(model, spec, rows, [value], at)[0]


def _within(model: Assembled, name: str, value: Value, other: str) -> pd.Series:
    frame = model.rows.frame
    return frame.loc[(frame[name] == value).to_numpy(), other]


def _nests(model: Assembled) -> list[tuple[str, str]]:
    """Each factor of which every level lies within one level of another, with that other.

    The unit is left out: its coefficients would pass the spread within units for the error of a contrast between them.
    """
    if not any(design.aliased.any() for design in model.designs.values()):
        return []
    frame = model.rows.frame
    factors = [name for name in term_columns(model) if isinstance(frame[name].dtype, pd.CategoricalDtype)]
    return [
        (inner, outer)
        for inner, outer in permutations(factors, 2)
        if inner != model.rows.unit
        and not sources(model, [inner]) & sources(model, [outer])
        and frame[inner].nunique() > frame[outer].nunique()
        and frame.groupby(inner, observed=True)[outer].nunique().max() == 1
    ]


def _weights(
    model: Assembled, base: AnalysisSet, spec: schema.Contrast, rows: Array, nests: list[tuple[str, str]]
) -> Array:
    if spec.over == "rows":
        return (model.population_weights * trials_of(model))[rows]
    weights = np.ones(len(base))
    for inner, outer in nests:  # the levels of the outer factor count equally, however many each holds
        weights = weights / base.frame.groupby(outer, observed=True)[inner].transform("nunique").to_numpy()
    return weights


def _grid(model: Assembled, spec: schema.Contrast, rows: Array, nests: list[tuple[str, str]]) -> AnalysisSet:
    frame, held = model.rows.frame, {spec.variable, *spec.at}
    free = [name for name in term_columns(model) if name != spec.by and not sources(model, [name]) & held]
    levels = {name: frame[name].drop_duplicates().sort_values() for name in free if is_factor(model, name)}
    if (size := prod(map(len, levels.values()))) > limits.GRID_ROWS:
        cause = f"The grid of {listing(levels)} has {size:,} cells, and the limit is {limits.GRID_ROWS:,}."
        raise wrong(cause, "Use `over: rows`, or fix a factor with `at`.")
    weights = model.population_weights
    numbers = [name for name in [*free, *filter(None, [spec.slope])] if name not in levels]
    places = np.indices([len(each) for each in levels.values()]).reshape(len(levels), size)
    grid = frame.iloc[np.full(size, rows[0])].assign(
        **{name: each.array[place] for (name, each), place in zip(levels.items(), places, strict=True)},
        **{name: np.average(frame[name], weights=weights) for name in numbers},
    )
    for pair in (list(pair) for pair in nests if {*pair} <= {*levels, spec.by}):
        grid = grid[pd.MultiIndex.from_frame(grid[pair]).isin(pd.MultiIndex.from_frame(frame[pair]))]
    return replace(model.rows, frame=grid)
