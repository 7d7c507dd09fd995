"""Results in short plain text, for the terminal and for notebooks."""

from lrreport.results.base import Estimate

CALIBRATIONS = {
    "chi2": "chi-squared",
    "f": "F test",
    "score": "score test",
    "wald": "Wald test",
    "robust": "robust test",
    "mixture": "chi-squared mixture",
    "bootstrap": "parametric bootstrap",
    "vuong": "Vuong's test",
}


def p_text(p: float | None) -> str:
    return "no p-value" if p is None else "p < 1e-300" if p < 1e-300 else f"p {p:#.2g}"


def estimate_text(row: Estimate) -> str:
    value = f"{row.estimate:.3g}" if row.estimate is not None else f"no estimate ({row.note})"
    if not row.interval:
        return value
    lower, upper = ("open" if limit is None else f"{limit:.3g}" for limit in (row.lower, row.upper))
    return f"{value} ({lower} to {upper})"
