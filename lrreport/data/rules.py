"""What a plan's columns and models demand of the data, as a pandera schema."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lrreport.data.levels import text_of
from lrreport.data.rounding import snapped_to
from lrreport.errors import listing
from lrreport.plan.dates import iso_date
from lrreport.plan.schema import Column, Model
from lrreport.plan.syntax import Binary, Call, Name, Node

if TYPE_CHECKING:
    from pandera.pandas import DataFrameSchema

_CODES = "Correct it, or list a code for missing under the column's `missing`."


@dataclass(frozen=True, eq=False)
class Rule:
    """`breaks` marks the rows at fault. `demand` completes "It must be"."""

    breaks: Callable[[Any], Any]
    demand: str
    remedy: str = _CODES
    written: Callable[[float], str] = text_of

    def holds(self, values: pd.Series) -> bool:
        return not self.breaks(values).any()


PRESENT = Rule(pd.isna, "filled in, since it is required", "Fill it in, or leave the row out with `where`.")
IDENTIFIED = Rule(pd.isna, "filled in, since it identifies the row", PRESENT.remedy)
NUMBER = Rule(
    pd.notna,
    "a number",
    "Correct it, list codes for missing under the column's `missing`, or declare the column with `type: factor`.",
)
DATE = Rule(
    pd.notna,
    "a whole date",
    "Write it as 2020-06-01, give a column of numbers a date format, or list a code under the column's `missing`.",
)
COUNT = Rule(lambda values: (values < 0) | (np.floor(values) < values), "a count (a whole number, 0 or more)")
NOT_NEGATIVE = Rule(lambda values: values < 0, "0 or more")
ABOVE_ZERO = Rule(lambda values: values <= 0, "above 0", "Correct it, leave the row out, or choose another family.")
PROPORTION = Rule(lambda values: (values < 0) | (values > 1), "a proportion, from 0 to 1")
INSIDE = Rule(lambda values: (values <= 0) | (values >= 1), "above 0 and below 1", ABOVE_ZERO.remedy)
ZERO_OR_ONE = Rule(
    lambda values: (values < 0) | (values > 1) | ((values > 0) & (values < 1)),
    "0 or 1",
    "Declare the column as `binary` with its `event`, or write a condition such as status == 2. For grouped data, "
    "write cbind(successes, failures).",
)
AFTER_ENTRY = Rule(ABOVE_ZERO.breaks, "above 0, since follow-up ends after it starts", "Correct the times.")
IN_ORDER = Rule(NOT_NEGATIVE.breaks, "0 or more, since the lower bound comes first", "Correct the bounds.")


def column_rules(column: Column, identifies: bool) -> Iterator[Rule]:
    if identifies or column.required:
        yield IDENTIFIED if identifies else PRESENT
    if column.type == "count":
        yield COUNT
    written = iso_date if column.type == "date" else text_of
    if (least := column.min) is not None:
        yield Rule(lambda values: snapped_to(values, least) < least, f"at least {written(least)}", written=written)
    if (most := column.max) is not None:
        yield Rule(lambda values: snapped_to(values, most) > most, f"at most {written(most)}", written=written)
    if column.levels:
        yield level_rule(column.levels)


def reading_rule(column: Column) -> Rule:
    """What the cells that could not be read should have been."""
    return level_rule(column.levels) if column.levels else DATE if column.type == "date" else NUMBER


def level_rule(levels: Sequence[str]) -> Rule:
    return Rule(
        lambda values: values.cat.codes >= len(levels) if values.dtype == "category" else values > 1,
        f"one of {listing(map(repr, levels), most=12)}",
        "Correct it, add it to `levels`, or list it under `missing`.",
    )


def model_rules(model: Model) -> Iterator[tuple[Node, Rule]]:
    """What the family and the weights demand, each of a column or an expression."""
    for kind, name in model.weights.items():
        yield Name(name), COUNT if kind == "frequency" else NOT_NEGATIVE
    traits = model.traits
    logged = traits.is_timed and traits.objective == "likelihood"
    time = [ABOVE_ZERO if logged else NOT_NEGATIVE] * traits.is_timed
    match model.formula.response:
        case Call("cbind", sides):
            yield from ((side, COUNT if traits.support == "successes" else NOT_NEGATIVE) for side in sides)
        case Call("Surv", (end, event)):
            yield from [*((end, rule) for rule in time), (event, ZERO_OR_ONE)]
        case Call("Surv", (entry, end, event)):
            yield from [(entry, NOT_NEGATIVE)] * logged
            yield from [(Binary("-", end, entry), AFTER_ENTRY), (event, ZERO_OR_ONE)]
        case Call("Interval", (lower, upper)):
            yield from [(lower, NOT_NEGATIVE), (upper, ABOVE_ZERO)] * logged
            yield Binary("-", upper, lower), IN_ORDER
        case response if response is not None:
            yield from ((response, rule) for rule in _response_rules(model))


def _response_rules(model: Model) -> list[Rule]:
    rules = {
        "count": [COUNT, ABOVE_ZERO] if model.truncated else [COUNT],
        "successes": [PROPORTION if model.precision else ZERO_OR_ONE],
        "proportion": [PROPORTION],
        "non_negative": [NOT_NEGATIVE],
        "share": [INSIDE],
        "positive": [ABOVE_ZERO],
        "time": [ABOVE_ZERO],
    }
    return rules.get(model.traits.support, [])


def compiled(rules: Mapping[str, Sequence[Rule]]) -> "DataFrameSchema":
    import pandera.pandas as pandera

    def check(rule: Rule) -> pandera.Check:
        return pandera.Check(rule.holds, name=rule.demand, ignore_na=False)

    return pandera.DataFrameSchema(
        {name: pandera.Column(checks=list(map(check, own)), nullable=True) for name, own in rules.items()}
    )


def breaches(frame: pd.DataFrame, rules: Mapping[str, Sequence[Rule]]) -> Iterator[tuple[str, Rule, pd.Series]]:
    """Each rule that a column breaks, with the values that break it.

    pandera takes an eighth of a small run to load, so it is called only for the columns that are at fault.
    """
    if not (rules := {name: own for name, own in rules.items() if not all(rule.holds(frame[name]) for rule in own)}):
        return
    from pandera.errors import SchemaErrors

    try:
        compiled(rules).validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            name = error.schema.name
            rule = rules[name][error.check_index]
            yield name, rule, frame[name][rule.breaks(frame[name])]
