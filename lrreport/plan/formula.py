"""A model formula, expanded into terms as R expands it."""

from dataclasses import dataclass

from lrreport.plan.syntax import Node, columns_in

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
        return f"({' + '.join([str(int(self.effects.intercept)), *map(term_name, self.effects.terms)])} | {term_name(self.group)})"


@dataclass(frozen=True)
class Formula:
    """`terms` are distinct and ordered by degree, then as written. The last four fields hold the calls' arguments."""

    response: Node | None
    terms: tuple[Term, ...]
    intercept: bool = True
    random: tuple[RandomTerm, ...] = ()
    offsets: tuple[Node, ...] = ()
    strata: tuple[Node, ...] = ()
    changepoints: tuple[Node, ...] = ()

    def __str__(self) -> str:
        special = {"changepoint": self.changepoints, "offset": self.offsets, "strata": self.strata}
        parts = [*([] if self.intercept else ["0"]), *map(term_name, self.terms)]
        parts += [f"{function}({node})" for function, nodes in special.items() for node in nodes]
        return f"{self.response or ''} ~ {' + '.join([*(parts or ['1']), *map(str, self.random)])}".strip()

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns on the right of the tilde."""
        terms = [*self.terms, *(term for part in self.random for term in (*part.effects.terms, part.group))]
        return columns_in(*(node for term in terms for node in term), *self.changepoints, *self.offsets, *self.strata)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(columns_in(self.response) if self.response else ()), *self.covariates]))
