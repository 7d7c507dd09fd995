"""A linear mixed model with one residual variance, on fewer rows that give the same likelihood.

The rows are rotated so that the effects act, through a matrix R, on only as many as there are effects. All other rows
are independent, and are rotated into one for each column of the mean and one for the residual.
"""

from abc import abstractmethod

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.mixed.coupling import Dense
from lrreport.engine.mixed.gaussian import Covariance, GaussianModel
from lrreport.engine.mixed.matrices import invert_small, times_small
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.mixed.system import Elimination
from lrreport.engine.model import Sample
from lrreport.engine.predictor import Predictor

_LEAST = 1e-7  # a diagonal entry of Λ / σ that the likelihood cannot tell from zero, but that can be divided by
_NO_LENGTH = 1e-13  # an eigenvalue of ZᵀZ, beside the largest, that is rounding error


class Condensed(GaussianModel):
    def __init__(self, whole: MixedModel, restricted: bool) -> None:
        mean, dispersion = whole.predictors
        self.whole, self.restricted, self.effects = whole, restricted, whole.layout.size
        self.spare = whole.rows - self.effects
        between, left = self._split(mean.basis)
        self.within, triangle = np.linalg.qr(left.T)
        basis = np.hstack([between, triangle.T, np.zeros((mean.size, 1))])
        predictors = [Predictor("mean", basis, np.zeros(1)), dispersion.take(np.zeros(basis.shape[1], dtype=int))]
        super().__init__(whole.family, predictors, [(factor.name, factor.size) for factor in whole.factors])
        self.clusters, self.reach = np.zeros(self.rows, dtype=int), whole.reach

    @abstractmethod
    def _split(self, values: Array) -> tuple[Array, Array]:
        """Coordinates along the effects' axes, (vectors, effects), and what is left in the rows."""

    def sample(self, sample: Sample) -> Sample:
        between, left = self._split(sample.y - sum(sample.offsets[:1], self.whole.predictors[0].offset))
        within = left @ self.within
        rest = np.linalg.norm(left - within @ self.within.T, axis=1, keepdims=True)
        return Sample(np.hstack([between, within, rest]), offsets=(np.zeros((1, 1)), *sample.offsets[1:]))

    @property
    def width(self) -> int:
        return 3 * self.rows + self.whole.layout.cells // 16

    def bend(self, theta: Array, gradient: Array, neg_hessian: Array) -> None:
        self.whole.bend(theta, gradient, neg_hessian)

    def constant(self, theta: Array, sample: Sample) -> Array:
        return np.zeros(1)

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        return self.sample(Sample(self.whole.simulate(theta, rng, count))).y


def _axes_and_lengths(squares: Array) -> tuple[Array, Array]:
    sizes, axes = np.linalg.eigh(squares)
    return axes, np.sqrt(np.where(sizes > _NO_LENGTH * sizes[..., -1:], sizes, 0))[..., None, :]


class OneFactor(Condensed):
    """Each level has its own small R."""

    def __init__(self, whole: MixedModel, restricted: bool) -> None:
        (self.factor,) = (factor,) = whole.factors
        axes, lengths = _axes_and_lengths(factor.sums(factor.basis[:, None] * factor.basis).transpose(2, 0, 1))
        self.roots = np.ascontiguousarray((axes * lengths).T)
        whiten = factor.by_row((axes / np.where(lengths > 0, lengths, np.inf)).T)
        self.axes = np.einsum("ian,an->in", whiten, factor.basis)
        super().__init__(whole, restricted)

    def _split(self, values: Array) -> tuple[Array, Array]:
        along = [self.factor.sums(axis * values) for axis in self.axes]
        return np.hstack(along), values - sum(a * self.factor.by_row(b) for a, b in zip(self.axes, along, strict=True))

    def covariance(self, theta: Array, sample: Sample) -> Covariance:
        return LevelsCovariance(self, theta, sample)


class LevelsCovariance(Covariance):
    """σ²I + TTᵀ for each level's few, where T = RΛ, and σ² for each of the rest."""

    def __init__(self, model: OneFactor, theta: Array, sample: Sample) -> None:
        self.model, factor, log_variance = model, model.factor, model.eta(theta, sample)[1]
        self.variance, self.own = np.exp(log_variance), model.predictors[1].size
        self.loadings = factor.root(theta[:, model.blocks[factor.name]]).transpose(2, 0, 1) @ model.roots[:, None]
        blocks = np.einsum("icmg,jcmg->ijmg", self.loadings, self.loadings)
        self.inverse, log_det = invert_small(blocks + np.eye(factor.width)[..., None, None] * self.variance)
        self.log_det = log_det.sum(axis=1, keepdims=True) + model.spare * log_variance

    def _levels(self, values: Array) -> Array:
        """A view of the levels' rows, as (effects, ..., members, levels)."""
        width, _, levels = self.model.roots.shape
        return np.moveaxis(values[..., : width * levels].reshape(*values.shape[:-1], width, levels), -2, 0)

    def solve(self, values: Array) -> Array:
        result = values * (1 / self.variance)
        self._levels(result)[...] = times_small(self.inverse, self._levels(values))
        return result

    def _by_parameter(self, residual: Array, effects: Array) -> Array:
        result = np.zeros((self.own + effects.shape[1], *residual.shape))
        result[: self.own], self._levels(result[self.own :])[...] = residual, effects
        return result

    def slopes(self, values: Array) -> Array:
        (lines, columns), roots, levels = self.model.factor.entries, self.model.roots, self._levels(values)
        plain, loaded = np.einsum("iag,img->amg", roots, levels), np.einsum("icmg,img->cmg", self.loadings, levels)
        effects = roots[:, lines, None] * loaded[columns] + self.loadings[:, columns] * plain[lines]
        return self._by_parameter(values * self.variance, effects)

    def traces(self) -> Array:
        lines, columns = self.model.factor.entries
        residual = np.zeros((len(self.variance), self.model.rows))
        residual[:, -1], self._levels(residual)[...] = (
            self.model.spare,
            np.einsum("iimg->img", self.inverse) * self.variance,
        )
        solved = times_small(self.inverse, self.loadings)
        return self._by_parameter(residual, 2 * self.model.roots[:, lines, None] * solved[:, columns])


class SeveralFactors(Condensed):
    """One dense R serves all the effects, so there must be few."""

    def __init__(self, whole: MixedModel, restricted: bool) -> None:
        layout, (lead, *others) = whole.layout, whole.factors
        columns = np.vstack([factor.columns() for factor in whole.factors])
        axes, lengths = _axes_and_lengths(columns @ columns.T)
        self.root, self.axes = axes * lengths, (axes / np.where(lengths > 0, lengths, np.inf)).T @ columns  # Rᵀ
        rest = np.concatenate([factor.basis for factor in others])[:, None]
        self.leading = lead.sums(lead.basis[:, None] * lead.basis)  # and so on: the blocks of ZᵀZ
        self.cross, self.rest = (
            layout.cross_sums(lead.basis[:, None, None] * rest),
            layout.rest_sums(rest[:, None] * rest),
        )
        self.is_diagonal = all(factor.size == factor.width for factor in others)
        cells = [  # of each entry of the others' Λ: on the diagonal if all are, and else in the whole matrix
            slots[i] if self.is_diagonal else slots[i] * layout.rest + slots[j] % layout.rest
            for factor, slots in zip(others, layout.slots, strict=True)
            for i, j in zip(*factor.entries, strict=True)
        ]
        size = layout.count * layout.rest if self.is_diagonal else self.rest.size
        self.entries = np.array([np.bincount(each, minlength=size) for each in cells], dtype=float)
        self.diagonal = np.concatenate([whole.blocks[factor.name].start + factor.diagonal for factor in whole.factors])
        super().__init__(whole, restricted)

    def _split(self, values: Array) -> tuple[Array, Array]:
        along = values @ self.axes.T
        return along, values - along @ self.axes

    def covariance(self, theta: Array, sample: Sample) -> Covariance:
        return FactorsCovariance(self, theta, sample)


class FactorsCovariance(Covariance):
    """σ²I + TTᵀ, where T = RΛ, by way of H = I + ΛᵀZᵀZΛ / σ²; and σ² for each of the other rows."""

    def __init__(self, model: SeveralFactors, theta: Array, sample: Sample) -> None:
        factors, layout, log_variance = model.whole.factors, model.whole.layout, model.eta(theta, sample)[1]
        self.model, self.layout, self.own = model, layout, model.predictors[1].size
        self.variance, self.deviation = np.exp(log_variance), np.exp(log_variance / 2)
        relative = theta / self.deviation
        relative[:, model.diagonal] = np.copysign(
            np.abs(relative[:, model.diagonal]).clip(_LEAST), relative[:, model.diagonal]
        )
        self.roots = [factor.root(relative[:, model.blocks[factor.name]]) for factor in factors]  # Λ / σ
        rest = relative[:, -len(model.entries) :] @ model.entries
        self.system = Elimination(layout, np.einsum("mai,abl,mbj->ijml", self.roots[0], model.leading, self.roots[0]))
        if model.is_diagonal:
            rest = rest.reshape(-1, layout.count, 1, layout.rest)
            cross, rest = model.cross * rest, model.rest * (rest.mT @ rest)
        else:
            rest = rest.reshape(-1, *model.rest.shape[1:])
            cross, rest = model.cross @ rest, rest.mT @ model.rest @ rest
        self.coupling = Dense(layout, np.einsum("mia,imbjr->ambjr", self.roots[0], cross), self.system.inverse)
        self.system.couple(self.coupling, rest)
        self.log_det = self.system.log_det.sum(axis=1, keepdims=True) + model.whole.rows * log_variance

    def _to_effects(self, values: Array) -> tuple[list[Array], list[Array]]:
        """Rᵀ · values, and Λᵀ / σ times that."""
        members, count = max(len(self.variance), values.shape[1]), self.model.effects
        plain = (values[..., :count].reshape(-1, count) @ self.model.root.T).reshape(len(values), -1, count)
        parts = self.layout.split(np.broadcast_to(plain, (len(values), members, count)))
        return parts, [np.einsum("mij,ivml->jvml", root, part) for root, part in zip(self.roots, parts, strict=True)]

    def _to_rows(self, flat: Array) -> Array:
        rows = np.zeros((*flat.shape[:2], self.model.rows))
        rows[..., : self.model.effects] = (flat.reshape(-1, flat.shape[2]) @ self.model.root).reshape(flat.shape)
        return rows

    def solve(self, values: Array) -> Array:
        solved = zip(self.roots, self.system.solve(self._to_effects(values)[1]), strict=True)
        effects = [np.einsum("mij,jvml->ivml", root, part) for root, part in solved]
        rows = self._to_rows(self.layout.joined(effects))
        rows -= values
        return np.multiply(rows, -1 / self.variance, out=rows)

    def slopes(self, values: Array) -> Array:
        factors, (plain, loaded) = self.model.whole.factors, self._to_effects(values[None])
        flat = np.zeros((self.model.size - self.model.whole.fixed.size, len(values), self.model.effects))
        entries = ((f, i, j) for f, factor in enumerate(factors) for i, j in zip(*factor.entries, strict=True))
        parts = self.layout.split(flat)
        for k, (f, i, j) in enumerate(entries):
            parts[f][:, k] = self.roots[f][:, :, j].T[..., None] * plain[f][i]
            parts[f][i, k] += loaded[f][j, 0]
        return np.concatenate([(values * self.variance)[None][: self.own], self._to_rows(flat * self.deviation)])

    def traces(self) -> Array:
        """For an entry of Λ, twice the sum of its cells in ZᵀV⁻¹ZΛ, which is Λ⁻ᵀ(I − H⁻¹)."""
        blocks = self.system.diagonal_blocks(self.coupling.added(self.coupling.solved @ self.system.rest_inverse))
        taken = [each.shape[3] * np.eye(len(each)) - each.sum(axis=3).T for each in blocks]
        triples = zip(self.model.whole.factors, self.roots, taken, strict=True)
        sums = np.hstack([np.linalg.solve(root.mT, each)[:, *factor.entries] for factor, root, each in triples])
        traces = np.zeros((self.own + sums.shape[1], len(sums), self.model.rows))
        traces[: self.own, :, -1] = self.model.whole.rows - sum(np.einsum("mii->m", each) for each in taken)
        traces[self.own :, :, -1] = (2 * sums / self.deviation).T
        return traces
