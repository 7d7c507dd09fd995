"""Awkward matrices, other families, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lrreport.engine.model import Model
from lrreport.errors import InputError

ARM = "tissue", "tissue + arm"


def test_every_feature_keeps_its_row_and_has_a_status(compare, counts, sheet):
    treated = (sheet.arm == "b").to_numpy()
    counts[0], counts[1], counts[2], counts[3] = 0, 300 * treated, np.arange(24) == 0, np.nan
    counts[4, treated] = np.nan
    names = ["007", "=cmd()", "NA", "twice", "twice", *map(str, range(55))]
    comparison, table = compare(pd.DataFrame(counts, names, sheet.library), sheet, *ARM)

    assert table.feature[:5].tolist() == ["007", "'=cmd()", "NA", "twice", "twice"]
    assert table.status[:5].tolist() == ["all_zero", "separated", "faint", "not_estimable", "not_estimable"]
    assert table.p[:5].notna().tolist() == [False, True, True, False, False]
    assert (comparison.features.total, comparison.features.tested) == (60, 57)
    assert comparison.features.adjusted == table.q.count() == (table.status == "ok").sum() + 1
    empty_group = table.iloc[1]
    assert 5 < empty_group["arm.lower"] < empty_group["arm.log2_fold_change"] < 14
    assert empty_group.q < 1e-5 and empty_group["arm.q"] < 0.01


def test_the_filter_is_blind_to_the_groups(compare, counts, sheet):
    counts[:40] = np.random.default_rng(0).poisson(np.linspace(0.3, 3, 40)[:, None], (40, 24))
    shuffled = sheet.assign(arm=np.roll(sheet.arm, 6))
    one, other = (compare(counts, each, *ARM).table.status == "faint" for each in (sheet, shuffled))
    assert 5 < one.sum() < 40 and one.equals(other)


def test_the_order_of_samples_changes_nothing(compare, counts, sheet):
    matrix = pd.DataFrame(counts, columns=sheet.library)
    one, other = compare(matrix, sheet, *ARM).table, compare(matrix.iloc[:, ::-1], sheet.sample(frac=1), *ARM).table
    assert_allclose(one.p, other.p, rtol=1e-3)


def test_contrasts_are_log2_fold_changes_by_level_and_between(compare, counts, sheet):
    contrasts = {"b": {"compare": {"arm": ["b", "a"]}, "by": "tissue"}, "both": {"linear": "arm[b]:tissue[y]"}}
    keys = {"family": "poisson", "features": {"size_factors": "none"}, "comparison": {"contrasts": contrasts}}
    table = compare(counts, sheet, "arm + tissue", "arm * tissue", **keys).table
    cells = np.log2(pd.DataFrame(counts.T).groupby([sheet.arm, sheet.tissue]).mean())
    assert_allclose(table["b.y.log2_fold_change"], cells.loc["b", "y"] - cells.loc["a", "y"], atol=1e-4)
    assert_allclose(table["b.y vs x.p"], table["both.p"])


def test_samples_left_out_by_where_need_not_match(compare, counts, sheet):
    matrix = pd.DataFrame(counts, columns=sheet.library).drop(columns="s1").assign(Length=900, symbol="x", depth=1)
    keys = {"data": {"where": "donor != 'd1'"}, "features": {"ignore": "depth"}}
    assert compare(matrix, sheet, *ARM, **keys).comparison.rows == 22


@pytest.mark.parametrize(
    ("keys", "transform"),
    [
        ({"family": "gamma"}, lambda y: y + 0.5),
        ({"family": "inverse_gaussian"}, lambda y: y + 0.5),
        ({"family": "beta"}, lambda y: (y + 1) / (y + 51)),
        ({"family": "binomial"}, lambda y: 1.0 * (y > np.median(y, axis=1, keepdims=True))),
        ({"family": "binomial", "precision": "trials"}, lambda y: (20 * y / (y + 50)).round() / 20),
        ({"family": "quasibinomial"}, lambda y: y / (y + 50)),
        ({"family": "gaussian", "correlation": {"type": "exchangeable"}, "data": {"unit": "donor"}}, np.log1p),
        ({"family": "gaussian", "estimation": "reml"}, np.log1p),
        ({"family": "gaussian", "sampling_weights": "size"}, np.log1p),
        ({"family": "poisson", "frequency": "trials"}, np.positive),
        ({"dispersion": 0.3}, np.positive),
        ({"dispersion": "~ tissue"}, np.positive),
        ({"zero_inflation": "~ 1"}, np.positive),
        ({"hurdle": "~ 1"}, np.positive),
    ],
    ids=lambda each: " ".join(map(str, each.values())) if isinstance(each, dict) else "",
)
def test_other_models_find_a_large_effect(compare, counts, sheet, keys, transform):
    counts = counts[:16]
    counts[0] = np.where(sheet.arm == "b", 400, 10) + np.arange(24) % 5 * np.where(sheet.arm == "b", 30, 2)
    table = compare(transform(counts), sheet.assign(trials=20), *ARM, **keys).table
    assert table.p.count() >= 15
    assert table.p[0] < 1e-4 and table.iloc[0, -6] > 1


@pytest.mark.parametrize(
    ("reduced", "full", "keys", "calibration"),
    [
        ("arm", "arm + (1 | donor)", {}, "mixture"),
        ("arm", "arm", {"family": "poisson", "only_full": {"family": "negative_binomial"}}, "mixture"),
        ("arm", "arm", {"only_full": {"dispersion": "~ arm"}}, "f"),
    ],
)
def test_a_variance_can_be_tested_with_free_dispersions(compare, counts, sheet, reduced, full, keys, calibration):
    comparison, table = compare(counts, sheet, reduced, full, **keys)
    assert comparison.calibration == calibration and table.p.notna().all()
    assert (comparison.features.discoveries > 3) == (calibration == "mixture")


def test_a_test_that_fails_here_is_marked(compare, counts, sheet):
    chi2 = {"comparison": {"calibration": "chi2"}}
    assert compare(counts, sheet, *ARM, family="poisson", **chi2).codes["overdispersion"] == "warning"
    assert compare(counts, sheet, *ARM, data={"unit": "donor"}, **chi2).codes["dependence"] == "warning"
    mixed = (f"{terms} + (1 | donor)" for terms in ARM)
    assert compare(counts, sheet, *mixed, family="poisson", **chi2).codes["overdispersion"] == "warning"
    assert "miscalibrated" in compare(counts[:, 8:16], sheet[8:16], *ARM, dispersion="free", **chi2).codes


@pytest.mark.parametrize(
    ("reduced", "full", "calibration", "code"),
    [
        ("tissue", "arm", "auto", "invalid_calibration"),
        (*ARM, "bootstrap", "invalid_calibration"),
        (*ARM, "mixture", "invalid_calibration"),
        ("arm", "arm", "auto", "equivalent"),
        ("donor", "donor * tissue", "auto", "not_converged"),
    ],
)
def test_an_invalid_comparison_is_refused(compare, counts, sheet, reduced, full, calibration, code):
    outcome = compare(counts, sheet, reduced, full, comparison={"calibration": calibration})
    assert (outcome.comparison.verdict, outcome.table, outcome.codes[code]) == ("refused", None, "error")


def test_a_matrix_with_nothing_to_test_is_no_crash(compare, sheet):
    outcome = compare(np.zeros((3, 24)), sheet, *ARM, features={"size_factors": "size"})
    assert (outcome.comparison.features.tested, outcome.codes["not_estimable"]) == (0, "warning")


@pytest.mark.parametrize(
    ("change", "keys", "words"),
    [
        (lambda m: m.rename(columns={"s3": "s3b"}), {}, "no column for 's3'(.|\n)*no row for 's3b'"),
        (lambda m: m.assign(s2=-1 - m.s2), {}, "counts, unlike 60 cells here, such as '0' in 's2'"),
        (lambda m: m.assign(s2=0), {}, "no counts in 's2'"),
        (lambda m: m * (1 - np.eye(24)[np.arange(60) % 24]), {"features": {"size_factors": "median_ratio"}}, "no zero"),
        (np.log1p, {"family": "gaussian", "features": {"size_factors": "tmm"}}, "needs the log link"),
        (np.positive, {"features": {"size_factors": "arm"}}, "arm"),
        (np.positive, {"family": "weibull"}, "weibull"),
        (np.log1p, {"family": "gaussian", "components": 2}, "remove `components`"),
        (np.positive, {"dispersion": "free", "only_full": {"dispersion": "moderated"}}, "Treat both alike"),
        (np.positive, {"dispersion": "moderated", "hurdle": "~ 1"}, "cannot be moderated"),
        (np.positive, {"only_full": {"formula": "y ~ arm + offset(log(size))"}}, "size_factors: none"),
        (
            np.positive,
            {"comparison": {"contrasts": {"c": {"compare": {"arm": ["b", "a"]}, "scale": "difference"}}}},
            "a contrast is a log2 fold change",
        ),
    ],
)
def test_bad_input_is_named(compare, counts, sheet, change, keys, words):
    with pytest.raises(InputError, match=words):
        compare(change(pd.DataFrame(counts, columns=sheet.library)), sheet, *ARM, **keys)


def test_a_repeated_sample_is_named(compare, counts, sheet):
    with pytest.raises(InputError, match="repeats 's1'"):
        compare(pd.DataFrame(counts, columns=sheet.library), pd.concat([sheet, sheet[:1]], ignore_index=True), *ARM)


def test_size_factors_do_not_rest_on_the_few_features_with_no_zero(compare, sheet):
    values = np.random.default_rng(1).poisson(30, (120, 24)) * (1 - np.eye(24)[np.arange(120) % 24])
    values[0] = np.where(sheet.arm == sheet.arm[0], 100, 1000)
    features = compare(values, sheet, *ARM).comparison.features
    assert features.size_factors == "tmm"
    assert features.libraries.size_factors == pytest.approx(np.ones(24), abs=0.15)
    with pytest.raises(InputError, match="rest on 2 features"):
        compare(values[:2], sheet, *ARM)


def test_a_dispersion_that_runs_to_zero_is_not_lost_to_rounding(compare, counts, sheet, monkeypatch):
    counts[0] = 20 + 2 * (np.arange(24) % 3)
    fit = Model.fit

    def stopping_at(least):
        def far_out(self, *arguments, **keys):
            fits = fit(self, *arguments, **keys)
            logs = fits.theta[:, self.blocks.get("dispersion", slice(0))]
            logs[logs < -7] = least
            return fits

        monkeypatch.setattr(Model, "fit", far_out)
        return compare(counts, sheet, *ARM, features={"size_factors": "none"}).table[["dispersion", "p"]]

    assert_allclose(stopping_at(-45), stopping_at(-15), rtol=1e-3)
