"""What every kind of analysis offers: it is checked in full before anything is fitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from lrreport.data.analysis_set import AnalysisSet
from lrreport.inference.context import Context
from lrreport.plan import schema
from lrreport.results.base import Finding, Record, errors_in, gravest_first


@dataclass(frozen=True)
class Done:
    record: Record
    files: Mapping[str, bytes] = field(default_factory=dict)  # further outputs, by their path in the run's folder
    digests: Mapping[str, str] = field(default_factory=dict)  # the SHA-256 of further inputs, by their name in the plan


class Prepared(Protocol):
    """An analysis whose rows and models are known to be sound."""

    @property
    def cells(self) -> int:
        """Roughly how many numbers it holds in memory."""

    def outline(self, context: Context) -> Record:
        """Its record, as far as that can be known without fitting."""

    def run(self, context: Context) -> Done: ...


def shared_fields(spec: schema.Analysis, rows: AnalysisSet, findings: Iterable[Finding]) -> dict[str, Any]:
    """Those that the records of tables, searches, candidates and summaries all have."""
    found = gravest_first(findings)
    return {
        "question": spec.question,
        "verdict": "refused" if errors_in(found) else "valid",
        "data": spec.data,
        "where": spec.where and str(spec.where),
        "unit": rows.unit,
        "row_count": rows.count,
        "units": rows.unit_count,
        "account": list(rows.account),
        "findings": found,
    }
