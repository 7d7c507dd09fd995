"""A `Surv()` or `Interval()` response. Each value was held to its range when the data were read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from lrreport.arrays import Array
from lrreport.data.copies import copies_in
from lrreport.data.rounding import with_ties
from lrreport.design.coding import Evaluator
from lrreport.errors import counted, listing, wrong
from lrreport.models.response import Response, demand
from lrreport.plan.families import FAMILIES
from lrreport.plan.syntax import Call, Node, Number


@dataclass(frozen=True, eq=False)
class Times:
    """Each time lies in (lower, upper], or is exact where they are equal. Open ends, and no entry, are infinite."""

    node: Call
    entry: Array
    lower: Array
    upper: Array
    copies: Array  # of each row

    @cached_property
    def exact(self) -> Array:
        return self.lower == self.upper

    @cached_property
    def failed(self) -> Array:
        """The rows in which the event is known to have happened."""
        return np.isfinite(self.upper)

    @property
    def only_right(self) -> bool:
        return bool((self.exact == self.failed).all() and np.isfinite(self.lower).all())

    @cached_property
    def words(self) -> str:
        left = self.failed & np.isinf(self.lower)
        others = {
            "right-censored": ~self.failed,
            "left-censored": left,
            "interval-censored": self.failed & ~self.exact & ~left,
            "with delayed entry": np.isfinite(self.entry),
        }
        if not (parts := [f"{rows @ self.copies:,.0f} {kind}" for kind, rows in others.items() if rows.any()]):
            return "none"
        exact = counted(int(self.exact @ self.copies), "event" if self.node.function == "Surv" else "exact value")
        return listing([exact, *parts])

    def response(self, y: Array) -> Response:
        """With no censoring or late entry this is the plain variable, which any continuous family may describe."""
        observed = np.where(np.isfinite(self.lower), self.lower, self.upper)
        censoring = None if self.words == "none" else np.c_[self.entry, self.lower, self.upper]
        measure: Literal["mass", "density"] = "density" if self.exact.any() else "mass"
        return Response(self.node, y, observed, measure, censoring=censoring, censoring_words=self.words)

    def check_informative(self) -> None:
        if not self.failed.any():
            remedy = "Check which value marks an event, and the `where` that chooses the rows."
            raise wrong(f"{self.node} has no event in any of its {counted(int(self.copies.sum()), 'row')}.", remedy)
        if np.isinf(self.lower).all():
            raise wrong(f"{self.node} is left-censored in every row.", "Check the column of lower bounds.")

    def are_episodes(self, units: Array) -> bool:
        """Whether the rows of each unit are stretches of one life, which do not overlap and end at any event."""
        earlier, follows = self._successions(units)
        return bool((follows & ~self.failed[earlier]).all() and (self.copies == 1).all())

    def recur(self, units: Array) -> bool:
        """Whether the rows of each unit are stretches of one life, and some life goes on after an event."""
        earlier, follows = self._successions(units)
        return bool(follows.all() and self.failed[earlier].any())

    def _successions(self, units: Array) -> tuple[Array, Array]:
        """The rows that have a later one in their unit, and whether that starts only once they have ended."""
        order = np.lexsort((self.lower, units))
        same = units[order[:-1]] == units[order[1:]]
        earlier, later = order[:-1][same], order[1:][same]
        return earlier, self.lower[earlier] <= self.entry[later]


def read_times(family: str, node: Node | None, frame: pd.DataFrame, evaluator: Evaluator) -> Times:
    assert node is not None
    if not isinstance(node, Call) or node.function not in ("Surv", "Interval"):
        values, remedy = evaluator.numbers(node, frame), "For a value below a limit, write Interval(lower, upper)."
        demand(values > 0, node, values, frame, f"above zero in the {family} family", remedy)
        node = Call("Surv", (node, Number(1.0)))
    never = np.full(len(frame), np.inf)
    if node.function == "Interval":
        lower, upper = (evaluator.numbers(bound, frame) for bound in node.arguments)
        entry, lower, upper = -never, np.where(np.isnan(lower), -never, lower), np.where(np.isnan(upper), never, upper)
    else:
        *start, end, status = node.arguments
        entry, lower = evaluator.numbers(start[0], frame) if start else -never, evaluator.numbers(end, frame)
        event = evaluator.values(status, frame)
        upper = np.where((event.codes if isinstance(event, pd.Categorical) else event[0]) == 1, lower, never)
    entry, lower, upper = with_ties(entry, lower, upper)
    if FAMILIES[family].is_timed and FAMILIES[family].objective == "likelihood":  # such a time is above zero anyway
        lower = np.where(lower > 0, lower, -never)
    if FAMILIES[family].is_timed and (lower > 0).all():
        entry = np.where(entry > 0, entry, -never)
    return Times(node, entry, lower, upper, copies_in(frame))
