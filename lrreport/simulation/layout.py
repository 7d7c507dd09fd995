"""The rows of a study that has not been run: units, their design and covariates, and stand-in responses."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd

from lrreport import limits
from lrreport.arrays import Array
from lrreport.data.expressions import condition, evaluate
from lrreport.data.rows import conditions_of
from lrreport.errors import Problems, listing, placed, wrong
from lrreport.plan import schema
from lrreport.plan.dates import is_date
from lrreport.plan.syntax import Binary, Call, Name, Node, Number, columns_in, walk
from lrreport.plan.usage import columns_behind, expressions_of, fitted_models
from lrreport.simulation.declared import simulated_source, stated_columns
from lrreport.simulation.values import Hints, draw, hints_of, levels_of, note_analysis

_REDRAWS = 60
_ROWS_A_UNIT = 8  # where a model needs repeated rows and the plan does not say how they arise
_MOST_ROWS = 5 * limits.SIMULATED_UNITS


@dataclass(frozen=True, eq=False)
class Layout:
    """Joined files are laid out as one table with the main one."""

    plan: schema.Plan
    source: str

    @property
    def spec(self) -> schema.Data:
        return self.plan.sources[self.source]

    @cached_property
    def simulate(self) -> schema.Simulate | None:
        return self.plan.simulate if self.source == simulated_source(self.plan) else None

    @cached_property
    def columns(self) -> dict[str, schema.Column]:
        problems = Problems()
        found = stated_columns(self.plan, self.source, problems)
        problems.raise_any()
        return found

    @cached_property
    def models(self) -> list[schema.Model]:
        truth = [self.plan.models[self.simulate.truth.model]] if self.simulate else []
        return list({id(m): m for m in [*truth, *(f.model for f in fitted_models(self.plan, self.source))]}.values())

    @cached_property
    def hints(self) -> dict[str, Hints]:
        narrowing = (where for fitted in fitted_models(self.plan, self.source) for where in fitted.conditions)
        stated = [
            self.spec.where,
            *(each.competing for each in self.plan.summaries.values() if each.data == self.source),
        ]
        hints = hints_of([*self.spec.derive.values(), *filter(None, stated), *narrowing], self.models)
        for name in filter(None, [*self.spec.key, self.spec.sampling_strata]):
            hints[name].few = True
        for analysis in (each for each in self.plan.analyses.values() if each.data == self.source):
            note_analysis(analysis, hints)
        return hints

    def sources_of(self, *nodes: Node) -> set[str]:
        """The files' columns that the expressions rest on."""
        return columns_behind(self.spec, columns_in(*nodes)) & self.columns.keys()

    @cached_property
    def between(self) -> dict[str, pd.Categorical | Array]:
        """The columns that are balanced over units. The allocation is among them unless it is stated elsewhere."""
        names = list(self.simulate.between if self.simulate else ())
        allocation = self.plan.allocation
        if allocation and allocation in self.columns and allocation not in (*names, *self.within) and self._copies == 1:
            names.insert(0, allocation)
        return {name: self._levels(name, "simulate.between") for name in names}

    @cached_property
    def within(self) -> dict[str, pd.Categorical | Array]:
        """The columns that are crossed in each unit: those stated, the rest of the key, and the times of visits."""
        stated = self.simulate.within if self.simulate else ()
        found = {name: self._levels(name, "simulate.within") for name in stated}
        times = [model.correlation.time for model in self.models if model.correlation and model.correlation.time]
        keyed = self.spec.key if self.spec.unit in self.spec.key else ()
        for name in (*keyed, *times):
            taken = (*found, self.spec.unit, *(self.simulate.between if self.simulate else ()))
            if (column := self.columns.get(name)) and column.type not in ("id", "date") and name not in taken:
                levels = levels_of(column, self.hints[name])
                found[name] = np.arange(1.0, 5) + (column.min or 0) if levels is None else levels
        return found

    def _levels(self, name: str, place: str) -> pd.Categorical | Array:
        if name not in self.columns:
            raise wrong(f"{name!r} is derived, so it cannot be set.", "Name the column that it comes from.", place)
        if (levels := levels_of(self.columns[name], self.hints[name])) is None:
            remedy = "Declare its `levels`, or a `min` and `max` between which it takes every whole number."
            raise wrong(f"{name!r} has no short list of values.", remedy, place)
        return levels

    @cached_property
    def _copies(self) -> int:
        """How many rows a unit has in each cell of `within`."""
        repeated = any(model.correlation or self.spec.unit in model.formula.covariates for model in self.models)
        if not repeated or self.within:
            return 1
        if self.simulate:
            remedy = "Name a column of visits or members there, with its `levels` or its `min` and `max`."
            raise wrong("The models need several rows a unit, and `within` gives one.", remedy, "simulate.within")
        return _ROWS_A_UNIT

    @cached_property
    def _conditions(self) -> list[Node]:
        """What every row must satisfy: the data's `where`, and the order of dates and of a response's parts."""
        found = [self.spec.where] if self.spec.where else []
        found += self._date_orders()
        for model in self.models:
            match model.formula.response:
                case Call("cbind", parts):
                    found += [Binary(">=", part, Number(0.0)) for part in parts]
                case Call("Surv", (first, second, _)) | Call("Interval", (first, second)):
                    found.append(Binary(">", second, first))
        return list(dict.fromkeys(found))

    def _date_orders(self) -> list[Node]:
        """A date that is subtracted from another comes before it."""
        if not (dates := {name for name, column in self.columns.items() if column.type == "date"}):
            return []
        others, found = {*self.columns, *self.spec.derive}, list[Node]()
        for name, expression in self.spec.derive.items():
            dates |= {name} if is_date(expression, dates, others) else set()
        for whole in (*self.spec.derive.values(), *expressions_of(self.plan, self.source)):
            for node in walk(whole):
                match node:
                    case Binary("-", later, earlier) if is_date(earlier, dates, others):
                        found += [] if Binary(">", earlier, later) in found else [Binary(">", later, earlier)]
        return found

    def frame(self, units: int, rng: np.random.Generator) -> pd.DataFrame:
        """The files' columns for `units` units that pass the data's `where`."""
        size = prod(map(len, self.within.values())) * self._copies
        if size > 1 and self.spec.unit is None:
            raise wrong(
                "Rows are repeated within units, and no column names the unit.", "Add `unit`.", "simulate.within"
            )
        for drawn in (units, 4 * units, 50 * units):
            if drawn * size > _MOST_ROWS:
                cause = f"This needs {drawn * size:,} rows, and the limit for simulated data is {_MOST_ROWS:,}."
                raise wrong(cause, "Simulate fewer units.", "simulate.units")
            frame, owners = self._candidates(drawn, size, rng)
            kept = np.unique(owners)[:units]
            if len(kept) == units:
                return frame[owners <= kept[-1]].reset_index(drop=True)
        raise wrong(
            f"Too few simulated rows satisfy {listing(map(str, self._conditions))}.",
            "Declare those columns with the `levels`, `min` and `max` that the study will have.",
            "simulate",
        )

    def _candidates(self, units: int, size: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
        """What a condition reads is drawn again in the rows that fail it. Rows that still fail are left out."""
        owners, places = np.divmod(np.arange(units * size), size)
        fixed = _crossed(self.between, owners) | _crossed(dict(reversed(self.within.items())), places)
        for name, column in self.columns.items():
            is_key = name in self.spec.key and name not in fixed and column.type == "id"
            if name == self.spec.unit or is_key or self.spec.key == (name,):
                numbers = 1 + (owners if name == self.spec.unit else np.arange(len(owners)))
                fixed[name] = numbers
        drawn = {name: self._drawn(name, owners, rng) for name in self.columns if name not in fixed}
        frame = pd.DataFrame(fixed | drawn)
        passing = np.ones(len(frame), dtype=bool)
        # One at a time first, since a draw seldom meets them all at once; then together, where they share a column.
        for where in [*(part for each in self._conditions for part in conditions_of(each)), *self._conditions]:
            free = sorted(self.sources_of(where) - fixed.keys())
            for _ in range(_REDRAWS if free else 0):
                if not (failing := ~self._passes(where, frame)).any():
                    break
                for name in free:
                    again = failing if name in self._by_row else np.bincount(owners, ~failing)[owners] == 0
                    frame[name] = frame[name].mask(again, pd.Series(self._drawn(name, owners, rng)))
        for where in self._conditions:
            passing &= self._passes(where, frame)
        return frame[passing], owners[passing]

    @cached_property
    def _by_row(self) -> set[str]:
        """Responses vary from row to row, and covariates belong to the unit, unless the plan has no design for that."""
        if self._copies > 1:
            return set(self.columns)
        responses = self.sources_of(*(model.formula.response for model in self.models if model.formula.response))
        covariates = (Name(name) for model in self.models for name in model.formula.covariates)
        return responses - self.sources_of(*covariates)

    def _drawn(self, name: str, owners: Array, rng: np.random.Generator) -> pd.Categorical | Array:
        column, hints = self.columns[name], self.hints[name]
        if name in self._by_row:
            return draw(column, hints, len(owners), rng)
        return draw(column, hints, owners[-1] + 1, rng)[owners]

    def _passes(self, where: Node, frame: pd.DataFrame) -> Array:
        """A draw for which the condition cannot be computed does not pass."""
        with placed(f"{schema.source_key(self.source)}.where"):
            return condition(where, self.derived(frame, where), needed=False).to_numpy(bool, na_value=False)

    def derived(self, frame: pd.DataFrame, node: Node) -> pd.DataFrame:
        """The frame with the derived columns that the expression needs."""
        for name in columns_in(node):
            if name not in frame:
                frame = self.derived(frame, self.spec.derive[name])
                frame = frame.assign(**{name: evaluate(self.spec.derive[name], frame)})
        return frame


def _crossed(columns: dict[str, pd.Categorical | Array], numbers: Array) -> dict[str, pd.Categorical | Array]:
    """Every combination in turn, the first column changing fastest."""
    found = {}
    for name, levels in columns.items():
        numbers, codes = np.divmod(numbers, len(levels))
        found[name] = levels[codes]
    return found
