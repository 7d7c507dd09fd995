"""How far a contrast moves without each unit, which leaves both the fit and the average."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lrreport.arrays import Array, pieces, tied
from lrreport.inference.contrasts.standard import Standard
from lrreport.inference.contrasts.targets import Row, Standardised, Targets
from lrreport.inference.tested import Tested
from lrreport.results.comparison import Contrast

if TYPE_CHECKING:
    from lrreport.inference.diagnostics.influence import Deletions

_MOST_PREDICTIONS = 250_000  # deletions times rows, up to which a contrast is evaluated without every unit
_CANDIDATES = 5  # otherwise, the units that each ranking puts forward


class Without(NamedTuple):
    """One row of a contrast, on its working scale."""

    estimate: float
    moves: Array  # on deleting each unit; NaN where that is far from the largest either way
    se: float
    is_ratio: bool


def without_each_unit(
    tested: Tested, deletions: "Deletions", contrast: Contrast, targets: Targets
) -> dict[str, Without]:
    """The deletions refit the tested likelihood, so under REML each is shown as its move from the ML estimate."""
    is_ratio, fit = contrast.scale in ("ratio", "odds_ratio"), tested.fits[1]
    steps, found = np.nan_to_num(deletions.theta - fit.theta), {}
    distances, extremes = np.vecdot(steps @ fit.information, steps), cache(partial(_extremes, fit.theta))
    for key, target in targets.rows.items():
        row = contrast.rows[key]
        if row.se and row.estimate is not None and target.further(fit.theta) is None:
            (value,), (gradient,) = target(fit.theta[None])
            chosen, moves = (
                _candidates(deletions, target, steps @ gradient, distances, extremes),
                np.full(len(steps), np.nan),
            )
            with np.errstate(all="ignore"):
                for some in (chosen[piece] for piece in pieces(len(chosen), len(deletions.groups), cells=1_000_000)):
                    moves[some] = target(deletions.theta[some], deletions.kept(some))[0] - value
            found[key] = Without((np.log(row.estimate) if is_ratio else row.estimate), moves, row.se, is_ratio)
    return found


def _extremes(theta: Array, standard: Standard) -> Array:
    """The analysis rows with the lowest and the highest linear predictor."""
    if standard.origins is None:
        return np.empty(0, dtype=np.intp)
    line = tied(standard.model.model.eta(theta[None])[0][0])
    return standard.origins[[line.argmin(), line.argmax()]]


def _candidates(
    deletions: "Deletions", target: Row, linear: Array, distances: Array, extremes: Callable[[Standard], Array]
) -> Array:
    """Among many deletions: those that move the contrast most to first order, either way, or the whole fit.

    A unit also leaves the average, which matters where its predictions are extreme. So those units are added.
    """
    sound = np.flatnonzero(~np.isnan(deletions.statistic))
    if not isinstance(target, Standardised) or len(sound) <= 3 * _CANDIDATES:
        return sound
    if len(sound) * sum(len(each.weights) for each in target.standards) <= _MOST_PREDICTIONS and not target.averaged:
        return sound
    ranked = (sound[np.argsort(tied(each[sound]), kind="stable")] for each in (linear, -linear, -distances))
    chosen = [each[:_CANDIDATES] for each in ranked]
    for standard in target.standards:
        chosen.append(sound[np.isin(deletions.deleted[sound], deletions.groups[extremes(standard)])])
    return np.unique(np.concatenate(chosen))
