"""Estimated counts, their lengths, and the headers that counting programs write."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from lrreport.errors import InputError

SHEET = pd.DataFrame({"library": [f"S{n}" for n in range(1, 13)], "arm": ["a", "b"] * 6, "donor": np.arange(12) // 2})


@pytest.fixture
def reads():
    rng = np.random.default_rng(3)
    return rng.poisson(rng.lognormal(4, 1.3, (400, 1)) * rng.uniform(0.6, 1.5, 12) * rng.gamma(20, 0.05, (400, 12)))


def write_lengths(lengths, folder):
    pd.DataFrame(lengths, columns=SHEET.library).iloc[::-1, ::-1].to_csv(folder / "lengths.csv", index_label="gene")
    return {"lengths": {"file": str(folder / "lengths.csv")}}


def test_lengths_are_offsets_as_in_statsmodels(compare, reads, tmp_path):
    rng = np.random.default_rng(4)
    lengths = rng.uniform(900, 1100, reads.shape)
    lengths[:20, 1::2] *= 3  # a longer isoform, with no more molecules
    estimated = reads * lengths / 1000
    estimated[200:] = estimated[200:].round()
    plain = compare(estimated, SHEET, "1", "arm")
    found = compare(estimated, SHEET, "1", "arm", features=write_lengths(lengths, tmp_path) | {"size_factors": "none"})
    assert plain.codes["estimated_counts"] == "note"
    assert (plain.table.q[:20] < 0.05).sum() >= 18 and not (found.table.q < 0.05).any()
    design = np.c_[np.ones(12), SHEET.arm == "b"]
    for gene in (0, 7, 300):
        family = sm.families.NegativeBinomial(alpha=found.table.dispersion[gene])
        fits = [
            sm.GLM(estimated[gene].round(), design[:, :k], family, offset=np.log(lengths[gene])).fit() for k in (1, 2)
        ]
        assert found.table.loglik_full[gene] == pytest.approx(fits[1].llf, abs=1e-5)
        assert found.table.g2[gene] == pytest.approx(2 * (fits[1].llf - fits[0].llf), abs=1e-5)


@pytest.mark.parametrize(("random", "calibration"), [(" + (1 | donor)", "auto"), ("", "robust")])
def test_lengths_that_all_features_share_act_as_size_factors(compare, reads, tmp_path, random, calibration):
    sizes = np.exp(np.linspace(-1, 1, 12))
    run = dict(data={"unit": "donor"}, comparison={"calibration": calibration})  # noqa: C408
    parts = reads[:30], SHEET.assign(size=sizes), f"1{random}", f"arm{random}"
    expected = compare(*parts, features={"size_factors": "size"}, **run)
    lengths = write_lengths(np.tile(500 * sizes, (30, 1)), tmp_path)
    found = compare(*parts, features=lengths | {"size_factors": "none"}, **run)
    np.testing.assert_allclose(found.table[["mean", "p"]], expected.table[["mean", "p"]], rtol=1e-3)


@pytest.mark.parametrize(
    "normalised",
    [
        lambda y: 1e6 * y / y.sum(axis=0),
        lambda y: np.log2(y + 1),
        lambda y: y / np.linspace(0.71, 1.37, 12),
        lambda y: y / np.linspace(20, 30, 12) / np.linspace(0.5, 4, len(y))[:, None],
    ],
    ids=["per million", "logged", "by size factors", "per kilobase"],
)
def test_normalised_values_are_refused(compare, reads, normalised):
    with pytest.raises(InputError, match="normalised or logged already"):
        compare(normalised(reads), SHEET, "1", "arm")


@pytest.mark.parametrize(
    "header",
    ["/data/bam/{}.sorted.bam", "star/{}/Aligned.out.bam", "{}_Aligned.sortedByCoord.out.bam", "{}.genes.results"],
)
def test_paths_are_matched_to_samples(compare, reads, header):
    expected = compare(reads[:40], SHEET, "1", "arm").table
    matrix = pd.DataFrame(reads[:40], columns=SHEET.library.map(header.format)).iloc[:, ::-1]
    found = compare(matrix, SHEET, "1", "arm")
    pd.testing.assert_frame_equal(found.table, expected)
    assert found.codes["sample_names"] == "note"


def test_a_path_that_is_in_doubt_is_not_matched(compare, reads):
    for last in ("other/S1.bam", "S11/S12.bam"):
        matrix = pd.DataFrame(reads, columns=[*(f"bam/{name}.bam" for name in SHEET.library[:-1]), last])
        with pytest.raises(InputError, match=r"no column for.*'S12'"):
            compare(matrix, SHEET, "1", "arm")
