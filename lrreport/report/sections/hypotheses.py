"""The family of confirmatory hypotheses: the verdict on each, and how they were tested together."""

from lrreport.errors import counted
from lrreport.report.document import Document
from lrreport.report.markup import Markup, joined, markup, strong
from lrreport.report.numbers import exact, number, p_value, percent
from lrreport.report.sections import headline, shared
from lrreport.report.sections.columns import Columns
from lrreport.results import Results
from lrreport.results.hypotheses import Hypothesis

OUTCOMES = {"shown": "Shown", "not_shown": "Not shown", "not_tested": "Not tested"}


def table(doc: Document, results: Results) -> Markup:
    every, looks = results.hypotheses.values(), bool(results.look and results.look.number)
    adjusted = len(every) > 1 or any(each.p_adjusted != each.p for each in every)
    levels = list(dict.fromkeys(number(each.alpha) for each in every if looks))
    rows = [
        [
            joined([_named(doc, results, name, each), each.as_registered and "(as registered)"]),
            _test(results, each),
            _estimate(results, each),
            p_value(each.p, each.own_alpha or each.alpha, _replicates(results, each)),
            p_value(each.p_adjusted, each.alpha) if adjusted else None,
            joined(
                [
                    (strong if each.outcome == "shown" else str)(OUTCOMES[each.outcome]),
                    len(levels) > 1 and f"(at {number(each.alpha)})",
                ]
            ),
        ]
        for name, each in results.hypotheses.items()
    ]
    level = levels[0] if len(levels) == 1 else "given beside each outcome"
    note = [
        bool(levels) and f"Adjusted p-values are read against this look’s nominal level, {level}.",
        any(each.outcome == "not_tested" for each in every)
        and "No α reached a hypothesis that was not tested, so its p-value is for description only.",
        any(each.own_alpha for each in every)
        and "With an α of its own, a p-value counts as p × the plan’s α / its own.",
    ]
    header = ["Hypothesis", "Test", "Estimate (limits)", "p", "Adjusted p", "Outcome"]
    return doc.table("Confirmatory results, in the order of testing.", header, rows, joined(note), align="llrrrl")


def _named(doc: Document, results: Results, name: str, hypothesis: Hypothesis) -> object:
    return doc.link("comparison", hypothesis.comparison, name) if hypothesis.comparison in results.comparisons else name


def _replicates(results: Results, hypothesis: Hypothesis) -> int | None:
    comparison = results.comparisons.get(hypothesis.comparison)
    return headline.replicates(comparison) if comparison and not hypothesis.contrast else None


def _test(results: Results, hypothesis: Hypothesis) -> object:
    comparison = results.comparisons.get(hypothesis.comparison)
    if comparison is None or hypothesis.as_registered:
        return "That of the registered plan"
    if comparison.verdict == "refused":
        return strong("Refused")
    if not (contrast := comparison.contrasts.get(hypothesis.contrast or "")):
        name = shared.capital(shared.CALIBRATIONS.get(comparison.calibration or "", "none"))
        first = next((each for each in comparison.contrasts.values() if each.planned), None)
        return joined([name, first and "all" in first.rows and f"estimate: {first.description}"], "; ")
    scale = Columns(results, comparison).contrast_scale(contrast)
    margin = contrast.margin is not None and f"margin {exact(scale.factor * contrast.margin)}"
    side = {"two-sided": "", "equivalence": "equivalence"}.get(contrast.alternative, "one-sided")
    own = hypothesis.own_alpha and f"α\u00a0=\u00a0{exact(hypothesis.own_alpha)}"
    at = (f"at {column} {value}" for column, value in contrast.at.items() if not contrast.label)
    row = hypothesis.row != "all" and hypothesis.row
    units = scale.percent and "in percentage points"
    return joined([joined([contrast.description, *at, row, units], ", "), side, margin, own], "; ")


def _estimate(results: Results, hypothesis: Hypothesis) -> str | None:
    """Beside a test of the two models stands its comparison's first planned contrast, if that is one effect."""
    if hypothesis.as_registered or (comparison := results.comparisons.get(hypothesis.comparison)) is None:
        return None
    planned = (name for name, each in comparison.contrasts.items() if each.planned)
    contrast = comparison.contrasts.get(hypothesis.contrast or next(planned, ""))
    if contrast is None or (estimate := contrast.rows.get(hypothesis.row or "all")) is None:
        return None
    scale = Columns(results, comparison).contrast_scale(contrast)
    return scale.with_interval(estimate)


def multiplicity(results: Results) -> str:
    family, count = results.family, len(results.hypotheses)
    if all(each.features for each in results.comparisons.values()):
        return f"Each comparison has its own false discovery rate, of {percent(results.settings.alpha)}."
    level = f"Tests were read at α\u00a0=\u00a0{exact(family.alpha if family else results.settings.alpha)}."
    if family is None or family.method not in shared.MULTIPLICITY:
        return f"{level} No p-value was adjusted for the number of comparisons."
    if count == 1:
        return f"{level} One hypothesis was prespecified, so no p-value was adjusted for multiplicity."
    refused = any(each.p is None for each in results.hypotheses.values())
    return (
        f"{level} The p-values of the {counted(count, 'prespecified hypothesis', 'prespecified hypotheses')} were "
        f"adjusted by {shared.MULTIPLICITY[family.method]}. Other p-values, and intervals that are not called "
        "simultaneous, are unadjusted." + " A refused comparison stays in that family, with a p-value of one." * refused
    )


def in_brief(results: Results) -> Markup:
    """For the first page: how the family was adjusted, and which look this is."""
    family, look, count = results.family, results.look, len(results.hypotheses)
    said: list[object] = []
    if family and count > 1:
        method = shared.MULTIPLICITY.get(family.method)
        said.append(f"The {count} hypotheses are " + (f"adjusted by {method}." if method else "not adjusted."))
    if look and look.number:
        information = percent(look.information[look.number - 1], 0)
        said.append(markup("**Look {} of {}**, at {} of the information.", look.number, len(look.stages), information))
        said.append("Estimates and limits are not adjusted for stopping.")
    elif look and results.mode == "real":
        said.append(markup("**This unblinded run is none of the {} planned looks, and spent no α.**", len(look.stages)))
    if look and look.undeclared:
        said.append(
            markup("**The log has {} that spent no α.**", counted(len(look.undeclared), "earlier unblinded run"))
        )
    return joined(said)
