"""Two classical tests of residuals. SciPy has both, but takes longer to load them than a small comparison takes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array

# Royston's polynomials, highest power first: in 1/√n for the two outermost weights, and in log n for log(1 − W).
_OUTERMOST = (
    (-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0),
    (-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0),
)
_MEAN, _LOG_SD = (0.0038915, -0.083751, -0.31082, -1.5861), (0.0030302, -0.082676, -0.4803)


class Result(NamedTuple):
    statistic: float
    p: float


def shapiro_wilk(values: Array) -> Result:
    """W and its p-value by Royston's (1992) approximation, which holds for 12 to 5,000 values."""
    count = len(values)
    scores = special.ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25))
    ends = scores[-2:] / np.linalg.norm(scores) + [np.polyval(each, count**-0.5) for each in _OUTERMOST]
    inner = scores[2:-2] * np.sqrt(1 - 2 * ends @ ends) / np.linalg.norm(scores[2:-2])
    w = np.corrcoef(np.r_[-ends[::-1], inner, ends], np.sort(values))[0, 1] ** 2
    mean, log_sd = (np.polyval(each, np.log(count)) for each in (_MEAN, _LOG_SD))
    return Result(w, special.ndtr((mean - np.log(max(1 - w, 1e-300))) / np.exp(log_sd)))


def spearman(first: Array, second: Array) -> Result:
    """The rank correlation, and its two-sided p-value by t."""
    rho = pd.DataFrame({"first": first, "second": second}).corr("spearman").to_numpy()[0, 1]
    return Result(rho, special.betainc(len(first) / 2 - 1, 0.5, max(1 - rho**2, 0)))
