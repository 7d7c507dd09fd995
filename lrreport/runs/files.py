"""Writing files so that neither a second writer nor a kill can leave half of one, and knowing them again."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from lrreport.errors import listing, wrong
from lrreport.stored import members, sha256

_HEAD_BYTES = 8192  # in which a large binary file, such as .h5ad, shows that it is no text


@contextmanager
def exclusive(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Hold `path` against other processes. The system lets go if this one dies, and the file is not left behind."""
    with FileLock(path, blocking=blocking):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release instead
                path.unlink()


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all. The caller holds the file against other writers."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def create_files(folder: Path, files: Mapping[str, bytes], remedy: str, place: str = "") -> None:
    """Write new files, and none if one of them would replace something else."""
    taken = (
        path for name, content in files.items() if (path := folder / name).exists() and path.read_bytes() != content
    )
    if others := sorted(taken):
        raise wrong(f"This would overwrite {listing(others)}.", remedy, place)
    write_files(folder, files)


def digests_of(path: Path) -> Iterator[str]:
    """The SHA-256 of a file as it is and, if it is text, with LF and with CRLF line ends, as git may check it out."""
    yield sha256(path)
    if path.is_dir():
        return
    with path.open("rb") as file:
        is_binary = b"\0" in file.read(_HEAD_BYTES)
    if not is_binary and b"\0" not in (content := path.read_bytes()):
        yield sha256(content := content.replace(b"\r\n", b"\n"))
        yield sha256(content.replace(b"\n", b"\r\n"))


def has_digest(path: Path, digest: str) -> bool:
    return bool(members(path)) and digest in digests_of(path)
