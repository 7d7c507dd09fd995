"""A search among models: its path, and what may be said of its result."""

import numpy as np
from matplotlib.axes import Axes

from lrreport.errors import counted
from lrreport.report import figures
from lrreport.report.document import Document
from lrreport.report.figures import GREY, GUIDE, HALF, SERIES, values
from lrreport.report.forest import MOST_ROWS, row_panel
from lrreport.report.markup import Markup, joined, markup, named, strong
from lrreport.report.numbers import decimals_for, fixed, interval, number, p_equals, p_value, percent, point, whole
from lrreport.report.sections import effects, selection, shared
from lrreport.results import Results
from lrreport.results.selection import Search, Step

_KINDS = {
    "backward": "backward elimination",
    "forward": "forward selection",
    "both": "stepwise selection in both directions",
    "all": "a search of all subsets",
}
_MOST_MODELS = 10
_MOST_POINTS = 1500


def procedure(search: Search) -> str:
    return f"{_KINDS[search.direction]} by {search.criterion.upper()}"


def chosen(search: Search) -> list[str]:
    """The terms that the search kept, of those that it could have left out."""
    return [term for term in search.selected or () if term in search.scope]


def answer(results: Results, search: Search) -> Markup:
    alpha, terms, how = results.settings.alpha, chosen(search), shared.capital(procedure(search))
    scope = counted(len(search.scope), "term")
    if not terms:
        return markup("**{} kept none of the {}.** That does not show that they have no effect.", how, scope)
    choice = markup("{} kept {} of {}: {}.", how, len(terms), scope, shared.names(terms, 8))
    naive = f"The naive {p_equals(search.naive_p, alpha)} ignores the search, and is too small."
    if search.p is None:
        return markup("{} **No p-value allows for the search,** because {}. {}", choice, search.p_withheld, naive)
    found = "more than a search of noise would find" if search.p <= alpha else "no more than a search of noise can find"
    caveat = "The test does not say which of the terms matter." * (search.p <= alpha)
    return joined(
        [
            choice,
            markup("**That is {}** ({}, allowing for the search).", found, p_equals(search.p, alpha)),
            caveat,
            naive,
        ]
    )


def test_table(doc: Document, results: Results, search: Search) -> Markup:
    alpha, overall, repeated = results.settings.alpha, search.overall, search.repeated
    numbers = [fixed(search.g2), whole(search.df)]
    rows: list[list[object]] = []
    if repeated:
        test = f"Search repeated in {counted(repeated.replicates, 'simulated data set')}"
        rows.append([strong("Selected model"), test, *numbers, strong(p_value(search.p, alpha)), "Yes"])
    if overall:
        test, df = shared.calibration_name(overall.calibration) or "", whole(overall.df)
        rows.append([search.upper, test, fixed(overall.g2), df, p_value(overall.p, alpha), "Needs none"])
    rows.append(["Selected model", "Naive chi-squared", *numbers, p_value(search.naive_p, alpha), strong("No")])
    note = [
        shared.source_line(results, search),
        repeated
        and markup(
            "In data simulated from {}, where no searched term matters, the naive p-value was at most {} in {} of "
            "searches. The Monte Carlo standard error of the first p-value is {}.",
            named(search.lower),
            f"{alpha:g}",
            percent(repeated.naive_size, 0),
            number(repeated.mc_se, 2),
        ),
    ]
    header = ["Model", "Test", "G²", "df", "p", "Allows for the search"]
    return doc.table(markup("Tests against {}.", named(search.lower)), header, rows, joined(note), align="llrrrl")


def figure(doc: Document, results: Results, search: Search) -> Markup:
    null, stability = _null_panel(search, results.settings.alpha), _inclusion_panel(search)
    caption = [
        "The search. Grey points are the models that were fitted, and blue ones",
        "its path." if search.path else "the best of each size.",
        null is not None
        and "The curve is the chance that a search of noise gives so small a naive p-value; an honest one would follow "
        "the dotted line, and the vertical line is the observed value, where it is within range.",
        stability is not None
        and f"Bars show how often each term was kept in {counted(search.resamples or 0, 'resample')} of the units, the "
        f"chosen terms in blue. Exactly the chosen model came back in {percent(search.same_choice, 0)}. Resampling "
        "keeps even a useless term quite often.",
    ]
    return doc.figure(joined(caption), [_path_panel(search), null, stability])


def _path_panel(search: Search) -> Axes:
    name, fitted = search.criterion.upper(), [each for each in search.models if each.criterion is not None]
    steps, heights = np.array([each.step for each in fitted]), values([each.criterion for each in fitted])
    axes = figures.panel("Path of the search", "Step" if search.path else "Terms added", name, HALF, left=0.62, keys=1)
    shown = np.argsort(heights, kind="stable")[:: len(fitted) // _MOST_POINTS + 1]
    axes.plot(steps[shown], heights[shown], ".", color=GREY, markersize=2.5, alpha=0.5)
    sizes = np.arange(len(search.path)) if search.path else np.unique(steps)
    best = [each.criterion for each in search.path] or [heights[steps == size].min() for size in sizes]
    axes.plot(sizes, values(best), **SERIES[0].line, marker="o")
    figures.whole_ticks(axes)
    return axes


def _null_panel(search: Search, alpha: float) -> Axes | None:
    if search.repeated is None:
        return None
    naive, chance = values(search.repeated.tail.x), values(search.repeated.tail.y)
    axes = figures.panel("The search on noise", "Naive p-value", "Chance", HALF, left=0.62, keys=1)
    least = min(naive.min(), alpha / 10)
    axes.plot(naive, np.where(chance > 0, chance, np.nan), **SERIES[0].line)
    axes.plot([least, 1], [least, 1], **GUIDE)
    if search.naive_p and search.naive_p >= least / 10:
        axes.axvline(search.naive_p, color=figures.INK, linewidth=0.8)
    axes.set_ylim(0.7 / (search.repeated.replicates + 1), 1.3)
    for which in "xy":
        figures.logarithmic(axes, which)
    return axes


def _inclusion_panel(search: Search) -> Axes | None:
    if not search.inclusion:
        return None
    shares = dict(sorted(search.inclusion.items(), key=lambda item: -item[1])[:MOST_ROWS])
    axes = row_panel("Stability of the choice", "Resamples that keep the term (%)", list(shares), wide=True)
    colours = [figures.BLUE if term in (search.selected or ()) else figures.PALE for term in shares]
    axes.barh(
        range(len(shares)),
        [100 * share for share in shares.values()],
        0.6,
        color=colours,
        edgecolor=GREY,
        linewidth=0.4,
    )
    axes.set_xlim(0, 100)
    return axes


def path_table(doc: Document, search: Search) -> Markup:
    name = search.criterion.upper()
    note = f"All {search.visited:,} models that were fitted are listed in results.json."
    if search.path:
        rows = [
            [place, _move(search, each), whole(each.parameters), fixed(each.criterion)]
            for place, each in enumerate(search.path)
        ]
        note = f"No further move lowers the {name}. {note}"
        return doc.table("The steps of the search.", ["Step", "Move", "Parameters", name], rows, note, align="rl")
    best = sorted((each for each in search.models if each.criterion is not None), key=lambda each: each.criterion or 0)
    rows = [
        [" + ".join(each.terms) or "None", whole(each.parameters), fixed(each.criterion)]
        for each in best[:_MOST_MODELS]
    ]
    return doc.table("The best subsets.", ["Terms added", "Parameters", name], rows, note)


def _move(search: Search, step: Step) -> Markup:
    if step.move == "start":
        return markup("Start from {}", named(search.lower if search.direction == "forward" else search.upper))
    return markup("{} {}", shared.capital(step.move), named(step.term))


def coefficient_table(doc: Document, results: Results, search: Search) -> Markup:
    if (fit := search.naive_fit) is None:
        return Markup()
    decimals = decimals_for(fit.coefficients.values())
    rows = [[name, point(each, decimals), interval(each, decimals)] for name, each in fit.coefficients.items()]
    note = [
        effects.interval_methods(fit.coefficients.values()),
        "These ignore the search: a term was kept because its estimate was large, so estimates tend to be too far "
        "from zero, and intervals cover the truth less often than they claim.",
    ]
    header = ["Coefficient", "Naive estimate", f"Naive {shared.confidence(results)} interval"]
    return doc.table("The selected model, on the scale of the linear predictor.", header, rows, joined(note))


def optimism(search: Search) -> Markup:
    if (held := search.cross_validation) is None or held.difference is None:
        return Markup()
    return markup(
        "On the rows that chose it, the selected model gains {} a row in log score over {}. With the whole search "
        "repeated in each fold, and scored on the rows left out, the gain is {}.",
        number(search.apparent_gain, 2),
        named(search.lower),
        number(held.difference, 2),
    )


def methods(search: Search) -> Markup:
    return joined(
        [
            markup(
                "Terms were chosen by {}, between {} and {}, on {}. An interaction was kept only with its margins.",
                procedure(search),
                *(selection.model(name, search.fits[name]) for name in (search.lower, search.upper)),
                counted(search.row_count, "row"),
            ),
            search.repeated
            and f"The p-value is the share of {search.repeated.replicates:,} data sets, simulated from the smaller "
            "model and searched alike, whose naive p-value was as small, counting the observed data as one more.",
            search.resamples and f"The search was repeated in {search.resamples:,} bootstrap resamples of the units.",
            search.cross_validation
            and f"Prediction was scored by {search.cross_validation.method}, with the search inside each fold.",
        ]
    )
