"""The choice between maximising on the rows and on the sums of products of like clusters."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, distinct_rows, pieces
from lrreport.engine.mixed.dependent import split_weights
from lrreport.engine.mixed.gaussian import GaussianModel, MeanCovariance
from lrreport.engine.mixed.matrices import invert
from lrreport.engine.mixed.patterns import Grid, Parts, Solved, Tally, grids_of
from lrreport.engine.model import Options, Sample, of_members
from lrreport.engine.newton import Derivatives, Fits, Objective, maximise

_GRID_COST = 1e6  # nominal nanoseconds that each grid adds to a fit, however few the members
_EMPTY = 1e-9  # the share of its sum of squares below which a deletion has emptied a column


class PatternedModel(GaussianModel):
    """Where many clusters share few covariance matrices, it works on their sums of products instead of the rows."""

    @property
    @abstractmethod
    def traits(self) -> Array | None:
        """(traits, rows): all that a row brings to V beside its variance. None if that does not settle V."""

    @abstractmethod
    def dense(self, theta: Array, rows: Array) -> tuple[Array, Array]:
        """V among the rows of one cluster, (members, d, d), and its slopes in ψ, (parameters, members, d, d)."""

    @abstractmethod
    def cost_by_rows(self, weighted: bool) -> float: ...

    def optimise_by_rows(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        return super().optimise(sample, members, start, options)

    @cached_property
    def _grids(self) -> list[Grid]:
        if (traits := self.traits) is None:
            return []
        mean, dispersion = self.predictors
        marks = distinct_rows(np.vstack([traits, dispersion.basis, np.broadcast_to(dispersion.offset, self.rows)]).T)[1]
        return grids_of(mean.basis, self.clusters, marks)

    def _cost_of(self, grids: list[Grid]) -> float:
        each = (
            2e4 + len(grid.rows) ** 2 * (self.size * (40 + len(grid.rows)) + 400 * len(grid.patterns)) for grid in grids
        )
        return 15 * self.rows + sum(each) if grids else np.inf

    @property
    def cost(self) -> float:
        if self.copies is not None:
            return self.cost_by_rows(weighted=True)
        return min(self.cost_by_rows(weighted=False), self._cost_of(self._grids))

    def optimise(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        """Any member that the sums of products serve badly is fitted again on the rows."""
        if not (grids := self._grids_for(sample.take(members), len(members))):
            return self.optimise_by_rows(sample, members, start, options)
        fits = self._optimise_by_tallies(sample, members, start, options, grids)
        if (again := np.flatnonzero(~(fits.converged & self._is_well_conditioned(fits.theta)))).size:
            start = of_members(start, again)
            found = self.optimise_by_rows(sample, members[again], start, options)
            fits.theta[again], fits.loglik[again], fits.converged[again] = found.theta, found.loglik, found.converged
        return fits

    def _grids_for(self, sample: Sample, count: int) -> list[Grid]:
        """Those on which `count` evaluations for this sample are quickest, or none where the rows are."""
        grids, weighted = self._grids, sample.weights is not None

        def pays() -> bool:
            return count * (self.cost_by_rows(weighted) - self._cost_of(grids)) >= _GRID_COST * len(grids)

        if len(sample.offsets) > 1 or self.copies is not None or not pays():
            return []
        if (shares := split_weights(sample, self)[0].weights) is None:
            return grids
        present = shares > 0
        if not np.array_equal(shares, present) or (self.restricted and not self._determined(present)):
            return []
        if any((present[:, rows] != present[:, rows[:, :1]]).any() for grid in grids for _, rows in grid.patterns):
            grids = [split] if len(grids) == 1 and (split := grids[0].split(present)) else []
        return grids if grids and pays() else []

    def _determined(self, present: Array) -> bool:
        """Only the rows can restrict a likelihood to the columns that a deletion leaves."""
        basis, ever = self.predictors[0].basis, present.any(axis=0)
        whole, gone = (basis * ever) @ basis.T, (basis[:, line] for line in ever & ~present)
        return bool((np.linalg.eigvalsh([whole - part @ part.T for part in gone]) > _EMPTY * self.rows).all())

    def _is_well_conditioned(self, theta: Array) -> Array:
        """Sums of products lose digits where V is nearly singular. It is judged on the largest clusters."""
        matrices = self.dense(theta, self._grids[-1].patterns[-1].rows[0])[0]
        sizes = np.linalg.eigvalsh(np.nan_to_num(matrices, posinf=0, neginf=0))
        return sizes[:, 0] > 1e-5 * sizes[:, -1]

    def curvatures(self, theta: Array, sample: Sample, observed: bool) -> tuple[Array, Array | None]:
        size, count = self.predictors[0].size, len(theta)
        others = self.size - size
        grids = self._grids_for(sample, count * (1 + others * observed))
        if not (grids and self._is_well_conditioned(theta).all()):
            return super().curvatures(theta, sample, observed)
        centre, tallies = self._tallies(sample, count, grids)
        neg_hessian = self._objective((centre, tallies), members := np.arange(count), None, grids)(
            theta, members
        ).neg_hessian
        if not observed:
            return neg_hessian, None
        steps = np.array([self.steps(one)[size:] for one in theta])[..., None]
        moves = steps * np.eye(self.size)[size:]
        around = (theta[:, None] + np.array([moves, -moves])).reshape(-1, self.size)
        owners, gradients = np.tile(members.repeat(others), 2), np.empty((len(around), others))
        for piece in self._pieces(len(around), grids):
            here, own = around[piece], [tally.take(owners[piece]) for tally in tallies]
            solved, slopes, (covariance, _) = self._solved_grids(here, own, grids)
            beta = here[:, :size] - centre[owners[piece]]
            gradients[piece] = sum(one.scores(beta, each, covariance) for one, each in zip(solved, slopes, strict=True))
        return neg_hessian, np.subtract(*gradients.reshape(2, count, others, others)) / (2 * steps)

    def mean_covariance(self, theta: Array, sample: Sample) -> MeanCovariance:
        grids = self._grids_for(sample, len(theta) * self.predictors[0].size)
        if not (grids and self._is_well_conditioned(theta).all()):
            return super().mean_covariance(theta, sample)
        tallies = self._tallies(sample, len(theta), grids)[1]
        matrices, slopes = zip(*(self.dense(theta, grid.rows) for grid in grids), strict=True)
        solved = list(zip(map(Grid.solved, grids, matrices, tallies), slopes, strict=True))

        def squares(directions: Array) -> Array:
            return np.sum([one.squares(np.einsum("mjk,kmab->mjab", directions, own)) for one, own in solved], 0)

        products = np.sum([one.between(own.swapaxes(0, 1)[:, :, None]) for one, own in solved], 0)
        return MeanCovariance(np.linalg.inv(np.sum([one.information for one, _ in solved], 0)), products, squares)

    def _optimise_by_tallies(
        self, sample: Sample, members: Array, start: Array, options: Options, grids: list[Grid]
    ) -> Fits:
        tolerance, within, penalty = options
        count = len(members)
        objective = self._objective(self._tallies(sample.take(members), count, grids), members, penalty, grids)
        blocks, allowed = list(self.blocks.values()), None if within is None else within[members]
        fits = maximise(objective, start, count, blocks=blocks, reach=self.reach, tolerance=tolerance, within=allowed)
        return fits.plus(self.constant(start, sample.take(members)))

    def _tallies(self, sample: Sample, count: int, grids: list[Grid]) -> tuple[Array, list[Tally]]:
        """The sums are of the residuals of least squares, so that no large mean swamps them. Its β comes first."""
        mean = self.predictors[0]
        y = sample.y - sum(sample.offsets, mean.offset)
        centre, weights = mean.total(y) / self.rows, sample.weigh(np.ones((1, self.rows)))
        y = y - centre @ mean.basis
        return np.broadcast_to(centre, (count, mean.size)), [grid.tally(y, weights, count) for grid in grids]

    def _objective(
        self, sums: tuple[Array, list[Tally]], members: Array, penalty: Objective | None, grids: list[Grid]
    ) -> Objective:
        mean, (centre, tallies) = self.predictors[0], sums

        def near(theta: Array, active: Array) -> Derivatives:
            own = [tally.take(active) for tally in tallies]
            derivatives = self.derivatives_of(
                theta, self._parts(theta, theta[:, : mean.size] - centre[active], own, grids)
            )
            return Derivatives(*map(np.add, derivatives, penalty(theta, members[active]))) if penalty else derivatives

        def objective(theta: Array, active: Array) -> Derivatives:
            theta = np.broadcast_to(theta, (len(active), self.size))
            parts = [near(theta[piece], active[piece]) for piece in self._pieces(len(active), grids)]
            return Derivatives(*map(np.concatenate, zip(*parts, strict=True)))

        return objective

    def _pieces(self, count: int, grids: list[Grid]) -> Iterator[slice]:
        width = max(len(grid.rows) ** 2 * (self.size + 8 * len(grid.patterns)) for grid in grids)
        return pieces(count, width, cells=250_000)

    def _solved_grids(
        self, theta: Array, tallies: list[Tally], grids: list[Grid]
    ) -> tuple[list[Solved], list[Array], tuple[Array | None, Array | float]]:
        """Each grid with V's slopes; and for a restricted likelihood, the covariance of β and log |XᵀV⁻¹X|."""
        matrices, slopes = zip(*(self.dense(theta, grid.rows) for grid in grids), strict=True)
        solved = list(map(Grid.solved, grids, matrices, tallies))
        restriction = invert(np.sum([one.information for one in solved], 0)) if self.restricted else (None, 0.0)
        return solved, [each.swapaxes(0, 1) for each in slopes], restriction

    def _parts(self, theta: Array, beta: Array, tallies: list[Tally], grids: list[Grid]) -> Parts:
        solved, slopes, (covariance, log_det) = self._solved_grids(theta, tallies, grids)
        each = (one.parts(beta, own, covariance) for one, own in zip(solved, slopes, strict=True))
        total = Parts(*(np.sum(parts, axis=0) for parts in zip(*each, strict=True)))
        return total._replace(value=total.value - log_det / 2)
