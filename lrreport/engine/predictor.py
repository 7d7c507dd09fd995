"""Linear predictors, and the weighted cross-products of their columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrreport.arrays import CACHE_CELLS, Array, pieces
from lrreport.factored import Factored, Lines, dense

_MOST_PRODUCTS = 1_000_000
_WIDE = 12  # columns, from which a symmetric product is the quicker


@dataclass(frozen=True, eq=False)
class Predictor:
    """η = θ · basis + offset. On the rows that were fitted the basis is orthogonal, with mean squares of one.

    Working in such a basis makes every fit indifferent to the units, origins and correlations of the covariates.
    """

    name: str  # "mean", "dispersion", "zero", ...
    lines: Lines  # the basis, (parameters, rows); a predictor with no parameters is its offset alone
    offset: Array  # (rows,), or (1,) where it is the same in every row

    @classmethod
    def intercept(cls, name: str, rows: int, offset: Array | float = 0.0) -> "Predictor":
        return cls(name, np.ones((1, rows)), np.atleast_1d(offset))

    @classmethod
    def known(cls, name: str, rows: int, offset: Array | float) -> "Predictor":
        return cls(name, np.ones((0, rows)), np.atleast_1d(offset))

    @property
    def basis(self) -> Array:
        return dense(self.lines)

    @property
    def size(self) -> int:
        return len(self.lines)

    @property
    def rows(self) -> int:
        return self.lines.shape[1]

    @cached_property
    def is_constant(self) -> bool:
        return self.size == 0 or (self.size == 1 and bool((self.basis == self.basis[0, 0]).all()))

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.offset.any())

    def at(self, theta: Array) -> Array:
        """(members, rows), or (members, 1) where every row has the same value."""
        if isinstance(self.lines, Factored):
            eta = self.lines.at(theta)
        else:
            eta = theta @ (self.basis[:, :1] if self.is_constant else self.basis)
        return eta + self.offset if self._has_offset else eta

    def nearest(self, eta: Array) -> Array:
        """The parameters that come closest to `eta`, by least squares."""
        return self.total(eta - self.offset) / self.rows

    def total(self, values: Array) -> Array:
        """Σ values · basis over the rows."""
        values = np.broadcast_to(values, (len(values), self.rows))
        return self.lines.total(values) if isinstance(self.lines, Factored) else values @ self.basis.T

    def take(self, rows: Array) -> "Predictor":
        return Predictor(self.name, self.basis[:, rows], self.offset[rows] if self.offset.size > 1 else self.offset)


class CrossProduct:
    """Σ w · left · rightᵀ over the rows, for a batch of weights w.

    Where they fit in memory, the rows' outer products are kept, and a whole batch takes one matrix product.
    """

    def __init__(self, left: Lines, right: Lines) -> None:
        self._lines = left, right

    def __reduce__(self) -> tuple[type, tuple[Lines, Lines]]:
        return CrossProduct, self._lines

    @property
    def left(self) -> Array:
        return dense(self._lines[0])

    @property
    def right(self) -> Array:
        return dense(self._lines[1])

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """The distinct products of a left and a right column, and which of them each cell of the result takes."""
        first, second = np.indices((len(self.left), len(self.right)))
        if self.left is self.right:
            first, second = np.minimum(first, second), np.maximum(first, second)
        pairs, cells = np.unique(first * len(self.right) + second, return_inverse=True)
        return self.left[pairs // len(self.right)] * self.right[pairs % len(self.right)], cells

    @cached_property
    def _unweighted(self) -> Array:
        return self.left @ self.right.T

    def __call__(self, weights: Array) -> Array:
        if isinstance(left := self._lines[0], Factored):
            weights = np.broadcast_to(weights, (len(weights), left.shape[1]))
            if isinstance(right := self._lines[1], Factored):
                return np.array([left.crossed(right, line) for line in weights])
            return np.array([left.total(right * line).T for line in weights])
        if weights.shape[1] == 1:
            return weights[:, :, None] * self._unweighted
        if len(weights) > 1 and self.left.size * len(self.right) <= 2 * _MOST_PRODUCTS:
            products, cells = self._products
            return (weights @ products.T)[:, cells]
        result = np.zeros((len(weights), len(self.left), len(self.right)))
        by_roots = self.left is self.right and len(self.left) >= _WIDE and weights.min() >= 0
        for rows in pieces(weights.shape[1], min(len(self.left), 14), cells=2 * CACHE_CELLS):
            first, second = self.left[:, rows], self.right[:, rows].T
            for total, weight in zip(result, weights[:, rows], strict=True):
                weighted = first * (np.sqrt(weight) if by_roots else weight)
                total += weighted @ (weighted.T if by_roots else second)
        return result
