"""Models and data for the tests of dependent rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import lrreport
from lrreport.assembly.kinds import assemble
from lrreport.data.analysis_set import analysis_set
from lrreport.data.load import load_dataset
from lrreport.inference.fitted import fit_model
from lrreport.inference.pair import prepare_pair
from lrreport.plan.load import load_plan

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "mixed.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])

UNSTRUCTURED = {"type": "unstructured", "time": "stage"}
AR1 = {"type": "ar1", "time": "visit"}
EXCHANGEABLE = {"type": "exchangeable"}


def model(formula, family="gaussian", **keys):
    return {"family": family, "formula": formula, **keys}


def _loaded(first, second, data, unit):
    models, comparisons = {"first": first, "second": second}, {"main": {"models": ["first", "second"]}}
    loaded = load_plan({"lrreport": 1, "data": {"unit": unit}, "models": models, "comparisons": comparisons})
    return load_dataset(loaded, "data", data), loaded.plan.models


def assembled(spec, data=DATA, unit="patient"):
    dataset, specs = _loaded(spec, spec, data, unit)
    return assemble("first", specs["first"], analysis_set(dataset, [specs["first"]]))


def fitted(spec, data=DATA):
    fit = fit_model(assembled(spec, data))
    assert fit.converged
    return fit


def paired(first, second):
    return prepare_pair(*_loaded(first, second, DATA, "patient"))


def compared(first, second, data=DATA, **keys):
    return lrreport.compare(first, second, data, **{"unit": "patient", "replicates": 0, "jobs": 1} | keys)


def slopes(function, theta):
    moves = 1e-5 * np.eye(len(theta))
    return (function(theta + moves) - function(theta - moves)) / 2e-5
