"""Survival and incidence curves, with censoring marks and the numbers at risk beneath."""

from collections.abc import Mapping, Sequence
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lrreport.report.figures import GREY, HALF, INK, LETTER, LINE, SERIES, Series, label, panel, values
from lrreport.report.numbers import abridged
from lrreport.results.summaries import Steps

_STYLES = (*SERIES, Series(INK, "v", "-", INK), Series(GREY, "P", "--", "white"))
MOST_CURVES = len(_STYLES)
_SAMPLE = 0.3  # the length in inches of the line beside a group's name


def steps_panel(xlabel: str, ylabel: str, groups: Mapping[str, Steps], ticks: Sequence[float], top: float = 1) -> Axes:
    """The table beneath the axes is the legend too. Chances are drawn as percentages, up to `top`."""
    names = [label(name, 1.5) for name in groups]
    left, lines = max(_SAMPLE + 0.4 + LETTER * max(map(len, names)), 1.15), len(groups) + 1
    axes = panel("", xlabel, "", 2 * HALF - 0.4, 3.0, left, lines + 1)
    figure = cast(Figure, axes.figure)
    width, height = figure.get_size_inches()
    axes.text(
        -0.42 / (width - left), 0.5, label(ylabel, 2.5), rotation=90, ha="center", va="center", transform=axes.transAxes
    )
    start = min(values(each.curve.x)[0] for each in groups.values())
    end = max(values(each.curve.x)[-1] for each in groups.values())
    axes.set(xlim=(start, end + 0.02 * ((end - start) or 1)), ylim=(-top, 102 * top), xticks=ticks)
    across = (axes.transData + figure.transFigure.inverted()).transform([(tick, 0) for tick in ticks])[:, 0]
    figure.text(0.02 / width, (LINE * lines - 0.04) / height, "Number at risk", weight="bold", va="center")
    for place, (style, name, steps) in enumerate(zip(_STYLES, names, groups.values(), strict=False)):
        axes.step(values(steps.curve.x), 100 * values(steps.curve.y), where="post", **style.line)
        axes.plot(values(steps.marks.x), 100 * values(steps.marks.y), "|", color=style.colour, markersize=5)
        y = (LINE * (lines - 1 - place) - 0.04) / height
        figure.add_artist(Line2D([0.04 / width, _SAMPLE / width], [y, y], **style.line))
        figure.text((_SAMPLE + 0.06) / width, y, name, va="center")
        for x, count in zip(across, steps.at_risk, strict=True):
            figure.text(x, y, abridged(count, 10_000_000), ha="center", va="center")
    return axes
