"""What a contrast is, in words."""

from lrreport.errors import listing
from lrreport.inference.contrasts.curves import baseline_words
from lrreport.inference.contrasts.groups import interacts, sources, trials_of
from lrreport.inference.contrasts.quantities import exposure_of, has_common_odds_ratio
from lrreport.inference.contrasts.summary import conditional_on, holds_random_effects, summary_of
from lrreport.inference.contrasts.targets import Targets, settings_of
from lrreport.inference.tests.stratified import strata_of
from lrreport.models.assembled import Assembled
from lrreport.plan import schema

_LINK_SCALES = {"logit": "log odds", "log": "log mean", "identity": "mean"}


def measure(spec: schema.Contrast, model: Assembled, targets: Targets) -> str:
    """An odds or hazard ratio says whether it is marginal or conditional, wherever the two differ. So does another
    ratio that averaging over the random effects would change, since the means beside it are so averaged."""
    noun, link = targets.noun, model.spec.link_name
    what = {
        "difference": f"{noun.capitalize()} difference" if noun in ("risk", "rate") else f"Difference in {noun}",
        "ratio": f"{noun.capitalize()} ratio" if noun in ("risk", "rate", "hazard", "time") else f"Ratio of {noun}",
        "odds_ratio": "Odds ratio" if noun == "risk" else f"Odds ratio of {noun}",
        "link": f"Difference in {(model.is_plain and _LINK_SCALES.get(link)) or 'the linear predictor'}",
    }[spec.scale]
    if spec.scale == "ratio" and model.spec.traits.has_risk_sets and "hazard" in noun:
        what = noun.replace("hazard", "hazard ratio").capitalize()
    what = f"Log odds ratio of {noun}" if spec.scale == "link" and has_common_odds_ratio(model) else what
    is_held = spec.scale == "ratio" and holds_random_effects(model, spec)
    if (is_held or spec.scale == "odds_ratio" or spec.quantity == "hazard") and (summary := summary_of(model, spec)):
        what = f"{summary.capitalize()} {what[0].lower()}{what[1:]}"
    what += f" per {spec.per:,.10g} {exposure_of(model)}" if spec.per and spec.scale == "difference" else ""
    return what + " under proportional hazards" * bool(spec.assume)


def description(spec: schema.Contrast, model: Assembled, targets: Targets) -> str:
    is_ratio = "ratio" in spec.scale
    if spec.variable is None:
        return f"exp({spec.linear})" if is_ratio else str(spec.linear or spec.expression)
    variable, values, _ = settings_of(spec, model.rows.frame)
    what, (first, *others) = measure(spec, model, targets), [model.rows.written(variable, v) for v in values] or [""]
    against = "over" if is_ratio else "minus"
    return {
        "compare": f"{what}, {variable} {first} {against} {''.join(others)}",
        "pairs": f"{what}, all pairs of {variable}",
        "against_first": f"{what}, each {variable} {against} {first}",
        "slope": f"{what}, for a rise of {spec.step or 1:,.10g} in {variable}",
    }[spec.kind]


def averaging(spec: schema.Contrast, model: Assembled, *, of_effect: bool = True) -> str:
    if of_effect and spec.interval and spec.variable:
        strata = strata_of(model, spec.variable)[0]
        within = f", within the strata of {listing(strata)} and with Mantel–Haenszel weights" if strata else ""
        return f"The observed risks are compared{within}."
    rows = f"the analysis rows of each level of {spec.by}" if spec.by else "the analysis rows"
    weights = ["their trials"] * bool((trials_of(model) != 1).any())
    weights += ["the sampling weights"] * bool(model.spec.sampling_weights)
    rows += f", weighted by {listing(weights)}" if weights else ""
    if spec.over == "grid":
        rows = "a grid in which the levels of other factors count equally and numbers are at their means"
        rows += ", on the link's scale" * (model.spec.link_name != "identity")
    if model.spec.random:
        averaged = spec.random_effects == "averaged" and spec.over == "rows"
        rows += ", and over the random effects" if averaged else ", with random effects of zero"
    if of_effect and (held := conditional_on(model, spec)):
        return f"The effect is conditional on {listing(held)}, and is averaged over {rows}."
    marginal = of_effect and summary_of(model, spec) is not None
    said = [
        f"{'The effect is marginal: predictions' if marginal else 'Predictions'} are averaged over {rows}.",
        "On this scale it is also an average of conditional effects." * (marginal and spec.summary == "conditional"),
        baseline_words(model, spec),
    ]
    return " ".join(filter(None, said))


def caveat(spec: schema.Contrast, model: Assembled) -> str | None:
    """That the levels of `by` share one effect, where they would be taken for a subgroup analysis."""
    variable = spec.variable
    if not spec.by or variable not in sources(model, model.spec.covariates) or interacts(model, variable, spec.by):
        return None
    return (
        f"The model has no {variable}:{spec.by} interaction, so each row applies the overall effect to a level of "
        f"{spec.by}, and is not that subgroup's own effect."
    )
