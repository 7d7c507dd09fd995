"""Nesting between a curve and a mean of another form, judged by whether the one can reproduce the other exactly."""

from dataclasses import replace
from functools import partial

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.model import Model
from lrreport.engine.nonlinear.regression import NonlinearRegression
from lrreport.engine.nonlinear.search import THOROUGH
from lrreport.models.assembled import Assembled
from lrreport.models.dependence import random_structure
from lrreport.models.extension import NO, SAME, Extension, translated, unknown
from lrreport.models.predictors.curve import engine_of
from lrreport.results.comparison import Restriction

_MEANS = 5  # of the smaller model that are tried. One may be missed, or met by chance, without changing the answer
_EXACT, _IN_THE_LIMIT = 1e-8, 1e-4  # the misfit of a mean that is reproduced; and of one that is only approached
_REGULAR = 1e-5  # the least singular value of the scaled Jacobian where every parameter keeps its meaning


def across_forms(smaller: Assembled, larger: Assembled) -> dict[str, Extension]:
    """The answers for the mean and the link, where one model has a curve that the other lacks."""
    own = {"mean", *smaller.spec.parameters, *larger.spec.parameters}
    if smaller.changepoint or larger.changepoint or smaller.mixture or larger.mixture:
        return {"curve": unknown("a curve is not compared with a change point or a mixture", own)}
    words = f"The mean has the form that {smaller.name!r} gives it."
    restriction = Restriction(words=words, symbols=str(smaller.spec.formula))
    with np.errstate(all="ignore"):
        means = _on_link_of(larger.model, smaller.model.given_effects, _typical(smaller))
    means = means[np.isfinite(means).all(axis=1)][:_MEANS]
    if len(means) < _MEANS:
        answer = unknown("the means of the one are out of the range of the other's link", own)
    elif larger.curve:
        answer = _within_curve(smaller, engine_of(larger), means, restriction)
    else:
        design = larger.designs["mean"]
        spans = design.express(means - design.offset, np.sqrt((means**2).mean(axis=1))) is not None
        answer = translated(smaller, larger, ["mean"], partial(_as_mean, larger.model), restriction) if spans else NO
    answers = {"link": SAME, "curve": replace(answer, settled=frozenset(own))}
    return answers | ({"effects": _effects(smaller, larger)} if smaller.effects and larger.effects else {})


def _typical(model: Assembled) -> Array:
    """Values of θ, given any random effects, that are in no way special and give means like those of the data."""
    fixed = model.model.given_effects
    if isinstance(fixed, NonlinearRegression):
        return np.pad(fixed.search.typical, ((0, 0), (fixed.places.start, 0)))
    theta, block = np.tile(next(fixed.starts(model.sample)), (4 * _MEANS, 1)), fixed.blocks["mean"]
    spread = np.std(fixed.family.guess(model.sample.y, fixed.eta(theta[:1]), 0)) or 1
    theta[:, block] += 0.05 * spread * np.random.default_rng(0).uniform(-1, 1, theta[:, block].shape)
    return theta


def _on_link_of(larger: Model, smaller: Model, theta: Array) -> Array:
    eta = smaller.family.own_eta(smaller.eta(theta))[0]
    if smaller.family.link is not larger.family.link:
        eta = larger.family.link.apply(smaller.family.link.inverse(eta))
    return np.broadcast_to(eta, (len(theta), smaller.rows))


def _as_mean(larger: Model, smaller: Model, theta: Array) -> dict[str, Array]:
    return {"mean": _on_link_of(larger, smaller, theta)}


def _within_curve(smaller: Assembled, model: NonlinearRegression, means: Array, restriction: Restriction) -> Extension:
    """A mean that the curve reaches only as a parameter vanishes or runs to infinity leaves it `unidentified`."""
    search = model.search
    target = search.pooled(means)
    theta, squares = (part[:, 0] for part in search.fit(target, THOROUGH))
    everywhere = model.curve(np.pad(theta, ((0, 0), (model.places.start, 0))))
    misfit = np.sqrt(((everywhere - means) ** 2).mean(axis=1) / (means.var(axis=1) + 1e-6 * (means**2).mean(axis=1)))
    if (reached := (misfit < _IN_THE_LIMIT) | (squares + means.any(axis=1) == 0)).sum() <= 1:
        return NO
    if reached.sum() < len(means) - 1:
        return unknown("the curve can follow some of the other model's means, and was not found to follow the rest")
    regular = ((misfit < _EXACT) & (search.rank(theta, _REGULAR) == search.size)).sum() >= len(means) - 1
    if not regular and smaller.parameters < model.size:
        return Extension((restriction,), unidentified=True)
    return Extension((restriction,), completions=(partial(_fitted_to, smaller.model, model),))


def _fitted_to(smaller: Model, larger: NonlinearRegression, theta: Array, start: Array) -> Array:
    start = start.copy()
    with np.errstate(all="ignore"):
        target = np.nan_to_num(larger.search.pooled(_on_link_of(larger, smaller, theta)))
    start[:, larger.places] = larger.search.fit(target, THOROUGH).theta[:, 0]
    return start


def _effects(smaller: Assembled, larger: Assembled) -> Extension:
    """A random effect of a parameter that is simply added is one of the mean."""
    inner, outer = _in_the_mean(smaller), _in_the_mean(larger)
    of_curve = any(set(factor.predictors) & set(smaller.spec.parameters) for factor in inner)
    if of_curve or smaller.spec.link_name != larger.spec.link_name:
        return unknown("their random effects enter means of different forms")
    if (inclusion := random_structure.find_inclusion(inner, outer)) is None:
        return unknown("their random effects enter means of different forms") if larger.curve else NO
    assert larger.effects is not None
    return larger.effects.extension(inclusion, smaller, larger)


def _in_the_mean(model: Assembled) -> list[Factor]:
    assert model.effects is not None
    added = [model.curve.names[j] for j in model.curve.expression.additive] if model.curve else []
    return [
        replace(factor, predictors=tuple("mean" if name in added else name for name in factor.predictors))
        for factor in model.effects.factors(model)
    ]
