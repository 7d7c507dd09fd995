"""A model formula, expanded into terms as R expands it."""

from dataclasses import dataclass, field, replace
from typing import Any

from lrreport.plan.syntax import CONSTANTS, Node, columns_in, names_in, reads_time

Term = tuple[Node, ...]
"""The variables of one term, in the order in which the formula first names them."""


def term_name(term: Term) -> str:
    return ":".join(map(str, term))


@dataclass(frozen=True)
class RandomTerm:
    """`(1 + x | a:b)`. A nesting such as `(1 | a/b)` is already expanded into `a` and `a:b`."""

    effects: "Formula"
    group: Term

    def __str__(self) -> str:
        effects = " + ".join([str(int(self.effects.intercept)), *map(term_name, self.effects.terms)])
        return f"({effects} | {term_name(self.group)})"


@dataclass(frozen=True)
class Formula:
    """`terms` are distinct and ordered by degree, then as written. Offsets and the like are their calls' arguments."""

    response: Node | None
    terms: tuple[Term, ...]
    intercept: bool = True
    random: tuple[RandomTerm, ...] = ()
    offsets: tuple[Node, ...] = ()
    strata: tuple[Node, ...] = ()
    changepoints: tuple[Node, ...] = ()
    curve: Node | None = None  # the right side of a nonlinear mean, which then has no terms
    parameters: tuple[str, ...] = ()  # the names in it that are no columns
    written: str = field(default="", compare=False, repr=False)  # the text that was parsed

    def __str__(self) -> str:
        if self.curve:
            return f"{self.response} ~ {self.curve}"
        special = {"changepoint": self.changepoints, "offset": self.offsets, "strata": self.strata}
        parts = [*([] if self.intercept else ["0"]), *map(term_name, self.terms)]
        parts += [f"{function}({node})" for function, nodes in special.items() for node in nodes]
        return f"{self.response or ''} ~ {' + '.join([*(parts or ['1']), *map(str, self.random)])}".strip()

    @property
    def variables(self) -> tuple[Node, ...]:
        """Those of the fixed terms, each once."""
        return tuple(dict.fromkeys(node for term in self.terms for node in term))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns on the right of the tilde."""
        if self.curve:
            return tuple(name for name in names_in(self.curve) if name not in (*self.parameters, *CONSTANTS))
        terms = [*self.terms, *(term for part in self.random for term in (*part.effects.terms, part.group))]
        return columns_in(*(node for term in terms for node in term), *self.changepoints, *self.offsets, *self.strata)

    @property
    def response_columns(self) -> tuple[str, ...]:
        return columns_in(self.response) if self.response else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.response_columns, *self.covariates]))

    @property
    def varying(self) -> tuple[Term, ...]:
        """The terms whose effects change with time. One of time alone is part of the baseline hazard."""
        return tuple(term for term in self.terms if reads_time(*term) and columns_in(*term))

    def plus(self, other: "Formula") -> "Formula":
        """This formula with the other's terms added."""
        named = list(dict.fromkeys([*self.variables, *other.variables]))
        present = set(map(frozenset, self.terms))
        added = [tuple(sorted(term, key=named.index)) for term in other.terms if frozenset(term) not in present]
        joined: dict[str, Any] = {
            part: tuple(dict.fromkeys(getattr(self, part) + getattr(other, part))) for part in _OTHER_PARTS
        }
        terms = tuple(sorted([*self.terms, *added], key=len))
        return replace(self, terms=terms, intercept=self.intercept and other.intercept, **joined)

    def minus(self, other: "Formula") -> "Formula":
        """This formula without the other's terms. Interactions that contain them stay."""
        gone = set(map(frozenset, other.terms))
        kept: dict[str, Any] = {
            part: tuple(item for item in getattr(self, part) if item not in getattr(other, part))
            for part in _OTHER_PARTS
        }
        return replace(self, terms=tuple(term for term in self.terms if frozenset(term) not in gone), **kept)


_OTHER_PARTS = ("random", "offsets", "strata", "changepoints")
