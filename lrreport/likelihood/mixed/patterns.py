"""Clusters that share one covariance matrix, and the Gaussian likelihood from their sums of products.

Within a pattern, cluster u has the design Σₖ aᵤₖBₖ for a few matrices Bₖ. The likelihood depends on the data only
through the sums over clusters of the products of (aᵤ, yᵤ), so once those are known a step costs nothing for each row.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.likelihood.mixed.matrices import invert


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
    """ℓ less its constant, its gradient, and the pieces of its curvature. Vₖ is the slope of V in ψ."""

    value: Array
    gradient: Array
    information: Array  # XᵀV⁻¹X
    cross: Array  # rᵀV⁻¹VₖV⁻¹X
    squares: Array  # rᵀV⁻¹VₖV⁻¹VₗV⁻¹r


class Tally(NamedTuple):
    """One pattern's weighted count of clusters, (members, 1, 1), and its sums of the products of (a, y)."""

    clusters: Array
    products: Array


class Tallies:
    """`dense` takes θ and one cluster's rows to its V, (members, d, d), and V's slopes, (parameters, members, d, d)."""

    def __init__(
        self, basis: Array, patterns: Sequence[Pattern], dense: Callable[[Array, Array], tuple[Array, Array]]
    ) -> None:
        self.basis, self.rows, self.dense = basis, [pattern.rows for pattern in patterns], dense

    @cached_property
    def _designs(self) -> list[tuple[Array, Array]]:
        """For each pattern a, (clusters, k), and B, (k, d, p)."""
        designs = []
        for rows in self.rows:
            left, sizes, right = np.linalg.svd(self.basis.T[rows].reshape(len(rows), -1), full_matrices=False)
            rank = np.count_nonzero(sizes > 1e-12 * sizes.max(initial=0))
            designs.append((left[:, :rank] * sizes[:rank], right[:rank].reshape(rank, rows.shape[1], len(self.basis))))
        return designs

    def are_whole(self, weights: Array) -> bool:
        """Whether each cluster has one weight."""
        return all((weights[:, rows] == weights[:, rows[:, :1]]).all() for rows in self.rows)

    def of(self, y: Array, weights: Array, members: int) -> list[Tally]:
        tallies = []
        for rows, (scores, _) in zip(self.rows, self._designs, strict=True):
            values = np.concatenate([np.broadcast_to(scores, (len(y), *scores.shape)), y.take(rows, axis=1)], axis=2)
            copies = weights[:, None, rows[:, 0]]
            parts = (
                copies.sum(axis=2, keepdims=True),
                values.mT @ (values if (copies == 1).all() else values * copies.mT),
            )
            tallies.append(Tally(*(np.broadcast_to(part, (members, *part.shape[1:])) for part in parts)))
        return tallies

    def is_well_conditioned(self, theta: Array) -> Array:
        """Sums of products lose digits where V is nearly singular. It is judged on the largest clusters."""
        matrices = np.nan_to_num(self.dense(theta, self.rows[-1][0])[0], posinf=0, neginf=0)
        sizes = np.linalg.eigvalsh(matrices)
        return sizes[:, 0] > 1e-5 * sizes[:, -1]

    def parts(self, theta: Array, beta: Array, tallies: Sequence[Tally], restricted: bool) -> Parts:
        count, size = beta.shape
        information, solved = np.zeros((count, size, size)), []
        for rows, (_, columns), (_, products) in zip(self.rows, self._designs, tallies, strict=True):
            (matrix, slopes), rank, lines = self.dense(theta, rows[0]), len(columns), len(columns) * rows.shape[1]
            inverse, log_det = invert(matrix)
            weighted = inverse[:, None] @ columns
            summed = (products[:, :rank, :rank] @ weighted.reshape(count, rank, rows.shape[1] * size)).reshape(
                weighted.shape
            )
            information += columns.reshape(lines, size).T @ summed.reshape(count, lines, size)
            solved.append((inverse, log_det, slopes.swapaxes(0, 1), weighted, summed))
        covariance, misfit = invert(information) if restricted else (None, np.zeros(count))
        others = theta.shape[1] - size
        gradient, cross = np.zeros(theta.shape), np.zeros((count, others, size))
        squares = np.zeros((count, others, others))
        for (_, columns), tally, (inverse, log_det, slopes, weighted, summed) in zip(
            self._designs, tallies, solved, strict=True
        ):
            rank, width = columns.shape[:2]
            means = np.einsum("kdp,mp->mdk", columns, beta)
            with_all = tally.products[:, rank:] - means @ tally.products[:, :rank]
            errors = with_all[..., rank:] - with_all[..., :rank] @ means.mT  # Σ rrᵀ
            spread = inverse @ errors @ inverse
            misfit = misfit + tally.clusters[:, 0, 0] * log_det + (inverse * errors).sum(axis=(1, 2))
            # Σ V⁻¹r ⊗ V⁻¹X, whose trace over the rows is the gradient in β.
            pulls = (inverse @ with_all[..., :rank]) @ weighted.reshape(count, rank, width * size)
            gradient[:, :size] += np.einsum("mdk,mkdp->mp", with_all[..., :rank], weighted)
            excess = spread - tally.clusters * inverse
            if covariance is not None:
                excess += (weighted @ covariance[:, None] @ summed.mT).sum(axis=1)
            flat = slopes.reshape(count, others, width**2)
            gradient[:, size:] += np.matvec(flat, excess.reshape(count, -1)) / 2
            cross += flat @ pulls.reshape(count, width**2, size)
            stacked = flat.reshape(count, others * width, width)
            turned = (stacked @ inverse).reshape(slopes.shape).mT.reshape(flat.shape)
            squares += turned @ (stacked @ spread).reshape(flat.shape).mT
        return Parts(-misfit / 2, gradient, information, cross, squares)
