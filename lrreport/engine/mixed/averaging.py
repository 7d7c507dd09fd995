"""Rules for the mean of a function of independent standard normal variables."""

from functools import cache
from itertools import product

import numpy as np
from scipy import special

from lrreport.arrays import Array

_MOST_NODES = 2_000  # of a product rule, unless three points a dimension are more
_FEWEST_POINTS, _POINTS_A_VARIANCE = 8, 20  # in each dimension
_RADIUS = 7.0  # of the nodes that are kept, before an exponential mean shifts its weight outwards
_WIDEST = 20.0  # the largest standard deviation for which the trapezium rule is refined


@cache
def normal_rule(points: int) -> tuple[Array, Array]:
    """Gauss–Hermite nodes and weights, in one dimension."""
    nodes, weights = special.roots_hermitenorm(points)
    return nodes, weights / weights.sum()


def averaging_rule(dimensions: int, deviation: float) -> tuple[Array, Array]:
    """Nodes, (points, dimensions), and weights for a prediction whose effects have at most this standard deviation.

    The trapezium rule keeps its accuracy where a wide normal meets a steep link, which Gauss–Hermite's does not. In
    several dimensions only the latter has few enough nodes. It takes as many as give about seven digits, less the
    corners of their grid.
    """
    if dimensions == 1:
        widest = min(deviation, _WIDEST)
        nodes = np.linspace(-1, 1, 2 * int((8 + widest) * max(1.5, 2.5 * widest)) + 1) * (8 + widest)
        return nodes[:, None], special.softmax(-(nodes**2) / 2)
    enough = min(_FEWEST_POINTS + _POINTS_A_VARIANCE * deviation**2, _MOST_NODES ** (1 / dimensions))
    nodes, weights = normal_rule(max(3, int(enough)))
    places = np.array(list(product(range(len(nodes)), repeat=dimensions)))
    places = places[np.linalg.norm(nodes[places], axis=1) < _RADIUS + 2 * deviation]
    return nodes[places], weights[places].prod(axis=1)
