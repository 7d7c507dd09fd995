"""How deeply each library was sequenced. Counts are (features, libraries), with no missing cell."""

import numpy as np
import pandas as pd

from lrreport.arrays import Array

FEWEST_FEATURES = 5  # that size factors may rest on; with fewer, one feature's change would pass for depth
_MANY_FEATURES = 200  # enough for a median, whatever share of all they are


def median_ratio(counts: Array) -> Array:
    """The median ratio to the features' geometric means, among features with no zero (Anders and Huber 2010)."""
    logs = np.log(counts[(counts > 0).all(axis=1)])
    logs -= logs.mean(axis=1, keepdims=True)
    return np.exp(np.median(logs, axis=0))


def suits_median_ratio(counts: Array) -> bool:
    """Whether the features with no zero are many, or at least half of those that most samples have."""
    present = (counts > 0).mean(axis=1)
    return bool((present == 1).sum() >= np.clip((present > 0.5).sum() / 2, FEWEST_FEATURES, _MANY_FEATURES))


def total(counts: Array) -> Array:
    return counts.sum(axis=0)


def tmm(counts: Array) -> Array:
    """Each total times its trimmed mean of log ratios to a reference library (Robinson and Oshlack 2010)."""
    libraries, totals = np.compress(counts.any(axis=1), counts.T, axis=1), total(counts)
    quartiles = np.array([np.quantile(library, 0.75) for library in libraries]) / totals
    if np.median(quartiles) > 0:
        reference = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        reference = np.argmax([np.sqrt(library).sum() for library in libraries])
    logs = np.array([_trimmed_mean(library, libraries[reference]) for library in libraries])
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
