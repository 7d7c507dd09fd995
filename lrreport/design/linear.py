"""Linear functions of named coefficients, and linear restrictions on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrreport.arrays import Array
from lrreport.errors import suggestion, wrong
from lrreport.plan.syntax import Binary, Node, Number, Unary


def linear_form(node: Node, names: Sequence[str]) -> Array:
    """The weight of each name in `node`, then its constant. An equation `a = b` gives the form of `a − b`."""
    match node:
        case Number(value):
            return np.r_[np.zeros(len(names)), value]
        case Unary("-", operand):
            return -linear_form(operand, names)
        case Binary("+" | "-" | "=" | "*" | "/" as operator, left, right):
            first, second = linear_form(left, names), linear_form(right, names)
            if operator in "+-=":
                return first + second if operator == "+" else first - second
            if not second[:-1].any() and (operator == "*" or second[-1]):
                return first * second[-1] if operator == "*" else first / second[-1]
            if operator == "*" and not first[:-1].any():
                return first[-1] * second
            raise wrong(f"{node} is not linear in the coefficients.", "Multiply or divide by plain numbers only.")
    # The parts of an interaction may come in any order.
    wanted = sorted(str(node).split(":"))
    if not (places := [place for place, name in enumerate(names) if sorted(name.split(":")) == wanted]):
        raise wrong(f"The model has no coefficient {str(node)!r}.", suggestion(str(node), names))
    return np.eye(1, len(names) + 1, places[0])[0]


def echelon(forms: Array, tolerance: float = 1e-9) -> tuple[Array, list[int]]:
    """Equivalent forms, each solved for a coefficient of its own, the last possible. Dependent ones are dropped.

    Returns the forms, which end in their constants, and the coefficient of each. Raises ValueError if they conflict.
    """
    sizes = np.abs(forms[:, :-1]).max(axis=1, keepdims=True, initial=0)
    forms = forms / np.where(sizes > 0, sizes, 1)
    largest = np.abs(forms[:, -1]).max(initial=0)
    pivots: list[int] = []
    for column in reversed(range(forms.shape[1] - 1)):
        done = len(pivots)
        if done < len(forms) and np.abs(forms[done:, column]).max() > tolerance:
            best = done + np.abs(forms[done:, column]).argmax()
            pivot = forms[best] / forms[best, column]
            forms[best] = forms[done]
            forms -= np.outer(forms[:, column], pivot)
            forms[done] = pivot
            pivots.append(column)
    if (np.abs(forms[len(pivots) :, -1]) > tolerance * largest).any():
        raise ValueError("the forms conflict")
    solved = forms[: len(pivots)][::-1].copy()
    solved[:, :-1][np.abs(solved[:, :-1]) <= tolerance] = 0
    return solved, pivots[::-1]


@dataclass(frozen=True, eq=False)
class Solutions:
    """The coefficients that meet some restrictions: `shift + span @ coefficients[free]`."""

    free: Array
    span: Array
    shift: Array


def solutions(restrictions: Sequence[Node], names: Sequence[str]) -> Solutions:
    forms = np.array([linear_form(node, names) for node in restrictions]).reshape(-1, len(names) + 1)
    try:
        solved, pivots = echelon(forms, tolerance=1e-13)
    except ValueError:
        raise wrong("The restrictions contradict each other.", "Remove or correct one of them.") from None
    free = np.delete(np.arange(len(names)), pivots)
    span, shift = np.eye(len(names))[:, free], np.zeros(len(names))
    span[pivots], shift[pivots] = -solved[:, free], -solved[:, -1]
    return Solutions(free, span, shift)
