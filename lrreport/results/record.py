"""What a report states about the run that made it."""

from datetime import datetime

from lrreport.results.base import Record


class RunRecord(Record):
    """Holds no path and no command line, so that the same inputs give the same report wherever they are run."""

    started: datetime  # in UTC; SOURCE_DATE_EPOCH where that is set
    plan_sha256: str
    data_sha256: dict[str, str]  # by the file's name in the plan
    results_sha256: str
    versions: dict[str, str]  # lrreport, Python and the numerical libraries
