"""The tests of a comparison, the simulated null, and the profile likelihoods."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from lrreport.errors import counted
from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import GUIDE, SERIES, values
from lrreport.report.markup import Markup, joined, markup, named, remark, strong
from lrreport.report.numbers import degrees, exact, fixed, has_interval, interval, is_least, number, p_value, percent
from lrreport.report.sections import headline, randomisation, shared
from lrreport.report.sections.terms import parameters
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Bootstrap, Comparison, Test
from lrreport.results.fit import Profile

_MOST_PROFILES = 5
_NAMES = {
    "chi2": "Likelihood ratio (G²), chi-squared",
    "bootstrap": "Likelihood ratio (G²), parametric bootstrap",
    "randomisation": "Likelihood ratio (G²), randomisation",
    "mixture": "Likelihood ratio (G²), chi-squared mixture",
    "logrank": "Log-rank",
    "cmh": "Cochran–Mantel–Haenszel",
    "f": "F",
    "score": "Score",
    "wald": "Wald",
    "robust": "Robust",
    "pooled": "Pooled over imputations",
    "jackknife": "Jackknife",
}


def _tests(comparison: Comparison) -> dict[str, Test]:
    """Every test but Vuong's, the headline first."""
    found = {key: getattr(comparison.tests, key) for key in _NAMES}
    if bootstrap := comparison.tests.bootstrap:
        method = counted(bootstrap.replicates, "replicate")
        found["bootstrap"] = Test(statistic=comparison.g2, df=None, p=bootstrap.p, method=method, doubt=bootstrap.doubt)
    if own := comparison.tests.randomisation:
        found["randomisation"] = Test(statistic=own.statistic, df=None, p=own.p, method=randomisation.extent(own))
    order = sorted(found, key=lambda key: key != comparison.calibration)
    return {key: found[key] for key in order if found[key]}


def table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    alpha, tests = results.settings.alpha, _tests(comparison)
    doubts = dict(zip(dict.fromkeys(test.doubt for test in tests.values() if test.doubt), "†‡§¶‖#*", strict=False))
    rows = []
    for key, test in tests.items():
        style = strong if key == comparison.calibration else str
        name = _NAMES[key] + (f" ({test.method})" if test.method else "")
        if key == "mixture" and test.method:
            name = f"Likelihood ratio (G²), {shared.without_capital(test.method)}"
        df = ", ".join(degrees(each) for each in (test.df, test.df2) if each is not None) or None
        use = joined(
            [strong("Headline") if style is strong else None, test.doubt and f"Doubtful\u00a0{doubts[test.doubt]}"],
            "; ",
        )
        rows.append(
            [
                style(name),
                fixed(test.statistic),
                df,
                style(p_value(test.p, alpha, headline.drawn(getattr(comparison.tests, key)))),
                use,
            ]
        )
    adjusted = comparison.p_adjusted not in (None, comparison.p)
    note = [
        f"Adjusted for multiplicity, the headline p-value is {p_value(comparison.p_adjusted, alpha)}." * adjusted,
        *(joined([mark, remark(doubt)]) for doubt, mark in doubts.items()),
    ]
    caption = markup("Tests of {}.", joined(map(named, shared.model_order(comparison)), " against "))
    return doc.table(caption, ["Test", "Statistic", "df", "p", "Use"], rows, joined(note), align="lrrrl")


def simulation(results: Results, comparison: Comparison) -> Markup:
    if (bootstrap := comparison.tests.bootstrap) is None:
        return Markup()
    alpha = results.settings.alpha
    failures = f"{counted(bootstrap.failed, 'refit')} failed, and each counts as exceeding the observed value."
    return joined(
        [
            markup(
                "Both models were refitted to {} simulated from the fit of {}.",
                counted(bootstrap.replicates, "data set"),
                named(shared.model_order(comparison)[0]),
            ),
            failures if bootstrap.failed else "No refit failed.",
            _precision(bootstrap),
            f"At a nominal {percent(alpha)}, chi-squared rejected {percent(bootstrap.chi2_size, 1)} of these data sets."
            if bootstrap.chi2_size is not None
            else None,
            f"The simulated critical value of G² at α\u00a0=\u00a0{exact(alpha)} is {fixed(bootstrap.critical)}."
            if bootstrap.critical is not None
            else None,
        ]
    )


def _precision(bootstrap: Bootstrap) -> str | None:
    if is_least(bootstrap.p, bootstrap.replicates):
        return "None reached the observed value, so the bootstrap p-value is the least that so many can give."
    if not bootstrap.mc_se:
        return None
    return f"The Monte Carlo standard error of the bootstrap p-value is {number(bootstrap.mc_se, 2)}."


def evidence_figure(doc: Document, results: Results, comparison: Comparison) -> Markup:
    tested, others = list(_profiles(comparison, tested=True)), list(_profiles(comparison, tested=False))
    profiles, bootstrap = tested + others, comparison.tests.randomisation or comparison.tests.bootstrap
    shown = tested[: _MOST_PROFILES - bool(others)] + others[:1]  # the first other is the dispersion, if there is one
    width = figures.panel_width(len(shown) + bool(bootstrap and bootstrap.simulated_tail))
    null = _null_panel(comparison, results.settings.alpha, width)
    caption = [
        null is not None
        and "The chance of exceeding each value of G² if the simpler model holds. The vertical line is the observed "
        "G², where it is within range, and the dotted line is α.",
        shown
        and markup(
            "Profile likelihoods in {}: twice the fall in log-likelihood as a parameter is moved. The {} limits lie "
            "where a curve crosses the dotted line; where it does not, the limit is open.",
            shared.names(dict.fromkeys(model for model, *_ in shown)),
            shared.confidence(results),
        ),
        len(profiles) > len(shown) and f"The figure has {len(shown)} of {len(profiles)} profiles.",
    ]
    panels = [null, *(_profile_panel(name, profile, estimate, width) for _, name, profile, estimate in shown)]
    return doc.figure(joined(caption), panels)


def _null_panel(comparison: Comparison, alpha: float, width: float) -> Axes | None:
    bootstrap = comparison.tests.randomisation or comparison.tests.bootstrap
    if bootstrap is None or bootstrap.simulated_tail is None:
        return None
    axes = figures.panel("Null distribution of G²", "G²", "Tail probability", width, left=0.56, keys=1)
    source = "Re-randomised" if comparison.tests.randomisation else "Simulated"
    curves = {source: bootstrap.simulated_tail, "Chi-squared": bootstrap.chi2_tail}
    for style, (name, curve) in zip(SERIES, curves.items(), strict=False):
        if curve:
            tail = values(curve.y)
            axes.plot(values(curve.x), np.where(tail > 0, tail, np.nan), **style.line, label=name)
    reach = max(filter(None, bootstrap.simulated_tail.x), default=1.0)
    if comparison.g2 is not None and comparison.g2 <= 2 * reach:
        axes.axvline(comparison.g2, color=figures.INK, linewidth=0.8)
    axes.axhline(alpha, **GUIDE)
    axes.set_ylim(min(0.7 / (bootstrap.replicates + 1), alpha / 2), 1.3)
    figures.logarithmic(axes, "y")
    figures.legend(axes)
    return axes


def _profiles(comparison: Comparison, *, tested: bool) -> Iterator[tuple[str, str, Profile, Estimate]]:
    """A parameter that only one model has counts as tested. The larger model's come first."""
    estimates = {model: parameters(fit) for model, fit in shared.fits(comparison).items()}
    for model, fit in reversed(shared.fits(comparison).items()):
        for name, profile in fit.profiles.items():
            if (name in fit.tested or not all(name in each for each in estimates.values())) == tested:
                yield model, name, profile, estimates[model].get(name, Estimate())


def _profile_panel(name: str, profile: Profile, estimate: Estimate, width: float) -> Axes:
    limits = f"Limits {interval(estimate)}" if has_interval(estimate) else "Value"
    axes = figures.panel(name, limits, "Profile G²", width, left=0.42, keys=1)
    axes.plot(values(profile.curve.x), values(profile.curve.y), **SERIES[0].line)
    axes.axhline(profile.cutoff, **GUIDE)
    ends = [limit for limit in (estimate.lower, estimate.upper) if limit is not None]
    axes.vlines(ends, 0, profile.cutoff, color=figures.INK, linewidth=0.8)
    axes.set_ylim(0, 1.8 * profile.cutoff)
    if max(len(figures.tick(tick)) for tick in axes.get_xticks()) > 5:
        axes.locator_params(axis="x", nbins=3)
    return axes
