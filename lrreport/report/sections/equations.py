"""Models as equations. Only our own symbols enter the mathematics; a key in words gives users' names."""

import re
from collections.abc import Iterable

from lrreport.plan.families import FAMILIES
from lrreport.report.markup import Markup, blocks, code, joined, markup
from lrreport.report.sections import shared
from lrreport.results.comparison import Comparison
from lrreport.results.fit import Fit

_MOST_TERMS = 5  # more are written as one product
_LINKS = {
    "identity": "@",
    "log": r"\log(@)",
    "logit": r"\mathrm{logit}(@)",
    "probit": r"\Phi^{-1}(@)",
    "cloglog": r"\log(-\log(1 - @))",
    "inverse": "1/@",
    "sqrt": r"\sqrt{@}",
}


def equations(comparison: Comparison, name: str) -> Markup:
    fit = comparison.fits[name]
    groups = _groups(comparison)
    lines = [*_structure(fit, _predictor(fit, _terms(comparison), groups)), *_further(fit, groups)]
    return blocks(Markup(f"$${line}$$") for line in lines)


def _terms(comparison: Comparison) -> list[str]:
    """Both models' terms, so that a term has one number in both."""
    return list(dict.fromkeys(term for fit in shared.fits(comparison).values() for term in _slopes(fit)))


def _groups(comparison: Comparison) -> dict[str, int]:
    """The number of each grouping factor, the same in both models."""
    found = dict.fromkeys(group for fit in shared.fits(comparison).values() for group in fit.random_effects)
    return {group: number for number, group in enumerate(found, 1)}


def _slopes(fit: Fit) -> list[str]:
    return [term for term in fit.terms if term != "Intercept"]


def _predictor(fit: Fit, terms: list[str], groups: dict[str, int]) -> str:
    if "parameters" in fit.options:
        return r"f(\mathbf{t}_i, \boldsymbol{\varphi}_i)"
    own = ",k" if fit.family == "multinomial" else ",c" if _mixed(fit) else ""
    parts = (
        [rf"\beta_{{0{own}}}"] if "Intercept" in fit.terms and fit.family not in ("cox", "fine_gray", "ordinal") else []
    )
    parts += [r"\alpha_{s[i]}"] * (fit.objective == "conditional likelihood")
    if len(terms) <= _MOST_TERMS:
        numbers = sorted(terms.index(term) + 1 for term in _slopes(fit))
        parts += [rf"\mathbf{{x}}_{{{each}i}}\boldsymbol{{\beta}}_{{{each}{own}}}" for each in numbers]
    elif _slopes(fit):
        parts.append(r"\mathbf{x}_i\boldsymbol{\beta}" + (f"_{own[1]}" if own else ""))
    parts += [r"\delta\,(t_i - \psi)_{+}"] * is_bent(fit)
    parts += ["o_i"] * ("offset" in fit.options)
    return " + ".join([*parts, *_effects(fit, groups, "mean", own)]) or "0"


def _effects(fit: Fit, groups: dict[str, int], predictor: str, own: str = "") -> list[str]:
    """The random terms of one predictor."""
    numbers = (groups[name] for name, effects in fit.random_effects.items() if effects.predictor == predictor)
    return [rf"\mathbf{{z}}_{{{each}i}}\mathbf{{b}}_{{{each}[i]{own}}}" for each in numbers]


def is_bent(fit: Fit) -> bool:
    return "changepoint(" in re.sub(r"`.*?`", "", fit.formula)


def _mixed(fit: Fit) -> bool:
    return fit.options.get("components", "1") != "1"


def _modelled_scale(fit: Fit) -> bool:
    return "~" in fit.options.get("dispersion", "")


def _scale(fit: Fit) -> str:
    return FAMILIES[fit.family].symbol + (
        "_i" if _modelled_scale(fit) else "_c" if _mixed(fit) and "shared_dispersion" not in fit.options else ""
    )


def _structure(fit: Fit, predictor: str) -> list[str]:
    """The distribution of the response, and what the linear predictor stands for."""
    link, family = _LINKS.get(fit.link, "g(@)"), FAMILIES[fit.family]
    if family.has_risk_sets:
        return [rf"h_i(t) = h_{{{'s[i]' if 'strata' in fit.options else '0'}}}(t)\exp({predictor})"]
    if family.is_timed:
        scale = _scale(fit) if family.dispersion else ""
        distribution = rf"\varepsilon_i \sim \mathrm{{{family.equation}}}(0, 1)"
        return [rf"\log(T_i) = {predictor} + {scale}\varepsilon_i", distribution]
    if fit.family == "ordinal":
        distance = rf"\tau_k - ({predictor})"
        distance = rf"\frac{{{distance}}}{{{_scale(fit)}}}" if _modelled_scale(fit) else distance
        return [link.replace("@", r"\Pr(Y_i \le k)") + f" = {distance}"]
    if fit.family == "multinomial":
        return [rf"\log\frac{{\Pr(Y_i = k)}}{{\Pr(Y_i = 1)}} = {predictor}"]
    mean = r"\mu_{ic}" if _mixed(fit) else r"\mu_i"
    return [_distribution(fit, mean), f"{link.replace('@', mean)} = {predictor}"]


def _distribution(fit: Fit, mean: str) -> str:
    family = FAMILIES[fit.family]
    weight = "/w_i" * ("precision" in fit.options and family.support != "successes")
    if family.is_quasi:
        variance = family.equation if _grouped(fit) else family.equation.removesuffix("/n_i")
        response = "Y_i/n_i" if _grouped(fit) else "Y_i"
        return rf"\mathrm{{E}}({response}) = \mu_i, \quad \mathrm{{Var}}({response}) = {variance}{weight}"
    if "correlation" in fit.options:
        return r"\mathbf{Y}_u \sim \mathrm{Normal}(\boldsymbol{\mu}_u, \boldsymbol{\Sigma}_u)"
    distribution = r"\mathrm{Bernoulli}(@mean)" if fit.family == "binomial" and not _grouped(fit) else family.equation
    distribution = distribution.replace("@mean", mean).replace("@scale", _scale(fit) + weight)
    if "hurdle" in fit.options or "truncated" in fit.options:
        distribution = distribution.replace("}(", "}_{+}(", 1)
    if _mixed(fit):
        distribution = rf"\sum_c \lambda_c\,{distribution}"
    if _has_zero_part(fit):
        distribution = rf"\pi_i\,\mathrm{{Zero}} + (1 - \pi_i)\,{distribution}"
    return rf"Y_i \sim {distribution}"


def _grouped(fit: Fit) -> bool:
    return fit.response.startswith("cbind(")


def _has_zero_part(fit: Fit) -> bool:
    return "hurdle" in fit.options or "zero_inflation" in fit.options


def _further(fit: Fit, groups: dict[str, int]) -> Iterable[str]:
    if "parameters" in fit.options:
        random = any(each.predictor not in ("zero", "dispersion") for each in fit.random_effects.values())
        yield r"\varphi_{ji} = \mathbf{x}_{ji}\boldsymbol{\beta}_j" + r" + \mathbf{z}_{gi}\mathbf{b}_{g[i]}" * random
    if _has_zero_part(fit):
        yield " + ".join([r"\mathrm{logit}(\pi_i) = \mathbf{u}_i\boldsymbol{\gamma}", *_effects(fit, groups, "zero")])
    if _modelled_scale(fit):
        fixed = rf"\log({_scale(fit)}) = \mathbf{{v}}_i\boldsymbol{{\kappa}}"
        yield " + ".join([fixed, *_effects(fit, groups, "dispersion")])
    if fit.random_effects:
        yield r"\mathbf{b}_{g[i]} \sim \mathrm{Normal}(\mathbf{0}, \mathbf{D}_g)"


def key(comparison: Comparison) -> Markup:
    """What the symbols of both models stand for."""
    fits = shared.fits(comparison).values()
    responses = joined(map(code, dict.fromkeys(fit.response for fit in fits)), " in the first model and ")
    timed = all(FAMILIES[fit.family].is_timed for fit in fits)
    parts = [markup("the time to event is given by {}" if timed else "$Y_i$ is {}", responses)]
    terms = _terms(comparison)
    if len(terms) > _MOST_TERMS:
        parts.append(Markup(r"$\mathbf{x}_i$ holds the columns of the terms in the model’s formula"))
    elif terms:
        listed = (markup(r"$\mathbf{{x}}_{{{}i}}$ of {}", at, code(term)) for at, term in enumerate(terms, 1))
        parts.append(markup("the columns are {}", joined(listed, ", ", " and ")))
    parts += dict.fromkeys(symbol for fit in fits for symbol in _symbols(fit))
    pattern = r"$\mathbf{{b}}_{{{0}[i]}}$ holds the random effects of its {1}, on the columns $\mathbf{{z}}_{{{0}i}}$"
    parts += [markup(pattern, number, code(group)) for group, number in _groups(comparison).items()]
    return markup("For row $i$, {}.", joined(parts, "; "))


def _symbols(fit: Fit) -> Iterable[Markup]:
    has_zeros, correlated = _has_zero_part(fit), "correlation" in fit.options
    meanings = {
        "$n_i$ is the number of trials": _grouped(fit),
        r"the slope in the change point’s variable, $t_i$, changes by $\delta$ at $\psi$": is_bent(fit),
        "$o_i$ is the offset": "offset" in fit.options,
        "$w_i$ is the precision weight": "precision" in fit.options,
        "$h_i(t)$ is the hazard, and the baseline hazard is left free": fit.family == "cox",
        r"$h_i(t) = -\mathrm{d}\log(1 - F_i(t))/\mathrm{d}t$ is the subdistribution hazard of the cumulative "
        "incidence $F_i$, and its baseline is left free": fit.family == "fine_gray",
        "a column that holds `elapsed()` takes its value at $t$": "elapsed()" in fit.formula,
        "$s[i]$ is the row’s stratum": "strata" in fit.options,
        r"each $\alpha_s$ cancels, given the stratum’s number of cases": fit.objective == "conditional likelihood",
        r"$\tau_k$ is the threshold above category $k$": fit.family == "ordinal",
        r"$\lambda_c$ is the share of component $c$": _mixed(fit),
        r"$\mathrm{Zero}$ is a point mass at zero, and $\mathbf{u}_i$ holds the zero part’s columns": has_zeros,
        "a subscript + marks a distribution truncated at zero": "hurdle" in fit.options or "truncated" in fit.options,
        r"$\mathbf{v}_i$ holds the columns of the dispersion formula": _modelled_scale(fit),
        r"$\mathbf{Y}_u$ holds the rows of unit $u$, with covariance $\boldsymbol{\Sigma}_u$": correlated,
    }
    yield from (Markup(meaning) for meaning, applies in meanings.items() if applies)
    if "parameters" in fit.options:
        yield markup(r"$f$ is {}, of the columns $\mathbf{{t}}_i$", code(fit.formula.partition(" ~ ")[2]))
        yield Markup(r"each of its parameters $\varphi_j$ has the columns $\mathbf{x}_{ji}$ of its own formula")
    if fit.family == "multinomial":
        categories = fit.adequacy and fit.adequacy.categories
        yield markup("category 1 is {}", code(categories[0]) if categories else "the first level")
    if variance := FAMILIES[fit.family].variance:
        yield Markup(rf"the {shared.family_name(fit)} distribution has mean $\mu$ and variance ${variance}$")
