"""Models and data for the time-to-event tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from lrreport.assembly.kinds import assemble
from lrreport.data.analysis_set import analysis_set
from lrreport.data.load import load_dataset
from lrreport.inference.fitted import fit_model
from lrreport.inference.pair import prepare_pair
from lrreport.plan.load import load_plan

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "survival.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"]).astype({"lower": float, "upper": float})


def model(family, formula, **keys):
    return {"family": family, "formula": formula, **keys}


def plan_of(first, second, unit=None, settings=None, **comparison):
    return {
        "lrreport": 1,
        "data": {"unit": unit} if unit else {},
        "models": {"first": first, "second": second},
        "comparisons": {"main": {"models": ["first", "second"], **comparison}},
        "settings": {"replicates": 0, **(settings or {})},
    }


def _loaded(first, second, data, unit):
    loaded = load_plan(plan_of(first, second, unit))
    return load_dataset(loaded, "data", data), loaded.plan.models


def assembled(spec, data=DATA, unit=None):
    dataset, specs = _loaded(spec, spec, data, unit)
    return assemble("first", specs["first"], analysis_set(dataset, [specs["first"]]))


def fitted(spec, data=DATA):
    fit = fit_model(assembled(spec, data))
    assert fit.converged
    return fit


def paired(first, second, data=DATA, unit=None):
    return prepare_pair(*_loaded(first, second, data, unit))


def coefficients(fit, covariance=None):
    """The estimates and standard errors of the mean's coefficients."""
    named = fit.assembled.coefficients
    matrix = named.matrix[[predictor == "mean" for predictor in named.predictors]]
    covariance = fit.covariance if covariance is None else covariance
    return matrix @ fit.theta, np.sqrt(np.diag(matrix @ covariance @ matrix.T))


def slopes(function, theta, step=1e-5):
    """Central differences of a function that takes a batch of θ."""
    moves = step * np.eye(len(theta))
    return (function(theta + moves) - function(theta - moves)) / (2 * step)
