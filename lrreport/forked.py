"""Helpers that are copies of this process. They start at once, with its libraries, data and fits already there.

Processes share two lists of flags, the tasks that are taken and the cores that are busy, and no lock. If two take one
task, both find the same result; and whatever a helper fails to deliver is done by its parent.
"""

import io
import mmap
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import IO, Any, NamedTuple, NoReturn

_FREE, _TAKEN = b"\0", 1
_STOPS = (signal.SIGINT, signal.SIGTERM)

Tasks = Sequence[Callable[[], Any]]


class _Helper(NamedTuple):
    process: int
    core: int
    results: IO[bytes]  # a file in memory


def can_fork() -> bool:
    """The system libraries of macOS do not survive it, nor does a lock that another working thread holds."""
    working = [thread for thread in threading.enumerate() if not thread.daemon]
    return sys.platform == "linux" and working == [threading.current_thread()]


class Cores:
    """Those of one run. A process that waits gives its own up, so a long task's inner tasks can have it."""

    def __init__(self, count: int) -> None:
        self._busy, self._own, self.in_helper = mmap.mmap(-1, count), 0, False

    def share(self, tasks: Tasks, results: dict[int, Any], most: int) -> Generator[None]:
        """Fill `results` by the tasks' numbers, with at most `most` helpers, and yield once for each task.

        This process takes the first task. Before each, it looks for free cores.
        """
        taken, helpers, counted = mmap.mmap(-1, len(tasks)), list[_Helper](), 0
        try:
            for number in self._claims(taken):
                while len(helpers) < most and taken.find(_FREE, 0) >= 0 and self._start(tasks, taken, helpers):
                    pass
                results[number] = tasks[number]()
                yield from [None] * (number + 1 - counted)
                counted = number + 1
            self._busy[self._own] = not helpers
            while helpers:
                results.update(self._collected(helpers[-1]))
                helpers.pop().results.close()
        finally:
            for helper in helpers:
                with suppress(ProcessLookupError, ChildProcessError), helper.results:
                    os.kill(helper.process, signal.SIGTERM)
                    os.waitpid(helper.process, 0)
                self._busy[helper.core] = 0
            self._busy[self._own] = _TAKEN
        for number in range(len(tasks)):
            if number not in results:  # a fault of the task's own is raised here
                results[number] = tasks[number]()
        yield from [None] * (len(tasks) - counted)

    def _claims(self, taken: mmap.mmap) -> Iterator[int]:
        while (number := taken.find(_FREE, 0)) >= 0:
            taken[number] = self._busy[self._own] = _TAKEN
            yield number

    def _start(self, tasks: Tasks, taken: mmap.mmap, helpers: list[_Helper]) -> bool:
        """Signals wait meanwhile, so that no interruption can take a helper back into its parent's code."""
        if (core := self._busy.find(_FREE, 0)) < 0:
            return False
        self._busy[core], parent, blocked = _TAKEN, os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        try:
            file = os.fdopen(os.memfd_create("results"), "w+b")
            with warnings.catch_warnings(action="ignore"):  # that the libraries have idle threads
                process = os.fork()
            if not process:
                self._own, self.in_helper = core, True
                self._serve(tasks, taken, file, parent)
            helpers.append(_Helper(process, core, file))
        except OSError:  # there is no memory or process to spare, and the core stays unused
            return False
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        return True

    def _serve(self, tasks: Tasks, taken: mmap.mmap, file: IO[bytes], parent: int) -> NoReturn:
        try:
            sys.stdout = sys.stderr = io.StringIO()  # a progress bar's thread may have held the terminal's lock
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends its own helpers first
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
            for number in takewhile(lambda _: os.getppid() == parent, self._claims(taken)):
                pickle.dump((number, tasks[number]()), file, 5)
                file.flush()
            self._busy[self._own] = 0
            os._exit(0)
        finally:
            os._exit(1)

    def _collected(self, helper: _Helper) -> Iterator[tuple[int, Any]]:
        with suppress(ChildProcessError):  # where the caller's program reaps its children itself
            if os.waitpid(helper.process, 0)[1]:
                self._busy[helper.core] = 0
        helper.results.seek(0)
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(helper.results)
