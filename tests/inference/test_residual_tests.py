"""The tests of residuals against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from lrreport.inference.diagnostics.residual_tests import shapiro_wilk, spearman


@pytest.mark.parametrize("count", [12, 13, 60, 501, 5000])
@pytest.mark.parametrize("df", [3, 300])
def test_they_agree_with_scipy(count, df):
    values = np.random.default_rng(count).standard_t(df, count)
    tied = np.round(values + np.random.default_rng(df).normal(0, 5, count))

    assert shapiro_wilk(values) == pytest.approx(tuple(stats.shapiro(values)), rel=1e-4, abs=0)
    assert spearman(values, tied) == pytest.approx(tuple(stats.spearmanr(values, tied)), rel=1e-8, abs=0)
