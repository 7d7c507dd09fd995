"""A comparison's test in figures: its statistic and its p-value."""

from lrreport.report.numbers import degrees, p_equals
from lrreport.report.sections import shared
from lrreport.results.comparison import Comparison

_STATISTICS = {
    "logrank": "log-rank χ²",
    "cmh": "Cochran–Mantel–Haenszel χ²",
    "f": "F",
    "score": "score statistic",
    "wald": "Wald statistic",
    "robust": "robust statistic",
    "pooled": "pooled F",
    "jackknife": "F",
}


def replicates(comparison: Comparison) -> int | None:
    """The number of simulations behind the headline p-value, which set the least that it can be."""
    return drawn(getattr(comparison.tests, comparison.calibration or "", None))


def drawn(test: object) -> int | None:
    """A test's number of random replicates. An enumerated p-value is exact even at its least."""
    return None if getattr(test, "enumerated", False) else getattr(test, "replicates", None)


def p_words(comparison: Comparison, alpha: float) -> str:
    return shared.p_words(comparison.p, comparison.p_adjusted, alpha, replicates(comparison))


def g2_words(comparison: Comparison) -> str | None:
    df = "" if comparison.df is None else f" on {comparison.df}\u00a0df"
    if (pooled := comparison.tests.pooled) and pooled.mean_g2 is not None:
        return f"Mean G²\u00a0=\u00a0{shared.statistic(pooled.mean_g2)}{df} over the imputations"
    return None if comparison.g2 is None else f"G²\u00a0=\u00a0{shared.statistic(comparison.g2)}{df}"


def own_statistic(comparison: Comparison) -> str | None:
    """That of a headline test which does not rest on G²."""
    test = getattr(comparison.tests, comparison.calibration or "", None)
    statistic, df = getattr(test, "statistic", None), getattr(test, "df", None)
    if test is None or statistic in (None, comparison.g2) or df is None:
        return None
    symbol = _STATISTICS.get(comparison.calibration or "", "statistic")
    dfs = " and ".join(degrees(each) for each in (df, test.df2) if each is not None)
    return f"{symbol}\u00a0=\u00a0{shared.statistic(statistic)} on {dfs}\u00a0df"


def headline(comparison: Comparison, alpha: float) -> str:
    """The statistic that the headline p-value belongs to, and that p-value."""
    return ", ".join(filter(None, [own_statistic(comparison) or g2_words(comparison), p_words(comparison, alpha)]))


def usual_test(comparison: Comparison, alpha: float) -> str | None:
    """G² beside a headline that does not rest on it, with the p-value that the model's own variance would give."""
    scaled = any(each.code == "overdispersion" for each in comparison.findings)  # F is then not the model's own test
    usual = comparison.tests.chi2 if scaled else comparison.tests.f or comparison.tests.chi2
    if (g2 := g2_words(comparison)) and usual and any(each.code == "misspecified" for each in comparison.findings):
        return f"{g2}, with {p_equals(usual.p, alpha)} if the model’s variance were right"
    return g2 if own_statistic(comparison) else None
