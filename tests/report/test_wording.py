"""What the report says for each kind of result."""

import pytest

from lrreport.report.render import render_report
from lrreport.results import comparison as records
from lrreport.results.base import Estimate, Finding
from lrreport.results.hypotheses import Hypothesis
from tests.report import made
from tests.report.reading import Page, source_text

BARE = {"influence": None, "sensitivity": {}, "findings": [], "fits": {}, "means": {}, "figure": None}


@pytest.fixture
def first_page(tmp_path):
    def read(**changes):
        results = made.results({"main": made.comparison(**BARE | changes)})
        return source_text(results, tmp_path).partition("::: contents")[0]

    return read


def test_the_first_page_answers_and_keeps_five_claims_apart(tmp_path):
    text = source_text(made.results(), tmp_path).partition("::: contents")[0]

    assert "The effect of treatment on response differed by batch (p = 0.011)" in text
    assert "At batch C, age 60, the chance of response was higher for drug than for control." in text
    assert "G² = 9.0 on 2 df" in text
    assert "| 12/30 (40.0) | 40.0 (20.0 to 60.0) |" in text
    assert "not stable: it changes under the sensitivity analysis adjusted" in text
    assert "Log-likelihoods −116.9 (additive) and −112.4 (interaction)" in text
    assert "fails 1 of 2 checks" in text
    assert "batch C, age 60, 46.7 (26.7 to 66.7)" in text
    for claim in ("Relative fit", "Absolute adequacy", "Effect size", "Prediction", "What this cannot show"):
        assert f"{claim} : " in text


def test_a_large_p_value_does_not_read_as_no_effect(first_page):
    text = first_page(p=0.6, p_adjusted=None)
    assert "give no clear evidence" in text
    assert "does not show that it holds" in text
    assert "no effect" not in text


def test_a_repair_is_not_passed_off_as_a_planned_analysis(tmp_path):
    repair = records.Variant(change="add: ns(age, df=3)", repair="a spline in age", verdict="valid", p=0.4, flips=True)
    text = source_text(made.results({"main": made.comparison(sensitivity={"own": repair})}), tmp_path)
    assert "it changes with a spline in age, which a check of fit prompted" in text
    assert "an unplanned repeat of the comparison, with a spline in age" in text
    assert "Sensitivity analyses changed" not in text


def test_the_adjusted_p_value_decides(first_page):
    text = first_page(p=0.03, p_adjusted=0.06)
    assert "give no clear evidence" in text
    assert "p = 0.030; adjusted p = 0.060" in text


def test_the_headline_gives_the_statistic_of_its_own_test(first_page):
    tests = records.Tests(f=records.Test(statistic=4.321, df=2, df2=54, p=1e-9))
    assert "F = 4.32 on 2 and 54 df, p < 0.0001" in first_page(calibration="f", tests=tests, p=1e-9, p_adjusted=None)


def test_a_doubtful_headline_is_marked_in_the_answer(first_page):
    tests = records.Tests(chi2=records.Test(statistic=9, df=2, p=0.011, doubt="Units repeat."))
    assert "This p-value is doubtful. Units repeat." in first_page(tests=tests)


def test_claims_that_were_not_assessed_say_so(first_page):
    assert first_page(contrasts={}).count("Not assessed") == 3


def test_a_margin_is_judged(first_page):
    rows = {"all": made.estimate(1.0, 0.05)}
    contrast = made.contrast(scale="ratio", by=None, rows=rows, alternative="equivalence", margin=1.25, level=0.9)
    text = first_page(contrasts={"ratio": contrast}, answer=["ratio"])
    assert "Equivalence of drug and control was shown" in text
    assert "(90% CI 0.90 to 1.10), margins 0.80 and 1.25, p = 0.040" in text


def test_attention_is_worst_first_and_leaves_out_notes(first_page):
    kinds = [("aliased", "note"), ("sparse", "warning"), ("unstable", "warning")]
    text = first_page(
        findings=[Finding(code=code, severity=severity, message=f"Is {code}") for code, severity in kinds]
    )
    assert text.index("Is unstable") < text.index("Is sparse")
    assert "Is aliased" not in text


def test_a_refusal_gives_its_cause_and_an_alternative_but_no_p_value(tmp_path):
    text = source_text(made.results({"main": made.refused()}), tmp_path)
    assert "Refused: no test is reported. The responses differ." in text
    assert "Nearest valid alternative. Model one response." in text
    assert "p = " not in text


def test_with_many_comparisons_a_flip_is_still_on_the_first_page(tmp_path):
    comparisons = {f"c{number}": made.comparison(**BARE, contrasts={}, tests=records.Tests()) for number in range(5)}
    text = source_text(made.results(comparisons | {"shaky": made.comparison()}), tmp_path)
    assert "Not stable." in text.partition("::: contents")[0]
    assert text.count("Relative fit :") == 6


def test_exploratory_results_stand_apart_from_confirmatory(tmp_path):
    comparisons = {"planned": made.comparison(**BARE), "found": made.comparison(**BARE, provenance="exploratory")}
    family = {"planned": Hypothesis(comparison="planned", p=0.01, p_adjusted=0.01, alpha=0.05, outcome="shown")}
    section = source_text(made.results(comparisons, hypotheses=family), tmp_path).partition("# Selection provenance")[2]
    confirmatory, _, exploratory = section.partition("Exploratory and post hoc")
    assert "| planned |" in confirmatory
    assert "| found |" in exploratory
    assert "| found |" not in confirmatory


def test_infinite_and_absent_estimates_are_drawn_and_read_properly(tmp_path):
    rows = {"A": Estimate(infinite="+", lower=2.5, interval="profile"), "B": Estimate(infinite="-", upper=0.5)}
    contrast = made.contrast(scale="odds_ratio", at={}, rows=rows | {"C": Estimate(note="empty cell")}, other_rows={})
    text = source_text(made.results({"main": made.comparison(contrasts={"risk": contrast})}), tmp_path)
    assert "batch A, ∞ (2.50 to ∞); batch B, 0 (0 to 0.50); batch C, empty cell" in text


def test_every_interval_names_its_method_with_the_range_of_df(tmp_path):
    coefficients = {f"visit[{df}]": made.estimate(1, method=f"Wald, t on {df} df") for df in range(20, 30)}
    fits = {"additive": made.fit(False), "interaction": made.fit(True, coefficients=coefficients)}
    text = source_text(made.results({"main": made.comparison(fits=fits)}), tmp_path)
    assert "Intervals: Wald, t on 20 to 29 df" in text


def test_contrasts_of_one_row_share_a_table_and_a_range_of_df(tmp_path):
    contrasts = {
        f"dose {df}": made.contrast(
            by=None, rows={"all": made.estimate(1, method=f"Wald, t on {df} df")}, between={}, other_rows={}
        )
        for df in (120, 9, 35)
    }
    text = source_text(made.results({"main": made.comparison(**BARE, contrasts=contrasts)}), tmp_path)
    assert text.count("Contrasts under interaction") == text.count("Intervals: Wald, t on 9 to 120 df.") == 1


def test_deletions_are_named_by_the_column_that_was_deleted(first_page):
    influence = records.Influence(unit="clinic", observed=9, complete=True, g2_without={"C9": 1}, flips=["C9"])
    assert "it changes without clinic C9" in first_page(influence=influence)


def test_a_tested_variance_is_the_effect_size_where_there_is_no_contrast(first_page):
    fits = {"additive": made.fit(False), "interaction": made.fit(False, random_effects=made.random_effects())}
    assert "SD of Intercept in subject, 24.7 (14.7 to 34.7)" in first_page(fits=fits, contrasts={})


MODELS = [
    {"family": "gaussian", "link": "identity", "options": {"precision": "w", "dispersion": "~ group"}},
    {"family": "gaussian", "link": "identity", "options": {"correlation": "unstructured over visit"}},
    {"family": "gaussian", "link": "identity", "options": {"components": "2"}},
    {"family": "gaussian", "link": "identity", "formula": "y ~ x + changepoint(x)"},
    {"family": "binomial", "link": "cloglog", "response": "cbind(s, f)", "random_effects": made.random_effects()},
    {"family": "poisson", "link": "sqrt", "options": {"offset": "log(t)", "hurdle": "~ 1"}},
    {"family": "negative_binomial", "link": "log", "options": {"zero_inflation": "~ x"}},
    {"family": "gamma", "link": "inverse", "terms": ["Intercept", *"abcdefgh"]},
    {"family": "inverse_gaussian", "link": "log"},
    {"family": "beta", "link": "probit"},
    {"family": "quasipoisson", "link": "log", "objective": "quasi-likelihood"},
    {"family": "quasibinomial", "response": "cbind(s, f)"},
    {"family": "ordinal", "adequacy": made.adequacy(categories=list("abcdefghijkl"))},
    {"family": "multinomial"},
    *({"family": family, "link": "log"} for family in ("exponential", "weibull", "lognormal", "loglogistic")),
    {
        "family": "cox",
        "options": {"strata": "site"},
        "adequacy": made.adequacy(
            kaplan_meier={"drug": made.curve([0, 1, 2], [1, 0.8, 0.5])},
            fitted_survival={"drug": made.curve([0, 1, 2], [1, 0.75, 0.55])},
        ),
    },
]


def every_family():
    def pair(model):
        fits = {
            "additive": made.fit(False, **model | {"adequacy": None}),
            "interaction": made.fit(True, **{"adequacy": None, "profiles": {}} | model),
        }
        return made.comparison(**BARE | {"fits": fits, "contrasts": {}, "tests": records.Tests()})

    return made.results({f"{model['family']} {number}": pair(model) for number, model in enumerate(MODELS)})


def test_every_family_has_equations_that_typeset(tmp_path):
    assert render_report(every_family(), made.RECORD, tmp_path, ["html", "pdf"]) == []

    page = Page(tmp_path / "report.html")
    assert "$" not in page.text  # Pandoc leaves mathematics that it cannot read between dollars
    assert sum(tag == "math" and attributes["display"] == "block" for tag, attributes in page.tags) >= 2 * len(MODELS)
    assert "Intraclass correlation" in page.text
    assert "Kaplan–Meier estimates" in page.text
