"""Efron's rule for a tie whose rows each stand for many events, in work that grows with the log of their number.

The d events of a tie have risk sets in which m = d, d − 1, ..., 1 of them remain. Every term of the partial likelihood
is a sum over m of a function that is analytic for m > 0. So m = d keeps a slot, and the rest are split into panels that
end at 12, 48, 192 and so on. Each is summed by the Gauss rule of the discrete Chebyshev polynomials (Golub and Welsch
1969), whose nodes take the place of slots. That is exact up to d = 13, and beyond it to about 1e-12 of the sum.
"""

from functools import lru_cache

import numpy as np

from lrreport.arrays import Array

_NODES = 12  # in a panel
_GROWTH = 4  # from the end of one panel to that of the next


def slots_for(events: Array) -> Array:
    """How many slots a tie of so many events needs."""
    panels = 1 + np.ceil(np.log(np.maximum((events - 1) / _NODES, 1)) / np.log(_GROWTH))
    return 1 + _NODES * (panels * (events > 1)).astype(np.intp)


def efron_slots(ends: Array, events: Array) -> tuple[Array, Array]:
    """For each slot from 1, the events that it stands for, and the share of its tie that leaves with it.

    `ends` holds the last slot of each tie, and `events` is (members, ties). A tie's last panel takes whatever is left.
    """
    widths = np.diff(ends, prepend=0)
    firsts, panels = ends - widths, widths // _NODES
    tie = np.repeat(np.arange(len(ends)), panels)
    rank = np.cumsum(panels)[tie] - 1 - np.arange(len(tie))  # falling within a tie, as m does
    low = _NODES * float(_GROWTH) ** (rank - 1) * (rank > 0)
    high = np.where(rank == panels[tie] - 1, np.inf, _NODES * float(_GROWTH) ** rank)
    sizes, kinds = np.unique(np.maximum(np.minimum(high, events[:, tie] - 1) - low, 0), return_inverse=True)
    rules = np.reshape(list(map(_gauss_rule, sizes.tolist())), (-1, 2, _NODES))[kinds]

    total, is_node = np.repeat(events, widths, axis=1), np.ones(ends[-1], dtype=bool)
    is_node[firsts] = False
    remaining, weight = total.copy(), np.zeros(total.shape)
    remaining[:, is_node] = (low[:, None] + rules[:, :, 0]).reshape(len(events), -1)
    weight[:, is_node] = rules[:, :, 1].reshape(len(events), -1)
    weight[:, firsts] = np.where(panels > 0, np.minimum(events, 1), events)
    present = np.minimum(remaining / np.where(total > 0, total, np.inf), 1)
    return weight, present - np.roll(present * is_node, -1, axis=1)


@lru_cache(maxsize=10_000)
def _gauss_rule(size: float) -> Array:
    """The falling nodes and the weights for a sum over 1, ..., `size`."""
    order = np.arange(1, min(round(size), _NODES))
    beside = order / 2 * np.sqrt((size**2 - order**2) / (4 * order**2 - 1))
    nodes, vectors = np.linalg.eigh(np.diag(beside, -1))
    return np.pad([(size + 1) / 2 - nodes, size * vectors[0] ** 2], ((0, 0), (0, _NODES - len(nodes))))
