"""Effect sizes: the table of a comparison's contrasts, and their forest plots."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import ascii_lowercase

from matplotlib.axes import Axes

from lrreport.errors import listing
from lrreport.report.document import Document
from lrreport.report.forest import MOST_ROWS, forest
from lrreport.report.markup import Markup, joined, markup, named, remark, sentence, strong
from lrreport.report.numbers import exact, has_interval, number, p_value, percent
from lrreport.report.scales import Scale
from lrreport.report.sections import headline, lines, shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.lines import Line, bounds, held_at, is_ratio, is_single, row_name
from lrreport.report.tables import INDENT
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison, Contrast

MOST_PANELS = 8
_DEGREES = re.compile(r" on ([\d.,]+) df")
_SCALES = {
    "difference": "Difference",
    "ratio": "Ratio (log scale)",
    "odds_ratio": "Odds ratio (log scale)",
    "link": "Difference on the link scale",
    "linear": "Combination of coefficients",
}
VARIANCES = {
    "model": "model-based",
    "robust": "robust (sandwich)",
    "population": "for the population, allowing for the sampling of covariates (Ye and others, 2023)",
}


def _claim(line: Line) -> str:
    limits = [line.scale.value(each) for each in bounds(line.contrast)] or [exact(line.null)]
    words = {"greater": "above", "less": "below", "equivalence": "between", "two-sided": "other than"}
    return f"{words[line.contrast.alternative]} {' and '.join(limits)}"


def contrast_panel(
    contrast: Contrast, title: str, rows: Mapping[str, Estimate], wide: bool, beside: Sequence[Estimate], scale: Scale
) -> Axes:
    shown, margins = (
        {name: scale.shown(each) for name, each in rows.items()},
        [scale.factor * each for each in bounds(contrast)],
    )
    axis = scale.titled(_SCALES[contrast.scale])
    return forest(title, axis, {"": shown}, is_ratio(contrast), margins, wide, list(map(scale.shown, beside)))


def shared_effect(contrast: Contrast) -> str:
    """For a title, where the rows could be taken for subgroups' own effects."""
    return " (no interaction in the model)" * bool(contrast.caveat)


def _title(contrast: Contrast) -> str:
    return contrast.description + shared_effect(contrast) + f", at {held_at(contrast)}" * bool(contrast.at)


def forest_figure(doc: Document, results: Results, comparison: Comparison) -> Markup:
    """One panel for each measure that has several estimates."""
    columns, by_measure = Columns(results, comparison), dict[tuple[object, ...], list[Line]]()
    for name, each in comparison.contrasts.items():
        drawn = [line for line in lines.lines_of(columns, name) if has_interval(line.estimate)]
        of_slope = each.kind == "slope" and not is_ratio(each) and each.variable
        by_measure.setdefault((each.measure or name, of_slope), []).extend(drawn)
    groups = [group for group in by_measure.values() if len(group) > 1][:MOST_PANELS]
    every = [line for group in groups for line in group]
    caption = [
        f"Contrasts with {listing(dict.fromkeys(line.confidence for line in every))}.",
        "The vertical line marks no difference.",
        any(bounds(line.contrast) for line in every) and "A dotted line is a margin.",
        any(None in (line.estimate.lower, line.estimate.upper) for line in every) and "An arrow is an open limit.",
        any(len(group) > MOST_ROWS for group in groups) and "Only the first are drawn; the table has all.",
    ]
    return doc.figure(joined(caption), (_forest(columns, group, len(groups) == 1) for group in groups))


def _forest(columns: Columns, group: Sequence[Line], wide: bool) -> Axes:
    first, several = group[0], len({line.name for line in group}) > 1
    labels = [lines.forest_label(columns, line, several) for line in group]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({line.name})" for label, line in zip(labels, group, strict=True)]
    rows = {label: line.scale.shown(line.estimate) for label, line in zip(labels, group, strict=True)}
    title = (first.contrast.measure or "") if several else _title(first.contrast)
    margins = {first.scale.factor * each for line in group for each in bounds(line.contrast)}
    axis = first.scale.titled(_SCALES[first.contrast.scale])
    return forest(title, axis, {"": rows}, is_ratio(first.contrast), sorted(margins), wide)


def _status(contrast: Contrast) -> str:
    return "prespecified" if contrast.prespecified else "exploratory" if contrast.planned else "added by default"


def _conditions(line: Line) -> list[str]:
    contrast = line.contrast
    is_directed = contrast.alternative != "two-sided" or contrast.margin is not None
    method = "Tukey" if contrast.kind == "pairs" else "Dunnett"
    said = [
        contrast.caveat or "",
        "Differences between the rows test no interaction." * bool(contrast.caveat and contrast.between),
        shared.capital(sentence(contrast.averaging)),
        "Kaplan–Meier’s value is between the groups’ own curves, with no adjustment." * bool(contrast.kaplan_meier),
        f"The variance is {VARIANCES[contrast.variance]}." * (not contrast.interval),
        f"Limits and p-values hold for these pairs together ({method}’s method)." * line.is_simultaneous,
        f"A small p is evidence that the contrast is {_claim(line)}." * is_directed,
    ]
    return list(filter(None, said))


def _between_name(contrast: Contrast, level: str) -> str:
    against = contrast.between_against.get(level, next(iter(contrast.rows), ""))
    sides = (f"({side})" if " " in side else side for side in (level, against))
    return (" over " if is_ratio(contrast) else " minus ").join(sides)


def contrast_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    """What holds for every contrast stands once in the note, and the rest under a letter."""
    columns = Columns(results, comparison)
    groups = [group for name in comparison.contrasts if (group := lines.lines_of(columns, name))]
    if not groups:
        return Markup()
    conditions = [_conditions(group[0]) for group in groups]
    common = [each for each in conditions[0] if all(each in others for others in conditions)]
    own = [" ".join(each for each in said if each not in common) for said in conditions]
    letters = dict(zip(dict.fromkeys(filter(None, own)), ascii_lowercase * len(own), strict=False))
    statuses, levels = ({read(group[0].contrast) for group in groups} for read in (_status, lambda each: each.level))
    rows: list[list[object]] = []
    for group, said in zip(groups, own, strict=True):
        contrast, units = group[0].contrast, group[0].scale.units
        asides = [
            contrast.planned and named(group[0].name),
            not units.startswith("per ") and units,
            len(levels) > 1 and f"{percent(contrast.level)}\u00a0CI",
            len(statuses) > 1 and _status(contrast),
        ]
        title = joined([_title(contrast), any(asides) and markup("({})", joined(asides, "; "))])
        rows += _rows(results, comparison, group, markup("{}\u00a0^{}^", title, letters[said]) if said else title)
    first = groups[0][0].contrast
    shown = [(row_name(line.contrast, line.row), line.estimate) for group in groups for line in group]
    status = f" ({_status(first)})" * (len(statuses) == 1)
    level = f"{percent(first.level)} CI" if len(levels) == 1 else "CI"
    header = ["Contrast", f"Estimate ({level})", "SE", "p", "Adjusted p", "Kaplan–Meier"]
    note = [
        shared.source_line(results, comparison, first.model),
        *common,
        *(markup("^{}^\u00a0{}", letter, said) for said, letter in letters.items()),
        any(is_ratio(group[0].contrast) for group in groups) and "A ratio’s SE is that of its logarithm.",
        interval_methods(each for _, each in shown),
        withheld(shown),
    ]
    caption = markup("Contrasts under {}{}.", named(first.model), status)
    return doc.table(caption, header, _without_empty_columns(rows), joined(note))


def _rows(results: Results, comparison: Comparison, group: Sequence[Line], title: Markup) -> Iterator[list[object]]:
    contrast, scale = group[0].contrast, group[0].scale
    # Zero is seldom a value worth testing for an expression such as an ED50.
    has_p = contrast.kind != "expression" or contrast.prespecified or contrast.alternative != "two-sided"

    def cells(each: Estimate, plain: Estimate | None = None) -> list[object]:
        alpha = contrast.alpha or results.settings.alpha
        return [
            scale.with_interval(each),
            None if each.se is None else number(scale.factor * each.se),
            p_value(each.p, alpha, headline.replicates(comparison)) if has_p and each.p is not None else None,
            None if each.p_adjusted in (None, each.p) else p_value(each.p_adjusted, results.settings.alpha),
            plain and scale.with_interval(plain),
        ]

    if is_single(contrast):
        yield [strong(title), *cells(group[0].estimate, contrast.kaplan_meier.get("all"))]
        return
    yield [strong(title), *[""] * 5]
    for line in group:
        yield [INDENT + row_name(contrast, line.row), *cells(line.estimate, contrast.kaplan_meier.get(line.row))]
    for level, each in contrast.between.items():
        if each.note != "fixed by the model":
            yield [INDENT + _between_name(contrast, level), *cells(each)]


def _without_empty_columns(rows: list[list[object]]) -> list[list[object]]:
    """The blanks of a row that is only a title must not keep a column in the table."""
    used = [any(column) for column in zip(*rows, strict=True)]
    return [[cell if is_used else None for cell, is_used in zip(row, used, strict=True)] for row in rows]


def other_model_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    """The contrasts under the other model, but for those that it fixes."""
    columns = Columns(results, comparison)
    found = [
        (contrast, level, each)
        for contrast in comparison.contrasts.values()
        for level, each in contrast.other_rows.items()
        if each.note != "fixed by the model"
    ]
    rows = [
        [
            columns.contrast_scale(contrast).titled(_title(contrast)),
            None if is_single(contrast) else row_name(contrast, level),
            columns.contrast_scale(contrast).with_interval(each),
        ]
        for contrast, level, each in found
    ]
    caption = markup("Contrasts under {}.", shared.names(dict.fromkeys(each.other_model for each, *_ in found)))
    header = ["Contrast", "For", "Estimate (CI)"]
    return doc.table(caption, header, rows, interval_methods(each for *_, each in found), align="ll")


def by_method(estimates: Iterable[Estimate]) -> dict[str, list[str]]:
    """The methods of the intervals, each with the degrees of freedom that it was used with, in rising order."""
    methods: dict[str, set[str]] = {}
    for text in filter(None, (each.interval for each in estimates)):
        methods.setdefault(_DEGREES.sub("", text), set()).update(_DEGREES.findall(text))
    return {method: sorted(dfs, key=lambda df: float(df.replace(",", ""))) for method, dfs in methods.items()}


def method_words(estimates: Iterable[Estimate]) -> str:
    return "; ".join(
        f"{method} on {' to '.join(dict.fromkeys([dfs[0], dfs[-1]]))} df" if dfs else method
        for method, dfs in by_method(estimates).items()
    )


def interval_methods(estimates: Iterable[Estimate]) -> str:
    return (methods := method_words(estimates)) and f"Intervals: {methods}."


def withheld(estimates: Iterable[tuple[str, Estimate]]) -> Markup:
    """Why some estimates have no limits."""
    reasons: dict[str, dict[str, None]] = {}
    for name, each in estimates:
        if each.note and each.estimate is not None:
            reasons.setdefault(each.note, {})[name] = None
    return joined(markup("For {}: {}", shared.names(names), remark(note)) for note, names in reasons.items())
