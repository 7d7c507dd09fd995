"""A finite mixture of regressions, and the search for its highest maximum."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.attempts import best_of, joined
from lrreport.engine.categories import numbered
from lrreport.engine.families.continuous import Gaussian
from lrreport.engine.families.mixture import Mixed
from lrreport.engine.family import Family
from lrreport.engine.model import Options, Sample
from lrreport.engine.multimodal.partitions import (
    Components,
    NormalSteps,
    binned,
    scatterings,
    splits,
    unlike_leaders,
)
from lrreport.engine.newton import ROUGH, Derivatives, Fits, Objective
from lrreport.engine.predictor import Predictor
from lrreport.engine.regression import Regression

DISPERSION_RATIO = 100.0
"""No continuous component's dispersion is more than this many times another's. Without a bound there is no maximum."""

_SOFT, _FIRM, _STIFF = 30.0, 3e3, 1e7  # of the wall at that bound: while starts compete, for replicates, for answers
_FINALISTS = 4
_BINS, _FINE_BINS = 36, 50  # for each added component; the second where one may be narrow
_CLOSE = 1.0  # of log-likelihood: binning and the soft wall can misrank two maxima by about this


class MixtureRegression(Regression):
    """Fits have their components in rising order of the average of the mean's predictor."""

    family: Mixed
    lacks = frozenset({"profiles"})

    def __init__(self, component: Family, predictors: Sequence[Predictor], count: int, shared: bool) -> None:
        self.single, self.count, self.shared = Regression(component, predictors), count, shared
        mean, *rest = predictors
        self.spreads = 0 if not (rest and rest[0].size) else 1 if shared else count  # those that are estimated
        means = [replace(mean, name=numbered(mean.name, k)) for k in range(count)]
        dispersions = [replace(part, name=numbered(part.name, k)) for part in rest for k in range(self.spreads or 1)]
        odds = [Predictor.intercept(numbered("share", k), self.single.rows) for k in range(1, count)]
        super().__init__(Mixed(component.link, component, count, len(dispersions)), [*means, *dispersions, *odds])
        self._component, self._dispersions = component, slice(count * mean.size, count * mean.size + self.spreads)

    @property
    def is_bounded(self) -> bool:
        return self.spreads > 1 and not self.family.discrete

    @property
    def _is_linear_normal(self) -> bool:
        return isinstance(self._component, Gaussian) and self.family.link.name == "identity"

    @property
    def cost(self) -> float:
        if self._coarse:
            return 3 * super().cost + self._coarse.cost
        return super().cost * (self.count - 1) * (20 if self._is_linear_normal else 100)

    @cached_property
    def reach(self) -> Array:
        reach = np.full(self.size, 3.0)
        reach[: self._dispersions.start] = self.single.reach[0]
        return reach

    @cached_property
    def fewer(self) -> "MixtureRegression | Regression":
        """The same model with one component less."""
        if self.count == 2:
            return self.single
        return MixtureRegression(self._component, self.single.predictors, self.count - 1, self.shared)

    def eta(self, theta: Array, sample: Sample | None = None) -> list[Array]:
        return super().eta(theta, sample and replace(sample, offsets=sample.offsets[:1] * self.count))

    def components(self, theta: Array) -> Components:
        """θ by component. It may also be that of a model with the same family and fewer components."""
        size = self.single.predictors[0].size
        each = size + 1 + (self.spreads > 1)
        count = (theta.shape[-1] + 1 - (self.spreads == 1)) // each
        means, rest = theta[..., : count * size].reshape(*theta.shape[:-1], count, size), theta[..., count * size :]
        spreads, none = min(self.spreads, count), np.zeros((*theta.shape[:-1], 1))
        odds = np.concatenate([none, rest[..., spreads:]], axis=-1)
        log_shares = odds - np.logaddexp.reduce(odds, axis=-1, keepdims=True)
        return Components(means, np.broadcast_to(rest[..., :spreads] if spreads else none, odds.shape), log_shares)

    def packed(self, components: Components) -> Array:
        order = np.argsort(components.means @ self.single.predictors[0].basis.mean(axis=1), axis=-1)
        means = np.take_along_axis(components.means, order[..., None], axis=-2)
        spreads, shares = (np.take_along_axis(part, order, axis=-1) for part in components[1:])
        flat = means.reshape(*order.shape[:-1], self._dispersions.start)
        return np.concatenate([flat, spreads[..., : self.spreads], shares[..., 1:] - shares[..., :1]], axis=-1)

    def halved(self, components: Components) -> Array:
        """The θ of the same distribution as one component less, the last of which is cut in two."""
        means, spreads, shares = components
        return self.packed(
            Components(np.hstack([means, means[:, -1:]]), np.c_[spreads, spreads[:, -1]], self.divided(shares))
        )

    def divided(self, log_shares: Array) -> Array:
        """The last of fewer shares is cut into equal parts, so that every component has one."""
        last = log_shares.shape[1] - 1
        source = np.minimum(np.arange(self.count), last)
        return log_shares[:, source] - np.log(self.count - last) * (source == last)

    def fit_unguarded(self, sample: Sample, start: Array | None, options: Options) -> Fits:
        """The highest maximum that a fixed set of starts leads to. It is never below that at `start`."""
        if not options.is_free:
            return super().fit_unguarded(sample, start, options)
        count, tolerance = options.members(sample, start), options.tolerance
        sample = replace(sample, y=np.broadcast_to(sample.y, (count, self.rows)))
        with np.errstate(all="ignore"):
            members, theta = self._finalists(sample)
            fits = self._finish(sample, members, theta, tolerance)
            fewer = self.fewer.fit(sample, tolerance=min(tolerance, 1e-6))
            unsplit = replace(fewer, theta=self.halved(self.components(fewer.theta)), loglik=fewer.loglik + 1e-9)
            fits = best_of(joined([unsplit, fits]), np.r_[:count, members])
            if start is not None:
                # The search has nothing to learn from a start that is no higher than what it found.
                start = np.broadcast_to(start, (count, self.size))
                heights = self.log_densities(start, sample).sum(axis=1)
                if (higher := np.flatnonzero((heights > fits.loglik + tolerance) | ~fits.converged)).size:
                    fits = fits.improved(higher, self._finish(sample, higher, start[higher], tolerance))
            return replace(fits, theta=self.packed(self.components(fits.theta)))

    def _finish(self, sample: Sample, members: Array, theta: Array, tolerance: float) -> Fits:
        """An optimiser that meets the stiff wall from inside zigzags along it, so a firm one leads the way."""
        firm = Options(max(tolerance, ROUGH * self.is_bounded), penalty=self._wall(_FIRM))
        fits = self.optimise(sample, members, theta, firm)
        if tolerance < ROUGH and self.is_bounded:
            return self.optimise(sample, members, fits.theta, Options(tolerance, penalty=self._wall(_STIFF)))
        return fits

    @cached_property
    def _coarse(self) -> "MixtureRegression | None":
        """Where the rows differ only in their response, the same model of a few bins, on which to try the starts."""
        predictors, count = self.single.predictors, (_FINE_BINS if self.is_bounded else _BINS) * (self.count - 1)
        alike = all(part.is_constant and part.offset.size == 1 for part in predictors)
        if not (alike and self._is_linear_normal and self.rows > 2 * count):
            return None
        bins = [part.take(np.arange(count)) for part in predictors]
        return MixtureRegression(self._component, bins, self.count, self.shared)

    def _finalists(self, sample: Sample) -> tuple[Array, Array]:
        """Members, and for each the distinct maxima that come close to its highest."""
        if self._coarse is None or sample.offsets:
            return self._from_all_starts(sample)
        means, totals, lost = binned(sample.y, sample.weigh(np.ones(1)), self._coarse.rows)
        # Components that are hardly wider than the bins need the rows themselves. Many empty bins foretell that.
        members, theta = np.flatnonzero((totals > 0).mean(axis=1) > 0.3), np.empty((0, self.size))
        if members.size:
            places, theta = self._coarse._from_all_starts(Sample(means, totals).take(members))
            members = members[places]
        widest = self.components(theta).log_dispersions.max(axis=1) + self.single.predictors[1].offset
        kept = ~np.isin(members, members[~(lost[members] < 0.05 * np.exp(widest))])
        if not (again := np.setdiff1d(np.arange(len(sample)), members[kept])).size:
            return members, theta
        places, found = self._from_all_starts(sample.take(again))
        return np.r_[members[kept], again[places]], np.r_[theta[kept], found]

    def _from_all_starts(self, sample: Sample) -> tuple[Array, Array]:
        prepare, starts = self._by_normal_steps if self._is_linear_normal else self._by_weighted_fits, []
        for piece in pieces(len(sample), self.rows * self.single.size, cells=65_536):
            some = sample.take(piece)
            single = self.single.fit(some, tolerance=1e-6).theta
            fewer = single if self.count == 2 else self.fewer.fit(some, tolerance=1e-6).theta
            members, theta = prepare(some, single, self._partitions(some, single, fewer))
            starts.append((members + piece.start, theta))
        members, theta = map(np.concatenate, zip(*starts, strict=True))
        fits = self.optimise(sample, members, theta, Options(ROUGH, penalty=self._wall(_SOFT)))
        order = np.lexsort((-fits.loglik, members))
        members, heights = members[order], fits.loglik[order]
        is_first = np.diff(members, prepend=-1) > 0
        close = heights > heights[is_first][members] - (_CLOSE if self.is_bounded else _CLOSE / 10)
        kept = is_first | (close & (np.diff(heights, prepend=np.inf) < -ROUGH))
        return members[kept], fits.theta[order[kept]]

    def _standardised(self, y: Array, eta: Sequence[Array]) -> Array:
        moments = self._component.moments(eta)
        assert moments is not None
        return (y - moments[0]) / np.sqrt(moments[1] + 1e-300)

    def _partitions(self, sample: Sample, single: Array, fewer: Array) -> Iterator[Array]:
        """(members, components, rows): each start's memberships."""
        basis, eta = self.single.predictors[0].basis, self.fewer.eta(fewer, sample)
        parts, chances = [eta], np.ones((1, *sample.y.shape))
        if isinstance(family := self.fewer.family, Mixed):
            parts, chances = family.parts(eta), family.memberships(sample.y, eta)
        for k, part in enumerate(parts):
            for new in splits(self._standardised(sample.y, part), sample.weigh(chances[k]), basis, self.spreads > 1):
                partition = np.stack([*chances, chances[k] * new], axis=1)
                partition[:, k] -= partition[:, -1]
                yield partition
        residuals = self._standardised(sample.y, self.single.eta(single, sample))
        yield from scatterings(residuals / residuals.std(axis=1, keepdims=True), basis, self.count)

    def _by_normal_steps(self, sample: Sample, single: Array, partitions: Iterator[Array]) -> tuple[Array, Array]:
        mean, spread = self.single.predictors
        log_variance = single[:, mean.size :] if spread.size else np.zeros((len(single), 1))
        scale = np.exp(log_variance / 2)
        residuals = (sample.y - self.single.eta(single, sample)[0]) / scale
        ratio = {0: None, 1: 1.0}.get(self.spreads, DISPERSION_RATIO)
        steps = NormalSteps(mean.basis, residuals, np.exp(-spread.offset), sample.weigh(np.ones(1)), ratio)
        components, values = steps.optimise(partitions)
        leaders = unlike_leaders(components, values, _FINALISTS * (self.count - 1))
        members, ranks = np.nonzero(~(np.take_along_axis(values, leaders, 1) < values.max(axis=1, keepdims=True) - 2))
        means, spreads, shares = (part[members, leaders[members, ranks]] for part in components)
        means = single[members, None, : mean.size] + means * scale[members, None]
        return members, self.packed(Components(means, spreads + log_variance[members], shares))

    def _by_weighted_fits(self, sample: Sample, single: Array, partitions: Iterator[Array]) -> tuple[Array, Array]:
        """One M step from each partition. Every row keeps a small part in each component, so that all can be fitted."""
        members, size = np.repeat(np.arange(len(single)), self.count), self.single.predictors[0].size
        repeated, starts = sample.take(members), []
        for partition in partitions:
            weights = repeated.weigh(partition.reshape(-1, self.rows) + 0.02 / self.rows)
            fits = self.single.fit(replace(repeated, weights=weights), single[members], tolerance=0.01)
            theta, counts = fits.theta.reshape(len(single), self.count, -1), weights.sum(axis=1).reshape(-1, self.count)
            spreads = theta[..., size] if self.spreads else np.zeros_like(counts)
            spreads = np.maximum(spreads, spreads.max(axis=1, keepdims=True) - np.log(DISPERSION_RATIO))
            if self.spreads == 1:
                spreads = np.ones_like(counts) * np.log(np.average(np.exp(spreads), 1, counts, keepdims=True))
            starts.append(self.packed(Components(theta[..., :size], spreads, np.log(counts))))
        return np.tile(np.arange(len(single)), len(starts)), self.inside(np.concatenate(starts))

    def _wall(self, stiffness: float) -> Objective | None:
        """A penalty of `stiffness` times the square by which any two log dispersions are too far apart."""
        first, second = np.nonzero(~np.eye(self.spreads, dtype=bool))
        unit = np.eye(self.size)[self._dispersions]
        differences = unit[first] - unit[second]

        def penalty(theta: Array, members: Array) -> Derivatives:
            excess = theta @ differences.T - np.log(DISPERSION_RATIO)
            pressure = 2 * stiffness * (excess > -1e-9)
            neg_hessian = (differences.T * pressure[:, None]) @ differences
            return Derivatives(-np.vecdot(pressure, excess**2) / 2, -(pressure * excess) @ differences, neg_hessian)

        return penalty if self.is_bounded else None
