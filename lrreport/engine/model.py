"""The operations that every model offers. Everything in `inference` is written against these alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from lrreport.arrays import CACHE_CELLS, Array, pieces, spans
from lrreport.engine.family import Family, Quantity
from lrreport.engine.newton import EXACT, MOST_ROUNDS, Derivatives, Fits, Objective, maximise
from lrreport.engine.predictor import Predictor
from lrreport.engine.separation import Separation, find_separation, vanished

Ability = Literal["density by unit", "scores by unit", "profiles", "simulation"]

_SHARERS, _MOST_SHARED_CELLS = 10, 1_000_000


def of_members(values: Array, members: Array | slice) -> Array:
    """A leading axis of length one is shared by all the members."""
    return values if len(values) == 1 else values[members]


@dataclass(frozen=True, eq=False)
class Sample:
    """What varies along the batch. Each array is (members, rows), and either axis may have length one."""

    y: Array
    weights: Array | None = None  # multiply each row's log density: zero deletes it, two repeats it
    offsets: tuple[Array, ...] = ()  # added to the leading predictors
    modes: Array | None = None  # (members, effects): where a search for the modes of random effects may start
    constant: Array | None = None  # (members,): `Model.constant`, where it is known

    def __len__(self) -> int:
        return max(len(part) for part in (self.y, self.weights, *self.offsets) if part is not None)

    def take(self, members: Array | slice) -> "Sample":
        of = partial(of_members, members=members)
        weights, *known = (None if part is None else of(part) for part in (self.weights, self.modes, self.constant))
        return Sample(of(self.y), weights, tuple(map(of, self.offsets)), *known)

    def weigh(self, values: Array) -> Array:
        return values if self.weights is None else self.weights * values

    def total(self, values: Array) -> Array:
        """The weighted sum over the rows."""
        values = self.weigh(values)
        return values.sum(axis=1) * (self.y.shape[1] // values.shape[1])


class Options(NamedTuple):
    """The keywords of `Model.fit`."""

    tolerance: float = EXACT
    within: Array | None = None
    penalty: Objective | None = None

    @property
    def is_free(self) -> bool:
        """Whether the likelihood itself is maximised, in every direction."""
        return self.within is None and self.penalty is None

    def members(self, sample: Sample, start: Array | None) -> int:
        return max(len(part) for part in (sample, start, self.within) if part is not None)


class Model(ABC):
    """A family with its linear predictors. θ holds each predictor's parameters in turn, then any of the model's own.

    Methods that take `theta` of shape (members, p) are batched. Those that take (p,) describe one fit, to a sample of
    one. Where rows are dependent, values "by row" are meaningful only when summed over whole `clusters`.
    """

    lacks: frozenset[Ability] = frozenset()
    patience = MOST_ROUNDS  # as `maximise` takes it
    has_exact_hessian = False
    shares_first_step = True  # whether members that start from one θ share most of the work there
    clusters: Array | None = None  # each row's independent block, where blocks are larger than rows
    copies: Array | None = None  # of each row of a frequency table. Weights then count identical rows within a block

    def __init__(self, family: Family, predictors: Sequence[Predictor], own: Sequence[tuple[str, int]] = ()) -> None:
        self.predictors = tuple(predictors)
        self.family = family if any(predictor.size for predictor in self.predictors[1:]) else family.held()
        self.rows = self.predictors[0].rows
        sizes = {predictor.name: predictor.size for predictor in self.predictors} | dict(own)
        self.blocks = dict(zip(sizes, spans(sizes.values()), strict=True))
        self.size = sum(sizes.values())

    @abstractmethod
    def derivatives(self, theta: Array, sample: Sample) -> Derivatives:
        """The log-likelihood less `constant`, with its derivatives, for a piece of a batch."""

    @abstractmethod
    def simulate(self, theta: Array, rng: np.random.Generator, count: int) -> Array:
        """`count` new responses, with any random effects drawn afresh."""

    @abstractmethod
    def log_densities(self, theta: Array, sample: Sample) -> Array:
        """(members, rows), with every constant."""

    @abstractmethod
    def scores(self, theta: Array, sample: Sample) -> Array:
        """(rows, p): each row's part of the gradient."""

    def constant(self, theta: Array, sample: Sample) -> Array:
        return sample.total(self.family.constant(sample.y, self.eta(theta, sample)))

    def information(self, theta: Array, sample: Sample) -> Array:
        """(p, p): the information from which standard errors come."""
        return self.derivatives(theta[None], sample).neg_hessian[0]

    def information_roots(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """F, with FᵀF near the information, and the row to which each line of F belongs: the source of leverages."""
        return self.scores(theta, sample), np.arange(self.rows)

    @property
    def observations(self) -> float:
        """The rows, with all their copies."""
        return self.rows if self.copies is None else self.copies.sum()

    @property
    def cost(self) -> float:
        """The rough work of one refit, in nanoseconds of a nominal machine. Default amounts of simulation follow it."""
        return 5e3 + self.rows * (30 * len(self.predictors) + self.size**2 / 8) + self.size**3 / 8

    @property
    def width(self) -> int:
        """How many numbers each member adds to a working array."""
        return self.rows

    def eta(self, theta: Array, sample: Sample | None = None) -> list[Array]:
        eta = [predictor.at(theta[:, self.blocks[predictor.name]]) for predictor in self.predictors]
        for index, offset in enumerate(sample.offsets if sample else ()):
            eta[index] = eta[index] + offset
        return eta

    def row_eta(self, theta: Array, sample: Sample) -> list[Array]:
        """The predictors that describe each row of one fit best: with its predicted random effects, if any."""
        return self.eta(theta[None], sample)

    def cumulative(self, theta: Array, sample: Sample) -> tuple[Array, Array]:
        """For each row, an interval within which a uniform draw is itself uniform if the model holds."""
        below, up_to = self.family.cumulative(sample.y, self.eta(theta[None], sample))
        return below[0], up_to[0]

    def average(self, theta: Array, shares: Array, quantity: Quantity, averaged: bool = False) -> tuple[Array, Array]:
        """Σ shares · quantity over the rows, (members,), and its gradient in θ.

        Any random effects are at zero, or with `averaged` are integrated out.
        """
        values, slopes = self.family.predicted(quantity, self.eta(theta))
        gradient = np.zeros(theta.shape)
        for predictor, slope in zip(self.predictors, slopes, strict=False):
            gradient[:, self.blocks[predictor.name]] = predictor.total(shares * slope)
        return (shares * values).sum(axis=1), gradient

    def separation(self, theta: Array, sample: Sample) -> dict[str, Separation]:
        """The predictors whose maximum lies at infinity. Directions are over the whole of θ."""
        if not (recession_signs := self.family.recession_signs(sample.y[0])):
            return {}
        with np.errstate(all="ignore"):
            scores = self.family.terms(sample.y, self.row_eta(theta, sample)).score
        found = {}
        for index, signs in recession_signs.items():
            predictor = self.predictors[index]
            block, score = self.blocks[predictor.name], scores[index][0]
            if (
                predictor.size
                and vanished(signs, score).any()
                and (one := find_separation(predictor.basis.T, signs, score, theta[block]))
            ):
                found[predictor.name] = replace(one, free=np.eye(self.size)[:, block] @ one.free)
        return found

    def pooled(self, groups: Array, first: Array) -> "Model | None":
        """The model of the totals of groups of identical rows, if it has the same likelihood ratios."""
        return None

    def starts(self, sample: Sample) -> Iterator[Array]:
        """Starting values to try in turn: the family's guesses row by row, then their averages."""
        for flat in (False, True):
            theta = np.zeros((len(sample), self.size))
            for index, predictor in enumerate(self.predictors):
                if predictor.size:
                    eta = self.eta(theta, sample)
                    change = self.family.guess(sample.y, eta, index) - eta[index]
                    change = change.mean(axis=1, keepdims=True) if flat else change
                    theta[:, self.blocks[predictor.name]] = predictor.total(change) / self.rows
            yield theta

    def inside(self, theta: Array) -> Array:
        """A start moved off any boundary, where the likelihood is too flat to show the way."""
        theta = theta.copy()
        for index, floor in self.family.floors().items():
            predictor = self.predictors[index]
            block = self.blocks[predictor.name]
            eta = predictor.at(theta[:, block])
            theta[:, block] += predictor.total(np.maximum(floor - eta, 0)) / self.rows
        return theta

    def bending(self, theta: Array, change: Array) -> Array:
        """A change from θ, on a scale where one is enough to alter the likelihood's Hessian."""
        return change

    @cached_property
    def reach(self) -> Array:
        """How far one step may move each parameter."""
        reach = np.full(self.size, 3.0)
        if not self.family.link.unit_free:
            reach[self.blocks[self.predictors[0].name]] = np.inf
        for place in self.family.in_own_units:
            reach[self.blocks[self.predictors[place].name]] = np.inf
        return reach

    def fit(
        self,
        sample: Sample,
        start: Array | None = None,
        *,
        tolerance: float = EXACT,
        within: Array | None = None,
        penalty: Objective | None = None,
    ) -> Fits:
        """Maximise each member's likelihood. A member that fails from `start` is tried again from the model's own.

        `start` is (members, p) or (1, p). With `within`, (members, p, p), each member moves from its start only in the
        range of its projector. A `penalty` is added to the objective, and is part of the `loglik` returned.
        """
        return self.given_effects.guarded(self, sample, start, Options(tolerance, within, penalty))

    @property
    def given_effects(self) -> "Model":
        """The model of the rows given any random effects."""
        return self

    def guarded(self, whole: "Model", sample: Sample, start: Array | None, options: Options) -> Fits:
        """Fit `whole`, which is this model with any random effects, taking the precautions that this model needs."""
        return whole.fit_unguarded(sample, start, options)

    def fit_unguarded(self, sample: Sample, start: Array | None, options: Options) -> Fits:
        count, within = options.members(sample, start), options.within
        members = np.arange(count)
        with np.errstate(all="ignore"):
            first = next(self.starts(sample)) if start is None else self.inside(start)
            fits = self.optimise(sample, members, first, options)
            failed = np.flatnonzero(~fits.converged)
            for attempt, again in enumerate(self.starts(sample.take(failed)) if failed.size else ()):
                if fits.converged.all():
                    break
                if attempt == 0 and start is None:
                    continue
                if within is not None:
                    origin = of_members(first, failed)
                    again = origin + (within[failed] @ (again - origin)[..., None])[..., 0]
                fits = fits.improved(failed, self.optimise(sample, failed, again, options))
        return fits

    def take_over(self, fitted: "Model") -> None:  # noqa: B027
        """Keep any work of another model of the same rows that this one would repeat. No result changes."""

    def rounds(self, options: Options) -> int:
        """The most steps of one ascent."""
        return MOST_ROUNDS

    def optimise(self, sample: Sample, members: Array, start: Array, options: Options) -> Fits:
        """One ascent for each of `members` of the batch; `start` has a line for each, or one for all."""
        tolerance, within, penalty = options

        def objective(theta: Array, active: Array) -> Derivatives:
            count = len(active)
            total = Derivatives(np.empty(count), np.empty((count, self.size)), np.empty((count, self.size, self.size)))
            # However many the rows, several members share the work at a shared start.
            is_shared = len(theta) == 1 and self.shares_first_step
            cells = np.clip(_SHARERS * self.width, CACHE_CELLS, _MOST_SHARED_CELLS) if is_shared else CACHE_CELLS
            for piece in pieces(count, self.width, int(cells)):
                here, chosen = of_members(theta, piece), members[active[piece]]
                for whole, part in zip(total, self.derivatives(here, sample.take(chosen)), strict=True):
                    whole[piece] = part
                if penalty:
                    for whole, part in zip(total, penalty(here, chosen), strict=True):
                        whole[piece] += part
            return total

        fits = maximise(
            objective,
            start,
            len(members),
            blocks=list(self.blocks.values()),
            reach=self.reach,
            tolerance=tolerance,
            within=None if within is None else within[members],
            patience=self.patience,
            exact_hessian=self.has_exact_hessian,
            rounds=self.rounds(options),
        )
        if sample.constant is not None:
            return fits.plus(of_members(sample.constant, members))
        return fits.plus(self.constant(fits.theta[:1], sample.take(members)))
