"""A regression whose slope in one covariate changes at an estimated point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrreport.arrays import Array, pieces
from lrreport.engine.attempts import best_of, joined, pulled_back
from lrreport.engine.families.continuous import Gaussian
from lrreport.engine.family import Family, Quantity
from lrreport.engine.model import Model, Options, Sample
from lrreport.engine.multimodal.hinges import Hinges
from lrreport.engine.newton import Derivatives, Fits, maximise
from lrreport.engine.predictor import Predictor
from lrreport.engine.regression import Regression
from lrreport.engine.separation import Separation

_FIRST_SPACING = 0.4  # radians between the first points tried


class SegmentedRegression(Model):
    """The mean's predictor gains γ (x − ψ)₊, and θ ends with γ and ψ. `x` should have a spread of about one."""

    def __init__(self, family: Family, predictors: Sequence[Predictor], x: Array) -> None:
        super().__init__(family, predictors, own=[("change of slope", 1), ("change point", 1)])
        self.line, self.x = Regression(family, predictors), x

    @cached_property
    def hinges(self) -> Hinges:
        return Hinges(self.x, self.predictors[0].basis)

    @property
    def is_least_squares(self) -> bool:
        return (
            isinstance(self.family, Gaussian) and self.family.link.name == "identity" and self.predictors[1].is_constant
        )

    @property
    def cost(self) -> float:
        return self.line.cost * (3 if self.is_least_squares else 100)

    def hinge(self, points: Array) -> Array:
        return np.maximum(self.x - points[:, None], 0)

    def _slopes(self, theta: Array) -> list[Array]:
        """Of the predictor in γ and ψ. At a value of x, ψ is taken to move towards the middle of the data."""
        change, point = theta[:, -2:-1], theta[:, -1:]
        return [self.hinge(theta[:, -1]), -change * np.where(point > 0, self.x >= point, self.x > point)]

    def eta(self, theta: Array, sample: Sample | None = None) -> list[Array]:
        mean, *others = super().eta(theta, sample)
        return [mean + theta[:, -2:-1] * self.hinge(theta[:, -1]), *others]

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        derivatives = self.bordered(self.eta(theta, sample), sample, self._slopes(theta))
        # The predictor's second derivative in γ and ψ is its slope in ψ, over γ.
        twist = np.divide(
            derivatives.gradient[:, -1], theta[:, -2], out=np.zeros(len(derivatives.value)), where=theta[:, -2] != 0
        )
        derivatives.neg_hessian[:, -1, -2] -= twist
        derivatives.neg_hessian[:, -2, -1] -= twist
        return derivatives

    def bordered(self, eta: Sequence[Array], sample: Sample, columns: Sequence[Array]) -> Derivatives:
        """The line's `Derivatives` at `eta`, with further columns of the mean that differ between members."""
        terms, size = self.family.terms(sample.y, eta), self.line.size
        value, inner_gradient, inner_neg_hessian = self.line.summed(terms, sample)
        gradient = np.empty((len(value), size + len(columns)))
        neg_hessian = np.zeros((*gradient.shape, gradient.shape[1]))
        gradient[:, :size], neg_hessian[:, :size, :size] = inner_gradient, inner_neg_hessian
        for place, column in enumerate(columns, start=size):
            weighted, edge = sample.weigh(column), neg_hessian[:, place]
            gradient[:, place] = np.vecdot(weighted, terms.score[0])
            pulls = [weighted * terms.neg_hessian[0, k] for k in range(len(terms.score))]
            for predictor, pull in zip(self.predictors, pulls, strict=False):
                edge[:, self.blocks[predictor.name]] = predictor.total(pull)
            edge[:, size:] = np.transpose([np.vecdot(pulls[0], other) for other in columns])
            neg_hessian[:, :size, place] = edge[:, :size]
        return Derivatives(value, gradient, neg_hessian)

    def _tangent(self, theta: Array) -> tuple[Regression, Array, Array]:
        """The linear model that agrees with this one near θ, its parameters, and where those of θ lie among them."""
        mean, *others = self.predictors
        hinge, shift = self._slopes(theta[None])
        tangent = Predictor(mean.name, np.vstack([mean.basis, hinge, shift]), mean.offset)
        places = np.r_[: mean.size, mean.size + 2 : self.size, mean.size, mean.size + 1]
        there = np.zeros(self.size)
        there[places[:-1]] = theta[:-1]
        return Regression(self.family, [tangent, *others]), there, places

    def information(self, theta: Array, sample: Sample) -> Array:
        tangent, there, places = self._tangent(theta)
        return tangent.information(there, sample)[np.ix_(places, places)]

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        tangent, there, places = self._tangent(theta)
        roots, rows = tangent.information_roots(there, sample)
        return roots[:, places], rows

    def scores(self, theta: Array, sample: Sample) -> Array:
        tangent, there, places = self._tangent(theta)
        return tangent.scores(there, sample)[:, places]

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        tangent, there, places = self._tangent(theta)
        mean, *others = tangent.predictors
        sizes = np.ones((self.size, 1))
        sizes[places[-2:], 0] = np.maximum(np.abs(mean.basis[-2:]).max(axis=1), 1e-9)
        scaled = Regression(self.family, [replace(mean, lines=mean.basis / sizes[: mean.size]), *others])
        found = scaled.separation(there * sizes[:, 0], sample)
        return {name: _in_units(part, (part.free / sizes)[places]) for name, part in found.items()}

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return sample.weigh(self.family.log_density(sample.y, self.eta(theta, sample)))

    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        return self.family.simulate(self.eta(theta[None]), rng, (count, self.rows))

    def average(self, theta: Array, shares: Array, quantity: Quantity, averaged: bool = False) -> tuple[Array, Array]:
        values, gradient = super().average(theta, shares, quantity)
        pull = shares * quantity(self.eta(theta))[1][0]
        gradient[:, -2:] = np.transpose([(pull * slope).sum(axis=1) for slope in self._slopes(theta)])
        return values, gradient

    def fit_unguarded(self, sample: Sample, start: Array | None, options: Options) -> Fits:
        """The highest maximum over all ψ. The search takes nothing from the γ and ψ of `start`."""
        with np.errstate(all="ignore"):
            search = self.search(sample, start, options)
            if not (self.is_least_squares and options.is_free):
                return search.by_halving()
            mean, log_variance = self.line.eta(search.straight.theta, sample)
            weights = sample.weigh(np.exp(log_variance[:1, :1] - log_variance[:1]))
            return search.at(np.arange(len(mean)), self.hinges.best(sample.y - mean, weights))

    def search(self, sample: Sample, start: Array | None, options: Options) -> "Search":
        tolerance, within, _ = options
        first, allowed = None if start is None else start[:, :-2], None if within is None else within[:, :-2, :-2]
        straight = self.line.fit(sample, first, tolerance=tolerance, within=allowed)
        return Search(self, sample, straight, options)


def _in_units(separation: Separation, directions: Array) -> Separation:
    """The same separation, given its directions in other units, in which they need not be orthonormal."""
    free, triangle = np.linalg.qr(directions)
    return replace(separation, free=free, cone=separation.cone @ np.linalg.inv(triangle))


@dataclass(frozen=True, eq=False)
class Search:
    """Fits of a batch at chosen values of ψ. Each starts from the member's straight line."""

    model: SegmentedRegression
    sample: Sample
    straight: Fits
    options: Options

    def at(self, members: Array, points: Array) -> Fits:
        """For each of `members`, which may repeat, the fit with ψ held at its point."""
        batches = pieces(len(members), self.model.rows, cells=65_536)
        return joined([self._held(members[piece], points[piece]) for piece in batches])

    def _held(self, members: Array, points: Array) -> Fits:
        """Near an end the hinge all but lies among the other columns, so the fit uses what is left of it, rescaled."""
        model, line, sample = self.model, self.model.line, self.sample.take(members)
        mean, hinge = line.predictors[0], model.hinge(points)
        tolerance, within, penalty = self.options
        within = None if within is None else within[members, :-1, :-1]
        shadow = mean.total(hinge) / model.rows
        if within is not None:
            shadow = np.matvec(within[:, : mean.size, : mean.size], shadow)
        column = hinge - shadow @ mean.basis
        lengths = np.sqrt(np.vecdot(column, column) / model.rows)[:, None]
        lengths[lengths < 1e-11] = np.inf
        column /= lengths
        maps = np.tile(np.eye(model.size, model.size - 1), (len(members), 1, 1))
        maps[:, : mean.size, -1], maps[:, -2, -1:] = -shadow / lengths, 1 / lengths

        def whole(theta: Array, active: Array | slice) -> Array:
            return np.c_[np.matvec(maps[active, :-1], theta), points[active]]

        def objective(theta: Array, active: Array) -> Derivatives:
            chosen = slice(None) if len(active) == len(members) else active
            here, hinges = sample.take(chosen), column[chosen]
            first, *others = line.eta(theta, here)
            derivatives = model.bordered([first + theta[:, -1:] * hinges, *others], here, [hinges])
            if penalty is None:
                return derivatives
            extra = pulled_back(penalty(whole(theta, active), members[active]), maps[active])
            return Derivatives(*(a + b for a, b in zip(derivatives, extra, strict=True)))

        start = np.c_[line.inside(self.straight.theta[members]), np.zeros(len(members))]
        blocks, reach = [*line.blocks.values(), slice(line.size, line.size + 1)], np.r_[line.reach, model.reach[0]]
        fits = maximise(objective, start, len(members), blocks=blocks, reach=reach, tolerance=tolerance, within=within)
        return Fits(whole(fits.theta, slice(None)), fits.loglik + line.constant(start[:1], sample), fits.converged)

    def by_halving(self) -> Fits:
        """Try points all along the arc, then halve every stretch between two of them that could hide a higher one.

        A stretch ends as two neighbouring places, between which the likelihood is smooth and has one peak at most.
        """
        hinges, (members, places) = self.model.hinges, self._first_places()
        fits = self.at(members, hinges.places[places])
        low = np.flatnonzero(members[1:] == members[:-1])
        high = low + 1
        while True:
            hopeful = self._hopeful(fits.loglik, members, low, high, hinges.arc[places[high]] - hinges.arc[places[low]])
            low, high = low[hopeful], high[hopeful]
            if not (wide := np.flatnonzero(places[high] - places[low] > 1)).size:
                break
            left, right = places[low[wide]], places[high[wide]]
            middle = np.searchsorted(hinges.arc, (hinges.arc[left] + hinges.arc[right]) / 2).clip(left + 1, right - 1)
            new = np.arange(len(members), len(members) + len(wide))
            members, places = np.r_[members, members[low[wide]]], np.r_[places, middle]
            fits = joined([fits, self.at(members[new], hinges.places[middle])])
            low, high = np.r_[low, new], np.r_[high, high[wide]]
            high[wide] = new
        peaked, peaks = self._between(members[low], fits.theta[low], fits.theta[high])
        return best_of(joined([fits, *peaks]), np.r_[members, peaked])

    def _first_places(self) -> tuple[Array, Array]:
        """Members and their positions in `places`, in order.

        Where the rows at an end of x are all zeros or all events, an infinite slope fits them perfectly, and the
        profile has a narrow peak where that run stops. So that point is tried too, and the next one in.
        """
        model, places, count = self.model, self.model.hinges.places, len(self.straight.loglik)
        tried = [np.full(count, place) for place in model.hinges.spread(_FIRST_SPACING)]
        if (signs := model.family.recession_signs(self.sample.y).get(0)) is not None:
            present = self.sample.weigh(np.ones(1)) > 0
            for sign in (1, -1) if signs.max() > 0 else (-1,):
                stops = (signs != sign) & present
                lowest, highest = np.where(stops, model.x, np.inf).min(1), np.where(stops, model.x, -np.inf).max(1)
                for end, inwards in ((lowest, 1), (highest, -1)):
                    place = np.broadcast_to(np.searchsorted(places, end), count)
                    tried += [(place + step).clip(0, len(places) - 1) for step in (0, inwards)]
        return np.divmod(np.unique(np.arange(count) * len(places) + np.array(tried)), len(places))

    def _hopeful(self, values: Array, members: Array, low: Array, high: Array, widths: Array) -> Array:
        """Whether the profile could pass the member's best value within each stretch.

        The root z of G² follows a cosine along the arc, which can rise by z w²/8 within a width w, plus noise whose
        standard deviation there is 0.3 w^1.5. The margin allows twice the first and over three times the second.
        """
        best = np.full(len(self.straight.loglik), -np.inf)
        np.fmax.at(best, members, values)
        root = np.sqrt(2 * np.abs(best - self.straight.loglik))[members[low]]
        margin = (widths * root) ** 2 / 4 + widths**1.5 * (0.5 + root)
        return np.fmax(values[low], values[high]) + margin > best[members[low]] + max(self.options.tolerance, 1e-8)

    def _between(self, members: Array, low: Array, high: Array) -> tuple[Array, list[Fits]]:
        """The peaks of the stretches in which the profile rises from both ends, and whose members they are."""
        widths = high[:, -1] - low[:, -1]
        rise, fall = (self._slope(members, end, side * 1e-6 * widths) for end, side in ((low, 1), (high, -1)))
        if not (peaked := np.flatnonzero((rise > 0) & (fall < 0))).size:
            return peaked, []
        members, points = members[peaked], (low[:, -1] + widths * rise / (rise - fall))[peaked]
        near = self.at(members, points).theta
        return members, [self.model.optimise(self.sample, members, near, self.options)]

    def _slope(self, members: Array, theta: Array, nudge: Array) -> Array:
        """The profile's slope just beside the ψ of each fit."""
        theta, slopes = np.c_[theta[:, :-1], theta[:, -1] + nudge], np.empty(len(members))
        for piece in pieces(len(members), self.model.rows):
            slopes[piece] = self.model.derivatives(theta[piece], self.sample.take(members[piece])).gradient[:, -1]
            if penalty := self.options.penalty:
                slopes[piece] += penalty(theta[piece], members[piece]).gradient[:, -1]
        return slopes
