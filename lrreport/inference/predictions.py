"""A fit's prediction for each of some rows, with limits by the delta method that follow the comparison's variance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from lrreport.arrays import Array, first_rows, pieces
from lrreport.data.analysis_set import AnalysisSet
from lrreport.engine.model import Sample
from lrreport.errors import wrong
from lrreport.inference.fitted import Fitted
from lrreport.inference.intervals.estimates import Estimator, Wanted
from lrreport.inference.intervals.reference import Hypothesis, Variance
from lrreport.models.assembled import Assembled
from lrreport.models.dependence.variances import by_level
from lrreport.models.families.categories import Categories
from lrreport.models.families.cox import Cox
from lrreport.models.part import Predicted
from lrreport.plan import schema
from lrreport.plan.syntax import Binary, Call, Name, columns_in

COLUMNS = ["estimate", "se", "lower", "upper"]
_ROWS_AT_ONCE = 200  # each row is a member of a batch, so the work of a piece is its square
_OWN_DF = 500  # distinct rows; more share the fewest degrees of freedom of an even selection

Map = Callable[[Array], Array]
# The scales on which limits are found, so that they stay in range: there, its slope, and back.
_SCALES: dict[str, tuple[Map, Map, Map]] = {
    "identity": (np.positive, np.ones_like, np.positive),
    "log": (np.log, np.reciprocal, np.exp),
    "logit": (special.logit, lambda p: 1 / (p * (1 - p)), special.expit),
    "probit": (special.ndtri, lambda p: np.sqrt(2 * np.pi) * np.exp(special.ndtri(p) ** 2 / 2), special.ndtr),
    "cloglog": (lambda p: np.log(-np.log1p(-p)), lambda p: 1 / (p - 1) / np.log1p(-p), lambda x: -np.expm1(-np.exp(x))),
    "survival": (lambda s: -np.log(-np.log(s)), lambda s: -1 / (s * np.log(s)), lambda x: np.exp(-np.exp(-x))),
}  # fmt: skip


@dataclass(frozen=True)
class Prediction:
    """What to predict."""

    alpha: float
    scale: Literal["response", "link"] = "response"
    quantity: str | None = None
    time: float | None = None
    averaged: bool = False  # over the random effects, which are otherwise at zero
    of_new_response: bool = False  # the limits are for one new observation, not for its mean

    def quantities(self, model: Assembled) -> list[Predicted]:
        at_a_time = "incidence" if model.spec.competing else "survival"
        quantity, on_link = self.quantity or (at_a_time if self.time else None), self.scale == "link"
        if on_link and "elapsed()" in str(model.spec.formula):
            raise wrong("This linear predictor changes with time.", "Ask for hazard ratios at stated times.", "scale")
        if on_link and (quantity or self.averaged):
            raise wrong("The link scale is the linear predictor alone.", "Leave out the other options.", "scale")
        if model.spec.traits.is_timed and not quantity and not on_link:
            if model.spec.traits.objective != "likelihood":
                raise wrong(f"This model predicts {at_a_time} at a time.", 'Give `time=`, or `scale="link"`.', "time")
            quantity = "median"
        if quantity == "hazard" and (model.spec.family == "cox" or self.time is None):
            raise wrong("A hazard needs a parametric family and a `time`.", 'Or use `scale="link"`.', "quantity")
        keys: dict[str, Any] = {"quantity": quantity, "time": self.time, "scale": "link" if on_link else "difference"}
        # As a contrast of some variable, the request meets all that the family asks of a quantity.
        found = model.predicted(schema.Contrast.model_construct(None, slope="(any variable)", **keys))
        return [replace(each, quantity=each.linear) for each in found] if on_link else found


def predict(estimator: Estimator, variance: Variance, rows: AnalysisSet, asked: Prediction) -> dict[str, Array]:
    """For each category, or else under "", a line of `COLUMNS` for each row. What cannot be estimated is NaN."""
    model, found = estimator.fit.assembled, {}
    if asked.of_new_response and not (model.is_plain and model.is_linear and not model.spec.weights):
        remedy = "Take quantiles of `simulate(n, new_data)`."
        raise wrong("Limits for a new observation are exact only in an unweighted linear model.", remedy, "interval")
    _check_follow_up(model, rows, asked.time)
    for predicted in asked.quantities(model):
        there, slope, back = _SCALES[_working_scale(model, predicted, asked)]
        with np.errstate(all="ignore"):
            values, gradients = map(np.concatenate, zip(*_by_row(estimator, rows, predicted, asked), strict=True))
            slopes = slope(values)
            wanted = partial(_wanted, estimator, rows, predicted, there(values), slopes, gradients)
            se, half = _spreads(estimator, variance, wanted, slopes[:, None] * gradients, asked.alpha, predicted)
            if asked.of_new_response:
                fit = estimator.fit
                se = np.sqrt(se**2 + fit.dispersion)
                half = se * special.stdtrit(fit.residual_df, 1 - asked.alpha / 2)
            table = np.c_[values, se / np.abs(slopes), back(there(values) - half), back(there(values) + half)]
        found[predicted.label] = np.where(_estimable(model, rows)[:, None], table, np.nan)
    return found


def given_effects(estimator: Estimator, rows: AnalysisSet, asked: Prediction) -> dict[str, Array]:
    """With each level's predicted effect, or zero for a new one. The rows join the fitted ones with no weight."""
    fit = estimator.fit
    model, count = fit.assembled, len(fit.assembled.rows)
    if model.spec.family == "cox" or model.correlation:
        raise wrong("This model has no predictions for each level.", "Read `ranef()`.", "random_effects")
    both = model.on(replace(rows, frame=pd.concat([model.rows.frame, rows.frame], ignore_index=True)))
    weights = np.r_[np.broadcast_to(fit.sample.weigh(np.ones((1, 1)))[0], count), np.zeros(len(rows))]
    eta, found = both.model.row_eta(fit.theta, Sample(both.sample.y, weights[None])), {}
    eta = both.model.family.own_eta(eta)
    for predicted in asked.quantities(model):
        values = np.broadcast_to(predicted.quantity(eta)[0][0], len(weights))[count:]
        found[predicted.label] = np.where(_estimable(model, rows), values, np.nan)[:, None]
    return found


def columns_to_predict(model: Assembled, *, simulating: bool) -> tuple[list[str], list[str]]:
    """Those that a new row needs, and those that only say which group it is in."""
    spec, names = model.spec, []
    for formula in spec.formulas.values():
        slopes = (node for term in formula.random for each in term.effects.terms for node in each)
        names += [*replace(formula, random=()).covariates, *columns_in(*slopes)]
    groups = list(spec.group_columns)
    if simulating:
        names += [name for name in spec.columns if name not in (*spec.formula.columns, *groups)]
        names = [name for name in names if name not in (spec.frequency, spec.sampling_weights)]
        match spec.formula.response:
            case Call("cbind", (_, Binary("-", trials, _))):
                names += columns_in(trials)
            case Call("cbind") as response:
                names += columns_in(response)
        groups += filter(None, [model.rows.unit]) if spec.correlation else ()
    return [name for name in names if name in model.rows.frame], [name for name in groups if name not in names]


def simulated(fit: Fitted, rows: AnalysisSet | None, rng: np.random.Generator, count: int) -> pd.DataFrame:
    """Responses as they are observed, for the fitted rows or for others."""
    model, names = fit.assembled, [f"sim_{number}" for number in range(1, count + 1)]
    if model.is_quasi or "simulation" in fit.model.lacks:
        raise wrong("This model states no whole distribution to draw from.", "Use a family with a likelihood.")
    if model.spec.traits.objective == "partial likelihood":
        raise wrong("This model leaves the baseline hazard open.", "Simulate from the weibull family.")
    if rows is not None and (model.spec.is_censored or model.spec.formula.strata):
        raise wrong("New rows have no follow-up, or no matched sets.", "Leave out `new_data`, or use `predict`.")
    match model.spec.formula.response:
        case Call("cbind", (Name(successes), Binary("-"))) if rows is not None:  # only their trials were given
            rows = replace(rows, frame=rows.frame.assign(**{successes: 0.0}))
    y = (model if rows is None else model.on(rows)).model.simulate(fit.theta, rng, count)
    if isinstance(model.distribution, Categories):
        labels = (model.distribution.origin or model.distribution).labels
        return pd.DataFrame(np.array(labels)[y.T.astype(int)], columns=names).astype(pd.CategoricalDtype(labels))
    if y.ndim == 2:
        return pd.DataFrame(y.T, columns=names)
    return pd.concat({name: _censored(model, each) for name, each in zip(names, y, strict=True)}, axis=1)


def _censored(model: Assembled, y: Array) -> pd.DataFrame:
    """From the two ends of what is known of each value, which for times are logs."""
    lower, upper = (np.exp(y) if model.spec.traits.is_timed else y).T
    if isinstance(response := model.response.node, Call) and response.function == "Interval":
        return pd.DataFrame({"lower": lower, "upper": upper})
    return pd.DataFrame({"time": lower, "event": np.isfinite(upper)})


def predicted_effects(fit: Fitted) -> dict[str, pd.DataFrame]:
    whole, found = fit.assembled, {}
    for grouping, _, modes, errors in by_level(whole, fit.theta):
        first = first_rows(grouping.groups)
        labels = whole.rows.frame[list(columns_in(*grouping.terms[0].group))].iloc[first].astype(str)
        index = pd.MultiIndex.from_frame(labels) if labels.shape[1] > 1 else pd.Index(labels.iloc[:, 0])
        names = [*grouping.effects, *(f"{name} (SD)" for name in grouping.effects)]
        found[grouping.name] = pd.DataFrame(np.vstack([modes, errors]).T, index, names)
    return found


def _check_follow_up(model: Assembled, rows: AnalysisSet, time: float | None) -> None:
    """A baseline hazard is unknown after its stratum's last time."""
    if time is None or not isinstance(cox := model.distribution, Cox):
        return
    ends = pd.Series(cox.times.lower).groupby(cox.strata).max().reindex(np.unique(cox.on(rows).strata))
    if ends.hasnans:
        raise wrong("A row is in a stratum that no fitted row is in.", "Use the fitted strata.", "new_data")
    if time > ends.min():
        cause = f"`time` is {time:g}, but a Cox model stops at the end of follow-up: {ends.min():g}."
        raise wrong(cause, "Choose an earlier time, or a parametric family, which extrapolates.", "time")


def _working_scale(model: Assembled, predicted: Predicted, asked: Prediction) -> str:
    link = model.spec.link_name
    if asked.scale == "link":
        return "identity"
    if model.spec.traits.is_timed:
        return "log" if not predicted.is_probability else "cloglog" if model.spec.competing else "survival"
    if predicted.label or link not in _SCALES:
        return "logit" if predicted.is_probability else "identity"
    return link


def _by_row(
    estimator: Estimator, rows: AnalysisSet, predicted: Predicted, asked: Prediction
) -> Iterator[tuple[Array, Array]]:
    """A row's prediction is the average that gives it the whole share."""
    fit = estimator.fit
    for piece in pieces(len(rows), cells=_ROWS_AT_ONCE):
        there = fit.assembled.on(rows.take(np.arange(len(rows))[piece]))
        count = len(there.rows)
        yield predicted.average(there, np.tile(fit.theta, (count, 1)), np.eye(count), asked.averaged)


def _wanted(
    estimator: Estimator,
    rows: AnalysisSet,
    predicted: Predicted,
    values: Array,
    slopes: Array,
    gradients: Array,
    row: int,
) -> Wanted:
    further, fit = None, estimator.fit
    if predicted.further:
        errors, influence = predicted.further(fit.assembled.on(rows.take(np.array([row]))), fit.theta, np.ones(1))
        further = slopes[row] * errors, slopes[row] * influence
    return Wanted(lambda _: (values[[row]], slopes[row] * gradients[[row]]), further=further)


def _spreads(
    estimator: Estimator,
    variance: Variance,
    wanted: Callable[[int], Wanted],
    gradients: Array,
    alpha: float,
    predicted: Predicted,
) -> tuple[Array, Array]:
    """Standard errors, and half the widths of the intervals."""
    fit, count = estimator.fit, len(gradients)
    is_regular = not (predicted.further or fit.separation or fit.assembled.withheld(fit.theta))
    chosen = np.linspace(0, count - 1, _OWN_DF // 5).astype(int) if is_regular and count > _OWN_DF else range(count)
    each = (estimator.wald(wanted(row), Hypothesis(alpha), variance) for row in chosen)
    se, lower, upper = np.array([(one.se, one.lower, one.upper) for one in each], dtype=float).T
    if len(se) == count:
        return se, (upper - lower) / 2
    covariance = fit.covariance if variance == "model" else estimator.sandwich.covariance(np.eye(len(fit.theta)))
    plain = np.sqrt(((gradients @ covariance) * gradients).sum(axis=1))
    return plain * np.nanmax(se / plain[chosen]), plain * np.nanmax((upper - lower) / 2 / plain[chosen])


def _estimable(model: Assembled, rows: AnalysisSet) -> Array:
    known = np.ones(len(rows), dtype=bool)
    for design in model.designs.values():
        if design.coding.unseen(rows.frame):
            raise wrong("A factor has a level that no fitted row has.", "Use the fitted levels.", "new_data")
        if design.aliased.any():
            known &= design.estimable(design.coding.matrix(rows.frame))
    return known
