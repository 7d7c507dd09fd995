"""Helpers that are copies of this process. They start at once, with its libraries, data and fits already there.

Processes share two lists of flags, the tasks that are taken and the cores that are busy, and no lock. If two take one
task, both find the same result; and whatever a helper fails to deliver is done by its parent.
"""

import ctypes
import gc
import io
import mmap
import os
import pickle
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple, NoReturn

_FREE, _TAKEN = b"\0", 1
_PR_SET_PDEATHSIG = 1  # Linux's request for a signal when the parent ends

Tasks = Sequence[Callable[[], Any]]


class _Helper(NamedTuple):
    process: int
    core: int
    results: IO[bytes]  # a file without a name


def can_fork() -> bool:
    """The system libraries of macOS do not survive it, nor does a lock that another working thread holds."""
    working = [thread for thread in threading.enumerate() if not thread.daemon]
    return sys.platform == "linux" and working == [threading.current_thread()]


def _withdraw(taken: mmap.mmap) -> None:
    """After a fault, the tasks that are left are done in order by the parent."""
    taken[:] = bytes([_TAKEN]) * len(taken)


class Cores:
    """Those of one run. A process that waits gives its own up, so a long task's inner tasks can have it."""

    def __init__(self, count: int) -> None:
        self._busy, self._own, self.in_helper = mmap.mmap(-1, count), 0, False

    def share(self, tasks: Tasks, results: dict[int, Any], most: int) -> Generator[None]:
        """Fill `results` by the tasks' numbers, with at most `most` helpers, and yield once for each task.

        This process takes the first task. Before each, it looks for free cores. Of several faults the first task's is
        raised, as without helpers.
        """
        taken, helpers, counted = mmap.mmap(-1, len(tasks)), list[_Helper](), 0
        try:
            for number in self._claims(taken):
                while len(helpers) < most and taken.find(_FREE, 0) >= 0 and self._start(tasks, taken, helpers):
                    pass
                try:
                    results[number] = tasks[number]()
                except Exception:
                    if len(results) == number:
                        raise
                    _withdraw(taken)
                    break
                yield from [None] * (number + 1 - counted)
                counted = number + 1
            self._busy[self._own] = not helpers
            while helpers:
                results.update(self._collected(helpers[-1]))
                helpers.pop().results.close()
        finally:
            for helper in helpers:
                with suppress(ProcessLookupError, ChildProcessError), helper.results:
                    os.kill(helper.process, signal.SIGKILL)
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
        """A helper takes no signals, so it runs none of the caller's handlers. Its parent ends it."""
        if (core := self._busy.find(_FREE, 0)) < 0:
            return False
        self._busy[core], parent = _TAKEN, os.getpid()
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTSTP})
        try:
            file = tempfile.TemporaryFile()  # noqa: SIM115 (closed once it is read)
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
            gc.freeze()  # the caller's garbage may own files, which are not this copy's to close or delete
            sys.stdout = sys.stderr = io.StringIO()  # a progress bar's thread may have held the terminal's lock
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            for number in self._claims(taken) if os.getppid() == parent else ():
                pickle.dump((number, tasks[number]()), file, 5)
                file.flush()
            self._busy[self._own] = 0
            os._exit(0)
        except Exception:
            _withdraw(taken)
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
