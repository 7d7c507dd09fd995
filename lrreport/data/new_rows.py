"""Rows to predict, read as the fitted rows were."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from lrreport.arrays import Array, first_rows
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.convert import Reading
from lrreport.data.dates import Clock
from lrreport.data.expressions import evaluate
from lrreport.data.levels import used_levels
from lrreport.data.table import Cells, cells_of_series, table_of_frame
from lrreport.data.validate import unreadable_cells
from lrreport.errors import Problems, listing, suggestion, wrong
from lrreport.plan.schema import Column
from lrreport.plan.syntax import columns_in, has_call


def new_rows(
    fitted: AnalysisSet, given: pd.DataFrame, names: Collection[str], groups: Collection[str] = ()
) -> tuple[AnalysisSet, Array]:
    """The distinct, complete rows of `given` in the columns `names`, and each given row's place among them, or −1.

    Every other column is that of the first fitted row. `groups` may have new levels.
    """
    derive, needed = fitted.dataset.spec.derive, {*names}
    table = table_of_frame(given, fitted.dataset.columns)
    for name, expression in reversed(derive.items()):
        if name in needed and name not in table.names:
            if has_call({"scale"}, expression):
                raise wrong(f"{name} is scaled over the fitted data.", f"Give the column {name} itself.", "new_data")
            needed.update(columns_in(expression))
    frame, problems = pd.DataFrame(index=pd.RangeIndex(len(given))), Problems()
    for name in sorted(needed & {*fitted.frame}, key=lambda name: [*derive].index(name) if name in derive else -1):
        if is_derived := name in derive and name not in table.names:
            problems.raise_any()
        with problems.at(f"new_data, column {name}"):
            if name in table.names:
                cells = table.column(name)
            elif is_derived:
                clock = Clock() if fitted.dataset.columns[name].type == "date" else None
                cells = replace(cells_of_series(evaluate(derive[name], frame)), clock=clock)
            else:
                raise wrong("The model reads this column, and it is not there.", suggestion(name, table.names))
            frame[name] = _as_fitted(fitted, name, cells, is_group=name in groups)
    problems.raise_any()
    return without_repeats(fitted, frame[[name for name in names if name in frame]])


def without_repeats(fitted: AnalysisSet, frame: pd.DataFrame) -> tuple[AnalysisSet, Array]:
    places = np.zeros(len(frame), int)
    if frame.shape[1]:
        places = frame.groupby([*frame], observed=True).ngroup().fillna(-1).to_numpy(int)
    if not (first := first_rows(places)[int((places < 0).any()) :]).size:
        raise wrong("No row has a value in every column that the model reads.", "Fill them in.", "new_data")
    template = fitted.frame.iloc[np.zeros(len(first), int)].reset_index(drop=True)
    return replace(fitted, frame=template.assign(**{name: frame[name].array[first] for name in frame.columns})), places


def _as_fitted(fitted: AnalysisSet, name: str, cells: Cells, *, is_group: bool) -> Array | pd.Categorical:
    column, known = fitted.dataset.columns[name], fitted.frame[name]
    if column.type == "count":
        column = Column(type="number", missing=column.missing)
    elif column.type in ("factor", "ordered"):
        column = column.model_copy(update={"levels": tuple(known.cat.categories)})
    converted = Reading(cells).converted(column)
    if known.dtype != "category" or column.type != "id":
        for problem in unreadable_cells(converted, ""):
            raise wrong(problem.cause, "Give values like those that were fitted.")
    if known.dtype != "category":
        return converted.values
    values = pd.Series(converted.values)
    new = sorted({*values.dropna().unique()} - {*used_levels(known).cat.categories})
    if new and not is_group:
        raise wrong(f"No fitted row has {listing(map(repr, new))}.", suggestion(new[0], known.unique().tolist()))
    levels = known.cat.categories.union(pd.Index(new, dtype=known.cat.categories.dtype), sort=False)
    return pd.Categorical(values.astype(object), levels, ordered=known.cat.ordered)
