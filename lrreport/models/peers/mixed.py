"""A linear mixed model in statsmodels."""

import numpy as np

from lrreport.models.assembled import Assembled
from lrreport.models.peers.glm import Refit, raw_columns

_MOST_LEVELS = 300  # statsmodels loops over them in Python


def linear_mixed(mixed: Assembled) -> Refit | None:
    """None for a model that statsmodels lacks, or where it does not reach a maximum clear of the boundary."""
    assert mixed.effects
    spec, (grouping, *_), restricted = mixed.spec, mixed.effects.groupings, mixed.criterion.is_restricted
    columns, to_theta = raw_columns(mixed)
    plain = (
        mixed.is_linear
        and not spec.is_censored
        and len(spec.formula.random) == 1
        and not (spec.precision or mixed.rows.is_counted)
        and spec.dispersion is None
    )
    if not plain or not columns.size or grouping.levels > _MOST_LEVELS:
        return None
    from statsmodels.regression.mixed_linear_model import MixedLM

    y = mixed.response.y - mixed.designs["mean"].offset
    fit = MixedLM(y, columns, grouping.groups, grouping.basis.T).fit(reml=restricted, method="bfgs")
    if not fit.converged or np.linalg.eigvalsh(fit.cov_re_unscaled)[0] < 1e-3:
        return None
    contrasts = restricted * np.linalg.slogdet(columns.T @ columns)[1] / 2
    return "statsmodels MixedLM", fit.llf + contrasts, to_theta @ fit.fe_params
