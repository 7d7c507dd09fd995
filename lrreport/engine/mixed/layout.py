"""Where each random effect stands: in its factor's array, in one flat vector, and in its cluster's dense matrices."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, ranks_within, spans
from lrreport.engine.mixed.factor import Factor, Sums, connected

Effects = list[Array]
"""One array for each factor, (effects, vectors, members, levels)."""

_PAIR_COST = 12  # nominal nanoseconds for one pair of rows, where the factors' coupling is kept sparse


class Layout:
    """The first of `factors` is the leading one. The effects of the others are "the rest"."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors = factors
        self._place(connected([factor.groups for factor in factors]))
        # Clusters are padded to one size, which can cost more than to treat them as one.
        lead, *others = (factor.width * factor.levels for factor in factors)
        if self._dense_cells > sum(others) * (lead + sum(others)):
            self._place(np.zeros_like(self.clusters))
        self.size = lead + sum(others)
        self._spans = spans([lead, *others])

    def _place(self, clusters: Array) -> None:
        self.clusters, self.count = clusters, int(clusters.max()) + 1
        owners = [factor.by_level(clusters) for factor in self.factors]
        self.by_cluster = Sums(owners[0], self.count)
        ranks = [ranks_within(owner) for owner in owners]
        self.depth = int(ranks[0].max()) + 1  # the leading factor's levels in a cluster
        self.places = owners[0] * self.depth + ranks[0]
        filled, slots = np.zeros(self.count, dtype=int), []
        for factor, owner, rank in zip(self.factors[1:], owners[1:], ranks[1:], strict=True):
            slots.append(filled[owner] + rank * factor.width + np.arange(factor.width)[:, None])
            filled += np.bincount(owner) * factor.width
        self.rest = int(filled.max())  # the other factors' effects in a cluster
        self.slots = [owner * self.rest + slot for owner, slot in zip(owners[1:], slots, strict=True)]
        self._dense_cells = self.count * self.rest * (self.depth * self.factors[0].width + self.rest)

    @cached_property
    def _pair_cells(self) -> int:
        others = sum(factor.width for factor in self.factors[1:])
        return int((np.bincount(self.factors[0].groups) ** 2).sum()) * others**2

    @cached_property
    def is_sparse(self) -> bool:
        """Whether each leading level meets so few of the rest that its pairs of rows are cheaper than dense algebra."""
        cross = self._dense_cells - self.count * self.rest**2
        return self._pair_cells < cross and _PAIR_COST * self._pair_cells < cross * (3 + self.rest / 15)

    @property
    def cells(self) -> int:
        """Of the largest arrays that one member needs."""
        return self.count * self.rest**2 + self._pair_cells if self.is_sparse else self._dense_cells

    @property
    def cost(self) -> float:
        """The nominal nanoseconds that the dense matrices add to one `System`."""
        return self._dense_cells * (30 + self.rest / 8) + 1e3 * self.count * bool(self.rest)

    @cached_property
    def row_slots(self) -> Array:
        """(other effects, rows): each row's places among the rest."""
        return np.concatenate([f.by_row(slot) for f, slot in zip(self.factors[1:], self.slots, strict=True)])

    @cached_property
    def cross_cells(self) -> Array:
        """Each row's cells among the leading levels by the rest."""
        return self.factors[0].by_row(self.places) * self.rest + self.row_slots % self.rest

    @cached_property
    def rest_cells(self) -> Array:
        """Each row's cells among the rest twice over."""
        return self.row_slots[:, None] * self.rest + self.row_slots % self.rest

    def split(self, flat: Array) -> Effects:
        """From (vectors, members, effects)."""
        parts = zip(self.factors, self._spans, strict=True)
        return [flat[..., span].reshape(*flat.shape[:2], f.width, -1).transpose(2, 0, 1, 3) for f, span in parts]

    @staticmethod
    def joined(effects: Effects) -> Array:
        return np.concatenate([line for part in effects for line in part], axis=2)

    def packed(self, others: Effects) -> Array:
        """The effects of the other factors, as (members, clusters, rest, vectors)."""
        _, vectors, members, _ = others[0].shape
        packed = np.zeros((members, self.count * self.rest, vectors))
        for slots, part in zip(self.slots, others, strict=True):
            packed[:, slots] = part.transpose(2, 0, 3, 1)
        return packed.reshape(members, self.count, self.rest, vectors)

    def unpacked(self, packed: Array) -> Effects:
        packed = packed.reshape(len(packed), self.count * self.rest, packed.shape[3])
        return [packed[:, slots].transpose(1, 3, 0, 2) for slots in self.slots]

    def padded(self, by_level: Array) -> Array:
        """Values of the leading levels, (..., levels), as (..., clusters, depth)."""
        if self.count == 1:
            return by_level[..., None, :]
        padded = np.zeros((*by_level.shape[:-1], self.count * self.depth))
        padded[..., self.places] = by_level
        return padded.reshape(*by_level.shape[:-1], self.count, self.depth)

    def unpadded(self, padded: Array) -> Array:
        flat = padded.reshape(*padded.shape[:-2], self.count * self.depth)
        return flat if self.count == 1 else flat[..., self.places]

    def cross_sums(self, values: Array) -> Array:
        """From (leading effects, other effects, members, rows) to (leading effects, members, clusters, depth, rest)."""
        return np.array([scatter(self.cross_cells, line, (self.count, self.depth, self.rest)) for line in values])

    def rest_sums(self, values: Array) -> Array:
        """From (other effects, other effects, members, rows) to (members, clusters, rest, rest)."""
        return scatter(self.rest_cells, values, (self.count, self.rest, self.rest))

    @cached_property
    def pairs(self) -> tuple[Array, Array, Array]:
        """Every ordered pair of other effects of rows within one leading level, as the lines of a sparse matrix.

        A line is an (effect, row). It gives where each line starts; the second (effect, row) of each pair; and the
        pair's cell among the rest twice over.
        """
        groups = np.tile(self.factors[0].groups, len(self.row_slots))
        sizes, order, slots = np.bincount(groups), np.argsort(groups, kind="stable"), self.row_slots.astype(np.int32)
        partners = sizes[groups]
        starts = np.r_[0, np.cumsum(partners)]
        second = ((np.cumsum(sizes) - sizes)[groups] - starts[:-1]).repeat(partners)
        second += np.arange(len(second))
        cells = (slots * self.rest).repeat(partners) + (slots % self.rest).take(order).take(second)
        return starts.astype(np.int32), order.take(second), cells


def scatter(cells: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """Add `values`, (..., members, rows), into `cells`, (..., rows), of one array of `shape` for each member."""
    members, size = values.shape[-2], int(np.prod(shape))
    places = cells if members == 1 else cells[..., None, :] + size * np.arange(members)[:, None]
    return np.bincount(places.ravel(), values.ravel(), members * size).reshape(members, *shape)
