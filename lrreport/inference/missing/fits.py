"""One model on each of several completed data sets. All share one coding, so that θ means the same in each."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lrreport.arrays import Array, pieces, sum_by
from lrreport.engine.attempts import joined
from lrreport.engine.mixed.gaussian import GaussianModel
from lrreport.engine.mixed.small_sample import rules_of
from lrreport.engine.model import Sample, of_members
from lrreport.engine.newton import Derivatives, Fits, inverse_root, maximise
from lrreport.engine.regression import Regression
from lrreport.engine.varying import Varying
from lrreport.errors import wrong
from lrreport.inference.context import Context
from lrreport.inference.fitted import Fitted, fit_model
from lrreport.inference.missing.completed import Completed
from lrreport.inference.tests.multiway import Ways, crossed_ways, robust_variance
from lrreport.inference.tests.robust import sandwich, sandwich_of
from lrreport.models.assembled import Assembled
from lrreport.models.families.cox import Cox

_ROW_BY_ROW = {"distribution", "zeros", "criterion"}  # the parts whose family holds nothing of the covariates
_BATCH_CELLS = 2_000_000  # of the designs that are fitted together
_KEPT_CELLS = 30_000_000  # of all the designs, up to which they are built only once
_BESIDE_A_DESIGN = 20  # about the numbers that a model of its own holds for each row
_WORTH_SHARING = 1e9  # nominal nanoseconds
_BATCH_COST = 2e8  # short enough to share among workers
_TOLERANCE = 1e-5  # of the Newton decrement. The last step is added unseen, which leaves an error far below this.


class Variances(NamedTuple):
    covariance: Array  # (sets, p, p)
    scale: Array  # (sets,), as `Fitted.scale`


@dataclass(frozen=True, eq=False)
class Batch:
    """Some of the sets. This class builds and fits a model for each, which serves any kind."""

    first: Assembled
    completed: Completed

    @cached_property
    def _built(self) -> dict[int, Assembled]:
        return {}

    def member(self, index: int) -> Assembled:
        if index not in self._built:
            moved = self.first.on(rows := self.completed.one(index))
            if isinstance(self.first.distribution, Cox) or self.first.spec.is_matched:  # these are fitted as origins
                moved = replace(self.first.with_response_in(rows), template=moved, effects=moved.effects)
            self._built[index] = moved
        return self._built[index]

    def _each(self, theta: Array) -> list[tuple[Assembled, Array]]:
        return [(self.member(k), of_members(theta, slice(k, k + 1))) for k in range(len(self.completed))]

    def fit(self, start: Array) -> Fits:
        each = [member.model.fit(member.sample, own, tolerance=_TOLERANCE) for member, own in self._each(start)]
        return joined(each)

    def derivatives(self, theta: Array) -> Derivatives:
        each = (member.model.derivatives(own, member.sample) for member, own in self._each(theta))
        return Derivatives(*map(np.concatenate, zip(*each, strict=True)))

    def variances(self, theta: Array) -> Variances:
        fits = [Fitted(member, own[0], np.nan, True) for member, own in self._each(theta)]
        return Variances(np.array([fit.covariance for fit in fits]), np.array([fit.scale for fit in fits]))

    def sandwiches(self, theta: Array, blocks: Array, ways: Ways) -> Array:
        fits = (Fitted(member, own[0], np.nan, True) for member, own in self._each(theta))
        return np.array([robust_variance(fit, blocks, ways).covariance(np.eye(theta.shape[1])) for fit in fits])


class _Responses(Batch):
    """Only the response differs, which the engine takes along its batch."""

    @cached_property
    def sample(self) -> Sample:
        first, completed = self.first, self.completed
        rows = completed.stacked(first.spec.formula.response_columns)
        y = np.tile(first.response.y, (len(completed), 1))
        y[:, completed.incomplete] = first.distribution.on(rows).response.y.reshape(len(completed), -1)
        return replace(first.sample, y=y)

    def fit(self, start: Array) -> Fits:
        return self.first.model.fit(self.sample, start, tolerance=_TOLERANCE)

    def derivatives(self, theta: Array) -> Derivatives:
        model, theta = self.first.model, np.broadcast_to(theta, (len(self.sample), theta.shape[1]))
        each = (model.derivatives(theta[piece], self.sample.take(piece)) for piece in pieces(len(theta), model.width))
        return Derivatives(*map(np.concatenate, zip(*each, strict=True)))

    def variances(self, theta: Array) -> Variances:
        model = self.first.model
        if not isinstance(model, GaussianModel):
            return super().variances(theta)
        adjusted = self.first.criterion.is_kenward_roger
        rules = rules_of(model, theta, self.sample, kenward_roger=True) if adjusted else []
        information = (
            np.array([rule.information for rule in rules]) if rules else model.informations(theta, self.sample)
        )
        root, mean = inverse_root(information, list(model.blocks.values()), absolute=True), model.blocks["mean"]
        covariance = root @ root.mT
        covariance[:, mean, mean] += np.array([rule.inflation for rule in rules]) if rules else 0
        return Variances(covariance, np.ones(len(theta)))

    def sandwiches(self, theta: Array, blocks: Array, ways: Ways) -> Array:
        model = self.first.model
        if ways or crossed_ways(self.first) or not isinstance(model, GaussianModel):
            return super().sandwiches(theta, blocks, ways)
        samples = (self.sample.take(slice(k, k + 1)) for k in range(len(theta)))
        each = zip(theta, samples, model.informations(theta, self.sample), strict=True)
        parts = (sandwich(self.first, own, blocks, sample, known) for own, sample, known in each)
        return np.array([part.covariance(np.eye(model.size)) for part in parts])


class _Regressions(Batch):
    """Independent rows, with each set's own columns along the batch."""

    @cached_property
    def varying(self) -> Varying:
        first, completed = self.first, self.completed
        moved = first.on(completed.stacked(name for name in first.spec.columns if name in first.rows.frame))
        own = Varying.of(moved.model, moved.response.y, len(completed))
        return Varying.of(first.model, first.response.y).replaced(completed.incomplete, own)

    def fit(self, start: Array) -> Fits:
        model, count = self.first.model, len(self.completed)
        with np.errstate(all="ignore"):
            fits = maximise(
                self.varying.derivatives,
                start,
                count,
                blocks=self.varying.blocks,
                reach=model.reach,
                tolerance=_TOLERANCE,
            )
            constant = model.family.constant(self.varying.y, self.varying.eta(fits.theta))
        return replace(fits, loglik=fits.loglik + constant.mean(axis=1) * model.rows)

    def derivatives(self, theta: Array) -> Derivatives:
        return self.varying.derivatives(theta, np.arange(len(self.completed)))

    def variances(self, theta: Array) -> Variances:
        """As `Regression.information` and `Fitted.covariance` have it for one fit."""
        model, scale = self.varying, np.ones(len(theta))
        eta, is_plain = model.eta(theta), all(basis.shape[2] == 1 for basis in model.bases[1:])
        expected = model.family.expected(model.y, eta) if is_plain else None
        root = inverse_root(model.summed(expected) if expected else self.derivatives(theta).neg_hessian, model.blocks)
        if self.first.estimates_scale and (moments := model.family.moments(eta)):
            scale = ((model.y - moments[0]) ** 2 / moments[1]).sum(axis=1) / (model.rows - model.bases[0].shape[1])
            root[:, model.blocks[0]] *= np.sqrt(scale)[:, None, None]
        return Variances(root @ root.mT, scale)

    def sandwiches(self, theta: Array, blocks: Array, ways: Ways) -> Array:
        """As `sandwich` has it for a generalised linear model."""
        model, eta = self.varying, self.varying.eta(theta)
        if not self.first.is_plain or self.first.rows.dataset.stratum_sizes is not None:
            return super().sandwiches(theta, blocks, ways)
        expected, unit, found = model.family.expected(model.y, eta), np.eye(model.size), []
        assert expected is not None
        roots, shape = inverse_root(model.summed(expected), model.blocks), (len(theta), model.rows)
        scores = [np.broadcast_to(each, shape) for each in model.family.terms(model.y, eta).score]
        for k, (root, weights) in enumerate(zip(roots, np.broadcast_to(np.sqrt(expected[0, 0]), shape), strict=True)):
            own = zip(model.take(slice(k, k + 1)).bases, model.blocks, scores, strict=False)
            lines = [(basis[0].T @ root[block], score[k, :, None]) for basis, block, score in own]
            total = sum_by(blocks, np.sum([line * score for line, score in lines], axis=0))
            found.append(sandwich_of(root, total, lines[0][0] * weights[:, None], blocks).covariance(unit))
        return np.array(found)


def kept_cells(model: Assembled, sets: int) -> int:
    """At most about how many numbers its `ImputedFits` hold."""
    return min(sets * len(model.rows) * (model.model.size + _BESIDE_A_DESIGN), _KEPT_CELLS)


class ImputedFits:
    def __init__(self, first: Fitted, completed: Completed, context: Context) -> None:
        """`first` is the fit to the first set."""
        self.first, self.completed, self.context = first, completed, context
        model, spec = first.assembled, first.assembled.spec
        response = set(spec.formula.response_columns)
        self.has_own_covariates = bool(completed.gaps.keys() & (spec.covariates | set(spec.columns) - response))
        is_simple = model.response.y.ndim == 1 and len(response) == 1 and model.response.trials is None
        shares_family = is_simple or not completed.gaps.keys() & response
        self.kind = Batch
        if shares_family and not completed.gaps.keys() & set(spec.weights.values()):
            if type(model.model) is Regression and model.parts.keys() <= _ROW_BY_ROW and model.sample.weights is None:
                self.kind = _Regressions
            elif is_simple and not self.has_own_covariates:
                self.kind = _Responses
        self._cells = len(model.rows) * (model.model.size + _BESIDE_A_DESIGN * (self.kind is Batch))
        size = int(np.clip(min(_BATCH_CELLS / self._cells, _BATCH_COST / model.model.cost), 1, len(completed)))
        self._slices, self._batches = list(pieces(len(completed), cells=size)), dict[int, Batch]()
        self._sandwiches: Array | None = None

    def __len__(self) -> int:
        return len(self.completed)

    def _batch(self, number: int) -> Batch:
        if number not in self._batches:
            if len(self) * self._cells > _KEPT_CELLS:
                self._batches.clear()
            self._batches[number] = self.kind(self.first.assembled, self.completed.take(self._slices[number]))
        return self._batches[number]

    def member(self, index: int) -> Fitted:
        number, place = divmod(index, self._slices[0].stop)
        return Fitted(self._batch(number).member(place), self.fits.theta[index], self.fits.loglik[index], True)

    def _over_batches(self, method: str, theta: Array, label: str, *more: object) -> list[Any]:
        """The route depends on the cost alone, and so the result does not depend on the workers."""
        numbers, cost = range(len(self._slices)), len(self) * self.first.model.cost
        if cost < _WORTH_SHARING:
            return [_applied(method, more, (self._batch(k), of_members(theta, self._slices[k]))) for k in numbers]
        tasks = [(self.kind(self.first.assembled, self.completed.take(s)), of_members(theta, s)) for s in self._slices]
        return self.context.workers.map(partial(_applied_once, method, more), tasks, label, cost)

    @cached_property
    def fits(self) -> Fits:
        """Each starts from the first set's. One that fails is tried again as any single fit would be."""
        fits = joined(self._over_batches("fit", self.first.theta[None], "Imputed data sets"))
        for index in np.flatnonzero(~fits.converged):
            number, place = divmod(int(index), self._slices[0].stop)
            again = fit_model(self._batch(number).member(place))
            fits.theta[index], fits.loglik[index], fits.converged[index] = again.theta, again.maximum, again.converged
        if failed := int((~fits.converged).sum()):
            cause = f"{self.first.name!r} could not be fitted to {failed:,} of the {len(self):,} completed data sets."
            raise wrong(
                f"{cause} Leaving them out would bias the result.", "Use a simpler model, or merge rare levels."
            )
        return fits

    @cached_property
    def variances(self) -> Variances:
        each = self._over_batches("variances", self.fits.theta, "Variances")
        return Variances(*map(np.concatenate, zip(*each, strict=True)))

    def sandwiches(self, blocks: Array, ways: Ways) -> Array:
        """Each set's robust covariance. A comparison has one kind."""
        if self._sandwiches is None:
            self._sandwiches = np.concatenate(
                self._over_batches("sandwiches", self.fits.theta, "Variances", blocks, ways)
            )
        return self._sandwiches

    def _mean(self, theta: Array) -> Derivatives:
        parts = zip(*self._over_batches("derivatives", theta, "Stacked data sets"), strict=True)
        return Derivatives(*(np.concatenate(each).mean(axis=0, keepdims=True) for each in parts))

    @cached_property
    def lost(self) -> float:
        """Twice the mean log-likelihood that the sets lose by sharing one θ, as when stacked. NaN if unknown."""
        model, theta = self.first.model, self.fits.theta
        start, blocks = theta.mean(axis=0, keepdims=True), list(model.blocks.values())
        stacked = maximise(lambda at, _: self._mean(at), start, 1, blocks=blocks, reach=model.reach, tolerance=1e-4)
        return 2 * float(self._mean(theta).value[0] - stacked.loglik[0]) if stacked.converged[0] else np.nan


def _applied(method: str, more: tuple[object, ...], task: tuple[Batch, Array]) -> object:
    with np.errstate(all="ignore"):
        return getattr(task[0], method)(task[1], *more)


def _applied_once(method: str, more: tuple[object, ...], task: tuple[Batch, Array]) -> object:
    """On a copy, so that the designs are not kept."""
    return _applied(method, more, (replace(task[0]), task[1]))
