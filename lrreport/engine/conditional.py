"""Conditional logistic regression, by the exact likelihood of each set's cases given their number (Cox 1958).

Give a set any intercept, and let its rows be independent binomials with total S. The conditional likelihood is their
likelihood over P(S = m), whatever the intercept. With the one that makes m the mean of S, that chance is not small,
and it follows from the characteristic function φ at K frequencies ω = 2πk/K:

    P(S = m) = Σ φ(ω) exp(−iωm) / K,    φ(ω) = Π (1 − p + p exp(iω))ⁿ.

This is exact once K exceeds both m and the number of controls, and to rounding error once it is many standard
deviations of S. So the work grows far more slowly with the size of a set than a recursion's does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from lrreport.arrays import Array, ranks_within, snapped, sum_by
from lrreport.engine.families.binomial import Binomial
from lrreport.engine.family import Relative
from lrreport.engine.links import link_named, logit_logs
from lrreport.engine.mixed.dependent import shared_out
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import Derivatives
from lrreport.engine.predictor import CrossProduct, Predictor
from lrreport.engine.separation import Separation, flat_directions

_DEVIATIONS, _SPARE = 9, 24  # K for a large set: its total strays this far from its mean with a chance below 1e-17
_MOST_TILTS = 200
_FEW_SETS, _LARGE_SET = 30, 10


def are_units(sets: Array) -> bool:
    """Whether the sets are the independent units. In a few large strata, such as centres, the rows serve better."""
    return bool(sets.max() + 1 >= _FEW_SETS or len(sets) < _LARGE_SET * (sets.max() + 1))


@dataclass(frozen=True, eq=False)
class _Sets:
    """Sets of about one size, side by side. Arrays are (members, places, sets); a place with no row has no trials."""

    numbers: Array
    rows: Array  # (places, sets)
    trials: Array
    frequencies: int

    def tilted(self, eta: Array, trials: Array, cases: Array) -> Array:
        """Log odds whose expected total in each set is near its number of `cases`."""
        total = np.maximum(trials.sum(axis=1, keepdims=True), 1)
        eta = eta - (trials * eta).sum(axis=1, keepdims=True) / total + special.logit((cases + 0.1) / (total + 0.2))
        reach, last = np.ones(1), np.zeros(1)
        for _ in range(_MOST_TILTS):
            chance = special.expit(eta)
            gap = cases - (trials * chance).sum(axis=1, keepdims=True)
            if not (far := np.abs(gap) > 0.5).any():
                break
            step = gap / ((trials * chance * (1 - chance)).sum(axis=1, keepdims=True) + 1e-300)
            reach = reach * np.where(step * last < 0, 0.3, 1.5)
            eta = eta + (last := far * np.clip(step, -reach, reach))
        return eta


class _Moments(NamedTuple):
    value: Array  # (members, sets): the log conditional likelihood, less its constant
    residual: Array  # each row's cases less those expected
    own: Array  # and its part of the information, to which `joint` adds what the rows of a set share
    joint: Array  # (members, p, p)
    copies: Array


class ConditionalLogistic(Model):
    """`y` counts each row's cases among its `trials`. Simulated responses keep each set's `observed` total."""

    def __init__(self, predictor: Predictor, observed: Array, trials: Array, sets: Array) -> None:
        super().__init__(Relative(link_named("logit")), [predictor])
        self.observed, self.trials, self.sets, self.basis = observed, trials, sets, predictor.basis
        if are_units(sets):
            self.clusters = sets
        else:
            self.lacks = frozenset({"density by unit"})
        self.crossed, self.binomial = CrossProduct(self.basis, self.basis), Binomial(self.family.link, trials)
        sizes, totals, cases, places = (
            *(np.bincount(sets, each) for each in (None, trials, observed)),
            ranks_within(sets),
        )
        # The largest variance of a total with this mean is the binomial one.
        spread = np.sqrt((cases * (totals - cases) / totals) + 1)
        needed = np.minimum(np.maximum(cases, totals - cases) + 1, _DEVIATIONS * spread + _SPARE).astype(int)
        kinds = np.ceil(2 * np.log2(sizes)) * 100 + np.ceil(2 * np.log2(needed))
        kinds[(cases == 0) | (cases == totals)] = -1
        self._bunches = []
        for numbers in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds[kinds >= 0])):
            rows, own = np.full((sizes[numbers].max(), len(numbers)), -1), np.flatnonzero(np.isin(sets, numbers))
            rows[places[own], np.searchsorted(numbers, sets[own])] = own
            # With an odd number of frequencies no factor of φ can be zero.
            self._bunches.append(_Sets(numbers, rows, np.where(rows < 0, 0, trials[rows]), needed[numbers].max() | 1))

    @property
    def width(self) -> int:
        return 2 * self.rows

    @property
    def cost(self) -> float:
        return 2e4 + sum(each.rows.size * (150 + each.frequencies * (100 + 10 * self.size)) for each in self._bunches)

    def _moments(self, sets: _Sets, eta: Array, sample: Sample) -> _Moments:
        trials, copies = sets.trials[None], np.ones((1, 1))
        if sample.weights is not None:  # zero deletes a row, and the largest weight counts the copies of its set
            weights = np.broadcast_to(sample.weights, (len(sample.weights), self.rows))[:, sets.rows] * (trials > 0)
            trials, copies = trials * (weights > 0), weights.max(axis=1)
        y = sample.y[:, sets.rows] * (trials > 0)
        cases = y.sum(axis=1, keepdims=True)
        log_p, log_q, _ = logit_logs(sets.tilted(eta[:, sets.rows], trials, cases))
        chance, columns = np.exp(log_p), self.basis[:, sets.rows]
        total, mean, own = np.ones((len(chance), len(sets.numbers))), trials * chance, trials * np.exp(log_p + log_q)
        joint = [(total.copy(), np.einsum("mis,pis->mps", mean, columns))]
        for turn in np.exp(2j * np.pi * np.arange(1, sets.frequencies // 2 + 1) / sets.frequencies):
            factors = 1 + chance * (turn - 1)
            powers = np.where(trials > 0, factors, 1) if trials.max() <= 1 else factors**trials
            share = 2 * powers.prod(axis=1) * turn ** -cases[:, 0]  # twice, for the conjugate frequency
            pulled = trials * (rate := chance * turn / factors)
            weighted = share[:, None] * pulled
            total, mean, own = total + share.real, mean + weighted.real, own + (weighted * (1 - rate)).real
            joint.append((share, np.einsum("mis,pis->mps", pulled, columns)))
        mean, scale = mean / total[:, None], copies / total
        centre = np.einsum("mis,pis->mps", mean, columns)
        second = sum(((sums * (share * scale)[:, None]) @ sums.mT).real for share, sums in joint)
        value = (y * log_p + (trials - y) * log_q).sum(axis=1) - np.log(total / sets.frequencies)
        return _Moments(value, y - mean, own / total[:, None], second - (centre * copies[:, None]) @ centre.mT, copies)

    def _by_row(self, theta: Array, sample: Sample) -> tuple[Array, Array, Array]:
        """Each set's log-likelihood, each row's residual, and the information."""
        count = max(len(theta), len(sample))
        eta = np.broadcast_to(self.eta(theta, sample)[0], (count, self.rows))
        values, (residuals, own) = np.zeros((count, self.sets.max() + 1)), np.zeros((2, count, self.rows + 1))
        information = np.zeros((count, self.size, self.size))
        for sets in self._bunches:
            found = self._moments(sets, eta, sample)
            values[:, sets.numbers], information = found.value * found.copies, information + found.joint
            residuals[:, sets.rows], own[:, sets.rows] = (part * found.copies[:, None] for part in found[1:3])
        return values, residuals[:, :-1], information + self.crossed(own[:, :-1])

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        values, residuals, information = self._by_row(theta, sample)
        return Derivatives(values.sum(axis=1), residuals @ self.basis.T, information)

    def _constants(self, sample: Sample) -> Array:
        return sample.weigh(self.binomial.constant(sample.y, []))

    def constant(self, theta: Array, sample: Sample) -> Array:
        return self._constants(sample).sum(axis=1)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return shared_out(self._by_row(theta, sample)[0], self.sets) + self._constants(sample)

    def _centred(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """As in a logistic regression with an intercept for each set: centred columns, and variances."""
        mean = sample.y[0] - self._by_row(theta[None], Sample(sample.y))[1][0]
        variance = np.maximum(mean * (1 - mean / self.trials), 1e-300)
        centres = sum_by(self.sets, (self.basis * variance).T) / np.bincount(self.sets, variance)[:, None]
        return self.basis.T - centres[self.sets], variance

    def scores(self, theta: Array, sample: Sample) -> Array:
        return self._centred(theta, sample)[0] * self._by_row(theta[None], sample)[1].T

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        columns, variance = self._centred(theta, sample)
        lines = columns * np.sqrt(variance)[:, None]
        share = np.trace(self.information(theta, sample)) / max((lines**2).sum(), 1e-300)
        return lines * np.sqrt(max(share, 0)), np.arange(self.rows)

    def starts(self, sample: Sample) -> Iterator[Array]:
        yield self.predictors[0].nearest(np.zeros((len(sample), 1)))

    def cumulative(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        return np.full(self.rows, np.nan), np.full(self.rows, np.nan)

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        if (found := flat_directions(self.information(theta, sample), theta, self.rows)) is None:
            return {}
        return {"mean": Separation(np.flatnonzero(np.abs(found.free.T @ self.basis).max(axis=0) > 1e-5), *found)}

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        """Independent rows are drawn for each set until their total is its own."""
        y, eta = np.tile(np.r_[self.observed, 0], (count, 1)), np.broadcast_to(self.eta(theta[None])[0], (1, self.rows))
        for sets in self._bunches:
            cases = (self.observed[sets.rows] * (sets.trials > 0)).sum(axis=0)
            chance, trials = special.expit(sets.tilted(eta[:, sets.rows], sets.trials[None], cases)[0].T), sets.trials.T
            members, which = np.indices((count, len(cases))).reshape(2, -1)
            while members.size:
                if trials.max() <= 1:
                    drawn = rng.random((len(which), trials.shape[1])) < (chance * trials)[which]
                else:
                    drawn = rng.binomial(trials[which].astype(np.int64), snapped(chance[which]))
                right = drawn.sum(axis=1) == cases[which]
                y[members[right, None], sets.rows.T[which[right]]] = drawn[right]
                members, which = members[~right], which[~right]
        return y[:, :-1]
