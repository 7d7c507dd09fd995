"""A regression whose columns differ along the batch, as they do between imputed data sets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lrreport.arrays import Array, pieces, spans
from lrreport.engine.family import Family, NegHessian
from lrreport.engine.model import Model, of_members
from lrreport.engine.newton import Derivatives


def with_rows(whole: Array, rows: Array, values: Array, axis: int = 1) -> Array:
    """`whole`, which the members share, with each member's own `values` in some `rows`."""
    shape = [len(values), *whole.shape[1:]]
    changed = np.array(np.broadcast_to(whole, shape))
    changed[(slice(None),) * axis + (rows,)] = values
    return changed


@dataclass(frozen=True, eq=False)
class Varying:
    """Each predictor is θ · basis + offset. An axis of members or of rows may have length one."""

    family: Family
    bases: tuple[Array, ...]  # (members, parameters, rows)
    offsets: tuple[Array, ...]  # (members, rows)
    y: Array  # (members, rows, ...)

    @classmethod
    def of(cls, model: Model, y: Array, members: int = 1) -> Self:
        """From a model of independent rows that holds the rows of each member in turn."""
        bases, offsets = [], []
        for predictor in model.predictors:
            shape = (predictor.size, members, model.rows // members)
            is_constant = predictor.name != "mean" and predictor.is_constant
            bases.append(predictor.basis[None, :, :1] if is_constant else predictor.basis.reshape(shape).swapaxes(0, 1))
            offsets.append(predictor.offset.reshape(members if predictor.offset.size > 1 else 1, -1))
        return cls(model.family, tuple(bases), tuple(offsets), y.reshape(members, -1, *y.shape[1:]))

    def replaced(self, rows: Array, other: Self) -> Self:
        """This model of one member, with the rows of each of `other`'s in place of some of its own."""

        def merged(own: Array, new: Array, axis: int) -> Array:
            if own.shape[axis] == new.shape[axis] == len(new) == 1 and np.array_equal(own, new):
                return own
            shape = [*own.shape[:axis], self.rows, *own.shape[axis + 1 :]]
            return with_rows(np.broadcast_to(own, shape), rows, new, axis)

        bases = tuple(merged(*pair, 2) for pair in zip(self.bases, other.bases, strict=True))
        offsets = tuple(merged(*pair, 1) for pair in zip(self.offsets, other.offsets, strict=True))
        y = self.y if (other.y == self.y[:, rows]).all() else merged(self.y, other.y, 1)
        return replace(self, bases=bases, offsets=offsets, y=y)

    def shifted(self, added: dict[int, Array]) -> Self:
        """With further offsets, by the place of their predictor."""
        return replace(self, offsets=tuple(each + added.get(place, 0) for place, each in enumerate(self.offsets)))

    def take(self, members: Array | slice) -> Self:
        bases, offsets = (tuple(of_members(each, members) for each in part) for part in (self.bases, self.offsets))
        return replace(self, bases=bases, offsets=offsets, y=of_members(self.y, members))

    @property
    def rows(self) -> int:
        return self.y.shape[1]

    @cached_property
    def blocks(self) -> list[slice]:
        return spans(basis.shape[1] for basis in self.bases)

    @property
    def size(self) -> int:
        return self.blocks[-1].stop

    def eta(self, theta: Array) -> list[Array]:
        eta = []
        for basis, offset, block in zip(self.bases, self.offsets, self.blocks, strict=True):
            own = theta[:, block] @ basis[0] if len(basis) == 1 else (theta[:, None, block] @ basis)[:, 0]
            eta.append(own + offset if offset.size > 1 or offset.any() else own)
        return eta

    def values(self, theta: Array) -> Array:
        """Each member's log-likelihood, less the family's constant."""
        return self.family.terms(self.y, self.eta(theta)).value.sum(axis=1)

    def derivatives(self, theta: Array, members: Array | None = None) -> Derivatives:
        """Of `members`, or of all. `theta` has a line for each of them, or one for all."""
        count = max(len(each) for each in (theta, self.y, *self.bases, *self.offsets))
        is_all = members is None or len(members) == count == max(map(len, (self.y, *self.bases, *self.offsets)))
        count = count if members is None else len(members)
        total = Derivatives(np.empty(count), np.empty((count, self.size)), np.empty((count, self.size, self.size)))
        for piece in pieces(count, self.rows):
            own = self.take(piece if members is None or is_all else members[piece])
            terms = own.family.terms(own.y, own.eta(of_members(theta, piece)))
            total.value[piece] = terms.value.sum(axis=1)
            for basis, block, score in zip(own.bases, self.blocks, terms.score, strict=False):
                total.gradient[piece, block] = self._crossed(basis, score, np.ones((1, 1, 1)))[..., 0]
            total.neg_hessian[piece] = own.summed(terms.neg_hessian)
        return total

    def summed(self, neg_hessian: NegHessian) -> Array:
        """From each row's Hessian in the predictors to each member's in θ."""
        total = np.zeros((max(map(len, (*neg_hessian.values(), *self.bases))), self.size, self.size))
        for (i, j), weights in neg_hessian.items():
            if self.bases[i].size and self.bases[j].size:
                total[:, self.blocks[i], self.blocks[j]] = part = self._crossed(self.bases[i], weights, self.bases[j])
                total[:, self.blocks[j], self.blocks[i]] = part.mT
        return total

    def _crossed(self, left: Array, weights: Array, right: Array) -> Array:
        """Σ weights · left · rightᵀ over the rows."""
        if left.shape[2] < right.shape[2]:
            return self._crossed(right, weights, left).mT
        if right.shape[2] == 1:
            weights = np.broadcast_to(weights, (len(weights), self.rows))[..., None]
            return (left * weights.sum(axis=1, keepdims=True) if left.shape[2] == 1 else left @ weights) * right.mT
        return weights[..., None] * (left @ right.mT) if weights.shape[1] == 1 else (left * weights[:, None]) @ right.mT
