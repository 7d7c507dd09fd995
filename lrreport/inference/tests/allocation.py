"""How a study was randomised: its units, their arms and strata, and the other allocations that it might have had."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from math import factorial, inf, prod

import numpy as np
import pandas as pd
from scipy import special

from lrreport import limits
from lrreport.arrays import Array, determines, first_rows
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.expressions import condition
from lrreport.errors import listing, wrong
from lrreport.inference.nesting.structure import groups_of
from lrreport.inference.pair import Pair
from lrreport.models.assembled import Assembled
from lrreport.plan.syntax import columns_in
from lrreport.plan.usage import columns_behind

_MOST_COUNTED = 1e15  # allocations; more are not held exactly by every reader of JSON
_SAME_COLUMN = 1e-7  # a change in a design's columns, whose mean squares are one, that rounding alone can make


@dataclass(frozen=True, eq=False)
class Allocation:
    """Re-randomising permutes the units' arms within strata, so each stratum keeps its number in each arm."""

    unit: str | None  # the column of what was randomised; None for single rows
    units: Array  # by row, numbered from 0
    arms: Array  # by unit, numbered from 0
    strata: Array  # by unit, numbered from 0
    worlds: tuple[AnalysisSet, ...]  # by arm: the rows as they would be if every unit were in that arm

    @cached_property
    def count(self) -> float:
        """How many allocations there are: the product of the strata's multinomial coefficients, or infinity."""
        table = np.zeros((self.strata.max() + 1, len(self.worlds)), dtype=int)
        np.add.at(table, (self.strata, self.arms), 1)
        if special.gammaln(table.sum(axis=1) + 1).sum() - special.gammaln(table + 1).sum() > np.log(_MOST_COUNTED):
            return inf
        return prod(factorial(sum(row)) // prod(map(factorial, row)) for row in table.tolist())

    def drawn(self, rng: np.random.Generator, count: int) -> Array:
        """(count, units): random allocations."""
        shuffled = np.argsort(self.strata + rng.random((count, len(self.arms))), axis=1)
        return self.arms[shuffled[:, self._places]]

    def others(self) -> Array:
        """(count − 1, units): every allocation but the study's own."""
        each = [_arrangements(self.arms[self.strata == stratum]) for stratum in range(self.strata.max() + 1)]
        every = np.array([np.concatenate(chosen) for chosen in product(*each)])[:, self._places]
        return every[(every != self.arms).any(axis=1)]

    @cached_property
    def _places(self) -> Array:
        """Each unit's place when the units are sorted by stratum."""
        return np.argsort(np.argsort(self.strata, kind="stable"))

    @cached_property
    def stacked(self) -> AnalysisSet:
        """The worlds, one below another."""
        return replace(self.worlds[0], frame=pd.concat([world.frame for world in self.worlds]))

    def rows_under(self, arms: Array) -> Array:
        """The rows of `stacked` that an allocation, or each of several, makes real."""
        return arms[..., self.units] * len(self.units) + np.arange(len(self.units))


def _arrangements(arms: Array) -> Iterator[Array]:
    """The distinct permutations."""
    if len(rest := arms[arms != arms[0]]) == 0:
        yield arms
        return
    for others, places in product(_arrangements(rest), combinations(range(len(arms)), len(rest))):
        arranged = np.full(len(arms), arms[0], dtype=np.int8)
        arranged[list(places)] = others
        yield arranged


def allocation_of(pair: Pair) -> Allocation:
    """Raises InputError, with the cause, where re-randomising would not test the smaller model against the larger."""
    rows = pair.larger.rows
    frame, name, stratifiers = rows.frame, rows.dataset.allocation, rows.dataset.allocation_strata
    if name is None:
        raise wrong("the plan does not say what was randomised", "Add `allocation: COLUMN`.")
    if absent := [column for column in (name, *stratifiers) if frame[column].isna().any()]:
        raise wrong(f"some analysed rows have no {listing(absent)}", "Fill them in, or leave them out with `where`.")
    arms, values = pd.factorize(frame[name], sort=True)
    if not 2 <= len(values) <= limits.ARMS:
        cause = f"an allocation has from 2 to {limits.ARMS} groups, and in these rows {name!r} has {len(values):,}"
        raise wrong(cause, "Name the column of allocated groups as the `allocation`.")
    strata = groups_of(frame, stratifiers) if stratifiers else np.zeros(len(rows), dtype=int)
    unit, units = _randomised_units(pair, name, arms)
    if not determines(units, strata):
        raise wrong(f"the strata change within a {unit}", "Name strata that were known at randomisation.")
    worlds = _worlds(pair, name, arms)
    _check_null(pair, name, worlds)
    first = first_rows(units)
    allocation = Allocation(unit, units, arms[first].astype(np.int8), strata[first], worlds)
    if allocation.count == 1:
        raise wrong("no stratum holds more than one arm", "Check `allocation_strata`.")
    return allocation


def _randomised_units(pair: Pair, name: str, arms: Array) -> tuple[str | None, Array]:
    """The coarsest of the unit and the random effects' groups that keeps to one arm; failing those, single rows."""
    rows = pair.larger.rows
    factors = [columns_in(*term.group) for term in pair.larger.spec.random] + ([(rows.unit,)] if rows.unit else [])
    groups = {":".join(factor): groups_of(rows.frame, factor) for factor in factors}
    if whole := {label: codes for label, codes in groups.items() if determines(codes, arms)}:
        return min(whole.items(), key=lambda item: item[1].max())
    stratifiers = rows.dataset.allocation_strata
    if rows.unit and not (stratifiers and determines(groups_of(rows.frame, stratifiers), rows.units)):
        raise wrong(
            f"{name!r} varies within a {rows.unit}, so what was randomised is unknown",
            f"If rows were randomised within each, add `allocation_strata: [{rows.unit}]`. In a crossover, name the "
            "sequence as the `allocation` and derive the treatment from it.",
        )
    return None, np.arange(len(rows))


def _worlds(pair: Pair, name: str, arms: Array) -> tuple[AnalysisSet, ...]:
    """What is derived from the allocation follows it, and so does what a file joins on it alone."""
    rows = pair.larger.rows
    frame, data = rows.frame, rows.dataset.spec
    wheres = [*filter(None, [data.where]), *rows.wheres]
    read = list(dict.fromkeys([*pair.smaller.spec.columns, *pair.larger.spec.columns]))
    needed = columns_behind(data, [*read, *columns_in(*wheres)]) & set(frame)
    moved = {name}
    for join in (join for join in data.join if name in join.on):
        joined = (needed - data.derive.keys()) & set(join.columns or frame)
        fixed = {column for column in joined if determines(arms, groups_of(frame, [column]))}
        if join.on != (name,) or (join.columns and joined != fixed):
            raise wrong(
                f"a file is joined on {name!r} and more, so its columns cannot follow", "Use `derive` for them."
            )
        moved |= fixed
    firsts = frame[sorted(moved)].iloc[first_rows(arms)]
    worlds = tuple(rows.with_values(dict(first), needed) for _, first in firsts.iterrows())
    for world in worlds:
        stays = all(condition(where, world.frame).to_numpy(bool, na_value=False).all() for where in wheres)
        known = [column for column in read if column in frame]
        if not stays or (world.frame[known].isna().to_numpy() > frame[known].isna().to_numpy()).any():
            cause = f"which rows are analysed depends on {name!r}, so another allocation would have had other rows"
            raise wrong(cause, "Choose the rows alike in every arm.")
    return worlds


def _check_null(pair: Pair, name: str, worlds: tuple[AnalysisSet, ...]) -> None:
    """The smaller model must be the larger with every effect of the allocation taken out, and nothing else."""
    assert pair.nesting is not None
    smaller, larger, frame = pair.smaller, pair.larger, pair.larger.rows.frame
    following = {column for column in frame if any(not frame[column].equals(each.frame[column]) for each in worlds)}
    remedy = "Use calibration: auto, or compare models that differ in the allocation's terms alone."
    null = f"so the null is not that {name!r} has no effect"
    for model in (smaller, larger):
        if following & _beyond_terms(model):
            raise wrong(f"{name!r} enters {model.name!r} other than through its fixed terms", remedy)
    if following & set(smaller.spec.columns) and _effects(smaller, worlds):
        raise wrong(f"the smaller model, {smaller.name!r}, depends on the allocation, {null}", remedy)
    if not following & set(larger.spec.columns):
        raise wrong(f"neither model reads the allocation or a column derived from it, {null}", remedy)
    if pair.nesting.df is None or _effects(larger, worlds) < pair.nesting.df:
        raise wrong(f"{larger.name!r} adds more than the allocation's effects, {null}", remedy)


def _beyond_terms(model: Assembled) -> set[str]:
    """The columns that the model reads outside its fixed terms."""
    formulas = {part: replace(formula, terms=()) for part, formula in model.spec.formulas.items()}
    layout = (correlation.time, correlation.by) if (correlation := model.spec.correlation) else ()
    read = {column for formula in formulas.values() for column in formula.columns}
    return read | {*model.spec.weights.values(), *filter(None, layout)}


def _effects(model: Assembled, worlds: tuple[AnalysisSet, ...]) -> int:
    """In how many independent directions the model's predictors, offsets included, differ between the arms."""
    first, *others = (model.on(world).predictors for world in worlds)
    rank = 0
    for name, own in first.items():
        moves = [
            np.vstack([each[name].basis - own.basis, np.broadcast_to(each[name].offset - own.offset, len(model.rows))])
            for each in others
        ]
        rank += int(np.linalg.matrix_rank(np.hstack(moves), tol=_SAME_COLUMN * np.sqrt(len(model.rows))))
    return rank
