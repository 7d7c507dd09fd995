"""What every model of dependent rows must do, whatever its way of integrating."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from lrreport.engine.mixed.condensed import SeveralFactors
from lrreport.engine.mixed.system import System
from lrreport.engine.model import Options, Sample
from lrreport.engine.newton import ROUGH
from tests.assembling import slopes
from tests.mixed.clustered import AR1, DATA, EXCHANGEABLE, UNSTRUCTURED, assembled, fitted, model

MODELS = {
    "intercept": model("y ~ x + (1 | patient)"),
    "slopes by REML": model("y ~ x + (1 + x | patient)", estimation="reml"),
    "nested": model("y ~ x + (1 | site) + (1 + x | patient)", dispersion="~ x", precision="w"),
    "unstructured": model("y ~ x", correlation=UNSTRUCTURED),
    "ar1 by REML": model("y ~ x", correlation=AR1, estimation="reml"),
    "exchangeable": model("y ~ x", correlation=EXCHANGEABLE),
    "one point": model("count ~ x + (1 | patient)", "negative_binomial", quadrature=1),
    "three points": model("cost ~ x + (0 + x | patient)", "gamma", quadrature=3),
    "enough points": model("event ~ x + (1 | patient)", "binomial", link="cloglog"),
    "laplace": model("count ~ x + (1 | site/patient)", "negative_binomial"),
}
each_model = pytest.mark.parametrize("spec", MODELS.values(), ids=MODELS)
by_ml = pytest.mark.parametrize("name", [name for name, spec in MODELS.items() if "estimation" not in spec])


@each_model
def test_gradients_are_exact_and_add_up_over_rows(spec):
    fit = fitted(spec)
    theta = fit.theta + 0.1

    gradient = fit.model.derivatives(theta[None], fit.sample).gradient[0]

    assert gradient == pytest.approx(slopes(lambda at: fit.model.derivatives(at, fit.sample).value, theta), abs=2e-5)
    assert fit.model.scores(theta, fit.sample).sum(axis=0) == pytest.approx(gradient)


@pytest.mark.parametrize("name", ["one point", "three points"])
def test_quadrature_has_its_exact_hessian(name):
    fit = fitted(MODELS[name])
    theta = fit.theta + 0.1

    differences = slopes(lambda at: fit.model.derivatives(at, fit.sample).gradient, theta)

    assert fit.model.derivatives(theta[None], fit.sample).neg_hessian[0] == pytest.approx(-differences, abs=1e-4)


@pytest.mark.parametrize("estimation", ["ml", "reml"])
@pytest.mark.parametrize(
    "spec",
    [
        model("y ~ x + (1 + visit | patient)"),
        model("y ~ 0 + offset(x) + (1 | patient)", dispersion="~ stage"),
        model("y ~ x + stage", correlation=UNSTRUCTURED),
        model("y ~ x", correlation=AR1, precision="w"),
        model("y ~ x", correlation=EXCHANGEABLE),
        model("y ~ x", correlation=AR1, dispersion="~ I(site > 4)"),
    ],
)
def test_sums_of_products_give_the_fits_that_the_rows_give(spec, estimation):
    fit, rng = fitted(spec | {"estimation": estimation}), np.random.default_rng(1)
    engine, members, start = fit.model, np.array([2, 0]), fit.theta[None] + 0.01
    copies = rng.integers(0, 3, (3, len(DATA)))[:, engine.clusters].astype(float) if estimation == "ml" else None
    sample = Sample(engine.simulate(fit.theta, rng, 3), copies)

    quick = engine._optimise_by_tallies(sample, members, start, Options(), engine._grids)
    plain = engine.optimise_by_rows(sample, members, start, Options())

    objective = engine._objective(engine._tallies(sample.take(members), 2, engine._grids), members, None, engine._grids)
    for found, expected in zip(
        objective(start, np.arange(2)), engine.derivatives(start, sample.take(members)), strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-6)
    assert quick.converged.all()
    assert quick.loglik == pytest.approx(plain.loglik, abs=1e-7)
    assert quick.theta == pytest.approx(plain.theta, abs=1e-4)


def test_independent_rows_by_reml_have_sums_of_products_too():
    fit = fitted(model("y ~ x", dispersion="~ stage", estimation="reml"))

    quick = fit.model._optimise_by_tallies(fit.sample, np.arange(1), fit.theta[None] + 0.1, Options(), fit.model._grids)

    assert quick.loglik[0] == pytest.approx(fit.maximum)


@by_ml
def test_weights_delete_and_repeat_whole_clusters(name):
    fit = fitted(MODELS[name])
    copies = np.array([0, 2, 1, 1, 1, 0, 1, 2, 1])[DATA.site]
    again = DATA[copies == 2].assign(patient=lambda d: d.patient + 100, site=lambda d: d.site + 100)
    sample = Sample(fit.sample.y, copies[None].astype(float))

    refit = fit.model.fit(sample, fit.theta[None])

    assert refit.loglik[0] == pytest.approx(fitted(MODELS[name], pd.concat([DATA[copies > 0], again])).loglik, abs=1e-4)
    assert fit.model.log_densities(refit.theta, sample).sum() == pytest.approx(refit.loglik[0], abs=1e-4)


@pytest.mark.parametrize(
    "spec",
    [
        model("y ~ x + (1 | patient) + (1 | rater)"),
        model("y ~ x", correlation=AR1),
        *map(MODELS.get, ("one point", "laplace", "unstructured")),
    ],
)
def test_a_zero_weight_deletes_one_row_of_a_cluster(spec):
    fit, kept = fitted(spec), np.arange(len(DATA)) % 7 > 0

    refit = fit.model.fit(Sample(fit.sample.y, 1.0 * kept[None]), fit.theta[None])

    assert refit.loglik[0] == pytest.approx(fitted(spec, DATA[kept]).loglik, abs=1e-6)


@each_model
def test_a_rough_batch_reaches_each_members_maximum(spec):
    fit = fitted(spec)
    engine = pickle.loads(pickle.dumps(fit.model))
    y = engine.simulate(fit.theta, np.random.default_rng(1), 30)

    batch = engine.fit(Sample(y), fit.theta[None], tolerance=ROUGH)

    assert batch.converged.all()
    assert batch.loglik[:3] == pytest.approx([engine.fit(Sample(one[None])).loglik[0] for one in y[:3]], abs=0.01)


@each_model
def test_quantile_residuals_are_uniform_under_the_model(spec):
    fit, rng = fitted(spec), np.random.default_rng(2)

    limits = [fit.model.cumulative(fit.theta, Sample(y[None])) for y in fit.model.simulate(fit.theta, rng, 8)]

    assert stats.kstest(rng.uniform(*np.hstack(limits)), "uniform").pvalue > 0.001


@pytest.mark.parametrize("name", ["slopes by REML", "nested", "unstructured"])
def test_information_roots_multiply_to_the_information(name):
    fit = fitted(MODELS[name])

    lines = fit.model.information_roots(fit.theta, fit.sample)[0][:, :2]

    assert lines.T @ lines == pytest.approx(fit.information[:2, :2])


def test_offsets_may_differ_between_members():
    spec = model("count ~ x + (1 | patient)", "negative_binomial", dispersion=1.0, quadrature=1)
    fit, dispersions = fitted(spec), np.array([[0.1], [0.5]])

    batch = fit.model.fit(Sample(fit.sample.y, offsets=(np.log(DATA.w.to_numpy())[None], np.log(dispersions))))

    stated = (spec | {"formula": spec["formula"] + " + offset(log(w))", "dispersion": each} for each in (0.1, 0.5))
    assert batch.loglik == pytest.approx([fitted(each).loglik for each in stated])


def test_default_quadrature_holds_where_laplace_fails():
    rng = np.random.default_rng(3)
    patient = np.arange(160) // 2
    pairs = pd.DataFrame({"patient": patient, "y": rng.binomial(1, special.expit(rng.normal(0.5, 3, 80)[patient]))})
    spec = model("y ~ 1 + (1 | patient)", "binomial")
    fit = fitted(spec, pairs)

    def chance(u, events):
        risk = special.expit(fit.theta[0] + fit.theta[1] * u)
        return risk**events * (1 - risk) ** (2 - events) * np.exp(-u * u / 2) / np.sqrt(2 * np.pi)

    exact = sum(np.log(integrate.quad(chance, -9, 9, (events,))[0]) for events in pairs.groupby("patient").y.sum())
    assert fit.loglik == pytest.approx(exact, abs=1e-5)
    assert abs(fitted(spec | {"quadrature": 1}, pairs).loglik - exact) > 0.5


def test_averaging_over_the_effects():
    fit = fitted(model("event ~ x + (1 + x | patient) + (1 | rater)", "binomial", link="probit"))
    shares, theta = np.full(len(DATA), 1 / len(DATA)), fit.theta + 0.5

    def average(at):
        return fit.model.average(at, shares, fit.model.family.expectation, averaged=True)

    variance = sum((part**2).sum(axis=0) for part in fit.model.loadings(theta[None]))
    assert average(theta[None])[0] == pytest.approx(
        special.ndtr(fit.model.eta(theta[None])[0] / np.sqrt(1 + variance)).mean()
    )
    assert average(theta[None])[1][0] == pytest.approx(slopes(lambda at: average(at)[0], theta), abs=1e-8)


@pytest.mark.parametrize("name", ["intercept", "one point", "laplace"])
def test_a_climb_from_zero_variance_leaves_the_saddle(name):
    fit = fitted(MODELS[name])
    start = fit.theta.copy()
    start[-len(fit.model.factors) :] = 0

    assert fit.model.fit(fit.sample, start[None], tolerance=1e-6).loglik[0] == pytest.approx(fit.maximum, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("name", ["intercept", "nested", "unstructured"])
def test_units_and_origins_make_no_difference(name, unit):
    moved = DATA.assign(y=unit * (DATA.y + 1000), x=DATA.x * 30 + 2000)

    assert fitted(MODELS[name], moved).loglik == pytest.approx(
        fitted(MODELS[name]).loglik - len(DATA) * np.log(unit), abs=1e-6
    )


@by_ml
def test_held_out_units_are_scored_with_their_effects_integrated_out(name):
    fit, held = fitted(MODELS[name]), np.flatnonzero(DATA.site < 3)

    other = fit.assembled.on(fit.assembled.rows.take(held))

    assert other.model.log_densities(fit.theta[None], other.sample).sum() == pytest.approx(
        fit.log_densities()[held].sum(), abs=1e-4
    )


@pytest.mark.parametrize(("column", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_the_mean_may_have_no_columns(column, family):
    terms = "(1 | patient) + (1 | rater)"

    held = fitted(model(f"{column} ~ 0 + {terms}", family))

    assert held.loglik == pytest.approx(fitted(model(f"{column} ~ {terms}", family, restrict="Intercept = 0")).loglik)
    assert held.loglik < fitted(model(f"{column} ~ {terms}", family)).loglik


def test_crossed_effects_leave_no_independent_units():
    assert "density by unit" in assembled(model("y ~ (1 | patient) + (1 | rater)")).model.lacks


SEVERAL = [
    "(1 | patient) + (1 | rater)",
    "(1 + x | patient) + (1 + visit | rater) + (1 | stage)",
    "(1 + x || patient) + (1 + x | site)",
]


@pytest.mark.parametrize("estimation", ["ml", "reml"])
@pytest.mark.parametrize("terms", SEVERAL)
def test_condensed_rows_give_the_derivatives_that_the_rows_give(terms, estimation):
    engine, rng = assembled(model(f"y ~ x + {terms}", estimation=estimation)).model, np.random.default_rng(5)
    theta = rng.normal(0.5, 0.3, (3, engine.size))
    sample, condensed = Sample(engine.simulate(theta[0], rng, 3)), SeveralFactors(engine, estimation == "reml")

    for found, expected in zip(
        condensed.derivatives(theta, condensed.sample(sample)), engine.derivatives(theta, sample), strict=True
    ):
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("terms", SEVERAL)
def test_a_sparse_coupling_gives_what_a_dense_one_gives(terms):
    engine, rng = assembled(model(f"y ~ x + {terms}")).model, np.random.default_rng(6)
    loadings, weights = engine.loadings(rng.normal(size=(2, engine.size))), rng.random((2, len(DATA)))
    values, found = rng.normal(size=(3, 2, len(DATA))), []
    for engine.layout.is_sparse in (False, True):
        system = System(engine.layout, loadings, weights)
        parts = [system.log_det, system.smooth(values)[1], *system.inverse_by_row(), *system.level_covariances()]
        found.append(np.concatenate([part.ravel() for part in parts]))

    assert found[1] == pytest.approx(found[0], abs=1e-10)
