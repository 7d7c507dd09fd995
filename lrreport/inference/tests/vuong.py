"""Vuong's (1989) tests of two models of which neither is a special case of the other."""

import numpy as np
from scipy import special

from lrreport.arrays import Array, sum_by
from lrreport.data.copies import central_moment
from lrreport.engine.newton import inverse_root
from lrreport.errors import counted
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted
from lrreport.inference.pair import Pair
from lrreport.inference.tests.nondegenerate import nondegenerate_test
from lrreport.inference.tests.rival_simulation import simulate_rivals
from lrreport.results.base import Estimate, Finding
from lrreport.results.prediction import Vuong

_SAME_FIT = 1e-8  # a smaller sum of squared differences is the optimiser's rounding
_FEW_UNITS = 30
_FAR_APART = 1e-4  # the variance test's p-value, below which its errors add nothing to the size that matters
_SLIGHT_BIAS = 0.25  # in standard errors; a normal test that is this far off centre rejects 5.7% at 5%


def vuong_test(pair: Pair, first: Fitted, second: Fitted, context: Context) -> tuple[Vuong, list[Finding]]:
    """z = (Σd − k) / (√n · sd(d)), where d is each of n independent units' log-likelihood difference.

    k is nothing, the difference in parameters (AIC), or that times ½ log(observations) (BIC). z is standard normal
    only if the two best approximations to the truth are far apart, and k is near the bias of Σd. Where the data leave
    either in doubt, the headline is Shi's test, which needs neither.
    """
    alpha = context.settings.alpha
    copies = pair.larger.rows.copies_of(pair.blocks)
    differences = sum_by(pair.blocks, second.log_densities() - first.log_densities())
    units, total = pair.block_count, differences.sum()
    squares = units * central_moment(differences / copies, copies, 2)
    variance, differ = squares / (units - 1), squares > _SAME_FIT
    eigenvalues = _eigenvalues(first, second, pair.blocks) if differ else np.zeros(1)
    variance_p = weighted_chi2_tail(squares, eigenvalues**2) if differ else 1.0
    se, distinguishable = np.sqrt(units * variance) if differ else np.nan, variance_p <= alpha
    extra = second.assembled.parameters - first.assembled.parameters
    is_normal = variance_p < min(_FAR_APART, 1 / units) and abs(extra - eigenvalues.sum() / 2) < _SLIGHT_BIAS * se
    simulates = context.settings.diagnostics and differ and not pair.has("dependence")
    vuong = Vuong(
        z=total / se,
        z_aic=(total - extra) / se,
        z_bic=(total - extra * np.log(second.assembled.observations) / 2) / se,
        p=2 * special.ndtr(-abs(total - extra) / se),
        variance=variance,
        variance_p=variance_p,
        distinguishable=distinguishable,
        units=units,
        difference=_with_limits(total, se, alpha) if distinguishable else None,
        difference_aic=_with_limits(total - extra, se, alpha) if distinguishable else None,
        nondegenerate=nondegenerate_test(total, squares, eigenvalues, alpha) if differ else None,
        headline="z_aic" if is_normal or not differ else "nondegenerate",
        simulated=simulate_rivals(first, second, context) if simulates else {},
    )
    findings = [_few_units(units)] if differ and units < _FEW_UNITS else []
    if not distinguishable and (vuong.headline_p or 1) > alpha:
        findings.append(_indistinguishable(first.name, second.name, vuong))
    return vuong, findings


def _with_limits(estimate: float, se: float, alpha: float) -> Estimate:
    reach = special.ndtri(1 - alpha / 2) * se
    return Estimate(estimate=estimate, se=se, lower=estimate - reach, upper=estimate + reach, interval="Wald")


def _eigenvalues(first: Fitted, second: Fitted, blocks: Array) -> Array:
    """Those of Vuong's matrix W. Where the models overlap, Σ(d − mean d)² follows Σ λ² χ²₁ (his Theorem 4.3)."""
    scores = [_whitened_scores(fit, blocks) for fit in (first, second)]
    signs = np.repeat([-1.0, 1.0], [part.shape[1] for part in scores])
    root = np.asarray(np.linalg.qr(np.hstack(scores), mode="r"))
    return np.linalg.eigvalsh((root * signs) @ root.T)


def _whitened_scores(fit: Fitted, blocks: Array) -> Array:
    """Each block's score, times the root of its copies, in coordinates in which the information is the identity."""
    copies = fit.assembled.rows.copies_of(blocks)[:, None]
    with np.errstate(all="ignore"):
        neg_hessian = fit.model.derivatives(fit.theta[None], fit.sample).neg_hessian[0]
        scores = sum_by(blocks, fit.model.scores(fit.theta, fit.sample))
    # At a kink or a bound the scores need not add up to zero, and the likelihood may bend upwards.
    values, vectors = np.linalg.eigh(neg_hessian)
    if values.min(initial=0) < -1e-9 * values.max(initial=0):
        neg_hessian = (vectors * np.abs(values)) @ vectors.T
    scores = (scores - copies * scores.sum(axis=0) / copies.sum()) / np.sqrt(copies)
    return scores @ inverse_root(neg_hessian, list(fit.model.blocks.values()))


def weighted_chi2_tail(value: float, weights: Array) -> float:
    """P(Σ weights · χ²₁ > value) for weights of zero or more, with a small relative error however far out it lies.

    The moment generating function is inverted by the trapezium rule on a hyperbola through the saddle point.
    """
    if not weights.any():
        return 0.0
    value, weights = value / weights.max(), weights / weights.max()
    # Below the mean the path passes to the left of the pole at zero, and gives the tail less one.
    below = value < weights.sum()
    low, high = (-(len(weights) / 2 + 1) / value, 0.0) if below else (0.0, 0.5)
    for _ in range(45):
        saddle = (low + high) / 2
        slopes = weights / (1 - 2 * weights * saddle)
        low, high = (low, saddle) if slopes.sum() > value + 1 / saddle else (saddle, high)
    width, step = (2 * (slopes**2).sum() + saddle**-2) ** -0.5, 0.1
    along = np.arange(step / 2, 45, step)
    path = saddle + width * (1j * np.sinh(along) + (np.cosh(along) - 1) / 2)
    heights = np.exp(-np.log(1 - 2 * np.outer(path, weights)).sum(axis=1) / 2 - path * value) / path
    tail = (heights * width * (1j * np.cosh(along) + np.sinh(along) / 2)).imag.sum() * step / np.pi
    return float(np.clip(tail + below, 0, 1))


def _indistinguishable(first: str, second: str, vuong: Vuong) -> Finding:
    seen = (
        f"Vuong's variance test does not tell {first!r} and {second!r} apart (p = {vuong.variance_p:.2g}): they may be "
        "one model in the population. The headline test allows for that."
        if vuong.nondegenerate
        else f"{first!r} and {second!r} give every unit the same likelihood, so no p-value says which is better."
    )
    return Finding(
        code="indistinguishable",
        severity="note" if vuong.nondegenerate else "warning",
        message=seen,
        remedy="Choose on other grounds, or test each model against one that contains both.",
    )


def _few_units(units: int) -> Finding:
    return Finding(
        code="sparse",
        severity="warning",
        message=f"Vuong's test rests on large-sample theory, and there are only {counted(units, 'independent unit')}.",
        remedy="Read its p-value as rough, or test each model against one that contains both.",
    )
