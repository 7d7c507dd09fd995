"""The syntax tree of formulas, expressions and restrictions. `str(node)` is its canonical text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# How tightly each operator binds, as in R.
BINDING = {"~": 0, "=": 1, "|": 1, "or": 2, "and": 3, "not": 4, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9}
BINDING |= dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in", "is missing"), 5) | {"sign": 10, "^": 11}


@dataclass(frozen=True)
class Number:
    value: float

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Text:
    value: str

    def __str__(self) -> str:
        return f'"{self.value}"' if "'" in self.value else f"'{self.value}'"


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        return self.name if re.fullmatch(r"(?!\d)[\w.]+", self.name) else f"`{self.name}`"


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
        operand = _within(self.operand, _binding(self))
        return {"-": f"-{operand}", "not": f"not {operand}", "is missing": f"{operand} is missing"}[self.operator]


@dataclass(frozen=True)
class Binary:
    operator: str
    left: "Node"
    right: "Node"

    def __str__(self) -> str:
        binding, to_right = _binding(self), self.operator == "^"
        operator = self.operator if self.operator in ":^/" else f" {self.operator} "
        return _within(self.left, binding + to_right) + operator + _within(self.right, binding + (not to_right))


Node = Number | Text | Name | Level | Values | Call | Unary | Binary


def _binding(node: Node) -> int:
    if isinstance(node, Unary):
        return BINDING["sign" if node.operator == "-" else node.operator]
    return BINDING[node.operator] if isinstance(node, Binary) else 99


def _within(node: Node, binding: int) -> str:
    return f"({node})" if _binding(node) < binding else str(node)


def walk(node: Node) -> Iterator[Node]:
    """The node and everything beneath it, left to right."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        match node:
            case Level(child) | Unary(_, child):
                pending.append(child)
            case Values(items):
                pending += reversed(items)
            case Call(_, arguments, keywords):
                pending += reversed([*arguments, *(value for _, value in keywords)])
            case Binary(_, left, right):
                pending += [right, left]


def columns_in(*nodes: Node) -> tuple[str, ...]:
    """The data columns that the nodes read, in order of appearance."""
    return tuple(dict.fromkeys(part.name for node in nodes for part in walk(node) if isinstance(part, Name)))
