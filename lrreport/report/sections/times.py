"""A summary of times to an event: its table and its curves."""

from collections.abc import Callable, Iterator

from lrreport.report.document import Document
from lrreport.report.markup import Markup, code, joined, markup, named, strong
from lrreport.report.numbers import ABSENT, exact, fixed, whole
from lrreport.report.scales import Scale
from lrreport.report.sections import shared
from lrreport.report.steps import MOST_CURVES, steps_panel
from lrreport.report.tables import INDENT
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.summaries import Group, Summary

_MOST_NAMED = 4  # groups in the sentence of the first page


def _clock(results: Results, summary: Summary) -> tuple[str, str]:
    """The name of the time and its units."""
    variable = results.data[summary.data].variables.get(summary.time or "")
    name = shared.capital(variable.label) if variable and variable.label else summary.time
    return name or "", (variable and variable.units) or ""


def _median(estimate: Estimate | None, summary: Summary) -> str:
    if estimate is None:
        return ABSENT
    medians = (each.median for each in summary.groups.values() if each.median)
    shown = [value for each in medians for value in (each.estimate, each.lower, each.upper) if value]
    decimals = 1 if min(shown, default=1) >= 1 else 3
    point, lower, upper = (
        "NR" if each is None else fixed(each, decimals) for each in (estimate.estimate, estimate.lower, estimate.upper)
    )
    return f"{point} ({lower} to {upper})"


def answer(results: Results, summary: Summary) -> Markup:
    units = _clock(results, summary)[1]

    def of(level: str, group: Group) -> Markup:
        said = markup(
            "{} of {}{}", whole(group.events), whole(group.units), markup(" in {}", named(level)) if summary.by else ""
        )
        if group.median is None:
            return said
        if group.median.estimate is None:
            return markup("{} (median not reached)", said)
        return markup("{} (median {})", said, joined([_median(group.median, summary).split()[0], units]))

    groups = [of(*each) for each in summary.groups.items()]
    more = f"{len(groups) - _MOST_NAMED} more groups" if len(groups) > _MOST_NAMED else None
    return markup("The event was seen in {}.", joined([*groups[:_MOST_NAMED], more], ", ", " and "))


def methods(summary: Summary) -> str:
    if summary.competing:
        return "Cumulative incidence is Aalen and Johansen’s estimate, with Aalen’s variance and log–log limits."
    area = " The restricted mean is the area under the curve." if summary.horizon else ""
    return (
        "Survival is Kaplan and Meier’s estimate, with Greenwood’s variance and log–log limits. The limits of a median "
        f"are Brookmeyer and Crowley’s.{area}"
    )


def table(doc: Document, results: Results, summary: Summary) -> Markup:
    if not summary.time_to_event:
        return Markup()
    header = ["", *(f"{k if summary.by else 'All'} (N\u00a0=\u00a0{g.units:,})" for k, g in summary.groups.items())]
    note = [
        markup("Source: {}; {}", shared.population(results, summary), code(summary.time_to_event)),
        markup(", with {} competing. ", code(summary.competing)) if summary.competing else ". ",
        f"Limits are {shared.confidence(results)}. {methods(summary)}",
        " NR: not reached." * (not summary.competing),
    ]
    by = markup(", by {}", shared.label(results, summary, summary.by)) if summary.by else ""
    caption = markup("{}{}.", _clock(results, summary)[0], by)
    return doc.table(caption, header, _rows(results, summary), joined(note, ""))


def _rows(results: Results, summary: Summary) -> Iterator[list[object]]:
    groups, units = list(summary.groups.values()), _clock(results, summary)[1]
    decimals = 1 if results.decimals.percentages is None else results.decimals.percentages
    shares, times = Scale(percent=True, decimals=decimals), Scale(units=units)

    def row(title: object, cell: Callable[[Group], object]) -> list[object]:
        return [title, *map(cell, groups)]

    # Censored units are counted, not episodes: a unit's earlier ones end without its being lost.
    counts = {
        "Events": [each.events or 0 for each in groups],
        "Competing events": [each.competing_events or 0 for each in groups],
        "Censored": [each.units - (each.events or 0) - (each.competing_events or 0) for each in groups],
    }
    for title, sizes in counts.items():
        if title != "Competing events" or summary.competing:
            cells = (f"{n:,} ({fixed(100 * n / each.units, decimals)})" for n, each in zip(sizes, groups, strict=True))
            yield [f"{title}, n (%)", *cells]
    if not summary.competing:
        yield row(times.titled("Median"), lambda group: _median(group.median, summary))
    if areas := [each.restricted_mean for each in groups if each.restricted_mean]:
        title = f"Restricted mean to {times.with_units(exact(summary.horizon))}"
        yield [title, *map(times.common(areas).with_interval, areas)]
    for time in groups[0].at_risk:
        yield row(strong(f"At {times.with_units(time)}"), lambda _: "")
        yield [f"{INDENT}At risk", *(whole(each.at_risk[time]) for each in groups)]
        title = "Cumulative incidence (%)" if summary.competing else "Free of the event (%)"
        yield [INDENT + title, *(shares.with_interval((each.incidence or each.survival)[time]) for each in groups)]


def figure(doc: Document, results: Results, summary: Summary) -> Markup:
    groups = {level if summary.by else "All": each.steps for level, each in summary.groups.items() if each.steps}
    if not groups:
        return Markup()
    (name, units), drawn = _clock(results, summary), dict(list(groups.items())[:MOST_CURVES])
    highest = max(value or 0 for each in drawn.values() for value in each.curve.y)
    ylabel = "Cumulative incidence (%)" if summary.competing else "Free of the event (%)"
    top = min(1.25 * highest, 1) or 1 if summary.competing else 1
    caption = [
        "Cumulative incidence, allowing for competing events" if summary.competing else "Kaplan–Meier curves",
        markup(", by {}", shared.label(results, summary, summary.by)) if summary.by else "",
        markup(" ({}). Upright marks are censored times.", shared.population(results, summary)),
        f" Of {len(groups)} groups, {len(drawn)} are drawn." * (len(drawn) < len(groups)),
    ]
    return doc.figure(
        joined(caption, ""), [steps_panel(Scale(units=units).titled(name), ylabel, drawn, summary.ticks, top)]
    )
