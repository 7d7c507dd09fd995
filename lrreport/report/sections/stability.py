"""Whether the conclusion survives the deletion of a unit, and the plan's sensitivity analyses."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from lrreport.errors import counted
from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import GUIDE, INK, SERIES
from lrreport.report.findings import finding_text, gravity
from lrreport.report.forest import MOST_ROWS, row_panel
from lrreport.report.markup import Markup, bullets, joined, markup, named, strong
from lrreport.report.numbers import exact, fixed, number, p_value, whole
from lrreport.report.sections import headline, shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.effects import (
    MOST_PANELS,
    contrast_panel,
    interval_methods,
    shared_effect,
)
from lrreport.report.sections.lines import is_single, row_name
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison, Contrast, Influence, Variant

_MOST_POINTS = 400
_MAIN = "Main analysis"


def _deletions(influence: Influence) -> list[tuple[float, str]]:
    """The statistic without each unit, and its name if the results have one."""
    found = [*influence.g2_without.items(), *(("", value) for value in influence.unnamed.g2_without)]
    return sorted((value, unit) for unit, value in found if value is not None)


def influence_verdict(influence: Influence) -> Markup:
    noun, count = named(influence.unit) if influence.unit else "row", len(influence.flips) + influence.unnamed.flips
    if influence.flips and not influence.unnamed.flips:
        return markup("**The conclusion changes** without {} {}", noun, shared.names(influence.flips, 6, " or "))
    if count:
        which = "one" if count == 1 else f"any one of {count:,} that are each a"
        return markup("**The conclusion changes** without {} {}", which, noun)
    if influence.threshold is None and not (influence.p_without or influence.unnamed.p_without):
        return markup("Both models were refitted without one {} at a time", noun)
    tried = "any one" if influence.complete else "any of the most influential: one"
    return markup("The conclusion holds without {} {}{}", tried, noun, "" if influence.complete else " at a time")


def influence_words(influence: Influence) -> Markup:
    noun = named(influence.unit) if influence.unit else "row"
    deletions, tried = _deletions(influence), len(influence.g2_without) + len(influence.unnamed.g2_without)
    scope = f"{tried:,} in all" if influence.complete else f"the {tried:,} that matter most"
    said: list[object] = [markup("Both models were refitted without one {} at a time ({}).", noun, scope)]
    if failed := tried - len(deletions):
        said.append(f"{counted(failed, 'refit')} gave no result.")
    if deletions:
        ends = (
            markup("{} (without {} {})", fixed(value), influence.unit or "row", named(unit)) if unit else fixed(value)
            for value, unit in (deletions[0], deletions[-1])
        )
        pattern = "{}, which is {} with all the data, ranges from {} to {}."
        said.append(markup(pattern, influence.statistic, fixed(influence.observed), *ends))
    if retested := [p for p in (*influence.p_without.values(), *influence.unnamed.p_without) if p is not None]:
        span = " to ".join(dict.fromkeys(p_value(p) for p in (min(retested), max(retested))))
        said.append(f"Without each of the {len(retested)} likeliest to matter, the headline’s p is {span}.")
    if count := influence.unnamed.flips:
        which = counted(count + len(influence.flips), "unit" if influence.unit else "row")
        some = "any one of " * (count + len(influence.flips) > 1)
        said.append(
            markup("**The conclusion changes** without {}{}. A run with `--include-data` names all.", some, which)
        )
    elif influence.flips:
        flips = shared.names(influence.flips, 12, " or ")
        said.append(markup("**The conclusion changes** without {} {}.", influence.unit or "row", flips))
    elif influence.threshold is not None:
        said.append(f"None takes it across {fixed(influence.threshold)}, where the conclusion would change.")
    return joined(said)


def influence_figure(doc: Document, influence: Influence) -> Markup:
    if not (deletions := _deletions(influence)):
        return Markup()
    heights = np.array([value for value, _ in deletions])
    ranks = np.arange(len(heights))
    # Both ends in full, where the influential units are, and an even sample between them.
    ends = np.minimum(ranks, ranks[::-1]) < _MOST_POINTS // 4
    kept = ends | (ranks % (1 + 2 * len(ranks) // _MOST_POINTS) == 0)
    unit = influence.unit or "row"
    axes = figures.panel(f"Without each {unit}", "Deletions, in order", influence.statistic, figures.HALF, 1.7, 0.55)
    axes.plot(ranks[kept] + 1, heights[kept], **SERIES[0].points, markersize=2 if len(ranks) > 60 else 3.5)
    if influence.observed is not None:
        axes.axhline(influence.observed, color=INK, linewidth=0.7)
    caption = f"{influence.statistic} after each deletion. The solid line is its value with all the data."
    reach = 5 * max(np.ptp(heights), 1)
    if influence.threshold is not None and heights[0] - reach < influence.threshold < heights[-1] + reach:
        axes.axhline(influence.threshold, **GUIDE)
        caption += " The conclusion changes at the dotted line."
    figures.whole_ticks(axes)
    return doc.figure(caption, [axes])


def influence_table(doc: Document, results: Results, comparison: Comparison, influence: Influence) -> Markup:
    rows = []
    for name, ranges in influence.contrasts.items():
        contrast = comparison.contrasts[name]
        scale = Columns(results, comparison).contrast_scale(contrast).common(contrast.rows.values())
        for level, each in ranges.items():
            estimates = (
                contrast.rows.get(level, Estimate()),
                Estimate(estimate=each.lowest),
                Estimate(estimate=each.highest),
            )
            centre, low, high = map(scale.point, estimates)
            rows.append(
                [
                    scale.titled(name),
                    _level(contrast, level),
                    centre,
                    low,
                    each.lowest_without,
                    high,
                    each.highest_without,
                ]
            )
    header = ["Contrast", "For", "All the data", "Lowest", "Without", "Highest", "Without"]
    models = dict.fromkeys(comparison.contrasts[name].model for name in influence.contrasts)
    note = markup("Estimates are under {}.", shared.names(models))
    return doc.table("The range of each contrast over the deletions.", header, rows, note, "llrrlrl", keys=2)


def _level(contrast: Contrast, level: str) -> str | None:
    return None if is_single(contrast) else row_name(contrast, level) + shared_effect(contrast)


def _analyses(comparison: Comparison) -> dict[str, Variant]:
    """The main analysis in the form of a variant, then the variants."""
    main = Variant(
        change="None",
        verdict=comparison.verdict,
        **{field: getattr(comparison, field) for field in ("rows", "g2", "df", "calibration", "p", "contrasts")},
    )
    return {_MAIN + " (as planned)" * (_MAIN in comparison.sensitivity): main} | comparison.sensitivity


def sensitivity_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    alpha, rows = results.settings.alpha, []
    for name, each in _analyses(comparison).items():
        outcome = strong("Refused") if each.verdict == "refused" else strong("Changes") if each.flips else "Holds"
        rows.append(
            [
                name,
                each.change,
                outcome if name in comparison.sensitivity else None,
                p_value(each.p, alpha, headline.replicates(comparison)),
                shared.calibration_name(each.calibration),
                None if each.g2 is None else fixed(each.g2),
                each.df,
                whole(each.rows),
            ]
        )
    note = [
        shared.source_line(results, comparison),
        f"Each analysis changes both models. Conclusions are read at α = {exact(alpha)}, from unadjusted p-values.",
        bool(comparison.answer) and "They are those of the contrast that answers the question, and p is the models’.",
        any(each.repair for each in comparison.sensitivity.values())
        and "lrreport’s own were not planned: a check of shape or link prompted them. A spline in a tested "
        "covariate is added to the larger model alone.",
    ]
    header = ["Analysis", "Change", "Conclusion", "p", "Test", "G²", "df", "Rows"]
    caption = markup(
        "The test of {} against {} in each sensitivity analysis.", *map(named, shared.model_order(comparison))
    )
    return doc.table(caption, header, rows, joined(note), "lllrl")


def _across(comparison: Comparison) -> Iterator[tuple[str, str, dict[str, Estimate]]]:
    """Each row of each contrast, with its estimate in every analysis that has it."""
    analyses = _analyses(comparison)
    for name, contrast in comparison.contrasts.items():
        for level in contrast.rows:
            found = {
                key: each.contrasts[name].rows[level]
                for key, each in analyses.items()
                if name in each.contrasts and level in each.contrasts[name].rows
            }
            if len(found) > 1:
                yield name, level, found


def sensitivity_figure(doc: Document, results: Results, comparison: Comparison) -> Markup:
    across = list(_across(comparison))
    panels = [_p_panel(comparison, results.settings.alpha)]
    for name, level, estimates in across[: MOST_PANELS - 1]:
        contrast = comparison.contrasts[name]
        scale = Columns(results, comparison).contrast_scale(contrast)
        where = f", {_level(contrast, level)}" if len(contrast.rows) > 1 else ""
        beside = [each for other, _, found in across if other == name for each in found.values()]
        panels.append(contrast_panel(contrast, contrast.description + where, estimates, False, beside, scale))
    caption = [
        "The sensitivity analyses side by side. The dotted line is α, and an open square is a changed conclusion.",
        across and "The other panels give the contrasts with their intervals.",
        len(across) >= MOST_PANELS and "Only the first are drawn; the table has all.",
    ]
    return doc.figure(joined(caption), panels)


def _p_panel(comparison: Comparison, alpha: float) -> Axes:
    analyses = dict(list(_analyses(comparison).items())[:MOST_ROWS])
    floor = min(1e-4, alpha / 10)
    axes = row_panel("P-value of the comparison", f"p (log scale, from {number(floor, 1)})", list(analyses))
    axes.axvline(alpha, **GUIDE)
    for line, each in enumerate(analyses.values()):
        if each.p is not None:
            (mark,) = axes.plot(max(each.p, floor), line, **SERIES[each.flips].points)
            if each.p < floor:
                mark.set_marker("<")
    axes.set_xlim(floor / 1.6, 1.4)
    figures.logarithmic(axes, "x")
    return axes


def sensitivity_contrasts(doc: Document, results: Results, comparison: Comparison) -> Markup:
    rows = []
    for name, level, estimates in _across(comparison):
        contrast = comparison.contrasts[name]
        scale = Columns(results, comparison).contrast_scale(contrast).common(estimates.values())
        rows += [
            [
                scale.titled(name),
                _level(contrast, level),
                analysis,
                scale.with_interval(each),
                p_value(each.p, contrast.alpha or results.settings.alpha),
            ]
            for analysis, each in estimates.items()
        ]
    header = ["Contrast", "For", "Analysis", "Estimate (interval)", "p"]
    note = [
        "Contrasts and levels of confidence are those of the main analysis.",
        interval_methods(each for *_, estimates in _across(comparison) for each in estimates.values()),
    ]
    return doc.table("Contrasts in each sensitivity analysis.", header, rows, joined(note), "lll", keys=3)


def sensitivity_findings(comparison: Comparison) -> Markup:
    """What a variant found and the main analysis did not."""
    placed = [
        (finding, name)
        for name, variant in comparison.sensitivity.items()
        for finding in variant.findings
        if finding not in comparison.findings
    ]
    placed.sort(key=lambda pair: gravity(pair[0]))
    return bullets(finding_text(finding, named(name)) for finding, name in placed)
