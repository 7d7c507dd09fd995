"""A frequency table simulated from a Cox model: how many of each kind of row fail or are censored at each tie.

The model is that of `PartialLikelihood.simulate`. Going forward in time, the copies whose event hid their censoring are
given one, by its Kaplan-Meier estimate. Of those watched up to t, a binomial share F(t) fail. Going back, a share
1 − F(t−) / F(t) of those who are known to fail by t do so at t.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrreport.arrays import Array, distinct_rows, snapped
from lrreport.engine.model import Sample
from lrreport.engine.survival.censoring import product_limit
from lrreport.engine.survival.cox import PartialLikelihood
from lrreport.engine.survival.risk_sets import last_slots

_MOST_CELLS = 200_000  # kinds of row times ties


@dataclass(frozen=True, eq=False)
class Lives:
    """Each array but `y` is (kinds, ties)."""

    y: Array  # of the cells: those of events, and then those of censorings
    possible: Array
    censored: Array  # the copies that were seen to end so
    failed: Array
    censoring: Array  # the hazard of that
    failing: Array  # F

    def draw(self, rng: np.random.Generator, count: int) -> Sample:
        watched, pool = np.tile(self.censored, (count, 1, 1)), np.zeros((count, len(self.failed)), dtype=np.int64)
        for tie, (failed, chance) in enumerate(zip(self.failed.T, self.censoring.T, strict=True)):
            ending = rng.binomial(pool + failed, chance)
            watched[..., tie] += ending
            pool += failed - ending
        events = rng.binomial(watched, snapped(self.failing))
        spared = watched - events
        shares = snapped(np.diff(self.failing, prepend=0) / np.maximum(self.failing, 1e-300))
        for tie in reversed(range(shares.shape[1])):
            pool += events[..., tie]
            events[..., tie] = rng.binomial(pool, shares[:, tie])
            pool -= events[..., tie]
        return Sample(self.y[None], np.hstack([events[:, self.possible], spared[:, self.possible]]).astype(float))


def counted_lives(models: Sequence[PartialLikelihood], theta: Array) -> tuple[list[PartialLikelihood], Lives] | None:
    """The models of the cells, and their distribution under the first at `theta`. None if the cells are too many."""
    source = models[0]
    (entered, left, own), copies = source.observed.T, source.copies
    assert copies is not None
    lines = [line for model in models for line in (*model.basis, model.predictors[0].offset)]
    first, kinds = distinct_rows(np.column_stack(np.broadcast_arrays(*lines, source.groups, entered)))
    ends = np.unique(left[own > 0])
    if len(first) * len(ends) > _MOST_CELLS:
        return None
    start, stop = entered[first, None], last_slots(source.observed, source.groups)[first, None]
    possible, lost = (start < ends) & (ends <= stop), (left > entered) & (own == 0)

    def tally(rows: Array) -> Array:
        cells = kinds[rows] * len(ends) + np.searchsorted(ends, left[rows])
        return np.bincount(cells, copies[rows], possible.size).reshape(possible.shape).astype(np.int64)

    # An event hides any censoring at its own time.
    times, shares, _ = product_limit(entered, left - 0.5 * (own > 0), lost, copies)
    censoring = np.where(ends >= stop, 1, snapped(np.bincount(np.searchsorted(ends, times), shares, len(ends))))
    risk, hazard = source.baseline_hazard(theta, Sample(source.observed[None], copies[None]))
    failing = -np.expm1(-risk[first, None] * np.maximum(hazard[ends] - hazard[start], 0))

    kind, tie = np.tile(np.nonzero(possible), 2)
    rows, y = first[kind], np.c_[start[kind], ends[tie], ends[tie] * (np.arange(len(tie)) < len(tie) / 2)]
    of_cells = [PartialLikelihood(each.predictors[0].take(rows), y, each.groups[rows], each.efron) for each in models]
    for model in of_cells:
        model.copies = np.bincount(kinds, copies)[kind]
    return of_cells, Lives(y, possible, tally(lost), tally(own > 0), censoring, failing)
