"""Random terms as grouping factors with their columns, and what can be said of them without a response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lrreport.arrays import Array, spans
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
    predictor: str = "mean"
    # Where the formula gives several predictors: each, with what goes before its effects' names. A term's effects on
    # all of them are correlated, so that the model does not depend on which category is the reference.
    copies: Mapping[str, str] | None = None

    @property
    def _prefix(self) -> str:
        return "" if self.predictor == "mean" else f"{self.predictor}:"

    @property
    def _pieces(self) -> list[tuple[Design, str, str]]:
        return [(design, *each) for design in self.designs for each in (self.copies or {self.predictor: ""}).items()]

    @property
    def name(self) -> str:
        return self._prefix + term_name(self.terms[0].group)

    @property
    def written(self) -> str:
        return " + ".join(f"{self._prefix}{term}" for term in self.terms)

    @property
    def levels(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def effects(self) -> list[str]:
        return [label + name for design, _, label in self._pieces for name in design.names]

    @property
    def predictors(self) -> tuple[str, ...]:
        """The one that each effect enters."""
        return tuple(predictor for design, predictor, _ in self._pieces for _ in range(design.rank))

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(design.rank * len(self._pieces) // len(self.designs) for design in self.designs)

    @cached_property
    def basis(self) -> Array:
        return np.vstack([design.basis for design, *_ in self._pieces])

    @cached_property
    def transform(self) -> Array:
        """Takes effects in `basis` to the named ones."""
        transform, designs = np.zeros((len(self.basis), len(self.basis))), [design for design, *_ in self._pieces]
        for block, design in zip(spans(design.rank for design in designs), designs, strict=True):
            transform[block, block] = design.transform
        return transform

    def on(self, frame: pd.DataFrame) -> "Grouping":
        designs = tuple(design.on(frame) for design in self.designs)
        return replace(self, designs=designs, groups=_levels(self.terms[0].group, frame))


def build_groupings(terms: Sequence[RandomTerm], frame: pd.DataFrame, predictor: str) -> list[Grouping]:
    by_group: dict[frozenset[object], list[RandomTerm]] = {}
    for term in terms:
        by_group.setdefault(frozenset(term.group), []).append(term)
    return [
        Grouping(tuple(own), tuple(_design(term, frame) for term in own), _levels(own[0].group, frame), predictor)
        for own in by_group.values()
    ]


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
