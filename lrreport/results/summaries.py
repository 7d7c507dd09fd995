"""Descriptive summaries by group. No model stands behind them."""

from collections.abc import Iterable
from typing import Any, Literal

from lrreport.results.base import Curve, Estimate, Number, Record
from lrreport.results.selection import Analysis


class Described(Record):
    """One column in one group. A number has moments and quantiles, and anything else has `counts`."""

    n: int  # with a value
    missing: int
    mean: Number = None
    sd: Number = None
    median: Number = None
    lower_quartile: Number = None  # quartiles average at a discontinuity, as SAS's do and R's of type 2
    upper_quartile: Number = None
    min: Number = None
    max: Number = None
    counts: dict[str, int] | None = None  # of every level that any group has


class Steps(Record):
    """A survival or incidence curve, as it is drawn."""

    curve: Curve  # the height from each x onwards
    marks: Curve  # of censored times
    at_risk: list[int]  # at `Summary.ticks`


class Group(Record):
    units: int
    rows: int
    columns: dict[str, Described] = {}
    # With a time to an event. Landmarks are keyed by their times.
    events: int | None = None
    competing_events: int | None = None
    censored: int | None = None
    median: Estimate | None = None  # what is not reached is null
    restricted_mean: Estimate | None = None
    at_risk: dict[str, int] = {}
    survival: dict[str, Estimate] = {}
    incidence: dict[str, Estimate] = {}  # in place of the median and survival, where another event competes
    steps: Steps | None = None

    def line(self) -> str:
        parts = [f"{self.units:,} units"] + ([] if self.events is None else [f"{self.events:,} events"])
        if self.median:
            parts.append("median not reached" if self.median.estimate is None else f"median {self.median.estimate:.4g}")
        return ", ".join(parts)


class Summary(Analysis):
    by: str | None = None
    frequency: str | None = None
    # What each column's `n` counts: units, where none has two values of it within a group, and otherwise rows.
    counted: dict[str, Literal["units", "rows"]] = {}
    at_each: dict[str, list[str]] = {}  # with `each`: the column and the level behind each key of `counted`
    groups: dict[str, Group] = {}  # by the level of `by`, or "all"
    total: Group | None = None  # of several groups that share no unit
    time_to_event: str | None = None
    time: str | None = None  # its column, or expression
    competing: str | None = None
    horizon: Number = None  # of the restricted mean
    ticks: list[float] = []

    def _lines(self) -> list[str]:
        lines = [
            "summary" + (f" of {self.units:,} units" if self.units else "") + (f" by {self.by}" if self.by else "")
        ]
        return lines + [f"{level}: {group.line()}" for level, group in self.groups.items() if self.by or self.time]

    def _frame_rows(self) -> Iterable[dict[str, Any]]:
        for level, group in self.groups.items():
            read = {"median": group.median, "restricted mean": group.restricted_mean}
            read |= {
                f"{kind} at {t}": each for kind in ("survival", "incidence") for t, each in getattr(group, kind).items()
            }
            for quantity, estimate in ((quantity, each) for quantity, each in read.items() if each):
                head = {"group": level, "units": group.units, "events": group.events, "quantity": quantity}
                yield head | estimate.model_dump(include={"estimate", "se", "lower", "upper"})
            for column, each in group.columns.items():
                head = {"group": level, "units": group.units, "column": column, **each.model_dump(exclude={"counts"})}
                yield from [head | {"level": key, "count": n} for key, n in (each.counts or {}).items()] or [head]
