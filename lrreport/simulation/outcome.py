"""A simulated response, written back into the columns that the plan reads it from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lrreport.arrays import Array, ranks_within
from lrreport.data.expressions import evaluate, numbers
from lrreport.errors import wrong
from lrreport.models.inverses import INVERSES
from lrreport.plan.schema import Column, Model
from lrreport.plan.syntax import Binary, Call, Name, Node, columns_in
from lrreport.simulation.truth import Truth

Columns = dict[str, pd.Categorical | Array]


def simulated_columns(spec: Model) -> tuple[str, ...]:
    """The columns that hold the response. Trials, and what a change is measured from, are not among them."""
    match spec.formula.response:
        case Call("cbind", (Name(successes), Name(failures))):
            return successes, failures
        case Call("cbind", (Name(name), Binary("-", _, Name(again)))) if name == again:
            return (name,)
        case Call("Surv", (Name(time), status)) if len(columns_in(status)) <= 1:
            return time, *columns_in(status, *filter(None, [spec.competing]))
        case Name(name) | Call("I", (Binary("-", Name(name), _),)):
            return (name,)
        case Call(function, (Name(name),)) if function in INVERSES:
            return (name,)
        case Call("I" | "factor" | "cut") as node if spec.traits.support in ("successes", "categories"):
            if len(names := columns_in(node)) == 1:
                return names
    remedy = "Give it a name under `derive`, and use that name in the formulas."
    raise wrong(f"The response {spec.formula.response} cannot be simulated.", remedy, "simulate.truth.model")


@dataclass(frozen=True, eq=False)
class Outcome:
    """The stand-in responses of the truth's rows show which value of a column gives which category."""

    truth: Truth
    declared: Column | None  # the first of the response's columns, whose `max` ends the follow-up of a time
    dropout: float
    is_score: bool  # some model reads the column as counts or categories, whatever the truth is
    competing: float = 0.0  # the share with a competing event, of those who are spared the modelled one

    @property
    def frame(self) -> pd.DataFrame:
        return self.truth.model.rows.frame

    @property
    def is_timed(self) -> bool:
        response = self.truth.model.spec.formula.response
        return isinstance(response, Call) and response.function == "Surv"

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """The truth's responses. A continuous score is rounded, and held to its declared range."""
        y, spec = self.truth.draw(rng, count), self.truth.model.spec
        if not self.is_score or self.truth.model.family.discrete or not isinstance(spec.formula.response, Name):
            return y
        column = self.declared or Column(type="count")
        least = column.min if column.min is not None else 0 if column.type == "count" else -np.inf
        return y.round().clip(least, np.inf if column.max is None else column.max)

    def columns(self, y: Array, rng: np.random.Generator) -> Columns:
        spec, response = self.truth.model.spec, self.truth.model.response
        first, *rest = simulated_columns(spec)
        match spec.formula.response:
            case Call("Surv", (_, status)):
                return self._followed(first, status, y, rng)
            case Call("cbind"):
                failures = (1 if response.trials is None else response.trials) - y
                return {first: y, rest[0]: failures} if rest else {first: y}
            case _ if response.trials is not None:
                return {first: y / response.trials}
            case _ if spec.traits.support in ("successes", "categories"):
                return {first: self._giving(first, response.y, y)}
            case Call("I", (Binary("-", _, origin),)):
                return {first: y + evaluate(origin, self.frame).to_numpy(float)}
            case Call(function):
                return {first: INVERSES[function](y)}
        return {first: y}

    def _giving(self, name: str, categories: Array, wanted: Array) -> pd.Categorical | Array:
        """Values of the column that fall in the wanted categories."""
        present, first = np.unique(categories, return_index=True)
        if len(present) < 2:
            remedy = "Declare it as binary, or with a `min` and `max` that allow both."
            raise wrong(f"The values of {name!r} give the response only one category.", remedy, "simulate.truth.model")
        values = self.frame[name].array[first[np.searchsorted(present, wanted)]]
        return values if isinstance(values, pd.Categorical) else np.asarray(values)

    def _followed(self, name: str, status: Node, times: Array, rng: np.random.Generator) -> Columns:
        """Follow-up ends at the column's `max`. A unit that drops out does so at a uniform time before that."""
        if not columns_in(status):
            return {name: times}
        units = self.truth.model.rows.units
        end = np.full(units.max() + 1, self._end)
        if self.dropout:
            end = np.where(rng.random(len(end)) < self.dropout, end * (1 - rng.random(len(end))), end)
        failed, seen = times <= end[units], np.isfinite(self.truth.model.response.y[:, 1])
        if other := self.truth.model.spec.competing:
            return self._competed(name, (status, other), times, end[units], rng)
        statuses = {column: self._giving(column, seen, failed) for column in columns_in(status)}
        return {name: np.minimum(times, end[units]), **statuses}

    def _competed(
        self, name: str, events: tuple[Node, Node], times: Array, end: Array, rng: np.random.Generator
    ) -> Columns:
        """Competing events fall at uniform times on those who are spared, which leaves the incidence as it is."""
        competes = (times > self._end) & (rng.random(len(times)) < self.competing)
        times = np.where(competes, self._end * (1 - rng.random(len(times))), times)
        own, other = (numbers(node, self.frame) == 1 for node in events)
        kinds, wanted = own + 2 * other, (times <= end) * (1 + competes)
        if not np.isin([0, 1, 2], kinds).all():
            remedy = "Declare a column of causes with a level for each, and one for censoring."
            raise wrong(
                "The event, the competing one and censoring cannot all be given.", remedy, "simulate.truth.model"
            )
        return {name: np.minimum(times, end)} | {
            each: self._giving(each, kinds, wanted) for each in columns_in(*events)
        }

    @cached_property
    def _end(self) -> float:
        if self.declared is None or self.declared.max is None:
            remedy = "Declare the column of times with a `max`: the length of follow-up."
            raise wrong("Censored times cannot be simulated without an end.", remedy, "simulate.truth.model")
        return self.declared.max

    def observed(self, rng: np.random.Generator) -> Array:
        """The rows whose response is not lost. A unit that drops out loses those from a random one onwards."""
        units = self.truth.model.rows.units
        if self.is_timed or not self.dropout:
            return np.ones(len(units), dtype=bool)
        sizes = np.bincount(units)
        lasting = np.where(rng.random(len(sizes)) < self.dropout, rng.integers(sizes), sizes)
        return ranks_within(units) < lasting[units]
