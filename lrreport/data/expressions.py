"""Expressions, computed on every row at once.

A comparison with a missing number is missing, and `and`, `or` and `not` follow three-valued logic. Blank text is
unequal to every value. An operation without a finite result is an error, in the rows where that result is needed.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.arrays import BooleanArray

from lrreport.data import rounding
from lrreport.data.dates import days_of
from lrreport.data.levels import as_factor, level_of, recoded, sorted_levels, text_of
from lrreport.data.rounding import Floats
from lrreport.errors import InputError, listing, suggestion, wrong
from lrreport.plan.dates import literal_day
from lrreport.plan.fields import number_in
from lrreport.plan.syntax import (
    CONSTANTS,
    Binary,
    Call,
    Missing,
    Name,
    Node,
    Number,
    Text,
    Unary,
    Values,
    columns_in,
    constant,
)

Vector = Floats | BooleanArray | pd.Categorical
Special = Callable[[Call], pd.Series | None]

_ARITHMETIC: dict[str, Callable[..., Floats]] = {"*": np.multiply, "/": np.divide, "^": np.power}
_ARITHMETIC |= {"+": rounding.add, "-": lambda first, second: rounding.add(first, -second)}
_FUNCTIONS = {name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "sqrt", "exp", "abs", "sin", "cos")}
_FUNCTIONS |= {"floor": rounding.floor}
_EXTREMES = {"min": (np.minimum, np.fmin), "max": (np.maximum, np.fmax)}  # the second passes over missing values
_COMPARISONS = {"==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def evaluate(node: Node, frame: pd.DataFrame, special: Special | None = None) -> pd.Series:
    """Numbers as float64, text as a categorical, a condition as nullable booleans. `special` may answer any call."""
    return pd.Series(_Rows(frame, special).value(node), index=frame.index, name=str(node), copy=False)


def numbers(node: Node, frame: pd.DataFrame, special: Special | None = None) -> Floats:
    """The expression as float64, a condition being 0 or 1."""
    return _Rows(frame, special).numbers(node)


def condition(node: Node, frame: pd.DataFrame, needed: NDArray[np.bool_] | bool = True) -> BooleanArray:
    """Outside the `needed` rows, what cannot be computed is missing and no error."""
    return _Rows(frame, None, needed).condition(node)


def rows_named(rows: pd.Index) -> str:
    """`row 7`, or `rows 7, 9 and 120 more`."""
    shown = [*map(str, rows[:5]), *([f"{len(rows) - 5:,} more"] if len(rows) > 5 else [])]
    return f"row{'s' * (len(rows) > 1)} {listing(shown)}"


@dataclass(frozen=True)
class _Rows:
    frame: pd.DataFrame
    special: Special | None
    needed: NDArray[np.bool_] | bool = True  # false in the rows that take another branch

    def where(self, rows: NDArray[np.bool_]) -> "_Rows":
        return replace(self, needed=rows & self.needed)

    def value(self, node: Node) -> Vector:
        match node:
            case Name(name) if name in CONSTANTS and name not in self.frame:
                return np.full(len(self.frame), CONSTANTS[name])
            case Name(name):
                if name not in self.frame:
                    raise wrong(f"There is no column {name!r}.", suggestion(name, self.frame.columns))
                return _vector(self.frame[name])
            case Number() | Missing():
                return np.full(len(self.frame), getattr(node, "value", np.nan))
            case Text(text):
                return recoded(np.zeros(len(self.frame), np.int8), [text], [text] if text else [])
            case Unary("-", operand):
                return -self.numbers(operand)
            case Unary("not", operand):
                return ~self.condition(operand)
            case Unary(_, operand):
                return _known(pd.isna(self.value(operand)))
            case Binary("and", left, right):
                first = self.condition(left)
                return first & self.where(first.to_numpy(bool, na_value=True)).condition(right)
            case Binary("or", left, right):
                first = self.condition(left)
                return operator.or_(first, self.where(~first.to_numpy(bool, na_value=False)).condition(right))
            case Binary("in", left, Values(items)):
                return reduce(operator.or_, (self.compared("==", left, item) for item in items))
            case Binary("!=", left, right):
                return ~self.compared("==", left, right)
            case Binary(sign, left, right) if sign in _COMPARISONS:
                return self.compared(sign, left, right)
            case Binary(sign, left, right) if sign in _ARITHMETIC:
                return self.computed(node, _ARITHMETIC[sign], self.numbers(left), self.numbers(right))
            case Call():
                return self.called(node)
        raise wrong(f"{node} cannot be computed here.", "Use columns, numbers, operators and functions.")

    def numbers(self, node: Node) -> Floats:
        if (day := literal_day(node)) is not None:
            return np.full(len(self.frame), day)
        if isinstance(value := self.value(node), pd.Categorical):
            raise wrong(
                f"{node} is text ({listing(value.categories[:4])}) where a number is needed.",
                f"Declare it with `type: number` or `type: date`, or compare it with a level, as in {node} == '...'.",
            )
        return _floats(value)

    def condition(self, node: Node) -> BooleanArray:
        if isinstance(value := self.value(node), BooleanArray):
            return value
        if isinstance(value, pd.Categorical) or not (np.isnan(value) | (value == 0) | (value == 1)).all():
            raise wrong(f"{node} is not a condition.", f"Compare it with a value, as in {node} == ... or {node} > 0.")
        return BooleanArray(value == 1, np.isnan(value))

    def computed(self, node: Node, function: Callable[..., Floats], *operands: Floats) -> Floats:
        with np.errstate(all="ignore"):
            result = function(*operands)
        missing = reduce(operator.or_, map(np.isnan, operands))
        undefined = ~np.isfinite(result)
        if (faulty := undefined & ~missing & self.needed).any():
            raise self.undefined(node, faulty)
        result[undefined | missing] = np.nan
        return result

    def undefined(self, node: Node, faulty: NDArray[np.bool_]) -> InputError:
        first = int(faulty.argmax())
        names = filter(self.frame.__contains__, columns_in(node))
        values = listing(f"{name} is {text_of(self.frame[name].iloc[first])}" for name in names)
        example = f"; in row {self.frame.index[first]}, {values}" if values else ""
        return wrong(
            f"{node} has no finite value in {rows_named(self.frame.index[faulty])}{example}.",
            "Correct the data, declare a code under `missing`, leave such rows out with `where`, or use another scale.",
        )

    def compared(self, sign: str, left: Node, right: Node) -> BooleanArray:
        first, second = self.value(left), self.value(right)
        if _is_literal(left) and not _is_literal(right):
            return self.compared(sign.translate(str.maketrans("<>", "><")), right, left)
        if isinstance(right, Text) and not right.value.strip() and sign == "==":
            return _known(pd.isna(first))
        if isinstance(first, pd.Categorical) and _is_literal(right):
            return _against_level(sign, pd.Series(first, name=str(left), copy=False), right)
        if isinstance(first, pd.Categorical) and isinstance(second, pd.Categorical):
            return _between_factors(sign, first, second, Binary(sign, left, right))
        if isinstance(right, Text) and (number := number_in(right.value)) is not None:
            second = np.full(len(self.frame), number)
        elif literal_day(right) is not None:
            second = self.numbers(right)
        elif isinstance(right, Text) and pd.isna(first).all():  # an empty column has no type of its own
            return _known(np.zeros(len(self.frame), bool))
        if isinstance(first, pd.Categorical) or isinstance(second, pd.Categorical):
            raise wrong(f"{Binary(sign, left, right)} compares a number with text.", "Declare the columns' types.")
        return _between_numbers(sign, _floats(first), _floats(second))

    def called(self, call: Call) -> Vector:
        if self.special and (answer := self.special(call)) is not None:
            return _vector(answer)
        if call.function == "elapsed":
            raise wrong("elapsed() has no one value in a row.", "It belongs in a Cox model's terms: x:log(elapsed()).")
        argument = call.arguments[0]
        match call.function:
            case "I":
                return self.value(argument)
            case "factor":
                value = self.value(argument)
                return value if isinstance(value, pd.Categorical) else as_factor(_plain(value))
            case "ifelse":
                return self.chosen(call)
            case "cut":
                return self.cut(call)
            case "scale":
                return self.computed(call, _standardised, self.numbers(argument))
            case "round":
                given = (*call.arguments, *dict(call.keywords).values(), Number(0.0))
                if (digits := constant(given[1])) is None or not digits.is_integer():
                    raise wrong(f"In {call}, the digits must be a whole number.", "Write it as round(x, 2).")
                return self.computed(call, lambda x: rounding.round_half_away(x, digits), self.numbers(argument))
            case "min" | "max":
                if (skips := constant(dict(call.keywords).get("na.rm", Number(0.0)))) not in (0, 1):
                    raise wrong(f"In {call}, `na.rm` is TRUE or FALSE.", "Write na.rm=TRUE to skip missing values.")
                return reduce(_EXTREMES[call.function][bool(skips)], map(self.numbers, call.arguments))
            case name if name in _FUNCTIONS:
                return self.computed(call, _FUNCTIONS[name], self.numbers(argument))
        raise wrong(f"{call.function}() cannot stand inside an expression.", "Make it a whole term of the formula.")

    def chosen(self, call: Call) -> Vector:
        test = self.condition(call.arguments[0])
        taken = [test.to_numpy(bool, na_value=False), ~test.to_numpy(bool, na_value=True)]
        branches = [self.where(rows).value(node) for rows, node in zip(taken, call.arguments[1:], strict=True)]
        if not all(isinstance(branch, pd.Categorical) for branch in branches):
            branches = [
                branch if literal_day(node) is None else self.numbers(node)
                for branch, node in zip(branches, call.arguments[1:], strict=True)
            ]
        factors = [branch for branch in branches if isinstance(branch, pd.Categorical)]
        if not factors:
            return np.select(taken, [_floats(branch) for branch in branches], np.nan)  # type: ignore[arg-type]
        if any(not isinstance(branch, pd.Categorical) and not pd.isna(branch).all() for branch in branches):
            raise wrong(f"{call} gives text in some rows and numbers in others.", "Make both choices of one kind.")
        levels = list(dict.fromkeys(level for factor in factors for level in factor.categories))
        if not any(isinstance(node, Name) for node in call.arguments[1:]):
            levels = sorted_levels(levels)
        codes = [
            branch.set_categories(levels).codes if isinstance(branch, pd.Categorical) else -1 for branch in branches
        ]
        return recoded(np.select(taken, codes, -1), levels, levels)

    def cut(self, call: Call) -> pd.Categorical:
        """As in R, an interval holds its upper limit unless `right=FALSE`. A value outside them all is an error."""
        breaks, labels, right = _cut_arguments(call)
        values = self.numbers(call.arguments[0])
        values = reduce(rounding.snapped_to, breaks, values)
        codes = np.searchsorted(breaks, values, side="left" if right else "right") - 1
        outside = (codes < 0) | (codes >= len(labels))
        if (faulty := outside & ~np.isnan(values) & self.needed).any():
            cause = (
                f"{call.arguments[0]} lies outside the intervals of cut() in {rows_named(self.frame.index[faulty])}."
            )
            raise wrong(cause, f"Widen the breaks, to -Inf and Inf if need be. The first is {values[faulty][0]:g}.")
        return recoded(np.where(outside, -1, codes), labels, list(dict.fromkeys(labels)))


def _cut_arguments(call: Call) -> tuple[list[float], list[str], bool]:
    given = dict(zip(("breaks", "labels", "right"), call.arguments[1:], strict=False)) | dict(call.keywords)
    limits = [constant(item) for item in getattr(given.get("breaks"), "items", ())]
    breaks = [limit for limit in limits if limit is not None]
    if len(breaks) < max(2, len(limits)) or any(lower >= upper for lower, upper in pairwise(breaks)):
        raise wrong("cut() needs a list of rising breaks.", "Write it as cut(age, [0, 18, 65, Inf]).")
    if (right := constant(given.get("right", Number(1.0)))) not in (0, 1):
        raise wrong("In cut(), `right` is TRUE or FALSE.", "Write right=FALSE for intervals such as [18,65).")
    spelt = [str(Number(limit)) for limit in breaks]
    labels = [("({},{}]" if right else "[{},{})").format(*pair) for pair in pairwise(spelt)]
    if "labels" in given:
        items = getattr(given["labels"], "items", ())
        if len(items) != len(labels) or not all(map(_is_literal, items)):
            raise wrong(f"This cut() has {len(labels)} intervals.", "Give one label for each, as labels=['a', 'b'].")
        labels = [text_of(_literal(item)) for item in items]
    return breaks, labels, bool(right)


def _is_literal(node: Node) -> bool:
    return isinstance(node, Text) or constant(node) is not None


def _literal(node: Node) -> Any:
    return node.value if isinstance(node, Text) else constant(node)


def _against_level(sign: str, column: pd.Series, literal: Node) -> BooleanArray:
    codes, levels, value = column.cat.codes.to_numpy(), column.cat.categories, _literal(literal)
    if levels.empty:
        return BooleanArray(np.zeros(len(codes), bool), np.full(len(codes), sign != "=="))
    if sign == "==" and {value, *levels[:3]} == {"Y", "N"}:  # a flag often has only one of its values
        return _known(np.asarray(column == value))
    if sign == "==":
        return _known(codes == levels.get_loc(level_of(column, value)))
    if column.cat.ordered:
        return BooleanArray(_COMPARISONS[sign](codes, list(levels).index(level_of(column, value))), codes < 0)
    spelt = [number_in(level) for level in levels]
    if None in spelt or isinstance(value, str):
        remedy = "Declare it as `ordered` or as a `date`, or list levels with `in`."
        raise wrong(f"The levels of {column.name} have no order.", remedy)
    return _between_numbers(sign, np.array([*spelt, np.nan])[codes], np.float64(value))


def _between_factors(sign: str, first: pd.Categorical, second: pd.Categorical, node: Node) -> BooleanArray:
    if sign == "==":
        return _known((first.codes == second.set_categories(first.categories).codes) & (first.codes >= 0))
    if not (first.ordered and second.ordered and first.categories.equals(second.categories)):
        raise wrong(
            f"{node} compares text that has no common order.", "Declare both as `ordered`, with the same levels."
        )
    return BooleanArray(_COMPARISONS[sign](first.codes, second.codes), first.isna() | second.isna())


def _between_numbers(sign: str, first: Floats, second: Floats | np.float64) -> BooleanArray:
    return BooleanArray(
        _COMPARISONS[sign](rounding.snapped_to(first, second), second), np.isnan(first) | np.isnan(second)
    )


def _standardised(values: Floats) -> Floats:
    series = pd.Series(values)
    return (values - series.mean()) / series.std()


def _known(truths: NDArray[np.bool_]) -> BooleanArray:
    return BooleanArray(np.asarray(truths), np.zeros(len(truths), bool))


def _floats(value: Floats | BooleanArray) -> Floats:
    return value.to_numpy(float, na_value=np.nan) if isinstance(value, BooleanArray) else value


def _plain(value: Floats | BooleanArray) -> Floats | pd.Series:
    return pd.Series(value).map({True: "TRUE", False: "FALSE"}) if isinstance(value, BooleanArray) else value


def _vector(column: pd.Series) -> Vector:
    if isinstance(values := column.array, pd.Categorical | BooleanArray):
        return values
    if column.dtype.kind == "M":
        return days_of(column)
    return column.to_numpy(float) if pd.api.types.is_numeric_dtype(column) else as_factor(column)
