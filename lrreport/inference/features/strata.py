"""How many degrees of freedom stand behind a test, from the design alone.

The design is given Gaussian errors, with one variance for the rows and one for each random effect, all equal. The
variance of a tested effect then has Satterthwaite's ν degrees of freedom, and maximum likelihood estimates only the
share κ = ν/N of it. With F = κN (exp(G²/N) − 1)/df on df and ν degrees of freedom, this is the exact test for Gaussian
linear models and for each stratum of a balanced split plot: within donors, or between them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from lrreport.arrays import Array, null_space
from lrreport.engine.model import Model

if TYPE_CHECKING:
    from lrreport.engine.mixed.factor import Factor

_MOST_WITHIN = 0.01  # the squared share of an effect's variance that may come from within units
LEAST_RESIDUAL_DF = 0.5  # below this there is no replication from which to estimate a variance
_MANY_LEVELS = 300  # a variance that is estimated from more needs no allowance


class Satterthwaite(NamedTuple):
    """1/ν = `known` + `share` / the residual variance's degrees of freedom. Fields may be arrays, by feature."""

    rank: Array  # how many of the tested directions the rows can estimate
    known: Array
    share: Array
    reciprocal: Array  # 1/N
    kept: Array  # κ

    @property
    def is_between(self) -> Array:
        """Whether the effect is judged against the variation between units alone."""
        return (self.known > 0) & (self.share < _MOST_WITHIN)

    def df2(self, residual_df: Array) -> Array:
        return 1 / np.maximum(self.known + self.share / residual_df, 1e-9)

    def squares(self, g2: Array) -> Array:
        """N (exp(G²/N) − 1): the tested sum of squares over the variance that the larger fit estimates."""
        return g2 * special.exprel(np.minimum(g2 * self.reciprocal, 500))


class DegreesOfFreedom(NamedTuple):
    """Each field has a line for each feature."""

    residual: Satterthwaite  # of the residual variance itself
    targets: Satterthwaite  # (features, targets)


class Strata:
    """`targets` are directions of the model's θ, and None stands for a test of variances.

    Correlated residuals count as a random intercept for each cluster.
    """

    def __init__(self, model: Model, targets: Sequence[Array | None] = ()) -> None:
        effects = [(factor.groups, column) for factor in factors_of(model) for column in factor.basis]
        if not effects and model.clusters is not None and model.clusters.max() + 1 < model.rows:
            effects = [(model.clusters, np.ones(model.rows))]
        mean = model.blocks["mean"]
        self.basis = model.predictors[0].basis.T
        self.effects = [
            np.eye(groups.max() + 1)[groups] * column[:, None]
            for groups, column in effects
            if groups.max() < _MANY_LEVELS
        ]
        self.targets = [
            None if each is None or np.abs(each[:, mean]).max(initial=0) < 1e-9 else each[:, mean] for each in targets
        ]
        self.residual_free = any(predictor.size for predictor in model.predictors[1:])  # whether each fit estimates it
        self._complete = self._on(np.ones(model.rows, dtype=bool))

    @property
    def complete(self) -> DegreesOfFreedom:
        """Of one feature with no missing cell."""
        return self.distributions(np.ones((1, len(self.basis)), dtype=bool))

    def distributions(self, present: Array) -> DegreesOfFreedom:
        """`present` is (features, rows). Features with the same rows share the work."""
        packed = np.ascontiguousarray(np.packbits(present, axis=1))
        _, first, kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        table = np.array([self._complete if rows.all() else self._on(rows) for rows in present[first]])[kinds]
        return DegreesOfFreedom(Satterthwaite(*table[:, 0].T), Satterthwaite(*table[:, 1:].transpose(2, 0, 1)))

    def _on(self, rows: Array) -> Array:
        """The residual's distribution and each target's, as lines."""
        parts = [part[rows] for part in (self.basis, *self.effects)]
        reduced = np.linalg.qr(np.hstack(parts), mode="r")
        basis, *effects = np.split(reduced, np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int), axis=1)
        variances = np.array([np.eye(len(reduced)), *(part @ part.T for part in effects)])
        inverse, unseen = np.linalg.inv(variances.sum(axis=0)), null_space(basis, 1e-7)
        estimator = np.linalg.pinv(basis.T @ inverse @ basis, 1e-11, hermitian=True) @ basis.T @ inverse
        full, restricted = inverse @ variances, (inverse - inverse @ basis @ estimator) @ variances
        spare = np.diag([rows.sum() - len(reduced), *[0] * len(effects)])
        by_ml, by_reml = (np.einsum("kij,lji->kl", part, part) + spare for part in (full, restricted))
        errors = _VarianceInformation(by_ml, by_reml, np.trace(restricted - full, axis1=1, axis2=2))
        residual = np.eye(len(variances))[:1]
        lines = [errors.distribution(residual, free=True)]
        for directions in self.targets:
            shares = residual if directions is None else _shares(_estimable(directions, unseen) @ estimator, variances)
            lines.append(errors.distribution(shares, free=self.residual_free))
        return np.array(lines)


def _estimable(directions: Array, unseen: Array) -> Array:
    """The combinations of `directions` that do not depend on `unseen`."""
    if not unseen.size:
        return directions
    axes, sizes, _ = np.linalg.svd(directions @ unseen)
    return axes[:, np.count_nonzero(sizes > 1e-6 * np.linalg.norm(directions)) :].T @ directions


def _shares(estimators: Array, variances: Array) -> Array:
    """(directions, variances): each variance's share in that of the estimate, along independent directions."""
    parts = estimators @ variances @ estimators.T
    values, vectors = np.linalg.eigh(parts.sum(axis=0))
    whitening = vectors[:, values > 0] / np.sqrt(values[values > 0])
    parts = whitening.T @ parts @ whitening
    axes = np.linalg.eigh(parts[0]).eigenvectors
    return np.einsum("id,kij,jd->dk", axes, parts, axes)


class _VarianceInformation(NamedTuple):
    """Twice the information in the log variances, by ML and by REML, and twice the expected ML score."""

    full: Array
    restricted: Array
    score: Array

    def distribution(self, shares: Array, free: bool) -> list[float]:
        if not len(shares):
            return [0, 0, 0, 0, 1]
        first = 0 if free else 1
        by_ml = shares[:, first:] @ _inverse(self.full[first:, first:])
        known = (shares[:, 1:] @ _inverse(self.restricted[1:, 1:]) * shares[:, 1:]).sum(axis=1).mean()
        covariance = _inverse(self.restricted)
        return [
            len(shares),
            known,
            ((shares @ covariance[0]) ** 2).mean() / covariance[0, 0] ** 2,
            (by_ml * shares[:, first:]).sum(axis=1).mean(),
            max(1 + (by_ml @ self.score[first:]).mean(), 0),
        ]


def _inverse(information: Array) -> Array:
    """A variance on which there is no information gets next to no degrees of freedom."""
    return np.linalg.inv(information + 1e-9 * np.eye(len(information)))


def residual_df(distributions: DegreesOfFreedom) -> Array:
    return distributions.residual.kept / np.maximum(distributions.residual.reciprocal, 1e-12)


def factors_of(model: Model) -> "tuple[Factor, ...]":
    """Its grouping factors, if it has random effects."""
    return getattr(model, "factors", ())
