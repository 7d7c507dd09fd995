"""Missing visits under a stated assumption (Carpenter, Roger and Kenward, 2013).

The larger model, fitted to what was observed, gives each unit's mean μ and covariance Σ over the visits, and those it
would have in the reference group. Gaps before the last observed visit follow μ and Σ. Later visits follow

    later = target + Σ₂₁ Σ₁₁⁻¹ (earlier − anchor) + noise, with the reference group's Σ, where

    assumption           anchor          target
    at_random            own μ           own μ, and own Σ
    jump_to_reference    own μ           reference μ
    copy_reference       reference μ     reference μ
    copy_increments      own μ           reference μ + (own μ − reference μ) at the last observed visit
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lrreport.arrays import Array, distinct_rows, piece_sizes, pieces
from lrreport.data.analysis_set import AnalysisSet
from lrreport.engine.mixed.correlated import CorrelatedResiduals
from lrreport.engine.model import Sample
from lrreport.errors import wrong
from lrreport.inference.context import Context
from lrreport.inference.contrasts.groups import sources
from lrreport.inference.missing.completed import Completed
from lrreport.inference.missing.roles import solved
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import revised
from lrreport.plan import schema
from lrreport.plan.formula import Formula
from lrreport.plan.syntax import Call, Name

_MOST_PRODUCTS = 10_000_000  # of every column at every visit with every other
_BATCH_CELLS = 1_000_000  # rows of all the members of a batch. It fixes the random streams.
_TOLERANCE = 1e-6  # of the Newton decrement of a jackknife sample's fit


@dataclass(frozen=True, eq=False)
class _Group:
    """Units that share their observed visits and both covariance matrices."""

    units: Array
    seen: Array  # by visit
    own: int  # a unit that has their matrix
    reference: int


class Visits:
    def __init__(self, larger: Assembled, rows: AnalysisSet, spec: schema.Missing, column: str) -> None:
        """`larger` is assembled on the grid `rows`, with any values where the response's `column` is missing."""
        self.rows, self.column, self.assume = rows, column, spec.assumption
        self.seen = rows.frame[column].notna().to_numpy().reshape(rows.unit_count, -1)
        self.model = _imputing(larger, spec.using)
        self.as_reference = self.model
        if spec.reference and self.assume != "at_random":
            self.as_reference = self.model.on(_in_reference(self.model, spec.reference))
        basis = self.model.designs["mean"].basis[:, self.seen.ravel()]
        if np.linalg.matrix_rank(basis @ basis.T, hermitian=True, rtol=1e-9) < len(basis):
            cause = f"No {column} is observed at some combination of the terms of {larger.name!r}."
            raise wrong(f"{cause} Nothing can be imputed there.", "Leave that visit or group out, with `where`.")

    @property
    def cost(self) -> float:
        return self.model.model.cost

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.model.sample.y, 1.0 * self.seen.reshape(1, -1))

    @cached_property
    def theta(self) -> Array:
        """(1, p): the fit to what was observed."""
        return self._fitted(self.sample, None, "what was observed")

    def _fitted(self, sample: Sample, start: Array | None, data: str) -> Array:
        if not (fits := self.model.model.fit(sample, start, tolerance=_TOLERANCE)).converged.all():
            cause = f"The imputation model, {self.model.name!r}, could not be fitted to {data}."
            raise wrong(cause, "Use a simpler `correlation`, or fewer terms.")
        return fits.theta

    @cached_property
    def _groups(self) -> list[_Group]:
        own, reference = (_kinds(each, len(self.seen)) for each in (self.model, self.as_reference))
        first, kinds = distinct_rows(np.c_[own, reference, self.seen].astype(float))
        members = np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1])
        groups = [_Group(units, self.seen[k], own[k], reference[k]) for k, units in zip(first, members, strict=True)]
        return sorted(groups, key=lambda group: group.units[0])

    def _matrices(self, theta: Array) -> Iterator[tuple[_Group, Array, Array]]:
        """Each group, with its own Σ and the reference group's: (members, visits, visits)."""
        found: dict[tuple[int, int], Array] = {}
        for group in self._groups:
            keys = [(id(self.model), group.own), (id(self.as_reference), group.reference)]
            for key, each in zip(keys, (self.model, self.as_reference), strict=True):
                if key not in found:
                    assert isinstance(each.model, CorrelatedResiduals)
                    found[key] = each.model.dense(theta, np.arange(self.seen.size).reshape(self.seen.shape)[key[1]])[0]
            yield group, found[keys[0]], found[keys[1]]

    def _means(self, model: Assembled, theta: Array) -> Array:
        eta = np.broadcast_to(model.model.eta(theta)[0], (len(theta), self.seen.size))
        return eta.reshape(len(theta), *self.seen.shape)

    def completed(self, theta: Array, rng: np.random.Generator | None) -> Array:
        """(members, units, visits): draws or, without `rng`, conditional means."""
        own_means, reference_means = (self._means(each, theta) for each in (self.model, self.as_reference))
        y = np.tile(self.model.response.y.reshape(self.seen.shape), (len(theta), 1, 1))
        for group, own, reference in self._matrices(theta):
            if group.seen.all():
                continue
            values, mean, other = y[:, group.units], own_means[:, group.units], reference_means[:, group.units]
            later = np.cumsum(group.seen[::-1])[::-1] == 0
            _fill(values, mean, mean, own, group.seen, ~group.seen & ~later, rng)
            if self.assume == "copy_increments" and group.seen.any():
                other = other + (mean - other)[..., ~later][..., -1:]
            _fill(values, other if self.assume == "copy_reference" else mean, other, reference, ~later, later, rng)
            y[:, group.units] = values
        return y

    def least_squares(
        self,
        model: Assembled,
        theta: Array,
        ys: Sequence[Array],
        without: Array | None = None,
        *,
        observed: bool = False,
    ) -> tuple[list[Array], Array]:
        """β of `model` for each of `ys`, weighted by each member's Σ; and XᵀΣ⁻¹X.

        It takes every visit, or only the `observed` ones. Each member leaves out its unit in `without`, unless −1.
        """
        mean, count = model.predictors["mean"], len(theta)
        columns = np.broadcast_to(mean.basis, (mean.size, self.seen.size)).T.reshape(*self.seen.shape, -1)
        information = np.zeros((count, mean.size, mean.size))
        without = np.full(count, -1) if without is None else without
        weighted = np.zeros((len(ys), count, *self.seen.shape))
        for group, own, _ in self._matrices(theta):
            used, precision = np.flatnonzero(group.seen | (not observed)), np.zeros_like(own)
            precision[:, used[:, None], used] = np.linalg.inv(own[:, used[:, None], used])
            information += _weighted_squares(columns[group.units], precision)
            lost = np.flatnonzero(np.isin(without, group.units))
            information[lost] -= columns[without[lost]].mT @ precision[lost] @ columns[without[lost]]
            for total, y in zip(weighted, ys, strict=True):
                total[:, group.units] = y[:, group.units] @ precision
        weighted[:, without >= 0, without[without >= 0]] = 0
        scores = weighted.reshape(len(ys), count, -1) @ columns.reshape(self.seen.size, -1)
        return list(np.linalg.solve(information, scores.transpose(1, 2, 0)).transpose(2, 0, 1)), information

    def centred(self, model: Assembled, y: Array) -> Array:
        return y - np.broadcast_to(model.predictors["mean"].offset, self.seen.size).reshape(self.seen.shape)

    # Multiple imputation.

    def __call__(self, count: int, shifts: Sequence[Array], context: Context) -> list[Completed]:
        """The completed sets, once with each of `shifts` added to the imputed values."""
        gaps, equation = np.flatnonzero(~self.seen), self.model.spec.formula.response
        assert equation is not None
        information = self.model.model.information(self.theta[0], self.sample)
        sizes = piece_sizes(count, self.seen.size, _BATCH_CELLS)
        y = np.vstack(
            [self._drawn(size, information, context.rng("imputation", k))[:, gaps] for k, size in enumerate(sizes)]
        )
        values = (solved(equation, self.column, y + shift[gaps], self.rows.frame.iloc[gaps]) for shift in shifts)
        return [Completed(self.rows, {self.column: gaps}, {self.column: each}) for each in values]

    def _drawn(self, count: int, information: Array, rng: np.random.Generator) -> Array:
        """Σ from the normal approximation to its likelihood, β from its exact posterior given Σ, then the visits."""
        theta, size = self.theta.repeat(count, axis=0), self.model.predictors["mean"].size
        theta[:, size:] += _normal(information[None, size:, size:], count, rng)
        y = self.centred(self.model, self.model.response.y.reshape(1, *self.seen.shape))
        (beta,), precision = self.least_squares(self.model, theta, [y], observed=True)
        theta[:, :size] = beta + _normal(precision, count, rng)
        return self.completed(theta, rng).reshape(count, -1)

    # Conditional means (Wolbers and others, 2022).

    def jackknife(self, models: Sequence[Assembled], shifts: Sequence[Array], context: Context) -> list[list[Array]]:
        """For each model and shift, (1 + units, p): β from all the units, and from the procedure without each."""
        without = np.arange(-1, len(self.seen))
        tasks = [without[piece] for piece in pieces(len(without), self.seen.size, _BATCH_CELLS)]
        work = partial(self._without, self.theta, models, shifts)
        found = context.workers.map(work, tasks, "Jackknife", len(without) * self.cost)
        return [[np.vstack([part[m][s] for part in found]) for s in range(len(shifts))] for m in range(len(models))]

    def _without(
        self, start: Array, models: Sequence[Assembled], shifts: Sequence[Array], units: Array
    ) -> list[list[Array]]:
        kept = self.seen & (np.arange(len(self.seen)) != units[:, None])[..., None]
        sample = Sample(self.sample.y, 1.0 * kept.reshape(len(units), -1))
        y = self.completed(theta := self._fitted(sample, start, "every jackknife sample"), None)
        added = [(shift.reshape(self.seen.shape) * ~self.seen)[None] for shift in shifts]
        try:
            each = [self.least_squares(model, theta, [self.centred(model, y), *added], units)[0] for model in models]
        except np.linalg.LinAlgError:
            cause = "Some coefficient rests on one unit alone, so the jackknife cannot leave that unit out."
            raise wrong(cause, "Merge rare levels, or use `method: multiple`.") from None
        return [[plain + moved for moved in moves] for plain, *moves in each]


def _weighted_squares(columns: Array, precision: Array) -> Array:
    """Σ XᵀPX over the units' X, (units, visits, p), for each member's P, in the quicker order."""
    (units, visits, size), members = columns.shape, len(precision)
    if visits * size * (units + members) < members * units * (visits + size) and visits * size < _MOST_PRODUCTS**0.5:
        return np.tensordot(precision, np.einsum("usp,utq->stpq", columns, columns, optimize=True))
    flat = columns.reshape(-1, size)
    return np.array([flat.T @ (each @ columns).reshape(flat.shape) for each in precision])


def _imputing(larger: Assembled, using: Sequence[str]) -> Assembled:
    """An auxiliary column has its own coefficient at each visit."""
    spec = larger.spec
    assert spec.correlation and spec.correlation.time
    time = Name(spec.correlation.time)
    visit = time if larger.rows.frame[time.name].dtype != float else Call("factor", (time,))
    terms = tuple(term for name in using for term in ((Name(name),), (Name(name), visit)))
    return revised(larger, formula=spec.formula.plus(Formula(None, terms)), restrict=()) if using else larger


def _in_reference(model: Assembled, reference: dict[str, float | str]) -> AnalysisSet:
    ((name, level),), rows = reference.items(), model.rows
    if name not in sources(model, model.spec.covariates):
        raise wrong(
            f"{model.name!r} does not have {name}, so it has no reference group.", "Name the treatment's column."
        )
    if rows.varies_within_units(name):
        raise wrong(f"{name} changes within a {rows.unit}, so units have no one group.", "Use `assume: at_random`.")
    if not (rows.frame[name] == (level := rows.value_of(name, level))).any():
        raise wrong(f"No row has {name} {level}.", "Name a group that is in these rows as the `reference`.")
    return rows.with_values({name: level}, model.spec.columns)


def _kinds(model: Assembled, units: int) -> Array:
    """For each unit, the first that has the same covariance matrix."""
    engine = model.model
    assert isinstance(engine, CorrelatedResiduals)
    variances, marks = engine.predictors[1], np.unique(engine.visits, return_inverse=True)[1]
    traits = np.vstack([variances.basis, np.broadcast_to(variances.offset, engine.rows), marks])
    first, kinds = distinct_rows(traits.T.reshape(units, -1))
    return first[kinds]


def _fill(
    y: Array, anchor: Array, target: Array, matrix: Array, known: Array, unknown: Array, rng: np.random.Generator | None
) -> None:
    """Put the normal distribution of the `unknown` visits given the `known` ones into `y`, (members, units, visits)."""
    if not unknown.any():
        return
    shared = matrix[:, known][..., unknown]
    slopes = np.linalg.solve(matrix[:, known][..., known], shared)
    y[..., unknown] = target[..., unknown] + (y - anchor)[..., known] @ slopes
    if rng:
        root = np.linalg.cholesky(matrix[:, unknown][..., unknown] - shared.mT @ slopes)
        y[..., unknown] += rng.standard_normal((*y.shape[:2], unknown.sum())) @ root.mT


def _normal(precision: Array, count: int, rng: np.random.Generator) -> Array:
    return np.linalg.solve(np.linalg.cholesky(precision).mT, rng.standard_normal((count, precision.shape[1], 1)))[
        ..., 0
    ]
