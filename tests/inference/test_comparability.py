"""No invalid comparison gets through, and what can be repaired is."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import lrreport
from tests.inference.support import codes, quick


def model(formula, family="gaussian", **keys):
    return {"formula": formula, "family": family, **keys}


REFUSED = [
    ("response_mismatch", model("normal ~ x"), model("positive ~ x + z"), "auto"),
    ("response_mismatch", model("I(normal - z) ~ x"), model("normal ~ x + z"), "auto"),
    ("measure_mismatch", model("count ~ x", "poisson"), model("count ~ x + z"), "auto"),
    ("measure_mismatch", model("binary ~ x", "binomial"), model("cbind(binary, misses) ~ x + z", "binomial"), "auto"),
    ("weights_mismatch", model("normal ~ x"), model("normal ~ x + z", frequency="w"), "auto"),
    ("weights_mismatch", model("normal ~ x", precision="w"), model("normal ~ x + z", frequency="w"), "auto"),
    ("weights_mismatch", model("normal ~ x", precision="w"), model("normal ~ x + z", precision="years"), "auto"),
    ("offset_mismatch", model("count ~ x", "poisson"), model("count ~ x + z + offset(log(years))", "poisson"), "auto"),
    ("objective_mismatch", model("count ~ x", "poisson"), model("count ~ x + z", "quasipoisson"), "auto"),
    ("equivalent", model("normal ~ arm * sex"), model("normal ~ 0 + arm:sex"), "auto"),
    ("equivalent", model("binary ~ arm", "binomial"), model("binary ~ arm", "binomial", link="probit"), "auto"),
    ("equivalent", model("log(positive) ~ x"), model("log10(positive) ~ I(2 * x)"), "auto"),
    ("invalid_calibration", model("normal ~ x"), model("normal ~ z + sex"), "chi2"),
    ("invalid_calibration", model("normal ~ x"), model("normal ~ z + sex"), "bootstrap"),
    ("invalid_calibration", model("normal ~ x"), model("normal ~ x + z"), "vuong"),
    ("invalid_calibration", model("normal ~ x"), model("normal ~ x + z"), "mixture"),
    ("invalid_calibration", model("normal ~ x"), model("normal ~ x + z"), "bootstrap"),
    ("invalid_calibration", model("binary ~ x", "binomial"), model("binary ~ x + z", "binomial"), "f"),
    ("invalid_calibration", model("count ~ x", "poisson"), model("count ~ x", "negative_binomial"), "wald"),
    ("invalid_calibration", model("count ~ x", "poisson"), model("count ~ x", "negative_binomial"), "vuong"),
    ("invalid_calibration", model("count ~ x", "quasipoisson"), model("count ~ x + z", "quasipoisson"), "chi2"),
    ("invalid_calibration", model("count ~ x", "quasipoisson"), model("count ~ z", "quasipoisson"), "auto"),
    ("invalid_calibration", *(model(f"normal ~ {x}", sampling_weights="w") for x in ("x", "x + z")), "f"),
    ("not_converged", model("I(x + z) ~ z"), model("I(x + z) ~ z + x"), "auto"),
]


@pytest.mark.parametrize(("code", "first", "second", "calibration"), REFUSED)
def test_refusals_name_their_cause_and_give_no_number(code, first, second, calibration, trial):
    for pair in ((first, second), (second, first)):
        result = quick(*pair, trial, calibration=calibration)
        assert (result.verdict, result.p, result.g2, result.df) == ("refused", None, None, None)
        assert not any(test for _, test in result.tests)
        assert next(finding for finding in result.findings if finding.code == code).remedy


HIDDEN = [
    (
        model("normal ~ w"),
        model("normal ~ factor(w)"),
        ["factor(w)[3] = 2*factor(w)[2]", "factor(w)[4] = 3*factor(w)[2]"],
    ),
    (model("normal ~ I(arm != 'a')"), model("normal ~ arm"), ["arm[c] = arm[b]"]),
    (model("normal ~ I(x + 2 * z)"), model("normal ~ x + z"), ["z = 2*x"]),
    (model("count ~ offset(log(years))", "poisson"), model("count ~ log(years)", "poisson"), ["log(years) = 1"]),
    (model("normal ~ x", dispersion=2), model("normal ~ x"), ["dispersion = 2"]),
    (model("count ~ x", "poisson"), model("count ~ x + z", "negative_binomial"), ["z = 0", "α = 0"]),
    (model("binary ~ 1", "binomial", link="probit"), model("binary ~ x", "binomial"), ["x = 0"]),
    (model("log2(positive) ~ x"), model("log(positive) ~ x + z"), ["z = 0"]),
]


@pytest.mark.parametrize(("smaller", "larger", "restrictions"), HIDDEN)
def test_nesting_that_formulas_hide(smaller, larger, restrictions, trial):
    result = quick(larger, smaller, trial)
    assert (result.verdict, result.relation, result.df) == ("valid", "nested", len(restrictions))
    assert [restriction.symbols for restriction in result.restrictions] == restrictions
    assert result.g2 == approx(-2 * result.loglik_difference)


def test_another_link_is_not_nested(trial):
    result = quick(model("binary ~ x", "binomial", link="probit"), model("binary ~ x + z", "binomial"), trial)
    assert (result.relation, result.g2, result.df, result.tests.chi2) == ("non-nested", None, None, None)


def restricted(trial, *restrictions):
    plan = {
        "lrreport": 1,
        "data": {},
        "models": {"free": model("normal ~ x + arm"), "held": {"from": "free", "restrict": list(restrictions)}},
        "comparisons": {"main": {"models": ["held", "free"]}},
        "settings": {"diagnostics": False},
    }
    return lrreport.run(plan, trial).comparisons["main"]


def test_restrictions_are_the_model_written_out(trial):
    result = restricted(trial, "arm[b] = arm[c]", "2 * x = -1e-1", "x = -0.05")
    written = quick("normal ~ I(arm != 'a') + offset(-0.05 * x)", "normal ~ x + arm", trial)
    assert (result.df, result.g2) == (2, approx(written.g2))
    held = result.fits["held"].coefficients
    assert (held["x"].estimate, held["x"].se) == (approx(-0.05), None)
    assert held["arm[b]"] == held["arm[c]"]


@pytest.mark.parametrize(
    ("restrictions", "says"),
    [(["x = 1", "x = 2"], "contradict"), (["arm[d] = 0"], "Did you mean"), (["x * arm[b] = 0"], "linear")],
)
def test_bad_restrictions_are_input_errors(restrictions, says, trial):
    with pytest.raises(lrreport.InputError, match=says):
        restricted(trial, *restrictions)


@pytest.mark.parametrize(
    ("family", "keys"),
    [("poisson", {"precision": "w"}), ("quasipoisson", {"dispersion": "~ arm"}), ("quasipoisson", {"dispersion": 2})],
)
def test_a_key_that_the_family_cannot_use_is_never_ignored(family, keys, trial):
    with pytest.raises(lrreport.InputError, match=next(iter(keys))):
        quick("count ~ x", "count ~ x + z", trial, family, **keys)


def test_both_models_lose_the_rows_that_either_lacks(trial):
    gaps = trial.assign(z=trial.z.mask(trial.index < 9))
    result = quick("normal ~ x", "normal ~ x + z", gaps)
    assert (result.rows, result.account[-1].step) == (87, "Missing z")
    assert result.g2 == approx(quick("normal ~ x", "normal ~ x + z", trial[9:]).g2)
    assert "rows_dropped" in codes(result)


def test_a_logged_response_is_a_density_of_the_original(trial):
    result = quick("log(positive) ~ 1", "log(positive) ~ x", trial)
    logs = np.log(trial.positive)
    expected = stats.lognorm.logpdf(trial.positive, logs.std(ddof=0), scale=np.exp(logs.mean())).sum()
    assert result.fits["reduced"].loglik == approx(expected, rel=1e-9)
    assert "jacobian" in codes(result)


@pytest.mark.parametrize(
    ("small", "large", "broken"),
    [
        ("x + x:arm", "x * arm", True),
        ("I(x^2)", "x + I(x^2)", True),
        ("x", "x + x:sex", True),
        ("x + arm", "x * arm", False),
        ("arm", "arm / x", False),
        ("x", "x + I(x^2)", False),
    ],
)
def test_broken_hierarchy_is_found(small, large, broken, trial):
    assert ("hierarchy" in codes(quick(f"normal ~ {small}", f"normal ~ {large}", trial))) == broken


def test_a_term_that_others_nearly_determine_is_weakly_identified(trial):
    assert "weakly_identified" in codes(
        quick("normal ~ x", "normal ~ x + near", trial.assign(near=trial.x + trial.z / 50))
    )
    assert "weakly_identified" not in codes(quick("normal ~ x", "normal ~ x + I(x^2) + z", trial))


def test_check_reports_what_a_run_would_refuse_and_fits_nothing(trial):
    models = {"a": model("normal ~ x"), "b": model("normal ~ x + arm"), "c": model("normal ~ z")}
    comparisons = {"nested": {"models": ["a", "b"]}, "apart": {"models": ["a", "c"], "calibration": "chi2"}}
    results = lrreport.check({"lrreport": 1, "data": {}, "models": models, "comparisons": comparisons}, trial)
    assert results.refused == ["apart"]
    assert (results.comparisons["nested"].df, results.comparisons["nested"].fits["b"].loglik) == (2, None)


def test_a_change_of_units_leaves_the_larger_model_as_it_was_written(trial):
    alone = quick("normal ~ 1", "normal ~ x + z", trial).fits["full"].coefficients["z"].estimate
    for terms in ("x", "x + arm + sex"):
        beside = quick(f"I(normal / 1000) ~ {terms}", "normal ~ x + z", trial)
        assert beside.fits["full"].coefficients["z"].estimate == approx(alone)


def test_the_restriction_on_a_calendar_year_is_stated_cleanly(trial):
    for term in ("I(year^2)", "log(year)"):
        result = quick("normal ~ year", f"normal ~ year + {term}", trial.assign(year=2000 + trial.index % 21))
        assert [restriction.symbols for restriction in result.restrictions] == [f"{term} = 0"]


def test_a_response_cannot_explain_itself(trial):
    with pytest.raises(lrreport.InputError, match="is the response"):
        quick("log(positive) ~ x", "log(positive) ~ x + positive", trial)


def test_vuongs_test_is_refused_where_one_model_has_a_coefficient_for_each_unit(trial):
    result = quick("normal ~ x + (1 | site)", "normal ~ x + site", trial, unit="site")
    assert (result.verdict, result.p) == ("refused", None)


def test_a_robust_test_is_refused_where_nothing_varies(trial):
    result = quick("count ~ 1", "count ~ arm", trial.assign(count=10), "poisson", sampling_weights="w")
    assert (result.verdict, result.p) == ("refused", None)
