from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lrreport
from lrreport.errors import InputError


def plan_of(small, large, family="gaussian", data=None, model=None, comparison=None, settings=None, **keys):
    return {
        "lrreport": 1,
        "data": data or {"independent_rows": True},
        "allocation": "arm",
        "models": {
            name: {"family": family, "formula": each} | (model or {}) for name, each in (("a", small), ("b", large))
        },
        "comparisons": {"main": {"models": ["a", "b"], "calibration": "randomisation"} | (comparison or {})},
        "settings": {"diagnostics": False} | (settings or {}),
    } | keys


def rerandomised(frame, *models, **keys):
    return lrreport.run(plan_of(*models, **keys), frame, jobs=1).comparisons["main"]


def trial(units=10, rows=1, arms=2):
    rng, unit = np.random.default_rng(4), np.repeat(np.arange(units), rows)
    y = rng.normal(unit % arms + rng.normal(size=units)[unit])
    return pd.DataFrame(
        {"id": unit, "arm": np.array(list("cde"))[unit % arms], "x": rng.normal(size=len(unit)), "y": y}
    ).assign(pair=unit // 2, visit=np.tile(np.arange(rows), units), time=np.exp(y), count=rng.poisson(np.exp(y / 2)))


@pytest.mark.parametrize(("units", "arms"), [(10, 2), (9, 3)])
def test_an_enumerated_p_is_that_of_scipys_permutation_test(units, arms):
    frame = trial(units, arms=arms)
    groups = [each.to_numpy() for _, each in frame.groupby("arm").y]
    exact = stats.permutation_test(
        groups, lambda *each, axis: stats.f_oneway(*each, axis=axis).statistic, alternative="greater", vectorized=True
    )
    result = rerandomised(frame, "y ~ 1", "y ~ arm")
    assert result.p == pytest.approx(exact.pvalue, abs=1e-12)
    assert (result.tests.randomisation.allocations, result.tests.randomisation.mc_se) == (
        len(exact.null_distribution),
        0,
    )


def test_a_trial_with_too_many_allocations_to_count_is_tested():
    result = rerandomised(trial(120), "y ~ 1", "y ~ arm", settings={"replicates": 199})
    assert (result.tests.randomisation.allocations, result.p) == (None, 1 / 200)


def test_pairs_as_strata_give_the_test_of_signs_flipped():
    frame = trial(16)
    differences = np.diff(frame.y.to_numpy().reshape(-1, 2)).ravel()
    exact = stats.permutation_test([differences], np.mean, permutation_type="samples")
    assert rerandomised(frame, "y ~ 1", "y ~ arm", allocation_strata="pair").p == pytest.approx(exact.pvalue)


def test_a_balanced_table_gives_fishers_exact_test():
    frame = pd.DataFrame({"arm": list("ccdd"), "y": [1, 0, 1, 0], "n": [1, 5, 5, 1]})
    result = rerandomised(frame, "y ~ 1", "y ~ arm", "binomial", model={"frequency": "n"})
    assert result.p == pytest.approx(stats.fisher_exact([[1, 5], [5, 1]]).pvalue)


@pytest.mark.parametrize(
    ("small", "family", "model"),
    [
        ("count ~ x", "poisson", {}),
        ("y ~ x + (1 | id)", "gaussian", {}),
        ("y ~ x", "gaussian", {"correlation": {"type": "exchangeable"}}),
        ("Surv(time, x > -1) ~ visit", "cox", {}),
    ],
)
def test_whole_units_are_permuted_and_derived_columns_follow(small, family, model):
    frame, data = trial(6, rows=4), {"unit": "id", "derive": {"dose": "(arm == 'd') * (visit + 1)"}}
    keys = {"family": family, "data": data, "model": model}
    result = rerandomised(frame, small, small + " + dose", **keys)
    keys |= {"comparison": {"calibration": "chi2"}, "settings": {"replicates": 0}}
    worlds = (frame.assign(arm=np.where(frame.id.isin(each), "d", "c")) for each in combinations(range(6), 3))
    values = np.array([rerandomised(world, small, small + " + dose", **keys).g2 for world in worlds])
    assert result.p == pytest.approx(np.mean(values >= result.g2 - 1e-6))
    assert (result.tests.randomisation.unit, result.tests.randomisation.allocations) == ("id", 20)


@pytest.mark.parametrize(
    ("small", "family", "model"),
    [
        ("I(y > 0.5) ~ x", "binomial", {"estimation": "firth"}),
        ("Surv(time, count > 0) ~ x:log(elapsed())", "cox", {}),
        ("Surv(time, count > 0) ~ x", "fine_gray", {"competing": "count == 0"}),
    ],
)
def test_each_allocation_is_refitted_by_the_models_own_objective(small, family, model):
    frame = trial(30).assign(block=[0] * 3 + [*range(1, 28)])  # only the first three can change arms
    keys = {"family": family, "model": model, "allocation_strata": "block"}
    worlds = (frame.assign(arm=[*arms, *frame.arm[3:]]) for arms in ("cdc", "dcc", "ccd"))
    own, *others = (rerandomised(world, small, small + " + arm", **keys) for world in worlds)
    test, largest = own.tests.randomisation, max(each.tests.randomisation.statistic for each in others)
    assert test.simulated_tail.x[-1] == pytest.approx(largest, abs=1e-5)
    assert own.g2 is None or test.statistic == pytest.approx(own.g2)


def test_drawn_allocations_agree_with_all_of_them():
    frame, keys = trial(12).assign(site=[0] * 4 + [1] * 8), {"allocation_strata": "site"}
    exact = rerandomised(frame, "x ~ y", "x ~ y + arm", **keys).tests.randomisation
    drawn = rerandomised(frame, "x ~ y", "x ~ y + arm", settings={"replicates": 399}, **keys).tests.randomisation
    assert (exact.enumerated, drawn.enumerated, drawn.allocations) == (True, False, 420)
    assert drawn.p == pytest.approx(exact.p, abs=3 * drawn.mc_se)


def test_intervals_still_allow_for_repeated_units():
    frame, keys = trial(12, rows=3), {"data": {"unit": "id"}, "settings": {"diagnostics": True}}
    auto = rerandomised(frame, "y ~ 1", "y ~ arm", comparison={"calibration": "auto"}, **keys)
    assert rerandomised(frame, "y ~ 1", "y ~ arm", **keys).contrasts == auto.contrasts
    assert {contrast.variance for contrast in auto.contrasts.values()} == {"robust"}


@pytest.mark.parametrize(
    ("small", "large", "keys", "cause"),
    [
        ("y ~ arm + x", "y ~ arm * x", {}, "depends on the allocation"),
        ("y ~ 1", "y ~ arm + x", {}, "adds more than"),
        ("y ~ 1", "y ~ x", {}, "neither model reads"),
        ("y ~ 1", "y ~ arm", {"comparison": {"where": "arm == 'c' or x > 0"}}, "which rows are analysed"),
        ("y ~ 1", "y ~ arm", {"allocation_strata": "arm"}, "no stratum"),
    ],
)
def test_a_null_that_permuting_does_not_test_is_refused(small, large, keys, cause):
    result = rerandomised(trial(20), small, large, **keys)
    assert result.verdict == "refused"
    assert cause in result.findings[0].message


def test_the_plan_must_name_the_allocation():
    with pytest.raises(InputError, match="what was randomised"):
        rerandomised(trial(), "y ~ 1", "y ~ arm", allocation=None)


def test_too_few_allocations_draw_a_warning():
    result = rerandomised(trial(6), "y ~ 1", "y ~ arm")
    assert any(each.code == "sparse" and "20 allocations" in each.message for each in result.findings)
