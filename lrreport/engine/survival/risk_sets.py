"""Sums over the risk sets of a Cox model, for a batch of responses at once.

A partial likelihood sees only the order of the times. So the events are given slots 1, 2, ..., by stratum and then by
time, and a response is three whole numbers for each row: it is at risk in the slots `entered` < s ≤ `left`, and has its
event in the slot `own`, or 0. Tied events own neighbouring slots and all leave at the last of them.
In a frequency table a tie may have more slots than rows, for `counted_ties`.
"""

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.survival.counted_ties import efron_slots, slots_for

ENTERED, LEFT, OWN = range(3)


def time_keys(strata: Array, *times: Array) -> list[Array]:
    """Whole numbers that order each array of `times`, on one scale, by stratum and then by time."""
    distinct, ranks = np.unique(np.concatenate(times), return_inverse=True)
    return [strata * len(distinct) + part for part in np.split(ranks, len(times))]


def slots(strata: Array, entry: Array, exit: Array, event: Array, copies: Array | None = None) -> Array:
    """(rows, 3): the response of rows that are at risk in (entry, exit].

    With `copies`, the rows of a tie all own the last of as many slots as Efron's rule needs for them.
    """
    entry, exit = time_keys(strata, entry, exit)
    if copies is not None:
        times, ties = np.unique(exit[event], return_inverse=True)
        ends = np.r_[0, np.cumsum(slots_for(np.bincount(ties, copies[event])))]
        entered, left = ends[np.searchsorted(times, [entry, exit], side="right")]
        return np.stack([entered, left, left * event], axis=-1)
    owners = np.flatnonzero(event)[np.argsort(exit[event], kind="stable")]
    own = np.zeros(len(exit), dtype=np.intp)
    own[owners] = np.arange(1, len(owners) + 1)
    return np.stack([*np.searchsorted(exit[owners], [entry, exit], side="right"), own], axis=-1)


def owners_of(y: Array) -> Array:
    """For each slot from 1, a row whose event it is."""
    order = np.argsort(y[:, OWN])
    return np.repeat(order, np.diff(y[order, OWN], prepend=0))


def last_slots(y: Array, groups: Array) -> Array:
    """For each row, the last slot in which any row of its group is at risk."""
    last = np.zeros(groups.max() + 1, dtype=np.intp)
    np.maximum.at(last, groups, y[:, LEFT])
    return last[groups]


def linked_groups(y: Array) -> Array:
    """Number the groups of rows that are linked by sharing risk sets. A row that is never at risk is alone.

    These are the strata, split wherever nobody is at risk on both sides of a time. The partial likelihood is unchanged
    by adding a constant to the predictor in any of them, and by no other change.
    """
    entered, left, events = y[:, ENTERED], y[:, LEFT], y[:, OWN].max()
    ever = left > entered
    starts, stops = (np.bincount(ends[ever], minlength=events + 1) for ends in (entered + 1, left))
    spanning = np.cumsum(starts - stops)  # the rows at risk in a slot and in the next
    groups = np.r_[0, np.cumsum(spanning == 0)][left]
    return np.unique(np.where(ever, groups, events + 1 + np.arange(len(y))), return_inverse=True)[1]


def collect(places: Array, values: Array, columns: Array | None, size: int) -> Array:
    """(size, k): at each of `places`, the sum of its `values`, (members, rows), times any `columns`, (rows, k)."""
    if columns is None:
        return np.bincount(places, values.ravel(), size)[:, None]
    from scipy.sparse import coo_array

    rows = np.tile(np.arange(len(columns)), len(values))
    return coo_array((values.ravel(), (places, rows)), (size, len(columns))) @ columns


class RiskSets:
    """The risk sets of `y`, (members, rows, 3). Values by slot are (members, slots), and slot 0 is unused.

    By Efron's rule, each of d tied events is in the j-th of their risk sets with the share 1 − (j − 1)/d, and each of
    their slots has their mean weight. A row of zero weight is absent, from d too. Where rows are `counted`, d is the
    sum of their weights, and all members have one response.
    """

    def __init__(self, y: Array, weights: Array | None, count: int, efron: bool, counted: bool = False) -> None:
        self.y = y = np.broadcast_to(y, (count, *y.shape[1:]))
        self.shape = (count, int(y[..., OWN].max()) + 1)
        self._size = size = count * self.shape[1]
        base = np.arange(0, size, self.shape[1])[:, None]
        self._left, own = (y[..., LEFT] + base).ravel(), (y[..., OWN] + base).ravel()
        self._entered = None
        if y[..., ENTERED].any():
            ever = y[..., LEFT] > y[..., ENTERED]
            self._entered, self._left = ((y[..., end] * ever + base).ravel() for end in (ENTERED, LEFT))
        died = y[..., OWN] > 0
        self.events = died * (1.0 if weights is None else weights)
        self.weight = np.bincount(own, self.events.ravel(), size).reshape(self.shape)
        self._tie: Array | None = None
        if efron and counted and died.any():
            ends = np.unique(y[0, died[0], OWN])
            self._tie = (np.r_[0, np.repeat(ends, np.diff(ends, prepend=0))] + base).ravel()
            events = self.weight.ravel()[self._tie]
            self.weight, share = (np.pad(part, ((0, 0), (1, 0))) for part in efron_slots(ends, self.weight[:, ends]))
            self._share, self._mean = share.ravel(), self.weight.ravel() / np.maximum(events, 1)
        elif efron and (died.ravel() & (own != self._left)).any():
            self._tie = np.zeros(size, dtype=np.intp)
            self._tie[own] = self._left
            present = self.weight.ravel() > 0
            self._share = self._mean = present / np.maximum(np.bincount(self._tie, present, size), 1)[self._tie]
            tied_weight = np.bincount(self._tie, self.weight.ravel(), size)[self._tie]
            self.weight = (tied_weight * self._share).reshape(self.shape)
        if self._tie is not None:  # the events of a tie with several slots get places of their own, after the slots
            is_shared = np.bincount(self._tie, minlength=size) > 1
            self._shared = np.flatnonzero(is_shared[self._tie])
            self._left += size * (died.ravel() & is_shared[self._left])

    @property
    def subtracts(self) -> bool:
        """Whether a sum is the difference of two, so that a small one may be lost in rounding error."""
        return self._entered is not None

    def sums(self, values: Array) -> Array:
        """For each slot, the sum of the `values`, (members, rows), of the rows at risk."""
        return self.column_sums(values, None)[..., 0]

    def column_sums(self, values: Array, columns: Array | None) -> Array:
        """(members, slots, k): as `sums`, of the values times each of `columns`, (rows, k)."""
        size = self._size
        collected = collect(self._left, values, columns, size if self._tie is None else 2 * size)
        leaving = collected[:size]
        if self._tie is not None:
            leaving[self._shared] += collected[size + self._tie[self._shared]] * self._share[self._shared, None]
        if self._entered is not None:
            leaving -= collect(self._entered, values, columns, size)
        sums = leaving.reshape(*self.shape, -1)
        # Each addition waits for the last, so two columns as one of complex numbers take no longer than one.
        backwards = (sums if sums.shape[2] % 2 else sums.view(complex))[:, ::-1]
        np.cumsum(backwards, axis=1, out=backwards)
        return sums

    def accrued(self, values: Array) -> Array:
        """For each row, the sum of the `values` of the slots in which it is at risk: the transpose of `sums`."""
        running = np.cumsum(values, axis=1).ravel()
        if self._tie is not None:
            running = np.concatenate([running, np.bincount(self._tie, running * self._share, self._size)])
        total = running[self._left] if self._entered is None else running[self._left] - running[self._entered]
        return total.reshape(self.shape[0], -1)

    def at_event(self, values: Array) -> Array:
        """For each row that has an event, the value of its slot, or the mean over the slots that it is tied with."""
        if self._tie is None:
            return np.take_along_axis(values, self.y[..., OWN], axis=1)
        means = np.bincount(self._tie, values.ravel() * self._mean, self._size)
        return means[self._left % self._size].reshape(self.shape[0], -1)

    def presence(self, members: Array, places: Array) -> Array:
        """(k, rows): each row's share in the risk sets of the k slots at `places` of `members`."""
        y, place = self.y[members], places[:, None]
        present = 1.0 * ((y[..., ENTERED] < place) & (place <= y[..., LEFT]))
        if self._tie is not None:
            flat = members * self.shape[1] + places
            gone = np.cumsum(self._share)
            remaining = gone[self._tie[flat]] - gone[flat] + self._share[flat]
            tied = (y[..., OWN] > 0) & (y[..., LEFT] == self._tie[flat, None] % self.shape[1])
            present = np.where(tied, remaining[:, None], present)
        return present
