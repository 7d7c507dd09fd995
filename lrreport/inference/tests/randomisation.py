"""Fisher's randomisation test: G² over the allocations that the study might have had.

If the allocation changes no unit's outcomes, each of them was as likely as the study's own to give the largest G². The
p-value is then exact whatever the model. The smaller model ignores the allocation, so only the larger is refitted,
except under Firth's penalty, which both take from the larger's design.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from lrreport.arrays import Array, determines, pieces
from lrreport.engine.model import Model, Sample
from lrreport.errors import InputError, counted
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair, pair_of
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
_SAME_STATISTIC = 2e-4
_WORTH_ENUMERATING = 10  # times the default number of replicates, where the budget allows as many
_BUILDING_COST = 1e7  # nominal nanoseconds to build a model on other rows

Statistics = Callable[[Array], Array]
"""Twice the log-likelihood ratio under each of some allocations; NaN where a fit fails."""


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
    observed = 2 * (larger.maximum - smaller.maximum)
    for statistics, cost, size in _ways_to_refit(pair, allocation, smaller, larger):  # noqa: B007
        if abs((own := float(statistics(allocation.arms[None])[0])) - observed) < _SAME_STATISTIC:
            break
    replicates, label = context.replicates(cost), "Re-randomising"
    few = _WORTH_ENUMERATING * context.replicates(_WORTH_ENUMERATING * cost, needed=False)
    if enumerated := allocation.count - 1 <= max(replicates, few if context.settings.replicates is None else 0):
        others = allocation.others()
        tasks = [others[piece] for piece in pieces(len(others), cells=size)]
        values = np.concatenate(context.workers.map(statistics, tasks, label, len(others) * cost))
    else:
        batch = partial(_drawn, statistics, allocation)
        values = replicate(batch, replicates, size, context, stream="randomisation", label=label, cost=cost)
    distribution = NullDistribution(np.maximum(values, 0))
    # Exactness needs the study's own allocation to be fitted no better than the others are.
    statistic = max(own if own < observed - _SAME_STATISTIC else observed, 0.0)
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


def _drawn(statistics: Statistics, allocation: Allocation, rng: np.random.Generator, count: int) -> Array:
    return statistics(allocation.drawn(rng, count))


def _ways_to_refit(
    pair: Pair, allocation: Allocation, smaller: Fitted, larger: Fitted
) -> Iterator[tuple[Statistics, float, int]]:
    """The quickest first, with its cost and the size of a batch. One serves if it gives back the study's own G².

    A model that is carried to other rows has no penalty, no weighted risk sets and no effects that change with time.
    """
    assert pair.nesting is not None
    start = pair.nesting.embedding.start(smaller.theta[None], larger.model, larger.sample)
    cost = (larger.model.cost + _BUILDING_COST) * (1 + pair.larger.criterion.is_penalised)
    size = max(int(Batching.cost / cost), 1)
    # A column that is aliased under this allocation need not be under another.
    if not (pair.has("aliased") or pair.larger.mixture or pair.larger.changepoint or pair.larger.curve):
        if stacked := _stacked(pair.larger, allocation):
            weighted = partial(_by_weights, stacked.model, stacked.sample, start, smaller.maximum, allocation)
            yield weighted, stacked.model.cost, Batching().size(stacked.model)
        yield partial(_one_by_one, pair, start, smaller.maximum, allocation), cost, size
    yield partial(_one_by_one, pair, None, smaller.maximum, allocation), cost, size


def _stacked(model: Assembled, allocation: Allocation) -> Assembled | None:
    """The model on every row in every arm. Correlated rows need a copy of their whole unit in each arm."""
    rows = allocation.stacked
    if model.spec.correlation:
        if model.spec.random or not determines(model.rows.units, allocation.units):
            return None
        copies = np.arange(len(allocation.worlds))[:, None] * model.rows.unit_count + model.rows.units
        rows = replace(rows, frame=rows.frame.assign(**{str(rows.unit): pd.Categorical(copies.ravel())}))
    return model.on(rows)


def _by_weights(model: Model, sample: Sample, start: Array, null: float, allocation: Allocation, arms: Array) -> Array:
    """An allocation gives a weight of one to each row's copy in its own arm, so all of a batch share one design."""
    weights = np.zeros((len(arms), model.rows))
    np.put_along_axis(weights, allocation.rows_under(arms.astype(int)), 1, axis=1)
    return 2 * (_maxima(model, replace(sample, weights=sample.weigh(weights)), start) - null)


def _one_by_one(pair: Pair, start: Array | None, null: float, allocation: Allocation, arms: Array) -> Array:
    """`null` is the smaller model's maximum. Without a `start`, each design is built afresh."""
    statistics = np.full(len(arms), np.nan)
    for number, each in enumerate(arms):
        rows = allocation.stacked.take(allocation.rows_under(each.astype(int)))
        with suppress(InputError):
            larger = assemble(pair.larger.name, pair.larger.spec, rows) if start is None else pair.larger.on(rows)
            if start is None and larger.criterion.is_penalised:
                smaller = pair_of(assemble(pair.smaller.name, pair.smaller.spec, rows), larger).smaller
                null = _maxima(smaller.model, smaller.sample)[0]
            statistics[number] = 2 * (_maxima(larger.model, larger.sample, start)[0] - null)
    return statistics


def _maxima(model: Model, sample: Sample, start: Array | None = None) -> Array:
    fits = model.fit(sample, start, tolerance=_TOLERANCE)
    return np.where(fits.converged, fits.loglik, np.nan)


def _too_few(record: Randomisation, alpha: float) -> Finding:
    return Finding(
        code="sparse",
        severity="warning",
        message=f"With {counted(record.units, 'randomised unit')} there are only {record.allocations:,} allocations, "
        f"too few for any result to reach the {alpha * 100:g}% level.",
        remedy="If a row stands for several people, give a row for each outcome, with its `frequency`.",
    )
