"""A comparison over many features: the cells behind its samples, and the levels within which it was repeated."""

from collections.abc import Iterator

import numpy as np

from lrreport.errors import counted, listing
from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import BLUE, GUIDE, HALF, ORANGE, TWO_THIRDS, panel
from lrreport.report.markup import Markup, joined, markup, named
from lrreport.report.numbers import degrees, exact, whole
from lrreport.report.sections import shared
from lrreport.results import Results
from lrreport.results.comparison import Comparison

_MOST_EFFECTS = 2


def tested(comparison: Comparison) -> Iterator[tuple[str, Comparison]]:
    """Each level that was tested, as a comparison of its own."""
    for level, each in comparison.features.levels.items() if comparison.features else ():
        if each.features:
            yield level, comparison.model_copy(update={key: value for key, value in each if key != "reason"})


def where_found(comparison: Comparison) -> str | None:
    counts = {level: each.features.discoveries for level, each in tested(comparison) if each.features}
    found = [f"{counts[level]:,} in {level}" for level in sorted(counts, key=lambda level: -counts[level])]
    return f"By level: {listing(found, 6)}." if any(counts.values()) else None


def family(comparison: Comparison) -> Markup:
    if not (features := comparison.features) or not features.by:
        return Markup()
    levels = counted(len(list(tested(comparison))), "level")
    if features.adjust == "together":
        scope = "once, over all levels together, so the false discovery rate is that of the whole list of discoveries"
    else:
        scope = "within each level, so the false discovery rate is that of each level’s own list"
    return markup(
        "The comparison was made in {} of {}, each with its own size factors and dispersions. Of {} tests, {} had "
        "enough reads to enter the Benjamini–Hochberg adjustment. It was made {}.",
        levels,
        named(features.by),
        whole(features.tested),
        whole(features.adjusted),
        scope,
    )


def table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    features = comparison.features
    assert features is not None
    shown, rows = list(features.effects)[:_MOST_EFFECTS], []
    for level, each in features.levels.items():
        row: list[object] = [level, whole(each.rows), whole(each.units) if comparison.unit else None]
        if own := each.features:
            effects = (own.effects.get(name) for name in shown)
            row += [degrees(each.df) if comparison.df is None else None, whole(own.adjusted), whole(own.discoveries)]
            row += [effect and f"{effect.up:,} up, {effect.down:,} down" for effect in effects]
        else:
            row += [None, None, "Not tested", *[None] * len(shown)]
        rows.append(row)
    header = [features.by, "Samples", "Units", "df", "Features", "Discoveries", *shown]
    note = [
        shared.source_line(results, comparison),
        f"Features are those that enter the adjustment, and a discovery has q at most {exact(results.settings.alpha)}.",
        shown and "Up and down count each effect’s own test, which can differ from the joint one.",
        "A level with more cells has more power, so more discoveries do not show a larger response.",
    ]
    return doc.table(markup("Discoveries in each level of {}.", named(features.by)), header, rows, joined(note))


def summing(results: Results, source: str) -> Markup:
    if not (record := results.data[source].pseudobulk):
        return Markup()
    kept = [each.cells for each in record.samples if each.kept]
    return markup(
        "The raw counts of {} were summed within each {}, which gave {} of {} to {} cells (Squair et al. 2021). {}",
        counted(sum(kept), "cell"),
        joined(map(named, record.aggregate), ", ", " and "),
        counted(len(kept), "sample"),
        whole(min(kept)),
        whole(max(kept)),
        f"A sample needed {counted(record.min_cells, 'cell')}, and "
        f"{f'{len(record.samples) - len(kept):,} more' if len(kept) < len(record.samples) else 'none'} had fewer.",
    )


def cells(doc: Document, results: Results, source: str) -> Markup:
    if not (record := results.data[source].pseudobulk):
        return Markup()
    levels = list(dict.fromkeys(each.level for each in record.samples))
    width, left = (TWO_THIRDS, 1.4) if any(levels) else (HALF, 0.2)
    axes = panel("Cells in each sample", "Cells", "", width, min(1 + 0.22 * len(levels), 8), left, keys=1)
    x, kept = np.array([(each.cells, each.kept) for each in record.samples]).T
    y = np.array([levels.index(each.level) for each in record.samples]) + 0.5 * (np.arange(len(x)) * 0.618 % 1 - 0.5)
    axes.plot(x[kept == 1], y[kept == 1], "o", markersize=3, color=BLUE, label="Analysed")
    if not kept.all():
        axes.plot(x[kept == 0], y[kept == 0], "x", color=ORANGE, label="Left out")
    axes.axvline(record.min_cells, **GUIDE)
    axes.set_yticks(range(len(levels)), [figures.label(level or "", left - 0.1) for level in levels])
    axes.set_ylim(len(levels) - 0.5, -0.5)
    figures.logarithmic(axes, "x")
    figures.legend(axes)
    return doc.figure(f"The cells behind each sample. The line is at the minimum, {record.min_cells:,}.", [axes])
