"""Functions of a covariate that learn from the analysis set: `scale`, `poly`, `ns` and `bs`, as R defines them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lrreport.arrays import Array
from lrreport.data.copies import mean_of, quantiles, sample_variance
from lrreport.errors import wrong
from lrreport.plan.syntax import Call, constant

Basis = Callable[[Array], Array]
"""Takes a covariate, (rows,), to its columns, (columns, rows)."""


def learn(call: Call, x: Array, copies: Array) -> Basis:
    """Fix the centring, knots or recurrence of `call` on the values `x`, each of which occurs `copies` times."""
    if x.min() == x.max():
        raise wrong(f"{call} needs a covariate that varies, and this one is always {x[0]:g}.", "Leave the term out.")
    sizes = [int(constant(node) or 0) for node in (*call.arguments[1:], *(node for _, node in call.keywords))]
    if call.function == "poly" and sizes[0] >= (distinct := len(np.unique(x))):
        raise wrong(f"{call} needs more than {sizes[0]} distinct values, and has {distinct}.", "Lower the degree.")
    return LEARNERS[call.function](x, copies, *sizes)


def _learn_scale(x: Array, copies: Array) -> Basis:
    return partial(_scaled, mean_of(x, copies), np.sqrt(sample_variance(x, copies)))


def _scaled(mean: float, sd: float, x: Array) -> Array:
    return (x[None] - mean) / sd


def _learn_poly(x: Array, copies: Array, degree: int) -> Basis:
    """Orthonormal polynomials by the three-term recurrence p[k+1] ∝ (x − a[k]) p[k] − b[k] p[k−1]."""
    steps, norm = [], 0.0
    before, current = np.zeros_like(x), np.full_like(x, first := float(copies.sum()) ** -0.5)
    for _ in range(degree):
        centre = float((copies * x) @ current**2)
        following = (x - centre) * current - norm * before
        steps.append((centre, norm := float(np.sqrt(copies @ following**2))))
        before, current = current, following / norm
    return partial(_polynomials, first, steps)


def _polynomials(first: float, steps: list[tuple[float, float]], x: Array) -> Array:
    columns, last_norm = [np.zeros_like(x), np.full_like(x, first)], 0.0
    for centre, norm in steps:
        columns.append(((x - centre) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return np.array(columns[2:])


def _cubic_splines(x: Array, copies: Array, inner_knots: int) -> Any:
    """The cubic B-splines but the first, with inner knots at quantiles. One that falls on an end is left out."""
    from scipy.interpolate import BSpline

    low, high = x.min(), x.max()
    knots = quantiles(x, copies, np.arange(1, inner_knots + 1) / (inner_knots + 1))
    inner = [knot for knot in knots if low < knot < high]
    return BSpline(np.r_[[low] * 4, inner, [high] * 4], np.eye(len(inner) + 4)[:, 1:], 3)


def _learn_bs(x: Array, copies: Array, df: int) -> Basis:
    return partial(_spline, _cubic_splines(x, copies, df - 3))


def _spline(splines: Any, x: Array) -> Array:
    return splines(x).T


def _learn_ns(x: Array, copies: Array, df: int) -> Basis:
    splines, ends = _cubic_splines(x, copies, df - 1), np.array([x.min(), x.max()])
    straight_at_ends = np.linalg.qr(splines(ends, 2).T, mode="complete").Q[:, 2:]
    return partial(_natural_spline, splines, ends, straight_at_ends)


def _natural_spline(splines: Any, ends: Array, mix: Array, x: Array) -> Array:
    inside = np.clip(x, *ends)
    values = splines(inside)
    if (inside != x).any():
        values += splines(inside, 1) * (x - inside)[:, None]
    return mix.T @ values.T


LEARNERS: dict[str, Callable[..., Basis]] = {
    "scale": _learn_scale,
    "poly": _learn_poly,
    "ns": _learn_ns,
    "bs": _learn_bs,
}
