"""Numbers that differ only by the rounding error of binary arithmetic are equal: 0.1 + 0.2 is 0.3."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Far above the error of a few operations, even where a subtraction cancels five digits, and far below the precision
# of any measurement. The absolute cap keeps long whole numbers, such as codes, apart.
_RELATIVE = 1e-10
_ABSOLUTE = 1e-6
_CANCELLED = 4 * np.finfo(float).eps  # of its terms: a smaller sum has no correct digit


def is_close(first: ArrayLike, second: ArrayLike) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.abs(np.subtract(first, second)) <= np.minimum(_RELATIVE * np.abs(second), _ABSOLUTE)


def snapped_to(values: ArrayLike, targets: ArrayLike) -> Floats:
    """The values, with each that is close to its target replaced by it."""
    return np.where(is_close(values, targets), targets, values)


def add(first: Floats, second: Floats) -> Floats:
    total = first + second
    return np.where(np.abs(total) < _CANCELLED * np.abs(first), 0.0, total)


def floor(values: Floats) -> Floats:
    return np.floor(snapped_to(values, np.rint(values)))


def round_half_away(values: Floats, digits: Floats | float = 0.0) -> Floats:
    """Halves go away from zero, as in SAS and spreadsheets: 2.5 gives 3, and 1.005 to two digits gives 1.01."""
    up, down = 10.0 ** np.maximum(digits, 0), 10.0 ** np.maximum(-digits, 0)  # whole powers of ten are exact
    return np.sign(values) * floor(np.abs(values) * up / down + 0.5) * down / up + 0.0


def with_ties(*times: Floats) -> tuple[Floats, ...]:
    """The arrays, with each run of close values replaced by its smallest, as R's `survival::aeqSurv` does."""
    distinct = np.unique(np.concatenate([each[np.isfinite(each)] for each in times]))
    if not (tied := is_close(distinct[1:], distinct[:-1])).any():
        return times
    kept = np.r_[-np.inf, distinct[np.r_[True, ~tied]], np.inf]
    return tuple(kept[np.searchsorted(kept, each, side="right") - 1] for each in times)
