"""What all models of a censored response share, the curves that show their fit included."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lrreport.arrays import Array, every_nth
from lrreport.data.copies import copies_in, quantiles
from lrreport.engine.family import Quantity
from lrreport.engine.survival.kaplan_meier import kaplan_meier
from lrreport.errors import wrong
from lrreport.models.assembled import Assembled
from lrreport.models.families.distribution import Distribution
from lrreport.models.families.times import Times, read_times
from lrreport.models.part import Predicted
from lrreport.plan import schema
from lrreport.results.base import Curve

_MOST_GROUPS = 4
_MOST_STEPS = 200
_GRID = 100
_MOST_AVERAGED = 20_000


class Timed(Distribution, ABC):
    @cached_property
    def times(self) -> Times:
        if self.spec.precision:
            raise wrong("A censored response takes no precision weights.", "Use `frequency` or `sampling_weights`.")
        times = read_times(self.spec.family, self.spec.formula.response, self.rows.frame, self.evaluator)
        if self.origin is None:
            times.check_informative()
        return times

    @property
    def events(self) -> int:
        return int(self.times.failed @ self.rows.copies)

    @property
    def accounts_for_units(self) -> bool:
        """The likelihood of one life is the product of those of its episodes, so they need no further allowance."""
        return self.times.are_episodes(self.rows.units) if self.rows.unit else True

    @property
    @abstractmethod
    def proportional(self) -> bool:
        """Whether the model's hazards are proportional."""

    @property
    def at_a_time(self) -> str:
        """The `quantity` that a `time` alone asks for."""
        return "survival"

    def completed(self, contrast: schema.Contrast) -> schema.Contrast:
        """With no `time`, the default is the ratio of hazards, or else of median times."""
        if contrast.variable is None or not self.spec.traits.is_timed:
            return contrast
        if contrast.category is not None:
            raise wrong("A time to an event has no categories.", "Remove `category`.")
        if contrast.quantity in ("mean", "median") and contrast.time is not None:
            remedy = "Remove `time`, or use `quantity: restricted_mean`."
            raise wrong(f"A {contrast.quantity} is not read at a stated time.", remedy)
        if contrast.scale == "link" and (contrast.quantity or contrast.time):
            raise wrong("`scale: link` compares linear predictors alone.", "Remove `quantity` and `time`.")
        if contrast.scale == "link":
            return contrast
        if (contrast.quantity == "incidence") and self.at_a_time != "incidence":
            raise wrong("Only Fine and Gray's model gives a cumulative incidence.", "Use the fine_gray family.")
        scale, quantity = contrast.scale, contrast.quantity or (self.at_a_time if contrast.time else None)
        if quantity in (None, "hazard") and "scale" not in contrast.model_fields_set:
            if contrast.margin is not None:
                raise wrong("A margin needs its scale.", "Write `scale: ratio`, or `scale: difference`.")
            scale = "ratio"
        by_hazards = self.spec.traits.has_risk_sets or (self.proportional and scale == "ratio")
        quantity = quantity or ("hazard" if by_hazards else "median")
        return contrast.model_copy(update={"scale": scale, "quantity": quantity})

    @abstractmethod
    def cumulative_hazards(self, whole: Assembled, theta: Array, rows: Array, times: Array) -> Array:
        """(rows, times), as fitted, given any predicted random effects."""

    def describe_groups(self, whole: Assembled, theta: Array, by: str | None) -> dict[str, Any]:
        """Kaplan-Meier curves, which need right censoring alone, beside the fitted ones."""
        if not self.times.only_right or not self.spec.traits.is_timed:
            return {}
        groups = dict(curve_groups(self.rows.frame, [*filter(None, [by]), *self.spec.formula.covariates]))
        return {
            "kaplan_meier": {name: self.observed_curve(whole, rows) for name, rows in groups.items()},
            "fitted_survival": {name: self.fitted_curve(whole, theta, rows) for name, rows in groups.items()},
        }

    def _span(self, rows: Array) -> tuple[float, float]:
        entry, exit = self.times.entry[rows], self.times.lower[rows]
        return np.where(np.isfinite(entry), entry, 0).min(), exit.max()

    def observed_curve(self, whole: Assembled, rows: Array) -> Curve:
        times, (start, end) = self.times, self._span(rows)
        weights = whole.population_weights[rows]
        curve = kaplan_meier(times.entry[rows], times.lower[rows], times.exact[rows], weights)
        return thinned(np.r_[start, curve.times], curve.survival, end)

    def fitted_curve(self, whole: Assembled, theta: Array, rows: Array) -> Curve:
        """The product, over short spans of time, of the mean fitted chance that those at risk survive the span.

        This is what the Kaplan-Meier curve estimates if the model holds, however entry and censoring vary between rows.
        """
        grid = np.linspace(*self._span(rows), _GRID + 1)
        rows = every_nth(rows, _MOST_AVERAGED)
        hazards = self.cumulative_hazards(whole, theta, rows, grid)
        hazards[:, 0] *= grid[0] != 0  # a Cox model allows events at time zero
        entry, exit = self.times.entry[rows, None], self.times.lower[rows, None]
        weights = whole.population_weights[rows, None] * (
            (entry <= grid[:-1]) & ((exit > grid[:-1]) | (grid[:-1] == grid[0]))
        )
        with np.errstate(all="ignore"):
            failing = np.nansum(weights * -np.expm1(-np.diff(hazards)), axis=0) / weights.sum(axis=0)
        return Curve(x=grid.tolist(), y=np.cumprod(np.r_[1, 1 - np.nan_to_num(failing)]).tolist())


def thinned(x: Array, y: Array, end: float) -> Curve:
    """Where steps are many, keep the one at which the curve first passes each of a grid of heights."""
    heights = np.floor(np.abs(y - y[-1]) / max(abs(y[0] - y[-1]), 1e-300) * _MOST_STEPS)
    kept = (np.diff(heights, prepend=np.inf) != 0) | (len(y) <= _MOST_STEPS)
    return Curve(x=[*x[kept], end], y=[*y[kept], y[-1]])


def curve_groups(frame: pd.DataFrame, columns: list[str]) -> Iterator[tuple[str, Array]]:
    """The rows at each value of the first column that suits; a number with many values is split at its median."""
    for name in columns:
        column = frame[name]
        if 1 < column.nunique() <= _MOST_GROUPS:
            codes, values = pd.factorize(column, sort=True)
            for code, value in enumerate(values):
                yield (
                    f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}",
                    np.flatnonzero(codes == code),
                )
            return
        if column.dtype != float:
            continue
        (median,) = quantiles(column.to_numpy(), copies_in(frame), [0.5])
        if (high := column.to_numpy() > median).any():
            yield f"{name} ≤ {median:.4g}", np.flatnonzero(~high)
            yield f"{name} > {median:.4g}", np.flatnonzero(high)
            return
    yield "All rows", np.arange(len(frame))


def stated_time(contrast: schema.Contrast) -> float:
    if contrast.time is None:
        cause = f"In this model `quantity: {contrast.quantity}` is read at a stated time."
        raise wrong(cause, "Give `time`, in the units of the response.")
    return contrast.time


def hazard_ratio(contrast: schema.Contrast, log_hazard: Quantity, noun: str = "hazard") -> Predicted:
    """Where hazards are proportional their ratio needs no time, and `log_hazard` may be off by a constant."""
    if contrast.scale not in ("ratio", "link"):
        raise wrong(
            f"The model gives ratios of hazards, and this contrast has `scale: {contrast.scale}`.",
            "Write `scale: ratio`, or give a `time` with `quantity: survival` or `restricted_mean`.",
        )
    return Predicted(noun, log_hazard, linear=log_hazard, geometric=True)
