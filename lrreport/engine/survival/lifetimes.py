"""What an accelerated failure time model predicts. Given its leading arguments, each function is a `Quantity`."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from lrreport.arrays import Array, pieces
from lrreport.engine.families.survival import Censored
from lrreport.engine.family import Eta

Prediction = tuple[Array, Sequence[Array]]

# The tanh-sinh rule on (0, 1), which is untroubled by a quantile function's steep ends.
_STEPS = np.linspace(-3, 3, 49)
_NODES = special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = np.pi * np.cosh(_STEPS) * _NODES * _NODES[::-1] * (_STEPS[1] - _STEPS[0])


def median_time(family: Censored, eta: Eta) -> Prediction:
    stretch = family.sigma(eta) * family.inverse_hazard(np.log(2))
    median = np.exp(eta[0] + stretch)
    return median, [median, median * stretch]


def mean_time(family: Censored, eta: Eta) -> Prediction:
    sigma = family.sigma(eta)
    log_moment, slope = family.log_moment(sigma)
    mean = np.exp(eta[0] + log_moment)
    return mean, [mean, mean * sigma * slope]


def survival_at(family: Censored, time: float, eta: Eta) -> Prediction:
    z, sigma = _standardised(family, time, eta)
    log_survival, slope, _ = family.standard_terms(z, 0.0)
    survival = np.exp(log_survival)
    return survival, [-survival * slope / sigma, -survival * slope * z]


def hazard_at(family: Censored, time: float, eta: Eta) -> Prediction:
    z, sigma = _standardised(family, time, eta)
    _, slope, bend = family.standard_terms(z, 0.0)
    hazard, rise = -slope / (sigma * time), bend / (sigma * time)
    return hazard, [-rise / sigma, -rise * z - hazard]


def weibull_log_hazard(eta: Eta) -> Prediction:
    """−η/σ: the log hazard, but for a function of time that is the same for all rows of one σ."""
    rate = np.exp(-eta[1])
    return -eta[0] * rate, [-rate, eta[0] * rate]


def restricted_mean(family: Censored, time: float, eta: Eta) -> Prediction:
    """E min(T, time) = time · S(time) + ∫ Q(p) dp over p from 0 to F(time), where Q is the quantile function."""
    limit, sigma = _standardised(family, time, eta)
    log_survival = family.standard_terms(limit, 0.0)[0]
    failed = np.maximum(family.distribution.inverse(limit), 1e-200)
    total, stretched = np.zeros(limit.shape), np.zeros(limit.shape)
    for piece in pieces(len(_NODES), limit.size):
        z = np.minimum(family.inverse_hazard(-np.log1p(-np.multiply.outer(_NODES[piece], failed))), limit)
        parts = np.multiply.outer(_WEIGHTS[piece], failed) * np.exp(eta[0] + sigma * z)
        total += parts.sum(axis=0)
        stretched += (parts * z).sum(axis=0)
    return time * np.exp(log_survival) + total, [total, sigma * stretched]


def _standardised(family: Censored, time: float, eta: Eta) -> tuple[Array, Array]:
    sigma = family.sigma(eta)
    return np.minimum((np.log(time) - eta[0]) / sigma, 300), sigma
