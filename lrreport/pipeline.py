"""The one way from a plan to a run's folder, behind both the command line and the Python API."""

import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from lrreport.audit import folder as run_folder
from lrreport.audit.manifest import MANIFEST, PLAN_COPY, RESULTS, Manifest, hashes_under, sha256, start_time, versions
from lrreport.data.load import load_datasets
from lrreport.errors import InputError, LrreportError, suggestion, wrong
from lrreport.inference.analysis import Analysed, analyse
from lrreport.parallel import Workers
from lrreport.plan.load import LoadedPlan
from lrreport.results import Results
from lrreport.results.record import RunRecord

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("html", "pdf", "docx")
UNRENDERED = "unrendered"


@dataclass(frozen=True)
class Output:
    folder: Path
    formats: tuple[str, ...]
    quarto: Path | None = None
    say: Callable[[str], None] = lambda _: None


def formats_named(names: str | Sequence[str]) -> tuple[str, ...]:
    wanted = [name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)]
    if wanted != ["none"] and (unknown := [name for name in wanted if name not in FORMATS]):
        remedy = "`none` stands alone." if unknown[0] == "none" else suggestion(unknown[0], [*FORMATS, "none"])
        raise wrong(f"{unknown[0]!r} is not a format here.", remedy, "--format")
    return tuple(name for name in FORMATS if name in wanted)


@contextmanager
def _located(loaded: LoadedPlan) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise loaded.located(error) from None


def check_plan(loaded: LoadedPlan, frame: "pd.DataFrame | None" = None) -> Results:
    """Everything that can be known without fitting."""
    with _located(loaded):
        return analyse(loaded, load_datasets(loaded, frame), fit=False).results


def run_plan(loaded: LoadedPlan, frame: "pd.DataFrame | None", workers: Workers, output: Output | None) -> Results:
    started = start_time()
    if output:
        documents = ["report.qmd", *(f"report.{name}" for name in output.formats)] if output.formats else []
        run_folder.check_free(output.folder, [RESULTS, PLAN_COPY, MANIFEST, *documents])
    with _located(loaded):
        datasets = load_datasets(loaded, frame)
        if output is None:
            return analyse(loaded, datasets, workers).results
        digests = {name: digest for dataset in datasets.values() for name, digest in dataset.digests.items()}
        # The folder is opened first, so that a long analysis is not lost to a place that cannot be written.
        with run_folder.staging(output.folder) as stage:
            analysed = analyse(loaded, datasets, workers)
            _write(loaded, analysed, digests, started, stage, output)
    return analysed.results


def _write(
    loaded: LoadedPlan, analysed: Analysed, digests: dict[str, str], started: datetime, stage: Path, output: Output
) -> None:
    results = analysed.results.model_dump_json(indent=1).encode() + b"\n"
    record = RunRecord(
        started=started,
        plan_sha256=sha256(loaded.content),
        data_sha256=digests,
        results_sha256=sha256(results),
        versions=versions(),
    )
    failure = _render(analysed.results, record, stage, output) if output.formats else None
    for name, content in {RESULTS: results, PLAN_COPY: loaded.content, **analysed.files}.items():
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).write_bytes(content)
    manifest = Manifest(
        **dict(record),
        command=[Path(sys.argv[0]).name, *sys.argv[1:]],
        platform=platform.platform(),
        seed=loaded.plan.settings.seed,
        plan_file=loaded.path and str(loaded.path),
        outputs=hashes_under(stage),
    )
    (stage / MANIFEST).write_bytes(manifest.model_dump_json(indent=1).encode() + b"\n")

    aside = output.folder / UNRENDERED
    if failure and any(f"report.{name}" in run_folder.listed(output.folder) for name in FORMATS):
        with run_folder.staging(aside):
            run_folder.publish(stage, aside)
        raise LrreportError(f"{failure}\nThe earlier run is untouched. This run's results are in {aside}.")
    run_folder.publish(stage, output.folder)
    run_folder.remove(output.folder, [f"{UNRENDERED}/{name}" for name in run_folder.listed(aside)])
    if failure:
        raise LrreportError(f"{failure}\nThe results are written all the same, in {output.folder / RESULTS}.")


def _render(results: Results, record: RunRecord, stage: Path, output: Output) -> LrreportError | None:
    from lrreport.report.render import render_report
    from lrreport.report.toolchain import RenderError

    try:
        for warning in render_report(results, record, stage, output.formats, output.quarto, output.say):
            output.say(warning)
    except RenderError as error:
        return error
    return None
