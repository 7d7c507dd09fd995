"""Clusters that share one covariance matrix, and the Gaussian likelihood from their sums of products.

Within a pattern, cluster u has the design Σₖ aᵤₖBₖ for a few matrices Bₖ. The likelihood depends on the data only
through the sums over clusters of the products of (aᵤ, yᵤ), so once those are known a step costs nothing for each row.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, first_rows
from lrreport.engine.mixed.matrices import invert

_MOST_MARKS = 20  # of a grid that several patterns share
_MOST_PATTERNS = 256


class Pattern(NamedTuple):
    """Clusters whose rows have the same marks, such as the visits at which a patient was seen."""

    marks: Array
    rows: Array  # (clusters, marks)


def patterns_of(clusters: Array, marks: Array) -> list[Pattern]:
    order, sizes = np.lexsort((marks, clusters)), np.bincount(clusters)
    patterns: list[Pattern] = []
    for size in np.unique(sizes):
        rows = order[sizes[clusters[order]] == size].reshape(-1, size)
        seen, kinds, counts = np.unique(marks[rows], axis=0, return_inverse=True, return_counts=True)
        patterns += map(Pattern, seen, np.split(rows[np.argsort(kinds, kind="stable")], counts.cumsum()[:-1]))
    return patterns


class Parts(NamedTuple):
    """ℓ less its constant, its gradient, and the pieces of its Hessian. Vₖ is the slope of V in ψ."""

    value: Array
    gradient: Array
    information: Array  # XᵀV⁻¹X
    cross: Array  # rᵀV⁻¹VₖV⁻¹X
    squares: Array  # rᵀV⁻¹VₖV⁻¹VₗV⁻¹r


class Tally(NamedTuple):
    """Each pattern's weighted count of clusters, (members, patterns), and its sums of the products of (a, y)."""

    clusters: Array
    products: Array

    def take(self, members: Array) -> "Tally":
        return Tally(self.clusters[members], self.products[members])


class Grid:
    """Patterns whose covariances are all parts of one matrix, that among `rows`. A pattern's marks are its places."""

    def __init__(self, basis: Array, rows: Array, patterns: Sequence[Pattern], having: Sequence[Array] = ()) -> None:
        self.basis, self.rows, self.patterns = basis, rows, patterns
        self.having = having  # for each pattern, (members, clusters): those that have it, where the members differ

    def split(self, present: Array) -> "Grid | None":
        """For members that each lack rows of their own: all the patterns that are left, unless they are too many."""
        patterns, having = list[Pattern](), list[Array]()
        if len(self.rows) > _MOST_MARKS:
            return None
        for marks, rows in self.patterns:
            bits = 2 ** np.arange(len(marks))
            codes = present[:, rows] @ bits
            if len(patterns) + len(seen := np.unique(codes[codes > 0])) > _MOST_PATTERNS:
                return None
            for code in seen:
                kept, clusters = (code & bits) > 0, (codes == code).any(axis=0)
                patterns.append(Pattern(marks[kept], rows[clusters][:, kept]))
                having.append(codes[:, clusters] == code)
        return Grid(self.basis, self.rows, patterns, having) if patterns else None

    @cached_property
    def _pairs(self) -> Array:
        """(patterns, d, d): which cells of the matrix each has."""
        seen = np.array([np.isin(np.arange(len(self.rows)), pattern.marks) for pattern in self.patterns])
        return seen[:, :, None] & seen[:, None]

    @cached_property
    def _designs(self) -> tuple[list[Array], Array]:
        """Each pattern's a, (clusters, k), and all the B, (patterns, k, d, p), padded with zeros."""
        found = []
        for pattern in self.patterns:
            left, sizes, right = np.linalg.svd(self.basis.T[pattern.rows].reshape(len(pattern.rows), -1), False)
            kept = sizes > 1e-12 * sizes.max(initial=0)
            found.append((left[:, kept] * sizes[kept], right[kept]))
        columns = np.zeros((len(found), max(len(right) for _, right in found), len(self.rows), len(self.basis)))
        for own, pattern, (_, right) in zip(columns, self.patterns, found, strict=True):
            own[: len(right), pattern.marks] = right.reshape(len(right), len(pattern.marks), len(self.basis))
        return [scores for scores, _ in found], columns

    def tally(self, y: Array, weights: Array, members: int) -> Tally:
        (scores, columns), count = self._designs, len(self.patterns)
        rank, width = columns.shape[1:3]
        tally = Tally(np.empty((members, count)), np.zeros((members, count, rank + width, rank + width)))
        for index, ((marks, rows), own) in enumerate(zip(self.patterns, scores, strict=True)):
            values = np.concatenate([np.broadcast_to(own, (len(y), *own.shape)), y.take(rows, axis=1)], axis=2)
            copies, places = weights[:, rows[:, 0], None], np.r_[: own.shape[1], rank + marks]
            copies = copies * self.having[index][..., None] if self.having else copies
            tally.clusters[:, index] = copies.sum(axis=(1, 2))
            weighted = values if (copies == 1).all() else values * copies
            tally.products[:, index, places[:, None], places] = values.mT @ weighted
        return tally

    def solved(self, matrix: Array, tally: Tally) -> "Solved":
        (patterns, rank, width, size), members = (columns := self._designs[1]).shape, len(matrix)
        inverse, log_det = invert(np.where(self._pairs, matrix[:, None], np.eye(width)))
        inverse *= self._pairs
        lines = columns.swapaxes(1, 2).reshape(patterns, width, rank * size)
        weighted = (inverse @ lines).reshape(members, patterns, width, rank, size).swapaxes(2, 3)
        weighted = weighted.reshape(members, patterns, rank, width * size)
        return Solved(columns, tally, inverse, log_det, weighted, tally.products[..., :rank, :rank] @ weighted)


class Solved(NamedTuple):
    """A grid at some θ. Arrays are (members, patterns, ...)."""

    columns: Array
    tally: Tally
    inverse: Array  # V⁻¹, with zeros where a pattern has no row
    log_det: Array
    weighted: Array  # V⁻¹Bₖ
    summed: Array  # Σ aₖV⁻¹X

    @property
    def information(self) -> Array:
        lines, size = np.prod(self.columns.shape[:3]), self.columns.shape[3]
        return self.columns.reshape(lines, size).T @ self.summed.reshape(len(self.summed), lines, size)

    @property
    def _terms(self) -> tuple[Array, Array]:
        """`weighted` and `summed` as (members, patterns, k, d, p)."""
        shape = (len(self.inverse), *self.columns.shape)
        return self.weighted.reshape(shape), self.summed.reshape(shape)

    def between(self, matrices: Array) -> Array:
        """Σ XᵀV⁻¹MV⁻¹X over the clusters, for each M of (members, count, patterns or 1, d, d)."""
        (left, right), (members, count) = self._terms, matrices.shape[:2]
        lines = np.prod(left.shape[1:4])
        each = (matrices[:, k, :, None] @ right for k in range(count))
        return np.stack([left.reshape(members, lines, -1).mT @ one.reshape(members, lines, -1) for one in each], 1)

    def squares(self, slopes: Array) -> Array:
        """Σ XᵀV⁻¹VₖV⁻¹VₖV⁻¹X over the clusters and over `slopes`, (members, directions, d, d)."""
        inner = sum(slope[:, None] @ self.inverse @ slope[:, None] for slope in slopes.swapaxes(0, 1))
        return self.between(np.asarray(inner)[:, None])[:, 0]

    def _residuals(self, beta: Array) -> tuple[Array, Array]:
        """Σ r(a, y)ᵀ and Σ rrᵀ."""
        products, rank = self.tally.products, self.columns.shape[1]
        means = np.tensordot(beta, self.columns, (1, 3)).mT
        with_all = products[..., rank:, :] - means @ products[..., :rank, :]
        return with_all, with_all[..., rank:] - with_all[..., :rank] @ means.mT

    def _scores(self, spread: Array, slopes: Array, covariance: Array | None) -> Array:
        """From `spread`, which is Σ V⁻¹rrᵀV⁻¹."""
        (patterns, rank, width, size), members = self.columns.shape, len(spread)
        excess = (spread - self.tally.clusters[..., None, None] * self.inverse).sum(axis=1)
        if covariance is not None:
            left, right = (each.reshape(members, patterns * rank, width, size) for each in (self.weighted, self.summed))
            excess += (left @ covariance[:, None] @ right.mT).sum(axis=1)
        return np.matvec(slopes.reshape(*slopes.shape[:2], width**2), excess.reshape(members, -1)) / 2

    def scores(self, beta: Array, slopes: Array, covariance: Array | None) -> Array:
        """The gradient in ψ alone, which costs far less than `parts`."""
        return self._scores(self.inverse @ self._residuals(beta)[1] @ self.inverse, slopes, covariance)

    def parts(self, beta: Array, slopes: Array, covariance: Array | None) -> Parts:
        """`slopes` is V's, (members, parameters, d, d). A restricted likelihood needs the `covariance` of β."""
        (patterns, rank, width, size), (members, others) = self.columns.shape, slopes.shape[:2]
        inverse, (with_all, errors), terms = self.inverse, self._residuals(beta), patterns * rank
        spread = inverse @ errors @ inverse
        misfit = (self.tally.clusters * self.log_det).sum(axis=1) + (inverse * errors).sum(axis=(1, 2, 3))
        pulls = (with_all[..., :rank].mT @ inverse).reshape(members, terms, width)
        in_mean = pulls.reshape(members, terms * width) @ self.columns.reshape(terms * width, size)
        crossed = pulls.mT @ self.weighted.reshape(members, terms, width * size)  # Σ V⁻¹r ⊗ V⁻¹X
        return Parts(
            -misfit / 2,
            np.hstack([in_mean, self._scores(spread, slopes, covariance)]),
            self.information,
            slopes.reshape(members, others, width**2) @ crossed.reshape(members, width**2, size),
            _double_traces(slopes, inverse, spread),
        )


def _double_traces(slopes: Array, inverse: Array, spread: Array) -> Array:
    """Σ tr(Vᵢ · inverse · Vⱼ · spread) over the patterns. Several are summed first, as a Kronecker product.

    All these matrices are symmetric, so their lower triangles serve.
    """
    (members, others, width, _), patterns = slopes.shape, inverse.shape[1]
    if patterns == 1:
        shape = members, others, width**2
        return (inverse @ slopes).reshape(shape) @ (slopes @ spread).reshape(shape).mT
    cells, shares, pairs = _triangle(width)
    flat, first, second = (
        each.reshape(*each.shape[:2], width**2).take(cells, axis=2) for each in (slopes, inverse, spread)
    )
    outer = (np.hstack([first, second]).mT @ np.hstack([second, first])).reshape(members, -1)
    kronecker = outer.take(pairs[0], axis=1)
    kronecker += outer.take(pairs[1], axis=1)
    flat *= shares
    return flat @ kronecker @ flat.mT


@cache
def _triangle(width: int) -> tuple[Array, Array, Array]:
    """The cells ab of a lower triangle; a half for those on the diagonal; and for each two, ab and cd, the places of
    (ac, bd) and of (ad, bc) among all the pairs of its cells."""
    a, b = np.tril_indices(width)
    place = np.empty((width, width), dtype=np.intp)
    place[a, b] = place[b, a] = np.arange(len(a))
    pairs = [place[np.ix_(a, c)] * len(a) + place[np.ix_(b, d)] for c, d in ((a, b), (b, a))]
    return a * width + b, np.where(a == b, 0.5, 1), np.array(pairs)


def grids_of(basis: Array, clusters: Array, marks: Array) -> list[Grid]:
    """One grid for all the patterns where the marks are few and no cluster repeats one, and otherwise one each."""
    patterns = patterns_of(clusters, marks)
    if marks.max() < _MOST_MARKS and all(np.diff(pattern.marks).all() for pattern in patterns):
        return [Grid(basis, first_rows(marks), patterns)]
    return [Grid(basis, rows[0], [Pattern(np.arange(rows.shape[1]), rows)]) for _, rows in patterns]
