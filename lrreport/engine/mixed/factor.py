"""A grouping factor with its random effects, and quick sums over groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, first_rows, pieces

_FEW_GROUPS = 6  # up to which a dense product, zeros and all, is the quicker


class Sums:
    """Takes values (..., rows) to their sums by group, (..., groups)."""

    def __init__(self, groups: Array, count: int) -> None:
        self.count, self.rows = count, len(groups)
        self.run = self.rows // count  # the rows of each group, where they are as many and stand together
        if np.array_equal(groups, np.arange(count).repeat(self.run)):
            self.matrix = None
        elif count <= _FEW_GROUPS:
            self.matrix = 1.0 * (groups[:, None] == np.arange(count))
        else:
            from scipy.sparse import csr_array

            self.matrix = csr_array((np.ones(self.rows), (groups, np.arange(self.rows))), (count, self.rows))

    def __call__(self, values: Array) -> Array:
        flat = (values if values.shape[-1] == self.rows else values.repeat(self.rows, axis=-1)).reshape(-1, self.rows)
        if self.matrix is None:
            sums = flat.reshape(-1, self.run) @ np.ones(self.run)
        elif isinstance(self.matrix, np.ndarray):
            sums = flat @ self.matrix
        else:
            sums = np.ascontiguousarray((self.matrix @ flat.T).T)
        return sums.reshape(*values.shape[:-1], self.count)


class ColumnSums:
    """Takes values (..., rows) to the sums by group of their products with `columns`, (columns, ..., groups).

    Groups of about one size are padded to it, and then each is one matrix product.
    """

    def __init__(self, groups: Array, columns: Array) -> None:
        sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
        firsts, kinds = np.cumsum(sizes) - sizes, np.ceil(np.log2(sizes))
        self.shape, self.rows, self._parts = (len(columns), len(sizes)), len(groups), []
        for alike in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds)):
            steps = np.arange(sizes[alike].max())
            for chosen in (alike[piece] for piece in pieces(len(alike), len(steps))):
                inside = steps < sizes[chosen, None]
                rows = order[firsts[chosen, None] + steps * inside]
                together = slice(chosen[0], chosen[-1] + 1) if chosen[-1] - chosen[0] < len(chosen) else chosen
                self._parts.append((together, rows, (columns[:, rows] * inside).transpose(1, 2, 0).copy()))

    def __call__(self, values: Array) -> Array:
        flat = np.broadcast_to(values, (*values.shape[:-1], self.rows)).reshape(-1, self.rows)
        sums = np.empty((self.shape[0], len(flat), self.shape[1]))
        for chosen, rows, columns in self._parts:
            sums[..., chosen] = (flat.take(rows, axis=1).swapaxes(0, 1) @ columns).T
        return sums.reshape(self.shape[0], *values.shape[:-1], self.shape[1])


@dataclass(frozen=True, eq=False)
class Factor:
    """Each level has effects Λu, with u standard normal, that add `basis` · Λu to the linear predictors.

    Λ is lower triangular, with one block for each independent term. Its entries are unconstrained, so a variance of
    zero is an ordinary point at which the likelihood is smooth.
    """

    name: str
    groups: Array  # each row's level, numbered from 0
    basis: Array  # (effects, rows)
    widths: tuple[int, ...]  # the effects of each term
    predictors: tuple[str, ...]  # the one that each effect enters

    @cached_property
    def levels(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def width(self) -> int:
        return len(self.basis)

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The line and column of each parameter in Λ."""
        term = np.repeat(np.arange(len(self.widths)), self.widths)
        lines, columns = np.nonzero(np.tril(term[:, None] == term))
        return lines, columns

    @property
    def size(self) -> int:
        return len(self.entries[0])

    @cached_property
    def diagonal(self) -> Array:
        return np.flatnonzero(np.equal(*self.entries))

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.groups, self.levels)

    @cached_property
    def first_rows(self) -> Array:
        return first_rows(self.groups)

    def columns(self) -> Array:
        """Z, (effects × levels, rows), as a dense matrix."""
        return (self.basis[:, None] * (self.groups == np.arange(self.levels)[:, None])).reshape(-1, len(self.groups))

    def root(self, own: Array) -> Array:
        """Λ, (members, effects, effects)."""
        root = np.zeros((len(own), self.width, self.width))
        root[:, *self.entries] = own
        return root

    def loadings(self, own: Array) -> Array:
        """Λᵀ · basis, (effects, members, rows): how u enters each row."""
        return self.root(own).transpose(2, 0, 1) @ self.basis

    def by_row(self, by_level: Array) -> Array:
        return by_level.take(self.groups, axis=-1)

    def by_level(self, by_row: Array) -> Array:
        """Of values that are the same throughout each level."""
        by_level = np.empty(self.levels, dtype=by_row.dtype)
        by_level[self.groups] = by_row
        return by_level

    def slopes(self, loadings: Array, values: Array) -> Array:
        """(parameters, members, rows): the slopes of the rows' covariance matrix, each multiplied into `values`."""
        lines, columns = self.entries
        plain, loaded = (self.by_row(self.sums(part * values)) for part in (self.basis[:, None], loadings))
        return self.basis[lines, None] * loaded[columns] + loadings[columns] * plain[lines]

    def bend(self, own: Array, gradient: Array) -> Array:
        """(members, parameters, parameters): the part of a function's Hessian that comes from the curve of Σ = ΛΛᵀ.

        With G twice the function's gradient in Σ, its `gradient` in Λ is GΛ, from which G follows by substitution.
        """
        root, slope = self.root(own), self.root(gradient)
        lines, columns = self.entries
        for line, column in sorted(zip(lines, columns, strict=True), key=lambda entry: entry[::-1], reverse=True):
            known = np.einsum("mk,mk->m", slope[:, line, column + 1 :], root[:, column + 1 :, column])
            pivot = np.where(root[:, column, column] == 0, np.inf, root[:, column, column])
            slope[:, line, column] = slope[:, column, line] = (slope[:, line, column] - known) / pivot
        return slope[:, lines[:, None], lines] * (columns[:, None] == columns)


def connected(groupings: Sequence[Array]) -> Array:
    """The finest partition of the rows that splits no group of any grouping."""
    if len(groupings) == 1:
        return groupings[0]
    from scipy.sparse import coo_array, csgraph

    edges = np.cumsum([0, *(groups.max() + 1 for groups in groupings)])
    others = np.concatenate([groups + edge for groups, edge in zip(groupings[1:], edges[1:], strict=False)])
    links = (np.ones(len(others)), (np.tile(groupings[0], len(groupings) - 1), others))
    return csgraph.connected_components(coo_array(links, (edges[-1], edges[-1])), directed=False)[1][groupings[0]]
