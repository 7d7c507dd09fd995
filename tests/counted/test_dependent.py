"""Counted rows within units, under random effects, in risk sets and under a penalty."""

import pytest

import lrreport
from lrreport.inference.diagnostics import repairs
from tests.counted.support import assert_same, both_ways

ARMS = {"compare": {"arm": ["b", "a"]}}
REGION, UNIT, REML, FIRTH = "(1 | region)", {"unit": "region"}, {"estimation": "reml"}, {"estimation": "firth"}
LIFE, GROUPED = "Surv(time, died)", "cbind(successes, trials - successes)"
CURVES = {"contrasts": {"at 8": ARMS | {"time": 8}, "area": ARMS | {"time": 9, "quantity": "restricted_mean"}}}
QUICK = {"diagnostics": False}
COMPETING = {"competing": "died == 0 and binary == 1"}
COMPARISONS = {
    "clustered": ("binary ~ x", "arm", "binomial", UNIT),
    "clustered counts": ("count ~ x", "site", "poisson", UNIT),
    "clustered Gaussian": ("normal ~ x", "arm", "gaussian", UNIT),
    "a unit a line": ("binary ~ x", "arm", "binomial", {"unit": "line"}),
    "logistic": (f"binary ~ x + {REGION}", "arm", "binomial", {}),
    "variance": ("count ~ x + arm", REGION, "poisson", {}),
    "grouped": (f"{GROUPED} ~ {REGION}", "arm", "binomial", {"quadrature": 7}),
    "an effect a line": ("count ~ (1 | line)", "arm", "poisson", {}),
    "slopes": ("count ~ x + (x | region)", "arm", "poisson", QUICK),
    "crossed": (f"binary ~ {REGION} + (1 | year)", "arm", "binomial", {}),
    "nested": ("count ~ (1 | site/arm)", "x", "poisson", {}),
    "mixed ordinal": (f"grade ~ {REGION}", "x", "ordinal", QUICK),
    "mixed Weibull": (f"{LIFE} ~ {REGION}", "x", "weibull", QUICK),
    "linear": (f"normal ~ x + {REGION}", "arm", "gaussian", {}),
    "Kenward-Roger": ("normal ~ x + (x | region)", "arm", "gaussian", REML | QUICK | {"df": "kenward_roger"}),
    "linear crossed": (f"normal ~ {REGION} + (1 | year)", "arm", "gaussian", REML | {"precision": "trials"}),
    "restricted variance": ("normal ~ x", REGION, "gaussian", REML),
    "restricted": ("normal ~ x", "arm", "gaussian", REML | {"dispersion": "~ arm"}),
    "scale effects": (f"normal ~ {REGION}", "x", "gaussian", QUICK | {"dispersion": f"~ {REGION}"}),
    "Efron": (f"{LIFE} ~ x", "arm", "cox", CURVES | {"subgroups": ["site"]}),
    "Breslow": (f"{LIFE} ~ x + strata(site)", "arm", "cox", {"ties": "breslow"}),
    "late entry": ("Surv(late, time + late, died) ~ x", "arm", "cox", CURVES | {"calibration": "robust"}),
    "clustered Cox": (f"{LIFE} ~ x", "arm", "cox", CURVES | UNIT),
    "spline of time": (f"{LIFE} ~ x + arm", "arm:ns(elapsed(), df=2)", "cox", {}),
    "periods": (f"{LIFE} ~ x + strata(site)", "x:I(elapsed() > 8)", "cox", {"ties": "breslow"}),
    "log-rank": (f"{LIFE} ~ strata(site)", "arm", "cox", {"calibration": "logrank"}),
    "monotone": ("Surv(time, apart) ~ x", "arm", "cox", {}),
    "frailty": (f"{LIFE} ~ {REGION}", "arm", "cox", QUICK | {"calibration": "robust"}),
    "Fine-Gray": (f"{LIFE} ~ x", "arm", "fine_gray", COMPETING | {"contrasts": {"at 8": ARMS | {"time": 8}}}),
    "Firth": ("apart ~ site", "arm", "binomial", FIRTH),
    "clustered Firth": ("count ~ x", "arm", "poisson", FIRTH | UNIT),
    "Firth's Cox": ("Surv(time, apart) ~ x", "arm", "cox", FIRTH),
}  # fmt: skip


@pytest.mark.parametrize("name", COMPARISONS)
def test_whole_record_of_a_comparison(name, table, monkeypatch):
    small, added, family, keys = COMPARISONS[name]
    keys = {"frequency": "n", "replicates": 0, "cross_validation": False, "jobs": 1} | keys
    monkeypatch.setattr(repairs, "_better_link", lambda tested: None)
    counted, repeated = both_ways(
        monkeypatch, lambda: lrreport.compare(small, f"{small} + {added}", table, family, **keys)
    )
    assert counted.verdict == "valid" and counted.rows == table.n.sum()
    assert_same(counted, repeated)


@pytest.mark.parametrize(("family", "response", "keys"), [("binomial", "binary", {}), ("gaussian", "normal", UNIT)])
def test_models_that_are_not_nested(family, response, keys, table, monkeypatch):
    keys = {"frequency": "n", "replicates": 0, "cross_validation": False, "jobs": 1} | keys
    counted, repeated = both_ways(
        monkeypatch, lambda: lrreport.compare(f"{response} ~ x", f"{response} ~ arm + z", table, family, **keys)
    )
    assert counted.calibration == "vuong"
    assert_same(counted, repeated)
