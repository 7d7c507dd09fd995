"""Sandwich variances of a mixed model by any of its grouping factors, crossed ones included, or by its rows.

Given the variances, a mixed model is a weighted regression with one line for each row and one for each random effect
(Henderson's equations). The score of the mean is a sum over those lines, which can be clustered by any factor. Crossed
factors are joined as by Cameron, Gelbach and Miller (2011): the sum of their sandwiches, less that of the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from lrreport.arrays import Array, determines, sum_by
from lrreport.engine.newton import inverse_root, ridged
from lrreport.inference.fitted import Fitted
from lrreport.inference.tests.robust import Sandwich, sandwich, sandwich_of
from lrreport.models.assembled import Assembled

if TYPE_CHECKING:
    from lrreport.engine.mixed.model import MixedModel

Ways = tuple[str, ...]
"""What a sandwich is clustered by: names of grouping factors, or `ROWS`. Empty for the independent blocks."""

ROWS = "(rows)"
_MOST_LEVERAGE = 0.9  # of the random effects on a row, for which its residual is corrected


def groupings(model: Assembled) -> dict[str, Array]:
    """Each row's level of each grouping factor, where the model can be clustered by them."""
    spec = model.spec
    if not model.effects or not model.effects_in_mean_only or spec.correlation or model.objective.startswith("partial"):
        return {}
    return {factor.name: factor.groups for factor in cast("MixedModel", model.model).factors}


def crossed_ways(model: Assembled) -> Ways:
    """The factors that are nested in no other, if there are several."""
    groups, outer = groupings(model), list[str]()
    for name in sorted(groups, key=lambda name: groups[name].max()):
        if not any(determines(groups[name], groups[other]) for other in outer):
            outer.append(name)
    return tuple(outer) if len(outer) > 1 else ()


@dataclass(frozen=True, eq=False)
class WorkingRegression:
    """That of a mixed fit, with a line for each row and each random effect."""

    fit: Fitted

    @cached_property
    def _solved(self) -> tuple[Array, list[Array], list[Array], list[Array]]:
        """A root of the inverse information; for the rows and then each factor, the lines and their scores; and each
        factor's leverage on the rows."""
        fit, model = self.fit, cast("MixedModel", self.fit.model)
        with np.errstate(all="ignore"):
            modes, system = model.conditional(fit.theta[None], fit.sample)
            system = system.reweighted(np.abs(system.weights))
            eta = model.with_effects(fit.theta[None], modes, fit.sample)
            slopes = fit.sample.weigh(model.family.terms(fit.sample.y, eta).score[0])
        effects, left = system.smooth(model.predictors[0].basis[:, None])
        lines = [(np.sqrt(system.weights) * left)[:, 0].T, *(np.hstack(list(part[:, :, 0])).T for part in effects)]
        scores = [(slopes * left)[:, 0].T, *(each * u.reshape(-1, 1) for each, u in zip(lines[1:], modes, strict=True))]
        pairs = zip(system.loadings, system.inverse_by_row(), strict=True)
        leverages = [(system.weights * (loadings * inverse).sum(axis=0))[0] for loadings, inverse in pairs]
        root = np.zeros((model.size, len(left)))
        root[model.blocks["mean"]] = inverse_root(
            np.sum([each.T @ each for each in lines], axis=0), [slice(0, len(left))]
        )
        return root, lines, scores, leverages

    def _clusters(self, way: str) -> tuple[Array, Array | None, list[bool]]:
        """Each row's cluster; how many clusters each stands for in a frequency table; and which factors lie within."""
        model, rows = cast("MixedModel", self.fit.model), self.fit.assembled.rows
        groups = np.arange(model.rows) if way == ROWS else groupings(self.fit.assembled)[way]
        copies = rows.copies if way == ROWS and rows.is_counted else None
        return groups, copies, [copies is None and determines(factor.groups, groups) for factor in model.factors]

    def by(self, way: str) -> Sandwich:
        """Over the rows and the effects that are nested in `way`. The others' shrinkage of residuals is undone."""
        (root, lines, scores, leverages), model = self._solved, cast("MixedModel", self.fit.model)
        (groups, copies, within), rows = self._clusters(way), self.fit.assembled.rows
        own, owners, leverage = [0], [groups], np.zeros(model.rows)
        for place, factor in enumerate(model.factors):
            if within[place]:
                own, owners = [*own, place + 1], [*owners, np.tile(factor.by_level(groups), factor.width)]
            else:
                leverage = leverage + leverages[place]
        restored = scores[0] / np.sqrt(1 - np.clip(leverage / rows.copies, 0, _MOST_LEVERAGE))[:, None]
        owner, mean = np.concatenate(owners), root[model.blocks["mean"]]
        totals = sum_by(owner, np.vstack([restored, *(scores[k] for k in own[1:])]))
        return sandwich_of(root, totals @ mean, np.vstack([lines[k] for k in own]) @ mean, owner, copies, centred=False)

    def beyond(self, way: str) -> list[tuple[Array, float]]:
        """For each factor that the sandwich by `way` leaves to the model: its part of the covariance, with its df.

        Levels with reliabilities λ estimate a variance on Σ λ² df, less the share that the mean takes of them.
        """
        (root, lines, _, leverages), model = self._solved, cast("MixedModel", self.fit.model)
        mean, within, found = root[model.blocks["mean"]], self._clusters(way)[2], []
        for factor, own, leverage, is_within in zip(model.factors, lines[1:], leverages, within, strict=True):
            reliabilities = np.bincount(factor.groups, leverage)
            if reliabilities.sum() > 0 and not is_within:
                taken = mean.T @ (own.T @ own) @ mean
                df = (np.minimum(reliabilities, 1) ** 2).sum() * (1 - np.trace(taken) / reliabilities.sum())
                found.append((root @ taken @ root.T, max(df, 1e-300)))
        return found


@dataclass(frozen=True, eq=False)
class Multiway:
    """The model's covariance, with the part that the `ways` cover replaced by their sandwich."""

    root: Array  # root @ root.T is the model's covariance
    names: Ways
    ways: list[Sandwich]
    rows: Sandwich | None  # what crossed ways have in common
    beyond: list[tuple[Array, float]]  # as `WorkingRegression.beyond`

    name = Sandwich.name

    @property
    def step(self) -> Array:
        return np.zeros(len(self.root))

    @property
    def over(self) -> str:
        sizes = " by ".join(f"{way.copies.sum():,.0f}" for way in self.ways)
        return sizes + (" crossed units" if self.rows else " units")

    def _shares(self, gradients: Array) -> list[tuple[Sandwich, Array, Array]]:
        """Each way with its sandwich and what it adds. All but the largest add any excess over the rows' sandwich."""
        spreads = sorted(((way, way.covariance(gradients)) for way in self.ways), key=lambda each: -np.trace(each[1]))
        shares = [(*spreads[0], spreads[0][1])]
        if self.rows:
            root = np.linalg.cholesky(ridged((along := gradients @ self.root) @ along.T))
            inverse, common = np.linalg.inv(root), self.rows.covariance(gradients)
            for way, spread in spreads[1:]:
                shares.append((way, spread, root @ _positive(inverse @ (spread - common) @ inverse.T) @ root.T))
        return shares

    def covariance(self, gradients: Array) -> Array:
        whole, first = gradients @ self.root, self.ways[0]
        covered = (along := gradients @ first.root) @ along.T if self.rows else first.expected(gradients)
        return _positive(whole @ whole.T - covered) + sum(added for *_, added in self._shares(gradients))

    def df(self, gradients: Array) -> float:
        """By Satterthwaite's rule, over the ways that add anything and the variances that they leave to the model."""
        precision = np.linalg.inv(ridged(self.covariance(gradients)))
        shares = [(way, spread) for way, spread, added in self._shares(gradients) if added.any()]
        each = [((precision * spread).sum() / len(gradients), way.df(gradients)) for way, spread in shares]
        if not each or not each[0][1]:
            return 0.0
        weights = gradients.T @ precision @ gradients / len(gradients)
        each += [((weights * part).sum(), df) for part, df in self.beyond]
        return 1 / sum(share**2 / df for share, df in each if df)


def _positive(matrix: Array) -> Array:
    """The nearest positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def robust_variance(fit: Fitted, blocks: Array, ways: Ways = ()) -> Sandwich | Multiway:
    """By `ways`; else by the crossed factors, if there are any; else by the independent blocks."""
    if not (ways := ways or crossed_ways(fit.assembled)):
        return sandwich(fit.assembled, fit.theta, blocks, known=fit.information)
    lines, root = WorkingRegression(fit), inverse_root(fit.information, list(fit.model.blocks.values()), absolute=True)
    rows, beyond = (lines.by(ROWS), []) if len(ways) > 1 else (None, lines.beyond(ways[0]))
    return Multiway(root, ways, [lines.by(way) for way in ways], rows, beyond)
