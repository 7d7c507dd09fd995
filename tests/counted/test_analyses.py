"""Summaries, term tables and searches of a frequency table."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import lrreport
from tests.counted.support import assert_same, both_ways

LIFE = "Surv(time, died)"


def run(table, models=None, **sections):
    plan = {"lrreport": 1, "data": {}, "models": models or {}, **sections}
    return lrreport.run(plan, table, formats=(), jobs=1)


def models_of(family, **formulas):
    return {name: {"family": family, "formula": each, "frequency": "n"} for name, each in formulas.items()}


@pytest.mark.parametrize("data", [{}, {"unit": "region"}])
def test_a_summary_is_that_of_the_people(data, table, monkeypatch):
    table = table.assign(z=table.z.where(table.x < 1), n=table.n * (table.line != 3))
    summaries = {"baseline": {"by": "arm", "columns": ["z", "site", "binary"]}}
    if not data:
        summaries["lives"] = {"by": "arm", "time_to_event": LIFE, "times": [5, 9], "restricted_mean": 9}
        summaries["causes"] = {"time_to_event": LIFE, "competing": "died == 0 and binary == 1", "times": 9}
    people = run(table.loc[table.index.repeat(table.n)], data=data, summaries=summaries).summaries
    stated = {name: each | {"frequency": "n"} for name, each in summaries.items()}
    counted, repeated = both_ways(monkeypatch, lambda: run(table, data=data, summaries=stated))
    assert_same(counted, repeated)
    for name, summary in counted.summaries.items():
        assert summary.row_count == table.n.sum()
        for level, group in summary.groups.items():
            assert_same(group, people[name].groups[level])


def test_a_summary_takes_the_frequency_of_the_models(table):
    models, tables = models_of("binomial", a="binary ~ x", b="binary ~ x"), {"t": {"model": "a"}, "u": {"model": "b"}}
    summaries = {"people": {"columns": "x"}, "lines": {"columns": "x", "frequency": None}}
    found = run(table, models, tables=tables, summaries=summaries, settings={"replicates": 0}).summaries
    assert (found["people"].units, found["lines"].units) == (table.n.sum(), len(table))
    assert found["people"].groups["all"].columns["x"].mean == approx(np.average(table.x, weights=table.n))
    models["b"]["frequency"] = "trials"
    with pytest.raises(lrreport.InputError, match="different columns: n and trials"):
        run(table, models, tables=tables, summaries=summaries)
    with pytest.raises(lrreport.InputError, match="x must be a count"):
        run(table, summaries={"s": {"columns": "z", "frequency": "x"}})


def test_missing_values_are_counted_in_people(table):
    table = table.assign(n=np.where(table.line == 0, 1000, 1), x=table.x.where(table.line > 0))
    result = lrreport.compare("binary ~ 1", "binary ~ x", table, "binomial", frequency="n", replicates=0, jobs=1)
    (finding,) = (each for each in result.findings if each.code == "rows_dropped")
    assert finding.severity == "warning" and "1,000 rows of 1,047" in finding.message


@pytest.mark.parametrize(("family", "start"), [("cox", f"{LIFE} ~ 1"), ("poisson", "count ~ (1 | region)")])
def test_a_term_table_and_a_search(family, start, table, monkeypatch):
    models = models_of(family, lower=start, upper=f"{start} + x + arm")
    sections = {"tables": {"t": {"model": "upper"}}, "searches": {"s": {"lower": "lower", "upper": "upper"}}}
    settings = {"replicates": 0, "diagnostics": False}
    assert_same(*both_ways(monkeypatch, lambda: run(table, models, settings=settings, **sections)))


def test_a_search_is_simulated_and_resampled_as_repeated_rows_are(table, monkeypatch):
    models = models_of("binomial", lower="binary ~ x", upper="binary ~ x + z + site + years")
    sections = {"searches": {"s": {"lower": "lower", "upper": "upper"}}, "settings": {"replicates": 499}}
    counted, repeated = (each.searches["s"] for each in both_ways(monkeypatch, lambda: run(table, models, **sections)))
    assert counted.selected == repeated.selected
    assert counted.repeated.naive_size == approx(repeated.repeated.naive_size, abs=0.06)
    assert counted.inclusion == approx(repeated.inclusion, abs=0.1)


@pytest.mark.parametrize(
    ("small", "keys"),
    [
        ("count ~ scale(x)", {"unit": "region", "cross_validation": {"folds": 4}}),
        ("count ~ (1 | region)", {"cross_validation": True}),
        ("count ~ x", {"cross_validation": {"folds": "year"}}),
    ],
)
def test_cross_validation_of_whole_rows(small, keys, table, monkeypatch):
    keys = keys | {"frequency": "n", "replicates": 0, "diagnostics": False, "jobs": 1}
    found = both_ways(monkeypatch, lambda: lrreport.compare(small, f"{small} + arm", table, "poisson", **keys))
    assert_same(*(each.cross_validation for each in found))


def test_copies_are_shared_among_folds(table):
    """The held-out score of a useless term is below the fitted one by about its parameters, as AIC has it."""
    table = table.assign(n=table.n * 1000)
    table = pd.concat([table.assign(spare=f"s{level}") for level in range(40)])
    keys = {"frequency": "n", "replicates": 0, "diagnostics": False, "jobs": 1, "cross_validation": {"folds": 20}}
    found = lrreport.compare("binary ~ x", "binary ~ x + spare", table, "binomial", **keys).cross_validation
    assert found.rows == found.units == table.n.sum()
    assert found.difference * found.rows == approx(-42, abs=7)


def test_validation(table, monkeypatch, tmp_path):
    table.assign(n=table.n[::-1].to_numpy()).to_csv(tmp_path / "other.csv", index=False)
    keys = {
        "frequency": "n",
        "replicates": 0,
        "diagnostics": False,
        "validation": {"file": str(tmp_path / "other.csv")},
    }
    found = both_ways(
        monkeypatch, lambda: lrreport.compare("binary ~ x", "binary ~ x + arm", table, "binomial", **keys)
    )
    assert_same(*(each.validation for each in found))


def test_an_ordered_categorical_states_the_order_of_a_response(table):
    keys = {"frequency": "n", "replicates": 0, "diagnostics": False, "jobs": 1}
    words = table.assign(grade=pd.Categorical.from_codes(table.grade, ["none", "mild", "bad", "worst"], ordered=True))
    found = [lrreport.compare("grade ~ x", "grade ~ x + arm", data, "ordinal", **keys).g2 for data in (words, table)]
    assert found[0] == approx(found[1])
    with pytest.raises(lrreport.InputError, match="is not stated"):
        lrreport.fit("grade ~ x", words.assign(grade=words.grade.cat.as_unordered()), "ordinal")
