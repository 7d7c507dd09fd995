"""What the report says of non-nested pairs, prediction, tables, searches and candidates."""

import pytest

import lrreport
from tests.report.reading import source_text
from tests.selection.made import DATA, plan_of

MODELS = {"none": "y ~ 1", "one": "y ~ x + w", "other": "y ~ a", "all": "y ~ z + x + w + a", "noise": "y ~ sw + year"}


@pytest.fixture
def read(tmp_path):
    def text(section, analysis, models=MODELS, data=DATA, **options):
        options = {"family": "gaussian", "diagnostics": True, "replicates": 39} | options
        return source_text(lrreport.run(plan_of(section, analysis, models, **options), data, jobs=1), tmp_path)

    return text


@pytest.mark.parametrize("order", [["one", "other"], ["other", "one"]])
def test_a_non_nested_pair_names_the_better_model_in_either_order(read, order):
    text = read("comparisons", {"models": order})
    assert "The data favour one over other" in text
    assert "In cross-validation, one predicts better than other" in text
    assert "simulated from other" in text


def test_indistinguishable_models_get_no_winner(read):
    text = read("comparisons", {"models": ["a", "b"]}, {"a": "y ~ x + sw", "b": "y ~ x + year"})
    assert "do not clearly favour either a or b" in text
    assert "The data favour" not in text
    assert "They were compared by Shi’s (2015)" in text and "only then his z test" not in text


def test_a_log_score_of_minus_infinity_gives_way_to_the_brier_score(read):
    data = DATA.assign(rare=(DATA.id <= 4) * 1, event=DATA.event.where(DATA.id > 4, (DATA.index > 0) * 1))
    text = read(
        "comparisons", {"models": ["a", "b"]}, {"a": "event ~ x", "b": "event ~ x + rare"}, data, family="binomial"
    )
    assert "In cross-validation by the Brier score" in text
    assert "The log score of 'b' is minus infinity" in text


@pytest.mark.parametrize("direction", ["forward", "all"])
def test_a_search_marks_what_is_naive(read, direction):
    text = read("searches", {"lower": "none", "upper": "all", "direction": direction})
    for words in ("more than a search of noise would find", "Naive 95% interval", "Selected after seeing the data"):
        assert words in text


def test_a_search_that_ignores_dependence_shows_no_adjusted_p_value(read):
    text = read("searches", {"lower": "none", "upper": "all"}, unit="id")
    assert "No p-value allows for the search, because the rows of a unit are dependent" in text
    assert "simulated data sets" not in text


def test_a_search_may_choose_nothing(read):
    assert "kept none of the 2 terms" in read("searches", {"lower": "none", "upper": "noise", "criterion": "bic"})


def test_a_table_warns_of_its_order_on_the_first_page(read):
    text = read("tables", {"model": "all", "type": "sequential", "status": "prespecified"})
    assert "In another order, the conclusion changes" in text.partition("::: contents")[0]
    assert "Other prespecified analyses" in text


def test_candidates_show_one_contrast_under_each_model(read):
    contrasts = {"a": {"compare": {"a": ["q", "p"]}, "by": "b"}}
    text = read("candidates", {"models": ["one", "other", "all"], "contrasts": contrasts})
    assert "Of 3 models, all has the lowest AIC" in text
    assert "The contrast is fixed, and not estimated, in one" in text


@pytest.mark.parametrize(
    ("section", "analysis"),
    [
        ("searches", {"lower": "a", "upper": "b"}),
        ("candidates", {"models": ["a", "b"]}),
        ("tables", {"model": "b", "calibration": "chi2"}),
    ],
)
def test_a_refusal_gives_its_cause(read, section, analysis):
    text = read(section, analysis, {"a": "event ~ 1", "b": "event ~ x"}, family="quasibinomial")
    assert "Refused." in text
    assert "quasi-likelihood" in text
