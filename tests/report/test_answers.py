"""The first page of real runs: what was found, in which direction, how large and how sure."""

import numpy as np
import pandas as pd
import pytest

import lrreport
from tests.report.reading import source_text

_RNG = np.random.default_rng(3)
_DRUG = np.arange(120) % 2
TRIAL = pd.DataFrame(
    {
        "arm": np.array(["control", "drug"])[_DRUG],
        "pain": 5 + 1.5 * _DRUG + _RNG.normal(size=120),
        "sleep": 7 + _RNG.normal(size=120),
        "months": _RNG.exponential(10 + 15 * _DRUG),
        "relapse": (_RNG.random(120) < 0.8).astype(int),
    }
)
DRUG = {"compare": {"arm": ["drug", "control"]}}


@pytest.fixture
def report(tmp_path):
    def read(responses, family="gaussian", diagnostics=False, **settings):
        """One prespecified comparison for each response, which is given with its comparison's further keys."""
        terms = {"without": "1", "with": "arm"}
        plan = {
            "lrreport": 1,
            "data": {"columns": {"pain": {"type": "number", "units": "points", "decimals": 1}}},
            "allocation": "arm",
            "models": {
                f"{name}{k}": {"family": family, "formula": f"{response} ~ {right}"}
                for k, response in enumerate(responses)
                for name, right in terms.items()
            },
            "comparisons": {
                f"c{k}": {"models": [f"without{k}", f"with{k}"], "status": "prespecified", "cross_validation": False}
                | keys
                for k, keys in enumerate(responses.values())
            },
            "settings": {"replicates": 0, "diagnostics": diagnostics, **settings},
        }
        return source_text(lrreport.run(plan, TRIAL, jobs=1), tmp_path).partition("::: contents")[::2]

    return read


def test_a_harm_is_called_one_and_shuts_the_gate(report):
    lower = {"contrasts": {"drug": DRUG | {"alternative": "less"}}}
    first, rest = report({"pain": lower, "sleep": lower}, multiplicity="fixed_sequence")
    assert "The data do not show that mean pain was lower on drug than on control: difference 1." in first
    assert "The whole interval lies on the other side: higher." in first
    assert "Not tested." in first
    assert "| Not shown |" in rest
    assert "| Not tested |" in rest
    assert "causal" not in first


def test_a_run_that_is_no_planned_look_says_why_nothing_is_tested(report):
    first, _ = report({"pain": {}}, looks={"information": [0.5, 1]})
    assert "Not tested. This run is none of the planned looks" in first
    assert "those before it" not in first


def test_a_randomisation_test_is_described(report):
    _, rest = report({"pain": {"calibration": "randomisation"}}, replicates=99)
    assert "permuted among 120 rows (99 random allocations)" in rest
    assert "exact whatever the model. Intervals" in rest


def test_non_inferiority_reads_as_shown_though_the_models_do_not_differ(report):
    first, _ = report({"sleep": {"contrasts": {"drug": DRUG | {"alternative": "greater", "margin": -1}}}})
    assert "Non-inferiority of drug to control was shown for mean sleep" in first
    assert "not show" not in first.partition("Relative fit")[0]


def test_a_margin_is_in_the_units_of_the_estimate_beside_it(report):
    _, rest = report({"relapse": {"contrasts": {"drug": DRUG | {"alternative": "less", "margin": 0.1}}}}, "binomial")
    assert "in percentage points; one-sided; margin 10 |" in rest


def test_an_answer_by_level_says_when_the_model_has_no_interaction(report):
    first, _ = report({"sleep": {"contrasts": {"drug": DRUG | {"by": "relapse", "alternative": "greater"}}}})
    assert "has no arm:relapse interaction" in first.partition("Relative fit")[0]


def test_a_hazard_ratio_leads_with_each_arms_events_and_the_curves(report):
    first, _ = report({"Surv(months, relapse)": {}}, "cox", diagnostics=True)
    assert "The hazard of relapse was lower on drug than on control: hazard ratio 0." in first
    assert f"| drug | {TRIAL.relapse[_DRUG == 1].sum()}/60 |" in first
    assert "Kaplan–Meier curves" in first
