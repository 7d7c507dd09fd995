"""Cox's partial likelihood, with Efron's or Breslow's rule for ties, strata and delayed entry."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, distinct_rows, pieces
from lrreport.engine.family import Relative
from lrreport.engine.links import link_named
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import Derivatives
from lrreport.engine.predictor import CrossProduct, Predictor
from lrreport.engine.separation import Separation
from lrreport.engine.survival.censoring import FollowUp
from lrreport.engine.survival.risk_sets import ENTERED, LEFT, OWN, RiskSets, last_slots
from lrreport.engine.survival.subdistribution import Retained, SubdistributionSets

_FEWEST_EVENTS = 10


class Columns:
    """A basis, (k, rows), and its copy by rows with an even number of columns, of which the last is all ones."""

    def __init__(self, basis: Array) -> None:
        self.basis, self.padded = basis, np.ones((basis.shape[1], len(basis) // 2 * 2 + 2))
        self.padded[:, : len(basis)] = basis.T


class RiskSetChances:
    """The rows at risk compete for each slot's event, with chances in proportion to weight · exp(η).

    Running sums give the totals of most slots. Those that are too `faint` for them, as happens when a coefficient runs
    to infinity, are worked out row by row.
    """

    def __init__(self, sets: RiskSets, eta: Array, weights: Array | None, columns: Columns) -> None:
        """`eta` is at most zero."""
        basis = columns.basis
        self.sets, self.eta, self._weights, self._basis = sets, eta, weights, basis
        self.risk = np.exp(eta) if weights is None else weights * np.exp(eta)
        sums = sets.column_sums(self.risk, columns.padded)
        total = sums[..., -1].copy()
        floor = 1e-7 * total.max(axis=1, keepdims=True, initial=1) if sets.subtracts else 1e-150
        plain = (sets.weight > 0) & (total > floor)
        total = np.where(plain, total, 1)
        self.inverse_total, self.log_total = plain / total, np.log(total)
        sums *= self.inverse_total[..., None]
        self._padded, self.means = sums, sums.mT[:, : len(basis)]  # of the columns, in each risk set
        self._faint = np.divmod(np.flatnonzero((sets.weight > 0) ^ plain), sets.shape[1])
        for members, places, chances, log_total in self._faint_slots():
            self.log_total[members, places], self.means[members, :, places] = log_total, chances @ basis.T

    def _faint_slots(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        for piece in pieces(len(self._faint[0]), self.eta.shape[1]):
            members, places = (index[piece] for index in self._faint)
            present = self.sets.presence(members, places)
            if self._weights is not None:
                present *= np.broadcast_to(self._weights, self.eta.shape)[members]
            eta = np.where(present > 0, self.eta[members], -np.inf)
            top = eta.max(axis=1, keepdims=True)
            risk = present * np.exp(eta - top)
            total = risk.sum(axis=1, keepdims=True)
            yield members, places, risk / total, (top + np.log(total))[:, 0]

    def expected(self, values: Array) -> Array:
        """For each row, the sum over the slots of `values` times its chance of being the one to fail."""
        total = self.risk * self.sets.accrued(values * self.inverse_total)
        for members, places, chances, _ in self._faint_slots():
            np.add.at(total, members, chances * values[members, places, None])
        return total

    def derivatives(self, crossed: Callable[[Array], Array], by_slot: Array | None = None) -> Derivatives:
        """The log partial likelihood and its derivatives. `by_slot`, alike within ties, multiplies events' terms."""
        events, weight = self.sets.events, self.sets.weight
        if by_slot is not None:
            events, weight = events * self.sets.at_event(by_slot), weight * by_slot
        expected = self.expected(weight)
        value = np.vecdot(events, self.eta) - np.vecdot(weight, self.log_total)
        means, size = self._padded, len(self._basis)
        weighted = means if np.array_equal(weight, self.sets.weight > 0) else means * weight[..., None]
        neg_hessian = crossed(expected) - (weighted.mT @ means)[:, :size, :size]
        return Derivatives(value, (events - expected) @ self._basis.T, neg_hessian)


class PartialLikelihood(Model):
    """Responses are as in `risk_sets`. No risk set, whether `observed` or simulated, spans two `groups`."""

    lacks = frozenset({"density by unit"})
    has_exact_hessian = True
    shares_first_step = False

    def __init__(
        self, predictor: Predictor, observed: Array, groups: Array, efron: bool, retained: Retained | None = None
    ) -> None:
        super().__init__(Relative(link_named("log")), [predictor])
        self.observed, self.groups, self.efron = observed, groups, efron
        self.basis, self.retained = predictor.basis, retained
        if retained:  # the model says nothing of the competing events
            self.lacks |= {"simulation"}
        self.crossed = CrossProduct(self.basis, self.basis)

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.basis)

    @cached_property
    def _group_count(self) -> int:
        return int(self.groups.max()) + 1

    @cached_property
    def _never_at_risk(self) -> Array:
        y = self.reaching(self.observed)
        return np.flatnonzero(y[:, LEFT] == y[:, ENTERED])

    def lowered(self, eta: Array) -> Array:
        """η less the largest in its group, which the partial likelihood does not notice."""
        if self._group_count - len(self._never_at_risk) <= 1:
            return eta - eta.max(axis=1, keepdims=True)
        places = self.groups + self._group_count * np.arange(len(eta))[:, None]
        top = np.full(len(eta) * self._group_count, -np.inf)
        # An unpickled array has a dtype of its own, which sends `at` down a path twenty times slower.
        np.maximum.at(top, places.ravel(), eta.ravel().view(float))
        return eta - top[places]

    def reaching(self, y: Array) -> Array:
        """One response, with each row at risk for as long as it has any weight."""
        return self.retained.extended(y) if self.retained else y

    def risk_sets(self, sample: Sample, count: int) -> RiskSets:
        given = sample.y, sample.weights, count, self.efron, self.copies is not None
        return SubdistributionSets(*given, self.retained) if self.retained else RiskSets(*given)

    def chances(self, theta: Array, sample: Sample) -> RiskSetChances:
        return self.chances_at(self.eta(theta, sample)[0], sample, self._columns)

    def chances_at(self, eta: Array, sample: Sample, columns: Columns) -> RiskSetChances:
        count = max(len(eta), len(sample))
        eta = self.lowered(np.broadcast_to(eta, (count, self.rows)))
        return RiskSetChances(self.risk_sets(sample, count), eta, sample.weights, columns)

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        return self.chances(theta, sample).derivatives(self.crossed)

    def constant(self, theta: Array, sample: Sample) -> Array:
        return np.zeros(len(sample))

    def starts(self, sample: Sample) -> Iterator[Array]:
        """The parameters that come closest to giving every row one hazard."""
        yield self.predictors[0].nearest(np.zeros((len(sample), 1)))

    @property
    def cost(self) -> float:
        return 5e3 + self.width * (80 + 12 * self.size + self.size**2 / 4) + self.size**3 / 8

    @property
    def width(self) -> int:
        return self.rows if self.copies is None else max(self.rows, int(self.observed[:, OWN].max()))

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return self.family.log_density(sample.y, self.eta(theta, sample))

    def scores(self, theta: Array, sample: Sample) -> Array:
        """Score residuals: ∫ (x − x̄(t)) dM(t), where M is the row's events less those expected of it."""
        fit = self.chances(theta[None], sample)
        sets = fit.sets
        scores = self.basis * (sets.events - fit.expected(sets.weight))
        for line, means in zip(scores, fit.means.swapaxes(0, 1), strict=True):
            line += (fit.expected(sets.weight * means) - sets.events * sets.at_event(means))[0]
        return scores.T

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """√E (x − x̃), for a row's expected events E and the risk sets' mean x̃ over them. No leverage exceeds one."""
        fit = self.chances(theta[None], sample)
        expected = fit.expected(fit.sets.weight)[0]
        lines = self.basis * expected
        for line, means in zip(lines, fit.means.swapaxes(0, 1), strict=True):
            line -= fit.expected(fit.sets.weight * means)[0]
        return (lines / np.sqrt(np.where(expected > 1e-12 * expected.max(), expected, np.inf))).T, np.arange(self.rows)

    def baseline_hazard(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """Each row's relative hazard, and the baseline hazard summed up to each slot, through all the strata.

        Breslow's step among n rows is stretched by −n log(1 − 1/n), which makes the curve Kaplan and Meier's where
        risks are equal. Otherwise small risk sets would yield too few events.
        """
        eta = np.broadcast_to(self.eta(theta[None], sample)[0][0], self.rows)
        eta = eta - (np.bincount(self.groups, eta) / np.bincount(self.groups))[self.groups]
        # Beyond this bound a row is as good as sure to fail first, or never, and rounding error would swamp the sums.
        risk = np.exp(np.clip(eta, -15, 15))
        sets = self.risk_sets(sample, 1)
        steps = sets.weight / np.maximum(sets.sums(sample.weigh(risk[None])), 1e-12)
        present = np.maximum(sets.sums(np.ones((1, self.rows)) if self.copies is None else self.copies[None]), 1.001)
        return risk, np.cumsum(steps * -present * np.log1p(-1 / present))

    @property
    def shows_baselines(self) -> bool:
        """Whether groups have enough events for their baselines to describe single rows. Matched pairs do not."""
        events = np.bincount(self.groups, (self.observed[:, OWN] > 0) * (1 if self.copies is None else self.copies))
        return bool(events.any() and np.average(events, weights=events) >= min(_FEWEST_EVENTS, events.sum()))

    def cumulative(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        if self.retained or not self.shows_baselines:
            return np.full(self.rows, np.nan), np.full(self.rows, np.nan)
        risk, hazard = self.baseline_hazard(theta, sample)
        entered, left, own = sample.y[0].T
        before = left - np.bincount(left, own > 0).astype(np.intp)[left] * (own > 0)
        below, up_to = (-np.expm1(risk * (hazard[entered] - hazard[end])) for end in (before, left))
        return below, np.where(own > 0, up_to, 1)

    @cached_property
    def _watched(self) -> tuple[FollowUp, Array, Array]:
        """The censoring distribution, the last slot of each row's group, and the end of each slot's tie, or 0."""
        entered, left, own = self.observed.T
        tie_ends = np.zeros(own.max() + 2, dtype=np.intp)
        tie_ends[own] = left * (np.bincount(left, own > 0)[left] > 1)
        ever = left > entered
        return FollowUp(entered, left, ever & (own == 0)), last_slots(self.observed, self.groups), tie_ends

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        return self.draw(*self.baseline_hazard(theta, Sample(self.observed[None])), rng, count)

    def draw(self, risk: Array, hazard: Array, rng: np.random.Generator, count: int) -> Array:
        """Draw each time from the estimated baseline hazard, given entry. Events tie only where observed ones do."""
        limits = self.follow_up(rng, count)
        times = hazard[self.observed[:, ENTERED]] + rng.standard_exponential((count, self.rows)) / risk
        return self.ordered(times, hazard, limits)

    def follow_up(self, rng: np.random.Generator, count: int) -> Array:
        """The last slot in which each row would be watched."""
        return np.minimum(self._watched[0].draw(rng, count), self._watched[1]).astype(np.intp)

    def ordered(self, times: Array, hazard: Array, limits: Array) -> Array:
        """The responses of event `times`, which are on a scale where each observed slot ends at its `hazard`."""
        (count, rows), tie_ends = times.shape, self._watched[2]
        entered, members, width = self.observed[:, ENTERED], np.arange(count)[:, None], len(tie_ends)
        times = np.maximum(times, np.nextafter(hazard[entered], np.inf))
        times = np.maximum(times, (times > hazard.take(limits)) * np.finfo(float).max)

        owners = np.argsort(times, axis=1)[:, : (times <= hazard[-1]).sum(axis=1).max()] + rows * members
        old_slots = np.searchsorted(hazard, times.take(owners))  # one past the last where there is no event
        failed = np.bincount((old_slots + width * members).ravel(), minlength=count * width).reshape(count, width)
        so_far = np.cumsum(failed, axis=1)
        y = np.zeros((3, count, rows), dtype=np.intp)
        y[ENTERED] = so_far.take(entered, axis=1)
        np.put(y[OWN], owners, np.arange(1, owners.shape[1] + 1) * (old_slots < len(hazard)))
        y[LEFT] = y[OWN] + (y[OWN] == 0) * so_far.take(limits + width * members)
        ends = tie_ends.take(old_slots)
        tied = np.nonzero(ends)
        np.put(y[LEFT], owners[tied], so_far[tied[0], ends[tied]])
        return np.moveaxis(y, 0, -1)

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        """Monotone likelihood: along some direction, every row that fails is the highest of its risk set.

        The information in such directions vanishes as the fit converges, so only they need to be examined.
        """
        values, vectors = np.linalg.eigh(self.information(theta, sample))
        if not (free := vectors[:, values < 1e-7 * self.rows]).size:
            return {}
        heights = (self.basis.T @ free).round(7)
        first, kinds = distinct_rows(heights)
        entered, left, own = self.reaching(sample.y[0]).T
        beaten, cone = np.zeros(self.rows, dtype=bool), []
        for kind in np.unique(kinds[own > 0]):
            seen = np.cumsum(np.bincount(own, (kinds == kind) & (own > 0)))
            margins = heights[first[kind]] - heights
            rivals = (seen[left] > seen[entered]) & (np.abs(margins).max(axis=1) > 1e-5)
            if (margins[rivals] @ (free.T @ theta) <= 0).any():
                return {}
            beaten |= rivals
            cone.append(heights[first[kind]] - heights[first[np.unique(kinds[rivals])]])
        return {"mean": Separation(np.flatnonzero(beaten), free, np.vstack(cone))} if beaten.any() else {}

    def trend_scores(self, theta: Array, sample: Sample, trend: Array) -> tuple[Array, Array]:
        """The score of γ, and its variance given θ, in a model whose coefficients are θ + γ · trend at each slot.

        This is the test of proportional hazards of Grambsch and Therneau (1994), with the exact information.
        """
        fit = self.chances(theta[None], sample)
        plain, once, twice = (fit.derivatives(self.crossed, trend[None] ** power) for power in range(3))
        shared = once.neg_hessian[0]
        return once.gradient[0], twice.neg_hessian[0] - shared @ np.linalg.solve(plain.neg_hessian[0], shared)
