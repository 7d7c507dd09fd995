"""Each row's log density under a fit that did not see its block."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from lrreport.arrays import Array, pieces, sum_by
from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.bases import LEARNERS
from lrreport.engine.model import Model, Sample
from lrreport.engine.predictor import CrossProduct
from lrreport.errors import InputError
from lrreport.inference.fitted import Fitted
from lrreport.inference.held_out.folds import Folds
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble, revised
from lrreport.plan import schema
from lrreport.plan.syntax import has_call

Choice = Callable[[Assembled, Sample], tuple[Array, Array]]
"""Picks a part of a model for each member of a sample: a start, and the projector of the directions that it keeps."""

_LOOSE = 1e-6
_FURTHER_FALL = 0.05, 1e-4  # of a block's log density from a loose fit to an exact one, and as a share of it
_NO_INFORMATION = 1e-10  # of a row, on average, in a direction that the training rows leave undetermined
_ALONG = 1e-3  # a row's part in such a direction, above which it cannot be predicted
_LEARNING_COST = 4e6  # nominal nanoseconds to build a design


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each array is (repeats, rows). Where rows are dependent, only sums over whole blocks have a meaning."""

    log_densities: Array  # of one copy's untransformed response; NaN where there was no fit
    unseen: Array  # the training rows do not determine this row's prediction
    impossible: Array  # the density of the row's block falls for ever as the training likelihood rises to its supremum

    @classmethod
    def empty(cls, repeats: int, rows: int) -> "HeldOut":
        return cls(np.full((repeats, rows), np.nan), *np.zeros((2, repeats, rows), dtype=bool))

    def put(self, repeat: int, rows: Array, other: "HeldOut", line: int = 0, places: Array | slice = np.s_[:]) -> None:
        for part in fields(self):
            getattr(self, part.name)[repeat, rows] = getattr(other, part.name)[line, places]


def objection(model: Assembled) -> str | None:
    """Why a model cannot be scored on other rows."""
    if model.is_quasi:
        return f"{model.name!r} is a quasi-likelihood, which gives a response no density"
    if "density by unit" in model.model.lacks:
        return f"the {model.objective} of {model.name!r} is not a sum over independent units"
    return None


def by_likelihood(model: Assembled) -> Assembled:
    """The model with maximum likelihood in place of REML, whose objective is no density of the response."""
    return revised(model, estimation="ml") if model.criterion.is_restricted else model


def learns_from_rows(spec: schema.Model) -> bool:
    """Whether the model has knots, centring or scaling."""
    formulas = [*spec.formulas.values(), *(part.effects for part in spec.random)]
    nodes = [node for formula in formulas for term in (*formula.terms, formula.offsets) for node in term]
    nodes += filter(None, [spec.formula.response, *spec.formula.changepoints])
    return has_call(LEARNERS, *nodes)


def fold_cost(model: Assembled) -> float:
    return 2 * model.model.cost + _LEARNING_COST * learns_from_rows(model.spec)


def cross_predict(fit: Fitted, folds: Folds, choice: Choice | None = None) -> HeldOut:
    """Folds go in batches, as weights of zero, unless the design must be learnt again from each training set."""
    model, members = fit.assembled, list(np.ndindex(folds.repeats, folds.count))
    predict = _with_design_rebuilt if learns_from_rows(model.spec) else _reweighted
    whole = HeldOut.empty(folds.repeats, len(model.rows))
    for piece in pieces(len(members), len(model.rows), cells=500_000):
        part = predict(fit, folds, choice, members[piece])
        for line, (repeat, fold) in enumerate(members[piece]):
            held = np.flatnonzero(folds.assigned[repeat][folds.blocks] == fold)
            whole.put(repeat, held, part, line, held)
    return whole


def _held(folds: Folds, members: list[tuple[int, ...]]) -> Array:
    repeats, numbers = np.transpose(members)
    return folds.assigned[repeats][:, folds.blocks] == numbers[:, None]


def _reweighted(fit: Fitted, folds: Folds, choice: Choice | None, members: list[tuple[int, ...]]) -> HeldOut:
    model, kept = fit.assembled, 1.0 - _held(folds, members)
    training = Sample(model.sample.y, model.sample.weigh(kept))
    start, within = choice(model, training) if choice else (fit.theta[None], None)
    densities, impossible = _predict(model.model, training, start, within, model, folds.blocks)
    return HeldOut(densities, _not_estimable(model, kept), impossible)


def _not_estimable(model: Assembled, kept: Array) -> Array:
    """(members, rows): the rows whose linear predictor is not estimable from the kept rows."""
    unseen = np.zeros(kept.shape, dtype=bool)
    for basis in {id(design): design.basis for design in model.designs.values() if design.rank}.values():
        values, vectors = np.linalg.eigh(CrossProduct(basis, basis)(kept))
        for member in np.flatnonzero(values[:, 0] < (least := _NO_INFORMATION * len(model.rows))):
            unseen[member] |= (np.abs(vectors[member][:, values[member] < least].T @ basis) > _ALONG).any(axis=0)
    return unseen


def _with_design_rebuilt(fit: Fitted, folds: Folds, choice: Choice | None, members: list[tuple[int, ...]]) -> HeldOut:
    model, found = fit.assembled, HeldOut.empty(len(members), fit.model.rows)
    for line, held in enumerate(_held(folds, members)):
        try:
            trained = assemble(model.name, model.spec, model.rows.take(np.flatnonzero(~held)))
            part = predict_others(trained, model.rows.take(np.flatnonzero(held)), folds.blocks[held], choice=choice)
        except InputError:  # the training rows cannot carry the model, which counts as a failed fit
            continue
        found.put(line, held, part)
    return found


def predictable(model: Assembled, rows: AnalysisSet, blocks: Array) -> Array:
    """The rows of those blocks in which the model's own rows determine every prediction."""
    known = np.ones(len(rows), dtype=bool)
    for design in model.designs.values():
        known &= design.estimable(design.coding.matrix(rows.frame))
    if model.spec.correlation and (time := model.spec.correlation.time):
        known &= rows.frame[time].isin(model.rows.frame[time]).to_numpy()
    return (np.bincount(blocks, ~known) == 0)[blocks]


def predict_others(
    model: Assembled, rows: AnalysisSet, blocks: Array, start: Array | None = None, choice: Choice | None = None
) -> HeldOut:
    """Fit `model` to its own rows, and predict `rows` with its knots and levels."""
    found, known = HeldOut.empty(1, len(rows)), predictable(model, rows, blocks)
    found.unseen[0] = ~known
    if known.any():
        start, within = choice(model, model.sample) if choice else (start, None)
        others = model.on(rows.take(np.flatnonzero(known)))
        predicted = _predict(model.model, model.sample, start, within, others, blocks[known])
        found.log_densities[:, known], found.impossible[:, known] = predicted
    return found


def _predict(
    model: Model, training: Sample, start: Array | None, within: Array | None, scored: Assembled, blocks: Array
) -> tuple[Array, Array]:
    """The log densities of the rows of `scored`, and which of them are impossible.

    Near a finite maximum a further step changes no prediction. Under separation each step lowers the log density of
    a row on the wrong side by about one, so its limit is minus infinity, whatever number the optimiser stops at.
    """
    near = model.fit(training, start, tolerance=_LOOSE, within=within)
    nearer = model.fit(training, near.theta, within=within)
    with np.errstate(all="ignore"):
        sample = scored.sample if scored.rows.is_counted else Sample(scored.sample.y)
        before, after = (scored.model.log_densities(each.theta, sample) / scored.rows.copies for each in (near, nearer))
        first, second = (sum_by(blocks, each.T).T for each in (before, after))
        has_settled = first - second < _FURTHER_FALL[0] + _FURTHER_FALL[1] * np.abs(second)
        impossible = ~has_settled[:, blocks] | ~np.isfinite(after)
    jacobian, fitted = scored.response.log_jacobian, nearer.converged[:, None]
    densities = np.where(np.isnan(after), -np.inf, after) + (0 if jacobian is None else jacobian)
    return np.where(fitted, densities, np.nan), impossible & fitted
