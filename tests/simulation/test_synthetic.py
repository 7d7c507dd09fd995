import json

import pytest

import lrreport
from lrreport.plan.load import load_plan
from lrreport.simulation.synthetic import synthetic_datasets
from tests.simulation.plans import COLUMNS, two_arms

EFFECTS = {"arm[b]": 0.5, "x": -0.3}


def fitted(plan):
    plan["settings"]["replicates"] = 0
    return lrreport.run(plan, synthetic=True).comparisons["main"].fits["arms"]


@pytest.mark.parametrize(
    ("response", "family", "more", "keys"),
    [
        ("y", "gaussian", {"Intercept": 3}, {}),
        ("log(y)", "gaussian", {"Intercept": 1}, {}),
        ("I(y - x)", "gaussian", {}, {}),
        ("change", "gaussian", {}, {"data": {"derive": {"change": "y - x"}}}),
        ("y", "gamma", {"Intercept": 1}, {}),
        ("y", "beta", {}, {}),
        ("event", "binomial", {"Intercept": -1}, {}),
        ("good", "binomial", {}, {"data": {"derive": {"good": "y <= 3"}}}),
        ("I(y > 30)", "binomial", {}, {}),
        ("cbind(count, trials - count)", "binomial", {}, {}),
        ("count", "poisson", {"Intercept": 1}, {}),
        ("count", "negative_binomial", {"Intercept": 1}, {}),
        ("count", "poisson", {"Intercept": 1, "zero:Intercept": -1}, {"model": {"zero_inflation": "~ 1"}}),
        ("grade", "ordinal", {"threshold:low|middle": -1, "threshold:middle|high": 0.7}, {}),
        ("Surv(time, event)", "weibull", {"Intercept": 2}, {"dropout": 0.2}),
        ("Surv(time, CNSR == 0)", "cox", {}, {}),
    ],
)
def test_the_stated_coefficients_are_recovered(response, family, more, keys):
    stated = EFFECTS | more
    found = fitted(two_arms(response, family, "x", units=3000, truth={"coefficients": stated}, **keys)).coefficients
    for name, value in stated.items():
        assert abs(found[name].estimate - value) < 4 * found[name].se < 0.5, name


def test_variances_and_dispersion_are_recovered():
    truth = {"coefficients": {"arm[b]": 1}, "dispersion": 4, "variances": {"id": 9, "id:visit": 1}}
    fit = fitted(two_arms(terms="visit + (1 + visit | id)", units=1500, truth=truth, within=["visit"], dropout=0.3))
    spread = {name: each.estimate for name, each in fit.random_effects["id"].sd.items()}
    assert spread == pytest.approx({"Intercept": 3, "visit": 1}, rel=0.12)
    assert fit.auxiliary["Residual variance"].estimate == pytest.approx(4, rel=0.1)


def test_effects_in_a_zero_part_and_heavy_tails_are_recovered():
    truth = {"coefficients": {"Intercept": 2}, "variances": {"zero:id": 4}}
    hurdle = {"hurdle": "~ 1 + (1 | id)"}
    fit = fitted(two_arms("count", "poisson", "visit", units=600, truth=truth, within=["visit"], model=hurdle))
    assert fit.random_effects["zero:id"].sd["Intercept"].estimate == pytest.approx(2, rel=0.15)

    fit = fitted(two_arms(family="student_t", units=3000, truth={"df": 3}))
    assert fit.auxiliary["Degrees of freedom ν"].estimate == pytest.approx(3, rel=0.15)


def test_the_data_pass_where_derive_join_and_key():
    columns = COLUMNS | {
        "flag": {"type": "factor", "levels": ["N", "Y"]},
        "week": {"type": "number"},
        "bmi": {"type": "number"},
    }
    data = {
        "columns": columns | {"arm": {"type": "factor", "levels": ["a", "b", "unused"]}},
        "join": [{"file": "subjects.csv", "on": "id", "columns": ["flag", "bmi"]}],
        "derive": {"obese": "bmi >= 30"},
        "where": "flag == 'Y' and week in [8, 24] and arm != 'unused' and bmi > 22",
        "key": ["id", "week"],
    }
    frame = synthetic_datasets(load_plan(two_arms(terms="obese", units=100, data=data)))[1]["data"].frame
    assert frame.groupby(["arm", "week"], observed=True).size().tolist() == [50] * 4
    assert frame["id"].nunique() == 100 and 0.2 < frame["obese"].mean() < 0.9
    assert (frame.groupby("id", observed=True)["bmi"].nunique() == 1).all()


def test_dropout_is_monotone():
    plan = two_arms(terms="(1 | id)", units=2000, truth={"variances": {"id": 1}}, within=["visit"], dropout=0.25)
    lost = synthetic_datasets(load_plan(plan))[1]["data"].frame["y"].isna().to_numpy().reshape(-1, 4)
    assert (lost[:, :-1] <= lost[:, 1:]).all() and lost[:, -1].mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (two_arms(truth={"coefficients": {"arm[B]": 1}}), "Did you mean 'arm[b]'"),
        (two_arms("count", "quasipoisson"), "quasi-likelihood cannot be the truth"),
        (two_arms(terms="(1 | id)", within=["visit"]), "No variance is stated for id"),
        (two_arms(terms="(1 | id)"), "several rows a unit"),
        (two_arms("grade", "ordinal"), "rising thresholds"),
        (two_arms("event", "binomial", truth={"dispersion": 2}), "no free, constant dispersion"),
        (two_arms("count", "poisson", truth={"coefficients": {"Intercept": 500}}), "scale of the link"),
        (two_arms("Surv(y, event)", "cox"), "length of follow-up"),
        (two_arms("I(y * x)"), "under `derive`"),
        (two_arms(terms="weight"), "type of 'weight' is unknown"),
        (two_arms(data={"where": "x > 5 and x < 4"}), "Too few simulated rows"),
        (two_arms(within=["x"]), "no short list of values"),
    ],
)
def test_what_cannot_be_simulated_is_refused(plan, words):
    with pytest.raises(lrreport.InputError) as caught:
        lrreport.run(plan, synthetic=True)
    assert words in str(caught.value)


def test_a_synthetic_run_reads_no_data_and_has_its_own_folder(study):
    study.data.write_text("not a table")
    assert study.call("run", study.plan, "--synthetic", "--format", "none").startswith("SYNTHETIC")
    for name in ("results.json", "manifest.json"):
        assert "SYNTHETIC" in (study.folder / "plan-synthetic" / name).read_text(encoding="utf-8")
    assert not study.out.exists()


def test_a_filter_and_a_numerical_response_need_declaring_only_for_a_lock(tmp_path):
    data = {"where": "ITTFL == 'Y' and weeks >= 2", "columns": {"arm": {"type": "factor", "levels": ["a", "b"]}}}
    plan = two_arms(data=data, units=40)
    assert lrreport.check(plan).comparisons["main"].df == 1
    assert lrreport.run(plan, synthetic=True).comparisons["main"].rows == 40
    (path := tmp_path / "plan.yaml").write_text(json.dumps(plan))
    with pytest.raises(lrreport.InputError, match="ITTFL"):
        lrreport.lock(path)
    plan["comparisons"]["main"]["where"] = "weeks < 9"  # the share of rows that this keeps is anybody's guess
    with pytest.raises(lrreport.InputError, match="weeks"):
        lrreport.run(plan, synthetic=True)


def test_a_score_that_is_also_read_as_categories_is_simulated_in_whole_numbers():
    plan = two_arms("visit", truth={"coefficients": {"Intercept": 2.5}})
    plan["comparisons"]["main"]["sensitivity"] = {"ranks": {"family": "ordinal"}}
    results = lrreport.run(plan, synthetic=True)
    assert results.comparisons["main"].sensitivity["ranks"].df == 1
    assert set(synthetic_datasets(load_plan(plan))[1]["data"].frame["visit"]) == {1, 2, 3, 4}


def test_a_condition_may_guard_the_next_one():
    plan = two_arms(terms="x", data={"where": "x > 2 and log(x - 2) > -1"})
    assert lrreport.run(plan, synthetic=True).comparisons["main"].rows == 200
