"""The parameters, terms and columns that a comparison tests, as the names in its results show them."""

import re

from lrreport.report.sections.shared import fits
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison
from lrreport.results.fit import Fit

BASES = ("ns(", "bs(", "poly(")  # whose coefficients mean nothing one by one
_LEVEL = re.compile(r"\[.*?\](?=:|$)")  # in a coefficient's name
_NAME = re.compile(r"`([^`]*)`|([\w.]+)")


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


def whole_effects(results: Results, comparison: Comparison) -> list[str]:
    """The tested columns that the simpler model's mean lacks altogether."""
    simpler = comparison.fits.get(comparison.reduced or "")
    kept = {word for term in (simpler.terms if simpler else ()) for word in words_in(term)}
    return [column for column in tested_columns(results, comparison) if column not in kept]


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
