"""Why a covariance matrix over visits has no estimate."""

import numpy as np
import pandas as pd

from lrreport.arrays import Array, first_rows
from lrreport.errors import counted, listing
from lrreport.models.assembled import Assembled

_EXACT = 1e-7  # residuals below this share of the response's spread are rounding error


def _varies_at_each(visits: Array, y: Array) -> bool:
    return bool(np.bincount(visits, y != y[first_rows(visits)][visits]).all())


def singular_visit(model: Assembled, *, converged: bool) -> tuple[str, str] | None:
    """The first visit at which the likelihood is unbounded, as a cause and what to use instead.

    That is so where the covariates and the earlier visits predict the responses at a visit exactly, since their
    conditional variance then goes to zero. A fit that converged is overruled only by a visit with no variation at all.
    """
    correlation, rows, y = model.spec.correlation, model.rows, model.response.y
    if not (correlation and correlation.time):
        return None
    if correlation.structure != "unstructured" and "dispersion" not in model.spec.formulas:
        return None
    assert model.correlation is not None
    if converged and (correlation.structure != "unstructured" or _varies_at_each(model.correlation.visits, y)):
        return None
    visits, labels = pd.factorize(rows.frame[correlation.time], sort=True)
    names = [f"{correlation.time} {label if isinstance(label, str) else format(label, 'g')}" for label in labels]
    table = np.full((rows.unit_count, len(labels)), np.nan)
    table[rows.units, visits] = y

    def is_exact(chosen: Array, earlier: list[int]) -> bool:
        x = np.c_[model.designs["mean"].basis.T[chosen], table[rows.units[chosen]][:, earlier]]
        return bool(np.abs(y[chosen] - x @ np.linalg.lstsq(x, y[chosen])[0]).max() <= _EXACT * y.std())

    for visit, name in enumerate(names):
        at = visits == visit
        remedy = f"`where` to leave out {name}"
        if correlation.structure == "unstructured" and at.sum() > 1 and np.ptp(y[at]) == 0:
            cause = f"cannot be fitted: at {name} every response is {y[at][0]:g}, so its variance is zero"
            return cause, f"{remedy}; a baseline belongs among the covariates"
        if converged:
            continue
        before = list(range(visit))
        complete = at & ~np.isnan(table[rows.units, :visit]).any(axis=1)
        if complete.any() and is_exact(complete, before):
            needed = [names[one] for one in before if not is_exact(complete, [k for k in before if k != one])]
            cause = (
                f"cannot be fitted: the responses at {name}, in {counted(int(complete.sum()), 'unit')}, follow "
                f"exactly from {listing(['the covariates', *needed])}, so the covariance matrix is singular"
            )
            return cause, f"{remedy}, or an ar1 or exchangeable correlation"
    return None
