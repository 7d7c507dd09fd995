"""How closely each number can be recomputed on another machine. Every tolerance lies below the last printed digit."""

import math
from collections.abc import Mapping
from typing import Any

RELATIVE = 1e-6  # what Newton's stopping rule leaves of an estimate, with room to spare
IRREGULAR = 1e-4  # where the likelihood is all but flat, so that the solver's last step is a matter of rounding
DRAWN = 1e-4  # of a figure's range: coordinates are stored to six digits

_ABSOLUTE = 1e-8  # a number with no scale of its own may be rounding error alone
_LAST_DIGITS = 1e-12  # what a sum of many terms keeps of double precision
_SCORES = {"cross_validation", "validation"}  # differences of log-likelihoods, which may be rounding alone
_LOG_LIKELIHOODS = {"loglik", "loglik_difference", "g2", "aic", "aicc", "bic", "g2_without"}
_LOG_LIKELIHOOD_RANGE = (1e-6, 1e-3)  # they are printed to fixed decimals, whatever their size
_P_VALUES = {"p", "p_adjusted", "q"}
_FLAT_P, _FLAT_P_ERROR = 0.99, 5e-4  # near one, p moves with the square root of an error in G²
_ESTIMATES = {"estimate", "lower", "upper"}
_OF_SPREAD = 1e-3  # an estimate that is large beside its standard error is printed to the digits of that error
_PEER_ERROR = 1e-3  # the gap to another implementation is the noise of its optimiser; `agrees` is what counts
_DIVERGENT = 1e-3  # Wald's statistic divides two numbers that both run to infinity under separation
_IRREGULAR_CODES = {"separation", "boundary", "unidentified", "weakly_identified"}


def is_irregular(record: Mapping[str, Any]) -> bool:
    """Whether the fits under a record have a limit or a flat direction, as some among thousands of features do."""
    findings = record.get("findings") or ()
    return bool(record.get("features")) or any(finding["code"] in _IRREGULAR_CODES for finding in findings)


def tolerance(path: tuple[str, ...], value: float, record: Mapping[str, Any], relative: float) -> float:
    """The largest difference that rounding explains in `value`, which stands at `path` within `record`."""
    key, size = path[-1], abs(value)
    if "cross_check" in path[-2:]:
        return _PEER_ERROR
    if relative == IRREGULAR and path[-2:-1] == ("wald",):
        return _DIVERGENT * max(size, key == "statistic")
    if not _LOG_LIKELIHOODS.isdisjoint(path[-2:]):
        least, most = _LOG_LIKELIHOOD_RANGE
        return min(max(RELATIVE * size, least), most)
    if key in _P_VALUES:
        if size > _FLAT_P:
            return _FLAT_P_ERROR
        return size * max(relative, RELATIVE * (10 - math.log(size))) if size else 0  # ln p is about −G²/2
    if (se := record.get("se")) and isinstance(se, float) and _SCORES.isdisjoint(path):
        # An estimate that the model fixes, or that lies at a limit, has an error which is itself rounding error.
        floor = _ABSOLUTE if relative == IRREGULAR else _LAST_DIGITS * max(abs(record.get("estimate") or 0), 1)
        if key == "se":
            return relative * size + floor
        if key in _ESTIMATES:  # a ratio's `se` is on the log scale, so there its interval gives the spread
            spread = max(se, (record.get("upper") or size) - (record.get("estimate") or size))
            return min(relative * size, _OF_SPREAD * spread) + relative * se + floor
    return max(relative * size, _ABSOLUTE)
