"""Survival curves from a Cox model, with the error of the estimated baseline hazard."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.model import Sample
from lrreport.engine.predictor import Predictor
from lrreport.engine.survival.cox import PartialLikelihood, RiskSetChances
from lrreport.engine.survival.risk_sets import owners_of

_MOST_LEVELS = 600  # of the cumulative hazard; more are interpolated, with an error of about one part in 100,000


class CurveAverage(NamedTuple):
    value: float
    gradient: Array  # in θ, which also moves the baseline
    steps: Array  # the slope in the log of each slot's step in the baseline hazard


@dataclass(frozen=True, eq=False)
class Baseline:
    """Breslow's estimate of each stratum's hazard (with Efron's rule for ties, if the model has it) at one θ.

    `predictor` is that of the fitted rows on a scale that other rows share; the model's own is centred within groups.
    """

    model: PartialLikelihood
    sample: Sample
    predictor: Predictor
    strata: Array
    exit: Array
    theta: Array

    @cached_property
    def _fit(self) -> RiskSetChances:
        return self.model.chances(self.theta[None], self.sample)

    @cached_property
    def _owners(self) -> Array:
        return owners_of(self.sample.y[0])

    @cached_property
    def _steps(self) -> Array:
        lowered = (self.predictor.at(self.theta[None]) - self._fit.eta)[0, self._owners]
        return self._fit.sets.weight[0, 1:] * np.exp(np.minimum(-self._fit.log_total[0, 1:] - lowered, 300))

    @cached_property
    def _edges(self) -> Array:
        """Where each stratum's slots begin."""
        return np.searchsorted(self.strata[self._owners], np.arange(self.strata.max() + 2))

    def hazards(self, strata: Array, times: Array) -> Array:
        """(strata, times): the cumulative baseline hazards."""
        hazards, events = np.empty((len(strata), len(times))), self.exit[self._owners]
        for line, part in zip(hazards, map(slice, self._edges[strata], self._edges[strata + 1]), strict=True):
            reached = np.searchsorted(events[part], times, side="right")
            line[:] = np.cumulative_sum(self._steps[part], include_initial=True)[reached]
        return hazards

    def average(self, rows: Predictor, strata: Array, shares: Array, time: float, area: bool) -> CurveAverage:
        """Σ shares · S(time) over `rows`, where S = exp(−Λ e^η); with `area`, of the integral of S up to `time`."""
        risk = np.broadcast_to(np.exp(np.minimum(rows.at(self.theta[None])[0], 300)), len(strata))
        value, by_row, by_step = 0.0, np.zeros(len(strata)), np.zeros(len(self._owners))
        used, times = np.flatnonzero(shares), self.exit[self._owners]
        used = used[np.argsort(strata[used], kind="stable")]
        for members in np.split(used, np.flatnonzero(np.diff(strata[used])) + 1):
            first, last = self._edges[strata[members[0]] + np.arange(2)]
            part = slice(first, first + np.searchsorted(times[first:last], time, side="right"))
            edges = np.r_[0, times[part], time]
            spans = np.diff(edges) if area else 1.0 * (np.arange(len(edges) - 1) == len(edges) - 2)
            value += spans[0] * shares[members].sum()
            if (counted := np.flatnonzero(spans[1:])).size:
                levels, by_level = np.cumsum(self._steps[part]), np.zeros(len(spans) - 1)
                total, by_row[members], by_level[counted] = _surviving(
                    risk[members], shares[members], levels[counted], spans[1:][counted]
                )
                value += total
                by_step[part] = self._steps[part] * np.cumsum(by_level[::-1])[::-1]
        means = self._fit.means[0, :, 1:] + (self.predictor.basis - self.model.basis)[:, self._owners]
        return CurveAverage(value, rows.basis @ by_row - means @ by_step, by_step)

    def errors(self, steps: Array) -> tuple[Array, Array]:
        """An average's slopes in the independent standard errors of the steps, and each fitted row's influence."""
        sets, slopes = self._fit.sets, np.r_[0, steps][None]
        weight = np.where(sets.weight > 0, sets.weight, np.inf)
        influence = sets.events * sets.at_event(slopes / weight) - self._fit.expected(slopes)
        return (slopes / np.sqrt(weight))[0], influence[0]


def _surviving(risk: Array, shares: Array, levels: Array, spans: Array) -> tuple[float, Array, Array]:
    """Σ shares · spans · exp(−risk · levels) over rows and rising levels, and its slopes in log risk and in levels."""
    logs = np.log(np.maximum(levels, 1e-300))
    nodes, masses = logs, spans
    if thinned := len(levels) > _MOST_LEVELS and logs[-1] > logs[0]:
        nodes = np.linspace(logs[0], logs[-1], _MOST_LEVELS)
        place = np.minimum(np.interp(logs, nodes, np.arange(_MOST_LEVELS)), _MOST_LEVELS - 1.000001)
        below, above = place.astype(np.intp), place % 1
        masses = np.bincount(np.r_[below, below + 1], np.r_[spans * (1 - above), spans * above], _MOST_LEVELS)
    value, by_row, by_node, heights = 0.0, np.empty(len(risk)), np.zeros(len(nodes)), np.exp(nodes)
    for piece in pieces(len(risk), len(nodes)):
        survival = np.exp(np.multiply.outer(-risk[piece], heights))
        value += shares[piece] @ survival @ masses
        falling = -shares[piece] * risk[piece]
        by_row[piece] = falling * (survival @ (masses * heights))
        by_node += falling @ survival
    return value, by_row, spans * (np.interp(logs, nodes, by_node) if thinned else by_node)
