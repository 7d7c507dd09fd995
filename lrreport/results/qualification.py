"""The typed records that are qualification.json."""

from collections import Counter
from datetime import datetime
from typing import Literal

from lrreport.results.base import Number, Record


class Qualified(Record):
    """One value beside its outside reference. The tolerance is absolute."""

    case: str
    quantity: str
    reference: str
    expected: Number = None
    observed: Number = None
    tolerance: Number = None
    verdict: Literal["passed", "failed", "skipped"]
    note: str | None = None


class Qualification(Record):
    format: Literal[1] = 1
    started: datetime
    platform: str
    versions: dict[str, str]
    checks: list[Qualified]

    @property
    def tally(self) -> str:
        counts = Counter[str](check.verdict for check in self.checks)
        return ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped"))
