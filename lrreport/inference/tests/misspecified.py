"""What is said where the tested effect does not vary as the model has it: by how much, and which model would fit."""

from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair
from lrreport.inference.tests.conditions import could_have_random_slope
from lrreport.inference.tests.spread import ABOVE_WITH_FEW, CLEAR, Spread
from lrreport.plan.syntax import columns_in
from lrreport.results.base import Finding

_WIDER = {
    "poisson": "`family: negative_binomial`",
    "quasipoisson": "`family: negative_binomial`",
    "binomial": "`family: beta_binomial`",
    "quasibinomial": "`family: beta_binomial`",
    "exponential": "`family: weibull`",
}
_HEAVIER = {
    "negative_binomial": "a Poisson model with a random intercept for each row",
    "negative_binomial_1": "`family: negative_binomial`",
    "gamma": "a Gaussian model of the logarithm",
    "weibull": "`family: lognormal`",
}
_NARROWER = {"poisson": "`family: quasipoisson`", "binomial": "`family: quasibinomial`"}
_UNEVEN = 1.1  # from which the directions' differences are worth a mention


def left_the_model(pair: Pair, spread: Spread) -> Finding:
    doubt = " That may be chance, but a real difference would distort the model's own test." * (spread.p > CLEAR)
    remedy = f"The headline test allows for this. To model it, try {_better_model(pair, spread)}."
    return Finding(code="misspecified", severity="note", message=_how_far(pair, spread) + doubt, remedy=remedy)


def contradicted(pair: Pair, spread: Spread, *, planned: bool) -> Finding:
    """For a headline that rests on the model's variance all the same."""
    effect = "overstates" if spread.is_excess else "understates"
    message = f"{_how_far(pair, spread)} The headline test rests on the model's figure, and so {effect} the evidence."
    way_out = "Read the robust test beside it, which calibration: auto would choose, or try" if planned else "Try"
    remedy = f"{way_out} {_better_model(pair, spread)}."
    return Finding(code="misspecified", severity="warning", message=message, remedy=remedy)


def scaled_by_dispersion(pair: Pair, larger: Fitted) -> Finding:
    message = f"The variance of the tested effect is {larger.pearson_ratio:.2f} times what {larger.name!r} says."
    remedy = f"The headline test allows for this. To model it, try {_WIDER[pair.larger.spec.family]}."
    return Finding(code="misspecified", severity="note", message=message, remedy=remedy)


def slope_varies(pair: Pair, spread: Spread) -> list[Finding]:
    if not (spread.is_excess and spread.p < ABOVE_WITH_FEW and spread.way is None and could_have_random_slope(pair)):
        return []
    unit = pair.larger.rows.unit
    return [
        Finding(
            code="slope_varies",
            severity="warning",
            message=f"The tested effect differs between units ({unit}) by more than the models allow.",
            remedy=f"Use the robust test, as calibration: auto does, or give the effect a random slope by {unit}.",
        )
    ]


def _how_far(pair: Pair, spread: Spread) -> str:
    found, name = spread.measure, pair.larger.name
    ratio = (1 + found.share * (found.ratio - 1)) * spread.dispersion
    basis = "the rows" if (unit := _unit(pair, spread)) is None else f"the units ({unit})"
    uneven = " on average, and far more in some of its parts than in others" if found.unevenness > _UNEVEN else ""
    variance = f"the variance of the tested effect is {ratio:.2f} times what {name!r} says"
    return f"Judged by the spread of {basis}, {variance}{uneven}."


def _unit(pair: Pair, spread: Spread) -> str | None:
    if spread.way is None:
        return (pair.larger.rows.unit or "groups") if pair.block_count < pair.larger.rows.count else None
    groupings = pair.larger.effects.groupings if pair.larger.effects else ()
    return next((each.name for each in groupings if each.written == spread.way), None)


def _better_model(pair: Pair, spread: Spread) -> str:
    larger, spec, unit = pair.larger, pair.larger.spec, _unit(pair, spread)
    tested = " + ".join(columns_in(*(node for each in pair.equations for node in each.column.term)))
    formula = f"`dispersion: ~ {tested}`" if tested else "a `dispersion` formula"
    if spec.correlation:
        return "an unstructured `correlation`, or one for each group with `by`"
    if unit and spread.is_excess and (spread.way or could_have_random_slope(pair)):
        return f"a random slope for {tested or 'the tested effect'} by {unit}"
    if not (pair.nesting and pair.nesting.in_mean_only):
        return "a family with other tails, such as `student_t`" if larger.is_linear else "a family with other tails"
    if spec.family == "poisson" and larger.response.y.max() <= 1:
        return "`family: binomial` with `link: log`"
    if unit and spec.family not in ("gaussian", "poisson"):
        return f"a model in which the variance between units ({unit}) differs by group"
    if named := (_WIDER if spread.is_excess else _NARROWER).get(spec.family) or _WIDER.get(spec.family):
        return named
    return f"{formula}, or {_HEAVIER[spec.family]}" if spread.is_excess and spec.family in _HEAVIER else formula
