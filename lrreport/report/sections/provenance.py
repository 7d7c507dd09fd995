"""Which results were planned and which were explored."""

from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, markup
from lrreport.report.numbers import p_value
from lrreport.report.sections import headline, shared
from lrreport.results import Results


def in_brief(results: Results) -> Markup:
    """The analyses of each status, for the first page."""
    by_status: dict[str, list[str]] = {}
    for name, analysis in results.analyses:
        by_status.setdefault(analysis.provenance, []).append(name)
    return joined(
        markup("{}: {}.", words, shared.names(by_status[status]))
        for status, words in shared.STATUS.items()
        if status in by_status
    )


def outside_the_family(doc: Document, results: Results) -> Markup:
    """The comparisons that are no confirmatory hypotheses."""
    inside = {each.comparison for each in results.hypotheses.values() if not each.as_registered}
    rows = [
        [
            joined([doc.link("comparison", name, name), "(refused)" * (each.verdict == "refused")]),
            joined([shared.STATUS[each.provenance], each.selected_by], ": "),
            None if each.p is None else p_value(each.p, results.settings.alpha, headline.replicates(each)),
        ]
        for name, each in results.comparisons.items()
        if name not in inside
    ]
    planned = any(
        each.provenance in ("locked", "declared") for name, each in results.comparisons.items() if name not in inside
    )
    caption = "Results outside the confirmatory family." if planned else "Exploratory and post hoc results."
    note = [
        any(p for *_, p in rows) and "The p-value is that of the test of the two models.",
        not planned and "These suggest hypotheses; they do not confirm them.",
    ]
    return doc.table(caption, ["Comparison", "Status", "p"], rows, joined(note), align="ll")
