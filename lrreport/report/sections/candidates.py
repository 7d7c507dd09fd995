"""Several plausible models, and the same contrasts under each."""

from collections.abc import Mapping

from lrreport.errors import counted
from lrreport.report.document import Document
from lrreport.report.markup import Markup, blocks, bullets, joined, markup, named, strong
from lrreport.report.numbers import decimals_for, fixed, interval, p_value, percent, point, whole
from lrreport.report.scales import Scale
from lrreport.report.sections import effects, selection, shared
from lrreport.report.sections.lines import is_ratio, row_name
from lrreport.results import Results
from lrreport.results.comparison import Contrast
from lrreport.results.selection import Candidates

_CLOSE = 2  # a smaller difference in a criterion is commonly taken to settle nothing


def answer(results: Results, candidates: Candidates) -> Markup:
    (best, first), *rest = candidates.ranked().items()
    close = [name for name, each in rest if each.delta is not None and each.delta < _CLOSE]
    return markup(
        "**Of {} models, {} has the lowest {}** (weight {}). {} The ranking is no test, and does not show that any "
        "of them is adequate.",
        len(candidates.models),
        named(best),
        candidates.criterion_name,
        fixed(first.weight),
        markup("Within {} of it: {}.", _CLOSE, shared.names(close)) if close else f"No other is within {_CLOSE} of it.",
    )


def models(candidates: Candidates) -> Markup:
    return bullets(selection.model(name, each.fit) for name, each in candidates.models.items())


def table(doc: Document, results: Results, candidates: Candidates) -> Markup:
    rows = [
        [
            strong(name) if name == candidates.best else name,
            whole(each.parameters),
            *map(fixed, (each.loglik, each.aic, each.aicc, each.bic, each.delta)),
            fixed(each.weight, 3),
        ]
        for name, each in candidates.ranked().items()
    ]
    name = candidates.criterion_name
    note = [
        shared.source_line(results, candidates),
        f"Lower is better. Δ is a model’s {name} less the lowest, and weights are in proportion to exp(−Δ/2).",
        "A weight is relative to this set, and is not the chance that a model is true.",
    ]
    header = ["Model", "Parameters", "Log-likelihood", "AIC", "AICc", "BIC", "Δ", "Weight"]
    return doc.table(f"The candidates, ranked by {name}.", header, rows, joined(note))


def _ranked(candidates: Candidates, by_model: Mapping[str, Contrast]) -> dict[str, Contrast]:
    return {name: by_model[name] for name in candidates.ranked() if name in by_model}


def figure(doc: Document, candidates: Candidates) -> Markup:
    wanted = [
        (contrasts, level)
        for by_model in candidates.contrasts.values()
        for contrasts in [_ranked(candidates, by_model)]
        for level in dict.fromkeys(level for each in contrasts.values() for level in each.rows)
    ]
    panels = []
    for contrasts, level in wanted[: effects.MOST_PANELS]:
        first = next(iter(contrasts.values()))
        rows = {name: each.rows[level] for name, each in contrasts.items() if level in each.rows}
        title = first.description + ("" if level == "all" else f", {row_name(first, level)}")
        beside = [estimate for each in contrasts.values() for estimate in each.rows.values()]
        panels.append(effects.contrast_panel(first, title, rows, len(wanted) == 1, beside, Scale()))
    caption = "The same contrast under each model, the best first. An interval holds if its model was fixed in advance."
    return doc.figure(joined([caption, len(wanted) > len(panels) and "Only the first are drawn."]), panels)


def contrast_tables(doc: Document, results: Results, candidates: Candidates) -> Markup:
    return blocks(_contrast_table(doc, results, _ranked(candidates, each)) for each in candidates.contrasts.values())


def _contrast_table(doc: Document, results: Results, contrasts: Mapping[str, Contrast]) -> Markup:
    first = next(iter(contrasts.values()))
    lines = [(name, level, each) for name, contrast in contrasts.items() for level, each in contrast.rows.items()]
    ratio, decimals = is_ratio(first), decimals_for(each for *_, each in lines)
    rows = [
        [
            name,
            None if level == "all" else row_name(first, level),
            point(each, decimals, ratio),
            interval(each, decimals, ratio),
            p_value(each.p, results.settings.alpha),
        ]
        for name, level, each in lines
    ]
    fixed_by = dict.fromkeys(name for name, _, each in lines if each.note == "fixed by the model")
    caveats = {
        each.caveat: [name for name in contrasts if contrasts[name].caveat]
        for each in contrasts.values()
        if each.caveat
    }
    note = [
        effects.interval_methods(each for *_, each in lines),
        fixed_by and markup("The contrast is fixed, and not estimated, in {}.", shared.names(fixed_by)),
        *(markup("In {}: {}", shared.names(names), caveat) for caveat, names in caveats.items()),
        "No interval or p-value allows for choosing a model by this ranking.",
    ]
    header = ["Model", "Rows", "Estimate", f"{percent(first.level)} interval", "p"]
    return doc.table(f"{first.description}, under each model.", header, rows, joined(note), align="ll")


def methods(candidates: Candidates) -> Markup:
    return markup(
        "The models {} were fitted to the same {} and ranked by {}.{}",
        shared.names(candidates.models, 12),
        counted(candidates.row_count, "row"),
        candidates.criterion_name,
        " Each contrast was estimated under every model, without averaging." * bool(candidates.contrasts),
    )
