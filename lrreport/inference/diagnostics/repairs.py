"""Sensitivity variants of lrreport's own, which mend a mean that the checks of shape and link put in doubt.

No calibration allows for a wrong mean. A curve in a covariate that differs between groups, for one, passes for an
interaction (Lubinski and Humphreys 1990). So the comparison is repeated with the obvious repair.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lrreport.data.analysis_set import UNSTATED
from lrreport.errors import InputError, listing
from lrreport.inference.diagnostics.adequacy import LINK, SHAPE, spline_in
from lrreport.inference.pair import Pair, prepare_pair
from lrreport.inference.tested import Tested
from lrreport.models.kinds import revised
from lrreport.plan import schema
from lrreport.plan.families import FAMILIES, LinkName
from lrreport.plan.formula import Formula
from lrreport.plan.syntax import columns_in
from lrreport.results.base import Finding
from lrreport.results.comparison import Variant
from lrreport.results.fit import Adequacy

_HINT_OF_A_CURVE = 0.1  # a check's p-value; a tested interaction takes up much of a curve, so that the check is weak
_SPLINE_DF, _ROWS_PER_DF = (3, 5), 20  # a spline that is too stiff leaves some of the curve to the interaction
_BETTER_LINK = 1.0  # the gain in log-likelihood that makes another link a repair


@dataclass(frozen=True, eq=False)
class Repair:
    words: str  # "a spline in age"
    variant: schema.Variant
    pair: Pair

    @property
    def name(self) -> str:
        return f"With {self.words} (lrreport’s own)"

    def marked(self, record: Variant) -> Variant:
        """A spline holds the straight line, so that line's aliasing is no news."""
        findings = [finding for finding in record.findings if finding.code != "aliased"]
        return record.model_copy(update={"repair": self.words, "findings": findings})


def repairs(tested: Tested, adequacy: Adequacy | None, alpha: float) -> Iterator[Repair]:
    """`adequacy` is the larger model's. Between non-nested models, shape and link may be the very question."""
    pair = tested.pair
    if pair.nesting is None or adequacy is None:
        return
    checks = adequacy.checks
    shapes = {check.name.removeprefix(SHAPE): check for check in checks if check.name.startswith(SHAPE)}
    suspects = _in_tested_interactions(pair) if tested.p is not None and tested.p <= alpha else set()
    curved = [
        name
        for name, check in shapes.items()
        if check.failed or (name in suspects and (check.p or 0) < _HINT_OF_A_CURVE)
    ]
    if any(check.failed and check.name == LINK for check in checks):
        if link := _better_link(tested):
            variant = schema.Variant.model_construct(link=link)
            yield from _repair(f"the {link} link", variant, variant, pair)
        else:
            curved = curved or list(shapes)
    if curved:
        # Where the test is of a covariate's own effect or shape, its spline belongs to the alternative alone.
        shared = [name for name in curved if _own_terms(pair.smaller.spec, name) >= _own_terms(pair.larger.spec, name)]
        shared = [name for name in shared if name in pair.smaller.spec.formula.covariates]
        words = f"{'splines' if curved[1:] else 'a spline'} in {listing(curved)}"
        df = int(np.clip(pair.larger.rows.count // (_ROWS_PER_DF * len(curved)), *_SPLINE_DF))
        yield from _repair(words, _adding_splines(shared, df), _adding_splines(curved, df), pair)


def _repair(words: str, smaller: schema.Variant, larger: schema.Variant, pair: Pair) -> Iterator[Repair]:
    rows = pair.larger.rows
    changed = {
        model.name: (larger if model.name == pair.larger.name else smaller).applied_to(model.spec)
        for model in pair.stated
    }
    with suppress(InputError):  # the repaired model is past a limit
        if (mended := prepare_pair(rows.dataset, changed, rows.wheres, None if rows.is_counted else UNSTATED)).nesting:
            yield Repair(words, larger, mended)


def _adding_splines(names: list[str], df: int) -> schema.Variant:
    return schema.Variant.model_construct(add=Formula(None, tuple((spline_in(name, df),) for name in names)))


def _own_terms(model: schema.Model, name: str) -> set[object]:
    return {term for term in model.formula.terms if columns_in(*term) == (name,)}


def _in_tested_interactions(pair: Pair) -> set[str]:
    added = pair.larger.spec.formula.minus(replace(pair.smaller.spec.formula, random=())).terms
    return {name for term in added if len(names := columns_in(*term)) > 1 for name in names}


def _better_link(tested: Tested) -> LinkName | None:
    """The family's link under which the larger model fits best, if that is clearly better than its own."""
    larger = tested.pair.larger
    maxima: dict[LinkName, float] = {}
    for link in FAMILIES[larger.spec.family].links:
        with suppress(InputError):  # the link cannot take this response
            other = revised(larger, link=link)
            if (fits := other.model.fit(other.sample)).converged[0]:
                maxima[link] = float(fits.loglik[0])
    best = max(maxima, key=maxima.__getitem__, default=None)
    return best if best and maxima[best] > tested.fits[1].maximum + _BETTER_LINK else None


def with_outcomes(finding: Finding, variants: Mapping[str, Variant]) -> Finding:
    """A lack of fit, with what became of the conclusion under each repair."""
    mended = [each for each in variants.values() if each.repair and each.verdict == "valid"]
    if finding.code != "lack_of_fit" or not mended:
        return finding
    outcomes = " ".join(
        f"With {each.repair}, the conclusion {'changes' if each.flips else 'holds'}." for each in mended
    )
    remedy = "Report both results." if any(each.flips for each in mended) else "Compare the estimates under the repair."
    return finding.model_copy(update={"message": f"{finding.message} {outcomes}", "remedy": remedy})
