"""Exact refits of both models without one unit at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array, first_rows, pieces, sum_by, tied
from lrreport.engine.model import Model, Sample
from lrreport.engine.nested import Embedding, fit_nested
from lrreport.errors import InputError, listing
from lrreport.inference.context import Context
from lrreport.inference.diagnostics.moves import Without
from lrreport.inference.pair import Pair, pair_of
from lrreport.inference.tested import Tested, critical_value
from lrreport.inference.tests.calibration import retested
from lrreport.inference.tests.robust import Sandwich
from lrreport.models.kinds import assemble
from lrreport.results.base import Finding
from lrreport.results.comparison import ContrastInfluence, Influence

_BUDGET = 1e9  # nominal nanoseconds
_FEWEST, _MOST = 10, 5000
_NEARLY_ALL = 2  # where the budget allows one unit in so many, all are refitted
_CHOSEN = (4, 30)  # the fewest and the most, where not all are refitted
_MOST_NAMED = 5  # units in one finding
_FEWEST_RETESTED, _MOST_RETESTED = 2, 6
_DECISIVE, _FAR = 0.9, 1.5  # standard errors by which a unit must move a test that it tips, or any contrast
_REACH = 3  # times the largest predicted move: a verdict that is further off needs no retest
_LEAST_LEFT = 0.3  # of a robust standard error, without one unit
_RETEST_COST = 20  # of a whole test from the rows up, in refits of the pair


@dataclass(frozen=True, eq=False)
class Deletions:
    unit: str | None
    labels: list[str]
    groups: Array  # each row's unit
    copies: Array  # of each row's unit, of which one is deleted
    deleted: Array
    statistic: Array
    theta: Array  # of the larger model
    complete: bool
    p: Array  # the headline's, where G² does not decide it; NaN for the units that were not retested

    def kept(self, places: Array) -> Array:
        """(places, rows): the share of each row that these of the deletions leave."""
        return _kept(self.groups, self.copies, self.deleted[places])


def delete_units(tested: Tested, context: Context) -> Deletions | None:
    """None where the rows do not split into independent units, as under crossed random effects."""
    pair, (smaller, larger), rows = tested.pair, tested.fits, tested.pair.larger.rows
    groups = pair.blocks
    if pair.block_count < 3:
        return None
    unit, labels = _labels(pair)
    # Copies of one row by its frequency are all alike, so one stands for the rest.
    candidates = np.flatnonzero(~labels.duplicated())
    cost = smaller.model.cost + larger.model.cost
    most = int(np.clip(_BUDGET / cost, _FEWEST, _MOST))
    most = len(candidates) if len(candidates) <= _NEARLY_ALL * most else int(np.clip(_BUDGET / 2 / cost, *_CHOSEN))
    deleted = candidates if most >= len(candidates) else _most_influential(tested, groups, candidates, most)
    embedding = pair.nesting.embedding if pair.nesting else None
    starts = smaller.theta[None], larger.theta[None]
    kept = partial(_kept, groups, copies := rows.copies_of(groups)[groups])
    work = partial(_refit, (smaller.model, larger.model), embedding, (smaller.sample, larger.sample), starts, kept)
    blocks = [deleted[piece] for piece in pieces(len(deleted), len(rows), cells=int(min(1e6, 3e8 * len(rows) / cost)))]
    done = context.workers.map(work, blocks, "Deleting each unit", cost * len(deleted))
    statistic, theta = map(np.concatenate, zip(*done, strict=True))
    jacobians = [fit.assembled.response.log_jacobian for fit in tested.fits]
    for sign, jacobian in zip((-2, 2), jacobians, strict=True):
        if jacobian is not None and not pair.nesting:
            statistic = statistic + sign * (
                (whole := jacobian * rows.copies).sum() - np.bincount(groups, whole / copies)[deleted]
            )
    p = np.full(len(deleted), np.nan)
    if tested.p is not None and critical_value(tested, context.settings.alpha) is None:
        count = int(np.clip(_BUDGET / (_RETEST_COST * cost), _FEWEST_RETESTED, _MOST_RETESTED))
        chosen = _most_decisive(tested, deleted, statistic, context.settings.alpha)[:count]
        retests = [partial(_p_without, tested, share, context) for share in kept(deleted[chosen])]
        p[chosen] = context.workers.together(retests, 2 * len(rows) * pair.larger.parameters)
    return Deletions(
        unit,
        list(map(str, labels[deleted])),
        groups,
        copies,
        deleted,
        statistic,
        theta,
        most >= len(candidates),
        p,
    )


def _kept(groups: Array, copies: Array, deleted: Array) -> Array:
    """(deleted, rows): the share of each row that is left."""
    return 1 - (groups == deleted[:, None]) / copies


def _most_decisive(tested: Tested, deleted: Array, statistic: Array, alpha: float) -> Array:
    """Positions in `deleted`, those first that move G² or the robust Wald statistic furthest towards the other verdict.

    There are none where the spread made the test robust and no unit comes near changing its verdict.
    Without block g, the tested estimate d is about d − dᵍ and its sandwich covariance V − dᵍdᵍᵀ.
    """
    nesting, larger = tested.pair.nesting, tested.fits[1]
    measures = [np.abs(statistic)]
    robust = tested.calibration == "robust"
    if robust and isinstance(tested.sandwich, Sandwich) and nesting and nesting.directions is not None:
        parts = tested.sandwich.parts(nesting.directions)
        own = parts[deleted]
        distance = nesting.directions @ (larger.theta - nesting.embedding.shift) - own
        precision = np.linalg.pinv(
            (parts.T * tested.sandwich.copies) @ parts - own[:, :, None] * own[:, None, :], hermitian=True
        )
        measures.insert(0, np.einsum("gi,gij,gj->g", distance, precision, distance))
    sign = 1 if (tested.p or 0) <= alpha else -1
    if tested.spread and robust:
        roots = np.sqrt(np.maximum(measures, 0))
        furthest = np.max(sign * (np.median(roots, axis=1, keepdims=True) - roots))
        if abs(special.ndtri(max(tested.p or 0, 1e-300) / 2) - special.ndtri(alpha / 2)) > _REACH * furthest:
            return np.empty(0, dtype=np.intp)
    return pd.unique(np.array([np.argsort(sign * tied(each), kind="stable") for each in measures]).T.ravel())


def _p_without(tested: Tested, kept: Array, context: Context) -> float:
    """The p-value of the headline's test, made afresh on the kept rows."""
    rows = tested.pair.larger.rows.keeping(kept)
    try:
        pair = pair_of(*(assemble(model.name, model.spec, rows) for model in tested.pair.stated))
    except InputError:  # as when no event is left
        return np.nan
    p = retested(tested, pair, context.without_diagnostics())
    return np.nan if p is None else p


def _labels(pair: Pair) -> tuple[str | None, pd.Index]:
    """What a block is called, and each one's label: its unit or, where a random effect ties units, its level."""
    rows, first = pair.larger.rows, first_rows(pair.blocks)
    if pair.block_count < rows.unit_count:
        for name in (name for model in pair.models for name in model.spec.group_columns):
            if rows.frame[name].nunique() == rows.frame[name].iloc[first].nunique() == len(first):
                return name, pd.Index(rows.frame[name].iloc[first])
    return rows.unit, rows.unit_labels[rows.units[first]]


def _refit(
    models: tuple[Model, Model],
    embedding: Embedding | None,
    samples: tuple[Sample, Sample],
    starts: tuple[Array, Array],
    kept: Callable[[Array], Array],
    deleted: Array,
) -> tuple[Array, Array]:
    shares = kept(deleted)
    one, other = (Sample(sample.y, sample.weigh(shares)) for sample in samples)
    statistic, _, fits = fit_nested(models, embedding, (one, other), starts, 1e-6)
    return statistic, fits.theta


def _most_influential(tested: Tested, groups: Array, candidates: Array, count: int) -> Array:
    """By one-step approximations: the two units that move a single tested effect furthest up and down, and then those
    that rank highest by the change in G² or in the larger fit."""
    nesting, extremes = tested.pair.nesting, np.empty(0, dtype=np.intp)
    change, shift = np.zeros(groups.max() + 1), np.zeros(groups.max() + 1)
    copies = tested.pair.larger.rows.copies_of(groups)[groups]
    for sign, fit in zip((-1, 1), tested.fits, strict=True):
        if "scores by unit" not in fit.model.lacks:
            scores = fit.model.scores(fit.theta, fit.sample)
            scores = sum_by(groups, scores / copies[:, None] if tested.pair.larger.rows.is_counted else scores)
            each = (scores[piece].T for piece in pieces(*scores.shape))
            shift = np.concatenate([(fit.covariance @ part * part).sum(axis=0) for part in each]) / fit.scale
            change += sign * shift
            if sign > 0 and nesting and nesting.directions is not None and len(nesting.directions) == 1:
                moves = tied(scores @ (fit.covariance @ nesting.directions[0]))[candidates]
                extremes = np.sort([moves.argmin(), moves.argmax()])
        if "density by unit" not in fit.model.lacks:
            change -= 2 * sign * np.bincount(groups, fit.log_densities() / copies)
    tops = [_highest(tied(np.abs(measure[candidates])), count) for measure in (change, shift)]
    return np.sort(candidates[pd.unique(np.r_[extremes, np.sort(tops, axis=0).T.ravel()])[:count]])


def _highest(values: Array, count: int) -> Array:
    """Their places, in order, and the earlier first among equals."""
    values = np.nan_to_num(values, nan=-np.inf)
    places = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return places[np.argsort(-values[places], kind="stable")[:count]]


def summarise_influence(
    tested: Tested, deletions: Deletions, contrasts: Mapping[str, Mapping[str, Without]], alpha: float
) -> tuple[Influence, list[Finding]]:
    smaller, larger = tested.fits
    nested, values, labels = tested.pair.nesting is not None, deletions.statistic, np.array(deletions.labels)
    observed = (
        max(2 * (larger.maximum - smaller.maximum), 0) if nested else 2 * ((larger.loglik or 0) - (smaller.loglik or 0))
    )
    threshold, sound = critical_value(tested, alpha), ~np.isnan(values)
    retested = ~np.isnan(deletions.p)
    # `shift` is how far a deletion moves the evidence, on the scale of a standard normal deviate.
    if threshold is None:
        crossed = retested & ((deletions.p <= alpha) != ((tested.p or 0) <= alpha))
        shift = special.ndtri(deletions.p / 2) - special.ndtri(max(tested.p or 0, 1e-300) / 2)
    else:
        crossed = sound & ((values > threshold) != (observed > threshold))
        shift = np.sqrt(values) - np.sqrt(np.nanmedian(values) if deletions.complete and sound.any() else observed)
    # Near the threshold any unit tips the balance, and among few units each moves everything. Neither is news.
    unusual = max(1.0, 4 / np.sqrt(tested.pair.block_count))
    causes, named = [], []
    if (decisive := crossed & (np.abs(shift) > _DECISIVE * unusual)).any():
        units, named = _units(deletions, labels[decisive]), labels[decisive][:_MOST_NAMED].tolist()
        causes.append(f"The conclusion at the {alpha * 100:g}% level changes without {units}.")
    ranges: dict[str, dict[str, ContrastInfluence]] = {}
    for name, rows in contrasts.items():
        for key, row in rows.items():
            if (usable := sound & np.isfinite(row.moves)).any():
                ranges.setdefault(name, {})[key] = _range(row, usable, labels)
                moved = np.where(usable, np.abs(row.moves) / _yardstick(row, tested), 0)
                if not causes and not larger.separation and moved.max() > _FAR * unusual:
                    named = [str(labels[tied(moved).argmax()])]
                    unit, size = (
                        _units(deletions, np.array(named)),
                        f"{moved.max():.1f}" if moved.max() < 10 else "over 10",
                    )
                    causes.append(f"Without {unit}, the contrast {name!r} moves by {size} standard errors.")
    record = Influence(
        statistic="G²" if tested.g2 is not None else "Fall in deviance" if nested else "2 × log ratio",
        unit=deletions.unit,
        observed=observed,
        complete=deletions.complete,
        g2_without=dict(zip(deletions.labels, values.tolist(), strict=True)),
        p_without=dict(zip(labels[retested].tolist(), deletions.p[retested].tolist(), strict=True)),
        threshold=threshold,
        flips=labels[crossed].tolist(),
        contrasts=ranges,
        named=named,
    )
    remedy = "Check those data for errors. If they are sound, report the result both with and without them."
    return record, [Finding(code="influential", severity="warning", message=c, remedy=remedy) for c in causes]


def _yardstick(row: Without, tested: Tested) -> Array | float:
    """A sandwich holds the square of each unit's own move, and would hide it. So that is taken out."""
    if tested.for_estimates.calibration != "robust":
        return row.se
    return np.sqrt(np.maximum(row.se**2 - row.moves**2, (_LEAST_LEFT * row.se) ** 2))


def _range(row: Without, usable: Array, labels: Array) -> ContrastInfluence:
    with np.errstate(over="ignore"):
        values = (np.exp if row.is_ratio else np.positive)(row.estimate + row.moves[usable])
    lowest, highest = labels[usable][[tied(values).argmin(), tied(values).argmax()]]
    return ContrastInfluence(lowest=values.min(), lowest_without=lowest, highest=values.max(), highest_without=highest)


def _units(deletions: Deletions, labels: Array) -> str:
    kind = deletions.unit or "row"
    return f"{kind} {labels[0]}" if len(labels) == 1 else f"any one of {listing(labels, most=_MOST_NAMED)} ({kind})"
