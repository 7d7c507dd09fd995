"""The identities that cross the parts of two models, and so cannot be seen by comparing each part with its like.

Each entry of `IDENTITIES` gives the answers that replace those of some parts, or none. The other parts answer as
usual, so an identity holds whatever else the larger model has. `in_like_form` first rewrites a model whose family is
another's under a different name.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lrreport.arrays import Array, determines, first_rows
from lrreport.engine.families.categories import Categorical
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.model import Model
from lrreport.models.assembled import Assembled
from lrreport.models.extension import (
    NO,
    SAME,
    Extension,
    columns_of,
    frees_cells,
    own_predictors,
    translated,
    unknown,
)
from lrreport.models.kinds import revised
from lrreport.plan.syntax import Call, Node
from lrreport.results.comparison import Restriction

Answers = dict[str, Extension]

_TIED_ZEROS = Restriction(
    words="The chance of a zero follows from the distribution of the positive counts.", symbols="P(zero) = f(0)"
)
_ONLY_ZEROS = Restriction(words="One component gives only zeros, and there is one other.", symbols="μ₁ = 0")
_NEGATIVE_BINOMIALS = {"negative_binomial": 1, "negative_binomial_1": 0}  # the power of μ in the excess variance over μ


def in_like_form(model: Assembled, other: Assembled) -> Assembled:
    """`model` as it is best compared with `other`."""
    return integrated_alike(revised(model, **_as_other_family(model, other)), [other])


def integrated_alike(model: Assembled, others: Sequence[Assembled]) -> Assembled:
    """`model` with the coarsest quadrature that one of the `others` is held to, so that most of its error cancels."""
    if model.spec.quadrature or not _by_quadrature(model):
        return model
    points = [each.spec.quadrature for each in others if each.spec.quadrature and _by_quadrature(each)]
    points += [1 for each in others if getattr(each.model, "is_approximate", False)]  # Laplace's approximation
    return revised(model, quadrature=min(points)) if points else model


def _by_quadrature(model: Assembled) -> bool:
    return hasattr(model.model, "points")


def _as_other_family(model: Assembled, other: Assembled) -> dict[str, object]:
    """With nothing censored, exponential times are gamma, and log-normal ones are Gaussian in the logarithm."""
    spec, time = model.spec, model.spec.formula.response
    if model.response.censoring is not None or time is None:
        return {}
    time = time.arguments[-2] if spec.is_censored and isinstance(time, Call) else time
    response: Node = time
    match spec.family, other.spec.family:
        case "exponential", "gamma":
            keys: dict[str, object] = {"family": "gamma", "dispersion": 1.0}
        case "gamma", "weibull" if spec.dispersion == 1.0 and spec.link_name == "log" and not spec.precision:
            keys = {"family": "exponential", "dispersion": None}
        case "lognormal", "gaussian" | "student_t" if other.response.log_jacobian is not None:
            if "dispersion" in spec.formulas and spec.formulas["dispersion"].offsets:
                return {}
            known = spec.dispersion**2 if isinstance(spec.dispersion, float) else spec.dispersion
            keys, response = {"family": "gaussian", "dispersion": known}, Call("log", (time,))
        case "gaussian", "gaussian" | "student_t" if spec.is_censored and not other.spec.is_censored:
            keys = {}
        case _:
            return {}
    return keys | {"link": None, "formula": replace(spec.formula, response=response)}


def _has_effects(model: Assembled, predictor: str = "mean") -> bool:
    return model.effects is not None and predictor in model.effects.predictors


def _follows(smaller: Assembled, what: str) -> Restriction:
    spec = smaller.spec
    words = f"The {what} follow {smaller.name!r}, with its family, link and terms."
    return Restriction(words=words, symbols=f"{spec.family}, {spec.link_name}: {spec.formula}")


def _other_link(smaller: Assembled, larger: Assembled) -> Answers:
    """A link makes no difference to a model that has a free mean for each distinct row of the other."""
    if smaller.spec.link_name == larger.spec.link_name or _has_effects(smaller) or _is_categorical(larger, 3):
        return {}
    if smaller.curve or larger.curve:
        return {}
    columns = columns_of(smaller, "mean")
    if not frees_cells(larger.designs["mean"], columns, larger.designs["mean"].offset):
        return {}
    if smaller.mixture or larger.mixture:
        return {"link": unknown("the components of the mixture could stand in for the other link", smaller.designs)}
    if frees_cells(smaller.designs["mean"], columns):
        return {"link": SAME}
    return {"link": translated(smaller, larger, ["mean"], partial(_relinked, larger.model), _follows(smaller, "means"))}


def _relinked(larger: Model, smaller: Model, theta: Array) -> dict[str, Array]:
    return {"mean": larger.family.link.apply(smaller.family.link.inverse(smaller.eta(theta)[0]))}


def _is_categorical(model: Assembled, least: int = 2) -> bool:
    binary = model.spec.family == "binomial" and model.response.trials is None
    return (binary or model.spec.traits.support == "categories") and max(model.response.y.max() + 1, 2) >= least


def _categories(smaller: Assembled, larger: Assembled) -> Answers:
    """Free chances in each cell contain any model of them.

    With two categories the binomial, ordinal and multinomial families are one, but for the cloglog link, which the
    ordinal one mirrors.
    """
    if not _is_categorical(larger) or not smaller.family.discrete or smaller.curve or larger.curve:
        return {}
    same_link, binary = smaller.spec.link_name == larger.spec.link_name, not _is_categorical(larger, 3)
    if same_link and smaller.spec.family == larger.spec.family:
        return {}
    if same_link and binary and _is_categorical(smaller) and larger.spec.link_name != "cloglog":
        return {"distribution": SAME}
    columns, every = columns_of(smaller), {*smaller.predictors, *larger.predictors}
    if smaller.effects or not frees_cells(larger.designs["mean"], columns, larger.designs["mean"].offset):
        return {}
    answers = dict.fromkeys([*smaller.parts, "link"], SAME)
    if larger.spec.family == "ordinal" and not binary and any(np.ptp(column) > 1e-9 for column in columns):
        if "dispersion" not in larger.designs or _is_categorical(larger, 4):
            return {}
        return answers | {"distribution": unknown("a scale and a location can free all three chances", every)}
    if not _is_categorical(smaller) or smaller.changepoint:
        return answers | {"distribution": unknown(f"{smaller.name!r} also allows values that no row has", every)}
    if smaller.spec.family == larger.spec.family == "binomial":
        return {}
    restriction = _follows(smaller, "chances of the categories")
    return answers | {
        "distribution": translated(smaller, larger, every, partial(_from_chances, larger.model), restriction)
    }


def _from_chances(larger: Model, smaller: Model, theta: Array) -> dict[str, Array]:
    if isinstance(smaller.family, Categorical):
        chances = smaller.family.chances(smaller.eta(theta))
    else:
        chances = np.array([1 - (second := smaller.family.link.inverse(smaller.eta(theta)[0])), second])
    chances = (chances + 1e-14) / (chances + 1e-14).sum(axis=0)
    if isinstance(larger.family, Categorical):
        return dict(zip(larger.blocks, larger.family.predictors_for(chances), strict=False))
    return {"mean": larger.family.link.apply(chances[1])}


def _negative_binomials(smaller: Assembled, larger: Assembled) -> Answers:
    """The two differ by log μ in the log of the dispersion, which the larger model's formula for that may span."""
    families = {smaller.spec.family, larger.spec.family}
    if families != _NEGATIVE_BINOMIALS.keys() or smaller.mixture or larger.mixture or _has_effects(smaller):
        return {}
    mean, spread, design = smaller.predictors["mean"], smaller.predictors["dispersion"], larger.designs["dispersion"]
    power = _NEGATIVE_BINOMIALS[smaller.spec.family] - _NEGATIVE_BINOMIALS[larger.spec.family]
    offset = spread.offset
    if smaller.spec.link_name == "log" and not (smaller.changepoint or smaller.curve):
        spans, offset = design.express(mean.basis) is not None, offset + power * mean.offset
    else:
        spans = frees_cells(design, columns_of(smaller, "mean"), design.offset)
    outer = larger.predictors["dispersion"].offset
    if not spans or design.express(spread.basis) is None or design.express_offset(offset, outer) is None:
        return {}
    how = partial(_with_power, power)
    return {"distribution": translated(smaller, larger, ["dispersion"], how, _follows(smaller, "variances"))}


def _with_power(power: int, smaller: Model, theta: Array) -> dict[str, Array]:
    eta = dict(zip(smaller.blocks, smaller.family.own_eta(smaller.eta(theta)), strict=False))
    return {"dispersion": eta["dispersion"] + power * np.log(smaller.family.link.inverse(eta["mean"]))}


def _free_zeros(smaller: Assembled, larger: Assembled) -> Answers:
    """A hurdle with a free chance of a zero in each cell contains plain and zero-inflated counts."""
    kinds = (smaller.zeros and smaller.zeros.kind, larger.zeros and larger.zeros.kind)
    if kinds not in ((None, "hurdle"), ("zero_inflation", "hurdle"), ("hurdle", "zero_inflation")) or smaller.effects:
        return {}
    if not frees_cells(larger.designs["zero"], columns_of(smaller), larger.designs["zero"].offset):
        return {}
    if larger.spec.zero_inflation:
        return {"zeros": unknown("the zero part can match the hurdle, but only where zeros are in excess", ["zero"])}
    return {"zeros": translated(smaller, larger, ["zero"], _as_hurdle, _TIED_ZEROS)}


def _as_hurdle(smaller: Model, theta: Array) -> dict[str, Array]:
    log_zero = np.minimum(smaller.family.log_density(np.zeros((1, 1)), smaller.eta(theta)), -1e-15)
    return {"zero": log_zero - np.log(-np.expm1(log_zero))}


def _zeros_as_component(smaller: Assembled, larger: Assembled) -> Answers:
    """A constant share of excess zeros is a component whose mean is zero."""
    if not (larger.mixture and smaller.spec.zero_inflation) or smaller.effects:
        return {}
    if not (zero := smaller.predictors["zero"]).is_constant or zero.offset.any():
        return {}
    simple = larger.spec.components == 2 and larger.designs["mean"].rank == 1 and "dispersion 2" not in larger.designs
    answer = Extension((_ONLY_ZEROS,), boundaries=1, unidentified=not simple, settled=frozenset({"zero"}))
    return {"zeros": answer, "mixture": SAME}


def _bend_in_factor(smaller: Assembled, larger: Assembled) -> Answers:
    """A free effect for each value of x contains two lines that meet."""
    if not smaller.changepoint or smaller.spec.link_name != larger.spec.link_name:
        return {}
    design, inner = larger.designs["mean"], smaller.predictors["mean"]
    if not frees_cells(design, [smaller.changepoint.x], inner.offset) or design.express(inner.basis) is None:
        return {}
    words = f"The effects of the values of {smaller.changepoint.node} lie on two straight lines that meet."
    restriction = Restriction(words=words, symbols=str(smaller.spec.formula))
    own = larger.changepoint.against_straight() if larger.changepoint else SAME
    return {"changepoint": translated(smaller, larger, ["mean"], own_predictors, restriction) + own}


def _effects_as_correlation(smaller: Assembled, larger: Assembled) -> Answers:
    """An exchangeable correlation holds a unit's random intercept, and an unstructured one its slopes in the visit."""
    if not (smaller.effects and (form := larger.correlation)) or form.form == "ar1":
        return {}
    from lrreport.models.dependence.random_structure import find_inclusion

    count, visits = (len(form.times), form.visits) if form.form == "unstructured" else (1, np.zeros_like(form.visits))
    spread = smaller.predictors["dispersion"]
    variances = np.vstack([spread.basis, np.broadcast_to(spread.offset, len(visits))])
    if not np.allclose(variances, variances[:, first_rows(visits)][:, visits]):
        return {}
    by_visit = Factor("", larger.rows.units, np.eye(count)[:, visits], (count,), ("mean",) * count)
    factors = smaller.effects.factors(smaller)
    if len(rest := [factor for factor in factors if find_inclusion([factor], [by_visit]) is None]) == len(factors):
        return {}
    others = larger.effects.contains_factors(rest, smaller, larger) if larger.effects else NO if rest else SAME
    words = f"The covariance within a unit has the form that the random effects of {smaller.name!r} give it."
    held = Extension(
        (Restriction(words=words, symbols="V = ZΣZᵀ + σ²R"),), verdict=form.contains(smaller, larger).verdict
    )
    return {"effects": others, "correlation": held}


def _correlation_as_effects(smaller: Assembled, larger: Assembled) -> Answers:
    """A unit's random intercept gives an exchangeable correlation, but never a negative one."""
    if not (smaller.correlation and larger.effects) or smaller.correlation.form != "exchangeable":
        return {}
    units = larger.rows.units
    alike = (determines(each.groups, units) and determines(units, each.groups) for each in larger.effects.groupings)
    if not any(alike) or (larger.correlation and larger.correlation.contains(smaller, larger).verdict == "yes"):
        return {}
    return {"correlation": unknown("a random intercept gives an exchangeable correlation, but only a positive one")}


def _curves(smaller: Assembled, larger: Assembled) -> Answers:
    forms = [(model.spec.formula.curve, model.spec.link_name) for model in (smaller, larger)]
    if not (smaller.curve or larger.curve) or forms[0] == forms[1]:
        return {}
    from lrreport.inference.nesting.curves import across_forms

    return across_forms(smaller, larger)


IDENTITIES: tuple[Callable[[Assembled, Assembled], Answers], ...] = (
    _other_link,
    _negative_binomials,
    _free_zeros,
    _zeros_as_component,
    _bend_in_factor,
    _effects_as_correlation,
    _correlation_as_effects,
    _categories,
    _curves,
)
