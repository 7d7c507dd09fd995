"""The rows on which the models of one analysis are all fitted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.dataset import Dataset
from lrreport.data.expressions import numbers
from lrreport.data.rows import narrow, row_step
from lrreport.errors import counted, listing, wrong
from lrreport.limits import REPEATED_ROWS
from lrreport.plan.schema import Model
from lrreport.plan.syntax import Call, Node, columns_in
from lrreport.results.base import Finding
from lrreport.results.data import RowStep


@dataclass(frozen=True, eq=False)
class AnalysisSet:
    """A row with a frequency stands in `frame` that many times, so that it is repeated for every purpose."""

    dataset: Dataset
    frame: pd.DataFrame
    account: tuple[RowStep, ...] = ()
    findings: tuple[Finding, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def unit(self) -> str | None:
        return self.dataset.spec.unit

    @cached_property
    def _numbered(self) -> tuple[Array, pd.Index]:
        if self.unit is None:
            return np.arange(len(self)), self.frame.index
        numbers, labels = pd.factorize(self.frame[self.unit])
        return numbers, pd.Index(labels)

    @property
    def units(self) -> Array:
        """Each row's independent unit, numbered from 0 in order of appearance."""
        return self._numbered[0]

    @property
    def unit_labels(self) -> pd.Index:
        """By unit number: its id, or else its row in the file."""
        return self._numbered[1]

    @property
    def unit_count(self) -> int:
        return len(self.unit_labels)

    @property
    def units_repeat(self) -> bool:
        return self.unit_count < len(self)

    def take(self, rows: Array) -> "AnalysisSet":
        return replace(self, frame=self.frame.iloc[rows])

    def with_values(self, values: dict[str, float | str]) -> "AnalysisSet":
        """The same rows, with some columns set to one value (for a factor, one of its levels)."""

        def filled(column: pd.Series, value: float | str) -> Any:
            if isinstance(kind := column.dtype, pd.CategoricalDtype):
                return pd.Categorical.from_codes(np.full(len(self), kind.categories.get_loc(value)), dtype=kind)
            return np.full(len(self), value, dtype=float)

        return replace(self, frame=self.frame.assign(**{k: filled(self.frame[k], v) for k, v in values.items()}))


def analysis_set(
    dataset: Dataset, models: Sequence[Model], wheres: Iterable[Node | None] = (), *, repeat: bool = True
) -> AnalysisSet:
    """The rows that pass `wheres`, are complete in every column that any of the models uses, and carry weight.

    With `repeat`, rows are repeated by the first model's frequency.
    """
    frame, account, unit = dataset.frame, list(dataset.account), dataset.spec.unit
    for where in filter(None, wheres):
        frame, steps = narrow(frame, where, unit)
        account += steps

    population, causes = len(frame), []
    for columns in dict.fromkeys(need for model in models for need in _needs(model, frame)):
        missing = np.logical_and.reduce([frame[column].isna().to_numpy() for column in columns])
        if missing.any():
            frame = frame[~missing]
            causes.append(f"{listing(columns)} ({missing.sum():,})")
            account.append(row_step(f"Missing {listing(columns)}", frame, unit))
    findings = (_rows_dropped(population, len(frame), causes),) if causes else ()

    for cause, empty in _weightless(models, frame):
        if (lost := empty.loc[frame.index].to_numpy()).any():
            frame = frame[~lost]
            account.append(row_step(cause, frame, unit))
    if frame.empty:
        raise wrong(f"No row is left to analyse ({account[-1].step}).", "Check the columns that the models use.")

    if repeat and (frequency := models[0].frequency):
        if (total := frame[frequency].sum()) > REPEATED_ROWS:
            raise wrong(
                f"The frequencies in {frequency!r} add up to {total:,.0f}, and the limit is {REPEATED_ROWS:,}.",
                "Model the counts themselves, with cbind(successes, failures) or the poisson family.",
            )
        frame = frame.iloc[np.repeat(np.arange(len(frame)), frame[frequency].to_numpy(int))]
        account.append(row_step(f"Each row repeated by its frequency, {frequency}", frame, unit))
    return AnalysisSet(dataset, frame, tuple(account), findings)


def _needs(model: Model, frame: pd.DataFrame) -> list[tuple[str, ...]]:
    """Sets of columns of which a row must have at least one. An interval needs only one of its bounds."""
    response = model.formula.response
    bounds = columns_in(response) if isinstance(response, Call) and response.function == "Interval" else ()
    alone: list[tuple[str, ...]] = [(name,) for name in model.columns if name in frame and name not in bounds]
    return [bounds, *alone] if bounds else alone


def _weightless(models: Sequence[Model], frame: pd.DataFrame) -> Iterable[tuple[str, pd.Series]]:
    for model in models:
        for column in model.weights.values():
            yield f"Zero {column}", frame[column] == 0
        if isinstance(response := model.formula.response, Call) and response.function == "cbind" and len(frame):
            trials = sum(numbers(count, frame) for count in response.arguments)
            yield "No trials", pd.Series(trials == 0, frame.index)


def _rows_dropped(population: int, kept: int, causes: list[str]) -> Finding:
    lost = population - kept
    return Finding(
        code="rows_dropped",
        severity="warning" if lost > 0.05 * population else "note",
        message=f"Missing values removed {counted(lost, 'row')} of {population:,} from every model alike: "
        f"{listing(causes)}.",
        remedy="The results assume that, given the covariates, being missing is unrelated to the response.",
    )
