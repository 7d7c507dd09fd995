"""Some rows of the outcome's model, as functions of the incomplete columns.

Only the design's columns that read an incomplete one are computed again, as changes from the rows' stand-in values.
Values are given by column, as arrays (..., chains, rows) that broadcast together.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial, reduce

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.analysis_set import AnalysisSet
from lrreport.data.expressions import numbers
from lrreport.design.matrix import Design
from lrreport.engine.varying import Varying
from lrreport.inference.missing.completed import Repeater
from lrreport.models.assembled import Assembled
from lrreport.plan.syntax import Name, Node, columns_in

Values = Mapping[str, Array]
Frames = Callable[[], AnalysisSet]
"""The rows once for each combination of the leading axes. It is built only if some formula needs it."""


class _Columns:
    """Of one design."""

    def __init__(self, design: Design, frame: pd.DataFrame, changing: Collection[str]) -> None:
        self.coding = coding = design.coding
        self.places = [k for k, each in enumerate(coding.columns) if set(changing) & set(columns_in(*each.term))]
        self.transform, self.shift = design.transform[self.places], design.shift[self.places]
        nodes = dict.fromkeys(node for k in self.places for node in coding.columns[k].term)
        self.known = {node: coding.values(node, frame) for node in nodes}
        self.nodes = [node for node in nodes if set(changing) & set(columns_in(node))]
        self.codes = {  # of a factor that is a term itself: each level's position among those that were learnt
            node: pd.Index(coding.levels[node]).get_indexer(frame[node.name].cat.categories)
            for node in self.nodes
            if isinstance(node, Name) and node in coding.levels
        }
        self.lines = self._lines(self.known)
        self.offset = coding.offset(frame) if set(changing) & set(columns_in(*coding.formula.offsets)) else None

    def _lines(self, values: Mapping[Node, Array]) -> list[Array]:
        each = (self.coding.columns[k].parts for k in self.places)
        return [reduce(np.multiply, (1.0 * self.coding.part_of(values[p.variable], p) for p in own)) for own in each]

    def changes(self, values: Values, frames: Frames, shape: tuple[int, ...]) -> tuple[list[Array], Array | float]:
        """In each of `places`, and in the offset."""
        found = dict(self.known)
        for node in self.nodes:
            if isinstance(node, Name) and node.name in values:
                own = values[node.name]
                found[node] = self.codes[node][own.astype(np.intp)] if node in self.codes else own[None]
            else:
                own = self.coding.values(node, frames().frame)
                found[node] = own.reshape(*own.shape[:-1], *shape)
        changes = [new - old for new, old in zip(self._lines(found), self.lines, strict=True)]
        offset = 0.0 if self.offset is None else self.coding.offset(frames().frame).reshape(shape) - self.offset
        return changes, sum((shift * each for shift, each in zip(self.shift, changes, strict=True) if shift), offset)

    def moved(
        self, basis: Array, values: Values, frames: Frames, shape: tuple[int, ...]
    ) -> tuple[Array, Array | float]:
        """(chains, parameters, rows), and the change in the offset."""
        changes, offset = self.changes(values, frames, shape)
        return (basis + self.transform.T @ np.stack(changes, axis=1) if changes else basis), offset


class Moving:
    def __init__(
        self,
        model: Assembled,
        filled: AnalysisSet,
        repeater: Repeater,
        changing: Collection[str],
        slopes: Sequence[Sequence[Design]],
    ) -> None:
        """`filled` is the rows with stand-in values, and `slopes` the designs of each grouping's random effects."""
        self.model, self.repeater, self.rows, moved = model, repeater, len(filled), model.on(filled)
        self.base = Varying.of(moved.model, moved.response.y)
        self.columns = {
            place: _Columns(model.designs[name], filled.frame, changing)
            for place, name in enumerate(model.predictors)
            if name in model.designs
        }
        self.random = [
            [(_Columns(design, filled.frame, changing), design.on(filled.frame).basis[None]) for design in each]
            for each in slopes
        ]
        self.moves_response = bool(set(changing) & set(model.spec.formula.response_columns))

    def frames(self, values: Values, shape: tuple[int, ...]) -> Frames:
        return cache(partial(self._frames, values, shape))

    def _frames(self, values: Values, shape: tuple[int, ...]) -> AnalysisSet:
        spread = {name: np.broadcast_to(each, shape) for name, each in values.items()}
        return self.repeater(spread, int(np.prod(shape[:-1])))

    def y(self, frames: Frames) -> Array:
        """(all the leading axes, rows); or one line for all, if no incomplete covariate is in the response."""
        if not self.moves_response:
            return self.base.y
        return self.model.distribution.on(frames()).response.y.reshape(-1, *self.base.y.shape[1:])

    def slopes(self, values: Values, frames: Frames, shape: tuple[int, ...]) -> list[list[Array]]:
        """For each grouping, the column of each of its effects."""
        found = []
        for designs in self.random:
            lines = []
            for columns, basis in designs:
                changes = columns.changes(values, frames, shape)[0]
                lines += [
                    sum(map(np.multiply, weights, changes), own)
                    for weights, own in zip(columns.transform.T, basis[0], strict=True)
                ]
            found.append(lines)
        return found

    def varying(self, values: Values, frames: Frames, shape: tuple[int, ...]) -> Varying:
        """The model of each chain's rows."""
        bases, offsets = list(self.base.bases), list(self.base.offsets)
        for place, columns in self.columns.items():
            bases[place], change = columns.moved(bases[place], values, frames, shape)
            offsets[place] = offsets[place] + change
        return Varying(self.base.family, tuple(bases), tuple(offsets), self.y(frames))

    def eta(self, theta: Array, values: Values, frames: Frames, shape: tuple[int, ...]) -> list[Array]:
        """Each chain's predictors, without any random effects."""
        eta = self.base.eta(theta)
        for place, columns in self.columns.items():
            changes, offset = columns.changes(values, frames, shape)
            coefficients = (columns.transform @ theta[:, self.base.blocks[place]].T)[..., None]
            eta[place] = sum(sorted(map(np.multiply, coefficients, changes), key=np.size), eta[place] + offset)
        return eta


def log_jacobian(equation: Node, name: str, frame: pd.DataFrame) -> Array:
    """A response such as a percentage change rests on a covariate, and what was observed is the column `name`."""
    step = 1e-6 * np.where(frame[name] == 0, 1, frame[name])
    moved = numbers(equation, frame.assign(**{name: frame[name] + step}))
    return np.log(np.abs((moved - numbers(equation, frame)) / step))
