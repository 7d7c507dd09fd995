"""Tests of nested models whose reference distributions are known."""

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.newton import inverse_root
from lrreport.inference.fitted import Fitted
from lrreport.inference.nesting.verdict import Nesting
from lrreport.results.comparison import Test

_ZERO = 1e-7  # a smaller G² is the optimiser's rounding of a fit on the boundary


def chi2_test(statistic: float, df: int) -> Test:
    return Test(statistic=statistic, df=df, p=special.chdtrc(df, statistic))


def f_test(statistic: float, df: float, df2: float, method: str) -> Test:
    return Test(statistic=statistic, df=df, df2=df2, p=special.fdtrc(df, df2, statistic), method=method)


def mixture_tail(g2: float, df: int) -> float:
    """The tail of ½χ²(df − 1) + ½χ²(df) (Self and Liang 1987).

    It is the limit for one parameter on its boundary, and an upper bound on the tail for several.
    """
    if g2 < _ZERO:
        return 1.0
    return float((special.chdtrc(df - 1, g2) if df > 1 else 0) + special.chdtrc(df, g2)) / 2


def mixture_test(g2: float, df: int, boundaries: int) -> Test:
    method = f"Equal mixture of chi-squared on {df - 1} and {df} df" + (", an upper bound" if boundaries > 1 else "")
    return Test(statistic=g2, df=df, p=mixture_tail(g2, df), method=method)


def deviance_f_test(smaller: Fitted, larger: Fitted, df: int) -> Test:
    """F = (D₀ − D₁) / (df · φ), for the deviances D and the larger model's Pearson dispersion φ."""
    assert smaller.deviance is not None and larger.deviance is not None
    statistic = max(smaller.deviance - larger.deviance, 0) / df / larger.dispersion
    exact = larger.assembled.is_linear and not smaller.assembled.curve
    return f_test(statistic, df, larger.residual_df, "Exact" if exact else "Deviance over the Pearson dispersion")


def wald_statistic(larger: Fitted, nesting: Nesting) -> float:
    """dᵀ(LVLᵀ)⁻¹d, where d = Lθ − c is zero under the smaller model and V is the covariance of θ."""
    directions = nesting.directions
    assert directions is not None
    distance = directions @ (larger.theta - nesting.embedding.shift)
    return float(distance @ np.linalg.solve(directions @ larger.covariance @ directions.T, distance))


def score_statistic(smaller: Fitted, nesting: Nesting) -> float:
    """UᵀI⁻¹U in the larger model at the smaller fit. A quasi-likelihood is scaled by that fit's dispersion.

    NaN where I, being the observed information far from the maximum, is not positive.
    """
    model, sample = nesting.larger.model, nesting.larger.sample
    theta, blocks = nesting.embedding.point(smaller.theta), list(model.blocks.values())
    with np.errstate(all="ignore"):
        information, gradient = model.information(theta, sample), model.derivatives(theta[None], sample).gradient[0]
    if model.clusters is not None and nesting.in_mean_only:  # in expectation, variances are orthogonal to the mean
        blocks = [mean := model.blocks["mean"]]
        information, gradient = information[mean, mean], gradient[mean]
    return score_form(smaller, gradient, information, blocks)


def score_form(smaller: Fitted, gradient: Array, information: Array, blocks: list[slice]) -> float:
    root = inverse_root(information, blocks)
    if (np.einsum("ij,ij->j", root, information @ root) < -100).any():
        return np.nan
    return float(((gradient @ root) ** 2).sum()) / (smaller.scale if smaller.assembled.is_quasi else 1)
