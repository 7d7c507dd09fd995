"""Whether one model is a special case of another: the sum of the answers of its parts, never judged by formulas."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrreport.arrays import Array, null_space
from lrreport.engine.nested import Embedding
from lrreport.inference.nesting.comparability import same
from lrreport.inference.nesting.identities import IDENTITIES
from lrreport.models.assembled import Assembled
from lrreport.models.extension import NO, SAME, Extension


@dataclass(frozen=True, eq=False)
class Nesting:
    smaller: Assembled
    larger: Assembled
    embedding: Embedding
    extension: Extension

    @property
    def df(self) -> int | None:
        return None if self.extension.unidentified else self.larger.parameters - self.smaller.parameters

    @cached_property
    def directions(self) -> Array | None:
        """(df, p): the smaller model is where `directions @ (θ − shift)` is zero. None if it is no such plane."""
        if self.extension.boundaries or self.df is None or np.isnan(self.embedding.shift).any():
            return None
        return null_space(self.embedding.matrix.T).T

    @property
    def in_mean_only(self) -> bool:
        if self.directions is None:
            return False
        return bool(np.abs(np.delete(self.directions, self.larger.mean_places, axis=1)).sum() < 1e-8)


class Unknown(NamedTuple):
    """Neither nesting nor its absence could be shown."""

    doubt: str


def find_nesting(smaller: Assembled, larger: Assembled) -> Nesting | None:
    return found if isinstance(found := _within(smaller, larger), Nesting) else None


def relate(first: Assembled, second: Assembled) -> Nesting | Unknown | None:
    """In whichever order the two are nested. None where it is shown that they are not."""
    if first.parameters != second.parameters:
        return _within(*sorted((first, second), key=lambda model: model.parameters))
    found = _within(first, second)
    return found if isinstance(found, Nesting) else _within(second, first) or found


def _within(smaller: Assembled, larger: Assembled) -> Nesting | Unknown | None:
    if not same(smaller.response.y, larger.response.y):
        return None
    answers = dict.fromkeys(smaller.parts, NO) | {
        "link": SAME if smaller.spec.link_name == larger.spec.link_name else NO
    }
    answers |= {name: part.contains(smaller, larger) for name, part in larger.parts.items()}
    for identity in IDENTITIES:
        answers |= identity(smaller, larger)
    extension = sum(answers.values(), SAME)
    if extension.verdict == "no" or (embedding := _embedding(smaller, larger, extension)) is None:
        return None
    return (
        Unknown(extension.doubt) if extension.verdict == "unknown" else Nesting(smaller, larger, embedding, extension)
    )


def _embedding(smaller: Assembled, larger: Assembled, extension: Extension) -> Embedding | None:
    """None unless each predictor of the smaller model, offset included, lies in the column space of the larger's."""
    rows, columns = larger.model.blocks, smaller.model.blocks
    matrix, shift = np.zeros((larger.model.size, smaller.model.size)), np.full(larger.model.size, np.nan)
    for name in filter(rows.__contains__, larger.distribution.neutral_at_zero):
        shift[rows[name]] = np.nan if name in extension.settled else 0
    for name, block in columns.items():
        if name in extension.settled:
            continue
        if name in smaller.designs and name in larger.designs:
            design, inner, outer = larger.designs[name], smaller.predictors[name], larger.predictors[name]
            moved = design.express_offset(inner.offset, outer.offset)
            if moved is None or (mapped := design.express(inner.lines)) is None:
                return None
            matrix[rows[name], block], shift[rows[name]] = mapped, moved
        elif name in extension.shared or (name in larger.predictors and name not in larger.designs):
            matrix[rows[name], block], shift[rows[name]] = np.eye(block.stop - block.start), 0
        elif name in smaller.designs:
            return None
    if smaller.spec.link_name != larger.spec.link_name:
        shift[rows["mean"]] = np.nan
    return Embedding(matrix, shift, extension.complete)
