"""The plan's models as calls of R's own functions."""

from pydantic import BaseModel

from lrreport.crosscheck.r_syntax import Syntax, string
from lrreport.design.bases import LEARNERS
from lrreport.plan import schema
from lrreport.plan.syntax import has_call, reads_time
from lrreport.results.fit import Fit

_MMRM_STRUCTURES = {"unstructured": "us", "toeplitz": "toep", "ar1": "ar1", "exchangeable": "cs"}
_MOST_POINTS = 25  # of quadrature, in lme4
_MODEL_KEYS = "family formula parent link frequency precision correlation estimation df quadrature ties"


def has_spline(model: schema.Model) -> bool:
    return has_call({"ns", "bs"}, *model.formula.variables)


def is_dependent(model: schema.Model) -> bool:
    return bool(model.random or model.correlation)


def is_glm(model: schema.Model) -> bool:
    return not (is_dependent(model) or model.is_censored or model.family == "ordinal" or model.traits.is_timed)


def other_keys(section: BaseModel, known: str = "") -> list[str]:
    """The keys, beyond those named in `known`, that a part of the plan does not leave at their defaults."""
    fields = type(section).model_fields.items()
    return [key for key, about in fields if key not in known.split() and getattr(section, key) != about.default]


def objection(model: schema.Model) -> str | None:
    """What the model has that the script does not fit."""
    family, response = model.family, model.formula.response
    by_lme4 = family in ("binomial", "poisson") or (family, model.link_name) == ("gaussian", "identity")
    lacking = {
        f"the {family} family": not model.traits.r and family not in ("negative_binomial", "ordinal", "cox"),
        "restrictions": model.restrict,
        "a zero part": model.zero_inflation or model.hurdle or model.truncated,
        "a stated or modelled dispersion": model.dispersion,
        "mixtures": model.components > 1,
        "change points": model.formula.changepoints,
        "nonlinear means": model.parameters,
        "elapsed()": reads_time(*model.formula.variables),
        "sampling weights": model.sampling_weights,
        "these precision weights": model.precision and (is_dependent(model) or family not in ("gaussian", "binomial")),
        "random effects in this family": model.random and not by_lme4,
        "REML without random effects or correlation": model.estimation == "reml" and not is_dependent(model),
        "delayed entry in this family": family != "cox"
        and model.is_censored
        and len(getattr(response, "arguments", ())) == 3,
        "strata in this family": model.formula.strata and family != "cox",
        f"estimation by {model.estimation}": model.estimation not in ("ml", "reml"),
        "a correlation beside random effects": model.correlation and model.random,
        "an offset with this covariance": needs_mmrm(model) and model.formula.offsets,
        **{f"models with `{key}`": True for key in other_keys(model, _MODEL_KEYS)},
    }
    return next((what for what, present in lacking.items() if present), None)


def takes_counts(model: schema.Model) -> bool:
    """Whether R's weights are frequencies. They are precisions in a continuous family, and no basis heeds them."""
    learns = has_call(LEARNERS, *model.formula.variables, *model.formula.offsets)
    discrete = model.family in ("binomial", "poisson", "quasibinomial", "quasipoisson", "negative_binomial", "ordinal")
    is_grouped = getattr(model.formula.response, "function", None) == "cbind"
    by_breslow = model.family == "cox" and model.ties == "breslow"  # by Efron's rule R counts a weighted row once
    return (discrete or by_breslow) and not (learns or model.precision or (model.random and is_grouped))


def needs_mmrm(model: schema.Model) -> bool:
    """nlme has neither Kenward and Roger's method nor a matrix for each group."""
    found = model.correlation
    return bool(found and (found.by or found.structure == "toeplitz" or model.df == "kenward_roger"))


def as_fitted(model: schema.Model, fit: Fit) -> schema.Model:
    """With the covariance structure that the run used."""
    return model.with_structures(fit.options["correlation"].split()[0].rstrip(",")) if model.correlation else model


def fit_call(model: schema.Model, unit: str | None, syntax: Syntax, counted: bool = False) -> tuple[str, str | None]:
    """The call that fits the model to `d`, and the package that it needs. `counted` rows have a column `.copies`."""
    call, package = _plain_call(model, unit, syntax)
    return f"counted(d, {call})" if counted else call, package


def _plain_call(model: schema.Model, unit: str | None, syntax: Syntax) -> tuple[str, str | None]:
    formula, family, link = syntax.formula(model.formula), model.family, string(model.link_name)
    if needs_mmrm(model):
        return _mmrm_call(model, unit or "", syntax), "mmrm"
    time = model.correlation and model.correlation.time
    number = "as.numeric" if model.correlation and model.correlation.structure == "ar1" else "visit_of"
    data = f"transform(d, .visit = {number}({syntax.name(time)}))" if time else "d"
    common = f"{formula}, data = {data}" + (f", weights = {syntax.name(model.precision)}" if model.precision else "")
    if model.correlation:
        structure = _correlation(model.correlation, syntax.name(unit or ""), syntax.name(time or ""))
        return f"nlme::gls({common}, {structure}, method = {string(model.estimation.upper())})", "nlme"
    if (random := model.random) and family == "gaussian":
        return f"lme4::lmer({common}, REML = {str(model.estimation == 'reml').upper()})", "lme4"
    if random:
        scalar = len(random) == 1 and not random[0].effects.terms
        points = min(model.quadrature or _MOST_POINTS, _MOST_POINTS) if scalar else 1
        return f"lme4::glmer({common}, family = {family}({link}), nAGQ = {points})", "lme4"
    if family == "cox":
        return f"coxph({common}, ties = {string(model.ties)})", "survival"
    if model.traits.is_timed or model.is_censored:
        common = common if model.is_censored else "Surv(" + common.replace(" ~ ", ") ~ ", 1)
        return f"survreg({common}, dist = {string(family)})", "survival"
    if family == "negative_binomial":
        return f"MASS::glm.nb({common}, link = {link})", "MASS"
    if family == "ordinal":
        method = string("logistic" if model.link_name == "logit" else model.link_name)
        response, _, terms = formula.partition(" ~ ")
        return (
            f"MASS::polr(factor({response}) ~ {terms}, data = d, method = {method}, control = close, Hess = TRUE)",
            "MASS",
        )
    call = f"glm({common}, family = {model.traits.r}({link}), control = tight)"
    return call, "MASS" if family == "gamma" else None


def _mmrm_call(model: schema.Model, unit: str, syntax: Syntax) -> str:
    """Its visits are the levels of a factor: for `ar1` every step has one, and without a time the rows are counted."""
    correlation = model.correlation
    assert correlation is not None
    structure, units = correlation.structure, f"factor({syntax.name(unit)})"
    visits = f"ave(seq_along({units}), {units}, FUN = seq_along)"
    if correlation.time and structure != "exchangeable":
        visits = syntax.name(correlation.time)
    visits = f"{'steps_of' if structure == 'ar1' else 'factor'}({visits})"
    group = f", GROUP. = factor({syntax.name(correlation.by)})" if correlation.by else ""
    term = f"{_MMRM_STRUCTURES[structure]}(VISIT. | {'GROUP. / ' * bool(group)}UNIT.)"
    method = ', method = "Kenward-Roger", vcov = "Kenward-Roger-Linear"' * (model.df == "kenward_roger")
    data = f"transform(d, VISIT. = {visits}, UNIT. = {units}{group})"
    reml = str(model.estimation == "reml").upper()
    return f"repeated_measures({syntax.formula(model.formula)} + {term}, {data}, reml = {reml}{method})"


def _correlation(correlation: schema.Correlation, unit: str, time: str) -> str:
    if correlation.structure == "exchangeable":
        return f"correlation = nlme::corCompSymm(form = ~ 1 | {unit})"
    visits = f"form = ~ .visit | {unit}"
    if correlation.structure == "ar1":
        return f"correlation = autoregressive(d${time})({visits})"
    return f"correlation = nlme::corSymm({visits}), weights = nlme::varIdent(form = ~ 1 | .visit)"
