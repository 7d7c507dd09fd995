"""Real data under a made-up allocation."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from lrreport.arrays import Array, ranks_within
from lrreport.data.dataset import Dataset
from lrreport.data.load import load_dataset
from lrreport.data.numerals import Notation
from lrreport.data.sources import Source, Sources
from lrreport.data.table import Cells, Table
from lrreport.errors import Problems, wrong
from lrreport.inference.context import Context
from lrreport.limits import ARMS
from lrreport.plan import schema
from lrreport.plan.load import LoadedPlan
from lrreport.plan.usage import columns_behind, stack_column
from lrreport.simulation.proxies import donor_rows, follows, suspects
from lrreport.spreadsheet import csv_bytes


def blinded_datasets(loaded: LoadedPlan, frame: pd.DataFrame | None = None) -> dict[str, Dataset]:
    """The allocation is replaced as it is read, so `join`, `derive` and `where` see only the made-up one.

    That has equal groups, and depends on the seed, the levels and the units' ids alone. Columns that follow the true
    allocation are shuffled among the units. Nothing says which, since that would tell where the allocation can be read.
    """
    plan = loaded.plan
    if (name := plan.allocation) is None:
        raise wrong("The plan does not say what to hide.", "Add `allocation: COLUMN`.", "allocation")
    if any(name in data.derive for data in plan.sources.values()):
        remedy = "Name the column that it is derived from, so that both are hidden."
        raise wrong(f"{name!r} is a derived column.", remedy, "allocation")
    blinder, problems, datasets = _Blinder(plan, name), Problems(), {}
    for source, data in plan.sources.items():
        with problems.at(schema.source_key(source)):
            if data.features and data.features.aggregate and not data.unit:
                raise wrong("The allocation is hidden unit by unit, and not cell by cell.", "Add `unit: DONOR`.")
            read = partial(load_dataset, loaded, source, frame if source == "data" else None)
            dataset = read(mask := _Mask(blinder, source))
            if behind := mask.behind_derived_proxies(dataset):
                dataset = read(_Mask(blinder, source, behind))
            # Derived columns are left out of the hash, as their last bits depend on the processor.
            digest = _digest(dataset.frame.drop(columns=list(data.derive)))
            datasets[source] = replace(dataset, digests={f"{source}, blinded": digest})
    problems.raise_any()
    return datasets


@dataclass(eq=False)
class _Blinder:
    """What the data sets share, so that a unit is in one group in all of them."""

    plan: schema.Plan
    name: str
    places: dict[str, int] = field(default_factory=dict)  # each unit's place in a random order
    true: dict[str, int] = field(default_factory=dict)  # kept only to find columns that follow it

    def places_of(self, units: pd.Index) -> Array:
        new = sorted(set(units) - self.places.keys())
        order = Context(self.plan.settings).rng("blinding", len(self.places)).permutation(len(new))
        self.places |= dict(zip(new, (order + len(self.places)).tolist(), strict=True))
        return np.array([self.places[unit] for unit in units], dtype=int)


@dataclass(eq=False)
class _Mask:
    blinder: _Blinder
    source: str
    proxies: set[str] = field(default_factory=set)  # the files' columns that are shuffled
    true: Array | None = None  # by row of the main file; −1 where missing
    units: Array = field(init=False)
    layout: list[pd.Series] = field(init=False)  # the columns of the key, other than the unit
    is_crossover: bool = False

    @property
    def spec(self) -> schema.Data:
        return self.blinder.plan.sources[self.source]

    def __call__(self, sources: Sources) -> None:
        if self.true is None and self.blinder.name in sources.of:
            self._reallocate(sources)
        if len(sources.joined) == len(self.spec.join):
            self._shuffle_proxies(sources)

    def _rows(self, sources: Sources) -> Array:
        """Where each row is a unit: its number, which in a stack of imputations it has in each of them."""
        numbered = stack_column(self.blinder.plan, self.source)
        if numbered is None or numbered not in sources.of:
            return np.arange(sources.main.table.rows)
        return ranks_within(sources.of[numbered].reading(numbered).codes)

    def _reallocate(self, sources: Sources) -> None:
        name, plan = self.blinder.name, self.blinder.plan
        levels, self.true = self._read(sources.of[name])
        if self.spec.unit is None:
            units = self._rows(sources)
            places = Context(plan.settings).rng("blinding").permutation(units.max() + 1)[units]
        elif self.spec.unit in sources.of:
            ids = sources.of[self.spec.unit].reading(self.spec.unit).ids()
            units, places = ids.codes, np.append(self.blinder.places_of(ids.categories), 0)[ids.codes]
            self.blinder.true |= dict(zip(ids.astype(str), self.true.tolist(), strict=True))
        else:
            raise wrong("The allocation is joined before the unit is.", "Join the unit's file first.", "allocation")
        self.is_crossover = _varies_within(units, self.true)
        if (plan.simulate and name in plan.simulate.within) or self.is_crossover:
            places = places + ranks_within(units)
        cells = Cells(
            levels.take(places % len(levels)),
            sources.of[name].table.column(name).label,
            pa.types.is_string(levels.type),
        )
        sources.of[name] = Source(sources.of[name].name, Table((name,), (cells,)), Notation())

    def _read(self, source: Source) -> tuple[pa.Array, Array]:
        """The levels, and the true allocation. A column that is empty throughout is blinded already."""
        reading, declared = source.reading(self.blinder.name), self.spec.columns.get(self.blinder.name)
        converted = reading.converted(
            declared or schema.Column(type="number" if reading.plain is not None else "factor")
        )
        true, found = pd.factorize(converted.values, sort=True)
        stated = converted.column.levels
        if converted.unreadable is not None or (stated and found.dtype != float and not set(found) <= set(stated)):
            cause = f"{self.blinder.name!r} holds values that its declaration does not allow."
            raise wrong(cause, "Ask someone who is not blinded to run `lrreport check`.", "allocation")
        levels = list((declared and declared.levels) or stated or found)
        if not 2 <= len(levels) <= ARMS:
            cause = f"An allocation has from 2 to {ARMS} groups, and {self.blinder.name!r} does not."
            raise wrong(cause, "Name the column of allocated groups, and declare its `levels`.", "allocation")
        return pa.array(levels), true

    def _shuffle_proxies(self, sources: Sources) -> None:
        plan, files, rows = self.blinder.plan, sources.of, sources.main.table.rows
        ids = files[self.spec.unit].reading(self.spec.unit).ids() if self.spec.unit in files else None
        self.units = self._rows(sources) if ids is None else ids.codes
        if self.true is None:
            self.true = np.array([self.blinder.true.get(unit, -1) for unit in (() if ids is None else ids)], dtype=int)
            if self.source == "data":  # loading them says that the column is absent
                return
            if not (self.true >= 0).any():
                cause = f"These data lack {plan.allocation!r} and share no unit with it, so they cannot be blinded."
                raise wrong(cause, "Give them and the main data one `unit`, or `join` the allocation to them.")
        if len(np.unique(self.true[self.true >= 0])) == 1:  # as after a join of one arm: the other has no allocation
            self.true = self.true + 1
        self.layout = [
            pd.Series(files[name].reading(name).codes)
            for name in self.spec.key
            if name in files.keys() - {self.spec.unit}
        ]
        readings = {name: files[name].reading(name) for name in suspects(plan, self.source)[0] if name in files}
        columns = {name: each.ids() if each.plain is None else each.plain for name, each in readings.items()}
        self.proxies |= self._following(pd.DataFrame(columns, index=range(rows)))
        donors = donor_rows(self.units, Context(plan.settings).rng("shuffling"))
        for name in self.proxies & readings.keys():
            cells = replace(readings[name].cells, values=readings[name].cells.values.take(donors))
            files[name] = Source(files[name].name, Table((name,), (cells,)), files[name].notation)
        for number, joined in enumerate(sources.joined):  # a finding lists the rows that a joined file lacks
            assert joined.matches is not None
            if follows(pd.Series(joined.matches < 0), self.true, self.units):
                sources.joined[number] = replace(joined, matches=joined.matches[donors])

    def _following(self, frame: pd.DataFrame) -> set[str]:
        """The columns that follow the allocation. The frame's index is the row of the main file, from 0."""
        assert self.true is not None
        outcomes = suspects(self.blinder.plan, self.source)[1]
        true = self.true[frame.index]
        units = self.units[frame.index]
        compared = np.arange(len(frame)) if self.is_crossover else units
        found = {name for name in frame.columns if follows(frame[name], true, compared, is_outcome=name in outcomes)}
        if self.is_crossover:  # a unit's sequence gives the allocation only together with the period
            rest = set(frame.columns) - found - outcomes
            varying = {name for name in rest if frame[name].groupby(units).nunique().max() > 1}
            periods = [*(frame[name] for name in varying), *(each.iloc[frame.index] for each in self.layout)]
            for name, period in product(rest - varying, periods):
                cells = frame.groupby([name, period.to_numpy()], observed=True, dropna=False).ngroup()
                found |= {name} if follows(cells, true, compared) else set()
        return found

    def behind_derived_proxies(self, dataset: Dataset) -> set[str]:
        """The columns behind a derived one that still follows the allocation, as a difference of two may."""
        names, outcomes = suspects(self.blinder.plan, self.source)
        derived = dataset.frame[[name for name in self.spec.derive if name in names]]
        return columns_behind(self.spec, self._following(derived.set_axis(derived.index - 1)) - outcomes) - outcomes


def _varies_within(units: Array, true: Array) -> bool:
    """Whether the design gives most units several groups, as a crossover does."""
    kinds = pd.Series(true[true >= 0]).groupby(units[true >= 0]).nunique()
    return bool((kinds > 1).mean() > 0.5)


def _digest(frame: pd.DataFrame) -> str:
    return hashlib.sha256(csv_bytes(frame[sorted(frame.columns)])).hexdigest()
