"""Results in short plain text, for the terminal and for notebooks."""

CALIBRATIONS = {
    "chi2": "chi-squared",
    "f": "F test",
    "score": "score test",
    "wald": "Wald test",
    "robust": "robust test",
    "mixture": "chi-squared mixture",
    "bootstrap": "parametric bootstrap",
    "randomisation": "randomisation test",
    "logrank": "log-rank test",
    "cmh": "Cochran-Mantel-Haenszel test",
    "vuong": "Vuong's test",
    "pooled": "pooled test",
    "jackknife": "jackknife test",
}


def p_text(p: float | None) -> str:
    """A half, as a simulated p often is, goes up as in the report."""
    return "no p-value" if p is None else "p < 1e-300" if p < 1e-300 else f"p {p * (1 + 1e-12):#.2g}"
