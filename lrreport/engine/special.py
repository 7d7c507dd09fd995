"""Gamma functions in the form that likelihoods need: quick on arrays, and free of cancellation at large arguments."""

import numpy as np
from scipy import special

from lrreport.arrays import Array

_LOG_FACTORIALS = special.gammaln(np.arange(1, 4097))


def log_factorial(count: Array) -> Array:
    """log(count!). A fraction, which only a quasi-likelihood allows and never reports, may be rounded down."""
    if count.max(initial=0) < _LOG_FACTORIALS.size:
        return _LOG_FACTORIALS[count.astype(np.intp)]
    return special.gammaln(count + 1)


def stirling(x: Array) -> tuple[Array, Array, Array]:
    """S(x) = log Γ(x) − (x − ½) log x + x − ½ log 2π and its first two derivatives, for x > 0, to about 1e-12."""
    x = np.asarray(x, order="C")
    small = x < 8
    r = 1 / (x + 8 * small)
    r2 = r * r
    value = r * (1 / 12 - r2 * (1 / 360 - r2 * (1 / 1260 - r2 * (1 / 1680 - r2 * (1 / 1188)))))
    first = r2 * (-1 / 12 + r2 * (1 / 120 - r2 * (1 / 252 - r2 * (1 / 240 - r2 * (1 / 132)))))
    second = r * r2 * (1 / 6 - r2 * (1 / 30 - r2 * (1 / 42 - r2 * (1 / 30 - r2 * (5 / 66)))))
    if (places := np.flatnonzero(small)).size:
        chosen = places if places.size < x.size else slice(None)
        for series, shift in zip((value, first, second), _down_by_eight(x.ravel()[chosen]), strict=True):
            series.ravel()[chosen] += shift
    return value, first, second


def _down_by_eight(x: Array) -> tuple[Array, Array, Array]:
    """S(x) − S(x + 8) and its derivatives, from Γ(x + 8) = Γ(x) ∏(x + j). The factors pair off as x(x + 7) + c."""
    pairs = 1 / np.add.outer([0, 6, 10, 12], x * (x + 7))
    total, width = pairs.sum(axis=0), 2 * x + 7
    low, high = 1 / x, 1 / (x + 8)
    log_low, log_high = np.log(low), np.log(high)
    return (
        (x - 0.5) * log_low - (x + 7.5) * log_high - 8 + np.log(pairs.prod(axis=0)),
        log_low - log_high + (low - high) / 2 - width * total,
        (high - low) * (1 + (high + low) / 2) + width**2 * (pairs * pairs).sum(axis=0) - 2 * total,
    )
