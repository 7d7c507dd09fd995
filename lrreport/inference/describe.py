"""The record of one model: as the plan states it, and as it was fitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from lrreport.errors import listing
from lrreport.inference.fitted import Fitted
from lrreport.inference.intervals.estimates import Estimator, Wanted
from lrreport.inference.intervals.reference import Hypothesis, Reference, Variance
from lrreport.inference.pair import Pair
from lrreport.inference.tested import Tested
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import linear_target
from lrreport.plan import schema
from lrreport.plan.formula import Formula, term_name
from lrreport.plan.syntax import columns_in
from lrreport.results.base import Estimate
from lrreport.results.fit import CrossCheck, Fit, Profile

_MOST_DRAWN = 6
_MOST_PROFILED = 24  # coefficients, beside the tested ones
_OPTION_WORDS = {"restrict": "restriction", "components": "number of components", "truncated": "truncation at"}
_PEER_ROUNDING = 1e-9  # the share of a log-likelihood that statsmodels can lose, as it does near a dispersion of zero
_AGREEING_COEFFICIENTS, _AGREEING_LOGLIK = 0.02, 0.01  # the first in standard errors
_CROSS_CHECK_CELLS = 3_000_000  # of the design; statsmodels holds some twenty copies of it


def options(spec: schema.Model) -> dict[str, str]:
    """The keys beyond family, link and terms that shape a model, as text."""
    formula, correlation = spec.formula, spec.correlation
    stated: dict[str, object] = {
        **spec.weights,
        "offset": " + ".join(map(str, formula.offsets)),
        "strata": listing(formula.strata),
        "parameters": "; ".join(f"{name} {spec.parameters[name]}" for name in formula.parameters),
        "dispersion": f"{spec.dispersion:g}" if isinstance(spec.dispersion, float) else spec.dispersion,
        "zero_inflation": spec.zero_inflation,
        "hurdle": spec.hurdle,
        "truncated": spec.truncated,
        "components": spec.components > 1 and spec.components,
        "shared_dispersion": spec.shared_dispersion and "true",
        "correlation": correlation,
        "estimation": spec.estimation != "ml" and spec.estimation,
        "df": spec.df == "kenward_roger" and spec.df,
        "quadrature": spec.quadrature,
        "ties": spec.traits.has_risk_sets and spec.ties,
        "competing": spec.competing,
        "from": spec.parent,
        "restrict": "; ".join(map(str, spec.restrict)),
    }
    return {key: str(value) for key, value in stated.items() if value}


def stated_fit(model: Assembled) -> Fit:
    spec = model.spec
    return Fit(
        formula=str(spec.formula),
        family=spec.family,
        link=spec.link_name,
        objective=model.objective,
        response=str(spec.formula.response),
        terms=[
            *(["Intercept"] if "Intercept" in model.designs["mean"].names else []),
            *(term_name(term) for term in spec.formula.terms if columns_in(*term)),  # time alone is in the baseline
        ],
        options=options(spec),
        parameters=model.parameters,
        random_effects=model.effects.stated() if model.effects else {},
    )


def differences(pair: Pair) -> list[str]:
    """What one model has that the other lacks, as the plan writes it."""
    one, other = pair.smaller, pair.larger
    found, shared = [], _pieces(one).keys() & _pieces(other).keys()
    for model in (other, one):
        if extra := dict.fromkeys(text for key, text in _pieces(model).items() if key not in shared):
            found.append(f"Only {model.name!r} has {listing(extra, most=20)}.")
    settings = [
        {"family": spec.family, "link": spec.link_name, "response": str(spec.formula.response), **options(spec)}
        for spec in (one.spec, other.spec)
    ]
    for key in dict.fromkeys(key for each in settings for key in each if key not in ("from", "parameters")):
        first, second, word = settings[0].get(key), settings[1].get(key), _OPTION_WORDS.get(key, key.replace("_", " "))
        if first and second and first != second:
            found.append(f"The {word} is {first} in {one.name!r} and {second} in {other.name!r}.")
        elif first != second:
            found.append(f"Only {(one if first else other).name!r} has the {word} {first or second}.")
    return found


def _pieces(model: Assembled) -> dict[object, str]:
    """Each term, random effect and change point, with the text that states it."""
    pieces = _pieces_of(formula := model.spec.formula)
    for name, own in model.spec.parameters.items():
        pieces |= {(name, each): f"{text} in {name}" for each, text in _pieces_of(own).items()}
    return pieces | ({formula.curve: f"the curve {formula.curve}"} if formula.curve else {})


def _pieces_of(formula: Formula) -> dict[object, str]:
    pieces: dict[object, str] = {frozenset(term): term_name(term) for term in formula.terms}
    for part in formula.random:
        effects = [*[()] * part.effects.intercept, *part.effects.terms]
        pieces |= {(part.group, first, second): str(part) for first in effects for second in effects}
    return pieces | {node: f"changepoint({node})" for node in formula.changepoints}


def describe_fit(
    tested: Tested,
    index: int,
    estimator: Estimator,
    variance: Variance,
    settings: schema.Settings,
    *,
    checked: bool = True,
) -> Fit:
    """The likelihood is that of the test. Everything else comes from `estimator`, which holds the reported fit.

    Without `checked`, the cross-check is left to the caller.
    """
    compared, fit = tested.fits[index], estimator.fit
    names = [name for equation in tested.pair.equations for name in equation.names] if index else []
    names = [name for name in dict.fromkeys(names) if name in fit.assembled.coefficients.names]
    hypothesis = Hypothesis(settings.alpha)
    # A departure that may be chance is no reason to withhold the limits of dispersions and variance components.
    doubted_only = tested.spread is not None and not tested.spread.is_clear(tested.pair.larger)
    profile = settings.diagnostics and (variance == "model" or doubted_only)
    profiled = names if settings.diagnostics else []
    if fit.assembled.curve and (index or not tested.pair.nesting):  # Wald's limits are poor for a curve's parameters
        profiled = _of_mean(fit.assembled, names)
    if fit.assembled.criterion.is_penalised and index:  # as they are for Firth's estimates under separation
        profiled = _of_mean(fit.assembled, names)
    coefficients, curves = _coefficients(estimator, hypothesis, variance, profiled)
    auxiliary, auxiliary_curves = _auxiliaries(estimator, hypothesis, limits=profile, drawn=bool(index))
    fields: dict[str, Any] = stated_fit(fit.assembled).model_dump() | {
        "objective": compared.assembled.objective,
        "loglik": compared.loglik,
        "aic": compared.information_criterion("aic"),
        "bic": compared.information_criterion("bic"),
        "deviance": compared.deviance,
        "converged": compared.converged and fit.converged,
        "coefficients": coefficients,
        "tested": names,
        "auxiliary": auxiliary,
        "profiles": curves | auxiliary_curves,
        "cross_check": cross_check(compared) if checked and settings.diagnostics and not estimator.is_pooled else None,
    }
    for key, value in fit.assembled.describe(fit.theta, fit.covariance, settings.alpha).items():
        fields[key] = fields[key] | value if isinstance(value, dict) else value
    for each in fit.assembled.auxiliaries():
        if each.effect:
            fields["random_effects"][each.effect[0]].sd[each.effect[1]] = fields["auxiliary"].pop(each.name)
    return Fit(**fields)


def _of_mean(model: Assembled, tested: list[str]) -> list[str]:
    named = model.coefficients
    own = zip(named.names, named.predictors, named.aliased, strict=True)
    names = [name for name, predictor, aliased in own if predictor in ("mean", *model.spec.parameters) and not aliased]
    return list(dict.fromkeys([*tested, *names[:_MOST_PROFILED]]))


def describe_coefficients(estimator: Estimator, alpha: float) -> dict[str, Estimate]:
    return _coefficients(estimator, Hypothesis(alpha), "model", [])[0]


def _coefficients(
    estimator: Estimator, hypothesis: Hypothesis, variance: Variance, profiled: list[str]
) -> tuple[dict[str, Estimate], dict[str, Profile]]:
    named = estimator.fit.assembled.coefficients
    wanted = {
        name: Wanted(linear_target(weights, shift))
        for name, weights, shift, aliased in zip(named.names, named.matrix, named.shift, named.aliased, strict=True)
        if not aliased
    }
    estimates = {name: estimator.wald(each, hypothesis, variance) for name, each in wanted.items()}
    curves: dict[int, Profile] = {}
    if (
        profiled
        and estimator.fit.assembled.spec.estimation != "reml"
        and estimator.can_profile(len(profiled), variance)
    ):
        found, curves = estimator.profiled([wanted[name] for name in profiled], hypothesis, drawn=_MOST_DRAWN)
        estimates |= dict(zip(profiled, found, strict=True))
    # A comparison is the way to test a coefficient, so none carries a p-value of its own.
    kept = {name: estimates.get(name, Estimate(note="aliased")).model_copy(update={"p": None}) for name in named.names}
    return kept, {profiled[place]: curve for place, curve in curves.items()}


def _auxiliaries(
    estimator: Estimator, hypothesis: Hypothesis, *, limits: bool, drawn: bool
) -> tuple[dict[str, Estimate], dict[str, Profile]]:
    fit, plain = estimator.fit, replace(estimator, reference=Reference())
    wanted = {each.name: Wanted(each.target, each.shown) for each in fit.assembled.auxiliaries()}
    curves: dict[int, Profile] = {}
    if limits and plain.can_profile(len(wanted)):
        found, curves = plain.profiled(list(wanted.values()), hypothesis, drawn=_MOST_DRAWN if drawn else 0)
    elif limits:
        found = [plain.wald(each, hypothesis) for each in wanted.values()]
    else:
        found = [Estimate(estimate=each.shown(each.target(fit.theta[None])[0][0])) for each in wanted.values()]
    # Their standard errors are on scales that the report does not show.
    estimates = {
        name: each.model_copy(update={"se": None, "p": None}) for name, each in zip(wanted, found, strict=True)
    }
    if fit.assembled.estimates_scale:
        estimates["Pearson dispersion"] = Estimate(estimate=fit.dispersion)
    return estimates, {list(wanted)[place]: curve for place, curve in curves.items()}


def cross_check(fit: Fitted) -> CrossCheck | None:
    from lrreport.models.peers import refit_elsewhere

    if fit.model.rows * fit.model.size > _CROSS_CHECK_CELLS or not (refit := refit_elsewhere(fit.assembled)):
        return None
    by, loglik, theta = refit
    design, block = fit.assembled.designs["mean"], fit.model.blocks["mean"]
    lines = design.transform[design.transform.any(axis=1)]
    se = np.sqrt(np.einsum("ij,jk,ik->i", lines, fit.covariance[block, block], lines))
    apart = float((np.abs(lines @ (theta - fit.theta[block])) / se).max(initial=0))
    behind = None if loglik is None else fit.maximum - loglik
    # Rounded, since the last digits are two optimisers' noise.
    return CrossCheck(
        by=by,
        loglik_difference=None if behind is None else round(behind, 8) + 0.0,
        coefficient_difference=round(apart, 8),
        agrees=bool(
            apart < _AGREEING_COEFFICIENTS
            and abs(behind or 0) < max(_AGREEING_LOGLIK, _PEER_ROUNDING * abs(fit.maximum))
        ),
    )
