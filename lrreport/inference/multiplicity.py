"""Adjustment across the prespecified comparisons and contrasts."""

from collections.abc import Mapping

import numpy as np

from lrreport.arrays import Array
from lrreport.results.comparison import Comparison

CONFIRMATORY = ("locked", "declared")


def adjust(p: Array, method: str) -> Array:
    """Each family lies along the last axis, so that a power study adjusts all its trials at once."""
    count = p.shape[-1]
    if method == "none" or count < 2:
        return p
    if method == "fixed_sequence":
        return np.maximum.accumulate(p, axis=-1)
    order, ranks = np.argsort(p, axis=-1), np.arange(1, count + 1)
    rising = np.take_along_axis(p, order, -1)
    if method == "holm":
        rising = np.maximum.accumulate(rising * ranks[::-1], axis=-1)
    elif method == "bh":
        rising = np.minimum.accumulate((rising * count / ranks)[..., ::-1], axis=-1)[..., ::-1]
    else:
        rising = rising * count
    return np.take_along_axis(np.minimum(rising, 1), np.argsort(order, axis=-1), -1)


def with_adjusted(comparisons: Mapping[str, Comparison], method: str) -> dict[str, Comparison]:
    """The family is each prespecified comparison, followed by the rows of its prespecified contrasts.

    A member that gives no p-value stays in the family with a p-value of one: a planned test that is refused must not
    make the others easier to pass, and it stops a fixed sequence.
    """
    family: dict[tuple[str, ...], float | None] = {}
    for name, comparison in comparisons.items():
        if comparison.provenance in CONFIRMATORY and comparison.features is None:
            family[name,] = comparison.p
        for title, contrast in comparison.contrasts.items():
            if contrast.prespecified:
                family |= {(name, title, key): row.p for key, row in contrast.rows.items()}
    values = adjust(np.array([1.0 if p is None else p for p in family.values()]), method)
    adjusted = {key: float(value) for (key, p), value in zip(family.items(), values, strict=True) if p is not None}

    def updated(name: str, comparison: Comparison) -> Comparison:
        contrasts = dict(comparison.contrasts)
        for title, contrast in contrasts.items():
            rows = {
                k: row.model_copy(update={"p_adjusted": adjusted.get((name, title, k))})
                for k, row in contrast.rows.items()
            }
            contrasts[title] = contrast.model_copy(update={"rows": rows})
        return comparison.model_copy(update={"p_adjusted": adjusted.get((name,)), "contrasts": contrasts})

    return {name: updated(name, comparison) for name, comparison in comparisons.items()}
