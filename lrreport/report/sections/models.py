"""What was compared: the models, their comparability, and how well each fits."""

from lrreport.report.document import Document
from lrreport.report.markup import Markup, bullets, code, joined, markup, remark, sentence, strong
from lrreport.report.numbers import fixed, whole
from lrreport.report.sections import shared
from lrreport.results import Results
from lrreport.results.comparison import Comparison

_MOST_RESTRICTIONS = 12


def role(comparison: Comparison, name: str) -> str:
    return {comparison.reduced: "Simpler model", comparison.full: "Larger model"}.get(name, "Model")


def differences(comparison: Comparison) -> Markup:
    return joined(map(sentence, comparison.differences))


def restrictions(comparison: Comparison) -> Markup:
    shown = comparison.restrictions[:_MOST_RESTRICTIONS]
    items = [markup("{}:\\\n  {}", shared.capital(each.words).rstrip("."), code(each.symbols)) for each in shown]
    if rest := len(comparison.restrictions) - len(shown):
        items.append(markup("And {} more, all of which are in results.json.", rest))
    return bullets(items)


def checklist(doc: Document, comparison: Comparison) -> Markup:
    marks = {"passed": "Passed", "repaired": strong("Repaired"), "failed": strong("Failed")}
    rows = [[check.item, marks[check.status], remark(check.detail)] for check in comparison.checklist]
    caption = markup("Whether the likelihoods of {} can be compared.", shared.names(shared.model_order(comparison)))
    return doc.table(caption, ["Check", "Result", "Detail"], rows, align="lll")


def fit_table(doc: Document, results: Results, comparison: Comparison) -> Markup:
    def shown(value: float | None) -> str | None:
        return None if value is None else fixed(value)

    if comparison.tests.pooled or comparison.tests.jackknife:  # completed data have no one likelihood
        return Markup()
    fits = shared.fits(comparison)
    rows = [
        [name, shown(fit.loglik), whole(fit.parameters), shown(fit.aic), shown(fit.bic), shown(fit.deviance)]
        for name, fit in fits.items()
    ]
    objectives = dict.fromkeys(fit.objective for fit in fits.values())
    failed = [name for name, fit in fits.items() if fit.converged is False]
    note = [
        shared.source_line(results, comparison),
        f"Fitted by maximum {' and '.join(objectives)}.",
        markup("**{} did not converge.**", shared.names(failed)) if failed else None,
        any(fit.aic is not None for fit in fits.values()) and "Lower AIC and BIC are better.",
    ]
    header = ["Model", "Log-likelihood", "Parameters", "AIC", "BIC", "Deviance"]
    return doc.table("The fit of each model.", header, rows, joined(note))
