"""How deeply each library was sequenced. Counts are (features, libraries), with no missing cell."""

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.errors import wrong


def median_ratio(counts: Array) -> Array:
    """The median ratio to the features' geometric means, among features with no zero (Anders and Huber 2010)."""
    logs = np.log(counts[(counts > 0).all(axis=1)])
    if not len(logs):
        raise wrong("Every feature has a zero, so there is no median ratio.", "Use `size_factors: tmm` or `total`.")
    logs -= logs.mean(axis=1, keepdims=True)
    return np.exp(np.median(logs, axis=0))


def total(counts: Array) -> Array:
    return counts.sum(axis=0)


def tmm(counts: Array) -> Array:
    """Each total times its trimmed mean of log ratios to a reference library (Robinson and Oshlack 2010)."""
    counts, totals = counts[counts.any(axis=1)], total(counts)
    quartiles = np.quantile(counts, 0.75, axis=0) / totals
    if np.median(quartiles) > 0:
        reference = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        reference = np.sqrt(counts).sum(axis=0).argmax()
    logs = np.array([_trimmed_mean(library, counts[:, reference]) for library in counts.T])
    return totals * np.exp2(logs - logs.mean())


def _trimmed_mean(library: Array, reference: Array) -> float:
    """Of log2 ratios, without their outer 30% on each side or the outer 5% in abundance, by inverse variance."""
    both = (library > 0) & (reference > 0)
    one, other = library[both] / library.sum(), reference[both] / reference.sum()
    ratios = np.log2(one / other)
    if np.abs(ratios).max(initial=0) < 1e-6:
        return 0.0
    kept = _central(ratios, 0.3) & _central(np.log2(one) + np.log2(other), 0.05)
    weights = kept / ((1 - one) / library[both] + (1 - other) / reference[both])
    return float(weights @ ratios / weights.sum()) if kept.any() else 0.0


def _central(values: Array, trim: float) -> Array:
    ranks, cut = pd.Series(values).rank().to_numpy(), int(len(values) * trim)
    return (ranks >= cut + 1) & (ranks <= len(values) - cut)


METHODS = {"median_ratio": median_ratio, "tmm": tmm, "total": total}
