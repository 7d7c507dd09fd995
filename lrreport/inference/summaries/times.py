"""A time to an event in one group: its Kaplan–Meier curve or its cumulative incidence, and what is read from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array, evenly_spaced
from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.coding import Evaluator
from lrreport.engine.survival.censoring import at_risk
from lrreport.engine.survival.kaplan_meier import KaplanMeier, Reading, incidence, kaplan_meier, log_log_limits
from lrreport.errors import counted, wrong
from lrreport.models.families.times import Times, read_times
from lrreport.plan import schema
from lrreport.results.base import Curve, Estimate
from lrreport.results.summaries import Steps

_MOST_POINTS = 400  # of a drawn curve, and of its marks
_MOST_TICKS = 8
_TICK_STEPS = (1, 2, 3, 5, 6, 10)  # 3 and 6 suit months and days
_AFTER_FOLLOW_UP = "after follow-up"


@dataclass(frozen=True, eq=False)
class Followed:
    """The rows of a summary, each at risk in (entry, exit]."""

    spec: schema.Summary
    times: Times
    competing: Array

    @property
    def ticks(self) -> list[float]:
        """Round times that span the follow-up, at which the figure gives the numbers at risk."""
        start = float(self.times.entry.min()) if np.isfinite(self.times.entry).all() else 0.0
        if (span := self.times.lower.max() - start) <= 0:
            return [start]
        power = 10 ** np.floor(np.log10(span / (_MOST_TICKS - 1)))
        step = next(each * power for each in _TICK_STEPS if each * power * (_MOST_TICKS - 1) >= span * (1 - 1e-9))
        first, last = np.ceil(start / step), np.floor(self.times.lower.max() / step + 1e-9)
        return [float(f"{each * step:.10g}") for each in np.arange(first, last + 1)]

    def described(self, rows: Array, alpha: float) -> dict[str, Any]:
        """The fields of one group's record."""
        entry, exit, event, other = (
            each[rows] for each in (self.times.entry, self.times.lower, self.times.exact, self.competing)
        )
        copies = self.times.copies[rows]
        curve, critical = kaplan_meier(entry, exit, event | other, copies), float(-special.ndtri(alpha / 2))
        censored, landmarks = ~(event | other), sorted(set(self.spec.times))

        def risk_at(times: list[float]) -> list[int]:
            """Those who enter at the origin are at risk there."""
            return at_risk(np.array(times), np.where(entry == 0, -np.inf, entry), exit, copies).astype(int).tolist()

        fields: dict[str, Any] = {
            "events": int(copies @ event),
            "censored": int(copies @ censored),
            "at_risk": dict(zip(map(_key, landmarks), risk_at(landmarks), strict=True)),
        }
        if self.spec.competing:
            own = np.bincount(np.searchsorted(curve.times, exit[event]), copies[event], len(curve.times))
            values, variances = incidence(curve, own)
            steps = {_key(time): curve.steps_to(time) for time in landmarks}
            fields["competing_events"] = int(copies @ other)
            fields["incidence"] = {
                key: _chance(None if k is None else Reading(values[k], variances[k]), critical, rising=True)
                for key, k in steps.items()
            }
        else:
            values = curve.survival
            fields["median"] = _median(curve, critical)
            fields["survival"] = {_key(time): _chance(curve.at(time), critical) for time in landmarks}
            if self.spec.restricted_mean:
                fields["restricted_mean"] = _area(curve.restricted_mean(self.spec.restricted_mean), critical)
        lost = np.unique(exit[censored & ~np.isin(exit, entry)] if np.isfinite(entry).any() else exit[censored])
        start = min(self.ticks[0], entry.min() if np.isfinite(entry).all() else 0, exit.min())
        return fields | {"steps": _steps(curve, values, start, lost, risk_at(self.ticks))}


def followed(spec: schema.Summary, rows: AnalysisSet, groups: dict[str, Array]) -> Followed:
    times = read_times("cox", spec.time_to_event, rows.frame, Evaluator())
    for own in groups.values() if rows.units_repeat else ():
        part = Times(times.node, times.entry[own], times.lower[own], times.upper[own], times.copies[own])
        if not part.are_episodes(rows.units[own]):
            raise wrong(f"A {rows.unit} has several times in one group.", "Keep one row a unit, with `where`.")
    competing = np.zeros(len(rows), dtype=bool)
    if spec.competing:
        values = Evaluator().values(spec.competing, rows.frame)
        if isinstance(values, pd.Categorical) or not np.isin(values, (0, 1)).all():
            raise wrong(f"`competing: {spec.competing}` is not a condition.", "Write one such as cause == 'death'.")
        competing = np.broadcast_to(values[0] == 1, len(rows))
    if both := int((competing & times.exact).sum()):
        cause = f"In {counted(both, 'row')} both the event and the competing event happen."
        raise wrong(cause, "Give each row the one that came first.")
    return Followed(spec, times, competing)


def _key(time: float) -> str:
    return f"{time:.10g}"


def _chance(reading: Reading | None, critical: float, *, rising: bool = False) -> Estimate:
    """The limits of an incidence are those of its complement, so that they are Kaplan–Meier's if nothing competes."""
    if reading is None or np.isnan(reading.value):
        return Estimate(note=_AFTER_FOLLOW_UP)
    value, se = reading.value, np.sqrt(max(reading.variance, 0))
    if not se:
        return Estimate(estimate=value)
    limits = np.array(log_log_limits(np.array(1 - value if rising else value), np.array(se**2), critical))
    lower, upper = 1 - limits[::-1] if rising else limits
    method = "Aalen's variance" if rising else "Greenwood's variance"
    return Estimate(estimate=value, se=se, lower=lower, upper=upper, interval=f"log–log, {method}")


def _median(curve: KaplanMeier, critical: float) -> Estimate:
    median, (lower, upper) = curve.median(), curve.median_limits(critical)
    note = "not reached" if np.isnan(median) else None
    return Estimate(estimate=median, lower=lower, upper=upper, interval="Brookmeyer–Crowley, log–log", note=note)


def _area(reading: Reading, critical: float) -> Estimate:
    value, se = reading.value, np.sqrt(reading.variance)
    if not se > 0:
        return Estimate(estimate=value, note=_AFTER_FOLLOW_UP if np.isnan(value) else None)
    return Estimate(estimate=value, se=se, lower=value - critical * se, upper=value + critical * se, interval="Wald")


def _steps(curve: KaplanMeier, values: Array, start: float, lost: Array, risk: list[int]) -> Steps:
    kept, lost = evenly_spaced(len(values), _MOST_POINTS), lost[evenly_spaced(len(lost), _MOST_POINTS)]
    x, y = np.r_[np.r_[start, curve.times][kept], curve.end], np.r_[values[kept], values[-1]]
    heights = y[np.searchsorted(x, lost, side="right") - 1]
    return Steps(
        curve=Curve(x=x.tolist(), y=y.tolist()), marks=Curve(x=lost.tolist(), y=heights.tolist()), at_risk=risk
    )
