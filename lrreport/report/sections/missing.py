"""Who is missing, observed beside imputed values, the complete cases beside the pooled result, and tipping points."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lrreport.errors import listing
from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.forest import row_panel
from lrreport.report.markup import Markup, blocks, joined, markup, named, strong, titled
from lrreport.report.numbers import exact, p_equals, p_value, percent, whole
from lrreport.report.sections import lines, missing_words, shared
from lrreport.report.sections.columns import Columns
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison, Contrast, Variant
from lrreport.results.missing import ImputedColumn, Missing

_MOST_PANELS = 9
_MOST_LEVELS = 8  # of a factor in a panel
_MOST_ROWS = 12  # of contrasts beside the complete cases
_PRESENT, _ABSENT = "●", "○"
_ENDS = ("estimate", "lower", "upper")


def section(doc: Document, results: Results, name: str, comparison: Comparison) -> Markup:
    """The main analysis, then each variant that treats missing values in its own way."""
    variants = {title: each for title, each in comparison.sensitivity.items() if each.missing and _is_own(each)}
    records = list(filter(None, [comparison.missing, *(each.missing for each in variants.values())]))
    if not records:
        return Markup()
    columns, parts = Columns(results, comparison), list[object]()
    if main := comparison.missing:
        said = missing_words.assumption(comparison, main, comparison.rows), missing_words.estimand(comparison, main)
        parts += [joined(said), missing_words.pooling(comparison)]
    else:
        parts.append("The main analysis uses the observed values alone.")
    if records[0].incomplete:
        parts += [_who(doc, columns, records[0]), _patterns(doc, columns, records[0])]
    if main and main.incomplete:
        parts += [_imputed(doc, columns, main), _beside(doc, columns), _tipping(doc, columns, comparison)]
    for title, variant in variants.items():
        assert variant.missing is not None
        words = missing_words.assumption(comparison, variant.missing, variant.rows)
        opening = strong(f"Sensitivity analysis {title}.")
        parts += [
            joined([opening, words, missing_words.estimand(comparison, variant.missing), _result(columns, variant)])
        ]
        parts += [not variant.tipping and _imputed(doc, columns, variant.missing), _tipping(doc, columns, variant)]
    return titled("Missing data", doc.anchor("missing", name), parts)


def _is_own(variant: Variant) -> bool:
    return any(change.startswith("missing: ") for change in variant.change.split("; "))


def _result(columns: Columns, variant: Variant) -> Markup:
    """The answer, or else the first contrast, in its last row."""
    name = next((name for name in (*columns.comparison.answer, *variant.contrasts) if name in variant.contrasts), None)
    if name is None or not (contrast := variant.contrasts[name]).rows:
        return Markup()
    level, row = list(contrast.rows.items())[-1]
    line = lines.Line(name, contrast, level, row, columns.contrast_scale(contrast).common([row]))
    where = _where(contrast, level) and f"({_where(contrast, level)})"
    p = p_equals(row.p, contrast.alpha or columns.results.settings.alpha)
    return markup(
        "The contrast {} is then {}, {}{}.", joined([named(name), where]), line.figures(), _p_name(contrast)[:-1], p
    )


def _where(contrast: Contrast, level: str) -> str:
    return ", ".join(
        filter(None, ["" if lines.is_single(contrast) else lines.row_name(contrast, level), lines.held_at(contrast)])
    )


def _p_name(contrast: Contrast) -> str:
    return "one-sided p" if contrast.alternative in ("less", "greater") else "p"


def _heads(columns: Columns, missing: Missing) -> list[object]:
    sizes = missing.sizes.items()
    return [
        markup("{} (n\u00a0=\u00a0{})", columns.level(missing.by, k) if missing.by else "All", whole(n))
        for k, n in sizes
    ]


def _cells(missing: Missing, counts: dict[str, int]) -> list[str]:
    return [f"{whole(counts[level])} ({percent(counts[level] / size, 0)})" for level, size in missing.sizes.items()]


def _who(doc: Document, columns: Columns, missing: Missing) -> Markup:
    source = markup("Source: {}", shared.source(columns.results, columns.comparison))
    if missing.visit:
        rows = [[visit, *_cells(missing, counts)] for visit, counts in missing.counts.items()]
        header = [columns.heading(missing.visit), *_heads(columns, missing)]
        note = markup("{}. A visit with no row is missing too.", source)
        return doc.table("Units with no response, at each visit.", header, rows, note)
    rows = [
        [columns.heading(name), *_cells(missing, counts), shared.capital(missing.columns[name].method)]
        for name, counts in missing.counts.items()
    ]
    header, align = ["Column", *_heads(columns, missing), "Filled in by"], "l" + "r" * len(missing.sizes) + "l"
    chained = (
        missing.method == "chained" and "Each covariate’s own model is joined with the larger model of the outcome."
    )
    return doc.table(
        "Rows with a missing value, in each column.", header, rows, joined([markup("{}.", source), chained]), align
    )


def _patterns(doc: Document, columns: Columns, missing: Missing) -> Markup:
    if len(missing.counts) < 2:
        return Markup()

    def shown(absent: list[str]) -> str:
        if missing.visit:
            return "\u00a0".join(_ABSENT if visit in absent else _PRESENT for visit in missing.counts)
        return listing(map(columns.label, absent), 12) or "Nothing"

    rows = [[shown(each.missing), *_cells(missing, each.groups)] for each in missing.patterns]
    rows += [["Other patterns", *_cells(missing, missing.other_patterns)]] if missing.other_patterns else []
    note = missing.visit and f"{_PRESENT} observed and {_ABSENT} missing, at {listing(missing.counts, 20)}."
    header = ["Visits" if missing.visit else "Missing", *_heads(columns, missing)]
    return doc.table("The patterns of missing values.", header, rows, note)


def _imputed(doc: Document, columns: Columns, missing: Missing) -> Markup:
    if missing.method == "value":
        return Markup()
    if missing.visit:
        caption = "The mean observed and imputed response at each visit. A mean of fewer than three units is left out."
        return doc.figure(caption, [_visit_panel(columns, missing)])
    shown = list(missing.columns.items())[:_MOST_PANELS]
    caption = (
        "Observed beside imputed values. For a number, the box spans the quartiles and the line 90% of the values. "
        "The two may rightly differ, where the rows with a gap differ in other ways."
    )
    return doc.figure(caption, [_column_panel(columns, name, each) for name, each in shown])


def _visit_panel(columns: Columns, missing: Missing) -> Axes | None:
    if not missing.visit_means or len(missing.visit_means) > len(figures.SERIES):
        return None
    outcome, visits = columns.axis(next(iter(missing.columns))), list(missing.counts)
    axes = figures.panel(
        outcome, columns.axis(str(missing.visit)), "Mean", figures.TWO_THIRDS, 2.3, keys=len(missing.sizes)
    )
    for kind in ("observed", "imputed"):
        for style, (level, means) in zip(figures.SERIES, missing.visit_means.items(), strict=False):
            is_seen, label = kind == "observed", figures.key(f"{level}, {kind}" if missing.by else kind)
            marks: dict[str, Any] = {"marker": style.marker, "markerfacecolor": style.colour if is_seen else "white"}
            axes.plot(
                figures.values(getattr(means, kind)), "-" if is_seen else ":", color=style.colour, label=label, **marks
            )
    axes.set_xticks(range(len(visits)), [figures.label(each, 3.5 / len(visits)) for each in visits])
    figures.legend(axes)
    return axes


def _column_panel(columns: Columns, name: str, column: ImputedColumn) -> Axes | None:
    if column.imputed is None:
        return None
    both = {"Observed": column.observed, "Imputed": column.imputed}
    title = f"{columns.heading(name)}: {column.missing:,} imputed"
    if (levels := list(column.observed.shares)[:_MOST_LEVELS]) and column.imputed.shares:
        axes = row_panel(title, "Share (%)", levels, series=2)
        for shift, style, (kind, values) in zip((-0.15, 0.15), figures.SERIES, both.items(), strict=False):
            shares = 100 * figures.values([values.shares[level] for level in levels])
            axes.plot(shares, np.arange(len(levels)) + shift, label=kind, clip_on=False, **style.points)
        axes.set_xlim(0, 100)
        figures.legend(axes)
        return axes
    if not (column.observed.quantiles and column.imputed.quantiles):
        return None
    axes = row_panel(title, columns.axis(name), list(both))
    for y, (style, values) in enumerate(zip(figures.SERIES, both.values(), strict=False)):
        low, first, median, third, high = figures.values(values.quantiles)
        axes.plot([low, high], [y, y], color=style.colour, linewidth=0.9)
        (box,) = axes.barh(y, third - first, 0.5, first, color="white", edgecolor=style.colour, zorder=3)
        box.sticky_edges.x.clear()
        axes.plot([median] * 2, [y - 0.25, y + 0.25], color=style.colour, zorder=4)
    return axes


def _beside_rows(columns: Columns, complete: Variant) -> Iterator[list[object]]:
    for name, contrast in columns.comparison.contrasts.items():
        scale, others = columns.contrast_scale(contrast).common(contrast.rows.values()), complete.contrasts.get(name)
        for level, row in contrast.rows.items():
            other = others.rows.get(level) if others else None
            yield [
                joined([scale.titled(name), not lines.is_single(contrast) and lines.row_name(contrast, level)], ", "),
                scale.with_interval(row),
                other and scale.with_interval(other),
                None if row.missing_information is None else percent(row.missing_information, 0),
                None if row.mc_error is None or not row.se else percent(row.mc_error / row.se, 0),
            ]


def _beside(doc: Document, columns: Columns) -> Markup:
    comparison, alpha = columns.comparison, columns.results.settings.alpha
    complete = comparison.complete_case or Variant(change="", verdict="refused")
    test, is_fitted = comparison.tests.pooled, complete.verdict == "valid"
    rows = list(_beside_rows(columns, complete))[:_MOST_ROWS]
    rows += [
        [
            "p, test of the two models",
            p_value(comparison.p, alpha),
            p_value(complete.p, alpha) if is_fitted else None,
            test and percent(test.missing_information, 0),
            None,
        ],
        ["Rows", whole(comparison.rows), whole(complete.rows) if is_fitted else None, None, None],
    ]
    is_visits = bool(comparison.missing and comparison.missing.visit)
    header = ["", "Completed data", "Observed visits" if is_visits else "Complete cases"]
    note = [
        shared.source_line(columns.results, comparison),
        not is_fitted and "The complete cases alone cannot be compared.",
        test and "The Monte Carlo error of an estimate is given as a share of its standard error.",
    ]
    caption = "The result beside that of leaving the incomplete rows out."
    return doc.table(caption, [*header, "Missing information", "Monte Carlo error"], rows, joined(note))


def _tipping(doc: Document, columns: Columns, analysis: Comparison | Variant) -> Markup:
    if not (analysis.tipping and analysis.missing and (shifted := analysis.missing.shifted)):
        return Markup()
    estimates = [Estimate(**each.model_dump(exclude={"delta"})) for each in analysis.tipping]
    contrast = analysis.contrasts[shifted.contrast]
    scale = columns.contrast_scale(contrast).common(estimates)
    rows = []
    for each, estimate in zip(analysis.tipping, estimates, strict=True):
        style = strong if each.delta == analysis.tipping_point else str
        rows.append([style(exact(each.delta)), scale.with_interval(estimate), style(p_value(each.p, shifted.alpha))])
    what = joined([contrast.description, _where(contrast, shifted.row)], ", ")
    added = f"Added to imputed values of {shifted.level}" + (f" ({shifted.scale})" if shifted.scale else "")
    header = [added, f"{scale.titled('Estimate')}, with {percent(contrast.level)} CI", _p_name(contrast)]
    note = joined([missing_words.tipping_point(analysis), f"It is read at α = {exact(shifted.alpha)}, unadjusted."])
    table = doc.table(markup("Tipping-point analysis of {}: {}.", named(shifted.contrast), what), header, rows, note)

    axes = figures.panel(contrast.description, added, scale.titled("Estimate"), figures.TWO_THIRDS, 2.3)
    order = np.argsort(deltas := np.array([each.delta for each in analysis.tipping]))
    y, lower, upper = (figures.values([getattr(scale.shown(estimates[k]), key) for k in order]) for key in _ENDS)
    axes.fill_between(deltas[order], lower, upper, color=figures.PALE, linewidth=0)
    axes.plot(deltas[order], y, marker="o", **figures.SERIES[0].line)
    for null in lines.bounds(contrast) or [float(lines.is_ratio(contrast))]:
        axes.axhline(null * scale.factor, color=figures.INK, linewidth=0.7)
    if analysis.tipping_point is not None:
        axes.axvline(analysis.tipping_point, **figures.GUIDE)
    if lines.is_ratio(contrast):
        figures.logarithmic(axes, "y")
    caption = [
        f"The estimate with its {percent(contrast.level)} limits, as the imputed values of {shifted.level} are moved.",
        analysis.tipping_point is not None and "The dashed line is the first step at which the conclusion changes.",
    ]
    return blocks([table, doc.figure(joined(caption), [axes]) if len(deltas) > 1 else None])
