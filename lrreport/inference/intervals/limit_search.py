"""The search along a profile for one confidence limit: Newton's method, kept within a bracket."""

import numpy as np

_MOST_STEPS = 20
_MOST_FAILURES = 3
_STALLED = 1e-2  # a last move below this share of the whole way
_REACHED = 1e-3  # the distance from the goal, in the signed root, at which a search ends
_NARROWEST = 1e-3  # bracket, in strides
_NO_PULL = 1e-6  # in strides, below which a profile is level
_NO_FALL = 1e-3  # a signed root below which it has not fallen
_OPEN_IF_LEVEL, _OPEN_IF_NO_FALL = 5, 20  # strides, after which such a profile is taken never to reach the goal


class LimitSearch:
    """Ask for the profile's point near `aim`, pass it to `update`, and repeat until `limit` is set.

    The limit is where the profile's signed root reaches `goal`. Distances are outwards from `centre`, in units of
    `stride`, which is a standard error with the sign of the side. Beyond `farthest` the limit is open.
    """

    def __init__(self, centre: float, stride: float, goal: float, floor: float, farthest: float) -> None:
        self.centre, self.stride, self.goal, self.floor, self.farthest = centre, stride, goal, floor, farthest
        with np.errstate(all="ignore"):
            to_floor = np.divide(floor - centre, stride)
        self.room = to_floor if stride < 0 else np.inf
        self.near, self.far = -np.inf if stride < 0 else to_floor, np.inf  # the goal lies between these distances
        self.distance = min(goal, self.room)
        self.limit: float | None = None
        self.seen: list[tuple[float, float]] = []

    @property
    def aim(self) -> float:
        return self.centre + self.stride * self.distance

    def update(self, value: float, root: float, slope: float, exact_slope: bool) -> None:
        """`root` is NaN where the fit failed. A slope that is not exact gives way to the secant's."""
        side, pull = np.sign(self.stride), self.aim - value
        with np.errstate(all="ignore"):
            if (
                self.seen
                and not exact_slope
                and np.isfinite(secant := (root - self.seen[-1][1]) / (value - self.seen[-1][0]))
            ):
                slope = secant
            estimate = value + (side * self.goal - root) / slope
            newton = (estimate + pull * side * self.goal / root - self.centre) / self.stride
        self.seen.append((value, root))
        short, level = side * root < self.goal, abs(pull / self.stride) < _NO_PULL
        self.near, self.far = (self.distance, self.far) if short else (self.near, self.distance)
        farthest = _OPEN_IF_LEVEL if level else _OPEN_IF_NO_FALL if abs(root) < _NO_FALL else self.farthest
        beyond = short and self.distance > farthest
        if short and self.distance >= self.room:
            self.limit = self.floor
        elif abs(side * root - self.goal) < _REACHED:
            self.limit = estimate
        elif beyond and abs(pull / self.stride) <= self.distance / 2:
            self.limit = side * np.inf
        elif beyond and self._has_stalled():
            self.limit = value  # a bounded function, such as a risk, stops at its bound however hard it is pulled
        elif self._is_lost():
            # The profile jumps, or cannot be followed. The nearest value that was rejected errs on the safe side.
            rejected = [side * value for value, root in self.seen if side * root > self.goal]
            self.limit = side * min(rejected, default=np.nan)
        else:
            self.distance = min(self._next(newton), self.room)

    def _has_stalled(self) -> bool:
        (before, _), (last, _) = [(np.nan, np.nan), *self.seen][-2:]
        return bool(abs(last - before) <= _STALLED * abs(last - self.centre))

    def _is_lost(self) -> bool:
        failures = sum(np.isnan(root) for _, root in self.seen)
        return failures >= _MOST_FAILURES or len(self.seen) >= _MOST_STEPS or not self.far - self.near > _NARROWEST

    def _next(self, newton: float) -> float:
        """Newton's proposal where it stays inside the bracket and is no wild leap; else halve or widen the bracket."""
        leap = 2 * abs(self.distance) + 2
        lowest, highest = max(self.near, self.distance - leap), min(self.far, self.distance + leap)
        if lowest < newton < highest:
            return newton
        return highest if np.isinf(self.far) else lowest if np.isinf(self.near) else (lowest + highest) / 2
