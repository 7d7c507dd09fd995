"""What every analysis shares: the plan's settings, its random numbers, and the workers."""

import hashlib
import json
from dataclasses import dataclass, field, replace

import numpy as np

from lrreport.parallel import Workers
from lrreport.plan.schema import Settings

_DEFAULT_REPLICATES = (1999, 999, 499, 199)
_SIMULATION_BUDGET = 10e9  # nominal nanoseconds


@dataclass(frozen=True)
class Context:
    settings: Settings
    workers: Workers = field(default_factory=Workers)
    path: tuple[str, ...] = ()  # the analysis that is being done: ("comparisons", "main")

    def within(self, *names: str) -> "Context":
        return replace(self, path=(*self.path, *names))

    def without_diagnostics(self) -> "Context":
        return replace(self, settings=self.settings.model_copy(update={"diagnostics": False}))

    def without_simulation(self) -> "Context":
        """For a test that is needed only for its closed form and its findings."""
        return replace(self, settings=self.settings.model_copy(update={"diagnostics": False, "replicates": 0}))

    def alone(self) -> "Context":
        """For a task that a worker runs: it has the same random streams, and no workers of its own."""
        return replace(self, workers=Workers())

    def rng(self, purpose: str, block: int = 0) -> np.random.Generator:
        """A stream that depends on the seed, this analysis, the purpose and the block, and on nothing else."""
        key = json.dumps([self.settings.seed, self.path, purpose, block]).encode()
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key).digest()))

    def replicates(self, cost: float, *, needed: bool = True) -> int:
        """The plan's number, or the largest default that the budget allows at `cost` each.

        If it allows none, simulation that is `needed` gets the smallest default, and a mere check is left out.
        """
        if self.settings.replicates is not None:
            return self.settings.replicates
        affordable = (count for count in _DEFAULT_REPLICATES if count * cost <= _SIMULATION_BUDGET)
        return next(affordable, _DEFAULT_REPLICATES[-1] if needed else 0)
