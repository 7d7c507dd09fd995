"""What is averaged: each row's prediction, as a rate for some exposure, or as least-squares means take it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.family import Eta, Quantity, linear_predictor
from lrreport.errors import wrong
from lrreport.inference.contrasts.groups import is_binomial
from lrreport.models.assembled import Assembled
from lrreport.models.part import Predicted
from lrreport.plan import schema
from lrreport.plan.syntax import Call, Name

_LOGARITHMS = {"log": 1.0, "log2": np.log(2), "log10": np.log(10)}


@dataclass(frozen=True)
class _Restated(Predicted):
    per: float | None = None  # the exposure that takes the place of each row's own
    on_link: bool = False  # the linear predictors are averaged, and the quantity is that of their averages

    def average(self, other: Assembled, theta: Array, shares: Array, averaged: bool = False) -> tuple[Array, Array]:
        shifts = self._shifts(other)
        if not self.on_link:
            return other.model.average(theta, shares, partial(_shifted, self.quantity, shifts), averaged)
        each = (partial(_shifted, partial(_predictor, place), shifts) for place in range(len(shifts)))
        means, gradients = zip(*(other.model.average(theta, shares, one) for one in each), strict=True)
        values, slopes = self.quantity([mean[:, None] for mean in means])
        return values[:, 0], np.sum([slope * each for slope, each in zip(slopes, gradients, strict=False)], axis=0)

    def _shifts(self, model: Assembled) -> list[Array | float]:
        designs = [model.designs.get(name) for name in model.predictors if name not in model.spec.parameters]
        return [
            np.log(self.per) - design.stated_offset
            if self.per and design and design.coding.formula.offsets == model.spec.formula.offsets
            else 0.0
            for design in designs
        ]


def _shifted(quantity: Quantity, shifts: list[Array | float], eta: Eta) -> tuple[Array, Sequence[Array]]:
    return quantity([part + shift for part, shift in zip(eta, shifts, strict=True)])


def _predictor(place: int, eta: Eta) -> tuple[Array, list[Array]]:
    return eta[place], [np.full(eta[place].shape, float(other == place)) for other in range(place + 1)]


def exposure_of(model: Assembled) -> str | None:
    """What the log offset of a model of counts is the logarithm of."""
    offsets = model.spec.formula.offsets
    if not (offsets and model.spec.link_name == "log" and model.spec.traits.is_count):
        return None
    match offsets:
        case (Call("log", (exposure,)),):
            return str(exposure)
    return f"exp({' + '.join(map(str, offsets))})"


def quantities(model: Assembled, spec: schema.Contrast) -> list[Predicted]:
    """One for each category of the response, or else one."""
    if spec.per and not exposure_of(model):
        raise wrong("`per` is for counts with a log link and an exposure.", "Add offset(log(exposure)), or remove it.")
    found = []
    is_conditional = (spec.scale, spec.summary) == ("odds_ratio", "conditional")
    if is_conditional and has_common_odds_ratio(model) and spec.category is None:
        (higher,) = model.predicted(spec.model_copy(update={"scale": "link"}))
        every = [replace(higher, geometric=True)]
    else:
        every = model.predicted(spec)
    for predicted in every:
        if spec.scale == "odds_ratio" and not predicted.is_probability:
            raise wrong(f"An odds ratio needs a probability, not the {predicted.noun}.", "Use `ratio` or `difference`.")
        if is_conditional and not predicted.geometric:
            predicted = replace(predicted, linear=_log_odds(model, predicted), geometric=True)
        if spec.over == "grid":
            _check_grid(model, spec, predicted)
        if spec.per or spec.over == "grid":
            own = {each.name: getattr(predicted, each.name) for each in fields(Predicted)}
            predicted = _Restated(**own, per=spec.per, on_link=spec.over == "grid")
        is_rate = exposure_of(model) and (spec.per or spec.scale == "ratio")
        found.append(replace(predicted, noun="rate") if is_rate else predicted)
    return found


def noun_of(model: Assembled, spec: schema.Contrast) -> str:
    """What the `quantities` are called together."""
    first, *others = quantities(model, spec)
    if others:
        return f"chance of each category of {model.response.node}"
    is_geometric = working_scale(model, spec.scale)[0] != spec.scale
    return f"geometric mean {model.spec.formula.columns[0]}" if is_geometric else first.noun


def has_common_odds_ratio(model: Assembled) -> bool:
    """Whether this is the proportional-odds model, in which one odds ratio holds at every threshold."""
    return (model.spec.family, model.spec.link_name) == ("ordinal", "logit") and "dispersion" not in model.spec.formulas


def _check_grid(model: Assembled, spec: schema.Contrast, predicted: Predicted) -> None:
    if predicted.further:
        raise wrong("A Cox model's survival has no link scale on which to average a grid.", "Use `over: rows`.")
    if spec.random_effects == "averaged" and model.spec.random and model.spec.link_name != "identity":
        cause = "Least-squares means are averaged on the link's scale, where random effects average to zero."
        raise wrong(cause, "Remove `random_effects`, or use `over: rows`.")


def _log_odds(model: Assembled, predicted: Predicted) -> Quantity:
    """Each row's log odds, whose differences average to the log of a conditional odds ratio."""
    if is_binomial(model) and model.spec.link_name == "logit":
        return linear_predictor

    def log_odds(eta: Eta) -> tuple[Array, list[Array]]:
        chance, slopes = predicted.quantity(eta)
        return special.logit(chance), [slope / (chance * (1 - chance)) for slope in slopes]

    return log_odds


def log_base(model: Assembled) -> float | None:
    """Where the response is the logarithm of a column, the natural logarithm of its base."""
    match model.spec.formula.response:
        case Call(function, (Name(),)) if model.response.log_jacobian is not None:
            return _LOGARITHMS.get(function)
    return None


def working_scale(model: Assembled, scale: str) -> tuple[str, float]:
    """With a multiplier. A ratio for a logged response is one of geometric means: the exponential of a difference."""
    if scale != "ratio" or model.response.log_jacobian is None:
        return scale, 1.0
    if base := log_base(model):
        return "difference", base
    raise wrong(
        f"A ratio of means of {model.spec.formula.response} has no meaning.", "Use `difference`, or a log link."
    )
