"""Whether two models' likelihoods are statements about the same thing."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from lrreport.arrays import Array
from lrreport.errors import counted, listing
from lrreport.models.assembled import Assembled
from lrreport.results.base import Code, Finding
from lrreport.results.comparison import Check


class Outcome(NamedTuple):
    detail: str
    status: Literal["passed", "repaired", "failed"] = "passed"
    code: Code | None = None
    remedy: str | None = None


def _refuse(code: Code, cause: str, remedy: str) -> Outcome:
    return Outcome(cause, "failed", code, remedy)


def check_comparable(first: Assembled, second: Assembled) -> tuple[list[Check], list[Finding]]:
    checks, findings = [], []
    for item, check in _CHECKS.items():
        detail, status, code, remedy = check(first, second)
        checks.append(Check(item=item, status=status, detail=detail))
        if code:
            severity: Literal["error", "note"] = "error" if status == "failed" else "note"
            findings.append(Finding(code=code, severity=severity, message=detail, remedy=remedy))
    return checks, findings


def same(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first, second) or np.array_equal(first, second, equal_nan=True)  # the first is the quicker


def _each(first: Assembled, second: Assembled, has: Callable[[Assembled], object], verb: str = "has") -> str:
    return f"{first.name!r} {verb} {has(first)} and {second.name!r} {verb} {has(second)}"


def _rows(first: Assembled, second: Assembled) -> Outcome:
    rows = first.rows
    units = f" from {counted(rows.unit_count, 'unit')} ({rows.unit})" if rows.unit else ""
    detail = f"Both models are fitted to the same {counted(rows.count, 'row')}{units}."
    if any(finding.code == "rows_dropped" for finding in rows.findings):
        return Outcome(f"{detail} A row that is incomplete for either model is left out of both.", "repaired")
    return Outcome(detail)


def _response(first: Assembled, second: Assembled) -> Outcome:
    one, other = first.response, second.response
    if not same(one.observed, other.observed):
        return _refuse(
            "response_mismatch",
            f"The responses differ: {_each(first, second, lambda model: model.response.node)}.",
            "Give both models one response. Write a transformation in the formula itself, as log(y), and a change "
            "from baseline as offset(baseline).",
        )
    if transformed := [str(response.node) for response in (one, other) if response.log_jacobian is not None]:
        return Outcome(
            f"The Jacobian of {listing(dict.fromkeys(transformed))} is included, so each likelihood is a density "
            "of the untransformed response.",
            "repaired",
            "jacobian",
        )
    return Outcome(f"Both describe {one.node}.")


def _measure(first: Assembled, second: Assembled) -> Outcome:
    words = {"mass": "a probability", "density": "a density"}
    if first.response.measure != second.response.measure:
        return _refuse(
            "measure_mismatch",
            f"{_each(first, second, lambda model: words[model.response.measure], 'gives')}. A density changes with "
            "the unit of measurement and a probability does not, so their ratio has no meaning.",
            "Compare two discrete families (such as poisson and negative_binomial) or two continuous ones.",
        )
    binomial = all(model.spec.traits.has_trials for model in (first, second))
    if binomial and not same(first.response.trials, second.response.trials):
        return _refuse(
            "measure_mismatch",
            "The two models group the trials differently, so their likelihoods count different events.",
            "Write the response of both in the same way, grouped or ungrouped.",
        )
    if first.spec.traits.has_risk_sets and second.spec.traits.has_risk_sets:
        return Outcome("Both give the probability of the order of the events.")
    if first.spec.is_matched and second.spec.is_matched:
        return Outcome("Both give the probability of each set's cases, given their number.")
    return Outcome(f"Both give {words[first.response.measure]}, with every constant.")


def _weights(first: Assembled, second: Assembled) -> Outcome:
    def words(model: Assembled) -> str:
        kinds = (f"{kind.replace('_', ' ')} {column}" for kind, column in model.spec.weights.items())
        return listing(kinds) or "no weights"

    one, other, frame = first.spec.weights, second.spec.weights, first.rows.frame
    if one.keys() != other.keys() or not all(frame[one[kind]].equals(frame[other[kind]]) for kind in one):
        return _refuse(
            "weights_mismatch",
            f"The weights differ: {_each(first, second, words)}.",
            "Give both models the same weights. Other weights can be tried as a sensitivity variant.",
        )
    return Outcome(f"Both have {words(first)}." if one else "Neither has weights.")


def _offsets(first: Assembled, second: Assembled) -> Outcome:
    def words(model: Assembled) -> str:
        return listing(f"offset({node})" for node in model.spec.formula.offsets) or "no offset"

    one, other = first.designs["mean"], second.designs["mean"]
    if not (one.stated_offset - other.stated_offset).any():
        return Outcome(f"Both have {words(first)}." if first.spec.formula.offsets else "Neither has an offset.")
    for model, design in ((second, other), (first, one)):
        if design.express_offset(one.stated_offset, other.stated_offset) is not None:
            return Outcome(f"The offsets differ only by what {model.name!r} estimates.")
    return _refuse(
        "offset_mismatch",
        f"The offsets differ: {_each(first, second, words)}, and neither model estimates the difference.",
        "Give both the same offset, or test it by entering the same variable as a term of the larger model.",
    )


def _censoring(first: Assembled, second: Assembled) -> Outcome:
    words = first.response.censoring_words
    if not same(first.response.censoring, second.response.censoring):
        if words == second.response.censoring_words and not same(first.response.observed, second.response.observed):
            return Outcome("It cannot be compared, since the responses differ.", "failed")
        return _refuse(
            "censoring_mismatch",
            f"The models differ in what could be observed. In {first.name!r}: {words}. "
            f"In {second.name!r}: {second.response.censoring_words}.",
            "Give both the same events, follow-up, entry times and truncation.",
        )
    return Outcome("Neither has censoring or truncation." if words == "none" else f"The same in both: {words}.")


def _objective(first: Assembled, second: Assembled) -> Outcome:
    if first.objective != second.objective:
        return _refuse(
            "objective_mismatch",
            f"{_each(first, second, lambda model: f'a {model.objective}', 'maximises')}, which are not on one scale.",
            "Fit both by the same method: the same estimation, and two quasi, two Cox or two full-likelihood models.",
        )
    if not same(first.distribution.objective_basis, second.distribution.objective_basis):
        return _refuse(
            "objective_mismatch",
            f"Each model's {first.objective} conditions on something different, so they cannot be subtracted.",
            "Give both the same strata and the same handling of ties.",
        )
    return Outcome(f"Both maximise a {first.objective}.")


_CHECKS = {
    "Rows and units": _rows,
    "Response": _response,
    "Measure": _measure,
    "Weights": _weights,
    "Offsets": _offsets,
    "Censoring": _censoring,
    "Objective": _objective,
}
