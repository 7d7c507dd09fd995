import numpy as np
import pandas as pd
import pytest

from lrreport import InputError
from tests.selection.made import DATA, OUTSIDE, REFERENCE, codes, compared

BY_COLUMN = {"cross_validation": {"folds": "fold"}}
CASES = {
    "plain": ("event ~ x", "event ~ x + a + w * b", {}),
    "spline": ("event ~ poly(x, 2)", "event ~ ns(x, df=3) + a", {}),
    "weighted": ("event ~ x", "event ~ x + a", {"keys": {"sampling_weights": "sw"}}),
    "jacobian": ("size ~ x", "log(size) ~ x", {"family": "gaussian"}),
    "mixed": (
        "grouped ~ x + (1 | id)",
        "grouped ~ x + a + (1 | id)",
        {"family": "gaussian", "keys": {"estimation": "reml"}},
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(frame):
        frame.to_csv(tmp_path / "outside.csv", index=False)
        return {"validation": {"file": str(tmp_path / "outside.csv")}}

    return save


@pytest.mark.parametrize("case", CASES)
def test_scores_match_r(case, saved):
    first, second, options = CASES[case]
    result = compared(first, second, BY_COLUMN | saved(OUTSIDE.drop(columns="fold")), unit="id", **options)
    for field, expected in REFERENCE["prediction"][case].items():
        found = getattr(result, field)
        assert list(found.log_score.values()) == pytest.approx(expected["scores"], rel=1e-5)
        assert found.se == pytest.approx(expected["se"], rel=1e-4)
        brier = found.brier and list(found.brier.by_model.values())
        assert brier == (None if "family" in options else pytest.approx(expected["brier"], rel=1e-5))


def test_it_runs_by_default_only_with_diagnostics():
    models = "event ~ x", "event ~ x + a"
    assert compared(*models).cross_validation is None
    assert compared(*models, diagnostics=True).cross_validation.repeats == 5
    assert compared(*models, {"cross_validation": False}, diagnostics=True).cross_validation is None


@pytest.mark.parametrize("stratify", [True, False, "a"])
def test_folds_do_not_depend_on_the_order_of_rows(stratify):
    planned = {"cross_validation": {"folds": 5, "stratify": stratify}}
    one, other = (
        compared("y ~ x", "y ~ x + a", planned, data=data, family="gaussian", unit="id").cross_validation
        for data in (DATA, DATA.sample(frac=1, random_state=1))
    )
    assert one.log_score == pytest.approx(other.log_score, rel=1e-8)


def test_frequencies_are_repeated_rows():
    planned = {"cross_validation": True}
    counted = compared("event ~ x", "event ~ x + a", planned, keys={"frequency": "sw"})
    repeated = compared("event ~ x", "event ~ x + a", planned, data=DATA.loc[DATA.index.repeat(DATA.sw)])
    assert counted.cross_validation.units == DATA.sw.sum()
    assert counted.cross_validation.log_score == pytest.approx(repeated.cross_validation.log_score)


@pytest.mark.parametrize("term", ["x", "scale(x)"])
def test_a_level_in_one_fold_is_reported_and_left_out(term):
    data = DATA.assign(a=DATA.a.where(DATA.id != 1, "rare"))
    result = compared("y ~ x", f"y ~ {term} + a", BY_COLUMN, data=data, family="gaussian")
    assert (result.cross_validation.rows, result.cross_validation.unscored) == (156, 4)
    assert codes(result)["unseen_level"] == "warning"


@pytest.mark.parametrize("term", ["x", "scale(x)"])
def test_separation_in_a_training_set_gives_no_log_score(term):
    # The level's only failure is in one fold, so without that fold it is certain to succeed.
    data = DATA.assign(rare=(DATA.id <= 4) * 1, event=DATA.event.where(DATA.id > 4, (DATA.index > 0) * 1))
    result = compared("event ~ x", f"event ~ {term} + rare", BY_COLUMN, data=data, unit="id")
    scores = result.cross_validation
    assert scores.log_score["first"] > -1
    assert (scores.log_score["second"], scores.difference) == (None, None)
    assert 0 < scores.brier.by_model["second"] < 0.3
    assert codes(result)["not_assessed"] == "warning"


def test_separation_that_the_held_out_rows_bear_out_keeps_its_score():
    data = DATA.assign(rare=(DATA.id <= 4) * 1, event=DATA.event.where(DATA.id > 4, 1))
    assert compared("event ~ x", "event ~ x + rare", BY_COLUMN, data=data, unit="id").cross_validation.difference > 0


def test_a_wild_value_has_a_finite_score():
    data = DATA.assign(y=DATA.y.where(DATA.index > 0, 1e4))
    assert compared("y ~ x", "y ~ x + a", BY_COLUMN, data=data, family="gaussian").cross_validation.difference


@pytest.mark.parametrize(
    ("fold", "said"),
    [(np.arange(160) % 2, "splits a unit"), (np.ones(160), "one value"), (np.r_[np.nan, DATA.fold[1:]], "missing")],
)
def test_a_faulty_fold_column_is_an_input_error(fold, said):
    with pytest.raises(InputError, match=said):
        compared("event ~ x", "event ~ x + a", BY_COLUMN, data=DATA.assign(fold=fold), unit="id")


@pytest.mark.parametrize(("family", "response"), [("cox", "Surv(time, event)"), ("quasibinomial", "event")])
def test_a_model_with_no_density_is_refused_only_if_the_plan_asks(family, response):
    models = f"{response} ~ x", f"{response} ~ x + a"
    assert compared(*models, family=family, diagnostics=True).cross_validation is None
    with pytest.raises(InputError, match="cannot be scored"):
        compared(*models, BY_COLUMN, family=family)


def test_outside_data_keep_the_fitted_levels(saved):
    models, others = ("a ~ x", "a ~ x + b"), OUTSIDE[OUTSIDE.a != "p"]
    new = pd.concat([others, others[:3].assign(b="new")])
    found = compared(*models, saved(new), family="multinomial")
    assert (found.validation.rows, found.validation.unscored) == (len(others), 3)
    constant = compared("a ~ 1", "a ~ x", saved(others), family="multinomial").validation.log_score["first"]
    assert constant == pytest.approx(np.log(others.a.map(DATA.a.value_counts(normalize=True))).mean())


def test_outside_data_are_derived_and_filtered_as_the_data_are(saved):
    source = {"derive": {"high": "y > 0", "unused": "time * 2"}, "where": "b == 'v'"}
    found = compared("high ~ x", "high ~ x + w", saved(OUTSIDE.drop(columns="time")), source=source).validation
    assert found.rows == (OUTSIDE.b == "v").sum()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: rows.drop(columns="a"), "no column 'a'"),
        (lambda rows: rows.assign(event=2), "event"),
        (lambda rows: rows.assign(a="other"), "Fewer than two"),
    ],
)
def test_faulty_outside_data_are_placed_at_the_validation(saved, change, said):
    with pytest.raises(InputError, match=said) as raised:
        compared("event ~ x", "event ~ x + a", saved(change(OUTSIDE)))
    assert {problem.place for problem in raised.value.problems} == {"comparisons.main.validation"}


def test_a_column_scaled_over_the_file_cannot_be_carried_outside(saved):
    with pytest.raises(InputError, match="scale"):
        compared("event ~ w", "event ~ w + s", saved(OUTSIDE), source={"derive": {"s": "scale(x)"}})
