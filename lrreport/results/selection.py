"""Term tables, searches and sets of candidate models."""

from lrreport.results.base import Finding, Record


class TermTable(Record):
    findings: list[Finding] = []


class Search(Record):
    findings: list[Finding] = []


class Candidates(Record):
    findings: list[Finding] = []
