"""The evidence for an answer, a line or two on each point. The appendix has the tables behind them."""

from lrreport.errors import counted, listing
from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, markup, named, remark, sentence, strong
from lrreport.report.numbers import exact, number
from lrreport.report.sections import headline, randomisation, shared, stability
from lrreport.results import Results
from lrreport.results.comparison import Comparison

_MOST_RESTRICTIONS = 3
_MOST_FAILURES = 4


def facts(doc: Document, results: Results, name: str, comparison: Comparison) -> list[tuple[str, Markup]]:
    """Headings with their words. What has nothing to say is left out."""
    found = {
        "Null hypothesis": _null_hypothesis(doc, name, comparison),
        "Test": _test(doc, results, name, comparison),
        "Comparability": comparability(comparison),
        "Checks of fit": checks(comparison),
        "Influence": comparison.influence
        and markup(
            "{} ({}).{}",
            stability.influence_verdict(comparison.influence),
            doc.link("influence", name),
            " That is the conclusion of the supporting test." * bool(comparison.answer),
        ),
    }
    return [(heading, words) for heading, words in found.items() if words]


def _null_hypothesis(doc: Document, name: str, comparison: Comparison) -> Markup:
    if comparison.relation == "non-nested":
        return markup("The two models are equally near the truth. Neither is a special case of the other.")
    if len(restrictions := comparison.restrictions) <= _MOST_RESTRICTIONS:
        return joined(sentence(shared.capital(each.words)) for each in restrictions)
    listed = markup("That makes {} ({}).", counted(len(restrictions), "restriction"), doc.link("models", name))
    return joined([*map(sentence, comparison.differences), listed])


def _test(doc: Document, results: Results, name: str, comparison: Comparison) -> Markup:
    if comparison.calibration is None:
        return Markup()
    alpha = own.alpha if (own := results.hypothesis(name)) and own.alpha else results.settings.alpha
    role = "The answer rests on the contrast, and this test only supports it." * bool(comparison.answer)
    chosen = "as planned" if comparison.calibration_planned else "chosen by a fixed rule"
    return joined(
        [
            markup(
                "{}, {}: {}, read at α\u00a0=\u00a0{}.",
                strong(shared.capital(shared.CALIBRATIONS[comparison.calibration])),
                chosen,
                headline.p_words(comparison, alpha) if comparison.tests.vuong else headline.headline(comparison, alpha),
                exact(alpha) if alpha == results.settings.alpha else f"{number(alpha)} at this look",
            ),
            randomisation.scope(comparison.tests.randomisation),
            not comparison.calibration_planned and remark(comparison.calibration_reason),
            role,
            any(test for _, test in comparison.tests) and markup("{} has every test.", doc.link("tests", name)),
        ]
    )


def comparability(comparison: Comparison) -> Markup:
    passed = [check.item.lower() for check in comparison.checklist if check.status == "passed"]
    repaired = [check for check in comparison.checklist if check.status == "repaired"]
    return joined(
        [
            *(markup("{} {}", strong(f"{check.item}, repaired."), remark(check.detail)) for check in repaired),
            passed and f"Passed: {listing(passed, 12)}.",
        ]
    )


def checks(comparison: Comparison) -> Markup:
    """Each failure with what was seen, and the checks that passed on one line."""
    said: list[object] = []
    for model, fit in reversed(shared.fits(comparison).items()):
        made = fit.adequacy.checks if fit.adequacy else []
        failed = [check for check in made if check.failed][:_MOST_FAILURES]
        said += [
            markup(
                "{} {}",
                strong(markup("{} fails: {}.", named(model), shared.without_capital(each.name))),
                sentence(shared.capital(each.result)),
            )
            for each in failed
        ]
        if passed := [shared.without_capital(check.name) for check in made if not check.failed]:
            said.append(markup("Model {} passes: {}.", named(model), listing(passed, 6)))
    return joined(said)
