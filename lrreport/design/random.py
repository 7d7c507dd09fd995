"""Random terms as grouping factors with their columns, and what can be said of them without a response."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.design.coding import Evaluator
from lrreport.design.matrix import Design, build_design
from lrreport.errors import listing, wrong
from lrreport.plan.formula import RandomTerm, Term, term_name


@dataclass(frozen=True, eq=False)
class Grouping:
    """The terms that share one grouping factor. Effects are correlated within a term and independent between terms."""

    terms: tuple[RandomTerm, ...]
    designs: tuple[Design, ...]
    groups: Array  # each row's level, numbered from 0

    @property
    def name(self) -> str:
        return term_name(self.terms[0].group)

    @property
    def written(self) -> str:
        return " + ".join(map(str, self.terms))

    @property
    def levels(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def effects(self) -> list[str]:
        return [name for design in self.designs for name in design.names]

    @cached_property
    def basis(self) -> Array:
        return np.vstack([design.basis for design in self.designs])

    @cached_property
    def transform(self) -> Array:
        """Takes effects in `basis` to the named ones."""
        transform, first = np.zeros((len(self.basis), len(self.basis))), 0
        for design in self.designs:
            block = slice(first, first := first + design.rank)
            transform[block, block] = design.transform
        return transform

    def on(self, frame: pd.DataFrame) -> "Grouping":
        return Grouping(
            self.terms, tuple(design.on(frame) for design in self.designs), _levels(self.terms[0].group, frame)
        )


def build_groupings(terms: Sequence[RandomTerm], frame: pd.DataFrame) -> list[Grouping]:
    """The grouping with the most effects comes first."""
    by_group: dict[frozenset[object], list[RandomTerm]] = {}
    for term in terms:
        by_group.setdefault(frozenset(term.group), []).append(term)
    groupings = [
        Grouping(tuple(shared), tuple(_design(term, frame) for term in shared), _levels(shared[0].group, frame))
        for shared in by_group.values()
    ]
    return sorted(groupings, key=lambda grouping: -grouping.levels * len(grouping.basis))


def _design(term: RandomTerm, frame: pd.DataFrame) -> Design:
    design = build_design(term.effects, frame)
    if design.aliased.any():
        names = [name for name, aliased in zip(design.names, design.aliased, strict=True) if aliased]
        raise wrong(f"In {term} the data cannot tell {listing(names)} from the other effects.", "Simplify the term.")
    return design


def _levels(group: Term, frame: pd.DataFrame) -> Array:
    levels = np.zeros(len(frame), dtype=np.intp)
    for node in group:
        codes = pd.factorize(Evaluator().series(node, frame))[0]
        if codes.min() < 0:
            raise wrong(f"The grouping {node} cannot be computed in every row.", "Check the range of cut().")
        levels = pd.factorize(levels * (codes.max() + 1) + codes)[0]
    return levels
