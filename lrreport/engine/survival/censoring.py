"""How a study watched its subjects, estimated from what it saw, so that new outcomes can be watched in the same way.

Each row keeps the limits that it is known to have had. Limits that its own outcome hid are drawn from those of the
other rows, given what is known (the conditional bootstrap for censored data). They never depend on the new outcome.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrreport.arrays import Array


def at_risk(times: Array, entry: Array, exit: Array, weights: Array | None = None) -> Array:
    """How many rows have entry < t ≤ exit, at each of the sorted `times`."""
    entered, left = (
        np.bincount(np.searchsorted(times, ends, side="right"), weights, len(times) + 1) for ends in (entry, exit)
    )
    return np.cumsum(entered - left)[:-1]


def product_limit(entry: Array, exit: Array, ends: Array, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """The times at which rows meet one of `ends`, the share of those at risk that do, and the number at risk."""
    times, places = np.unique(exit[ends], return_inverse=True)
    risk = at_risk(times, entry, exit, weights)
    ending = np.bincount(places, None if weights is None else weights[ends])
    return times, ending / np.maximum(risk, ending), risk


class FollowUp:
    """Draws the time up to which each row would have been watched, by the Kaplan-Meier estimate of censoring."""

    def __init__(self, entry: Array, exit: Array, censored: Array) -> None:
        # An event hides any censoring at its own time.
        hidden_from = np.maximum(np.nextafter(exit, -np.inf), entry)
        times, shares, _ = product_limit(entry, np.where(censored, exit, hidden_from), censored)
        self._exit, self._hidden = exit, np.flatnonzero(~censored)
        self._times = np.r_[times, np.inf]
        self._hazard = np.cumsum(-np.log(np.maximum(1 - shares, 1e-30)))
        self._reached = np.r_[0, self._hazard][np.searchsorted(times, exit[self._hidden])]

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        limits = np.tile(self._exit.astype(float), (count, 1))
        hazard = self._reached + rng.standard_exponential((count, len(self._hidden)))
        order = np.argsort(hazard, axis=1)  # a search is several times quicker for values in order
        reached = np.searchsorted(self._hazard, np.take_along_axis(hazard, order, axis=1))
        np.put_along_axis(limits, self._hidden[order], self._times[reached], axis=1)
        return limits


@dataclass(frozen=True, eq=False)
class Observed:
    """Each value lies in (lower, upper], or is exact where they are equal, and was seen only as it exceeds `entry`.

    An open end is infinite. With `logged`, these are the logs of positive times.
    """

    lower: Array
    upper: Array
    entry: Array
    logged: bool

    @cached_property
    def exact(self) -> Array:
        return self.lower == self.upper

    @cached_property
    def bounded(self) -> Array:
        """The rows that are known to lie between two different finite bounds."""
        return np.isfinite(self.lower) & np.isfinite(self.upper) & ~self.exact

    @cached_property
    def only_right(self) -> bool:
        return bool((self.exact | (np.isfinite(self.lower) & np.isinf(self.upper))).all())

    @cached_property
    def late(self) -> bool:
        return bool(np.isfinite(self.entry).any())

    def watch(self, values: Array, rng: np.random.Generator) -> Array:
        """What this study would have recorded of `values`, (members, rows), as (members, rows, 2) bounds."""
        lower, upper = self._recorded(values, rng)
        floor, ceiling = self._limits(rng, len(values))
        # A time that is rounded up to its limit is an event there.
        above = upper > ceiling + 1e-9 * self.logged if self.only_right else values > ceiling
        if not self.only_right:
            below = values <= floor
            upper = np.where(below, floor, np.minimum(upper, ceiling))
            lower = np.where(below, -np.inf, np.maximum(lower, floor))
        return np.stack([np.where(above, ceiling, lower), np.where(above, np.inf, upper)], axis=-1)

    def unrounded(self, y: Array) -> tuple[Array, Array]:
        """The bounds of a response, with a time that is recorded in whole units spread over the unit around it."""
        if not self._tick:
            return y[..., 0], y[..., 1]
        time, exact = np.exp(y[..., 0]), y[..., 0] == y[..., 1]
        first = exact & (time - 1.001 * self._tick < np.exp(self.entry))
        lower = np.where(first, self.entry, np.log(np.maximum(time + self._tick * (0.5 - exact), self._tick / 2)))
        return lower, np.where(exact, np.log(time + self._tick / 2), np.inf)

    def _limits(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """The values below and above which each row would have been left- and right-censored."""
        if not (self.exact | self.bounded).any():  # each row was inspected once
            inspection = np.where(np.isfinite(self.upper), self.upper, self.lower)
            return inspection, inspection
        floor = self.entry if self.only_right else -self._from_above.draw(rng, count)
        return floor, self._from_below.draw(rng, count)

    @cached_property
    def _from_below(self) -> FollowUp:
        right = np.isinf(self.upper)
        return FollowUp(self.entry, np.where(right, self.lower, self.upper), right)

    @cached_property
    def _from_above(self) -> FollowUp:
        left = np.isinf(self.lower)
        return FollowUp(np.full(len(left), -np.inf), -np.where(left, self.upper, self.lower), left)

    def _recorded(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The bounds of each value within its row's limits: itself, or the two visits around it."""
        if self._tick:
            values = np.log(np.maximum(np.ceil(np.exp(values) / self._tick), 1) * self._tick)
        if not self.bounded.any():
            return values, values
        # A row that was censored at a limit takes the visits of another row.
        inner = self.exact | self.bounded
        donors = np.where(inner, np.arange(len(inner)), rng.choice(np.flatnonzero(inner), values.shape))
        with np.errstate(all="ignore"):
            scale, back = (np.exp, _log_or_open) if self._evenly_timed else (np.positive, np.positive)
            anchor, width = scale(self.lower)[donors], (scale(self.upper) - scale(self.lower))[donors]
            upper = anchor + width * np.ceil((scale(values) - anchor) / width)
            lower, upper = back(upper - width), back(upper)
        exact = self.exact[donors]
        return np.where(exact, values, lower), np.where(exact, values, upper)

    @cached_property
    def _evenly_timed(self) -> bool:
        """Whether intervals are more alike in length, as between visits, than in ratio, as between dilutions."""
        lower, upper = self.lower[self.bounded], self.upper[self.bounded]
        return self.logged and np.log(np.exp(upper) - np.exp(lower)).std() <= np.log(upper - lower).std()

    @cached_property
    def _tick(self) -> float:
        """The unit, such as a week, of which tied exact times are all multiples. Zero if there is none."""
        times = np.exp(np.unique(self.lower[self.exact])) if self.logged and self.only_right else np.empty(0)
        if len(times) in (0, self.exact.sum()):
            return 0.0
        tick = np.diff(times, prepend=0).min()
        multiples = times / tick
        return float(tick) if multiples[-1] < 1e4 and np.abs(multiples - multiples.round()).max() < 1e-3 else 0.0


def _log_or_open(times: Array) -> Array:
    return np.log(np.maximum(times, 0))
