"""Verifying a folder of output: its hashes, its data, and its numbers, recomputed."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from lrreport import __version__
from lrreport.audit.history import parse_history
from lrreport.audit.paths import lock_path, log_path
from lrreport.audit.standing import Standing, as_locked
from lrreport.conduct import conduct
from lrreport.errors import InputError, counted, listing, wrong
from lrreport.parallel import Workers
from lrreport.plan.load import LoadedPlan, load_plan
from lrreport.results.hypotheses import Look
from lrreport.results.registration import Outcome
from lrreport.runs import folder as folders
from lrreport.runs.anonymous import anonymous
from lrreport.runs.files import has_digest
from lrreport.runs.inputs import Inputs
from lrreport.runs.long_table import LONG_TABLE, long_table
from lrreport.runs.manifest import (
    LOCK_COPY,
    LOG_COPY,
    MANIFEST,
    PLAN_COPY,
    POWER,
    RESULTS,
    Manifest,
    json_bytes,
    sealed,
    versions,
)
from lrreport.runs.names import SUBMITTED, stored_path
from lrreport.runs.output import UNRENDERED
from lrreport.verification.accuracy import IRREGULAR
from lrreport.verification.agreement import Agreement
from lrreport.verification.locate import Given, find_inputs, plan_folder
from lrreport.verification.verdict import Verification

# What file managers, editors and version control leave in any folder that they open.
_LITTER = re.compile(r"(^|/)(\.|~\$|(thumbs\.db|desktop\.ini)$|__macosx/)|:zone\.identifier$", re.IGNORECASE)


def verify_folder(
    folder: Path,
    data: Sequence[Path],
    frame: pd.DataFrame | None,
    digest: str | None,
    workers: Workers,
    matrix: object = None,
) -> Verification:
    """Nothing is written, and no log is added to."""
    if absent := [path for path in data if not path.exists()]:
        raise wrong("There is no such file.", "Name a data file of the run, or their folder.", str(absent[0]))
    folders.settle(folder)
    found = Verification()
    if (manifest := _manifest(folder, digest, found)) is None:
        return found
    spoilt = _check_outputs(folder, manifest, found)
    needed = {PLAN_COPY, LOCK_COPY, LOG_COPY, RESULTS, POWER, *SUBMITTED.values()}
    loaded = None
    if manifest.kind in ("run", "submission", "power") and not spoilt & needed:
        try:
            loaded = replace(load_plan(stored_path(folder, manifest, PLAN_COPY)), folder=plan_folder(folder, manifest))
            with workers:
                _recompute(folder, manifest, loaded, Given(data, frame, matrix), workers, found)
        except InputError as error:
            found.unchecked.append(f"the plan does not run here. {error.problems[0]}")
            found.notes += _advice_on_release(manifest)
    _check_added(folder, manifest, found)
    return found


def _manifest(folder: Path, digest: str | None, found: Verification) -> Manifest | None:
    if not (stored := folders.stored_manifest(folder)):
        if not any((folder / name).exists() for name in (PLAN_COPY, SUBMITTED[PLAN_COPY])):
            raise wrong(
                "This is not a folder that lrreport wrote.", f"Name the folder that holds {MANIFEST}.", str(folder)
            )
        found.altered.append(f"{MANIFEST} {'cannot be read' if (folder / MANIFEST).exists() else 'was removed'}")
        return None
    if json_bytes(sealed(stored)) != (folder / MANIFEST).read_bytes().replace(b"\r\n", b"\n"):
        found.altered.append(f"{MANIFEST} was changed")
    elif digest is not None and digest.strip().lower() != stored["seal"]:
        found.altered.append(f"{MANIFEST} has the digest {stored['seal']}, not the one given")
    elif digest is None:
        found.notes.append(f"Compare the folder's digest with one kept elsewhere: {stored['seal']}")
    try:
        return Manifest.model_validate(stored)
    except ValidationError:
        found.unchecked.append(f"{MANIFEST} is not in a format that lrreport {__version__} reads")
        return None


def _check_outputs(folder: Path, manifest: Manifest, found: Verification) -> set[str]:
    """The names of the files that are not as they were written."""
    spoilt = {}
    for name, expected in manifest.outputs.items():
        if not folders.is_inside(folder, name) or not (folder / name).is_file():
            spoilt[name] = "removed"
        elif not has_digest(folder / name, expected):
            spoilt[name] = "changed"
    found.altered += [f"{name} was {what}" for name, what in spoilt.items()]
    found.notes.insert(
        0, f"{len(manifest.outputs) - len(spoilt):,} of {counted(len(manifest.outputs), 'file')} have their hashes."
    )
    return set(spoilt)


def _check_added(folder: Path, manifest: Manifest, found: Verification) -> None:
    """The run's own inputs may share its folder, and so may what a later run has set aside."""
    plan = folder / (manifest.plan_file or "")
    beside = [plan, lock_path(plan), log_path(plan)] if manifest.plan_file else []
    inputs = {path.resolve() for path in (*found.data.values(), *beside)}
    if manifest.plan_folder:
        inputs |= {(plan_folder(folder, manifest) / name).resolve() for name in manifest.data_sha256}
    others = tuple(f"{name}/" for name in (folders.EDITED, UNRENDERED) if (folder / name).is_dir())
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        known = name == MANIFEST or name in manifest.outputs or name.startswith(others) or _LITTER.search(name)
        if not (known or (path.is_dir() and not path.is_symlink()) or path.resolve() in inputs):
            found.altered.append(f"{name} was added")
    found.notes += [f"{name} is no part of this run, and was not checked." for name in others]


def _recompute(
    folder: Path, manifest: Manifest, loaded: LoadedPlan, given: Given, workers: Workers, found: Verification
) -> None:
    agreement = Agreement(across_releases=manifest.versions["lrreport"] != __version__)
    if manifest.kind == "power":
        from lrreport.simulation.power import simulate_power

        stored = json.loads((folder / POWER).read_bytes())
        if LOCK_COPY in manifest.outputs:
            loaded = as_locked(loaded, parse_history((folder / LOCK_COPY).read_bytes(), b""))
        agreement.add(stored, simulate_power(loaded, workers, stored["trials"]).model_dump(mode="json"), (POWER,))
    elif (inputs := find_inputs(folder, manifest, loaded, given, found)) is None:
        return
    else:
        standing, stored = None, json.loads((folder / RESULTS).read_bytes())
        if manifest.log:
            lock, log = (stored_path(folder, manifest, name).read_bytes() for name in (LOCK_COPY, LOG_COPY))
            history = parse_history(lock, log)
            loaded = as_locked(loaded, history)
            earlier = {key: Outcome(**each) for key, each in stored["registration"]["registered"].items()}
            start = history.entries[-1]
            standing = Standing(loaded.plan, history, start.data_sha256, earlier, start.hash)
        inputs = _at_look(inputs, stored.get("look"))
        analysed = conduct(*inputs.load(loaded), inputs, standing, workers)
        is_comparable = manifest.mode == "blinded" and not agreement.across_releases  # the hash is of data as read
        if is_comparable and {*analysed.digests.values()} != {*manifest.data_sha256.values()}:
            found.altered.append("the blinded data are not those that were analysed")
            return
        results = anonymous(analysed.results) if stored.get("anonymous") else analysed.results
        agreement.add(stored, json.loads(results.model_dump_json()), (RESULTS,))
        tables = (
            {LONG_TABLE: long_table(stored)} if LONG_TABLE in manifest.outputs and not agreement.differences else {}
        )
        for name, content in (analysed.files | tables).items():
            if (path := stored_path(folder, manifest, name)).is_file():
                agreement.add_table(path.read_bytes(), content, name, 0 if name == LONG_TABLE else IRREGULAR)
    _conclude(agreement, manifest, found)


def _at_look(inputs: Inputs, stored: dict[str, Any] | None) -> Inputs:
    if not (look := stored and Look.model_validate(stored)) or look.number is None:
        return inputs
    return replace(inputs, look=look.number, information=look.information[: look.number])


def _conclude(agreement: Agreement, manifest: Manifest, found: Verification) -> None:
    """A number that another release computes otherwise is neither confirmed nor refuted by this one."""
    then = manifest.versions
    differences = sorted(agreement.differences, key=lambda each: each.place.count("."))  # headline numbers first
    if redrawn := agreement.redrawn:
        found.notes.append(f"This release would draw {counted(redrawn, 'series', 'series')} in the figures otherwise.")
    if not differences:
        how = f"{agreement.inexact:,} of them to within rounding and the rest " if agreement.inexact else ""
        found.notes.insert(1, f"All {agreement.compared:,} numbers recompute, {how}exactly.")
    elif agreement.across_releases:
        found.unchecked += [
            f"{place} is {stored} by lrreport {then['lrreport']}, and {again} by {__version__}"
            for place, stored, again in differences
        ]
        found.notes += ["The files are intact."] * (not found.altered) + _advice_on_release(manifest)
    else:
        found.not_reproduced += [
            f"{place} is {stored}, and recomputes as {again}" for place, stored, again in differences
        ]
        now = versions()
        if others := [
            f"{name} {then[name]} (here {now[name]})" for name in now if then.get(name, now[name]) != now[name]
        ]:
            found.notes.append(f"The run used {listing(others, len(others))}.")


def _advice_on_release(manifest: Manifest) -> list[str]:
    if (release := manifest.versions["lrreport"]) == __version__:
        return []
    return [
        f"The run was made by lrreport {release}, and this is {__version__}. The changelog lists the methods that "
        f"differ. To recompute the run, install lrreport=={release} with pip, or from its wheel or source, in an "
        "environment of its own, and verify it there."
    ]
