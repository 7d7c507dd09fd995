"""Models and data for the time-to-event tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from tests import assembling

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "survival.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"]).astype({"lower": float, "upper": float})


def model(family, formula, **keys):
    return {"family": family, "formula": formula, **keys}


def assembled(spec, data=DATA, unit=None):
    return assembling.assembled(spec, data, unit)


def fitted(spec, data=DATA):
    return assembling.fitted(spec, data)


def paired(first, second, data=DATA, unit=None):
    return assembling.paired(first, second, data, unit)


def coefficients(fit, covariance=None):
    """The estimates and standard errors of the mean's coefficients."""
    named = fit.assembled.coefficients
    matrix = named.matrix[[predictor == "mean" for predictor in named.predictors]]
    covariance = fit.covariance if covariance is None else covariance
    return matrix @ fit.theta, np.sqrt(np.diag(matrix @ covariance @ matrix.T))
