"""The one way from a plan to a run's folder, behind both the command line and the Python API."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lrreport.audit.paths import has_history
from lrreport.audit.traces import leave_marks, real_runs
from lrreport.conduct import conduct, stamp_of
from lrreport.errors import InputError, LrreportError, wrong
from lrreport.inference.analysis import Analysed
from lrreport.parallel import Workers
from lrreport.plan.hypotheses import unreachable
from lrreport.plan.load import LoadedPlan
from lrreport.results import Results
from lrreport.results.record import RunRecord
from lrreport.runs.anonymous import anonymous
from lrreport.runs.inputs import Inputs
from lrreport.runs.manifest import (
    DATA_FOLDER,
    LOCK_COPY,
    LOG_COPY,
    PLAN_COPY,
    RESULTS,
    Manifest,
    new_manifest,
    start_time,
)
from lrreport.runs.output import Output, results_files
from lrreport.stored import copies_of, sha256

if TYPE_CHECKING:
    from lrreport.audit.history import History
    from lrreport.audit.lock import Locked
    from lrreport.data.dataset import Dataset
    from lrreport.outline import Outline
    from lrreport.results.registration import Change


class MismatchError(LrreportError):
    """A plan or its data depart from its lock."""


class Run(NamedTuple):
    results: Results
    seal: str | None  # of the manifest, where a folder was written
    loaded: LoadedPlan  # under the defaults of any lock
    datasets: "Mapping[str, Dataset]"
    analysed: Analysed


class Checked(NamedTuple):
    outline: "Outline"
    mismatches: list[str]  # between the lock, the log, the plan and the data


@contextmanager
def located(loaded: LoadedPlan) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise loaded.located(error) from None


def inputs_of(
    frame: object,
    *,
    blind: bool,
    synthetic: bool,
    with_data: bool = False,
    look: int | None = None,
    information: Sequence[float] = (),
    matrix: object = None,
) -> Inputs:
    in_memory = frame is not None or matrix is not None
    if synthetic and (blind or in_memory):
        raise wrong(
            "A synthetic run reads no data, so there are none to give or to blind.", "Choose one.", "--synthetic"
        )
    if with_data and (blind or synthetic or in_memory):
        raise wrong("Only the files of an unblinded run can be included.", "Leave this out.", "--include-data")
    mode = "synthetic" if synthetic else "blinded" if blind else "real"
    return Inputs(frame, mode, look=look, information=tuple(information), matrix=matrix)  # type: ignore[arg-type]


def run_plan(loaded: LoadedPlan, inputs: Inputs, workers: Workers, output: Output | None) -> Run:
    started, log = start_time(), None
    outputs = [output.folder] if output else []
    if has_history(loaded.path):
        from lrreport.audit.logged import LoggedRun

        log = LoggedRun.of(loaded, inputs, outputs)
        loaded = log.loaded if log else loaded
    staged = output.staged("run", "report", [RESULTS, PLAN_COPY]) if output else nullcontext(Path())
    with staged as stage, log or nullcontext(), workers:
        with located(loaded):
            reading, datasets = inputs.load(loaded)
            analysed = conduct(reading, datasets, inputs, log.start() if log else None, workers)
        if loaded.path:
            _leave_traces(loaded, inputs, analysed, output)
        seal = None
        if log:
            log.has_results = True
        if output:
            manifest = new_manifest("run", rendering=bool(output.formats)).model_copy(update={"started": started})
            seal = _write(loaded, inputs, analysed, log.history if log else None, manifest, stage, output, workers.jobs)
        if log:
            log.finish(seal)
    return Run(analysed.results, seal, reading, datasets, analysed)


def _leave_traces(loaded: LoadedPlan, inputs: Inputs, analysed: Analysed, output: Output | None) -> None:
    """Of real results: this run's, or those in the folder that it is about to replace."""
    plan = loaded.path
    assert plan is not None
    if inputs.mode == "real":
        leave_marks(plan, analysed.digests.values())
        return
    for folder, manifest in real_runs(plan, also=[output.folder]) if output else ():
        if output and folder == output.folder:
            leave_marks(plan, manifest["data_sha256"].values())
    if inputs.mode == "blinded":
        from lrreport.simulation.proxies import hides_a_test

        if not hides_a_test(loaded.plan):
            leave_marks(plan, ())
            if output:
                output.say(f"No comparison tests {loaded.plan.allocation!r}, so a later lock has results known.")


def _write(
    loaded: LoadedPlan,
    inputs: Inputs,
    analysed: Analysed,
    history: "History | None",
    manifest: Manifest,
    stage: Path,
    output: Output,
    jobs: int | None,
) -> str:
    results = analysed.results if output.with_data else anonymous(analysed.results)
    files = results_files(results, with_table=bool(output.formats)) | {PLAN_COPY: loaded.content, **analysed.files}
    if history:
        files |= {LOCK_COPY: history.lock_bytes, LOG_COPY: history.log_bytes}
    names = list(analysed.digests) if output.with_data else []
    copies = {name: f"{DATA_FOLDER}/{number}-{Path(name).name}" for number, name in enumerate(names, 1)}
    for name, copy in copies.items():
        files |= copies_of(loaded.folder / name, copy)
    record = RunRecord(
        started=manifest.started,
        plan_sha256=sha256(loaded.content),
        data_sha256=analysed.digests | inputs.frame_digests(loaded.plan),
        results_sha256=sha256(files[RESULTS]),
        versions=manifest.versions,
        log=history and history.summary(),
    )
    fields = {"mode": inputs.mode, "stamp": stamp_of(inputs.mode), "from_frame": inputs.frame is not None}

    def render(folder: Path) -> list[str]:
        from lrreport.report.render import render_report

        return render_report(results, record, folder, output.formats, output.quarto, output.say, jobs)

    manifest = about(manifest, loaded).model_copy(update=dict(record) | fields | {"data_copies": copies})
    return output.publish(stage, files, manifest, render)


def about(manifest: Manifest, loaded: LoadedPlan) -> Manifest:
    fields = {
        "seed": loaded.plan.settings.seed,
        "plan_file": loaded.path and str(loaded.path.absolute()),
        "plan_folder": str(loaded.folder),
        "plan_sha256": sha256(loaded.content),
    }
    return manifest.model_copy(update=fields)


def check_plan(loaded: LoadedPlan, inputs: Inputs) -> Checked:
    """Nothing is fitted, and nothing is written."""
    from lrreport.audit.history import BrokenHistory, Store
    from lrreport.audit.lock import unrecorded
    from lrreport.audit.paths import log_path
    from lrreport.audit.standing import as_locked, digests_as_recorded
    from lrreport.outline import outline_plan

    history, mismatches = None, list[str]()
    if (path := loaded.path) and has_history(path):
        try:
            history = found if (found := Store(path).read()).versions else None
        except BrokenHistory as error:
            mismatches += map(str, error.problems)
        if history:
            loaded = as_locked(loaded, history)
            mismatches += map(change_text, unrecorded(loaded, history, digests_as_recorded(loaded, inputs, history)))
        if history and history.log_is_lost:
            mismatches.append(f"{log_path(path)} is missing. Restore it, or every later change counts as post hoc.")
    with located(loaded):
        return Checked(outline_plan(loaded, inputs, history), mismatches)


def change_text(change: "Change") -> str:
    if change.before is None or change.after is None:
        return f"{change.field}: {'added' if change.before is None else 'removed'}: {change.before or change.after}"
    return f"{change.field}: changed from {change.before} to {change.after}"


def lock_checked(loaded: LoadedPlan, reason: str | None) -> "tuple[Locked, Outline]":
    from lrreport.audit.lock import lock_plan
    from lrreport.outline import outline_declared
    from lrreport.simulation.declared import require_declared

    with located(loaded):
        require_declared(loaded.plan)
        if problem := next(unreachable(loaded.plan), None):
            raise InputError(problem)
        outline = outline_declared(loaded)
    return lock_plan(loaded, reason), outline
