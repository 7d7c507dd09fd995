"""Which independent blocks are held out together."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrreport.arrays import Array, sum_by
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.copies import COPIES
from lrreport.data.expressions import rows_named
from lrreport.errors import counted, listing, wrong
from lrreport.inference.context import Context
from lrreport.models.assembled import Assembled


@dataclass(frozen=True, eq=False)
class Folds:
    blocks: Array  # each row's independent block
    assigned: Array  # (repeats, blocks): the fold in which each is held out
    method: str

    @property
    def count(self) -> int:
        return int(self.assigned.max()) + 1

    @property
    def repeats(self) -> int:
        return len(self.assigned)


def stable_order(rows: AnalysisSet, blocks: Array) -> Array:
    """The blocks in the order of their units' ids, which the order of the rows does not change."""
    if rows.unit is None:
        return np.arange(blocks.max() + 1)
    ranks = np.argsort(np.argsort(rows.unit_labels.astype(str).to_numpy(str)))
    return pd.unique(blocks[np.argsort(ranks[rows.units], kind="stable")])


def stated_folds(rows: AnalysisSet, blocks: Array, column: str) -> Folds:
    values = rows.frame[column]
    if (missing := values.isna().to_numpy()).any():
        cause = f"The fold column {column!r} is missing in {rows_named(rows.frame.index[missing].unique())}."
        raise wrong(cause, "Give every row a fold, or leave such rows out with `where`.")
    folds, labels = pd.factorize(values, sort=True)
    if len(labels) < 2:
        raise wrong(f"The fold column {column!r} has one value in these rows.", "It needs two folds or more.")
    assigned = np.empty(blocks.max() + 1, dtype=np.intp)
    assigned[blocks] = folds
    if (split := assigned[blocks] != folds).any():
        units = listing(rows.unit_labels[np.unique(rows.units[split])[:50]], most=5)
        what = f"a unit ({rows.unit} {units})" if blocks.max() + 1 == rows.unit_count else "a random effect's group"
        raise wrong(
            f"The fold column {column!r} splits {what} between folds, so a model would be scored on what it has seen.",
            "Give all the rows of a unit, or of a group, one fold; or give `folds` a number.",
        )
    return Folds(
        blocks, assigned[None], f"{len(labels)}-fold cross-validation{_by(rows, blocks)}, with the folds in {column}"
    )


def random_folds(
    model: Assembled, blocks: Array, count: int, repeats: int, stratify: bool | str, context: Context
) -> Folds:
    """The blocks are ranked by their strata, ties at random, and each run of `count` is dealt out among the folds."""
    order = stable_order(model.rows, blocks)
    if count >= len(order):
        return Folds(blocks, np.argsort(order)[None], f"leave-one-out cross-validation{_by(model.rows, blocks)}")
    # In single precision, since the last digits of a sum depend on the order of the rows.
    totals = sum_by(blocks, _strata(model, stratify) * model.rows.copies[:, None])
    strata = (totals / np.bincount(blocks, model.rows.copies)[:, None])[order].astype(np.float32)
    assigned = np.empty((repeats, len(order)), dtype=np.intp)
    for repeat, line in enumerate(assigned):
        rng = context.rng("folds", repeat)
        ranked = order[np.lexsort([rng.random(len(order)), *strata.T])]
        line[ranked] = rng.permuted(np.tile(np.arange(count), (len(order) // count + 1, 1)), axis=1).ravel()[
            : len(order)
        ]
    words = [
        f"{count}-fold cross-validation{_by(model.rows, blocks)}",
        f"stratified by {'the response' if stratify is True else stratify}" if stratify else "",
        f"repeated {counted(repeats, 'time')}" if repeats > 1 else "",
    ]
    return Folds(blocks, assigned, ", ".join(filter(None, words)))


def shared_folds(rows: AnalysisSet, count: int, context: Context) -> tuple[AnalysisSet, Folds]:
    """Each counted row's copies fall in the folds at random, and those in one fold become a row of their own."""
    copies = context.rng("folds").multinomial(rows.copies.astype(np.int64), np.full(count, 1 / count))
    places, folds = np.nonzero(copies)
    shared = replace(rows, frame=rows.frame.iloc[places].assign(**{COPIES: copies[places, folds].astype(float)}))
    return shared, Folds(np.arange(len(folds)), folds[None], f"{count}-fold cross-validation")


def _strata(model: Assembled, stratify: bool | str) -> Array:
    """(rows, keys), the last key counting most. A censored response goes by its status, and then by its time."""
    if isinstance(stratify, str):
        return pd.factorize(model.rows.frame[stratify], sort=True)[0][:, None].astype(float)
    response = model.response
    if not stratify:
        return np.zeros((len(response.y), 1))
    is_closed = np.isfinite(response.y.reshape(len(response.y), -1)).all(axis=1)
    return np.c_[response.observed / (1 if response.trials is None else response.trials), is_closed]


def _by(rows: AnalysisSet, blocks: Array) -> str:
    if rows.copies_of(blocks).sum() < rows.unit_count:
        return " by the groups of the random effects"
    return f" by {rows.unit}" if rows.units_repeat else ""
