"""Linear mixed models: V = D + TTᵀ, for residual variances D and the random effects' loadings T."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.mixed.condensed import Condensed, OneFactor, SeveralFactors
from lrreport.engine.mixed.factor import Factor, Sums
from lrreport.engine.mixed.gaussian import Covariance, GaussianModel
from lrreport.engine.mixed.layout import Effects
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.mixed.patterned import PatternedModel
from lrreport.engine.mixed.system import System
from lrreport.engine.model import Model, Options, Sample
from lrreport.engine.newton import ROUGH, Fits

_FEW_EFFECTS = 500  # of several factors, up to which one dense rotation of the rows pays
_MOST_AXIS_CELLS = 10_000_000
_MANY_MEMBERS = 10  # and the batch that repays finding it
_COSTLY_ORDER = 1000  # of the dense matrix of crossed effects
_NEGLIGIBLE = 2e-4  # of a standard deviation


class EffectsCovariance(Covariance):
    """V⁻¹ = W − WTH⁻¹TᵀW and |V| = |H| / |W|, with W = D⁻¹."""

    def __init__(self, model: "LinearMixed", theta: Array, sample: Sample) -> None:
        self.factors, self.basis = model.factors, model.predictors[1].basis
        log_variances = model.eta(theta, sample)[1]
        self.variances, self.present = np.exp(log_variances), sample.weigh(np.ones((1, 1)))
        self.system = System(model.layout, model.loadings(theta), self.present / self.variances)
        self.log_det = self.system.log_det + model.cluster_sums(self.present * log_variances)

    def solve(self, values: Array) -> Array:
        return self.system.weights * self.system.smooth(values)[1]

    def slopes(self, values: Array) -> Array:
        residual = self.basis[:, None] * (values * self.variances / np.where(self.present > 0, self.present, 1))
        pairs = zip(self.factors, self.system.loadings, strict=True)
        return np.concatenate([residual, *(factor.slopes(loadings, values) for factor, loadings in pairs)])

    def traces(self) -> Array:
        inverse = [self.system.weights * part for part in self.system.inverse_by_row()]
        leverage = sum((part * own).sum(axis=0) for part, own in zip(self.system.loadings, inverse, strict=True))
        pairs = zip(self.factors, inverse, strict=True)
        effects = (2 * factor.basis[factor.entries[0], None] * own[factor.entries[1]] for factor, own in pairs)
        return np.concatenate([self.basis[:, None] * (self.present - leverage), *effects])


class GaussianMixed(GaussianModel, MixedModel):
    """A Gaussian model whose ψ ends with the entries of each Λ."""

    bend = MixedModel.bend

    def steps(self, theta: Array) -> Array:
        return super().steps(theta) * self.scales(theta[None])[0]


class LinearMixed(PatternedModel, GaussianMixed):
    def __init__(self, fixed: Model, factors: Sequence[Factor], restricted: bool = False) -> None:
        MixedModel.__init__(self, fixed, factors)
        self.restricted = restricted
        self._last: tuple[bytes, EffectsCovariance] | None = None

    @cached_property
    def cluster_sums(self) -> Sums:
        return Sums(self.clusters, self.layout.count)

    @property
    def width(self) -> int:
        return (self.rows + self.layout.cells) * 2

    @property
    def traits(self) -> Array | None:
        return self.factors[0].basis if len(self.factors) == 1 else None

    def dense(self, theta: Array, rows: Array) -> tuple[Array, Array]:
        (factor,), dispersion, same = self.factors, self.predictors[1].take(rows), np.eye(len(rows))
        residual = np.exp(theta[:, self.blocks[dispersion.name]] @ dispersion.basis + dispersion.offset)[:, None] * same
        basis, (lines, columns) = factor.basis[:, rows], factor.entries
        loadings = factor.root(theta[:, self.blocks[factor.name]]).mT @ basis
        half = basis[lines, None, :, None] * loadings.swapaxes(0, 1)[columns, :, None]
        slopes = np.concatenate([dispersion.basis[:, None, None] * residual, half + half.mT])
        return residual + loadings.mT @ loadings, slopes

    def cost_by_rows(self, weighted: bool) -> float:
        work = self.size * (1 + self.restricted * 2) * sum(factor.width for factor in self.factors)
        if len(self.factors) == 1 and self._condensed and not weighted:
            return 3e4 + 10 * self.rows + 25 * work * self._condensed.rows
        return 1e5 + 6 * (15 * work * self.rows + self.layout.cost)

    def covariance(self, theta: Array, sample: Sample) -> EffectsCovariance:
        """The last one of a single fit is kept, since every description of that fit needs it."""
        if len(theta) > 1 or sample.weights is not None or len(sample.offsets) > 1:
            return EffectsCovariance(self, theta, sample)
        key = theta[0, self.predictors[0].size :].tobytes()
        if (last := self._last) is None or last[0] != key:
            self._last = last = None  # so that the next can have its memory
            self._last = last = key, EffectsCovariance(self, theta, sample)
        return last[1]

    def _optimise_sparingly(self, sample: Sample, members: Array, start: Array, tolerance: float) -> Fits:
        """Where each V is costly, the variances stay where they were last tried once the next step is negligible.

        That V then serves every description of the fit. The log-likelihood is still the maximum, to about 1e-6.
        """
        start = self.with_best_mean(start, sample.take(members))
        fits, size = super().optimise_by_rows(sample, members, start, Options(ROUGH)), self.predictors[0].size
        assert self._last is not None
        tried, found = np.frombuffer(self._last[0]), fits.theta[0, size:]
        scales = np.ones(self.size)  # the residual variance is on the log scale
        for factor in self.factors:
            block = self.blocks[factor.name]
            scales[block] = np.abs(factor.root(fits.theta[:, block])[0].diagonal())[factor.entries[1]]
        if fits.converged[0] and (np.abs(found - tried) < _NEGLIGIBLE * scales[size:]).all():
            found[:] = tried
            return fits
        return super().optimise_by_rows(sample, members, fits.theta, Options(tolerance))

    def take_over(self, fitted: Model) -> None:
        """Two models that differ only in the mean have one V, and the larger's fit starts at the smaller's last."""
        if not isinstance(fitted, LinearMixed) or fitted._last is None or len(fitted.factors) != len(self.factors):
            return
        if all(map(np.array_equal, self._variance_arrays(), fitted._variance_arrays())):
            key, covariance = fitted._last[0], copy(fitted._last[1])
            covariance.columns, self.layout, self._last = None, fitted.layout, (key, covariance)

    def _variance_arrays(self) -> Iterator[Array]:
        """All that V depends on, beside its parameters."""
        yield from (self.predictors[1].basis, self.predictors[1].offset)
        for factor in self.factors:
            yield from (factor.groups, factor.basis, np.array(factor.widths))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def conditional(self, theta: Array, sample: Sample) -> tuple[Effects, System]:
        system = self.covariance(theta, sample).system
        return system.smooth((sample.y - self.eta(theta, sample)[0])[None])[0], system

    @cached_property
    def _condensed(self) -> Condensed | None:
        dispersion = self.predictors[1]
        if not dispersion.is_constant or dispersion.offset.size > 1:
            return None
        if len(self.factors) == 1:
            return OneFactor(self, self.restricted)
        effects = self.layout.size
        pays = effects <= min(_FEW_EFFECTS, self.rows / 2) and effects * self.rows <= _MOST_AXIS_CELLS
        return SeveralFactors(self, self.restricted) if pays else None

    def optimise_by_rows(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        by_row = sample.weights is not None or any(part.shape[1] > 1 for part in sample.offsets[1:])
        is_plain = sample.weights is None and len(sample.offsets) <= 1 and options.is_free
        if is_plain and len(members) == 1 and self.layout.rest >= _COSTLY_ORDER and options.tolerance < ROUGH:
            return self._optimise_sparingly(sample, members, start, options.tolerance)
        if by_row or (len(self.factors) > 1 and len(members) < _MANY_MEMBERS) or not self._condensed:
            return super().optimise_by_rows(sample, members, start, options)
        fits = self._condensed.optimise(self._condensed.sample(sample), members, start, options)
        return fits.plus(self.constant(start, sample))
