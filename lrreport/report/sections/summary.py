"""The first page: which answers stand on it, the comparisons at a glance, and what needs attention."""

from collections.abc import Iterator

from lrreport.errors import counted
from lrreport.report.document import Document
from lrreport.report.findings import finding_text, gravity
from lrreport.report.markup import Markup, bullets, joined, markup, strong
from lrreport.report.numbers import exact
from lrreport.report.sections import answer, shared
from lrreport.report.sections.cautions import cautions, doubt, instability
from lrreport.results import Results
from lrreport.results.base import Finding
from lrreport.results.comparison import Comparison

MOST_ANSWERS = 3  # with more comparisons than this, a table stands for all answers but the first
_MOST_ATTENTION = 12


def leading(results: Results) -> str | None:
    """The plan's first comparison has its data and claims on the first page. The others' open their sections."""
    return next(iter(results.comparisons), None)


def heading(results: Results, name: str, comparison: Comparison) -> Markup:
    asked = answer.question(results, comparison)
    return joined([name if len(results.comparisons) > 1 else None, asked], ": ")


def overview(doc: Document, results: Results) -> Markup:
    """The answers of all the comparisons but the first, which has been given in full."""
    rows = [
        [
            joined([doc.link("comparison", name, name), shared.shortened(each.question or "", 140)], ": "),
            joined(
                [
                    _outcome(results, name, each),
                    doubt(each) and strong("Doubtful."),
                    instability(each) and strong("Not stable."),
                ]
            ),
            shared.capital(each.provenance),
        ]
        for name, each in list(results.comparisons.items())[1:]
    ]
    read = f"Hypotheses are read at α = {exact(results.settings.alpha)}."
    if results.look:
        read = "Hypotheses are read at this look’s nominal levels." if results.look.number else "No α was spent."
    note = f"{read} What is not shown is not thereby absent."
    return doc.table("The other comparisons at a glance.", ["Comparison", "Answer", "Status"], rows, note, align="lll")


def _outcome(results: Results, name: str, comparison: Comparison) -> object:
    if comparison.verdict == "refused":
        return strong("Refused.")
    if features := comparison.features:
        return f"{features.discoveries:,} of {counted(features.adjusted, 'test' if features.by else 'feature')}"
    return answer.in_brief(results, name, comparison)


def has_cautions(results: Results) -> bool:
    return any(cautions(each) for each in results.comparisons.values())


def _placed_findings(doc: Document, results: Results) -> Iterator[tuple[Finding, Markup]]:
    for name, data in results.data.items():
        yield from ((finding, doc.link("data", "", name)) for finding in data.findings)
    for kind, name, analysis in shared.analyses(results):
        yield from ((finding, doc.link(kind, name, name)) for finding in analysis.findings)


def attention(doc: Document, results: Results) -> Markup:
    """Errors and warnings, worst first. One that several analyses share is listed once."""
    places: dict[Finding, list[Markup]] = {}
    for finding, place in _placed_findings(doc, results):
        if finding.severity != "note":
            places.setdefault(finding, []).append(place)
    worst = sorted(places, key=gravity)
    items = [
        finding_text(finding, joined(places[finding][:5] + ["…"] * (len(places[finding]) > 5), ", "), remedy=False)
        for finding in worst[:_MOST_ATTENTION]
    ]
    if rest := len(worst) - len(items):
        items.append(markup("{} more, none graver than these, stand in their own sections.", rest))
    return bullets(items)
