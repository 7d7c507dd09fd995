"""The outputs other than a run's: power, the registered plan and the record of qualification."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from lrreport import limits
from lrreport.errors import LrreportError, wrong
from lrreport.parallel import Workers
from lrreport.pipeline import about, located
from lrreport.plan.load import LoadedPlan
from lrreport.results.power import Power
from lrreport.results.qualification import Qualification, Qualified
from lrreport.runs.manifest import LOCK_COPY, PLAN_COPY, POWER, new_manifest, record_bytes
from lrreport.runs.output import Output, Render


def run_power(loaded: LoadedPlan, workers: Workers, output: Output | None, trials: int | None) -> Power:
    """A locked plan is read under the defaults that it was locked with, and its folder then has a copy of the lock."""
    from lrreport.audit.history import Store
    from lrreport.audit.standing import as_locked
    from lrreport.simulation.power import simulate_power

    lock = {}
    if loaded.path and (history := Store(loaded.path).read()).versions:
        loaded, lock = as_locked(loaded, history), {LOCK_COPY: history.lock_bytes}

    if trials is not None and not 1 <= trials <= limits.REPLICATES:
        raise wrong(f"There cannot be {trials} trials.", f"Give a number from 1 to {limits.REPLICATES:,}.", "--trials")
    with output.staged("power", "power", [POWER, PLAN_COPY]) if output else nullcontext(Path()) as stage, workers:
        with located(loaded):
            power = simulate_power(loaded, workers, trials)
        if output:
            manifest = about(new_manifest("power", rendering=bool(output.formats)), loaded)
            manifest = manifest.model_copy(update={"mode": "synthetic", "stamp": power.stamp})
            front = {"title": power.title or "Planned tests", "subtitle": "Size and power", "date": manifest.started}
            files = {POWER: record_bytes(power), PLAN_COPY: loaded.content} | lock
            context = {"power": power, "plan_sha256": manifest.plan_sha256}
            output.publish(
                stage, files, manifest, _document("power", context, front, output, "synthetic", workers.jobs)
            )
    return power


def write_registration(loaded: LoadedPlan, output: Output) -> None:
    """The document comes from the lock, and is refused if the plan has moved on from it."""
    import yaml

    from lrreport.audit.history import Store
    from lrreport.audit.meaning import meaning_of, read_meaning
    from lrreport.audit.standing import Standing, as_locked, plan_changes
    from lrreport.outline import outline_declared

    assert loaded.path is not None
    if not (history := Store(loaded.path).read()).versions:
        raise wrong("The plan is not locked.", f"Run `lrreport lock {loaded.path}` first.", str(loaded.path))
    changes = plan_changes(as_locked(loaded, history).plan, history, data_present=False)
    if any(change.version is None for change in changes):
        remedy = "See how with `lrreport check`, then undo that or amend the lock."
        raise wrong("The plan has changed since it was locked.", remedy, str(loaded.path))
    version, plan = history.latest, read_meaning(history.latest.plan)
    context = {
        "plan": meaning_of(plan),
        "results": outline_declared(replace(loaded, plan=plan)).results,
        "provenance": Standing(plan, history, {}).provenance,
        "versions": history.versions,
        "changes": changes,
        "text": yaml.safe_dump(
            _without_blanks(version.plan), sort_keys=False, allow_unicode=True, default_flow_style=None, width=60
        ),
    }
    front = {
        "title": plan.title or "Comparison of models",
        "subtitle": f"Analysis plan, version {version.number}",
        "authors": plan.authors,
        "study": plan.study or "",
        "date": version.time,
    }
    with output.staged("registration", "registration", ["lock.json"]) as stage:
        manifest = about(new_manifest("registration", rendering=bool(output.formats)), loaded)
        output.publish(
            stage, {"lock.json": history.lock_bytes}, manifest, _document("registration", context, front, output)
        )


def _without_blanks(value: object) -> object:
    if isinstance(value, list):
        return list(map(_without_blanks, value))
    if not isinstance(value, Mapping):
        return value
    return {key: _without_blanks(each) for key, each in value.items() if each not in (None, [], {})}


def run_qualification(output: Output) -> Qualification:
    import pandas as pd

    from lrreport.spreadsheet import csv_bytes
    from lrreport.verification.qualify import check_installation, reference_cases

    with output.staged("qualification", "qualification", ["qualification.json", "qualification.csv"]) as stage:
        manifest, checks = new_manifest("qualification", rendering=True), [*check_installation(reference_cases())]
        checks.append(_rendering(output))
        record = Qualification(
            started=manifest.started, platform=manifest.platform, versions=manifest.versions, checks=checks
        )
        files = {
            "qualification.json": record_bytes(record),
            "qualification.csv": csv_bytes(pd.DataFrame(map(dict, checks))),
        }
        front = {
            "title": f"lrreport {record.versions['lrreport']}",
            "subtitle": "Record of qualification",
            "date": record.started,
        }
        output.publish(stage, files, manifest, _document("qualification", {"record": record}, front, output))
    return record


def _rendering(output: Output) -> Qualified:
    """The shipped example's report, in the formats that were asked for."""
    from importlib.resources import as_file, files
    from tempfile import TemporaryDirectory

    from lrreport.pipeline import run_plan
    from lrreport.plan.load import load_plan
    from lrreport.runs.inputs import Inputs

    check = {"case": "Report", "quantity": "rendering", "reference": "Quarto writes each document without an error"}
    if not output.formats:
        return Qualified(**check, verdict="skipped", note="Name formats with --format to check Quarto too.")
    with (
        TemporaryDirectory(prefix="lrreport-") as scratch,
        as_file(files("lrreport.examples") / "specimens") as example,
    ):
        try:
            loaded = replace(load_plan(example / "plan.yaml"), path=None)  # so that the package gets no trace
            run_plan(loaded, Inputs(), Workers(), replace(output, folder=Path(scratch)))
        except LrreportError as error:
            return Qualified(**check, verdict="failed", note=str(error).splitlines()[0])
    return Qualified(**check, verdict="passed", note=", ".join(output.formats))


def _document(
    stem: str, context: Mapping[str, object], front: dict, output: Output, mode: str = "real", jobs: int | None = None
) -> Render:
    def render(folder: Path) -> list[str]:
        from lrreport.report.document import Front, render_document
        from lrreport.report.render import STAMPS

        head = Front(stem=stem, stamp=STAMPS[mode], **front)
        return render_document(
            f"audit/{stem}.qmd", context, head, folder, output.formats, output.quarto, output.say, jobs
        )

    return render
