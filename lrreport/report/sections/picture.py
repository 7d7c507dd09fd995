"""The figure of the data with the fit."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import LETTER, LINE, SERIES, Series, key, label, values
from lrreport.report.markup import Markup, joined, markup, plain
from lrreport.report.numbers import abridged, percent
from lrreport.report.sections import finding, shared
from lrreport.report.sections.columns import Columns, speaks
from lrreport.report.sections.lines import held_at
from lrreport.results import Results
from lrreport.results.base import Curve
from lrreport.results.comparison import Comparison
from lrreport.results.means import Figure

BESIDE = 2.95  # inches: the width of a figure that stands beside a table
_LOG_AXIS = 50  # the ratio of the largest value to the least
_HEIGHT = 2.25
_STYLES = (
    *SERIES,
    Series("#56b4e9", "v", "-", "white"),
    Series("#d55e00", "P", "--", "#d55e00"),
    Series("#000000", "*", "-.", "white"),
    Series("#8c7a00", "h", ":", "#8c7a00"),
)


def figure(doc: Document, results: Results, comparison: Comparison, beside: bool = False) -> Markup:
    if not (drawn := comparison.figure):
        return Markup()
    columns, width = Columns(results, comparison), BESIDE if beside else figures.TWO_THIRDS
    axes = (_survival if drawn.kind == "survival" else _means)(columns, drawn, width)
    return doc.figure(_caption(columns, drawn), [axes])


def _caption(columns: Columns, drawn: Figure) -> Markup:
    if drawn.kind == "survival":
        own = "Kaplan–Meier" if drawn.quantity == "survival" else "Aalen–Johansen"
        return markup("{} curves (steps), and those of the model (thin lines).", own)
    fit = f"model’s {'adjusted ' * drawn.adjusted}estimate" + f" at {held_at(drawn)}" * bool(drawn.at)
    has_data = any(each.observed for each in drawn.series.values())
    level = percent(drawn.level)
    if drawn.kind == "curve":
        own = markup("Points are the data, {}.", "in bins" if drawn.binned else "pooled at each value")
        return joined([f"The {fit} with its {level} band.", has_data and own])
    return joined([f"The {fit} with its {level} interval.", has_data and "Crosses are the data’s own values."])


def _names(columns: Columns, drawn: Figure) -> list[str]:
    """With their column, unless all say enough without it or they are the categories of the response."""
    if not drawn.by or drawn.quantity.startswith("chance") or all(map(speaks, drawn.series)):
        return list(drawn.series)
    return [f"{plain(columns.brief(drawn.by))} {name}" for name in drawn.series]


def _legend_shape(names: list[str], width: float) -> tuple[int, int]:
    """Its columns and lines."""
    across = int(np.clip(width // (LETTER * max(map(len, names)) + 0.5), 1, len(names)))
    return across, math.ceil(len(names) / across) if len(names) > 1 else 0


def _means(columns: Columns, drawn: Figure, width: float) -> Axes:
    scale, names = columns.scale(drawn), _names(columns, drawn)
    across, keys = _legend_shape(names, width)
    title = scale.titled(plain(finding.opened(columns.quantity(drawn.quantity, article=False))))
    room = (width - 0.6) / max(len(drawn.levels), 1)
    is_slanted = any(len(word) * LETTER > room for level in drawn.levels for word in level.split())
    ticks = [label(level, 0.9, 1) if is_slanted else label(level, room, 2) for level in drawn.levels]
    below = 0.6 * LETTER * max(map(len, ticks)) if is_slanted else LINE * any("\n" in each for each in ticks)
    axes = figures.panel(title, columns.axis(drawn.x), "", width, _HEIGHT, 0.42, keys, below)
    spacing = min(0.5 / len(names), 0.1 if drawn.kind == "visits" else 0.22)
    for place, (style, name, series) in enumerate(zip(_STYLES, names, drawn.series.values(), strict=False)):
        fitted, own = (each and _scaled(each, scale.factor) for each in (series.fitted, series.observed))
        if fitted and drawn.kind == "curve":
            figures.band(axes, fitted, style.colour, alpha=0.15)
            axes.plot(values(fitted.x), values(fitted.y), **style.line)
            axes.plot(values(own.x if own else None), values(own.y if own else None), **style.points)
            axes.plot([], [], **style.points | style.line, label=key(name))
        elif fitted:
            shift = (place - (len(names) - 1) / 2) * spacing
            x, joins = values(fitted.x) + shift, style.line if drawn.kind == "visits" else {}
            axes.vlines(x, values(fitted.lower), values(fitted.upper), color=style.colour, linewidth=1)
            axes.plot(x, values(fitted.y), **style.points | joins, label=key(name))
            if own:
                axes.plot(
                    values(own.x) + shift + 0.35 * spacing, values(own.y), "x", color=style.colour, markersize=3.5
                )
    if ticks:
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
        axes.set_xticks(range(len(ticks)), ticks, **slant)
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    elif drawn.log_x and not _spans_decades(drawn):
        _logarithmic_from_zero(
            axes, np.concatenate([values(each.fitted.x) for each in drawn.series.values() if each.fitted])
        )
    elif _spans_decades(drawn):
        figures.logarithmic(axes, "x")
    low, high = axes.get_ylim()
    if drawn.is_probability or (drawn.exposure and low < high / 2):
        axes.set_ylim(-0.02 * high, min(high, 102) if drawn.is_probability else high)
    if keys:
        figures.legend(axes, across)
    return axes


def _spans_decades(drawn: Figure) -> bool:
    """Whether values are spread by ratios, as doses are, so that most would crowd one end of a plain axis."""
    x = np.unique(
        np.concatenate([values(each.observed.x if each.observed else None) for each in drawn.series.values()])
    )
    starts = [values(each.fitted.x).min() for each in drawn.series.values() if each.fitted]
    return len(x) > 2 and min(starts) > 0 and x[-1] > _LOG_AXIS * x[0] and np.median(x) < x[-1] / 4


def _logarithmic_from_zero(axes: Axes, x: np.ndarray) -> None:
    """The axis is straight from zero to the first power of ten among the doses."""
    powers = 10.0 ** np.arange(np.ceil(np.log10(x[x > 0].min())), np.log10(x.max()) + 1e-9)
    if powers.size:
        axes.set_xscale("symlog", linthresh=powers[0], linscale=0.7)
        ticks = [0, *powers[:: -(-len(powers) // 5)]]
        axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        axes.set_xlim(-powers[0] / 4, x.max() * 1.3)


def _scaled(curve: Curve, factor: float) -> Curve:
    parts = {name: part for name in ("y", "lower", "upper") if (part := getattr(curve, name))}
    return curve.model_copy(update={name: (factor * values(part)).tolist() for name, part in parts.items()})


def _survival(columns: Columns, drawn: Figure, width: float) -> Axes:
    """The numbers at risk stand below the axis, each line in its curve's colour and after a sample of its dashes."""
    names = [label(name, width - 0.9) for name in _names(columns, drawn)]
    across, keys = _legend_shape(names, width)
    what = "Free" if drawn.quantity == "survival" else shared.capital(drawn.quantity)
    title = f"{what} of {plain(columns.outcome.words)} (%)"
    lines = len(names) + 1
    axes = figures.panel(title, columns.axis(drawn.x), "", width, _HEIGHT, 0.55, keys + lines)
    height = axes.figure.get_figheight()  # type: ignore[union-attr]
    under = figures.below_axes(axes)
    axes.figure.text(0.02 / width, LINE * (keys + lines - 0.7) / height, "At risk", style="italic")
    for place, (style, name, series) in enumerate(zip(_STYLES, names, drawn.series.values(), strict=False)):
        if own := series.observed:
            axes.step(values(own.x), 100 * values(own.y), where="post", **style.line, label=key(name))
        if fitted := series.fitted:
            axes.plot(values(fitted.x), 100 * values(fitted.y), color=style.colour, linewidth=0.5, alpha=0.7)
        y = LINE * (keys + lines - 1.6 - place) / height
        sample = ([0.04 / width, 0.28 / width], [y + 0.04 / height] * 2)
        axes.plot(*sample, **style.line, transform=axes.figure.transFigure, clip_on=False, scalex=False, scaley=False)
        for time, size in zip(drawn.times, series.sizes, strict=True):
            axes.text(time, y, abridged(size, 100_000), ha="center", transform=under)
    axes.set_xticks(drawn.times)
    axes.set_ylim(-2, 102 if drawn.quantity == "survival" else None)
    if keys:
        figures.legend(axes, across)
    return axes
