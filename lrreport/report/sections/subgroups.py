"""Subgroups: the forest plot, and its numbers as a table."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lrreport.errors import counted, listing
from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import GUIDE, HALF, LETTER, LINE, SERIES, label
from lrreport.report.forest import draw_intervals, span_axis
from lrreport.report.markup import Markup, blocks, code, joined, markup, named, remark, titled
from lrreport.report.numbers import has_interval, p_value, percent, whole
from lrreport.report.scales import Scale
from lrreport.report.sections import shared
from lrreport.report.sections.columns import Columns
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison, Contrast
from lrreport.results.subgroups import SubgroupRow, effect_name

_MOST_LINES, _STEP = 42, 0.17  # of one figure; the height of each, in inches
_DIGIT = 0.053  # the room that a character of an estimate takes, in inches
_INDENT = "\u00a0" * 3


class _Line(NamedTuple):
    name: str
    counts: list[str]  # of each compared group
    estimate: Estimate | None = None
    p: str = ""  # of the interaction, on a column's own line


class _Effect(NamedTuple):
    """One effect, overall and within the levels of each column."""

    contrast: Contrast  # of that one row
    scale: Scale
    lines: list[_Line]
    heads: list[str]  # of the columns of counts
    counts: str  # what they count


def _effects(results: Results, comparison: Comparison) -> Iterator[_Effect]:
    for name, contrast in comparison.contrasts.items():
        for row, estimate in contrast.rows.items():
            if any(each.effects.get(effect_name(name, row)) for each in comparison.subgroups.values()):
                at = "".join(f", at {column} {value}" for column, value in contrast.at.items() if not contrast.label)
                words = contrast.description + at if row == "all" else f"{contrast.measure}, {row}"
                own = {"rows": {row: estimate}, "compared": contrast.pairs.get(row, contrast.compared)}
                one = contrast.model_copy(update=own | {"description": words})
                yield _effect(Columns(results, comparison), effect_name(name, row), one)


def _effect(columns: Columns, title: str, contrast: Contrast) -> _Effect:
    blank, groups = [""] * max(len(contrast.compared), 1), []
    lines = [_Line("Overall", blank, next(iter(contrast.rows.values())))]
    for column, subgroup in columns.comparison.subgroups.items():
        if rows := subgroup.effects.get(title):
            groups += (own := [each for row in rows.values() for each in row.groups.values()])
            lines.append(_Line(columns.label(column), blank, p=p_value(subgroup.p, columns.results.settings.alpha)))
            lines += [_Line(_INDENT + level, _counts(row, contrast, bool(own)), row) for level, row in rows.items()]
    scale = columns.contrast_scale(contrast).common(line.estimate for line in lines if line.estimate)
    heads = contrast.compared if groups else ["All", *blank[1:]]
    return _Effect(
        contrast, scale, lines, heads, "events/units" if groups and groups[0].events is not None else "units"
    )


def _counts(row: SubgroupRow, contrast: Contrast, by_group: bool) -> list[str]:
    """Events of so many, or else units."""
    if not by_group:
        return [whole(row.units), *[""] * len(contrast.compared[1:])]
    found = (row.groups.get(value) for value in contrast.compared)
    return [
        "0"
        if each is None
        else whole(each.units)
        if each.events is None
        else f"{whole(each.events)}/{whole(each.units if each.exposure else each.n)}"
        for each in found
    ]


def _panel(effect: _Effect, lines: list[_Line]) -> Axes:
    """Names and counts stand to the left of the axes, and estimates and the tests of interaction to the right."""
    contrast, scale, _, heads, counts = effect
    names = [_INDENT * line.name.startswith(_INDENT) + label(line.name, 1.45) for line in lines]
    shown = [
        scale.with_interval(e) if (e := line.estimate) and has_interval(e) else "not estimable" * bool(e)
        for line in lines
    ]
    start, step = 0.12 + LETTER * max(map(len, names)), 0.68
    left, right = start + step * len(heads) + 0.1, 0.9 + _DIGIT * max(14, *map(len, shown))
    width, top, height = 2 * HALF, 0.1 + 3 * LINE, 0.5 + 3 * LINE + _STEP * len(lines)
    axes = figures.panel("", "", "", width, height, left)
    figure, across = cast(Figure, axes.figure), width - left - right
    axes.set_position((left / width, 0.4 / height, across / width, (height - top - 0.4) / height))
    estimates = {
        y: scale.shown(line.estimate) for y, line in enumerate(lines) if line.estimate and has_interval(line.estimate)
    }
    span_axis(axes, estimates.values(), scale.ratio)
    if lines[0].name == "Overall" and 0 in estimates and estimates[0].estimate is not None:
        axes.axvline(estimates[0].estimate, **GUIDE)
    draw_intervals(axes, estimates.items(), SERIES[0].colour)
    for y, each in estimates.items():
        if each.estimate is not None:
            axes.plot(each.estimate, y, "s" if lines[y].name.startswith(_INDENT) else "D", color=SERIES[0].colour)
    axes.set(ylim=(len(lines) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
    if not scale.ratio:
        axes.locator_params(axis="x", nbins=5)

    def write(x: float, y: float, text: str, align: str = "right", bold: bool = False) -> None:
        figure.text(
            x / width, y / height, text, ha=align, va="center", linespacing=1, weight="bold" if bold else "normal"
        )

    places, head = [start + step * (k + 1) for k in range(len(heads))], height - top + LINE + 0.04
    for x, text in zip(places, heads, strict=True):
        write(x, head, label(text, step - 0.04, 2), bold=True)
    write((places[0] + places[-1]) / 2 - 0.2, head + 1.5 * LINE, shared.capital(counts), "center")
    write(width - 0.78, head, f"Estimate\n({percent(contrast.level)} limits)", bold=True)
    write(width - 0.04, head, "Interaction\np", bold=True)
    write(left + across / 2, 0.1, label(scale.titled(contrast.measure or ""), 4), "center")
    for place, (line, name, text) in enumerate(zip(lines, names, shown, strict=True)):
        middle = height - top - _STEP * (place + 0.5)
        write(0.04, middle, name, "left", bold=not name.startswith(_INDENT))
        for x, cell in zip([*places, width - 0.78, width - 0.04], [*line.counts, text, line.p], strict=True):
            write(x, middle, cell)
    return axes


def _status(comparison: Comparison) -> str:
    planned = all(each.prespecified for each in comparison.subgroups.values())
    return "Prespecified subgroups, outside the confirmatory family" if planned else "Exploratory subgroups"


def _caution(comparison: Comparison) -> Markup:
    lost = [f"{name} ({each.missing:,})" for name, each in comparison.subgroups.items() if each.missing]
    doubts = (
        markup("{}: {}", named(name), remark(finding.message))
        for name, each in comparison.subgroups.items()
        for finding in each.findings
    )
    return joined(
        [
            "Nothing here is adjusted for multiplicity. It is the interaction test that bears on whether the effect "
            "differs, and its power is low.",
            bool(lost) and f"Units with no level are left out of {listing(lost)}.",
            *doubts,
        ]
    )


def section(doc: Document, results: Results, name: str, comparison: Comparison) -> Markup:
    drawn = []
    for effect in _effects(results, comparison):
        caption = markup(
            "{}: {} ({}). The dotted line is the overall estimate.",
            _status(comparison),
            effect.contrast.description,
            shared.population(results, comparison),
        )
        for first in range(0, len(effect.lines), _MOST_LINES):
            drawn.append(doc.figure(caption, [_panel(effect, effect.lines[first : first + _MOST_LINES])]))
    return titled("Subgroups", doc.anchor("subgroups", name), drawn and [_caution(comparison), *drawn])


def tables(doc: Document, results: Results, comparison: Comparison) -> Markup:
    """For the appendix."""
    made = []
    for contrast, scale, lines, heads, counts in _effects(results, comparison):
        rows = [
            [line.name, *line.counts, scale.with_interval(line.estimate) if line.estimate else ""] for line in lines
        ]
        header = ["", *(head and f"{head} ({counts})" for head in heads), scale.titled("Estimate")]
        made.append(doc.table(markup("{}: {}.", _status(comparison), contrast.description), header, rows))
    tests = [
        [
            name,
            code(each.formulas[1]),
            shared.statistic(each.g2),
            whole(each.df),
            shared.calibration_name(each.calibration),
            p_value(each.p, results.settings.alpha),
        ]
        for name, each in comparison.subgroups.items()
    ]
    header = ["Column", "Model", "G²", "df", "Test", "p"]
    return blocks(
        [*made, doc.table("The subgroups’ models, and the tests of interaction.", header, tests, align="llrrlr")]
    )


def methods(comparison: Comparison) -> Markup:
    if not comparison.subgroups:
        return Markup()
    return markup(
        "For {} ({}), the effect in each level came from the larger model with that column and its interaction added.",
        counted(len(comparison.subgroups), "subgroup analysis", "subgroup analyses"),
        shared.names(comparison.subgroups),
    )
