"""One comparison repeated over many features."""

from lrreport.results.base import Record


class Features(Record):
    tested: int
    discoveries: int
    table: str
