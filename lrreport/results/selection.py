"""Term tables, searches and sets of candidate models."""

from lrreport.results.base import Finding, Record


class Analysis(Record):
    provenance: str = "exploratory"
    findings: list[Finding] = []

    def lines(self) -> list[str]:
        """A headline, and a few lines beneath it, in plain text."""
        raise NotImplementedError


class TermTable(Analysis):
    pass


class Search(Analysis):
    pass


class Candidates(Analysis):
    pass
