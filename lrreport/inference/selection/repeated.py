"""The whole search again: on data simulated from the lower model, on resamples of the units, and in each fold."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.model import Model, Sample
from lrreport.engine.newton import ROUGH
from lrreport.inference.context import Context
from lrreport.inference.draws import Draw, Draws
from lrreport.inference.fitted import Fitted
from lrreport.inference.held_out.folds import stable_order
from lrreport.inference.replicates import Batch, Batching, replicate
from lrreport.inference.selection.scope import Scope, scope_of
from lrreport.inference.selection.strategies import Searcher
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.models.assembled import Assembled
from lrreport.plan.formula import Formula
from lrreport.results.base import Curve, Finding, Severity
from lrreport.results.selection import RepeatedSearch

_MOST_RESAMPLES = 499
_BATCHING = Batching(cells=300_000, cost=1e9, most=500)


@dataclass(frozen=True, eq=False)
class Procedure:
    """A search, apart from the response that it is given."""

    scope: Scope
    direction: str
    penalty: float
    models: int  # about how many it fits

    @property
    def cost(self) -> float:
        return self.models * self.scope.model.cost

    def on(self, sample: Sample) -> Searcher:
        return Searcher(self.scope, sample, self.penalty, ROUGH)

    def repeated(self, batch: Batch, count: int, context: Context, stream: str, label: str) -> Array:
        size = _BATCHING.size(self.scope.model, self.models)
        return replicate(batch, count, size, context, stream=stream, label=label, cost=self.cost)


def naive_p(g2: Array, df: Array) -> Array:
    """Chi-squared's tail, as if the chosen model had been planned. It is one where nothing was chosen."""
    return np.where(df > 0, special.chdtrc(np.maximum(df, 1), np.maximum(g2, 0)), 1.0)


def log_p_statistic(p: Array | float) -> Array:
    """−2 log p of the naive p-value, which unlike G² puts models of all sizes on one scale."""
    return -2 * np.log(np.maximum(p, 1e-300))


def simulate_searches(
    procedure: Procedure, draws: Draws, theta: Array, start: Array, count: int, context: Context
) -> NullDistribution:
    """The distribution of −2 log p where the lower model holds at `theta`, which is `start` in the upper model."""
    (lower, upper), draw = draws.build()
    procedure = replace(procedure, scope=replace(procedure.scope, model=upper))
    batch = partial(_null_searches, procedure, lower, draw, theta, start)
    return NullDistribution(procedure.repeated(batch, count, context, "searches", "Repeating the search"))


def _null_searches(
    procedure: Procedure, lower: Model, draw: Draw, theta: Array, start: Array, rng: np.random.Generator, count: int
) -> Array:
    sample = draw(rng, count)
    null = lower.fit(sample, theta[None], tolerance=ROUGH)
    chosen = procedure.on(sample).search(procedure.direction, start[None])
    p = naive_p(2 * (chosen.loglik - null.loglik), chosen.parameters - procedure.scope.parameters)
    return np.where(null.converged & ~np.isnan(chosen.loglik), log_p_statistic(p), np.nan)


def repeated_record(distribution: NullDistribution, p: float, alpha: float) -> RepeatedSearch:
    def share(level: float) -> float:
        return distribution.exceeding(float(log_p_statistic(level))) / max(len(distribution.sound), 1)

    grid = np.exp(-np.linspace(0, distribution.sound[-1] if len(distribution.sound) else 0, 60)[::-1] / 2)
    return RepeatedSearch(
        replicates=len(distribution.values),
        failed=distribution.failed,
        mc_se=np.sqrt(p * (1 - p) / len(distribution.values)),
        naive_size=share(alpha),
        tail=Curve(x=grid.tolist(), y=[share(level) for level in grid]),
    )


def failures(distribution: NullDistribution) -> list[Finding]:
    failed, count = distribution.failed, len(distribution.values)
    message = f"The search failed in {failed:,} of {count:,} simulated data sets, which count towards p."
    severity: Severity = "warning" if distribution.fails_often else "note"
    return [Finding(code="failed_refits", severity=severity, message=message)] if distribution.failed else []


def resample_searches(procedure: Procedure, upper: Fitted, blocks: Array, count: int, context: Context) -> Array:
    """(resamples, terms): what is chosen when the blocks are drawn with replacement. Failed searches are left out."""
    places = np.argsort(stable_order(upper.assembled.rows, blocks))[blocks]
    batch = partial(
        _resampled_searches, procedure, upper.sample, upper.theta, places, upper.assembled.rows.copies_of(places)
    )
    return procedure.repeated(batch, min(count, _MOST_RESAMPLES), context, "resamples", "Resampling")


def _resampled_searches(
    procedure: Procedure,
    sample: Sample,
    start: Array,
    blocks: Array,
    copies: Array,
    rng: np.random.Generator,
    count: int,
) -> Array:
    drawn = rng.multinomial(int(copies.sum()), copies / copies.sum(), count)
    weights = sample.weigh(np.ones((1, 1))) / copies[blocks] * drawn[:, blocks]
    chosen = procedure.on(Sample(sample.y, weights)).search(procedure.direction, start[None])
    return chosen.subsets[~np.isnan(chosen.loglik)]


def choose(lower: Formula, direction: str, criterion: str, upper: Assembled, sample: Sample) -> tuple[Array, Array]:
    """The search as a `Choice` for cross-validation. BIC counts the rows that a fold is trained on."""
    share = 1.0 if sample.weights is None else sample.weights.sum(axis=1).mean() / upper.rows.count
    searcher = Searcher(scope_of(lower, upper), sample, penalty_of(criterion, share * upper.observations), 1e-6)
    chosen = searcher.search(direction, None)
    return chosen.theta, searcher.scope.projectors(chosen.subsets)


def penalty_of(criterion: str, observations: float) -> float:
    return 2.0 if criterion == "aic" else float(np.log(observations))
