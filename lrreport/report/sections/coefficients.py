"""A model's parameters: coefficients, with the ratios that they are the logs of, and residual covariances."""

import math
from collections import Counter
from collections.abc import Mapping

from lrreport.plan.families import FAMILIES
from lrreport.report.document import Document
from lrreport.report.markup import Markup, blocks, joined, markup, named, strong
from lrreport.report.numbers import decimals_for, fixed, interval, number, point
from lrreport.report.scales import Scale
from lrreport.report.sections import shared
from lrreport.report.sections.effects import by_method, method_words, withheld
from lrreport.report.sections.terms import BASES, without_levels
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison
from lrreport.results.fit import Fit

_MOST_BEFORE_APPENDIX = 24
_LARGEST_LOG = 700  # whose exponential is a float
_VARIANCE = "Residual variance at "


def ratio_name(fit: Fit) -> str | None:
    """What the field calls the exponential of this model's coefficients, where it reports that."""
    family = FAMILIES[fit.family]
    if "competing" in fit.options:
        return "Subdistribution hazard ratio" if fit.family == "fine_gray" else "Cause-specific hazard ratio"
    if family.is_timed:
        return "Time ratio" if family.objective == "likelihood" else "Hazard ratio"
    if fit.link == "logit" and family.support != "share":
        return "Odds ratio"
    if fit.link == "log":
        return "Risk ratio" if family.has_trials else "Rate ratio" if family.is_count else "Ratio of means"
    return None


def _is_log_ratio(fit: Fit, name: str) -> bool:
    """Not an intercept, a threshold, or a coefficient of another predictor or of a basis."""
    pieces = [piece for piece in without_levels(name).split(":") if piece]
    terms = {piece for term in fit.terms if term != "Intercept" for piece in term.split(":")}
    own = pieces[1:] if fit.family == "multinomial" else pieces
    return bool(own) and all(piece in terms and not piece.startswith(BASES) for piece in own)


def _exponential(estimate: Estimate) -> Estimate:
    logs = estimate.model_dump(include={"estimate", "lower", "upper"}, exclude_none=True)
    return estimate.model_copy(update={key: math.exp(min(log, _LARGEST_LOG)) for key, log in logs.items()})


def _visits(fit: Fit) -> tuple[str, dict[str, Estimate]]:
    """The column of an unstructured covariance's visits, and the variance at each."""
    time = fit.options.get("correlation", "").partition(" over ")[2].partition(" (planned")[0]
    start = f"{_VARIANCE}{time} "
    return time, {name.removeprefix(start): each for name, each in fit.auxiliary.items() if name.startswith(start)}


def _listed(fit: Fit) -> dict[str, Estimate]:
    """All but the parameters that are shown as a matrix."""
    time, visits = _visits(fit)
    in_matrix = (f"{_VARIANCE}{time} ", f"Correlation of {time} ") if visits else ()
    return fit.coefficients | {name: each for name, each in fit.auxiliary.items() if not name.startswith(in_matrix)}


def main_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    """The larger model's parameters, or both models' where neither is larger. A long table waits for the appendix."""
    fits = shared.fits(comparison)
    return blocks(
        table(doc, results, comparison, model, shared.source_line(results, comparison, model))
        for model in ([comparison.full] if comparison.full in fits else fits)
        if len(_listed(fits[model])) <= _MOST_BEFORE_APPENDIX
    )


def further_tables(doc: Document, results: Results, comparison: Comparison) -> Markup:
    return blocks(
        table(doc, results, comparison, model)
        for model, fit in reversed(shared.fits(comparison).items())
        if model == comparison.reduced or len(_listed(fit)) > _MOST_BEFORE_APPENDIX
    )


def table(doc: Document, results: Results, comparison: Comparison, model: str, source: Markup | None = None) -> Markup:
    fit = comparison.fits[model]
    listed, ratio = _listed(fit), ratio_name(fit)
    decimals = decimals_for(fit.coefficients.values())
    ratios = {name: _exponential(each) for name, each in fit.coefficients.items() if ratio and _is_log_ratio(fit, name)}
    scale = Scale(ratio=True, decimals=results.decimals.ratios)
    # Two methods fit in the note, with the rarer one marked in its rows. More need a column.
    methods = Counter(_method(each) for each in listed.values() if each.interval)
    noted = [method for method, _ in methods.most_common()] if len(methods) <= 2 else []
    rows = [
        [
            strong(name) if name in fit.tested else name,
            point(each, decimals if name in fit.coefficients else None),
            None if each.se is None else number(each.se),
            interval(each, decimals if name in fit.coefficients else None) + "\u00a0†" * (_method(each) in noted[1:]),
            scale.with_interval(ratios[name]) if name in ratios and not each.note else None,
            None if noted else each.interval,
        ]
        for name, each in listed.items()
    ]
    note = [
        source,
        shared.references(results, comparison, fit),
        noted and f"Intervals: {'; † '.join(_with_degrees(method, listed) for method in noted)}.",
        withheld(listed.items()),
        fit.tested and "Tested parameters are in bold.",
        ratios and len(fit.terms) + bool(fit.random_effects) > 2 and _conditional(fit),
        any(each.infinite for each in listed.values())
        and "An estimate of ∞ means that the likelihood rises without end in that direction; read its finite limit.",
    ]
    level = f"{shared.confidence(results)} CI"
    header = ["Parameter", "Estimate", "SE", level, f"{ratio} ({level})", "Interval method"]
    return doc.table(
        markup("Parameters of {}{}.", named(model), shared.link_scale(fit)), header, rows, joined(note), align="lrrrrl"
    )


def _conditional(fit: Fit) -> str:
    given = "the other terms" + " and the random effects" * bool(fit.random_effects)
    interacts = any(":" in term for term in fit.terms)
    return f"Ratios are conditional on {given}" + "; an interaction’s is a ratio of ratios" * interacts + "."


def _method(estimate: Estimate) -> str:
    return next(iter(by_method([estimate])), "")


def _with_degrees(method: str, listed: Mapping[str, Estimate]) -> str:
    return method_words(each for each in listed.values() if _method(each) == method)


def covariance_tables(doc: Document, comparison: Comparison) -> Markup:
    return blocks(_covariance_table(doc, model, fit) for model, fit in reversed(shared.fits(comparison).items()))


def _covariance_table(doc: Document, model: str, fit: Fit) -> Markup:
    time, visits = _visits(fit)
    decimals = decimals_for(Estimate(estimate=each.estimate) for each in visits.values())

    def cell(row: str, column: str) -> object:
        if row == column:
            return strong(point(visits[row], decimals))
        correlation = fit.auxiliary.get(f"Correlation of {time} {column} and {row}")
        return fixed(correlation.estimate) if correlation else ""

    rows = [[row, *(cell(row, column) for column in visits)] for row in visits]
    caption = markup("Residual variances (in bold) and correlations under {}.", named(model))
    return doc.table(caption, [time, *visits], rows, "Their limits are in results.json.")
