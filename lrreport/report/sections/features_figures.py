"""A comparison over many features: its figures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import BLUE, GREY, GUIDE, HALF, INK, ORANGE, SERIES, THIRD, panel, values
from lrreport.report.markup import Markup, blocks, joined, markup
from lrreport.report.sections import features as words
from lrreport.results.base import Curve
from lrreport.results.comparison import Comparison
from lrreport.results.features import Cloud, Features, Leading, Libraries

_MARKERS = "os^DvP<X>ph*"


def _mean_label(features: Features) -> str:
    return "Mean normalised count" if features.counts else "Mean value"


def _dots(axes: Axes, curve: Curve, color: str, label: str | None = None, size: float = 1.8) -> None:
    axes.plot(values(curve.x), values(curve.y), "o", markersize=size, markeredgewidth=0, color=color, label=label)


def _by_group(axes: Axes, features: Features, libraries: Libraries, x: np.ndarray, y: np.ndarray) -> None:
    for number, group in enumerate(features.groups):
        own = np.array(libraries.groups) == number
        style: dict[str, Any] = SERIES[number % len(SERIES)].points | {"marker": _MARKERS[number], "markersize": 3.4}
        axes.plot(x[own], y[own], **style, label=figures.key(", ".join(group.levels) or "all samples"))
    figures.legend(axes)


def samples(doc: Document, comparison: Comparison) -> Markup:
    if not (features := comparison.features) or not (libraries := features.libraries):
        return Markup()
    keys, depth, components = (len(features.groups) + 1) // 2, None, None
    if libraries.totals:
        totals = values(libraries.totals)
        scale, unit = (1e6, "millions") if totals.max() >= 2e6 else (1e3, "thousands")
        ylabel = "Size factor" if libraries.size_factors else "Sample"
        depth = panel("Library sizes", f"Total count ({unit})", ylabel, HALF, 2.2, keys=keys)
        sizes = values(libraries.size_factors) if libraries.size_factors else np.arange(1, len(totals) + 1)
        _by_group(depth, features, libraries, totals / scale, sizes)
    if scores := libraries.components:
        labels = (f"Component {k + 1} ({share or 0:.0%})" for k, share in enumerate(libraries.explained))
        components = panel("Principal components", next(labels), next(labels), HALF, 2.2, keys=keys)
        _by_group(components, features, libraries, values(scores.x), values(scores.y))
    caption = [
        "The samples.",
        depth is not None
        and libraries.size_factors
        and "Where a size factor is low for its total, a few features take much of the library’s reads.",
        scores and f"The components are those of the most variable features{', on a log scale' * features.counts}.",
        scores and words.associations(comparison),
    ]
    return doc.figure(joined(caption), [depth, components])


def calibration(doc: Document, comparison: Comparison) -> Markup:
    if not (features := comparison.features) or not features.adjusted:
        return Markup()
    found, spread = features.dispersions, None
    if found and found.own:
        spread = panel("Dispersions", _mean_label(features), "Dispersion", HALF, 2.2, 0.6, keys=1)
        _dots(spread, found.own, color="#b4bac4" if found.used else GREY, label="Own")
        if found.used and found.trend:
            _dots(spread, found.used, color=BLUE, label="Moderated")
            spread.plot(values(found.trend.x), values(found.trend.y), color=ORANGE, linewidth=1.6, label="Trend")
            figures.legend(spread, 3)
        for axis in "xy" if features.counts else "y":
            figures.logarithmic(spread, axis)
    bins, histogram = len(features.histogram), panel("P-values", "p", "Features", HALF, 2.2, 0.6, keys=1)
    histogram.stairs(features.histogram, np.linspace(0, 1, bins + 1), fill=True, color=BLUE, alpha=0.75)
    histogram.axhline(features.adjusted / bins, color=INK, linewidth=0.7, linestyle="--", label="If no effects")
    figures.legend(histogram, 1)
    caption = [
        "Checks across the features that enter the adjustment.",
        spread is not None and features.counts and "Estimates at or near zero lie along the foot of the first panel.",
        "If the models hold, the p-values are level but for a peak near zero. A slope up to one shows a cautious test "
        "or a missing covariate, such as a batch.",
    ]
    return doc.figure(joined(caption), [spread, histogram])


def _cloud(axes: Axes, cloud: Cloud) -> Axes:
    _dots(axes, cloud.others, color="#a9b0bb")
    _dots(axes, cloud.discoveries, color=BLUE, size=2.4)
    return axes


def effects(doc: Document, comparison: Comparison) -> Markup:
    return blocks(_effects(doc, comparison.features)) if comparison.features else Markup()


def _effects(doc: Document, features: Features) -> Iterator[Markup]:
    for effect in features.effects.values():
        if effect.by_mean and effect.volcano and (effect.volcano.others.x or effect.volcano.discoveries.x):
            by_mean = _cloud(panel("MA plot", _mean_label(features), effect.measure, HALF), effect.by_mean)
            by_mean.axhline(0, **GUIDE)
            if features.counts:
                figures.logarithmic(by_mean, "x")
            volcano = _cloud(panel("Volcano plot", effect.measure, "−log10 p", HALF), effect.volcano)
            pattern = "The effect of {}. Dark points are its discoveries. Points are thinned where they are dense."
            yield doc.figure(markup(pattern, effect.description), [by_mean, volcano])


def leading(doc: Document, comparison: Comparison) -> Markup:
    if not (features := comparison.features) or not (libraries := features.libraries):
        return Markup()
    panels = [_values(features, libraries, each) for each in features.leading if each.values]
    repeated = len(set(libraries.units)) < len(libraries.units)
    caption = [
        "The leading features, with a point for each sample and a bar at each group’s median.",
        repeated and markup("Lines join the samples of one {}.", comparison.unit),
    ]
    return doc.figure(joined(caption), panels)


def _values(features: Features, libraries: Libraries, feature: Leading) -> Axes:
    count, groups, units = len(features.groups), np.array(libraries.groups), np.array(libraries.units)
    longest = max((len(level) for group in features.groups for level in group.levels), default=0)
    width = THIRD if count * max(longest, 5) <= 24 else HALF
    ylabel = "Normalised count + 1" if features.counts else "Value"
    axes = panel(feature.feature or "(no name)", "", ylabel, width, 1.8, 0.6)
    x, y = groups + 0.36 * (units * 0.618 % 1 - 0.5), values(feature.values) + features.counts
    # One broken line for all the units keeps the picture small.
    order = np.lexsort((groups, units))
    breaks = np.flatnonzero(np.diff(units[order])) + 1
    axes.plot(*(np.insert(each[order], breaks, np.nan) for each in (x, y)), color="#c3c9d2", linewidth=0.4)
    axes.plot(x, y, ".", markersize=5, markeredgewidth=0, color=BLUE)
    for number, median in enumerate(values(feature.medians) + features.counts):
        axes.plot([number - 0.32, number + 0.32], [median] * 2, color=ORANGE, linewidth=1.5)
    room = 1.2 * (width - 0.74) / count
    names = ["\n".join(figures.label(level, room) for level in group.levels) for group in features.groups]
    axes.set_xticks(range(count), names, fontsize=7.5)
    axes.set_xlim(-0.55, count - 0.45)
    if features.counts:
        figures.logarithmic(axes, "y")
    return axes
