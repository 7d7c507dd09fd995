from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import lrreport
from lrreport import InputError
from lrreport.data.load import load_dataset
from lrreport.engine.model import Sample
from lrreport.engine.newton import EXACT
from lrreport.inference.fitted import fit_model
from lrreport.inference.held_out.fitting import cross_predict
from lrreport.inference.held_out.folds import stated_folds
from lrreport.inference.selection.repeated import choose
from lrreport.inference.selection.search import prepare_search
from lrreport.inference.selection.strategies import Log, Searcher
from lrreport.plan.load import load_plan
from tests.selection.made import DATA, REFERENCE, codes, compared, plan_of, searched

LOWER, UPPER = "event ~ 1", "event ~ x + z + a + w * b"


def unordered(terms):
    return [frozenset(term.split(":")) for term in terms]


def prepared(lower, upper, data=DATA, **options):
    ends = {"lower": "lower", "upper": "upper"}
    source = {"columns": {"fold": {"type": "count"}}}
    loaded = load_plan(plan_of("searches", ends, {"lower": lower, "upper": upper}, source=source, **options))
    return prepare_search(loaded, load_dataset(loaded, "data", data), "main")


@pytest.mark.parametrize("case", REFERENCE["searches"], ids=lambda c: f"{c['upper']} {c['direction']} {c['criterion']}")
def test_a_search_takes_the_steps_of_r(case):
    found = searched(case["lower"], case["upper"], case["direction"], case["criterion"], family=case["family"])
    assert found.g2 == pytest.approx(case["g2"], abs=1e-5)
    assert set(unordered(found.selected)) == set(unordered(case["selected"]))
    # With no intercept, R judges a deletion without recoding the factors that stay, so only its end is a reference.
    if "~ 0" not in case["lower"]:
        assert unordered(step.term for step in found.path[1:]) == unordered(move[2:] for move in case["moves"])
    assert found.visited == len(found.models)
    assert codes(found)["selection"] == "warning"


@pytest.mark.parametrize(
    ("family", "response", "rest"),
    [
        ("gaussian", "log(size)", ""),
        ("gaussian", "grouped", " + (1 | id)"),
        ("multinomial", "a", ""),
        ("weibull", "Surv(time, event)", ""),
        ("cox", "Surv(time, event)", " + strata(a)"),
    ],
)
def test_every_subset_has_the_criterion_of_its_own_formula(family, response, rest):
    found = searched(f"{response} ~ year{rest}", f"{response} ~ year + x * b{rest}", "all", "bic", family=family)
    assert sorted(model.terms for model in found.models) == [[], ["b"], ["x"], ["x", "b"], ["x", "b", "x:b"]]
    for model in found.models[1:]:
        formulas = (f"{response} ~ {' + '.join(['year', *terms])}{rest}" for terms in (model.terms, ["x * b"]))
        fit = compared(*formulas, family=family).fits["first"]
        assert (model.criterion, model.parameters) == (pytest.approx(fit.bic), fit.parameters)
    assert found.selected[1:] == min(found.models, key=lambda model: model.criterion).terms


@pytest.mark.parametrize("direction", ["backward", "forward", "both", "all"])
def test_skipping_hopeless_fits_changes_no_choice(direction):
    search = prepared(LOWER, UPPER + " + year + sw")
    upper, scope = fit_model(search.pair.larger), search.procedure.scope
    sample = Sample(upper.model.simulate(upper.theta / 3, np.random.default_rng(1), 25))
    quick, whole = (Searcher(scope, sample, 2.0, EXACT, log).search(direction, None) for log in (None, Log()))
    assert len(np.unique(whole.subsets, axis=0)) > 10
    assert (quick.subsets == whole.subsets).all()


def test_a_resample_is_searched_as_its_rows_would_be():
    data = DATA.assign(a=DATA.a.where(DATA.index > 1, "rare"))
    search = prepared("y ~ 1", "y ~ x + z + a + w", data, family="gaussian")
    copies = np.random.default_rng(2).poisson(1, (4, 160)) * (np.arange(160) > 1)
    found = search.procedure.on(Sample(data.y.to_numpy()[None], 1.0 * copies)).search("backward", None)
    for counts, parameters, loglik in zip(copies, found.parameters, found.loglik, strict=True):
        alone = searched("y ~ 1", "y ~ x + z + a + w", data=data.loc[data.index.repeat(counts)], family="gaussian")
        assert 2 * parameters - 2 * loglik == pytest.approx(alone.path[-1].criterion, abs=1e-5)


def test_the_search_is_repeated_within_each_fold():
    search = prepared(LOWER, UPPER)
    folds = stated_folds(search.pair.larger.rows, search.pair.blocks, "fold")
    lower = search.pair.smaller.spec.formula
    held = cross_predict(fit_model(search.pair.larger), folds, lambda *given: choose(lower, "backward", "aic", *given))
    assert held.log_densities.mean() == pytest.approx(REFERENCE["searched_folds"], rel=1e-6)


def test_on_noise_the_adjusted_p_value_is_uniform_and_the_naive_one_is_not():
    rng, found = np.random.default_rng(3), []
    for seed in range(60):
        data = pd.DataFrame(rng.normal(size=(40, 7)), columns=list("yabcdef"))
        options = {"data": data, "family": "gaussian", "replicates": 39, "seed": seed}
        found.append(searched("y ~ 1", "y ~ a + b + c + d + e + f", **options))
    assert 0.1 < np.mean([each.p <= 0.25 for each in found]) < 0.4
    assert np.mean([each.p <= 0.05 for each in found]) < 0.14
    assert np.mean([each.naive_p <= 0.05 for each in found]) > 0.2
    assert all(each.p == 1 for each in found if not each.selected)


def test_diagnostics_add_stability_and_prediction_and_leave_p_alone():
    plain, full = (searched(LOWER, UPPER, replicates=99, diagnostics=switch) for switch in (False, True))
    assert plain.p == full.p == 0.01
    assert (plain.inclusion, plain.cross_validation) == ({}, None)
    assert full.inclusion["x"] > 0.8 > full.inclusion["z"]
    assert full.inclusion["w:b"] <= min(full.inclusion["w"], full.inclusion["b"])
    assert full.cross_validation.difference < full.apparent_gain
    assert len(full.to_frame()) == full.visited


def test_data_unlike_the_model_get_no_adjusted_p_value():
    dependent = searched("grouped ~ 1", "grouped ~ x + z", family="gaussian", unit="id", replicates=19)
    counts = DATA.assign(count=(5 * DATA["size"] ** 2).round())
    spread = searched("count ~ 1", "count ~ x + z", data=counts, family="poisson", replicates=19)
    for found, code, test in ((dependent, "dependence", "robust"), (spread, "overdispersion", "robust")):
        assert found.p is None
        assert codes(found)[code] == "warning"
        assert found.overall.calibration == test
        assert "no p-value allows for the search" in found.lines()[1]


def test_a_model_with_no_criterion_is_refused():
    assert codes(searched(LOWER, UPPER, family="quasibinomial")) == {"invalid_calibration": "error"}


@pytest.mark.parametrize(
    ("lower", "upper", "said"),
    [
        ("y ~ w", "y ~ x", "lacks w"),
        ("y ~ x", "y ~ x", "no term beyond"),
        ("y ~ 1", "y ~ x + (1 | id)", "only the fixed terms"),
        ("y ~ 1", "size ~ x", "only the fixed terms"),
        ("y ~ 1", {"formula": "y ~ x + z", "restrict": "x = z"}, "restrictions"),
        ({"formula": "y ~ 1", "components": 2}, {"formula": "y ~ x", "components": 2}, "many maxima"),
    ],
)
def test_ends_that_make_no_search_are_input_errors(lower, upper, said):
    with pytest.raises(InputError, match=said):
        searched(lower, upper, family="gaussian")


def test_effects_that_change_with_time_are_not_searched():
    with pytest.raises(InputError, match="changes with time"):
        searched("Surv(size, event) ~ x", "Surv(size, event) ~ x + z + x:log(elapsed())", family="cox")


@pytest.mark.parametrize(
    ("terms", "direction", "said"),
    [(20, "all", "1,048,576 models"), (60, "all", r"10\^18"), (210, "forward", "22,155")],
)
def test_too_large_a_search_is_refused_with_its_size(terms, direction, said):
    data = pd.DataFrame(np.random.default_rng(4).normal(size=(300, terms + 1))).add_prefix("x")
    with pytest.raises(InputError, match=said):
        searched("x0 ~ 1", "x0 ~ " + " + ".join(data.columns[1:]), direction, data=data, family="gaussian")


def test_hierarchy_can_bring_many_terms_within_the_limit():
    names = ["x", "z", "w", "b", "year"]
    upper = "y ~ " + " + ".join([*names, *map(":".join, combinations(names, 2))])
    ends = {"lower": "lower", "upper": "upper", "direction": "all"}
    plan = plan_of("searches", ends, {"lower": "y ~ 1", "upper": upper}, family="gaussian")
    outline = lrreport.check(plan, DATA).searches["main"]
    assert (len(outline.scope), outline.selected) == (15, None)
