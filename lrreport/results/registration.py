"""What was registered, and how the run departs from it."""

from lrreport.results.base import Record


class Estimand(Record):
    treatment: str


class Registration(Record):
    hash: str
