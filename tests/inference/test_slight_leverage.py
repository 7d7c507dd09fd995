"""Among many small units the sandwich skips their decompositions, at no cost to what is reported."""

import numpy as np
import pandas as pd
from pytest import approx

from lrreport.inference.tests import robust
from tests.assembling import fitted


def test_the_covariance_and_its_df_are_those_of_the_exact_sandwich(monkeypatch):
    rng = np.random.default_rng(0)
    unit = np.arange(1500).repeat(rng.integers(1, 6, 1500))
    x = rng.standard_t(4, 1500)[unit] + rng.normal(size=len(unit))
    data = pd.DataFrame({"patient": unit, "x": x, "y": rng.poisson(np.exp(0.1 * x + rng.normal(0, 0.5, 1500)[unit]))})
    fit, slope = fitted({"family": "poisson", "formula": "y ~ x"}, data), np.eye(2)[1:]

    quick = robust.sandwich(fit.assembled, fit.theta, unit)
    monkeypatch.setattr(robust, "_SLIGHT_LEVERAGE", 0)
    exact = robust.sandwich(fit.assembled, fit.theta, unit)

    assert len(quick.axes) > len(exact.axes)
    assert quick.covariance(np.eye(2)) == approx(exact.covariance(np.eye(2)), rel=5e-5)
    assert quick.df(slope) == approx(exact.df(slope), rel=1e-2)
