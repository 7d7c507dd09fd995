"""G² and df belong to the models, not to how the data or the formulas are written."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.inference.support import codes, compare, quick

RESPONSES = {
    "gaussian": "normal", "binomial": "binary", "poisson": "count", "negative_binomial": "spread",
    "gamma": "positive", "inverse_gaussian": "positive",
}  # fmt: skip


def reordered(frame, rng):
    return frame.iloc[rng.permutation(len(frame))], "", {}


def relevelled(frame, rng):
    levels = {"arm": ["c", "a", "b"], "sex": ["m", "f"]}
    return frame, "", {"columns": {name: {"type": "factor", "levels": each} for name, each in levels.items()}}


def rescaled(frame, rng):
    return frame.assign(x=1.7e9 + 86_400 * frame.x, z=1e-9 * frame.z), "", {}


def aliased(frame, rng):
    return frame.assign(twin=rng.normal() * frame.x + 3 * frame.z - (frame.sex == "m")), " + twin", {}


@pytest.mark.parametrize("change", [reordered, relevelled, rescaled, aliased])
@pytest.mark.parametrize("family", RESPONSES)
def test_g2_and_df_do_not_move(family, change, trial):
    small, large = (f"{RESPONSES[family]} ~ z + {right}" for right in ("x + sex + arm", "arm * (x + sex)"))
    frame, extra, keys = change(trial, np.random.default_rng(3))
    plain, changed = quick(small, large, trial, family), quick(large + extra, small + extra, frame, family, **keys)
    assert (plain.df, changed.df) == (4, 4)
    assert changed.g2 == approx(plain.g2, abs=1e-6)
    assert changed.tests.score.statistic == approx(plain.tests.score.statistic, rel=1e-5)
    assert changed.loglik_difference == approx(-plain.loglik_difference, abs=1e-6)
    assert ("aliased" in codes(changed)) == bool(extra)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_units_of_the_response_do_not_matter(family, factor, trial):
    plain, scaled = (
        compare("positive ~ x", "positive ~ x + z", frame, family)
        for frame in (trial, trial.assign(positive=factor * trial.positive))
    )
    assert [scaled.g2, scaled.p] == approx([plain.g2, plain.p], rel=1e-6)
    one, other = (result.fits["full"].coefficients["z"] for result in (plain, scaled))
    assert other.lower / other.estimate == approx(one.lower / one.estimate, rel=1e-4)


def test_a_slope_by_level_without_its_common_slope_ignores_the_reference(trial):
    formulas = "normal ~ x:z", "normal ~ x:z + x:arm"
    frame, _, keys = relevelled(trial, None)
    assert quick(*formulas, frame, **keys).g2 == approx(quick(*formulas, trial).g2)


@pytest.mark.parametrize("family", RESPONSES)
def test_frequencies_are_repeated_rows(family, trial):
    trial = trial.assign(w=trial.w - 1)
    formulas = [f"{RESPONSES[family]} ~ {right}" for right in ("ns(x, df=2)", "ns(x, df=2) + arm")]
    keys = {"calibration": "bootstrap", "replicates": 49, "contrasts": {"b": {"compare": {"arm": ["b", "a"]}}}}
    weighted = quick(*formulas, trial, family, frequency="w", **keys)
    repeated = quick(*formulas, trial.loc[trial.index.repeat(trial.w)], family, **keys)
    assert (weighted.rows, weighted.p) == (repeated.rows, repeated.p)
    assert weighted.fits["full"].bic == approx(repeated.fits["full"].bic)
    assert weighted.contrasts["b"].rows["all"].lower == approx(repeated.contrasts["b"].rows["all"].lower)


def test_grouping_binary_rows_changes_only_the_constant(trial):
    cells = trial.groupby(["arm", "sex"]).binary.agg(hits="sum", size="size").reset_index()
    cells = cells.assign(misses=cells["size"] - cells.hits, share=cells.hits / cells["size"])
    expected = quick("binary ~ sex", "binary ~ sex + arm", trial, "binomial").g2
    assert quick("cbind(hits, misses) ~ sex", "cbind(hits, misses) ~ sex + arm", cells, "binomial").g2 == approx(
        expected
    )
    assert quick("share ~ sex", "share ~ sex + arm", cells, "binomial", precision="size").g2 == approx(expected)


def test_raw_powers_of_a_year_span_the_orthogonal_polynomials():
    year = np.arange(1990.0, 2030)
    frame = pd.DataFrame({"year": year, "y": np.sin(year / 7) + np.random.default_rng(0).normal(0, 0.1, 40)})
    raw = quick("y ~ year", "y ~ year + I(year^2) + I(year^3)", frame)
    assert raw.df == 2
    assert raw.g2 == approx(quick("y ~ year", "y ~ poly(year, 3)", frame).g2, rel=1e-6)
