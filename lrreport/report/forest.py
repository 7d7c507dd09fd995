"""Estimates with their intervals, one to a line."""

import math
from collections.abc import Iterable, Mapping, Sequence

from matplotlib.axes import Axes

from lrreport.report.figures import (
    GREY,
    GUIDE,
    HALF,
    LETTER,
    LINE,
    SERIES,
    TWO_THIRDS,
    key,
    label,
    legend,
    logarithmic,
    panel,
)
from lrreport.report.numbers import has_interval
from lrreport.results.base import Estimate

MOST_ROWS = 30


def row_panel(title: str, xlabel: str, names: Sequence[str], series: int = 1, wide: bool = False) -> Axes:
    """Axes with one named line for each row, the first (at y = 0) on top, and room for a legend of the series."""
    names = [label(name, 1.9, 2) for name in names]
    left = 0.2 + LETTER * max((len(line) for name in names for line in name.split("\n")), default=0)
    step = max(0.2, 0.08 + 0.1 * series, 0.04 + LINE * max((name.count("\n") + 1 for name in names), default=1))
    width = TWO_THIRDS if wide or left > 1.4 else HALF
    keys = math.ceil(series / 2) if series > 1 else 0
    axes = panel(title, xlabel, "", width, 0.9 + step * len(names), max(left, 0.3), keys)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return axes


def forest(
    title: str,
    xlabel: str,
    series: Mapping[str, Mapping[str, Estimate]],
    ratio: bool = False,
    margins: Sequence[float] = (),
    wide: bool = False,
    beside: Sequence[Estimate] = (),
) -> Axes:
    """Up to four `series` (such as models), each of estimates by row. Only the first `MOST_ROWS` rows are drawn.

    Ratios have a log scale. The axis also takes in the estimates `beside`, so that several panels can share a scale.
    """
    names = list(dict.fromkeys(name for rows in series.values() for name in rows))[:MOST_ROWS]
    axes = row_panel(title, xlabel, names, len(series), wide)
    drawn = [rows[name] for rows in series.values() for name in names if name in rows]
    span_axis(axes, [*drawn, *beside], ratio, margins)
    for place, (style, (name, rows)) in enumerate(zip(SERIES, series.items(), strict=False)):
        shift = (place - (len(series) - 1) / 2) * 0.7 / len(series)
        placed = [(line + shift, rows[row]) for line, row in enumerate(names) if row in rows]
        draw_intervals(axes, placed, style.colour)
        finite = [(each.estimate, y) for y, each in placed if each.estimate is not None and not each.infinite]
        axes.plot([x for x, _ in finite], [y for _, y in finite], **style.points, label=key(name))
    if len(series) > 1:
        legend(axes)
    return axes


def span_axis(axes: Axes, estimates: Iterable[Estimate], ratio: bool, margins: Sequence[float] = ()) -> None:
    """Make the x axis take in the estimates with their limits, and mark no difference and the margins on it."""
    null = float(ratio)
    ends = (value for each in estimates for value in (each.estimate, each.lower, each.upper) if value is not None)
    reach = [null, *margins, *ends]
    scaled = [min(max(math.log(value), -200), 200) for value in reach if value > 0] if ratio else reach
    spare = 0.08 * (max(scaled) - min(scaled)) or 1.0
    low, high = min(scaled) - spare, max(scaled) + spare
    axes.set_xlim((math.exp(low), math.exp(high)) if ratio else (low, high))
    if ratio:
        logarithmic(axes, "x")
    axes.axvline(null, color=GREY, linewidth=0.7, zorder=1)
    for margin in margins:
        axes.axvline(margin, **GUIDE)


def draw_intervals(axes: Axes, placed: Iterable[tuple[float, Estimate]], colour: str) -> None:
    """Each at its height. An open limit runs to the edge and ends in an arrowhead."""
    low, high = axes.get_xlim()
    spans = [
        (y, low if each.lower is None else max(each.lower, low), high if each.upper is None else each.upper)
        for y, each in placed
        if has_interval(each)
    ]
    if spans:
        axes.hlines(*zip(*spans, strict=True), color=colour)
    for edge, head in ((low, "<"), (high, ">")):
        if ends := [y for y, *limits in spans if edge in limits]:
            axes.plot([edge] * len(ends), ends, head, color=colour, clip_on=False)
