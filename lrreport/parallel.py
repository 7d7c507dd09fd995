"""The one seam for parallel work. Tasks are fixed beforehand, so no result depends on where they run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[Iterable[Result], int, str], Iterable[Result]]
"""Passes on results as they come, given their number and a label."""

_WORTH_PROCESSES = 1.5e9  # nominal nanoseconds: starting the processes takes about a third of this


@dataclass(frozen=True)
class Workers:
    jobs: int | None = 1  # None: every core
    progress: Progress | None = None

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str, cost: float) -> list[Result]:
        """`function` of each task, in order. `cost` is the work of all of them, in the units of `Model.cost`."""
        results: Iterable[Result] = map(function, tasks)
        if self.jobs != 1 and len(tasks) > 1 and cost > _WORTH_PROCESSES:
            from joblib import Parallel, delayed

            pool = Parallel(self.jobs or -1, return_as="generator", max_nbytes=None)
            results = pool(delayed(_on_one_thread)(function, task) for task in tasks)
        if self.progress and cost > _WORTH_PROCESSES / 3:
            results = self.progress(results, len(tasks), label)
        return list(results)


def one_thread() -> threadpool_limits:
    """Hold BLAS to one thread: how it splits a sum among threads would otherwise show in the last digits."""
    return threadpool_limits(1)


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with one_thread():
        return function(task)
