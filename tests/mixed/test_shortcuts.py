"""The quicker routes for random slopes and for large crossed models give what the general ones give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from lrreport.engine.mixed import frailty, linear, matrices, patterns
from lrreport.engine.mixed.factor import ColumnSums
from lrreport.engine.mixed.laplace import Laplace
from lrreport.engine.mixed.slopes import RandomSlopes
from lrreport.engine.model import Sample
from tests.assembling import slopes
from tests.mixed.clustered import DATA, assembled, fitted, model

GRADED = DATA.assign(grade=pd.Categorical(np.digitize(DATA.y, [-1, 0.5]), ordered=True))
SLOPES = {
    "binomial": model("event ~ x + arm + (1 + x | patient)", "binomial"),
    "uncorrelated": model("event ~ x + (1 + x || patient)", "binomial", link="cloglog"),
    "three effects": model("count ~ x + offset(log(w)) + (1 + x + week | patient)", "poisson"),
    "dispersion": model("count ~ x + (1 + x | patient)", "negative_binomial", dispersion="~ x"),
    "zero part": model("count ~ x + (1 + x | patient)", "poisson", zero_inflation="~ x"),
    "effects in the zero part": model("count ~ x", "poisson", hurdle="~ x + (1 + x | patient)"),
    "ordinal": model("grade ~ x + (1 + x | patient)", "ordinal"),
}


@pytest.mark.parametrize("spec", SLOPES.values(), ids=SLOPES)
def test_random_slopes_have_laplaces_gradient_and_its_exact_slopes(spec):
    built, rng = assembled(spec, GRADED), np.random.default_rng(1)
    engine, general = built.model, Laplace(built.model.fixed, built.model.factors)
    theta = next(engine.starts(built.sample))[0] + rng.normal(0, 0.1, engine.size)
    copies = rng.integers(0, 3, len(DATA))[engine.clusters]
    sample = Sample(built.sample.y, copies[None].astype(float))

    found, expected = (each.derivatives(theta[None], sample) for each in (engine, general))

    differences = slopes(lambda at: general.derivatives(at, sample).gradient, theta, 1e-4)
    assert isinstance(engine, RandomSlopes)
    assert found.value == pytest.approx(expected.value, abs=1e-8)
    assert found.gradient == pytest.approx(expected.gradient, abs=1e-6)
    assert found.neg_hessian[0] == pytest.approx(-differences, abs=2e-4)


def test_columns_are_summed_over_groups_of_any_sizes():
    rng = np.random.default_rng(2)
    groups = rng.permutation(np.arange(9).repeat([1, 1, 2, 3, 4, 5, 9, 17, 40]))
    columns, values = rng.normal(size=(3, len(groups))), rng.normal(size=(2, 4, len(groups)))

    expected = np.einsum("ci,abi,gi->cabg", columns, values, groups == np.arange(9)[:, None])

    assert ColumnSums(groups, columns)(values) == pytest.approx(expected)


@pytest.mark.parametrize("estimation", ["ml", "reml"])
@pytest.mark.parametrize("terms", ["(1 | patient) + (1 | rater)", "(1 + x | patient) + (1 | rater) + (1 | stage)"])
def test_a_costly_crossed_fit_reaches_the_same_maximum(terms, estimation, monkeypatch):
    spec = model(f"y ~ x + {terms}", estimation=estimation)
    exact = fitted(spec)
    monkeypatch.setattr(linear, "_COSTLY_ORDER", 1)

    spared = fitted(spec)

    assert spared.maximum == pytest.approx(exact.maximum, abs=1e-5)
    assert spared.theta[:2] == pytest.approx(exact.theta[:2], abs=1e-4)
    assert spared.covariance[:2, :2] == pytest.approx(exact.covariance[:2, :2], rel=2e-3)


@pytest.mark.parametrize("log_dispersion", [-24, -26, -28, -30])
def test_a_dispersion_at_its_limit_leaves_the_standard_errors_of_the_poisson(log_dispersion):
    formula = "count ~ x + (1 + x | patient)"
    steady = DATA.assign(count=np.random.default_rng(1).binomial(40, special.expit(DATA.y / 4 - 1)))
    limit, fit = (fitted(model(formula, family), steady) for family in ("poisson", "negative_binomial"))
    assert fit.loglik == pytest.approx(limit.loglik, abs=1e-6)
    fit = replace(fit, theta=np.insert(limit.theta, 2, log_dispersion))
    assert fit.covariance[:2, :2] == pytest.approx(limit.covariance[:2, :2], rel=1e-5)


def test_separation_in_a_frailty_model_leaves_the_scores_of_the_other_rows():
    rng, spared = np.random.default_rng(1), DATA.patient.isin(DATA.patient.unique()[:4]) & (DATA.x > 0)
    data = DATA.assign(t=rng.exponential(np.exp(DATA.y)), died=1 - spared, spared=1 * spared)
    whole = fitted(model("Surv(t, died) ~ x + spared + (1 | patient)", "cox"), data)
    (direction,) = whole.separation["mean"].free.T
    assert np.abs(whole.model.scores(whole.theta, whole.sample) @ direction).max() < 1e-6


def test_many_frailties_have_the_gradient_that_few_have(monkeypatch):
    built = assembled(model("Surv(cost, event) ~ x + (1 + x | patient) + (1 | rater)", "cox"))
    theta, start = np.full((1, built.model.size), 0.4), np.zeros((1, built.model.effect_count))
    dense = built.model._by_row(theta, built.sample, start).slopes
    monkeypatch.setattr(frailty, "_MANY_EFFECTS", 0)

    assert np.array(built.model._by_row(theta, built.sample, start).slopes) == pytest.approx(np.array(dense), abs=1e-9)


@pytest.mark.parametrize(
    ("keys", "is_taken"),
    [
        ({"formula": "y ~ x + arm + (1 + x | patient) + (1 | rater)"}, True),
        ({"formula": "y ~ x + arm + (1 + x || patient) + (1 | rater)"}, False),
        ({"formula": "y ~ x + (1 + week | patient) + (1 | rater)"}, False),
        ({"formula": "y ~ x + (1 + x | patient) + (1 | site)"}, False),
        ({"formula": "y ~ x + (1 + x | patient) + (1 | rater)", "precision": "w"}, False),
    ],
)
def test_a_covariance_is_taken_over_only_by_a_model_that_has_the_same(keys, is_taken):
    first, other, alone = (
        assembled(model("y ~ x + (1 + x | patient) + (1 | rater)")),
        *(assembled(model(**keys)) for _ in range(2)),
    )
    first.model.derivatives(np.full((1, first.model.size), 0.5), first.sample)
    theta = np.full((1, other.model.size), 0.5)

    other.model.take_over(first.model)

    assert (other.model.layout is first.model.layout) == is_taken
    for found, expected in zip(*(each.model.derivatives(theta, each.sample) for each in (other, alone)), strict=True):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize(("count", "width"), [(1, 4), (3, 1), (3, 5)])
def test_traces_over_patterns_are_those_of_the_products(count, width):
    rng = np.random.default_rng(1)
    slopes, inverse, spread = (
        half + half.mT for half in (rng.normal(size=(2, k, width, width)) for k in (6, count, count))
    )

    expected = np.einsum("miab,mpbc,mjcd,mpda->mij", slopes, inverse, slopes, spread)

    assert patterns._double_traces(slopes, inverse, spread) == pytest.approx(expected)


@pytest.mark.parametrize("estimation", ["ml", "reml"])
def test_the_best_mean_for_given_variances_has_no_slope(estimation):
    built = assembled(model("y ~ x + arm + (1 | patient) + (1 | rater)", estimation=estimation))
    theta, mean = np.full((1, built.model.size), 0.4), built.model.blocks["mean"]

    best = built.model.with_best_mean(theta, built.sample)

    assert built.model.derivatives(best, built.sample).gradient[0, mean] == pytest.approx(0, abs=1e-7)
    assert (best[0, mean.stop :] == 0.4).all()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("order", [5, 40, 333])
def test_inverses_agree_with_numpy_and_an_indefinite_matrix_is_marked(order, overwrite):
    half = np.random.default_rng(order).normal(size=(3, order, order))
    given = half @ half.mT + np.eye(order)
    given[1, 0, 0] = -1
    passed = given.copy()

    inverses, log_dets = matrices.invert(passed, overwrite=overwrite)

    np.testing.assert_allclose(inverses[::2], np.linalg.inv(given[::2]), atol=1e-10)
    assert log_dets[::2] == pytest.approx(np.linalg.slogdet(given[::2]).logabsdet)
    assert np.isnan(log_dets[1])
    assert overwrite or (passed == given).all()
