"""The choice of the pooled test: D4 where G² has its usual distribution, and otherwise D1."""

from collections.abc import Sequence

import numpy as np

from lrreport.arrays import Array
from lrreport.errors import wrong
from lrreport.inference.missing import pooling
from lrreport.inference.missing.estimators import Rubin
from lrreport.inference.missing.fits import ImputedFits
from lrreport.inference.nesting.verdict import Nesting
from lrreport.plan.schema import Calibration
from lrreport.results.comparison import PooledTest

_FEW_DF = 100  # with complete data. Below this a likelihood ratio's large-sample distribution is too far off.
_ENDLESS_DF = 1e7

_RATIOS = "The likelihood ratios of the completed data sets are pooled."
_SMALL = "The sample is small, and the pooled Wald test allows for that where the pooled likelihood ratio does not."
_SANDWICH = "The model's own variance cannot be trusted, so each completed data set gives a sandwich variance."


def pooled_test(
    nesting: Nesting,
    imputed: Sequence[ImputedFits],
    larger: Rubin,
    planned: Calibration,
    alpha: float,
    *,
    robust: bool,
    supplied: bool,
) -> tuple[PooledTest, str]:
    """With the reason for it. `imputed` are of the two fits that are compared, and `larger` is of the reported one.

    A `supplied` stack keeps D4 in small samples too, as other programs give it, unless it would claim more than D1.
    """
    if nesting.directions is None:
        if not (only := _by_ratio(nesting, imputed)):
            raise wrong("The models could not be fitted to the completed data sets together.", "Use simpler models.")
        edge = " The smaller model lies on a boundary, where that errs on the safe side."
        return only, _RATIOS + edge * bool(nesting.extension.boundaries)
    fit, directions = larger.fit, nesting.directions
    distances = (larger.imputed.fits.theta - nesting.embedding.shift) @ directions.T
    if robust:
        return recorded(_by_sandwich(larger, directions, distances), "D1, with the sandwich"), _SANDWICH
    df = fit.residual_df if fit.assembled.estimates_scale else fit.assembled.small_sample_df(fit.theta, directions)
    within = directions @ larger.within("model").mean(axis=0) @ directions.T
    wald = recorded(pooling.d1(distances, within, df or np.inf), "D1")
    if planned in ("f", "wald"):
        return wald, "The plan names a Wald test."
    is_small = planned != "chi2" and df is not None and df < _FEW_DF
    if is_small and not supplied:
        return wald, _SMALL
    if not (ratio := _by_ratio(nesting, imputed)):
        return wald, "There is no likelihood ratio to pool."
    if is_small and (ratio.p or 0) < min(alpha, wald.p or 0):
        return wald, _SMALL
    # D4's own r measures the missing information only where the smaller model is true.
    return ratio.model_copy(update={"missing_information": wald.missing_information}), _RATIOS


def _by_ratio(nesting: Nesting, imputed: Sequence[ImputedFits]) -> PooledTest | None:
    assert nesting.df is not None
    if not nesting.larger.has_likelihood or np.isnan(lost := imputed[1].lost - imputed[0].lost):
        return None
    ratios = np.maximum(2 * (imputed[1].fits.loglik - imputed[0].fits.loglik), 0)
    return recorded(pooling.d4(ratios, lost, nesting.df), "D4", ratios.mean())


def _by_sandwich(larger: Rubin, directions: Array, distances: Array) -> pooling.JoinedTest:
    """As Hotelling's T², which has k − 1 fewer df than the sandwich.

    One that is too noisy to invert gives only an average factor for the model's covariance (Rao and Scott 1984).
    """
    k, wishart = len(directions), larger.single(0).sandwich.df(directions)
    if wishart < 1:
        raise wrong("Too few units carry the tested effect for a sandwich variance.", "Name `calibration: wald`.")
    robust, model = (directions @ larger.within(kind).mean(axis=0) @ directions.T for kind in ("robust", "model"))
    if (df := wishart - k + 1) >= k:
        return pooling.d1(distances, robust * wishart / df, df)
    return pooling.d1(distances, model * np.trace(np.linalg.solve(model, robust)) / k, wishart)


def recorded(test: pooling.JoinedTest, method: str, mean_g2: float | None = None) -> PooledTest:
    return PooledTest(
        statistic=test.statistic,
        df=test.df,
        df2=test.df2 if test.df2 < _ENDLESS_DF else None,
        p=test.p,
        method=method,
        mean_g2=mean_g2,
        missing_information=None if test.increase is None else test.increase / (1 + test.increase),
        mc_error=test.mc_error,
    )
