"""Mixed and correlated models as a plan meets them."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from lrreport.errors import InputError
from tests.mixed.clustered import AR1, DATA, EXCHANGEABLE, UNSTRUCTURED, assembled, compared, fitted, model, paired


def with_random(terms, family="gaussian"):
    return model(f"{'y' if family == 'gaussian' else 'count'} ~ x{' + ' if terms else ''}{terms}", family)


def with_correlation(correlation, **keys):
    return model("y ~ x", correlation=correlation, **keys)


@pytest.mark.parametrize(
    ("smaller", "larger", "df", "boundaries"),
    [
        (with_random(""), with_random("(1 | patient)"), 1, 1),
        (with_random("(1 | patient)"), with_random("(1 + x | patient)"), 2, 1),
        (with_random("(1 | patient)"), with_random("(1 | site/patient)"), 1, 1),
        (with_random("(1 + x || patient)"), with_random("(1 + x | patient)"), 1, 0),
        (with_random("(0 + x | patient)"), with_random("(1 + I(2 * x - 1) | patient)"), 2, 1),
        (with_random("(1 | patient) + (1 | rater/arm)"), with_random("(1 | patient) + (0 + arm | rater)"), 4, 0),
        (with_random("(1 | patient)", "poisson"), with_random("(1 | patient)", "negative_binomial"), 1, 1),
        (with_random("", "poisson"), with_random("(1 | patient)", "negative_binomial"), 2, 2),
        (with_random(""), with_correlation(AR1), 1, 0),
        (with_correlation(EXCHANGEABLE), with_correlation(UNSTRUCTURED), 8, 0),
        (with_correlation(AR1, dispersion="~ stage"), with_correlation(UNSTRUCTURED), 5, 0),
        (with_random("(1 + week | patient)"), with_correlation(UNSTRUCTURED), 6, 0),
    ],
)
def test_nesting_is_judged_by_covariances(smaller, larger, df, boundaries):
    nesting = paired(larger, smaller).nesting

    comparison = compared(larger, smaller, diagnostics=False)

    assert (nesting.smaller.name, nesting.df, nesting.extension.boundaries) == ("second", df, boundaries)
    assert comparison.restrictions
    assert comparison.g2 == pytest.approx(2 * (fitted(larger).loglik - fitted(smaller).loglik), abs=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "relation"),
    [
        (with_random("(1 | site/patient)"), with_random("(1 | patient) + (1 | site)"), "equivalent"),
        (with_random("(1 | patient)"), with_correlation(EXCHANGEABLE), "equivalent"),
        (with_random("(1 | site)"), with_random("(1 + x | patient)"), "non-nested"),
        (with_random("(0 + I(x + 1) | patient)"), with_random("(1 + x || patient)"), "non-nested"),
        (with_random("(1 + x | patient)"), with_correlation(UNSTRUCTURED), "non-nested"),
        (with_correlation(AR1), with_correlation(EXCHANGEABLE), "non-nested"),
    ],
)
def test_other_relations(first, second, relation):
    assert paired(first, second).relation == relation


def test_the_smaller_fit_is_a_point_of_the_larger():
    smaller, larger = with_random("(1 + x || patient)"), with_random("(1 + x | patient) + (1 | rater)")
    pair, fit = paired(smaller, larger), fitted(smaller)

    start = pair.nesting.embedding.start(fit.theta[None], pair.larger.model, fit.sample)

    assert pair.larger.model.log_densities(start, fit.sample).sum() == pytest.approx(fit.maximum)
    assert [each.symbols for each in pair.nesting.extension.restrictions] == [
        "cov(Intercept, x | patient) = 0",
        "var(Intercept | rater) = 0",
    ]


def test_a_zero_variance_is_exact_and_has_an_upper_limit():
    level = DATA.assign(y=DATA.y - DATA.groupby("patient").y.transform("mean"))

    comparison = compared("y ~ 1", "y ~ 1 + (1 | patient)", level)

    deviation = comparison.fits["full"].random_effects["patient"].sd["Intercept"]
    assert (comparison.verdict, comparison.p, deviation.estimate, deviation.lower) == ("valid", 1, 0, 0)
    assert 0 < deviation.upper < level.y.std()


def test_a_standard_deviation_has_profile_limits():
    fit = fitted(with_random("(1 | patient)"))

    def fall(deviation):
        def misfit(rest):
            return -fit.model.log_densities(np.r_[rest, deviation][None], fit.sample).sum()

        return 2 * (fit.maximum + optimize.minimize(misfit, fit.theta[:-1]).fun)

    deviation = (
        compared(with_random(""), with_random("(1 | patient)")).fits["full"].random_effects["patient"].sd["Intercept"]
    )

    assert [fall(deviation.lower), fall(deviation.upper)] == pytest.approx([special.chdtri(1, 0.05)] * 2, abs=1e-5)


def test_statsmodels_agrees():
    comparison = compared("y ~ x + (1 | patient)", "y ~ x + (1 + x | patient)", estimation="reml")

    assert all(fit.cross_check.agrees for fit in comparison.fits.values())


def test_the_restricted_ratio_does_not_depend_on_coding():
    first, second = "y ~ x + (1 | patient)", "y ~ {} + (1 + x | patient)"

    ratios = [
        compared(first, second.format(term), estimation="reml", diagnostics=False).g2 for term in ("x", "I(9 * x)")
    ]

    assert ratios[0] == pytest.approx(ratios[1])


def test_both_models_take_the_laplace_approximation_if_one_must():
    pair = paired(with_random("(1 | patient)", "poisson"), with_random("(1 + x | patient)", "poisson"))

    assert pair.smaller.spec.quadrature == 1


def test_contrasts_are_conditional_or_averaged():
    contrast = {"compare": {"arm": ["b", "a"]}, "scale": "difference"}
    contrasts = {kind: contrast | {"random_effects": kind} for kind in ("conditional", "averaged")}

    comparison = compared("count ~ (1 | patient)", "count ~ arm + (1 | patient)", family="poisson", contrasts=contrasts)

    conditional, averaged = (comparison.contrasts[kind].rows["all"].estimate for kind in contrasts)
    deviation = comparison.fits["full"].random_effects["patient"].sd["Intercept"].estimate
    assert averaged == pytest.approx(conditional * np.exp(deviation**2 / 2))


def test_a_saturated_mmrm_of_complete_data_is_the_t_test_at_each_visit():
    complete = DATA[(DATA.groupby("patient").y.transform("size") == 4) & (DATA.arm != "c")]
    keys = {"correlation": UNSTRUCTURED, "estimation": "reml"}
    contrasts = {"arms": {"compare": {"arm": ["b", "a"]}, "by": "stage"}}

    comparison = compared("y ~ stage", "y ~ stage * arm", complete, contrasts=contrasts, **keys)

    last = complete[complete.visit == 4]
    expected = stats.ttest_ind(last.y[last.arm == "b"], last.y[last.arm == "a"])
    found = comparison.contrasts["arms"].rows["v4"]
    assert (found.p, found.lower) == pytest.approx((expected.pvalue, expected.confidence_interval().low), rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (model("y ~ x + (1 + arm | patient)"), "cannot tell the variances"),
        (model("y ~ x + (1 | patient) + (1 + x | patient)"), "cannot tell the variances"),
        (model("y ~ x + (0 + stage | patient)"), "cannot tell the variances"),
        (model("y ~ arm + (1 | arm)", estimation="reml"), "cannot tell the variances"),
        (model("y ~ x + (1 | patient:visit)"), "has one row"),
        (model("event ~ x + (1 | patient:visit)", "binomial"), "has one row"),
        (model("count ~ x + (1 | patient)", "quasipoisson"), "no likelihood"),
        (model("y ~ x + (1 | patient)", sampling_weights="w"), "no likelihood"),
        (model("count ~ x + (1 | patient)", "poisson", link="identity"), "out of its range"),
        (model("count ~ x + (1 + x | patient)", "poisson", quadrature=5), "one scalar"),
        (model("cost ~ x", link="log", correlation=AR1), "other than the identity"),
        (with_correlation({"type": "ar1", "time": "rater"}), "one row for each"),
        (with_correlation({"type": "unstructured", "time": "x"}), "limit"),
        (with_correlation(UNSTRUCTURED, dispersion=2.0), "each visit's variance"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(InputError, match=message):
        assembled(spec)


def test_visits_that_never_meet_are_refused():
    apart = DATA[DATA.visit != np.where(DATA.patient % 2, 1, 4)]

    with pytest.raises(InputError, match="both v1 and v4"):
        assembled(with_correlation(UNSTRUCTURED), apart)


def test_correlation_needs_a_unit():
    with pytest.raises(InputError, match="unit"):
        assembled(with_correlation(EXCHANGEABLE), unit=None)


@pytest.mark.parametrize(("column", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_a_response_that_is_constant_within_units_has_no_maximum(column, family):
    flat = DATA.assign(y=DATA.groupby("patient")[column].transform("first"))

    comparison = compared("y ~ (1 | patient)", "y ~ x + (1 | patient)", flat, family=family, quadrature=1)

    assert (comparison.verdict, comparison.fits["full"].random_effects["patient"].levels) == ("refused", 36)
    assert "same throughout each level of patient" in comparison.findings[0].message


def test_effects_that_dwarf_the_residuals_are_fitted():
    rng = np.random.default_rng(4)
    y = rng.normal(size=37)[DATA.patient] + rng.normal(size=7)[DATA.rater] + rng.normal(0, 1e-4, len(DATA))

    fit = fitted(with_random("(1 | patient) + (1 | rater)"), DATA.assign(y=y))

    assert np.exp(fit.theta[fit.model.blocks["dispersion"]] / 2) == pytest.approx(1e-4, rel=0.2)


@pytest.mark.parametrize(
    ("terms", "keys"),
    [
        (" + (1 | patient)", {}),
        (" + (1 | patient) + (1 | rater)", {}),
        (" + (1 | site/patient)", {"estimation": "reml", "df": "kenward_roger"}),
        ("", {"correlation": UNSTRUCTURED}),
    ],
)
def test_a_mean_without_coefficients(terms, keys):
    """Once the estimated intercept is taken from the response, a mean of zero loses no likelihood."""
    larger = model(f"y ~ 1{terms}", **keys)
    free = fitted({**larger, "estimation": "ml", "df": "satterthwaite"})
    data = DATA.assign(y=DATA.y - free.model.eta(free.theta[None], free.sample)[0].mean())

    comparison = compared(model(f"y ~ 0{terms}", **keys), larger, data)

    assert (comparison.df, comparison.g2) == (1, pytest.approx(0, abs=1e-5))
    assert comparison.p > 0.99
