"""Cox's partial likelihood where coefficients change with time, in memory that grows with rows plus events.

Column c of row i is aᶜᵢ · gᶜ(t), so the log hazard at slot s is Σ βᶜ aᶜᵢ gᶜ(s). Rows that agree in the columns that
vary share their change over time. Where there are few such kinds, each has running sums of its own. Otherwise the
slots are worked through in pieces, against all the rows.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, distinct_rows, pieces
from lrreport.engine.attempts import pulled_back
from lrreport.engine.model import Sample
from lrreport.engine.newton import Derivatives
from lrreport.engine.predictor import Predictor
from lrreport.engine.separation import Separation, flat_directions
from lrreport.engine.survival.cox import PartialLikelihood
from lrreport.engine.survival.risk_sets import ENTERED, LEFT, OWN, last_slots
from lrreport.engine.survival.subdistribution import Retained

_SLOTS_A_KIND = 4  # a kind's running sums cost about as much as this many slots against all the rows
_WHEN = 3  # the place in a simulated response of the observed slot in which the event fell
_PIECE = 200_000  # slots × rows


class Columns(NamedTuple):
    """The named coefficients are `shift + transform @ θ`."""

    of_rows: Array  # a, (columns, rows)
    of_slots: Array  # the distinct g, (functions, slots); the first is one throughout
    function: Array  # which of them each column takes
    transform: Array
    shift: Array
    offset: Array


class _Chances:
    """The hazards of each row at each slot, for a batch. They are computed as they are needed, and never all kept."""

    def __init__(self, model: "VaryingEffects", theta: Array, sample: Sample) -> None:
        count, columns = max(len(theta), len(sample)), model.columns
        self.model, self.sets = model, model.risk_sets(sample, count)
        self.times = columns.of_slots[:, model.like_observed(self.sets.y, self.sets.shape[1])].swapaxes(0, 1)
        self.by_column = self.times[:, columns.function]  # g, (members, columns, slots)
        beta = np.broadcast_to(columns.shift + theta @ columns.transform.T, (count, len(columns.shift)))
        steady = model.steady
        self.eta = model.lowered(np.broadcast_to(model.steady_eta(theta), (count, model.rows)))
        self.risk, self.effects = sample.weigh(np.exp(self.eta)), beta[:, ~steady, None] * self.by_column[:, ~steady]
        self.ceiling = np.einsum("mcs,c->ms", np.abs(self.effects), np.abs(model.kinds).max(axis=1))
        self.ceiling = np.maximum(self.ceiling - 300, 0)  # taken off the log hazards, lest they overflow
        total, *sums = self.sums(np.vstack([np.ones(model.rows), columns.of_rows])).swapaxes(0, 1)
        self.total = np.where(self.sets.weight > 0, total, 1)
        self.means = np.stack(sums, axis=1) / self.total[:, None] * self.by_column

    def _by_kind(self) -> Iterator[tuple[Array, Array]]:
        for kind, values in enumerate(self.model.kinds.T):
            yield self.risk * (self.model.kind == kind), np.exp(values @ self.effects - self.ceiling)

    def _by_piece(self) -> Iterator[tuple[int, slice, Array]]:
        varying = self.model.columns.of_rows[~self.model.steady]
        for member in range(len(self.risk)):
            for piece in pieces(self.sets.shape[1], self.model.rows, _PIECE):
                places = np.arange(piece.start, piece.stop)
                hazards = np.exp(self.effects[member, :, piece].T @ varying - self.ceiling[member, piece, None])
                hazards *= self.sets.presence(np.array([member]), places)
                yield member, piece, hazards

    def sums(self, values: Array) -> Array:
        """(members, k, slots): each risk set's sum of hazard × `values`, which are (k, rows)."""
        total = np.zeros((len(self.risk), len(values), self.sets.shape[1]))
        for risk, change in self._by_kind() if self.model.has_few_kinds else ():
            for index, line in enumerate(values):
                total[:, index] += change * self.sets.sums(risk * line)
        for member, piece, hazards in () if self.model.has_few_kinds else self._by_piece():
            total[member, :, piece] = (values * self.risk[member]) @ hazards.T
        return total

    def expected(self, values: Array) -> Array:
        """(members, k, rows): each row's expected events, counting those of each slot `values` times."""
        values = values * (self.sets.weight / self.total)[:, None]
        total = np.zeros((*values.shape[:2], self.model.rows))
        for risk, change in self._by_kind() if self.model.has_few_kinds else ():
            for index in range(values.shape[1]):
                total[:, index] += risk * self.sets.accrued(values[:, index] * change)
        for member, piece, hazards in () if self.model.has_few_kinds else self._by_piece():
            total[member] += values[member, :, piece] @ hazards * self.risk[member]
        return total

    def at_events(self, values: Array) -> Array:
        """(members, k, rows): each row's events times the `values` of its slot."""
        return np.stack([self.sets.events * self.sets.at_event(each) for each in values.swapaxes(0, 1)], axis=1)


class VaryingEffects(PartialLikelihood):
    """`predictor` describes the space of θ, with each row at some one time. The fit itself uses `columns`."""

    def __init__(
        self,
        predictor: Predictor,
        observed: Array,
        groups: Array,
        efron: bool,
        retained: Retained | None,
        columns: Columns,
    ) -> None:
        super().__init__(predictor, observed, groups, efron, retained)
        self.columns = columns._replace(of_rows=columns.of_rows - columns.of_rows.mean(axis=1, keepdims=True))
        self.steady = columns.function == 0
        first, self.kind = distinct_rows(self.columns.of_rows[~self.steady].T)
        self.kinds = self.columns.of_rows[~self.steady][:, first]
        self.has_few_kinds = len(first) * _SLOTS_A_KIND < columns.of_slots.shape[1]

    @property
    def cost(self) -> float:
        if self.has_few_kinds:
            return (2 + self.kinds.shape[1]) * super().cost
        return 1e6 + 100 * self.rows * self.columns.of_slots.shape[1]

    @property
    def width(self) -> int:
        return self.rows * 2

    def steady_eta(self, theta: Array) -> Array:
        """The part of each row's log hazard that does not change."""
        beta = self.columns.shift + theta @ self.columns.transform.T
        return beta[:, self.steady] @ self.columns.of_rows[self.steady] + self.columns.offset

    @cached_property
    def _spans(self) -> tuple[Array, Array, Array]:
        """A row of each row's group that was at risk from its start; and the slots before and at the end of it."""
        order = np.lexsort((self.observed[:, ENTERED], self.groups))
        leaders = order[np.diff(self.groups[order], prepend=-1) > 0][self.groups]
        return leaders, self.observed[leaders, ENTERED], last_slots(self.observed, self.groups)

    def like_observed(self, y: Array, slots: int) -> Array:
        """(members, slots): the observed slot whose time each event takes.

        Events that were simulated under proportional hazards have only an order, and take that of the same rank.
        """
        if self.retained or self.copies is not None:  # nothing is simulated
            return np.broadcast_to(np.arange(slots), (len(y), slots))
        (leader, before, last), like = self._spans, np.zeros((len(y), slots), dtype=np.intp)
        own = y[..., _WHEN] if y.shape[-1] > _WHEN else before + y[..., LEFT] - y[:, leader, ENTERED]
        np.put_along_axis(like, y[..., OWN], np.minimum(own, last), axis=1)
        return like

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        fit, (rows, _, function, transform, *_) = _Chances(self, theta, sample), self.columns
        weight, pairs = fit.sets.weight, list(combinations_with_replacement(range(fit.times.shape[1]), 2))
        expected = fit.expected(np.stack([fit.times[:, j] * fit.times[:, k] for j, k in pairs], axis=1))
        neg_hessian = -(fit.means * weight[:, None]) @ fit.means.mT
        for (j, k), each in zip(pairs, expected.swapaxes(0, 1), strict=True):
            one, other = np.flatnonzero(function == j), np.flatnonzero(function == k)
            neg_hessian[:, one[:, None], other] += (part := (rows[one] * each[:, None]) @ rows[other].T)
            if j != k:
                neg_hessian[:, other[:, None], one] += part.mT
        seen = np.vecdot(fit.at_events(fit.times)[:, function], rows)
        beta = (self.columns.shift + theta @ transform.T) * ~self.steady
        value = (
            np.vecdot(fit.sets.events, fit.eta)
            + np.vecdot(seen, beta)
            - np.vecdot(weight, np.log(fit.total) + fit.ceiling)
        )
        return pulled_back(Derivatives(value, seen - np.matvec(fit.means, weight), neg_hessian), transform)

    def _parts(self, theta: Array, sample: Sample) -> tuple[Array, Array, Array]:
        """Each row's ∫ (x − x̄) dN and ∫ (x − x̄) dΛ, (rows, p), and its Λ."""
        fit, (rows, _, function, transform, *_) = _Chances(self, theta[None], sample), self.columns
        values, count = np.concatenate([fit.times, fit.means], axis=1), fit.times.shape[1]
        seen, expected = fit.at_events(values)[0], fit.expected(values)[0]
        first, second = ((rows * each[function] - each[count:]).T @ transform for each in (seen, expected))
        return first, second, expected[0]

    def scores(self, theta: Array, sample: Sample) -> Array:
        return np.subtract(*self._parts(theta, sample)[:2])

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        _, lines, expected = self._parts(theta, sample)
        return lines / np.sqrt(np.where(expected > 1e-12, expected, np.inf))[:, None], np.arange(self.rows)

    def hazard_steps(self, theta: Array, sample: Sample, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Pieces of `rows`, each with its hazards at every slot of any stratum, (piece, slots)."""
        fit, varying = _Chances(self, theta[None], sample), self.columns.of_rows[~self.steady]
        for piece in pieces(len(rows), fit.sets.shape[1], _PIECE):
            logs = fit.eta[0, rows[piece], None] + varying[:, rows[piece]].T @ fit.effects[0] - fit.ceiling
            yield piece, np.minimum(np.exp(logs) * fit.sets.weight / fit.total, 50)

    def cumulative(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        return np.full(self.rows, np.nan), np.full(self.rows, np.nan)

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        """Each row's own cumulative hazard is inverted, to a time on the scale on which slot s ends at s."""
        clock, times = np.arange(self.columns.of_slots.shape[1], dtype=float), np.empty((count, self.rows))
        draws = rng.standard_exponential((self.rows, count))
        for piece, steps in self.hazard_steps(theta, Sample(self.observed[None]), np.arange(self.rows)):
            for row, hazard in enumerate(np.cumsum(steps, axis=1), piece.start):
                times[:, row] = np.interp(hazard[self.observed[row, ENTERED]] + draws[row], hazard, clock, right=np.inf)
        when = np.ceil(np.minimum(times, clock[-1])).astype(np.intp)
        return np.concatenate([self.ordered(times, clock, self.follow_up(rng, count)), when[..., None]], axis=-1)

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        if (found := flat_directions(self.information(theta, sample), theta, self.rows)) is None:
            return {}
        rows, slots, function, transform, *_ = self.columns
        own = sample.y[0, :, OWN]
        heights = ((transform @ found.free).T @ (rows * slots[function][:, own]))[:, own > 0]
        return {"mean": Separation(np.flatnonzero(own)[np.abs(heights).max(axis=0) > 1e-5], *found)}
