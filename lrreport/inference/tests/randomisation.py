"""Fisher's randomisation test: G² over the allocations that the study might have had.

If the allocation changes no unit's outcomes, each of them was as likely as the study's own to give the largest G². The
p-value is then exact whatever the model. The smaller model ignores the allocation, so only the larger is refitted.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from lrreport.arrays import Array, determines, pieces
from lrreport.engine.model import Model, Sample
from lrreport.errors import InputError, counted
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair
from lrreport.inference.replicates import Batching, replicate
from lrreport.inference.tested import Tested
from lrreport.inference.tests import doubts
from lrreport.inference.tests.allocation import Allocation, allocation_of
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble
from lrreport.results.base import Finding
from lrreport.results.comparison import Randomisation

_TOLERANCE = 1e-6  # of a refit: far below the margin within which two values of G² count as tied
_SAME_MAXIMUM = 1e-4
_WORTH_ENUMERATING = 10  # times the default number of replicates, where the budget allows as many
_BUILDING_COST = 1e7  # nominal nanoseconds to build a model on other rows

Maxima = Callable[[Array], Array]
"""The larger model's maximum under each of some allocations; NaN where the fit fails."""


def rerandomised(tested: Tested, context: Context) -> Tested:
    """`tested` by `auto`, with the randomisation test as its headline. Intervals still follow what `auto` chose."""
    if tested.refused:
        return tested
    record, distribution = _randomisation_test(tested, context)
    every = NullDistribution(np.append(distribution.sound, record.statistic or 0.0))
    powerless = record.enumerated and every.exceeding(every.sound[-1]) > context.settings.alpha * len(every)
    return tested.adding(
        *doubts.failed_refits(distribution),
        *([_too_few(record, context.settings.alpha)] if powerless else []),
        tests=tested.tests.model_copy(update={"randomisation": record}),
        calibration="randomisation",
        reason="The plan names this calibration.",
        distribution=distribution,
        by_model=tested,
    )


def _randomisation_test(tested: Tested, context: Context) -> tuple[Randomisation, NullDistribution]:
    pair, (smaller, larger), alpha = tested.pair, tested.fits, context.settings.alpha
    allocation = allocation_of(pair)
    maxima, cost, size = _refitting(pair, allocation, smaller, larger)
    replicates, label = context.replicates(cost), "Re-randomising"
    few = _WORTH_ENUMERATING * context.replicates(_WORTH_ENUMERATING * cost, needed=False)
    if enumerated := allocation.count - 1 <= max(replicates, few if context.settings.replicates is None else 0):
        others = allocation.others()
        tasks = [others[piece] for piece in pieces(len(others), cells=size)]
        values = np.concatenate(context.workers.map(maxima, tasks, label, len(others) * cost))
    else:
        batch = partial(_drawn, maxima, allocation)
        values = replicate(batch, replicates, size, context, stream="randomisation", label=label, cost=cost)
    distribution = NullDistribution(np.maximum(2 * (values - smaller.maximum), 0))
    # Exactness needs the study's own allocation to be fitted no better than the others are.
    own = float(maxima(allocation.arms[None])[0])
    statistic = max(2 * ((own if own < larger.maximum - _SAME_MAXIMUM else larger.maximum) - smaller.maximum), 0.0)
    common = distribution.record(statistic, tested.df if pair.larger.has_likelihood else None, alpha)
    record = Randomisation(
        **dict(common) | ({"mc_se": 0.0} if enumerated else {}),
        statistic=statistic,
        allocation=str(pair.larger.rows.dataset.allocation),
        strata=list(pair.larger.rows.dataset.allocation_strata),
        unit=allocation.unit,
        units=len(allocation.arms),
        allocations=int(allocation.count) if np.isfinite(allocation.count) else None,
        enumerated=enumerated,
    )
    return record, distribution


def _drawn(maxima: Maxima, allocation: Allocation, rng: np.random.Generator, count: int) -> Array:
    return maxima(allocation.drawn(rng, count))


def _refitting(pair: Pair, allocation: Allocation, smaller: Fitted, larger: Fitted) -> tuple[Maxima, float, int]:
    """The quickest way to refit that gives back the study's own maximum, with its cost and the size of a batch."""
    assert pair.nesting is not None
    start = pair.nesting.embedding.start(smaller.theta[None], larger.model, larger.sample)
    # A column that is aliased under this allocation need not be under another.
    afresh = pair.has("aliased") or any((pair.larger.mixture, pair.larger.changepoint, pair.larger.curve))
    if not afresh and (stacked := _stacked(pair.larger, allocation)):
        maxima = partial(_by_weights, stacked.model, stacked.sample, start, allocation)
        if abs(maxima(allocation.arms[None])[0] - larger.maximum) < _SAME_MAXIMUM:
            return maxima, stacked.model.cost, Batching().size(stacked.model)
    cost = larger.model.cost + _BUILDING_COST
    size = max(int(Batching.cost / cost), 1)
    return partial(_one_by_one, pair.larger, None if afresh else start, allocation), cost, size


def _stacked(model: Assembled, allocation: Allocation) -> Assembled | None:
    """The model on every row in every arm. Correlated rows need a copy of their whole unit in each arm."""
    rows = allocation.stacked
    if model.spec.correlation:
        if model.spec.random or not determines(model.rows.units, allocation.units):
            return None
        copies = np.arange(len(allocation.worlds))[:, None] * model.rows.unit_count + model.rows.units
        rows = replace(rows, frame=rows.frame.assign(**{str(rows.unit): pd.Categorical(copies.ravel())}))
    return model.on(rows)


def _by_weights(model: Model, sample: Sample, start: Array, allocation: Allocation, arms: Array) -> Array:
    """An allocation gives a weight of one to each row's copy in its own arm, so all of a batch share one design."""
    weights = np.zeros((len(arms), model.rows))
    np.put_along_axis(weights, allocation.rows_under(arms.astype(int)), 1, axis=1)
    fits = model.fit(replace(sample, weights=sample.weigh(weights)), start, tolerance=_TOLERANCE)
    return np.where(fits.converged, fits.loglik, np.nan)


def _one_by_one(model: Assembled, start: Array | None, allocation: Allocation, arms: Array) -> Array:
    """Without a `start`, each design is built afresh."""
    maxima = np.full(len(arms), np.nan)
    for number, each in enumerate(arms):
        rows = allocation.stacked.take(allocation.rows_under(each.astype(int)))
        try:
            other = assemble(model.name, model.spec, rows) if start is None else model.on(rows)
            fits = other.model.fit(other.sample, start, tolerance=_TOLERANCE)
        except InputError:
            continue
        maxima[number] = fits.loglik[0] if fits.converged[0] else np.nan
    return maxima


def _too_few(record: Randomisation, alpha: float) -> Finding:
    return Finding(
        code="sparse",
        severity="warning",
        message=f"With {counted(record.units, 'randomised unit')} there are only {record.allocations:,} allocations, "
        f"too few for any result to reach the {alpha * 100:g}% level.",
        remedy="If a row stands for several people, give a row for each outcome, with its `frequency`.",
    )
