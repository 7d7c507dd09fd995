"""The one grammar of formulas, expressions, restrictions and linear contrasts."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace
from functools import cache, lru_cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from lrreport import limits
from lrreport.errors import InputError, wrong
from lrreport.plan.curves import curve_formula
from lrreport.plan.expansion import expand
from lrreport.plan.expressions import as_combination, as_expression
from lrreport.plan.formula import Formula
from lrreport.plan.functions import check_call
from lrreport.plan.syntax import (
    NAME,
    TRUTHS,
    Binary,
    Call,
    Level,
    Missing,
    Name,
    Node,
    Number,
    Text,
    Unary,
    Values,
    children,
    summands,
)

# The rules run from the loosest operator to the tightest. A level may itself hold brackets, as in `(0,10]`, so it
# ends at the first closing bracket that an operator or the end follows.
GRAMMAR = rf"""
?start: bar | bar TILDE bar -> binary | TILDE bar -> one_sided | bar EQUALS bar -> binary
?bar: either | bar BAR either -> binary
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: test | NOT negation -> unary
?test: sum | sum COMPARE sum -> binary | sum IN sum -> member | sum IS_MISSING -> missing
?sum: product | sum (PLUS | MINUS) product -> binary
?product: nested | product TIMES nested -> binary
?nested: crossed | nested WITHIN crossed -> within
?crossed: signed | crossed COLON signed -> binary
?signed: power | (PLUS | MINUS) signed -> unary
?power: atom | atom POWER signed -> binary
?atom: variable | variable LEVEL -> level | NUMBER -> number | TEXT -> text | "(" bar ")"
     | "(" bar ("," bar)+ ")" -> values | "[" bar ("," bar)* "]" -> values
?variable: NAME -> name | QUOTED -> quoted | NAME "(" (argument ("," argument)*)? ")" -> call
?argument: bar | NAME EQUALS bar -> keyword

TILDE: "~"
EQUALS: "="
BAR: /\|\|?/
OR: /or(?![\w.])/i
AND: /and(?![\w.])|&&?/i
NOT.2: /not(?![\w.])|!/
COMPARE.2: /[=!<>]=|[<>]/
IN: /(not\s+)?in(?![\w.])/i
IS_MISSING: /is\s+(not\s+)?missing(?![\w.])/i
PLUS: "+"
MINUS: "-"
TIMES: /[*\/]/
WITHIN: "%in%"
COLON: ":"
POWER.2: /\^|\*\*/
LEVEL: /\[.+?\](?=\s*($|[-+*\/:=)]))/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
TEXT: /'[^']*'|"[^"]*"/
NAME: /{NAME}/
QUOTED: /`[^`]+`/
%ignore /\s+/
"""

_SPELLINGS = {"**": "^", "&": "and", "&&": "and", "!": "not"}
_WORDS: dict[str, Node] = {word: Number(value) for word, value in TRUTHS.items()}
_WORDS |= {"NA": Missing(), "Inf": Number(float("inf"))}
_HINTS = {
    r"=": "Compare with ==. A restriction has exactly one =.",
    r"<>|[\^~]=|ne\b": "Write != for 'is not equal to'.",
    r"(?i)(eq|[lg][te])\b": "Compare with ==, <, <=, > or >=.",
    r"[<>]": "Join two comparisons with `and`, as in `18 <= age and age < 65`.",
    r"[‘’“”]": "Use straight quotation marks.",
    r"['\"`]": "Close the quotation marks, and put an operator between two values.",
    r"[−–—]": "Use the plain minus sign, -.",
    r"\$": "Name the column alone, without its table.",
    r"~": "A formula has one ~, with terms on its right.",
    r"[\w.]": "Put an operator between terms, and backticks round a name with spaces or signs in it: `body weight`.",
}


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    def binary(self, left: Node, operator: str, right: Node) -> Node:
        return Binary(_SPELLINGS.get(operator, operator.lower()), left, right)

    def one_sided(self, _: str, right: Node) -> Node:
        return Binary("~", Missing(), right)

    def unary(self, operator: str, operand: Node) -> Node:
        return operand if operator == "+" else Unary(_SPELLINGS.get(operator, str(operator)), operand)

    def member(self, left: Node, operator: str, right: Node) -> Node:
        test = Binary("in", left, right if isinstance(right, Values) else Values((right,)))
        return Unary("not", test) if "not" in operator.lower() else test

    def within(self, left: Node, _: str, right: Node) -> Node:
        listed = isinstance(right, Values | Text | Number)
        return self.member(left, "in", right) if listed else Binary("%in%", left, right)

    def missing(self, operand: Node, words: str) -> Node:
        test = Unary("is missing", operand)
        return Unary("not", test) if "not" in words.lower() else test

    def level(self, variable: Node, token: str) -> Node:
        return Level(variable, token[1:-1])

    def number(self, token: str) -> Node:
        return Number(float(token))

    def text(self, token: str) -> Node:
        return Text(token[1:-1])

    def values(self, *items: Node) -> Node:
        return Values(items)

    def name(self, token: str) -> Node:
        if token == ".":
            raise wrong("A dot does not stand for the other columns.", "Name each column.")
        return _WORDS.get(token) or Name(str(token))

    def quoted(self, token: str) -> Node:
        return Name(token[1:-1])

    def keyword(self, key: str, _: str, value: Node) -> tuple[str, Node]:
        return str(key), value

    def call(self, function: str, *parts: Any) -> Node:
        arguments = tuple(part for part in parts if not isinstance(part, tuple))
        call = Call(str(function), arguments, tuple(part for part in parts if isinstance(part, tuple)))
        match call:
            case Call("c", (_, *_), ()):
                return Values(arguments)
            case Call("is.na", (operand,), ()):
                return Unary("is missing", operand)
        check_call(call)
        return call


@cache
def _parser() -> Lark:
    """Its tables take a tenth of a small run to build. They are kept with the bytecode, where that can be written."""
    tables = Path(cache_from_source(__file__)).with_suffix(".lark")
    return Lark(GRAMMAR, parser="lalr", transformer=_Builder(), cache=str(tables))


def parse(text: str) -> Node:
    """The tree of any text in the grammar. A formula is `Binary("~", ...)`; an absent left side is `Missing()`."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise wrong(f"This is longer than the limit of {limits.FORMULA_CHARACTERS:,} characters.", "Shorten it.")
    text = unicodedata.normalize("NFC", text).strip()
    try:
        tree = cast(Node, _parser().parse(text))
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    _check_depth(tree)
    return tree


def _syntax_error(text: str, error: UnexpectedInput) -> InputError:
    if getattr(getattr(error, "token", None), "type", "") == "$END":
        return wrong(f"The text {text[-40:]!r} ends too soon.", "Complete it, and close every bracket.")
    at = error.pos_in_stream or 0
    at -= text[:at].endswith(("<", "^", "~")) and text[at] in "=>"
    token = re.match(r"[\w.]+|[<>=!^~]+|.", text[at:], re.DOTALL)
    hints = (hint for pattern, hint in _HINTS.items() if re.match(pattern, text[at:]))
    where = f"after {text[max(0, at - 30) : at].strip()!r}" if at else "at the start"
    return wrong(f"Unexpected {token and token[0][:30]!r} {where}.", next(hints, "Check the operators and brackets."))


def _check_depth(tree: Node) -> None:
    layer = [tree]
    if isinstance(tree, Binary) and tree.operator == "~":
        layer = [tree.left, *(part for _, part in summands(tree.right))]
    for _ in range(limits.FORMULA_DEPTH):
        if not (layer := [child for node in layer for child in children(node)]):
            return
    raise wrong(
        f"This chains or nests more than the limit of {limits.FORMULA_DEPTH} operations.",
        "Compute parts of it under `derive`.",
    )


def parse_formula(text: str) -> Formula:
    """`y ~ a * b` or `~ a`, expanded into terms."""
    if isinstance(outcome := _formula_or_error(text), InputError):
        raise InputError(*outcome.problems)
    return outcome


@lru_cache(maxsize=4096)
def _formula_or_error(text: str) -> Formula | InputError:
    """Errors are remembered too, because aliases can repeat one long formula thousands of times."""
    try:
        match parse(text):
            case Binary("~", left, right):
                return replace(expand(None if left == Missing() else left, right), written=text.strip())
    except InputError as error:
        return InputError(*error.problems)
    return wrong("A formula needs a ~.", 'Write it as "response ~ a + b".')


def parse_curve(text: str, parameters: Collection[str]) -> Formula:
    """`y ~ top * x / (half + x)`, where the right side is arithmetic on columns and `parameters`."""
    match parse(text):
        case Binary("~", left, right) if left != Missing():
            return curve_formula(left, right, parameters)
    raise wrong("A formula needs a response and a ~.", 'Write it as "response ~ top * x / (half + x)".')


def parse_expression(text: str) -> Node:
    """A value or a condition, computed from the columns of each row."""
    return as_expression(parse(text))


def parse_combination(text: str) -> Node:
    """Arithmetic on the names of coefficients."""
    return as_combination(parse(text))


def parse_function(text: str) -> Node:
    """As a combination, where functions such as exp() may take coefficients too."""
    return as_combination(parse(text), functions=True)


def parse_restriction(text: str) -> Node:
    match parse(text):
        case Binary("=", left, right):
            return Binary("=", as_combination(left), as_combination(right))
    raise wrong("A restriction is an equation with exactly one =.", 'Write it as "a = b" or "a + b = 1".')
