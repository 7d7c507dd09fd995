"""Counts and summaries of a data set, for the report."""

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.copies import level_counts, mean_of, quantiles, sample_variance, single, total_of
from lrreport.data.dataset import Dataset
from lrreport.data.levels import used_levels
from lrreport.results.data import DataDescription, Summary, Variable

MOST_COUNTED = 12  # levels of one factor


def describe(dataset: Dataset) -> DataDescription:
    spec = dataset.spec
    return DataDescription(
        file=spec.table_file if spec.table_file in dataset.digests else None,
        pseudobulk=dataset.pseudobulk,
        unit=spec.unit,
        where=str(spec.where) if spec.where else None,
        population=spec.population,
        grouped_by=dataset.grouped_by if any(step.groups for step in dataset.account) else None,
        frequencies=list(dataset.frequencies),
        account=list(dataset.account),
        variables={name: _variable(dataset, name) for name in dataset.columns},
        findings=list(dataset.findings),
    )


def _variable(dataset: Dataset, name: str) -> Variable:
    column, values = dataset.columns[name], dataset.frame[name]
    if column.type == "id" or name == dataset.spec.unit:
        summary = Summary(levels=int(values.nunique()))
    elif column.type == "binary" and column.levels and values.dtype == float:
        counts = {level: int((values == code).sum()) for code, level in enumerate(column.levels)}
        summary = Summary(levels=2, counts=counts)
    else:
        summary = summarise(values)
    if name in dataset.censored and column.type != "date":
        summary = Summary(min=summary.min, max=summary.max)
    present = used_levels(values).cat.categories[:1].tolist() if column.type in ("factor", "ordered") else []
    return Variable(
        type=column.type,
        label=column.label,
        units=column.units,
        decimals=column.decimals,
        declared=name in dataset.spec.columns,
        derived=str(dataset.spec.derive[name]) if name in dataset.spec.derive else None,
        reference=present[0] if present else None,
        event=column.event,
        missing=int(values.isna().sum()),
        summary=summary,
    )


def summarise(column: pd.Series, copies: Array | None = None) -> Summary:
    """Moments and range of a number, and counts if it is 0 or 1; for a factor, its commonest levels' counts."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        counts = column.value_counts(sort=False) if copies is None else level_counts(column, copies)
        commonest = np.sort(np.argsort(-counts.to_numpy(), kind="stable")[:MOST_COUNTED])
        shown = {str(level): int(count) for level, count in counts.iloc[commonest].items()}
        return Summary(levels=int((counts > 0).sum()), counts=shown)
    values = column.to_numpy(float, na_value=np.nan)
    if not (known := ~np.isnan(values)).any():
        return Summary()
    values = values if known.all() else values[known]
    copies = single(len(values)) if copies is None else copies[known]
    with np.errstate(over="ignore", invalid="ignore"):
        sd = np.sqrt(sample_variance(values, copies)) if total_of(copies) > 1 else None
        mean, low, high = mean_of(values, copies), values.min(), values.max()
        (median,) = quantiles(values, copies, [0.5])
    is_indicator = low >= 0 and high <= 1 and ((values == 0) | (values == 1)).all()
    count = int(total_of(copies))
    tally = {"0": count - round(mean * count), "1": round(mean * count)} if is_indicator else None
    return Summary(mean=mean, sd=sd, min=low, median=median, max=high, counts=tally)
