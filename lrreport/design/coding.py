"""From terms to named columns, on the analysis set or on any other rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.copies import copies_in
from lrreport.data.expressions import evaluate, numbers
from lrreport.data.levels import levels_present
from lrreport.design.bases import LEARNERS, Basis, learn
from lrreport.errors import listing, wrong
from lrreport.factored import Factored
from lrreport.limits import DESIGN_CELLS, DESIGN_COLUMNS
from lrreport.plan.formula import Formula, Term, term_name
from lrreport.plan.syntax import Call, Node, reads_time

ELAPSED_COLUMN = "elapsed()"


@dataclass(frozen=True)
class Part:
    """One variable's share in a column: all of a number, one column of a basis, or one level of a factor."""

    variable: Node
    index: int = 0
    level: str | None = None
    reference: str | None = None  # the level that it is compared with

    def __str__(self) -> str:
        return str(self.variable) if self.level is None else f"{self.variable}[{self.level}]"


@dataclass(frozen=True)
class Column:
    term: Term  # empty for the intercept
    parts: tuple[Part, ...]

    def __str__(self) -> str:
        return ":".join(map(str, self.parts)) or "Intercept"


class Evaluator:
    """Evaluates variables. It learns centring and knots from the first rows that it sees, and keeps them."""

    def __init__(self) -> None:
        self._bases: dict[Call, Basis] = {}
        self._elapsed: Array | None = None

    def series(self, node: Node, frame: pd.DataFrame) -> pd.Series:
        return evaluate(node, frame, lambda call: self._scaled(call, frame))

    def numbers(self, node: Node, frame: pd.DataFrame) -> Array:
        return numbers(node, frame, lambda call: self._scaled(call, frame))

    def values(self, node: Node, frame: pd.DataFrame) -> pd.Categorical | Array:
        """A factor, or else (columns, rows)."""
        if isinstance(node, Call) and node.function in LEARNERS:
            return self._expanded(node, frame)
        series = self.series(node, frame)
        if isinstance(series.array, pd.Categorical):
            return series.array
        return series.to_numpy(float, na_value=np.nan)[None]

    def _expanded(self, call: Call, frame: pd.DataFrame) -> Array:
        x = self.numbers(call.arguments[0], frame)
        if call not in self._bases:
            self._bases[call] = learn(call, x, copies_in(frame))
        return self._bases[call](x)

    def _scaled(self, call: Call, frame: pd.DataFrame) -> pd.Series | None:
        if call.function == "elapsed":
            return self._times(frame)
        return pd.Series(self._expanded(call, frame)[0], frame.index) if call.function == "scale" else None

    def _times(self, frame: pd.DataFrame) -> pd.Series | None:
        """Rows that are given no times take those of the first rows."""
        if ELAPSED_COLUMN in frame:
            self._elapsed = frame[ELAPSED_COLUMN].to_numpy() if self._elapsed is None else self._elapsed
            return frame[ELAPSED_COLUMN]
        return None if self._elapsed is None else pd.Series(np.resize(self._elapsed, len(frame)), frame.index)


class Coding:
    """Treatment coding: the first level that occurs is the reference, wherever the model holds the term's margin.

    An `absorbed` intercept is held by the model elsewhere, whatever the formula says, and gets no column. So is every
    function of `elapsed()` alone.
    """

    def __init__(
        self, formula: Formula, frame: pd.DataFrame, absorbed: bool = False, evaluator: Evaluator | None = None
    ) -> None:
        self.formula = formula
        self.evaluator = evaluator or Evaluator()
        self._variables = dict.fromkeys(node for term in formula.terms for node in term)
        values = {node: self.evaluator.values(node, frame) for node in self._variables}
        factors = {node: value for node, value in values.items() if isinstance(value, pd.Categorical)}
        self.levels: dict[Node, list[str]] = {node: levels_present(value).tolist() for node, value in factors.items()}
        of_time = dict.fromkeys(filter(None, (tuple(filter(reads_time, term)) for term in formula.terms)))
        terms = [*([()] if formula.intercept or absorbed else []), *of_time]
        terms += [term for term in formula.terms if term not in of_time]
        parts = [[self._parts(node, term, terms[:k], values[node]) for node in term] for k, term in enumerate(terms)]
        _check_size(terms, [prod(map(len, of_term)) for of_term in parts], len(frame))
        self.columns = tuple(
            Column(term, chosen[::-1])
            for term, of_term in zip(terms, parts, strict=True)
            for chosen in product(*of_term[::-1])
            if (term or not absorbed) and term not in of_time
        )

    def _parts(self, node: Node, term: Term, earlier: Sequence[Term], value: pd.Categorical | Array) -> list[Part]:
        if node not in self.levels:
            numbered = isinstance(node, Call) and node.function in LEARNERS and node.function != "scale"
            return [Part(node, k, str(k + 1) if numbered else None) for k in range(len(value))]
        levels, margin = self.levels[node], set(term) - {node}
        spanned = any(margin <= set(other) and set(other) - margin <= self.levels.keys() for other in earlier)
        reference = levels[0] if spanned and len(levels) > 1 else None
        return [Part(node, k, level, reference) for k, level in enumerate(levels) if level != reference]

    def _codes(self, node: Node, value: pd.Categorical) -> Array:
        """Positions among the learnt levels; −1 for any other."""
        return np.append(pd.Index(self.levels[node]).get_indexer(value.categories), -1)[value.codes]

    def unseen(self, frame: pd.DataFrame) -> dict[Node, Array]:
        """For each factor that has levels which were not learnt, the rows that have them."""
        found = {
            node: self._codes(node, pd.Categorical(self.evaluator.series(node, frame))) < 0 for node in self.levels
        }
        return {node: rows for node, rows in found.items() if rows.any()}

    def values(self, node: Node, frame: pd.DataFrame) -> Array:
        """A factor's positions among the learnt levels, or else (columns, rows)."""
        value = self.evaluator.values(node, frame)
        return self._codes(node, value) if isinstance(value, pd.Categorical) else value

    def part_of(self, values: Array, part: Part) -> Array:
        return values == part.index if part.variable in self.levels else values[part.index]

    def matrix(self, frame: pd.DataFrame) -> Array:
        """(columns, rows). A level that was not learnt gives NaN."""
        values = {node: self.values(node, frame) for node in self._variables}
        matrix = np.empty((len(self.columns), len(frame)))
        for line, column in zip(matrix, self._lines(values, len(frame)), strict=True):
            line[:] = column
        for node in self.levels:
            matrix[:, values[node] < 0] = np.nan
        return matrix

    def factored(self, frame: pd.DataFrame) -> Factored:
        """`matrix` of the rows that were learnt from, without the zeros of its indicators."""
        values = {node: self.values(node, frame) for node in self._variables}
        return Factored.of(self._lines(values, len(frame)), len(frame))

    def _lines(self, values: Mapping[Node, Array], rows: int) -> Iterator[Array]:
        for column in self.columns:
            parts = [self.part_of(values[part.variable], part) for part in column.parts]
            yield reduce(np.multiply, parts) if parts else np.ones(rows)

    def offset(self, frame: pd.DataFrame) -> Array:
        return sum((self.evaluator.numbers(node, frame) for node in self.formula.offsets), np.zeros(1))


def _check_size(terms: Sequence[Term], widths: Sequence[int], rows: int) -> None:
    if (total := sum(widths)) > DESIGN_COLUMNS or total * rows > DESIGN_CELLS:
        widest = sorted(zip(widths, map(term_name, terms), strict=True), reverse=True)[:2]
        raise wrong(
            f"The model has {total:,} columns on {rows:,} rows, most of them from "
            f"{listing(f'{name} ({width:,})' for width, name in widest if name)}. "
            f"The limits are {DESIGN_COLUMNS:,} columns and {DESIGN_CELLS:,} cells.",
            "Declare a number that was read as a factor, merge levels, or use a random effect such as (1 | site).",
        )
