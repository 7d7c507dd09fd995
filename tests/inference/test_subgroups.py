"""Score limits within strata, and subgroups."""

import numpy as np
import pytest

import lrreport
from lrreport.errors import InputError
from tests.inference.support import quick
from tests.inference.test_trial import DATA, REFERENCE
from tests.mixed import clustered

TWO = DATA[DATA["arm"] != "c"].reset_index(drop=True)
EFFECT = {"compare": {"arm": ["b", "a"]}}


def scored(formula, data=DATA, calibration="chi2", **keys):
    contrasts = {"e": EFFECT | {"interval": "score"} | keys}
    return quick(formula, f"{formula} + arm", data, "binomial", calibration=calibration, contrasts=contrasts)


def analysed(small, large, data=TWO, unit=None, contrasts=None, **keys):
    contrasts = {"e": EFFECT} if contrasts is None else contrasts
    comparison = {"models": ["small", "large"], "calibration": "chi2", "contrasts": contrasts} | keys
    plan = {"lrreport": 1, "data": {"unit": unit}, "models": {"small": small, "large": large}}
    plan |= {"comparisons": {"main": comparison}, "settings": {"replicates": 0, "diagnostics": False}}
    return lrreport.run(plan, data, jobs=1).comparisons["main"]


def survival(**keys):
    small, large = ({"family": "cox", "formula": f"Surv(time, event) ~ x{more}"} for more in ("", " + arm"))
    return analysed(small, large, **keys)


@pytest.mark.parametrize(
    ("formula", "scale", "case"),
    [
        ("good ~ site", "difference", "difference"),
        ("good ~ site", "ratio", "ratio"),
        ("good ~ 1", "difference", "plain"),
    ],
)
def test_score_limits_against_a_numerical_search(formula, scale, case):
    row = scored(formula, scale=scale).contrasts["e"].rows["all"]

    assert [row.estimate, row.lower, row.upper] == pytest.approx(REFERENCE["score"][case], abs=1e-6)


def test_with_no_effect_the_score_test_is_cmh():
    found = scored("good ~ site + sex", TWO, "cmh")

    assert found.contrasts["e"].rows["all"].p == pytest.approx(found.p)


def test_score_limits_exist_where_a_group_has_no_event():
    data = TWO.assign(good=TWO["good"] * (TWO["arm"] == "b"))

    difference, ratio = (
        scored("good ~ site", data, scale=s).contrasts["e"].rows["all"] for s in ("difference", "ratio")
    )

    assert 0 < difference.lower < difference.estimate < difference.upper < 1
    assert (ratio.infinite, ratio.upper, ratio.p) == ("+", None, pytest.approx(difference.p))
    assert ratio.lower > 1


@pytest.mark.parametrize(("formula", "keys"), [("good ~ x", {}), ("good ~ site", {"scale": "odds_ratio"})])
def test_score_limits_are_refused_where_they_have_no_meaning(formula, keys):
    with pytest.raises(InputError, match=r"[Ss]core"):
        scored(formula, **keys)


@pytest.mark.parametrize("data", [TWO, TWO.assign(sex=(TWO["sex"] == "m") + 1.0)])
def test_hazard_ratios_and_the_interaction_against_coxph(data):
    found, expected = survival(data=data, subgroups=["sex"]).subgroups["sex"], REFERENCE["subgroups"]

    assert (found.g2, found.df) == (pytest.approx(expected["g2"], abs=1e-7), 1)
    assert [row.estimate for row in found.rows.values()] == pytest.approx(expected["ratios"])
    assert [row.se for row in found.rows.values()] == pytest.approx(expected["se"])
    assert sum(each.events for row in found.rows.values() for each in row.groups.values()) == TWO["event"].sum()


def test_subgroups_are_exploratory_unless_they_and_their_comparison_are_prespecified():
    planned = {"columns": "sex", "status": "prespecified"}
    cases = [("sex", "prespecified"), (planned, "prespecified"), (planned, "exploratory")]

    found = [survival(subgroups=subgroups, status=status).subgroups["sex"].prespecified for subgroups, status in cases]

    assert found == [False, True, False]


@pytest.mark.parametrize("visit", [{"at": {"stage": "v4"}}, {"by": "stage"}])
def test_at_one_visit_each_subgroup_has_its_own_effect_at_that_visit(visit):
    complete = clustered.DATA[clustered.DATA.groupby("patient")["y"].transform("size") == 4].reset_index(drop=True)
    data = complete.assign(late=np.where(complete["site"] > 4, "yes", "no"))[lambda rows: rows["arm"] != "c"]
    small = clustered.model("y ~ stage", correlation=clustered.UNSTRUCTURED, estimation="reml")
    last = {"e": EFFECT | visit}

    found = analysed(small, small | {"formula": "y ~ stage * arm"}, data, "patient", last, subgroups="late")

    means = data[data["stage"] == "v4"].groupby(["late", "arm"])["y"].mean().unstack()
    assert [row.estimate for row in found.subgroups["late"].rows.values()] == pytest.approx(
        list(means["b"] - means["a"])
    )


def test_with_three_arms_and_no_contrast_each_is_set_against_the_first():
    small, large = ({"family": "cox", "formula": f"Surv(time, event) ~ x{more}"} for more in ("", " + arm"))

    default = analysed(small, large, DATA, contrasts={}, subgroups="sex").subgroups["sex"]

    assert list(default.effects) == ["arm/b vs a", "arm/c vs a"]
    assert default.rows == survival(data=DATA, subgroups="sex").subgroups["sex"].rows


def test_an_ordinal_response_has_a_common_odds_ratio_in_each_subgroup():
    small, large = ({"family": "ordinal", "formula": f"I(good + event) ~ {terms}"} for terms in ("1", "arm"))
    rows = analysed(small, large, contrasts={}, subgroups=["sex"]).subgroups["sex"].rows

    assert [row.estimate > 0 for row in rows.values()] == [True, True]
    assert sum(group.units for row in rows.values() for group in row.groups.values()) == len(TWO)


def test_subgroups_have_the_rows_of_their_analysis_where_a_missing_response_counts_as_none():
    small, large = ({"family": "binomial", "formula": f"good ~ site{more}"} for more in ("", " + arm"))
    gaps = TWO.assign(good=TWO["good"].mask(TWO.index % 7 == 0))

    filled = analysed(small, large, gaps, subgroups="sex", missing={"value": 0})

    assert filled.subgroups == analysed(small, large, gaps.fillna({"good": 0}), subgroups="sex").subgroups


def test_a_thin_or_incomplete_subgroup_costs_the_analysis_nothing():
    rare = np.where((TWO["arm"] == "a") & (TWO.index < 9), "few", np.where(TWO["x"] > 0, "high", "low"))
    data = TWO.assign(rare=rare, same="all", sex=TWO["sex"].mask(TWO.index < 5))

    found = survival(data=data, subgroups=["rare", "same", "sex"])

    assert found.p == survival().p
    assert found.subgroups["rare"].rows["few"].estimate is None
    assert found.subgroups["rare"].rows["low"].lower > 0
    assert found.subgroups["sex"].missing == 5
    assert not found.subgroups["same"].rows
    assert "not_assessed" in {each.code for each in found.findings}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"subgroups": "x"}, "cut"),
        ({"subgroups": "arm"}, "set by the contrast"),
        ({"subgroups": {"columns": "sex", "contrast": "f"}}, "no contrast"),
        ({"subgroups": "sex", "contrasts": {"e": EFFECT | {"by": "site"}}}, "effect of one variable"),
    ],
)
def test_faults_in_subgroups(keys, cause):
    with pytest.raises(InputError, match=cause):
        survival(**keys)
