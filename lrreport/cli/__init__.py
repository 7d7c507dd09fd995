"""The command line. Each command imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import os
import signal
import sys

from lrreport.cli import analyse, assure, begin, register
from lrreport.cli.app import app
from lrreport.errors import InputError, LrreportError, counted

__all__ = ["analyse", "app", "assure", "begin", "main", "register"]


def main() -> None:
    # The engine holds BLAS to one thread in any case, and starting the others takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to tidy up as after Ctrl-C
    # Searching the libraries for garbage as they load, and taking them apart at exit, would be a fifth of a small run.
    gc.set_threshold(1_000_000)
    status = 1
    atexit.register(lambda: _leave(status))  # registered before the libraries' own, and so run after them
    status = run_command(sys.argv[1:])
    sys.exit(status)


def _leave(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def run_command(arguments: list[str]) -> int:
    """The exit status: 0 done, 2 wrong input, 3 a comparison was refused, 4 a mismatch, 1 anything else."""
    from lrreport.cli.terminal import complain

    try:
        app(arguments, prog_name="lrreport")
    except SystemExit as stop:
        if stop.code == 130:
            complain("Interrupted. Any earlier output is whole.")
            return 1
        return stop.code if isinstance(stop.code, int) else 1
    except InputError as error:
        complain(f"{counted(len(error.problems), 'problem')} with the input:", *(f"- {p}" for p in error.problems))
        return 2
    except LrreportError as error:
        complain(*str(error).splitlines())
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        complain(f"{place}{error.strerror or error}. Check the free space and the permissions there.")
    except MemoryError:
        complain("There is not enough memory. Use fewer rows, columns or `--jobs`.")
    return 1
