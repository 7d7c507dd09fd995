"""The rows on which the models of one analysis are all fitted."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.copies import COPIES, copies_in, row_of, single
from lrreport.data.dataset import Dataset
from lrreport.data.expressions import evaluate, numbers
from lrreport.data.levels import as_factor, level_of, text_of
from lrreport.data.rows import Tally, narrow
from lrreport.errors import counted, listing, wrong
from lrreport.limits import COUNTED_ROWS, GROUPS, REPEATED_ROWS
from lrreport.plan.dates import day_in, iso_date
from lrreport.plan.fields import number_in
from lrreport.plan.schema import Model
from lrreport.plan.syntax import CONSTANTS, Call, Node, columns_in, has_call, names_in
from lrreport.results.base import Finding
from lrreport.results.data import RowStep

FEW_COPIES = 20_000  # beyond a table's own rows; so few are repeated at little cost, and then serve every method
CHECKED_COPIES = 100_000  # for a check of fit that needs a row for each
UNSTATED = "this analysis"


@dataclass(frozen=True, eq=False)
class AnalysisSet:
    """A row with a frequency stands in `frame` that many times or, where the set `is_counted`, once with its count.

    Arrays by row have `len(rows)` entries. A sample size is `count`, and a sum over the rows is weighted by `copies`.
    The copies of a counted row belong to its unit. Where there is none, each is a unit of its own.
    """

    dataset: Dataset
    frame: pd.DataFrame
    account: tuple[RowStep, ...] = ()
    findings: tuple[Finding, ...] = ()
    wheres: tuple[Node, ...] = ()  # that chose these rows, beyond the data's own

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def is_counted(self) -> bool:
        return COPIES in self.frame

    @cached_property
    def copies(self) -> Array:
        return copies_in(self.frame)

    @property
    def count(self) -> int:
        """The number of rows, with all their copies."""
        return int(self.copies.sum()) if self.is_counted else len(self)

    def repeated(self, purpose: str) -> "AnalysisSet":
        """With a row for each copy. `purpose` says what needs that."""
        if not self.is_counted:
            return self
        if self.count > REPEATED_ROWS:
            raise wrong(
                f"The frequencies add up to {self.count:,}. Rows have to be repeated for {purpose}, and the limit is "
                f"then {REPEATED_ROWS:,}.",
                "Do without that, or model the counts themselves, with cbind() or the poisson family.",
            )
        return self.thinned(self.count)

    def thinned(self, most: int) -> "AnalysisSet":
        """Of counted rows: evenly spaced copies as rows of their own, and all of them if they are at most so many."""
        if not self.is_counted:
            return self
        rows = row_of(self.copies, np.arange(0, self.count, -(-self.count // most)))
        return replace(self, frame=self.frame.drop(columns=COPIES).iloc[rows])

    def keeping(self, shares: Array) -> "AnalysisSet":
        """With this share of each row's copies. Rows that are not counted are kept whole or not at all."""
        frame = self.frame.assign(**{COPIES: np.rint(self.copies * shares)}) if self.is_counted else self.frame
        return replace(self, frame=frame[shares > 0])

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
        return len(self.unit_labels) if self.unit else self.count

    def units_in(self, rows: Array) -> int:
        """How many units the rows at these positions come from."""
        are_units = self.is_counted and not self.unit
        return int(self.copies[rows].sum() if are_units else np.count_nonzero(np.bincount(self.units[rows])))

    def copies_of(self, blocks: Array) -> Array:
        """How many independent blocks each stands for: one, unless it is a counted row whose copies nothing ties."""
        count = int(blocks.max()) + 1
        are_blocks = self.is_counted and not self.unit and count == len(self)
        return np.bincount(blocks, self.copies) if are_blocks else single(count)

    @property
    def units_repeat(self) -> bool:
        return self.unit_count < self.count

    def varies_within_units(self, name: str) -> bool:
        """Whether some unit has two values of the column. Missing ones do not count."""
        return self.units_repeat and bool(self.frame[name].groupby(self.units).nunique().max() > 1)

    def written(self, name: str, value: float | str) -> str:
        """A value of a column as the plan would write it."""
        is_date = name in self.dataset.columns and self.dataset.columns[name].type == "date"
        return iso_date(float(value)) if is_date else text_of(value)

    def value_of(self, name: str, value: float | str) -> float | str:
        return value_in(self.frame[name], value)

    def groups(self, by: str | None) -> dict[str, Array]:
        """The positions of the rows at each level of a column that has any, or of "all" rows."""
        if by is None:
            return {"all": np.arange(len(self))}
        column = self.frame[by]
        if (count := column.nunique()) > GROUPS:
            raise wrong(f"{by} has {counted(count, 'value')}, and the limit is {GROUPS}.", "Use cut() in `derive`.")
        factor = column.array if isinstance(column.array, pd.Categorical) else as_factor(column)
        groups = {level: np.flatnonzero(factor.codes == code) for code, level in enumerate(factor.categories)}
        return {level: rows for level, rows in groups.items() if rows.size}

    def take(self, rows: Array) -> "AnalysisSet":
        return replace(self, frame=self.frame.iloc[rows])

    def with_values(self, values: Mapping[str, float | str | Array], needed: Iterable[str] = ()) -> "AnalysisSet":
        """The same rows, with some columns set to one value each (for a factor, a level) or to numbers by row.

        Whatever is derived from those columns follows them, as far as the `needed` columns rest on it.
        """
        derive, needed = self.dataset.spec.derive, set(needed)
        for name, expression in reversed(derive.items()):
            needed |= set(columns_in(expression)) if name in needed and name not in values else set()
        columns = {
            name: value if np.ndim(value) else _like(self.frame[name], [value]).repeat(len(self))
            for name, value in values.items()
        }
        frame = self.frame.assign(**columns)
        changed = set(values)
        for name, expression in derive.items():
            if name in needed and name not in values and changed & set(columns_in(expression)):
                if has_call({"scale"}, expression):
                    raise wrong(f"{name} is scaled in `derive`, so it cannot follow.", "Write scale() in the formula.")
                codes, distinct = pd.factorize(evaluate(expression, frame), use_na_sentinel=False)
                frame[name] = _like(frame[name], distinct.tolist())[codes]
                changed.add(name)
        return replace(self, frame=frame)


def value_in(column: pd.Series, value: float | str) -> float | str:
    """A value that the plan states, as the column has it: a level, or a number, which for a date is its day."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return level_of(column, value)
    if not isinstance(value, str):
        return value
    if (number := number_in(value) if day_in(value) is None else day_in(value)) is None:
        name = column.name
        raise wrong(f"{name} is a number, and {value!r} is not.", f"Give a number, or declare {name} a factor.")
    return number


def _like(column: pd.Series, values: list[Any]) -> Any:
    """`values` in the type of `column`."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return np.array([np.nan if pd.isna(value) else value for value in values], dtype=float)
    return pd.Categorical([None if pd.isna(value) else level_of(column, value) for value in values], dtype=column.dtype)


def analysis_set(
    dataset: Dataset,
    models: Sequence[Model],
    wheres: Iterable[Node | None] = (),
    *,
    repeat: bool = True,
    obstacle: str | None = UNSTATED,
    complete: Iterable[str] = (),
    imputed: Collection[str] = (),
    frequency: str | None = None,
) -> AnalysisSet:
    """The rows that pass `wheres`, are complete in every column that any of the models uses, and carry weight.

    They have a value in each column of `complete` too, and need none in the `imputed` ones. With `repeat`, rows are
    repeated by `frequency`, or else by the first model's. Many copies are only counted, unless there is an `obstacle`.
    """
    frame, account, tally = dataset.frame, list(dataset.account), Tally(dataset.spec.unit, dataset.grouped_by)
    conditions = tuple(filter(None, wheres))
    for where in conditions:
        frame, steps = narrow(frame, where, tally)
        account += steps

    frequency = frequency or (models[0].frequency if repeat and models else None)

    def size(rows: pd.DataFrame) -> int:
        return int(rows[frequency].fillna(1).sum()) if frequency else len(rows)

    population, causes = size(frame), []
    needs = [*(need for model in models for need in _needs(model, frame)), *((name,) for name in complete)]
    for columns in dict.fromkeys(need for need in needs if need[0] not in imputed):
        missing = np.logical_and.reduce([frame[column].isna().to_numpy() for column in columns])
        if missing.any():
            before, frame = size(frame), frame[~missing]
            causes += [f"{listing(columns)} ({before - size(frame):,})"] if size(frame) < before else []
            account.append(tally.step(f"Missing {listing(columns)}", frame))
    findings = (rows_dropped(population, size(frame), causes, modelled=bool(models)),) if causes else ()

    for cause, empty in _weightless(models, frequency, frame):
        if (lost := empty.loc[frame.index].to_numpy()).any():
            frame = frame[~lost]
            account.append(tally.step(cause, frame))
    if frame.empty:
        raise wrong(f"No row is left to analyse ({account[-1].step}).", "Check the columns that the models use.")

    if not frequency:
        return AnalysisSet(dataset, frame, tuple(account), findings, conditions)
    if (total := frame[frequency].sum()) > COUNTED_ROWS:
        raise wrong(
            f"The frequencies in {frequency!r} add up to {total:,.0f}, and the limit is {COUNTED_ROWS:,}.",
            "Check that they are counts of observations. Give a survey's weights as `sampling_weights`.",
        )
    frame = frame.assign(**{COPIES: frame[frequency].astype(float)})
    account.append(tally.step(f"Each row repeated by its frequency, {frequency}", frame))
    rows = AnalysisSet(dataset, frame, tuple(account), findings, conditions)
    return rows.repeated(obstacle or UNSTATED) if obstacle or rows.count - len(rows) <= FEW_COPIES else rows


def _needs(model: Model, frame: pd.DataFrame) -> list[tuple[str, ...]]:
    """Sets of columns of which a row must have at least one. An interval needs only one of its bounds."""
    response = model.formula.response
    bounds = columns_in(response) if isinstance(response, Call) and response.function == "Interval" else ()
    constants = CONSTANTS.keys() & names_in(*model.formula.variables, *model.formula.offsets, *filter(None, [response]))
    alone: list[tuple[str, ...]] = [
        (name,) for name in (*model.columns, *constants) if name in frame and name not in bounds
    ]
    return [bounds, *alone] if bounds else alone


def _weightless(models: Sequence[Model], frequency: str | None, frame: pd.DataFrame) -> Iterable[tuple[str, pd.Series]]:
    if frequency:
        yield f"Zero {frequency}", frame[frequency] == 0
    for model in models:
        for column in model.weights.values():
            yield f"Zero {column}", frame[column] == 0
        if isinstance(response := model.formula.response, Call) and response.function == "cbind" and len(frame):
            trials = sum(numbers(count, frame) for count in response.arguments)
            yield "No trials", pd.Series(trials == 0, frame.index)


def rows_dropped(population: int, kept: int, causes: list[str], *, modelled: bool) -> Finding:
    lost = population - kept
    assumed = "The results assume that, given the covariates, being missing is unrelated to the response."
    return Finding(
        code="rows_dropped",
        severity="warning" if lost > 0.05 * population else "note",
        message=f"Missing values removed {counted(lost, 'row')} of {population:,}"
        f"{' from every model alike' * modelled}: {listing(causes)}.",
        remedy=assumed if modelled else None,
    )
