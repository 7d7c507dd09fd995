"""An analysis in brief, to stand beside another version of itself."""

from typing import Any

from lrreport.results.comparison import Comparison
from lrreport.results.registration import Outcome


def outcome_of(record: Any) -> Outcome:
    if refusals := [finding.message for finding in record.findings if finding.severity == "error"]:
        return Outcome(note=f"Refused. {refusals[0]}")
    if not isinstance(record, Comparison):
        return Outcome(note=record.lines()[0])
    if record.features:
        return Outcome(
            rows=record.rows, note=f"{record.features.discoveries:,} discoveries of {record.features.tested:,}."
        )
    numbers = {key: getattr(record, key) for key in ("rows", "g2", "df", "calibration", "p", "p_adjusted")}
    return Outcome(
        **numbers, contrasts={each.description: each.rows for each in record.contrasts.values() if each.planned}
    )
