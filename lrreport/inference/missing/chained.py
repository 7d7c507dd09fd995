"""Chained equations that are compatible with the larger model (Bartlett, Seaman, White and Carpenter, 2015).

Each incomplete covariate is drawn from f(y | x) f(x | other covariates), where the first is the larger model itself,
so its interactions, transformations, survival times and clusters need no stand-ins. The chains lie along the batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lrreport.arrays import Array, piece_sizes
from lrreport.data.analysis_set import AnalysisSet
from lrreport.errors import wrong
from lrreport.inference.context import Context
from lrreport.inference.missing.completed import Completed, with_followers
from lrreport.inference.missing.covariates import Continuous, Counts
from lrreport.inference.missing.equations import Equation, equations_of
from lrreport.inference.missing.outcome import Outcome, OutcomeState
from lrreport.inference.missing.posterior import Posterior

_BATCH_CELLS = 4_000_000  # of the designs of one batch. It fixes the random streams.
_BRANCHES = 10  # chains that may share their first rounds
_FREE_ROWS = 10_000  # of all the chains, up to which sharing would save nothing
# What may be left of a chain's start when it branches, and of the branching point at the end.
_LEFT_OF_START, _LEFT_OF_BRANCH = 0.02, 0.1
# The share of its distance from equilibrium that a chain keeps in each round: at least, with proposals that may be
# refused or a baseline hazard, with random effects, and at most.
_MEMORY = 0.2, 0.6, 0.75, 0.85


@dataclass(frozen=True, eq=False)
class _Chains:
    outcome: OutcomeState
    posteriors: dict[str, Posterior]
    working: dict[str, Array]  # (chains, items)
    values: dict[str, Array]  # (chains, rows)

    def take(self, chains: Array) -> "_Chains":
        working, values = ({name: each[chains] for name, each in part.items()} for part in (self.working, self.values))
        posteriors = {name: each.take(chains) for name, each in self.posteriors.items()}
        return _Chains(self.outcome.take(chains), posteriors, working, values)


class Chained:
    def __init__(self, rows: AnalysisSet, outcome: Outcome, needed: Sequence[str], *, is_widened: bool) -> None:
        self.rows, self.outcome, self.needed, self.is_widened = rows, outcome, needed, is_widened
        self.equations: list[Equation] = equations_of(outcome)

    @cached_property
    def rounds(self) -> tuple[int, int]:
        """Before the chains branch, and after. They converge at about the rate of the missing information."""
        outcome, kinds = self.outcome, [each.kind for each in self.equations]
        share = self.rows.frame[outcome.incomplete].isna().any(axis=1).mean()
        refused = any(isinstance(k, Counts) or (isinstance(k, Continuous) and not k.is_conjugate) for k in kinds)
        clustered = bool(outcome.groupings) or any(each.clusters is not None for each in self.equations)
        if not (kinds or clustered):
            return 1, 1
        least = _MEMORY[2 if clustered else 1 if refused or outcome.slots is not None else 0]
        rate = np.log(np.clip(_MEMORY[0] + (1 - _MEMORY[0]) * share, least, _MEMORY[3]))
        return int(np.ceil(np.log(_LEFT_OF_START) / rate)), int(np.ceil(np.log(_LEFT_OF_BRANCH) / rate))

    @property
    def cost(self) -> float:
        """Of one imputation, in nominal nanoseconds."""
        return (1 + self.rounds[1]) * (1 + len(self.equations)) * self.outcome.model.model.cost

    def __call__(self, count: int, shifts: Sequence[Array], context: Context) -> list[Completed]:
        """The completed sets, once for each shift of the missing responses' linear predictor."""
        sizes = piece_sizes(count, len(self.rows) * self._width, _BATCH_CELLS)
        work = partial(self._batch, shifts, context.alone())
        batches = context.workers.map(work, list(enumerate(sizes)), "Imputations", count * self.cost)
        gaps = {name: np.flatnonzero(self.rows.frame[name].isna()) for name in batches[0][0]}
        joined = (
            {name: np.concatenate([batch[k][name] for batch in batches]) for name in gaps} for k in range(len(shifts))
        )
        return [with_followers(Completed(self.rows, gaps, values), self.needed) for values in joined]

    @property
    def _width(self) -> int:
        return self.outcome.model.parameters + len(self.equations)

    def _batch(self, shifts: Sequence[Array], context: Context, task: tuple[int, int]) -> list[dict[str, Array]]:
        rng, count, outcome = context.rng("imputation", task[0]), task[1], self.outcome
        with np.errstate(all="ignore"):
            pilots = int(np.clip(_FREE_ROWS // len(self.rows), -(-count // _BRANCHES), count))
            chains = self._start(pilots, rng)
            for number in range(sum(self.rounds)):
                chains = self._round(
                    chains.take(np.arange(count) % pilots) if number == self.rounds[0] else chains, rng
                )
            found = {name: each[:, self.rows.frame[name].isna().to_numpy()] for name, each in chains.values.items()}
            if outcome.is_seen.all():
                return [found] * len(shifts)
            responses = outcome.responses(chains.outcome, chains.values, shifts, rng)
        return [found | {str(outcome.roles.response): each} for each in responses]

    def _start(self, count: int, rng: np.random.Generator) -> _Chains:
        working = {each.name: each.first_values(count, rng) for each in self.equations}
        values = {each.name: each.by_row(each.kind.values(working[each.name])) for each in self.equations}
        for each in self.equations:  # what was observed stays as it is to the last bit
            values[each.name] = np.where(np.isnan(known := each.by_row(each.known)), values[each.name], known)
        return _Chains(self.outcome.start(count, rng), {}, working, values)

    def _round(self, chains: _Chains, rng: np.random.Generator) -> _Chains:
        """It changes the arrays of `chains`."""
        posteriors, working, values = chains.posteriors, chains.working, chains.values
        features = {each.name: each.by_row(each.kind.features(working[each.name])) for each in self.equations}
        name = str(self.outcome.model.spec.formula.response).strip()
        try:
            state = self.outcome.drawn(chains.outcome, values, rng)
            for each in (each for each in self.equations if each.gaps.size):
                name = each.name
                model = each.model(working[name], [own for other, own in features.items() if other != name])
                posterior = posteriors.get(name) or each.start(model, rng)
                posteriors[name], working[name][:, each.gaps] = each.drawn(posterior, model, state, values, rng)
                if not np.isfinite(drawn := working[name][:, each.items[each.rows]]).all():
                    raise np.linalg.LinAlgError
                values[name][:, each.rows] = each.kind.values(drawn)
                features[name] = each.by_row(each.kind.features(working[name]))
        except np.linalg.LinAlgError:
            cause = f"The imputation model of {name} could not be fitted in every imputation."
            raise wrong(cause, "Use fewer terms or fewer columns in `using`, or merge rare levels.") from None
        return _Chains(state, posteriors, working, values)
