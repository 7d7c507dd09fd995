"""The negative Hessian H = I + TᵀWT of all the random effects, for loadings T and row weights W, in factorised form.

With H = [[A, B], [Bᵀ, C]], the leading factor's part A is block diagonal and is eliminated level by level. What is
left, the Schur complement S = C − BᵀA⁻¹B, is dense within each cluster. So nested factors leave many tiny matrices, and
crossed ones a single large one.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.mixed.coupling import Coupling, Dense, Sparse
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.layout import Effects, Layout
from lrreport.engine.mixed.matrices import invert, invert_small, singular_cholesky, times_small

_STIFF = 1e3  # the ratio of an effect's variance to a row's, above which a solution is refined


class Elimination:
    """From the blocks of H − I. `log_det` is log |H| by cluster, and NaN for a member whose H is not positive."""

    def __init__(self, layout: Layout, leading: Array) -> None:
        self.layout, self.members = layout, leading.shape[2]
        self.inverse, self.log_det = invert_small(leading + np.eye(len(leading))[..., None, None])

    def couple(self, coupling: Coupling, rest: Array) -> None:
        """Bring in the other factors. `rest` is overwritten."""
        rest -= coupling.eliminated()
        rest.reshape(*rest.shape[:2], -1)[..., :: self.layout.rest + 1] += 1
        self.coupling, (self.rest_inverse, log_det) = coupling, invert(rest, overwrite=True)
        self.log_det = self.layout.by_cluster(self.log_det) + log_det

    def solve(self, right: Effects) -> Effects:
        """H⁻¹ · right."""
        first = times_small(self.inverse, right[0])
        if len(right) == 1:
            return [first]
        rest = self.rest_inverse @ (self.layout.packed(right[1:]) - self.coupling.to_rest(right[0]))
        return [first - self.coupling.to_leading(rest), *self.layout.unpacked(rest)]

    def diagonal_blocks(self, added: Array) -> Effects:
        """Those of H⁻¹, (effects, effects, members, levels) for each factor. The rest have `added` to the first."""
        corner, rest = self.rest_inverse.reshape(self.members, -1), self.layout.rest
        others = [np.moveaxis(corner[:, slots[:, None] * rest + slots % rest], 0, 2) for slots in self.layout.slots]
        return [self.inverse + added, *others]


class System(Elimination):
    def __init__(self, layout: Layout, loadings: Sequence[Array], weights: Array) -> None:
        self.loadings, self.weights, weighted = loadings, weights, loadings[0] * weights
        super().__init__(layout, layout.factors[0].sums(weighted[:, None] * loadings[0]))
        if len(loadings) > 1:
            others = np.concatenate(loadings[1:])
            cross, rest = weighted[:, None] * others, layout.rest_sums(others[:, None] * (others * weights))
            if layout.is_sparse:
                self.couple(Sparse(layout, cross, self.inverse), rest)
            else:
                self.couple(Dense(layout, layout.cross_sums(cross), self.inverse), rest)

    @cached_property
    def _is_stiff(self) -> bool:
        return any((part**2 * self.weights > _STIFF).any() for part in self.loadings)

    def reweighted(self, weights: Array) -> "System":
        return self if np.array_equal(weights, self.weights) else System(self.layout, self.loadings, weights)

    def gather(self, values: Array) -> Effects:
        """Tᵀ · values, for values (vectors, members, rows)."""
        return [f.sums(part[:, None] * values) for f, part in zip(self.layout.factors, self.loadings, strict=True)]

    def smooth(self, values: Array) -> tuple[Effects, Array]:
        """The effects u that minimise Σ W (values − Tu)² + |u|², and what they leave of the values."""
        effects = self.solve(self.gather(self.weights * values))
        left = values - spread(self.layout.factors, self.loadings, effects)
        if len(effects) > 1 and self._is_stiff:
            # Effects that dwarf the residuals leave rounding error in them, which one more step removes.
            change = self.solve(list(map(np.subtract, self.gather(self.weights * left), effects)))
            return list(map(np.add, effects, change)), left - spread(self.layout.factors, self.loadings, change)
        return effects, left

    @cached_property
    def _through(self) -> tuple[Array, Array]:
        return self.coupling.through(self.rest_inverse)

    def inverse_by_row(self) -> Effects:
        """The entries of H⁻¹tᵢ, for each row's loadings tᵢ, at that row's own effects: (effects, members, rows)."""
        layout, lead = self.layout, self.layout.factors[0]
        if len(self.loadings) == 1:
            return [times_small(lead.by_row(self.inverse), self.loadings[0])]
        others, (added, through) = np.concatenate(self.loadings[1:]), self._through
        corner = np.moveaxis(self.rest_inverse.reshape(self.members, -1)[:, layout.rest_cells], 0, 2)
        first = times_small(lead.by_row(self.inverse + added), self.loadings[0]) - times_small(through, others)
        rest = times_small(corner, others) - times_small(through.swapaxes(0, 1), self.loadings[0])
        return [first, *np.split(rest, np.cumsum([factor.width for factor in layout.factors[1:-1]], dtype=int))]

    def drawn(self, rng: np.random.Generator) -> Effects:
        """For a single member, a draw from N(0, H⁻¹): the other factors' effects, then the leading ones given those."""
        layout, lead = self.layout, self.layout.factors[0]
        root = singular_cholesky(self.inverse[:, :, 0].transpose(2, 0, 1))
        first = np.matvec(root, rng.standard_normal((lead.levels, lead.width))).T[:, None, None]
        if len(self.loadings) == 1:
            return [first]
        rest = np.linalg.cholesky(self.rest_inverse) @ rng.standard_normal((layout.count, layout.rest, 1))
        return [first - self.coupling.to_leading(rest), *layout.unpacked(rest)]

    def level_covariances(self) -> Effects:
        """The diagonal blocks of H⁻¹ for a single member: (levels, effects, effects) for each factor."""
        blocks = [self.inverse] if len(self.loadings) == 1 else self.diagonal_blocks(self._through[0])
        return [each[:, :, 0].transpose(2, 0, 1) for each in blocks]


def spread(factors: Sequence[Factor], loadings: Sequence[Array], effects: Effects) -> Array:
    """Tu: what the effects add to each row."""
    parts = (
        loading * factor.by_row(effect)
        for factor, of_factor, its_effects in zip(factors, loadings, effects, strict=True)
        for loading, effect in zip(of_factor, its_effects, strict=True)
    )
    return sum(parts, next(parts))
