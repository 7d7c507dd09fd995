"""Repeated measures as a grid of units and visits, in which a visit with no row is missing too."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lrreport import limits
from lrreport.arrays import Array, determines
from lrreport.data.analysis_set import AnalysisSet, analysis_set, rows_dropped
from lrreport.data.dataset import Dataset
from lrreport.data.rows import Tally
from lrreport.errors import listing, wrong
from lrreport.inference.missing.completed import Repeater, column_like, numbers_of
from lrreport.plan import schema
from lrreport.plan.syntax import Node, columns_in


def visit_column(models: Sequence[schema.Model]) -> str | None:
    return next(
        (model.correlation.time for model in models[::-1] if model.correlation and model.correlation.time), None
    )


def grid_of(
    dataset: Dataset, models: Sequence[schema.Model], wheres: Sequence[Node | None], using: Sequence[str] = ()
) -> AnalysisSet:
    """Every unit at every visit, unit by unit. A new row has no response, and its covariates follow the unit or visit.

    A unit that lacks a covariate at every visit is left out, as it is without imputation.
    """
    time, unit = str(visit_column(models)), dataset.spec.unit
    if unit is None:
        raise wrong("Visits belong to a unit, and the data name none.", "Set `unit` in the data.")
    response = columns_in(*filter(None, (model.formula.response for model in models)))
    covariates = {name for model in models for name in model.covariates}
    outcome = [name for name in response if name not in covariates]
    needed = [name for model in models for name in model.columns if name in dataset.frame and name not in outcome]
    rows = analysis_set(dataset, [], wheres)
    frame = rows.frame[rows.frame[time].notna() & rows.frame[unit].notna()]
    if (twice := frame.duplicated([unit, time])).any():
        cases = listing((f"{one} at {visit}" for one, visit in frame.loc[twice, [unit, time]][:50].to_numpy()), 4)
        raise wrong(f"A {unit} may have one row for each {time}. There are more for {cases}.", "Narrow `where`.")
    units, labels = pd.factorize(rows.frame[unit])
    times = np.unique(numbers_of(frame[time])[frame[outcome].notna().all(axis=1).to_numpy()])
    if not 1 < len(times) <= limits.IMPUTED_VISITS:
        cause = f"{listing(outcome)} is observed at {len(times):,} values of {time}."
        raise wrong(
            f"{cause} Imputation needs from 2 to {limits.IMPUTED_VISITS} visits.", "Name the planned visit as `time`."
        )
    known = np.isin(clock := numbers_of(rows.frame[time]), times) & (units >= 0)
    if len(frame) > known.sum():
        lost = listing(frame[time][~np.isin(numbers_of(frame[time]), times)].unique())
        raise wrong(f"No {listing(outcome)} is observed at {time} {lost}.", "Leave that visit out, with `where`.")
    source = np.full(len(labels) * len(times), -1)
    source[units[known] * len(times) + np.searchsorted(times, clock[known])] = np.flatnonzero(known)
    visits, columns, varying = np.where(known, np.searchsorted(times, clock), -1), {}, []
    for name in rows.frame.columns:
        values = numbers_of(rows.frame[name])
        filled = np.where(source >= 0, values[source], np.nan)
        if name not in outcome:
            carried = _carried(values, units, visits, (len(labels), len(times)))
            varying += [name] * (carried is None)
            filled = filled if carried is None else np.where(np.isnan(filled), carried, filled)
        columns[name] = column_like(rows.frame[name].dtype, filled)
    last = np.zeros(len(labels), dtype=int)
    last[units[units >= 0]] = rows.frame.index[units >= 0]
    index = np.where(source >= 0, rows.frame.index[source], last.repeat(len(times)))
    grid = replace(rows, frame=pd.DataFrame(columns, index=index))
    if derived := [name for name in dataset.spec.derive if name in varying]:
        grid = Repeater(grid, grid.frame.columns, derived)({}, 1)
    return _with_covariates(grid, len(times), list(dict.fromkeys(needed)), varying, using, int((source < 0).sum()))


def _carried(values: Array, units: Array, visits: Array, shape: tuple[int, int]) -> Array | None:
    """Each cell's value, if the unit or the visit settles it wherever it is known."""
    for axis, groups in enumerate((units, visits)):
        seen = ~np.isnan(values) & (groups >= 0)
        if seen.any() and determines(groups[seen], values[seen]):
            own = np.full(shape[axis], np.nan)
            own[groups[seen]] = values[seen]
            return own.repeat(shape[1]) if axis == 0 else np.tile(own, shape[0])
    return None


def _with_covariates(
    grid: AnalysisSet,
    visits: int,
    needed: Sequence[str],
    varying: list[str],
    using: Sequence[str],
    added: int,
) -> AnalysisSet:
    frame, tally, findings = grid.frame, Tally(grid.unit, grid.dataset.grouped_by), list(grid.findings)
    account = [*grid.account, *([tally.step("A row added for each visit that has none", frame)] if added else [])]
    for name in (*needed, *using):
        if not (gaps := frame[name].isna().to_numpy().reshape(-1, visits)).any():
            continue
        if gaps.all():
            raise wrong(f"{name} is missing in every row.", "Remove it, or correct the data.")
        if name in using or name in varying or not (gaps == gaps[:, :1]).all():
            cause = (
                f"{name} is unknown at {gaps.sum():,} of the {gaps.size:,} visits, and the imputation needs it at all."
            )
            raise wrong(cause, f"Give the data a row with {name} for each visit, or remove it.")
        frame = frame[~gaps.ravel()]
        account.append(tally.step(f"Missing {name}", frame))
        findings.append(rows_dropped(gaps.size, len(frame), [f"{name} ({gaps.sum():,})"], modelled=True))
    return replace(grid, frame=frame, account=tuple(account), findings=tuple(findings))
