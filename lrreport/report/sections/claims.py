"""Five claims about a comparison, a line each. They are kept apart because none follows from another."""

from lrreport.errors import listing
from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, markup, named, strong
from lrreport.report.numbers import fixed
from lrreport.report.sections import answer, finding, headline, lines, shared, vuong
from lrreport.report.sections import prediction as predictions
from lrreport.report.sections.columns import Columns
from lrreport.report.sections.terms import tested_columns, tested_parameters
from lrreport.results import Results
from lrreport.results.comparison import Comparison

_MOST_ESTIMATES = 4


def relative_fit(results: Results, comparison: Comparison) -> Markup:
    if comparison.tests.vuong:
        return vuong.relative_fit(results, comparison, comparison.tests.vuong)
    alpha, fits = results.settings.alpha, shared.fits(comparison)
    heights = [markup("{} ({})", fixed(fit.loglik, 1), named(name)) for name, fit in fits.items()]
    known = bool(fits) and all(fit.loglik is not None for fit in fits.values())
    said = [
        known and markup("Log-likelihoods {}", joined(heights, " and ")),
        headline.usual_test(comparison, alpha),
        comparison.p is not None and headline.headline(comparison, alpha),
    ]
    return markup("{}.", joined(said, "; ")) if any(said) else Markup()


def adequacy(doc: Document, results: Results, name: str, comparison: Comparison) -> Markup:
    assessed = {model: fit.adequacy for model, fit in shared.fits(comparison).items() if fit.adequacy}
    if not any(each.checks or each.residuals or each.kaplan_meier for each in assessed.values()):
        return markup("Not assessed{}.", "" if results.settings.diagnostics else ": the plan turns diagnostics off")
    passing = [model for model, each in assessed.items() if each.checks and not any(c.failed for c in each.checks)]
    unchecked = [model for model in shared.fits(comparison) if model not in assessed or not assessed[model].checks]
    said = [
        markup("{} {}: {}", named(model), strong(_fails(len(failed), len(each.checks))), listing(failed, 4))
        for model, each in reversed(assessed.items())
        if (failed := [shared.without_capital(check.name) for check in each.checks if check.failed])
    ]
    if passing:
        said.append(markup("both models pass their checks" if passing[1:] else "{} passes", named(passing[0])))
    if unchecked:
        said.append(markup("no formal check applies to {}", shared.names(unchecked, last=" or ")))
    words = joined(said, "; ")
    opened = markup("Model {}", words) if words.startswith("[") else finding.opened(words)
    return markup("{} ({}).", opened, doc.link("adequacy", name))


def _fails(failed: int, checks: int) -> str:
    return f"fails {failed} of {checks} checks" if checks > 1 else "fails its one check"


def effect_size(doc: Document, results: Results, name: str, comparison: Comparison) -> Markup:
    """What the answer has not already given."""
    columns, given = Columns(results, comparison), answer.answer_lines(results, comparison)
    places = {line.level for line in given if line.contrast.by == finding.visit_column(columns) is not None}
    said, room = list[Markup](), _MOST_ESTIMATES
    for title in sorted(comparison.contrasts, key=lambda title: not comparison.contrasts[title].prespecified):
        group = [line for line in lines.lines_of(columns, title) if title not in {each.name for each in given}]
        group = [line for line in group if line.level in places] or group
        if group and (len(group) <= room or not (said or given)):
            said.append(joined([finding.listed(columns, group), group[0].contrast.caveat]))
        room -= len(group)
    if not (said or given or tested_parameters(comparison)):
        return markup("Not assessed: there is no contrast to give. A p-value does not measure the size of an effect.")
    link = doc.link("effects", name)
    if not said:
        return markup("As in the answer; {} has every estimate.", link)
    return joined([*said, room < 0 and markup("More in {}.", link)])


def prediction(doc: Document, name: str, comparison: Comparison) -> Markup:
    if not (scored := predictions.of(comparison)):
        return Markup()
    return joined([markup("{} ({}).", predictions.verdict(scored[0]), doc.link("prediction", name)), scored[0].note])


def limits(results: Results, comparison: Comparison) -> Markup:
    """Where the effect is that of the randomised groups, its cause is not in doubt."""
    causal = None if results.allocation in tested_columns(results, comparison) else "that an effect is causal"
    unshown = joined(["That either model is true", causal, "that an effect is large enough to matter"], ", ", ", or ")
    return joined(
        [
            markup("{}.", unshown),
            comparison.provenance == "selected"
            and "The p-value and intervals ignore how the models were chosen, and are too optimistic.",
        ]
    )
