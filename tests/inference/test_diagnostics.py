"""Each planted fault is found, and clean data draw nothing."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from lrreport.data.load import load_datasets
from lrreport.inference.analysis import prepare
from lrreport.inference.diagnostics import added
from lrreport.inference.diagnostics.adequacy import spline_in
from lrreport.inference.fitted import fit_model
from lrreport.plan.load import load_plan
from tests.inference.support import codes, compare, quick


def study(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame({"x": rng.normal(size=rows), "t": rng.choice(["a", "b"], rows)})


def failed(result):
    return {check.name for check in result.fits["full"].adequacy.checks if check.failed}


RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(1 - eta))),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(eta))),
    "gamma": lambda rng, eta: np.exp(eta) * rng.gamma(4, 0.25, len(eta)),
    "inverse_gaussian": lambda rng, eta: rng.wald(np.exp(eta), 20),
}


@pytest.mark.parametrize("family", RESPONSES)
def test_clean_data_draw_no_finding_and_have_normal_residuals(family):
    rng, frame = study()
    frame["y"] = RESPONSES[family](rng, 1 + 0.5 * frame.x + 0.4 * (frame.t == "b"))
    result = compare("y ~ x", "y ~ x + t", frame, family)
    adequacy = result.fits["full"].adequacy
    assert codes(result) <= {"misspecified"}  # a note, which the lenient check of the spread gives by chance
    assert all(finding.severity == "note" for finding in result.findings)
    assert (np.mean(adequacy.residuals.y), np.std(adequacy.residuals.y)) == approx((0, 1), abs=0.12)
    curve = adequacy.calibration
    assert np.mean((np.array(curve.lower) <= curve.y) & (np.array(curve.y) <= curve.upper)) >= 0.7


@pytest.mark.parametrize(
    ("family", "response", "check"),
    [
        ("binomial", lambda rng, x: rng.binomial(1, 1 / (1 + np.exp(1 - x**2))), "Shape in x"),
        ("gaussian", lambda rng, x: rng.normal(np.exp(x / 2), 0.3), "Link"),
        ("gaussian", lambda rng, x: x + rng.exponential(size=len(x)), "Distribution of residuals"),
        ("gaussian", lambda rng, x: rng.normal(3 * x, np.exp(x / 2)), "Constant spread"),
        ("poisson", lambda rng, x: rng.poisson(np.exp(1.5 + x / 4)) * (rng.random(len(x)) > 0.2), "Excess zeros"),
        ("poisson", lambda rng, x: rng.poisson(rng.gamma(2, 4, len(x))), "Dispersion"),
    ],
)
def test_planted_misfit_is_found(family, response, check):
    rng, frame = study()
    result = compare("y ~ x", "y ~ x + t", frame.assign(y=response(rng, frame.x)), family)
    assert check in failed(result)
    assert codes(result) & {"lack_of_fit", "overdispersion"}


def test_one_unit_that_makes_the_result_is_named():
    rng, frame = study(rows=60)
    frame = frame.assign(unit=[f"u{k // 3}" for k in range(60)], y=rng.poisson(3, 60))
    frame.loc[(frame.unit == "u4") & (frame.t == frame.t[12]), "y"] = 90
    result = compare("y ~ x", "y ~ x + t", frame, "poisson", unit="unit", calibration="chi2")
    without = compare("y ~ x", "y ~ x + t", frame[frame.unit != "u4"], "poisson", calibration="chi2")
    assert result.influence.flips == ["u4"]
    assert "u4" in next(finding.message for finding in result.findings if finding.code == "influential")
    assert result.influence.g2_without["u4"] == approx(without.g2, abs=1e-6)
    span = result.influence.contrasts["t"]["all"]
    assert without.contrasts["t"].rows["all"].estimate == approx(
        span.lowest if span.lowest_without == "u4" else span.highest
    )


def test_deleting_the_only_row_of_a_level_loses_its_coefficient(trial):
    lone = trial.assign(sex=trial.sex.mask(trial.index == 0, "other"))
    result = compare("count ~ sex", "count ~ sex + x", lone, "poisson")
    assert result.influence.g2_without["1"] == approx(quick("count ~ sex", "count ~ sex + x", lone[1:], "poisson").g2)


def test_with_many_units_those_that_matter_are_refitted_and_figures_stay_small():
    rng, frame = study(rows=20_000)
    frame["y"] = rng.normal(frame.x)
    frame.loc[776, "y"] = 60
    result = compare("y ~ x", "y ~ x + t", frame)
    assert not result.influence.complete
    assert result.influence.g2_without["777"] == approx(quick("y ~ x", "y ~ x + t", frame.drop(776)).g2, abs=1e-6)
    assert len(result.fits["full"].adequacy.residuals.y) <= 500
    assert max(result.fits["full"].adequacy.residuals.y) > 7


def test_groups_that_hardly_overlap_are_reported():
    rng, frame = study()
    frame = frame.assign(x=frame.x + 4 * (frame.t == "b"), y=rng.normal(size=len(frame)))
    result = compare("y ~ x", "y ~ x + t", frame)
    assert "poor_overlap" in codes(result)
    assert result.balance["t"].covariates["x"].standardised_difference == approx(4, abs=0.4)


def test_each_variant_is_the_comparison_written_out(trial):
    trial = trial.assign(z=trial.z.mask(trial.index < 5))
    variants = {
        "family": {"family": "negative_binomial"},
        "added": {"add": "z"},
        "dropped": {"drop": "x"},
        "fewer": {"where": "w > 1"},
    }
    result = quick("spread ~ x", "spread ~ x + arm", trial, "poisson", calibration="chi2", sensitivity=variants)
    written = [
        quick("spread ~ x", "spread ~ x + arm", trial, "negative_binomial"),
        quick("spread ~ x + z", "spread ~ x + z + arm", trial, "poisson"),
        quick("spread ~ 1", "spread ~ arm", trial, "poisson"),
        quick("spread ~ x", "spread ~ x + arm", trial[trial.w > 1], "poisson"),
    ]
    assert [(v.rows, v.g2) for v in result.sensitivity.values()] == [(w.rows, approx(w.g2)) for w in written]
    assert result.rows == 96


def test_a_conclusion_that_a_confounder_removes_is_unstable():
    rng, frame = study()
    frame = frame.assign(echo=frame.x + rng.normal(size=len(frame)), y=rng.normal(frame.x))
    result = quick("y ~ 1", "y ~ echo", frame, sensitivity={"adjusted": {"add": "x"}, "other": {"add": "t"}})
    assert [variant.flips for variant in result.sensitivity.values()] == [True, False]
    assert "unstable" in codes(result)


def test_a_variant_that_overturns_non_inferiority_is_a_flip():
    rng, frame = study()
    contrasts = {"c": {"compare": {"t": ["b", "a"]}, "alternative": "greater", "margin": -0.4}}
    variants = {"few": {"where": "x < -1.9"}}
    result = quick("y ~ 1", "y ~ t", frame.assign(y=rng.normal(size=400)), contrasts=contrasts, sensitivity=variants)
    assert min(result.p, result.sensitivity["few"].p) > 0.05
    assert result.sensitivity["few"].flips
    assert "unstable" in codes(result)


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        ("binomial", "b ~ x + g"),
        ("gamma", "y ~ 0 + x + offset(z / 9)"),
        ("negative_binomial", "k ~ poly(x, 2) + z"),
        ("quasipoisson", "k ~ ns(x, df=3) + g"),
    ],
)
def test_a_term_is_tested_alike_by_its_columns_and_by_the_wider_model(family, formula):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(50, 2, 200), "z": rng.normal(size=200), "g": rng.choice(list("abc"), 200)})
    frame = frame.assign(b=rng.integers(2, size=200), y=rng.gamma(3, size=200), k=rng.negative_binomial(2, 0.3, 200))
    models = {"a": {"family": family, "formula": formula}}
    loaded = load_plan({"lrreport": 1, "data": {}, "models": models, "tables": {"t": {"model": "a"}}})
    fit = fit_model(prepare(loaded, load_datasets(loaded, frame), "tables.t").model)
    rows, node = fit.assembled.rows.frame, spline_in("x")
    expected = added._by_wider_model(fit, rows, None, node)
    assert added.added_test(fit, rows, None)(node) == (None if "ns" in formula else pytest.approx(expected, rel=1e-7))
    assert (expected is None) == ("ns" in formula)


def test_the_fewest_refits_still_find_a_contrasts_range(monkeypatch):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.standard_t(3, (300, 3)), columns=["x", "z", "y"]).assign(arm=["a", "b"] * 150)
    frame["y"] += frame.arm == "b"
    frame.loc[[1, 3, 5, 7], "y"] = [-14, -15, -16, -17]  # which all pull one way
    every = compare("y ~ x + z", "y ~ x + z + arm", frame).influence
    monkeypatch.setattr("lrreport.inference.diagnostics.influence._BUDGET", 1)
    few = compare("y ~ x + z", "y ~ x + z + arm", frame).influence
    assert len(few.g2_without) == 4
    found, whole = (each.contrasts["arm"]["all"] for each in (few, every))
    assert (found.lowest_without, found.highest_without) == (whole.lowest_without, whole.highest_without)
