"""What the sections on term tables, searches, candidate sets and summaries share."""

from typing import Any

from lrreport.report.document import Document
from lrreport.report.markup import Markup, code, joined, markup, named, remark
from lrreport.report.sections import shared
from lrreport.results import Results
from lrreport.results.base import errors_in
from lrreport.results.fit import Fit
from lrreport.results.selection import Analysis

_NOUNS = {"table": "Model", "search": "Search", "candidates": "Candidate models", "summaries": "Description"}
_MODULES = {"table": "term_tables", "search": "searches", "candidates": "candidates", "summaries": "summaries"}


def analyses(results: Results) -> list[tuple[str, str, Any]]:
    """Each one's kind, name and record."""
    return [each for each in shared.analyses(results) if each[0] != "comparison"]


def title(kind: str, name: str) -> str:
    return f"{_NOUNS[kind]}: {name}"


def module(kind: str) -> str:
    """The section that has `answer` and `methods` for this kind."""
    return _MODULES[kind]


def model(name: str, fit: Fit) -> Markup:
    return markup("{}, {} ({})", named(name), code(shared.shortened(fit.formula, 400)), shared.specification(fit))


def refusal(analysis: Analysis) -> Markup:
    errors = errors_in(analysis.findings)
    return markup("**Refused.** {}", joined(remark(text) for each in errors for text in (each.message, each.remedy)))


def status_table(doc: Document, results: Results, planned: bool) -> Markup:
    """Those that were prespecified, or else the rest."""
    rows = [
        [doc.link(kind, name, name), _NOUNS[kind], shared.STATUS[each.provenance], _scope(kind, name, results)]
        for kind, name, each in analyses(results)
        if (each.provenance in ("locked", "declared")) == planned
    ]
    caption = "Other prespecified analyses." if planned else "Other exploratory analyses."
    note = "None of these is in the family of hypotheses that is adjusted for multiplicity."
    return doc.table(caption, ["Analysis", "Kind", "Status", "Scope"], rows, note, "llll")


def _scope(kind: str, name: str, results: Results) -> str:
    if kind == "table":
        return f"Terms tested: {len(results.tables[name].rows):,}"
    if kind == "candidates":
        return f"Models ranked: {len(results.candidates[name].models):,}"
    if kind == "summaries":
        return "No test"
    search = results.searches[name]
    return f"Terms searched: {len(search.scope):,}; models fitted: {search.visited or 0:,}"
