"""A verified run as a folder that a regulator's reviewer can open and repeat."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from lrreport.audit.history import parse_history
from lrreport.audit.meaning import stated_in
from lrreport.audit.standing import as_locked
from lrreport.crosscheck.r_data import extract_bytes, extract_name
from lrreport.crosscheck.r_script import CrossCheck
from lrreport.data.load import read_columns
from lrreport.errors import LrreportError, wrong
from lrreport.plan.load import LoadedPlan, load_plan
from lrreport.report.document import Front, render_document
from lrreport.results import Results
from lrreport.results.submission import Guide
from lrreport.runs import folder as folders
from lrreport.runs.anonymous import anonymous
from lrreport.runs.files import write_files
from lrreport.runs.inputs import Inputs
from lrreport.runs.long_table import LONG_TABLE
from lrreport.runs.manifest import (
    DATA_FOLDER,
    LOCK_COPY,
    LOG_COPY,
    PLAN_COPY,
    RESULTS,
    Manifest,
    new_manifest,
    write_manifest,
)
from lrreport.runs.names import stored_path, submitted_name
from lrreport.runs.output import Output, results_files
from lrreport.stored import copies_of, sha256
from lrreport.submission.pdf_check import check_pdf
from lrreport.verification.verdict import Verification

_GUIDE = "reviewers-guide.pdf"
_CONTENTS = {
    _GUIDE: "This guide.",
    "report.pdf": "The statistical report.",
    LONG_TABLE: "Every reported number, one a row, at full precision.",
    RESULTS: "The results from which the report was made.",
    "plan.txt": "The analysis plan, in YAML. It is the program: lrreport runs it as it stands.",
    "lock.txt": "The locked plan and its amendments, in JSON.",
    "log.txt": "The log of locks and runs, up to the start of this run.",
    "cross-check.txt": "A script for R that repeats the headline numbers by R’s own functions.",
    "versions.txt": "The versions of the software, as constraints for pip.",
    "manifest.json": "The SHA-256 of every other file, and the record of the run.",
}


def write_submission(folder: Path, verified: Verification, output: Output) -> list[str]:
    """Returns what to tell the user."""
    run = _submittable(folder)
    loaded, results = load_plan(folder / PLAN_COPY), Results.model_validate_json((folder / RESULTS).read_bytes())
    kept = (
        name for name in run.outputs if name.endswith(".csv") or name in ("report.pdf", RESULTS, LOCK_COPY, LOG_COPY)
    )
    files = {
        submitted_name(name): (folder / name).read_bytes() for name in kept if not name.startswith(f"{DATA_FOLDER}/")
    }
    if not (results.anonymous or output.with_data):
        files |= results_files(anonymous(results), with_table=True)
        run = run.model_copy(update={"results_sha256": sha256(files[RESULTS])})
    files["plan.txt"] = (
        loaded.content if loaded.content.isascii() else yaml.safe_dump(stated_in(loaded.plan), sort_keys=False).encode()
    )
    files["versions.txt"] = _requirements(run.versions)
    sources = {name: path for name, path in verified.data.items() if name}
    copies = {name: submitted_name(f"data/{name}") for name in sources} if output.with_data else {}
    copied = {path: each for name, copy in copies.items() for path, each in copies_of(sources[name], copy).items()}
    files |= copied

    names = {name: copies.get(name, name) for name in sources}
    script = CrossCheck(_as_run(folder, run), results, Inputs(places=verified.data), names)
    files["cross-check.txt"] = script.script()
    extracts = script.extracts if output.with_data else {}
    others = dict.fromkeys((name for name in files if name not in _CONTENTS), "A table of results by feature.")
    others |= dict.fromkeys(copied, "Data.") | dict.fromkeys(extracts, "An extract of the data, for R.")
    files |= extracts
    guide = Guide(
        files={name: what for name, what in (_CONTENTS | others).items() if name in (*files, _GUIDE, "manifest.json")},
        data=run.data_sha256,
        data_copies=copies,
        versions=run.versions,
        run_digest=run.seal,
        pdf=check_pdf(folder / "report.pdf"),
        packages=sorted(script.packages),
        readers=sorted(script.readers),
        not_cross_checked=script.left_out,
    )
    folders.check_free(output.folder, "submission", guide.files)
    with folders.staging(output.folder) as stage:
        write_files(stage, files)
        _render_guide(guide, results, run, stage / _GUIDE, output)
        own = new_manifest("submission", rendering=False)
        fields = {
            "kind": own.kind,
            "command": own.command,
            "plan_file": None,
            "plan_folder": None,
            "data_copies": copies,
        }
        seal = write_manifest(run.model_copy(update=fields), stage)
        folders.publish(stage, output.folder, output.say)
    return [
        *(
            f"The PDF departs from FDA's specifications. {each.asked}: {each.found}."
            for each in guide.pdf
            if not each.met
        ),
        *(f"Not in the cross-check: {key}. {why}" for key, why in guide.not_cross_checked.items()),
        f"Wrote {output.folder}. Start with {_GUIDE}.",
        f"Keep its digest elsewhere: {seal}",
    ]


def write_extracts(folder: Path, verified: Verification, target: Path) -> list[str]:
    """The columns that the R script of a submission reads, from the data files that `verified` found."""
    run = Manifest.model_validate(folders.stored_manifest(folder))
    if run.kind != "submission":
        raise wrong(f"This is the output of `lrreport {run.kind}`.", "Name a submission's folder.", str(folder))
    if target.resolve().is_relative_to(folder.resolve()):
        raise wrong("Adding files would alter the submission.", "Choose a folder outside it.", "--out")
    if any(name not in verified.data for name in run.data_sha256):
        raise LrreportError("\n".join([*verified.lines(), "An extract needs the plan and the data of the run."]))
    inputs = Inputs(places=verified.data)
    loaded = inputs.load(_as_run(folder, run))[0]
    tables = (name for name, spec in loaded.plan.sources.items() if not spec.features)
    files = {extract_name(loaded.plan, name): extract_bytes(read_columns(loaded, name)) for name in tables}
    write_files(target, files)
    return [f"Wrote {target / name}, which holds participants' data." for name in files]


def _as_run(folder: Path, run: Manifest) -> LoadedPlan:
    plan, lock, log = (stored_path(folder, run, name) for name in (PLAN_COPY, LOCK_COPY, LOG_COPY))
    loaded = load_plan(plan)
    return as_locked(loaded, parse_history(lock.read_bytes(), log.read_bytes())) if run.log else loaded


def _submittable(folder: Path) -> Manifest:
    run = Manifest.model_validate(folders.stored_manifest(folder))
    faults = [
        (run.kind != "run", f"This is the output of `lrreport {run.kind}`.", "Name the folder of a run."),
        (run.mode != "real", f"This is a {run.mode} run.", "Submit a run on the real data."),
        (run.from_frame, "This run read a DataFrame, which a reviewer will not have.", "Run the plan on a data file."),
        ("report.pdf" not in run.outputs, "This run has no PDF.", "Run it again with --format pdf."),
    ]
    for is_fault, cause, remedy in faults:
        if is_fault:
            raise wrong(cause, remedy, str(folder))
    return run


def _requirements(versions: dict[str, str]) -> bytes:
    pinned = (f"{name}=={version}" for name, version in versions.items() if name != "python")
    return "\n".join([f"# Python {versions['python']}", *pinned, ""]).encode("ascii")


def _render_guide(guide: Guide, results: Results, run: Manifest, target: Path, output: Output) -> None:
    front = Front.of(results, "guide", "Reviewer’s guide", run.started)
    with TemporaryDirectory(prefix="lrreport-") as scratch:
        context = {"guide": guide, "results": results}
        for warning in render_document(
            "audit/guide.qmd", context, front, Path(scratch), ["pdf"], output.quarto, output.say
        ):
            output.say(warning)
        shutil.copyfile(Path(scratch, "guide.pdf"), target)
