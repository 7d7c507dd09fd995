"""The model that data are simulated from, at the parameters that the plan states."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet
from lrreport.design.coding import Coding, Evaluator
from lrreport.engine.families.survival import Censored
from lrreport.errors import Problems, listing, suggestion, wrong
from lrreport.models.assembled import Assembled
from lrreport.models.kinds import assemble
from lrreport.plan import schema
from lrreport.plan.formula import Formula, term_name
from lrreport.plan.syntax import Call

_PLACE = "simulate.truth"
_LARGEST_COUNT = 1e9


class Effect(NamedTuple):
    predictor: str
    groups: Array  # each row's
    loading: Array


@dataclass(frozen=True, eq=False)
class Truth:
    """`model` has no random effects of its own: independent normal ones, with `variances`, are added to it."""

    model: Assembled
    theta: Array
    variances: Mapping[str, float]
    effects: Mapping[str, Effect]  # by the same names

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """(count, rows) responses as the family has them. Times to event are uncensored."""
        family, shape = self.model.family, (count, len(self.model.rows))
        eta = self.model.model.eta(self.theta[None])
        for name, variance in self.variances.items():
            part, groups, loading = self.effects[name]
            entered = self.model.distribution.means if part == "mean" else {part}
            for place in (place for place, each in enumerate(self.model.predictors) if each in entered):
                drawn = rng.standard_normal((count, groups.max() + 1))[:, groups]
                eta[place] = eta[place] + np.sqrt(variance) * loading * drawn
        eta = self.model.model.family.own_eta(eta)
        try:
            with np.errstate(all="ignore"):
                if isinstance(family, Censored):
                    values = eta[0] + family.sigma(eta) * family.inverse_hazard(rng.standard_exponential(shape))
                    values = values if self.model.spec.family == "gaussian" else np.exp(values)
                else:
                    values = family.simulate(eta, rng, shape)
        except ValueError:  # NumPy's word for a mean that is out of range
            values = np.array(np.nan)
        if not np.isfinite(values).all() or (family.discrete and values.max() > _LARGEST_COUNT):
            cause = "These coefficients give means that the family cannot have."
            raise wrong(cause, "State them on the scale of the link.", f"{_PLACE}.coefficients")
        return values

    def nearest(self, spec: schema.Model, without: set[str]) -> "Truth | None":
        """The truth under another model: each predictor as near as least squares can bring it."""
        model = assemble(self.model.name, fixed_part(spec), self.model.rows)
        names = [predictor.name for predictor in self.model.model.predictors]
        eta = dict(zip(names, self.model.model.eta(self.theta[None]), strict=True))
        if model.spec.formula.curve != self.model.spec.formula.curve:
            if model.curve:
                return None
            eta["mean"] = self.model.model.family.own_eta(list(eta.values()))[0]
        fitted = [predictor for predictor in model.model.predictors if predictor.size]
        if any(each.name not in eta for each in fitted) or sum(each.size for each in fitted) != model.model.size:
            return None
        theta = np.concatenate([np.zeros(0), *(each.nearest(eta[each.name])[0] for each in fitted)])
        return Truth(model, theta, {k: v for k, v in self.variances.items() if k not in without}, self.effects)


def fixed_part(spec: schema.Model) -> schema.Model:
    """A Cox model is simulated with a constant baseline hazard, which makes it an exponential one."""
    keys: dict[str, object] = dict.fromkeys(["correlation", "quadrature", "frequency", "sampling_weights"])
    keys["estimation"] = "ml"
    for key in ("dispersion", "zero_inflation", "hurdle"):
        if isinstance(part := getattr(spec, key), Formula):
            keys[key] = replace(part, random=())
    keys["parameters"] = {name: replace(each, random=()) for name, each in spec.parameters.items()}
    formula = replace(spec.formula, random=(), strata=())
    if spec.traits.has_risk_sets:
        return spec.model_copy(update=keys | {"family": "exponential", "formula": replace(formula, intercept=True)})
    return spec.model_copy(update=keys | {"formula": formula})


def check_simulable(spec: schema.Model) -> None:
    response = spec.formula.response
    form = (response.function, len(response.arguments)) if isinstance(response, Call) else None
    objections = {
        "A quasi-likelihood": spec.family.startswith("quasi"),
        "A mixture": spec.components > 1,
        "A change point": spec.formula.changepoints,
        "Interval censoring": form == ("Interval", 2),
        "Delayed entry": form == ("Surv", 3),
        "A Cox model with an offset or restrictions": spec.traits.has_risk_sets
        and (spec.restrict or spec.formula.offsets),
        "An effect that changes with time": spec.formula.varying,
    }
    if found := [what for what, present in objections.items() if present]:
        remedy = "Add another model of the same response to `models`, and name it here. No analysis need use it."
        raise wrong(f"{found[0]} cannot be the truth of a simulation.", remedy, f"{_PLACE}.model")


def stated_truth(spec: schema.Model, stated: schema.Truth, rows: AnalysisSet) -> Truth:
    """A coefficient that is not stated is zero, and a dispersion one."""
    model = assemble(stated.model, fixed_part(spec), rows)
    named, problems = model.coefficients, Problems()
    for name in (name for name in stated.coefficients if name not in named.names):
        problems.add(
            f"{_PLACE}.coefficients.{name}", f"{stated.model!r} has no such coefficient.", suggestion(name, named.names)
        )
    thresholds = [stated.coefficients.get(name, np.nan) for name in named.names if name.startswith("threshold:")]
    if not np.isfinite(thresholds).all() or (np.diff(thresholds) <= 0).any():
        wanted = listing(name for name in named.names if name.startswith("threshold:"))
        problems.add(f"{_PLACE}.coefficients", "An ordinal model needs rising thresholds.", f"State {wanted}.")
    effects = _random_effects(spec, rows)
    for name in (name for name in stated.variances if name not in effects):
        problems.add(f"{_PLACE}.variances.{name}", "There is no such random effect.", suggestion(name, effects))
    if lacking := [name for name in random_names(spec, rows) if name not in stated.variances]:
        problems.add(
            f"{_PLACE}.variances", f"No variance is stated for {listing(lacking)}.", "State each, if only as 0."
        )
    if stated.dispersion is not None and not has_dispersion(model):
        problems.add(f"{_PLACE}.dispersion", f"{stated.model!r} has no free, constant dispersion.", "Remove it.")
    if spec.traits.shape and stated.df is None:
        problems.add(f"{_PLACE}.df", f"{stated.model!r} needs its degrees of freedom.", "State them, as in `df: 4`.")
    if stated.df is not None and not spec.traits.shape:
        problems.add(f"{_PLACE}.df", f"{stated.model!r} has no degrees of freedom.", "Remove `df`.")
    if stated.competing and spec.family != "fine_gray":
        problems.add(f"{_PLACE}.competing", f"{stated.model!r} is not a fine_gray model.", "Remove `competing`.")
    problems.raise_any()

    values = np.array([stated.coefficients.get(name, 0.0) for name in named.names]) * (
        -1 if spec.traits.has_risk_sets else 1
    )
    theta = np.linalg.lstsq(named.matrix, values - named.shift)[0]
    reached = named.matrix @ theta + named.shift
    if missed := [
        name
        for name, a, b in zip(named.names, values, reached, strict=True)
        if name in stated.coefficients and not np.isclose(a, b, atol=1e-7)
    ]:
        raise wrong(
            f"In {len(rows):,} simulated rows, {listing(missed)} cannot take the stated value.",
            "Check the model's restrictions, and that `units` is enough for every cell of the design.",
            f"{_PLACE}.coefficients",
        )
    if has_dispersion(model):
        theta[model.model.blocks["dispersion"]] = np.log(stated.dispersion or 1.0)
    if stated.df is not None:
        theta[model.model.blocks["shape"]] = -np.log(stated.df)
    return Truth(model, theta, stated.variances, effects)


def has_dispersion(model: Assembled) -> bool:
    return (
        "dispersion" not in model.spec.formulas
        and "dispersion" in model.predictors
        and model.predictors["dispersion"].size > 0
    )


def random_names(spec: schema.Model, rows: AnalysisSet) -> list[str]:
    """The variances that a model has. Correlated residuals are simulated by an effect of the unit."""
    return list(_own_effects(spec, rows)) + ([rows.unit] if spec.correlation and rows.unit else [])


def _random_effects(spec: schema.Model, rows: AnalysisSet) -> dict[str, Effect]:
    """The model's own, and an intercept for the unit, which any truth may have."""
    return ({rows.unit: Effect("mean", rows.units, np.ones(1))} if rows.unit else {}) | _own_effects(spec, rows)


def _own_effects(spec: schema.Model, rows: AnalysisSet) -> dict[str, Effect]:
    """An intercept is named by its group, and a slope as `group:variable`. Outside the mean the part comes first."""
    found = {}
    for predictor, formula in spec.formulas.items():
        for term in formula.random:
            labels = [Evaluator().series(node, rows.frame) for node in term.group]
            groups = labels[0].groupby(labels, observed=True).ngroup().to_numpy()
            name = ("" if predictor == "mean" else f"{predictor}:") + term_name(term.group)
            coding = Coding(term.effects, rows.frame)
            for column, loading in zip(coding.columns, coding.matrix(rows.frame), strict=True):
                found[name + (f":{column}" if column.term else "")] = Effect(predictor, groups, loading)
    return found
