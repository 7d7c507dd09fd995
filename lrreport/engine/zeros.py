"""Regressions with a zero part, in which some rows say nothing about the counts."""

from dataclasses import replace

import numpy as np

from lrreport.arrays import Array, null_space
from lrreport.engine.families.zeros import Hurdle, TwoPart
from lrreport.engine.model import Model, Options, Sample
from lrreport.engine.newton import ROUGH, Fits
from lrreport.engine.regression import Regression
from lrreport.engine.separation import Separation, find_separation

CERTAIN = 16.0  # log odds beyond which a fitted chance is taken for zero or one
_VANISHED, _RARE = -7.0, -3.0  # log odds of an excess zero: below which a fit starts again, and from which


class TwoPartRegression(Regression):
    family: TwoPart

    def guarded(self, whole: Model, sample: Sample, start: Array | None, options: Options) -> Fits:
        """Where the chance of an excess zero has all but vanished, so has its gradient. Such a fit starts again.

        The way back to a vanished chance is long, so in a batch a second fit ends roughly unless it is ahead.
        """
        fits, within = whole.fit_unguarded(sample, start, options), options.within
        zero, block = self.predictors[-1], self.blocks["zero"]
        lost = np.flatnonzero((zero.at(fits.theta[:, block]) < _VANISHED).any(axis=1))
        if isinstance(self.family, Hurdle) or not lost.size:
            return fits
        step = np.zeros((len(lost), whole.size))
        step[:, block] = zero.nearest(np.full((1, 1), _RARE) + zero.offset - zero.offset.mean())
        step[:, block] -= fits.theta[lost, block]
        again = fits.theta[lost] + (step if within is None else np.matvec(within[lost], step))
        with np.errstate(all="ignore"):
            again = whole.inside(again)
            if len(fits.theta) > 1 and options.tolerance < ROUGH:
                rough = whole.optimise(sample, lost, again, options._replace(tolerance=ROUGH))
                ahead = ~(fits.converged[lost] & (rough.loglik <= fits.loglik[lost]))
                lost, again = lost[ahead], rough.theta[ahead]
            return fits.improved(lost, whole.optimise(sample, lost, again, options)) if lost.size else fits

    def unseen(self, sample: Sample) -> Array:
        """(p, k): the directions of a hurdle's counts that the positive rows leave undetermined."""
        parts = self.predictors[:-1] if isinstance(self.family, Hurdle) else ()
        found = [self._in_whole(part.name, null_space(part.basis.T[sample.y[0] > 0])) for part in parts if part.size]
        return np.hstack([np.zeros((self.size, 0)), *found])

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        y, eta = sample.y[0], self.eta(theta[None], sample)
        log_odds = np.broadcast_to(eta[-1][0], self.rows)
        with np.errstate(all="ignore"):
            score = self.family.terms(sample.y, eta).score
        counted = np.flatnonzero(y > 0 if isinstance(self.family, Hurdle) else log_odds < CERTAIN)
        recession_signs = self.family.counts.recession_signs(y).get(0, np.zeros(self.rows))
        parts = {
            "mean": (counted, recession_signs, score[0][0]),
            "zero": (np.arange(self.rows), np.sign(log_odds) * (np.abs(log_odds) > CERTAIN), np.zeros(self.rows)),
        }
        found = {}
        for part in (self.predictors[0], self.predictors[-1]):
            rows, signs, slopes = parts[part.name]
            here = theta[self.blocks[part.name]]
            if part.size and (separated := find_separation(part.basis.T[rows], signs[rows], slopes[rows], here)):
                certain = rows[separated.rows]
                if part.name == "zero" and not isinstance(self.family, Hurdle):
                    certain = certain[log_odds[certain] > 0]  # a row with no chance of an excess zero is not predicted
                found[part.name] = replace(separated, rows=certain, free=self._in_whole(part.name, separated.free))
        return found

    def _in_whole(self, name: str, directions: Array) -> Array:
        return np.eye(self.size)[:, self.blocks[name]] @ directions
