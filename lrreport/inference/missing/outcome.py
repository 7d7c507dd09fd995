"""The larger model as the imputation's model of the outcome, so that the two are compatible."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.random import Grouping, build_groupings
from lrreport.engine.survival.risk_sets import OWN, RiskSets
from lrreport.engine.varying import Varying, with_rows
from lrreport.errors import listing, wrong
from lrreport.inference.missing.clusters import ClusterEffects
from lrreport.inference.missing.completed import Repeater, followers_of, numbers_of
from lrreport.inference.missing.moving import Frames, Moving, Values, log_jacobian
from lrreport.inference.missing.posterior import Posterior
from lrreport.inference.missing.roles import Roles, solved
from lrreport.models.assembled import Assembled
from lrreport.models.families.categories import Categories
from lrreport.models.families.cox import Cox
from lrreport.models.kinds import assemble
from lrreport.plan import schema
from lrreport.plan.formula import Formula, RandomTerm, Term
from lrreport.plan.syntax import Call, Name, Node, columns_in

_EVENT = " event"  # no column's name starts with a space
_CANDIDATE_CELLS = 50_000  # values that are tried at once
_EXACT_FIT = 1e-8  # of the response's standard deviation
_WITH_DISPERSION = {"poisson": "negative_binomial", "binomial": "beta_binomial"}


def imputing_spec(larger: Assembled, using: Sequence[str], doubted: Sequence[Term] | None = None) -> schema.Model:
    """The larger model's fixed part with the auxiliary columns, as a distribution from which values can be drawn.

    Where the variance of some terms is `doubted`, counts get a dispersion, and measurements one that follows them.
    """
    spec, traits = larger.spec, larger.spec.traits
    if kind := _undrawable(larger):
        raise wrong(
            f"Chained equations cannot draw from {kind}.", "Impute elsewhere, and give the stack with `imputed`."
        )
    added: list[Node] = [Name(name) for name in using if name not in spec.formula.covariates]
    added += [Call("log", (Name(spec.sampling_weights),))] if spec.sampling_weights else []
    formula = replace(spec.formula, random=()).plus(Formula(None, tuple((node,) for node in added)))
    changes: dict[str, Any] = {"sampling_weights": None, "correlation": None, "quadrature": None, "estimation": "ml"}
    changes |= {"formula": formula, "restrict": () if added else spec.restrict}
    for key in ("dispersion", "zero_inflation", "hurdle"):
        changes |= {key: replace(part, random=())} if isinstance(part := getattr(spec, key), Formula) else {}
    if isinstance(larger.distribution, Cox):
        terms = Formula(Name(_EVENT), formula.terms, offsets=formula.offsets)
        return spec.model_copy(update=changes | {"family": "poisson", "link": None, "formula": terms, "restrict": ()})
    family = spec.family.removeprefix("quasi")
    if (doubted is not None or traits.is_quasi) and (family != "binomial" or larger.response.trials is not None):
        family = _WITH_DISPERSION.get(family, family)
    if traits.support == "proportion" and (larger.response.y % 1).any():
        family = "binomial" if larger.response.trials is not None else "gaussian"
    elif traits.support == "non_negative" and (larger.response.y % 1).any():
        family = "gaussian"
    changes["family"] = "quasibinomial" if family == "binomial" and traits.is_quasi else family
    if family == "gaussian" and spec.family != "gaussian":  # only its mean was ever stated
        changes |= {"link": None, "precision": None}
        doubted = spec.formula.terms
    elif traits.is_count:
        changes |= {"link": None, "precision": None}
    elif traits.support != "real" and not (larger.family.link.unit_free and spec.link_name != "log"):
        changes["link"] = None  # a draw could take the mean out of range
    if spec.dispersion is None and larger.correlation:
        changes["dispersion"] = larger.correlation.variances(Formula(None, ()))
    elif spec.dispersion is None and doubted and family in ("gaussian", "gamma", "inverse_gaussian"):
        changes["dispersion"] = Formula(None, tuple(dict.fromkeys((node,) for term in doubted for node in term)))
    return spec.model_copy(update=changes)


def _undrawable(model: Assembled) -> str | None:
    spec = model.spec
    kinds = {
        "a nonlinear mean": model.curve,
        "an effect that changes with time": spec.formula.varying,
        "a model of competing events": spec.competing,
        "a conditional likelihood": spec.is_matched,
    }
    return next((kind for kind, holds in kinds.items() if holds), None)


def groupings_of(larger: Assembled) -> list[Grouping]:
    """The model's random effects; where it has none and units repeat, an intercept for each unit."""
    rows = larger.rows
    if larger.effects:
        return larger.effects.groupings
    if rows.unit and rows.units_repeat and not larger.accounts_for_units:
        return build_groupings([RandomTerm(Formula(None, ()), (Name(rows.unit),))], rows.frame, "mean")
    return []


@dataclass(frozen=True, eq=False)
class OutcomeState:
    posterior: Posterior
    log_exposure: Array | None = None  # of a Cox model: each row's log cumulative baseline hazard

    def take(self, chains: Array) -> "OutcomeState":
        exposure = None if self.log_exposure is None else self.log_exposure[chains]
        return OutcomeState(self.posterior.take(chains), exposure)


class Outcome:
    """It is estimated from the rows whose response is seen. The other responses are drawn last.

    A Cox model is the Poisson model of its events given the baseline hazard, whose steps are drawn in turn.
    """

    def __init__(self, larger: Assembled, rows: AnalysisSet, roles: Roles, spec: schema.Model) -> None:
        """`larger` is assembled on `rows` with any values in their gaps."""
        self.roles, self.groupings, self.slots = roles, groupings_of(larger), None
        self.strata = larger.spec.formula.strata
        frame, filled = rows.frame, larger.rows.frame
        self.is_seen = frame[roles.response].notna().to_numpy() if roles.response else np.ones(len(rows), dtype=bool)
        self.seen = np.flatnonzero(self.is_seen)
        if isinstance(larger.distribution, Cox):
            self.slots = larger.response.y[None]
            frame, filled = (each.assign(**{_EVENT: 1.0 * (self.slots[0, :, OWN] > 0)}) for each in (frame, filled))
        if roles.response:
            frame = frame.assign(**{roles.response: filled[roles.response]})
        self.rows, self.filled = replace(rows, frame=frame), replace(rows, frame=filled)
        self.model = assemble(larger.name, spec, self.filled.take(self.seen))
        self.incomplete = [name for name in roles.covariates if frame[name].isna().any()]
        slopes = [name for each in self.groupings for term in each.terms for name in term.effects.covariates]
        needed = [name for name in (*spec.columns, *slopes) if name in frame]
        self.followers = followers_of(rows, needed, roles.imputable)
        behind = columns_in(*(rows.dataset.spec.derive[name] for name in self.followers))
        self.names = [name for name in (*needed, *behind) if name in frame]
        self._check()

    def _check(self) -> None:
        model, response = self.model, self.model.spec.formula.response
        design, unseen = model.designs["mean"], self.filled.frame[~self.is_seen]
        if lost := design.coding.unseen(unseen) or not design.estimable(design.coding.matrix(unseen)).all():
            where = f"some level of {listing(lost)}" if isinstance(lost, dict) else "some combination of the terms"
            raise wrong(f"No {response} is observed at {where}, so none can be imputed there.", "Leave those rows out.")
        if len(self.seen) < model.parameters + 2:
            cause = f"The imputation model of {response} has {model.parameters} parameters and {len(self.seen)} rows."
            raise wrong(cause, "Use fewer terms, or fewer columns in `using`.")
        complete = self.rows.frame[self.incomplete].notna().all(axis=1).to_numpy()[self.seen]
        if model.is_linear and not model.spec.is_censored and complete.sum() > design.rank:
            basis, y = design.basis[:, complete].T, (model.response.y - design.offset)[complete]
            if (y - basis @ np.linalg.lstsq(basis, y)[0]).std() <= _EXACT_FIT * y.std():
                cause = f"{response} follows exactly from the other columns, so nothing can be drawn for it."
                raise wrong(cause, "Remove from `using` the columns that it is computed from.")

    @cached_property
    def _places(self) -> list[tuple[int, Grouping]]:
        """Where one formula gives several predictors, each has effects of its own."""
        names, means = list(self.model.predictors), self.model.distribution.means
        return [
            (names.index(name), each)
            for each in self.groupings
            for name in (means if each.predictor == "mean" else [each.predictor])
        ]

    @cached_property
    def _base(self) -> Varying:
        return Varying.of(self.model.model, self.model.response.y)

    def moving(self, rows: Array) -> Moving:
        repeater = Repeater(self.rows.take(rows), self.names, self.followers)
        slopes = (g.designs for _, g in self._places)
        return Moving(self.model, self.filled.take(rows), repeater, [*self.incomplete, *self.followers], list(slopes))

    def start(self, chains: int, rng: np.random.Generator) -> OutcomeState:
        unit = None if self.model.family.link.unit_free else self._spread
        effects = [
            ClusterEffects.of(place, each.groups, self.seen, len(each.basis), None if place else unit)
            for place, each in self._places
        ]
        return OutcomeState(Posterior.start(self._base, chains, [each.started(chains, rng) for each in effects]))

    @property
    def _spread(self) -> float:
        y = self.model.response.y
        return float(y[np.isfinite(y)].std())

    @cached_property
    def _changing(self) -> tuple[Array, Moving | None]:
        """The places, among the seen rows, of those with a gap."""
        places = np.flatnonzero(self.rows.frame[self.incomplete].isna().any(axis=1).to_numpy()[self.seen])
        return places, self.moving(self.seen[places]) if places.size else None

    def drawn(self, state: OutcomeState, values: Values, rng: np.random.Generator) -> OutcomeState:
        """The parameters, given `values`, which are (chains, rows) for each incomplete column."""
        model, slopes = self._base, [each.basis[None, :, self.seen] for _, each in self._places]
        (places, moving), chains = self._changing, len(state.posterior.theta)
        if moving:
            own, shape = {name: each[:, self.seen[places]] for name, each in values.items()}, (chains, len(places))
            model = model.replaced(places, moving.varying(own, frames := moving.frames(own, shape), shape))
            for k, lines in enumerate(moving.slopes(own, frames, shape)):
                if any(line.ndim > 1 for line in lines):
                    slopes[k] = with_rows(slopes[k], places, np.stack(np.broadcast_arrays(*lines), axis=1), 2)
        if self.slots is None:
            return OutcomeState(state.posterior.drawn(model, slopes, rng))
        risk = np.exp(state.posterior.given_effects(model, slopes, self.seen).eta(state.posterior.theta)[0])
        sets = RiskSets(self.slots, None, chains, efron=False)
        steps = sets.weight * rng.standard_exponential(sets.shape) / np.maximum(sets.sums(risk), 1e-300)
        exposure = np.log(np.maximum(sets.accrued(steps), 1e-30))
        return OutcomeState(state.posterior.drawn(model.shifted({0: exposure}), slopes, rng), exposure)

    def _eta(
        self, state: OutcomeState, rows: Array, at: Moving, values: Values, frames: Frames, shape: tuple[int, ...]
    ) -> list[Array]:
        """The predictors with all the leading axes in one."""
        eta = at.eta(state.posterior.theta, values, frames, shape)
        for effects, lines in zip(state.posterior.effects, at.slopes(values, frames, shape), strict=True):
            own = effects.values[:, effects.groups[rows]]
            eta[effects.place] = sum((own[..., k] * line for k, line in enumerate(lines)), eta[effects.place])
        if state.log_exposure is not None:
            eta[0] = eta[0] + state.log_exposure[:, rows]
        widths = [shape[-1], *(each.shape[-1] for each in eta[1:])]
        return [np.broadcast_to(each, (*shape[:-1], k)).reshape(-1, k) for each, k in zip(eta, widths, strict=True)]

    def log_density(
        self, state: OutcomeState, values: Values, name: str, tries: Array, rows: Array, at: Moving
    ) -> Array:
        """Of the response in some seen `rows`, at each value of the column `name` in `tries`: (tries, chains, rows)."""
        found, others = np.empty(tries.shape), {other: each[:, rows] for other, each in values.items() if other != name}
        for piece in pieces(len(tries), tries[0].size, _CANDIDATE_CELLS):
            own, shape = others | {name: tries[piece]}, tries[piece].shape
            eta = self._eta(state, rows, at, own, frames := at.frames(own, shape), shape)
            if self.roles.equation and self.roles.response and name in columns_in(self.roles.equation):
                found[piece] = at.base.family.log_density(at.y(frames), eta).reshape(shape)
                found[piece] += log_jacobian(self.roles.equation, self.roles.response, frames().frame).reshape(shape)
            else:
                found[piece] = at.base.family.terms(at.y(frames), eta).value.reshape(shape)
        return np.fmax(found, -1e300, out=found)

    def responses(
        self, state: OutcomeState, values: Values, shifts: Sequence[Array], rng: np.random.Generator
    ) -> list[Array]:
        """The missing responses, with each of `shifts` added to the linear predictor. They share random numbers."""
        assert self.roles.equation and self.roles.response
        rows, chains, found = np.flatnonzero(~self.is_seen), len(state.posterior.theta), []
        at, own, shape = self.moving(rows), {name: each[:, rows] for name, each in values.items()}, (chains, len(rows))
        eta, seed = self._eta(state, rows, at, own, made := at.frames(own, shape), shape), rng.integers(2**63)
        frames = made()
        for shift in shifts:
            moved = [eta[0] + shift[rows], *eta[1:]]
            y = at.base.family.simulate(moved, np.random.default_rng(seed), shape).ravel().astype(float)
            if isinstance(self.model.distribution, Categories):
                y = self.model.distribution.values_of(y)
            elif self.model.spec.traits.has_trials and self.model.spec.precision:
                y = y / numbers_of(frames.frame[self.model.spec.precision])
            found.append(solved(self.roles.equation, self.roles.response, y, frames.frame).reshape(chains, -1))
        return found
