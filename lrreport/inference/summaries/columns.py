"""The distribution of one column in one group, with each unit counted once."""

import numpy as np
import pandas as pd

from lrreport import limits
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.copies import level_counts, mean_of, order_statistics, sample_variance, single
from lrreport.data.levels import used_levels
from lrreport.errors import counted, wrong
from lrreport.results.summaries import Described


def check_column(rows: AnalysisSet, name: str) -> None:
    column = rows.frame[name]
    if rows.dataset.columns[name].type == "id" or name == rows.unit:
        raise wrong(f"{name} identifies units, and a summary names none.", "Remove it: every summary counts the units.")
    if name in rows.dataset.censored:
        cause = f"{name} is a follow-up time, and its mean and median would take each censored time for an event."
        raise wrong(cause, "Describe it with `time_to_event: Surv(time, event)`.")
    if isinstance(column.dtype, pd.CategoricalDtype) and (count := column.nunique()) > limits.GROUPS:
        raise wrong(
            f"{name} has {counted(count, 'level')}, and a summary lists at most {limits.GROUPS}.",
            "Group its levels in `derive`, or declare it a number.",
        )


def described(rows: AnalysisSet, name: str, whole: AnalysisSet, *, by_unit: bool) -> Described:
    """`whole` holds all the groups, so that each lists the same levels."""
    column, copies = rows.frame[name], rows.copies
    if by_unit and rows.units_repeat:
        column, copies = column.groupby(rows.units).first(), single(rows.unit_count)
    known, declared = column.notna().to_numpy(), rows.dataset.columns[name]
    sizes = {"n": int(copies @ known), "missing": int(copies @ ~known)}
    if isinstance(column.dtype, pd.CategoricalDtype):
        counts, used = level_counts(column, copies), used_levels(whole.frame[name]).cat.categories
        return Described(**sizes, counts={str(level): int(counts[level]) for level in used})
    values, copies = column.to_numpy(float, na_value=np.nan)[known], copies[known]
    if declared.type == "binary":
        levels = enumerate(declared.levels or ("0", "1"))
        return Described(**sizes, counts={level: int(copies @ (values == code)) for code, level in levels})
    if not len(values):
        return Described(**sizes)
    ranks = sizes["n"] * np.array([0.25, 0.5, 0.75])
    lower, median, upper = order_statistics(values, copies, np.array([np.ceil(ranks) - 1, np.floor(ranks)])).mean(
        axis=0
    )
    return Described(
        **sizes,
        mean=mean_of(values, copies),
        sd=np.sqrt(sample_variance(values, copies)) if sizes["n"] > 1 else None,
        median=median,
        lower_quartile=lower,
        upper_quartile=upper,
        min=values.min(),
        max=values.max(),
    )
