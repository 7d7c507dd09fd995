"""Cluster-robust inference that holds with few clusters.

The covariance is the bias-reduced sandwich (CR2) of Bell and McCaffrey (2002), and tests use the Hotelling
approximation of Pustejovsky and Tipton (2018), which for one restriction is Satterthwaite's t. Both are worked in
the parameters' space, scaled so that the information is the identity, and so serve any model that has scores.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from lrreport.arrays import Array, first_rows, sum_by
from lrreport.engine.model import Sample
from lrreport.engine.newton import inverse_root
from lrreport.errors import counted
from lrreport.inference.nesting.verdict import Nesting
from lrreport.inference.tests.closed_form import f_test
from lrreport.models.assembled import Assembled
from lrreport.results.comparison import Test

_MANY_UNITS = 30  # degrees of freedom of the sandwich
_LEAST_DF = 0.5  # in the denominator of F
_AMPLE_DF = 5000  # beyond which the blocks' covariances with each other make no difference to a test
_SMALL_BLOCK, _SLIGHT_LEVERAGE = 8, 0.005  # lines for each parameter; and a leverage that leaves an error of 2e-5
_ON_ONE_BLOCK = 0.1  # the share of a variance that may rest on blocks with a leverage of one
_FULL_LEVERAGE = 1e-7  # the distance from one within which a block is fitted exactly
_UNSEEN = 1e-6  # the share of the model's variance in a direction, below which no block's spread shows it
_OVERSTATED = 1 + 1e-6  # the information in the rows' roots, over the model's
_NO_VARIANCE = 1e-14  # beside the model's own


class RobustVariance(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def root(self) -> Array: ...
    @property
    def step(self) -> Array: ...
    @property
    def over(self) -> str: ...
    def covariance(self, gradients: Array) -> Array: ...
    def df(self, gradients: Array) -> float: ...


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The parts of the CR2 covariance. Block g's information is Σ leverage · axis axisᵀ over its eigenvectors."""

    root: Array  # root @ root.T is the inverse information
    step: Array  # Newton's step from θ, which is nothing at the maximum
    scores: Array  # (blocks, p), after that step, inflated by their leverage
    axes: Array
    leverage: Array
    owner: Array
    copies: Array  # how many identical blocks each stands for; the other parts are those of one

    name = "CR2 sandwich"

    @property
    def over(self) -> str:
        return f"{self.copies.sum():,.0f} units"

    @property
    def line_copies(self) -> Array:
        return self.copies[self.owner]

    def parts(self, gradients: Array) -> Array:
        """(blocks, functions): each block's share in the error of some functions of θ."""
        return self.scores @ (gradients @ self.root).T

    def spread(self, parts: Array) -> Array:
        """The covariance of the totals of the blocks' `parts`."""
        return (parts.T * self.copies) @ parts

    def covariance(self, gradients: Array) -> Array:
        return self.spread(self.parts(gradients))

    def _lines(self, vectors: Array) -> Array:
        return (self.axes @ vectors) * np.sqrt(self.leverage * (_inflation(self.leverage) > 0))[:, None]

    def expected(self, gradients: Array) -> Array:
        """The expectation of `covariance` under the model."""
        return self.expected_of(self._lines((gradients @ self.root).T))

    def expected_of(self, lines: Array) -> Array:
        return (lines.T * self.line_copies) @ lines

    def along(self, gradients: Array) -> tuple[Array, Array]:
        """The scores, and the roots of the information that shows in them, in coordinates of unit model variance."""
        vectors = np.linalg.qr((gradients @ self.root).T).Q
        return self.scores @ vectors, self._lines(vectors)

    def own_squares(self, lines: Array) -> float:
        """Σ tr(A²) over the blocks, where a block's A is the cross-product of its `lines`."""
        if np.bincount(self.owner).max() == 1:
            return float(self.line_copies @ np.einsum("ij,ij->i", lines, lines) ** 2)
        each = (sum_by(self.owner, lines * column[:, None], len(self.copies)) ** 2 for column in lines.T)
        return float(sum((self.copies @ squares).sum() for squares in each))

    def df(self, gradients: Array) -> float:
        """The df of the Wishart distribution whose total variance matches that of `covariance`, or zero."""
        count, blocks, copies, line_copies = len(gradients), len(self.scores), self.copies, self.line_copies
        along = self.axes @ np.linalg.qr((gradients @ self.root).T).Q
        inflation = _inflation(self.leverage)
        # Scaled so that the estimate's expectation is the identity even where a block has a leverage of one.
        values, vectors = np.linalg.eigh((along.T * (line_copies * self.leverage * (inflation > 0))) @ along)
        # What rests on one block alone, as when a single cluster is treated, shows no spread and cannot be estimated.
        if values[0] < _UNSEEN or (along[inflation == 0] ** 2).sum() > _ON_ONE_BLOCK:
            return 0.0
        along = along @ (vectors / np.sqrt(values)) * inflation[:, None]
        weighted = along * self.leverage[:, None]
        if copies.sum() > _AMPLE_DF:
            lines = along * np.sqrt(self.leverage)[:, None]
            traces = np.bincount(self.owner, np.einsum("ij,ij->i", lines, lines), blocks)
            if (rough := count * (count + 1) / (self.own_squares(lines) + copies @ traces**2)) > _AMPLE_DF:
                return rough * (1 - np.average(self.leverage, weights=line_copies))
        own = sum_by(self.owner, weighted[:, :, None] * along[:, None, :], blocks)
        shared = sum_by(self.owner, self.axes[:, :, None] * weighted[:, None, :], blocks)
        # The covariance of the parts of blocks g and h is δ own[g] − shared[g]ᵀ shared[h].
        inner = shared.mT @ shared
        total = copies @ (_total_variance(own - inner) - _total_variance(inner))
        for column in range(count):
            moments = np.tensordot(copies[:, None] * shared[:, :, column], shared, axes=(0, 0))
            total += (moments * (moments + moments.transpose(1, 0, 2))).sum()
        return count * (count + 1) / total


@dataclass(frozen=True, eq=False)
class StratifiedSandwich(Sandwich):
    """Of a survey, by linearisation (Binder 1983): Σ nₕ/(nₕ − 1) Σ (z − z̄ₕ)(z − z̄ₕ)ᵀ over strata of nₕ units.

    The scores z keep CR2's allowance for leverage, without which a test on few units rejects too often.
    Its df are the units less the strata, or fewer where few units carry the estimate (Korn and Graubard 1999).
    """

    strata: Array  # each block's, numbered from 0
    sizes: Array  # the units drawn in each, among which those that have no row here count with a score of zero

    name = "stratified sandwich"

    @property
    def over(self) -> str:
        return f"{len(self.scores):,} units in {counted(len(self.sizes), 'stratum', 'strata')}"

    def spread(self, parts: Array) -> Array:
        factors, means = self.sizes / (self.sizes - 1), sum_by(self.strata, parts) / self.sizes[:, None]
        apart, absent = parts - means[self.strata], self.sizes - np.bincount(self.strata)
        return (apart.T * factors[self.strata]) @ apart + (means.T * (factors * absent)) @ means

    @property
    def design_df(self) -> int:
        return len(self.scores) - len(self.sizes)

    def df(self, gradients: Array) -> float:
        return min(self.design_df, super().df(gradients))


def _total_variance(matrices: Array) -> Array:
    """tr(A²) + tr(A)²: the sum of the variances of the entries of zzᵀ, for z ~ N(0, A)."""
    return (matrices**2).sum(axis=(1, 2)) + np.trace(matrices, axis1=1, axis2=2) ** 2


def _inflation(leverage: Array) -> Array:
    """CR2's 1/√(1 − h), and zero for a block that is fitted exactly."""
    return np.where(leverage < 1 - _FULL_LEVERAGE, np.maximum(1 - leverage, _FULL_LEVERAGE) ** -0.5, 0)


def sandwich(
    assembled: Assembled, theta: Array, blocks: Array, sample: Sample | None = None, known: Array | None = None
) -> Sandwich:
    """`known` is the information, where that has been worked out."""
    known = assembled.criterion.known_information(theta) if sample is None and known is None else known
    model, sample = assembled.model, assembled.sample if sample is None else sample
    with np.errstate(all="ignore"):
        information = model.information(theta, sample) if known is None else known
        root = inverse_root(information, list(model.blocks.values()), absolute=True)
        scores = sum_by(blocks, model.scores(theta, sample)) @ root
        lines, rows = model.information_roots(theta, sample)
    lines = lines @ root
    values, vectors = np.linalg.eigh(np.nan_to_num(lines.T @ lines))
    if (values > _OVERSTATED).any():  # rows whose upward bends were left out overstate the information
        lines = lines @ ((vectors / np.sqrt(np.maximum(values, 1))) @ vectors.T)
    copies = assembled.rows.copies_of(blocks) if assembled.rows.is_counted else None
    parts, dataset = sandwich_of(root, scores, lines, blocks[rows], copies), assembled.rows.dataset
    if dataset.stratum_sizes is None:
        return parts
    first = first_rows(blocks)
    labels = assembled.rows.frame[dataset.spec.sampling_strata].iloc[first]
    drawn = dataset.stratum_sizes.index.get_indexer(pd.Index(labels))
    present, strata = np.unique(drawn, return_inverse=True)
    return StratifiedSandwich(**vars(parts), strata=strata, sizes=dataset.stratum_sizes.to_numpy()[present])


def sandwich_of(
    root: Array, scores: Array, lines: Array, owner: Array, copies: Array | None = None, *, centred: bool = True
) -> Sandwich:
    """From the blocks' scores and the roots of their information, both in the coordinates of `root`.

    They are those of all a block's `copies` together.
    """
    if copies is not None:
        scores, lines = scores / copies[:, None], lines / np.sqrt(copies[owner, None])
    axes, leverage, owner = _principal_axes(lines, owner)
    copies = np.ones(len(scores)) if copies is None else copies
    step, count = copies @ scores * centred, len(scores)
    scores = scores - sum_by(owner, axes * (leverage * (axes @ step))[:, None], count)
    extra = (_inflation(leverage) - 1) * np.einsum("ij,ij->i", axes, scores[owner])
    scores = scores + sum_by(owner, axes * extra[:, None], count)
    return Sandwich(root, root @ step, scores, axes, leverage, owner, copies)


def _principal_axes(lines: Array, owner: Array) -> tuple[Array, Array, Array]:
    """The singular vectors and squared singular values of each block's lines. Blocks of one size go together.

    The lines of a small block with little leverage serve as they are, which is right to first order in that leverage.
    """
    squares, sizes = np.einsum("ij,ij->i", lines, lines), np.bincount(owner)
    is_slight = (sizes <= _SMALL_BLOCK * lines.shape[1]) & (np.bincount(owner, squares) < _SLIGHT_LEVERAGE)
    sizes[is_slight | (sizes == 1)] = 0
    if not sizes.any():
        return lines / np.maximum(np.sqrt(squares), 1e-300)[:, None], np.minimum(squares, 1), owner
    order = np.argsort(owner, kind="stable")
    kinds, plain = sizes[owner[order]], sizes[owner] == 0
    found = [_principal_axes(lines[plain], owner[plain])]
    for size in np.unique(sizes[sizes > 0]):
        places = order[kinds == size].reshape(-1, size)
        _, values, axes = np.linalg.svd(lines[places], full_matrices=False)
        owners = owner[places[:, 0]].repeat(values.shape[1])
        found.append((axes.reshape(values.size, lines.shape[1]), values.ravel() ** 2, owners))
    axes, leverage, owner = map(np.concatenate, zip(*found, strict=True))
    return axes, np.minimum(leverage, 1), owner


def has_few_units(nesting: Nesting, parts: RobustVariance) -> bool:
    """Whether the score test holds its size better than Wald's, given the sandwich at the larger fit.

    For a linear model the two are the same, and a mixed model's information is unreliable away from its maximum.
    """
    if nesting.directions is None or nesting.larger.is_linear or nesting.larger.model.clusters is not None:
        return False
    return parts.df(nesting.directions) < _MANY_UNITS


def robust_test(nesting: Nesting, theta: Array, parts: RobustVariance, form: str) -> Test | None:
    """Wald's test at the larger fit, or the score test at the smaller. None if too few blocks vary."""
    directions = nesting.directions
    assert directions is not None
    df, wishart = len(directions), parts.df(directions)
    covariance = parts.covariance(directions)
    negligible = _NO_VARIANCE * ((directions @ parts.root) ** 2).sum()
    if wishart - df + 1 < _LEAST_DF or np.linalg.eigvalsh(covariance)[0] < negligible:
        return None
    distance = directions @ (theta + parts.step - nesting.embedding.shift)
    statistic = distance @ np.linalg.solve(covariance, distance) * (wishart - df + 1) / (wishart * df)
    return f_test(statistic, df, wishart - df + 1, f"{form} F with the {parts.name} over {parts.over}")
