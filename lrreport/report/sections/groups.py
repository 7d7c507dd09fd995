"""What happened in each group: its own data, beside the model's estimate."""

from collections.abc import Collection

from lrreport.report.document import Document
from lrreport.report.markup import Markup, blocks, joined, markup, sentence
from lrreport.report.numbers import number, percent, whole
from lrreport.report.scales import Scale
from lrreport.report.sections import answer, effects, finding, shared
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.terms import words_in
from lrreport.results import Results
from lrreport.results.base import Estimate
from lrreport.results.comparison import Comparison
from lrreport.results.means import Means, Observed

_MOST_IN_BRIEF = 10  # rows of the table that follows an answer


def _brief(columns: Columns) -> tuple[Means, list[str]] | None:
    """The first means if they are few, or else those at the levels of `by` that the answer is about."""
    if not (means := next(iter(columns.comparison.means.values()), None)):
        return None
    answered = {line.level for line in answer.answer_lines(columns.results, columns.comparison)}
    for keys in (list(means.rows), [key for key in means.rows if key in answered]):
        if 0 < sum(len(means.rows[key]) for key in keys) <= _MOST_IN_BRIEF:
            return means, keys
    return None


def in_brief(doc: Document, results: Results, comparison: Comparison) -> Markup:
    columns = Columns(results, comparison)
    return _table(doc, columns, *brief, in_full=False) if (brief := _brief(columns)) else Markup()


def tables(doc: Document, results: Results, comparison: Comparison) -> Markup:
    """All but one that has followed the answer whole, and was not asked for."""
    columns = Columns(results, comparison)
    shown, keys = _brief(columns) or (None, [])
    return blocks(
        _table(doc, columns, means, means.rows, in_full=True)
        for means in comparison.means.values()
        if means.planned or means is not shown or len(keys) < len(means.rows)
    )


def _table(doc: Document, columns: Columns, means: Means, keys: Collection[str], *, in_full: bool) -> Markup:
    scale = columns.scale(means).common(each for key in keys for each in means.rows[key].values())
    rows, heads = [], dict[str, None]()
    for key in keys:
        for place, (level, each) in enumerate(means.rows[key].items()):
            own = means.observed.get(key, {}).get(level)
            cells = _observed(columns, means, scale, own, in_full) if own else {}
            heads |= dict.fromkeys(cells)
            first = None if len(keys) == 1 else "" if place else key
            error = scale.value(each.se) if in_full and each.se is not None else None
            rows.append((first, level, cells, scale.with_interval(each), error))
    by_category = means.quantity.startswith("chance of each")
    within = ", ".join([*([columns.heading(means.by)] if means.by else []), *["Category"] * by_category])
    header = [within, columns.heading(means.variable), *heads, f"Estimate ({percent(means.level)}\u00a0CI)", "SE"]
    body = [[first, level, *map(cells.get, heads), *rest] for first, level, cells, *rest in rows]
    only = {means.by: next(iter(keys))} if means.by and len(keys) == 1 else {}
    held = joined((columns.level(name, value) for name, value in (only | means.at).items()), ", ")
    what = finding.opened(columns.quantity(means.quantity, article=False))
    caption = markup("{}{}{}.", what, f" ({scale.units})" * bool(scale.units), held and markup(", at {}", held))
    estimates = [(level, each) for key in keys for level, each in means.rows[key].items()]
    note = [
        in_full and shared.source_line(columns.results, columns.comparison, means.model),
        "Estimates are least-squares means." if means.over == "grid" else not in_full and _adjusted(columns, means),
        in_full and sentence(means.averaging),
        in_full and means.variance != "model" and f"The variance is {effects.VARIANCES[means.variance]}.",
        in_full and effects.interval_methods(each for _, each in estimates),
        effects.withheld(estimates),
    ]
    return doc.table(caption, header, body, joined(note), align="ll")


def _adjusted(columns: Columns, means: Means) -> Markup:
    fit = columns.comparison.fits[means.model]
    words = dict.fromkeys(word for term in fit.terms for word in words_in(term) if columns.get(word))
    others = [name for name in words if name not in (means.variable, means.by, *means.at)]
    how = {"random effects of zero": "for", "over the random effects": "averaged"}
    random = [
        f"{verb} {phrase}" for phrase, verb in how.items() if fit.link != "identity" and phrase in means.averaging
    ]
    said = [others and markup("adjusted for {}", shared.names(others, 5)), *random]
    return markup("Estimates are {}.", joined(said, ", and ")) if any(said) else Markup()


def _observed(columns: Columns, means: Means, scale: Scale, own: Observed, in_full: bool) -> dict[str, str]:
    """Cells by their headings."""
    if own.events is None:
        if own.mean is None:
            return {"n": whole(own.n)}
        sd = "" if own.sd is None else f" ({scale.point(Estimate(estimate=own.sd))})"
        return {"n": whole(own.n), "Observed" + " (SD)" * bool(sd): scale.value(own.mean) + sd}
    crude = {} if own.mean is None else {"Observed": scale.value(own.mean)}
    if columns.outcome.kind == "time":
        at_risk = {"Time at risk": number(own.exposure)} if in_full and own.exposure else {}
        curve = "Aalen–Johansen" if "incidence" in means.quantity else "Kaplan–Meier"
        return {"Events/n": f"{whole(own.events)}/{own.n:,}"} | at_risk | ({curve: crude["Observed"]} if crude else {})
    if means.exposure:
        exposure = columns.heading(means.exposure)
        return {"Events": whole(own.events), shared.shortened(exposure, 20): number(own.exposure)} | crude
    return {"Observed": f"{whole(own.events)}/{own.n:,} ({scale.value(own.mean)})"}
