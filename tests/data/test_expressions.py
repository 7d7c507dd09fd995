import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lrreport.data.expressions import evaluate, numbers
from lrreport.data.levels import level_of
from lrreport.data.rows import Tally, narrow
from lrreport.errors import InputError
from lrreport.plan.grammar import parse_expression

R = json.loads((Path(__file__).parents[1] / "reference" / "formulas.json").read_text())
FRAME = pd.DataFrame(
    {
        "x": [0, 2, np.nan],
        "flag": pd.Categorical(["Y", None, "N"]),
        "visit": pd.Categorical(["1", "2", "10"], ["1", "2", "10"]),
        "grade": pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True),
        "empty": np.nan,
    },
    index=[11, 12, 13],
)


def listed(values):
    return [None if pd.isna(value) else value for value in values]


@pytest.mark.parametrize("text", R["expressions"])
def test_values_match_r(text):
    node, frame, expected = parse_expression(text), pd.DataFrame(R["data"], dtype=float), R["expressions"][text]
    if "levels" in expected:
        values = evaluate(node, frame)
        assert [level.replace(" ", "") for level in expected["levels"]] == list(values.cat.categories)
        assert [value and value.replace(" ", "") for value in expected["values"]] == listed(values)
    else:
        np.testing.assert_allclose(numbers(node, frame), np.array(expected["values"], float), rtol=1e-13)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flag == 'Y'", [True, False, False]),
        ("flag != 'y'", [False, True, True]),
        ("flag == ''", [False, True, False]),
        ("flag not in ['Y', 'N']", [False, True, False]),
        ("flag == flag", [True, False, True]),
        ("x in [2, 3]", [False, True, None]),
        ("x != '2'", [True, False, None]),
        ("visit == 1.0", [True, False, False]),
        ("2 <= visit", [False, True, True]),
        ("grade > 'low'", [False, True, None]),
        ("empty != 'LOCF'", [True, True, True]),
        ("x > 0 and log(x) > 0", [False, True, None]),
        ("ifelse(x == 0, NA, 1 / x)", [None, 0.5, None]),
        ("ifelse(x > 0, 'other', flag)", ["Y", "other", None]),
        ("x^0", [1, 1, None]),
    ],
)
def test_missing_values_and_levels(text, expected):
    assert listed(evaluate(parse_expression(text), FRAME)) == expected


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("log(x)", "log(x) has no finite value in row 11; in row 11, x is 0"),
        ("1 / (x - 2)", "row 12"),
        ("sqrt(x - 3)", "rows 11 and 12"),
        ("cut(x, [0, 5])", "outside the intervals of cut() in row 11"),
        ("cut(x, 3)", "rising breaks"),
        ("flag + 1", "is text"),
        ("grade == 'hihg'", "Did you mean 'high'?"),
        ("flag > 'N'", "no order"),
        ("x == 'Y'", "a number with text"),
        ("not x", "not a condition"),
    ],
)
def test_refusals(text, says):
    with pytest.raises(InputError) as caught:
        evaluate(parse_expression(text), FRAME)
    assert says in str(caught.value)


def test_a_caller_may_answer_any_call():
    def halved(call):
        return FRAME["x"] / 2 if call.function == "scale" else None

    assert listed(numbers(parse_expression("abs(scale(x) - 3)"), FRAME, halved)) == [3, 2, None]


def test_a_value_finds_its_level():
    assert (level_of(FRAME["visit"], 10.0), level_of(FRAME["grade"], "MID")) == ("10", "mid")


def test_a_condition_of_where_is_computed_only_in_the_rows_that_are_left():
    assert list(narrow(FRAME, parse_expression("x > 0 and log(x) > 0"), Tally(None))[0].index) == [12]
    with pytest.raises(InputError, match="row 11"):
        narrow(FRAME, parse_expression("x >= 0 and log(x) > 0"), Tally(None))


def test_rows_with_a_missing_condition_are_counted_apart():
    kept, steps = narrow(FRAME, parse_expression("x > 0"), Tally("visit"))
    assert list(kept.index) == [12]
    assert [(step.rows, step.units) for step in steps] == [(2, 2), (1, 1)]
    with pytest.raises(InputError, match="where"):
        narrow(FRAME, parse_expression("x > 5"), Tally(None))
