"""Covariates that make a model's estimates wrong, however well it fits."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.errors import counted
from lrreport.models.assembled import Assembled
from lrreport.plan.schema import Data
from lrreport.plan.syntax import Call, Name, Node, children, columns_in
from lrreport.plan.usage import columns_behind
from lrreport.results.base import Finding

_SAME_ORDER = 0.999  # a rank correlation with the time above this marks a copy of it, in other units or rounded
_FEWEST_TIMES = 15  # distinct ones, below which such a correlation could be chance or design
_ROWS_COMPARED = 5000  # the first, which are enough to show a copy
_MANY_SETS = 10
_SMALL_SET = 10  # observations. With m in each set, a log odds ratio is too large by about 1 / (m − 1)
_BIASED_BY_SETS = ("binomial", "quasibinomial", "beta_binomial", "ordinal", "multinomial", "cox", "fine_gray")


def outcome_as_covariate(model: Assembled) -> list[Finding]:
    """Refuse a model of times to an event that has the time or the event on the right of its formula."""
    response, data = model.spec.formula.response, model.rows.dataset.spec
    if model.events is None or response is None:
        return []
    parts, start = [response], None
    if isinstance(response, Call) and response.function in ("Surv", "Interval"):
        parts, start = list(response.arguments[-2:]), response.arguments[0] if len(response.arguments) == 3 else None
    formulas = model.spec.formulas.values()
    nodes = [node for each in formulas for term in (*each.terms, each.offsets, each.strata) for node in term]
    nodes += model.spec.formula.changepoints
    right = columns_in(*nodes)
    for part in parts:
        own, behind = set(columns_in(part)), _file_columns(data, columns_in(part))
        if behind and behind <= _file_columns(data, right):
            found = [node for node in nodes if behind & _file_columns(data, columns_in(node))]
            if not (start and part is parts[0] and _is_split(model, start, parts, found)):
                return [_outcome(model, str(found[-1]), part)]
        elif len(own) == 1 and own <= set(right) and not start:
            return [_outcome(model, own.pop(), part)]
    # Bounds, and censored Gaussian values, are measurements, which a dose may well predict closely.
    is_follow_up = isinstance(response, Call) and response.function == "Surv" and model.spec.family != "gaussian"
    if is_follow_up and not start and (copy := _copy_of_time(model, right)):
        return [_outcome(model, copy, parts[0])]
    return []


def _file_columns(data: Data, names: Iterable[str]) -> set[str]:
    """The columns of the files from which `names` are derived."""
    return columns_behind(data, names) - data.derive.keys()


def _is_split(model: Assembled, start: Node, parts: list[Node], functions: list[Node]) -> bool:
    """Whether follow-up is split so that each function of the end time has one value in each risk set.

    It is then a function of time itself, and gives a proper time-varying effect.
    """
    frame, data, (end, status) = model.rows.frame, model.rows.dataset.spec, parts

    def values(node: Node) -> Array:
        found = model.distribution.evaluator.values(node, frame)
        return found.codes[None] if isinstance(found, pd.Categorical) else found

    spans = pd.DataFrame({"start": values(start)[0], "end": values(end)[0]})
    events, clock = np.unique(spans.end[values(status)[0] == 1]), _file_columns(data, columns_in(start, end))

    def of_time(node: Node) -> list[Node]:
        """The largest parts of an expression that read the end time and nothing but the two times."""
        read = _file_columns(data, columns_in(node))
        if read <= _file_columns(data, columns_in(start)) or not read & clock:
            return []
        if read <= clock:
            return [node]
        return [end] if isinstance(node, Name) else [part for child in children(node) for part in of_time(child)]

    for node in {part for function in functions for part in of_time(function)}:
        ranges = spans.groupby(list(values(node))).agg({"start": "min", "end": "max"})
        begun, ended = (np.searchsorted(np.sort(ranges[side]), events) for side in ("start", "end"))
        if (begun - ended > 1).any():
            return False
    return True


def _copy_of_time(model: Assembled, names: Iterable[str]) -> str | None:
    frame, times = model.rows.frame, pd.Series(model.response.observed[:_ROWS_COMPARED])
    if times.nunique() < _FEWEST_TIMES:
        return None
    ranks = times.rank().to_numpy()
    heads = {name: frame[name].iloc[:_ROWS_COMPARED] for name in names if frame[name].dtype == float}
    varying = (name for name, head in heads.items() if head.nunique() > 1)
    return next((name for name in varying if abs(np.corrcoef(heads[name].rank(), ranks)[0, 1]) > _SAME_ORDER), None)


def _outcome(model: Assembled, covariate: str, part: Node) -> Finding:
    return Finding(
        code="outcome_as_covariate",
        severity="error",
        message=f"{model.name!r} has {covariate} on the right of its formula, and that carries the outcome, {part}. "
        "It is known only when follow-up ends, so it would predict the outcome from itself.",
        remedy="Remove it. For an effect that changes with time, split the follow-up into Surv(start, stop, event) "
        "and use the period as the covariate; or in a Cox model write x:log(elapsed()).",
    )


def many_nuisance_parameters(smaller: Assembled, larger: Assembled) -> list[Finding]:
    """The incidental parameter problem (Neyman and Scott 1948): a coefficient for each of many small sets.

    Maximum likelihood is then inconsistent, except for least squares and Poisson models. In matched pairs it gives
    the square of the odds ratio (Breslow and Day 1980, section 7.1).
    """
    if larger.spec.family not in _BIASED_BY_SETS:
        return []
    design, trials = larger.designs["mean"], larger.response.trials
    observations = larger.rows.count if trials is None else trials @ larger.rows.copies
    for term in set(smaller.spec.formula.terms) & set(larger.spec.formula.terms):
        sets = 1 + sum(column.term == term for column in design.columns)
        factors = all(node in design.coding.levels for node in term)
        if factors and sets >= _MANY_SETS and observations < _SMALL_SET * sets:
            name = ", ".join(columns_in(*term))
            conditional = {
                **dict.fromkeys(("cox", "fine_gray"), f"strata({name})"),
                "binomial": f"conditional logistic regression, with strata({name})",
            }.get(larger.spec.family, f"a random effect, (1 | {name.replace(', ', ':')})")
            message = (
                f"{name} gives {counted(sets, 'set')} of about {observations / sets:.0f} observations a coefficient "
                "each. That biases the other estimates away from zero, by up to double for pairs, and inflates G²."
            )
            remedy = f"In place of these terms use {conditional}."
            return [Finding(code="many_nuisance_parameters", severity="warning", message=message, remedy=remedy)]
    return []
