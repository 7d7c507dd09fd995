"""Tables of checks: of a PDF against the specifications, and of an installation against its references."""

from collections.abc import Sequence

from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, sentence, strong
from lrreport.report.numbers import number
from lrreport.results.qualification import Qualified
from lrreport.results.submission import Requirement


def pdf_table(doc: Document, requirements: Sequence[Requirement]) -> Markup:
    ordered = sorted(requirements, key=lambda each: each.met)
    rows = [[each.asked, each.found, "Met" if each.met else strong("Departure")] for each in ordered]
    return doc.table("What is asked for, and what the report has.", ["Asked for", "Found", "Result"], rows, align="lll")


def checks_table(doc: Document, case: str, checks: Sequence[Qualified]) -> Markup:
    def shown(value: float | None, digits: int) -> str | None:
        return None if value is None else number(value, 1 if value.is_integer() else digits)

    rows = [
        [
            each.quantity,
            shown(each.expected, 9),
            shown(each.observed, 9),
            shown(each.tolerance, 1),
            "Passed" if each.verdict == "passed" else strong(each.verdict.capitalize()),
        ]
        for each in checks
    ]
    note = joined([f"Reference: {checks[0].reference}.", *dict.fromkeys(sentence(each.note) for each in checks)])
    return doc.table(f"{case}.", ["Quantity", "Expected", "Observed", "Tolerance", "Verdict"], rows, note, "lrrrl")
