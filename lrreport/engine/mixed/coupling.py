"""The block B of H = [[A, B], [Bᵀ, C]], which couples the leading factor's effects to the rest, with A⁻¹B beside it."""

from abc import ABC, abstractmethod
from functools import reduce

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.mixed.layout import Layout
from lrreport.engine.mixed.matrices import times_small


class Coupling(ABC):
    """Leading effects are (effects, vectors, members, levels), and the rest (members, clusters, rest, vectors)."""

    @abstractmethod
    def eliminated(self) -> Array:
        """BᵀA⁻¹B."""

    @abstractmethod
    def to_rest(self, leading: Array) -> Array:
        """BᵀA⁻¹ · leading."""

    @abstractmethod
    def to_leading(self, rest: Array) -> Array:
        """A⁻¹B · rest."""

    @abstractmethod
    def through(self, inverse: Array) -> tuple[Array, Array]:
        """From S⁻¹: what the rest adds to the leading levels' blocks of H⁻¹, (effects, effects, members, levels), and
        A⁻¹BS⁻¹ at each row's own effects, (effects, other effects, members, rows)."""


class Dense(Coupling):
    """B is (effects, members, clusters, depth, rest)."""

    def __init__(self, layout: Layout, cross: Array, leading_inverse: Array) -> None:
        self.layout, self.cross = layout, cross
        self.solved = np.einsum("acmbj,cmbjr->ambjr", layout.padded(leading_inverse), cross)

    def eliminated(self) -> Array:
        return reduce(np.add, self.cross.mT @ self.solved)

    def to_rest(self, leading: Array) -> Array:
        return reduce(np.add, self.solved.mT @ np.moveaxis(self.layout.padded(leading), 1, -1))

    def to_leading(self, rest: Array) -> Array:
        return self.layout.unpadded(np.moveaxis(self.solved @ rest, -1, 1))

    def added(self, through: Array) -> Array:
        return self.layout.unpadded(np.vecdot(through[:, None], self.solved))

    def through(self, inverse: Array) -> tuple[Array, Array]:
        through = self.solved @ inverse
        return self.added(through), through.reshape(*through.shape[:2], -1)[..., self.layout.cross_cells].swapaxes(1, 2)


class Sparse(Coupling):
    """B is kept as each row's part of it, (effects, other effects, members, rows)."""

    def __init__(self, layout: Layout, cross: Array, leading_inverse: Array) -> None:
        from scipy.sparse import csr_array

        self.layout, self.leading, self.cross = layout, layout.factors[0], cross
        self.solved = times_small(self.leading.by_row(leading_inverse), cross)
        (starts, second, cells), members, size = layout.pairs, cross.shape[2], layout.count * layout.rest**2
        if members > 1:
            member = np.arange(members)[:, None]
            starts, cells = np.append(0, starts[1:] + len(cells) * member), (cells + size * member).ravel()
        # For each leading effect, a line for each row's entry of B, with A⁻¹B of that row's level in its line of S.
        self._pairs = [
            csr_array((each.take(second, axis=1).ravel(), cells, starts), (len(starts) - 1, members * size))
            for each in _by_member(self.solved)
        ]

    def eliminated(self) -> Array:
        parts = (pairs.T @ each.ravel() for pairs, each in zip(self._pairs, _by_member(self.cross), strict=True))
        return reduce(np.add, parts).reshape(-1, self.layout.count, self.layout.rest, self.layout.rest)

    def to_rest(self, leading: Array) -> Array:
        by_row = np.einsum("acmi,avmi->cvmi", self.solved, self.leading.by_row(leading))
        edges = np.cumsum([factor.width for factor in self.layout.factors[1:-1]], dtype=int)
        parts = zip(self.layout.factors[1:], np.split(by_row, edges), strict=True)
        return self.layout.packed([factor.sums(part) for factor, part in parts])

    def to_leading(self, rest: Array) -> Array:
        by_row = np.moveaxis(rest.reshape(len(rest), rest.shape[1] * rest.shape[2], rest.shape[3]), 2, 0).take(
            self.layout.row_slots, axis=-1
        )
        return self.leading.sums(np.einsum("acmi,vmci->avmi", self.solved, by_row))

    def through(self, inverse: Array) -> tuple[Array, Array]:
        through = np.array([pairs @ inverse.ravel() for pairs in self._pairs])
        through = through.reshape(len(through), len(inverse), *self.layout.row_slots.shape).swapaxes(1, 2)
        return self.leading.sums(np.einsum("acmi,bcmi->abmi", through, self.solved)), through


def _by_member(by_row: Array) -> Array:
    """From (effects, other effects, members, rows) to (effects, members, other effects × rows)."""
    return by_row.swapaxes(1, 2).reshape(len(by_row), by_row.shape[2], -1)
