"""The syntax tree of formulas, expressions and restrictions. `str(node)` is its canonical text."""

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

# How tightly each operator binds, as in R.
BINDING = {"~": 0, "=": 1, "|": 1, "or": 2, "and": 3, "not": 4, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9}
BINDING |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in", "is missing"), 5) | {"sign": 10, "^": 11}
BINDING["||"] = BINDING["|"]

NAME = r"(?!\.?\d)[\w.]+"
TRUTHS = {"TRUE": 1.0, "True": 1.0, "true": 1.0, "FALSE": 0.0, "False": 0.0, "false": 0.0}
CONSTANTS = {"pi": math.pi}  # unless the data have a column of that name
RESERVED = {*TRUTHS, "NA", "Inf", "not", "."}


@dataclass(frozen=True)
class Number:
    value: float

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0").replace("inf", "Inf")


@dataclass(frozen=True)
class Missing:
    def __str__(self) -> str:
        return "NA"


@dataclass(frozen=True)
class Text:
    value: str

    def __str__(self) -> str:
        return f'"{self.value}"' if "'" in self.value else f"'{self.value}'"


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        return self.name if re.fullmatch(NAME, self.name) and self.name not in RESERVED else f"`{self.name}`"


@dataclass(frozen=True)
class Level:
    """One column of a variable, in a restriction or a linear contrast: `treatment[drug]`."""

    variable: "Node"
    level: str

    def __str__(self) -> str:
        return f"{self.variable}[{self.level}]"


@dataclass(frozen=True)
class Values:
    """A bracketed list, as on the right of `in`."""

    items: tuple["Node", ...]

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{key}={value}" for key, value in self.keywords)]
        return f"{self.function}({', '.join(parts)})"


@dataclass(frozen=True)
class Unary:
    """`operator` is `-`, `not` or `is missing`."""

    operator: str
    operand: "Node"

    def __str__(self) -> str:
        operand = _within(self.operand, _binding(self) + (self.operator == "is missing"))
        return {"-": f"-{operand}", "not": f"not {operand}", "is missing": f"{operand} is missing"}[self.operator]


@dataclass(frozen=True)
class Binary:
    operator: str
    left: "Node"
    right: "Node"

    def __str__(self) -> str:
        binding, to_right = _binding(self), self.operator == "^"
        operator = self.operator if self.operator in ":^/" else f" {self.operator} "
        chains = not to_right and binding != BINDING["=="]
        return _within(self.left, binding + (not chains)) + operator + _within(self.right, binding + (not to_right))


Node = Number | Missing | Text | Name | Level | Values | Call | Unary | Binary


def _binding(node: Node) -> int:
    if isinstance(node, Unary):
        return BINDING["sign" if node.operator == "-" else node.operator]
    return BINDING[node.operator] if isinstance(node, Binary) else 99


def _within(node: Node, binding: int) -> str:
    return f"({node})" if _binding(node) < binding else str(node)


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Level(child) | Unary(_, child):
            return (child,)
        case Values(items):
            return items
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords))
        case Binary(_, left, right):
            return (left, right)
    return ()


def walk(node: Node) -> Iterator[Node]:
    """The node and everything beneath it, left to right."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(children(node))


def summands(node: Node) -> list[tuple[bool, Node]]:
    """The parts of `a + b - c` from left to right, each with whether it is added."""
    parts = []
    while isinstance(node, Binary) and node.operator in ("+", "-"):
        parts.append((node.operator == "+", node.right))
        node = node.left
    return [(True, node), *reversed(parts)]


def constant(node: Node) -> float | None:
    """The value of a number with or without a minus sign, and None for anything else."""
    match node:
        case Number(value):
            return value
        case Unary("-", Number(value)):
            return -value
    return None


def names_in(*nodes: Node) -> tuple[str, ...]:
    """The columns and constants that the nodes name, in order of appearance."""
    return tuple(dict.fromkeys(part.name for node in nodes for part in walk(node) if isinstance(part, Name)))


def has_call(functions: Container[str], *nodes: Node) -> bool:
    """Whether any of the nodes calls one of the functions, at any depth."""
    return any(isinstance(part, Call) and part.function in functions for node in nodes for part in walk(node))


def reads_time(*nodes: Node) -> bool:
    return has_call({"elapsed"}, *nodes)


def columns_in(*nodes: Node) -> tuple[str, ...]:
    """The data columns that the nodes need, in order of appearance. Beside a column, `pi` needs none of its own."""
    needed = ([name for name in names if name not in CONSTANTS] or names for names in map(names_in, nodes))
    return tuple(dict.fromkeys(name for names in needed for name in names))
