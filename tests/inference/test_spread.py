"""The check of the tested effect's variance, and what follows where it is off."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import lrreport
from lrreport.inference.tests import bootstrap
from tests.inference.support import codes, compare, quick


def arms(sizes, sds, effect=0.0, seed=1):
    rng, arm = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    frame = pd.DataFrame({"arm": np.array(list("abcdefghijkl"))[arm], "x": rng.normal(size=len(arm))})
    return frame.assign(y=rng.normal(effect * (arm == 1), np.array(sds)[arm]))


def crossed(slope, subjects=16, items=12):
    rng, (subject, item, second) = np.random.default_rng(2), np.indices((subjects, items, 2)).reshape(3, -1)
    t = second - 0.5
    level, own = rng.normal(size=(2, subjects))[:, subject] + rng.normal(size=(2, items))[:, item]
    frame = pd.DataFrame({"subject": subject.astype(str), "item": item.astype(str), "t": t})
    return frame.assign(y=rng.normal(level + t * (0.4 + slope * own)))


def said(result):
    (finding,) = (each for each in result.findings if each.code == "misspecified")
    return finding


def row(result):
    return next(iter(next(iter(result.contrasts.values())).rows.values()))


@pytest.mark.parametrize("sds", [(1, 2), (2, 1)])
def test_unequal_variances_get_hc2_with_the_ratio_and_a_model_that_fits(sds):
    frame = arms((90, 30), sds, 0.6)
    result, fit = compare("y ~ x", "y ~ x + arm", frame), smf.ols("y ~ x + arm", frame).fit()
    se, usual = fit.HC2_se["arm[T.b]"], fit.bse["arm[T.b]"]
    assert (result.calibration, said(result).severity) == ("robust", "note")
    assert result.tests.robust.statistic == approx((fit.params["arm[T.b]"] / se) ** 2, rel=1e-8)
    assert (row(result).se, row(result).p) == approx((se, result.p), rel=1e-6)
    assert f"{(se / usual) ** 2:.2f} times" in said(result).message
    assert "dispersion: ~ arm" in said(result).remedy
    assert result.tests.f.p == approx(fit.pvalues["arm[T.b]"], rel=1e-8)
    assert result.tests.f.doubt


def test_unequal_variances_in_two_equal_groups_do_not_bear_on_the_test():
    result = quick("y ~ 1", "y ~ arm", arms((40, 40), (1, 3)))
    assert (result.calibration, codes(result)) == ("f", set())


def test_a_planned_test_stays_with_a_warning_only_where_it_is_clearly_off():
    off, right = (quick("y ~ x", "y ~ x + arm", arms((90, 30), (1, sd)), calibration="f") for sd in (3, 1))
    assert (off.calibration, off.p, said(off).severity) == ("f", off.tests.f.p, "warning")
    assert off.tests.robust.p > off.p
    assert not codes(right)


def test_the_test_does_not_depend_on_order_reference_or_units():
    frame = arms((10, 15, 25, 30), (3, 2, 1, 1), 1.5)
    changed = frame.iloc[::-1].assign(arm=frame.arm.replace("a", "z"), x=1e4 * frame.x + 7, y=frame.y / 1e3)
    one, other = (quick("y ~ x", "y ~ x + arm", each) for each in (frame, changed))
    assert one.calibration == "robust"
    assert other.p == approx(one.p, rel=1e-7)


def test_many_restrictions_get_boxs_f_which_in_equal_groups_keeps_the_statistic():
    frame = arms([12] * 12, [4] * 2 + [1] * 10)
    result, variances = quick("y ~ 1", "y ~ arm", frame), frame.groupby("arm").y.var().to_numpy()
    test, centred = result.tests.robust, (np.eye(12) - 1 / 12) * variances
    assert test.statistic == approx(stats.f_oneway(*(each for _, each in frame.groupby("arm").y)).statistic, rel=1e-8)
    # Box's df from the sample variances, of which ours takes away the bias.
    assert 1 < test.df / (np.trace(centred) ** 2 / np.trace(centred @ centred)) < 1.4


def test_heavy_tails_get_the_score_test_and_limits_that_agree_with_it():
    rng, frame = np.random.default_rng(3), arms((100, 100), (1, 1))
    frame["y"] = rng.poisson(4 * np.exp(rng.normal(0.5 * (frame.arm == "b"), 1.3)))
    result = compare("y ~ 1", "y ~ arm", frame, "negative_binomial")
    # With one mean and one dispersion under the smaller model, the score statistic is Welch's.
    welch = stats.ttest_ind(*(each for _, each in frame.groupby("arm").y), equal_var=False)
    assert result.tests.robust.statistic == approx(welch.statistic**2, rel=1e-6)
    assert result.tests.bootstrap is None
    assert row(result).p == approx(result.p, rel=1e-4)


def test_binary_rows_cannot_be_off_but_a_poisson_model_of_them_is():
    frame = arms((150, 150), (1, 1), 0.3).eval("y = 1 * (y > 0)")
    right, wrong = (quick("y ~ x", "y ~ x + arm", frame, family) for family in ("binomial", "poisson"))
    assert (right.calibration, codes(right)) == ("chi2", set())
    assert "`link: log`" in said(wrong).remedy
    assert stats.norm.isf(wrong.p / 2) == approx(stats.norm.isf(right.p / 2), abs=0.05)


def test_crossed_slopes_get_the_variance_of_the_quasi_f_test():
    frame = crossed(0.8)
    result = compare("y ~ (1 | subject) + (1 | item)", "y ~ t + (1 | subject) + (1 | item)", frame)
    every = smf.ols("y ~ t * (subject + item)", frame).fit()
    means = (frame.groupby([way, "t"]).y.mean().unstack().diff(axis=1).iloc[:, 1] for way in ("subject", "item"))
    quasi = sum(each.var() / len(each) for each in means) - 4 * every.scale / len(frame)
    assert result.fits["full"].coefficients["t"].se == approx(np.sqrt(quasi), rel=0.05)
    assert 11 < result.tests.robust.df2 < 26
    assert row(result).p == approx(result.p, rel=1e-4)
    assert said(result).remedy.endswith(("a random slope for t by item.", "a random slope for t by subject."))


def test_with_few_sites_the_rows_show_unequal_variances():
    frame = arms((120, 40), (1, 3), 1.0).assign(site=np.arange(160) % 4)
    frame["y"] += frame.site
    result = compare("y ~ (1 | site)", "y ~ arm + (1 | site)", frame.astype({"site": str}))
    fixed = smf.ols("y ~ arm + C(site)", frame).fit()
    assert row(result).se == approx(fixed.HC2_se["arm[T.b]"], rel=0.02)
    assert result.tests.robust.df2 > 30


def test_overdispersed_rows_do_not_hide_that_few_clusters_carry_the_effect():
    rng, cluster = np.random.default_rng(1), np.arange(160) // 20
    counts = rng.poisson(3 * np.exp(0.6 * rng.normal(size=8)[cluster]) * rng.gamma(2, 0.5, 160))
    frame = pd.DataFrame({"y": counts, "cluster": cluster.astype(str), "arm": np.array(["a", "b"])[cluster % 2]})
    result = compare("y ~ (1 | cluster)", "y ~ arm + (1 | cluster)", frame, "poisson")
    assert result.tests.robust.method.endswith("160 units")
    assert 5 < result.tests.robust.df2 < 10  # the t test of the clusters' means has 6


def test_a_test_of_variances_allows_for_heavy_tails():
    frame = arms((150, 150), (1, 1)).assign(y=np.random.default_rng(4).laplace(size=300))
    models = {name: {"family": "gaussian", "formula": "y ~ 1"} for name in ("one", "two")}
    models["two"]["dispersion"] = "~ arm"
    plan = {"lrreport": 1, "data": {}, "models": models, "comparisons": {"c": {"models": [*models]}}}
    result = lrreport.run(plan | {"settings": {"diagnostics": False}}, frame, jobs=1).comparisons["c"]
    assert result.calibration == "robust"
    assert result.tests.robust.statistic < result.g2 / 1.5  # Laplace's kurtosis inflates G² 2.5 times


def test_a_search_is_judged_by_the_robust_p_of_what_it_chose():
    frame = arms((90, 30), (1, 3), seed=5)
    frame["y"] -= frame.groupby("arm").y.transform("mean") - 1.05 * (frame.arm == "b")
    models = {name: {"family": "gaussian", "formula": f"y ~ {terms}"} for name, terms in (("l", 1), ("u", "arm + x"))}
    plan = {"lrreport": 1, "data": {}, "models": models, "searches": {"s": {"lower": "l", "upper": "u"}}}
    found = lrreport.run(plan | {"settings": {"diagnostics": False, "replicates": 199}}, frame, jobs=1).searches["s"]
    assert found.naive_p < 0.01
    assert found.p > 0.05
    assert "misspecified" in codes(found)


def test_a_costly_check_of_chi_squared_stops_early_unless_the_plan_sets_the_number(monkeypatch):
    monkeypatch.setattr(bootstrap, "_FIRST_LOOK_BUDGET", 0)
    frame = arms((800, 800), (1, 1)).eval("y = 1 * (y > x)")
    early, planned = (quick("y ~ x", "y ~ x + arm", frame, "binomial", replicates=count) for count in (None, 199))
    assert early.calibration == "chi2"
    assert (early.tests.bootstrap.replicates, planned.tests.bootstrap.replicates) == (99, 199)


def test_an_outlier_is_not_hidden_by_the_robust_error_that_it_inflates():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"arm": np.repeat(["a", "b"], [45, 15]), "y": np.r_[rng.normal(size=59), 25]})
    result = lrreport.compare("y ~ 1", "y ~ arm", frame)
    assert result.calibration == "robust"
    assert result.influence.named == ["60"]
