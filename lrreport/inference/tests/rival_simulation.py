"""The log-likelihood difference of two non-nested models, in data simulated from each in turn (Williams, 1970)."""

from dataclasses import replace
from functools import partial

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.model import Model
from lrreport.engine.nested import fit_nested
from lrreport.engine.newton import ROUGH
from lrreport.errors import InputError
from lrreport.inference.context import Context
from lrreport.inference.draws import Draw, draws_from
from lrreport.inference.fitted import Fitted
from lrreport.inference.nesting.comparability import same
from lrreport.inference.replicates import Batching, replicate
from lrreport.inference.tests.bootstrap import NullDistribution
from lrreport.models.assembled import Assembled
from lrreport.models.inverses import INVERSES
from lrreport.plan.syntax import Call, Name
from lrreport.results.base import Curve
from lrreport.results.prediction import SimulatedDifference


def simulate_rivals(first: Fitted, second: Fitted, context: Context) -> dict[str, SimulatedDifference]:
    """A model is left out if it cannot be simulated, or if it gives responses that the other cannot take."""
    assert first.loglik is not None and second.loglik is not None
    observed, found = second.loglik - first.loglik, {}
    for sign, source, rival in ((1, first, second), (-1, second, first)):
        if "simulation" in source.model.lacks:
            continue
        draws = draws_from((source.assembled, rival.assembled), source.theta)
        is_counted, cost = source.assembled.rows.is_counted, draws.cost
        replicates = draws.replicates(context, 2 * cost, needed=False)
        if not replicates or (is_counted and not _take_one_response(source.assembled, rival.assembled)):
            continue
        models, draw = draws.build()
        size, label = min(Batching().size(model) for model in models), f"Simulating {source.name}"
        batch = partial(_advantages, source, rival, models, draw)
        values = replicate(
            batch, replicates, size, context.within(source.name), stream="rivals", label=label, cost=cost
        )
        if len(values) == replicates and len((distribution := NullDistribution(values)).sound):
            found[source.name] = _record(distribution, sign, observed, context.settings.alpha)
    return found


def _take_one_response(source: Assembled, rival: Assembled) -> bool:
    """Counted copies are drawn together, and cannot be read again in the rival's own way."""
    kinds = {(each.spec.traits.support, each.spec.truncated, each.response.node) for each in (source, rival)}
    return len(kinds) == 1


def _advantages(
    source: Fitted, rival: Fitted, models: tuple[Model, ...], draw: Draw, rng: np.random.Generator, count: int
) -> Array:
    """The rival's log-likelihood less that of the source of the data. Empty if the rival cannot take those data."""
    sample, is_counted = draw(rng, count), source.assembled.rows.is_counted
    if (read := (sample.y, 0.0) if is_counted else _as_read_by(rival.assembled, source.assembled, sample.y)) is None:
        return np.empty(0)
    samples, starts = (sample, replace(sample, y=read[0])), (source.theta[None], rival.theta[None])
    return fit_nested((models[0], models[1]), None, samples, starts, ROUGH).g2 / 2 + read[1]


def _as_read_by(rival: Assembled, source: Assembled, y: Array) -> tuple[Array, Array | float] | None:
    """The source's responses as the rival's, and the rival's log Jacobian less the source's."""
    match source.response.node:
        case Name(column):
            observed = y
        case Call(function, (Name(column),)) if function in INVERSES:
            observed = INVERSES[function](y)
        case _:
            column = ""
    frame, alike = source.rows.frame, same(source.response.y, rival.response.y)
    if not column or frame[column].dtype != float or (alike and source.spec.family == rival.spec.family):
        return (y, 0.0) if alike else None
    if not same(source.response.observed, frame[column].to_numpy()) or column not in rival.spec.columns:
        return None
    needed = list(dict.fromkeys([column, *rival.spec.weights.values(), *source.spec.weights.values()]))
    stacked = frame[needed].iloc[np.tile(np.arange(len(frame)), len(y))].assign(**{column: observed.ravel()})
    try:
        theirs, ours = (model.distribution.on(replace(model.rows, frame=stacked)).response for model in (rival, source))
    except InputError:
        return None
    if not same(theirs.observed, ours.observed):
        return None
    logs = [
        0 if each is None else each.reshape(y.shape).sum(axis=1) for each in (theirs.log_jacobian, ours.log_jacobian)
    ]
    return theirs.y.reshape(len(y), *rival.response.y.shape), logs[0] - logs[1]


def _record(distribution: NullDistribution, sign: int, observed: float, alpha: float) -> SimulatedDifference:
    differences = sign * distribution.sound
    lower, upper = np.quantile(differences, [alpha / 2, 1 - alpha / 2])
    heights, edges = np.histogram(differences, bins=24, range=tuple(np.quantile(differences, [0.001, 0.999])))
    return SimulatedDifference(
        replicates=len(distribution.values),
        failed=distribution.failed,
        mean=differences.mean(),
        lower=lower,
        upper=upper,
        p=distribution.p(sign * observed),
        density=Curve(
            x=((edges[1:] + edges[:-1]) / 2).tolist(), y=(heights / len(differences) / np.diff(edges)).tolist()
        ),
    )
