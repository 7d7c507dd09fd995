"""Generalised linear models against stats::glm, MASS and clubSandwich (tests/reference/glm.R)."""

import numpy as np
import pytest
from pytest import approx

from tests.inference.conftest import REFERENCE
from tests.inference.support import compare

ARMS = {"compare": {"arm": ["b", "a"]}}


@pytest.mark.parametrize("name", REFERENCE["cases"])
def test_comparison_matches_r(name, trial):
    case = REFERENCE["cases"][name]
    quasi = case["family"].startswith("quasi")
    result = compare(
        case["small"],
        case["large"],
        trial,
        case["family"],
        link=case["link"],
        precision=case["precision"],
        calibration="f" if quasi else "chi2",
        contrasts={"difference": ARMS, "ratio": ARMS | {"scale": "ratio"}},
    )
    small, large = result.fits.values()
    assert result.df == case["df"]
    assert [small.deviance, large.deviance] == approx(case["deviance"], rel=1e-6)
    assert [row.estimate for row in large.coefficients.values()] == approx(case["estimate"], rel=1e-5, abs=1e-7)
    assert [row.se for row in large.coefficients.values()] == approx(case["se"], rel=1e-5)
    difference, ratio = (result.contrasts[scale].rows["all"] for scale in ("difference", "ratio"))
    assert [difference.estimate, difference.se] == approx(list(case["difference"].values()), rel=1e-5)
    assert [np.log(ratio.estimate), ratio.se] == approx(list(case["log_ratio"].values()), rel=1e-5)
    assert large.cross_check.agrees
    if quasi:
        assert (result.g2, large.loglik, large.aic, result.tests.chi2) == (None, None, None, None)
    else:
        assert [small.loglik, large.loglik] == approx(case["loglik"], rel=1e-9)
        assert result.g2 == approx(2 * (case["loglik"][1] - case["loglik"][0]), abs=1e-6)
    if case["wald"]:
        assert result.tests.wald.statistic == approx(case["wald"], rel=1e-5)
    if case["f_p"]:
        assert result.tests.f.p == approx(case["f_p"], rel=1e-5)
    if case["score"]:
        tested = large.coefficients["arm[b]"]
        assert result.tests.score.statistic == approx(case["score"], rel=1e-5)
        assert [tested.lower, tested.upper] == approx(case["profile"], abs=2e-4)
    if case["g2_without_7"]:
        assert result.influence.g2_without["7"] == approx(case["g2_without_7"], abs=1e-5)


def test_robust_test_and_intervals_match_club_sandwich(trial):
    result, expected = compare("normal ~ x", "normal ~ x + arm", trial, unit="site"), REFERENCE["robust"]
    test, coefficients = result.tests.robust, result.fits["full"].coefficients.values()
    assert result.calibration == "robust"
    assert [test.statistic, test.df2, test.p] == approx([expected["f"], expected["df2"], expected["p"]], rel=1e-6)
    assert [row.se for row in coefficients] == approx(expected["se"], rel=1e-6)
    assert [row.lower for row in coefficients] == approx(expected["lower"], rel=1e-6)
