"""The samples as the report describes them: their groups, their depth and their principal components."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from lrreport.arrays import Array, determines
from lrreport.inference.features.measured import Measured
from lrreport.inference.pair import Pair
from lrreport.plan.syntax import columns_in
from lrreport.results.base import Curve
from lrreport.results.features import Group, Libraries

_MOST_SHOWN = 400
_MOST_GROUPS = 12
_MOST_VARIABLE = 500  # features that enter the principal components


@dataclass(frozen=True, eq=False)
class Grouping:
    variables: list[str]
    groups: list[Group]
    of_row: Array


def grouping(pair: Pair) -> Grouping:
    """By the first two tested variables, a number being cut into thirds. One that is constant in each unit leads."""
    rows = pair.larger.rows
    columns: dict[str, pd.Categorical] = {}
    for name in columns_in(*(node for equation in pair.equations for node in equation.column.term)):
        values = rows.frame[name]
        if values.dtype == float and values.nunique() > 4:
            values = pd.qcut(values, 3, duplicates="drop").cat.rename_categories(lambda third: f"up to {third.right:g}")
        elif values.dtype == float:
            values = values.astype("category").cat.rename_categories(lambda value: f"{value:.10g}")
        cells = values.nunique() * prod(len(each.unique()) for each in columns.values())
        if len(columns) < 2 and cells <= _MOST_GROUPS:
            columns[name] = pd.Categorical(values)
    variables = sorted(columns, key=lambda name: not determines(rows.units, columns[name].codes))
    codes = np.array([columns[name].codes for name in variables] or [np.zeros(len(rows), dtype=int)]).T
    _, first, of_row = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    groups = [
        Group(
            levels=[str(columns[name][row]) for name in variables],
            rows=np.count_nonzero(of_row == number),
            units=len(np.unique(rows.units[of_row == number])),
        )
        for number, row in enumerate(first)
    ]
    return Grouping(variables, groups, of_row)


def shown_rows(measured: Measured) -> Array:
    rows = len(measured.sizes)
    return np.linspace(0, rows - 1, min(rows, _MOST_SHOWN)).round().astype(int)


def libraries(measured: Measured, groups: Grouping) -> Libraries:
    model, shown = measured.pair.larger, shown_rows(measured)
    frame, names = model.rows.frame.iloc[shown], model.rows.dataset.samples
    assert names is not None
    record = Libraries(
        names=names.loc[frame.index].tolist(),
        units=model.rows.units[shown].tolist(),
        groups=groups.of_row[shown].tolist(),
        totals=np.nansum(measured.matrix.values, axis=0)[shown].tolist() if measured.counts else None,
        size_factors=measured.sizes[shown].tolist() if measured.method else None,
    )
    values = measured.normalised(~measured.faint)[:, shown]
    if (found := _components(np.log2(values + 1) if measured.counts else values)) is None:
        return record
    scores, explained = found
    covariates = columns_in(*model.spec.formula.variables)
    return Libraries(
        **dict(record)
        | {
            "components": Curve(x=scores[:, 0].tolist(), y=scores[:, 1].tolist()),
            "explained": explained.tolist(),
            "associations": {name: _explained(scores, frame[name]).tolist() for name in covariates[:12]},
        }
    )


def _components(values: Array) -> tuple[Array, Array] | None:
    """The samples' first two scores on the most variable complete features, and their shares of the variance."""
    values = values[~np.isnan(values).any(axis=1)]
    values = values[np.argsort(-values.var(axis=1), kind="stable")[:_MOST_VARIABLE]]
    if min(values.shape) < 3:
        return None
    _, sizes, axes = np.linalg.svd(values - values.mean(axis=1, keepdims=True), full_matrices=False)
    if sizes[1] <= 1e-9 * sizes[0]:
        return None
    scores = axes[:2].T * sizes[:2]
    return scores * np.where(scores[0] > 0, -1, 1), sizes[:2] ** 2 / (sizes**2).sum()


def _explained(scores: Array, column: pd.Series) -> Array:
    """R² of each component on one covariate."""
    design = np.c_[np.ones(len(column)), pd.get_dummies(column) if column.dtype != float else column - column.mean()]
    return ((design @ np.linalg.lstsq(design, scores)[0]) ** 2).sum(axis=0) / (scores**2).sum(axis=0)
