"""Time-to-event models in statsmodels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lrreport.engine.survival.risk_sets import time_keys
from lrreport.models.assembled import Assembled
from lrreport.models.families.cox import Cox
from lrreport.models.families.parametric import Survival
from lrreport.models.peers.glm import Refit, raw_columns

_MOST_COX_EVENTS = 1_000  # statsmodels loops over the events in Python
_MOST_WEIBULL_ROWS = 20_000


def _cox(model: Assembled) -> Refit | None:
    cox = model.distribution
    assert isinstance(cox, Cox)
    if not model.model.size or cox.spec.sampling_weights or cox.rows.is_counted or cox.events > _MOST_COX_EVENTS:
        return None
    from statsmodels.duration.hazard_regression import PHReg

    columns, to_theta = raw_columns(model)
    # PHReg counts a row as at risk at its entry time, so it is given ranks in which entry comes just after a tie.
    entry, exit = time_keys(np.zeros(len(columns), dtype=int), cox.times.entry, cox.times.lower)
    offset = np.zeros(len(columns)) + model.designs["mean"].offset
    keys = {"entry": entry + 0.5, "strata": cox.strata, "offset": offset, "ties": cox.spec.ties}
    fit = PHReg(exit * 1.0, columns - columns.mean(axis=0), cox.times.exact * 1.0, **keys).fit()
    return ("statsmodels PHReg", float(fit.llf), to_theta @ fit.params) if np.isfinite(fit.llf) else None


def _weibull(model: Assembled) -> Refit | None:
    """At a shape k, right-censored Weibull times have the likelihood of Poisson events in the time tᵏ − entryᵏ."""
    part = model.distribution
    assert isinstance(part, Survival)
    if not (part.proportional and part.times.only_right):
        return None
    if not model.designs["mean"].rank or model.spec.sampling_weights or len(model.rows) > _MOST_WEIBULL_ROWS:
        return None
    from scipy.optimize import minimize_scalar
    from statsmodels.genmod.families import Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    columns, to_theta = raw_columns(model)
    events, observed, offset = part.times.exact * 1.0, part.family.observed, model.designs["mean"].offset
    copies = model.rows.copies

    def fitted(log_shape: float) -> tuple[float, Any]:
        shape = np.exp(log_shape)
        log_watched = np.log(-np.expm1(shape * (observed.entry - observed.lower)))
        exposure = shape * (observed.lower - offset) + log_watched
        fit = GLM(events, columns, Poisson(), offset=exposure, freq_weights=copies).fit(tol=1e-10)
        return float(fit.llf + (copies * events) @ (log_shape - observed.lower - log_watched)), fit

    dispersion = model.predictors["dispersion"]
    log_shape = -dispersion.offset[0]
    if dispersion.size:
        log_shape = minimize_scalar(lambda value: -fitted(value)[0], (0, 0.3), options={"xtol": 1e-7}).x
    loglik, fit = fitted(log_shape)
    coefficients = to_theta @ fit.params * -np.exp(-log_shape)
    return ("statsmodels GLM, as a Poisson likelihood", loglik, coefficients) if fit.converged else None


PEERS: dict[str, Callable[..., Refit | None]] = {"cox": _cox, "exponential": _weibull, "weibull": _weibull}
