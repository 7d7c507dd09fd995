"""Fine and Gray's (1999) model of the cumulative incidence of one kind of event among competing ones."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lrreport.arrays import Array, every_nth
from lrreport.engine.survival.kaplan_meier import incidence, kaplan_meier
from lrreport.engine.survival.subdistribution import Retained
from lrreport.errors import wrong
from lrreport.models.assembled import Assembled
from lrreport.models.families.cox import Cox, OnBaseline, baseline_errors
from lrreport.models.families.timed import stated_time, thinned
from lrreport.models.part import Predicted
from lrreport.plan import schema
from lrreport.results.base import Curve

_GRID = 100
_MOST_AVERAGED = 2_000


class FineGray(Cox):
    """The incidence is 1 − exp(−Λ(t) e^η), so coefficients are log ratios of subdistribution hazards."""

    hazard = "subdistribution hazard"

    @cached_property
    def retained(self) -> Retained:
        if np.isfinite(self.times.entry).any():
            remedy = "Use the cox family with `competing`, for the cause-specific hazard."
            raise wrong("Fine and Gray's model takes one row for each subject, followed from the start.", remedy)
        column = self.spec.sampling_weights
        weights = self.rows.frame[column].to_numpy() if column else self.rows.copies
        return Retained.of(self.response.y, self.strata, self.times.lower, self.competing, weights)

    @property
    def objective_basis(self) -> Array:
        return np.r_[super().objective_basis, self.competing]

    def on_baseline(self, whole: Assembled, contrast: schema.Contrast) -> Predicted:
        time = stated_time(contrast)
        noun, further = f"cumulative incidence at {time:g}", partial(_incidence_errors, time)
        return _Incidence(noun, whole.family.expectation, True, further=further, time=time)

    def incidence(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        """Aalen and Johansen's estimate for some rows, from time zero and at each later step."""
        entry, exit, event = self.times.entry[rows], self.times.lower[rows], self.times.exact[rows]
        curve = kaplan_meier(entry, exit, event | self.competing[rows], weights)
        own = np.bincount(np.searchsorted(curve.times, exit[event]), weights[event], len(curve.times))
        return np.r_[0, curve.times], incidence(curve, own)[0]

    def describe_groups(self, whole: Assembled, theta: Array, by: str | None) -> dict[str, Any]:
        return (curves := super().describe_groups(whole, theta, by)) and curves | {"is_incidence": True}

    def observed_curve(self, whole: Assembled, rows: Array) -> Curve:
        return thinned(*self.incidence(rows, whole.population_weights[rows]), self.times.lower[rows].max())

    def fitted_curve(self, whole: Assembled, theta: Array, rows: Array) -> Curve:
        grid = np.linspace(0, self.times.lower[rows].max(), _GRID + 1)
        rows = every_nth(rows, _MOST_AVERAGED)
        each = -np.expm1(-self.cumulative_hazards(whole, theta, rows, grid))
        return Curve(x=grid.tolist(), y=np.average(each, axis=0, weights=whole.population_weights[rows]).tolist())


@dataclass(frozen=True)
class _Incidence(OnBaseline):
    def average(self, other: Assembled, theta: Array, shares: Array, averaged: bool = False) -> tuple[Array, Array]:
        spared, gradient = super().average(other, theta, shares)
        return 1 - spared, -gradient


def _incidence_errors(time: float, model: Assembled, theta: Array, shares: Array) -> tuple[Array, Array]:
    errors, influence = baseline_errors(time, False, model, theta, shares)
    return -errors, -influence
