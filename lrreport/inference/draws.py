"""Data sets simulated from a fit, with the models that refit them.

The copies of a counted row are drawn together, given any random effects. Binomial and Poisson copies are drawn as their
total, and Gaussian ones as their mean and sum of squares, which are sufficient. In other discrete families they are
shared among the possible values by one multinomial draw, and each value is a row whose weight is its count; in a Cox
model they are shared among the times. A likelihood ratio then has the distribution that it has in repeated rows, which
is what all other responses fall back on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from lrreport.arrays import Array, distinct_rows, snapped
from lrreport.data.analysis_set import CHECKED_COPIES, AnalysisSet
from lrreport.data.copies import COPIES
from lrreport.engine.model import Model, Sample
from lrreport.inference.context import Context
from lrreport.limits import REPEATED_ROWS
from lrreport.models.assembled import Assembled

if TYPE_CHECKING:
    from lrreport.engine.mixed.model import MixedModel
    from lrreport.engine.survival.cox import PartialLikelihood

_UNREACHED = 1e-6  # the expected number of copies in a cell that is left out
_LEAST_TAIL = 1e-13  # below which one less a distribution function is rounding error
_FIRST_VALUES, _MOST_CELLS = 16, 10_000_000
_EXTREMES = 2000  # draws of the random effects, within whose range the possible values are sought

Draw = Callable[[np.random.Generator, int], Sample]
"""Simulates this many data sets."""


@dataclass(frozen=True)
class Draws:
    cost: float  # of refitting every model to one data set, in nominal nanoseconds
    build: Callable[[], tuple[tuple[Model, ...], Draw]]  # apart, since the cost may rule it out
    repeated: int = 0  # the rows that it makes of a frequency table, if it cannot take their counts

    def replicates(self, context: Context, cost: float, *, needed: bool = True, planned: bool = False) -> int:
        """As many as `context` gives. Many rows are repeated only where the plan asks for the simulation."""
        most = REPEATED_ROWS if context.settings.replicates else CHECKED_COPIES
        return context.replicates(cost, needed=needed) if planned or self.repeated <= most else 0


def plain_draws(models: tuple[Model, ...], theta: Array) -> Draws:
    """From the first model at `theta`, row by row."""
    return _ready(models, partial(_by_row, models[0], theta))


def draws_from(models: Sequence[Assembled], theta: Array) -> Draws:
    """From the first model at `theta`."""
    rows = models[0].rows
    if not rows.is_counted:
        return plain_draws(tuple(each.model for each in models), theta)
    if together := takes_counts(models) and _together(models, theta):
        return together

    def repeated() -> tuple[tuple[Model, ...], Draw]:
        every = rows.repeated("simulating this response")
        return plain_draws(_on(models, every), theta).build()

    return Draws(sum(each.model.cost for each in models) * rows.count / len(rows), repeated, rows.count)


def takes_counts(models: Sequence[Assembled]) -> bool:
    """Whether the first model's copies can be drawn together, so long as their possible values are not too many."""
    if models[0].spec.traits.has_risk_sets:
        return not any(each.effects for each in models)
    return models[0].family.discrete or all(
        each.spec.family == "gaussian" and not each.spec.is_censored for each in models
    )


def drawn_eta(model: Assembled, theta: Array, rng: np.random.Generator, count: int) -> list[Array]:
    """The predictors under `count` draws of the random effects. Without any, one member serves for all."""
    if not model.effects:
        return model.model.eta(theta[None])
    mixed = cast("MixedModel", model.model)
    return [
        np.broadcast_to(part, (count, mixed.rows)) for part in mixed.with_effects(theta[None], mixed.drawn(rng, count))
    ]


def chances_below(model: Assembled, eta: list[Array], values: Array) -> Array:
    """(members, values, rows): P(Y < value), for values that are whole numbers if the response is discrete."""
    y, trials = values[:, None] + np.zeros(len(model.rows)), model.response.trials
    most = np.inf if not model.spec.traits.has_trials else 1 if trials is None else trials
    members = ([part[member, None] for part in eta] for member in range(len(eta[0])))
    with np.errstate(all="ignore"):
        return np.where(y > most, 1.0, [model.family.cumulative(np.minimum(y, most), each)[0] for each in members])


def _on(models: Sequence[Assembled], rows: AnalysisSet) -> tuple[Model, ...]:
    return _penalised_as(models, [each.on(rows).model for each in models])


def _penalised_as(models: Sequence[Assembled], plain: Sequence[Model]) -> tuple[Model, ...]:
    """The `plain` models of other rows, under any penalty that `models` have, which is that of the last."""
    if not models[0].criterion.is_penalised:
        return tuple(plain)
    from lrreport.engine.firth import Penalised

    penalties = (cast(Penalised, each.model).penalty._replace(model=plain[-1]) for each in models)
    return tuple(map(Penalised, plain, penalties))


def _ready(models: Sequence[Model], draw: Draw) -> Draws:
    return Draws(sum(model.cost for model in models), lambda: (tuple(models), draw))


def _by_row(model: Model, theta: Array, rng: np.random.Generator, count: int) -> Sample:
    return Sample(model.simulate(theta, rng, count))


def _together(models: Sequence[Assembled], theta: Array) -> Draws | None:
    source, family = models[0], models[0].spec.family
    if source.spec.traits.has_risk_sets:
        from lrreport.engine.survival.counted_draws import counted_lives

        plain = [cast("PartialLikelihood", each.model.given_effects) for each in models]
        lives = counted_lives(plain, theta)
        return _ready(_penalised_as(models, lives[0]), lives[1].draw) if lives else None
    source = source.on(rows := _merged(models))
    if all(each.spec.family == family and not each.zeros for each in models):
        if family in ("binomial", "poisson"):
            return _ready(_on(models, rows), partial(_totals, source, theta))
        if family == "gaussian":
            twice = rows.take(np.tile(np.arange(len(rows)), 2))
            return _ready(_on(models, twice), partial(_spreads, source, theta))
    if (possible := _possible_values(source, theta)) is None:
        return None
    return _ready(_on(models, rows.take(np.nonzero(possible)[0])), partial(_shared_out, source, theta, possible))


def _merged(models: Sequence[Assembled]) -> AnalysisSet:
    """One row for all those that differ only in their response."""
    rows, trials = models[0].rows, [each.response.trials for each in models]
    predictors = [predictor for each in models for predictor in each.model.predictors]
    lines = [line for each in predictors for line in (*each.basis, each.offset)]
    groupings = [grouping for each in models if each.effects for grouping in each.effects.groupings]
    lines += [line for each in groupings for line in (*each.basis, each.groups)]
    lines += [each for each in trials if each is not None]
    first, kinds = distinct_rows(np.column_stack(np.broadcast_arrays(*lines, rows.copies)[:-1]))
    return replace(rows, frame=rows.frame.iloc[first].assign(**{COPIES: np.bincount(kinds, rows.copies)}))


def _totals(source: Assembled, theta: Array, rng: np.random.Generator, count: int) -> Sample:
    """Each row's response is the mean of its copies, in which the log-likelihood is linear."""
    copies, trials = source.rows.copies, source.response.trials
    means, shape = source.family.expectation(drawn_eta(source, theta, rng, count))[0], (count, len(copies))
    if source.spec.family == "poisson":
        totals = rng.poisson(copies * snapped(means), shape)
    else:
        sizes = np.rint(copies * (1 if trials is None else trials)).astype(np.int64)
        totals = rng.binomial(sizes, snapped(np.clip(means, 0, 1)), shape)
    return Sample(totals / copies, copies[None])


def _spreads(source: Assembled, theta: Array, rng: np.random.Generator, count: int) -> Sample:
    """Half of each row's copies lie a standard deviation above their mean, and half as far below."""
    copies, moments = source.rows.copies, source.family.moments(drawn_eta(source, theta, rng, count))
    assert moments is not None
    shape, errors = (count, len(copies)), np.sqrt(moments[1] / copies)
    means = moments[0] + errors * rng.standard_normal(shape)
    apart = errors * np.sqrt(2 * rng.standard_gamma((copies - 1) / 2, shape))
    return Sample(np.hstack([means + apart, means - apart]), np.tile(copies / 2, 2)[None])


def _possible_values(source: Assembled, theta: Array) -> Array | None:
    """(rows, values from 0). None where they are so many that repeating the rows is less work."""
    rows, size = source.rows, _FIRST_VALUES
    eta = drawn_eta(source, theta, np.random.default_rng(0), _EXTREMES)
    extremes = [np.array([part.min(axis=0), part.max(axis=0)]) for part in eta]
    least = np.maximum(_UNREACHED / rows.copies, _LEAST_TAIL)
    while size * len(rows) <= min(max(rows.count, _FIRST_VALUES * len(rows)), _MOST_CELLS):
        below = chances_below(source, extremes, np.arange(size + 1.0))
        if (1 - below[:, -1] <= least).all():
            return np.transpose((below[:, 1:] > least).any(axis=0) & (1 - below[:, :-1] > least).any(axis=0))
        size *= 2
    return None


def _shared_out(source: Assembled, theta: Array, possible: Array, rng: np.random.Generator, count: int) -> Sample:
    """The likeliest value comes last, since the sampler gives the last whatever rounding error leaves over."""
    copies, (places, values) = source.rows.copies.astype(np.int64), np.nonzero(possible)
    below = chances_below(source, drawn_eta(source, theta, rng, count), np.arange(values.max() + 2.0))
    chances = snapped(np.maximum(np.diff(below, axis=1).mT, 1e-30)) * possible[:, : values.max() + 1]
    order = np.argsort(chances, axis=2, kind="stable")
    ranked = np.take_along_axis(chances, order, axis=2)
    drawn = rng.multinomial(copies, ranked / ranked.sum(axis=2, keepdims=True), (count, len(copies)))
    drawn = np.take_along_axis(drawn, np.argsort(order, axis=2), axis=2)
    return Sample(values[None].astype(float), drawn[:, places, values].astype(float))
