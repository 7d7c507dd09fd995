"""Descriptive summaries: the table of columns by group."""

from collections.abc import Iterator

from lrreport.errors import counted
from lrreport.plan.dates import iso_date
from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, markup, named, strong
from lrreport.report.numbers import ABSENT, decimals_for_spread, fixed, whole
from lrreport.report.sections import shared, times
from lrreport.report.tables import INDENT
from lrreport.results import Results
from lrreport.results.data import Variable
from lrreport.results.summaries import Described, Group, Summary


def answer(results: Results, summary: Summary) -> Markup:
    """For the first page, and the head of the summary's section."""
    if summary.time_to_event:
        return times.answer(results, summary)
    units = counted(summary.units, "unit" if summary.unit else "row")
    if not summary.by:
        return markup("The summary describes {}.", units)
    sizes = [markup("{} {}", named(level), whole(group.units)) for level, group in summary.groups.items()]
    shown = joined([*sizes[:8], len(sizes) > 8 and f"and {len(sizes) - 8} more groups"], ", ")
    return markup("The summary describes {} by {}: {}.", units, shared.label(results, summary, summary.by), shown)


def methods(summary: Summary) -> Markup:
    return joined(
        [
            markup(
                "The data were described{}, with no test.", markup(" by {}", named(summary.by)) if summary.by else ""
            ),
            summary.row_count > summary.units and "A column that is constant within units was counted once a unit.",
            bool(summary.counted) and "Quartiles average the two values at a discontinuity, as SAS’s do.",
            summary.time_to_event and times.methods(summary),
        ]
    )


def columns_table(doc: Document, results: Results, summary: Summary) -> Markup:
    groups = [*summary.groups.items(), *([("Total", summary.total)] if summary.total else [])]
    variables = results.data[summary.data].variables
    columns = {key: variables[summary.at_each.get(key, [key])[0]] for key in summary.counted}
    rows = [row for key, variable in columns.items() for row in _rows(results, summary, key, variable, groups)]
    header = ["", *(f"{level if summary.by else 'All'} (N\u00a0=\u00a0{group.units:,})" for level, group in groups)]
    note = [
        shared.source_line(results, summary),
        summary.frequency and markup("Each row of the data counts {} times.", named(summary.frequency)),
        summary.unit and markup("N counts units ({}).", named(summary.unit)),
        any(each.counts for _, group in groups for each in group.columns.values())
        and "Percentages are of those with a value.",
        "rows" in summary.counted.values() and "† This varies within units, so its figures are of rows.",
    ]
    by = markup(" by {}", shared.label(results, summary, summary.by)) if summary.by else ""
    return doc.table(markup("Characteristics{}.", by), header, rows, joined(note))


def _rows(
    results: Results, summary: Summary, name: str, variable: Variable, groups: list[tuple[str, Group]]
) -> Iterator[list[object]]:
    cells = [group.columns[name] for _, group in groups]
    by_rows = summary.counted[name] == "rows"
    column, *level = summary.at_each.get(name, [name])
    title = ", ".join([shared.capital(variable.label) if variable.label else column, *level])
    title += f" ({variable.units})" if variable.units else ""
    title += ", n (%)" * (cells[0].counts is not None) + "†" * by_rows
    yield [strong(title), *[""] * len(cells)]
    lines = [("n", [whole(each.n) for each in cells])] if by_rows or level else []
    lines += _levels(results, cells) if cells[0].counts is not None else _numbers(variable, cells)
    if any(each.missing for each in cells):
        lines.append(("Missing", [whole(each.missing) for each in cells]))
    for label, values in lines:
        yield [INDENT + label, *values]


def _levels(results: Results, cells: list[Described]) -> Iterator[tuple[str, list[str]]]:
    decimals = 1 if results.decimals.percentages is None else results.decimals.percentages
    for level in cells[0].counts or {}:
        counts = [((each.counts or {})[level], each.n) for each in cells]
        yield level, [f"{count:,} ({fixed(100 * count / n, decimals)})" if count else "0" for count, n in counts]


def _numbers(variable: Variable, cells: list[Described]) -> Iterator[tuple[str, list[str]]]:
    is_date = variable.type == "date"
    decimals = decimals_for_spread(variable.summary.sd) if variable.decimals is None else variable.decimals
    are_whole = all(float(value).is_integer() for each in cells for value in (each.min, each.max) if value is not None)

    def shown(value: float | None, places: int = decimals) -> str:
        return iso_date(value // 1) if is_date and value is not None else fixed(value, places)

    def line(pattern: str, *keys: str, places: int = decimals) -> list[str]:
        return [
            pattern.format(*(shown(getattr(each, k), places) for k in keys)) if each.n else ABSENT for each in cells
        ]

    if not is_date:
        yield "Mean (SD)", line("{} ({})", "mean", "sd")
    yield "Median (quartiles)", line("{} ({}, {})", "median", "lower_quartile", "upper_quartile")
    yield "Range", line("{} to {}", "min", "max", places=0 if are_whole else decimals)
