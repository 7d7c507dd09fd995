"""Gamma functions in the form that likelihoods need: quick on arrays, and free of cancellation at large arguments."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from lrreport.arrays import Array

_LOG_FACTORIALS = special.gammaln(np.arange(1, 4097))
_STIRLING = (  # the series in 1/x² of S, S′ and S″
    (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188),
    (-1 / 12, 1 / 120, -1 / 252, 1 / 240, -1 / 132),
    (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66),
)


def log1p(x: Array) -> Array:
    """log(1 + x) for x ≥ 0, corrected for the rounding of 1 + x. Without AVX-512, NumPy's takes twice as long."""
    total = 1 + x
    lost = total - 1
    lost -= x
    lost /= total
    return np.log(total) - lost


def log_factorial(count: Array) -> Array:
    """log(count!). A fraction, which only a quasi-likelihood allows and never reports, may be rounded down."""
    found = _LOG_FACTORIALS.take(count.astype(np.intp), mode="clip")
    if (large := count >= _LOG_FACTORIALS.size).any():
        found[large] = special.gammaln(count[large] + 1)
    return found


def stirling(x: Array, derivatives: bool = True) -> list[Array]:
    """S(x) = log Γ(x) − (x − ½) log x + x − ½ log 2π and its first two derivatives, for x > 0, to about 1e-12."""
    x = np.asarray(x, order="C")
    places, r = np.flatnonzero(x < 8), 1 / x
    chosen = places if places.size < x.size else slice(None)
    small = x.ravel()[chosen]
    r.ravel()[chosen] = 1 / (small + 8)
    r2 = r * r
    found = [_series(_STIRLING[0], r2, r)]
    if derivatives:
        found += [_series(_STIRLING[1], r2, r2), _series(_STIRLING[2], r2, r * r2)]
    for series, shift in zip(found, _down_by_eight(small) if places.size else (), strict=False):
        series.ravel()[chosen] += shift
    return found


def _series(coefficients: Sequence[float], x: Array, factor: Array) -> Array:
    """`factor` times the polynomial in x, by Horner's rule and in place."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    total *= factor
    return total


def _down_by_eight(x: Array) -> Iterator[Array]:
    """S(x) − S(x + 8) and its derivatives, from Γ(x + 8) = Γ(x) ∏(x + j). The factors pair off as x(x + 7) + c."""
    pairs = 1 / np.add.outer([0, 6, 10, 12], x * (x + 7))
    low, high = 1 / x, 1 / (x + 8)
    log_low, log_high = np.log(low), np.log(high)
    yield (x - 0.5) * log_low - (x + 7.5) * log_high - 8 + np.log(pairs.prod(axis=0))
    total, width = pairs.sum(axis=0), 2 * x + 7
    yield log_low - log_high + (low - high) / 2 - width * total
    yield (high - low) * (1 + (high + low) / 2) + width**2 * (pairs * pairs).sum(axis=0) - 2 * total
