"""The manifest: what went into a run, and the hash of everything that came out."""

import hashlib
import os
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Literal

from lrreport import __version__
from lrreport.errors import wrong
from lrreport.results.record import RunRecord

MANIFEST = "manifest.json"
RESULTS = "results.json"
PLAN_COPY = "plan-as-run.yaml"

_LIBRARIES = ("numpy", "scipy", "pandas", "pandera", "statsmodels", "matplotlib")


class Manifest(RunRecord):
    format: Literal[1] = 1
    command: list[str]
    platform: str
    seed: int
    plan_file: str | None
    outputs: dict[str, str]  # the SHA-256 of every other file, by its path in the folder


def sha256(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hashes_under(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256(path) for path in files}


def versions() -> dict[str, str]:
    return {
        "lrreport": __version__,
        "python": platform.python_version(),
        **{n: metadata.version(n) for n in _LIBRARIES},
    }


def start_time() -> datetime:
    """Now, or SOURCE_DATE_EPOCH, which makes a report repeatable to the byte."""
    if not (stated := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC).replace(microsecond=0)
    try:
        return datetime.fromtimestamp(int(stated), UTC)
    except (ValueError, OverflowError, OSError):
        raise wrong(f"{stated!r} is not a time.", "Give whole seconds since 1970.", "SOURCE_DATE_EPOCH") from None
