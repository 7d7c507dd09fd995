"""The record of a fit's random effects: standard deviations, correlations, shares of variance and predicted effects."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from lrreport.arrays import Array, evenly_spaced
from lrreport.data.copies import mean_of
from lrreport.design.random import Grouping
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.model import MixedModel
from lrreport.engine.model import Model
from lrreport.models.assembled import Assembled
from lrreport.models.coefficients import Length
from lrreport.results.base import Curve, Estimate
from lrreport.results.fit import RandomEffects

_MOST_DRAWN = 200
_LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}


def deviation(model: Model, factor: Factor, weights: Array) -> Length:
    """The standard deviation of the effect `weights` · Λu."""
    matrix = np.zeros((factor.width, model.size))
    matrix[:, model.blocks[factor.name]] = (weights @ factor.root(np.eye(factor.size))).T
    return Length(matrix)


def by_level(whole: Assembled, theta: Array) -> Iterator[tuple[Grouping, Array, Array, Array]]:
    """Each grouping, a root of its effects' covariance, and their conditional modes and SDs, (effects, levels)."""
    if not whole.effects or not isinstance(model := whole.model, MixedModel):
        return
    parts = whole.effects.spread_over(whole), model.factors, *model.predicted_effects(theta, whole.sample)
    for grouping, factor, mode, uncertainty in zip(*parts, strict=True):
        root = grouping.transform @ factor.root(theta[None, model.blocks[factor.name]])[0]
        errors = np.einsum("ij,gjk,ik->ig", root, uncertainty, root)
        yield grouping, root, root @ mode[:, 0, 0], np.sqrt(np.maximum(errors, 0))


def describe_effects(whole: Assembled, theta: Array, alpha: float) -> dict[str, RandomEffects]:
    model, records = whole.model, {}
    assert isinstance(model, MixedModel)
    variances = [_row_mean(whole, (part**2).sum(axis=0)) for part in model.loadings(theta[None])]
    total = sum(variances) + _residual_variance(whole, theta, sum(variances)) if _has_intraclass(whole) else None
    predicted = by_level(whole, theta)
    for factor, variance, (grouping, root, modes, errors) in zip(model.factors, variances, predicted, strict=True):
        deviations, curves = np.linalg.norm(root, axis=1), map(partial(_caterpillar, alpha), modes, errors)
        records[grouping.name] = RandomEffects(
            levels=factor.levels,
            predictor=grouping.predictor,
            sd={name: Estimate(estimate=value) for name, value in zip(grouping.effects, deviations, strict=True)},
            correlations=_correlations(grouping, factor, root),
            intraclass_correlation=total and variance / total,
            predicted=dict(zip(grouping.effects, curves, strict=True)) if root.any() else {},
        )
    return records


def _has_intraclass(whole: Assembled) -> bool:
    """Whether one residual variance on the link's scale is defined."""
    usual = whole.distribution.is_generalised_linear or whole.spec.family == "ordinal"
    return usual and not whole.zeros and whole.effects_in_mean_only


def _residual_variance(mixed: Assembled, theta: Array, of_effects: float) -> float:
    """On the link's scale: the latent variable's, or for the log link log(1 + CV²) (Nakagawa and others, 2017)."""
    if (link := mixed.spec.link_name) in _LATENT_VARIANCES:
        return _LATENT_VARIANCES[link]
    linear, *others = mixed.model.eta(theta[None])
    typical = np.full((1, 1), np.log(_row_mean(mixed, np.exp(linear))) + of_effects / 2) if link == "log" else linear
    moments = mixed.family.moments([typical, *others])
    assert moments is not None
    return _row_mean(mixed, np.log1p(moments[1] / moments[0] ** 2) if link == "log" else moments[1])


def _row_mean(whole: Assembled, values: Array) -> float:
    """Of one fit's values: one for all rows, one for each, or one for each stacked row."""
    return (
        mean_of(values.ravel(), np.resize(whole.rows.copies, values.size)) if whole.rows.is_counted else values.mean()
    )


def _correlations(grouping: Grouping, factor: Factor, root: Array) -> dict[str, float | None]:
    with np.errstate(all="ignore"):
        root = root / np.linalg.norm(root, axis=1, keepdims=True)
    return {
        f"{grouping.effects[column]}, {grouping.effects[line]}": np.clip(root[line] @ root[column], -1, 1)
        for line, column in zip(*factor.entries, strict=True)
        if line != column
    }


def _caterpillar(alpha: float, effects: Array, errors: Array) -> Curve:
    ranks = evenly_spaced(len(effects), _MOST_DRAWN)
    chosen = np.argsort(effects, kind="stable")[ranks]
    effects, half = effects[chosen], -special.ndtri(alpha / 2) * errors[chosen]
    return Curve(
        x=(ranks + 1).tolist(), y=effects.tolist(), lower=(effects - half).tolist(), upper=(effects + half).tolist()
    )
