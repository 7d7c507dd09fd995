"""One model reported alone, with a test of each of its terms."""

from lrreport.errors import counted
from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, markup, named
from lrreport.report.numbers import exact, fixed, p_value, whole
from lrreport.report.sections import finding, lines, selection, shared
from lrreport.report.sections.columns import Columns
from lrreport.results import Results
from lrreport.results.comparison import Comparison
from lrreport.results.selection import TermTable

_MOST_EFFECTS = 3
_AFTER = {"marginal": "all the terms that do not contain it", "sequential": "the terms before it"}


def as_comparison(terms: TermTable) -> Comparison:
    """In the form that the sections on effects, means and checks take."""
    fields = {key: value for key, value in terms if key in Comparison.model_fields}
    return Comparison(**fields | {"rows": terms.row_count}, models=[terms.model], fits={terms.model: terms.fit})


def anchor_name(name: str) -> str:
    """One that no comparison's headings share."""
    return f"table {name}"


def leading(results: Results) -> str | None:
    """In a plan with no comparison, the first table has its data on the first page."""
    return None if results.comparisons else next(iter(results.tables), None)


def answer(results: Results, terms: TermTable) -> Markup:
    comparison = as_comparison(terms)
    columns, firsts = Columns(results, comparison), dict[object, str]()
    for name, each in terms.contrasts.items():
        firsts.setdefault(name if each.planned else each.variable, name)
    sizes = (finding.listed(columns, lines.lines_of(columns, name)) for name in list(firsts.values())[:_MOST_EFFECTS])
    tested = _evidence(results, terms) if terms.rows else markup("{} has no term to test.", named(terms.model))
    return joined([tested, *sizes])


def _evidence(results: Results, terms: TermTable) -> Markup:
    alpha = results.settings.alpha
    clear = [term for term, row in terms.rows.items() if row.p is not None and row.p <= alpha]
    reversed_ = any(each.code == "order_matters" and each.severity == "warning" for each in terms.findings)
    return markup(
        "**{} at α\u00a0=\u00a0{}.** Each term of {} is tested after {}, with no adjustment for the {}.{}",
        markup("There is evidence for {}", shared.names(clear, 8)) if clear else "No term has clear evidence",
        exact(alpha),
        named(terms.model),
        _AFTER[terms.type],
        counted(sum(row.p is not None for row in terms.rows.values()), "test"),
        markup(" **In another order, the conclusion changes.**") if reversed_ else "",
    )


def table(doc: Document, results: Results, terms: TermTable) -> Markup:
    alpha = results.settings.alpha
    rows = [
        [
            term,
            None if row.g2 is None else fixed(row.g2),
            whole(row.df),
            shared.calibration_name(row.calibration) or ("Refused" if row.df else "None: aliased"),
            p_value(row.p, alpha, row.replicates),
            None if row.marginal_p is None else p_value(row.marginal_p, alpha),
        ]
        for term, row in terms.rows.items()
    ]
    replicates = {row.replicates for row in terms.rows.values() if row.replicates}
    note = [
        shared.source_line(results, terms),
        markup("Model {}.", selection.model(terms.model, terms.fit)),
        f"Each term is tested after {_AFTER[terms.type]}, and both models are refitted in full.",
        any(row.marginal_p is not None for row in terms.rows.values())
        and f"The marginal p-value is that of the test after {_AFTER['marginal']}, which does not depend on the order.",
        replicates and f"Each bootstrap has at least {counted(min(replicates), 'replicate')}.",
    ]
    caption = markup("{} tests of the terms of {}.", shared.capital(terms.type), named(terms.model))
    return doc.table(caption, ["Term", "G²", "df", "Test", "p", "Marginal p"], rows, joined(note), align="lrrl")


def methods(terms: TermTable) -> Markup:
    if not terms.rows:
        return markup("{} was fitted to {}.", selection.model(terms.model, terms.fit), counted(terms.row_count, "row"))
    tests = dict.fromkeys(shared.CALIBRATIONS[row.calibration] for row in terms.rows.values() if row.calibration)
    return markup(
        "Each term of {} was tested after {}, on the same {}, by the {}. The p-values were not adjusted.",
        selection.model(terms.model, terms.fit),
        _AFTER[terms.type],
        counted(terms.row_count, "row"),
        joined(tests, ", the ", " or the ") or "test that applied",
    )
