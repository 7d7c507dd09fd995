"""The methods in words fit for a paper, the conventions that apply, and the cross-check."""

from lrreport.errors import counted, listing
from lrreport.report.document import Document
from lrreport.report.markup import Markup, code, joined, markup, named
from lrreport.report.numbers import exact, number, percent
from lrreport.report.sections import missing_words, randomisation, shared
from lrreport.report.sections import prediction as predictions
from lrreport.report.sections.effects import VARIANCES, by_method
from lrreport.report.sections.equations import is_bent
from lrreport.results import Results
from lrreport.results.comparison import Comparison, Contrast

_SHI = "They were compared by Shi’s (2015) nondegenerate form of Vuong’s (1989) test, over independent units."
_VUONG = (
    "Vuong’s (1989) variance test was used to establish that they could be told apart, and only then his z test, with "
    "the AIC correction, over independent units."
)
_ESTIMATED = {
    "linear": "from the coefficients",
    "rows": "by standardising the model’s predictions over the analysis set",
    "grid": "from least-squares means",
    "score": "from the observed risks, with Mantel–Haenszel weights for any strata",
}


def models(comparison: Comparison) -> Markup:
    fits = shared.fits(comparison).values()
    own = (fit.model_copy(update={"options": {k: v for k, v in fit.options.items() if k != "from"}}) for fit in fits)
    kinds = list(dict.fromkeys(map(shared.specification, own)))
    if len(kinds) == 1:
        compared = markup("{} ({})", joined((code(fit.formula) for fit in fits), " with "), kinds[0])
    else:
        compared = joined((markup("{} ({})", code(fit.formula), shared.specification(fit)) for fit in fits), " with ")
    refitted = any(each.code == "reml_refit" for each in comparison.findings)
    objective = " and ".join(dict.fromkeys(fit.objective for fit in fits))
    is_reml = refitted or objective == "restricted likelihood"
    return markup(
        "We compared {}. Both models were fitted by {} to the same {}{}.{}",
        compared,
        "restricted maximum likelihood (REML)" if is_reml else f"maximum {objective}",
        shared.size(comparison),
        missing_words.rows_used(comparison),
        " For G², AIC and BIC alone, both were refitted by maximum likelihood." * (refitted and bool(comparison.g2)),
    )


def testing(comparison: Comparison) -> Markup:
    if vuong := comparison.tests.vuong:
        return joined(["The models are not nested.", _SHI if vuong.shi else _VUONG])
    if comparison.calibration is None:
        return Markup()
    if comparison.tests.randomisation:
        return randomisation.method(comparison.tests.randomisation)
    test = getattr(comparison.tests, comparison.calibration, None)
    bootstrap = comparison.tests.bootstrap
    replicates = counted(bootstrap.replicates, "replicate") if bootstrap else None
    detail = replicates if test is bootstrap else test and test.method
    return joined(
        [
            f"The simpler model was tested by the {shared.CALIBRATIONS[comparison.calibration]}"
            + (f" ({detail})" if detail else "")
            + (", as the plan specified." if comparison.calibration_planned else ", chosen by a fixed rule."),
            f"A parametric bootstrap with {replicates} was run beside it."
            if bootstrap and test is not bootstrap
            else None,
        ]
    )


def prediction(comparison: Comparison) -> Markup:
    return joined(f"Prediction was scored by {each.method}." for each in predictions.of(comparison))


def _source(contrast: Contrast) -> str:
    if contrast.interval:
        return "score"
    return "linear" if contrast.scale == "linear" or contrast.quantity == "hazard" else contrast.over


def _claims(comparison: Comparison) -> Markup:
    """That the question is answered by contrasts, and by which tests of them."""
    if not (
        answers := {name: comparison.contrasts[name] for name in comparison.answer if name in comparison.contrasts}
    ):
        return Markup()
    kinds = {"two-sided": "two-sided", "equivalence": "for equivalence"}
    tests = dict.fromkeys(
        kinds.get(each.alternative, "one-sided")
        + ("" if each.margin is None else f" against the margin {exact(each.margin)}")
        + ("" if each.alpha is None else f" with a full α of {exact(each.alpha)}")
        for each in answers.values()
    )
    return markup("The question was answered by testing {} ({}).", shared.names(answers), "; ".join(tests))


def estimation(comparison: Comparison) -> Markup:
    contrasts = comparison.contrasts.values()
    if not contrasts:
        return Markup()
    methods = by_method(each for one in contrasts for each in one.rows.values())
    variances = dict.fromkeys(VARIANCES[each.variance] for each in contrasts if not each.interval)
    estimated = markup(
        "Contrasts were estimated {}, with {} intervals{}{}.",
        " or ".join(dict.fromkeys(_ESTIMATED[_source(each)] for each in contrasts)),
        listing(dict.fromkeys(percent(contrast.level) for contrast in contrasts)),
        f" ({'; '.join(methods)})" if methods else "",
        f"; their variance was {' or '.join(variances)}" if variances else "",
    )
    return joined([estimated, _claims(comparison)])


def checking(comparison: Comparison) -> Markup:
    assessed = [fit.adequacy for fit in comparison.fits.values() if fit.adequacy]
    competing = any(each.is_incidence for each in assessed)
    tools = {
        **{f"{each.residual.lower()}s": True for each in assessed if each.residuals or each.quantiles},
        "calibration curves": any(each.calibration for each in assessed),
        "responses simulated from each fit": any(each.simulated for each in assessed),
        f"{'Aalen–Johansen' if competing else 'Kaplan–Meier'} curves": any(each.kaplan_meier for each in assessed),
    }
    used = listing(tool for tool, present in tools.items() if present)
    variants = comparison.sensitivity.values()
    changes = shared.shortened("; ".join(each.change for each in variants if not each.repair), 600)
    repairs = " and with ".join(each.repair for each in variants if each.repair)
    unit = named(comparison.influence.unit) if comparison.influence and comparison.influence.unit else "row"
    return joined(
        [
            used and f"Adequacy was examined with {used}.",
            comparison.influence and markup("Influence was measured by refitting without one {} at a time.", unit),
            changes and f"Sensitivity analyses changed both models ({changes}).",
            repairs and f"A check of fit prompted an unplanned repeat of the comparison, with {repairs}.",
        ]
    )


def features_used(results: Results) -> set[str]:
    """The families, options and kinds of effect in any model, which decide the conventions to state."""
    fits = [fit for comparison in results.comparisons.values() for fit in comparison.fits.values()]
    return {"features" for comparison in results.comparisons.values() if comparison.features} | {
        word
        for fit in fits
        for word in (fit.family, *fit.options, "random" * bool(fit.random_effects), "changepoint" * is_bent(fit))
    }


def cross_check(doc: Document, results: Results) -> Markup:
    fits = [
        (name, model, fit) for name, each in results.comparisons.items() for model, fit in shared.fits(each).items()
    ]
    rows = [
        [
            name,
            model,
            check.by,
            _gap(check.loglik_difference),
            _gap(check.coefficient_difference),
            "Agrees" if check.agrees else markup("**Differs**"),
        ]
        for name, model, fit in fits
        if (check := fit.cross_check)
    ]
    unchecked = sum(fit.converged is not None and fit.cross_check is None for _, _, fit in fits)
    note = "Differences are absolute; that of the coefficients is the largest, in standard errors."
    note += f" {counted(unchecked, 'other fit')} had no cross-check." if unchecked else ""
    header = ["Comparison", "Model", "Refitted by", "Log-likelihood", "Coefficients", "Result"]
    return doc.table("Differences from a second, independent implementation.", header, rows, note, "lllrrl", keys=2)


def _gap(difference: float | None) -> str | None:
    if difference is None:
        return None
    return "<\u00a010⁻⁶" if abs(difference) < 1e-6 else number(abs(difference), 2)
