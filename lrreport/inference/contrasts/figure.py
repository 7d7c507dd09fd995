"""The figure of the data with a model's fit: group means, means over visits, a curve, or survival curves."""

from dataclasses import replace

import numpy as np

from lrreport.arrays import Array, every_nth
from lrreport.data.copies import quantiles
from lrreport.data.rounding import with_ties
from lrreport.inference.contrasts.defaults import MOST_LEVELS, is_discrete
from lrreport.inference.contrasts.estimates import Request
from lrreport.inference.contrasts.groups import interacts, is_grouping, trials_of, values_of
from lrreport.inference.contrasts.means import cells, estimate_cell
from lrreport.inference.contrasts.observed import observed
from lrreport.inference.contrasts.quantities import exposure_of, noun_of, quantities
from lrreport.inference.contrasts.summary import adjusted_for
from lrreport.inference.intervals.estimates import Estimator
from lrreport.models.assembled import Assembled
from lrreport.models.families.timed import Timed, curve_groups
from lrreport.plan import schema
from lrreport.plan.syntax import Call
from lrreport.results.base import Curve, Estimate
from lrreport.results.means import Figure, Series

_MOST_POSITIONS = 24  # of a factor along the axis
_CURVE_POINTS = 21
_MOST_AVERAGED = 2_000  # rows behind a point of a curve; more would not move it visibly
_DECADES = 50  # the ratio of the largest value to the least
_BINS = 12
_LEAST_IN_POINT = 3  # units or trials, so that no point shows one unit's own values
_LEAST_IN_BIN = 8


def data_figure(request: Request, spec: schema.Contrast, estimator: Estimator) -> Figure | None:
    """For a contrast's variable, and whatever modifies its effect. The request is for the means that it agrees with."""
    model = estimator.fit.assembled
    variable, frame = str(spec.variable), model.rows.frame
    if isinstance(timed := model.distribution, Timed) and model.spec.traits.is_timed and timed.times.only_right:
        return _survival(model, timed, estimator.fit.theta, variable, request.alpha)
    modifiers = [*filter(None, [spec.by]), *(name for name in spec.at if interacts(model, variable, name))]
    other = next((name for name in modifiers if frame[name].nunique() <= _MOST_POSITIONS), None)
    x, by = (variable, other)
    if modifiers and is_discrete(model, variable):  # the compared groups are the series
        x, by = other or modifiers[0], variable
    if model.curve and (own := model.spec.formula.covariates) and x not in own:
        x, by = own[0], variable
    held = {name: value for name, value in request.spec.at.items() if name not in (x, by)}
    shown = request.spec.model_copy(update={"compare": {x: "pairs"}, "by": None, "at": held})
    if len(every := quantities(model, shown)) > 1:  # the categories of the response are
        shown, x, by = shown.model_copy(update={"compare": {variable: "pairs"}}), variable, None
    by = by if by and is_grouping(frame[by]) and frame[by].nunique() <= MOST_LEVELS else None
    is_curve = not is_discrete(model, x)
    if len(every) > MOST_LEVELS or (not is_curve and frame[x].nunique() > _MOST_POSITIONS):
        return None
    if request.variance == "population" and (is_curve or x != variable != by):
        request = replace(request, variance="robust")
    request = replace(request, spec=shown)
    series = _curves(request, estimator, x, by) if is_curve else _groups(request, estimator, x, by)
    is_time = model.rows.varies_within_units(x)
    return Figure(
        kind="curve" if is_curve else "visits" if is_time and by and frame[x].nunique() > 2 else "groups",
        model=model.name,
        x=x,
        at={name: model.rows.written(name, value) for name, value in held.items()},
        levels=[] if is_curve else [model.rows.written(x, value) for value in values_of(frame[x])],
        by=str(model.response.node) if len(every) > 1 else by,
        quantity=noun_of(model, shown),
        is_probability=every[0].is_probability,
        per=shown.per,
        exposure=exposure_of(model),
        level=1 - request.alpha,
        adjusted=bool(adjusted_for(model, shown.model_copy(update={"by": by}))),
        log_x=is_curve and bool(model.curve) and _spans_ratios(frame[x].to_numpy()),
        binned=is_curve and any(len(set(each.observed.x) - set(frame[x])) for each in series.values() if each.observed),
        series=series,
    )


def _spans_ratios(x: Array) -> bool:
    """Whether the distinct values are spaced more evenly by their ratios than by their differences."""
    values = np.unique(x[x > 0])
    wide = x.min() >= 0 and len(values) > 2 and values[-1] > _DECADES * values[0]
    return bool(wide and np.median(values) < values[-1] / 5)


def _fitted(x: list[float], rows: list[Estimate]) -> Curve:
    y, lower, upper = ([getattr(row, key) for row in rows] for key in ("estimate", "lower", "upper"))
    return Curve(x=x, y=y, lower=lower, upper=upper)


def _series(model: Assembled, spec: schema.Contrast, fitted: Curve, points: dict[float, Array], label: str) -> Series:
    own = {x: observed(model, spec, rows, label) for x, rows in points.items() if _size(model, rows) >= _LEAST_IN_POINT}
    own = {x: each for x, each in own.items() if each.mean is not None}
    means = Curve(x=list(own), y=[each.mean for each in own.values()]) if own else None
    return Series(fitted=fitted, observed=means, sizes=[each.n for each in own.values()])


def _size(model: Assembled, rows: Array) -> float:
    trials = trials_of(model)[rows]
    return float(trials @ model.rows.copies[rows]) if (trials > 1).any() else model.rows.units_in(rows)


def _groups(request: Request, estimator: Estimator, x: str, by: str | None) -> dict[str, Series]:
    """With two factors, a point is the mean of the series' level within the position's, as in a table of means."""
    model, variable = estimator.fit.assembled, by or x
    spec = request.spec.model_copy(update={"compare": {variable: "pairs"}, "by": x if by else None})
    column, positions = model.rows.frame[variable], {value: k for k, value in enumerate(values_of(model.rows.frame[x]))}
    found: dict[tuple[str, str], dict[float, tuple[Estimate, Array]]] = {}
    for cell in cells(model, spec, model.rows.groups(spec.by), values_of(column)):
        target, label = cell.target, cell.target.predicted.label
        place = positions[model.rows.frame[x].iloc[target.rows[0]] if by else cell.value]
        members = target.rows[(column == cell.value).to_numpy()[target.rows]]
        name = model.rows.written(by, cell.value) if by else label or "all"
        found.setdefault((name, label), {})[place] = estimate_cell(request, estimator, target), members
    return {
        name: _series(
            model,
            spec,
            _fitted(list(points), [row for row, _ in points.values()]),
            {place: members for place, (_, members) in points.items()},
            label,
        )
        for (name, label), points in found.items()
    }


def _curves(request: Request, estimator: Estimator, x: str, by: str | None) -> dict[str, Series]:
    """Each series is averaged over its own rows, and drawn over their range."""
    model, series, estimator = estimator.fit.assembled, {}, estimator.without_profiles()
    spec, column = request.spec.model_copy(update={"by": by}), model.rows.frame[x].to_numpy()
    count = _CURVE_POINTS if _is_line(model) else 2 * _CURVE_POINTS - 1
    for level, rows in model.rows.groups(by).items():
        grid = np.linspace(column[rows].min(), column[rows].max(), count)
        if grid[-1] > 0 and (0 < _DECADES * grid[0] < grid[-1] or (model.curve and _spans_ratios(column))):
            grid = np.r_[grid[0], np.geomspace(column[rows][column[rows] > 0].min(), grid[-1], count)]
        grid = np.unique(grid).tolist()
        found: dict[str, list[Estimate]] = {}
        averaged = rows if model.rows.is_counted else every_nth(rows, _MOST_AVERAGED)
        for cell in cells(model, spec, {level: averaged}, grid):
            found.setdefault(cell.target.predicted.label, []).append(estimate_cell(request, estimator, cell.target))
        bins = _bins(model, column, rows)
        for label, estimates in found.items():
            series[level if by else label or level] = _series(model, spec, _fitted(grid, estimates), bins, label)
    return series


def _is_line(model: Assembled) -> bool:
    formula = model.spec.formula
    return not (formula.changepoints or formula.curve or any(isinstance(node, Call) for node in formula.variables))


def _bins(model: Assembled, column: Array, rows: Array) -> dict[float, Array]:
    """The rows at each value if there are few, or else between quantiles, by their mean value."""
    (values,), copies = with_ties(column[rows]), model.rows.copies[rows]
    codes = np.unique(values, return_inverse=True)[1]
    few = codes.max() < 2 * _BINS
    if not (few and all(_size(model, rows[codes == code]) >= _LEAST_IN_POINT for code in range(codes.max() + 1))):
        size = _size(model, rows)
        count = int(np.clip(size // _LEAST_IN_BIN, min(4, max(size // _LEAST_IN_POINT, 1)), _BINS))
        codes = np.searchsorted(quantiles(values, copies, np.arange(1, count) / count), values)
    bins = (codes == code for code in np.unique(codes))
    return {_centre(values[own], copies[own]): rows[own] for own in bins}


def _centre(values: Array, copies: Array) -> float:
    """Their mean, which is exactly their value if they have only one."""
    return float(values[0] + np.average(values - values[0], weights=copies))


def _survival(model: Assembled, timed: Timed, theta: Array, variable: str, alpha: float) -> Figure | None:
    if not (curves := model.describe_groups(theta, variable)):
        return None
    times, frame = timed.times, model.rows.frame
    groups = dict(curve_groups(frame, [variable, *model.spec.formula.covariates]))
    ticks = _round_times(float(np.where(np.isfinite(times.entry), times.entry, 0).min()), float(times.lower.max()))
    at_risk = (times.entry[:, None] <= ticks) & (times.lower[:, None] >= ticks)
    are_levels = all(name.startswith(f"{variable} ") for name in groups)
    return Figure(
        kind="survival",
        model=model.name,
        x=str(times.node.arguments[-2 if times.node.function == "Surv" else 0]),
        by=variable if are_levels else None,
        quantity="cumulative incidence" if model.spec.family == "fine_gray" else "survival",
        is_probability=True,
        level=1 - alpha,
        times=ticks.tolist(),
        series={
            name.removeprefix(f"{variable} " * are_levels): Series(
                fitted=curves["fitted_survival"][name],
                observed=curves["kaplan_meier"][name],
                sizes=(model.rows.copies[rows] @ at_risk[rows]).astype(int).tolist(),
            )
            for name, rows in groups.items()
        },
    )


def _round_times(start: float, end: float) -> Array:
    """From four to seven."""
    power = 10 ** np.floor(np.log10((end - start or 1) / 6))
    step = next(power * each for each in (1, 2, 2.5, 5, 10) if (end - start) / (power * each) < 7)
    return np.round(step * np.arange(np.ceil(start / step), end // step + 1), 12)
