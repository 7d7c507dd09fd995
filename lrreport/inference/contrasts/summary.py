"""Whether a contrast is marginal or conditional.

A marginal effect compares the whole population under one value with the same population under the other. A conditional
one compares rows that are alike in the model's other variables. Odds and hazard ratios are not collapsible (Greenland,
Robins and Pearl 1999): the two differ even in a randomised trial in which the effect is the same for everyone.
"""

from typing import Literal

from lrreport.errors import listing, wrong
from lrreport.inference.contrasts.groups import sources
from lrreport.models.assembled import Assembled
from lrreport.plan import schema
from lrreport.plan.syntax import columns_in

Summary = Literal["marginal", "conditional"]


def adjusted_for(model: Assembled, spec: schema.Contrast) -> list[str]:
    """The model's variables that differ between the rows of one average."""
    fixed = {spec.variable, *spec.at, spec.by}
    derived = model.rows.dataset.spec.derive
    exposures = set(columns_in(*model.spec.formula.offsets)) if spec.per or spec.scale == "ratio" else set()
    return sorted(
        name
        for name in model.spec.covariates - fixed - set(model.spec.group_columns) - exposures
        if name not in derived or sources(model, [name]) - derived.keys() - fixed
    )


def holds_random_effects(model: Assembled, spec: schema.Contrast) -> bool:
    """Whether the contrast is at random effects of zero, and would change if it were averaged over them."""
    random, link = model.spec.random, model.spec.link_name
    cancels = (
        (link, spec.scale) == ("log", "ratio")
        and not any(part.effects.terms for part in random)
        and model.effects_in_mean_only
    )
    return bool(random) and spec.random_effects == "conditional" and link != "identity" and not cancels


def _is_row_by_row(model: Assembled, spec: schema.Contrast) -> bool:
    """Whether what is compared belongs to single rows, so that its average is not the population's."""
    if spec.scale == "link" or spec.over == "grid":
        return model.spec.link_name != "identity" or model.spec.traits.has_risk_sets
    if spec.scale == "odds_ratio":
        return spec.summary == "conditional"
    return spec.quantity == "hazard" or (spec.quantity, spec.scale) == ("median", "difference")


def conditional_on(model: Assembled, spec: schema.Contrast) -> list[str]:
    """What is held equal between the rows that a conditional contrast compares. Nothing, for a marginal one."""
    row_by_row, random = _is_row_by_row(model, spec), bool(model.spec.random)
    held = (row_by_row and random) or holds_random_effects(model, spec)
    return (adjusted_for(model, spec) if row_by_row else []) + ["the random effects"] * held


def summary_of(model: Assembled, spec: schema.Contrast) -> Summary | None:
    """None for a combination of coefficients, and where the model has nothing to average over or to condition on."""
    if spec.variable is None:
        return None
    if conditional_on(model, spec):
        return "conditional"
    return "marginal" if adjusted_for(model, spec) or model.spec.random else None


def check_summary(model: Assembled, spec: schema.Contrast) -> None:
    if spec.variable is None:
        return
    instead = "To keep it, give this contrast `summary: conditional`."
    if spec.summary == "marginal" and (held := conditional_on(model, spec)):
        if not _is_row_by_row(model, spec):
            remedy = "Write `random_effects: averaged`."
        elif spec.over == "grid":
            remedy = "Use `over: rows`."
        elif spec.quantity:
            remedy = "Compare `survival` or `restricted_mean` at a `time`, or use a model with no other covariate."
        else:
            remedy = "Use the scale difference, ratio or odds_ratio."
        cause = f"The summary is marginal, but this contrast is conditional on {listing(held)}."
        raise wrong(cause, f"{remedy} {instead}")
    if (spec.summary, spec.scale) != ("conditional", "odds_ratio"):
        return
    if spec.random_effects == "averaged" and model.spec.random:
        raise wrong("A conditional odds ratio is not averaged over the random effects.", "Remove `random_effects`.")
    if model.spec.traits.has_risk_sets:
        remedy = "Compare the `hazard`, or give this contrast `summary: marginal`."
        raise wrong("A Cox model gives no conditional odds ratio of survival.", remedy)
