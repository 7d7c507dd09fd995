"""Models and data for the tests of dependent rows."""

import json
from pathlib import Path

import pandas as pd

import lrreport
from tests import assembling

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "mixed.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])

UNSTRUCTURED = {"type": "unstructured", "time": "stage"}
AR1 = {"type": "ar1", "time": "visit"}
EXCHANGEABLE = {"type": "exchangeable"}


def model(formula, family="gaussian", **keys):
    return {"family": family, "formula": formula, **keys}


def assembled(spec, data=DATA, unit="patient"):
    return assembling.assembled(spec, data, unit)


def fitted(spec, data=DATA):
    return assembling.fitted(spec, data, "patient")


def paired(first, second):
    return assembling.paired(first, second, DATA, "patient")


def compared(first, second, data=DATA, **keys):
    return lrreport.compare(first, second, data, **{"unit": "patient", "replicates": 0, "jobs": 1} | keys)
