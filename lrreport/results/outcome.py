"""An analysis in brief, to stand beside another version of itself."""

from typing import Any

from lrreport.results.base import errors_in
from lrreport.results.comparison import Comparison
from lrreport.results.registration import Outcome
from lrreport.results.selection import Analysis, Candidates, Search


def outcome_of(record: Any) -> Outcome:
    if refusals := [finding.message for finding in errors_in(record.findings)]:
        return Outcome(note=f"Refused. {refusals[0]}")
    if not isinstance(record, Comparison):
        return _of_another(record)
    if record.features:
        return Outcome(
            rows=record.rows, note=f"{record.features.discoveries:,} discoveries of {record.features.tested:,}."
        )
    numbers = {key: getattr(record, key) for key in ("rows", "g2", "df", "calibration", "p", "p_adjusted")}
    return Outcome(
        **numbers, contrasts={each.description: each.rows for each in record.contrasts.values() if each.planned}
    )


def _of_another(record: Analysis) -> Outcome:
    headline, *lines = record.lines()
    if isinstance(record, Search):
        test = "bootstrap" if record.p is not None else None
        return Outcome(rows=record.row_count, g2=record.g2, df=record.df, calibration=test, p=record.p, note=headline)
    contrasts = record.contrasts.values() if isinstance(record, Candidates) else ()
    return Outcome(
        rows=record.row_count,
        note=f"{headline} ({'; '.join(lines)})",
        contrasts={f"{one.description}, under {model}": one.rows for each in contrasts for model, one in each.items()},
    )
