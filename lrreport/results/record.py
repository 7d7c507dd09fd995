"""What a report states about the run that made it."""

from datetime import datetime
from typing import Literal

from lrreport.results.base import Record

Mode = Literal["real", "synthetic", "blinded"]


class LogSummary(Record):
    """The lock and the log, as a run found them."""

    locked: list[datetime]  # when each version was locked
    runs: dict[Mode, dict[str, int]]  # the earlier runs, by how they ended: finished, failed, rejected, unfinished
    restarted: bool  # the log was once lost, so it may not count every run
    head: str  # the seal of this run's own first entry


class RunRecord(Record):
    """Holds no path and no command line, so that the same inputs give the same report wherever they are run."""

    started: datetime  # in UTC; SOURCE_DATE_EPOCH where that is set
    plan_sha256: str
    data_sha256: dict[str, str]  # by the file's name in the plan
    results_sha256: str
    versions: dict[str, str]  # lrreport, Python and the numerical libraries
    log: LogSummary | None = None
