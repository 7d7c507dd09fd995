"""What all models of clustered rows share: the meaning of weights, and Hessian from differences of gradients."""

from collections.abc import Callable

import numpy as np

from lrreport.arrays import Array, first_rows
from lrreport.engine.model import Model, Sample


def split_weights(sample: Sample, model: Model) -> tuple[Sample, Array | None]:
    """The sample with the weights of one copy of each cluster, and how many independent copies there are.

    A weight of zero deletes a row from its cluster, while a weight of two on a whole cluster draws that cluster twice.
    A counted row's copies share its random effects, so a weight of up to their number repeats it within its cluster.
    """
    within = None if model.given_effects is model else model.copies
    if sample.weights is None or (within is not None and (sample.weights <= within).all()):
        return sample, None
    clusters = model.clusters
    assert clusters is not None
    weights = np.broadcast_to(sample.weights, (len(sample.weights), len(clusters)))
    order, shares = np.argsort(clusters, kind="stable"), weights if within is None else weights / within
    copies = np.maximum.reduceat(shares[:, order], first_rows(clusters[order]), axis=1)
    return Sample(sample.y, weights / np.where(copies > 0, copies, 1)[:, clusters], sample.offsets), copies


def shared_out(by_cluster: Array, clusters: Array, copies: Array | None = None) -> Array:
    """(..., rows): each cluster's value in equal parts among its rows, or their `copies`."""
    shares = (by_cluster / np.bincount(clusters, copies))[..., clusters]
    return shares if copies is None else shares * copies


def slopes_of(function: Callable[[Array], Array], theta: Array, steps: Array) -> Array:
    """Central differences of a batched function at one θ, along each parameter whose step is not zero."""
    moves = np.diag(steps)[steps != 0]
    return np.array(
        [(function(theta + move[None]) - function(theta - move[None]))[0] / (2 * move.sum()) for move in moves]
    )


def forward_slopes(function: Callable[[Array], Array], theta: Array, steps: Array) -> Array:
    """As `slopes_of` with half the work, and an error of the order of the steps."""
    here = function(theta[None])
    return np.array([(function(theta + move[None]) - here)[0] / move.sum() for move in np.diag(steps)])
