"""A batch is only a quick way to do many separate fits."""

import numpy as np
import pytest
from pytest import approx

from lrreport.engine.families.binomial import Binomial
from lrreport.engine.families.counts import NegativeBinomial, Poisson
from lrreport.engine.links import link_named
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.integrators import integrator
from lrreport.engine.model import Sample
from lrreport.engine.nested import Embedding, fit_nested
from lrreport.engine.newton import ROUGH, Derivatives, maximise, solved_if_positive, standard_errors
from lrreport.engine.predictor import CrossProduct, Predictor
from lrreport.engine.regression import Regression


def regression(family, columns, dispersed=False):
    rows = len(columns)
    mean = Predictor("mean", np.linalg.qr(columns).Q.T * np.sqrt(rows), np.zeros(1))
    return Regression(family, [mean, *([Predictor.intercept("dispersion", rows)] if dispersed else [])])


@pytest.fixture
def columns():
    return np.c_[np.ones(40), np.random.default_rng(0).normal(size=(40, 3))]


def test_members_match_their_own_fits_from_any_start(columns):
    """About half of these Poisson samples put the dispersion on its boundary, as the start does."""
    model = regression(NegativeBinomial(link_named("log")), columns, dispersed=True)
    y = np.random.default_rng(1).poisson(4, (30, 40)).astype(float)
    alone = [model.fit(Sample(line[None])).loglik[0] for line in y]
    start = np.array([[-1.0, 0, 0, 0, -30]])
    assert model.fit(Sample(y), start).loglik == approx(alone, abs=1e-8)
    assert model.fit(Sample(y), start, tolerance=ROUGH).loglik == approx(alone, abs=ROUGH)


def test_weights_offsets_and_projectors_each_vary_along_the_batch(columns):
    family, rng = Poisson(link_named("log")), np.random.default_rng(2)
    model, y = regression(family, columns), rng.poisson(3, (1, 40)).astype(float)
    weights = rng.integers(0, 3, (4, 40))
    repeated = [
        regression(family, columns.repeat(w, axis=0)).fit(Sample(y.repeat(w, axis=1))).loglik[0] for w in weights
    ]
    assert model.fit(Sample(y, weights)).loglik == approx(repeated)

    within = np.array([np.diag(np.arange(4) < kept) for kept in (1, 2, 3)], dtype=float)
    fewer = [regression(family, columns[:, :kept]).fit(Sample(y)).loglik[0] for kept in (1, 2, 3)]
    assert model.fit(Sample(y), np.zeros((1, 4)), within=within).loglik == approx(fewer)

    absorbed = model.fit(Sample(y, offsets=(np.outer([0, 1, -2], columns[:, 1]),)))
    assert absorbed.loglik == approx([model.fit(Sample(y)).loglik[0]] * 3)


def test_a_member_that_cannot_be_fitted_fails_alone(columns):
    y = np.random.default_rng(3).poisson(3, (3, 40)).astype(float)
    offsets = np.array([[0], [np.nan], [0]])
    fits = regression(Poisson(link_named("log")), columns).fit(Sample(y, offsets=(offsets,)))
    assert fits.converged.tolist() == [True, False, True]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_found_exactly(link):
    x = np.array([-3, -2, -1, 0, 0, 1e-3, 2, 3])
    model = regression(Binomial(link_named(link)), np.c_[np.ones(8), x])
    for y, separated, supremum in (
        ([0, 0, 0, 0, 0, 1, 1, 1], 8, 0),
        ([0, 0, 0, 0, 1, 1, 1, 1], 6, -2 * np.log(2)),
        ([0, 0, 0, 1, 1, 0, 1, 1], 0, None),
    ):
        sample = Sample(np.array([y], dtype=float))
        fits = model.fit(sample)
        found = model.separation(fits.theta[0], sample)
        assert fits.converged[0]
        assert sum(len(each.rows) for each in found.values()) == separated
        assert supremum is None or fits.loglik[0] == approx(supremum, abs=1e-4)


@pytest.mark.parametrize("rows", [50, 70_000])
def test_cross_products_are_the_same_by_either_route(rows):
    rng = np.random.default_rng(4)
    left, weights = rng.normal(size=(6, rows)), rng.random((3, rows))
    for right in (left, left[:2] + 1):
        assert CrossProduct(left, right)(weights) == approx(np.einsum("bn,in,jn->bij", weights, left, right))


@pytest.mark.parametrize("count", [3, 200])
def test_a_batch_of_systems_is_solved_and_those_not_positive_are_named(count):
    rng = np.random.default_rng(5)
    roots, right = rng.normal(size=(count, 4, 9)), rng.normal(size=(count, 4, 2))
    matrices = roots @ roots.mT
    expected = np.linalg.solve(matrices, right)
    matrices[1] -= 2 * np.linalg.eigvalsh(matrices[1])[0] * np.eye(4)

    solved, positive = solved_if_positive(matrices, right)

    assert np.flatnonzero(~positive).tolist() == [1]
    assert solved[positive] == approx(expected[positive])


def test_standard_errors_of_a_batch_are_vast_only_where_there_is_no_information():
    information = np.array([[[4e6, 1e6], [1e6, 1e6]], [[4.0, 0], [0, 0]]])

    errors = standard_errors(information, np.eye(2))

    assert errors[0] == approx(np.sqrt(np.linalg.inv(information[0]).diagonal()))
    assert errors[1, 0] == approx(0.5)
    assert errors[1, 1] > 1e5


@pytest.mark.parametrize("known", [(True, False), (False, True), (True, True), (False, False)])
def test_a_nested_pair_has_one_statistic_whichever_fit_starts_the_other(columns, known):
    models = tuple(regression(NegativeBinomial(link_named("log")), columns[:, :k], dispersed=True) for k in (2, 4))
    embedding = Embedding(np.eye(5)[:, [0, 1, 4]], np.zeros(5))
    sample = Sample(np.random.default_rng(6).negative_binomial(2, 0.3, (60, 40)).astype(float))
    fits = [model.fit(sample) for model in models]
    starts = tuple(fit.theta[:1] if given else None for fit, given in zip(fits, known, strict=True))

    found = fit_nested(models, embedding, (sample, sample), starts, ROUGH)

    assert found.g2 == approx(2 * (fits[1].loglik - fits[0].loglik), abs=ROUGH)


def test_an_ascent_that_lands_beside_a_saddle_goes_on():
    def objective(theta, members):
        return Derivatives((theta**2 / 2 - theta**4 / 4)[:, 0], theta - theta**3, (3 * theta**2 - 1)[..., None])

    fits = maximise(objective, np.array([[1e-6], [0.5]]), 2, blocks=[slice(0, 1)], tolerance=ROUGH)
    assert fits.converged.all() and fits.theta[:, 0] == approx(1, abs=1e-2)


@pytest.mark.parametrize("deviation", [1.0, 1.3])
def test_refits_do_not_stop_at_a_variance_of_zero_that_is_no_maximum(deviation):
    fixed = regression(Binomial(link_named("logit")), np.ones((80, 1)))
    model = integrator(fixed, [Factor("site", np.arange(80) // 10, np.ones((1, 80)), (1,), ("mean",))], None, False)
    start = np.array([[0.1, deviation]])
    sample = Sample(model.simulate(start[0], np.random.default_rng(0), 200))

    fits = model.fit(sample, start, tolerance=ROUGH)

    assert fits.loglik == approx(model.fit(sample, fits.theta).loglik, abs=0.02)
