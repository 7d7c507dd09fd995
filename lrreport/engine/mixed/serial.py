"""Random effects beside correlated residuals: V = B + TTᵀ, for a residual covariance B (Pinheiro and Bates, 2000).

By Woodbury's identity V⁻¹ = B⁻¹ − UH⁻¹Uᵀ and |V| = |B| |H|, with U = B⁻¹T and H = I + TᵀU. Each cluster has its own
H. Its effects take numbered slots, so T is (slots, members, rows) however many clusters there are.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, first_rows, ranks_within
from lrreport.engine.mixed.correlated import CorrelatedResiduals
from lrreport.engine.mixed.factor import Factor, Sums, connected
from lrreport.engine.mixed.gaussian import Covariance
from lrreport.engine.mixed.layout import Effects
from lrreport.engine.mixed.linear import GaussianMixed
from lrreport.engine.mixed.matrices import invert
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.model import Sample


class SerialCovariance(Covariance):
    def __init__(self, model: "CorrelatedMixed", theta: Array, sample: Sample) -> None:
        self.model, self.loadings = model, model.loadings(theta)
        self.residual = model.fixed.covariance(theta, sample)
        by_slot = np.zeros((model.slot_count, len(theta), model.rows))
        for slots, loadings in zip(model.row_slots, self.loadings, strict=True):
            np.put_along_axis(by_slot, slots[:, None], loadings * self.residual.present, axis=0)
        self.solved = self.residual.solve(by_slot) * self.residual.present
        padded = model.padded(self.solved)
        self.inverse, log_det = invert(model.padded(by_slot).mT @ padded + np.eye(model.slot_count))
        self._padded, self._gain = padded, padded @ self.inverse  # U, and V⁻¹T = UH⁻¹
        self.log_det = log_det + model.unit_sums(self.residual.log_det)

    def modes(self, values: Array) -> Array:
        """TᵀV⁻¹ · values: (members, clusters, slots, vectors)."""
        return self._gain.mT @ self.model.padded(values)

    def solve(self, values: Array) -> Array:
        plain = self.residual.solve(values * self.residual.present) * self.residual.present
        return plain - self.model.unpadded(self._padded @ self.modes(values))

    def slopes(self, values: Array) -> Array:
        pairs = zip(self.model.factors, self.loadings, strict=True)
        return np.concatenate([self.residual.slopes(values), *(f.slopes(loadings, values) for f, loadings in pairs)])

    def traces(self) -> Array:
        gain = self.model.unpadded(self._gain)
        traces = [self.residual.traces() * self.residual.present]
        for solved, partner in zip(self.solved, gain, strict=True):
            traces[0] -= self.residual.slopes(solved) * partner
        for factor, slots in zip(self.model.factors, self.model.row_slots, strict=True):
            lines, columns = factor.entries
            traces.append(2 * factor.basis[lines, None] * np.take_along_axis(gain, slots[columns, None], axis=0))
        return np.concatenate(traces)


class CorrelatedMixed(GaussianMixed):
    fixed: CorrelatedResiduals

    def __init__(self, fixed: CorrelatedResiduals, factors: Sequence[Factor]) -> None:
        MixedModel.__init__(self, fixed, factors)
        self.restricted, self.clusters = fixed.restricted, connected([fixed.clusters, *(f.groups for f in factors)])
        filled, self.level_slots = np.zeros(self.clusters.max() + 1, dtype=int), []
        for factor in factors:
            owners = factor.by_level(self.clusters)
            slots = filled[owners] + ranks_within(owners) * factor.width + np.arange(factor.width)[:, None]
            self.level_slots.append((owners, slots))
            filled += np.bincount(owners) * factor.width
        self.row_slots = [f.by_row(slots) for f, (_, slots) in zip(factors, self.level_slots, strict=True)]
        self.slot_count, self._ranks = int(filled.max()), ranks_within(self.clusters)
        self._shape = (len(filled), int(self._ranks.max()) + 1)

    @cached_property
    def unit_sums(self) -> Sums:
        return Sums(self.clusters[first_rows(self.fixed.clusters)], self._shape[0])

    @property
    def cells(self) -> int:
        return self.slot_count * self._shape[0] * self._shape[1]

    @property
    def width(self) -> int:
        return self.fixed.width + self.cells

    @property
    def cost(self) -> float:
        return self.fixed.cost_by_rows(weighted=False) * (2 + self.slot_count / 2) + self.cells * (
            100 + self.slot_count
        )

    def padded(self, values: Array) -> Array:
        """From (vectors, members, rows) to (members, clusters, rows of the largest cluster, vectors)."""
        padded = np.zeros((values.shape[1], *self._shape, len(values)))
        padded[:, self.clusters, self._ranks] = np.moveaxis(values, 0, -1)
        return padded

    def unpadded(self, padded: Array) -> Array:
        return np.moveaxis(padded[:, self.clusters, self._ranks], -1, 0)

    def covariance(self, theta: Array, sample: Sample) -> SerialCovariance:
        return SerialCovariance(self, theta, sample)

    def _effects(self, by_slot: Array) -> Effects:
        return [by_slot[:, owners, slots, 0].swapaxes(0, 1)[:, None] for owners, slots in self.level_slots]

    def _conditional(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        covariance = self.covariance(theta, sample)
        return covariance.modes((sample.y - self.eta(theta, sample)[0])[None]), covariance.inverse

    def conditional_modes(self, theta: Array, sample: Sample) -> Effects:
        return self._effects(self._conditional(theta, sample)[0])

    def predicted_effects(self, theta: Array, sample: Sample) -> tuple[Effects, Effects]:
        modes, inverse = self._conditional(theta[None], sample)
        blocks = [
            inverse[0, at[:, None, None], slots.T[:, :, None], slots.T[:, None]] for at, slots in self.level_slots
        ]
        return self._effects(modes), blocks

    def conditional_draw(self, theta: Array, sample: Sample) -> Effects:
        modes, inverse = self._conditional(theta[None], sample)
        return self._effects(
            modes + np.linalg.cholesky(inverse) @ np.random.default_rng(0).standard_normal(modes.shape)
        )

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        effects = self.added(self.loadings(theta[None]), self.drawn(rng, count))[0]
        return effects + self.fixed.simulate(theta[: self.fixed.size], rng, count)

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """What penalised least squares leaves of the mean's columns, in the whitened rows and in the effects."""
        basis, covariance = self.predictors[0].basis, self.covariance(theta[None], sample)
        effects = covariance.modes(basis[:, None])[0]
        left = basis.copy()
        for slots, loadings in zip(self.row_slots, covariance.loadings, strict=True):
            left -= (effects[self.clusters, slots] * loadings[:, 0, :, None]).sum(axis=0).T
        left = self.fixed.whitened(left, theta, sample) * np.sqrt(sample.weigh(np.ones(1)))
        lines = np.vstack([left.T, effects.reshape(-1, len(basis))])
        owners = np.r_[np.arange(self.rows), first_rows(self.clusters).repeat(self.slot_count)]
        return np.pad(lines, ((0, 0), (0, self.size - len(basis)))), owners

    def _by_moments(self, theta: Array, sample: Sample) -> Array:
        """The effects take up much of the correlation that the residuals of least squares show."""
        theta[:, self.blocks["correlation"]] /= 2
        return super()._by_moments(theta, sample)
