"""Which columns of a comparison are imputed, which follow them, and which a row must have."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.dataset import Dataset
from lrreport.data.expressions import numbers
from lrreport.models.inverses import INVERSES
from lrreport.plan import schema
from lrreport.plan.syntax import Binary, Call, Name, Node, Unary, columns_in, has_call

_INVERSES = INVERSES | {"sqrt": np.square}


@dataclass(frozen=True)
class Roles:
    covariates: tuple[str, ...]  # the columns behind the covariates and the auxiliary columns
    response: str | None  # the column in which a missing response is imputed, if there is one
    equation: Node | None  # the response in terms of that column and the covariates
    required: tuple[str, ...]

    @property
    def imputable(self) -> list[str]:
        return [name for name in (*self.covariates, *filter(None, [self.response])) if name not in self.required]


def roles_of(dataset: Dataset, models: Sequence[schema.Model], using: Sequence[str]) -> Roles:
    """What tells rows apart or weighs them is never imputed, nor is a response of several columns or a censored one."""
    formulas = [formula for model in models for formula in model.formulas.values()]
    nodes = [node for each in formulas for node in (*each.strata, *(n for term in each.random for n in term.group))]
    required = [*columns_in(*nodes), *(column for model in models for column in model.weights.values())]
    required += [model.correlation.time for model in models if model.correlation and model.correlation.time]
    named = [name for formula in formulas for name in formula.covariates if name in dataset.frame]
    covariates = sources_of(dataset, [*named, *using])
    stated = models[-1].formula.response
    assert stated is not None
    response, equation = None, None
    if not any(model.correlation or model.traits.is_timed for model in models):
        for equation in (_written_out(dataset, stated), stated):
            own = [name for name in columns_in(equation) if name not in covariates and name in dataset.frame]
            if len(own) == 1 and is_solvable(equation, own[0], dataset.frame):
                response = own[0]
                break
    if response is None:
        equation, required = None, [*required, *columns_in(stated)]
    return Roles(tuple(covariates), response, equation, tuple(dict.fromkeys(required)))


def _follows(dataset: Dataset, name: str) -> bool:
    """A complete derived column needs nothing behind it, and one that is scaled cannot be computed again."""
    expression = dataset.spec.derive.get(name)
    if expression is None or not columns_in(expression) or not dataset.frame[name].isna().any():
        return False
    return not has_call({"scale"}, expression)


def sources_of(dataset: Dataset, names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        found += sources_of(dataset, columns_in(dataset.spec.derive[name])) if _follows(dataset, name) else [name]
    return list(dict.fromkeys(found))


def _written_out(dataset: Dataset, node: Node) -> Node:
    """With the expression of each derived column in the place of its name."""
    match node:
        case Name(name) if _follows(dataset, name):
            return _written_out(dataset, dataset.spec.derive[name])
        case Call():
            return replace(node, arguments=tuple(_written_out(dataset, each) for each in node.arguments))
        case Binary():
            return replace(node, left=_written_out(dataset, node.left), right=_written_out(dataset, node.right))
        case Unary():
            return replace(node, operand=_written_out(dataset, node.operand))
    return node


def is_solvable(node: Node, name: str, frame: pd.DataFrame) -> bool:
    """Whether the column enters once, and only through arithmetic and functions that can be undone."""
    match node:
        case Call(function, (inner,)) if function in _INVERSES:
            return is_solvable(inner, name, frame)
        case Unary("-", inner):
            return is_solvable(inner, name, frame)
        case Binary("+" | "-" | "*" | "/", left, right) if frame[name].dtype == float:
            sides = [side for side in (left, right) if name in columns_in(side)]
            return len(sides) == 1 and is_solvable(sides[0], name, frame)
    return node == Name(name)


def solved(node: Node, name: str, values: Array, frame: pd.DataFrame) -> Array:
    """The column `name` at which `node` has these values, in each row."""
    match node:
        case Call(function, (inner,)):
            return solved(inner, name, _INVERSES[function](values), frame)
        case Unary(_, inner):
            return solved(inner, name, -values, frame)
        case Binary(operator, left, right) if name in columns_in(left):
            undo = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}[operator]
            return solved(left, name, undo(values, numbers(right, frame)), frame)
        case Binary(operator, left, right):
            other = numbers(left, frame)
            if operator in "+*":
                return solved(right, name, values - other if operator == "+" else values / other, frame)
            return solved(right, name, other - values if operator == "-" else other / values, frame)
    return values
