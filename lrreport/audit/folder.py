"""A run's folder is replaced whole or not at all, and nobody else's file in it is touched.

A run is built in a hidden folder inside it. Renaming that to `_READY` is the moment of decision: from then on the
files are only moved into place, and if that is cut short the next command to open the folder finishes it.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from lrreport.audit.manifest import MANIFEST, PLAN_COPY, RESULTS
from lrreport.errors import listing, wrong

_WORK = ".lrreport"
_READY = "ready"


def listed(folder: Path) -> list[str]:
    """The files of the run in `folder`, the manifest last. A manifest that is not ours lists nothing."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        names = list(manifest["outputs"]) if "lrreport" in manifest["versions"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return []
    inside = folder.resolve()
    return [] if names is None else [*(n for n in names if inside in (folder / n).resolve().parents), MANIFEST]


def check_free(folder: Path, names: Iterable[str] = (RESULTS, PLAN_COPY, MANIFEST)) -> None:
    """Refuse to overwrite what an earlier run did not write."""
    if folder.exists() and not folder.is_dir():
        raise wrong("This is a file, not a folder.", "Choose another place for the output.", str(folder))
    ours = {*listed(folder), *listed(folder / _WORK / _READY)}
    if taken := [
        name for name in names if name not in ours and ((folder / name).exists() or (folder / name).is_symlink())
    ]:
        cause = f"It holds {listing(taken)}, which no earlier run wrote and this one would overwrite."
        raise wrong(cause, "Move them, or choose another folder for the output.", str(folder))


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder in which to build a run. Unless the run is published, it leaves no trace."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    work = folder / _WORK
    work.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix="stage-", dir=work))
    try:
        (stage / "run").mkdir()
        with FileLock(stage / "alive"):
            yield stage / "run"
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        for path in (work, *created):
            with suppress(OSError):
                path.rmdir()


def publish(built: Path, folder: Path) -> None:
    """Replace the run in `folder` with the one that was built in its staging folder."""
    with settled(folder):
        check_free(folder, listed(built))
        built.rename(folder / _WORK / _READY)
        _move_in(folder)


@contextmanager
def settled(folder: Path) -> Iterator[None]:
    """Hold the folder against other runs, with any replacement that was cut short finished first."""
    work = folder / _WORK
    if not work.exists():
        yield
        return
    with FileLock(work / "lock"):
        if (work / _READY).exists():
            _move_in(folder)
        yield
        _sweep(work)


def _move_in(folder: Path) -> None:
    ready = folder / _WORK / _READY
    new = listed(ready)
    remove(folder, [name for name in listed(folder) if name not in new] if new else [])
    for name in new:
        if (ready / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (ready / name).replace(folder / name)
    shutil.rmtree(ready)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Delete files of a run, and the folders that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()


def _sweep(work: Path) -> None:
    """Remove what killed runs left behind. A living run holds the lock in its staging folder."""
    for alive in work.glob("stage-*/alive"):
        with suppress(OSError), FileLock(alive, blocking=False):
            shutil.rmtree(alive.parent, ignore_errors=True)
