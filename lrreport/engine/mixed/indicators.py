"""The sparse matrices of a model's random effects: b = Mu are the effects on the columns Z."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from lrreport.arrays import Array
from lrreport.engine.mixed.factor import Factor


class Indicators:
    """Effects are in the order of the modes: by factor, then by its columns, then by level."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.cells: list[tuple[slice, slice, Array]] = []  # of each entry of Λ: its lines and columns in M; the levels
        self._lines: list[tuple[Array, Array]] = []  # each row's place and value, in one column of one factor
        self.count, self.rows = 0, len(factors[0].groups)
        for factor in factors:
            starts = self.count + factor.levels * np.arange(factor.width)
            spans = [slice(start, start + factor.levels) for start in starts]
            self.cells += [(spans[i], spans[j], factor.groups) for i, j in zip(*factor.entries, strict=True)]
            self._lines += [(start + factor.groups, line) for start, line in zip(starts, factor.basis, strict=True)]
            self.count += factor.width * factor.levels
        self._z = self._sparse(self._lines, self.count)
        self._z_transposed = self._z.T.tocsr()

    def _sparse(self, lines: list[tuple[Array, Array]], width: int) -> csr_array:
        places, values = map(np.concatenate, zip(*lines, strict=True))
        return csr_array((values, (np.tile(np.arange(self.rows), len(lines)), places)), (self.rows, width))

    @cached_property
    def _outer(self) -> csr_array:
        """(rows, effects²): each row's zzᵀ."""
        pairs = product(self._lines, repeat=2)
        return self._sparse([(i * self.count + j, one * other) for (i, one), (j, other) in pairs], self.count**2)

    def by_row(self, effects: Array) -> Array:
        """Zb, (members, rows)."""
        return np.asarray(self._z @ effects.T).T

    def sums(self, values: Array) -> Array:
        """Zᵀv, for values (..., rows)."""
        return np.asarray(self._z_transposed @ values.reshape(-1, self.rows).T).T.reshape(
            *values.shape[:-1], self.count
        )

    def crossed(self, weights: Array) -> Array:
        """Zᵀ diag(weights) Z, (members, effects, effects)."""
        return np.array([self._outer.T @ line for line in weights]).reshape(-1, self.count, self.count)

    def quadratic(self, matrices: Array) -> Array:
        """Each row's zᵀCz, (members, rows)."""
        return np.array([self._outer @ matrix.ravel() for matrix in matrices])

    def mapped(self, entries: Array, values: Array, *, transposed: bool = False) -> Array:
        """M or Mᵀ times the last axis of `values`, (members, ..., effects). `entries` are each member's of every Λ."""
        result = np.zeros(values.shape)
        for (lines, columns, _), entry in zip(self.cells, entries.T, strict=True):
            to, of = (columns, lines) if transposed else (lines, columns)
            result[..., to] += entry.reshape(-1, *[1] * (values.ndim - 1)) * values[..., of]
        return result
