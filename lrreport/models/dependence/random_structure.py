"""Which covariances among the rows a set of random terms can give, judged by the matrices and never by their names.

The rows' covariance is linear in the entries of each factor's Σ. A matrix is known, but for a chance that can be
neglected, by what it does to a few random vectors, so spans and ranks of matrices are found from those products.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lrreport.arrays import Array, spans
from lrreport.design.matrix import SAME_SPACE
from lrreport.design.random import Grouping
from lrreport.engine.mixed.factor import Factor
from lrreport.engine.mixed.matrices import singular_cholesky
from lrreport.engine.mixed.stacking import stacked
from lrreport.models.extension import Completion
from lrreport.results.comparison import Restriction

_AMPLE_LEVELS = 0.01  # parameters a level


def factor_of(grouping: Grouping) -> Factor:
    return Factor(grouping.written, grouping.groups, grouping.basis, grouping.widths, grouping.predictors)


def probes(factors: Sequence[Factor]) -> Array:
    """The fewer the levels, the more vectors it takes to tell a factor's parameters apart."""
    share = max(factor.size / factor.levels for factor in factors)
    count = 1 if share < _AMPLE_LEVELS else 2 + int(2 * share)
    return np.random.default_rng(0).standard_normal((count, len(factors[0].groups)))


def products(factors: Sequence[Factor], vectors: Array) -> Array:
    """(parameters, vectors, rows): what each entry of each Σ adds to the covariance, multiplied into `vectors`."""
    parts = [factor.slopes(factor.basis[:, None], vectors) for factor in factors]
    for factor, part in zip(factors, parts, strict=True):
        part[factor.diagonal] /= 2
    return np.concatenate(parts)


def first_redundant(lines: Array, sizes: Array) -> int | None:
    """The first of `lines` that adds nothing to those before it, next to its size."""
    left = np.abs(np.diag(np.linalg.qr(lines.reshape(len(lines), -1).T, mode="r")))
    redundant = np.pad(left, (0, len(lines) - len(left))) <= SAME_SPACE * sizes
    return int(redundant.argmax()) if redundant.any() else None


def _spans(factors: Sequence[Factor]) -> list[slice]:
    return spans(factor.size for factor in factors)


@dataclass(frozen=True, eq=False)
class Inclusion:
    """`matrix` takes the entries of the smaller model's covariance matrices to those of the larger model's."""

    smaller: Sequence[Factor]
    larger: Sequence[Factor]
    matrix: Array

    def covariances(self, own: Array) -> list[Array]:
        """Each larger Σ, (members, effects, effects), for a batch of the smaller model's own parameters."""
        entries = np.empty_like(own)
        for factor, span in zip(self.smaller, _spans(self.smaller), strict=True):
            root = factor.root(own[:, span])
            entries[:, span] = (root @ root.mT)[:, *factor.entries]
        halves = (
            f.root(entries @ self.matrix[span].T) for f, span in zip(self.larger, _spans(self.larger), strict=True)
        )
        return [half + np.tril(half, -1).mT for half in halves]

    def completion(self, smaller: Mapping[str, slice], larger: Mapping[str, slice]) -> Completion:
        """Given the blocks of θ of the two models."""
        return partial(self._complete, smaller, larger)

    def _complete(self, smaller: Mapping[str, slice], larger: Mapping[str, slice], theta: Array, start: Array) -> Array:
        own, start = np.hstack([theta[:, :0], *(theta[:, smaller[each.name]] for each in self.smaller)]), start.copy()
        for factor, covariance in zip(self.larger, self.covariances(own), strict=True):
            start[:, larger[factor.name]] = singular_cholesky(covariance)[:, *factor.entries]
        return start

    def typical(self) -> list[Array]:
        """Each larger Σ at a point of the smaller model that is in no way special."""
        own = np.random.default_rng(0).uniform(1, 2, (1, self.matrix.shape[1]))
        return [covariance[0] for covariance in self.covariances(own)]

    @property
    def boundaries(self) -> int:
        return sum(int((np.linalg.eigvalsh(covariance) < 1e-9).sum()) for covariance in self.typical())


def find_inclusion(smaller: Sequence[Factor], larger: Sequence[Factor]) -> Inclusion | None:
    if not smaller:
        return Inclusion(smaller, larger, np.zeros((sum(factor.size for factor in larger), 0)))
    names = sorted({name for factor in (*smaller, *larger) for name in factor.predictors})
    smaller, larger = ([stacked(each, names, np.eye(len(names))) for each in part] for part in (smaller, larger))
    vectors = probes(larger)
    inner, outer = (products(factors, vectors).reshape(-1, vectors.size).T for factors in (smaller, larger))
    matrix = np.linalg.lstsq(outer, inner)[0]
    if (np.linalg.norm(inner - outer @ matrix, axis=0) > SAME_SPACE * np.linalg.norm(inner, axis=0)).any():
        return None
    inclusion = Inclusion(smaller, larger, np.where(np.abs(matrix) > 1e-11, matrix, 0))
    # A variance of the smaller model must not need a negative one in the larger.
    own = np.random.default_rng(0).standard_cauchy((200, matrix.shape[1])).clip(-30, 30)
    possible = all(np.linalg.eigvalsh(covariance).min() > -1e-6 for covariance in inclusion.covariances(own))
    return inclusion if possible else None


def restrictions(inclusion: Inclusion, groupings: Sequence[Grouping], smaller: str) -> tuple[Restriction, ...]:
    """The variances and covariances that vanish in the smaller model, and one line for whatever else it demands."""
    found = []
    for grouping, factor, covariance in zip(groupings, inclusion.larger, inclusion.typical(), strict=True):
        scaled = grouping.transform / np.linalg.norm(grouping.transform, axis=1, keepdims=True)
        vanishes, group = np.abs(scaled @ covariance @ scaled.T) < 1e-9, grouping.name
        for line, column in zip(*factor.entries, strict=True):
            one, other = grouping.effects[column], grouping.effects[line]
            if vanishes[line, column] and line == column:
                words = f"Across the levels of {group}, {_effect(one)} does not vary."
                found.append(Restriction(words=words, symbols=f"var({one} | {group}) = 0"))
            elif vanishes[line, column]:
                words = f"Across the levels of {group}, {_effect(one)} and {_effect(other)} do not covary."
                found.append(Restriction(words=words, symbols=f"cov({one}, {other} | {group}) = 0"))
    if left := inclusion.matrix.shape[0] - inclusion.matrix.shape[1] - len(found):
        words = f"The covariance of the random effects has the form that {smaller!r} gives it."
        found.append(Restriction(words=words, symbols=f"{left} linear in the variances and covariances"))
    return tuple(found)


def _effect(name: str) -> str:
    return "the intercept" if name == "Intercept" else f"the effect of {name}"
