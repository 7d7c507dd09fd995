"""Some rows' own result, with no model: the unadjusted counterpart of a mean, risk, rate or survival."""

import numpy as np

from lrreport.arrays import Array
from lrreport.data.copies import sample_variance
from lrreport.engine.survival.kaplan_meier import kaplan_meier
from lrreport.inference.contrasts.curves import reading
from lrreport.inference.contrasts.groups import is_binomial, trials_of
from lrreport.inference.contrasts.quantities import exposure_of, working_scale
from lrreport.models.assembled import Assembled
from lrreport.models.families.categories import Categories
from lrreport.models.families.fine_gray import FineGray
from lrreport.models.families.timed import Timed
from lrreport.plan import schema
from lrreport.results.means import Observed


def observed(model: Assembled, spec: schema.Contrast, rows: Array, category: str = "") -> Observed:
    """Counts are of the rows as they are, and the mean has any sampling weights."""
    trials, weights = trials_of(model)[rows], model.population_weights[rows]
    copies = model.rows.copies[rows]
    sizes = {"n": round(float(copies @ trials)), "units": model.rows.units_in(rows)}
    if isinstance(timed := model.distribution, Timed):
        return Observed(**sizes, **_of_times(timed, spec, rows, weights))
    y = model.response.y[rows]
    if isinstance(categories := model.distribution, Categories):
        if not category:  # as for a common odds ratio, which is of no one category
            return Observed(**sizes)
        y = y == categories.labels.index(category)
    if category or is_binomial(model):
        return Observed(**sizes, events=copies @ y, mean=weights @ y / (weights @ trials))
    if exposure_of(model):
        exposure = np.exp(np.broadcast_to(model.designs["mean"].stated_offset, len(model.rows))[rows])
        rate = (spec.per or 1) * (weights @ y) / (weights @ exposure)
        return Observed(**sizes, events=copies @ y, exposure=copies @ exposure, mean=rate)
    mean = np.average(y, weights=weights)
    if spec.scale == "ratio":
        return Observed(**sizes, mean=np.exp(mean * working_scale(model, "ratio")[1]))
    has_sd = copies.sum() > 1 and not model.spec.sampling_weights
    return Observed(**sizes, mean=mean, sd=np.sqrt(sample_variance(y, copies)) if has_sd else None)


def _of_times(timed: Timed, spec: schema.Contrast, rows: Array, weights: Array) -> dict[str, float]:
    if not timed.spec.traits.is_timed:  # censored measurements have no mean of their own
        return {}
    times, copies = timed.times, timed.rows.copies[rows]
    events = {"events": float(copies @ times.failed[rows])}
    if not times.only_right:
        return events
    entry, exit = times.entry[rows], times.lower[rows]
    found = events | {"exposure": float(copies @ (exit - np.where(np.isfinite(entry), entry, 0)))}
    if isinstance(timed, FineGray) and spec.time and spec.time <= exit.max():
        steps, incidence = timed.incidence(rows, weights)
        found["mean"] = incidence[np.searchsorted(steps, spec.time, side="right") - 1]
    if spec.quantity in ("survival", "restricted_mean", "median"):
        found["mean"] = reading(kaplan_meier(entry, exit, times.exact[rows], weights), spec).value
    return found
