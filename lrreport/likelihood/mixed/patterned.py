"""The choice between climbing on the rows and on the sums of products of like clusters."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, distinct_rows, pieces
from lrreport.likelihood.mixed.gaussian import GaussianModel
from lrreport.likelihood.mixed.patterns import Tallies, Tally, patterns_of
from lrreport.likelihood.model import Sample
from lrreport.likelihood.newton import Fits, Local, Objective, maximise

_PATTERN_COST = 1e6  # nominal nanoseconds that each pattern adds to a climb, however few the members


class PatternedModel(GaussianModel):
    """Where many clusters share few covariance matrices, it climbs on their sums of products instead of the rows."""

    @property
    @abstractmethod
    def traits(self) -> Array | None:
        """(traits, rows): all that a row brings to V beside its variance. None if that does not settle V."""

    @abstractmethod
    def dense(self, theta: Array, rows: Array) -> tuple[Array, Array]:
        """V among the rows of one cluster, (members, d, d), and its slopes in ψ, (parameters, members, d, d)."""

    @abstractmethod
    def cost_by_rows(self, weighted: bool) -> float: ...

    def climb_by_rows(
        self,
        sample: Sample,
        members: Array,
        start: Array,
        tolerance: float,
        within: Array | None,
        penalty: Objective | None,
    ) -> Fits:
        return super().climb(sample, members, start, tolerance, within, penalty)

    @cached_property
    def _tallies(self) -> Tallies | None:
        if (traits := self.traits) is None:
            return None
        mean, dispersion = self.predictors
        marks = distinct_rows(np.vstack([traits, dispersion.basis, np.broadcast_to(dispersion.offset, self.rows)]).T)[1]
        return Tallies(mean.basis, patterns_of(self.clusters, marks), self.dense)

    @cached_property
    def _cost_by_tallies(self) -> float:
        if self._tallies is None:
            return np.inf
        widths = np.array([rows.shape[1] for rows in self._tallies.rows])
        return float(15 * self.rows + (2e4 + self.size * widths**2 * (40 + widths)).sum())

    @property
    def cost(self) -> float:
        return min(self.cost_by_rows(weighted=False), self._cost_by_tallies)

    def climb(
        self,
        sample: Sample,
        members: Array,
        start: Array,
        tolerance: float,
        within: Array | None = None,
        penalty: Objective | None = None,
    ) -> Fits:
        """Any member that the sums of products serve badly climbs again on the rows."""
        if not self._prefers_tallies(sample, len(members)):
            return self.climb_by_rows(sample, members, start, tolerance, within, penalty)
        assert self._tallies is not None
        fits = self._climb_by_tallies(self._tallies, sample, members, start, tolerance, within, penalty)
        if (again := np.flatnonzero(~(fits.converged & self._tallies.is_well_conditioned(fits.theta)))).size:
            start = start if len(start) == 1 else start[again]
            found = self.climb_by_rows(sample, members[again], start, tolerance, within, penalty)
            fits.theta[again], fits.loglik[again], fits.converged[again] = found.theta, found.loglik, found.converged
        return fits

    def _prefers_tallies(self, sample: Sample, count: int) -> bool:
        weighted = sample.weights is not None
        # Only the rows can restrict a likelihood to the columns that a deletion leaves.
        if self._tallies is None or len(sample.offsets) > 1 or (weighted and self.restricted):
            return False
        if count * (self.cost_by_rows(weighted) - self._cost_by_tallies) < _PATTERN_COST * len(self._tallies.rows):
            return False
        return sample.weights is None or self._tallies.are_whole(sample.weights)

    def covariance_gradient(self, theta: Array, sample: Sample) -> Callable[[Array], Array]:
        tallies, alone = self._tallies, np.zeros(1, dtype=int)
        if not (tallies and self._prefers_tallies(sample, 1) and tallies.is_well_conditioned(theta[None])[0]):
            return super().covariance_gradient(theta, sample)
        objective = self._objective(tallies, sample, alone, None)
        return lambda at: objective(at, alone).gradient[:, self.predictors[0].size :]

    def _climb_by_tallies(
        self,
        tallies: Tallies,
        sample: Sample,
        members: Array,
        start: Array,
        tolerance: float,
        within: Array | None,
        penalty: Objective | None,
    ) -> Fits:
        objective, count = self._objective(tallies, sample, members, penalty), len(members)
        blocks, allowed = list(self.blocks.values()), None if within is None else within[members]
        fits = maximise(objective, start, count, blocks=blocks, reach=self.reach, tolerance=tolerance, within=allowed)
        return Fits(fits.theta, fits.loglik + self.constant(start, sample.take(members)), fits.converged)

    def _objective(self, tallies: Tallies, sample: Sample, members: Array, penalty: Objective | None) -> Objective:
        """The sums are of the residuals of least squares, so that no large mean swamps them."""
        mean, count, sample = self.predictors[0], len(members), sample.take(members)
        y = sample.y - sum(sample.offsets, mean.offset)
        centre, weights = mean.total(y) / self.rows, sample.weigh(np.ones((1, self.rows)))
        sums, centre = tallies.of(y - centre @ mean.basis, weights, count), np.broadcast_to(centre, (count, mean.size))

        def near(theta: Array, active: Array) -> Local:
            own = [Tally(one.clusters[active], one.products[active]) for one in sums]
            beta = theta[:, : mean.size] - centre[active]
            local = self.local_of(theta, tallies.parts(theta, beta, own, self.restricted))
            return Local(*map(np.add, local, penalty(theta, members[active]))) if penalty else local

        def objective(theta: Array, active: Array) -> Local:
            theta = np.broadcast_to(theta, (len(active), self.size))
            width = self.size * sum(rows.shape[1] ** 2 for rows in tallies.rows)
            parts = [near(theta[piece], active[piece]) for piece in pieces(len(active), width, cells=1_000_000)]
            return Local(*map(np.concatenate, zip(*parts, strict=True)))

        return objective
