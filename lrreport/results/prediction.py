"""Non-nested tests and held-out prediction."""

from lrreport.results.base import Number, Record


class Vuong(Record):
    z: Number
    z_aic: Number
    z_bic: Number
    p: Number
    variance: Number
    variance_p: Number


class Prediction(Record):
    log_score: dict[str, Number]
    difference: Number
    se: Number
