"""The report of a run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lrreport.report.document import Front, render_document
from lrreport.report.numbers import p_value_decimals
from lrreport.results import Results
from lrreport.results.record import RunRecord

STAMPS = {
    "real": "",
    "synthetic": "SYNTHETIC: simulated data, not results of the study",
    "blinded": "BLINDED: the allocation is not the true one",
}


def render_report(
    results: Results,
    record: RunRecord,
    folder: Path,
    formats: Sequence[str],
    quarto: Path | None = None,
    say: Callable[[str], None] = lambda _: None,
    jobs: int | None = None,
) -> list[str]:
    """Write `report.qmd`, what it needs, and `report.html`, `.pdf` or `.docx` into `folder`. Returns warnings.

    Raises `RenderError`, with `report.qmd` written, if Quarto cannot be had or fails.
    """
    front = Front.of(results, "report", "Statistical report", record.started, STAMPS[results.mode])
    context = {"results": results, "record": record}
    with p_value_decimals(results.decimals.p_values):
        return render_document("report/report.qmd", context, front, folder, formats, quarto, say, jobs)
