"""The Laplace approximation, for any family and any random effects (Skaug and Fournier, 2006)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, spans
from lrreport.engine.family import Family, NegHessian, Terms, entry
from lrreport.engine.mixed.dependent import forward_slopes, shared_out, slopes_of, split_weights
from lrreport.engine.mixed.layout import Effects
from lrreport.engine.mixed.memory import Kept, Memory, Remembering, mode_precision
from lrreport.engine.mixed.model import MixedModel, shifted
from lrreport.engine.mixed.system import System
from lrreport.engine.mixed.working import working_neg_hessian
from lrreport.engine.model import Options, Sample
from lrreport.engine.newton import EXACT, Derivatives, Fits

MOST_STEPS = 100
_SHIFT = 5e-4  # of a predictor, for central differences
_LONGEST_MOVE = 3.0  # of a predictor, in one step towards the modes
_SHORT_STEP = 0.05  # of an effect, in standard deviations: too short to need that limit
_FLATTEST = 10.0  # the largest ratio of a predictor's variance given the response to its variance beforehand
_SAME_MODES = 1e-3  # the change in ℓ beyond which two searches have found different modes
_MANY_ROWS, _COSTLY = 20_000, 2e9  # and nominal nanoseconds, from which the information takes one-sided differences
_NEARLY_FOUND = 3e-4  # a step of the modes that leaves about its square
_NEAR = 0.1  # the longest move that one shared step may foretell


class Expansion(NamedTuple):
    """The family's terms, with the first and second derivatives of their negative Hessian in one predictor."""

    terms: Terms
    first: NegHessian
    second: NegHessian


class ByRow(NamedTuple):
    value: Array  # each row's share of ℓ
    slopes: list[Array]  # and of its slopes in the leading predictors, and then in each entry of Λ
    modes: Array
    approximate: Callable[[], Array]  # the negative Hessian: in every parameter, or in the mean's alone


def mapped(terms: Terms, change: Callable[[Array], Array]) -> Terms:
    neg_hessian = {pair: change(part) for pair, part in terms.neg_hessian.items()}
    return Terms(change(terms.value), list(map(change, terms.score)), neg_hessian)


def _weighed(terms: Terms, sample: Sample) -> Terms:
    """All are given one shape, although some may not depend on the effects."""
    terms = mapped(terms, sample.weigh)
    shape = terms.value.shape
    return mapped(terms, lambda part: part if part.shape == shape else np.broadcast_to(part, shape))


class Laplace(MixedModel):
    """ℓ = Σ log f(y | η + Tû) − ½|û|² − ½ log |H|, where û is the mode and H the observed Hessian there.

    Where a density is not log-concave the effects can have two modes, as when a group's zeros may be excess ones or
    come from a low mean. As the modes merge |H| vanishes, and the approximation has a pole that the integral lacks.
    It is taken as undefined near a pole, and a fit that is drawn there fails.
    """

    is_approximate = True
    patience = 8
    shares_first_step = False

    @property
    def effect_count(self) -> int:
        return sum(factor.width * factor.levels for factor in self.factors)

    @property
    def width(self) -> int:
        return self.rows + self.layout.cells // 4

    @property
    def cost(self) -> float:
        effects, others = sum(factor.width for factor in self.factors), self.size - self.predictors[0].size
        return 3e5 + 15 * (1 + others) * (self.rows * (50 + 15 * effects**2) + self.layout.cost)

    def optimise(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        count = members.max() + 1
        memory = Memory(count, self.effect_count, self.size, options.tolerance)
        if sample.modes is not None and sample.modes.shape[1] == self.effect_count:
            memory.modes[members] = sample.take(members).modes
        remembering = Remembering(sample.y, sample.weights, sample.offsets, memory=memory, members=np.arange(count))
        shared = all(len(part) == 1 for part in (start, sample.y, *sample.offsets))
        if shared and sample.weights is not None and len(members) > 3 and options.is_free:
            start, memory.modes[:] = self._foretold(start, sample.take(members))
        fits = super().optimise(remembering, members, start, options)
        fits = replace(fits, modes=memory.modes[members])
        if not self.is_approximate or options.tolerance > EXACT or options.penalty is not None:
            return fits
        own = sample.take(members)
        afresh = self.value(fits.theta, own) + self.constant(fits.theta[:1], own)
        return replace(fits, converged=fits.converged & (np.abs(afresh - fits.loglik) < _SAME_MODES))

    def _foretold(self, start: Array, sample: Sample) -> tuple[Array, Array]:
        """Where members differ only in their weights, they share the work of a first step, and the modes."""
        assert sample.weights is not None
        whole = Sample(sample.y, sample.weights.max(axis=0, keepdims=True), sample.offsets)
        modes = self.modes(start, split_weights(whole, self)[0], np.zeros((1, self.effect_count)))
        neg_hessian = self.derivatives(start, whole).neg_hessian[0]
        if not np.isfinite(neg_hessian).all() or np.linalg.eigvalsh(neg_hessian)[0] < 1e-6:
            return start, np.nan_to_num(modes)
        gradients = np.nan_to_num(sample.weights / whole.weights) @ self.scores(start[0], whole)
        steps = np.linalg.solve(neg_hessian, gradients.T).T
        return start + np.where(np.abs(steps).max(axis=1, keepdims=True) < _NEAR, steps, 0), modes

    def recalled(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """θ for each member, and where the search for its modes starts."""
        if isinstance(sample, Remembering):
            modes = sample.memory.modes[sample.members]
        elif (count := max(len(theta), len(sample))) == 1:
            modes = self.kept.of(self._searched, theta, sample)
        else:
            modes = np.zeros((count, self.effect_count))
        return np.broadcast_to(theta, (len(modes), self.size)), modes

    def _searched(self, theta: Array, sample: Sample) -> Array:
        """A single fit's modes, so nearly that one more step ends the search."""
        start = np.zeros((1, self.effect_count))
        return np.nan_to_num(self.modes(theta, split_weights(sample, self)[0], start, _NEARLY_FOUND))

    @cached_property
    def kept(self) -> Kept:
        return Kept()

    def remember(self, sample: Sample, modes: Array) -> None:
        if isinstance(sample, Remembering):
            sample.memory.remember(sample.members, modes)

    @cached_property
    def given_the_rest(self) -> Family:
        """The family for searches in which only the effects move. It may leave out what they cannot change."""
        return self.family.held() if self.stacking.places == [0] else self.family

    def expansion(self, sample: Sample, eta: list[Array], place: int) -> Expansion:
        """Most families state two derivatives. Central differences give the third to about 1e-8, and the fourth."""
        if stated := self.family.with_weight_slopes(sample.y, eta):
            terms, *slopes = stated
            terms = _weighed(terms, sample)
            first, second = ({(0, 0): np.broadcast_to(sample.weigh(part), terms.value.shape)} for part in slopes)
            return Expansion(terms, first, second)
        shift = _SHIFT * self.unit(eta, self.predictors[place].name)
        terms = self.terms(sample, shifted(eta, {place: shift * np.array([0, -1, 1])[:, None, None]}))
        return Expansion(
            mapped(terms, lambda part: part[0]),
            {pair: (part[2] - part[1]) * (0.5 / shift) for pair, part in terms.neg_hessian.items()},
            {pair: (part[2] + part[1] - 2 * part[0]) * shift**-2 for pair, part in terms.neg_hessian.items()},
        )

    def terms(self, sample: Sample, eta: list[Array]) -> Terms:
        return _weighed(self.family.terms(sample.y, eta), sample)

    def _effects(self, flat: Array) -> Effects:
        return self.layout.split(flat[None])

    def _flat(self, effects: Effects) -> Array:
        return self.layout.joined(effects)[0]

    def modes(self, theta: Array, sample: Sample, start: Array, precision: float = 1e-6) -> Array:
        """(members, effects), by Newton's method with step halving; NaN for a member that does not settle."""
        found, active = np.full(start.shape, np.nan), np.arange(len(start))
        modes, steps, best = start, np.zeros_like(start), np.full(len(start), -np.inf)
        loadings, eta = self.loadings(theta), self.eta(theta, sample)
        for _ in range(MOST_STEPS):
            trial = modes + steps
            terms = self.given_the_rest.terms(sample.y, shifted(eta, self.added(loadings, self._effects(trial))))
            terms = mapped(terms, sample.weigh)
            value = terms.value.sum(axis=1) - 0.5 * np.vecdot(trial, trial)
            step = self._newton_step(loadings, terms, trial)
            if (np.abs(step) > _SHORT_STEP).any():
                moves = [
                    np.abs(move).max(axis=1, keepdims=True) / self.unit(eta, self.predictors[place].name)
                    for place, move in self.added(loadings, self._effects(step)).items()
                ]
                step /= np.maximum(np.max(moves, axis=0) / _LONGEST_MOVE, 1)
            gained = value >= best - 1e-11 * (100 + np.abs(value))
            modes, best = np.where(gained[:, None], trial, modes), np.where(gained, value, best)
            steps = np.where(gained[:, None], step, steps / 2)
            going = np.abs(steps).max(axis=1) > np.where(gained, precision, 1e-6)
            found[active[~going]] = (modes + steps)[~going]
            if not going.any():
                break
            if not going.all():
                sample, loadings = sample.take(going.nonzero()[0]), [part[:, going] for part in loadings]
                active, modes, steps, best, *eta = (part[going] for part in (active, modes, steps, best, *eta))
        return found

    @np.errstate(invalid="ignore")
    def _newton_step(self, loadings: list[Array], terms: Terms, at: Array) -> Array:
        """Where a density is not log-concave the step may lead downhill. Absolute weights then give one that cannot."""
        weights = self.stacking.weights(terms.neg_hessian)
        system = System(self.layout, loadings, weights)
        gradient = self._flat(system.gather(self.stacking.stack(terms.score)[None])) - at
        step = self._flat(system.solve(self._effects(gradient)))
        if (downhill := ~(np.vecdot(step, gradient) + 0 * system.log_det.sum(axis=1) >= 0)).any():
            safer = System(self.layout, loadings, np.abs(weights)).solve(self._effects(gradient))
            step[downhill] = self._flat(safer)[downhill]
        return step

    def _expansions(
        self, theta: Array, sample: Sample, start: Array, precision: float = 1e-6
    ) -> tuple[Array, dict[int, Expansion], System]:
        """The modes, the expansion there in each predictor that has effects, and H."""
        modes, loadings = self.modes(theta, sample, start, precision), self.loadings(theta)
        eta = shifted(self.eta(theta, sample), self.added(loadings, self._effects(modes)))
        found = {place: self.expansion(sample, eta, place) for place in self.stacking.places}
        weights = self.stacking.weights(found[self.stacking.places[0]].terms.neg_hessian)
        return modes, found, System(self.layout, loadings, weights)

    def conditional(self, theta: Array, sample: Sample) -> tuple[Effects, System]:
        return self.kept.of(self._conditional, theta, sample)

    def _conditional(self, theta: Array, sample: Sample) -> tuple[Effects, System]:
        theta, start = self.recalled(theta, sample)
        effects = self._effects(self.modes(theta, sample, start))
        terms = self.terms(sample, self.with_effects(theta, effects, sample))
        return effects, System(self.layout, self.loadings(theta), self.stacking.weights(terms.neg_hessian))

    def near_pole(self, system: System, leverage: Array) -> Array:
        """The members in which the response makes some row's predictor far less certain than it was beforehand."""
        if not (system.weights < 0).any():
            return np.zeros(len(leverage), dtype=bool)
        beforehand: Array = np.sum(np.concatenate(system.loadings) ** 2, axis=0)
        return np.asarray((leverage > _FLATTEST * beforehand).any(axis=1))

    def by_row(self, theta: Array, sample: Sample) -> ByRow:
        return self.kept.of(self._from_recalled, theta, sample)

    def _from_recalled(self, theta: Array, sample: Sample) -> ByRow:
        theta, start = self.recalled(theta, sample)
        return self._by_row(theta, sample, start)

    def _by_row(self, theta: Array, sample: Sample, start: Array) -> ByRow:
        """The slopes allow for the change of H, both directly and as the modes move."""
        stacking, (inner, copies) = self.stacking, split_weights(sample, self)
        modes, expansions, system = self._expansions(theta, inner, start, mode_precision(sample))
        terms, effects, inverse = expansions[stacking.places[0]].terms, self._effects(modes), system.inverse_by_row()
        leverage: Array = np.sum(np.concatenate(system.loadings) * np.concatenate(inverse), axis=0)
        covariances = stacking.covariances(-0.5 * leverage).items()
        through_log_det = [
            reduce(np.add, (part * entry(expansions[i].first, j, k) for (i, j), part in covariances))
            for k in range(len(terms.score))
        ]
        pull = system.solve(system.gather(stacking.stack(through_log_det)[None]))
        pulled = self.added(system.loadings, pull).items()
        slopes = [
            score + direct - sum(entry(terms.neg_hessian, i, k) * move for i, move in pulled)
            for k, (score, direct) in enumerate(zip(terms.score, through_log_det, strict=True))
        ]
        value = terms.value - 0.5 * shared_out(system.log_det, self.clusters)
        value[self.near_pole(system, leverage)] = np.nan
        whole, plain = stacking.stack(slopes), stacking.stack(terms.score)
        for factor, mode, moved, own in zip(stacking.factors, effects, pull, inverse, strict=True):
            value = value - 0.5 * shared_out((mode[:, 0] ** 2).sum(axis=0), factor.groups[: self.rows])
            along = whole * factor.by_row(mode[:, 0]) + plain * factor.by_row(moved[:, 0]) - system.weights * own
            slopes += [stacking.folded(factor.basis[i] * along[j]) for i, j in zip(*factor.entries, strict=True)]
        row_copies = None if copies is None else copies[:, self.clusters]
        if row_copies is not None:
            value, *slopes = (part * row_copies for part in (value, *slopes))
        return ByRow(value, slopes, modes, partial(working_neg_hessian, self, system, terms, row_copies))

    def _by_parameter(self, slopes: list[Array]) -> zip:
        """Each of `ByRow.slopes` with the basis that takes it to parameters."""
        own = [np.ones((1, self.rows))] * (self.size - self.fixed.size)
        return zip(slopes, [part.basis for part in self.predictors[: len(slopes) - len(own)]] + own, strict=True)

    def _gradient(self, slopes: list[Array]) -> Array:
        return np.hstack([slope @ basis.T for slope, basis in self._by_parameter(slopes)])

    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        """The gradient is exact. Within a maximisation the Hessian is approximated, until convergence proves slow.

        Otherwise it is the gradient's difference, except in a mean that holds all the effects.
        """
        value, slopes, modes, approximate = self.by_row(theta, sample)
        theta = np.broadcast_to(theta, (len(modes), self.size))
        self.remember(sample, modes)
        gradient, neg_hessian = self._gradient(slopes), np.zeros((len(theta), self.size, self.size))
        known = (corner := approximate()).shape[1]
        neg_hessian[:, :known, :known] = corner
        slow = isinstance(sample, Remembering) and sample.memory.is_slow(sample.members)
        if isinstance(sample, Remembering) and known == self.size and not slow:
            self.bend(theta, gradient, neg_hessian)
            return sample.memory.corrected(sample.members, theta, Derivatives(value.sum(axis=1), gradient, neg_hessian))
        known, steps = self.predictors[0].size * (self.stacking.places == [0]), 1e-5 * self.scales(theta)
        if slow:  # differences need the modes more exactly than a step does
            sample = Sample(sample.y, sample.weights, sample.offsets)
            value, slopes, modes, _ = self._by_row(theta, sample, modes)
            gradient = self._gradient(slopes)
        for k in range(0 if slow else known, self.size) if np.isfinite(value).any() else ():
            moved = self._gradient(self._by_row(theta + steps * (np.arange(self.size) == k), sample, modes)[1])
            neg_hessian[:, k] = neg_hessian[:, :, k] = (gradient - moved) / steps[:, k, None]
        return Derivatives(value.sum(axis=1), gradient, neg_hessian)

    def information(self, theta: Array, sample: Sample) -> Array:
        modes = self.modes(theta[None], sample, self.recalled(theta[None], sample)[1])

        def gradient(at: Array) -> Array:
            return self._gradient(self._by_row(at, sample, modes)[1])

        steps = 1e-4 * self.scales(theta[None])[0]
        is_quick = self.rows < _MANY_ROWS and self.cost < _COSTLY
        slopes = slopes_of(gradient, theta, steps) if is_quick else forward_slopes(gradient, theta, steps / 10)
        return -(slopes + slopes.T) / 2

    def value(self, theta: Array, sample: Sample) -> Array:
        """ℓ less `constant`."""
        return self.by_row(theta, sample).value.sum(axis=1)

    def log_densities(self, theta: Array, sample: Sample) -> Array:
        return self.by_row(theta, sample).value + self.row_constants(theta, sample)

    def row_constants(self, theta: Array, sample: Sample) -> Array:
        return sample.weigh(self.family.constant(sample.y, self.eta(theta, sample)))

    def scores(self, theta: Array, sample: Sample) -> Array:
        slopes = self.by_row(theta[None], sample).slopes
        table, parts = np.empty((self.size, self.rows)), list(self._by_parameter(slopes))
        for (slope, basis), lines in zip(parts, spans(len(basis) for _, basis in parts), strict=True):
            np.multiply(slope, basis, out=table[lines])
        return table.T
