"""Numbers as they are shown: rounded half away from zero, with a true minus sign."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import ROUND_HALF_UP, Context, Decimal

from lrreport.results.base import Estimate

ABSENT = "—"
_SPACE = "\u00a0"
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_P_DECIMALS: ContextVar[int | None] = ContextVar("p_decimals", default=None)


def _rounded(value: float, decimals: int) -> Decimal:
    # Twelve digits, so that 2.675 and 100 × 0.285 round as they read and not as they are stored.
    return _EXACT.quantize(Decimal(f"{value:.12g}"), Decimal(1).scaleb(-decimals))


def _exponent(value: float) -> int:
    return Decimal(f"{value:.12g}").adjusted()


def fixed(value: float | None, decimals: int = 2) -> str:
    if value is None:
        return ABSENT
    return number(value) if abs(value) >= 1e10 else f"{_rounded(value, decimals):z,f}".replace("-", "−")


def whole(value: float | None) -> str:
    return fixed(value, 0)


def abridged(count: int, least: int) -> str:
    """From `least` on, to three digits with an SI prefix, as in 4.35M, for a figure that has no room for more."""
    if count < least:
        return f"{count:,}"
    rounded = float(f"{count:.3g}")
    thousands = _exponent(rounded) // 3
    return f"{rounded / 1000**thousands:.3g}{' kMG'[thousands]}"


def number(value: float | None, digits: int = 3) -> str:
    """To `digits` significant digits (whole numbers in full), with a power of ten where very large or small."""
    if not value:
        return whole(value)
    exponent = _rounded(value, digits - 1 - _exponent(value)).adjusted()
    if -5 < exponent < 7:
        return fixed(value, max(digits - 1 - exponent, 0))
    mantissa = fixed(float(Decimal(value).scaleb(-exponent)), digits - 1)
    return f"{mantissa}{_SPACE}×{_SPACE}10{str(exponent).translate(_RAISED)}"


def exact(value: float | None) -> str:
    """A value that somebody chose, such as alpha or a margin."""
    return ABSENT if value is None else f"{value:z.10g}".replace("-", "−")


def degrees(value: float | None) -> str:
    """Degrees of freedom, which are fractional after a correction."""
    return whole(value) if value is None or value == round(value) else fixed(value, 1)


def percent(share: float | None, decimals: int | None = None) -> str:
    """Without `decimals`, exactly: a confidence level."""
    if share is None:
        return ABSENT
    return f"{exact(100 * share) if decimals is None else fixed(100 * share, decimals)}%"


@contextmanager
def p_value_decimals(decimals: int | None) -> Iterator[None]:
    """Within the block, p-values have so many decimals, and smaller ones read as `< 0.001`."""
    before = _P_DECIMALS.set(decimals)
    try:
        yield
    finally:
        _P_DECIMALS.reset(before)


def is_least(p: float | None, replicates: int | None) -> bool:
    """Whether a simulated p-value is 1 / (B + 1): no replicate reached the observed statistic."""
    return p is not None and bool(replicates) and math.isclose(p * ((replicates or 0) + 1), 1)


def p_value(p: float | None, alpha: float = 0.05, replicates: int | None = None, *, bound: bool = False) -> str:
    """Never zero or one, and with as many decimals as it takes to show on which side of `alpha` it lies.

    The least that so many `replicates` can give is shown as a `bound`: `≤ 0.0005`.
    """
    if p is None:
        return ABSENT
    chosen = _P_DECIMALS.get()
    if p < (floor := min(10.0 ** -(chosen or 4), 10.0 ** _exponent(alpha))):
        return f"<{_SPACE}{number(floor, 1)}"
    decimals = chosen or max(3, -_exponent(p))
    if _rounded(p, decimals) >= 1:
        return f">{_SPACE}0.{'9' * decimals}"
    while decimals < 20 and (float(_rounded(p, decimals)) <= alpha) != (p <= alpha):
        decimals += 1
    return f"≤{_SPACE}" * (bound or is_least(p, replicates)) + fixed(p, decimals)


def p_equals(p: float | None, alpha: float = 0.05, replicates: int | None = None, *, bound: bool = False) -> str:
    """`p = 0.011` or `p < 0.0001`."""
    if p is None:
        return "no p-value"
    shown = p_value(p, alpha, replicates, bound=bound)
    return f"p{_SPACE}{shown}" if shown[0] in "<>≤" else f"p{_SPACE}={_SPACE}{shown}"


def decimals_for_width(estimates: Iterable[Estimate], least: int) -> int | None:
    """For ratios and percentages, which have customary decimals: more only where an interval is too narrow for them.

    None where a value is so large that three significant digits serve better.
    """
    values = [[v for v in (each.estimate, each.lower, each.upper) if v is not None] for each in estimates]
    if any(abs(value) >= 1000 for each in values for value in each):
        return None
    widths = [width for each in values if each and (width := max(each) - min(each))]
    return min(max([least, *(1 - _exponent(width) for width in widths)]), 8)


def decimals_for_spread(sd: float | None) -> int:
    """For means and quantiles of data: two digits of their standard deviation, and a decimal unless that is large."""
    return min(max(1 - _exponent(sd), int(sd < 100)), 8) if sd else 1


def decimals_for(estimates: Iterable[Estimate]) -> int | None:
    """Decimals that give each estimate three digits of its size and two of its interval's width.

    None where no one choice suits them all, and each number is better shown to three significant digits.
    """
    wanted = []
    for each in estimates:
        values = [value for value in (each.estimate, each.lower, each.upper) if value]
        if values:
            size, width = max(map(abs, values)), max(values) - min(values)
            if not 1e-4 < size < 1e7:
                return None
            smallest = min(2, 1 - _exponent(min(map(abs, values))))
            wanted.append(max(2 - _exponent(size), 1 - _exponent(width) if width else 0, smallest, 0))
    return min(max(wanted), min(wanted) + 1, 8) if wanted and max(wanted) - min(wanted) <= 2 else None


def _shown(value: float, decimals: int | None, ratio: bool) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "0" if ratio else "−∞"
    if decimals is None:
        return number(value)
    # Rounded to zero, a ratio would read as an open limit, and any other limit would hide its side of zero.
    units = abs(value) * 10**decimals
    return (
        number(value, 2 if ratio else 1) if (units < 9.5 if ratio else 0.005 < units < 0.5) else fixed(value, decimals)
    )


def point(estimate: Estimate, decimals: int | None = None, ratio: bool = False) -> str:
    """The estimate alone. `ratio` says that the scale ends at zero."""
    if estimate.infinite:
        return _shown(float(f"{estimate.infinite}inf"), None, ratio)
    if estimate.estimate is None:
        return estimate.note or "not estimable"
    return _shown(estimate.estimate, decimals_for([estimate]) if decimals is None else decimals, ratio)


def has_interval(estimate: Estimate) -> bool:
    """Two null limits are an interval open at both ends only where a method for it is named."""
    if estimate.estimate is None and not estimate.infinite:
        return False
    return estimate.lower is not None or estimate.upper is not None or bool(estimate.interval and not estimate.note)


def interval(estimate: Estimate, decimals: int | None = None, ratio: bool = False) -> str:
    """`0.12 to 0.48`, or `0.12 to ∞` where a limit is open."""
    if not has_interval(estimate):
        return ABSENT
    if estimate.lower is None and estimate.upper is None:
        return "not bounded"
    decimals = decimals_for([estimate]) if decimals is None else decimals
    lower = -math.inf if estimate.lower is None else estimate.lower
    upper = math.inf if estimate.upper is None else estimate.upper
    return f"{_shown(lower, decimals, ratio)} to {_shown(upper, decimals, ratio)}"


def with_interval(estimate: Estimate, decimals: int | None = None, ratio: bool = False) -> str:
    """`0.30 (0.12 to 0.48)`."""
    shown = point(estimate, decimals, ratio)
    if has_interval(estimate):
        return f"{shown} ({interval(estimate, decimals, ratio)})"
    return f"{shown} ({estimate.note.rstrip('.')})" if estimate.note and estimate.estimate is not None else shown
