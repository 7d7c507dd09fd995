"""Kenward and Roger's method, Toeplitz and grouped covariances against R's mmrm; fallbacks; batches."""

import json
from pathlib import Path

import numpy as np
import pytest

import lrreport
from lrreport.engine.mixed.gaussian import GaussianModel
from lrreport.engine.mixed.small_sample import rules_of
from lrreport.engine.model import Options, Sample
from lrreport.errors import InputError
from lrreport.simulation import trials
from tests.mixed.clustered import DATA, UNSTRUCTURED, compared, fitted, model

CASES = json.loads((Path(__file__).parents[1] / "reference" / "repeated.json").read_text())["cases"]
HALVES = DATA.assign(half=np.where(DATA["site"] > 4, "late", "early"))
QUICK = {"diagnostics": False, "cross_validation": False}


def repeated(formula, structure, **keys):
    return model(
        formula, correlation={"type": structure, "time": "stage"} | keys, estimation="reml", df="kenward_roger"
    )


def arms(structure, data=HALVES, **keys):
    first, second = (repeated(formula, structure, **keys) for formula in ("y ~ x + stage", "y ~ x + stage + arm"))
    return compared(first, second, data, calibration="f", **QUICK)


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["correlation"]))
def test_kenward_roger_against_mmrm(case):
    spec = model("y ~ x + stage + arm", correlation=case["correlation"], estimation="reml", df="kenward_roger")
    fit = fitted(spec, HALVES)
    matrix = fit.assembled.coefficients.matrix

    joint = compared(spec | {"formula": "y ~ x + stage"}, spec, HALVES, calibration="f", **QUICK).tests.f

    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)
    assert matrix @ fit.theta == pytest.approx(case["estimates"], abs=1e-5)
    assert np.sqrt(np.diag(matrix @ fit.covariance @ matrix.T)) == pytest.approx(case["se"], rel=1e-4)
    assert [fit.assembled.small_sample_df(fit.theta, line[None]) for line in matrix] == pytest.approx(case["df"], 1e-4)
    assert (joint.statistic, joint.df2) == pytest.approx((case["arm"]["f_stat"], case["arm"]["denom_df"]), rel=1e-4)


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        (("ar1", {}), ("toeplitz", {}), 2),
        (("exchangeable", {"by": "half"}), ("toeplitz", {"by": "half"}), 4),
        (("toeplitz", {}), ("unstructured", {"by": "half"}), 16),
        (("ar1", {}), ("ar1", {"by": "half"}), 2),
        (("ar1", {"time": "week"}), ("toeplitz", {"time": "week"}), None),
        (("ar1", {"by": "half"}), ("unstructured", {}), None),
        (("ar1", {"by": "half"}), ("ar1", {"by": "arm"}), None),
    ],
)
def test_which_structures_are_nested(smaller, larger, df):
    first, second = (repeated("y ~ x", structure, **keys) for structure, keys in (smaller, larger))

    found = compared(first, second, HALVES, **QUICK)

    assert (found.relation, found.df) == ("nested" if df else "non-nested", df)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (HALVES[(HALVES["visit"] != 1 + HALVES["patient"] % 2)], "No patient has both v1 and v2"),
        (HALVES[(HALVES["visit"] < 4) | (HALVES["patient"] <= 3)], "follow exactly from"),
    ],
)
def test_a_structure_that_cannot_be_fitted_gives_way_to_the_next(data, cause):
    found = arms(["unstructured", "ar1", "exchangeable"], data)

    (finding,) = (each for each in found.findings if each.code == "fallback")
    assert cause in finding.message
    assert {fit.options["correlation"].split()[0] for fit in found.fits.values()} == {"ar1"}
    assert found.p == pytest.approx(arms("ar1", data).p)


def test_a_fallback_is_not_used_without_need_nor_to_hide_a_fault_of_the_rows():
    assert arms(["unstructured", "ar1"]).p == arms("unstructured").p
    with pytest.raises(InputError, match="may have one row"):
        arms(["unstructured", "exchangeable"], HALVES.iloc[[0, *range(len(HALVES))]].reset_index(drop=True))
    with pytest.raises(InputError, match="changes within"):
        arms("ar1", by="rater")


@pytest.mark.parametrize("spec", [{"correlation": UNSTRUCTURED}, {"formula": "y ~ x + stage + (visit | patient)"}])
def test_each_member_of_a_batch_may_miss_its_own_visits(spec):
    spec, rng = model("y ~ x + stage", estimation="reml") | spec, np.random.default_rng(3)
    whole, present = fitted(spec), rng.random((40, len(DATA))) > 0.1
    engine, sample = whole.model, Sample(whole.sample.y, present.astype(float))
    grids = [engine._grids[0].split(present)]

    fits = engine._optimise_by_tallies(sample, np.arange(40), whole.theta[None], Options(), grids)
    rule = rules_of(engine, fits.theta, sample, kenward_roger=True)[7]

    alone = fitted(spec | {"df": "kenward_roger"}, DATA[present[7]].reset_index(drop=True))
    own, other = (fit.assembled.coefficients.matrix[:, :5] for fit in (whole, alone))
    assert own @ fits.theta[7, :5] == pytest.approx(other @ alone.theta[:5], abs=1e-5)
    assert own @ (rule.covariance + rule.inflation) @ own.T == pytest.approx(
        other @ alone.covariance[:5, :5] @ other.T, abs=1e-6
    )


def test_sums_of_products_give_the_adjustment_that_the_rows_give(monkeypatch):
    fit = fitted(repeated("y ~ x + stage", "toeplitz", by="half"), HALVES)
    engine, at, directions = fit.model, fit.theta[None], np.random.default_rng(0).normal(size=(1, 3, 8))
    monkeypatch.setattr(engine, "_grids_for", lambda *_: engine._grids)

    quick, plain = engine.mean_covariance(at, fit.sample), GaussianModel.mean_covariance(engine, at, fit.sample)

    assert quick.products == pytest.approx(plain.products, abs=1e-8)
    assert quick.squares(directions) == pytest.approx(plain.squares(directions), abs=1e-7)


def test_power_in_batches_gives_the_p_values_of_single_runs(monkeypatch):
    visits = {"type": "factor", "levels": ["v1", "v2", "v3"]}
    last = {"compare": {"arm": ["b", "a"]}, "at": {"stage": "v3"}, "alternative": "greater"}
    plan = {
        "lrreport": 1,
        "data": {"unit": "id", "columns": {"arm": {"type": "factor", "levels": ["a", "b"]}, "stage": visits}},
        "models": {name: repeated(f"y ~ stage{more}", "unstructured") for name, more in (("a", ""), ("b", " * arm"))},
        "comparisons": {"main": {"models": ["a", "b"], "calibration": "f", "contrasts": {"last": last}}},
        "simulate": {"units": 40, "between": "arm", "dropout": 0.3, "truth": {"model": "b", "variances": {"id": 1}}},
    }
    seen, record = [], trials.Trial
    monkeypatch.setattr(trials, "Trial", lambda p, *rest: seen.append(list(p.values())) or record(p, *rest))

    lrreport.power(plan, trials=3, jobs=1)
    monkeypatch.setattr(trials, "_is_dependent_gaussian", lambda _: False)
    lrreport.power(plan, trials=3, jobs=1)

    assert np.array(seen[:6]) == pytest.approx(np.array(seen[6:]), abs=1e-5)
