"""A frequency table that keeps its rows' counts gives the results of its repeated rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import lrreport
from lrreport.data import analysis_set
from lrreport.inference.diagnostics import repairs
from tests.counted.support import assert_same, both_ways

OFFSET, GROUPED = "count ~ offset(log(years))", "cbind(successes, trials - successes) ~ x"
MARGINAL = {"treatment": "t", "population": "p", "variable": "v", "summary": "marginal"}
ARMS = {"compare": {"arm": ["b", "a"]}}
POPULATION = ARMS | {"variance": "population"}
SCORE = ARMS | {"interval": "score"}
POSITIVE = {"where": "count > 0", "truncated": "zero"}
KINDS = {
    "pairs": {"compare": {"site": "pairs"}, "variance": "robust"},
    "slope": {"slope": "x", "by": "arm"},
    "at": ARMS | {"at": {"x": 1}, "scale": "ratio", "alternative": "greater", "margin": 0.9},
    "expression": {"expression": "x / Intercept"},
}
COMPARISONS = {
    "binary": ("binary ~ x", "arm", "binomial", {"subgroups": ["site"], "sensitivity": {"probit": {"link": "probit"}}}),
    "marginal": ("binary ~ x", "arm", "binomial", {"estimand": MARGINAL, "contrasts": {"d": ARMS, "p": POPULATION}}),
    "separated": ("apart ~ site", "arm", "binomial", {}),
    "grouped": (GROUPED, "arm", "binomial", {"calibration": "chi2", "contrasts": {"p": POPULATION}}),
    "beta-binomial": (GROUPED, "arm", "beta_binomial", {}),
    "rate": (f"{OFFSET} + x", "arm * site", "poisson", {}),
    "quasi": (f"{OFFSET} + arm", "z", "quasipoisson", {"precision": "trials"}),
    "negative binomial": ("count ~ x", "site", "negative_binomial", {"dispersion": "~ arm", "calibration": "robust"}),
    "linear negative binomial": ("count ~ 1", "arm", "negative_binomial_1", {}),
    "zero-inflated": ("count ~ x", "arm", "poisson", {"zero_inflation": "~ 1"}),
    "hurdle": ("count ~ 1", "arm", "negative_binomial", {"hurdle": "~ x"}),
    "ordinal": ("grade ~ scale(z)", "arm", "ordinal", {"calibration": "robust"}),
    "multinomial": ("grade ~ x", "arm", "multinomial", {}),
    "bases": ("log(positive) ~ poly(z, 2) + arm", "ns(x, df=3)", "gaussian", {}),
    "unequal variances": ("normal ~ x + site", "arm", "gaussian", {"means": {"m": {"of": "arm", "over": "grid"}}}),
    "collinear": ("normal ~ x", "twin", "gaussian", {"precision": "trials"}),
    "heavy tails": ("heavy ~ x", "arm", "student_t", {}),
    "gamma": ("positive ~ arm * x", "site", "gamma", {}),
    "inverse Gaussian": ("positive ~ x", "arm", "inverse_gaussian", {}),
    "contrasts": ("count ~ arm + x", "site", "poisson", POSITIVE | {"contrasts": KINDS}),
    "nested factor": ("normal ~ x", "arm + ward", "gaussian", {"dispersion": 2, "contrasts": {"d": ARMS}}),
    "Weibull": ("Surv(time, died) ~ 1", "x", "weibull", {}),
    "survival": ("Surv(time, died) ~ site", "arm", "lognormal", {"contrasts": {"at 8": ARMS | {"time": 8}}}),
    "intervals": ("Interval(time, time + 3) ~ 1", "arm", "gaussian", {}),
    "tables": ("binary ~ site", "arm", "binomial", {"calibration": "cmh", "contrasts": {"d": SCORE}}),
    "beta": ("share ~ x", "arm", "beta", {}),
}  # fmt: skip


@pytest.mark.parametrize("name", COMPARISONS)
def test_whole_record_of_a_comparison(name, table, monkeypatch):
    small, added, family, keys = COMPARISONS[name]
    keys = {"frequency": "n", "replicates": 0, "cross_validation": False, "jobs": 1} | keys
    if name != "beta":  # to try every link on these data is slow
        monkeypatch.setattr(repairs, "_better_link", lambda tested: None)
    counted, repeated = both_ways(
        monkeypatch, lambda: lrreport.compare(small, f"{small} + {added}", table, family, **keys)
    )
    assert counted.verdict == "valid" and counted.rows == table.query(keys.get("where", "n > 0")).n.sum()
    assert_same(counted, repeated)
    for name, fit in counted.fits.items():
        ours, theirs = fit.adequacy.simulated, repeated.fits[name].adequacy.simulated
        assert ours is None or ours.y == approx(theirs.y, abs=0.01)


def test_a_model_alone_and_its_rows(table, monkeypatch):
    def fit():
        return lrreport.fit("count ~ arm + x", table, "negative_binomial", frequency="n", replicates=0, jobs=1)

    counted, repeated = both_ways(monkeypatch, fit)
    assert_same(counted._analysis, repeated._analysis)
    by_row = {part: getattr(repeated, part)().to_numpy() for part in ("fitted", "residuals", "predict", "simulate")}
    monkeypatch.setattr(analysis_set, "FEW_COPIES", 0)  # the fit behind a record is made again when it is first used
    assert counted._fitted.assembled.rows.is_counted
    for part, values in by_row.items():
        assert getattr(counted, part)().to_numpy() == approx(values, abs=1e-5)


def test_candidates(table, monkeypatch):
    families = {"poisson": "poisson", "wider": "negative_binomial"}
    plan = {
        "lrreport": 1,
        "data": {},
        "models": {
            name: {"family": each, "formula": "count ~ arm", "frequency": "n"} for name, each in families.items()
        },
        "candidates": {"all": {"models": [*families], "criterion": "bic", "contrasts": {"arm": ARMS}}},
    }
    assert_same(*both_ways(monkeypatch, lambda: lrreport.run(plan, table, formats=(), jobs=1)))


@pytest.mark.parametrize(
    ("small", "large", "family", "keys"),
    [
        ("y ~ 1", "y ~ arm", "binomial", {"where": "y < 2"}),
        ("y ~ 1", "y ~ arm", "poisson", {}),
        ("y ~ 1", "y ~ arm", "ordinal", {}),
        ("y ~ 1", "y ~ arm", "poisson", {"hurdle": "~ 1"}),
        ("y ~ 1", "y ~ arm", "gaussian", {}),
    ],
)
def test_simulated_null_is_that_of_repeated_rows(small, large, family, keys, monkeypatch):
    """In a table so sparse and uneven that chi-squared would not do."""
    frame = pd.DataFrame({"arm": [*"aaaabb"], "y": [0, 1, 2, 3, 0, 2], "n": [40, 4, 2, 1, 2, 1]})
    keys = keys | {"frequency": "n", "calibration": "bootstrap", "replicates": 1500, "diagnostics": False, "jobs": 1}
    repeated = lrreport.compare(small, large, frame, family, **keys).tests.bootstrap
    monkeypatch.setattr(analysis_set, "FEW_COPIES", 0)
    counted = lrreport.compare(small, large, frame, family, **keys).tests.bootstrap
    assert counted.failed <= repeated.failed + 3
    assert counted.p == approx(repeated.p, abs=4 * max(repeated.mc_se, 0.002))
    grid = np.linspace(0.5, 6, 12)
    ours, theirs = (np.interp(grid, each.simulated_tail.x, each.simulated_tail.y) for each in (counted, repeated))
    assert np.abs(ours - theirs).mean() < 0.02


@pytest.fixture
def census():
    counts = [600_000_000, 700, 400_000_000, 550]
    return pd.DataFrame({"arm": [*"aabb"], "y": [0, 1, 0, 1], "x": [1, 2, 4, 3], "id": [1, 1, 2, 2], "n": counts})


def test_a_billion_people(census):
    result = lrreport.compare("y ~ 1", "y ~ arm", census.drop(columns="id"), "binomial", frequency="n", jobs=1)
    table = census.n.to_numpy().reshape(2, 2)
    assert result.rows == result.units == table.sum()
    assert result.g2 == approx(stats.chi2_contingency(table, False, "log-likelihood").statistic, rel=1e-6)
    assert result.fits[result.full].coefficients["arm[b]"].se == approx(np.sqrt((1 / table).sum()), rel=1e-5)
    assert result.tests.bootstrap.chi2_size == approx(0.05, abs=0.015)


def test_rare_events_are_not_overdispersed(census):
    table = census.drop(columns="id").assign(n=[6_000_000, 70, 4_000_000, 55])
    result = lrreport.compare("y ~ 1", "y ~ arm", table, "poisson", frequency="n", jobs=1)
    assert {check.name: check.p for check in result.fits[result.full].adequacy.checks}["Dispersion"] == 1
    assert (result.calibration, result.findings) == ("chi2", [])


@pytest.mark.parametrize(
    ("large", "keys", "purpose"),
    [
        ("y ~ arm + x", {"sampling_weights": "x"}, "`sampling_weights`"),
        ("y ~ arm + x", {"components": 2}, "a mixture"),
    ],
)
def test_the_limit_names_what_needs_repeated_rows(large, keys, purpose, census):
    with pytest.raises(lrreport.InputError, match=f"1,000,001,250. Rows have to be repeated for {purpose}"):
        lrreport.compare("y ~ arm", large, census, "binomial", frequency="n", **keys)
