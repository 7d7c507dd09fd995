import numpy as np
import pytest

from tests.selection.made import DATA, REFERENCE, analysed, codes, compared, ranked, tabled

RIVALS = {"first": "event ~ x + w", "second": "event ~ z + w + a", "third": "event ~ x + a"}
OF_A = {"contrasts": {"a": {"compare": {"a": ["q", "p"]}}}}


@pytest.mark.parametrize("kind", ["sequential", "marginal"])
def test_a_table_matches_r(kind):
    table = tabled("event ~ z + x + w * b", kind)
    for term, g2 in REFERENCE["tables"][kind].items():
        assert table.rows[term].g2 == pytest.approx(g2, abs=1e-6)
    assert list(table.to_frame()["term"]) == ["z", "x", "w", "b", "w:b"]


def test_a_table_says_when_the_order_matters():
    table = tabled("y ~ z + x", "sequential", family="gaussian", diagnostics=True)
    assert table.rows["z"].p < 0.05 < table.rows["z"].marginal_p
    assert [code for code, severity in codes(table).items() if severity != "note"] == ["order_matters"]


@pytest.mark.parametrize(
    ("options", "rest"),
    [({"unit": "id"}, ""), ({"unit": "id", "keys": {"estimation": "reml"}}, " + (1 | id)"), ({}, " + 0")],
)
def test_a_row_is_calibrated_like_the_comparison_of_its_two_models(options, rest):
    row = tabled(f"grouped ~ x + a{rest}", family="gaussian", **options).rows["a"]
    pair = compared(f"grouped ~ x{rest}", f"grouped ~ x + a{rest}", family="gaussian", **options)
    assert (row.calibration, row.df, row.p) == (pair.calibration, pair.df, pytest.approx(pair.p))


def test_every_row_uses_the_rows_that_are_complete_for_the_whole_model():
    data = DATA.assign(w=DATA.w.where(DATA.index >= 30))
    table = tabled("event ~ x + w", "sequential", data=data)
    assert table.row_count == 130
    assert table.rows["x"].g2 == pytest.approx(compared("event ~ 1", "event ~ x", data=DATA[30:]).g2)
    assert [finding.code for finding in table.findings] == ["rows_dropped"]


def test_an_aliased_term_has_no_test_and_refuses_nothing():
    table = tabled("event ~ x + w + total", "sequential")
    assert (table.verdict, table.rows["total"].df, table.rows["total"].p) == ("valid", 0, None)


def test_a_model_without_terms_is_reported_alone():
    table = tabled("event ~ 1")
    assert (table.rows, list(table.fit.coefficients)) == ({}, ["Intercept"])


@pytest.mark.parametrize(
    "other", ["event ~ x + (1 + w | id)", {"formula": "event ~ x + w + (1 | id)", "quadrature": 1}]
)
def test_models_that_are_compared_integrate_their_random_effects_alike(other):
    models = {"plain": "event ~ x + (1 | id)", "other": other}
    keys = {"unit": "id", "data": DATA.assign(event=1 * (DATA.grouped > DATA.grouped.median()))}
    by_laplace = ranked(models, keys={"quadrature": 1}, **keys).models["plain"].loglik
    assert tabled(models["plain"], **keys).fit.loglik != pytest.approx(by_laplace)
    assert ranked(models, **keys).models["plain"].loglik == pytest.approx(by_laplace)
    assert compared(*models.values(), **keys).fits["first"].loglik == pytest.approx(by_laplace)


def test_a_model_alone_has_the_limits_that_it_has_in_a_comparison():
    asked, keys = {"contrasts": {"e": {"expression": "x"}}}, {"family": "gaussian", "data": DATA[:10]}
    exact = compared("y ~ 1", "y ~ x", {"contrasts": {"e": {"linear": "x"}}, "calibration": "f"}, **keys).contrasts["e"]
    table = analysed("tables", {"model": "m", "calibration": "f"} | asked, {"m": "y ~ x"}, **keys)
    for contrast in (table.contrasts["e"], ranked({"a": "y ~ 1", "m": "y ~ x"}, asked, **keys).contrasts["e"]["m"]):
        assert contrast.rows["all"].lower == pytest.approx(exact.rows["all"].lower, abs=1e-5)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_criteria_match_r(criterion):
    found, expected = ranked(RIVALS, {"criterion": criterion}), REFERENCE["candidates"][criterion]
    frame = found.to_frame().set_index("model")
    assert frame[criterion].to_dict() == pytest.approx(expected)
    odds = np.exp(-np.array(list(expected.values())) / 2)
    assert frame["weight"].to_numpy() == pytest.approx(odds / odds.sum())
    assert found.best == min(expected, key=expected.get)
    assert found.models["first"].aicc - found.models["first"].aic == pytest.approx(2 * 3 * 4 / (160 - 4))


def test_each_candidate_has_the_contrast_that_a_comparison_would_give():
    found = ranked(RIVALS, OF_A).contrasts["a"]
    alone = compared("event ~ x", RIVALS["third"], OF_A).contrasts["a"].rows["all"]
    assert (found["third"].rows["all"].estimate, found["third"].rows["all"].se) == pytest.approx(
        (alone.estimate, alone.se)
    )
    assert found["first"].rows["all"].estimate == 0


def test_candidates_that_ignore_dependence_say_so_and_use_the_sandwich():
    found = ranked(RIVALS, OF_A, unit="id")
    assert codes(found)["dependence"] == "warning"
    assert found.contrasts["a"]["third"].variance == "robust"


def test_candidates_with_different_fixed_effects_are_ranked_by_maximum_likelihood():
    models = {"first": "grouped ~ x + (1 | id)", "second": "grouped ~ a + (1 | id)"}
    restricted, plain = (ranked(models, family="gaussian", keys={"estimation": name}) for name in ("reml", "ml"))
    assert restricted.models["second"].aic == pytest.approx(plain.models["second"].aic)
    assert "reml_refit" in codes(restricted)


@pytest.mark.parametrize(
    ("odd", "code"),
    [("sw ~ x", "response_mismatch"), ({"formula": "event ~ x", "family": "gaussian"}, "measure_mismatch")],
)
def test_one_incomparable_candidate_refuses_the_set(odd, code):
    found = ranked(RIVALS | {"odd": odd}, family="poisson")
    assert (found.verdict, found.best, codes(found)[code]) == ("refused", None, "error")


def test_a_model_listed_twice_is_pointed_out():
    assert "indistinguishable" in codes(ranked(RIVALS | {"again": "event ~ total + w"}))
