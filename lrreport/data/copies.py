"""A table whose rows each stand for several identical ones, and the statistics of those copies.

The counts travel in the frame, so that whatever selects or changes its rows keeps them.
"""

from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from lrreport.arrays import Array

COPIES = "(copies)"


def copies_in(frame: pd.DataFrame) -> Array:
    """How many identical rows each row stands for."""
    return frame[COPIES].to_numpy() if COPIES in frame else single(len(frame))


def single(rows: int) -> Array:
    """One copy of each row, as a view of one number, which takes no memory and is recognised without being read."""
    return np.broadcast_to(1.0, rows)


def _are_single(copies: Array) -> bool:
    return bool(((copies if copies.strides[0] else copies[:1]) == 1).all())


def total_of(copies: Array) -> float:
    return len(copies) if _are_single(copies) else copies.sum()


def row_of(copies: Array, places: Array) -> Array:
    """The row that would stand at each of `places`, from 0, if the rows were repeated."""
    return places.astype(np.intp) if _are_single(copies) else np.searchsorted(np.cumsum(copies), places, side="right")


def order_statistics(values: Array, copies: Array, ranks: Array) -> Array:
    """Of the repeated values, with `ranks` from 0."""
    if _are_single(copies) and ranks.size:
        first, last = int(ranks.min()), int(ranks.max())
        values = np.partition(values, first)[first:]
        values.partition(last - first)
        return np.sort(values[: last - first + 1])[ranks.astype(np.intp) - first]
    order = np.argsort(values)
    return values[order[row_of(copies[order], ranks)]]


def quantiles(
    values: Array, copies: Array, shares: Array | list[float], method: Literal["linear", "higher", "nearest"] = "linear"
) -> Array:
    """NumPy's quantiles of the repeated values."""
    ranks = (total_of(copies) - 1) * np.asarray(shares)
    if method != "linear":
        return order_statistics(values, copies, np.ceil(ranks) if method == "higher" else np.rint(ranks))
    below, above = order_statistics(values, copies, np.array([np.floor(ranks), np.ceil(ranks)]))
    return below + (above - below) * (ranks % 1)


def level_counts(factor: pd.Series, copies: Array) -> pd.Series:
    """The copies at each level, in the order of the levels."""
    codes, levels = factor.cat.codes.to_numpy(np.intp), factor.cat.categories
    return pd.Series(
        np.bincount(codes + 1, None if _are_single(copies) else copies, len(levels) + 1)[1:], levels, float
    )


def mean_of(values: Array, copies: Array) -> float:
    return float(values.mean() if _are_single(copies) else np.average(values, weights=copies))


def central_moment(values: Array, copies: Array, power: int) -> float:
    return mean_of(reduce(np.multiply, [values - mean_of(values, copies)] * power), copies)


def sample_variance(values: Array, copies: Array) -> float:
    """Σ n (x − x̄)² / (Σ n − 1), which is NaN for a single value."""
    count = total_of(copies)
    return central_moment(values, copies, 2) * count / (count - 1) if count > 1 else np.nan
