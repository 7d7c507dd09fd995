import json
import random
from contextlib import suppress
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from lrreport.errors import InputError
from lrreport.plan.fields import FormulaText
from lrreport.plan.formula import term_name
from lrreport.plan.grammar import parse, parse_combination, parse_expression, parse_formula, parse_restriction
from lrreport.plan.syntax import Binary, Call, Level, Missing, Name, Number, Text, Unary, Values

R = json.loads((Path(__file__).parents[1] / "reference" / "formulas.json").read_text())


@pytest.mark.parametrize("text", R["formulas"])
def test_terms_and_their_order_match_r(text):
    formula = parse_formula(text)
    assert {"terms": list(map(term_name, formula.terms)), "intercept": formula.intercept} == R["formulas"][text]


@pytest.mark.parametrize("text", R["formulas"])
def test_a_written_formula_reads_back_equal(text):
    field = TypeAdapter(FormulaText)
    assert field.validate_python(field.dump_python(parse_formula(text))) == parse_formula(text)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("y ~ (1 | a/b)", "y ~ 1 + (1 | a) + (1 | a:b)"),
        ("y ~ x + (x | g)", "y ~ x + (1 + x | g)"),
        ("y ~ (x + z || g)", "y ~ 1 + (1 | g) + (0 + x | g) + (0 + z | g)"),
        ("y ~ (0 + x || g)", "y ~ 1 + (0 + x | g)"),
        ("Surv(t, c == 0) ~ strata(a, b) + x", "Surv(t, c == 0) ~ x + strata(a) + strata(b)"),
        ("y ~ changepoint(x) + x + I(a | b)", "y ~ x + I(a or b) + changepoint(x)"),
        ("`my y` ~ Sepal.Length + `not` + âge", "`my y` ~ Sepal.Length + `not` + âge"),
    ],
)
def test_special_terms(text, expanded):
    assert str(parse_formula(text)) == expanded


@pytest.mark.parametrize(
    "name",
    [
        "smoking[smoker]:race[other]",
        "TRTA[Xanomeline High Dose]",
        "log(girth)",
        "I(age^2)",
        "ns(x, df=4)[2]",
        "zero:sex[male]",
        "age[65-80]:`body weight`",
        "cut(x, [0, 1, Inf])[(0,1]]",
        "dose[10 mg [daily]]",
    ],
)
def test_a_coefficient_keeps_its_name(name):
    assert str(parse_combination(name)) == name
    assert str(parse_restriction(f"{name}-2*x=-1e-3")) == f"{name} - 2 * x = -0.001"


@pytest.mark.parametrize(
    ("habit", "canonical"),
    [
        ("a %in% c('x', \"y\") & !is.na(b) | c", "a in ['x', 'y'] and not b is missing or c"),
        ("a NOT IN (1, 2) AND b is not missing", "not a in [1, 2] and not b is missing"),
        ("x ** 2 > 1 && flag == TRUE", "x^2 > 1 and flag == 1"),
        ("notes > index or order < android", "notes > index or order < android"),
    ],
)
def test_habits_from_r_and_sas(habit, canonical):
    assert str(parse_expression(habit)) == canonical


@pytest.mark.parametrize(
    ("parser", "text", "says"),
    [
        (parse_formula, "y ~ eval(x)", "eval() is not one of"),
        (parse_formula, "y ~ as.factor(x)", "factor(x)"),
        (parse_formula, "y ~ x^2", "I(x^2)"),
        (parse_formula, "y ~ x/10", "I(x/10)"),
        (parse_formula, "y ~ (x > 3)", "I(x > 3)"),
        (parse_formula, "y ~ .", "Name each column"),
        (parse_formula, "y ~ body weight", "'weight'"),
        (parse_formula, "y ~ (a + b", "ends too soon"),
        (parse_formula, "y + x", "needs a ~"),
        (parse_formula, "y ~ y + x", "also on the right"),
        (parse_formula, "y ~ a:offset(b)", "cannot stand here"),
        (parse_formula, "y ~ a * (1 | g)", "term of its own"),
        (parse_formula, "y ~ log(poly(x, 2))", "cannot stand here"),
        (parse_formula, "y ~ poly(x, 2, raw=TRUE)", "raw="),
        (parse_formula, "y ~ ns(x, df=2.5)", "whole number"),
        (parse_formula, "y ~ ns(x, df=1e8)", "limit"),
        (parse_formula, "y ~ log(x, 2)", "number of arguments"),
        (parse_expression, "a = 'Y'", "=="),
        (parse_expression, "a <> 1", "!="),
        (parse_expression, "1 < a < 2", "and"),
        (parse_expression, "a == NA", "is missing"),
        (parse_expression, "a == ‘Y’", "straight"),
        (parse_restriction, "a = b = 0", "exactly one ="),
        (parse_restriction, "a == b", "exactly one ="),
    ],
)
def test_refusals_give_the_right_spelling(parser, text, says):
    with pytest.raises(InputError) as caught:
        parser(text)
    assert says in str(caught.value)


def names(count):
    return [f"x{index}" for index in range(count)]


@pytest.mark.parametrize(
    "right",
    [
        "*".join(names(60)),
        f"({'+'.join(names(100))})^1000000000",
        "+".join(names(2001)),
        "I(" * 5000 + "x" + ")" * 5000,
        f"I({'+'.join(names(5000))})",
        "-" * 5000 + "x",
        "+".join([f"({'*'.join(names(10))})^2"] * 100),
        "x" * 60_000,
    ],
    ids=range(8),
)
def test_limits(right):
    with pytest.raises(InputError, match="limit"):
        parse_formula(f"y ~ {right}")


def test_a_formula_at_the_limit_is_expanded():
    assert len(parse_formula(f"y ~ {'+'.join(names(2000))}").terms) == 2000


def random_tree(draw, depth):
    if depth == 0 or draw.random() < 0.2:
        leaves = [Name("a"), Name("b c"), Name("in"), Name("NA"), Name(".5"), Number(2.5), Number(1e-9), Missing()]
        return draw.choice([*leaves, Text("it's"), Number(float("inf"))])
    first, second = random_tree(draw, depth - 1), random_tree(draw, depth - 1)
    return draw.choice(
        [
            Binary(draw.choice(["+", "-", "*", "/", ":", "^", "==", "<=", "and", "or", "|"]), first, second),
            Binary(draw.choice(["+", "-", "*", "^"]), first, second),
            Unary(draw.choice(["-", "not", "is missing"]), first),
            Binary("in", first, Values((second, Text("x")))),
            Call("cut", (first,), (("breaks", second),)),
        ]
    )


def test_the_text_of_any_tree_parses_back_to_it():
    draw = random.Random(1)
    for tree in [*(random_tree(draw, 5) for _ in range(1500)), Level(Call("log", (Name("a"),)), "b c")]:
        assert parse(str(tree)) == tree


def test_any_text_is_parsed_or_refused_with_a_message():
    draw = random.Random(2)
    atoms = ["a", "b", "`c d`", "1", "0", "2.5", "'t'", "NA", "a[x]", "(1|g)", "(a+b)", "[1,2]", "ns(a,2)", "offset(a)"]
    signs = [*"+++-**/::^|=,<&", "||", "==", "%in%", " in ", " or ", " is missing +"]
    noise = [*"()[]~`'.!\\\0é", "I(", "c(", "cut(", "Surv(", "df=", "-"]
    parsed = 0
    for _ in range(5000):
        parts = [draw.choice(signs if index % 2 else atoms) for index in range(draw.choice([1, 3, 5, 7]))]
        for _ in range(draw.choice([0, 0, 1, 2])):
            parts.insert(draw.randrange(len(parts) + 1), draw.choice(noise))
        text = "".join(parts)
        for parser in (parse_expression, parse_restriction):
            with suppress(InputError):
                tree = parser(text)
                parsed += 1
                break
        else:
            tree = None
        assert tree is None or parser(str(tree)) == tree
        try:
            formula = parse_formula(f"y ~ {text}")
        except InputError:
            continue
        assert set(map(frozenset, parse_formula(str(formula)).terms)) == set(map(frozenset, formula.terms))
    assert parsed > 500
