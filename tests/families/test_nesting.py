"""Which models lie within which, across families."""

import numpy as np
import pytest

from lrreport.inference.fitted import fit_model, fit_pair
from tests.families.support import pair_of, spec, table

POISSON, SPREAD = spec("poisson", "count ~ x"), spec("negative_binomial", "count ~ x")
INFLATED, HURDLE = {"zero_inflation": "~ 1"}, {"hurdle": "~ 1"}
LINE, BENT = spec("gaussian", "bent ~ x"), spec("gaussian", "bent ~ x + changepoint(x)")
ONE, SHARED = spec("gaussian", "mixed ~ x"), {"shared_dispersion": True}
TWO, THREE = ONE | {"components": 2}, ONE | {"components": 3}
BY_GROUP = spec("poisson", "count ~ g")

# The smaller model, the larger, the degrees of freedom (None if a parameter is unidentified) and the boundaries.
NESTED = [
    (POISSON, POISSON | INFLATED, 1, 1),
    (POISSON, POISSON | {"zero_inflation": "~ z"}, None, 1),
    (SPREAD, SPREAD | INFLATED, 1, 1),
    (POISSON, SPREAD | INFLATED, 2, 2),
    (POISSON | INFLATED, SPREAD | INFLATED, 1, 1),
    (POISSON | INFLATED, POISSON | {"zero_inflation": "~ g"}, 2, 0),
    (POISSON | HURDLE, SPREAD | HURDLE, 1, 1),
    (BY_GROUP, BY_GROUP | {"hurdle": "~ g"}, 3, 0),
    (BY_GROUP | INFLATED, BY_GROUP | {"hurdle": "~ g"}, 2, 0),
    (spec("poisson", "count ~ 1"), SPREAD | HURDLE, 3, 1),
    (spec("beta", "share ~ x"), spec("beta", "share ~ x", dispersion="~ g"), 2, 0),
    (spec("ordinal", "grade ~ x"), spec("ordinal", "grade ~ x + g"), 2, 0),
    (spec("multinomial", "grade ~ x"), spec("multinomial", "grade ~ x + g"), 6, 0),
    (spec("ordinal", "grade ~ g"), spec("multinomial", "grade ~ g"), 4, 0),
    (spec("multinomial", "grade ~ 1"), spec("ordinal", "grade ~ x", link="probit"), 1, 0),
    (spec("ordinal", "event ~ x"), spec("binomial", "event ~ x + g"), 2, 0),
    (spec("binomial", "event ~ x"), spec("multinomial", "event ~ x + z"), 1, 0),
    (LINE, BENT, None, 0),
    (POISSON, spec("negative_binomial", "count ~ x + changepoint(x)"), None, 1),
    (BENT, spec("gaussian", "bent ~ x + g + changepoint(x)"), 2, 0),
    (spec("gaussian", "bent ~ x + I((x - 0.5) * (x > 0.5))"), BENT, 1, 0),
    (spec("gaussian", "bent ~ dose + changepoint(dose)"), spec("gaussian", "bent ~ factor(dose)"), 2, 0),
    (ONE, TWO, None, 0),
    (TWO | SHARED, TWO, 1, 0),
    (TWO | SHARED, THREE, None, 0),
    (TWO, THREE, None, 0),
    (TWO, TWO | {"formula": "mixed ~ x + z"}, 2, 0),
    (POISSON, SPREAD | {"components": 2}, None, 2),
    (POISSON | INFLATED, POISSON | {"components": 2}, None, 1),
]


@pytest.mark.parametrize(("smaller", "larger", "df", "boundaries"), NESTED)
def test_nested_pairs(smaller, larger, df, boundaries):
    pair = pair_of(table(), larger, smaller)

    assert (pair.relation, pair.smaller.name) == ("nested", "second")
    assert (pair.nesting.df, pair.nesting.extension.boundaries) == (df, boundaries)
    small, large = fit_pair(pair)
    assert large.converged and large.loglik > small.loglik - 1e-6
    if not boundaries:
        start = pair.nesting.embedding.start(small.theta[None], large.model, large.sample)
        assert large.model.log_densities(start, large.sample).sum() == pytest.approx(small.loglik, abs=1e-5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (spec("poisson", "count ~ 1") | INFLATED, spec("poisson", "count ~ 1") | HURDLE),
        (BY_GROUP | {"hurdle": "~ g"}, BY_GROUP | {"zero_inflation": "~ g"}),
        (spec("ordinal", "event ~ x", link="probit"), spec("binomial", "event ~ x", link="probit")),
        (spec("binomial", "event ~ x"), spec("multinomial", "event ~ x")),
        (spec("ordinal", "event ~ g", link="cloglog"), spec("binomial", "event ~ g")),
        (spec("ordinal", "grade ~ 1"), spec("multinomial", "grade ~ 1")),
    ],
)
def test_equivalent_pairs(first, second):
    pair = pair_of(table(), first, second)

    assert pair.relation == "equivalent"
    assert np.ptp([fit_model(model).loglik for model in pair.models]) < 1e-6


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (POISSON | INFLATED, SPREAD),
        (POISSON, POISSON | HURDLE),
        (POISSON | INFLATED, POISSON | HURDLE),
        (spec("ordinal", "grade ~ x"), spec("multinomial", "grade ~ x")),
        (spec("ordinal", "grade ~ g"), spec("ordinal", "grade ~ g", link="probit")),
        (spec("ordinal", "event ~ x", link="cloglog"), spec("binomial", "event ~ x", link="cloglog")),
        (spec("gaussian", "bent ~ x + I(x^2)"), BENT),
        (spec("gaussian", "bent ~ x + z + changepoint(z)"), spec("gaussian", "bent ~ x + z + g + changepoint(x)")),
        (TWO, THREE | SHARED),
    ],
)
def test_pairs_that_are_not_nested(first, second):
    assert pair_of(table(), first, second).relation == "non-nested"


def test_truncated_against_untruncated_is_refused():
    counts = spec("poisson", "positive ~ x")
    pair = pair_of(table(), counts, counts | {"truncated": "zero"})

    assert pair.refused and pair.has("censoring_mismatch")
