"""Findings as the reader meets them: worst first, each with its cause and remedy."""

from collections.abc import Iterable

from lrreport.report.markup import Markup, bullets, joined, markup, remark, strong
from lrreport.results.base import Finding

_SEVERITIES = {"error": "Refused", "warning": "Warning", "note": "Note"}
# Within a severity, what overturns a conclusion comes before what qualifies it.
_GRAVEST = ("deviation", "unstable", "influential", "cross_check", "selection", "lack_of_fit", "overdispersion")


def gravity(finding: Finding) -> tuple[int, int]:
    """The key that sorts findings worst first."""
    rank = _GRAVEST.index(finding.code) if finding.code in _GRAVEST else len(_GRAVEST)
    return list(_SEVERITIES).index(finding.severity), rank


def finding_text(finding: Finding, place: object = None, remedy: bool = True) -> Markup:
    return joined(
        [
            strong(_SEVERITIES[finding.severity]),
            markup("({}).", joined([place, finding.code.replace("_", " ")], "; ")),
            remark(finding.message),
            remark(finding.remedy) if remedy else None,
        ]
    )


def findings_list(findings: Iterable[Finding]) -> Markup:
    """A bulleted list, which is empty (and false) where there is no finding."""
    return bullets(finding_text(finding) for finding in sorted(findings, key=gravity))
