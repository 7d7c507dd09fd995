"""The risk sets of Fine and Gray (1999), which keep those who have had a competing event."""

from dataclasses import dataclass

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.survival.censoring import product_limit
from lrreport.engine.survival.risk_sets import LEFT, OWN, RiskSets, collect, last_slots, owners_of, time_keys


@dataclass(frozen=True, eq=False)
class Retained:
    """After a competing event at T, a row stays with the weight G(t)/G(T): the chance that it would still be watched.

    G is Kaplan and Meier's estimate of the censoring distribution in the row's stratum, just before the time.
    """

    rows: Array
    first: Array  # each one's first slot after its event
    last: Array  # and the last of its stratum
    by_row: Array  # 1/G(T)
    by_slot: Array  # G(t)

    @classmethod
    def of(cls, y: Array, strata: Array, exit: Array, competing: Array, weights: Array | None) -> "Retained":
        (keys,), event, rows = time_keys(strata, exit), y[:, OWN] > 0, np.flatnonzero(competing)
        starts, last = np.full(strata.max() + 1, keys.max()), last_slots(y, strata)
        np.minimum.at(starts, strata, keys)
        censored = ~event & ~competing
        # An event hides any censoring at its own time.
        times, shares, _ = product_limit(starts[strata] - 1.0, keys - 0.5 * ~censored, censored, weights)
        logs = np.r_[0, np.cumsum(np.log(np.maximum(1 - shares, 1e-12)))]
        watched = np.exp(logs[np.searchsorted(times, keys)] - logs[np.searchsorted(times, starts)][strata])
        return cls(rows, y[rows, LEFT] + 1, last[rows], 1 / watched[rows], np.r_[0, watched[owners_of(y)]])

    def extended(self, y: Array) -> Array:
        """The response in which they are at risk to the end."""
        y = y.copy()
        y[self.rows, LEFT] = self.last
        return y


class SubdistributionSets(RiskSets):
    def __init__(
        self, y: Array, weights: Array | None, count: int, efron: bool, counted: bool, retained: Retained
    ) -> None:
        super().__init__(y, weights, count, efron, counted)
        self.retained = retained

    def column_sums(self, values: Array, columns: Array | None) -> Array:
        kept, (count, slots) = self.retained, self.shape
        own = values[:, kept.rows] * kept.by_row, None if columns is None else columns[kept.rows]
        base = (slots + 1) * np.arange(count)[:, None]
        joining, leaving = (
            collect((base + at).ravel(), *own, count * (slots + 1)) for at in (kept.first, kept.last + 1)
        )
        retained = np.cumsum((joining - leaving).reshape(count, slots + 1, -1)[:, :-1], axis=1)
        return super().column_sums(values, columns) + kept.by_slot[:, None] * retained

    def accrued(self, values: Array) -> Array:
        kept, total = self.retained, super().accrued(values)
        running = np.cumsum(values * kept.by_slot, axis=1)
        total[:, kept.rows] += (running[:, kept.last] - running[:, kept.first - 1]) * kept.by_row
        return total

    def presence(self, members: Array, places: Array) -> Array:
        kept, present, place = self.retained, super().presence(members, places), places[:, None]
        present[:, kept.rows] += ((kept.first <= place) & (place <= kept.last)) * kept.by_row * kept.by_slot[place]
        return present
