"""What a model with an approximated integral keeps from one evaluation to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lrreport.arrays import Array
from lrreport.engine.model import Sample
from lrreport.engine.newton import Derivatives

Value = TypeVar("Value")

_SMALLEST_MOVE = 1e-6  # of a mode, at which every search ends
_MOST_STRAIN, _SOUND_ROUND = 10, 0.25  # steps that the Hessian did not explain, and the share for which any counts
_WILD_MODE = 10.0  # in standard deviations: no search starts from one beyond it


class Memory:
    """For every member of a batch: its last modes, and how its approximate Hessian has proved wrong."""

    def __init__(self, count: int, effects: int, size: int, tolerance: float) -> None:
        self.tolerance = tolerance  # that of the optimiser
        self.modes, self._strain = np.zeros((count, effects)), np.zeros(count)
        self._theta, self._gradient = np.full((2, count, size), np.nan)
        self._neg_hessian, self._correction = np.zeros((2, count, size, size))

    def remember(self, members: Array, modes: Array) -> None:
        self.modes[members] = np.where(np.abs(modes) < _WILD_MODE, modes, 0)
        self._strain[members] += _SOUND_ROUND

    def is_slow(self, members: Array) -> bool:
        """Whether the approximate Hessian has served any of them badly."""
        return bool(self._strain[members].max() > _MOST_STRAIN)

    def corrected(self, members: Array, theta: Array, approximate: Derivatives) -> Derivatives:
        """The structured secant update of Dennis, Gay and Welsch (1981).

        The correction changes as little as will make the Hessian, over the last step, explain the change of gradient.
        """
        value, gradient, neg_hessian = approximate
        step, change = theta - self._theta[members], self._gradient[members] - gradient
        correction = self._correction[members]
        expected = np.matvec((neg_hessian + self._neg_hessian[members]) / 2 + correction, step)
        along, left = np.vecdot(step, change)[:, None], change - expected
        # A step over which the curvature is far from that expected says little about the point that it reached.
        useful = np.abs(np.vecdot(step, left)) < along[:, 0] / 2
        half = (left - change * np.vecdot(step, left)[:, None] / (2 * along))[:, :, None] * (change / along)[:, None]
        correction = np.where(useful[:, None, None], correction + half + half.mT, 0)
        self._strain[members] += ~useful
        self._theta[members], self._gradient[members] = theta, gradient
        self._neg_hessian[members], self._correction[members] = neg_hessian, correction
        return Derivatives(value, gradient, neg_hessian + correction)


@dataclass(frozen=True, eq=False, kw_only=True)
class Remembering(Sample):
    memory: Memory
    members: Array  # the places of this sample's members in the memory

    def take(self, members: Array | slice) -> "Remembering":
        taken = super().take(members)
        return replace(self, y=taken.y, weights=taken.weights, offsets=taken.offsets, members=self.members[members])


class Kept:
    """The last result of each method for a single fit, since every description of that fit asks for it again.

    A result is what the method would give afresh, so a copy for another process can start empty.
    """

    def __init__(self) -> None:
        self._found: dict[str, tuple[bytes, tuple[Array | None, ...], Any]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Kept, ()

    def of(self, method: Callable[[Array, Sample], Value], theta: Array, sample: Sample) -> Value:
        if len(theta) > 1 or len(sample) > 1 or isinstance(sample, Remembering):
            return method(theta, sample)
        arrays, last = (sample.y, sample.weights, *sample.offsets), self._found.get(method.__name__)
        if last is None or last[0] != theta.tobytes() or list(map(id, last[1])) != list(map(id, arrays)):
            self._found[method.__name__] = last = theta.tobytes(), arrays, method(theta, sample)
        return last[2]


def mode_precision(sample: Sample) -> float:
    """The step at which a search for the modes may end. That last step squares the error, to which log |H| is open."""
    if not isinstance(sample, Remembering):
        return _SMALLEST_MOVE
    return float(np.clip(np.sqrt(sample.memory.tolerance) / 3, _SMALLEST_MOVE, 3e-3))
