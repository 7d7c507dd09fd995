"""Leaving rows out, and the account of what is left."""

import numpy as np
import pandas as pd

from lrreport.data.expressions import condition
from lrreport.errors import counted, wrong
from lrreport.plan.syntax import Node
from lrreport.results.data import RowStep


def row_step(step: str, frame: pd.DataFrame, unit: str | None) -> RowStep:
    return RowStep(step=step, rows=len(frame), units=int(frame[unit].nunique()) if unit else len(frame))


def narrow(frame: pd.DataFrame, where: Node, unit: str | None) -> tuple[pd.DataFrame, list[RowStep]]:
    """The rows that pass the condition. Those for which it is missing are dropped in a step of their own."""
    passes = condition(where, frame)
    kept = frame[passes.to_numpy(bool, na_value=False)]
    if len(kept) == 0:
        raise wrong(
            f"None of the {counted(len(frame), 'row')} passes `where`: {where}.",
            "Check the condition against the values in the data.",
        )
    steps = [row_step(f"where {where}", kept, unit)]
    if (unknown := np.asarray(passes.isna())).any():
        steps.insert(0, row_step(f"Missing a value for the condition {where}", frame[~unknown], unit))
    return kept, steps
