"""Counts that Salmon, kallisto or RSEM estimated: they have fractions, but are on the scale of reads.

They are rounded, as DESeq2 rounds those that tximport reads (Soneson, Love and Robinson 2015). Values that were
normalised have fractions too, and have lost the depth on which a count's variance rests.
"""

from dataclasses import replace

import numpy as np

from lrreport.arrays import Array
from lrreport.data.matrix import Matrix
from lrreport.errors import wrong
from lrreport.results.base import Finding

_SOME_WHOLE = 0.1  # of the values above zero. A feature whose reads all map to it alone has a whole count
_EQUAL = 0.002  # the coefficient of variation of depths that were made equal
_LOGGED = 30  # no logged count is larger
_BELOW_ONE = 0.05  # the share of values that are less than one read
_MANY, _TIED = 200, 0.2  # of so many values in a sample, this share repeats if they are counts times a constant


def as_counts(matrix: Matrix) -> Matrix:
    """The matrix with whole numbers. Raises if it has been normalised."""
    values = matrix.values
    if not (fractions := np.count_nonzero(np.floor(values) < values)) or (values < 0).any():
        return matrix
    above = values[(values > 0) & np.isfinite(values)]
    has_whole = bool(fractions <= (1 - _SOME_WHOLE) * len(above))
    if sign := _sign_of_normalising(values, above, has_whole):
        raise wrong(
            f"The values seem to be normalised or logged already: {sign}.",
            "Give raw counts, or the estimated ones (Salmon's NumReads, RSEM's expected_count), and not TPM or FPKM. "
            "Logged values take the gaussian family.",
        )
    finding = Finding(
        code="estimated_counts",
        severity="note" if has_whole else "warning",
        message="The counts have fractions, as estimated ones do, and were rounded."
        + " Hardly any was whole, which is unusual for Salmon's or RSEM's." * (not has_whole),
        remedy=None if has_whole else "Check that they are on the scale of reads, and have not been normalised.",
    )
    return replace(matrix, values=np.rint(values), findings=(*matrix.findings, finding))


def _sign_of_normalising(values: Array, above: Array, has_whole: bool) -> str | None:
    if _are_equal(totals := np.nansum(values, axis=0)):
        return f"every sample adds up to about {totals.mean():,.0f}"
    if has_whole:
        return None
    if above.max() < _LOGGED:
        return f"they have fractions, and none is above {np.ceil(above.max()):g}"
    if (share := (above < 1).mean()) > _BELOW_ONE:
        return f"{share:.0%} of those above zero are less than one read, and hardly any is whole"
    first = values[values[:, 0] > 0, 0]
    if len(first) >= _MANY and len(np.unique(first)) < (1 - _TIED) * len(first):
        return "the same fractions recur within a sample, as when its counts are divided by a size factor"
    logs = np.log(values[(values > 0).all(axis=1)])
    if len(logs) and _are_equal(np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0))):
        return "every sample has the same size factor"
    return None


def _are_equal(depths: Array) -> bool:
    return len(depths) > 2 and bool(depths.std() < _EQUAL * depths.mean())
