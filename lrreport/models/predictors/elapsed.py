"""Terms of a Cox model that hold `elapsed()`, the time of each risk set.

The design gives each row one of the event times, spread evenly over the rows and unrelated to their own. Ranks, nesting
and the names of coefficients then follow as for any other terms, and a spline of time has its knots among the events.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.copies import COPIES
from lrreport.design.coding import ELAPSED_COLUMN, Part
from lrreport.design.matrix import Design
from lrreport.engine.model import Sample
from lrreport.engine.survival.risk_sets import owners_of
from lrreport.engine.survival.varying import Columns, VaryingEffects
from lrreport.errors import listing, wrong
from lrreport.models.assembled import Assembled
from lrreport.models.part import Predicted
from lrreport.plan.syntax import reads_time

_LEAST_INFORMATION = 1e-11  # of a row, on average
_GOLDEN = (np.sqrt(5) - 1) / 2  # whose multiples, less their whole parts, are as evenly spread as any can be


def with_event_times(frame: pd.DataFrame, times: Array) -> pd.DataFrame:
    ranks = np.argsort(np.argsort(np.arange(len(frame)) * _GOLDEN % 1))
    return frame.assign(**{ELAPSED_COLUMN: np.sort(times)[ranks * len(times) // len(frame)]})


def counted_event_times(times: Array, events: Array, count: float) -> pd.DataFrame:
    """The `times` of so many `events`, each with the number of `count` rows that `with_event_times` would give it."""
    order = np.argsort(times)
    copies = np.diff(np.ceil(np.cumsum(events[order]) * count / events.sum()), prepend=0)
    return pd.DataFrame({ELAPSED_COLUMN: times[order], COPIES: copies})


def varying_columns(design: Design, frame: pd.DataFrame, times: Array) -> Columns:
    """Each column as a function of the row times one of the event `times`, which are in the order of the slots."""
    coding, clock = design.coding, pd.DataFrame({ELAPSED_COLUMN: np.r_[times[0], times]})

    def product(parts: tuple[Part, ...], rows: pd.DataFrame) -> Array:
        each = (coding.part_of(coding.values(part.variable, rows), part) for part in parts)
        return np.prod([np.ones(len(rows)), *each], axis=0)

    of_time = [tuple(part for part in column.parts if reads_time(part.variable)) for column in design.columns]
    of_row = [tuple(part for part in column.parts if not reads_time(part.variable)) for column in design.columns]
    functions = list(dict.fromkeys([(), *of_time]))
    return Columns(
        np.array([product(parts, frame) for parts in of_row]),
        np.array([product(parts, clock) for parts in functions]),
        np.array([functions.index(parts) for parts in of_time]),
        design.transform,
        design.shift,
        design.stated_offset,
    )


def varying_hazards(
    model: VaryingEffects, theta: Array, sample: Sample, strata: Array, events: Array, rows: Array, times: Array
) -> Array:
    """(rows, times): cumulative hazards. Those of one kind in one stratum are proportional, so one serves for all."""
    _, first, alike = np.unique(model.kind[rows] * (strata.max() + 1) + strata[rows], True, True)
    slot_strata, leaders = strata[owners_of(sample.y[0])], rows[first]
    order = np.argsort(events, kind="stable")
    reached, hazards = np.searchsorted(events[order], times, side="right"), np.empty((len(first), len(times)))
    for piece, steps in model.hazard_steps(theta, sample, leaders):
        own = steps[:, 1:] * (slot_strata == strata[leaders[piece], None])
        hazards[piece] = np.cumulative_sum(own[:, order], axis=1, include_initial=True)[:, reached]
    steady = model.steady_eta(theta[None])[0]
    return hazards[alike] * np.exp(steady[rows] - steady[leaders][alike])[:, None]


def check_seen(model: VaryingEffects, design: Design) -> None:
    """The design's own times cannot show for which coefficients the risk sets hold a contrast."""
    sample, free = Sample(model.observed[None]), np.eye(len(design.columns))[:, design.free] / design.sizes[:, None]
    for directions in (design.transform, free) if design.aliased.any() else (design.transform,):
        wide = copy(model)
        wide.columns = model.columns._replace(transform=directions, shift=0 * design.shift)
        values, vectors = np.linalg.eigh(wide.information(np.zeros(directions.shape[1]), sample))
        unseen = vectors[:, values < _LEAST_INFORMATION * model.rows]
        if len(values) - unseen.shape[1] > design.rank:
            cause = "Some level has too few rows for an effect that changes with time."
            raise wrong(cause, "Merge levels or periods.")
        if len(values) - unseen.shape[1] < design.rank:
            weights = np.abs(directions @ unseen).max(axis=1) * design.sizes
            names = [name for name, weight in zip(design.names, weights, strict=True) if weight > 1e-3 * weights.max()]
            raise wrong(
                f"No risk set can show {listing(names)}: at those times, all who are at risk together are alike in it.",
                "Merge periods or levels. A variable in strata() has its own baseline hazard, and needs no such term.",
            )


@dataclass(frozen=True)
class HazardAt(Predicted):
    """The log hazard at one time, up to the baseline's."""

    time: float = 0.0

    def average(self, other: Assembled, theta: Array, shares: Array, averaged: bool = False) -> tuple[Array, Array]:
        design = other.designs["mean"].on(other.rows.frame.assign(**{ELAPSED_COLUMN: self.time}))
        gradient = np.broadcast_to(shares @ design.basis.T, theta.shape)
        return np.vecdot(theta, gradient) + (shares * design.offset).sum(axis=1), gradient
