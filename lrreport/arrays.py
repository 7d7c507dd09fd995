"""Array types, and the few array routines that several layers need."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CACHE_CELLS = 32_768
"""Long arrays are worked through in pieces of about this many numbers, which stay in the processor's cache."""

_TIE_DECIMALS = 9  # far above rounding error, and far below any difference between data

# Once glibc has seen a block this large freed, it keeps smaller ones for reuse. Otherwise every temporary array is
# fetched afresh from the system, which takes longer than the arithmetic on it.
np.empty(4_000_000)


def pieces(count: int, width: int = 1, cells: int = CACHE_CELLS) -> Iterator[slice]:
    """Split `count` items, each of `width` numbers, into runs of about `cells` numbers."""
    step = max(1, cells // max(1, width))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def piece_sizes(count: int, width: int = 1, cells: int = CACHE_CELLS) -> list[int]:
    return [piece.stop - piece.start for piece in pieces(count, width, cells)]


def spans(sizes: Iterable[int]) -> list[slice]:
    """Consecutive slices of these sizes."""
    return [slice(*edges) for edges in pairwise(accumulate(sizes, initial=0))]


def evenly_spaced(count: int, most: int) -> Array:
    """At most `most` of the positions from 0 to `count` − 1, with both ends among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def every_nth(values: Array, most: int) -> Array:
    """With the least n that leaves at most `most`."""
    return values[:: ceil(len(values) / most)]


def snapped(values: Array) -> Array:
    """Rounded to single precision, so that values which differ by rounding error alone are equal on every processor.

    NumPy's samplers change algorithm at round values, such as a probability of 0.5 or a mean of 10, which fits often
    give exactly. The last bit would then decide every later draw.
    """
    return np.asarray(values, dtype=np.float32).astype(float)


def tied(values: Array) -> Array:
    """Values to rank or sort: scaled to at most one, and equal where they differ by rounding error alone."""
    return np.round(values / (np.abs(values[np.isfinite(values)]).max(initial=0) or 1), _TIE_DECIMALS)


def are_singletons(groups: Array) -> bool:
    """Whether each row is a group of its own, with its own number."""
    return np.array_equal(groups, np.arange(len(groups)))


def sum_by(groups: Array, values: Array, count: int | None = None) -> Array:
    """Add up the rows of `values`, which is (rows, ...), within groups numbered from 0.

    Where each row is its own group, the result is `values` itself.
    """
    count = int(groups.max()) + 1 if count is None else count
    if count == len(groups) and are_singletons(groups):
        return np.asarray(values, dtype=float)
    table = values.reshape(len(values), prod(values.shape[1:]))
    if table.size > CACHE_CELLS and table.shape[1] > 1 and table.flags.c_contiguous:
        from scipy.sparse import coo_array

        sums = coo_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups))) @ table
    else:
        sums = np.array([np.bincount(groups, column, count) for column in table.T]).T
    return sums.reshape(count, *values.shape[1:])


def first_rows(groups: Array) -> Array:
    """The first row of each group, in the order of the groups."""
    return np.unique(groups, return_index=True)[1]


def ranks_within(groups: Array) -> Array:
    """Each row's position, from 0, among those of its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def upper_triangle(matrix: Array) -> Array:
    """R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def null_space(matrix: Array, tolerance: float = 1e-9) -> Array:
    """Orthonormal columns v with `matrix @ v = 0`, singular values being judged against the largest."""
    if matrix.shape[0] > matrix.shape[1]:
        matrix = upper_triangle(matrix)
    _, values, right = np.linalg.svd(matrix)
    return right[np.count_nonzero(values > tolerance * values.max(initial=0)) :].T


def distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """The first row of each kind, and every row's kind. Rows that agree to about 11 digits are of one kind."""
    # Two rows differ, but for a chance that can be neglected, only if their random projections do.
    sizes = np.abs(matrix).max(axis=0, initial=0)
    mark = matrix @ (np.random.default_rng(0).uniform(1, 2, matrix.shape[1]) / np.where(sizes > 0, sizes, 1))
    order = np.argsort(mark, kind="stable")
    is_new = np.diff(mark[order], prepend=-np.inf) > 1e-11
    kinds = np.empty(len(mark), dtype=np.intp)
    kinds[order] = np.cumsum(is_new) - 1
    return order[is_new], kinds


def determines(groups: Array, values: Array) -> bool:
    """Whether all the rows of each group, numbered from 0, have one value."""
    own = np.empty(groups.max() + 1, dtype=values.dtype)
    own[groups] = values
    return bool((own[groups] == values).all())
