"""The manifest: what went into a folder, and the hash of everything that came out."""

import json
import os
import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from lrreport import __version__
from lrreport.errors import wrong
from lrreport.results.base import Record
from lrreport.results.record import LogSummary, Mode
from lrreport.stored import sha256

MANIFEST = "manifest.json"
RESULTS = "results.json"
POWER = "power.json"
PLAN_COPY = "plan-as-run.yaml"
LOCK_COPY = "lock-as-run.json"
LOG_COPY = "log-as-run.jsonl"
DATA_FOLDER = "data-as-run"

Kind = Literal["run", "power", "registration", "submission", "qualification"]

_LIBRARIES = ("numpy", "scipy", "pandas", "pandera", "statsmodels", "matplotlib")
_READERS = ("pyarrow", "pyreadstat", "python_calamine", "charset_normalizer")


class Manifest(Record):
    format: Literal[1] = 1
    kind: Kind = "run"
    mode: Mode = "real"
    stamp: str | None = None
    started: datetime
    command: list[str]
    platform: str
    versions: dict[str, str]
    seed: int | None = None
    plan_file: str | None = None  # where the plan was, from the manifest's folder
    plan_folder: str | None = None  # what its files were relative to
    plan_sha256: str | None = None
    from_frame: bool = False  # a DataFrame took the place of the main data file
    data_sha256: dict[str, str] = {}
    data_copies: dict[str, str] = {}  # the path in the folder of each data file that was asked to be included
    results_sha256: str | None = None
    log: LogSummary | None = None
    outputs: dict[str, str] = {}  # the SHA-256 of every other file, by its path in the folder
    seal: str = ""


def new_manifest(kind: Kind, *, rendering: bool) -> Manifest:
    system = platform.uname()
    return Manifest(
        kind=kind,
        started=start_time(),
        command=[Path(sys.argv[0]).name, *map(_without_folders, sys.argv[1:])],
        platform=f"{system.system} {system.release} {system.machine}",
        versions=versions(rendering=rendering),
    )


def _without_folders(argument: str) -> str:
    """An absolute path names its user and the layout of their machine, so only its last part is kept."""
    option, equals, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
    return f"{option}{equals}.../{Path(value).name}" if Path(value).is_absolute() else argument


def placed_in(manifest: Manifest, folder: Path) -> Manifest:
    """The manifest with its paths relative to `folder`, and without those that would spell out an absolute one."""
    if manifest.plan_folder is None:
        return manifest
    here, there = folder.resolve(), Path(manifest.plan_folder).resolve()
    shared = next((each for each in (there, *there.parents) if here.is_relative_to(each)), None)
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home fails where there is none)
    if shared is None or (shared != there and (shared == shared.parent or shared in home.parents)):
        return manifest.model_copy(update={"plan_file": None, "plan_folder": None})
    way = Path(os.path.relpath(there, here))
    plan_file = manifest.plan_file and (way / Path(manifest.plan_file).name).as_posix()
    return manifest.model_copy(update={"plan_file": plan_file, "plan_folder": way.as_posix()})


def write_manifest(manifest: Manifest, folder: Path) -> str:
    """Add the hashes of all that is in `folder`, and seal it. Returns the seal: the digest to keep elsewhere."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    outputs = {path.relative_to(folder).as_posix(): sha256(path) for path in files}
    content = sealed(manifest.model_copy(update={"outputs": outputs}).model_dump(mode="json"))
    (folder / MANIFEST).write_bytes(json_bytes(content))
    return content["seal"]


def json_bytes(content: Mapping[str, Any]) -> bytes:
    """As a manifest or a lock is stored."""
    return json.dumps(content, indent=1).encode() + b"\n"


def record_bytes(record: Record) -> bytes:
    """As results are stored."""
    return record.model_dump_json(indent=1).encode() + b"\n"


def digest_of(value: object) -> str:
    """The SHA-256 of a value as JSON in ASCII, with sorted keys and no spaces."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def sealed(content: Mapping[str, Any]) -> dict[str, Any]:
    """The mapping with its `seal`: the digest of its other keys as they are stored, whatever a later release adds."""
    rest = {key: value for key, value in content.items() if key != "seal"}
    return rest | {"seal": digest_of(rest)}


def versions(*, rendering: bool = True) -> dict[str, str]:
    """Without a document to render, only the libraries that are in use are listed, which saves looking them up."""
    found = {"lrreport": __version__, "python": platform.python_version()}
    for name in (name for name in (*_LIBRARIES, *_READERS) if rendering or name in sys.modules):
        found[name.replace("_", "-")] = getattr(sys.modules.get(name), "__version__", None) or _installed(name)
    return found


def _installed(name: str) -> str:
    from importlib import metadata

    return metadata.version(name)


def start_time() -> datetime:
    """Now, or SOURCE_DATE_EPOCH, which makes a report repeatable to the byte."""
    if not (stated := os.environ.get("SOURCE_DATE_EPOCH")):
        return now()
    try:
        return datetime.fromtimestamp(int(stated), UTC)
    except (ValueError, OverflowError, OSError):
        raise wrong(f"{stated!r} is not a time.", "Give whole seconds since 1970.", "SOURCE_DATE_EPOCH") from None


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
