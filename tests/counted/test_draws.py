"""Copies that are drawn together have the distribution of those drawn one by one, and Efron's sums are exact."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import lrreport
from lrreport.data import analysis_set
from lrreport.engine.newton import ROUGH
from lrreport.engine.survival.counted_ties import efron_slots, slots_for
from lrreport.inference.draws import draws_from

LIFE = "Surv(late, time + late, died)"


@pytest.mark.parametrize(
    ("formula", "family", "keys"),
    [
        ("binary ~ x + (1 | site)", "binomial", {}),
        ("grade ~ x + (1 | site)", "ordinal", {"quadrature": 1}),
        ("normal ~ x + (1 | site)", "gaussian", {"estimation": "reml", "precision": "trials"}),
        ("apart ~ arm", "binomial", {"estimation": "firth"}),
        (f"{LIFE} ~ x + strata(arm)", "cox", {}),
        (f"{LIFE} ~ x", "cox", {"ties": "breslow"}),
    ],
)
def test_estimates_vary_as_in_repeated_rows(formula, family, keys, table, monkeypatch):
    table = table.assign(time=np.ceil(table.time / 4), late=table.late // 4)

    def estimates():
        fit = lrreport.fit(formula, table, family, frequency="n", replicates=0, diagnostics=False, **keys)._fitted
        draws = draws_from([fit.assembled], fit.theta)
        (model,), draw = draws.build()
        theta = model.fit(draw(np.random.default_rng(1), 500), fit.theta[None], tolerance=ROUGH).theta
        assert not draws.repeated
        variance = np.abs(theta[:, -1:]) if fit.assembled.effects else theta[:, :0]
        return np.c_[theta @ fit.assembled.coefficients.matrix.T, variance].round(2)

    repeated = estimates()
    monkeypatch.setattr(analysis_set, "FEW_COPIES", 0)
    assert stats.ks_2samp(estimates(), repeated).pvalue.min() > 0.001


@pytest.mark.parametrize("events", [1, 2, 13, 14, 50, 12_345, 9e9])
@pytest.mark.parametrize("spared", [0, 0.01, 50])
def test_efrons_sum_against_the_gamma_function(events, spared):
    """Σ log(a + m) over m = 1, ..., d, where those who are spared have a times the risk of one who fails."""
    weight, share = efron_slots(slots_for(np.array([events])), np.array([[events]], dtype=float))
    remaining, others = events * np.cumsum(share[0, ::-1])[::-1], spared * events
    exact = special.gammaln(others + events + 1) - special.gammaln(others + 1)
    assert special.xlogy(weight[0], others + remaining).sum() == approx(exact, rel=1e-12, abs=1e-12)


def test_nine_billion_in_regions_are_their_totals():
    rng = np.random.default_rng(2)
    cells = pd.DataFrame({"region": np.repeat([*"abcdefgh"], 2), "arm": [*"ab"] * 8})
    cells["size"] = rng.integers(4e8, 7e8, 16)
    cells["cases"] = rng.binomial(cells["size"], special.expit(-4 + rng.normal(size=8).repeat(2) / 2))
    table = pd.concat([cells.assign(y=1, n=cells.cases), cells.assign(y=0, n=cells["size"] - cells.cases)])
    keys = {"replicates": 0, "diagnostics": False, "jobs": 1, "calibration": "chi2"}
    found = [
        lrreport.compare(f"{y} ~ (1 | region)", f"{y} ~ arm + (1 | region)", data, "binomial", **keys, **more)
        for y, data, more in (("y", table, {"frequency": "n"}), ("cbind(cases, size - cases)", cells, {}))
    ]
    assert (found[0].rows, found[0].units) == (cells["size"].sum(), 8)
    assert found[0].g2 == approx(found[1].g2, abs=1e-4)
    ours, theirs = (each.fits[each.full].coefficients for each in found)
    for name, row in theirs.items():
        assert (ours[name].estimate, ours[name].se) == approx((row.estimate, row.se), rel=1e-3)


def test_robust_limits_among_large_units(table):
    """The sandwich does not grow smaller with the counts, while the model's own variance does."""
    keys = {"frequency": "n", "unit": "region", "replicates": 0, "diagnostics": False, "jobs": 1}
    small, large = (
        lrreport.compare("binary ~ x", "binary ~ x + arm", data, "binomial", **keys).fits["full"].coefficients["arm[b]"]
        for data in (table, table.assign(n=table.n * 10**6))
    )
    assert (large.lower, large.upper) == approx((small.lower, small.upper), rel=2e-3)


def test_frailties_of_a_small_variance_are_found_among_millions(table):
    """In units of that standard deviation they are in the hundreds."""
    keys = {"frequency": "n", "replicates": 0, "diagnostics": False}
    fit = lrreport.fit("Surv(time, died) ~ x + (1 | site)", table.assign(n=table.n * 10**6), "cox", **keys)._fitted
    modes = fit.model.modes(np.r_[fit.theta[:-1], 1e-4][None], fit.sample, np.zeros((1, 3)))
    assert np.abs(modes).max() > 300 and modes.sum() == approx(0, abs=1e-3)
