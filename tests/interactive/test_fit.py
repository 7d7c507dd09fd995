"""One model's predictions, residuals, random effects and simulations, against R (tests/reference/predictions.R)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lrreport

R = json.loads((Path(__file__).parents[1] / "reference" / "predictions.json").read_text())
QUICK = {"diagnostics": False, "replicates": 0, "jobs": 1}
RELAPSE = "Surv(months, status == 'relapsed') ~ arm + age"


def test_a_generalised_linear_model(example):
    data = example("specimens/specimens.csv")
    fit = lrreport.fit("response ~ treatment + ns(age, df=3)", data, "binomial", link="probit", **QUICK)
    new = pd.DataFrame({"treatment": ["drug", "control", None], "age": [35, 70, 50]}, ["a", "b", "c"])
    found = fit.predict(new)
    assert found.index.equals(new.index) and found.loc["c"].isna().all()
    for column in ("estimate", "lower", "upper"):
        assert_allclose(found[column][:2], R["probit"][column], rtol=1e-6)
    for kind in ("deviance", "pearson"):
        assert_allclose(fit.residuals(kind)[:6], R["probit"][kind], rtol=1e-6)
    assert_allclose(fit.predict().estimate, fit.fitted())
    with pytest.raises(lrreport.InputError, match="placebo"):
        fit.predict(new.assign(treatment="placebo"))
    with pytest.raises(lrreport.InputError, match="column age"):
        fit.predict(new[["treatment"]])

    linear = lrreport.fit("age ~ treatment", data, calibration="f", **QUICK)
    found = linear.predict(new[:2], interval="prediction", level=0.9)
    assert_allclose(found[["lower", "upper"]].T, [R["linear"]["lwr"], R["linear"]["upr"]], rtol=1e-9)


def test_a_mixed_model(example):
    data = example("clinics/visits.csv")
    fit = lrreport.fit("change ~ week + (week | patient)", data, estimation="reml", **QUICK)
    assert_allclose(fit.ranef()["patient"].loc["P002"], [*R["mixed"]["effects"], *R["mixed"]["sd"]], rtol=1e-4)
    assert_allclose(fit.fitted()[:6], R["mixed"]["fitted"], rtol=1e-4)
    new = pd.DataFrame({"week": 20, "patient": ["P002", "new"]})
    assert_allclose(fit.predict(new, random_effects="predicted").estimate, R["mixed"]["predicted"], rtol=1e-4)
    assert_allclose(fit.predict(new[["week"]]).estimate, R["mixed"]["predicted"][1], rtol=1e-4)

    draws = fit.simulate(4000, pd.DataFrame({"week": 0, "patient": ["a", "a", "b"]}))
    assert draws.equals(fit.simulate(4000, pd.DataFrame({"week": 0, "patient": ["a", "a", "b"]})))
    between = fit.random_effects["patient"].sd["Intercept"].estimate ** 2
    within = fit.auxiliary["Residual variance"].estimate
    assert_allclose(np.cov(draws)[0], [between + within, between, 0], atol=0.08 * (between + within))


def test_times_and_categories(example):
    data, new = example("survival/trial.csv"), pd.DataFrame({"arm": ["drug", "control"], "age": [50, 70]})
    cox = lrreport.fit(RELAPSE, data, "cox", calibration="chi2", **QUICK)
    assert_allclose(cox.predict(new, time=24)[["estimate", "lower", "upper"]].T, list(R["cox"].values()), rtol=1e-6)
    with pytest.raises(lrreport.InputError, match="end of follow-up"):
        cox.predict(new, time=1000)
    rival = lrreport.fit(RELAPSE, data, "cox", competing="status == 'censored' and age > 70", **QUICK)
    with pytest.raises(lrreport.InputError, match="Only Fine and Gray"):
        rival.predict(new, time=24)
    weibull = lrreport.fit(RELAPSE, data, "weibull", calibration="chi2", **QUICK)
    assert_allclose(weibull.predict(new)[["estimate", "se"]].T, list(R["weibull"].values()), rtol=1e-5)
    events = weibull.simulate(50).xs("event", axis=1, level=1).to_numpy()
    assert events.mean() == pytest.approx((data.status == "relapsed").mean(), abs=0.04)

    levels = {"pain": {"type": "ordered", "levels": ["none", "mild", "moderate", "severe"]}}
    ordinal = lrreport.fit("pain ~ age", example("ordinal/migraine.csv"), "ordinal", columns=levels, **QUICK)
    found = ordinal.predict(pd.DataFrame({"age": [40]}))
    assert found.category.tolist() == levels["pain"]["levels"]
    assert_allclose(found.estimate, R["ordinal"], rtol=1e-5)


def test_a_comparisons_fits_use_its_rows_and_its_variance(example):
    data = example("clinics/visits.csv").rename(index=lambda row: f"r{row}")
    data.loc["r3", "baseline"] = np.nan
    found = lrreport.compare("change ~ week", "change ~ week + baseline", data, unit="patient", **QUICK)
    data.loc["r0", "change"] = 1e6  # after the run
    small, large = found.fits.values()
    assert small.residuals("response").index.equals(data.dropna().index) and abs(small.residuals("response")["r0"]) < 99
    origin = large.predict(pd.DataFrame({"week": [0], "baseline": 0})).iloc[0]
    assert found.calibration == "robust" and origin.se == pytest.approx(large.coefficients["Intercept"].se)
    many = pd.DataFrame({"week": np.linspace(0, 16, 900), "baseline": 150})
    assert_allclose(large.predict(many).se[::300], large.predict(many[::300]).se)


def test_a_curve_and_derived_columns():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"dose": np.tile([0.5, 1, 2, 4, 8, 16], 5)})
    data["y"] = 10 * data.dose / (2 + data.dose) + rng.normal(0, 0.3, 30)
    curve = lrreport.fit("y ~ top * dose / (half + dose)", data, parameters=["top", "half"], jobs=1)
    top, half = (each.estimate for each in curve.coefficients.values())
    assert curve.predict(pd.DataFrame({"dose": [half]})).estimate[0] == pytest.approx(top / 2)
    assert "top" in str(curve) and "<img" in curve._repr_html_() and curve.figures()
    line = lrreport.fit("y ~ logged", data, derive={"logged": "log(dose)"}, **QUICK)
    new = pd.DataFrame({"dose": [3.0]})
    assert_allclose(line.predict(new).estimate, smf.ols("y ~ np.log(dose)", data).fit().predict(new))


def test_new_rows_pass_through_a_derived_date():
    data = pd.DataFrame({"start": pd.date_range("2020-01-01", periods=30), "y": np.sin(np.arange(30))})
    fit = lrreport.fit("y ~ days", data, derive={"end": "start + 30", "days": "end - '2020-01-01'"}, **QUICK)
    assert_allclose(fit.predict(data[["start"]]).estimate, fit.fitted())
    with pytest.raises(lrreport.InputError) as caught:
        fit.predict(data[["y"]])
    assert len(caught.value.problems) == 1
