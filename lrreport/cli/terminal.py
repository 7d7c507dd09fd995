"""Writing to the terminal. Users' text is never markup or a control sequence."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from lrreport.parallel import Progress

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def _write(stream: TextIO, lines: Iterable[str]) -> None:
    text = "".join(_CONTROLS.sub(" ", line) + "\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))


def show(*lines: str) -> None:
    _write(sys.stdout, lines)


def complain(*lines: str) -> None:
    _write(sys.stderr, lines)


@contextmanager
def progress_bars() -> Iterator["Progress | None"]:
    """Bars on standard error that vanish when their work is done; None where that is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def track(results: Iterable[Any], total: int, label: str) -> Iterator[Any]:
            task = bars.add_task(label, total=total)
            for result in results:
                yield result
                bars.advance(task)
            bars.remove_task(task)

        yield track
