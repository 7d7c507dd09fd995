"""What a reader of the answer alone must also know, and why a comparison was refused."""

from lrreport.errors import counted
from lrreport.report.markup import Markup, joined, markup, named, remark
from lrreport.report.sections import missing_words, shared
from lrreport.results.base import errors_in
from lrreport.results.comparison import Comparison


def cautions(comparison: Comparison) -> Markup:
    """What a reader of the answer alone must also know."""
    return joined([missing_words.in_brief(comparison), doubt(comparison), instability(comparison)])


def doubt(comparison: Comparison) -> Markup:
    """Why the headline should not be relied on, which happens only to a calibration that the plan names."""
    reason = getattr(getattr(comparison.tests, comparison.calibration or "", None), "doubt", None)
    return markup("**This p-value is doubtful.** {}", remark(reason)) if reason else Markup()


def instability(comparison: Comparison) -> Markup:
    """What overturns the conclusion, if anything does."""
    variants = [name for name, each in comparison.sensitivity.items() if each.flips and not each.repair]
    repairs = [each.repair for each in comparison.sensitivity.values() if each.flips and each.repair]
    units, unit = (comparison.influence.flips, comparison.influence.unit) if comparison.influence else ([], None)
    count = len(units) + (comparison.influence.unnamed.flips if comparison.influence else 0)
    causes = [
        variants
        and markup("under the sensitivity {} {}", "analyses" if variants[1:] else "analysis", shared.names(variants)),
        repairs and f"with {' or '.join(repairs)}, which a check of fit prompted",
        count == 1
        and (
            markup("without {} {}", unit or "row", named(units[0]))
            if units
            else f"without one {'unit' if unit else 'row'}"
        ),
        count > 1 and f"without any one of {counted(count, 'unit' if unit else 'row')}",
    ]
    said = joined(causes, ", and ")
    return markup("**The conclusion is not stable:** it changes {}.", said) if said else said


def refusal(comparison: Comparison) -> Markup:
    causes = (remark(finding.message) for finding in errors_in(comparison.findings))
    return markup("**Refused: no test is reported.** {}", joined(causes))


def alternative(comparison: Comparison) -> Markup:
    return joined(dict.fromkeys(remark(each.remedy) for each in errors_in(comparison.findings)))
