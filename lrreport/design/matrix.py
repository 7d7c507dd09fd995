"""The column space of a linear predictor: its rank, an orthogonal basis, and the way back to named coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrreport.arrays import Array, pieces, sum_by, upper_triangle
from lrreport.design.centring import Centring, centring
from lrreport.design.coding import Coding, Column, Evaluator
from lrreport.design.linear import solutions
from lrreport.errors import listing, wrong
from lrreport.factored import Factored, Lines, dense
from lrreport.plan.formula import Formula
from lrreport.plan.syntax import Node

SAME_SPACE = 1e-6
"""A column lies in a space if all but this share of its length does."""

_RECORDING_ERROR = 1e-7  # of a column's spread: what single precision leaves of a sum of other columns, as in R
_ROUNDING_ERROR = 1e-12  # of a column's size
_MANY_COLUMNS, _MUCH_WORK = 50, 5e7  # and products in one Hessian, from which indicators are kept sparse
_MIXTURES = 4
_MOST_CANCELLATION = 1e6  # beyond which one pass leaves the basis visibly short of orthogonal


@dataclass(frozen=True, eq=False)
class Design:
    """η = θ · basis + offset, and the named coefficients are `shift + transform @ θ`, aliased ones being zero."""

    coding: Coding
    lines: Lines  # the basis, (rank, rows): on the rows that it was built from, orthogonal with mean squares of one
    offset: Array  # (rows,) or (1,): `stated_offset`, and whatever restrictions fix
    stated_offset: Array
    shift: Array
    transform: Array
    free: Array  # the coefficients that restrictions leave free
    coordinates: Array  # (rank, free): their columns in the basis
    aliased: Array  # over `free`: those that add nothing to the ones before them
    unknowable: Array  # (coefficients, aliased): changes of the coefficients that change no fitted value
    sizes: Array  # the root mean square of each column
    absorbed: Array | None = None  # groups of rows whose intercepts the model does without; `basis` is centred in each
    working: tuple[Centring, Array] | None = None  # columns that stand in for raw powers, and their map to the basis

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.coding.columns

    @property
    def names(self) -> list[str]:
        return [str(column) for column in self.columns]

    @property
    def basis(self) -> Array:
        return dense(self.lines)

    @property
    def rank(self) -> int:
        return len(self.lines)

    def on(self, frame: pd.DataFrame) -> "Design":
        """The same coding, knots and parameters on other rows."""
        matrix, stated = self.coding.matrix(frame), self.coding.offset(frame)
        offset = stated + self.shift @ matrix if self.shift.any() else stated
        basis = (
            _mapped(self.working[0].matrix(frame), self.working[1]) if self.working else _mapped(matrix, self.transform)
        )
        return replace(self, lines=basis, offset=offset, stated_offset=stated, absorbed=None)

    def leading(self, formula: Formula, frame: pd.DataFrame) -> "Design | None":
        """The design of a formula whose columns are the first of these, on the same rows. It shares the basis."""
        is_whole = self.rank == len(self.columns) and self.absorbed is None and self.working is None
        if not is_whole or isinstance(self.lines, Factored):
            return None
        coding = Coding(formula, frame)
        own, stated = slice(len(coding.columns)), coding.offset(frame)
        if coding.columns != self.columns[own] or not np.isfinite(stated).all():
            return None
        vectors = {
            name: getattr(self, name)[own] for name in ("lines", "shift", "free", "aliased", "unknowable", "sizes")
        }
        triangles = {name: getattr(self, name)[own, own] for name in ("transform", "coordinates")}
        return Design(coding, offset=stated, stated_offset=stated, **vectors, **triangles)

    def estimable(self, weights: Array) -> Array:
        """Whether the data determine each linear function in `weights`, which is (coefficients, functions)."""
        length = np.linalg.norm(weights / self.sizes[:, None], axis=0)
        changes = self.unknowable / np.linalg.norm(self.unknowable * self.sizes[:, None], axis=0)
        return (np.abs(changes.T @ weights) <= SAME_SPACE * length).all(axis=0) & np.isfinite(length)

    def express(self, columns: Lines, sizes: Array | float = 1.0) -> Array | None:
        """(rank, k): the coordinates of `columns`, (k, rows), if all lie in this space. `sizes` is their scale."""
        rows = self.lines.shape[1]
        if isinstance(self.lines, Factored) and isinstance(columns, Factored):
            coordinates = self.lines.crossed(columns, np.ones(rows)) / rows
            # If any column lies outside, so does a random mixture of them all, but for a chance that can be neglected.
            mixtures = np.random.default_rng(0).standard_normal((_MIXTURES, len(columns))) / sizes
            residual = columns.at(mixtures) - self.lines.at(mixtures @ coordinates.T)
            return coordinates if np.sqrt(np.mean(residual**2)) <= SAME_SPACE else None
        if np.may_share_memory(columns := dense(columns), self.basis) and np.array_equal(
            columns, self.basis[: len(columns)]
        ):
            return np.eye(self.rank, len(columns))
        columns = _centred(np.broadcast_to(columns, (len(columns), rows)), self.absorbed)
        coordinates = self.basis @ columns.T / rows
        left = np.zeros(len(columns))
        for piece in pieces(rows, min(len(columns), 32)):
            residual = columns[:, piece] - coordinates.T @ self.basis[:, piece]
            left += np.einsum("ij,ij->i", residual, residual)
        return coordinates if (np.sqrt(left / rows) <= SAME_SPACE * sizes).all() else None

    def express_offset(self, first: Array, second: Array) -> Array | None:
        """(rank,): the coordinates of the difference of two offsets, if it lies in this space."""
        if not (difference := first - second).any():
            return np.zeros(self.rank)
        found = self.express(difference[None], np.sqrt(np.mean(difference**2)) + 1e-6 * np.abs(first).max())
        return None if found is None else found[:, 0]


def build_design(
    formula: Formula,
    frame: pd.DataFrame,
    restrictions: Sequence[Node] = (),
    absorbed: Array | None = None,
    evaluator: Evaluator | None = None,
) -> Design:
    """Any knots that `evaluator` has learnt already are kept."""
    coding = Coding(formula, frame, absorbed is not None, evaluator)
    if not restrictions and absorbed is None and (design := _of_many_levels(coding, frame)):
        return design
    matrix, stated = coding.matrix(frame), coding.offset(frame)
    names = [str(column) for column in coding.columns]
    sizes = np.sqrt(np.einsum("ij,ij->i", matrix, matrix) / len(frame))
    if not np.isfinite(sizes).all() or not np.isfinite(stated).all():
        bad = [name for name, size in zip(names, sizes, strict=True) if not np.isfinite(size)] or ["The offset"]
        raise wrong(f"{listing(bad)} cannot be computed in every row.", "Check the range of cut() or the formula.")
    allowed = solutions(restrictions, names)
    offset = stated + allowed.shift @ matrix if allowed.shift.any() else stated
    intercept, grouped = formula.intercept and absorbed is None, absorbed is not None
    if centred := centring(coding, frame, allowed.span, grouped):
        matrix = centred.matrix(frame)
    elif restrictions:
        matrix = allowed.span.T @ matrix
    basis, coordinates, to_basis, aliased = _orthogonalised(_centred(matrix, absorbed), intercept)
    if centred and aliased.any():  # again, so that an aliased coefficient stays at zero
        centred = centring(coding, frame, allowed.span, grouped, set(np.flatnonzero(aliased)))
        assert centred is not None
        basis, coordinates, to_basis, aliased = _orthogonalised(_centred(centred.matrix(frame), absorbed), intercept)
    named = allowed.span @ centred.mix if centred else allowed.span
    return Design(
        coding,
        lines=basis,
        offset=offset,
        stated_offset=stated,
        shift=allowed.shift,
        transform=named @ to_basis,
        free=allowed.free,
        coordinates=coordinates @ centred.unmix if centred else coordinates,
        aliased=aliased,
        unknowable=named @ (np.eye(len(aliased)) - to_basis @ coordinates)[:, aliased],
        sizes=np.where(sizes > 0, sizes, 1),
        absorbed=absorbed,
        working=(centred, to_basis) if centred else None,
    )


def _of_many_levels(coding: Coding, frame: pd.DataFrame) -> Design | None:
    """A large design that is mostly indicators, without its dense matrix. None if it needs any of the usual care."""
    count, rows, stated = len(coding.columns), len(frame), coding.offset(frame)
    unit = np.eye(count)
    if count < _MANY_COLUMNS or count**2 * rows < _MUCH_WORK or centring(coding, frame, unit, False):
        return None
    columns = coding.factored(frame)
    gram = columns.crossed(columns, np.ones(rows)) / rows
    if len(columns.full) > count / 3 or not np.isfinite(stated).all() or (factor := _cholesky(gram)) is None:
        return None
    to_basis = np.linalg.inv(factor)
    return Design(
        coding,
        lines=columns.mapped(to_basis.T),
        offset=stated,
        stated_offset=stated,
        shift=np.zeros(count),
        transform=to_basis,
        free=np.arange(count),
        coordinates=factor,
        aliased=np.zeros(count, dtype=bool),
        unknowable=np.zeros((count, 0)),
        sizes=np.sqrt(np.diag(gram)),
    )


def _orthogonalised(matrix: Array, intercept: bool) -> tuple[Array, Array, Array, Array]:
    """The basis, the columns' coordinates in it, the map from them to it, and which are aliased.

    The basis takes the place of `matrix`, which may fill much of the memory.
    """
    rows = matrix.shape[1]
    factor = _triangular(matrix) / np.sqrt(rows)
    # Judging a column by its spread about the intercept keeps a date or a year from being taken for a constant.
    sizes, spreads = np.linalg.norm(factor, axis=0), np.linalg.norm(factor[int(intercept) :], axis=0)
    coordinates, aliased = _independent(factor, _RECORDING_ERROR * spreads + _ROUNDING_ERROR * sizes)
    # Large whole numbers, such as a column of year⁴, were recorded without error.
    exact = [k for k in np.flatnonzero(aliased & (spreads < 0.1 * sizes)) if (matrix[k] % 1 == 0).all()]
    if exact:
        spreads[exact] = 0
        coordinates, aliased = _independent(factor, _RECORDING_ERROR * spreads + _ROUNDING_ERROR * sizes)
    to_basis = np.zeros(coordinates.shape[::-1])
    to_basis[~aliased] = np.linalg.inv(coordinates[:, ~aliased])
    basis = _mapped(matrix, to_basis)
    if (sizes @ np.abs(to_basis)).max(initial=0) > _MOST_CANCELLATION:
        again = _triangular(basis) / np.sqrt(rows)
        again *= np.sign(np.diag(again))[:, None]
        back = np.linalg.inv(again)
        basis, coordinates, to_basis = back.T @ basis, again @ coordinates, to_basis @ back
    return basis, coordinates, to_basis, aliased


def _mapped(matrix: Array, to_basis: Array) -> Array:
    """`to_basis.T @ matrix`, in the place of `matrix`."""
    rank = to_basis.shape[1]
    for piece in pieces(matrix.shape[1], min(len(matrix), 32)):
        matrix[:rank, piece] = to_basis.T @ matrix[:, piece]
    return matrix[:rank]


def _centred(columns: Array, groups: Array | None) -> Array:
    """Each of `columns`, (k, rows), less its groups' means. Where only rounding error is left, it is zero."""
    if groups is None or not len(columns):
        return columns
    centred = columns - (sum_by(groups, columns.T).T / np.bincount(groups))[:, groups]
    centred[np.abs(centred).max(axis=1) < 1e-11 * np.abs(columns).max(axis=1)] = 0
    return centred


def _cholesky(gram: Array) -> Array | None:
    """R of the columns' QR decomposition, from their cross-product, where that is accurate."""
    try:
        factor = np.linalg.cholesky(gram).T
    except np.linalg.LinAlgError:
        return None
    return factor if (np.diag(factor) ** 2 > 1e-4 * np.diag(gram)).all() else None


def _triangular(matrix: Array) -> Array:
    """R of the columns' QR decomposition. Their cross-product is far the quicker way to it."""
    if (found := _cholesky(matrix @ matrix.T)) is not None:
        return found
    factor = np.zeros((0, len(matrix)))
    for piece in pieces(matrix.shape[1], cells=max(4096, 8 * len(matrix))):
        factor = upper_triangle(np.vstack([factor, matrix[:, piece].T]))
    return factor


def _independent(factor: Array, negligible: Array) -> tuple[Array, Array]:
    """Each column's coordinates in a basis built from left to right, and which added only a `negligible` length."""
    aliased = np.zeros(factor.shape[1], dtype=bool)
    if len(factor) == len(aliased) and (np.abs(np.diag(factor)) > negligible).all():
        return factor * np.sign(np.diag(factor))[:, None], aliased
    directions, rank = np.zeros((len(factor), len(factor))), 0
    for index, column in enumerate(factor.T):
        for _ in range(2):  # the second pass removes the rounding error of the first
            column = column - (directions[:rank] @ column) @ directions[:rank]
        if (length := np.linalg.norm(column)) > negligible[index] and rank < len(factor):
            directions[rank], rank = column / length, rank + 1
        else:
            aliased[index] = True
    return directions[:rank] @ factor, aliased
