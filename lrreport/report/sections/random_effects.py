"""Variance components and predicted random effects."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import GUIDE, SERIES, values
from lrreport.report.markup import Markup, joined, markup, named
from lrreport.report.numbers import fixed, has_interval, interval, number, point, whole
from lrreport.report.sections import shared
from lrreport.report.sections.effects import interval_methods
from lrreport.results import Results
from lrreport.results.base import Curve
from lrreport.results.comparison import Comparison
from lrreport.results.fit import RandomEffects

_MOST_PANELS = 6


def table(doc: Document, results: Results, comparison: Comparison, model: str) -> Markup:
    if (fit := comparison.fits.get(model)) is None:
        return Markup()
    groups = fit.random_effects.items()
    rows = [[f"{group} ({whole(each.levels)})", *line] for group, each in groups for line in _lines(each)]
    deviations = [sd for _, each in groups for sd in each.sd.values()]
    note = [
        model != comparison.reduced and shared.source_line(results, comparison, model),
        fit.variance_estimation and f"Variances are by {fit.variance_estimation.upper()}.",
        interval_methods(deviations),
        any(sd.estimate == 0 for sd in deviations) and "An SD of zero is an estimate on the boundary, not a failure.",
    ]
    header = ["Grouping (levels)", "Component", "Estimate", "SE", f"{shared.confidence(results)} CI"]
    caption = markup("Variance components of {}{}.", named(model), shared.link_scale(fit))
    return doc.table(caption, header, rows, joined(note), align="ll", keys=2)


def _lines(effects: RandomEffects) -> Iterator[list[str | None]]:
    for name, sd in effects.sd.items():
        yield [f"SD of {name}", point(sd), number(sd.se) if sd.se else None, interval(sd) if has_interval(sd) else None]
    for pair, correlation in effects.correlations.items():
        yield [f"Correlation of {pair}", fixed(correlation), None, None]
    if effects.intraclass_correlation is not None:
        yield ["Intraclass correlation", fixed(effects.intraclass_correlation, 3), None, None]


def figure(doc: Document, comparison: Comparison) -> Markup:
    """The larger model's predicted effects, or the other's where it has none."""
    for model, fit in reversed(shared.fits(comparison).items()):
        curves = [
            (f"{group}: {name}", curve)
            for group, effects in fit.random_effects.items()
            for name, curve in effects.predicted.items()
        ][:_MOST_PANELS]
        if curves:
            width = figures.panel_width(len(curves))
            caption = markup("Predicted random effects under {}, in order of size, with their intervals.", named(model))
            return doc.figure(caption, (_caterpillar(title, curve, width) for title, curve in curves))
    return Markup()


def _caterpillar(title: str, curve: Curve, width: float) -> Axes:
    axes = figures.panel(title, "Rank", "Conditional mode", width)
    axes.axhline(0, **GUIDE)
    if curve.lower and curve.upper:
        axes.vlines(values(curve.x), values(curve.lower), values(curve.upper), color=figures.GREY, linewidth=0.5)
    axes.plot(values(curve.x), values(curve.y), **SERIES[0].points, markersize=2.5)
    figures.whole_ticks(axes)
    return axes
