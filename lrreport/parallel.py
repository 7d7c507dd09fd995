"""The one seam for parallel work. Tasks are fixed beforehand, so no result depends on where they run."""

import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from math import inf
from typing import TYPE_CHECKING, Any, Self, TypeVar

import cloudpickle
from threadpoolctl import threadpool_limits

from lrreport.errors import LrreportError, wrong
from lrreport.forked import Cores, can_fork

if TYPE_CHECKING:
    import distributed
    from distributed import Client

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[Iterable[Result], int, str], Iterable[Result]]
"""Passes on results as they come, given their number and a label."""

_WORTH_A_PROCESS = 6e8  # nominal nanoseconds: about what a process takes to start
_WORTH_A_FORK = 3e7  # the same, for a copy of this process
_CELLS_AT_ONCE = 100_000_000  # of the designs of all the stages that run side by side
_QUEUED = 2  # tasks that a helper holds: one at work, and one for when this process is too busy to hand out more
_CONNECTING = 10  # seconds
_WITHOUT_WORKERS = 120  # seconds for which a cluster may have none
_SHARED_PACKAGES = ("lrreport", "numpy", "scipy")


@dataclass(eq=False)
class Workers:
    """Processes and connections are opened when first needed, and closed at the end of a `with` block."""

    jobs: int | None = 1  # None: every core
    progress: Progress | None = None
    scheduler: str | None = None  # the address of a Dask scheduler, whose workers then do the work
    _done: float = field(default=0.0, init=False, repr=False)  # nominal nanoseconds
    _opened: ExitStack = field(default_factory=ExitStack, init=False, repr=False)
    _helpers: list[Executor] = field(default_factory=list, init=False, repr=False)
    _cores: Cores | None = field(default=None, init=False, repr=False)

    def __enter__(self) -> Self:
        if self.scheduler:
            self._client  # noqa: B018 (a wrong address is reported before any work is done)
        return self

    def __exit__(self, *_: object) -> None:
        self._helpers.clear()
        with suppress(AttributeError):  # if it was never connected
            del self._client
        self._opened.close()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A task has no workers of its own."""
        return Workers, ()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str, cost: float) -> list[Result]:
        """`function` of each task, in order. `cost` is the work of all of them, in the units of `Model.cost`.

        Whatever the tasks share belongs in `function`, which each process receives once.
        """
        results: Iterable[Result]
        if self.scheduler:
            results = _on_cluster(self._client, function, tasks)
        elif self._forks(len(tasks), cost):
            here = _as_if_sent(function)
            return self._forked([partial(here, task) for task in tasks], label, cost, int(cost / _WORTH_A_FORK))
        elif not can_fork() and (helpers := self._enlisted(min(len(tasks) - 1, self._worth(cost)))):
            results = _shared_out(helpers, function, tasks)
        else:
            results = map(_as_if_sent(function), tasks)
        return list(self._shown(results, len(tasks), label, cost))

    def together(self, stages: Sequence[Callable[[], Result]], cells: int, label: str = "") -> list[Result]:
        """What each of some independent stages returns, in order. They run side by side where this process can fork.

        A stage is never sent anywhere, so it may use these workers itself. The first runs here, and so what it imports
        stays loaded. `cells` is about how many numbers each holds. With a `label`, their progress is shown.
        """
        cost = inf if label else 0
        if not self.scheduler and self._forks(len(stages), inf):
            return self._forked(stages, label, cost, _CELLS_AT_ONCE // max(cells, 1))
        return list(self._shown((stage() for stage in stages), len(stages), label, cost))

    def _shown(self, results: Iterable[Result], count: int, label: str, cost: float) -> Iterable[Result]:
        if self.progress and cost > _WORTH_A_PROCESS and not (self._cores and self._cores.in_helper):
            return self.progress(results, count, label)
        return results

    def _forks(self, count: int, cost: float) -> bool:
        return count > 1 and cost >= _WORTH_A_FORK and self.jobs != 1 and can_fork() and self._count > 1

    def _forked(self, tasks: Sequence[Callable[[], Result]], label: str, cost: float, most: int) -> list[Result]:
        self._cores, results = self._cores or Cores(self._count), dict[int, Result]()
        with closing(self._cores.share(tasks, results, min(most, len(tasks) - 1))) as steps:
            deque(self._shown(steps, len(tasks), label, cost), 0)
        return [results[number] for number in range(len(tasks))]

    @cached_property
    def _count(self) -> int:
        from joblib import cpu_count

        return self.jobs or cpu_count()

    def _worth(self, cost: float) -> int:
        """How many helpers this work repays. One is started once the run has done as much as a start takes."""
        self._done += cost
        is_long = self._done > _WORTH_A_PROCESS and cost > _WORTH_A_PROCESS / 6
        return max(int(cost / _WORTH_A_PROCESS / 2), is_long)

    def _enlisted(self, useful: int) -> list[Executor]:
        """Further processes beside this one, as many as are useful and allowed."""
        if self.jobs == 1 or useful < 1:
            return []
        from joblib.externals.loky import ProcessPoolExecutor

        count = min(useful, self._count - 1)
        while len(self._helpers) < count:
            self._helpers.append(helper := ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "1"}))
            self._opened.callback(helper.shutdown, kill_workers=True)
        return self._helpers[:count]

    @cached_property
    def _client(self) -> "Client":
        try:
            from distributed import Client
        except ImportError:
            raise wrong("Dask is not installed.", 'Run: pip install "dask[distributed]"', "--scheduler") from None
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Mismatched versions")  # those that matter are checked before work
                client = Client(self.scheduler, timeout=_CONNECTING, set_as_default=False)
        except (OSError, ValueError) as error:
            remedy = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
            raise wrong(f"No Dask scheduler answers at {self.scheduler} ({error}).", remedy, "--scheduler") from None
        return self._opened.enter_context(client)


def one_thread() -> threadpool_limits:
    """Hold BLAS to one thread: how it splits a sum among threads would otherwise show in the last digits."""
    return threadpool_limits(1)


def _as_if_sent(function: Callable[[Task], Result]) -> Callable[[Task], Result]:
    """Sending compacts a strided array, which can change the order of a sum. Other arrays are not copied here."""
    buffers: list[pickle.PickleBuffer] = []
    return pickle.loads(cloudpickle.dumps(function, 5, buffers.append), buffers=buffers)


# Local processes that start afresh, where this one cannot fork.

_received: dict[str, Callable[[Any], Any]] = {}  # in a helper process


def _receive(function: bytes) -> None:
    _received["function"] = pickle.loads(function)
    one_thread()


def _apply(task: Any) -> Any:
    return _received["function"](task)


def _shared_out(helpers: list[Executor], function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """This process works from the first task and the helpers from the last, so nobody waits for a helper to start.

    A task that fails in a helper, as when that is killed, is done here. A fault of its own is then raised here too.
    """
    sent, here = cloudpickle.dumps(function), _as_if_sent(function)
    queues: dict[Executor, list[Future[Any]]] = {}  # each begins with the receipt of the function
    given: dict[int, tuple[Future[Any], Future[Result]]] = {}  # by task: its helper's receipt, and its result
    for helper in helpers:
        with suppress(BrokenExecutor):
            queues[helper] = [helper.submit(_receive, sent)]
    for index, task in enumerate(tasks):
        for helper, queue in queues.items():
            with suppress(BrokenExecutor):
                while (last := len(tasks) - 1 - len(given)) > index and _has_room(queue):
                    queue.append(helper.submit(_apply, tasks[last]))
                    given[last] = queue[0], queue[-1]
        receipt, future = given.get(index, (None, None))
        yield future.result() if receipt and future and receipt.done() and not future.exception() else here(task)


def _has_room(queue: list[Future[Any]]) -> bool:
    return len(queue) < _QUEUED or queue[-_QUEUED].done()


# A Dask cluster.


def _on_cluster(client: "Client", function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """The scheduler keeps the function and the tasks, and so can repeat whatever a lost worker held."""
    with _failures_explained(client):
        client.wait_for_workers(1, timeout=_WITHOUT_WORKERS)
        _check_python(client)
    ours = {name: version(name) for name in _SHARED_PACKAGES}

    # Defined here so that it is sent whole, and can report on a worker that lacks lrreport.
    def apply(task: bytes, function: bytes) -> Any:
        from importlib.metadata import distributions

        for name, wanted in ours.items():
            if (found := next((each.version for each in distributions(name=name)), "none")) != wanted:
                raise ImportError(f"its version of {name} is {found}, and this run's is {wanted}")
        from threadpoolctl import threadpool_limits

        work = pickle.loads(function)
        threadpool_limits(1)  # never restored, since the worker's other threads may be at work
        return work(pickle.loads(task))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(bytes, cloudpickle.dumps(function), pure=False)
        futures = deque(client.submit(apply, cloudpickle.dumps(task), shared, pure=False) for task in tasks)
    while futures:
        yield _awaited(client, futures.popleft())


def _check_python(client: "Client") -> None:
    """Functions are sent as bytecode, which crashes another minor release of Python before it can check anything."""
    found: Any = client.get_versions()
    machines = {"scheduler": found["scheduler"]} | {f"worker at {key}": each for key, each in found["workers"].items()}
    ours = "{}.{}".format(*sys.version_info)
    for name, about in machines.items():
        if (theirs := ".".join(about["host"]["python"].split(".")[:2])) != ours:
            raise LrreportError(
                f"The Dask {name} runs Python {theirs}, and this run uses {ours}. Start it with Python {ours}."
            )


def _awaited(client: "Client", future: "distributed.Future") -> Any:
    with _failures_explained(client):
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=1)
            client.wait_for_workers(1, timeout=_WITHOUT_WORKERS)


@contextmanager
def _failures_explained(client: "Client") -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    try:
        yield
        return
    except ImportError as error:
        problem = f"A Dask worker cannot do this work: {error}. Install the same versions on every machine."
    except TimeoutError:
        problem = f"The Dask scheduler has had no worker for {_WITHOUT_WORKERS} s. Start one with `dask worker`."
    except KilledWorker:
        _check_python(client)  # of workers that joined later
        problem = "One task has ended several Dask workers. Their logs say why; most often they need more memory."
    except (FutureCancelledError, OSError):
        problem = "The connection to the Dask scheduler was lost. Start it again, and repeat the run."
    raise LrreportError(problem)
