"""Functions of a covariate that learn from the analysis set: `scale`, `poly`, `ns` and `bs`, as R defines them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lrreport.arrays import Array
from lrreport.errors import suggestion, wrong
from lrreport.plan.syntax import Call, Node, Number, Unary, Values

Basis = Callable[[Array], Array]
"""Takes a covariate, (rows,), to its columns, (columns, rows)."""

_MOST_COLUMNS = 100


def learn(call: Call, x: Array) -> Basis:
    """Fix the centring, knots or recurrence of `call` on the values `x`."""
    learner, names = LEARNERS[call.function]
    if len(call.arguments) > 1 + bool(names):
        raise wrong(f"{call} has too many arguments.", "Name the options, as in ns(x, df=4).")
    options = dict(zip(names, call.arguments[1:], strict=False)) | dict(call.keywords)
    if unknown := [name for name in options if name not in names]:
        raise wrong(f"{call.function}() has no option {unknown[0]!r}.", suggestion(unknown[0], names))
    if x.min() == x.max():
        raise wrong(f"{call} needs a covariate that varies, and this one is always {x[0]:g}.", "Leave the term out.")
    return learner(call, x, **{name: _constant(call, node) for name, node in options.items()})


def _constant(call: Call, node: Node) -> Any:
    match node:
        case Number(value):
            return value
        case Unary("-", Number(value)):
            return -value
        case Values(items):
            return [_constant(call, item) for item in items]
    raise wrong(f"In {call}, {node} is not a plain number.", "Write the number itself, as in ns(x, df=4).")


def _whole(call: Call, name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | float) or value != int(value) or not least <= value <= _MOST_COLUMNS:
        raise wrong(f"{call} needs {name} to be a whole number from {least} to {_MOST_COLUMNS}.", "Correct the call.")
    return int(value)


def _learn_scale(call: Call, x: Array) -> Basis:
    return partial(_scaled, x.mean(), x.std(ddof=1))


def _scaled(mean: float, sd: float, x: Array) -> Array:
    return (x[None] - mean) / sd


def _learn_poly(call: Call, x: Array, degree: float = 1, raw: float = 0) -> Basis:
    """Orthonormal polynomials by the three-term recurrence p[k+1] ∝ (x − a[k]) p[k] − b[k] p[k−1]."""
    degree = _whole(call, "its degree", degree, 1)
    if raw:
        return partial(_powers, degree)
    if degree >= (distinct := len(np.unique(x))):
        raise wrong(f"{call} needs more than {degree} distinct values, and has {distinct}.", "Lower the degree.")
    steps, norm = [], 0.0
    before, current = np.zeros_like(x), np.full_like(x, first := len(x) ** -0.5)
    for _ in range(degree):
        centre = float(x @ current**2)
        following = (x - centre) * current - norm * before
        steps.append((centre, norm := float(np.linalg.norm(following))))
        before, current = current, following / norm
    return partial(_polynomials, first, steps)


def _powers(degree: int, x: Array) -> Array:
    return x ** np.arange(1, degree + 1)[:, None]


def _polynomials(first: float, steps: list[tuple[float, float]], x: Array) -> Array:
    columns, last_norm = [np.zeros_like(x), np.full_like(x, first)], 0.0
    for centre, norm in steps:
        columns.append(((x - centre) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return np.array(columns[2:])


def _b_splines(call: Call, x: Array, degree: int, df: Any, least: int, knots: Any) -> Any:
    """The B-splines but the first, with inner knots as given or at quantiles."""
    from scipy.interpolate import BSpline

    if knots is None:
        count = _whole(call, "df", least if df is None else df, least) - least
        knots = np.quantile(x, np.arange(1, count + 1) / (count + 1))
    inner = sorted(knot for knot in np.atleast_1d(knots) if x.min() < knot < x.max())
    padded = np.r_[[x.min()] * (degree + 1), inner, [x.max()] * (degree + 1)]
    return BSpline(padded, np.eye(len(inner) + degree + 1)[:, 1:], degree)


def _learn_bs(call: Call, x: Array, df: Any = None, degree: float = 3, knots: Any = None) -> Basis:
    degree = _whole(call, "degree", degree, 1)
    return partial(_spline, _b_splines(call, x, degree, df, degree, knots))


def _spline(splines: Any, x: Array) -> Array:
    return splines(x).T


def _learn_ns(call: Call, x: Array, df: Any = None, knots: Any = None) -> Basis:
    splines, ends = _b_splines(call, x, 3, df, 1, knots), np.array([x.min(), x.max()])
    straight_at_ends = np.linalg.qr(splines(ends, 2).T, mode="complete").Q[:, 2:]
    return partial(_natural_spline, splines, ends, straight_at_ends)


def _natural_spline(splines: Any, ends: Array, mix: Array, x: Array) -> Array:
    inside = np.clip(x, *ends)
    return ((splines(inside) + splines(inside, 1) * (x - inside)[:, None]) @ mix).T


LEARNERS: dict[str, tuple[Callable[..., Basis], tuple[str, ...]]] = {
    "scale": (_learn_scale, ()),
    "poly": (_learn_poly, ("degree", "raw")),
    "ns": (_learn_ns, ("df", "knots")),
    "bs": (_learn_bs, ("df", "degree", "knots")),
}
