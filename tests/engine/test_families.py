"""Every family and link against scipy's distributions and against numerical derivatives."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from lrreport.engine.families.binomial import Binomial
from lrreport.engine.families.continuous import Gamma, Gaussian, InverseGaussian
from lrreport.engine.families.counts import NegativeBinomial, Poisson, gamma_ratio
from lrreport.engine.links import link_named
from lrreport.engine.special import stirling

TRIALS = np.arange(1.0, 41)
PHI = 0.3
POSITIVE = ["log", "identity", "sqrt", "inverse"]
KINDS = [
    (
        lambda link: Binomial(link, TRIALS),
        ["logit", "probit", "cloglog", "log", "identity"],
        lambda m: stats.binom(TRIALS, m),
    ),
    (Binomial, ["logit"], stats.bernoulli),
    (Poisson, POSITIVE, stats.poisson),
    (NegativeBinomial, POSITIVE, lambda mean: stats.nbinom(1 / PHI, 1 / (1 + PHI * mean))),
    (Gaussian, POSITIVE, lambda mean: stats.norm(mean, np.sqrt(PHI))),
    (Gamma, POSITIVE, lambda mean: stats.gamma(1 / PHI, scale=PHI * mean)),
    (InverseGaussian, POSITIVE, lambda mean: stats.invgauss(PHI * mean, scale=1 / PHI)),
]


@pytest.fixture(params=[(kind, link, distribution) for kind, links, distribution in KINDS for link in links])
def case(request):
    kind, link, distribution = request.param
    family, rng = kind(link_named(link)), np.random.default_rng(1)
    mean = rng.uniform(0.1, 0.9, 40) * (1 if isinstance(family, Binomial) else 12)
    eta = [family.link.apply(mean)[None], np.log([[PHI]])]
    return family, eta, family.simulate(eta, rng, (3, 40)), distribution(mean)


def test_density_and_distribution_function_keep_every_constant(case):
    family, eta, y, distribution = case
    expected = distribution.logpmf(y) if family.discrete else distribution.logpdf(y)
    assert family.log_density(y, eta) == approx(expected, abs=1e-10)
    assert family.held().log_density(y, eta) == approx(expected, abs=1e-10)
    below, up_to = family.cumulative(y, eta)
    assert up_to == approx(distribution.cdf(y), abs=1e-10)
    assert below == approx(distribution.cdf(y - family.discrete), abs=1e-10)


def test_derivatives_are_those_of_the_density(case):
    family, eta, y, _ = case
    terms = family.terms(y, eta)
    for index, score in enumerate(terms.score):
        above, below = (family.terms(y, [e + step * (k == index) for k, e in enumerate(eta)]) for step in (1e-6, -1e-6))
        assert score == approx((above.value - below.value) / 2e-6, rel=1e-5, abs=1e-6)
        for other in range(index + 1):
            numerical = (below.score[other] - above.score[other]) / 2e-6
            assert np.broadcast_to(terms.neg_hessian[other, index], y.shape) == approx(numerical, rel=1e-5, abs=1e-6)


def test_simulation_has_the_stated_moments_and_information(case):
    family, eta, _, distribution = case
    y = family.simulate(eta, np.random.default_rng(2), (4000, 40))
    mean, variance = family.moments(eta)
    assert mean[0] == approx(distribution.mean())
    assert variance + 0 * mean == approx(distribution.var()[None])
    assert ((y - mean) / np.sqrt(variance)).mean() == approx(0, abs=0.01)
    assert (family.terms(y, eta).score[0] ** 2 / family.expected(y, eta)[0, 0]).mean() == approx(1, abs=0.05)


def test_stirlings_remainder_over_its_whole_range():
    x = np.r_[np.geomspace(1e-6, 1e3, 200), 7.999, 8]
    value, first, second = stirling(x)
    assert value == approx(special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2, abs=1e-11)
    assert first == approx(special.psi(x) - np.log(x) + 0.5 / x, rel=1e-10, abs=1e-11)
    assert second == approx(special.polygamma(1, x) - 1 / x - 0.5 / x**2, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_gamma_ratios_are_the_same_where_counts_are_few_enough_to_tabulate(fraction):
    y, size = np.random.default_rng(0).poisson(3, (3, 200)) + fraction, np.array([[0.2], [5], [300]])
    value, first, _ = gamma_ratio(y, size)
    assert value == approx(special.gammaln(y + size) - special.gammaln(size) - y * np.log(size), abs=1e-10)
    assert first == approx(y - size * (special.psi(y + size) - special.psi(size)), abs=1e-10)


def test_the_negative_binomial_stays_accurate_at_the_poisson_limit():
    y, size = np.array([[0.0, 1, 7, 300]]), np.array([[1e9]])
    for part in gamma_ratio(y, size):
        assert part == approx(y * (y - 1) / 2e9, rel=1e-4, abs=1e-13)
