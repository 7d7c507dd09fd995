"""File names in a submission: lower case, digits and hyphens, with one dot and at most 64 characters."""

import re
from pathlib import Path, PurePosixPath

from lrreport.runs.manifest import LOCK_COPY, LOG_COPY, PLAN_COPY, Manifest
from lrreport.stored import sha256

SUBMITTED = {PLAN_COPY: "plan.txt", LOCK_COPY: "lock.txt", LOG_COPY: "log.txt"}

_LONGEST = 64


def stored_path(folder: Path, manifest: Manifest, name: str) -> Path:
    """Where a run's folder, or a submission's, holds the run's file `name`."""
    return folder / (submitted_name(name) if manifest.kind == "submission" else name)


def submitted_name(name: str) -> str:
    """A name that loses more than its folder gets part of its own hash, so that no two become one."""
    if name in SUBMITTED:
        return SUBMITTED[name]
    path = PurePosixPath(name)
    stem, suffix = "-".join([*path.parent.parts, path.stem]), re.sub("[^a-z0-9]", "", path.suffix.lower())[:10] or "txt"
    plain = re.sub("[^a-z0-9]+", "-", stem.lower()).strip("-")
    if plain != stem or len(plain) + len(suffix) >= _LONGEST:
        plain = f"{plain[: _LONGEST - len(suffix) - 8]}-{sha256(name.encode())[:6]}".lstrip("-")
    return f"{plain}.{suffix}"
