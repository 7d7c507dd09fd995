"""The plan's formulas and expressions in R. Users' text is only ever a string in ASCII, and never code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from lrreport.plan.dates import literal_day
from lrreport.plan.formula import Formula, Term
from lrreport.plan.syntax import Binary, Call, Missing, Name, Node, Number, Text, Unary, Values, constant

_RESERVED = re.compile(r"if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA.*|column_\d+")
_OPERATORS = {"and": "&", "or": "|"}
# The script defines these, where R's functions of the same names follow other rules.
_FUNCTIONS = {
    "scale": "standardised", "ifelse": "either", "cut": "interval_of", "round": "rounded", "floor": "floored",
    "min": "least", "max": "greatest", "Surv": "survival_time", "Interval": "bounded",
}  # fmt: skip


def string(text: str) -> str:
    def escaped(letter: str) -> str:
        return letter if " " <= letter <= "~" and letter not in '"\\' else f"\\U{{{ord(letter) or 0xFFFD:x}}}"

    return f'"{"".join(map(escaped, text))}"'


def strings(texts: Iterable[str]) -> str:
    return f"c({', '.join(map(string, texts))})"


def value(found: float | str | None) -> str:
    return "NA" if found is None else string(found) if isinstance(found, str) else str(Number(float(found)))


def check(label: str, computed: str, reported: float | None, tolerance: float) -> str:
    """The line that sets what R computes beside the reported number."""
    return f"check({string(label)}, {computed}, {value(reported)}, {tolerance:.1g})"


@dataclass
class Syntax:
    """A column whose name is not a plain one in R is given another."""

    aliases: dict[str, str] = field(default_factory=dict)

    def name(self, column: str) -> str:
        if re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]*", column) and not _RESERVED.fullmatch(column):
            return column
        return self.aliases.setdefault(column, f"column_{len(self.aliases) + 1}")

    def expression(self, node: Node) -> str:
        match node:
            case Name(column):
                return self.name(column)
            case Text(text):
                return string(text)
            case Number() | Missing():
                return str(node)
            case Values(items):
                return f"c({', '.join(map(self.expression, items))})"
            case Unary("is missing", operand):
                return f"is.na({self.expression(operand)})"
            case Unary(operator, operand):
                return f"{'-' if operator == '-' else '!'}{self._operand(operand)}"
            case Binary("in" | "==" | "!=" as operator, left, right) if _has_literals(left, right):
                left, right = (right, left) if isinstance(left, Text) else (left, right)
                return f"{'!' * (operator == '!=')}is_among({self.expression(left)}, {self.expression(right)})"
            case Binary("==" | "!=" | "<" | "<=" | ">" | ">=" as operator, left, right):
                return f"holds({self.expression(left)}, `{operator}`, {self.expression(right)})"
            case Binary(operator, left, right):
                return f"{self._operand(left)} {_OPERATORS.get(operator, operator)} {self._operand(right)}"
            case Call(function, arguments, keywords):
                parts = [
                    *map(self.expression, arguments),
                    *(f"{key} = {self.expression(each)}" for key, each in keywords),
                ]
                if function in ("ns", "bs") and len(arguments) > 1:
                    parts[1] = f"df = {parts[1]}"
                return f"{_FUNCTIONS.get(function, function)}({', '.join(parts)})"
        raise AssertionError(node)

    def _operand(self, node: Node) -> str:
        text = self.expression(node)
        if literal_day(node) is not None:
            return f"as_date({text})"
        return (
            f"({text})"
            if isinstance(node, Binary | Unary) and not text.startswith(("is_among(", "is.na(", "holds("))
            else text
        )

    def formula(self, formula: Formula) -> str:
        def term(variables: Term) -> str:
            return ":".join(map(self.expression, variables))

        parts = [*([] if formula.intercept else ["0"]), *map(term, formula.terms)]
        parts += [f"offset({self.expression(node)})" for node in formula.offsets]
        parts += [f"strata({', '.join(map(self.expression, formula.strata))})"] if formula.strata else []
        for part in formula.random:
            effects = " + ".join([str(int(part.effects.intercept)), *map(term, part.effects.terms)])
            parts.append(f"({effects} | {term(part.group)})")
        response = self.expression(formula.response) if formula.response else ""
        return f"{response} ~ {' + '.join(parts) or '1'}".strip()


def _has_literals(left: Node, right: Node) -> bool:
    return isinstance(right, Text | Values) or isinstance(left, Text) or constant(right) is not None
