"""Change points and mixtures: the highest maximum, and what is said of it."""

import numpy as np
import pytest

from lrreport.engine.model import Options, Sample
from lrreport.engine.multimodal.mixture import DISPERSION_RATIO
from lrreport.inference.fitted import fit_model
from tests.families.support import model_of, run, spec, table

LINE, BENT = spec("gaussian", "bent ~ x + g"), spec("gaussian", "bent ~ x + g + changepoint(x)")


@pytest.mark.parametrize(
    "model",
    [
        spec("gaussian", "z ~ x + changepoint(x)", precision="positive"),
        spec("gaussian", "z ~ changepoint(dose)"),
        spec("binomial", "event ~ x + changepoint(x)"),
        spec("poisson", "count ~ dose + z + changepoint(dose)"),
    ],
)
def test_no_fixed_change_point_beats_the_search(model):
    assembled = model_of(table(rows=50), model)
    bent, straight = assembled.model, assembled.model.line.fit(assembled.sample)
    sample = Sample(bent.line.simulate(straight.theta[0], np.random.default_rng(4), 30))
    points = np.r_[bent.x, np.linspace(bent.x.min(), bent.x.max(), 100)]
    with np.errstate(all="ignore"):
        fixed = bent.search(sample, None, Options()).at(np.arange(30).repeat(len(points)), np.tile(points, 30))

    assert (bent.fit(sample).loglik > fixed.loglik.reshape(30, -1).max(axis=1) - 1e-5).all()


def test_the_limits_of_a_change_point_lie_where_its_profile_crosses_the_cutoff():
    data = table()
    fit = run(data, LINE, BENT).fits["second"]
    point, cutoff = fit.auxiliary["Change point of x"], fit.profiles["Change point of x"].cutoff

    assert point.lower < 0.3 < point.upper and point.se is None
    assert fit.auxiliary["Change of slope in x"].lower < 3 < fit.auxiliary["Change of slope in x"].upper
    for limit in (point.lower, point.upper):
        fixed = model_of(data.assign(hinge=np.maximum(data.x - limit, 0)), spec("gaussian", "bent ~ x + g + hinge"))
        assert 2 * (fit.loglik - fit_model(fixed).loglik) == pytest.approx(cutoff, abs=1e-5)


def test_a_change_point_does_not_depend_on_the_units_of_x():
    data = table()
    plain, dated = (run(each, LINE, BENT).fits["second"] for each in (data, data.assign(x=2e4 + 365 * data.x)))

    assert dated.loglik == pytest.approx(plain.loglik)
    name = "Change point of x"
    assert dated.auxiliary[name].estimate == pytest.approx(2e4 + 365 * plain.auxiliary[name].estimate)


def test_a_bend_that_is_not_established_gets_no_limits_but_other_effects_do():
    data = table().assign(bent=lambda frame: frame.x + frame.z)
    contrasts = {"group": {"compare": {"g": ["b", "a"]}}, "slope": {"compare": {"x": [1, 0]}}}
    comparison = run(data, LINE, BENT, contrasts=contrasts)
    fit = comparison.fits["second"]

    withheld = [fit.coefficients["x"], fit.auxiliary["Change of slope in x"], fit.auxiliary["Change point of x"]]
    for estimate in [*withheld, comparison.contrasts["slope"].rows["all"]]:
        assert estimate.estimate is not None
        assert (estimate.se, estimate.lower, estimate.upper, estimate.p) == (None,) * 4
    assert fit.coefficients["g[b]"].se and comparison.contrasts["group"].rows["all"].se


def test_the_slope_beyond_a_separated_end_stays_finite():
    data = table().assign(event=lambda frame: np.where(frame.x < -1, 0, frame.z > 0))
    data.loc[data.x[data.x >= -1].idxmin(), "event"] = 1
    fit = fit_model(model_of(data, spec("binomial", "event ~ x + changepoint(x)")))
    change, after = (each.target(fit.theta[None])[1][0] for each in fit.assembled.auxiliaries())

    assert fit.infinite(change) == -1 and fit.infinite(after) is None


def test_a_mixture_recovers_its_components_in_rising_order():
    one = spec("gaussian", "mixed ~ x")
    fit = run(table(), one, one | {"components": 2}).fits["second"]

    for name, truth in {"component 1:Intercept": 0, "component 2:Intercept": 5, "component 2:x": 1}.items():
        assert fit.coefficients[name].estimate == pytest.approx(truth, abs=3 * fit.coefficients[name].se)
    assert fit.auxiliary["Share of component 2"].lower < 0.35 < fit.auxiliary["Share of component 2"].upper


def test_a_component_that_is_not_needed_gets_no_limits():
    one = spec("gaussian", "z ~ 1")
    fit = run(table(), one, one | {"components": 2, "shared_dispersion": True}).fits["second"]

    assert all(estimate.lower is None for estimate in [*fit.coefficients.values(), *fit.auxiliary.values()])


def test_tied_values_hold_a_variance_at_its_bound():
    y = np.r_[np.random.default_rng(5).normal(size=120), np.full(25, 0.7)]
    fit = fit_model(model_of({"y": y}, spec("gaussian", "y ~ 1", components=2)))

    assert np.exp(np.ptp(fit.model.components(fit.theta).log_dispersions)) == pytest.approx(DISPERSION_RATIO, rel=1e-4)
    assert [finding.code for finding in fit.assembled.findings(fit.theta)] == ["boundary"]


def test_components_far_narrower_than_the_data_are_told_apart():
    y = np.random.default_rng(6).normal(np.repeat([0, 7, 5000], 100))
    fit = fit_model(model_of({"y": y}, spec("gaussian", "y ~ 1", components=3, shared_dispersion=True)))

    assert fit.model.components(fit.theta).means.ravel() == pytest.approx([0, 7, 5000], abs=0.3)


def test_a_change_point_model_held_within_fewer_columns_is_the_smaller_model():
    larger, smaller = (model_of(table(), spec("binomial", f"event ~ x + {z} changepoint(x)")) for z in ("z +", ""))
    within = np.diag([1.0, 1, 0, 1, 1])[None]
    held = larger.model.fit(larger.sample, np.zeros((1, 5)), within=within)

    assert held.loglik[0] == pytest.approx(fit_model(smaller).loglik, abs=1e-6)
