"""Words and facts that several sections need."""

from collections.abc import Iterable
from typing import Any, LiteralString

from lrreport.errors import counted, listing
from lrreport.plan.families import FAMILIES
from lrreport.report.markup import Markup, code, joined, markup, named
from lrreport.report.numbers import fixed, is_least, p_equals, percent
from lrreport.results import Results
from lrreport.results.comparison import Comparison
from lrreport.results.fit import Fit
from lrreport.results.selection import Analysis

KINDS = {
    "comparisons": "comparison", "tables": "table", "searches": "search", "candidates": "candidates",
    "summaries": "summaries",
}  # fmt: skip
"""For each section of the results, the word in its headings' anchors and its template's name."""
STATUS = {
    "locked": "Prespecified in a locked plan",
    "declared": "Declared as prespecified, with no lock to show it",
    "deviation": "Departs from the locked plan",
    "exploratory": "Exploratory",
    "selected": "Selected after seeing the data",
}
CALIBRATIONS = {
    "chi2": "likelihood-ratio test against chi-squared",
    "f": "F test",
    "score": "score test",
    "wald": "Wald test",
    "robust": "robust (sandwich) test",
    "mixture": "likelihood-ratio test against a chi-squared mixture",
    "bootstrap": "parametric bootstrap",
    "randomisation": "randomisation test",
    "logrank": "log-rank test",
    "cmh": "Cochran–Mantel–Haenszel test",
    "vuong": "Vuong’s test",
    "pooled": "test pooled over imputations",
    "jackknife": "jackknife Wald test",
}
SHORT_CALIBRATIONS = {
    "logrank": "Log-rank",
    "cmh": "CMH",
    "chi2": "Chi-squared",
    "f": "F",
    "mixture": "Chi-bar-squared",
    "pooled": "Pooled",
}
_LONGEST_LABEL = 20
_CHOICES = {
    ("ties", "efron"): "Efron ties",
    ("ties", "breslow"): "Breslow ties",
    ("estimation", "reml"): "REML",
    ("estimation", "firth"): "Firth’s penalty",
    ("df", "kenward_roger"): "Kenward–Roger",
}
_OPTIONS = {
    "frequency": "frequency weights",
    "precision": "precision weights",
    "from": "derived from",
    "restrict": "restricted by",
    "quadrature": "quadrature points",
    "hurdle": "hurdle part",
    "competing": "competing event",
    "correlation": "residual correlation",
    "truncated": "truncated at",
}
MULTIPLICITY = {
    "holm": "Holm’s method",
    "fixed_sequence": "a fixed sequence, in the order of the plan",
    "hochberg": "Hochberg’s method",
    "graph": "a graphical procedure",
    "bonferroni": "Bonferroni’s method",
    "bh": "the Benjamini–Hochberg method, which controls the false discovery rate",
}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def without_capital(text: str) -> str:
    return text[:1].lower() + text[1:]


def analyses(results: Results) -> list[tuple[str, str, Any]]:
    """Each one's kind, name and record."""
    return [(kind, name, each) for section, kind in KINDS.items() for name, each in getattr(results, section).items()]


def calibration_name(calibration: str | None) -> str | None:
    return calibration and SHORT_CALIBRATIONS.get(calibration, capital(calibration))


def names(items: Iterable[object], most: int = 6, last: LiteralString = " and ") -> Markup:
    """Users' names in a sentence: `a, b and c`, or `a, b and 12 more`."""
    shown = [named(item) for item in items]
    if len(shown) > most:
        shown[most - 1 :] = [markup("{} more", f"{len(shown) - most + 1:,}")]
    return joined(shown, ", ", last)


def model_order(comparison: Comparison) -> list[str]:
    """The simpler model first, or else the plan's order."""
    return [comparison.reduced, comparison.full] if comparison.reduced and comparison.full else comparison.models


def fits(comparison: Comparison) -> dict[str, Fit]:
    return {name: comparison.fits[name] for name in model_order(comparison) if name in comparison.fits}


def model_label(comparison: Comparison, name: str) -> str:
    """For tables and figures, where long names would crowd out the numbers."""
    if max(map(len, comparison.models)) <= _LONGEST_LABEL:
        return name
    return {comparison.reduced: "Simpler", comparison.full: "Larger"}.get(name, name)


def label(results: Results, analysis: Comparison | Analysis, column: str) -> Markup:
    """A column in a sentence: by its label, if it has one."""
    variable = results.data[analysis.data].variables.get(column) if analysis.data in results.data else None
    return named(variable.label if variable and variable.label else column)


def confidence(results: Results) -> str:
    return percent(1 - results.settings.alpha)


def size(analysis: Comparison | Analysis) -> Markup:
    """`180 rows`, or `96 rows from 48 units (donor)`."""
    count = analysis.rows if isinstance(analysis, Comparison) else analysis.row_count
    if count is None:
        return Markup()
    rows = counted(count, "row")
    if analysis.unit is None or analysis.units is None:
        return markup("{}", rows)
    if analysis.units == count:
        return markup("{}, one for each {}", rows, named(analysis.unit))
    return markup("{} from {} ({})", rows, counted(analysis.units, "unit"), named(analysis.unit))


def source(results: Results, analysis: Comparison | Analysis) -> Markup:
    """The file and the filters that the analysis set comes from."""
    data = results.data.get(analysis.data)
    filters = [code(where) for where in (data and data.where, analysis.where) if where]
    unnamed = "simulated data" if results.mode == "synthetic" else "the data supplied"
    return joined([data.file if data and data.file else unnamed, joined(filters, " and ")], " where ")


def population_name(results: Results, analysis: Comparison | Analysis) -> Markup:
    """The plan's name for the analysis set, if it gives one. A filter of the analysis's own narrows the data's."""
    data = results.data.get(analysis.data)
    if analysis.population or not (data and data.population):
        return joined([analysis.population])
    return joined([data.population, analysis.where and code(analysis.where)], " where ")


def population(results: Results, analysis: Comparison | Analysis) -> Markup:
    """`Intention to treat; 296 rows`."""
    return joined([population_name(results, analysis) or source(results, analysis), size(analysis)], "; ")


def population_defined(results: Results, analysis: Comparison | Analysis) -> Markup:
    defined = joined([population_name(results, analysis), source(results, analysis)], ": ")
    return joined([defined, size(analysis)], "; ")


def source_line(results: Results, analysis: Comparison | Analysis, model: str | None = None) -> Markup:
    """For the note of a table that is meant to be copied out: the population, and the model behind it."""
    fit = analysis.fits.get(model or "") if isinstance(analysis, Comparison) else None
    fitted = fit and markup("{} ({})", code(shortened(fit.formula, 120)), family_and_link(fit))
    return markup("Source: {}.", joined([population(results, analysis), fitted], "; "))


def family_name(fit: Fit) -> str:
    return FAMILIES[fit.family].title


def family_and_link(fit: Fit) -> str:
    if FAMILIES[fit.family].has_risk_sets:
        kind = "subdistribution " if fit.family == "fine_gray" else "cause-specific " * ("competing" in fit.options)
        return f"{family_name(fit)} {'time-varying' if 'elapsed()' in fit.formula else 'proportional'} {kind}hazards"
    if fit.objective == "conditional likelihood":
        return "conditional logistic"
    if FAMILIES[fit.family].is_timed:
        return f"{family_name(fit)} accelerated failure time"
    return f"{family_name(fit)}, {fit.link} link"


def link_scale(fit: Fit) -> str:
    """Ends the caption of a table of parameters."""
    return "" if fit.link == "identity" else f", on the {fit.link} scale"


def specification(fit: Fit) -> Markup:
    """The family and every option that the formula does not show."""
    options = (
        _CHOICES.get((key, value))
        or markup("{} {}", _OPTIONS.get(key, key.replace("_", " ")), code(shortened(value, 200)))
        for key, value in fit.options.items()
        if key not in ("offset", "strata")
    )
    return joined([family_and_link(fit), *options], "; ")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"


def references(results: Results, comparison: Comparison, fit: Fit) -> str:
    """The reference level of each factor that has a coefficient, and the event that is modelled."""
    data = results.data.get(comparison.data)
    pieces = {piece for name in fit.coefficients for piece in name.split(":")}
    factors = {piece.partition("[")[0].strip("`") for piece in pieces if "[" in piece}
    variables = data.variables.items() if data else ()
    levels = [f"{name} = {each.reference}" for name, each in variables if name in factors and each.reference]
    events = [f"{name} = {each.event}" for name, each in variables if name == fit.response.strip("`") and each.event]
    said = [f"{what}: {listing(found, 12)}." for what, found in (("Event", events), ("Reference", levels)) if found]
    return " ".join(said)


def statistic(value: float | None) -> str:
    """A test statistic in a sentence: two decimals where it may lie near a critical value of one df."""
    return fixed(value, 2 if value is not None and abs(value) < 5 else 1)


def p_words(p: float | None, adjusted: float | None, alpha: float, replicates: int | None = None) -> str:
    bound = is_least(p, replicates)
    shown = p_equals(p, alpha, bound=bound)
    return shown if adjusted in (None, p) else f"{shown}; adjusted {p_equals(adjusted, alpha, bound=bound)}"
