"""What the report says of a comparison over many features."""

import numpy as np
import pandas as pd
import pytest

import lrreport
from tests.report.reading import source_text

SHEET = pd.DataFrame(
    [(f"s{row}", f"d{row // 2}", "ab"[row // 8], "xy"[row % 2], row % 5) for row in range(16)],
    columns=["library", "donor", "arm", "tissue", "dose"],
)


@pytest.fixture
def read(tmp_path):
    def text(genes, reduced="tissue", full="tissue + arm", effect=2.0, family="negative_binomial", **settings):
        rng = np.random.default_rng(genes)
        eta = rng.normal(4, 2, (genes, 1)) + effect * np.outer(np.arange(genes) % 10 == 0, SHEET.arm == "b")
        values = rng.poisson(np.exp(eta) * rng.gamma(10, 0.1, eta.shape))
        values[1] = 0
        matrix = pd.DataFrame(values, [f"*g{gene}*" for gene in range(genes)], SHEET.library)
        matrix.to_csv(tmp_path / "matrix.csv")
        plan = {
            "lrreport": 1,
            "data": {
                **({"unit": "donor"} if "donor" in full else {"independent_rows": True}),
                "features": {"file": str(tmp_path / "matrix.csv"), "sample": "library"},
            },
            "models": {
                name: {"family": family, "formula": f"count ~ {terms}"}
                for name, terms in (("less", reduced), ("more", full))
            },
            "comparisons": {"main": {"models": ["less", "more"]}},
            "settings": settings,
        }
        results = lrreport.run(plan, SHEET, jobs=1)
        return results.comparisons["main"].features, source_text(results, tmp_path)

    return text


def test_the_report_states_the_denominator_the_limits_and_the_leading_features(read):
    features, text = read(300, "tissue + (1 | donor)", "tissue + arm + (1 | donor)")
    assert f"For {features.discoveries} of {features.adjusted} features, the model more fits better than less" in text
    assert f"The clearest are {features.leading[0].feature}, " in text
    assert "No p-value was adjusted" not in text
    assert f"Of 300 features, {features.tested} could be tested" in text
    for words in ("8 units (donor), not the reads", "mix of cell types", "Lines join", "median of ratios", "*g"):
        assert words in text


def test_no_discovery_does_not_read_as_no_effect(read):
    assert "does not show that there is no effect" in read(100, "1", "dose", effect=0, family="gaussian")[1]


def test_without_diagnostics_the_answer_is_the_same(read):
    features, text = read(100, diagnostics=False)
    assert features.discoveries == read(100)[0].discoveries
    assert "Volcano" not in text and "The features with the smallest p-values" in text


def test_the_report_stays_small_for_many_features(read, tmp_path):
    features, _ = read(60_000)
    assert len(features.model_dump_json()) < 100_000
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.svg")) < 700_000
