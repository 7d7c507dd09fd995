"""Words and facts that several sections need."""

import re
from collections.abc import Iterable
from typing import LiteralString

from lrreport.errors import counted, listing
from lrreport.plan.families import FAMILIES
from lrreport.report.markup import Markup, code, joined, markup, named
from lrreport.report.numbers import fixed, is_least, p_equals, percent
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison
from lrreport.results.fit import Fit
from lrreport.results.selection import Analysis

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
BASES = ("ns(", "bs(", "poly(")  # whose coefficients mean nothing one by one
_LONGEST_LABEL = 20
_LEVEL = re.compile(r"\[.*?\](?=:|$)")  # in a coefficient's name
_NAME = re.compile(r"`([^`]*)`|([\w.]+)")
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


def parameters(fit: Fit) -> dict[str, Estimate]:
    groups = fit.random_effects.items()
    spreads = {f"SD of {name} in {group}": sd for group, effects in groups for name, sd in effects.sd.items()}
    return fit.coefficients | fit.auxiliary | spreads


def tested_parameters(comparison: Comparison) -> dict[str, Estimate]:
    """The restricted coefficients, or else the parameters that only the larger model has, on their own scales."""
    if comparison.reduced not in comparison.fits or comparison.full not in comparison.fits:
        return {}
    simpler, larger = map(parameters, fits(comparison).values())
    fit, added = comparison.fits[comparison.full], [name for name in larger if name not in simpler]
    names = fit.tested or [name for name in added if name not in fit.coefficients] or added
    return {
        name: larger[name]
        for name in names
        if name in larger and (larger[name].estimate is not None or larger[name].infinite)
    }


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


def source_line(results: Results, comparison: Comparison, model: str | None = None) -> Markup:
    """For the note of a table that is meant to be copied out: the population, and the model behind it."""
    fit = comparison.fits.get(model or "")
    fitted = fit and markup("{} ({})", code(shortened(fit.formula, 120)), family_and_link(fit))
    return markup("Source: {}.", joined([population(results, comparison), fitted], "; "))


def tested_columns(results: Results, comparison: Comparison) -> list[str]:
    """The columns in the terms that the comparison tests."""
    return list(dict.fromkeys(column for term in tested_terms(results, comparison) for column in term))


def tested_terms(results: Results, comparison: Comparison) -> list[tuple[str, ...]]:
    """The columns of each term of the mean that has a tested coefficient."""
    fit, data = comparison.fits.get(comparison.full or ""), results.data.get(comparison.data)
    if fit is None or data is None:
        return []
    tested = set(map(without_levels, fit.tested))
    terms = [term for term in fit.terms if any(_is_of(term, name, fit) for name in tested)]
    found = (tuple(dict.fromkeys(each for each in words_in(term) if each in data.variables)) for term in terms)
    return list(dict.fromkeys(filter(None, found)))


def _is_of(term: str, coefficient: str, fit: Fit) -> bool:
    return coefficient == term or (fit.family == "multinomial" and coefficient.partition(":")[2] == term)


def term_of(fit: Fit, coefficient: str) -> str | None:
    """The term of the mean that a coefficient belongs to."""
    return next((term for term in fit.terms if _is_of(term, without_levels(coefficient), fit)), None)


def without_levels(coefficient: str) -> str:
    """`arm:site`, of `arm[drug]:site[B]`."""
    return _LEVEL.sub("", coefficient)


def words_in(text: str) -> list[str]:
    """What may be the names of columns in a piece of a formula."""
    return [quoted or bare for quoted, bare in _NAME.findall(text)]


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
