"""From held-out densities to scores, with the standard error of their difference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from lrreport.arrays import Array, sum_by
from lrreport.errors import counted, listing
from lrreport.inference.held_out.fitting import HeldOut
from lrreport.models.assembled import Assembled
from lrreport.results.base import Finding, Severity
from lrreport.results.prediction import Prediction, Scores


def is_binary(*models: Assembled) -> bool:
    """Whether each row is one trial, whose own probability is its density."""
    return all(
        model.spec.family == "binomial" and model.response.trials is None and model.model.clusters is None
        for model in models
    )


def score(
    held: Mapping[str, HeldOut],
    blocks: Array,
    model: Assembled,
    alpha: float,
    *,
    binary: bool,
    severity: Severity,
    **fields: Any,
) -> tuple[Prediction | None, list[Finding]]:
    """Two models are scored on the blocks that both can predict, so that neither gains by a gap.

    `model` is either of them, on the scored rows.
    """
    weights, copies, of_blocks = model.population_weights, model.rows.copies, model.rows.copies_of(blocks)

    def in_block(marks: list[Array]) -> Array:
        return sum_by(blocks, np.logical_or.reduce(marks).T).T[:, blocks] > 0

    unseen = in_block([each.unseen for each in held.values()])
    failed = in_block([np.isnan(each.log_densities) for each in held.values()]) & ~unseen
    scored, method = ~(unseen | failed), fields["method"]
    findings = [
        *([_unseen(int(copies @ unseen.any(axis=0)), method, severity)] if unseen.any() else []),
        *([_failed(int(copies @ failed.any(axis=0)), method, severity)] if failed.any() else []),
    ]
    counts = scored.any(axis=0)
    if (units := int(of_blocks @ (np.bincount(blocks, counts) > 0))) < 2:
        return None, findings
    shares = scored / np.maximum(scored.sum(axis=0), 1) * weights
    endless = [name for name, each in held.items() if (each.impossible & scored).any()]
    densities = {name: np.where(scored, each.log_densities, 0) for name, each in held.items()}
    finite = {name: np.full(scored.shape, np.nan) if name in endless else each for name, each in densities.items()}
    log = _scores(finite, shares, blocks, of_blocks, alpha)
    squares = {name: np.expm1(each) ** 2 for name, each in densities.items()} if binary else None
    note = _infinite_score(endless) if endless else None
    if note:
        remedy = "Merge rare levels or drop terms." + " The Brier score is still finite." * binary
        findings.append(Finding(code="not_assessed", severity=severity, message=note, remedy=remedy))
    prediction = Prediction(
        log_score=log.by_model,
        **log.model_dump(exclude={"by_model"}),
        brier=_scores(squares, shares, blocks, of_blocks, alpha) if squares else None,
        rows=int(copies @ counts),
        units=units,
        unscored=int(copies @ ~counts),
        weighted=bool(np.ptp(weights / copies) > 0),
        note=note,
        **fields,
    )
    return prediction, findings


def _scores(values: Mapping[str, Array], shares: Array, blocks: Array, copies: Array, alpha: float) -> Scores:
    """Weighted means over the rows. A mean is a ratio of sums over n blocks, so with D a block's total difference and
    w its weight, se² = n / (n − 1) · Σ(D − w · difference)² / (Σw)². A block may stand for several `copies`.
    """
    sizes = np.bincount(blocks, shares.sum(axis=0))
    totals = {name: np.bincount(blocks, (shares * each).sum(axis=0)) for name, each in values.items()}
    (first, second), count = totals.values(), copies @ (sizes > 0)
    difference = (second - first).sum() / sizes.sum()
    se = np.sqrt(count / (count - 1) * ((second - first - sizes * difference) ** 2 / copies).sum()) / sizes.sum()
    reach = se * special.stdtrit(count - 1, 1 - alpha / 2)
    return Scores(
        by_model={name: each.sum() / sizes.sum() for name, each in totals.items()},
        difference=difference,
        se=se,
        lower=difference - reach,
        upper=difference + reach,
    )


def _unseen(rows: int, method: str, severity: Severity) -> Finding:
    return Finding(
        code="unseen_level",
        severity=severity,
        message=f"In {method}, {counted(rows, 'row')} could not always be predicted, for a level or a combination "
        "that the training rows lack. Such predictions are left out for both models.",
        remedy="Merge rare levels, or give a grouping a random effect.",
    )


def _failed(rows: int, method: str, severity: Severity) -> Finding:
    return Finding(
        code="failed_refits",
        severity=severity,
        message=f"In {method}, a model could not be fitted to some training sets, which would have predicted "
        f"{counted(rows, 'row')}. Those predictions are left out for both models.",
        remedy="Use more folds or a simpler model.",
    )


def _infinite_score(models: list[str]) -> str:
    return (
        f"The log score of {listing(map(repr, models))} is minus infinity: fitted to the training rows, it gave no "
        "chance to an outcome that then occurred, as happens under separation."
    )
