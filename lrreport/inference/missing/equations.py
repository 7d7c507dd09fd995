"""One equation of the chain: an incomplete covariate, its kind, its predictors and the level at which it varies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, determines, first_rows
from lrreport.design.matrix import build_design
from lrreport.engine.mixed.factor import Sums
from lrreport.engine.varying import Varying
from lrreport.errors import InputError, wrong
from lrreport.inference.missing.clusters import ClusterEffects
from lrreport.inference.missing.completed import Repeater, numbers_of
from lrreport.inference.missing.covariates import Continuous, Counts, Kind, Levels, best_power
from lrreport.inference.missing.moving import Moving
from lrreport.inference.missing.outcome import Outcome, OutcomeState
from lrreport.inference.missing.posterior import Posterior
from lrreport.limits import IMPUTED_LEVELS
from lrreport.plan.formula import Formula
from lrreport.plan.syntax import Call, Name, columns_in, walk

_FEW_VALUES = 6  # a number with no more is imputed as an ordered factor
_ROWS_A_VALUE = 5  # if it has been seen this often for each
_FAR = 8.0  # standard deviations, beyond which nothing is imputed
_REPEATS = 3  # observed again within clusters, before a column counts as constant in them
_SPARE_ROWS = 3  # beyond the predictors of an imputation model
_NEGLIGIBLE = 1e-6  # a singular value, as a share of the largest


@dataclass(frozen=True, eq=False)
class Equation:
    """Its own model has one line for each *item*: a row, or a cluster where the column is constant in clusters."""

    name: str
    kind: Kind
    items: Array  # each row's
    known: Array  # each item's value, or NaN
    fixed: Array  # (predictors, items): what the complete columns give
    clusters: Array | None  # each item's, where they have random intercepts
    constant_in: str | None
    outcome: Outcome

    @cached_property
    def gaps(self) -> Array:
        return np.flatnonzero(np.isnan(self.known))

    @cached_property
    def rows(self) -> Array:
        """Those that are drawn."""
        return np.flatnonzero(np.isnan(self.known)[self.items])

    @cached_property
    def _informed(self) -> tuple[Array, Array, Moving | None]:
        """The drawn rows whose response is seen, and the place of each one's item among the gaps."""
        rows = self.rows[self.outcome.is_seen[self.rows]]
        return rows, np.searchsorted(self.gaps, self.items[rows]), self.outcome.moving(rows) if rows.size else None

    def first_values(self, chains: int, rng: np.random.Generator) -> Array:
        """(chains, items): working values, with observed ones in the gaps."""
        working = self.kind.working(self.known[~np.isnan(self.known)])
        filled = np.empty((chains, len(self.known)))
        filled[:, ~np.isnan(self.known)], filled[:, self.gaps] = working, rng.choice(working, (chains, len(self.gaps)))
        return filled

    def by_row(self, values: Array) -> Array:
        return values[..., self.items] if self.constant_in else values

    def model(self, working: Array, features: Sequence[Array]) -> Varying:
        """Given the `features` of the other incomplete columns."""
        if self.constant_in:
            features = [self._sums(each) / np.bincount(self.items) for each in features]
        fixed = np.broadcast_to(self.fixed, (len(features[0]) if features else 1, *self.fixed.shape))
        bases = self.kind.bases(np.concatenate([fixed, *features], axis=1))
        return Varying(self.kind.family, bases, (np.zeros((1, 1)),) * len(bases), working)

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self.items, len(self.known))

    def start(self, model: Varying, rng: np.random.Generator) -> Posterior:
        chains, effects = len(model.y), []
        if self.clusters is not None:
            unit, every = 1.0 if isinstance(self.kind, Continuous) else None, np.arange(model.rows)
            places = [place for place, basis in enumerate(model.bases) if basis.shape[2] > 1]
            effects = [ClusterEffects.of(k, self.clusters, every, 1, unit).started(chains, rng) for k in places]
        return Posterior.start(model.take(slice(1)), chains, effects)

    def drawn(
        self,
        posterior: Posterior,
        model: Varying,
        state: OutcomeState,
        values: Mapping[str, Array],
        rng: np.random.Generator,
    ) -> tuple[Posterior, Array]:
        """Its parameters, and then working values for its gaps."""
        posterior = posterior.drawn(model, [np.ones((1, 1, model.rows))] * len(posterior.effects), rng)
        bases = tuple(basis[..., self.gaps] if basis.shape[2] > 1 else basis for basis in model.bases)
        slopes = [np.ones((1, 1, 1))] * len(posterior.effects)
        eta = posterior.given_effects(replace(model, bases=bases), slopes, self.gaps).eta(posterior.theta)
        rows, places, moving = self._informed

        def outcome(tries: Array) -> Array:
            total = np.zeros(tries.shape)
            if moving:
                density = self.outcome.log_density(state, values, self.name, tries[..., places], rows, moving)
                if self.constant_in:
                    return Sums(places, len(self.gaps))(density)
                total[..., places] = density
            return total

        return posterior, self.kind.draw(eta, model.y[:, self.gaps], outcome, rng)


def equations_of(outcome: Outcome) -> list[Equation]:
    """The least incomplete column comes first."""
    frame, levels = outcome.rows.frame, _levels(outcome)
    names = sorted(outcome.incomplete, key=lambda name: (frame[name].isna().sum(), name))
    fixed = _fixed_predictors(outcome)
    filled = {name: _rough_features(outcome, name) for name in names}
    return [
        _equation(outcome, name, fixed, [filled[other] for other in names if other != name], levels) for name in names
    ]


def _levels(outcome: Outcome) -> dict[str, Array]:
    """Each way in which rows are clustered, the coarsest first."""
    rows = outcome.rows
    levels = {each.name.rpartition("zero:")[2]: each.groups for each in outcome.groupings}
    levels |= {rows.unit: rows.units} if rows.unit and rows.units_repeat else {}
    return dict(sorted(levels.items(), key=lambda item: item[1].max()))


def _fixed_predictors(outcome: Outcome) -> Array:
    """The outcome's terms that are complete, interactions and splines among them, and the other complete columns."""
    frame, formula = outcome.rows.frame, outcome.model.spec.formula
    complete = {name for name in frame if name not in outcome.followers and not frame[name].isna().any()}
    terms = [*formula.terms, *((node,) for node in (*formula.offsets, *outcome.strata))]
    terms = [term for term in terms if complete >= set(columns_in(*term))]
    used = set(columns_in(*(node for term in terms for node in term)))
    others = [name for name in outcome.roles.covariates if name in complete - used - set(outcome.roles.required)]
    terms = sorted(dict.fromkeys([*terms, *((Name(name),) for name in others)]), key=len)
    return build_design(Formula(None, tuple(terms)), frame).basis


def _rough_features(outcome: Outcome, name: str) -> Array:
    values = numbers_of(column := outcome.filled.frame[name])
    if column.dtype == float:
        return values[None]
    if len(levels := np.unique(values)) > IMPUTED_LEVELS:
        cause = f"{name} has {len(levels):,} levels, and the limit for an imputed factor is {IMPUTED_LEVELS}."
        raise wrong(cause, f"Merge levels, or keep the rows that have it with `where: not {Name(name)} is missing`.")
    return 1.0 * (values == levels[1:, None])


def _equation(outcome: Outcome, name: str, fixed: Array, others: list[Array], levels: Mapping[str, Array]) -> Equation:
    values = numbers_of(outcome.rows.frame[name])
    seen = ~np.isnan(values)
    repeats = {key: each[seen] for key, each in levels.items() if seen.sum() - len(np.unique(each[seen])) >= _REPEATS}
    constant_in = next((key for key, groups in repeats.items() if determines(groups, values[seen])), None)
    items = levels[constant_in] if constant_in else np.arange(len(values))
    known = np.full(items.max() + 1, np.nan)
    known[items[seen]] = values[seen]
    outer = [each for each in levels.values() if each.max() < items.max() and determines(items, each)]
    average, seen = Sums(items, len(known)), ~np.isnan(known)
    fixed = _estimable(average(fixed) / np.bincount(items), seen)
    predictors = np.vstack([fixed, *(average(each) / np.bincount(items) for each in others)])[:, seen]
    kind = _kind(outcome, name, known[seen], predictors)
    if seen.sum() < len(predictors) + _SPARE_ROWS:
        cause = f"{name} is observed {seen.sum():,} times, too few for an imputation model of {len(predictors)} terms."
        raise wrong(cause, "Use fewer terms, or fewer columns in `using`.")
    clusters = outer[-1][first_rows(items)] if outer else None
    return Equation(name, kind, items, known, fixed, clusters, constant_in, outcome)


def _estimable(basis: Array, seen: Array) -> Array:
    """An intercept, and those combinations of the columns that vary where the covariate is seen."""
    centred = basis - basis[:, seen].mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh(centred[:, seen] @ centred[:, seen].T / seen.sum())
    # The projector onto them is unique, where eigenvectors are not. Its independent columns, in order, give the basis.
    kept = axes[:, sizes > _NEGLIGIBLE]
    columns, found = kept @ kept.T @ centred, [np.ones(basis.shape[1])]
    for column in columns:
        column = column - (np.array(found)[:, seen] @ column[seen] / seen.sum()) @ np.array(found)
        if (size := np.sqrt(np.mean(column[seen] ** 2))) > np.sqrt(_NEGLIGIBLE):
            found.append(column / size)
    return np.array(found)


def _kind(outcome: Outcome, name: str, observed: Array, predictors: Array) -> Kind:
    dataset, distinct, spec = outcome.rows.dataset, np.unique(observed), outcome.model.spec
    column = dataset.columns[name]
    if len(distinct) < 2:
        raise wrong(f"{name} has one value wherever it is observed, so it cannot be imputed.", "Remove it.")
    nodes = [node for formula in spec.formulas.values() for node in formula.variables]
    nodes += [*spec.formula.offsets, *(dataset.spec.derive[each] for each in outcome.followers)]
    nodes = [node for node in (*nodes, *filter(None, [spec.formula.response])) if name in columns_in(node)]
    if outcome.rows.frame[name].dtype != float:
        return Levels(distinct, column.type == "ordered")
    is_plain = all(node == Name(name) for node in nodes)
    is_factor = any(Call("factor", (Name(name),)) in walk(node) for node in nodes)
    if is_factor or len(distinct) == 2 or len(distinct) <= min(_FEW_VALUES, len(observed) / _ROWS_A_VALUE):
        return Levels(distinct, True)
    if column.type == "count":
        logs = np.log1p(observed)
        ends = np.array([0, np.ceil(distinct[-1] + _FAR * observed.std())])
        return Counts(logs.mean(), logs.std(), _bounds(outcome, name, distinct, ends, is_plain=is_plain))
    kind = Continuous.of(observed, best_power(observed, predictors))
    far = kind.values(kind.working(distinct[[0, -1]]) + np.array([-_FAR, _FAR]))
    bounds = _bounds(outcome, name, distinct, far, is_plain=is_plain)
    is_linear = outcome.model.is_linear and not spec.is_censored and is_plain
    in_variance = "dispersion" in spec.formulas and name in spec.formulas["dispersion"].covariates
    return replace(
        kind,
        bounds=bounds,
        is_transformed=not is_plain,
        is_conjugate=is_linear and not in_variance and kind.power == 1 and bounds == (*far,),
    )


def _bounds(outcome: Outcome, name: str, distinct: Array, ends: Array, *, is_plain: bool) -> tuple[float, float]:
    """The declared range. On a side where the formulas cannot be computed far out, the observed range."""
    column, frame = outcome.rows.dataset.columns[name], outcome.filled.frame
    ends = ends.clip(-np.inf if column.min is None else column.min, np.inf if column.max is None else column.max)
    rows = np.flatnonzero(outcome.rows.frame[name].isna())
    others = {each: numbers_of(frame[each])[None, rows] for each in outcome.incomplete}
    repeater = Repeater(outcome.rows.take(rows), outcome.names, outcome.followers)

    def is_computable(value: float) -> bool:
        if is_plain:
            return True
        try:
            moved = outcome.model.on(repeater(others | {name: np.full((1, len(rows)), value)}, 1))
            return all(np.isfinite(each.basis).all() for each in moved.model.predictors)
        except InputError:
            return False

    lower, upper = (end if is_computable(end) else own for end, own in zip(ends, distinct[[0, -1]], strict=True))
    return float(lower), float(upper)
