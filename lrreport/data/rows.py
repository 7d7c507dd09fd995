"""Leaving rows out, and the account of what is left."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lrreport.data.copies import COPIES
from lrreport.data.expressions import condition
from lrreport.data.levels import text_of
from lrreport.errors import counted, wrong
from lrreport.plan.syntax import Binary, Node
from lrreport.results.data import RowStep

_MOST_GROUPS = 8


class Tally(NamedTuple):
    """What an account counts beside rows: the units, and those in each level of a column."""

    unit: str | None
    by: str | None = None

    def step(self, step: str, frame: pd.DataFrame) -> RowStep:
        rows = int(frame[COPIES].sum()) if COPIES in frame else len(frame)
        units = int(frame[self.unit].nunique()) if self.unit else rows
        return RowStep(step=step, rows=rows, units=units, groups=self._groups(frame))

    def _groups(self, frame: pd.DataFrame) -> dict[str, int]:
        if self.by not in frame or frame[self.by].nunique() > _MOST_GROUPS:
            return {}
        grouped = frame.groupby(self.by, observed=True)
        sizes = (
            grouped[self.unit].nunique() if self.unit else grouped[COPIES].sum() if COPIES in frame else grouped.size()
        )
        return {text_of(level): int(size) for level, size in sizes.items()}


def narrow(frame: pd.DataFrame, where: Node, tally: Tally) -> tuple[pd.DataFrame, list[RowStep]]:
    """The rows that pass. Each condition that `and` joins is a step, after one for the rows where it is missing."""
    left, steps = np.ones(len(frame), bool), []
    for part in conditions_of(where):
        passes = condition(part, frame, left)
        if (unknown := left & np.asarray(passes.isna())).any():
            steps.append(tally.step(f"Missing a value for the condition {part}", frame[left & ~unknown]))
        left = left & passes.to_numpy(bool, na_value=False)
        steps.append(tally.step(f"where {part}", kept := frame[left]))
    if not left.any():
        raise wrong(
            f"None of the {counted(len(frame), 'row')} passes `where`: {where}.",
            "Check the condition against the values in the data.",
        )
    return kept, steps


def conditions_of(where: Node) -> Iterator[Node]:
    pending = [where]
    while pending:
        if isinstance(node := pending.pop(), Binary) and node.operator == "and":
            pending += [node.right, node.left]
        else:
            yield node
