"""A comparison's data with their gaps, checked and ready to be completed as the plan's `missing` says."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lrreport import limits
from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet, analysis_set
from lrreport.data.dataset import Dataset
from lrreport.errors import InputError, listing, placed, wrong
from lrreport.inference.fallback import Specs, without_fallback
from lrreport.inference.missing.chained import Chained
from lrreport.inference.missing.completed import Completed, numbers_of, with_followers
from lrreport.inference.missing.grid import grid_of, visit_column
from lrreport.inference.missing.outcome import Outcome, imputing_spec
from lrreport.inference.missing.roles import is_solvable, roles_of
from lrreport.inference.missing.visits import Visits
from lrreport.inference.pair import Pair, assemble_on, pair_of, prepare_pair
from lrreport.inference.units import with_implied_unit
from lrreport.plan import schema
from lrreport.plan.formula import Term
from lrreport.plan.syntax import Node, columns_in
from lrreport.results.base import Finding
from lrreport.results.missing import Method


@dataclass(frozen=True, eq=False)
class Incomplete:
    spec: schema.Missing
    method: Method
    specs: Specs
    filled: Completed  # the sets that are known without a draw; else one, with observed values standing in
    pair: Pair  # on the first of those
    observed: Pair | None  # on the complete cases, if the models can be assembled there
    imputer: Chained | Visits | None = None

    @property
    def rows(self) -> AnalysisSet:
        return self.filled.rows

    @property
    def is_pooled(self) -> bool:
        """With nothing missing, or with one value for all, the comparison is an ordinary one."""
        return bool(self.filled.gaps) and self.method != "value"

    @property
    def shifts(self) -> list[Array]:
        """For each row, what is added to its imputed response: nothing, and then each delta."""
        if not self.spec.delta:
            return [np.zeros(len(self.rows))]
        name, level, deltas = self.spec.shifted
        chosen = (self.rows.frame[name] == self.rows.value_of(name, level)).to_numpy()
        return [delta * chosen for delta in (0.0, *deltas)]

    def pair_on(self, rows: AnalysisSet) -> Pair:
        return pair_of(*assemble_on(rows, self.specs))

    def doubting(self, terms: Sequence[Term]) -> "Incomplete":
        """With an imputation model whose variance is freer than the larger model's."""
        if not isinstance(self.imputer, Chained):
            return self
        return replace(self, imputer=_chained(self.pair, self.rows, self.specs, self.spec, terms))

    def settled(self, observed: Pair) -> "Incomplete":
        """With the covariance structure that could be fitted to what was observed, and with no other."""
        specs = {model.name: without_fallback(model.spec) for model in observed.stated}
        if specs == dict(self.specs):
            return self
        fell = [each for each in observed.findings if each.code == "fallback"]
        rows = replace(self.rows, findings=tuple(dict.fromkeys([*self.rows.findings, *fell])))
        return _prepared(self.spec, self.method, specs, replace(self.filled, rows=rows), observed)


def prepare_incomplete(
    dataset: Dataset, specs: Specs, wheres: Sequence[Node | None], spec: schema.Missing, place: str
) -> Incomplete:
    models, observed = list(specs.values()), None
    with suppress(InputError):  # what is wrong with the models themselves is raised again on the completed rows
        observed = prepare_pair(dataset, specs, wheres)
    with placed(f"{place}.missing"):
        dataset = with_implied_unit(dataset, models)
        if spec.value is not None:
            return _prepared(spec, "value", specs, _with_value(dataset, models, wheres, spec.value), observed)
        if spec.imputed:
            return _prepared(spec, "supplied", specs, _supplied(dataset, models, wheres), observed)
        if _is_by_visit(dataset, models, wheres, spec):
            rows = grid_of(dataset, models, wheres, spec.using)
            return _prepared(spec, spec.method, specs, _stood_in(rows, [_response(models, rows)], ()), observed)
        roles = roles_of(dataset, models, spec.using)
        needed = [name for model in models for name in model.columns if name in dataset.frame]
        free = {*needed, *roles.imputable} - set(roles.required)
        rows = analysis_set(dataset, models, wheres, repeat=all(m.frequency for m in models), imputed=free)
        return _prepared(spec, "chained", specs, _stood_in(rows, roles.imputable, [*needed, *spec.using]), observed)


def _prepared(
    spec: schema.Missing, method: Method, specs: Specs, filled: Completed, observed: Pair | None
) -> Incomplete:
    rows = filled.rows
    count = rows.unit_count if method == "conditional_mean" else spec.imputations or 1
    if filled.gaps and count * len(rows) > limits.IMPUTED_ROWS:
        cause = (
            f"{count:,} completed data sets of {len(rows):,} rows are past the limit of {limits.IMPUTED_ROWS:,} rows."
        )
        raise wrong(cause, "Use `method: multiple`." if method == "conditional_mean" else "Use fewer imputations.")
    found = Incomplete(spec, method, specs, filled, pair_of(*assemble_on(filled.one(0), specs)), observed)
    if not found.is_pooled or (pair := found.pair).refused:
        return found
    if obstacle := _obstacle(pair, method):
        finding = Finding(code="invalid_calibration", severity="error", message=obstacle[0], remedy=obstacle[1])
        return replace(found, pair=replace(pair, findings=(*pair.findings, finding)))
    larger = pair.reported[1]
    if method == "chained":
        found = replace(found, imputer=_chained(pair, rows, specs, spec, None))
    elif method != "supplied":
        if not larger.correlation:
            raise wrong(f"Visits are imputed from {larger.name!r}, which has no `correlation`.", "Give it one.")
        found = replace(found, imputer=Visits(larger, rows, spec, next(iter(filled.gaps))))
    _check_delta(found)
    return found


def _obstacle(pair: Pair, method: Method) -> tuple[str, str] | None:
    if pair.nesting is None:
        cause = (
            "Neither model is a special case of the other, and no test of such models can be pooled over imputations."
        )
        return cause, "Compare each model with a third that contains both."
    if pair.nesting.df is None:
        cause = "A parameter of the larger model has no meaning under the smaller, so no pooled test applies."
        return cause, "Compare the models without `missing`."
    if method == "conditional_mean" and not pair.nesting.in_mean_only:
        return "Conditional means do not show how responses vary, so they test only means.", "Use `method: multiple`."
    return None


def _check_delta(found: Incomplete) -> None:
    if not found.spec.delta:
        return
    (name, level, _), rows = found.spec.shifted, found.rows
    if rows.frame[name].isna().any():
        raise wrong(f"{name} is itself missing in some rows, so `delta` has no one group.", "Name a complete column.")
    if not (rows.frame[name] == rows.value_of(name, level)).any():
        raise wrong(f"No row has {name} {level}.", "Name a group that is in these rows in `delta`.")
    if isinstance(found.imputer, Chained):
        outcome = found.imputer.outcome
        if outcome.is_seen.all() or outcome.model.spec.family == "multinomial":
            cause = "`delta` moves imputed responses up or down, and this comparison has none that it could move."
            raise wrong(cause, "Remove `delta`.")


def _chained(
    pair: Pair, rows: AnalysisSet, specs: Specs, spec: schema.Missing, doubted: Sequence[Term] | None
) -> Chained:
    models = list(specs.values())
    outcome = Outcome(
        pair.larger, rows, roles_of(rows.dataset, models, spec.using), imputing_spec(pair.larger, spec.using, doubted)
    )
    needed = [name for model in models for name in model.columns if name in rows.frame]
    return Chained(rows, outcome, needed, is_widened=doubted is not None)


def _is_by_visit(
    dataset: Dataset, models: Sequence[schema.Model], wheres: Sequence[Node | None], spec: schema.Missing
) -> bool:
    """Unless the plan says which, incomplete covariates call for chained equations, and leave the visits alone."""
    if spec.needs_visits:
        return True
    if not visit_column(models) or any(model.random or model.weights for model in models):
        return False
    roles = roles_of(dataset, models, spec.using)
    rows = analysis_set(dataset, [], wheres, complete=[name for name in roles.required if name in dataset.frame])
    return spec.assume is not None or not rows.frame[roles.imputable].isna().any(axis=None)


def _response(models: Sequence[schema.Model], rows: AnalysisSet) -> str:
    """The column of the response that is not a covariate too, as a baseline may be."""
    node = models[-1].formula.response
    assert node is not None
    covariates = {name for model in models for name in model.covariates}
    own = [name for name in columns_in(node) if name not in covariates and name in rows.frame]
    if len(own) != 1 or not is_solvable(node, own[0], rows.frame):
        raise wrong(f"An imputed value of {node} cannot be traced to one column.", "Compute the response in `derive`.")
    return own[0]


def _stood_in(rows: AnalysisSet, names: Sequence[str], needed: Sequence[str]) -> Completed:
    gaps, values, rng = {}, {}, np.random.default_rng(0)
    if empty := [name for name in names if rows.frame[name].isna().all()]:
        cause = f"{listing(empty)} is missing in every row, so there is nothing to impute it from."
        raise wrong(cause, "Remove it, or correct the data.")
    for name in names:
        if (gap := np.isnan(known := numbers_of(rows.frame[name]))).any():
            gaps[name], values[name] = np.flatnonzero(gap), rng.choice(known[~gap], (1, gap.sum()))
    return with_followers(Completed(rows, gaps, values), needed)


def _with_value(
    dataset: Dataset, models: Sequence[schema.Model], wheres: Sequence[Node | None], value: float | str
) -> Completed:
    (name,) = columns_in(*filter(None, (model.formula.response for model in models)))
    if visit_column(models):
        rows = grid_of(dataset, models, wheres)
    else:
        rows = analysis_set(dataset, models, wheres, repeat=all(m.frequency for m in models), imputed=[name])
    column, declared = rows.frame[name], dataset.columns[name]
    if column.dtype == float or (
        declared.type == "binary" and value in (0, 1) and f"{value:g}" not in column.cat.categories
    ):
        number = float(rows.value_of(name, value) if column.dtype == float else value)
    else:
        number = float(column.cat.categories.tolist().index(rows.value_of(name, value)))
    gaps = np.flatnonzero(column.isna())
    return (
        Completed(rows, {name: gaps}, {name: np.full((1, len(gaps)), number)}) if gaps.size else Completed(rows, {}, {})
    )


def _supplied(dataset: Dataset, models: Sequence[schema.Model], wheres: Sequence[Node | None]) -> Completed:
    """A row that some imputation leaves incomplete is left out of all."""
    stack, names = dataset.stack, [name for model in models for name in model.columns if name in dataset.frame]
    if stack is None:  # as with synthetic data
        return Completed(analysis_set(dataset, models, wheres, repeat=all(m.frequency for m in models)), {}, {})
    incomplete = [name for name in stack.frame.columns if dataset.frame[name].isna().any()]
    whole = {name: numbers_of(stack.frame[name])[stack.places] for name in incomplete}
    filled = {name: np.isfinite(each.sum(axis=0)) for name, each in whole.items()}
    gaps = {
        name: np.flatnonzero(dataset.frame[name].isna().to_numpy() & filled[name]) for name in whole if name in names
    }
    first = Completed(AnalysisSet(dataset, dataset.frame), gaps, {name: whole[name][:1, gaps[name]] for name in gaps})
    rows = analysis_set(replace(dataset, frame=first.one(0).frame), models, [], repeat=False)
    kept = analysis_set(
        replace(dataset, frame=dataset.frame.loc[rows.frame.index], account=rows.account),
        models,
        wheres,
        repeat=all(model.frequency for model in models),
        imputed=gaps,
    )
    rows, places = replace(kept, findings=(*rows.findings, *kept.findings)), stack.rows.get_indexer(kept.frame.index)
    found = {name: np.flatnonzero(rows.frame[name].isna()) for name in whole}
    found = {name: gap for name, gap in found.items() if gap.size and filled[name][places[gap]].all()}
    values = {name: whole[name][:, places[gap]] for name, gap in found.items()}
    return Completed(rows, found, values) if found.keys() & set(names) else Completed(rows, {}, {})
