"""Link functions, and the distribution functions that link a probability to a line."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from lrreport.arrays import Array
from lrreport.engine.special import log1p

EXP_RANGE = 300.0  # within which the square of an exponential neither overflows nor underflows


@dataclass(frozen=True)
class Link:
    """`inverse` takes η to the mean μ, `slope` is μ′ and `bend` is μ″/μ′. Outside its domain a link gives NaN.

    A link that can give a probability has `logs`: log μ, log(1 − μ) and log μ′, each accurate far into the tails.
    """

    name: str
    apply: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    bend: Callable[[Array], Array]
    logs: Callable[[Array], tuple[Array, Array, Array]] | None = None

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return link_named, (self.name,)

    @property
    def unit_free(self) -> bool:
        """Whether η is a pure number, whatever the units of the response."""
        return self.name in ("log", "logit", "probit", "cloglog")


def logit_logs(eta: Array) -> tuple[Array, Array, Array]:
    """log μ, log(1 − μ) and log μ(1 − μ) at log odds η."""
    shared = log1p(np.exp(-np.abs(eta)))
    log_p, log_q = np.minimum(eta, 0) - shared, -np.maximum(eta, 0) - shared
    return log_p, log_q, log_p + log_q


def off_the_ends(chance: Array) -> Array:
    """The nearest numbers strictly between zero and one."""
    return np.clip(chance, 1e-300, 1 - 2.0**-53)


def _probit_logs(eta: Array) -> tuple[Array, Array, Array]:
    tail = special.log_ndtr(-np.abs(eta))
    body, low = np.log1p(-np.exp(tail)), eta < 0
    return np.where(low, tail, body), np.where(low, body, tail), -0.5 * (eta**2 + np.log(2 * np.pi))


def _cloglog_logs(eta: Array) -> tuple[Array, Array, Array]:
    """Below −EXP_RANGE, log μ is η. Above +EXP_RANGE, log(1 − μ) stays at −2e130, which stands for −∞."""
    capped = np.minimum(eta, EXP_RANGE)
    hazard = np.exp(np.maximum(capped, -EXP_RANGE))
    return np.log(-np.expm1(-hazard)) + np.minimum(eta + EXP_RANGE, 0), -hazard, capped - hazard


def _above_zero(eta: Array) -> Array:
    return np.where(eta > 0, eta, np.nan)


_LINKS = [
    Link("identity", np.positive, np.positive, np.ones_like, np.zeros_like,
         lambda eta: (np.log(eta), np.log1p(-eta), np.zeros_like(eta))),
    Link("log", np.log, np.exp, np.exp, np.ones_like,
         lambda eta: (eta, np.log(-np.expm1(eta)), eta)),
    Link("inverse", np.reciprocal, np.reciprocal, lambda eta: -(eta**-2), lambda eta: -2 / eta),
    Link("sqrt", np.sqrt, lambda eta: _above_zero(eta) ** 2, lambda eta: 2 * eta, np.reciprocal),
    Link("logit", special.logit, special.expit, lambda eta: np.exp(logit_logs(eta)[2]),
         lambda eta: -np.tanh(eta / 2), logit_logs),
    Link("probit", special.ndtri, special.ndtr, lambda eta: np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi),
         np.negative, _probit_logs),
    Link("cloglog", lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(_cloglog_logs(eta)[1]),
         lambda eta: np.exp(_cloglog_logs(eta)[2]), lambda eta: -np.expm1(np.minimum(eta, EXP_RANGE)),
         _cloglog_logs),
]  # fmt: skip


def link_named(name: str) -> Link:
    return next(link for link in _LINKS if link.name == name)


def rescale(link: Link, eta: Array, scale: str) -> tuple[Array, Array, Array]:
    """The mean on another `scale` (identity, log or logit), with its first two derivatives in η."""
    bend = link.bend(eta)
    if scale == "logit":
        assert link.logs is not None
        log_p, log_q, log_slope = link.logs(eta)
        over_p, over_q = np.exp(log_slope - log_p), np.exp(log_slope - log_q)
        return log_p - log_q, over_p + over_q, (over_p + over_q) * (bend - over_p + over_q)
    mean, slope = link.inverse(eta), link.slope(eta)
    if scale == "identity":
        return mean, slope, slope * bend
    return np.log(mean), slope / mean, slope / mean * (bend - slope / mean)
