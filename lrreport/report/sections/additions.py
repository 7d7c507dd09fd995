"""What a larger model claims, in the outcome's words, where it adds something other than a column's effect."""

import re

from lrreport.report.markup import Markup, joined, markup
from lrreport.report.sections import shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.terms import term_of, tested_columns, tested_parameters, without_levels, words_in
from lrreport.results.comparison import Comparison

_BEND = "Change point of "
_SPREAD = re.compile(r"SD of (.+) in (.+)")


def are_dropped(comparison: Comparison) -> bool:
    """Whether the simpler model only sets parameters to zero."""
    return all(each.symbols.endswith(" = 0") for each in comparison.restrictions)


def claim(columns: Columns) -> Markup:
    """Empty where there are no such words for it."""
    if not (names := list(tested_parameters(columns.comparison))):
        return Markup()
    each = (words(columns, names) for words in (_change_point, _hazard_shape, _other_predictor, _random_effect, _curve))
    return next(filter(None, each), Markup())


def _change_point(columns: Columns, names: list[str]) -> Markup | None:
    bends = [name.removeprefix(_BEND) for name in names if name.startswith(_BEND)]
    return markup("the slope of {} in {} changed", columns.outcome.words, columns.brief(bends[0])) if bends else None


def _hazard_shape(columns: Columns, names: list[str]) -> Markup | None:
    simpler, larger = shared.fits(columns.comparison).values()
    shape = larger.auxiliary.get("Shape 1/σ")
    if (simpler.family, larger.family, columns.comparison.df) != ("exponential", "weibull", 1) or not shape:
        return None
    way = "rose" if (shape.lower or 0) > 1 else "fell" if shape.upper and shape.upper < 1 else "changed"
    return markup("the hazard of {} {} with time", columns.outcome.words, way)


def _other_predictor(columns: Columns, names: list[str]) -> Markup | None:
    parts = {name.partition(":")[0] for name in names}
    words = dict.fromkeys(word for name in names for word in words_in(without_levels(name))[1:])
    if (
        parts not in ({"dispersion"}, {"zero"})
        or not all(map(columns.get, words))
        or not are_dropped(columns.comparison)
    ):
        return None
    what = "the spread of" if parts == {"dispersion"} else "the share of zeros in"
    return markup("{} {} depended on {}", what, columns.outcome.words, joined(map(columns.brief, words), ", ", " or "))


def _random_effect(columns: Columns, names: list[str]) -> Markup | None:
    if len(names) != 1 or not (found := _SPREAD.fullmatch(names[0])):
        return None
    outcome, groups = columns.outcome.words, columns.brief(found[2])
    if found[1] == "Intercept":
        return markup("the outcome, {}, varied between levels of {}", outcome, groups)
    effect = columns.brief(without_levels(found[1]))
    return markup("the effect of {} on {} varied between levels of {}", effect, outcome, groups)


def _curve(columns: Columns, names: list[str]) -> Markup | None:
    """Where a number is a straight line in the simpler model, and in the larger is no more."""
    comparison = columns.comparison
    tested = tested_columns(columns.results, comparison)
    simpler, larger = shared.fits(comparison).values()
    if len(tested) != 1 or not columns.is_number(tested[0]) or not all(term_of(larger, name) for name in names):
        return None
    lines, curves = (
        [term.strip("`") for term in fit.terms if tested[0] in words_in(term)] for fit in (simpler, larger)
    )
    if lines != tested or curves == tested or simpler.options != larger.options or simpler.family != larger.family:
        return None
    scale = f" on the {larger.link} scale" * (larger.link != "identity")
    return markup("the relation of {} to {} was curved{}", columns.outcome.words, columns.brief(tested[0]), scale)
