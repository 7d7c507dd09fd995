"""Laplace's approximation for a few effects of one grouping factor in one predictor, with its exact Hessian.

In a level whose effects b = Λu act through columns z, let s and w be the rows' score and negative Hessian, r = Σ s z,
M = Σ w zzᵀ and H = I + ΛᵀMΛ. Then ℓ = g − ½ log |H|, for the penalised log density g at its mode û. A dot is a slope in
one parameter as û follows it, and Λₐ is the slope of Λ. From the mode's equation Λᵀr = û,

    u̇ = H⁻¹(Λₐᵀr − ΛᵀS),    ḃ = Λu̇ + Λₐû,    Ḣ = ΛᵀṀΛ + ΛₐᵀMΛ + ΛᵀMΛₐ,

where −S is the slope of r with û held. Second slopes of û enter only through log |H|, and are replaced by one solution
of the adjoint equation (Kristensen and others, 2016).

Arrays are (effects, parameters, members, levels), with two axes of effects for a matrix.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.family import NegHessian, entry
from lrreport.engine.mixed.dependent import split_weights
from lrreport.engine.mixed.factor import ColumnSums
from lrreport.engine.mixed.laplace import Laplace
from lrreport.engine.mixed.matrices import outer_sum, times_small
from lrreport.engine.mixed.memory import Remembering, mode_precision
from lrreport.engine.model import Sample
from lrreport.engine.newton import ROUGH, Derivatives
from lrreport.engine.regression import Regression

WIDEST = 4  # effects of a level. The work grows with the cube of their number


class Levels(NamedTuple):
    """What the rows of each level bring. The last three have a column for each fixed parameter and each effect."""

    copies: Array
    mode: Array  # û
    inverse: Array  # H⁻¹
    score: Array  # r
    tilt: Array  # the slope of log |H| in b
    adjoint: Array  # H⁻¹Λᵀ · tilt
    of_score: Array  # minus the slopes of r
    of_weight: Array  # the slopes of M's lower triangle
    of_log_det: Array  # the slopes of `tilt`, with those of û's equation weighed by the adjoint


class RandomSlopes(Laplace):
    fixed: Regression
    has_exact_hessian = True

    @cached_property
    def _column_sums(self) -> list[ColumnSums]:
        """Of each predictor's columns. The one with the effects has theirs after its own."""
        (place,), (factor,) = self.stacking.places, self.factors
        bases = [part.basis for part in self.predictors]
        bases[place] = np.vstack([bases[place], factor.basis])
        return [ColumnSums(factor.groups, basis) for basis in bases]

    def _sums(self, basis: Array, by_row: NegHessian) -> Array:
        """(k, columns, members, levels): Σ basis · column · the entry of `by_row` that joins their predictors."""
        (place,), (factor,) = self.stacking.places, self.factors
        shape, parts, own = (len(basis), len(by_row[place, place]), factor.levels), [], np.empty(0)
        for k, (predictor, sums) in enumerate(zip(self.predictors, self._column_sums, strict=True)):
            is_zero = not sums.shape[0] or (values := entry(by_row, place, k)).size == 1
            found = np.zeros((sums.shape[0], *shape)) if is_zero else sums(basis[:, None] * values)
            parts.append(found[: predictor.size])
            own = found[predictor.size :] if k == place else own
        return np.concatenate([*parts, own]).swapaxes(0, 1)

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        """A rough refit is quicker with the working Hessian, although it takes more steps."""
        if isinstance(sample, Remembering) and sample.memory.tolerance >= ROUGH:
            return super().derivatives(theta, sample)
        return self.kept.of(self._derivatives, theta, sample)

    def value(self, theta: Array, sample: Sample) -> Array:
        return self.derivatives(theta, sample).value

    def _derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        (theta, start), (inner, copies) = self.recalled(theta, sample), split_weights(sample, self)
        modes, expansions, system = self._expansions(theta, inner, start, mode_precision(sample))
        self.remember(sample, modes)
        (place,), (factor,) = self.stacking.places, self.factors
        terms, first, second = expansions[place]
        (loadings,), root = system.loadings, factor.root(theta[:, self.fixed.size :]).transpose(1, 2, 0)[..., None]
        leverage = (loadings * system.inverse_by_row()[0]).sum(axis=0)
        tilt, score = (
            factor.sums(factor.basis[:, None] * part) for part in (leverage * first[place, place], terms.score[place])
        )
        adjoint = times_small(system.inverse, times_small(root.swapaxes(0, 1), tilt))
        moved = (loadings * factor.by_row(adjoint)).sum(axis=0)
        bent = {pair: leverage * second[pair] - moved * first[pair] for pair in first}
        lines, columns = np.tril_indices(factor.width)
        levels = Levels(
            np.ones(system.log_det.shape) if copies is None else copies,
            self._effects(modes)[0][:, 0],
            system.inverse,
            score,
            tilt,
            adjoint,
            self._sums(factor.basis, terms.neg_hessian),
            self._sums(factor.basis[lines] * factor.basis[columns], first),
            self._sums(factor.basis, bent),
        )
        by_row = Sample(sample.y, None if copies is None else factor.by_row(copies))
        whole = {pair: part + 0.5 * bent[pair] for pair, part in terms.neg_hessian.items()}
        value, gradient, neg_hessian = self.fixed.summed(terms._replace(neg_hessian=whole), by_row)
        value = value - np.vecdot(levels.copies, (levels.mode**2).sum(axis=0) + system.log_det) / 2
        value[self.near_pole(system, leverage)] = np.nan
        total = Derivatives(
            value,
            np.pad(gradient, ((0, 0), (0, factor.size))),
            np.pad(neg_hessian, ((0, 0), (0, factor.size), (0, factor.size))),
        )
        for piece in pieces(factor.levels, len(theta) * self.size):
            slopes, half = self._through_levels(root, Levels(*(part[..., piece] for part in levels)))
            total.gradient[:] += slopes
            total.neg_hessian[:] += half + half.mT
        return total

    def _through_levels(self, root: Array, levels: Levels) -> tuple[Array, Array]:
        """What the levels add to the gradient; and to the negative Hessian, a matrix and its transpose."""
        (factor,), size, (copies, mode, inverse, score, tilt, adjoint, *by_column) = (
            self.factors,
            self.fixed.size,
            levels,
        )
        units = factor.root(np.eye(factor.size)).transpose(1, 2, 0)[..., None, None]  # Λₐ
        shift = np.einsum("ijaml,jml->iaml", units, mode)

        def along(slopes: Array, moves: Array, first: int = 0) -> Array:
            """In every parameter, where b has `moves` from the `first` on."""
            total = np.zeros((*slopes.shape[:-3], self.size, *copies.shape))
            np.einsum("...jml,jaml->...aml", slopes[..., size:, :, :], moves, out=total[..., first:, :, :])
            total[..., :size, :, :] += slopes[..., :size, :, :]
            return total

        of_score, of_weight, of_log_det = by_column
        cells = np.tri(factor.width, dtype=int).cumsum().reshape(factor.width, -1) - 1  # of the lower triangle
        weight, solved = of_score[:, size:], times_small(root, inverse)  # M and ΛH⁻¹
        held, loaded = along(of_score, shift, size), times_small(weight, root)  # S and MΛ
        pull = -times_small(root.swapaxes(0, 1), held)
        pull[:, size:] += np.einsum("ijaml,iml->jaml", units, score)
        du = times_small(inverse, pull)
        db = times_small(root, du)
        db[:, size:] += shift
        dweight = along(of_weight, db)[np.tril(cells) + np.tril(cells, -1).T]
        through = times_small(times_small(solved, root.swapaxes(0, 1)), dweight)  # ΛH⁻¹ΛᵀṀ
        direct = np.einsum("kiaml,kjml->ijaml", units, loaded)
        direct = times_small(inverse, direct + direct.swapaxes(0, 1))  # H⁻¹ times the part of Ḣ that is not Ṁ's

        def total(left: Array, right: Array) -> Array:
            """(members, a, b): the sum over effects and levels."""
            left, right = (part.reshape(-1, *part.shape[-3:]).swapaxes(0, 1) for part in (left, right))
            return outer_sum(left * copies, right)

        gradient = -0.5 * np.einsum("iiaml->aml", through)
        gradient[size:] += np.einsum("iaml,iml->aml", shift, score) - 0.5 * np.einsum("iiaml->aml", direct)
        of_log_det = of_log_det.copy()
        of_log_det[:, size:] /= 2
        half = 0.5 * (total(db, along(of_log_det, db)) - total(du, pull)) - 0.25 * total(
            through, through.swapaxes(0, 1)
        )
        # The lines of Λ's entries have more, as multiples of every parameter's S, u̇ and Ṁ.
        pulled = 0.5 * np.einsum("ijaml,jml->iaml", units, adjoint)
        left = 0.5 * (tilt - times_small(loaded, adjoint))
        on_du = np.einsum("ijaml,iml->jaml", units, left) - times_small(loaded.swapaxes(0, 1), pulled)
        spread = np.einsum("ikaml,jkml->ijaml", units - 0.5 * times_small(root, direct), solved)
        half[:, size:] += total(shift - pulled, held) + total(on_du, du) + total(spread, dweight)
        twice = np.einsum("ikml,kjaml->ijaml", weight, np.einsum("ikaml,kjml->ijaml", units, inverse))
        half[:, size:, size:] += 0.5 * (
            total(twice, np.broadcast_to(units, twice.shape)) - total(shift, held[:, size:])
        )
        half[:, size:, size:] -= 0.25 * total(direct, direct.swapaxes(0, 1))
        return np.vecdot(gradient, copies).T, half

    def information(self, theta: Array, sample: Sample) -> Array:
        return self.derivatives(theta[None], sample).neg_hessian[0]
