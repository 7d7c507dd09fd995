"""The one driver of Monte Carlo work: draw replicates, refit them, and keep a statistic of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lrreport.arrays import Array, piece_sizes
from lrreport.engine.model import Model
from lrreport.inference.context import Context

Batch = Callable[[np.random.Generator, int], Array]
"""Draws and refits this many replicates, and gives a line for each."""


@dataclass(frozen=True)
class Batching:
    """The limits of one batch. They fix the random streams, so changing one changes every simulated result."""

    cells: int = 500_000  # rows of all its replicates: what fits in memory
    cost: float = 2e8  # nominal nanoseconds: short enough to share among workers
    most: int = 1000

    def size(self, model: Model, fits: int = 1) -> int:
        """How many replicates a batch holds, if each fits `model` this often."""
        return int(np.clip(min(self.cells / model.rows, self.cost / (fits * model.cost)), 1, self.most))


def replicate(batch: Batch, count: int, size: int, context: Context, *, stream: str, label: str, cost: float) -> Array:
    """`count` replicates at `cost` each, in batches of `size`.

    Each batch has a random stream of its own, so the result does not depend on the workers.
    """
    tasks = list(enumerate(piece_sizes(count, cells=size)))
    work = partial(_one_batch, batch, context.alone(), stream)
    return np.concatenate(context.workers.map(work, tasks, label, count * cost))


def _one_batch(batch: Batch, context: Context, stream: str, task: tuple[int, int]) -> Array:
    return batch(context.rng(stream, task[0]), task[1])
