"""The variance of a marginal effect over the population that a trial was drawn from."""

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.design.matrix import SAME_SPACE
from lrreport.errors import wrong
from lrreport.inference.contrasts.groups import interacts, is_binomial, is_grouping, trials_of
from lrreport.inference.contrasts.summary import conditional_on
from lrreport.inference.contrasts.targets import Standardised, settings_of
from lrreport.inference.intervals.reference import Variance
from lrreport.models.assembled import Assembled
from lrreport.plan import schema

_BEYOND_CHANCE = 0.001  # the p-value of imbalance below which groups are not taken as randomised


def _unmet_needs(model: Assembled, contrast: schema.Contrast) -> list[str]:
    variable = next(iter(contrast.compare or [None]))
    objections = {
        "a contrast of two allocated groups": not (variable and is_grouping(model.rows.frame[variable])),
        "the scale difference, ratio or odds_ratio": contrast.scale == "link",
        "a marginal effect": conditional_on(model, contrast),
        "the covariates as they were observed, with no `at`": contrast.at,
        "`over: rows`, and no `per`": contrast.over == "grid" or contrast.per,
        "one row a unit": model.rows.units_repeat,
        "a generalised linear model with no sampling weights": not model.is_plain or model.spec.sampling_weights,
    }
    return [need for need, missing in objections.items() if missing]


def check_population_variance(model: Assembled, contrast: schema.Contrast) -> None:
    if unmet := _unmet_needs(model, contrast):
        raise wrong(f"`variance: population` needs {unmet[0]}.", "Set `variance: robust` or `variance: model`.")


def marginal_variance(model: Assembled, contrast: schema.Contrast) -> Variance | None:
    """The variance for a marginal estimand: the population's where it holds, or None for the comparison's own.

    It takes the groups as randomised, and each level of `by` as fitted with an effect of its own. Otherwise it can be
    far too small, and the sandwich serves, unless the trials are binary and so cannot have a wrong variance.
    """
    if _unmet_needs(model, contrast):
        return None
    variable, values, _ = settings_of(contrast, model.rows.frame)
    if (contrast.by and not interacts(model, variable, contrast.by)) or _imbalance(
        model, variable, values
    ) < _BEYOND_CHANCE:
        return None if is_binomial(model) else "robust"
    return "population"


def _imbalance(model: Assembled, variable: str, values: list[float | str]) -> float:
    """The p-value of n R², from the regression of group membership on the model's other columns."""
    column = model.rows.frame[variable]
    rows = np.flatnonzero(column.isin(values))
    member, trials = (column == values[0]).to_numpy()[rows], (model.rows.copies * trials_of(model))[rows]
    if member.all() or not member.any():
        return 1.0
    alike = model.on(model.rows.take(rows).with_values({variable: values[0]}, model.spec.covariates))
    columns, root = np.c_[np.ones(len(rows)), alike.designs["mean"].basis.T], np.sqrt(trials)
    centred = root * (member - np.average(member, weights=trials))
    slopes, _, rank, _ = np.linalg.lstsq(columns * root[:, None], centred, rcond=SAME_SPACE)
    explained = (root * (columns @ slopes)) @ centred / (centred @ centred)
    return float(special.chdtrc(rank - 1, trials.sum() * explained)) if rank > 1 else 1.0


def population_variance(target: Standardised, model: Assembled, theta: Array, contrast: schema.Contrast) -> float:
    """The estimator of Ye, Bannick, Yi and Shao (2023), which holds under randomisation even if the model is wrong.

    The covariance of the arms' standardised means is (diag(v/π) + C + Cᵀ − S)/n. π holds the arms' shares, S is the
    covariance of everyone's predictions under each arm, C[a, b] that within arm a of the outcome and the prediction
    under b, and v[a] = var_a(y) + S[a, a] − 2 C[a, a]. A row of binomial trials counts as its successes and failures.
    """
    variable, values = contrast.variable, target.values
    if any(len(arm.rows) != len(target.rows) for arm in target.arms):  # a factor is nested in the groups
        return np.nan
    outcome, trials = model.response.y[target.rows], trials_of(model)[target.rows]
    each = (target.predicted.quantity(arm.model.eta(theta[None]))[0][0] for arm in target.arms)
    predictions = np.array([np.broadcast_to(prediction, len(trials)) for prediction in each])
    members = np.array([model.rows.frame[variable].to_numpy()[target.rows] == value for value in values])
    copies = model.rows.copies[target.rows]
    if (trials != 1).any():
        outcome, trials = np.repeat([1.0, 0.0], len(trials)), np.r_[outcome, trials - outcome]
        predictions, members = np.tile(predictions, 2), np.tile(members, 2)
        copies = np.tile(copies, 2)
    trials = copies * trials
    if (sizes := members @ trials).min() < 2:
        return np.nan
    within = np.array([_covariance(np.vstack([outcome, predictions]), trials * member)[0] for member in members])
    between, mixed = np.atleast_2d(_covariance(predictions, trials)), within[:, 1:]
    residual = within[:, 0] + np.diag(between) - 2 * np.diag(mixed)
    covariance = np.diag(residual / sizes) + (mixed + mixed.T - between) / trials.sum()
    slopes = target.slopes(theta)
    return float(slopes @ covariance @ slopes)


def _covariance(variables: Array, counts: Array) -> Array:
    return np.cov(variables, aweights=counts, ddof=0) * counts.sum() / (counts.sum() - 1)
